"""The models that score audio. `ps4 evaluate`, training's validation and the `evaluate` modules all go through here."""

import base64
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn
from transformers.models.whisper.tokenization_whisper import LANGUAGES

from ..annotations.languages import language_code
from ..annotations.timeline import Span
from ..audio import Samples
from ..io.extras import require
from ..io.provenance import digest, files_digest, public_name, weights_digest
from ..teachers import dnsmos, recognizers, speaker, vad
from .journal import journal_key
from .pairs import UNKNOWN_LANGUAGE
from .signals import at_peak

SECOND_ENCODER = "funasr/campplus"
ANY_LANGUAGE = "*"

# One source for every language, or a source by language, where `ANY_LANGUAGE` stands for the rest.
Sources: TypeAlias = str | os.PathLike[str] | Mapping[str, str | os.PathLike[str]] | None


@dataclass(frozen=True)
class ScoringModel:
    source: str
    weights: str  # their digest
    predict: Callable[[Sequence[Samples]], list[Any]]  # for each 16 kHz clip, something that JSON can hold
    batch_size: int = 1
    language: str = ""  # if the predictions depend on it

    def key(self, clip_digest: str) -> str:
        """Where the journal keeps its prediction for a clip."""
        return journal_key(digest(self.weights, self.language), clip_digest)


ScoringModels: TypeAlias = dict[tuple[str, str], ScoringModel]  # by metric and language


def load_scoring_models(
    needs: Sequence[tuple[str, str]], sources: Mapping[str, Sources], device: torch.device
) -> ScoringModels:
    """The model for each metric and language in `needs`. One that serves several is loaded once."""
    spoken = {language for _, language in needs}
    chosen = {metric: _by_language(given, spoken) for metric, given in sources.items()}
    recognizer, encoder = cache(_recognizer), cache(_encoder)
    detector, quality_model = cache(_detector), cache(_quality_model)

    def load(metric: str, language: str) -> ScoringModel:
        given = chosen.get(metric, {})
        source = given.get(language) or given.get(ANY_LANGUAGE)
        if metric == "dnsmos":
            return quality_model(device)
        if metric == "timing":
            return detector(source or vad.DEFAULT_SOURCE)
        if metric == "sim":
            return encoder(source or speaker.default_source(language), device)
        if metric == "sim2":
            return encoder(source or SECOND_ENCODER, device)
        if language == UNKNOWN_LANGUAGE:
            raise ValueError("a row has a transcript but no language, which TER needs: fill in the language column")
        source = source or recognizers.DEFAULT_SOURCE
        model, weights = recognizer(source, device)
        model.check(language)
        return ScoringModel(public_name(source), weights, partial(model, language=language), model.batch_size, language)

    models = {}
    for metric, language in needs:
        try:
            models[metric, language] = load(metric, language)
        except OSError as error:
            raise OSError(f"{error}; name another model for the metric {metric}, or leave that metric out") from error
    return models


def embedding(encoder: speaker.SpeakerEncoder, samples: Samples) -> Samples:
    with _exact_input(encoder, samples) as waveform:
        return encoder(waveform)[0].numpy(force=True)


def cosine(first: Samples, second: Samples) -> float:
    return torch.cosine_similarity(torch.tensor(first).double(), torch.tensor(second).double(), dim=0).item()


def similarity(first: str, second: str) -> float:
    """The cosine between two predictions of a speaker encoder, which are embeddings in Base64."""
    return cosine(*(np.frombuffer(base64.b64decode(text), "<f4") for text in (first, second)))


def quality(model: dnsmos.Dnsmos, samples: Samples) -> dict[str, float]:
    """DNSMOS at the clip's own level."""
    with _exact_input(model, samples) as waveform:
        sig, bak, ovrl = model(waveform)[0].tolist()
        return {"sig": sig, "bak": bak, "ovrl": ovrl, "p808": model.p808(waveform).item()}


def speech(detector: vad.FireRedVad, samples: Samples) -> list[Span]:
    """Where there is speech, once the clip is at the challenge's peak."""
    return detector(at_peak(samples))


def _recognizer(source: str, device: torch.device) -> tuple[recognizers.Recognizer, str]:
    recognizer = recognizers.load_recognizer(source, device)
    if isinstance(recognizer, recognizers.TransducerRecognizer):
        return recognizer, files_digest(recognizer.files)
    return recognizer, weights_digest(recognizer.model)


def _encoder(source: str, device: torch.device) -> ScoringModel:
    encoder = speaker.SpeakerEncoder.from_pretrained(source).to(device)

    def predict(clips: Sequence[Samples]) -> list[str]:
        embeddings = (embedding(encoder, clip).astype("<f4") for clip in clips)
        return [base64.b64encode(vector.tobytes()).decode() for vector in embeddings]

    return ScoringModel(public_name(source), weights_digest(encoder), predict)


def _detector(source: str) -> ScoringModel:
    detector = vad.FireRedVad.from_pretrained(source)
    weights = files_digest(detector.files)
    return ScoringModel(public_name(source), weights, lambda clips: [speech(detector, clip) for clip in clips])


def _quality_model(device: torch.device) -> ScoringModel:
    require("speechmos", "evaluate")  # the teacher itself would ask for the train extra
    model = dnsmos.Dnsmos().to(device)
    source = "DNSMOS P.835 and P.808 (speechmos)"
    return ScoringModel(source, weights_digest(model), lambda clips: [quality(model, clip) for clip in clips])


def _by_language(sources: Sources, spoken: Collection[str]) -> dict[str, str]:
    """Sources by language code. A misspelt language is refused, as its rows would get the default model unnoticed."""
    if not isinstance(sources, Mapping):
        return {ANY_LANGUAGE: os.fspath(sources)} if sources else {}
    by_code: dict[str, str] = {}
    for language, path in sources.items():
        code, source = language_code(language), os.fspath(path)
        if code not in {ANY_LANGUAGE, *spoken, *LANGUAGES}:
            known = ", ".join(sorted(spoken))
            raise ValueError(f"{source} is for the language {language!r}, but the rows have {known}")
        if by_code.setdefault(code, source) != source:
            raise ValueError(f"{by_code[code]} and {source} are both for the language {code}")
    return by_code


@contextmanager
def _exact_input(model: nn.Module, samples: Samples) -> Iterator[Tensor]:
    """A batch of one on the model's device, to be scored in true float32 even inside a mixed-precision loop."""
    device = next(model.parameters()).device
    with (
        torch.inference_mode(),
        torch.autocast(device.type, enabled=False),
        torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
    ):
        yield torch.tensor(samples[np.newaxis], dtype=torch.float32, device=device)
