"""The network as one ONNX file, from waveforms to waveform, for any length and batch size."""

import copy
import io
import os
import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .. import audio
from ..extraction.extractor import PS4Extractor
from ..io.extras import require
from ..io.files import atomic
from ..model.features import at_peak
from ..pretrained import VOICES_FOLDER
from .onnx_ops import Exportable

OPSET = 17
AGREEMENT_DB = 60.0  # the least that an export must reach against PyTorch
AXES = {
    "mixture": {0: "batch", 1: "samples"},
    "enrollment": {0: "batch", 1: "enrollment_samples"},
    "voice": {0: "batch", 1: "samples"},
}


class Graph(nn.Module):
    """`PS4Extractor.separate` on tensors."""

    def __init__(self, model: PS4Extractor) -> None:
        super().__init__()
        self.model = model

    def forward(self, mixture: Tensor, enrollment: Tensor) -> Tensor:
        samples = mixture.shape[1]
        missing: Any = torch.as_tensor(self.model.config.n_fft - samples).clamp(min=0)  # as a tensor, it is traced
        with Exportable():
            output = self.model(F.pad(at_peak(mixture), (0, missing)), at_peak(enrollment))
        return output.waveform[:, :samples]


def export_onnx(model: PS4Extractor, path: str | os.PathLike[str]) -> float:
    """Write a float32 graph that computes `model.separate`, and return its agreement with PyTorch in dB.

    The graph maps `mixture` and `enrollment`, each [batch, samples] at 16 kHz and any level, to `voice`.

    Raises:
        ValueError: ONNX Runtime's output falls short of `AGREEMENT_DB`. Nothing is written.
    """
    runtime = require("onnxruntime", "onnx")
    model = copy.deepcopy(model).cpu().float().eval()
    john = audio.read(VOICES_FOLDER / "john/speech.flac", start=1.0, end=2.0)
    mixture = john + audio.read(VOICES_FOLDER / "ljspeech/speech.flac", start=1.0, end=2.0)
    enrollment = audio.read(VOICES_FOLDER / "john/enrollment.flac", start=1.0, end=2.5)
    expected = model.separate(mixture, enrollment, "float32")
    # The trace has other lengths than the check, so that a size that was frozen into the graph shows.
    graph = _traced(model, mixture[: 3 * model.config.n_fft], enrollment[: 5 * model.config.n_fft])
    session = runtime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    (voice,) = session.run(None, {"mixture": mixture[None], "enrollment": enrollment[None]})
    with np.errstate(divide="ignore", invalid="ignore"):
        agreement = float(20 * np.log10(np.linalg.norm(expected) / np.linalg.norm(voice[0] - expected)))
    if not agreement >= AGREEMENT_DB:
        raise ValueError(
            f"{model.name_or_path}: the export agrees with PyTorch to {agreement:.0f} dB, and needs "
            f"{AGREEMENT_DB:.0f} dB; {path} was not written"
        )
    with atomic(path) as partial:
        partial.write_bytes(graph)
    return agreement


def _traced(model: PS4Extractor, *clips: audio.Samples) -> bytes:
    file: Any = io.BytesIO()  # the TorchScript exporter takes one, though the signature names only paths
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # they say that sizes may have been frozen, which the caller checks
        torch.onnx.export(
            Graph(model).eval(),
            tuple(torch.from_numpy(clip)[None] for clip in clips),
            file,
            input_names=["mixture", "enrollment"],
            output_names=["voice"],
            dynamic_axes=AXES,
            opset_version=OPSET,
            dynamo=False,
        )
    return file.getvalue()
