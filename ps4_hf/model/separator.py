"""The band-split RNN (Luo and Yu, 2023). Its features are [batch, bands, frames, features]."""

from collections.abc import Callable
from operator import call

import torch
from torch import Tensor, nn

from ..backends.precision import IN_INT8
from ..backends.recomputation import Recomputed, RecomputedInThreads
from ..backends.tiling import Threaded, Whole, exceeds_a_tile
from .config import PS4Config
from .cues import ContextFusion, EmbeddingFusion
from .layers import BandInput, BandMask, ResidualLstm


class Block(nn.Module):
    def __init__(self, config: PS4Config) -> None:
        super().__init__()
        self.time = ResidualLstm(config)
        self.band = ResidualLstm(config)

    def forward(self, x: Tensor, tiling: Whole) -> Tensor:
        return tiling.across_bands(self.band, tiling.along_time(self.time, x))


class Separator(nn.Module):
    # transformers sets these two in `activation_checkpointing_enable`
    gradient_checkpointing = False
    _gradient_checkpointing_func: Callable[..., Tensor]

    def __init__(self, config: PS4Config) -> None:
        super().__init__()
        self.band_widths, self.lstm_size = list(config.band_widths), config.lstm_size
        fusion = ContextFusion if config.speaker_cue == "context" else EmbeddingFusion
        self.inputs = nn.ModuleList(BandInput(config, bins) for bins in self.band_widths)
        self.fusions = nn.ModuleList(fusion(config) for _ in range(config.fused_blocks))
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.num_blocks))
        self.masks = nn.ModuleList(BandMask(config, bins) for bins in self.band_widths)

    def forward(self, channels: Tensor, speaker: Tensor) -> Tensor:
        """[batch, frames, channels, bins] and the speaker cue to a mask, [batch, frames, real or imaginary, bins]."""
        tiling = self._tiling(channels)
        x = torch.stack(tiling.map(call, self.inputs, channels.split(self.band_widths, dim=-1)), dim=1)
        for index, block in enumerate(self.blocks):
            if index < len(self.fusions):
                x = self.fusions[index](x, speaker, tiling)
            x = block(x, tiling)
        return torch.cat(tiling.map(call, self.masks, x.unbind(1)), dim=-1)

    def is_light(self, frames: int) -> bool:
        """Whether this many frames, such as a whole window of mini's, are too little work to share between threads."""
        return not exceeds_a_tile(frames * len(self.band_widths) * self.lstm_size)

    def suits_threads(self) -> bool:
        """Adapters and offloading swap a layer's weights during its call, which threads would go around or share."""
        wrapped = any(hasattr(module, "base_layer") or hasattr(module, "_hf_hook") for module in self.modules())
        return next(self.parameters()).is_cpu and not wrapped

    def _tiling(self, channels: Tensor) -> Whole:
        if IN_INT8.get():
            if torch.is_grad_enabled():
                raise ValueError("precision 'int8' has no gradients, so it can't train; choose auto or float32")
            if not self.suits_threads():
                raise ValueError("precision 'int8' needs the whole model on the CPU, with any adapter merged")
            return Threaded(int8=True)
        if torch.is_grad_enabled() and not (self.gradient_checkpointing and self.training):
            return Whole()
        recorded = torch.jit.is_tracing() or torch.compiler.is_compiling()
        threads = not (recorded or self.is_light(channels.shape[:2].numel())) and self.suits_threads()
        if torch.is_grad_enabled():
            return (RecomputedInThreads if threads else Recomputed)(self._gradient_checkpointing_func, self.lstm_size)
        return Threaded() if threads else Whole()
