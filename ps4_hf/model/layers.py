"""The separator's layers."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers.modeling_layers import GradientCheckpointingLayer

from .config import PS4Config
from .features import FLOAT32_EPS
from .lstm import BidirectionalLstm
from .padding import fill_padding, own_mean


class SequenceNorm(nn.Module):
    """A single-group GroupNorm for [batch, ..., steps, features]: it spans a sequence's own steps and all features."""

    def __init__(self, features: int, eps: float = FLOAT32_EPS) -> None:
        super().__init__()
        self.eps = eps
        self.weight = nn.Parameter(torch.ones(features))
        self.bias = nn.Parameter(torch.zeros(features))

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        if lengths is None:
            normalized = F.layer_norm(x, x.shape[-2:], eps=self.eps)
        else:
            x = x.to(torch.promote_types(x.dtype, torch.float32))
            centred = fill_padding(x - own_mean(x.mean(-1, keepdim=True), lengths, dim=-2), lengths, dim=-2)
            variance = own_mean(centred.square().mean(-1, keepdim=True), lengths, dim=-2)
            normalized = centred * (variance + self.eps).rsqrt()
        return torch.addcmul(self.bias, normalized.to(self.weight.dtype), self.weight)


class ResidualLstm(GradientCheckpointingLayer):
    def __init__(self, config: PS4Config) -> None:
        super().__init__()
        self.norm = SequenceNorm(config.hidden_size, config.block_norm_eps)
        self.rnn = BidirectionalLstm(config.hidden_size, config.lstm_size)
        self.proj = nn.Linear(2 * config.lstm_size, config.hidden_size)

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        """[batch, sequences, steps, features] and each row's steps to the same. Sequences don't affect each other."""
        normalized = self.norm(x, lengths).to(self.proj.weight.dtype)
        steps = normalized.flatten(0, 1).transpose(0, 1)
        sequence_lengths = None if lengths is None else lengths.repeat_interleave(x.shape[1])
        update = self.proj(self.rnn(steps, sequence_lengths))
        return x + update.transpose(0, 1).reshape(x.shape)


class BandInput(nn.Module):
    def __init__(self, config: PS4Config, bins: int) -> None:
        super().__init__()
        self.norm = SequenceNorm(bins * len(config.input_channels))
        self.proj = nn.Linear(bins * len(config.input_channels), config.hidden_size)

    def forward(self, band: Tensor, lengths: Tensor | None = None) -> Tensor:
        """[batch, frames, channels, bins] to [batch, frames, features]."""
        normalized = self.norm(band.flatten(2), lengths)
        return self.proj(normalized).to(normalized.dtype)  # under autocast, the residual stream stays in float32


class BandMask(nn.Module):
    def __init__(self, config: PS4Config, bins: int) -> None:
        super().__init__()
        sizes = [config.hidden_size, *config.mask_sizes]
        self.norm = SequenceNorm(config.hidden_size)
        self.hidden = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(sizes))
        self.out = nn.Linear(sizes[-1], 4 * bins)  # value and gate, each real then imaginary
        nn.init.constant_(self.out.bias[:bins], 2.0)  # a new model starts by passing the mixture through

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        """[batch, frames, features] to a complex mask, [batch, frames, real or imaginary, bins]."""
        x = self.norm(x, lengths)
        for layer in self.hidden:
            x = layer(x).tanh_()
        x = self.out(x)
        return F.glu(x.to(torch.promote_types(x.dtype, torch.float32))).unflatten(-1, (2, -1))
