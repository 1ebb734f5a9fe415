"""ECAPA-TDNN with global-context pooling (Desplanques et al., 2020), in WeSpeaker's dimensions.

Activations are [batch, channels, frames].
"""

import torch
from torch import Tensor, nn

from .config import RES2_GROUPS, PS4Config

DILATIONS = (2, 3, 4)
VARIANCE_FLOOR = 1e-7


class Tdnn(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int = 1, dilation: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv1d(inputs, outputs, kernel, dilation=dilation, padding=dilation * (kernel // 2))
        self.norm = nn.BatchNorm1d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.conv(x).relu())


class SeRes2Block(nn.Module):
    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__()
        width = channels // RES2_GROUPS
        self.first = Tdnn(channels, channels)
        self.groups = nn.ModuleList(Tdnn(width, width, 3, dilation) for _ in range(RES2_GROUPS - 1))
        self.last = Tdnn(channels, channels)
        self.squeeze = nn.Linear(channels, channels // 4)
        self.excite = nn.Linear(channels // 4, channels)

    def forward(self, x: Tensor) -> Tensor:
        *groups, untouched = self.first(x).chunk(RES2_GROUPS, dim=1)
        outputs: list[Tensor] = []
        for layer, group in zip(self.groups, groups, strict=True):
            outputs.append(layer(group + outputs[-1] if outputs else group))
        y = self.last(torch.cat([*outputs, untouched], dim=1))
        return x + y * self.excite(self.squeeze(y.mean(2)).relu()).sigmoid()[..., None]


class Ecapa(nn.Module):
    def __init__(self, config: PS4Config) -> None:
        super().__init__()
        channels, joined = config.speaker_channels, config.speaker_channels * len(DILATIONS)
        self.stem = Tdnn(config.speaker_mels, channels, kernel=5)
        self.blocks = nn.ModuleList(SeRes2Block(channels, dilation) for dilation in DILATIONS)
        self.join = nn.Conv1d(joined, joined, 1)
        self.attention_in = nn.Conv1d(3 * joined, channels // 4, 1)
        self.attention_out = nn.Conv1d(channels // 4, joined, 1)
        self.norm = nn.BatchNorm1d(2 * joined)
        self.embedding = nn.Linear(2 * joined, config.speaker_embedding_size)

    def forward(self, features: Tensor, pool: bool = True) -> Tensor:
        """[batch, frames, mels] to [batch, embedding], or unpooled to the last block's [batch, frames, channels]."""
        x = self.stem((features - features.mean(1, keepdim=True)).mT.to(self.norm.weight.dtype))
        layers = [x := block(x) for block in self.blocks]
        if not pool:
            return x.mT
        x = self.join(torch.cat(layers, dim=1)).relu()
        summary = torch.cat([x.mean(2), (x.var(2) + VARIANCE_FLOOR).sqrt()], dim=1)[..., None]
        scores = self.attention_in(torch.cat([x, summary.expand(-1, -1, x.shape[2])], dim=1))
        weights = self.attention_out(scores.tanh()).softmax(2, dtype=torch.promote_types(x.dtype, torch.float32))
        mean = (weights * x).sum(2)
        deviation = ((weights * x * x).sum(2) - mean.square()).clamp(min=VARIANCE_FLOOR).sqrt()
        return self.embedding(self.norm(torch.cat([mean, deviation], dim=1).to(self.norm.weight.dtype)))
