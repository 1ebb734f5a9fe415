"""A block's two layers on a CPU, in tiles with a thread each.

That beats many threads in one large call: no core waits for another at every LSTM step, no buffer is large enough to
be mapped and faulted in afresh, and padding is never computed. The backward pass computes each tile again, so it holds
the gates of one tile at a time.

Features are [batch, bands, frames, features], with the longest row first. `frames` counts each row's own, and
`values` is the most LSTM states per direction in a tile.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.nn import functional as F

from ..model.layers import ResidualLstm
from ..model.lstm import State
from .threads import side_by_side

TILE_VALUES = 1 << 20  # 128 frames of the released model

Tile: TypeAlias = tuple[slice, slice, slice]  # rows, bands and frames


class Gradients:
    """The gradients of a layer's weights, summed in float32 over the tiles that one thread computes."""

    def __init__(self, layer: ResidualLstm) -> None:
        self.weights = [weight for weight in layer.parameters() if weight.requires_grad]
        self.sums: dict[int, Tensor] = {}  # by the weight's place in that list

    def through(
        self, function: Callable[..., Sequence[Tensor]], inputs: Sequence[Tensor], outer: Sequence[Tensor]
    ) -> Sequence[Tensor]:
        """Compute `function` again, and return the gradients of its inputs, given those of its first outputs."""
        leaves = [x.detach().requires_grad_() for x in inputs]
        with torch.enable_grad():
            outputs = function(*leaves)[: len(outer)]
        found = torch.autograd.grad(outputs, [*leaves, *self.weights], outer, allow_unused=True)
        self.add(dict(enumerate(found[len(leaves) :])))
        return found[: len(leaves)]

    def add(self, gradients: dict[int, Tensor]) -> None:
        for place, gradient in gradients.items():
            if gradient is not None:
                self.sums[place] = self.sums[place].add_(gradient) if place in self.sums else gradient.float().clone()


class AcrossBands:
    """Frames don't affect each other here, so a tile is some frames of a row, run through the layer itself."""

    def __init__(self, layer: ResidualLstm, frames: list[int], bands: int, values: int) -> None:
        self.layer = layer
        most = values // (bands * layer.rnn.hidden_size)
        self.tiles = [
            (slice(row, row + 1), slice(None), span)
            for row, count in enumerate(frames)
            for span in _spans(0, count, most, multiple=torch.get_num_threads())
        ]

    def update(self, x: Tensor) -> None:
        in_threads(lambda tile: x[tile].copy_(self._run(x[tile])[0]), self.tiles)

    def differentiate(self, x: Tensor, gradient: Tensor) -> list[Gradients]:
        """Turn `gradient` from that of the layer's output into that of its input `x`, and return the weights'."""

        def work(tile: Tile, gradients: Gradients) -> None:
            gradient[tile].copy_(gradients.through(self._run, [x[tile]], [gradient[tile]])[0])

        return _dealt_out(work, self.tiles, self.layer)

    def _run(self, tile: Tensor) -> list[Tensor]:
        return [self.layer(tile.transpose(1, 2)).transpose(1, 2)]


class AlongTime:
    """Time can't be cut into independent tiles, so each direction sweeps through them, carrying its state."""

    def __init__(self, layer: ResidualLstm, frames: list[int], bands: int, values: int) -> None:
        self.layer = layer
        size, threads = layer.rnn.hidden_size, torch.get_num_threads()
        self.norm_tiles = [
            (slice(row, row + 1), group, slice(count))
            for row, count in enumerate(frames)
            for group in _spans(0, bands, values // (4 * count * size), multiple=threads)
        ]
        self.sweeps = []
        for group in _spans(0, bands, bands, multiple=max(1, threads // 2)):
            tiles = []
            for start, stop in pairwise(sorted({0, *frames})):
                rows = sum(count >= stop for count in frames)
                most = values // (rows * (group.stop - group.start) * size)
                tiles += [(slice(rows), group, span) for span in _spans(start, stop, most, multiple=2)]
            self.sweeps += [Sweep(layer, tiles, backward) for backward in (False, True)]

    def update(self, x: Tensor) -> None:
        normalized = self._normalized(x)
        _in_halves([sweep.update(normalized, x) for sweep in self.sweeps])

    def differentiate(self, x: Tensor, gradient: Tensor) -> list[Gradients]:
        """Turn `gradient` from that of the layer's output into that of its input `x`, and return the weights'."""
        normalized, inner = self._normalized(x), torch.zeros_like(x)
        shares = {sweep: Gradients(self.layer) for sweep in self.sweeps}
        _in_halves([sweep.differentiate(normalized, gradient, inner, share) for sweep, share in shares.items()])

        def work(tile: Tile, gradients: Gradients) -> None:
            gradient[tile].add_(*gradients.through(lambda own: [self.layer.norm(own)], [x[tile]], [inner[tile]]))

        return [*shares.values(), *_dealt_out(work, self.norm_tiles, self.layer)]

    def _normalized(self, x: Tensor) -> Tensor:
        """With time outermost in memory, as the LSTM takes it."""
        rows, bands, frames, features = x.shape
        normalized = x.new_empty(frames, rows, bands, features, dtype=self.layer.proj.weight.dtype).movedim(0, 2)
        in_threads(lambda tile: normalized[tile].copy_(self.layer.norm(x[tile])), self.norm_tiles)
        return normalized


class Sweep:
    """One direction's way through time, for some bands. Both passes pause halfway: see `_in_halves`."""

    def __init__(self, layer: ResidualLstm, tiles: list[Tile], backward: bool) -> None:
        self.layer, self.backward = layer, backward
        self.tiles = tiles[::-1] if backward else tiles
        self.first_half = len(tiles) - len(tiles) // 2 if backward else len(tiles) // 2  # of these tiles
        self.states: list[State] = []  # before each tile

    def update(self, normalized: Tensor, x: Tensor) -> Iterator[None]:
        hidden = cell = normalized.new_zeros(1, 0, self.layer.rnn.hidden_size)
        for half in (self.tiles[: self.first_half], self.tiles[self.first_half :]):
            for tile in half:
                self.states.append((hidden, cell))
                addition, hidden, cell = self._run(normalized[tile], hidden, cell)
                x[tile].add_(addition)
            yield

    def differentiate(self, normalized: Tensor, outer: Tensor, inner: Tensor, gradients: Gradients) -> Iterator[None]:
        later: Sequence[Tensor] = ()  # the gradients of the state that a tile hands on
        visited = list(zip(self.tiles, self.states, strict=True))
        for half in (visited[self.first_half :], visited[: self.first_half]):
            for tile, state in reversed(half):
                own, *later = gradients.through(self._run, [normalized[tile], *state], [outer[tile], *later])
                inner[tile].add_(own)
            yield

    def _run(self, tile: Tensor, hidden: Tensor, cell: Tensor) -> list[Tensor]:
        """What this direction adds to a tile, and its state afterwards."""
        steps = tile.movedim(2, 0).flatten(1, 2)
        resize = partial(F.pad, pad=(0, 0, 0, steps.shape[1] - hidden.shape[1]))  # rows end, or start from zeros
        ordered = steps.flip(0) if self.backward else steps
        outputs, state = self.layer.rnn.one_way(ordered, self.backward, (resize(hidden), resize(cell)))
        ahead, behind = self.layer.proj.weight.chunk(2, dim=1)
        if self.backward:
            addition = F.linear(outputs, behind).flip(0)
        else:
            addition = F.linear(outputs, ahead, self.layer.proj.bias)
        return [addition.unflatten(1, tile.shape[:2]).movedim(0, 2), *state]


def _spans(start: int, stop: int, most: int, multiple: int) -> list[slice]:
    """Even parts of a range, none longer than `most`. If the range allows it, their number is a `multiple`."""
    length = stop - start
    fewest = math.ceil(length / max(1, most))
    count = min(length, multiple * math.ceil(fewest / multiple))
    edges = [start + length * part // count for part in range(count + 1)]
    return [slice(*pair) for pair in pairwise(edges)]


def _in_halves(sweeps: list[Iterator[None]]) -> None:
    """The two directions swap halves midway, so they never add to the same frames at once."""
    for _ in range(2):
        in_threads(next, sweeps)


def _dealt_out(work: Callable[[Tile, Gradients], None], tiles: list[Tile], layer: ResidualLstm) -> list[Gradients]:
    """Each thread gets a fixed share of the tiles, so that the sums are the same in every run."""
    threads = torch.get_num_threads()

    def share(first: int) -> Gradients:
        gradients = Gradients(layer)
        for tile in tiles[first::threads]:
            work(tile, gradients)
        return gradients

    return in_threads(share, range(threads))


def in_threads(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    inference = torch.is_inference_mode_enabled()

    def task(item: Any) -> Any:  # these modes belong to a thread
        with torch.inference_mode(inference), torch.no_grad(), torch.autocast("cpu", enabled=False):
            return function(item)

    return list(side_by_side(task, items))
