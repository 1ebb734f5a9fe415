"""The band-split RNN (Luo and Yu, 2023).

Its features are [batch, bands, frames, features], and `lengths` counts each row's own frames.
"""

import torch
from torch import Tensor, nn

from .config import PS4Config
from .cues import ContextFusion, EmbeddingFusion, EncodedSpeaker
from .layers import BandInput, BandMask, ResidualLstm


class Block(nn.Module):
    def __init__(self, config: PS4Config) -> None:
        super().__init__()
        self.time = ResidualLstm(config)
        self.band = ResidualLstm(config)

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        x = self.time(x, lengths)
        return self.band(x.transpose(1, 2)).transpose(1, 2)


class Separator(nn.Module):
    def __init__(self, config: PS4Config) -> None:
        super().__init__()
        self.band_widths = list(config.band_widths)
        fusion = ContextFusion if config.speaker_cue == "context" else EmbeddingFusion
        self.inputs = nn.ModuleList(BandInput(config, bins) for bins in self.band_widths)
        self.fusions = nn.ModuleList(fusion(config) for _ in range(config.fused_blocks))
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.num_blocks))
        self.masks = nn.ModuleList(BandMask(config, bins) for bins in self.band_widths)

    def forward(self, channels: Tensor, speaker: EncodedSpeaker, lengths: Tensor | None = None) -> Tensor:
        """[batch, frames, channels, bins] to a mask, [batch, frames, real or imaginary, bins]."""
        bands = channels.split(self.band_widths, dim=-1)
        x = torch.stack([layer(band, lengths) for layer, band in zip(self.inputs, bands, strict=True)], dim=1)
        for index, block in enumerate(self.blocks):
            if index < len(self.fusions):
                x = self.fusions[index](x, speaker)
            x = block(x, lengths)
        masks = [layer(band, lengths) for layer, band in zip(self.masks, x.unbind(1), strict=True)]
        return torch.cat(masks, dim=-1)
