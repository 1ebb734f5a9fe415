"""Whisper on a batch of clips: their languages, and their words with times."""

import math
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import GenerationMixin, LogitsProcessorList, StoppingCriteriaList, WhisperTimeStampLogitsProcessor
from transformers.modeling_outputs import BaseModelOutput

from ...audio import SAMPLE_RATE, Samples
from ...backends.precision import resolve_precision
from ...teachers.recognizers import WhisperRecognizer, load_recognizer
from .alignment import FRAME_SECONDS, Attention

LEVEL, LEVEL_QUANTILE = 0.1, 0.95  # this share of a clip's samples is brought below that level
LOOP_TOKENS = 16  # a repetition is a loop when it has gone on for this long, and for two rounds
UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA")


@dataclass(frozen=True)
class Word:
    start: float
    end: float
    text: str  # with the space before it, in languages that have one
    log_probability: float  # the mean over its tokens


class Text(NamedTuple):
    tokens: list[int]  # of a loop, one round
    end: float | None  # the second up to which Whisper wrote; None if it looped, ran out of tokens or wrote nothing


class Recognition:
    """Greedy decoding, in half precision where the hardware has it."""

    def __init__(self, source: str, device: torch.device, precision: str) -> None:
        recognizer = load_recognizer(source)
        if not isinstance(recognizer, WhisperRecognizer):
            raise ValueError(f"{source}: timed text needs a Whisper model")
        self.model = recognizer.model.to(device, resolve_precision(precision, device))
        self.processor, self.prompt = recognizer.processor, recognizer.prompt
        self.attention = Attention(self.model)
        config = self.model.generation_config
        known = config.lang_to_id if getattr(config, "is_multilingual", False) else {}
        self.language_ids: dict[str, int] = {token.strip("<|>"): number for token, number in known.items()}

    @torch.inference_mode()
    def encode(self, clips: Sequence[Samples]) -> Tensor:
        """[clips, frames, features]"""
        levelled = list(map(_levelled, clips))
        mels = self.processor.feature_extractor(levelled, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features
        return self.model.get_encoder()(mels.to(self.model.device, self.model.dtype))[0]

    @torch.inference_mode()
    def languages(self, encoded: Tensor) -> list[dict[str, float]]:
        """Each clip's probability of being in each language."""
        start = torch.full((len(encoded), 1), self.model.config.decoder_start_token_id, device=encoded.device)
        rows = self._logits(start, encoded)[:, 0, list(self.language_ids.values())].softmax(-1)
        return [dict(zip(self.language_ids, row, strict=True)) for row in rows.tolist()]

    @torch.inference_mode()
    def texts(self, encoded: Tensor, languages: Sequence[str], on_step: Callable[[], object]) -> list[Text]:
        """Each clip's text. It is written with timestamps, without which Whisper skips more speech."""
        config = self.model.generation_config
        prompts = [self._prompt(language) for language in languages]
        first = len(prompts[0])

        def is_looping(tokens: Tensor, scores: object, **_: Any) -> Tensor:
            on_step()
            return torch.tensor([looped(self._spoken(row)) > 0 for row in tokens.tolist()], device=tokens.device)

        # Whisper's own `generate` would add a loop over windows and guess what is known here.
        rows = GenerationMixin.generate(
            self.model,
            encoder_outputs=BaseModelOutput(encoded),
            decoder_input_ids=torch.tensor(prompts, device=encoded.device),
            attention_mask=encoded.new_ones(encoded.shape[:2], dtype=torch.long),
            logits_processor=LogitsProcessorList([WhisperTimeStampLogitsProcessor(config, first)]),
            stopping_criteria=StoppingCriteriaList([is_looping]),
            do_sample=False,
            num_beams=1,
        )
        return [self._text(row) for row in rows[:, first:].tolist()]

    def _text(self, row: list[int]) -> Text:
        config, spoken = self.model.generation_config, self._spoken(row)
        if config.eos_token_id not in row or looped(spoken) or not spoken:
            return Text(spoken[: len(spoken) - looped(spoken)], None)
        stamp = row[row.index(config.eos_token_id) - 1] - config.no_timestamps_token_id - 1
        return Text(spoken, stamp * FRAME_SECONDS if stamp > 0 else math.inf)

    def _spoken(self, row: list[int]) -> list[int]:
        end = self.model.generation_config.eos_token_id  # the first of the special tokens
        return [token for token in row if token < end]

    @torch.inference_mode()
    def words(self, encoded: Tensor, tokens: list[int], language: str, seconds: float) -> list[Word]:
        """One clip's tokens as words with times. Punctuation joins a word, but takes up the pause after it."""
        if not tokens:
            return []
        prompt = [*self._prompt(language), self.model.generation_config.no_timestamps_token_id]
        row = torch.tensor([prompt + tokens], device=encoded.device)
        with self.attention.recorded():
            logits = self._logits(row, encoded[None])[0, len(prompt) - 1 : -1]
        chances = logits.log_softmax(-1).gather(1, row[0, len(prompt) :, None])[:, 0].tolist()
        starts = self.attention.starts(len(prompt) - 1, seconds)
        return [
            Word(starts[first], starts[last], text, float(np.mean(chances[first:last])))
            for text, first, last in self._spelled(tokens)
        ]

    def _prompt(self, language: str) -> list[int]:
        config = self.model.generation_config
        task = [self.language_ids[language], config.task_to_id["transcribe"]] if self.language_ids else []
        return [config.decoder_start_token_id, *task]

    def _logits(self, tokens: Tensor, encoded: Tensor) -> Tensor:
        return self.model(encoder_outputs=(encoded,), decoder_input_ids=tokens, use_cache=False).logits.float()

    def _spelled(self, tokens: list[int]) -> list[tuple[str, int, int]]:
        """Each word, and the range of its spoken tokens. Chinese and Japanese are split at every token."""
        words: list[tuple[str, int, int]] = []
        for text, first, last in self._characters(tokens):
            is_spoken = any(letter.isalnum() for letter in text)
            is_new = text.startswith(" ") or unicodedata.name(text[0], "").startswith(UNSPACED_SCRIPTS)
            if not words or (is_new and words[-1][0].strip()):
                words.append((text, first, last))
            else:
                words[-1] = (words[-1][0] + text, words[-1][1], last if is_spoken else words[-1][2])
        return [word for word in words if word[0].strip()]

    def _characters(self, tokens: list[int]) -> Iterator[tuple[str, int, int]]:
        """The shortest ranges of tokens that spell whole characters."""
        first = 0
        for last in range(1, len(tokens) + 1):
            text = self.processor.tokenizer.decode(tokens[first:last], clean_up_tokenization_spaces=False)
            if text and not text.endswith("\N{REPLACEMENT CHARACTER}"):
                yield text, first, last
                first = last


def _levelled(clip: Samples) -> Samples:
    """At one level, whatever its peaks. Those are clipped, as Whisper hears nothing far below its loudest sound."""
    level = np.quantile(np.abs(clip[clip != 0]), LEVEL_QUANTILE) if clip.any() else LEVEL
    return (LEVEL / level * clip).clip(-1, 1)


def looped(tokens: list[int]) -> int:
    """How many of the last tokens only repeat those before them, if Whisper is in a loop."""
    for period in range(1, len(tokens) // 3 + 1):
        length = period * max(2, math.ceil(LOOP_TOKENS / period))
        if tokens[-length:] == tokens[-length - period : -period]:
            return length
    return 0
