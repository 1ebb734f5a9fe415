"""Ways of running the separator's layers on [batch, bands, frames, features]. All give the same result.

`Whole` hands each layer everything at once. `Threaded` is the fast way to infer on a CPU, where one thread on each
small tile beats many threads in one large call: no core waits for another at every LSTM step, and no buffer is large
enough to be mapped and faulted in afresh.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.nn import functional as F

from .layers import ResidualLstm

TILE_VALUES = 1 << 20  # LSTM states per direction in a tile: 128 frames of the released model

Result = TypeVar("Result")


def exceeds_a_tile(values: int) -> bool:
    """On less, such as a whole window of mini's, handing work to threads costs more than it saves."""
    return values > TILE_VALUES


class Whole:
    def map(self, function: Callable[..., Tensor], *arguments: Iterable[Any]) -> list[Tensor]:
        """Apply a function to each band."""
        return list(map(function, *arguments))

    def along_time(self, layer: ResidualLstm, x: Tensor) -> Tensor:
        return layer(x)

    def across_bands(self, layer: ResidualLstm, x: Tensor) -> Tensor:
        return self.along_time(layer, x.transpose(1, 2)).transpose(1, 2)


class Threaded(Whole):
    """Inference on a CPU, one thread to a tile. It updates the features in place."""

    def __init__(self) -> None:
        self.threads = torch.get_num_threads()
        self.autocast = torch.is_autocast_enabled("cpu")
        self.dtype = torch.get_autocast_dtype("cpu")

    def map(self, function: Callable[..., Result], *arguments: Iterable[Any]) -> list[Result]:
        def task(*row: Any) -> Result:  # both modes belong to a thread
            with torch.inference_mode(), self.autocasting():
                return function(*row)

        return self.spread(task, *arguments)

    def autocasting(self) -> torch.autocast:
        """The autocast mode in which this was made."""
        return torch.autocast("cpu", self.dtype, self.autocast)

    def spread(self, task: Callable[..., Result], *arguments: Iterable[Any]) -> list[Result]:
        if self.threads == 1:
            return list(map(task, *arguments))
        futures = [_pool(self.threads, os.getpid()).submit(task, *row) for row in zip(*arguments, strict=True)]
        try:
            wait(futures)
        finally:
            for future in futures:
                future.cancel()  # after Ctrl-C
        return [future.result() for future in futures]

    def tiles(self, layer: ResidualLstm, x: Tensor, values: int) -> tuple[Tensor, ...]:
        """Views of [batch, sequences, steps, features] with up to `values` states each, as many for every thread."""
        rounds = -(-x[..., 0].numel() * layer.rnn.hidden_size // (values * self.threads))
        return x.tensor_split(min(rounds * self.threads, x.shape[1]), dim=1)

    def across_bands(self, layer: ResidualLstm, x: Tensor) -> Tensor:
        self.map(lambda tile: tile.copy_(layer(tile)), self.tiles(layer, x.transpose(1, 2), TILE_VALUES))
        return x

    def along_time(self, layer: ResidualLstm, x: Tensor) -> Tensor:
        """Time can't be cut into independent tiles, so each direction sweeps through it, carrying its state."""
        sequences = x.view(-1, *x.shape[2:])
        dtype = self.dtype if self.autocast and x.dtype == torch.float32 else x.dtype
        steps = torch.empty_like(sequences, dtype=dtype)
        self.map(lambda target, source: target.copy_(layer.norm(source)), steps, sequences)
        groups = min(max(1, self.threads // 2), len(sequences))
        sweeps = [
            _sweep(layer, source.transpose(0, 1), target.transpose(0, 1), backward)
            for source, target in zip(steps.tensor_split(groups), sequences.tensor_split(groups), strict=True)
            for backward in (False, True)
        ]
        for _ in range(2):  # the directions swap halves midway, so they never add to the same frames at once
            self.map(next, sweeps)
        return x


def _sweep(layer: ResidualLstm, source: Tensor, target: Tensor, backward: bool) -> Iterator[None]:
    """Add one direction's share of a layer to `target`, pausing after each half of [steps, sequences, features]."""
    size = layer.rnn.hidden_size
    weights = [weight.to(source.dtype) for weight in layer.rnn.all_weights[backward]]
    projection = layer.proj.weight.chunk(2, dim=1)[backward].to(source.dtype).contiguous()
    bias = None if backward else layer.proj.bias
    state = [source.new_zeros(1, source.shape[1], size)] * 2
    middle, length = len(source) // 2, max(1, TILE_VALUES // (source.shape[1] * size))
    order = -1 if backward else 1
    for first, last in [(0, middle), (middle, len(source))][::order]:
        for start in range(first, last, length)[::order]:
            span = slice(start, min(start + length, last))
            tile = source[span].flip(0) if backward else source[span]
            hidden, *state = torch.lstm(tile, state, weights, True, 1, 0.0, False, False, False)
            update = F.linear(hidden, projection, bias)
            target[span] += update.flip(0) if backward else update
        yield


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Workers that each compute on one thread. A forked `process` has none of its parent's, and gets its own."""
    started = threading.Barrier(threads)

    def limit(_: int) -> None:
        torch.get_num_threads()  # a thread's first call adopts the process's setting, and would undo ours
        torch.set_num_threads(1)
        torch.set_flush_denormal(True)  # saturated gates leave denormal numbers, which are slow
        started.wait()

    pool = ThreadPoolExecutor(threads, thread_name_prefix="ps4")
    list(pool.map(limit, range(threads)))
    torch.set_num_threads(threads)  # the workers also changed what new threads start with
    return pool
