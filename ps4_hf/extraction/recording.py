"""A recording that can be read more than once, in windows that join without a seam."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import soxr

from .. import audio
from ..annotations.timeline import Span
from ..audio import SAMPLE_RATE, Samples, Source
from ..backends.plain import WINDOW
from .choices import chosen_info, describe_tracks
from .options import Options
from .reader import BlockReader

logger = logging.getLogger(__name__)

OVERLAP = SAMPLE_RATE  # samples that neighbouring windows share
SHORT_SECONDS = 60.0  # a recording up to this long is decoded once, and kept


@dataclass(frozen=True)
class Window:
    start: int  # samples
    samples: Samples
    last: bool

    @property
    def span(self) -> Span:
        return self.start / SAMPLE_RATE, (self.start + len(self.samples)) / SAMPLE_RATE


class Recording:
    """Opens a source's chosen sound track and channel, and says so if there are other tracks."""

    def __init__(self, source: Source, options: Options) -> None:
        self.name = audio.name_of(source, "recording")
        self.source = source.read() if hasattr(source, "read") else source
        self.info = chosen_info(self.source, options, self.name)
        self.reading: dict[str, Any] = {
            "sampling_rate": options.sampling_rate,
            "track": self.info.track,
            "channel": None if options.channel is None else options.channel - 1,
            "role": self.name,
        }
        if options.track is None and len(self.info.tracks) > 1:
            used, tracks = self.info.track + 1, describe_tracks(self.info)
            logger.warning("%s: using sound track %d of %s; choose another with --track", self.name, used, tracks)

    @cached_property
    def short(self) -> Samples | None:
        """All the samples, if it is short. A header may understate the length, so no more than that is read."""
        if (self.info.seconds or 0) > SHORT_SECONDS:
            return None
        samples = audio.read(self.source, end=SHORT_SECONDS + 1, **self.reading)
        return samples if len(samples) <= SHORT_SECONDS * SAMPLE_RATE else None

    def stream(self) -> Iterator[Samples]:
        return audio.stream(self.source, **self.reading) if self.short is None else iter([self.short])

    def stream_span(self, start: float, end: float) -> Iterator[Samples]:
        return audio.stream(self.source, start=start, end=end, **self.reading)

    def channels(self, rate: int) -> BlockReader:
        return BlockReader(audio.stream_channels(self.source, rate=rate, **self.reading), self.info.channels)

    @cached_property
    def weights(self) -> Samples:
        """Of its channels, in what `stream` yields."""
        return audio.channel_weights(self.source, **self.reading)

    def windows(self) -> Iterator[Window]:
        """Overlapping windows. The last two share what is left, so that neither is too short to work on."""
        blocks: list[Samples] = []
        start = held = 0
        for block in self.stream():
            blocks.append(block)
            held += len(block)
            while held > 2 * WINDOW - OVERLAP:
                buffer = np.concatenate(blocks)
                yield Window(start, buffer[:WINDOW], last=False)
                blocks = [buffer[WINDOW - OVERLAP :]]
                held -= WINDOW - OVERLAP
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
