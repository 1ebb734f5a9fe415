"""Activation checkpointing: ways of running the separator's layers that keep only their inputs."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from ..model.layers import ResidualLstm
from .threads import side_by_side
from .tiling import TILE_VALUES, Threaded, Whole

# A tile along time holds whole bands, and too few of them make the recurrent products slow.
TIME_TILE_VALUES = 1 << 22


class Recomputed(Whole):
    """For any device and any adapter. On a CPU, the backward pass holds the gates of one tile at a time."""

    def __init__(self, checkpoint: Callable[..., Tensor], lstm_size: int) -> None:
        self.checkpoint, self.lstm_size = checkpoint, lstm_size

    def map(self, function: Callable[..., Tensor], *arguments: Iterable[Any]) -> list[Tensor]:
        return [self.checkpoint(function, *row) for row in zip(*arguments, strict=True)]

    def along_time(self, layer: ResidualLstm, x: Tensor) -> Tensor:
        count = -(-x[..., 0].numel() * self.lstm_size // (2 * TIME_TILE_VALUES)) if x.is_cpu else 1
        return torch.cat([self.checkpoint(layer, tile) for tile in x.chunk(count, dim=1)], dim=1)


class RecomputedInThreads(Recomputed):
    """For a CPU: the forward pass is that of inference, and the backward pass has one thread on each tile."""

    def along_time(self, layer: ResidualLstm, x: Tensor) -> Tensor:
        return _ThreadedLayer.apply(layer, False, x, *layer.parameters())

    def across_bands(self, layer: ResidualLstm, x: Tensor) -> Tensor:
        return _ThreadedLayer.apply(layer, True, x, *layer.parameters())


class _ThreadedLayer(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, layer: ResidualLstm, across_bands: bool, x: Tensor, *parameters: Tensor) -> Tensor:
        ctx.layer, ctx.across_bands, ctx.threaded = layer, across_bands, Threaded()
        ctx.save_for_backward(x)
        run = ctx.threaded.across_bands if across_bands else ctx.threaded.along_time
        return run(layer, x.clone(memory_format=torch.contiguous_format))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        layer, threaded, (x,) = ctx.layer, ctx.threaded, ctx.saved_tensors
        learning = [parameter for parameter in layer.parameters() if parameter.requires_grad]
        result = torch.empty_like(x)

        def differentiate(tile: Tensor, outer: Tensor, target: Tensor) -> list[Tensor]:
            with torch.enable_grad(), threaded.autocasting():
                output = layer(tile := tile.detach().requires_grad_())
            inner, *rest = torch.autograd.grad(output, [tile, *learning], outer)
            target.copy_(inner)
            return rest

        values = TILE_VALUES if ctx.across_bands else TIME_TILE_VALUES
        views = (tensor.transpose(1, 2) if ctx.across_bands else tensor for tensor in (x, gradient, result))
        shares = list(side_by_side(differentiate, *(threaded.tiles(layer, view, values) for view in views)))
        sums = (sum(parts[1:], parts[0]) for parts in zip(*shares, strict=True))
        return None, None, result, *(next(sums) if p.requires_grad else None for p in layer.parameters())
