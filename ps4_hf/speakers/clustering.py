"""Give each segment a speaker: cluster the reliable segments, then give every segment to the nearest cluster."""

from collections.abc import Sequence

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from .exchanges import rejoined
from .similarity import REACH, Scale, embeddings, neighbours, reliable
from .speech import SHORTEST_CLIP, Segment, unit

MOST_CLUSTERED = 3000  # segments, two or three hours; a longer recording is sampled evenly
SPLIT = 0.55  # of the way from one person to two, where clusters stay apart
LEAST_SPLIT, TYPICAL_SECONDS = 0.5, 3.0  # and no nearer than this share of what such a clip's cosine loses to noise
LEAST_SHARE, ENOUGH_SECONDS = 0.03, 10.0  # a speaker has this share of the speech, or this many seconds
CONTINUED = 0.25  # below that share, so much of their speech goes on as their own, and not as someone else's
MOST_STRAYS = 20  # clusters too small to be speakers, which a cut for a given count may leave
OVERLAPPED = 0.15  # the worth of a second in overlap, against one alone
SUPPORT = 0.5  # the worth of a neighbour with the same local speaker, in seconds alone
AT_ONCE = 0.25  # seconds that two segments share, from which they are two people


def cluster(segments: Sequence[Segment], scale: Scale, num_speakers: int | None = None) -> list[list[Segment]]:
    """Each speaker's segments, in order of first appearance."""
    least = min(ENOUGH_SECONDS, LEAST_SHARE * sum(segment.duration for segment in segments))
    alone = reliable(segments)
    voices = _voices(alone, scale, least, num_speakers)
    if voices and not num_speakers:
        voices = _without_strays(voices, alone)
    count = max(1, len(voices))
    scores = np.zeros((len(segments), count))
    for index, segment in enumerate(segments):
        if voices and segment.embedding is not None:
            scores[index] = np.dot(voices, segment.embedding)
    labels, unexplained = _assign(segments, scores)
    # Where more people talk at once than were found, one of them never talks alone.
    seconds = sum(segments[index].duration for index in unexplained)
    if count < num_speakers if num_speakers else seconds >= least:
        labels[unexplained] = count
    groups: dict[int, list[Segment]] = {}
    for segment, label in zip(segments, labels, strict=True):
        groups.setdefault(label, []).append(segment)
    return list(groups.values())


def _voices(segments: Sequence[Segment], scale: Scale, least: float, num_speakers: int | None) -> list[np.ndarray]:
    """A unit vector for each person who talks alone for `least` seconds."""
    if len(segments) < 2:
        return [unit(scale.centroid(segments))] if segments else []
    if len(segments) > MOST_CLUSTERED:
        segments = [segments[index] for index in np.linspace(0, len(segments) - 1, MOST_CLUSTERED, dtype=int)]
    vectors = scale.vectors(segments)
    similarities = squareform(vectors @ vectors.T, checks=False)
    top = similarities.max()  # which may be above 1, and SciPy takes no negative distances
    tree = hierarchy.linkage(top - similarities, "average")

    def speakers(limit: float, criterion: str) -> list[list[Segment]]:
        labels = hierarchy.fcluster(tree, limit, criterion)
        totals = np.bincount(labels, [segment.solo_seconds for segment in segments])
        large = [label for label in np.argsort(-totals) if totals[label] >= min(least, totals.max())]
        return [[segments[index] for index in np.flatnonzero(labels == label).tolist()] for label in large]

    split = max(SPLIT * (1 - scale.others), LEAST_SPLIT * (1 - scale.clarity(TYPICAL_SECONDS) ** 2))
    groups = rejoined(speakers(top - 1 + split, "distance"), scale)
    if num_speakers and len(groups) != num_speakers:
        cuts = (speakers(count, "maxclust") for count in range(num_speakers, num_speakers + MOST_STRAYS))
        groups = min(cuts, key=lambda cut: abs(len(cut) - num_speakers))[:num_speakers]
    return [unit(scale.centroid(group)) for group in groups]


def _without_strays(voices: list[np.ndarray], segments: Sequence[Segment]) -> list[np.ndarray]:
    """Over an hour, a person's odd segments add up to a small cluster. It lies scattered in that person's turns."""
    labels = (embeddings(segments) @ np.transpose(voices)).argmax(1)
    continued, followed = np.zeros((2, len(voices)))
    for index, nearby in enumerate(neighbours(segments)):
        for other, _ in nearby:
            if segments[other].speaker == segments[index].speaker:
                followed[labels[index]] += 1
                continued[labels[index]] += labels[other] == labels[index]
    seconds = np.bincount(labels, [segment.solo_seconds for segment in segments], minlength=len(voices))
    is_small = seconds < min(LEAST_SHARE * seconds.sum(), seconds.max())
    is_stray = is_small & (continued < CONTINUED * followed)
    return [voice for voice, stray in zip(voices, is_stray, strict=True) if not stray]


def _assign(segments: Sequence[Segment], scores: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """Each segment's label, and the segments during which every speaker is talking already.

    The longest choose first. A short or overlapped segment's `scores` say little, so its neighbours have a say too.
    """
    weights = np.array([_weight(segment) for segment in segments])
    labels, unexplained = np.full(len(segments), -1), []
    nearby = neighbours(segments)
    for index in np.argsort(-weights, kind="stable"):
        total, talking = weights[index] * scores[index], np.zeros(scores.shape[1], bool)
        for other, gap in nearby[index]:
            if segments[other].speaker == segments[index].speaker:
                total += SUPPORT * (1 - gap / REACH) * min(1, weights[other]) * scores[other]
            elif labels[other] >= 0 and gap < -AT_ONCE:
                talking[labels[other]] = True
        if talking.all():
            unexplained.append(index)
        else:
            total[talking] = -np.inf
        labels[index] = total.argmax()
    return labels, unexplained


def _weight(segment: Segment) -> float:
    return segment.solo_seconds if segment.solo_seconds >= SHORTEST_CLIP else OVERLAPPED * min(1, segment.duration)
