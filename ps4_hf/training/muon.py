"""Muon (Jordan et al., 2024): momentum, orthogonalised.

`torch.optim.Muon` always iterates in bfloat16, which takes longer than mini's whole step on a CPU that
lacks it. This one stays in float32 and treats all matrices of one shape at once.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
ITERATIONS = 5
ADAMW_RMS = 0.2  # updates are scaled to AdamW's usual size, so that one learning rate serves both


class Muon(torch.optim.Optimizer):
    def __init__(self, params: Iterable[Tensor], lr: float, weight_decay: float, momentum: float = 0.95) -> None:
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay, "momentum": momentum})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for parameter in group["params"]:
                if parameter.grad is not None:
                    average = self.state[parameter].setdefault("momentum_buffer", torch.zeros_like(parameter))
                    average.lerp_(parameter.grad, 1 - group["momentum"])
                    by_shape[parameter.shape].append((parameter, parameter.grad.lerp(average, group["momentum"])))
            for members in by_shape.values():
                updates = _orthogonalize(torch.stack([direction.flatten(1) for _, direction in members]))
                size = group["lr"] * ADAMW_RMS * max(updates.shape[1:]) ** 0.5
                for (parameter, _), update in zip(members, updates, strict=True):
                    parameter.mul_(1 - group["lr"] * group["weight_decay"])
                    parameter.sub_(update.reshape(parameter.shape), alpha=size)


def _orthogonalize(x: Tensor) -> Tensor:
    """Push the singular values of each of [matrices, rows, columns] towards 1."""
    if x.shape[1] > x.shape[2]:
        return _orthogonalize(x.mT).mT
    a, b, c = NEWTON_SCHULZ
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
