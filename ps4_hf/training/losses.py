"""PS4's four proxy losses. Each takes the extracted [batch, samples] and the rows' lengths, and ignores padding.

Each returns the mean over rows, or with `reduction="none"` a value per row.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..annotations.timeline import Spans, to_frames
from ..audio import SAMPLE_RATE
from ..model.features import KALDI_FRAME, KALDI_HOP, kaldi_frames
from ..model.padding import Lengths, fill_padding, lengths_if_padded, own_mean, row_lengths, take_rows
from ..teachers.dnsmos import Dnsmos
from ..teachers.speaker import SpeakerEncoder
from ..teachers.whisper import Whisper

Reduction: TypeAlias = Literal["mean", "none"]

ENERGY_FLOOR = 1e-8
LOG_ENERGY_THRESHOLD, LOG_ENERGY_SCALE = -10.0, 5.0
LONG_AUDIO, LONG_TRANSCRIPT, NO_TRANSCRIPT = "long_audio", "long_transcript", "no_transcript"


def _reduce(values: Tensor, reduction: Reduction) -> Tensor:
    if reduction not in ("mean", "none"):
        raise ValueError(f"reduction is {reduction!r}, but must be 'mean' or 'none'")
    return values.mean() if reduction == "mean" else values


def _check_rows(waveform: Tensor, **columns: Sequence[object]) -> None:
    for name, column in columns.items():
        if isinstance(column, str) or len(column) != len(waveform):
            raise ValueError(f"{name} must be a list with an entry for each of the {len(waveform)} rows")


class TranscriptLoss(nn.Module):
    """CE: Whisper's cross-entropy on the target's words.

    A row that Whisper can't take whole is left out of the mean (its own value is 0), and counted in `skipped`.
    """

    def __init__(self, whisper: Whisper) -> None:
        super().__init__()
        self.whisper = whisper
        self.skipped: Counter[str] = Counter()

    def obstacle(self, transcript: str | None, language: str, samples: int) -> str | None:
        """Why a row would be skipped, if it would."""
        if samples > self.whisper.max_samples:
            return LONG_AUDIO
        if not transcript or transcript.isspace():
            return NO_TRANSCRIPT
        return LONG_TRANSCRIPT if len(self.whisper.tokenize(transcript, language)) > self.whisper.max_tokens else None

    def forward(
        self,
        waveform: Tensor,
        transcripts: Sequence[str],
        languages: Sequence[str],
        lengths: Lengths = None,
        reduction: Reduction = "mean",
    ) -> Tensor:
        counts = row_lengths(waveform, lengths)
        _check_rows(waveform, transcripts=transcripts, languages=languages)
        obstacles = list(map(self.obstacle, transcripts, languages, counts))
        self.skipped.update(filter(None, obstacles))
        values = list(waveform[:, :0].sum(1))  # zeros that `backward` accepts even if every row is skipped
        rows = [row for row, obstacle in enumerate(obstacles) if not obstacle]
        if rows:
            tokens = [self.whisper.tokenize(transcripts[row], languages[row]) for row in rows]
            losses = self.whisper(take_rows(waveform, rows), tokens, [counts[row] for row in rows])
            if reduction == "mean":
                return losses.mean()
            for row, value in zip(rows, losses, strict=True):
                values[row] = value
        return _reduce(torch.stack(values), reduction)


class Anchors(NamedTuple):
    """What the similarity loss compares an output with. Neither depends on the model, so both can be kept."""

    enrollment: Sequence[Tensor]  # an embedding per row
    mixture: Sequence[Tensor]


class SimilarityLoss(nn.Module):
    """SIM: the output must be nearer to the enrollment than the mixture is, by a margin of cosine.

    Args:
        encoders: One encoder for all rows, or one for each language.
    """

    def __init__(self, encoders: SpeakerEncoder | Mapping[str, SpeakerEncoder], margin: float = 0.2) -> None:
        super().__init__()
        self.margin = margin
        self.by_language = None if isinstance(encoders, SpeakerEncoder) else dict(encoders)
        self.encoders = nn.ModuleList([encoders] if isinstance(encoders, SpeakerEncoder) else encoders.values())

    def embed(self, waveform: Tensor, languages: Sequence[str], lengths: Lengths = None) -> list[Tensor]:
        """Each row's embedding by its language's encoder. Their sizes may differ."""
        counts = row_lengths(waveform, lengths)
        _check_rows(waveform, languages=languages)
        embeddings: dict[int, Tensor] = {}
        for language in dict.fromkeys(languages):
            if self.by_language is not None and language not in self.by_language:
                raise ValueError(f"there is no speaker encoder for {language!r}, only for {list(self.by_language)}")
            encoder = self.encoders[0] if self.by_language is None else self.by_language[language]
            rows = [row for row, spoken in enumerate(languages) if spoken == language]
            found = encoder(take_rows(waveform, rows), [counts[row] for row in rows])
            embeddings.update(zip(rows, found, strict=True))
        return [embeddings[row] for row in range(len(waveform))]

    @torch.no_grad()
    def anchors(
        self,
        mixture: Tensor,
        enrollment: Tensor,
        languages: Sequence[str],
        lengths: Lengths = None,
        enrollment_lengths: Lengths = None,
    ) -> Anchors:
        return Anchors(self.embed(enrollment, languages, enrollment_lengths), self.embed(mixture, languages, lengths))

    def forward(
        self,
        waveform: Tensor,
        anchors: Anchors,
        languages: Sequence[str],
        lengths: Lengths = None,
        reduction: Reduction = "mean",
    ) -> Tensor:
        gains = [
            F.cosine_similarity(output, enrollment, dim=0) - F.cosine_similarity(mixture, enrollment, dim=0)
            for output, enrollment, mixture in zip(self.embed(waveform, languages, lengths), *anchors, strict=True)
        ]
        return _reduce((self.margin - torch.stack(gains)).relu(), reduction)


class ActivityLoss(nn.Module):
    """VAD: the output must be loud in the target's segments (pairs of seconds), and quiet outside them."""

    def forward(
        self, waveform: Tensor, segments: Sequence[Spans], lengths: Lengths = None, reduction: Reduction = "mean"
    ) -> Tensor:
        counts = row_lengths(waveform, lengths)
        _check_rows(waveform, segments=segments)
        if min(counts) < KALDI_FRAME:
            raise ValueError(f"a row has {min(counts)} samples, fewer than one frame of {KALDI_FRAME}")
        own = lengths_if_padded(waveform, counts)
        energy = fill_padding(waveform, own).square().unfold(1, KALDI_FRAME, KALDI_HOP).mean(2)
        logits = (energy.clamp(min=ENERGY_FLOOR).log() - LOG_ENERGY_THRESHOLD) / LOG_ENERGY_SCALE
        talking = np.stack([to_frames(spans, logits.shape[1], SAMPLE_RATE / KALDI_HOP) for spans in segments])
        labels = torch.from_numpy(talking).to(logits, non_blocking=True)
        losses = F.binary_cross_entropy_with_logits(logits, labels, reduction="none")
        return _reduce(own_mean(losses, kaldi_frames(own))[:, 0], reduction)


class QualityLoss(nn.Module):
    """DNSMOS: minus the calibrated overall score."""

    def __init__(self, dnsmos: Dnsmos | None = None) -> None:
        super().__init__()
        self.dnsmos = dnsmos or Dnsmos()

    def forward(self, waveform: Tensor, lengths: Lengths = None, reduction: Reduction = "mean") -> Tensor:
        return _reduce(-self.dnsmos(waveform, lengths)[:, 2], reduction)
