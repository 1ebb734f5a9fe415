"""The voice's own level, and what is left without it.

Both come from STFT magnitudes: a model trained by the proxy losses need not keep the mixture's phase.
"""

import numpy as np
import torch
from torch.nn import functional as F

from ..audio import Samples
from ..model import features

N_FFT, HOP = 512, 256
PEAK = 0.99
TRUSTED_RATIO = 2.0  # a window may need this much more gain than the enrollment did, and still be the voice


def matching_gain(output: Samples, mixture: Samples) -> float:
    """The factor that gives `output` the level that it has in `mixture`.

    Where the output is strong, the mixture is mostly that same voice. The median ratio over those bins ignores the
    ones that another voice shares, which would inflate a least-squares fit.
    """
    if not output.any():
        return 0.0
    scale = float(np.abs(output).max())
    energy, heard = (features.power(_spectrum(x)).numpy().ravel() for x in (output / scale, mixture))
    strong = energy >= energy.mean(dtype=np.float64)
    ratios = np.sqrt(heard[strong] / energy[strong])
    return float(np.quantile(ratios, 0.5, weights=np.sqrt(energy[strong]), method="inverted_cdf")) / scale


def at_own_level(output: Samples, mixture: Samples, usual_gain: float) -> Samples:
    """The network's output at the level that the voice has in `mixture`, without clipping.

    `usual_gain` is what the network's output needs when the voice is surely there. An output that needs far more
    is the residue of other voices, and stays as faint as the network made it.
    """
    peak = float(np.abs(mixture).max())
    gain = matching_gain(output, mixture / peak)
    if usual_gain and gain > TRUSTED_RATIO * usual_gain:
        gain = usual_gain * max(1, TRUSTED_RATIO**2 * usual_gain / gain)  # no jump: windows stay steady
    return _limited(output * gain * peak)


def remainder(mixture: Samples, voice: Samples) -> Samples:
    """The mixture without the voice."""
    if not voice.any():
        return _limited(mixture)
    spectrum = _spectrum(mixture)
    kept = (1 - _spectrum(voice).abs() / spectrum.abs().clamp(min=1e-30)).clamp(min=0)
    rest = features.istft(spectrum * kept, N_FFT, HOP, len(mixture) + N_FFT)
    return _limited(rest[0, : len(mixture)].numpy())


def _spectrum(samples: Samples) -> torch.Tensor:
    return features.stft(F.pad(torch.from_numpy(samples), (0, N_FFT))[None], N_FFT, HOP)


def _limited(samples: Samples) -> Samples:
    peak = float(np.abs(samples).max())
    return samples * (PEAK / peak) if peak > PEAK else samples
