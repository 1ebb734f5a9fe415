"""The recording without a voice, in all its channels and at the output's rate."""

import numpy as np
import torch
from torch.nn import functional as F

from ..audio import Samples
from ..model import features

FRAME_SECONDS = 0.032
KEEPS_PHASE = 0.8  # the mean cosine between the voice's phase and the recording's, from which one is part of the other


def without_voice(channels: Samples, weights: Samples, voice: Samples, rate: int) -> Samples:
    """[frames, channels] without a voice that was extracted from `channels @ weights`. Mono comes back as [frames].

    The voice's share of each bin is taken out of every channel, wherever it sits between them. If the model keeps the
    phase, the little that this misses is subtracted too, so the rest, mixed down, and the voice add up exactly.
    """
    channels = np.pad(channels, ((0, len(voice) - len(channels)), (0, 0)))  # resampling may round their end down
    rest = channels
    if voice.any():
        hop = round(FRAME_SECONDS * rate / 2)

        def spectrum(samples: Samples) -> torch.Tensor:
            return features.stft(F.pad(torch.tensor(samples)[None], (0, 2 * hop)), 2 * hop, hop)

        mixed, own = spectrum(channels @ weights), spectrum(voice)
        kept = (1 - own.abs() / mixed.abs().clamp(min=1e-30)).clamp(min=0)
        masked = [features.istft(spectrum(channel) * kept, 2 * hop, hop, len(voice))[0] for channel in channels.T]
        rest = torch.stack(masked, dim=1).numpy()
        products = own.to(torch.complex128) * mixed.conj()
        if products.real.sum() >= KEEPS_PHASE * products.abs().sum():
            missed = (channels - rest) @ weights - voice
            rest = rest + np.outer(missed, weights / (weights @ weights))
    rest = rest.clip(-1, 1)
    return rest[:, 0] if rest.shape[1] == 1 else rest
