"""Target speaker extraction with PS4 (arXiv 2607.08111). The names load on first use, so that commands start fast."""

import importlib
from typing import TYPE_CHECKING, Any

from .io.imports import without_garbage_collection

if TYPE_CHECKING:
    from .data.builder import load_dataset
    from .extraction.extractor import PS4Extractor
    from .extraction.options import Options
    from .extraction.pipeline import pipeline
    from .extraction.tracks import diarize, extract_tracks
    from .model.config import PS4Config
    from .model.feature_extractor import PS4FeatureExtractor

__version__ = "0.2.0"
__all__ = [
    "Options",
    "PS4Config",
    "PS4Extractor",
    "PS4FeatureExtractor",
    "diarize",
    "extract_tracks",
    "load_dataset",
    "pipeline",
]

_MODULES = {
    "Options": ".extraction.options",
    "diarize": ".extraction.tracks",
    "PS4Config": ".model.config",
    "PS4Extractor": ".extraction.pipeline",  # by way of the module that registers its task with transformers
    "PS4FeatureExtractor": ".model.feature_extractor",
    "extract_tracks": ".extraction.tracks",
    "load_dataset": ".data.builder",
    "pipeline": ".extraction.pipeline",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with without_garbage_collection():
        module = importlib.import_module(_MODULES[name], __name__)
    return getattr(module, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
