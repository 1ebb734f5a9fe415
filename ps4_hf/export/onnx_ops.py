"""Stand-ins for the few operations that don't survive an export to ONNX, swapped in while the network is traced.

ONNX has no complex numbers, so the transforms become products of pairs of real tensors.
Each stand-in covers only the way in which the network calls it, and the export checks the result.
"""

from collections.abc import Callable
from dataclasses import dataclass
from inspect import getattr_static
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode


@dataclass(frozen=True)
class Complex:
    """As much of a complex tensor as the network uses."""

    real: Tensor
    imag: Tensor

    @property
    def device(self) -> torch.device:
        return self.real.device

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(int, self.real.shape))

    @property
    def mT(self) -> "Complex":
        return Complex(_transposed(self.real), _transposed(self.imag))

    def abs(self) -> Tensor:
        return (self.real.square() + self.imag.square()).sqrt()

    def __mul__(self, other: "Complex") -> "Complex":
        return Complex(self.real * other.real - self.imag * other.imag, self.real * other.imag + self.imag * other.real)

    @classmethod
    def __torch_function__(cls, *_: Any) -> Any:
        """Its presence lets `torch.fft.irfft` take this for a tensor."""
        return NotImplemented


def _constant(values: np.ndarray) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(values, np.float32))


def _transposed(x: Tensor) -> Tensor:
    return x.transpose(-1, -2)


def _fourier_basis(size: int) -> np.ndarray:
    """[real then imaginary bins, samples]"""
    basis = np.fft.rfft(np.eye(size), axis=0)
    return np.concatenate([basis.real, basis.imag])


def _rfft(frames: Tensor) -> Complex:
    return Complex(*(frames @ _constant(_fourier_basis(int(frames.shape[-1])).T)).chunk(2, dim=-1))


def _irfft(spectrum: Complex, size: int) -> Tensor:
    bins = np.eye(size // 2 + 1)
    basis = np.fft.irfft(np.concatenate([bins, 1j * bins]), size)
    return torch.cat([spectrum.real, spectrum.imag], dim=-1) @ _constant(basis)


def _stft(padded: Tensor, n_fft: int, hop_length: int, *, window: Tensor, **_: Any) -> Complex:
    kernels = _constant(_fourier_basis(n_fft) * window.numpy())[:, None]
    return Complex(*F.conv1d(padded[:, None], kernels, stride=hop_length).chunk(2, dim=1))


def _unfold(waveform: Tensor, dimension: int, size: int, step: int) -> Tensor:
    starts = torch.arange(0, waveform.shape[1] - size + 1, step)
    return waveform[:, starts[:, None] + torch.arange(size)]


def _sequence_norm(x: Tensor, shape: object, *, eps: float, **_: Any) -> Tensor:
    """A layer norm over the last two axes, whose sizes vary. Two short sums round less than one long one."""
    centred = x - x.mean(-1, keepdim=True).mean(-2, keepdim=True)
    return centred / ((centred * centred).mean(-1, keepdim=True).mean(-2, keepdim=True) + eps).sqrt()


def _attention(query: Tensor, key: Tensor, value: Tensor, *arguments: Any, **options: Any) -> Any:
    """PyTorch's shortcut for a key that is the value would freeze the enrollment's length into the graph."""
    return F.multi_head_attention_forward(query, key, value.clone(), *arguments, **options)


def _precomputed(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda *arguments, **options: _constant(function(*arguments, **options).numpy())


STAND_INS: dict[Any, Callable[..., Any]] = {
    torch.complex: Complex,
    torch.fft.rfft: _rfft,
    torch.stft: _stft,
    torch.fft.irfft: _irfft,
    torch.hamming_window: _precomputed(torch.hamming_window),
    getattr_static(Tensor, "mT").__get__: _transposed,
    Tensor.unfold: _unfold,
    F.layer_norm: _sequence_norm,
    F.multi_head_attention_forward: _attention,
}


class Exportable(TorchFunctionMode):
    """Within this context, and in this thread alone, the stand-ins replace PyTorch's own functions."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return STAND_INS.get(func, func)(*args, **kwargs or {})
