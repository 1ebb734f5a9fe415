"""A recording that can be read more than once, in windows that join without a seam."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import soxr

from .. import audio
from ..audio import SAMPLE_RATE, Samples, Source

WINDOW = 30 * SAMPLE_RATE  # samples: the longest mixture that PS4 was trained on
OVERLAP = SAMPLE_RATE  # samples that neighbouring windows share


@dataclass(frozen=True)
class Window:
    start: int  # samples
    samples: Samples
    last: bool


class Recording:
    def __init__(self, source: Source, sampling_rate: int | None = None) -> None:
        self.name = audio.name_of(source, "recording")
        self.source = source.read() if hasattr(source, "read") else source
        self.sampling_rate = sampling_rate

    @cached_property
    def info(self) -> audio.Info:
        return audio.info(self.source, self.sampling_rate, role=self.name)

    def stream(self, start: float = 0.0, end: float | None = None) -> Iterator[Samples]:
        return audio.stream(self.source, self.sampling_rate, start=start, end=end, role=self.name)

    def windows(self) -> Iterator[Window]:
        """Overlapping windows. The last two share what is left, so that neither is too short to work on."""
        blocks: list[Samples] = []
        start = held = 0
        for block in self.stream():
            blocks.append(block)
            held += len(block)
            while held > 2 * WINDOW - OVERLAP:
                buffer = np.concatenate(blocks)
                blocks, held = [buffer[WINDOW - OVERLAP :]], held - WINDOW + OVERLAP
                yield Window(start, buffer[:WINDOW], last=False)
                start += WINDOW - OVERLAP
        buffer = np.concatenate(blocks)
        if held > WINDOW:
            half = (held + OVERLAP) // 2
            yield Window(start, buffer[:half], last=False)
            start, buffer = start + half - OVERLAP, buffer[half - OVERLAP :]
        yield Window(start, buffer, last=True)


class Joiner:
    """Cross-fades the results of successive windows into one track, at the recording's own rate if asked."""

    def __init__(self, like: audio.Info | None = None) -> None:
        self.tail = np.zeros(0, np.float32)
        self.like, self.written = like, 0
        self.resampler = soxr.ResampleStream(SAMPLE_RATE, like.rate, 1) if like and like.rate != SAMPLE_RATE else None

    def push(self, samples: Samples, last: bool) -> Samples:
        """The part of the track that this window completes."""
        shared = len(self.tail)
        fade = np.sin(np.linspace(0, np.pi / 2, shared, dtype=np.float32)) ** 2
        joined = np.concatenate([self.tail + fade * (samples[:shared] - self.tail), samples[shared:]])
        if not last:
            joined, self.tail = joined[:-OVERLAP], joined[-OVERLAP:]
        if self.resampler is None or self.like is None:
            return joined
        joined = self.resampler.resample_chunk(joined, last=last)
        self.written += len(joined)
        # The trip through 16 kHz rounds the length. A larger difference would be the header's, not ours.
        missing = round((self.like.seconds or 0) * self.like.rate) - self.written
        if last and abs(missing) <= self.like.rate / SAMPLE_RATE + 1:
            joined = np.pad(joined, (0, max(0, missing)))[: len(joined) + missing]
        return joined.clip(-1, 1)  # interpolation can overshoot a peak


def batched(windows: Iterable[Window], size: int) -> Iterator[list[Window]]:
    batch = []
    for window in windows:
        batch.append(window)
        if len(batch) == size or window.last:
            yield batch
            batch = []
