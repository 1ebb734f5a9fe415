"""Differentiable levels, spectra and filter banks, computed in their input's precision whatever the autocast mode."""

import math
from contextlib import AbstractContextManager

import torch
from torch import Tensor
from torch.nn import functional as F

from .padding import fill_padding, own_steps

SAMPLE_RATE = 16_000  # Hz
PRE_EMPHASIS = 0.97
LOWEST_MEL_HZ = 20.0
FLOAT32_EPS = torch.finfo(torch.float32).eps
KALDI_FRAME, KALDI_HOP, KALDI_FFT = 400, 160, 512  # samples
INT16_SCALE = 32768


def without_autocast(x: Tensor) -> AbstractContextManager[object]:
    """A context in which matrix products on this tensor's device keep their inputs' precision."""
    return torch.autocast(x.device.type, enabled=False)


def peaks(waveform: Tensor) -> Tensor:
    """What to divide each row of [..., samples] by to bring it to peak 1: [..., 1]. It is 1 for silence."""
    largest = waveform.abs().amax(-1, keepdim=True)
    return torch.where(largest > 0, largest, 1.0)


def at_peak(waveform: Tensor) -> Tensor:
    """Scale each row of [..., samples] to peak 1. Silence stays silence."""
    return waveform / peaks(waveform)


def stft_frames(lengths: Tensor | None, hop: int) -> Tensor | None:
    """How many frames `stft` gives rows of these lengths."""
    return None if lengths is None else lengths // hop + 1


def kaldi_frames(lengths: Tensor | None) -> Tensor | None:
    """How many frames `kaldi_fbank` gives rows of these lengths."""
    return None if lengths is None else (lengths - KALDI_FRAME) // KALDI_HOP + 1


def stft(waveform: Tensor, n_fft: int, hop: int, lengths: Tensor | None = None, window: Tensor | None = None) -> Tensor:
    """[batch, samples] to complex [batch, frames, bins], centred by reflection at each row's own ends.

    The window is Hann's unless another is given.
    """
    if window is None:
        window = torch.hann_window(n_fft, device=waveform.device, dtype=waveform.dtype)
    padded = _reflected(waveform, n_fft // 2, lengths)
    return torch.stft(padded, n_fft, hop, window=window, center=False, return_complex=True).mT


def _reflected(waveform: Tensor, margin: int, lengths: Tensor | None) -> Tensor:
    if lengths is None:
        return F.pad(waveform[:, None], (margin, margin), mode="reflect")[:, 0]
    positions = torch.arange(-margin, waveform.shape[1] + margin, device=waveform.device).abs()
    last = lengths[:, None] - 1
    return waveform.gather(1, (last - (last - positions).abs()).clamp(min=0))


def istft(spectrum: Tensor, n_fft: int, hop: int, samples: int, lengths: Tensor | None = None) -> Tensor:
    """The inverse of `stft`. Each row comes from its own frames, and is zero past its end."""
    window = torch.hann_window(n_fft, device=spectrum.device, dtype=spectrum.real.dtype)
    frames = torch.fft.irfft(spectrum, n_fft)
    windows = window.expand_as(frames[:1])
    counts = stft_frames(lengths, hop)
    if counts is not None:
        windows = windows * own_steps(counts, frames.shape[1])[..., None]
    own = slice(n_fft // 2, n_fft // 2 + samples)
    summed = overlap_add(frames * windows, hop)[:, own]
    weights = overlap_add(windows.square(), hop)[:, own]
    return fill_padding(summed, lengths) / fill_padding(weights, lengths, 1.0)


def overlap_add(frames: Tensor, hop: int) -> Tensor:
    """[batch, frames, samples], `hop` samples apart, to their sum: [batch, samples]."""
    pieces = frames.split(hop, dim=2)
    shifted = [
        F.pad(piece, (0, hop - piece.shape[2], index, len(pieces) - 1 - index)) for index, piece in enumerate(pieces)
    ]
    return sum(shifted[1:], shifted[0]).flatten(1)


def power(spectrum: Tensor) -> Tensor:
    """Squared magnitudes, with a finite gradient at zero."""
    return spectrum.real.square() + spectrum.imag.square()


def log_mel(waveform: Tensor, n_fft: int, hop: int, mels: int, lengths: Tensor | None = None) -> Tensor:
    """PS4's enrollment features: [batch, samples] to [batch, frames, mels], before mean removal."""
    emphasized = waveform - PRE_EMPHASIS * torch.cat([waveform[:, 1:2], waveform[:, :-1]], dim=1)
    window = torch.hamming_window(n_fft, device=waveform.device, dtype=waveform.dtype)
    spectrum = stft(emphasized, n_fft, hop, lengths, window)
    return (_mel_energies(spectrum, mels, linear_in_mel=False) + 1e-8).log()


def kaldi_fbank(waveform: Tensor, mels: int = 80, window: str = "hamming") -> Tensor:
    """Kaldi's filter bank without dither: [batch, samples] in [-1, 1] to [batch, frames, mels].

    `window` is "hamming" or "povey". Only whole frames count, so padding never alters a row's own frames.
    """
    frames = (waveform * INT16_SCALE).unfold(-1, KALDI_FRAME, KALDI_HOP)
    frames = frames - frames.mean(-1, keepdim=True)
    frames = frames - PRE_EMPHASIS * torch.cat([frames[..., :1], frames[..., :-1]], dim=-1)
    if window == "povey":
        taper = torch.hann_window(KALDI_FRAME, periodic=False, device=frames.device) ** 0.85
    else:
        taper = torch.hamming_window(KALDI_FRAME, periodic=False, device=frames.device)
    spectrum = torch.fft.rfft(F.pad(frames * taper, (0, KALDI_FFT - KALDI_FRAME)))
    return _mel_energies(spectrum, mels, linear_in_mel=True).clamp(min=FLOAT32_EPS).log()


def _mel_energies(spectrum: Tensor, mels: int, linear_in_mel: bool) -> Tensor:
    energies = power(spectrum)
    filters = mel_filters(spectrum.shape[-1], mels, linear_in_mel).to(energies, non_blocking=True)
    with without_autocast(energies):
        return energies @ filters


def mel_filters(bins: int, mels: int, linear_in_mel: bool) -> Tensor:
    """[bins, mels] HTK triangles up to the Nyquist frequency. Kaldi's sides are straight in mel, PS4's in hertz."""
    hertz = torch.linspace(0, SAMPLE_RATE / 2, bins, dtype=torch.float64)
    low, high = math.log1p(LOWEST_MEL_HZ / 700), math.log1p(SAMPLE_RATE / 2 / 700)
    edges = torch.linspace(low, high, mels + 2, dtype=torch.float64)
    if linear_in_mel:
        axis = (hertz / 700).log1p()
    else:
        axis, edges = hertz, 700 * edges.expm1()
    rising = (axis[:, None] - edges[:-2]) / (edges[1:-1] - edges[:-2])
    falling = (edges[2:] - axis[:, None]) / (edges[2:] - edges[1:-1])
    return torch.minimum(rising, falling).clamp(min=0).float()
