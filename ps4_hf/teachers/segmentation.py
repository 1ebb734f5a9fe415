"""pyannote's segmentation 3.0 (Plaquet and Bredin, 2023) in PyTorch, from the weights in its ONNX file.

It tells up to three people apart within ten seconds. Their order means nothing from one window to the next.
"""

import logging
import os
from pathlib import Path
from typing import Self

import numpy as np
import torch
from huggingface_hub import constants
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn
from torch.nn import functional as F

from ..backends.precision import has_fast_bfloat16, running_in
from ..io.files import atomic
from ..io.provenance import files_digest
from ..model.features import without_autocast
from .frozen import Frozen
from .loading import model_files

DEFAULT_SOURCE = "onnx-community/pyannote-segmentation-3.0"
WEIGHTS_FILE = "onnx/model.onnx"
HOP, RECEPTIVE_FIELD = 270, 991  # samples
CLASSES = ((), (0,), (1,), (2,), (0, 1), (0, 2), (1, 2))  # who talks in each
FILTERS, CHANNELS, HIDDEN, LAYERS = 80, 60, 128, 4
GATES = [0, 2, 3, 1]  # where ONNX keeps PyTorch's input, forget, cell and output gates
CPU_BATCH, GPU_BATCH = 16, 128  # windows

logger = logging.getLogger(__name__)


class Segmentation(Frozen):
    """Who of three local speakers talks in each frame of a window, as one of `CLASSES`."""

    def __init__(self) -> None:
        super().__init__()
        self.wav_norm1d = nn.InstanceNorm1d(1, affine=True)
        self.conv1d = nn.ModuleList(
            [
                nn.Conv1d(1, FILTERS, 251, 10, bias=False),
                nn.Conv1d(FILTERS, CHANNELS, 5),
                nn.Conv1d(CHANNELS, CHANNELS, 5),
            ]
        )
        self.norm1d = nn.ModuleList(nn.InstanceNorm1d(size, affine=True) for size in (FILTERS, CHANNELS, CHANNELS))
        self.lstm = nn.LSTM(CHANNELS, HIDDEN, LAYERS, batch_first=True, bidirectional=True)
        self.linear = nn.ModuleList([nn.Linear(2 * HIDDEN, HIDDEN), nn.Linear(HIDDEN, HIDDEN)])
        self.classifier = nn.Linear(HIDDEN, len(CLASSES))
        self.freeze()

    @classmethod
    def from_pretrained(cls, source: str | os.PathLike[str] = DEFAULT_SOURCE) -> Self:
        """Load the ONNX file, or `WEIGHTS_FILE` from a folder or a Hub repository."""
        from google.protobuf.message import DecodeError

        path = model_files(source, "segmentation model", [WEIGHTS_FILE])
        path = path if path.is_file() else path / WEIGHTS_FILE
        if not path.is_file():
            raise FileNotFoundError(f"segmentation model {source}: it has no {WEIGHTS_FILE}; name the file itself")
        with torch.random.fork_rng(devices=[]):  # the initial weights must not move the caller's seed
            model = cls()
        try:
            model.load_state_dict(_cached_weights(path))
        except (DecodeError, KeyError, ValueError, RuntimeError) as error:
            raise ValueError(f"{path}: this is not pyannote's segmentation 3.0 as in {DEFAULT_SOURCE}") from error
        return model

    def forward(self, waveform: Tensor) -> Tensor:
        """[batch, samples] to log probabilities, [batch, frames, classes], as the ONNX file computes them."""
        # On a CPU these layers are fastest in float32, and a window at a time, whose maps stay in the cache.
        with without_autocast(waveform):
            x = torch.cat([self._features(part) for part in waveform.split(1 if waveform.is_cpu else len(waveform))])
        x = self.lstm(x.mT)[0]
        for linear in self.linear:
            x = F.leaky_relu(linear(x))
        return self.classifier(x).float().log_softmax(2)

    def _features(self, waveform: Tensor) -> Tensor:
        x = self.wav_norm1d(waveform[:, None])
        for index, (convolution, norm) in enumerate(zip(self.conv1d, self.norm1d, strict=True)):
            x = convolution(x)
            x = F.max_pool1d(x.abs() if index == 0 else x, 3)
            x = F.leaky_relu(norm(x))
        return x

    def probabilities(self, windows: np.ndarray) -> np.ndarray:
        """[windows, frames * HOP] at any level to [windows, frames, classes]. Frame n is samples n * HOP onwards."""
        device = self.classifier.weight.device
        dtype = torch.bfloat16 if device.type == "cpu" and has_fast_bfloat16(device) else torch.float32
        context = RECEPTIVE_FIELD - HOP
        results = []
        for batch in torch.from_numpy(windows).split(CPU_BATCH if device.type == "cpu" else GPU_BATCH):
            batch = batch.to(device)
            batch = batch - batch.mean(1, keepdim=True)
            batch = batch / batch.abs().amax(1, keepdim=True).clamp(min=torch.finfo(batch.dtype).tiny)
            batch = F.pad(batch, (context // 2, context - context // 2), mode="reflect")
            with torch.inference_mode(), running_in(dtype, device):
                results.append(self(batch).exp())
        return torch.cat(results).numpy(force=True)


def _cached_weights(path: Path) -> dict[str, Tensor]:
    """Importing onnx takes half a second, so what `_read` makes of a file is kept in the Hugging Face cache."""
    cached = Path(constants.HF_ASSETS_CACHE, "ps4-hf", f"segmentation-{files_digest([path])}.safetensors")
    try:
        return load(cached.read_bytes())
    except (OSError, SafetensorError):
        state = {name: weight.clone(memory_format=torch.contiguous_format) for name, weight in _read(path).items()}
    try:
        with atomic(cached) as partial:
            partial.write_bytes(save(state))
    except OSError as error:  # as in a read-only cache, which only costs that time again
        logger.info("The segmentation model's weights can't be cached: %s", error)
    return state


def _read(path: Path) -> dict[str, Tensor]:
    """The file's weights under `Segmentation`'s names."""
    import onnx

    graph = onnx.load_from_string(path.read_bytes()).graph
    weights = {tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor)) for tensor in graph.initializer}
    state = {
        name.removeprefix("sincnet."): value for name, value in weights.items() if name.endswith(("weight", "bias"))
    }
    state["conv1d.0.weight"] = weights["/sincnet/conv1d.0/Concat_2_output_0"]
    products = [node for node in graph.node if node.op_type == "MatMul"]
    for name, node in zip(("linear.0", "linear.1", "classifier"), products, strict=True):
        state[f"{name}.weight"] = weights[node.input[1]].T
    for layer, node in enumerate(node for node in graph.node if node.op_type == "LSTM"):
        inputs, recurrent, biases = (weights[name] for name in node.input[1:4])
        parts = zip(
            ("weight_ih", "weight_hh", "bias_ih", "bias_hh"), (inputs, recurrent, *biases.chunk(2, 1)), strict=True
        )
        for name, both in parts:
            forward, backward = both.unflatten(1, (4, HIDDEN))[:, GATES].flatten(1, 2)
            state[f"lstm.{name}_l{layer}"], state[f"lstm.{name}_l{layer}_reverse"] = forward, backward
    return state
