"""The arrays in which live sound arrives, checked and brought to one form."""

from typing import TYPE_CHECKING, TypeAlias, Union

import numpy as np

from .decoding import check_array, tensor_to_array, to_float
from .downmix import LOUDEST_FLOAT
from .reading import MAX_CHANNELS, Samples

if TYPE_CHECKING:
    from torch import Tensor

Chunk: TypeAlias = Union[np.ndarray, "Tensor"]

USUAL_CHANNELS = 8  # a second axis up to this long holds channels, even if the chunk has fewer frames


class ChunkConverter:
    """Converts the chunks of one input. A short chunk doesn't show which axis is which, so the first one decides.

    Args:
        channels_first: Whether chunks are [channels, frames], if that is known.
        channel: The one channel to keep, from 1.
    """

    def __init__(self, channels_first: bool | None, channel: int | None) -> None:
        self.channels_first, self.channel = channels_first, channel
        self.channels: int | None = None

    def convert(self, chunk: Chunk) -> Samples:
        """A copy as [frames, channels] at full scale 1. A chunk that is refused changes nothing."""
        if isinstance(chunk, bytes | bytearray):
            raise ValueError("a chunk is an array, not bytes; convert it, as by np.frombuffer(chunk, 'int16')")
        array = np.atleast_1d(tensor_to_array(chunk))
        check_array(array)
        if not array.size:
            return np.zeros((0, 1), np.float32)
        channels_first = self.channels_first
        if array.ndim == 1:
            frames = to_float(array[:, None])
        else:
            if channels_first is None:
                channels_first = array.shape[1] > max(array.shape[0], USUAL_CHANNELS)
            frames = to_float(array.T if channels_first else array)
        self._check_channels(frames.shape[1], array.shape)
        used = frames if self.channel is None else frames[:, [self.channel - 1]]
        _check_values(used)
        self.channels_first, self.channels = channels_first, frames.shape[1]
        return used

    def _check_channels(self, channels: int, shape: tuple[int, ...]) -> None:
        if self.channels not in (None, channels):
            raise ValueError(
                f"a chunk shaped {shape} has {channels} channels, but those before it had {self.channels}; "
                "if the axes were mistaken, give the stream `channels_first`"
            )
        if channels > MAX_CHANNELS:
            raise ValueError(f"a chunk shaped {shape} has {channels} channels, and the limit is {MAX_CHANNELS}")
        if self.channel and self.channel > channels:
            raise ValueError(f"there is no channel {self.channel}; the sound has {channels}")


def _check_values(frames: Samples) -> None:
    peak = np.abs(frames).max()
    if not np.isfinite(peak):
        raise ValueError("a chunk holds a sample that is NaN or infinite")
    if peak > LOUDEST_FLOAT:  # a file's scale is found from all of it, which a stream can't wait for
        raise ValueError(f"a chunk peaks at {peak:g} times full scale; give floats from -1 to 1, or integers")
