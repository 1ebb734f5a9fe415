"""How a source's channels become one at full scale 1. It is decided once for the source, whichever span is read."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce

import numpy as np

from .decoding import BLOCK_FRAMES, Decoder

# Floats that pass the first number were scaled like integers whose full scale is the second. A loud mix stays far
# below 32, which is 30 dB over full scale, and 60 dB under that of 16 bits.
LOUDEST_FLOAT = 32.0
INTEGER_SCALES = ((2.0**24, 2.0**31), (2.0**16, 2.0**23), (LOUDEST_FLOAT, 2.0**15))
CLICK = 16  # samples; so few wild ones say nothing of the scale
EXCERPTS = 24  # blocks, spread over a long source, in which its channels are compared
SPEECH_BAND = (200, 4000)  # Hz; an offset, hum and hiss mustn't decide
FRAME_SECONDS = 0.064  # far longer than sound takes from one microphone to another
ALIKE = 0.5  # the correlation from which two channels hold the same sound; at minus this, their sum loses 3/4 of it


@dataclass(frozen=True)
class Downmix:
    full_scale: float
    signs: tuple[int, ...]  # -1 for an inverted channel

    def mono(self, block: np.ndarray) -> np.ndarray:
        """The mean of [frames, channels], with inverted channels turned over."""
        if -1 in self.signs and block.shape[1] == len(self.signs):
            block = block * np.array(self.signs, np.float32)
        return reduce(np.add, block.T) / block.shape[1]  # ten times as fast as `mean` along so short an axis


def full_scale(opened: Decoder) -> float:
    """What to divide a source's samples by: 1, unless they are floats that were never brought down from integers."""
    if not opened.holds_floats:
        return 1.0
    limits = np.array([limit for limit, _ in INTEGER_SCALES])
    counts = np.zeros(len(limits), int)
    for block in _until_damage(opened.blocks(0)):
        sizes = np.abs(block)
        if (sizes > limits[-1]).any():
            counts += [np.count_nonzero(sizes > limit) for limit in limits]
    return next((scale for (_, scale), count in zip(INTEGER_SCALES, counts, strict=True) if count > CLICK), 1.0)


def excerpts(opened: Decoder) -> Iterator[np.ndarray]:
    """Blocks from all over a long source, or the whole of a short one."""
    frames = round((opened.seconds or 0) * opened.rate)
    if frames <= EXCERPTS * BLOCK_FRAMES or not opened.block_near:
        return opened.blocks(0)
    return map(opened.block_near, range(0, frames - BLOCK_FRAMES, frames // EXCERPTS))


def signs(blocks: Iterable[np.ndarray], rate: int, channels: int) -> tuple[int, ...] | None:
    """For each channel, -1 if it would cancel the others and else 1. None if these blocks are silent."""
    correlations = _correlations(blocks, rate, channels)
    powers = correlations[0].diagonal()
    if not powers.any():
        return None
    # Against the pair's mean power, so that a faint copy, which cancels little, counts for little.
    alike = 2 * correlations[0] / np.maximum(powers[:, None] + powers, np.finfo(float).tiny)
    # Microphones that stand apart can oppose each other too, but they agree better still at some delay.
    is_inverted = -correlations[0] >= correlations.max(axis=0)
    found = [1]
    for channel in range(1, channels):
        twin = int(np.abs(alike[channel, :channel]).argmax())
        if alike[channel, twin] > ALIKE:
            found.append(found[twin])
        elif alike[channel, twin] < -ALIKE and is_inverted[channel, twin]:
            found.append(-found[twin])
        else:
            found.append(1)
    return tuple(found) if sum(found) >= 0 else tuple(-sign for sign in found)


def _correlations(blocks: Iterable[np.ndarray], rate: int, channels: int) -> np.ndarray:
    """[delays, channels, channels] in the band of speech. The first delay is none."""
    size = 2 ** round(np.log2(FRAME_SECONDS * rate))
    low, high = (min(round(hertz * size / rate), size // 2) for hertz in SPEECH_BAND)
    window = np.hanning(size)
    cross = np.zeros((high, channels, channels), complex)
    for block in _until_damage(blocks):
        if block.shape[1] == channels:  # a stretch of a file may have other channels than its start
            frames = block[: len(block) // size * size].T.reshape(channels, -1, size)
            frames = np.where(np.isfinite(frames), frames, 0)
            spectra = np.fft.rfft(frames * window)[..., low:high].transpose(2, 0, 1)  # [bins, channels, frames]
            cross[low:] += spectra @ spectra.conj().transpose(0, 2, 1)
    return np.fft.irfft(cross, 4 * high, axis=0)


def _until_damage(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Damage is reported by the reading that reaches it. It doesn't spoil a span before it."""
    with suppress(ValueError):
        yield from blocks
