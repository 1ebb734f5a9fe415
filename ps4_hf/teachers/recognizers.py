"""Speech recognizers for the token error rate: any of transformers', or a sherpa-onnx transducer from a folder."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import torch
from transformers import AutoConfig, WhisperForConditionalGeneration, WhisperProcessor, pipeline

from ..annotations.languages import language_code
from ..audio import SAMPLE_RATE, Samples
from ..io.extras import require
from .loading import load_strictly, opened

# The English recognizer of the challenge's first scorer. Unlike large-v3, it is not the one that PS4 learns to please.
DEFAULT_SOURCE = "openai/whisper-large-v2"
ROLE = "recognizer"


class WhisperRecognizer:
    """Greedy decoding with the language forced, with timestamps, and however long the clip."""

    batch_size = 8

    def __init__(self, source: str, device: torch.device) -> None:
        self.source = source
        self.processor: Any = opened(source, ROLE, WhisperProcessor.from_pretrained)
        self.model = load_strictly(WhisperForConditionalGeneration, source, ROLE, dtype=torch.float32).to(device)

    def check(self, language: str) -> None:
        """Refuse a language that the model doesn't know."""
        self.prompt(language)

    def __call__(self, clips: Sequence[Samples], language: str) -> list[str]:
        extractor = self.processor.feature_extractor
        texts: dict[int, str] = {}
        short = [index for index, clip in enumerate(clips) if len(clip) <= extractor.n_samples]
        # One long clip would switch its whole batch to the long-form padding, so each goes alone.
        long = [[index] for index in range(len(clips)) if index not in short]
        for batch in [short, *long] if short else long:
            inputs = extractor(
                [clips[index] for index in batch],
                sampling_rate=SAMPLE_RATE,
                truncation=False,
                padding="max_length" if batch is short else "longest",
                return_attention_mask=True,
                return_tensors="pt",
            )
            with torch.inference_mode():
                tokens = self.model.generate(
                    **inputs.to(self.model.device),
                    **self.prompt(language),
                    return_timestamps=True,
                    num_beams=1,
                )
            texts.update(zip(batch, self.processor.batch_decode(tokens, skip_special_tokens=True), strict=True))
        return [texts[index].strip() for index in range(len(clips))]

    def prompt(self, language: str) -> dict[str, str]:
        """The arguments with which `generate` transcribes a language."""
        config, code = self.model.generation_config, language_code(language)
        if code == "en" and not getattr(config, "is_multilingual", False):
            return {}
        if f"<|{code}|>" not in getattr(config, "lang_to_id", {}):
            raise ValueError(f"the recognizer {self.source} doesn't know the language {language!r}")
        return {"language": code, "task": "transcribe"}


class PipelineRecognizer:
    """Any other model of transformers' speech recognition pipeline. Padding alters many, so clips go one by one."""

    batch_size = 1

    def __init__(self, source: str, device: torch.device) -> None:
        load = partial(pipeline, "automatic-speech-recognition", device=device, dtype=torch.float32)
        self.pipeline: Any = opened(source, ROLE, load)
        self.model = self.pipeline.model  # the pipeline finds the class, but makes up any weights that are missing
        self.model.load_state_dict(load_strictly(type(self.model), source, ROLE, dtype=torch.float32).state_dict())

    def check(self, language: str) -> None:
        """These models don't state their languages."""

    def __call__(self, clips: Sequence[Samples], language: str) -> list[str]:
        return [self.pipeline({"raw": clip, "sampling_rate": SAMPLE_RATE})["text"].strip() for clip in clips]


class TransducerRecognizer:
    """A sherpa-onnx transducer, such as the leaderboard's Zipformers, run as there: float32, greedy, on the CPU."""

    batch_size = 1

    def __init__(self, folder: Path) -> None:
        parts = {part: _transducer_file(folder, part) for part in ("encoder", "decoder", "joiner")}
        parts["tokens"] = folder / "tokens.txt"
        self.files = list(parts.values())
        try:
            self.recognizer = require("sherpa_onnx", "zipformer").OfflineRecognizer.from_transducer(
                **{part: str(path) for part, path in parts.items()},
                num_threads=torch.get_num_threads(),
                sample_rate=SAMPLE_RATE,
                feature_dim=80,
                decoding_method="greedy_search",
            )
        except RuntimeError as error:
            raise ValueError(f"{folder}: sherpa-onnx can't load it ({error})") from error

    def check(self, language: str) -> None:
        """These models don't state their languages."""

    def __call__(self, clips: Sequence[Samples], language: str) -> list[str]:
        texts = []
        for clip in clips:
            stream = self.recognizer.create_stream()
            stream.accept_waveform(SAMPLE_RATE, clip)
            self.recognizer.decode_stream(stream)
            texts.append(stream.result.text.strip())
        return texts


Recognizer: TypeAlias = WhisperRecognizer | PipelineRecognizer | TransducerRecognizer


def load_recognizer(source: str | os.PathLike[str] = DEFAULT_SOURCE, device: str | torch.device = "cpu") -> Recognizer:
    """A Hub id or a folder as `recognizer(clips, language)`, which gives a transcript for each 16 kHz array."""
    folder = Path(source).expanduser()
    if (folder / "tokens.txt").is_file():
        return TransducerRecognizer(folder)
    try:
        config = opened(source, ROLE, AutoConfig.from_pretrained)
    except ValueError as error:
        raise ValueError(f"{ROLE} {source}: not a transformers model, nor a sherpa-onnx one with tokens.txt") from error
    kind = WhisperRecognizer if config.model_type == "whisper" else PipelineRecognizer
    return kind(os.fspath(source), torch.device(device))


def _transducer_file(folder: Path, part: str) -> Path:
    found = sorted(path for path in folder.glob(f"{part}*.onnx") if not path.stem.endswith((".int8", ".fp16")))
    if len(found) != 1:
        raise ValueError(f"{folder}: expected one float32 {part}*.onnx, but found {len(found)}")
    return found[0]
