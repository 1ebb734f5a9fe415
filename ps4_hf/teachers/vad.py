"""FireRedVAD, the benchmark's voice activity detector, with the benchmark's settings."""

import argparse
import os
import struct
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..annotations import timeline
from ..audio import SAMPLE_RATE, Samples
from ..io.extras import require
from ..loading.released import read_tensors
from ..model.features import KALDI_FRAME, KALDI_HOP, kaldi_fbank
from .loading import model_files

DEFAULT_SOURCE = "FireRedTeam/FireRedVAD"
CHECKPOINT, ONNX_EXPORT, STATISTICS = "model.pth.tar", "fireredvad_vad.onnx", "cmvn.ark"
MELS = 80
FRAME_SECONDS = KALDI_HOP / SAMPLE_RATE
THRESHOLD = 0.5
SMOOTHING, MIN_SPEECH, MAX_SPEECH, MIN_SILENCE, MERGED_GAP, WIDENING = 5, 20, 2000, 10, 50, 5  # frames


class FireRedVad:
    """`vad(samples)` is the spans of speech, in seconds. The network is small, and runs on the CPU."""

    def __init__(self, weights: Path, statistics: Path) -> None:
        self.files = [weights, statistics]
        self.mean, self.deviation = _read_statistics(statistics)
        self.network = _read_onnx(weights) if weights.suffix == ".onnx" else _read_checkpoint(weights)

    @classmethod
    def from_pretrained(cls, source: str | os.PathLike[str] = DEFAULT_SOURCE) -> Self:
        """Load the makers' checkpoint or their ONNX export from a folder or a Hub repository, or its `VAD` folder."""
        root = model_files(source, "VAD model", ["VAD/*", ONNX_EXPORT, STATISTICS])
        for weights in (root / "VAD" / CHECKPOINT, root / CHECKPOINT, root / ONNX_EXPORT):
            if weights.is_file():
                return cls(weights, weights.with_name(STATISTICS))
        raise ValueError(f"VAD model {source}: it has neither {CHECKPOINT} nor {ONNX_EXPORT}")

    def __call__(self, samples: Samples) -> list[tuple[float, float]]:
        return speech_spans(self.probabilities(samples), len(samples) / SAMPLE_RATE)

    @torch.inference_mode()
    def probabilities(self, samples: Samples) -> np.ndarray:
        """The probability of speech in each 10 ms frame."""
        if len(samples) < KALDI_FRAME:
            return np.zeros(0)
        features = kaldi_fbank(torch.tensor(samples, dtype=torch.float32)[None], MELS, "povey")
        return np.asarray(self.network(((features - self.mean) / self.deviation).float()), dtype=np.float64).ravel()


def speech_spans(probabilities: np.ndarray, seconds: float) -> list[tuple[float, float]]:
    """FireRedVAD's decisions for a clip of `seconds`, worked out on runs of frames."""
    frames = len(probabilities)
    if not frames:
        return []
    sums = np.convolve(probabilities, np.ones(SMOOTHING))[:frames]
    voiced = sums / np.minimum(np.arange(1, frames + 1), SMOOTHING) >= THRESHOLD
    runs: list[list[int]] = []
    for start, stop in timeline.runs(voiced):
        # Speech lasts through a short pause, and any voiced frame renews it. Only a long run begins it.
        opens = stop - start > MIN_SPEECH
        if runs and (start <= runs[-1][1] or (opens and start - SMOOTHING - runs[-1][1] < MERGED_GAP)):
            runs[-1][1] = stop + MIN_SILENCE
        elif opens:
            runs.append([start - SMOOTHING, stop + MIN_SILENCE])

    def time(frame: int, limit: float = seconds) -> float:
        last = min(frames * FRAME_SECONDS + KALDI_FRAME / SAMPLE_RATE, limit)
        return round(frame * FRAME_SECONDS if frame < frames else last, 3)

    spans = []
    for start, stop in runs:
        start, stop = max(0, start - WIDENING), min(frames, stop + WIDENING)
        # The makers find these frames again from rounded seconds, which can be one off and moves the cuts.
        first, last = (int(time(frame, np.inf) / FRAME_SECONDS) for frame in (start, stop))
        while min(last, frames) - first > MAX_SPEECH:
            cut = first + MAX_SPEECH // 2 + int(probabilities[first + MAX_SPEECH // 2 : first + MAX_SPEECH].argmin())
            spans.append((time(start), time(cut)))
            start = first = cut + 1
        if start < stop:
            spans.append((time(start), time(stop)))
    return spans


def _read_statistics(path: Path) -> tuple[Tensor, Tensor]:
    """Kaldi's binary matrix of doubles: the sums and the count, then the sums of squares."""
    header, data = struct.pack("<5sbibi", b"\0BDM ", 4, 2, 4, MELS + 1), path.read_bytes()
    if not data.startswith(header) or len(data) != len(header) + 2 * (MELS + 1) * 8:
        raise ValueError(f"{path}: not Kaldi's binary statistics of {MELS} features")
    totals = torch.tensor(np.frombuffer(data, "<f8", offset=len(header))).view(2, -1)
    mean, mean_square = totals[:, :MELS] / totals[0, MELS]
    return mean, (mean_square - mean.square()).clamp(min=1e-20).sqrt()


def _read_onnx(path: Path) -> Callable[[Tensor], np.ndarray]:
    runtime = require("onnxruntime", "evaluate")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1  # a second pool of threads would only fight with torch's
    try:
        session = runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no other base
        raise ValueError(f"{path}: not an ONNX model, or cut short") from error
    return lambda features: session.run(["probs"], {"feat": features.numpy()})[0]


def _read_checkpoint(path: Path) -> Callable[[Tensor], Tensor]:
    with torch.serialization.safe_globals([argparse.Namespace]):  # the makers keep the network's sizes in one
        package = read_tensors(path)
    try:
        network = partial(_dfsmn, package["model_state_dict"], package["args"])
        classes = network(torch.zeros(1, 2, MELS)).shape[-1]
    except (RuntimeError, LookupError, AttributeError, TypeError) as error:
        raise ValueError(f"{path}: not the checkpoint of the non-streaming FireRedVAD") from error
    if classes != 1:
        raise ValueError(f"{path}: this model tells {classes} kinds of sound apart; use the one in the VAD folder")
    return network


def _dfsmn(weights: dict[str, Tensor], sizes: argparse.Namespace, features: Tensor) -> Tensor:
    """The deep feed-forward sequential memory network: [batch, frames, mels] to [batch, frames, 1]."""

    def linear(name: str, x: Tensor) -> Tensor:
        return F.linear(x, weights[f"{name}.weight"], weights.get(f"{name}.bias"))

    def remember(name: str, x: Tensor) -> Tensor:
        past = F.pad(x.mT, ((sizes.N1 - 1) * sizes.S1, 0))  # with the present frame
        future = F.pad(x.mT, (-sizes.S2, sizes.N2 * sizes.S2))  # without it
        for side, context, step in (("lookback", past, sizes.S1), ("lookahead", future, sizes.S2)):
            kernel = weights[f"{name}.{side}_filter.weight"]
            x = x + F.conv1d(context, kernel, dilation=step, groups=x.shape[-1]).mT
        return x

    x = remember("dfsmn.fsmn1", linear("dfsmn.fc2.0", linear("dfsmn.fc1.0", features).relu()).relu())
    for block in (f"dfsmn.fsmns.{index}" for index in range(sizes.R - 1)):
        x = x + remember(f"{block}.fsmn", linear(f"{block}.fc2", linear(f"{block}.fc1.0", x).relu()))
    for layer in range(sizes.M):
        x = linear(f"dfsmn.dnns.{3 * layer}", x).relu()
    return linear("out", x).sigmoid()
