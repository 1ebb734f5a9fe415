"""The scoring models of a run."""

import base64
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np
import torch
from transformers.models.whisper.tokenization_whisper import LANGUAGES

from ..annotations.languages import language_code
from ..audio import Samples
from ..io.extras import require
from ..io.provenance import digest, files_digest, public_name, weights_digest
from ..teachers import dnsmos, recognizers, speaker, vad
from . import listening
from .pairs import UNKNOWN_LANGUAGE

SECOND_ENCODER = "funasr/campplus"
ANY_LANGUAGE = "*"

# One source for every language, or a source by language, where `ANY_LANGUAGE` stands for the rest.
Sources: TypeAlias = str | os.PathLike[str] | Mapping[str, str | os.PathLike[str]] | None


@dataclass(frozen=True)
class Judge:
    """A model that turns clips into what JSON can hold."""

    source: str
    weights: str  # their digest
    hear: Callable[[Sequence[Samples]], list[Any]]
    batch_size: int = 1
    setting: str = ""  # whatever else its verdicts depend on

    @property
    def key(self) -> str:
        return digest(self.weights, self.setting)


Panel: TypeAlias = dict[tuple[str, str], Judge]  # by metric and language


def load_panel(needs: Sequence[tuple[str, str]], sources: Mapping[str, Sources], device: torch.device) -> Panel:
    """The judge for each metric and language in `needs`. A model that serves several is loaded once."""
    spoken = {language for _, language in needs}
    chosen = {metric: by_language(given, spoken) for metric, given in sources.items()}

    def source_of(metric: str, language: str, default: str) -> str:
        given = chosen.get(metric, {})
        return os.fspath(given.get(language) or given.get(ANY_LANGUAGE) or default)

    @cache
    def recognizer(source: str) -> tuple[recognizers.Recognizer, str]:
        model = recognizers.load_recognizer(source, device)
        is_onnx = isinstance(model, recognizers.TransducerRecognizer)
        return model, files_digest(model.files) if is_onnx else weights_digest(model.model)  # type: ignore[union-attr]

    def transcriber(source: str, language: str) -> Judge:
        if language == UNKNOWN_LANGUAGE:
            raise ValueError("a row has a transcript but no language, which TER needs: fill in the language column")
        model, weights = recognizer(source)
        model.check(language)
        return Judge(public_name(source), weights, partial(model, language=language), model.batch_size, language)

    @cache
    def embedder(source: str) -> Judge:
        encoder = speaker.SpeakerEncoder.from_pretrained(source).to(device)
        hear = _each(lambda clip: base64.b64encode(listening.embedding(encoder, clip).astype("<f4").data).decode())
        return Judge(public_name(source), weights_digest(encoder), hear)

    @cache
    def detector(source: str) -> Judge:
        model = vad.FireRedVad.from_pretrained(source)
        return Judge(public_name(source), files_digest(model.files), _each(partial(listening.speech, model)))

    @cache
    def rater() -> Judge:
        require("speechmos", "evaluate")  # the teacher itself would ask for the train extra
        model = dnsmos.Dnsmos().to(device)
        return Judge(
            "DNSMOS P.835 and P.808 (speechmos)", weights_digest(model), _each(partial(listening.quality, model))
        )

    loaders: dict[str, Callable[[str], Judge]] = {
        "ter": lambda language: transcriber(source_of("ter", language, recognizers.DEFAULT_SOURCE), language),
        "sim": lambda language: embedder(source_of("sim", language, speaker.default_source(language))),
        "sim2": lambda language: embedder(source_of("sim2", language, SECOND_ENCODER)),
        "timing": lambda language: detector(source_of("timing", language, vad.DEFAULT_SOURCE)),
        "dnsmos": lambda _: rater(),
    }
    panel = {}
    for metric, language in needs:
        try:
            panel[metric, language] = loaders[metric](language)
        except OSError as error:
            raise OSError(f"{error}; name another model for the metric {metric}, or leave that metric out") from error
    return panel


def by_language(sources: Sources, spoken: Collection[str]) -> dict[str, str | os.PathLike[str]]:
    """Sources by language code. A misspelt language is refused, as its rows would get the default model unnoticed."""
    if not isinstance(sources, Mapping):
        return {ANY_LANGUAGE: sources} if sources else {}
    coded: dict[str, str | os.PathLike[str]] = {}
    for language, source in sources.items():
        if (code := language_code(language)) not in {ANY_LANGUAGE, *spoken, *LANGUAGES}:
            raise ValueError(
                f"{source} is for the language {language!r}, but the rows have {', '.join(sorted(spoken))}"
            )
        if coded.setdefault(code, source) != source:
            raise ValueError(f"{coded[code]} and {source} are both for the language {code}")
    return coded


def similarity(first: str, second: str) -> float:
    """The cosine between two of an embedder's verdicts."""
    return listening.cosine(*(np.frombuffer(base64.b64decode(text), "<f4") for text in (first, second)))


def _each(hear: Callable[[Samples], Any]) -> Callable[[Sequence[Samples]], list[Any]]:
    return lambda clips: [hear(clip) for clip in clips]
