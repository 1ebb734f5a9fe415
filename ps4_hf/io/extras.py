"""Optional dependencies."""

import importlib
import os
from importlib import metadata
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import a module that an extra installs, or say how to install it."""
    if module == "onnxruntime":  # it reports its use to Microsoft, unless it is told not to before it loads
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        hint = f"for the {extra} extra, run `pip install {_packages(extra)}`"
        raise ModuleNotFoundError(f"{error.name} is not installed: {hint}", name=error.name) from error


def _packages(extra: str) -> str:
    """An extra's own requirements. ps4-hf is not on PyPI, and whoever installed it may have no clone."""
    lines = (line.partition(";") for line in metadata.requires("ps4-hf") or ())
    return " ".join(f'"{requirement.strip()}"' for requirement, _, marker in lines if f'extra == "{extra}"' in marker)
