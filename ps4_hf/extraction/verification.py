"""Mute output that belongs to someone else, for models that never learned to stay silent.

A stretch is scored by the cosine between its embedding and the enrollment's. Encoders differ in what a given cosine
means, so the scale comes from two measurements with the encoder at hand: what other voices score against this
enrollment, and what the enrollment itself still scores in this recording's noise and reverberation. If the two are
close, the encoder can't tell who is talking here, and nothing is muted.
"""

from collections.abc import Callable
from functools import cache, cached_property, lru_cache
from typing import TypeAlias

import numpy as np
import soxr
import torch
from torch import Tensor

from .. import audio
from ..annotations import timeline
from ..annotations.timeline import Span
from ..audio import SAMPLE_RATE, Samples
from ..model import features
from ..pretrained import VOICES_FOLDER
from . import silence
from .level import HOP, N_FFT

STRETCH, STEP = 3 * SAMPLE_RATE, 3 * SAMPLE_RATE // 2  # samples
SHORTEST = SAMPLE_RATE  # less than this says too little about a voice
COHORT_SPEEDS, COHORT_SAMPLES = (0.88, 1.0, 1.14), 3 * SAMPLE_RATE // 2
SIGNATURE = SAMPLE_RATE // 4  # samples of one of those voices, by which encoders are told apart
NEARNESS = 0.2  # a stranger stays below this share of the way from other voices to the enrolled one
LEAST_RECOGNISED = 0.6  # of that way, which the enrollment must still reach in the recording's conditions
LEAST_CONTRAST = 0.3  # of the cosine, between other voices and the enrolled one
FLOOR_QUANTILE = 0.25
MUTED_GAIN = 0.01  # -40 dB: inaudible, yet a wrongly muted word can be recovered
BATCH = 8  # stretches embedded at once

Embed: TypeAlias = Callable[[Samples], Tensor]  # [clips, samples] at any level to [clips, embedding]


class Verifier:
    def __init__(self, embed: Embed, enrollment: Samples, embedding: Tensor | None = None) -> None:
        """`embedding` is the enrollment's, [1, embedding], if it is known already."""
        self.embed, self.enrollment = embed, enrollment
        self.reference = (self._embeddings(enrollment[None]) if embedding is None else _unit(embedding))[0]

    def mute_strangers(self, voice: Samples, mixture: Samples) -> tuple[Samples, list[Span]]:
        """The voice with other people muted, and where they were. Every stretch that covers a moment must agree."""
        if len(voice) < SHORTEST:
            return voice, []
        length = min(STRETCH, len(voice))
        starts = np.linspace(0, len(voice) - length, -(-(len(voice) - length) // STEP) + 1).astype(int)
        parts = [slice(start, start + length) for start in starts if voice[start : start + length].any()]
        scores = self._scores([voice[part] for part in parts])
        if scores.min() >= self._threshold(own=1.0):  # the highest that it can be, which spares measuring `own`
            return voice, []
        threshold = self._threshold(self._scores([_in_conditions_of(mixture, self.enrollment[: 2 * STRETCH])])[0])
        if doubted := [index for index, score in enumerate(scores) if score < threshold]:
            # Separation can distort the right voice, so the recording itself gets a say.
            scores[doubted] = self._scores([mixture[parts[index]] for index in doubted])
        spans = np.array([(part.start, part.stop) for part in parts]) / SAMPLE_RATE
        muted = timeline.subtract(spans[scores < threshold].tolist(), spans[scores >= threshold].tolist())
        return voice * (1 - (1 - MUTED_GAIN) * silence.envelope(muted, len(voice))), muted

    def _threshold(self, own: float) -> float:
        """The score below which a voice is a stranger's, where the enrolled voice scores `own`."""
        others = self._others
        if own - others < max(LEAST_CONTRAST, LEAST_RECOGNISED * (1 - others)):
            return -np.inf
        return others + NEARNESS * (own - others)

    @cached_property
    def _others(self) -> float:
        """What other voices score. Their embeddings cost more than a short clip's, and are kept for each encoder."""
        voices = _other_voices()
        # An encoder is known by its answer to one sound, so new weights or another precision make it another.
        kept = _kept_for(self._embeddings(voices[:1, -SIGNATURE:]).tobytes())
        if not kept:
            kept.append(self._embeddings(voices).mean(0))
        return float(kept[0] @ self.reference)

    def _scores(self, clips: list[Samples]) -> np.ndarray:
        batches = (np.stack(clips[start : start + BATCH]) for start in range(0, len(clips), BATCH))
        return np.concatenate([self._embeddings(batch) @ self.reference for batch in batches])

    def _embeddings(self, clips: Samples) -> np.ndarray:
        with torch.inference_mode():
            return _unit(self.embed(clips))


def _unit(embeddings: Tensor) -> np.ndarray:
    return torch.nn.functional.normalize(embeddings.float(), dim=-1).numpy(force=True)


def _in_conditions_of(mixture: Samples, enrollment: Samples) -> Samples:
    """The enrollment with its gaps filled by noise, at each frequency as far as the mixture's are."""
    heard, enrolled = (
        features.stft(features.at_peak(torch.from_numpy(x))[None], N_FFT, HOP) for x in (mixture, enrollment)
    )
    floors = []
    for spectrum in (heard, enrolled):
        energy = features.power(spectrum[0]).numpy()
        energy = energy[energy.any(axis=1)]  # digital silence says nothing of the room
        floors.append(np.quantile(energy, FLOOR_QUANTILE, axis=0) / (energy.mean(axis=0) + 1e-20))
    # A quantile q of Gaussian noise's power is -log(1 - q) of its mean.
    missing = (floors[0] - floors[1]).clip(min=0) / -np.log1p(-FLOOR_QUANTILE)
    noise = torch.randn(enrolled.shape, dtype=enrolled.dtype, generator=torch.Generator().manual_seed(0))
    noise *= (torch.from_numpy(missing).float() * features.power(enrolled).mean(1) * 2).sqrt()
    return features.istft(enrolled + noise, N_FFT, HOP, len(enrollment))[0].numpy()


@lru_cache(maxsize=8)
def _kept_for(signature: bytes) -> list[np.ndarray]:
    """The place for an encoder's mean embedding of the other voices."""
    return []


@cache
def _other_voices() -> Samples:
    """The demo's synthesized voices, each at several speeds."""
    clips = [audio.read(path, end=3) for path in sorted(VOICES_FOLDER.glob("*/enrollment.flac"))]
    shifted = (soxr.resample(clip, SAMPLE_RATE * speed, SAMPLE_RATE) for clip in clips for speed in COHORT_SPEEDS)
    return np.stack([clip[:COHORT_SAMPLES] for clip in shifted])
