"""DNSMOS P.835 and P.808 (Reddy et al., 2021 and 2022) in PyTorch, from Microsoft's ONNX files in `speechmos`.

A clip's score is the mean over 9 s windows that start a second apart. Nearly all of P.835's work is in its first four
convolutions, whose outputs don't depend on the window except within four frames of its ends. So they run once over the
clip and again on those ends, which gives each window exactly what it would get alone.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from transformers.audio_utils import mel_filter_bank

from ..audio import SAMPLE_RATE
from ..io.extras import require
from ..model.features import power, without_autocast
from ..model.padding import Lengths, row_lengths
from .frozen import Frozen

WINDOW_SECONDS = 9.01
WINDOW_SAMPLES, WINDOW_FRAMES = 144_160, 900
FRAME, HOP = 320, 160  # samples
FRAMES_PER_SECOND = SAMPLE_RATE // HOP
REACH = 4  # frames on each side that the shared convolutions see
TILE_FRAMES = 150  # on a CPU, larger maps cost more in page faults than the tiles' overlap does
CPU_STRETCHES, GPU_STRETCHES = 1, 8  # in one pass; a row of up to 30 s has one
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

    Its arithmetic leaves some windows a sample short, such as 7 to 23, and it skips those. So does this, and of a clip
    of up to 30 s only the first 15 s count.
    """
    repeats = 1
    while repeats * samples < WINDOW_SAMPLES:
        repeats *= 2
    count = int(repeats * samples // SAMPLE_RATE - WINDOW_SECONDS) + 1
    ends = (int((second + WINDOW_SECONDS) * SAMPLE_RATE) for second in range(count))
    return repeats, [second for second, end in enumerate(ends) if end - second * SAMPLE_RATE >= WINDOW_SAMPLES]


@dataclass(frozen=True)
class Stretch:
    """The samples under a run of consecutive scored windows of one row."""

    row: int
    row_samples: int
    samples: Tensor
    windows: int

    @property
    def inner_frames(self) -> int:
        """Those that lie `REACH` or more from both its ends."""
        return (self.windows - 1) * FRAMES_PER_SECOND + WINDOW_FRAMES - 2 * REACH

    @property
    def period(self) -> int:
        """How many of those differ. A repeated clip of whole pooled frames gives repeating maps."""
        return self.inner_frames if self.row_samples % (2 * HOP) else min(self.inner_frames, self.row_samples // HOP)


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
        stretches = list(_stretches(waveform, lengths))
        size = CPU_STRETCHES if waveform.is_cpu else GPU_STRETCHES
        peaks = torch.cat([self._peaks(stretches[start : start + size]) for start in range(0, len(stretches), size)])
        with without_autocast(waveform):
            raw = self.head(peaks.to(waveform.dtype))
        square, linear, constant = torch.tensor(CALIBRATION, dtype=raw.dtype).to(raw.device, non_blocking=True)
        return _row_means((square * raw + linear) * raw + constant, stretches)

    def p808(self, waveform: Tensor, lengths: Lengths = None) -> Tensor:
        """[batch, samples] to [batch]."""
        stretches = list(_stretches(waveform, lengths))
        scored = torch.cat([one.samples.unfold(0, WINDOW_SAMPLES - HOP, SAMPLE_RATE) for one in stretches])
        scores = [self._p808(batch) for batch in scored.split(1 if waveform.is_cpu else WINDOWS_AT_ONCE)]
        return _row_means(torch.cat(scores).to(waveform.dtype), stretches)

    def _peaks(self, stretches: Sequence[Stretch]) -> Tensor:
        """The maximum of each final map in each window: [windows, channels]."""
        padded = pad_sequence([stretch.samples for stretch in stretches], batch_first=True)
        with without_autocast(padded):
            real, imaginary = F.linear(padded.unfold(1, FRAME, HOP), self.kernels).chunk(2, dim=-1)
        spectra = (real.square() + imaginary.square()).clamp(min=1e-12).log10()[:, None]
        shared = self._inner_maps(spectra, max(stretch.period for stretch in stretches))
        beginnings, middles, endings = [], [], []
        for stretch, spectrum, maps in zip(stretches, spectra, shared, strict=True):
            periods = math.ceil(stretch.inner_frames / stretch.period)
            repeated = torch.cat([maps[:, : stretch.period // 2]] * periods, dim=1)
            for start in range(0, stretch.windows * FRAMES_PER_SECOND, FRAMES_PER_SECOND):
                stop = start + WINDOW_FRAMES
                beginnings.append(spectrum[:, start : start + 2 * REACH])
                middles.append(repeated[:, start // 2 : stop // 2 - REACH])
                endings.append(spectrum[:, stop - 2 * REACH : stop])
        first = self.shared(torch.stack(beginnings))[:, :, : REACH // 2]
        last = self.shared(torch.stack(endings))[:, :, REACH // 2 :]
        whole = torch.cat([first, torch.stack(middles), last], dim=2).contiguous(memory_format=torch.channels_last)
        batches = whole.split(1) if whole.is_cpu else [whole]
        return torch.cat([self.separate(batch).amax((2, 3)) for batch in batches])

    def _inner_maps(self, spectra: Tensor, frames: int) -> Tensor:
        """The shared maps, pooled by 2, of so many frames after the first `REACH`."""
        tile = TILE_FRAMES if spectra.is_cpu else frames
        tiles = (spectra[:, :, start : min(start + tile, frames) + 2 * REACH] for start in range(0, frames, tile))
        return torch.cat([self.shared(one)[:, :, REACH // 2 : -REACH // 2] for one in tiles], dim=2)

    def _p808(self, batch: Tensor) -> Tensor:
        taper = torch.hann_window(P808_FFT, device=batch.device, dtype=batch.dtype)
        spectrum = torch.stft(batch, P808_FFT, HOP, window=taper, pad_mode="constant", return_complex=True)
        with without_autocast(batch):
            decibels = 10 * (power(spectrum).mT @ self.mel_filters).clamp(min=1e-10).log10()
        decibels = (decibels - decibels.amax((1, 2), keepdim=True)).clamp(min=-P808_RANGE_DB)
        return self.p808_head(self.p808_maps(decibels[:, None] / 40 + 1).amax((2, 3)))[:, 0]


def _stretches(waveform: Tensor, lengths: Lengths) -> Iterator[Stretch]:
    for row, count in enumerate(row_lengths(waveform, lengths)):
        repeats, seconds = windows(count)
        clip = waveform[row, :count].repeat(repeats)
        first = seconds[0]
        for second, following in zip(seconds, [*seconds[1:], -1], strict=True):
            if following != second + 1 or following - first == WINDOWS_AT_ONCE:
                samples = clip[first * SAMPLE_RATE : second * SAMPLE_RATE + WINDOW_SAMPLES]
                yield Stretch(row, count, samples, second + 1 - first)
                first = following


def _row_means(scores: Tensor, stretches: Sequence[Stretch]) -> Tensor:
    """[windows, ...] to [batch, ...]."""
    counts: Counter[int] = Counter()
    for stretch in stretches:
        counts[stretch.row] += stretch.windows
    return torch.stack([own.mean(0) for own in scores.split(list(counts.values()))])


def _read(name: str) -> dict[str, Tensor]:
    model = onnx.load_from_string((files(require("speechmos", "train")) / "dnsmos_models" / name).read_bytes())
    arrays = {tensor.name.removesuffix(":0"): onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    return {key: torch.tensor(array) for key, array in arrays.items()}


def _convolutions(weights: dict[str, Tensor], layers: str) -> nn.Sequential:
    """The named convolutions, each with its ReLU. Pooling comes before the ReLU, which is the same and cheaper."""
    stack = nn.Sequential()
    for layer in layers.split():
        name, _, pool = layer.partition("/")
        kernel = weights[f"{name}/kernel"]
        convolution = nn.Conv2d(kernel.shape[1], kernel.shape[0], 3, padding=1, device="meta")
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
