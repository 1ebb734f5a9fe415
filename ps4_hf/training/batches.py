"""Which rows make each step, and their audio as tensors. A step's batch depends on the seed and the step alone."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby
from typing import Self, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..audio import SAMPLE_RATE
from ..data.simulation import SimulatedPair
from .rows import Row

RUN = 4  # rows of exactly one length that stay together: only those share a call of the separator
BUCKET_SECONDS = 0.5

Loaded = TypeVar("Loaded")


class Schedule:
    """Length-bucketed steps of `size` rows, in a new order every epoch.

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
        samples = [row.mixture.samples for row in self.rows]
        runs, leftovers = [], []
        for length, group in groupby(
            sorted(rng.permutation(len(samples)), key=samples.__getitem__), samples.__getitem__
        ):
            members = list(group)
            whole = len(members) // RUN * RUN
            for start in range(0, whole, RUN):
                runs.append((length + rng.uniform(0, BUCKET_SECONDS * SAMPLE_RATE), members[start : start + RUN]))
            leftovers += members[whole:]
        order = [row for _, run in sorted(runs) for row in run] + leftovers[::-1]
        # The last step is filled up with other rows, so that every process has work.
        filling = np.resize(rng.permutation(order), -len(order) % self.size)
        return rng.permutation(np.concatenate([order, filling]).reshape(-1, self.size))


@dataclass(frozen=True)
class Batch:
    """Real rows: [batch, samples] at peak 1, padded on the right."""

    rows: Sequence[Row]
    mixture: Tensor
    enrollment: Tensor

    @classmethod
    def read(cls, rows: Sequence[Row], device: torch.device) -> Self:
        parts = ([row.mixture for row in rows], [row.enrollment for row in rows])
        padded = (pad_sequence([torch.from_numpy(clip.read()) for clip in clips], batch_first=True) for clips in parts)
        return cls(rows, *(tensor.to(device) for tensor in padded))

    @property
    def lengths(self) -> list[int]:
        return [row.mixture.samples for row in self.rows]

    @property
    def enrollment_lengths(self) -> list[int]:
        return [row.enrollment.samples for row in self.rows]


@dataclass(frozen=True)
class SimulatedBatch:
    """Simulated pairs, each used for both of its voices."""

    mixture: Tensor
    target: Tensor
    enrollment: Tensor
    voice: Tensor
    encoder_only: bool

    @classmethod
    def of(cls, pairs: Sequence[SimulatedPair], encoder_only: bool, device: torch.device) -> Self:
        arrays = (
            np.stack([pair.mixture for pair in pairs]).repeat(2, axis=0),
            np.concatenate([pair.targets for pair in pairs]),
            np.concatenate([pair.enrollments for pair in pairs]),
            np.concatenate([pair.voices for pair in pairs]),
        )
        mixture, target, enrollment, voice = (torch.from_numpy(array).to(device) for array in arrays)
        return cls(mixture, target, enrollment, voice, encoder_only)


def read_ahead(load: Callable[[int], Loaded], steps: range) -> Iterator[Loaded]:
    """`load(step)` for each step, with the next one loading meanwhile."""
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(load, steps[0]) if steps else None
        for step in steps:
            assert pending
            current, pending = pending, pool.submit(load, step + 1) if step + 1 in steps else None
            yield current.result()
