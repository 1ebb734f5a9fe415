"""The separator's layers."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .config import PS4Config
from .features import FLOAT32_EPS


class SequenceNorm(nn.Module):
    """A single-group GroupNorm for channels-last input: it spans all steps and features of [..., steps, features]."""

    def __init__(self, features: int, eps: float = FLOAT32_EPS) -> None:
        super().__init__()
        self.eps = eps
        self.weight = nn.Parameter(torch.ones(features))
        self.bias = nn.Parameter(torch.zeros(features))

    def forward(self, x: Tensor) -> Tensor:
        normalized = F.layer_norm(x, x.shape[-2:], eps=self.eps)
        return torch.addcmul(self.bias, normalized.to(self.weight.dtype), self.weight)


class ResidualLstm(nn.Module):
    def __init__(self, config: PS4Config) -> None:
        super().__init__()
        self.norm = SequenceNorm(config.hidden_size, config.block_norm_eps)
        self.rnn = nn.LSTM(config.hidden_size, config.lstm_size, bidirectional=True)
        self.proj = nn.Linear(2 * config.lstm_size, config.hidden_size)

    def forward(self, x: Tensor) -> Tensor:
        """[batch, sequences, steps, features] to the same. Sequences don't affect each other."""
        self.rnn.train(torch.is_grad_enabled())  # there is no dropout; cuDNN has gradients in this mode alone
        steps = self.norm(x).flatten(0, 1).transpose(0, 1)
        return x + self.proj(self.rnn(steps)[0]).transpose(0, 1).reshape(x.shape)


class BandInput(nn.Module):
    def __init__(self, config: PS4Config, bins: int) -> None:
        super().__init__()
        self.norm = SequenceNorm(bins * len(config.input_channels))
        self.proj = nn.Linear(bins * len(config.input_channels), config.hidden_size)

    def forward(self, band: Tensor) -> Tensor:
        """[batch, frames, channels, bins] to [batch, frames, features]."""
        normalized = self.norm(band.flatten(2))
        return self.proj(normalized).to(normalized.dtype)  # under autocast, the residual stream stays in float32


class BandMask(nn.Module):
    def __init__(self, config: PS4Config, bins: int) -> None:
        super().__init__()
        sizes = [config.hidden_size, *config.mask_sizes]
        self.norm = SequenceNorm(config.hidden_size)
        self.hidden = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(sizes))
        self.out = nn.Linear(sizes[-1], 4 * bins)  # value and gate, each real then imaginary
        nn.init.constant_(self.out.bias[:bins], 2.0)  # a new model starts by passing the mixture through

    def forward(self, x: Tensor) -> Tensor:
        """[batch, frames, features] to a complex mask, [batch, frames, real or imaginary, bins]."""
        x = self.norm(x)
        for layer in self.hidden:
            x = layer(x).tanh_()
        x = self.out(x)
        return F.glu(x.to(torch.promote_types(x.dtype, torch.float32))).unflatten(-1, (2, -1))
