"""An enrollment without its long pauses. Loudness decides here, which is safe: the recording itself loses nothing."""

import numpy as np

from ..annotations import timeline
from ..audio import SAMPLE_RATE, Samples
from . import spans

LOUD_FRAMES = 5  # the level that this many frames reach counts as loud; a single bang doesn't
ABOVE_FLOOR_DB = 5.0  # steady noise stays this close to its floor, and speech doesn't
BELOW_LOUD_DB = 20.0  # nothing within this of the loud level is a pause, however steady
INAUDIBLE_DB = 60.0  # everything this far below it is
PAUSE_SECONDS = 1.0  # shorter ones are part of speech


def without_pauses(samples: Samples) -> Samples:
    levels = _levels(samples)
    # In a clip too short to reach the loud level, such as one click, the loudest frame has to stand for it.
    loud = max(_loud(levels), levels.max() - INAUDIBLE_DB / 2)
    threshold = min(max(_above_floor(levels), loud - INAUDIBLE_DB), loud - BELOW_LOUD_DB)
    quiet = spans.spans_of(levels <= threshold, spans.FRAME)
    pauses = [(start, end) for start, end in quiet if end - start >= PAUSE_SECONDS]
    return spans.gathered(samples, timeline.subtract([(0.0, len(levels) * spans.FRAME / SAMPLE_RATE)], pauses))


def is_steady(samples: Samples) -> bool:
    """Whether a clip is all background, with nothing like syllables in it."""
    levels = _levels(samples)
    return _loud(levels) < _above_floor(levels)


def _levels(samples: Samples) -> np.ndarray:
    """Each frame's power in dB, without its mean."""
    return 10 * np.log10(spans.frames_of(samples).var(axis=1, dtype=np.float64) + 1e-60)


def _loud(levels: np.ndarray) -> float:
    return float(np.sort(levels)[-LOUD_FRAMES:][0])


def _above_floor(levels: np.ndarray) -> float:
    return float(np.percentile(levels, 10)) + ABOVE_FLOOR_DB
