"""Where, and in which number format, the network runs fastest."""

from contextlib import AbstractContextManager

import torch

from ..io.extras import require

PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16, "int8": torch.int8}


def best_device() -> torch.device:
    """CUDA or Apple's MPS when present, else the CPU."""
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def resolve_device(name: str) -> torch.device:
    """The device that a user named, or the best one for "auto"."""
    if name == "auto":
        return best_device()
    try:
        return torch.empty(0, device=name.lower()).device
    except (RuntimeError, AssertionError, ImportError) as error:  # which of them depends on the backend
        raise ValueError(f"the device {name!r} can't be used here; the best one is '{best_device()}'") from error


def has_onednn() -> bool:
    """Whether PyTorch runs a CPU's LSTMs in oneDNN, as its builds for x86 do."""
    is_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return bool(is_x86 and torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled)


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 itself. Emulated, it is 15 times slower than float32, or fails."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if device.type != "cpu" or not has_onednn():
        return False
    capabilities = torch.cpu.get_capabilities()
    native = capabilities.get("avx512_bf16") or capabilities.get("amx_bf16")
    return bool(native and torch.ops.mkldnn._is_mkldnn_bf16_supported())  # oneDNN may have been limited


def resolve_precision(precision: str, device: torch.device) -> torch.dtype:
    """The dtype for inference that `precision` names. "auto" is the fastest float that the device has in hardware."""
    supported = {  # the best first
        "float16": device.type == "cuda",  # as fast as bfloat16 and three bits finer; the norms keep values in range
        "bfloat16": has_fast_bfloat16(device),
        "float32": True,
        "int8": device.type == "cpu",
    }
    usable = [name for name in supported if supported[name]]
    if precision == "auto":
        return PRECISIONS[usable[0]]
    if precision not in usable:
        if precision not in PRECISIONS:
            cause = "it is unknown"
        elif device.type == "cpu":
            cause = "this CPU has no hardware for it"
        else:
            cause = f"it isn't supported on {device}"
        raise ValueError(f"precision {precision!r} can't be used: {cause}; choose from auto, {', '.join(usable)}")
    if precision == "int8":
        require("onnxruntime", "onnx")  # so that a missing one shows before any work is done
    return PRECISIONS[precision]


def running_in(dtype: torch.dtype, device: torch.device) -> AbstractContextManager[object]:
    """A context in which the matrix products use `dtype`, while norms, sums and transforms keep float32."""
    if dtype in (torch.bfloat16, torch.float16):
        return torch.autocast(device.type, dtype)
    return torch.autocast(device.type, enabled=False)
