"""The token error rate."""

from typing import Any, ClassVar

from ps4_hf.evaluation import text
from ps4_hf.evaluation.metrics import base


class Ter(base.PairMetric):
    """Word errors, or character errors for Chinese, per reference token, averaged over pairs.

    `predictions` and `references` are transcripts; `teachers.recognizers.load_recognizer` makes the former.
    `language` is one code or a code per pair. `rule` is "both", or REAL-T's "final" or "early".
    """

    inputs: ClassVar = {"predictions": base.TEXT, "references": base.TEXT}

    def _compute(
        self, predictions: list[str], references: list[str], language: str | list[str] = "en", rule: str = "both"
    ) -> dict[str, Any]:
        languages = [language] * len(references) if isinstance(language, str) else language
        pairs = zip(predictions, references, languages, strict=True)
        return base.averaged({"ter": text.token_error_rate(*pair, rule)} for pair in pairs)
