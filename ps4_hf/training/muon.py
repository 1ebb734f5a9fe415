"""Muon (Jordan et al., 2024): momentum, orthogonalised.

`torch.optim.Muon` always iterates in bfloat16, which takes longer than mini's whole step on a CPU that
lacks it. This one iterates in the `dtype` that it is given, and treats all matrices of one shape at once.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
ITERATIONS = 5
MOMENTUM = 0.95
ADAMW_RMS = 0.2  # updates are scaled to AdamW's usual size, so that one learning rate serves both


class Muon(torch.optim.Optimizer):
    def __init__(
        self, params: Iterable[Tensor], lr: float, weight_decay: float, dtype: torch.dtype = torch.float32
    ) -> None:
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay, "momentum": MOMENTUM})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for parameter in group["params"]:
                if parameter.grad is not None:
                    by_shape[parameter.shape].append(parameter)
            for parameters in by_shape.values():
                self._update(parameters, group["lr"], group["weight_decay"], group["momentum"])

    def _update(self, parameters: list[Any], rate: float, weight_decay: float, momentum: float) -> None:
        """Each line is one call for all these matrices, since a GPU is quicker than Python can hand it work."""
        for parameter in parameters:
            if not self.state[parameter]:
                self.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
        gradients = [parameter.grad for parameter in parameters]
        averages = [self.state[parameter]["momentum_buffer"] for parameter in parameters]
        torch._foreach_lerp_(averages, gradients, 1 - momentum)
        directions = torch.stack(gradients).lerp_(torch.stack(averages), momentum)
        updates = _orthogonalize(directions.flatten(2), self.dtype).to(directions.dtype)
        size = rate * ADAMW_RMS * max(updates.shape[1:]) ** 0.5
        torch._foreach_mul_(parameters, 1 - rate * weight_decay)
        torch._foreach_add_(parameters, updates.contiguous().view_as(directions).unbind(), alpha=-size)


def _orthogonalize(x: Tensor, dtype: torch.dtype) -> Tensor:
    """Push the singular values of each of [matrices, rows, columns] towards 1."""
    if x.shape[1] > x.shape[2]:
        return _orthogonalize(x.mT, dtype).mT
    a, b, c = NEWTON_SCHULZ
    x = (x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)).to(dtype)
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
