"""Where there is sound. Every threshold is relative, so a recording's level doesn't matter."""

import numpy as np

from ..annotations import timeline
from ..annotations.timeline import Span
from ..audio import SAMPLE_RATE, Samples

FRAME = SAMPLE_RATE // 20  # samples
LOUD_FRAMES = 5  # the level that this many frames reach counts as loud; a single bang doesn't
ABOVE_FLOOR_DB = 5.0  # steady noise stays this close to its floor, and speech doesn't
BELOW_LOUD_DB = 20.0  # nothing within this of the loud level is silence, however steady
INAUDIBLE_DB = 60.0  # everything this far below it is
PAUSE_SECONDS = 1.0  # shorter silences are part of speech
FADE = SAMPLE_RATE // 50  # samples over which a span fades in and out


def levels(samples: Samples) -> np.ndarray:
    """Each frame's power in dB, without its mean."""
    frames = np.pad(samples, (0, -len(samples) % FRAME), mode="edge").reshape(-1, FRAME)
    return 10 * np.log10(frames.var(axis=1, dtype=np.float64) + 1e-60)


def loud_level(frame_levels: np.ndarray) -> float:
    return float(np.sort(frame_levels)[-LOUD_FRAMES:][0])


def noise_ceiling(frame_levels: np.ndarray, loud: float) -> float:
    """The level above which a frame holds more than the steady background."""
    return max(float(np.percentile(frame_levels, 10)) + ABOVE_FLOOR_DB, loud - INAUDIBLE_DB)


def is_steady(samples: Samples) -> bool:
    """Whether a clip is all background, with nothing like syllables in it."""
    frame_levels = levels(samples)
    return loud_level(frame_levels) < noise_ceiling(frame_levels, -np.inf)


def sounding(frame_levels: np.ndarray, loud: float) -> list[Span]:
    """Everything but the long silences."""
    threshold = min(noise_ceiling(frame_levels, loud), loud - BELOW_LOUD_DB)
    pauses = [span for span in spans_of(frame_levels <= threshold) if span[1] - span[0] >= PAUSE_SECONDS]
    return timeline.subtract([(0.0, len(frame_levels) * FRAME / SAMPLE_RATE)], pauses)


def spans_of(frames: np.ndarray) -> list[Span]:
    """The runs of true frames."""
    edges = np.flatnonzero(np.diff(frames, prepend=False, append=False)) * FRAME / SAMPLE_RATE
    return list(zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True))


def widened(spans: list[Span], seconds: float) -> list[Span]:
    return timeline.merge((start - seconds, end + seconds) for start, end in spans)


def slices(spans: list[Span]) -> list[slice]:
    return [slice(round(start * SAMPLE_RATE), round(end * SAMPLE_RATE)) for start, end in spans]


def envelope(spans: list[Span], samples: int) -> Samples:
    """1 inside the spans and 0 outside, with fades inside their edges, except at the clip's own ends."""
    gain = np.zeros(samples, np.float32)
    for part in slices(spans):
        inside = gain[part]
        inside[:] = 1
        ramp = np.linspace(0, 1, min(FADE, len(inside) // 2), endpoint=False)
        if part.start > 0:
            inside[: len(ramp)] = ramp
        if part.stop < samples:
            inside[len(inside) - len(ramp) :] = ramp[::-1]
    return gain
