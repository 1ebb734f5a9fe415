"""Made-up rooms, microphones and noise, so that simulated speech needs no impulse responses or noise recordings.

Waveforms are [scenes, voices, samples], and spectra are their whole transforms, [scenes, voices, bins].
"""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ...model.features import SAMPLE_RATE, power
from .draws import Draws

EQ_HERTZ = (0, 150, 300, 600, 1000, 1600, 2400, 3600, 5400, 8000)  # an equaliser has a gain at each
PASSBAND_HERTZ = ((120, 450), (3000, 7000))  # the ranges of a narrow microphone's two edges
PASSBAND_ORDERS = (2, 6)

DRY_SHARE = 0.25  # of the rooms: close microphones, which pick up noise but no echo
RT60_SECONDS, DIRECT_DB, SNR_DB = (0.15, 0.8), (-6, 12), (5, 35)
RESPONSE_SAMPLES = 8192  # by which the longest echo has fallen nearly 40 dB
REFLECTION_SECONDS = (0.001, 0.025)  # when single reflections stand out from the tail
NOISE_SLOPE_DB, NOISE_EQ_DB = (-5, 0), 4.0  # from each of `EQ_HERTZ` to the next; and the deviation around that
BURST_SHARE, BURST_DB = 0.35, (-6, 10)  # of the noises: knocks and rustles, against their steady part


def amplitude(decibels: Tensor) -> Tensor:
    return 10 ** (decibels / 20)


def rms(waveform: Tensor) -> Tensor:
    return (waveform.square().mean(-1, keepdim=True) + 1e-12).sqrt()


def at_unit_rms(waveform: Tensor) -> Tensor:
    return waveform / rms(waveform)


def interpolated(points: Tensor, samples: int) -> Tensor:
    """Straight lines through evenly spaced points: [scenes, voices, points] to [scenes, voices, samples]."""
    return F.interpolate(points, samples, mode="linear", align_corners=True)


def equalized(spectrum: Tensor, gains_db: Tensor) -> Tensor:
    """With a gain at each of `EQ_HERTZ`."""
    return spectrum * amplitude(gains_db @ _bands(spectrum.shape[-1], spectrum.device))


def band_levels(spectrum: Tensor) -> Tensor:
    """The level around each of `EQ_HERTZ`, in dB from their mean."""
    levels = 10 * (power(spectrum) @ _bands(spectrum.shape[-1], spectrum.device).T + 1e-8).log10()
    return levels - levels.mean(-1, keepdim=True)


@cache
def _bands(bins: int, device: torch.device) -> Tensor:
    """[bands, bins] of triangles that sum to 1."""
    hertz = np.linspace(0, SAMPLE_RATE / 2, bins)
    triangles = np.stack([np.interp(hertz, EQ_HERTZ, peak) for peak in np.eye(len(EQ_HERTZ))])
    return torch.tensor(triangles, dtype=torch.float32, device=device)


def narrow_microphone(draws: Draws, voices: int, bins: int) -> Tensor:
    """The gains of a telephone or a small microphone: a Butterworth band-pass."""
    hertz = torch.linspace(1, SAMPLE_RATE / 2, bins, device=draws.device)
    low, high = (draws.uniform(bounds, voices, 1) for bounds in PASSBAND_HERTZ)
    steepness = 2 * draws.uniform(PASSBAND_ORDERS, voices, 1)
    return (1 + (low / hertz) ** steepness + (hertz / high) ** steepness).rsqrt()


def reverberated(waveform: Tensor, response: Tensor) -> Tensor:
    """The waveform's first `RESPONSE_SAMPLES` only fill the room with sound, and are not returned."""
    size = waveform.shape[-1]
    wet = torch.fft.irfft(torch.fft.rfft(waveform) * torch.fft.rfft(response, size), size)
    return wet[..., RESPONSE_SAMPLES:]


@dataclass(frozen=True)
class Rooms:
    """One room for each scene. The fields are [scenes, 1, 1], unless their comment says otherwise."""

    rt60: Tensor  # seconds
    echo: Tensor  # the amplitude of the echoes against the direct sound
    noise: Tensor  # the amplitude of the noise against the speech
    noise_db: Tensor  # its spectrum, [scenes, 1, bands]

    @classmethod
    def draw(cls, draws: Draws, silent: Tensor) -> Self:
        """Rooms that are `silent` have no echo and no noise."""
        echo = amplitude(-draws.uniform(DIRECT_DB, 1, 1)) * ~draws.chance(DRY_SHARE, 1, 1)
        noise = amplitude(-draws.uniform(SNR_DB, 1, 1))
        slope = draws.uniform(NOISE_SLOPE_DB, 1, 1) * torch.arange(len(EQ_HERTZ), device=draws.device)
        noise_db = slope + NOISE_EQ_DB * draws.normal(1, len(EQ_HERTZ))
        return cls(draws.uniform(RT60_SECONDS, 1, 1), echo * ~silent, noise * ~silent, noise_db)

    def where(self, chosen: Tensor, others: Self) -> Self:
        """These rooms in the `chosen` scenes, and the others elsewhere."""
        return type(self)(**{name: own.where(chosen, getattr(others, name)) for name, own in vars(self).items()})

    def responses(self, draws: Draws, seats: int) -> Tensor:
        """From new seats to the microphone: the direct sound, a few reflections, and a tail that grows duller."""
        time = torch.arange(RESPONSE_SAMPLES, device=draws.device) / SAMPLE_RATE
        decay = amplitude(-60 * time / self.rt60)
        white = draws.white_noise(seats, RESPONSE_SAMPLES)
        dull = 2 * F.avg_pool1d(white, 5, stride=1, padding=2)
        reflections = 2 * white * (white.abs() > 2.3) * (time < REFLECTION_SECONDS[1])  # one sample in 50
        echoes = decay * (dull + white * decay.sqrt() + reflections) * (time > REFLECTION_SECONDS[0])
        distance = amplitude(2 * draws.normal(seats, 1))
        return (time == 0) + self.echo * distance * F.normalize(echoes, dim=-1)

    def background(self, draws: Draws, speech: Tensor) -> Tensor:
        """The noise for this speech. It swells and fades a little, and may have bursts."""
        voices, samples = speech.shape[1:]

        def coloured(gains_db: Tensor) -> Tensor:
            spectrum = torch.fft.rfft(draws.white_noise(voices, samples))
            return torch.fft.irfft(equalized(spectrum, gains_db), samples)

        swell_db = draws.uniform((0, 5), voices, 1) * draws.normal(voices, 2 + 4 * samples // SAMPLE_RATE)
        steady = coloured(self.noise_db) * interpolated(amplitude(swell_db), samples)
        envelope = draws.uniform((0, 1), voices, 2 + 20 * samples // SAMPLE_RATE) ** 20  # nearly always close to 0
        bursts = coloured(self.noise_db + 8 * draws.normal(voices, len(EQ_HERTZ))) * interpolated(envelope, samples)
        burst_gain = amplitude(draws.uniform(BURST_DB, voices, 1)) * draws.chance(BURST_SHARE, voices, 1)
        noise = at_unit_rms(at_unit_rms(steady) + burst_gain * at_unit_rms(bursts))
        return noise * self.noise * rms(speech)
