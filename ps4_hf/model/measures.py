"""Measures of a waveform against its clean reference."""

import torch
from torch import Tensor


def si_sdr(estimate: Tensor, reference: Tensor, eps: float = 1e-8) -> Tensor:
    """Scale-invariant signal-to-distortion ratio in dB (Le Roux et al., 2019): [..., samples] to [...]."""
    estimate, reference = (x - x.mean(-1, keepdim=True) for x in (estimate, reference))
    scale = (estimate * reference).sum(-1, keepdim=True) / (reference.square().sum(-1, keepdim=True) + eps)
    target = scale * reference
    return 10 * torch.log10((target.square().sum(-1) + eps) / ((estimate - target).square().sum(-1) + eps))
