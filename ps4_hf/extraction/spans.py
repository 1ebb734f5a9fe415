"""Spans of time as parts of an array of samples."""

import numpy as np

from ..annotations import timeline
from ..annotations.timeline import Span
from ..audio import SAMPLE_RATE, Samples

FRAME = SAMPLE_RATE // 20  # samples
SILENCE_SECONDS = 1.0  # a shorter one is not worth a cut
LEAST_OFFSET = 0.03  # of the sound's deviation
FADE = SAMPLE_RATE // 50  # samples over which a span fades in and out


def without_offset(samples: Samples) -> Samples:
    """Any sound has a slight mean. That is left, so that the network gets what the authors' code would give it."""
    mean = samples.mean()
    return samples - mean if abs(mean) > LEAST_OFFSET * samples.std() else samples


def frames_of(samples: Samples) -> Samples:
    """[frames, FRAME]"""
    return np.pad(samples, (0, -len(samples) % FRAME), mode="edge").reshape(-1, FRAME)


def silences(samples: Samples) -> list[Span]:
    """Where the samples don't change at all for a while. Anything else may hold speech, however faint."""
    constant = spans_of(np.ptp(frames_of(samples), axis=1) == 0, FRAME)
    return [(start, end) for start, end in constant if end - start >= SILENCE_SECONDS]


def spans_of(frames: np.ndarray, hop: int) -> list[Span]:
    """The runs of true frames, which are `hop` samples apart."""
    return [(start * hop / SAMPLE_RATE, stop * hop / SAMPLE_RATE) for start, stop in timeline.runs(frames)]


def widened(spans: list[Span], seconds: float) -> list[Span]:
    return timeline.merge((start - seconds, end + seconds) for start, end in spans)


def slices(spans: list[Span]) -> list[slice]:
    return [slice(round(start * SAMPLE_RATE), round(end * SAMPLE_RATE)) for start, end in spans]


def gathered(samples: Samples, spans: list[Span]) -> Samples:
    """The spans' samples, joined up."""
    return np.concatenate([samples[:0], *(samples[part] for part in slices(spans))])


def scattered(joined: Samples, spans: list[Span], length: int) -> Samples:
    """The inverse of `gathered`: silence elsewhere, with fades inside the spans' edges except at the array's ends."""
    samples = np.zeros(length, np.float32)
    for part in slices(spans):
        inside = samples[part]
        inside[:], joined = joined[: len(inside)], joined[len(inside) :]
        ramp = np.linspace(0, 1, min(FADE, len(inside) // 2), endpoint=False)
        if part.start > 0:
            inside[: len(ramp)] *= ramp
        if part.stop < length:
            inside[len(inside) - len(ramp) :] *= ramp[::-1]
    return samples
