"""The voice's own level, and how much of the recording it keeps.

Both come from STFT magnitudes: a model trained by the proxy losses need not keep the mixture's phase.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from scipy.ndimage import uniform_filter1d
from torch.nn import functional as F

from ..annotations import timeline
from ..annotations.timeline import Span
from ..audio import SAMPLE_RATE, Samples
from ..model import features
from .spans import spans_of

N_FFT, HOP = 512, 256
PEAK = 0.99
TRUSTED_RATIO = 2.0  # a window may need this much more than the usual gain, and still be the voice
RESIDUE_RATIO = 0.1  # of the mixture's magnitudes, where the output is strongest: below it, the network removed a voice
LOST_RATIO, PIECE_SECONDS = 0.3, 0.5  # the same for a person who talks alone, and the pieces in which that is judged
RESIDUE_FRAMES = 15  # over which residue is judged: a quarter of a second


def matching_gain(output: Samples, mixture: Samples) -> float:
    """The factor that gives `output` the level that it has in `mixture`.

    Where the output is strong, the mixture is mostly that same voice. The median ratio over those bins ignores the
    ones that another voice shares, which would inflate a least-squares fit.
    """
    if not output.any():
        return 0.0
    scale = float(np.abs(output).max())
    energy, heard = _energies(output / scale).ravel(), _energies(mixture).ravel()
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
    voice = output * gain * peak
    return voice * np.float32(PEAK / max(PEAK, float(np.abs(voice).max())))


@dataclass(frozen=True)
class Change:
    """How an output differs from its mixture over some time. Changes add up."""

    seconds: float = 0.0
    energy: float = 0.0  # of the mixture
    difference: float = 0.0  # the energy of the difference between their magnitudes

    def __add__(self, other: "Change") -> "Change":
        return Change(self.seconds + other.seconds, self.energy + other.energy, self.difference + other.difference)


class Comparison:
    """A voice at its own level beside its mixture. Only their ratio counts, never their loudness."""

    def __init__(self, voice: Samples, mixture: Samples) -> None:
        self.peak = float(np.abs(mixture).max()) or 1.0
        self.voice, self.mixture = np.sqrt(_energies(voice / self.peak)), np.sqrt(_energies(mixture / self.peak))
        # For each frame: the output's energy, and that times the share of the mixture that its bins let through.
        energies = np.square(self.voice)
        self.energy = energies.sum(1, dtype=np.float64)
        self.passed = (energies * (self.voice / (self.mixture + 1e-12)).clip(max=1)).sum(1, dtype=np.float64)

    def kept(self) -> list[Span]:
        """Where the output is something that the network let through, and not the residue of what it removed."""
        margin = uniform_filter1d(self.passed - RESIDUE_RATIO * self.energy, RESIDUE_FRAMES)
        return spans_of((margin > 0) & (self.energy > 0), HOP)

    def lost(self, spans: list[Span]) -> list[Span]:
        """The pieces of a person's turns in which the network turned down everything, even what it kept most of.

        Pauses are left out: a model is right to remove their noise.
        """
        if not spans:
            return []
        heard = np.square(self.mixture).sum(1)
        usual = np.median(heard[timeline.to_frames(spans, len(heard), SAMPLE_RATE / HOP)].tolist() or [0.0])
        lost = []
        for start, end in spans:
            edges = np.linspace(start, end, math.ceil((end - start) / PIECE_SECONDS) + 1).tolist()
            for piece in pairwise(edges):
                frames = slice(*(round(time * SAMPLE_RATE / HOP) for time in piece))
                is_removed = self.passed[frames].sum() < LOST_RATIO * self.energy[frames].sum()
                if is_removed and heard[frames].max() > usual:
                    lost.append(piece)
        return timeline.merge(lost)

    def change(self, spans: list[Span]) -> Change:
        frames = timeline.to_frames(spans, len(self.voice), SAMPLE_RATE / HOP)
        voice, mixture = self.voice[frames], self.mixture[frames]
        energy, difference = (float(np.square(x).sum()) * self.peak**2 for x in (mixture, mixture - voice))
        return Change(timeline.length(spans), energy, difference)


def _energies(samples: Samples) -> np.ndarray:
    """[frames, bins]"""
    padded = F.pad(torch.from_numpy(samples), (0, N_FFT))
    return features.power(features.stft(padded[None], N_FFT, HOP))[0].numpy()
