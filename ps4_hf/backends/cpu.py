"""The fast way on a CPU: a thread for each tile of a large batch, or for each batch of a small model."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain, islice
from typing import Any

import torch
from torch import Tensor, nn

from ..model.layers import ResidualLstm
from . import tiles
from .kernels import Int8Lstm, PackedLstm
from .plain import Backend, Result, Work
from .precision import has_onednn
from .threads import side_by_side
from .views import rebuilt, replacing

MOST_AHEAD = 8  # batches begun beyond the one that is due

# oneDNN, and PyTorch's wrapper in each thread, keep a kernel and its buffers for each of the last 1,024 shapes. Nearly
# every clip has a new length, so an hour would fill a gigabyte with them. Both read these when they are first used.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "256")
os.environ.setdefault("LRU_CACHE_CAPACITY", "32")


class CpuBackend(Backend):
    def wrap(self, block: nn.Module) -> nn.Module:
        return block if self.mode == "store" else TiledBlock(block, self.dtype, learns=self.mode == "recompute")

    def map(self, function: Callable[[Work], Result], items: Iterable[Work]) -> Iterator[Result]:
        config = self.model.config
        values = self.batch_samples() // config.hop_length * len(config.band_widths) * config.lstm_size
        items = iter(items)
        first = list(islice(items, 2))
        if values > tiles.TILE_VALUES or len(first) < 2:  # the threads go to the tiles of one batch at a time
            return map(function, chain(first, items))
        return side_by_side(function, chain(first, items), ahead=min(torch.get_num_threads(), MOST_AHEAD))


class TiledBlock(nn.Module):
    """A `Block` in tiles. Unless it `learns`, it updates its input in place."""

    def __init__(self, block: Any, dtype: torch.dtype, learns: bool) -> None:
        super().__init__()
        self.block, self.dtype, self.learns = block, dtype, learns

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        rows, bands, steps, _ = x.shape
        fits_a_tile = rows * bands * steps * self.block.time.rnn.hidden_size <= tiles.TILE_VALUES
        if fits_a_tile and self.dtype != torch.int8:
            return self.block(x, lengths)
        frames = [steps] * rows if lengths is None else lengths.tolist()
        if lengths is not None and frames != sorted(frames, reverse=True):
            order = lengths.argsort(descending=True, stable=True)
            return self.forward(x[order], lengths[order])[order.argsort()]
        time, band = self.layers
        values = tiles.TILE_VALUES // 2 if self.learns else tiles.TILE_VALUES  # the backward pass keeps every gate
        along_time = tiles.AlongTime(time, frames, bands, values)
        across_bands = tiles.AcrossBands(band, frames, bands, values)
        for tiled, layer in ((along_time, self.block.time), (across_bands, self.block.band)):
            if self.learns:
                weights = [weight for weight in layer.parameters() if weight.requires_grad]
                x = _Recomputed.apply(tiled, x, *weights)
            else:
                tiled.update(x)
        return x

    @cached_property
    def layers(self) -> list[ResidualLstm]:
        return tiles.in_threads(self._prepared, [self.block.time, self.block.band])

    def _prepared(self, layer: ResidualLstm) -> ResidualLstm:
        """The weights are rounded once for all tiles. The norm and the residual stream keep float32."""
        if self.dtype == torch.int8:
            return replacing(layer, rnn=Int8Lstm(layer.rnn))
        norm = rebuilt(layer.norm, torch.float32)
        rounded = replacing(rebuilt(layer, self.dtype), norm=norm)
        if self.learns or not has_onednn():
            return rounded
        return replacing(rounded, rnn=PackedLstm(rounded.rnn))


class _Recomputed(torch.autograd.Function):
    """A tiled layer that keeps only its input."""

    @staticmethod
    def forward(context: Any, tiled: tiles.AlongTime | tiles.AcrossBands, x: Tensor, *weights: Tensor) -> Tensor:
        context.tiled = tiled
        context.save_for_backward(x)
        output = x.detach().clone(memory_format=torch.contiguous_format)
        tiled.update(output)
        return output

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, outer: Tensor) -> tuple[Tensor | None, ...]:
        gradient = outer.clone(memory_format=torch.contiguous_format)
        total, *others = context.tiled.differentiate(*context.saved_tensors, gradient)
        for share in others:
            total.add(share.sums)
        return None, gradient, *(total.sums[place] for place in range(len(total.weights)))
