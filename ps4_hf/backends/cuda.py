"""The fast way on a GPU: batches as large as the free memory allows, and no pause between them.

Along time, each direction is a one-way call. For up to 128 sequences in half precision, which is four rows of the
released model, PyTorch then picks cuDNN's persistent kernel. Larger batches share each step's kernel launches instead.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from ..model.cues import EncodedSpeaker
from ..model.lstm import BidirectionalLstm
from ..model.network import PS4Network
from ..model.padding import Lengths, reversed_rows
from .plain import Backend, InPieces, Mode, Result, Work
from .threads import in_order
from .views import replacing, swaps_weights

MEMORY_SHARE = 0.6  # of the free memory; the rest is for the allocator's gaps and for other models
MOST_GATES = 2**31 - 1  # in one call, as cuDNN counts them in 32 bits
BAND_PIECE_STEPS = 1 << 19  # across bands: enough to fill any card


class CudaBackend(Backend):
    pooled_batches = 3

    def __init__(self, model: PS4Network, dtype: torch.dtype, mode: Mode = "infer") -> None:
        super().__init__(model, dtype, mode)
        self.card = threading.Lock()  # held by the thread whose batch is in the card's memory

    def __call__(self, mixture: Tensor, speaker: EncodedSpeaker, lengths: Lengths = None) -> Tensor:
        with self.card:
            return super().__call__(mixture, speaker, lengths)

    def wrap(self, block: Any) -> nn.Module:
        if self.mode != "infer" or swaps_weights(block):
            return super().wrap(block)
        time = replacing(block.time, rnn=TwoStreams(block.time.rnn))
        return replacing(block, time=time, band=InPieces(block.band, BAND_PIECE_STEPS, recompute=False))

    def batch_samples(self) -> int:
        config = self.model.config
        gates = 4 * config.lstm_size
        # For each band and frame: both directions' gates, their outputs three times over, and the features six times.
        step_bytes = (2 * gates + 6 * config.lstm_size) * self.dtype.itemsize + 6 * 4 * config.hidden_size
        usable_bytes = int(MEMORY_SHARE * free_bytes(self.model.device))
        steps = min(usable_bytes // step_bytes, MOST_GATES // gates)
        return steps // len(config.band_widths) * config.hop_length

    def map(self, function: Callable[[Work], Result], items: Iterable[Work]) -> Iterator[Result]:
        """One worker has the card while the other finishes its results, and the caller decodes and writes."""
        with ThreadPoolExecutor(2, thread_name_prefix="ps4") as pool:
            yield from in_order(pool, function, items, ahead=2)


def free_bytes(device: torch.device) -> int:
    """What the driver has left, and what PyTorch holds without using it."""
    free, _ = torch.cuda.mem_get_info(device)
    return free + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)


class TwoStreams(nn.Module):
    """A `BidirectionalLstm` whose directions run at the same time, for inference."""

    def __init__(self, lstm: BidirectionalLstm) -> None:
        super().__init__()
        self.lstm = lstm

    def forward(self, steps: Tensor, lengths: Tensor | None = None) -> Tensor:
        streams = torch.get_device_module(steps.device)
        main, side = streams.current_stream(steps.device), _side_stream(steps.device)
        # Each stream waits for the other before it goes on, so neither reuses memory that the other still reads.
        side.wait_stream(main)
        with streams.stream(side):
            behind, _ = self.lstm.one_way(reversed_rows(steps, lengths), backward=True)
        ahead, _ = self.lstm.one_way(steps, backward=False)
        main.wait_stream(side)
        return torch.cat([ahead, reversed_rows(behind, lengths)], dim=2)


@cache
def _side_stream(device: torch.device) -> Any:
    """Always the same one, since each stream has a pool of memory to itself."""
    streams = torch.get_device_module(device)
    return streams.Stream(device) if device.type == "cuda" else streams.Stream()
