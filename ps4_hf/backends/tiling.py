"""Ways of running the separator's layers on [batch, bands, frames, features]. All give the same result.

`Whole` hands each layer everything at once. `Threaded` is the fast way to infer on a CPU, where one thread on each
small tile beats many threads in one large call: no core waits for another at every LSTM step, and no buffer is large
enough to be mapped and faulted in afresh.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ..model.layers import ResidualLstm
from .kernels import float_kernel, int8_kernel
from .threads import Result, side_by_side

TILE_VALUES = 1 << 20  # LSTM states per direction in a tile: 128 frames of the released model


def exceeds_a_tile(values: int) -> bool:
    return values > TILE_VALUES


class Whole:
    def map(self, function: Callable[..., Tensor], *arguments: Iterable[Any]) -> list[Tensor]:
        """Apply a function to each band."""
        return list(map(function, *arguments))

    def along_time(self, layer: ResidualLstm, x: Tensor) -> Tensor:
        return layer(x)

    def across_bands(self, layer: ResidualLstm, x: Tensor) -> Tensor:
        return self.along_time(layer, x.transpose(1, 2)).transpose(1, 2)


class Direction:
    """What one direction of a layer's LSTM adds to the features."""

    def __init__(self, layer: ResidualLstm, backward: bool, dtype: torch.dtype, int8: bool) -> None:
        weights = [weight.to(dtype) for weight in layer.rnn.all_weights[backward]]
        self.kernel = (int8_kernel if int8 else float_kernel)(weights, backward)
        self.backward, self.size = backward, layer.rnn.hidden_size
        self.projection = layer.proj.weight.chunk(2, dim=1)[backward].to(dtype).contiguous()
        self.bias = None if backward else layer.proj.bias

    def add(self, source: Tensor, target: Tensor, state: Sequence[Tensor] = ()) -> Sequence[Tensor]:
        """Run over [steps, sequences, features], add the result to `target`, and return the state at the end."""
        hidden, *state = self.kernel(source, state or [source.new_zeros(1, source.shape[1], self.size)] * 2)
        target += F.linear(hidden, self.projection, self.bias).view(target.shape)
        return state

    def sweep(self, source: Tensor, target: Tensor) -> Iterator[None]:
        """`add` tile by tile, pausing after each half of the steps."""
        middle, length = len(source) // 2, max(1, TILE_VALUES // (source.shape[1] * self.size))
        order = -1 if self.backward else 1
        state: Sequence[Tensor] = ()
        for first, last in [(0, middle), (middle, len(source))][::order]:
            for start in range(first, last, length)[::order]:
                span = slice(start, min(start + length, last))
                state = self.add(source[span], target[span], state)
            yield


class Threaded(Whole):
    """Inference on a CPU, one thread to a tile. It updates the features in place."""

    def __init__(self, int8: bool = False) -> None:
        self.int8, self.threads = int8, torch.get_num_threads()
        self.autocast = torch.is_autocast_enabled("cpu")
        self.dtype = torch.get_autocast_dtype("cpu")

    def map(self, function: Callable[..., Result], *arguments: Iterable[Any]) -> list[Result]:
        def task(*row: Any) -> Result:  # both modes belong to a thread
            with torch.inference_mode(), self.autocasting():
                return function(*row)

        return list(side_by_side(task, *arguments))

    def autocasting(self) -> torch.autocast:
        """The autocast mode in which this was made."""
        return torch.autocast("cpu", self.dtype, self.autocast)

    def tiles(self, layer: ResidualLstm, x: Tensor, values: int) -> tuple[Tensor, ...]:
        """Views of [batch, sequences, steps, features] with up to `values` states each, as many for every thread."""
        rounds = -(-x[..., 0].numel() * layer.rnn.hidden_size // (values * self.threads))
        return x.tensor_split(min(rounds * self.threads, x.shape[1]), dim=1)

    def across_bands(self, layer: ResidualLstm, x: Tensor) -> Tensor:
        dtype, directions = self._prepared(layer, x)

        def update(tile: Tensor) -> None:
            steps = layer.norm(tile).to(dtype).flatten(0, 1).transpose(0, 1).contiguous()
            for direction in directions:
                direction.add(steps, tile.movedim(2, 0))

        self.map(update, self.tiles(layer, x.transpose(1, 2), TILE_VALUES))
        return x

    def along_time(self, layer: ResidualLstm, x: Tensor) -> Tensor:
        """Time can't be cut into independent tiles, so each direction sweeps through it, carrying its state."""
        dtype, directions = self._prepared(layer, x)
        sequences = x.view(-1, *x.shape[2:])
        steps = torch.empty_like(sequences, dtype=dtype)
        self.map(lambda target, source: target.copy_(layer.norm(source)), steps, sequences)
        groups = min(max(1, self.threads // 2), len(sequences))
        sweeps = [
            direction.sweep(source.transpose(0, 1), target.transpose(0, 1))
            for source, target in zip(steps.tensor_split(groups), sequences.tensor_split(groups), strict=True)
            for direction in directions
        ]
        for _ in range(2):  # the directions swap halves midway, so they never add to the same frames at once
            self.map(next, sweeps)
        return x

    def _prepared(self, layer: ResidualLstm, x: Tensor) -> tuple[torch.dtype, list[Direction]]:
        """The dtype of the layer's products, and its two directions."""
        dtype = self.dtype if self.autocast and x.dtype == torch.float32 else x.dtype
        return dtype, self.map(lambda backward: Direction(layer, backward, dtype, self.int8), (False, True))
