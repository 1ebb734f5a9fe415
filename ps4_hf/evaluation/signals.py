"""Measures of a waveform that need no model, and so can't be flattered by training against one."""

import numpy as np
import torch

from ..annotations.timeline import Spans
from ..audio import SAMPLE_RATE, Samples
from ..model import features, measures
from .timing import FRAME_SECONDS, frames

PEAK = 0.9  # of the challenge's outputs
SI_SDR_FLOOR_DB = -50.0
LEAK_LIMIT_DB = 60.0  # either way, so that one digitally muted clip can't decide a mean
LEAK_GUARD_SECONDS = 0.25  # around the target's turns, for loose labels and reverberation
LEAK_MIN_SECONDS = 0.25  # of both silence and speech


def at_peak(samples: Samples, peak: float = PEAK) -> Samples:
    """Scale to a peak. Silence stays silence."""
    return features.at_peak(torch.from_numpy(samples.copy())).numpy() * np.float32(peak)


def si_sdr(output: Samples, target: Samples) -> float | None:
    """In dB, with the output cut or padded to the target's length. None for a silent target."""
    output = _fitted(output, len(target))
    if not np.ptp(target):
        return None
    if not np.ptp(output):  # the formula would give silence 0 dB
        return SI_SDR_FLOOR_DB
    estimate, reference = (torch.tensor(at_peak(x), dtype=torch.float64) for x in (output, target))
    return max(measures.si_sdr(estimate, reference).item(), SI_SDR_FLOOR_DB)


def leak_frames(segments: Spans, seconds: float) -> tuple[np.ndarray, np.ndarray] | None:
    """The frames in which the target speaks, and those in which it is surely silent. None if either are too few."""
    segments = list(segments)
    speaking, silent = frames(segments, seconds), ~frames(segments, seconds, LEAK_GUARD_SECONDS)
    if min(speaking.sum(), silent.sum()) < LEAK_MIN_SECONDS / FRAME_SECONDS:
        return None
    return speaking, silent


def leak(output: Samples, segments: Spans, seconds: float | None = None) -> float | None:
    """The output's level while the target is silent, in dB relative to its level while the target speaks.

    `seconds` is the mixture's duration, by default the output's. A silent output has no contrast, which is 0 dB.
    """
    masks = leak_frames(segments, seconds or len(output) / SAMPLE_RATE)
    if masks is None:
        return None
    hop = round(FRAME_SECONDS * SAMPLE_RATE)
    power = np.square(_fitted(output, len(masks[0]) * hop), dtype=np.float64).reshape(-1, hop).mean(1)
    speaking, silent = (power[mask].mean() + 1e-30 for mask in masks)
    return float(np.clip(10 * np.log10(silent / speaking), -LEAK_LIMIT_DB, LEAK_LIMIT_DB))


def _fitted(samples: Samples, length: int) -> Samples:
    return np.pad(samples[:length], (0, max(0, length - len(samples))))
