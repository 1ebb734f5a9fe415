"""Parts of a stream of blocks, by their positions."""

from collections.abc import Iterable

import numpy as np

from ..audio import Samples


class BlockReader:
    """No part may start before the last one did, since nothing earlier is held. Blocks are mono without `channels`."""

    def __init__(self, blocks: Iterable[Samples], channels: int | None = None) -> None:
        self._blocks = iter(blocks)
        self._held = np.zeros(0 if channels is None else (0, channels), np.float32)
        self._held_end = 0  # the position after the last frame that is held

    def read(self, start: int, end: int) -> Samples:
        """The frames from `start` up to `end`, or to the stream's end."""
        held_start = self._held_end - len(self._held)
        parts = [self._held[start - held_start :]]
        while self._held_end < end:
            block = next(self._blocks, None)
            if block is None:
                break
            if self._held_end + len(block) > start:
                parts.append(block[max(0, start - self._held_end) :])
            self._held_end += len(block)
        self._held = np.concatenate(parts) if len(parts) > 1 else parts[0]
        return self._held[: end - start].copy()
