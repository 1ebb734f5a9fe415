"""The way of running the network that works on any device and with any adapter. The others build on it."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, TypeAlias, TypeVar

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ..model.cues import EncodedSpeaker
from ..model.features import SAMPLE_RATE
from ..model.network import PS4Network
from ..model.padding import Lengths
from .precision import running_in
from .views import replacing

WINDOW = 30 * SAMPLE_RATE  # samples: the longest mixture that PS4 was trained on
CPU_PIECE_VALUES = 1 << 23  # LSTM states per direction that are computed again at once; fewer make the products slow

# Without gradients; with the LSTMs' gates kept for the backward pass; or with each layer computed again there.
Mode: TypeAlias = Literal["infer", "store", "recompute"]
Work = TypeVar("Work")
Result = TypeVar("Result")


class Backend:
    """Runs a model whose weights are float32, with its matrix products in `dtype`.

    It may round and arrange the weights once for all its calls, so make a new one when they have changed.
    """

    pooled_batches = 1  # how many batches' clips are gathered, to be sorted by length

    def __init__(self, model: PS4Network, dtype: torch.dtype, mode: Mode = "infer") -> None:
        self.model, self.dtype, self.mode = model, dtype, mode
        blocks = nn.ModuleList(self.wrap(block) for block in model.separator.blocks)
        self.wrapped = replacing(model, separator=replacing(model.separator, blocks=blocks))

    def __call__(self, mixture: Tensor, speaker: EncodedSpeaker, lengths: Lengths = None) -> Tensor:
        """The network's output: [batch, samples] to the same."""
        with running_in(self.dtype, mixture.device):
            return self.wrapped(mixture, mixture_lengths=lengths, speaker=speaker).waveform

    def wrap(self, block: nn.Module) -> nn.Module:
        """What runs in the place of one of the separator's blocks."""
        if self.mode != "recompute":
            return block
        most_steps = CPU_PIECE_VALUES // self.model.config.lstm_size if self.model.device.type == "cpu" else None
        layers = {name: InPieces(layer, most_steps, recompute=True) for name, layer in block.named_children()}
        return replacing(block, **layers)

    def batch_samples(self) -> int:
        """The samples in a batch for inference, padding included. On MPS, an LSTM keeps 1.5 GB of gates for these."""
        return WINDOW

    def map(self, function: Callable[[Work], Result], items: Iterable[Work]) -> Iterator[Result]:
        """`map` for a function that runs a batch and then finishes its results, overlapped where that is faster."""
        return map(function, items)


class InPieces(nn.Module):
    """A `ResidualLstm` on some of its sequences at a time: those of `most_steps` in all, or else all of them."""

    def __init__(self, layer: nn.Module, most_steps: int | None, recompute: bool) -> None:
        super().__init__()
        self.layer, self.most_steps, self.recompute = layer, most_steps, recompute

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        steps = x.shape[:3].numel()
        count = math.ceil(steps / self.most_steps) if self.most_steps else 1
        outputs = [self._run(piece, lengths) for piece in x.chunk(count, dim=1)]
        return outputs[0] if len(outputs) == 1 else torch.cat(outputs, dim=1)

    def _run(self, piece: Tensor, lengths: Tensor | None) -> Tensor:
        if self.recompute:
            return checkpoint(self.layer, piece, lengths, use_reentrant=False, preserve_rng_state=False)
        return self.layer(piece, lengths)
