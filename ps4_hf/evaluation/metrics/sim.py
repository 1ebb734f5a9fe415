"""Speaker similarity."""

from functools import cache
from typing import Any, ClassVar

from ps4_hf.evaluation import scoring_models
from ps4_hf.evaluation.metrics import base
from ps4_hf.teachers import speaker


class Sim(base.PairMetric):
    """The cosine between the speaker embeddings of `predictions` and `references`, both audio.

    `encoder` is a `SpeakerEncoder` or its source, by default the benchmark's for `language`. With another encoder, and
    other clips than the enrollments as references, this is SIM2.
    """

    inputs: ClassVar = {"predictions": base.AUDIO, "references": base.AUDIO}

    def __init__(self, encoder: Any = None, language: str = "en", **options: Any) -> None:
        super().__init__(**options)
        if not isinstance(encoder, speaker.SpeakerEncoder):
            encoder = speaker.SpeakerEncoder.from_pretrained(encoder or speaker.default_source(language))
        self.encoder = encoder

    def _compute(self, predictions: list[bytes], references: list[bytes]) -> dict[str, Any]:
        embed = cache(lambda clip: scoring_models.embedding(self.encoder, base.samples(clip)))
        pairs = zip(predictions, references, strict=True)
        return base.averaged({"sim": scoring_models.cosine(embed(output), embed(clip))} for output, clip in pairs)
