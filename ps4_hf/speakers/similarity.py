"""A scale for comparing voices that is the same for every speaker encoder.

Two clips of one person have a cosine below 1, the more so the shorter they are and the worse the encoder hears in this
room. That loss is measured on clips that are known to be one person, and divided out. What remains, the similarity,
is about 1 for one person on one microphone, whatever the clips' lengths.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from .speech import RELIABLE, Segment

REACH = 5.0  # seconds apart, within which the local speakers tell whether two segments are one person
LEAST_COSINE = 0.05
# A few seconds hold too few pairs to measure anything, so each median also counts a guess, this many times.
GUESSED_NOISE, GUESSED_OTHERS, GUESSES = 1.5, 0.2, 3


def neighbours(segments: Sequence[Segment]) -> list[list[tuple[int, float]]]:
    """For each segment, the others within `REACH`, with the seconds between them: negative if they overlap."""
    found: list[list[tuple[int, float]]] = [[] for _ in segments]
    for index, segment in enumerate(segments):
        for other in range(index + 1, len(segments)):
            gap = segments[other].start - segment.end
            if gap >= REACH:
                break
            found[index].append((other, gap))
            found[other].append((index, gap))
    return found


def reliable(segments: Sequence[Segment]) -> list[Segment]:
    return [segment for segment in segments if segment.embedding is not None and segment.solo_seconds >= RELIABLE]


def embeddings(segments: Sequence[Segment]) -> np.ndarray:
    """[segments, size] for reliable segments."""
    return np.array([segment.embedding for segment in segments])


@dataclass(frozen=True)
class Scale:
    """What a recording tells of the encoder."""

    noise: float = GUESSED_NOISE  # the seconds at which two clips of one person have a cosine of a half
    others: float = GUESSED_OTHERS  # the usual similarity of two people here

    @classmethod
    def of(cls, segments: Sequence[Segment]) -> Self:
        """Neighbours with one local speaker are one person, and other neighbours are two."""
        segments = reliable(segments)
        pairs = [(segments[a], segments[b]) for a, own in enumerate(neighbours(segments)) for b, _ in own if a < b]
        cosines = np.array([np.dot(*embeddings(pair)) for pair in pairs])
        same = np.array([first.speaker == second.speaker for first, second in pairs], bool)
        seconds = np.array([[segment.solo_seconds for segment in pair] for pair in pairs]).reshape(-1, 2)
        noises = (1 / cosines.clip(LEAST_COSINE, 1) - 1) / (1 / seconds).mean(1)
        noise = float(np.median([*noises[same], *[GUESSED_NOISE] * GUESSES]))
        similarities = cosines / cls(noise).clarity(seconds).prod(1)
        return cls(noise, float(np.median([*similarities[~same], *[GUESSED_OTHERS] * GUESSES])))

    def clarity(self, seconds: np.ndarray | float) -> np.ndarray:
        """The cosine to expect between the embedding of a clip and that of all its speaker's speech."""
        return np.power(1 + self.noise / seconds, -0.5)

    def vectors(self, segments: Sequence[Segment]) -> np.ndarray:
        """[segments, size] for reliable segments. The product of two rows is their similarity."""
        clarity = self.clarity(np.array([segment.solo_seconds for segment in segments]))
        return embeddings(segments) / clarity[:, None].astype(np.float32)

    def centroid(self, segments: Sequence[Segment]) -> np.ndarray:
        """[size] for one person's reliable segments."""
        return np.average(self.vectors(segments), axis=0, weights=[segment.solo_seconds for segment in segments])
