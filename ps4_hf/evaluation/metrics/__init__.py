"""The metrics as `evaluate` modules, which need no Hub of their own.

```python
from ps4_hf.evaluation import metrics

metrics.load("si_sdr").compute(predictions=[output], references=[target])  # {"si_sdr": 9.1, "per_pair": ...}
```

| Module | `predictions` | `references` | Options |
|---|---|---|---|
| `ter` | Transcripts | Transcripts | `compute(language=, rule=)` |
| `sim` | Audio | Audio | `load(encoder=, language=)` |
| `dnsmos` | Audio | | `load(device=)` |
| `timing` | Audio | Lists of `[start, end]` | `load(vad=)` |
| `si_sdr` | Audio | Audio | |
| `leak` | Audio | Lists of `[start, end]` | |

Audio is a 16 kHz array or tensor, or a file. `evaluate.load(metrics.path(name))` gives the same module. It runs a copy
of the module's file, which is why each has a file of its own, with absolute imports.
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
    module = importlib.import_module(f".{Path(path(name)).stem}", __name__)
    class_name = name.title().replace("_", "")
    return getattr(module, class_name)(**options)
