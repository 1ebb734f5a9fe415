"""Differentiable levels, spectra and filter banks, computed in their input's precision whatever the autocast mode."""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from ..audio import SAMPLE_RATE

PRE_EMPHASIS = 0.97
LOWEST_MEL_HZ = 20.0
FLOAT32_EPS = torch.finfo(torch.float32).eps
KALDI_FRAME, KALDI_HOP, KALDI_FFT = 400, 160, 512  # samples
INT16_SCALE = 32768


def at_peak(waveform: Tensor) -> Tensor:
    """Scale each row of [..., samples] to peak 1. Silence stays silence."""
    peaks = waveform.abs().amax(-1, keepdim=True)
    return waveform / torch.where(peaks > 0, peaks, 1.0)


def stft(waveform: Tensor, n_fft: int, hop: int) -> Tensor:
    """[batch, samples] to complex [batch, frames, bins]: Hann window, centred by reflection."""
    window = torch.hann_window(n_fft, device=waveform.device, dtype=waveform.dtype)
    return torch.stft(waveform, n_fft, hop, window=window, return_complex=True).mT


def istft(spectrum: Tensor, n_fft: int, hop: int, samples: int) -> Tensor:
    """The inverse of `stft`."""
    window = torch.hann_window(n_fft, device=spectrum.device, dtype=spectrum.real.dtype)
    return torch.istft(spectrum.mT, n_fft, hop, window=window, length=samples)


def power(spectrum: Tensor) -> Tensor:
    """Squared magnitudes, with a finite gradient at zero."""
    return spectrum.real.square() + spectrum.imag.square()


def log_mel(waveform: Tensor, n_fft: int, hop: int, mels: int) -> Tensor:
    """PS4's enrollment features: [batch, samples] to [batch, frames, mels], before mean removal."""
    emphasized = waveform - PRE_EMPHASIS * torch.cat([waveform[:, 1:2], waveform[:, :-1]], dim=1)
    window = torch.hamming_window(n_fft, device=waveform.device, dtype=waveform.dtype)
    spectrum = torch.stft(emphasized, n_fft, hop, window=window, return_complex=True).mT
    return (_mel_energies(spectrum, mels, linear_in_mel=False) + 1e-8).log()


def kaldi_fbank(waveform: Tensor, mels: int = 80, window: str = "hamming") -> Tensor:
    """Kaldi's filter bank without dither: [batch, samples] in [-1, 1] to [batch, frames, mels].

    `window` is "hamming" or "povey". Only whole frames count, so padding never alters a row's own frames.
    """
    frames = (waveform * INT16_SCALE).unfold(-1, KALDI_FRAME, KALDI_HOP)
    frames = frames - frames.mean(-1, keepdim=True)
    frames = frames - PRE_EMPHASIS * torch.cat([frames[..., :1], frames[..., :-1]], dim=-1)
    taper = {
        "hamming": torch.hamming_window(KALDI_FRAME, periodic=False),
        "povey": torch.hann_window(KALDI_FRAME, periodic=False) ** 0.85,
    }[window]
    spectrum = torch.fft.rfft(F.pad(frames * taper.to(frames), (0, KALDI_FFT - KALDI_FRAME)))
    return _mel_energies(spectrum, mels, linear_in_mel=True).clamp(min=FLOAT32_EPS).log()


def _mel_energies(spectrum: Tensor, mels: int, linear_in_mel: bool) -> Tensor:
    energies = power(spectrum)
    with torch.autocast(spectrum.device.type, enabled=False):
        return energies @ mel_filters(spectrum.shape[-1], mels, linear_in_mel).to(energies)


@cache
@torch.inference_mode(False)  # a cached inference tensor could not be used in training later
def mel_filters(bins: int, mels: int, linear_in_mel: bool) -> Tensor:
    """[bins, mels] HTK triangles up to the Nyquist frequency. Kaldi's sides are straight in mel, PS4's in hertz."""
    hertz = torch.linspace(0, SAMPLE_RATE / 2, bins, dtype=torch.float64)
    low, high = (torch.tensor([LOWEST_MEL_HZ, SAMPLE_RATE / 2], dtype=torch.float64) / 700).log1p().tolist()
    edges = torch.linspace(low, high, mels + 2, dtype=torch.float64)
    axis, edges = ((hertz / 700).log1p(), edges) if linear_in_mel else (hertz, 700 * edges.expm1())
    rising = (axis[:, None] - edges[:-2]) / (edges[1:-1] - edges[:-2])
    falling = (edges[2:] - axis[:, None]) / (edges[2:] - edges[1:-1])
    return torch.minimum(rising, falling).clamp(min=0).float()
