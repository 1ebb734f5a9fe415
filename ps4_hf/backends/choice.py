"""Which way of running the network suits a model."""

import torch

from ..model.network import PS4Network
from .cpu import CpuBackend
from .cuda import CudaBackend
from .plain import Backend, Mode
from .precision import resolve_precision
from .views import rebuilt, replacing, swaps_weights


def choose_backend(model: PS4Network, dtype: torch.dtype, mode: Mode = "infer") -> Backend:
    if dtype == torch.int8 and mode != "infer":
        raise ValueError("precision 'int8' has no gradients, so it can't train; choose auto or float32")
    if model.device.type == "cuda":
        return CudaBackend(model, dtype, mode)
    if model.device.type == "cpu" and not swaps_weights(model.separator):
        return CpuBackend(model, dtype, mode)
    if dtype == torch.int8:
        raise ValueError("precision 'int8' needs the whole model on the CPU, with any adapter merged")
    return Backend(model, dtype, mode)


def prepared_for_inference(model: PS4Network, precision: str) -> tuple[PS4Network, torch.dtype]:
    """The model as a backend takes it, and the dtype of its products. How the weights are stored doesn't limit that."""
    dtype = resolve_precision(precision, model.device)
    is_spread = any(hasattr(module, "_hf_hook") for module in model.modules())
    if model.dtype != torch.float32 and is_spread:  # its hooks move the stored weights, so they must serve as they are
        if precision != "auto" and dtype != model.dtype:
            raise ValueError(f"a {model.dtype} model on several devices can't run in {precision}; load it in float32")
        return model, model.dtype
    if model.dtype != torch.float32:
        return rebuilt(model, torch.float32), dtype
    if model.speaker_encoder.training:  # its batch statistics must neither count nor change
        return replacing(model, speaker_encoder=rebuilt(model.speaker_encoder, torch.float32)), dtype
    return model, dtype
