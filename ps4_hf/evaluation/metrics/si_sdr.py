"""The scale-invariant signal-to-distortion ratio."""

from typing import Any, ClassVar

from ps4_hf.evaluation import signals
from ps4_hf.evaluation.metrics import base


class SiSdr(base.PairMetric):
    """SI-SDR in dB of `predictions` against the clean `references`, both audio."""

    inputs: ClassVar = {"predictions": base.AUDIO, "references": base.AUDIO}

    def _compute(self, predictions: list[bytes], references: list[bytes]) -> dict[str, Any]:
        pairs = zip(map(base.samples, predictions), map(base.samples, references), strict=True)
        return base.averaged({"si_sdr": signals.si_sdr(*pair)} for pair in pairs)
