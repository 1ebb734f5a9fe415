"""Which rows make each step, and their audio as tensors. A step's batch depends on the seed and the step alone."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count, takewhile
from typing import Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from ..audio import SAMPLE_RATE
from ..model.padding import pad_rows
from .rows import Clip, Row

LENGTH_BLUR = 0.1  # the share by which a step's rows may differ in length, where there are enough of them
GPU_WIDTH_STEP = SAMPLE_RATE // 4  # samples; cuDNN plans every convolution anew for each width that it meets

Loaded = TypeVar("Loaded")


class Schedule:
    """Steps of `size` rows of similar length, in a new order every epoch.

    `size` counts all processes and passes, so the steps are the same however the work is divided.
    """

    def __init__(self, rows: Sequence[Row], size: int, seed: int) -> None:
        self.rows, self.size, self.seed = rows, size, seed
        self.steps_per_epoch = -(-len(rows) // size)
        self._epoch, self._steps = -1, np.empty(0)

    def __getitem__(self, step: int) -> list[Row]:
        epoch, index = divmod(step, self.steps_per_epoch)
        if epoch != self._epoch:
            self._epoch, self._steps = epoch, self._plan(np.random.default_rng((self.seed, epoch)))
        return [self.rows[row] for row in self._steps[index]]

    def _plan(self, rng: np.random.Generator) -> np.ndarray:
        samples = np.array([row.mixture.samples for row in self.rows])
        # The blur mixes rows of similar length, so that a step doesn't hold one mixture's rows alone.
        order = np.argsort(-samples * rng.uniform(1, 1 + LENGTH_BLUR, len(samples)))
        # The last step is filled up with the next shortest rows, so that every process has work.
        missing = -len(order) % self.size
        filling = np.resize(order[::-1][len(order) % self.size :] if len(order) > self.size else order, missing)
        return rng.permutation(np.concatenate([order, filling]).reshape(-1, self.size))


@dataclass(frozen=True)
class Batch:
    """Real rows: [batch, samples] at peak 1, padded on the right."""

    rows: Sequence[Row]
    mixture: Tensor
    enrollment: Tensor

    @classmethod
    def read(cls, rows: Sequence[Row], device: torch.device) -> Self:
        def padded(clips: list[Clip]) -> Tensor:
            multiple = GPU_WIDTH_STEP if device.type == "cuda" else 1
            return pad_rows([torch.from_numpy(clip.read()) for clip in clips], device, multiple)[0]

        return cls(rows, padded([row.mixture for row in rows]), padded([row.enrollment for row in rows]))

    @property
    def lengths(self) -> list[int]:
        return [row.mixture.samples for row in self.rows]

    @property
    def enrollment_lengths(self) -> list[int]:
        return [row.enrollment.samples for row in self.rows]


def read_ahead(load: Callable[[int], Loaded], first: int, end: float) -> Iterator[Loaded]:
    """`load(step)` for each step before `end`, which may be infinite, with the next one loading meanwhile."""
    if first >= end:
        return
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(load, first)
        for step in takewhile(lambda step: step < end, count(first + 1)):
            current, pending = pending, pool.submit(load, step)
            yield current.result()
        yield pending.result()
