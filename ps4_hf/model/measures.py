"""Measures of a waveform against its clean reference."""

import torch
from torch import Tensor

from .features import at_peak
from .padding import fill_padding, own_mean


def si_sdr(estimate: Tensor, reference: Tensor, eps: float = 1e-8) -> Tensor:
    """Scale-invariant signal-to-distortion ratio in dB (Le Roux et al., 2019): [..., samples] to [...]."""
    estimate, reference = (x - x.mean(-1, keepdim=True) for x in (estimate, reference))
    scale = (estimate * reference).sum(-1, keepdim=True) / (reference.square().sum(-1, keepdim=True) + eps)
    target = scale * reference
    return 10 * torch.log10((target.square().sum(-1) + eps) / ((estimate - target).square().sum(-1) + eps))


def si_sdr_loss(estimate: Tensor, reference: Tensor, lengths: Tensor | None = None) -> Tensor:
    """Minus the mean SI-SDR of [batch, samples], each row over its own samples.

    A silent reference has no SI-SDR, so its row is left out of the mean. If all are silent, the loss is 0.
    """
    reference = at_peak(fill_padding(reference, lengths))  # so that a quiet one doesn't vanish beside the epsilon
    estimate = fill_padding(estimate - own_mean(estimate, lengths), lengths)
    reference = fill_padding(reference - own_mean(reference, lengths), lengths)
    audible = reference.any(1)
    scores = torch.where(audible, si_sdr(estimate, reference), 0.0)
    return -scores.sum() / audible.sum().clamp(min=1)
