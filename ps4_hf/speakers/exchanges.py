"""Rejoin a person whose voice fell into two clusters, as when they turn away from the microphone.

Different people take turns with each other. Two alike clusters that are both in the conversation, and yet never hand
over to each other, are one person.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from .similarity import REACH, Scale
from .speech import Segment

ALIKE = 0.25  # of the way from two people's usual similarity to one person's
EXPECTED = 1.5  # exchanges that chance would give two people, from which their absence counts
EPISODE = 30  # exchanges over which chance is reckoned, so that guests who come one after another stay apart


def rejoined(groups: Sequence[Sequence[Segment]], scale: Scale) -> list[list[Segment]]:
    """Groups of reliable segments, with those merged that are one person. The most alike merge first."""
    merged = [list(group) for group in groups]
    while len(merged) > 1:
        centroids = np.array([scale.centroid(group) for group in merged])
        alikeness = (centroids @ centroids.T - scale.others) / (1 - scale.others)
        seen, expected = _exchanges(merged)
        candidates = np.triu((alikeness >= ALIKE) & (seen == 0) & (expected >= EXPECTED), k=1)
        if not candidates.any():
            break
        first, second = np.unravel_index(np.where(candidates, alikeness, 0).argmax(), candidates.shape)
        merged[first] += merged.pop(second)
    return merged


def _exchanges(groups: Sequence[Sequence[Segment]]) -> tuple[np.ndarray, np.ndarray]:
    """For each pair of groups: how often one is heard to follow the other, and how often it would by chance."""
    labelled = [(segment, label) for label, group in enumerate(groups) for segment in group]
    labelled.sort(key=lambda pair: pair[0].start)
    changes = [
        (label, next_label)
        for (segment, label), (following, next_label) in pairwise(labelled)
        if segment.speaker != following.speaker and following.start - segment.end < REACH
    ]
    seen, expected = np.zeros((2, len(groups), len(groups)))
    for start in range(0, len(changes), EPISODE):
        counts = np.zeros_like(seen)
        for label, next_label in changes[start : start + EPISODE]:
            counts[label, next_label] += 1
            counts[next_label, label] += 1
        seen += counts
        expected += np.outer(counts.sum(0), counts.sum(0)) / counts.sum()
    return seen, expected
