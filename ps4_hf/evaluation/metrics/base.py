"""What the modules share: audio as their input, and means beside the scores of each pair as their result."""

import inspect
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import TYPE_CHECKING, Any, ClassVar

import datasets
import numpy as np

from ... import audio
from ...io.extras import require

if TYPE_CHECKING:
    import evaluate
else:
    evaluate = require("evaluate", "evaluate")

AUDIO = datasets.Value("large_binary")  # float32 samples; as lists of numbers they would be 25 times slower
TEXT = datasets.Value("string")
SPANS = datasets.List(datasets.List(datasets.Value("float64")))


class PairMetric(evaluate.Metric):
    """An audio input is a 16 kHz array or tensor, a file's path or a file's bytes."""

    inputs: ClassVar[dict[str, Any]]

    def _info(self) -> evaluate.MetricInfo:
        description = inspect.cleandoc(type(self).__doc__ or "")
        return evaluate.MetricInfo(description=description, citation="", features=datasets.Features(self.inputs))

    def add_batch(self, *, predictions: Any = None, references: Any = None, **others: Any) -> None:
        """Add several pairs."""
        batch = {"predictions": predictions, "references": references, **others}
        for name in (name for name, feature in self.inputs.items() if feature == AUDIO):
            if batch.get(name) is None:
                raise ValueError(f"{name} is missing: the inputs are {', '.join(self.inputs)}")
            batch[name] = [audio.read(clip, role=name).tobytes() for clip in batch[name]]
        super().add_batch(**batch)

    def add(self, *, prediction: Any = None, reference: Any = None, **others: Any) -> None:
        """Add one pair."""
        pair = {"predictions": prediction, "references": reference, **others}
        self.add_batch(**{name: [value] for name, value in pair.items()})


def samples(stored: bytes) -> audio.Samples:
    return np.frombuffer(stored, np.float32)


def averaged(pairs: Iterable[Mapping[str, float | None]]) -> dict[str, Any]:
    """Each score's mean, and under "per_pair" its values. A pair for which it is undefined has None, and no weight."""
    rows = list(pairs)
    per_pair = {name: [row[name] for row in rows] for name in rows[0]} if rows else {}
    defined = {name: [value for value in values if value is not None] for name, values in per_pair.items()}
    return {**{name: fmean(values) if values else None for name, values in defined.items()}, "per_pair": per_pair}
