"""What an output lets through while the target is silent."""

from typing import Any, ClassVar

from ps4_hf.evaluation import signals
from ps4_hf.evaluation.metrics import base


class Leak(base.PairMetric):
    """The level of `predictions` (audio) outside `references` (lists of [start, end]), in dB relative to inside."""

    inputs: ClassVar = {"predictions": base.AUDIO, "references": base.SPANS}

    def _compute(self, predictions: list[bytes], references: list[list[list[float]]]) -> dict[str, Any]:
        pairs = zip(map(base.samples, predictions), references, strict=True)
        return base.averaged({"leak": signals.leak(*pair)} for pair in pairs)
