"""Predicted listening quality."""

from typing import Any, ClassVar

from ps4_hf.evaluation import scoring_models
from ps4_hf.evaluation.metrics import base
from ps4_hf.teachers import dnsmos


class Dnsmos(base.PairMetric):
    """SIG, BAK, OVRL and P808 of `predictions`, which are audio, at their own level."""

    inputs: ClassVar = {"predictions": base.AUDIO}

    def __init__(self, device: str = "cpu", **options: Any) -> None:
        super().__init__(**options)
        self.model = dnsmos.Dnsmos().to(device)

    def _compute(self, predictions: list[bytes]) -> dict[str, Any]:
        return base.averaged(scoring_models.quality(self.model, base.samples(clip)) for clip in predictions)
