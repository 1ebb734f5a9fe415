"""The metrics as `evaluate` modules, which need no Hub of their own.

```python
from ps4_hf.evaluation import metrics

metrics.load("si_sdr").compute(predictions=[output], references=[target])  # {"si_sdr": 9.1, "per_pair": ...}
```
"""

import importlib
from pathlib import Path
from typing import Any

NAMES = ("ter", "sim", "dnsmos", "timing", "si_sdr", "leak")


def path(name: str) -> str:
    """The script to give `evaluate.load`."""
    if name not in NAMES:
        raise ValueError(f"there is no metric module {name!r}: choose from {', '.join(NAMES)}")
    return str(Path(__file__).with_name(f"{name}.py"))


def load(name: str, **options: Any) -> Any:
    """A module, without `evaluate.load`'s copying of its script. The options are its class's."""
    path(name)
    return getattr(importlib.import_module(f".{name}", __name__), name.title().replace("_", ""))(**options)
