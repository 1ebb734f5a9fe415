"""The weighted proxy losses of a batch, and their gradient at the waveform."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, Self

import torch
from torch import Tensor, nn

from ..model.padding import take_rows
from ..teachers.speaker import SpeakerEncoder, default_source
from ..teachers.whisper import Whisper
from .arguments import PROXY_LOSSES, TrainingArguments
from .batches import Batch
from .learner import Learner, unscaled_dtype
from .losses import LONG_AUDIO, NO_TRANSCRIPT, ActivityLoss, Anchors, QualityLoss, SimilarityLoss, TranscriptLoss
from .rows import Clip, Row
from .tally import Tally

NO_SEGMENTS = "no_segments"
SKIPS = {
    "ce/long_audio": "rows too long for the CE loss",
    "ce/long_transcript": "rows whose transcript is too long for the CE loss",
    "ce/no_transcript": "rows without a transcript for the CE loss",
    "vad/no_segments": "rows without segments for the VAD loss",
    "nonfinite_steps": "steps with a NaN or infinite loss or gradient",
}
GPU_BYTES_PER_ROW = 5 << 30  # of a card, for each row that a teacher takes at once; twice that in float32


def speaker_source(args: TrainingArguments, language: str) -> str:
    named = args.speaker_model.get(language) if isinstance(args.speaker_model, dict) else args.speaker_model
    return named or default_source(language)


def _gpu_rows(device: torch.device, whisper_dtype: torch.dtype) -> int:
    """By the card's size, not its free memory, so that a resumed run rounds as it did before."""
    memory = torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else 16 << 30
    return max(1, memory // (GPU_BYTES_PER_ROW * whisper_dtype.itemsize // 2))


class Objective:
    """Each teacher goes forward and backward before the next starts, so only one's activations are ever held."""

    def __init__(self, losses: Mapping[str, nn.Module], weights: Mapping[str, float], rows_at_once: int = 1) -> None:
        self.losses: dict[str, Any] = dict(losses)
        self.weights, self.rows_at_once = weights, rows_at_once
        self._embeddings: dict[tuple[Clip, str], Tensor] = {}

    @classmethod
    def load(cls, args: TrainingArguments, languages: Sequence[str], device: torch.device, dtype: torch.dtype) -> Self:
        """The teachers whose weight isn't 0. Under mixed precision Whisper takes bfloat16, which needs no scaling."""
        whisper_dtype = unscaled_dtype(dtype, device)
        encoder = cache(SpeakerEncoder.from_pretrained)
        loaders: dict[str, Callable[[], nn.Module]] = {  # the quickest first, so that a wrong name shows soonest
            "vad": ActivityLoss,
            "dnsmos": QualityLoss,
            "sim": lambda: SimilarityLoss(
                {code: encoder(speaker_source(args, code)) for code in languages}, args.sim_margin
            ),
            "ce": lambda: TranscriptLoss(Whisper.from_pretrained(args.whisper_model, whisper_dtype, args.whisper_trim)),
        }
        weights = args.weights(PROXY_LOSSES)
        losses: dict[str, Any] = {name: load().to(device) for name, load in loaders.items() if name in weights}
        # On a CPU, a batch gains a teacher no speed, and costs memory.
        return cls(losses, weights, 1 if device.type == "cpu" else _gpu_rows(device, whisper_dtype))

    def obstacle(self, name: str, row: Row) -> str | None:
        """Why a loss skips a row, if it does."""
        if name == "ce":  # after cropping, the transcript holds words that the audio doesn't
            if row.cropped:
                return LONG_AUDIO
            return self.losses[name].obstacle(row.transcript, row.language, row.mixture.samples)
        return NO_SEGMENTS if name == "vad" and row.segments is None else None

    def survey(self, rows: Sequence[Row]) -> dict[str, int]:
        """How many rows each loss will skip, by reason. It also shows that Whisper knows every row's language."""
        keys = [(row.mixture, row.transcript, row.language, row.segments is None) for row in rows]
        examples = dict(zip(keys, rows, strict=True))  # a target's enrollments share one verdict
        skipped: Counter[str] = Counter()
        for key, count in Counter(keys).items():
            for name in self.losses:
                reason = self.obstacle(name, examples[key])
                if reason:
                    skipped[f"{name}/{reason}"] += count
        for name, reason, lack in (
            ("ce", NO_TRANSCRIPT, "a transcript"),
            ("vad", NO_SEGMENTS, "the target's segments"),
        ):
            if rows and skipped[f"{name}/{reason}"] == len(rows):
                raise ValueError(f"no row of the dataset has {lack}: add them, or set {name}_weight to 0")
        return dict(skipped)

    def loss(self, batch: Batch, learner: Learner, tally: Tally) -> Tensor:
        """A number with the gradient of the weighted losses, but not their value: that goes into the tally."""
        waveform = learner.extract(batch, tally)
        return (waveform * self(batch, waveform, tally)).sum()

    def __call__(self, batch: Batch, waveform: Tensor, tally: Tally) -> Tensor:
        """Tally each loss, and return the weighted mean's gradient: zeros, unless `waveform` requires one.

        A skipped row adds nothing, and the others keep their weight, as when each row is a step of its own.
        """
        gradient = torch.zeros_like(waveform)
        for name, weight in self.weights.items():
            kept = []
            for index, row in enumerate(batch.rows):
                reason = self.obstacle(name, row)
                if reason:
                    tally.skip(f"{name}/{reason}")
                else:
                    kept.append(index)
            for start in range(0, len(kept), self.rows_at_once):
                indices = kept[start : start + self.rows_at_once]
                outputs = take_rows(waveform.detach(), indices).requires_grad_(waveform.requires_grad)
                values = self._values(name, outputs, batch, indices)
                tally.add(name, values)
                if outputs.requires_grad:
                    (slopes,) = torch.autograd.grad(values.sum(), outputs)
                    for index, slope in zip(indices, slopes, strict=True):
                        gradient[index].add_(slope, alpha=weight / len(waveform))
        return gradient

    def _values(self, name: str, waveform: Tensor, batch: Batch, indices: Sequence[int]) -> Tensor:
        rows = [batch.rows[index] for index in indices]
        languages = [row.language for row in rows]
        labels: list[Any] = []
        if name == "ce":
            labels = [[row.transcript for row in rows], languages]
        elif name == "vad":
            labels = [[row.segments for row in rows]]
        elif name == "sim":
            enrollments = [
                self._embedding(batch.enrollment[i], batch.rows[i].enrollment, batch.rows[i]) for i in indices
            ]
            mixtures = [self._embedding(batch.mixture[i], batch.rows[i].mixture, batch.rows[i]) for i in indices]
            labels = [Anchors(enrollments, mixtures), languages]
        lengths = [row.mixture.samples for row in rows]
        return self.losses[name](waveform[:, : max(lengths)] if waveform.is_cpu else waveform, *labels, lengths, "none")

    @torch.no_grad()
    def _embedding(self, padded: Tensor, clip: Clip, row: Row) -> Tensor:
        """Computed once, and alone, so that a resumed run finds the very same numbers."""
        key = clip, row.language
        if key not in self._embeddings:
            self._embeddings[key] = self.losses["sim"].embed(padded[None, : clip.samples], [row.language])[0]
        return self._embeddings[key]
