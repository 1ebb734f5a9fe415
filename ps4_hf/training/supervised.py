"""Losses on simulated mixtures, whose clean targets are known. All take [batch, samples]; a silent target is absent."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ..model.measures import si_sdr

# A voice that already stands out by EASY_DB is easy to improve. Past CEILING_DB it would drown out the rest.
EASY_DB, CEILING_DB = 9.0, 16.0
SILENT_DB = -30.0  # an absent target's output need go no lower, against the mixture
TOLERANCE_DB = 3.0  # smaller errors of level count less than in proportion


def separation_loss(output: Tensor, mixture: Tensor, target: Tensor) -> Tensor:
    """Minus the mean SI-SDR. An absent target has none, and adds 0."""
    present = target.any(1)
    scores, before = si_sdr(output, target), si_sdr(mixture, target)
    capped = torch.where(before > EASY_DB, scores.clamp(max=CEILING_DB), scores)
    return -torch.where(present, capped, 0.0).mean()


def level_loss(output: Tensor, mixture: Tensor, target: Tensor) -> Tensor:
    """How far in dB the output is from the target's level or, if the target is absent, above silence.

    The network's gain is arbitrary, so levels count from the mean gain of the batch's present targets.
    """
    present = target.any(1)
    reference = torch.where(present[:, None], target, mixture)
    gains = (output.square().sum(1) + 1e-8) / (reference.square().sum(1) + 1e-8)
    usual = ((gains.log() * present).sum() / present.sum()).exp().detach()
    levels = 10 * (gains / usual + 10 ** (SILENT_DB / 10)).log10()
    return F.smooth_l1_loss(levels, torch.where(present, 0.0, SILENT_DB), beta=TOLERANCE_DB)
