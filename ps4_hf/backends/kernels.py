"""One direction of an LSTM on a CPU, for inference: PyTorch's kernel, and ONNX Runtime's in int8."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import TypeAlias

import torch
from torch import Tensor

from ..io.extras import require

# [steps, sequences, features] and the two states, [1, sequences, size] each, to the outputs and the new states
Kernel: TypeAlias = Callable[[Tensor, Sequence[Tensor]], Sequence[Tensor]]

ONNX_GATES = [0, 3, 1, 2]  # input, output, forget, cell, in PyTorch's numbering
LARGEST_WEIGHT = 64  # without VNNI, two products of a weight and an 8-bit input are added in 16 bits, which saturate
INT8_GRAPH = """
<ir_version: 8, opset_import: ["": 17, "com.microsoft": 1]>
lstm (float[T, N, F] steps, float[1, N, H] h0, float[1, N, H] c0)
  => (float[T, 1, N, H] outputs, float[1, N, H] h, float[1, N, H] c) {{
    outputs, h, c = com.microsoft.DynamicQuantizeLSTM <hidden_size = {size}, direction = "{direction}"> (
        steps, W, R, bias, "", h0, c0, "", W_scale, W_zero, R_scale, R_zero)
}}
"""


def float_kernel(weights: Sequence[Tensor], backward: bool) -> Kernel:
    """`weights` are one direction's four, in the inputs' dtype."""

    def run(steps: Tensor, state: Sequence[Tensor]) -> Sequence[Tensor]:
        ordered = steps.flip(0) if backward else steps
        outputs, *state = torch.lstm(ordered, list(state), list(weights), True, 1, 0.0, False, False, False)
        return outputs.flip(0) if backward else outputs, *state

    return run


def int8_kernel(weights: Sequence[Tensor], backward: bool) -> Kernel:
    """The same with int8 products: a scale for each row of the weights, and one for each input as it comes."""
    onnx, runtime = onnx_libraries()
    size = weights[1].shape[1]
    *matrices, input_bias, hidden_bias = (
        weight.detach().float().unflatten(0, (4, size))[ONNX_GATES].flatten(0, 1) for weight in weights
    )
    constants = {"bias": torch.cat([input_bias, hidden_bias])}
    for name, matrix in zip("WR", matrices, strict=True):
        scale = matrix.abs().amax(1).clamp(min=1e-20) / LARGEST_WEIGHT
        constants[name] = (matrix.T / scale).round().to(torch.int8)
        constants |= {f"{name}_scale": scale, f"{name}_zero": torch.zeros_like(scale, dtype=torch.int8)}
    model = onnx.parser.parse_model(INT8_GRAPH.format(size=size, direction="reverse" if backward else "forward"))
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x[None].numpy(), name) for name, x in constants.items())
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False
    session = runtime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])

    def run(steps: Tensor, state: Sequence[Tensor]) -> Sequence[Tensor]:
        inputs = (x.float().contiguous().numpy() for x in (steps, *state))
        outputs, *state = map(
            torch.from_numpy, session.run(None, dict(zip(("steps", "h0", "c0"), inputs, strict=True)))
        )
        return outputs[:, 0].to(steps.dtype), *state

    return run


def onnx_libraries() -> tuple[ModuleType, ModuleType]:
    return require("onnx", "onnx"), require("onnxruntime", "onnx")
