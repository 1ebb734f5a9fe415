"""Read audio whole, by span or block by block: as mono at the package's rate, or with its own channels."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import TypeAlias

import numpy as np
import soxr
from numpy.typing import NDArray

from . import downmix
from .decoding import Decoder, Plain, SoundTrack, Source, decoder, name_of, reusable
from .downmix import Downmix

SAMPLE_RATE = 16_000  # Hz
RATES = range(1_000, 768_001)  # Hz
MAX_CHANNELS = 64
MAX_SECONDS = 24 * 3600  # the 4 GB of a WAV file hold little more
TOO_LONG = f"it is longer than the limit of {MAX_SECONDS // 3600} hours"

Samples: TypeAlias = NDArray[np.float32]


@dataclass(frozen=True)
class Info:
    rate: int
    channels: int
    seconds: float | None  # exact for arrays, WAV, FLAC and Ogg; elsewhere what the container states, if it does
    tracks: tuple[SoundTrack, ...] = ()  # all of the source's sound tracks
    track: int = 0  # the one that the rest describes, from 0


def clock(seconds: float) -> str:
    """A time as a player shows it, to a tenth of a second: 0:05.3, 12:03 or 1:02:03."""
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(minutes, 60)
    start = f"{hours}:{minutes:02}" if hours else str(minutes)
    return f"{start}:{tenths / 10:04.1f}".removesuffix(".0")


def check_rate(sampling_rate: int | None) -> None:
    if sampling_rate is not None and sampling_rate not in RATES:
        raise ValueError(f"sampling_rate is {sampling_rate}, but must be {RATES[0]} to {RATES[-1]} Hz")


def check_limits(rate: int, channels: int) -> None:
    """Refuse what a header states, if it is beyond the limits."""
    if rate not in RATES:
        raise ValueError(f"its rate of {rate} Hz is outside {RATES[0]} to {RATES[-1]} Hz")
    if channels > MAX_CHANNELS:
        raise ValueError(f"it has {channels} channels, and the limit is {MAX_CHANNELS}")


def info(source: Source, sampling_rate: int | None = None, *, track: int | None = None, role: str = "audio") -> Info:
    """What a source's header says. Nothing is decoded."""
    with _sound(source, sampling_rate, track, role) as sound, sound.open() as opened:
        return Info(opened.rate, opened.channels, opened.seconds, opened.tracks, opened.track)


def duration(source: Source) -> float:
    """A file's length in seconds, decoding it only if its header doesn't say."""
    return info(source).seconds or sum(map(len, stream(source))) / SAMPLE_RATE


def read(
    source: Source,
    sampling_rate: int | None = None,
    *,
    start: float = 0.0,
    end: float | None = None,
    channel: int | None = None,
    track: int | None = None,
    role: str = "audio",
) -> Samples:
    """All that `stream` yields, in one array."""
    blocks = stream(source, sampling_rate, start=start, end=end, channel=channel, track=track, role=role)
    return np.concatenate(list(blocks))


def stream(
    source: Source,
    sampling_rate: int | None = None,
    *,
    start: float = 0.0,
    end: float | None = None,
    channel: int | None = None,
    track: int | None = None,
    role: str = "audio",
) -> Iterator[Samples]:
    """Yield a source as blocks of mono float32 at `SAMPLE_RATE`.

    Args:
        source: A path, bytes, a binary file, or an array or tensor with channels first or last.
        sampling_rate: The rate of an array or tensor, if it isn't `SAMPLE_RATE`. Files state their own.
        start, end: The span to read, in seconds. It stops at the source's end.
        channel: The one channel to take, from 0. By default all are averaged, an inverted one turned over.
        track: The sound track to take, from 0. By default it is the one that a player would take.
        role: What messages call a source that has no path.

    Raises:
        ValueError: The source is empty, truncated, not audio or not finite. The message names it.
    """
    with _sound(source, sampling_rate, track, role) as sound, sound.open() as opened:
        mix = _downmix(sound, opened, channel)
        blocks = _span(sound, opened, start, end, mix.full_scale)
        # A stretch of a file may have fewer channels than its start.
        mono = (mix.mono(block) if channel is None else block.take(channel, axis=1, mode="clip") for block in blocks)
        yield from _resampled(_finite(mono, start, opened.rate), opened.rate, SAMPLE_RATE)


def stream_channels(
    source: Source,
    sampling_rate: int | None = None,
    *,
    start: float = 0.0,
    end: float | None = None,
    channel: int | None = None,
    track: int | None = None,
    rate: int | None = None,
    role: str = "audio",
) -> Iterator[Samples]:
    """Yield blocks of [frames, channels] at `rate`, by default the source's own, and with each channel's own sign.

    Times `channel_weights`, they are what `stream` yields for the same arguments, apart from the rate.
    """
    with _sound(source, sampling_rate, track, role) as sound, sound.open() as opened:
        mix = _downmix(sound, opened, channel)

        def with_all_channels(block: np.ndarray) -> Samples:
            if block.shape[1] == opened.channels:
                return block
            if channel is not None:
                return block.take(range(opened.channels), axis=1, mode="clip")
            return np.outer(mix.mono(block), np.array(mix.signs, np.float32))

        blocks = map(with_all_channels, _span(sound, opened, start, end, mix.full_scale))
        yield from _resampled(_finite(blocks, start, opened.rate), opened.rate, rate or opened.rate)


def channel_weights(
    source: Source,
    sampling_rate: int | None = None,
    *,
    channel: int | None = None,
    track: int | None = None,
    role: str = "audio",
) -> Samples:
    """The weight of each channel in what `stream` yields. That of an inverted channel is negative."""
    with _sound(source, sampling_rate, track, role) as sound, sound.open() as opened:
        mix = _downmix(sound, opened, channel)
        if channel is not None:
            return np.eye(opened.channels, dtype=np.float32)[channel]
        return np.divide(mix.signs, opened.channels, dtype=np.float32)


@dataclass(frozen=True)
class _Sound:
    """One sound track of a source, which can be opened any number of times."""

    source: Plain
    sampling_rate: int
    track: int | None

    @contextmanager
    def open(self) -> Iterator[Decoder]:
        with decoder(self.source, self.sampling_rate, self.track) as opened:
            check_limits(opened.rate, opened.channels)
            if (opened.seconds or 0) > MAX_SECONDS:
                raise ValueError(TOO_LONG)
            yield opened


@contextmanager
def naming_errors(name: str) -> Iterator[None]:
    """Every `ValueError` raised in this block gains a source's name."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error


@contextmanager
def _sound(source: Source, sampling_rate: int | None, track: int | None, role: str) -> Iterator[_Sound]:
    """A source's sound track. Errors in this block gain the source's name."""
    with naming_errors(name_of(source, role)):
        check_rate(sampling_rate)
        yield _Sound(*reusable(source, sampling_rate or SAMPLE_RATE), track)


def _downmix(sound: _Sound, opened: Decoder, channel: int | None) -> Downmix:
    if channel is not None and not 0 <= channel < opened.channels:
        raise ValueError(f"there is no channel {channel}: the channels are 0 to {opened.channels - 1}")
    averages = channel is None and opened.channels > 1
    if not averages and not opened.holds_floats:
        return Downmix(1.0, (1,) * opened.channels)
    if not isinstance(sound.source, str):
        return _survey(sound, averages)
    status = os.stat(sound.source)
    return _survey_once(sound, averages, (status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns))


@lru_cache(maxsize=256)
def _survey_once(sound: _Sound, averages: bool, _version: tuple[int, ...]) -> Downmix:
    """A corpus cuts thousands of spans from one file."""
    return _survey(sound, averages)


def _survey(sound: _Sound, averages: bool) -> Downmix:
    with sound.open() as opened:
        full_scale = downmix.full_scale(opened)
    signs = None
    if averages:
        with sound.open() as opened:
            signs = downmix.signs(downmix.excerpts(opened), opened.rate, opened.channels)
    if averages and not signs:  # the sound, if there is any, lies between the excerpts
        with sound.open() as opened:
            signs = downmix.signs(opened.blocks(0), opened.rate, opened.channels)
    return Downmix(full_scale, signs or (1,) * opened.channels)


def _span(sound: _Sound, opened: Decoder, start: float, end: float | None, full_scale: float) -> Iterator[np.ndarray]:
    first = round(start * opened.rate)
    wanted = past_limit = MAX_SECONDS * opened.rate + 1
    if end is not None:
        wanted = min(wanted, round(end * opened.rate) - first)
        if wanted <= 0:
            raise ValueError(f"there is no audio from {clock(start)} to {clock(end)}: a span must end after it starts")
    frames = 0
    for block in opened.blocks(first):
        block = block[: wanted - frames]
        frames += len(block)
        yield block if full_scale == 1 else block / full_scale
        if frames == wanted:
            break
    if not frames and start:
        raise ValueError(f"there is no audio after {clock(start)}: it ends at {clock(_length(sound))}")
    if not frames:
        raise ValueError("there is no audio in it")
    if frames == past_limit:
        raise ValueError(TOO_LONG)


def _length(sound: _Sound) -> float:
    """In seconds. What a container states may be a guess, or the length of its picture."""
    with sound.open() as opened:
        return opened.seconds if opened.is_exact and opened.seconds else sum(map(len, opened.blocks(0))) / opened.rate


def _finite(blocks: Iterable[Samples], start: float, rate: int) -> Iterator[Samples]:
    frames = 0
    for block in blocks:
        finite = np.isfinite(block)
        if not finite.all():
            position = start + (frames + np.argwhere(~finite)[0, 0]) / rate
            raise ValueError(f"a sample at {position:.2f} s is NaN or infinite")
        frames += len(block)
        yield block


def _resampled(blocks: Iterator[Samples], rate: int, new_rate: int) -> Iterator[Samples]:
    if rate == new_rate:
        yield from blocks
        return
    first = next(blocks)
    resampler = soxr.ResampleStream(rate, new_rate, first.shape[1] if first.ndim == 2 else 1)
    for block in chain([first], blocks):
        yield resampler.resample_chunk(np.ascontiguousarray(block))
    yield resampler.resample_chunk(np.ascontiguousarray(first[:0]), last=True)
