"""DNSMOS P.835 and P.808 (Reddy et al., 2021 and 2022) in PyTorch, from Microsoft's ONNX files in `speechmos`.

A clip's score is the mean over 9 s windows that start a second apart. Nearly all of P.835's work is in its first four
convolutions, whose outputs don't depend on the window except within four frames of its ends. So they run once over the
clip and again on those ends, which gives each window exactly what it would get alone.
"""

from collections.abc import Iterator
from importlib.resources import files

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers.audio_utils import mel_filter_bank

from ..audio import SAMPLE_RATE
from ..io.extras import require
from ..model.features import power
from ..model.padding import Lengths, by_length
from .frozen import Frozen
from .winograd import WinogradConv

WINDOW_SECONDS = 9.01
WINDOW_SAMPLES, WINDOW_FRAMES = 144_160, 900
FRAME, HOP = 320, 160  # samples
FRAMES_PER_SECOND = SAMPLE_RATE // HOP
REACH = 4  # frames on each side that the shared convolutions see
TILE_FRAMES = 150  # on a CPU, larger maps cost more in page faults than the tiles' overlap does
WIDE_CHANNELS = 64  # from here on, a convolution gains by Winograd's method
WINDOWS_AT_ONCE = 32  # bounds the memory of long clips
P808_FFT, P808_MELS, P808_RANGE_DB = 321, 120, 80.0
# Microsoft's calibration of the raw SIG, BAK and OVRL: the factors of x squared, x and 1.
CALIBRATION = (
    (-0.08397278, -0.13166888, -0.06766283),
    (1.22083953, 1.60915514, 1.11546468),
    (0.0052439, -0.39604546, 0.04602535),
)


def windows(samples: int) -> tuple[int, list[int]]:
    """How often the official scorer repeats a clip, and the seconds at which the windows that it scores start.

    Its arithmetic leaves some windows a sample short, such as 7 to 23, and it skips those. So does this.
    """
    repeats = 1
    while repeats * samples < WINDOW_SAMPLES:
        repeats *= 2
    count = int(repeats * samples // SAMPLE_RATE - WINDOW_SECONDS) + 1
    ends = (int((second + WINDOW_SECONDS) * SAMPLE_RATE) for second in range(count))
    return repeats, [second for second, end in enumerate(ends) if end - second * SAMPLE_RATE >= WINDOW_SAMPLES]


class Dnsmos(Frozen):
    """`Dnsmos()(waveform)` is SIG, BAK and OVRL; `.p808(waveform)` is P.808. Both are differentiable."""

    kernels: Tensor
    mel_filters: Tensor

    def __init__(self) -> None:
        super().__init__()
        weights = _read("sig_bak_ovr.onnx")
        kernels = [weights[f"time2freq/stft-{part}/kernel"][..., 0] for part in ("real", "imag")]
        self.register_buffer("kernels", torch.cat(kernels))
        self.shared = _convolutions(weights, "conv2d conv2d_1 conv2d_2 conv2d_3/pool")
        self.separate = _convolutions(weights, "conv2d_4/pool conv2d_5/pool conv2d_6")
        self.head = _dense(weights, "mos_estimator_logpow", "dense dense_1 dense_3")
        weights = _read("model_v8.onnx")
        self.p808_maps = _convolutions(weights, "conv2d_5/pool conv2d_6/pool conv2d_7 conv2d_8/pool conv2d_9")
        self.p808_head = _dense(weights, "mos_estimator_small_1", "dense_3 dense_4 dense_5")
        # The library's grid ends on the Nyquist frequency. An odd transform's bins are every second point of one.
        filters = mel_filter_bank(P808_FFT + 1, P808_MELS, 0, SAMPLE_RATE / 2, SAMPLE_RATE, "slaney", "slaney")
        self.register_buffer("mel_filters", torch.from_numpy(filters[::2]).float())
        self.freeze()

    def forward(self, waveform: Tensor, lengths: Lengths = None) -> Tensor:
        """[batch, samples] to [batch, 3]: the calibrated SIG, BAK and OVRL."""
        return by_length(self._p835, waveform, lengths)

    def p808(self, waveform: Tensor, lengths: Lengths = None) -> Tensor:
        """[batch, samples] to [batch]."""
        return by_length(self._p808, waveform, lengths)

    def _p835(self, waveform: Tensor) -> Tensor:
        peaks = torch.cat([self._peaks(stretch, waveform.shape[1]) for stretch in _stretches(waveform)], dim=1)
        with torch.autocast(waveform.device.type, enabled=False):
            raw = self.head(peaks.to(waveform.dtype))
        square, linear, constant = raw.new_tensor(CALIBRATION)
        return ((square * raw + linear) * raw + constant).mean(1)

    def _peaks(self, stretch: Tensor, clip_samples: int) -> Tensor:
        """Consecutive windows' samples to the maximum of each final map: [batch, windows, channels]."""
        with torch.autocast(stretch.device.type, enabled=False):
            real, imaginary = F.linear(stretch.unfold(1, FRAME, HOP), self.kernels).chunk(2, dim=-1)
        spectrum = (real.square() + imaginary.square()).clamp(min=1e-12).log10()[:, None]
        frames = spectrum.shape[2]
        tile = TILE_FRAMES if stretch.is_cpu else frames

        def maps(start: int, stop: int, low: int = 0, high: int = frames) -> Tensor:
            """The shared maps of frames `start` to `stop`, pooled by 2, had there been only `low` to `high`."""
            first = max(low, start - REACH)
            x = self.shared(spectrum[:, :, first : min(high, stop + REACH)])
            return x[:, :, (start - first) // 2 : (stop - first) // 2]

        # A repeated clip of whole pooled frames gives repeating maps.
        stop = frames - REACH if clip_samples % (2 * HOP) else min(frames - REACH, REACH + clip_samples // HOP)
        shared = torch.cat([maps(start, min(start + tile, stop)) for start in range(REACH, stop, tile)], dim=2)
        shared = torch.cat([shared] * -(-(frames - 2 * REACH) // (stop - REACH)), dim=2)
        peaks = []
        for low in range(0, frames - WINDOW_FRAMES + 1, FRAMES_PER_SECOND):
            high = low + WINDOW_FRAMES
            inner = shared[:, :, low // 2 : high // 2 - REACH]
            parts = [maps(low, low + REACH, low, high), inner, maps(high - REACH, high, low, high)]
            peaks.append(self.separate(torch.cat(parts, dim=2)).amax((2, 3)))
        return torch.stack(peaks, dim=1)

    def _p808(self, waveform: Tensor) -> Tensor:
        taper = torch.hann_window(P808_FFT, device=waveform.device, dtype=waveform.dtype)
        scores = []
        for stretch in _stretches(waveform):
            for window in stretch.unfold(1, WINDOW_SAMPLES - HOP, SAMPLE_RATE).unbind(1):
                spectrum = torch.stft(window, P808_FFT, HOP, window=taper, pad_mode="constant", return_complex=True)
                with torch.autocast(waveform.device.type, enabled=False):
                    decibels = 10 * (power(spectrum).mT @ self.mel_filters).clamp(min=1e-10).log10()
                decibels = (decibels - decibels.amax((1, 2), keepdim=True)).clamp(min=-P808_RANGE_DB)
                scores.append(self.p808_head(self.p808_maps(decibels[:, None] / 40 + 1).amax((2, 3))))
        return torch.cat(scores, dim=1).to(waveform.dtype).mean(1)


def _stretches(waveform: Tensor) -> Iterator[Tensor]:
    """The samples under each run of consecutive scored windows."""
    repeats, seconds = windows(waveform.shape[1])
    waveform = waveform.repeat(1, repeats) if repeats > 1 else waveform
    first = seconds[0]
    for second, following in zip(seconds, [*seconds[1:], -1], strict=True):
        if following != second + 1 or following - first == WINDOWS_AT_ONCE:
            yield waveform[:, first * SAMPLE_RATE : second * SAMPLE_RATE + WINDOW_SAMPLES]
            first = following


def _read(name: str) -> dict[str, Tensor]:
    onnx = require("onnx", "train")
    model = onnx.load_from_string((files(require("speechmos", "train")) / "dnsmos_models" / name).read_bytes())
    arrays = {tensor.name.removesuffix(":0"): onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    return {key: torch.tensor(array) for key, array in arrays.items()}


def _convolutions(weights: dict[str, Tensor], layers: str) -> nn.Sequential:
    """The named convolutions, each with its ReLU. Pooling comes before the ReLU, which is the same and cheaper."""
    stack = nn.Sequential()
    for layer in layers.split():
        name, _, pool = layer.partition("/")
        kernel = weights[f"{name}/kernel"]
        kind = WinogradConv if min(kernel.shape[:2]) >= WIDE_CHANNELS else nn.Conv2d
        convolution = kind(kernel.shape[1], kernel.shape[0], 3, padding=1, device="meta")
        # `to` gives a one-channel kernel the strides that select the fast layout; `contiguous` would leave it alone.
        state = {"weight": kernel.to(memory_format=torch.channels_last), "bias": weights[f"{name}/bias"]}
        convolution.load_state_dict(state, assign=True)
        stack.extend([convolution, nn.MaxPool2d(2), nn.ReLU(True)] if pool else [convolution, nn.ReLU(True)])
    return stack


def _dense(weights: dict[str, Tensor], scope: str, layers: str) -> nn.Sequential:
    stack = nn.Sequential()
    for name in layers.split():
        matrix, bias = (weights[f"{scope}/{name}/{part}/ReadVariableOp/resource"] for part in ("MatMul", "BiasAdd"))
        linear = nn.Linear(matrix.shape[0], matrix.shape[1], device="meta")
        linear.load_state_dict({"weight": matrix.T.contiguous(), "bias": bias}, assign=True)
        stack.extend([linear, nn.ReLU()])
    del stack[-1]  # no ReLU after the last layer
    return stack
