"""Faster kernels for the separator's LSTMs, for inference on a CPU."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..io.extras import require
from ..model.lstm import BidirectionalLstm, State

ONNX_GATES = [0, 3, 1, 2]  # input, output, forget, cell, in PyTorch's numbering
LARGEST_WEIGHT = 64  # without VNNI, two products of a weight and an 8-bit input are added in 16 bits, which saturate
GRAPH = """
<ir_version: 8, opset_import: ["": 17, "com.microsoft": 1]>
lstm (float[T, N, F] steps, float[1, N, H] h0, float[1, N, H] c0)
  => (float[T, 1, N, H] outputs, float[1, N, H] h, float[1, N, H] c) {{
    outputs, h, c = com.microsoft.DynamicQuantizeLSTM <hidden_size = {size}> (
        steps, W, R, bias, "", h0, c0, "", W_scale, W_zero, R_scale, R_zero)
}}
"""
ONEDNN_LSTM = 2  # its number for this kind of recurrence


class PreparedLstm(nn.Module):
    """A `BidirectionalLstm` for unpadded steps, whose weights have been arranged for one kernel."""

    def __init__(self, lstm: BidirectionalLstm) -> None:
        super().__init__()
        self.hidden_size = lstm.hidden_size
        self.directions = [self.prepare(lstm.weights(backward)) for backward in (False, True)]

    def prepare(self, weights: list[Tensor]) -> Any:
        raise NotImplementedError

    def run(self, direction: Any, steps: Tensor, hidden: Tensor, cell: Tensor) -> Sequence[Tensor]:
        raise NotImplementedError

    def forward(self, steps: Tensor, lengths: None = None) -> Tensor:
        steps = steps.contiguous()
        ahead, _ = self.one_way(steps, backward=False)
        behind, _ = self.one_way(steps.flip(0), backward=True)
        return torch.cat([ahead, behind.flip(0)], dim=2)

    def one_way(self, steps: Tensor, backward: bool, state: State | None = None) -> tuple[Tensor, State]:
        zeros = steps.new_zeros(1, steps.shape[1], self.hidden_size)
        inputs = (x.contiguous() for x in (steps, *(state or (zeros, zeros))))
        outputs, hidden, cell = self.run(self.directions[backward], *inputs)
        return outputs, (hidden, cell)


class PackedLstm(PreparedLstm):
    """oneDNN's kernel, which `torch.lstm` calls too. That packs the weights again in every call."""

    def prepare(self, weights: list[Tensor]) -> list[Tensor]:
        pack = torch.ops.mkldnn._reorder_mkldnn_rnn_layer_weight  # as `torch.compile` does
        return [*pack(*weights[:2], self.hidden_size, False, True, False), *weights[2:]]

    def run(self, direction: Any, steps: Tensor, hidden: Tensor, cell: Tensor) -> Sequence[Tensor]:
        sizes = {"mode": ONEDNN_LSTM, "hidden_size": self.hidden_size, "num_layers": 1, "batch_sizes": []}
        flags = {"has_biases": True, "reverse": False, "bidirectional": False, "batch_first": False, "train": False}
        outputs, hidden, cell, _ = torch.ops.aten.mkldnn_rnn_layer(
            steps, *direction, hidden[0], cell[0], **sizes, **flags
        )
        return outputs, hidden[None], cell[None]


class Int8Lstm(PreparedLstm):
    """ONNX Runtime's int8 kernel, with a scale for each row of the weights and one for each input as it comes."""

    def prepare(self, weights: list[Tensor]) -> Any:
        return _int8_session(weights)

    def run(self, direction: Any, steps: Tensor, hidden: Tensor, cell: Tensor) -> Sequence[Tensor]:
        inputs = {"steps": steps.numpy(), "h0": hidden.numpy(), "c0": cell.numpy()}
        outputs, hidden, cell = map(torch.from_numpy, direction.run(None, inputs))
        return outputs[:, 0], hidden, cell


def _int8_session(weights: list[Tensor]) -> Any:
    import onnx

    runtime = require("onnxruntime", "onnx")
    size = weights[1].shape[1]
    *matrices, input_bias, hidden_bias = (
        weight.detach().unflatten(0, (4, size))[ONNX_GATES].flatten(0, 1) for weight in weights
    )
    constants = {"bias": torch.cat([input_bias, hidden_bias])}
    for name, matrix in zip("WR", matrices, strict=True):
        scale = matrix.abs().amax(1).clamp(min=1e-20) / LARGEST_WEIGHT
        constants[name] = (matrix.T / scale).round().to(torch.int8)
        constants[f"{name}_scale"] = scale
        constants[f"{name}_zero"] = torch.zeros_like(scale, dtype=torch.int8)
    model = onnx.parser.parse_model(GRAPH.format(size=size))
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x[None].numpy(), name) for name, x in constants.items())
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    return runtime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
