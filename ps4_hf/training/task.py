"""What the loop trains on: a task has batches and a loss."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

from .learner import Learner
from .tally import Tally


class Task(Protocol):
    def batches(self, step: int) -> Sequence[Any]:
        """This process's share of a step, one batch for each pass. They depend on the seed and the step alone."""

    def loss(self, batch: Any, learner: Learner, tally: Tally) -> Tensor:
        """Tally the batch's losses, and return a number whose gradient is that of their weighted sum."""


@dataclass(frozen=True)
class Share:
    """This process's place in a step, whose rows are dealt out to all processes and passes."""

    device: torch.device
    process: int = 0
    processes: int = 1
    passes: int = 1

    def total(self, batch_size: int) -> int:
        return batch_size * self.passes * self.processes

    def own(self, part: int, batch_size: int) -> range:
        """The step's rows that go into this process's pass number `part`."""
        first = (self.process * self.passes + part) * batch_size
        return range(first, first + batch_size)
