"""Sums over rows, steps and processes."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from itertools import islice
from typing import Self

import torch
from accelerate.utils import gather_object
from torch import Tensor


@dataclass
class Tally:
    """Means in the making, and counts of what was skipped."""

    sums: dict[str, float] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    skipped: dict[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._waiting: list[tuple[str, Tensor]] = []

    def add(self, name: str, values: Tensor | Iterable[float]) -> None:
        """A tensor's values stay on their device until `settle`, since reading them would wait for a GPU."""
        if isinstance(values, Tensor):
            self._waiting.append((name, values.detach().float().flatten()))
            return
        for value in values:
            self.sums[name] = self.sums.get(name, 0.0) + value
            self.counts[name] = self.counts.get(name, 0) + 1

    def settle(self) -> None:
        """Read all the tensors that were added, in one transfer."""
        waiting, self._waiting = self._waiting, []
        if waiting:
            numbers = iter(torch.cat([values for _, values in waiting]).tolist())
            for name, values in waiting:
                self.add(name, islice(numbers, len(values)))

    def skip(self, reason: str) -> None:
        self.skipped[reason] = self.skipped.get(reason, 0) + 1

    def update(self, other: "Tally") -> None:
        for part, theirs in asdict(other).items():
            ours = getattr(self, part)
            for name, value in theirs.items():
                ours[name] = ours.get(name, 0) + value

    def of_all_processes(self) -> Self:
        self.settle()
        total = type(self)()
        for tally in gather_object([self]):
            total.update(tally)
        return total

    def is_finite(self) -> bool:
        return all(map(math.isfinite, self.sums.values()))

    def means(self, weights: Mapping[str, float]) -> dict[str, float]:
        """Each value's mean, after `loss`, the weighted sum of those that are losses."""
        self.settle()
        means = {name: total / self.counts[name] for name, total in self.sums.items()}
        terms = [weight * means[name] for name, weight in weights.items() if name in means]
        return ({"loss": sum(terms)} if terms else {}) | means
