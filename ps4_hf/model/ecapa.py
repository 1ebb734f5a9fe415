"""ECAPA-TDNN with global-context pooling (Desplanques et al., 2020), in WeSpeaker's dimensions.

Activations are [batch, channels, frames], and `lengths` counts each row's own frames.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .config import RES2_GROUPS, PS4Config
from .padding import fill_padding, own_mean, own_variance

DILATIONS = (2, 3, 4)
VARIANCE_FLOOR = 1e-7


class Tdnn(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int = 1, dilation: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv1d(inputs, outputs, kernel, dilation=dilation, padding=dilation * (kernel // 2))
        self.norm = nn.BatchNorm1d(outputs)

    def forward(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        if self.conv.kernel_size[0] > 1:
            x = fill_padding(x, lengths)
        x = self.conv(x).relu()
        if lengths is None or not self.training:
            return self.norm(x)
        return self._norm_without_padding(x.to(torch.promote_types(x.dtype, torch.float32)), lengths).to(x.dtype)

    def _norm_without_padding(self, x: Tensor, lengths: Tensor) -> Tensor:
        """A training step of the batch norm on the rows' own frames. Picking those out would break a compiled graph."""
        norm: Any = self.norm
        frames = lengths.sum()
        mean = fill_padding(x, lengths).sum((0, 2)) / frames
        centred = fill_padding(x - mean[:, None], lengths)
        variance = centred.square().sum((0, 2)) / frames
        with torch.no_grad():
            norm.running_mean.lerp_(mean.to(norm.running_mean), norm.momentum)
            unbiased = variance * frames / (frames - 1)
            norm.running_var.lerp_(unbiased.to(norm.running_var), norm.momentum)
            norm.num_batches_tracked.add_(1)
        gain = norm.weight * (variance + norm.eps).rsqrt()
        return centred * gain[:, None] + norm.bias[:, None]


class SeRes2Block(nn.Module):
    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__()
        width = channels // RES2_GROUPS
        self.first = Tdnn(channels, channels)
        self.groups = nn.ModuleList(Tdnn(width, width, 3, dilation) for _ in range(RES2_GROUPS - 1))
        self.last = Tdnn(channels, channels)
        self.squeeze = nn.Linear(channels, channels // 4)
        self.excite = nn.Linear(channels // 4, channels)

    def forward(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        *groups, untouched = self.first(x, lengths).chunk(RES2_GROUPS, dim=1)
        outputs: list[Tensor] = []
        for layer, group in zip(self.groups, groups, strict=True):
            outputs.append(layer(group + outputs[-1] if outputs else group, lengths))
        y = self.last(torch.cat([*outputs, untouched], dim=1), lengths)
        gate = self.excite(self.squeeze(own_mean(y, lengths)[..., 0]).relu()).sigmoid()
        return x + y * gate[..., None]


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

    def forward(self, features: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """[batch, frames, mels] to the [batch, embedding], and the last block's [batch, frames, channels]."""
        centred = features - own_mean(features, lengths, dim=1)
        x = self.stem(centred.mT.to(self.norm.weight.dtype), lengths)
        layers = []
        for block in self.blocks:
            x = block(x, lengths)
            layers.append(x)
        joined = self.join(torch.cat(layers, dim=1)).relu()
        statistics = self._attentive_statistics(joined, lengths)
        return self.embedding(self._normalized(statistics.to(self.norm.weight.dtype))), x.mT

    def _normalized(self, statistics: Tensor) -> Tensor:
        """A batch of one, such as an epoch's last, has no variance, and so trains with the running statistics."""
        norm = self.norm
        if self.training and len(statistics) == 1:
            return F.batch_norm(statistics, norm.running_mean, norm.running_var, norm.weight, norm.bias, eps=norm.eps)
        return norm(statistics)

    def _attentive_statistics(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        spread = (own_variance(x, lengths) + VARIANCE_FLOOR).sqrt()
        summary = torch.cat([own_mean(x, lengths), spread], dim=1)
        scores = self.attention_in(torch.cat([x, summary.expand(-1, -1, x.shape[2])], dim=1))
        scores = fill_padding(self.attention_out(scores.tanh()), lengths, -torch.inf)
        weights = scores.softmax(2, dtype=torch.promote_types(x.dtype, torch.float32))
        weighted = weights * x
        mean = weighted.sum(2)
        deviation = ((weighted * x).sum(2) - mean.square()).clamp(min=VARIANCE_FLOOR).sqrt()
        return torch.cat([mean, deviation], dim=1)
