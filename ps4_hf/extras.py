"""Optional dependencies."""

import importlib
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import a module that an extra installs, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        hint = f'run `pip install ".[{extra}]"` in the ps4-hf folder'
        raise ModuleNotFoundError(f"{error.name} is not installed: {hint}", name=error.name) from error
