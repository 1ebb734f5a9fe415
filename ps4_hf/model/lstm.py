"""The separator's LSTM. It has the weights of `nn.LSTM`, but is not one, because `torch.compile` refuses those."""

import re
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from .features import without_autocast
from .padding import reversed_rows

State: TypeAlias = tuple[Tensor, Tensor]  # the hidden and cell states, [directions, sequences, size] each

WEIGHT_NAMES = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")  # of one direction
NAMESPACE = re.sub(r"\W", "_", __name__)  # a process may hold several copies of this file, from saved folders


class BidirectionalLstm(nn.Module):
    """One layer, whose backward direction starts at each sequence's own end."""

    def __init__(self, features: int, size: int) -> None:
        super().__init__()
        self.hidden_size = size
        for name, weight in nn.LSTM(features, size, bidirectional=True).named_parameters():
            self.register_parameter(name, weight)

    def forward(self, steps: Tensor, lengths: Tensor | None = None) -> Tensor:
        """[steps, sequences, features] and each sequence's length to [steps, sequences, 2 * size]."""
        if lengths is None:
            return _outputs(steps, [*self.weights(backward=False), *self.weights(backward=True)])
        ahead = _outputs(steps, self.weights(backward=False))
        behind = _outputs(reversed_rows(steps, lengths), self.weights(backward=True))
        return torch.cat([ahead, reversed_rows(behind, lengths)], dim=2)

    def one_way(self, steps: Tensor, backward: bool, state: State | None = None) -> tuple[Tensor, State]:
        """One direction's outputs and last state, for steps that are in that direction's order already."""
        return _run(steps, self.weights(backward), state)

    def weights(self, backward: bool) -> list[Tensor]:
        suffix = "_l0_reverse" if backward else "_l0"
        return [getattr(self, name + suffix) for name in WEIGHT_NAMES]


def _run(steps: Tensor, weights: list[Tensor], state: State | None = None) -> tuple[Tensor, State]:
    """PyTorch's LSTM, in as many directions as there are weights for."""
    directions = len(weights) // len(WEIGHT_NAMES)
    if state is None:
        zeros = steps.new_zeros(directions, steps.shape[1], weights[1].shape[1])
        state = zeros, zeros
    if steps.is_cuda:
        weights = in_one_buffer(weights)
    training = torch.is_grad_enabled()  # there is no dropout, and cuDNN has gradients in this mode alone
    outputs, hidden, cell = torch.lstm(steps, state, weights, True, 1, 0.0, training, directions == 2, False)
    return outputs, (hidden, cell)


def in_one_buffer(weights: list[Tensor]) -> list[Tensor]:
    """The weights as cuDNN wants them: views of one buffer, which holds all the matrices and then all the biases."""
    order = sorted(range(len(weights)), key=lambda index: -weights[index].ndim)
    buffer = torch.cat([weights[index].flatten() for index in order])
    pieces = dict(zip(order, buffer.split([weights[index].numel() for index in order]), strict=True))
    return [pieces[index].view_as(weight) for index, weight in enumerate(weights)]


def _outputs(steps: Tensor, weights: list[Tensor]) -> Tensor:
    if not torch.compiler.is_dynamo_compiling():
        return _run(steps, weights)[0]
    device = steps.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else steps.dtype
    return _operator(steps.to(dtype), [weight.to(dtype) for weight in weights])


# The compiler would unroll `torch.lstm` into a graph as long as the audio, and again for each new length. It leaves
# an operator whole. This one keeps only its inputs, and runs again in the backward pass.


@torch.library.custom_op(f"{NAMESPACE}::outputs", mutates_args=())
def _operator(steps: Tensor, weights: list[Tensor]) -> Tensor:
    with without_autocast(steps):
        return _run(steps, weights)[0].contiguous()


@torch.library.custom_op(f"{NAMESPACE}::gradients", mutates_args=())
def _gradients(output_gradient: Tensor, inputs: list[Tensor]) -> list[Tensor]:
    """The gradients of the operator's inputs: the steps, and then the weights."""
    with without_autocast(output_gradient), torch.enable_grad():
        _, pull_back, *_ = torch.func.vjp(lambda steps, *weights: _run(steps, list(weights))[0], *inputs)
        return [gradient.clone(memory_format=torch.contiguous_format) for gradient in pull_back(output_gradient)]


@_operator.register_fake
def _output_shape(steps: Tensor, weights: list[Tensor]) -> Tensor:
    directions = len(weights) // len(WEIGHT_NAMES)
    return steps.new_empty(*steps.shape[:2], directions * weights[1].shape[1])


@_gradients.register_fake
def _gradient_shapes(output_gradient: Tensor, inputs: list[Tensor]) -> list[Tensor]:
    return [x.new_empty(x.shape) for x in inputs]


def _keep_inputs(ctx: Any, inputs: tuple[Tensor, list[Tensor]], output: Tensor) -> None:
    steps, weights = inputs
    ctx.save_for_backward(steps, *weights)


def _backward(ctx: Any, output_gradient: Tensor) -> tuple[Tensor, list[Tensor]]:
    steps_gradient, *weight_gradients = _gradients(output_gradient, list(ctx.saved_tensors))
    return steps_gradient, weight_gradients


_operator.register_autograd(_backward, setup_context=_keep_inputs)
