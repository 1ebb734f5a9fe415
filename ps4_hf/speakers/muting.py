"""Where only other people than an enrolled one talk. In doubt nothing is muted, so that the target loses no words."""

from dataclasses import dataclass

import numpy as np

from ..annotations import timeline
from ..annotations.timeline import Span
from .finding import Speakers
from .matching import ELSEWHERE, chance, least_recognised
from .speech import Segment

BELOW_USUAL, BELOW_BEST = 6.0, 3.5  # times `chance`: how far a stranger scores below `ELSEWHERE`, or the best match
NEARNESS = 0.35  # and a stranger stays below this share of the way from other people to the best match
ANY_DOUBT, SOME_DOUBT, MOST_DOUBT = 0.002, 0.03, 0.3  # probabilities of overlap
BRIEF = 12.0  # seconds of speech
MARGIN = 0.2  # seconds that are kept around anything that may be the target
PAUSE = 0.8  # seconds; a shorter pause between muted spans is muted with them
SHORTEST = 0.3  # seconds


@dataclass(frozen=True)
class Muting:
    muted: list[Span]  # only other people talk, surely
    target: list[Span]  # the target talks, or someone who may be the target
    others: list[Span]  # someone else clearly talks, alone or not


def find_muting(speakers: Speakers, voiceprint: np.ndarray) -> Muting:
    """What to silence of a recording for one enrolled person, who may be absent from it."""
    speech = speakers.speech
    strangers = _strangers(speakers, voiceprint)
    target = timeline.merge(segment.span for segment in speech.segments if segment not in strangers)
    sure = [span for segment in strangers if segment.doubt < MOST_DOUBT for span in segment.sure]
    kept = [(start - MARGIN, end + MARGIN) for start, end in timeline.subtract(speech.spans, sure)]
    muted = timeline.subtract(timeline.merge(sure, PAUSE), kept)
    overlap = timeline.subtract(speech.spans, [span for segment in speech.segments for span in segment.solo])
    others = timeline.merge([*overlap, *(segment.span for segment in strangers)])
    return Muting([(start, end) for start, end in muted if end - start >= SHORTEST], target, others)


def _strangers(speakers: Speakers, voiceprint: np.ndarray) -> set[Segment]:
    """The segments that are unlike the target, of speakers who are unlike the target too."""
    if not speakers.centroids:
        return set()
    scale = speakers.scale
    similarities = {name: float(centroid @ voiceprint) for name, centroid in speakers.centroids.items()}
    best = min(1.0, max(similarities.values()))  # a span of the recording matches itself better than its speaker does
    relative = min(best - BELOW_BEST * chance(voiceprint), scale.others + NEARNESS * (best - scale.others))
    threshold = max(ELSEWHERE - BELOW_USUAL * chance(voiceprint), relative)
    is_heard = best >= least_recognised(scale)
    strangers: set[Segment] = set()
    for name, own in speakers.alone.items():
        if similarities[name] < threshold and not _may_hide_target(own, speakers.speech.segments, is_heard):
            scores = scale.vectors(own) @ voiceprint
            strangers.update(segment for segment, score in zip(own, scores, strict=True) if score < threshold)
    return strangers


def _may_hide_target(own: list[Segment], everyone: list[Segment], is_heard: bool) -> bool:
    """Whether a quieter target may be talking under this speaker all the time.

    An embedding hears only the louder voice. The segmentation model seldom calls that overlap, but it does hesitate.
    """
    doubt = float(np.median([segment.doubt for segment in own]))
    if is_heard:
        return _is_brief(everyone) and doubt >= SOME_DOUBT
    return doubt >= (ANY_DOUBT if _is_brief(own) else SOME_DOUBT)


def _is_brief(segments: list[Segment]) -> bool:
    return timeline.length(segment.span for segment in segments) < BRIEF
