"""Whether an output speaks when the target does: precision, recall and F1 over 10 ms frames."""

import math

import numpy as np

from ..annotations.timeline import Spans, clip

FRAME_SECONDS = 0.01
COLLAR_SECONDS = 0.05


def frames(spans: Spans, seconds: float, collar: float | None = None) -> np.ndarray:
    """Which frames the spans touch, by the official scorer's arithmetic. A `collar` widens them on each side."""
    active = np.zeros(math.ceil(seconds / FRAME_SECONDS), dtype=bool)
    for start, end in clip(spans, 0.0, seconds):
        if collar is not None:
            start, end = round(max(start - collar, 0.0), 6), round(min(end + collar, seconds), 6)
        active[math.floor(start / FRAME_SECONDS) : math.ceil(end / FRAME_SECONDS)] = True
    return active


def frame_counts(predicted: Spans, reference: Spans, seconds: float) -> tuple[int, int, int]:
    """True positives, false positives and false negatives."""
    seconds = round(seconds, 6)
    detected, labelled = frames(predicted, seconds), frames(reference, seconds, COLLAR_SECONDS)
    return int((detected & labelled).sum()), int((detected & ~labelled).sum()), int((~detected & labelled).sum())


def timing_scores(predicted: Spans, reference: Spans, seconds: float) -> dict[str, float]:
    """A score whose denominator is zero is 0, even when both sides are silent."""
    hits, extra, missed = frame_counts(predicted, reference, seconds)
    return {
        "precision": hits / max(hits + extra, 1),
        "recall": hits / max(hits + missed, 1),
        "f1": 2 * hits / max(2 * hits + extra + missed, 1),
    }
