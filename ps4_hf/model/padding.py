"""Batches whose rows differ in length. Rows are padded on the right, and each gets the result that it would alone."""

from collections.abc import Sequence
from typing import TypeAlias

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

Lengths: TypeAlias = Tensor | Sequence[int] | None  # the samples of each row; None if no row is padded


def row_lengths(waveform: Tensor, lengths: Lengths, name: str = "waveform", shortest: int = 1) -> list[int]:
    """The checked length of each row of [batch, samples]."""
    if waveform.ndim != 2 or not len(waveform):
        raise ValueError(f"the {name}'s shape is {tuple(waveform.shape)}, but must be [batch, samples]")
    rows, samples = waveform.shape
    if samples < shortest:
        raise ValueError(f"the {name} has {samples} samples, but needs {shortest} or more")
    if lengths is None:
        return [samples] * rows
    counts = lengths.tolist() if isinstance(lengths, Tensor) else [int(length) for length in lengths]
    if len(counts) != rows or not all(shortest <= count <= samples for count in counts):
        raise ValueError(f"the {name}'s lengths are {counts}, but must be {rows} numbers from {shortest} to {samples}")
    return counts


def lengths_if_padded(waveform: Tensor, lengths: Lengths, name: str = "waveform", shortest: int = 1) -> Tensor | None:
    """The checked lengths on the waveform's device, or None if no row is padded, which spares all masking."""
    if torch.compiler.is_compiling():  # reading the lengths would break the graph
        return None if lengths is None else torch.as_tensor(lengths, device=waveform.device)
    counts = row_lengths(waveform, lengths, name, shortest)
    if lengths is None or min(counts) == waveform.shape[1]:
        return None
    return torch.tensor(counts).to(waveform.device, non_blocking=True)


def pad_rows(clips: Sequence[Tensor], device: torch.device, multiple: int = 1) -> tuple[Tensor, list[int]]:
    """Clips as [batch, samples] on a device, with a width that is a `multiple`, and their lengths."""
    lengths = [len(clip) for clip in clips]
    padded = pad_sequence(list(clips), batch_first=True)
    padded = F.pad(padded, (0, -max(lengths) % multiple))
    return padded.to(device, non_blocking=True), lengths


def take_rows(x: Tensor, rows: Sequence[int]) -> Tensor:
    """`x[rows]`, without the wait for a GPU that copying the indices would bring."""
    return torch.stack([x[row] for row in rows])


def own_steps(lengths: Tensor, steps: int) -> Tensor:
    """[batch] to [batch, steps], true where a step is not padding."""
    return torch.arange(steps, device=lengths.device) < lengths[:, None]


def _own_like(x: Tensor, lengths: Tensor, dim: int) -> Tensor:
    shape = [1] * x.ndim
    shape[0], shape[dim] = len(x), x.shape[dim]
    return own_steps(lengths, x.shape[dim]).view(shape)


def fill_padding(x: Tensor, lengths: Tensor | None, value: float = 0.0, dim: int = -1) -> Tensor:
    """[batch, ...] with `value` past each row's end along `dim`."""
    return x if lengths is None else torch.where(_own_like(x, lengths, dim), x, value)


def own_mean(x: Tensor, lengths: Tensor | None, dim: int = -1) -> Tensor:
    """The mean of each row's own steps along `dim`, which is kept."""
    if lengths is None:
        return x.mean(dim, keepdim=True)
    total = fill_padding(x, lengths, dim=dim).sum(dim, keepdim=True, dtype=torch.promote_types(x.dtype, torch.float32))
    return (total / lengths.view(-1, *[1] * (x.ndim - 1))).to(x.dtype)


def own_variance(x: Tensor, lengths: Tensor | None) -> Tensor:
    """The unbiased variance of each row's own frames: [batch, channels, frames] to [batch, channels, 1]."""
    variance = own_mean((x - own_mean(x, lengths)).square(), lengths)
    frames = x.shape[2] if lengths is None else lengths[:, None, None]
    return (variance * frames / (frames - 1)).to(x.dtype)


def reversed_rows(steps: Tensor, lengths: Tensor | None) -> Tensor:
    """[steps, sequences, features] with each sequence reversed within its own length. The padding stays behind it."""
    if lengths is None:
        return steps.flip(0)
    positions = torch.arange(len(steps), device=steps.device)[:, None]
    sources = torch.where(positions < lengths, lengths - 1 - positions, positions)
    return steps.gather(0, sources[..., None].expand_as(steps))
