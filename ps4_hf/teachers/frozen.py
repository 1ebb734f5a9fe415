"""What all teachers share: they never learn, and they never hear padding."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Self, TypeAlias

import torch
from torch import Tensor, nn

Lengths: TypeAlias = Tensor | Sequence[int] | None  # the samples of each row; None if no row is padded


class Frozen(nn.Module):
    """A module that stays in evaluation mode, even inside a model that is put into training mode."""

    def freeze(self) -> None:
        self.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        return super().train(False)


def row_lengths(waveform: Tensor, lengths: Lengths) -> list[int]:
    """The checked length of each row of [batch, samples]."""
    if waveform.ndim != 2 or not waveform.numel():
        raise ValueError(f"the waveform's shape is {tuple(waveform.shape)}, but must be [batch, samples]")
    rows, samples = waveform.shape
    counts = [samples] * rows if lengths is None else torch.as_tensor(lengths).tolist()
    if len(counts) != rows or not all(0 < count <= samples for count in counts):
        raise ValueError(f"the lengths are {counts}, but must be {rows} numbers from 1 to {samples}")
    return counts


def by_length(function: Callable[[Tensor], Tensor], waveform: Tensor, lengths: Lengths) -> Tensor:
    """Apply `function` to each group of equally long rows, unpadded, and return the results in the rows' order."""
    groups = defaultdict(list)
    for row, length in enumerate(row_lengths(waveform, lengths)):
        groups[length].append(row)
    results: dict[int, Tensor] = {}
    for length, rows in groups.items():
        results.update(zip(rows, function(waveform[rows, :length]), strict=True))
    return torch.stack([results[row] for row in range(len(waveform))])
