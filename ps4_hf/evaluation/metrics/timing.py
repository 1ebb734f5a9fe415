"""Timing precision, recall and F1."""

from typing import Any, ClassVar

from ps4_hf.audio import SAMPLE_RATE
from ps4_hf.evaluation import scoring_models
from ps4_hf.evaluation.metrics import base
from ps4_hf.evaluation.timing import timing_scores
from ps4_hf.teachers.vad import DEFAULT_SOURCE, FireRedVad


class Timing(base.PairMetric):
    """How the speech that FireRedVAD finds in `predictions` (audio) agrees with `references` (lists of [start, end]).

    `vad` is the detector's folder or Hub id.
    """

    inputs: ClassVar = {"predictions": base.AUDIO, "references": base.SPANS}

    def __init__(self, vad: str = DEFAULT_SOURCE, **options: Any) -> None:
        super().__init__(**options)
        self.vad = FireRedVad.from_pretrained(vad)

    def _compute(self, predictions: list[bytes], references: list[list[list[float]]]) -> dict[str, Any]:
        return base.averaged(
            timing_scores(scoring_models.speech(self.vad, output), segments, len(output) / SAMPLE_RATE)
            for output, segments in zip(map(base.samples, predictions), references, strict=True)
        )
