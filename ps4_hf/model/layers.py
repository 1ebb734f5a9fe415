"""The separator's layers."""

from itertools import pairwise
from typing import TypeAlias

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers.modeling_layers import GradientCheckpointingLayer

from .config import PS4Config
from .features import FLOAT32_EPS
from .padding import fill_padding, own_mean, reversed_rows

State: TypeAlias = tuple[Tensor, Tensor]  # an LSTM's hidden and cell states, [1, sequences, size] each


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


class BidirectionalLstm(nn.LSTM):
    """One layer, whose backward direction starts at each sequence's own end."""

    def __init__(self, features: int, size: int) -> None:
        super().__init__(features, size, bidirectional=True)

    def forward(self, steps: Tensor, lengths: Tensor | None = None) -> Tensor:  # type: ignore[override]
        """[steps, sequences, features] and each sequence's length to [steps, sequences, 2 * size]."""
        if lengths is None:
            return self._run(steps, [*self.weights(backward=False), *self.weights(backward=True)])[0]
        ahead, _ = self.one_way(steps, backward=False)
        behind, _ = self.one_way(reversed_rows(steps, lengths), backward=True)
        return torch.cat([ahead, reversed_rows(behind, lengths)], dim=2)

    def one_way(self, steps: Tensor, backward: bool, state: State | None = None) -> tuple[Tensor, State]:
        """One direction's outputs and last state, for steps that are in that direction's order already."""
        weights = self.weights(backward)
        if steps.is_cuda:  # cuDNN wants a call's weights in a buffer of their own
            pieces = torch.cat([weight.flatten() for weight in weights]).split([weight.numel() for weight in weights])
            weights = [piece.view_as(weight) for piece, weight in zip(pieces, weights, strict=True)]
        return self._run(steps, weights, state)

    def weights(self, backward: bool) -> list[Tensor]:
        suffix = "_l0_reverse" if backward else "_l0"
        return [getattr(self, kind + suffix) for kind in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")]

    def _run(self, steps: Tensor, weights: list[Tensor], state: State | None = None) -> tuple[Tensor, State]:
        directions = len(weights) // 4
        if state is None:
            zeros = steps.new_zeros(directions, steps.shape[1], self.hidden_size)
            state = zeros, zeros
        training = torch.is_grad_enabled()  # there is no dropout, and cuDNN has gradients in this mode alone
        outputs, hidden, cell = torch.lstm(steps, state, weights, True, 1, 0.0, training, directions == 2, False)
        return outputs, (hidden, cell)


class ResidualLstm(GradientCheckpointingLayer):
    def __init__(self, config: PS4Config) -> None:
        super().__init__()
        self.norm = SequenceNorm(config.hidden_size, config.block_norm_eps)
        self.rnn = BidirectionalLstm(config.hidden_size, config.lstm_size)
        self.proj = nn.Linear(2 * config.lstm_size, config.hidden_size)

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        """[batch, sequences, steps, features] and each row's steps to the same. Sequences don't affect each other."""
        steps = self.norm(x, lengths).to(self.proj.weight.dtype).flatten(0, 1).transpose(0, 1)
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
