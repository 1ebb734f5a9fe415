"""Importing this makes our task known to `transformers.pipeline`, without loading transformers' pipelines early."""

import importlib
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

THEIRS, OURS = "transformers.pipelines", f"{__package__}.pipeline"


class AfterPipelines:
    """An import hook that loads our pipeline as soon as something has loaded theirs."""

    def find_spec(self, name: str, path: Any, target: ModuleType | None = None) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name, path) if name == THEIRS else None
        if spec:
            load = spec.loader.exec_module

            def load_both(module: ModuleType) -> None:
                load(module)
                importlib.import_module(OURS)

            spec.loader.exec_module = load_both
        return spec


if THEIRS in sys.modules:
    importlib.import_module(OURS)
else:
    sys.meta_path.insert(0, AfterPipelines())
