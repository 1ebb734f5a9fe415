"""Who speaks when, with nothing given but the recording."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..annotations import timeline
from ..annotations.timeline import Span, Turn
from ..audio import Samples
from ..teachers.segmentation import Segmentation
from .clustering import cluster
from .similarity import Scale, embeddings, reliable
from .speech import RELIABLE, Embed, Segment, Speech, find_speech

TURN_PAUSE = 1.0  # seconds; a shorter pause is part of a turn
ENROLLMENT_SECONDS = 15.0


@dataclass(frozen=True)
class Speakers:
    """The people of a recording, named speaker_1, speaker_2, ... by first appearance."""

    turns: list[Turn]  # in order, with overlaps
    enrollments: dict[str, list[Span]]  # the spans that are most surely each of them alone; perhaps none
    alone: dict[str, list[Segment]]  # the reliable segments of those who talk alone
    centroids: dict[str, np.ndarray]  # and their voices
    scale: Scale
    speech: Speech


def find_speakers(
    blocks: Iterable[Samples], segmentation: Segmentation, embed: Embed, num_speakers: int | None = None
) -> Speakers:
    """One pass over mono blocks at 16 kHz, at any level. Little speech may give fewer than `num_speakers`."""
    return speakers_in(find_speech(blocks, segmentation, embed), num_speakers)


def speakers_in(speech: Speech, num_speakers: int | None = None) -> Speakers:
    """`find_speakers` for speech that has been found and embedded already."""
    scale = Scale.of(speech.segments)
    turns, alone, centroids = [], {}, {}
    enrollments: dict[str, list[Span]] = {}
    for number, segments in enumerate(cluster(speech.segments, scale, num_speakers), 1):
        name = f"speaker_{number}"
        turns += [Turn(*span, name) for span in timeline.merge((segment.span for segment in segments), TURN_PAUSE)]
        enrollments[name] = []
        own = reliable(segments)
        if own:
            alone[name] = own
            centroids[name] = scale.centroid(own)
            enrollments[name] = _enrollment(own, centroids[name])
    return Speakers(sorted(turns), enrollments, alone, centroids, scale, speech)


def _enrollment(segments: list[Segment], centroid: np.ndarray) -> list[Span]:
    """The parts that are surely one person, from the segments that are most like the rest."""
    likeness = embeddings(segments) @ centroid * [1 - segment.doubt for segment in segments]
    spans: list[Span] = []
    for index in np.argsort(likeness)[::-1]:
        for start, end in segments[index].sure:
            end = min(end, start + ENROLLMENT_SECONDS - timeline.length(spans))
            if end - start >= RELIABLE:
                spans.append((start, end))
    return timeline.merge(spans)
