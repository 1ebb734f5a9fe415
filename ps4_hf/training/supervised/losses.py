"""Losses on simulated mixtures, whose clean targets are known. All take [batch, samples]; a silent target is absent."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...model.features import power, stft
from ...model.measures import si_sdr
from .voices import SPEEDS

# A voice that already stands out by EASY_DB is easy to improve. Past CEILING_DB it would drown out the rest.
EASY_DB, CEILING_DB = 9.0, 16.0
SILENT_DB = -30.0  # an absent target's output need go no lower, against the mixture
TOLERANCE_DB = 3.0  # smaller errors of level count less than in proportion
BEST_SNR_DB, ABSENT_WEIGHT = 25.0, 1 / 3  # at full weight, silence would be the safest answer to any doubt
SPECTRUM_FRAME, SPECTRUM_POWER = 512, 0.3
COSINE_SCALE = 24.0


def capped_si_sdr_loss(output: Tensor, mixture: Tensor, target: Tensor) -> Tensor:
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


def snr_loss(output: Tensor, mixture: Tensor, target: Tensor) -> Tensor:
    """The error's level in dB against the mixture. Unlike SI-SDR, it fixes the gain, and covers an absent target."""
    present = target.any(1)
    error, wanted, heard = (x.square().sum(1) for x in (output - target, target, mixture))
    good_enough = torch.where(present, wanted * 10 ** (-BEST_SNR_DB / 10), heard * 10 ** (SILENT_DB / 10))
    levels = 10 * ((error + good_enough + 1e-8) / (heard + 1e-8)).log10()
    return (levels * torch.where(present, 1.0, ABSENT_WEIGHT)).mean()


def spectrum_loss(output: Tensor, mixture: Tensor, target: Tensor) -> Tensor:
    """The distance of compressed magnitudes, against the mixture's. Quiet sounds, such as consonants, count in it."""

    def compressed(waveform: Tensor) -> Tensor:
        return (power(stft(waveform, SPECTRUM_FRAME, SPECTRUM_FRAME // 2)) + 1e-6) ** (SPECTRUM_POWER / 2)

    distances = (compressed(output) - compressed(target)).abs().mean((1, 2))
    return (distances / compressed(mixture).mean((1, 2))).mean()


WAVEFORM_LOSSES = {"si_sdr": capped_si_sdr_loss, "level": level_loss, "snr": snr_loss, "spectrum": spectrum_loss}


class VoiceClassifier(nn.Linear):
    """Teaches a speaker encoder. With a margin it compares cosines (AM-softmax), as those who use the encoder will."""

    def __init__(self, embedding_size: int, voices: int, margin: float) -> None:
        super().__init__(embedding_size, voices, bias=not margin)
        self.margin = margin

    def loss(self, embedding: Tensor, voice: Tensor) -> Tensor:
        """[batch, embedding] and each row's voice to the mean cross-entropy."""
        if not self.margin:
            return F.cross_entropy(self(embedding), voice)
        classes, voice_column = torch.arange(self.out_features, device=voice.device), voice[:, None]
        cosines = F.normalize(embedding) @ F.normalize(self.weight).T
        logits = COSINE_SCALE * (cosines - self.margin * (classes == voice_column))
        # A speaker's pitch varies by more than one step of speed, so the next speeds are not wrong answers.
        same_speaker = classes // len(SPEEDS) == voice_column // len(SPEEDS)
        next_speed = same_speaker & ((classes - voice_column).abs() == 1)
        return F.cross_entropy(logits.masked_fill(next_speed, -torch.inf), voice)
