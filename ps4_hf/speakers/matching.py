"""Compare enrollments with the people of a recording, and with each other."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
from scipy.optimize import linear_sum_assignment

from ..audio import Samples
from ..teachers.segmentation import Segmentation
from .finding import Speakers
from .similarity import Scale, reliable
from .speech import Embed, Segment, find_speech_in_clips, unit

ELSEWHERE = 0.75  # the usual similarity of one person in two rooms
RECOGNISED = 0.3  # of the way from other people to 1, from which a speaker is the enrolled person
CLEARLY, PROBABLY = 6.0, 3.5  # times `chance` below `ELSEWHERE`, from which two clips are different people
LEAST_COMPARED = 2.0  # seconds of speech


def voiceprint(embedding: np.ndarray, seconds: float) -> np.ndarray:
    """An enrollment's embedding, scaled so that its product with a `Scale`'s vector or centroid is a similarity."""
    return unit(embedding) / Scale().clarity(seconds)


def chance(vector: np.ndarray) -> float:
    """The deviation of the cosine between unrelated embeddings. With few dimensions, a cosine proves little."""
    return len(vector) ** -0.5


def least_recognised(scale: Scale) -> float:
    """The similarity from which a speaker is the enrolled person."""
    return scale.others + RECOGNISED * (1 - scale.others)


def identify(speakers: Speakers, voiceprints: Mapping[str, np.ndarray]) -> dict[str, str | None]:
    """Which found speaker each enrolled name is, or None. No two names get the same speaker."""
    names, found = list(voiceprints), list(speakers.centroids)
    matches: dict[str, str | None] = dict.fromkeys(names)
    if not names or not found:
        return matches
    similarities = np.array([[voiceprints[name] @ speakers.centroids[key] for key in found] for name in names])
    gains = np.where(similarities >= least_recognised(speakers.scale), similarities, 0)
    for row, column in zip(*linear_sum_assignment(gains, maximize=True), strict=True):
        if gains[row, column]:
            matches[names[row]] = found[column]
    return matches


def difference(clips: Sequence[Samples], segmentation: Segmentation, embed: Embed) -> float:
    """How far the least alike of the clips are from being one person. Clips with little speech prove nothing."""
    if len(clips) < 2:
        return 0.0
    found = find_speech_in_clips(clips, segmentation, embed, solo_only=True)
    spoken = [reliable(speech.segments) for speech in found]
    enough = [own for own in spoken if sum(segment.solo_seconds for segment in own) >= LEAST_COMPARED]
    centroids = [_centroid(segments) for segments in enough]
    gaps = [(ELSEWHERE - first @ second) / chance(first) for first, second in combinations(centroids, 2)]
    return float(max(gaps, default=0.0))


def _centroid(segments: Sequence[Segment]) -> np.ndarray:
    """A clip's voice. A clean clip agrees with itself better than a guessed `Scale` expects, and is scaled down."""
    scale = Scale()
    agreements = [first @ second for first, second in combinations(scale.vectors(segments), 2)]
    return scale.centroid(segments) / np.sqrt(max(1.0, float(np.mean(agreements or [1.0]))))
