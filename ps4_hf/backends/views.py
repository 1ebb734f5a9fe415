"""Views of a module: they share its weights and run it in another way, while the module itself stays as it is."""

import copy
from typing import TypeVar

import torch
from torch import nn

Module = TypeVar("Module", bound=nn.Module)


def replacing(module: Module, **children: nn.Module | None) -> Module:
    """The module with other children under these names."""
    view = copy.copy(module)
    view._modules = {**module._modules, **children}
    return view


def rebuilt(module: Module, dtype: torch.dtype) -> Module:
    """The module in evaluation mode, with its floats in `dtype`. Gradients stop at the view's own parameters."""
    view = replacing(module, **{name: rebuilt(child, dtype) for name, child in module.named_children()})
    view.training = False
    view._parameters = {
        name: weight if weight is None else nn.Parameter(weight.detach().to(dtype), weight.requires_grad)
        for name, weight in module._parameters.items()
    }
    view._buffers = {
        name: buffer.to(dtype) if buffer is not None and buffer.is_floating_point() else buffer
        for name, buffer in module._buffers.items()
    }
    return view


def swaps_weights(module: nn.Module) -> bool:
    """Adapters and offloading swap a layer's weights during its call, which a view or a thread would go around."""
    return any(hasattr(part, "base_layer") or hasattr(part, "_hf_hook") for part in module.modules())
