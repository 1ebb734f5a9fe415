"""A recording's speech, cut into short segments of one person each, with an embedding for every segment."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np

from ..annotations import timeline
from ..annotations.timeline import Span, Turn
from ..audio import SAMPLE_RATE, Samples
from ..teachers.segmentation import HOP, Segmentation
from .activity import FRAME_SECONDS, LOCAL_SPEAKERS, TALKS, Section, sections, whole_sections

Embed: TypeAlias = Callable[[Sequence[Samples]], np.ndarray]  # clips of any lengths and levels to [clips, size]

SPEECH, OVERLAP = 0.4, 0.4  # probabilities from which one person, and a second, is taken to talk
UNLIKELY = 0.15  # the probability of another person, below which a frame is surely one person's
PAUSE, LONGEST = 0.25, 3.5  # seconds: a pause that ends a segment, and a segment's length
SHORTEST = 0.1  # seconds; less is a flicker of the model's output
SHORTEST_CLIP = 0.3  # seconds that are embedded
RELIABLE = 0.8  # seconds alone, from which a segment's embedding can stand for a person


@dataclass(frozen=True, eq=False, kw_only=True)
class Segment(Turn):
    """A turn of a few seconds. Its `speaker` is a local one, which tells people apart only among its neighbours."""

    solo: list[Span]  # where nobody else talks
    sure: list[Span]  # where nobody else is even likely to
    doubt: float  # the mean probability that two people talk
    embedding: np.ndarray | None = field(default=None, repr=False)  # of unit length

    @property
    def solo_seconds(self) -> float:
        return sum(end - start for start, end in self.solo)


@dataclass
class Speech:
    """All that finding speakers and muting need to know of a recording."""

    seconds: float
    segments: list[Segment]  # by their start

    @property
    def spans(self) -> list[Span]:
        """Where anyone talks."""
        return timeline.merge(segment.span for segment in self.segments)


def find_speech(
    blocks: Iterable[Samples],
    segmentation: Segmentation,
    embed: Embed | None = None,
    progress: Callable[[float], object] | None = None,
    *,
    solo_only: bool = False,
) -> Speech:
    """One pass over mono blocks at 16 kHz. Without `embed`, the result tells only when anyone talks.

    Args:
        progress: Is told the seconds of the recording that are done.
        solo_only: Whether to embed just the segments in which one person talks alone, which is all that muting needs.
    """
    speech = Speech(0.0, [])
    for section in sections(blocks, segmentation):
        (part,) = _speech_of([section], embed, solo_only)
        speech.seconds = part.seconds
        speech.segments += part.segments
        if progress:
            progress(speech.seconds)
    return speech


def find_speech_in_clips(
    clips: Sequence[Samples], segmentation: Segmentation, embed: Embed | None = None, *, solo_only: bool = False
) -> list[Speech]:
    """`find_speech` for many short recordings, which share the models' batches."""
    return _speech_of(whole_sections(clips, segmentation), embed, solo_only)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-12)


def _speech_of(parts: Sequence[Section], embed: Embed | None, solo_only: bool) -> list[Speech]:
    found = []
    clips = {}  # by their segment's place: its section, and its index there
    for number, section in enumerate(parts):
        seconds = (section.first * HOP + len(section.samples)) / SAMPLE_RATE
        found.append(Speech(seconds, _segments(section, seconds)))
        for index, segment in enumerate(found[-1].segments):
            clip = _clip(segment, section)
            if len(clip) >= SHORTEST_CLIP * SAMPLE_RATE and (segment.solo_seconds >= RELIABLE or not solo_only):
                clips[number, index] = clip
    if embed and clips:
        for (number, index), embedding in zip(clips, unit(embed(list(clips.values()))), strict=True):
            segments = found[number].segments
            segments[index] = replace(segments[index], embedding=embedding)
    return found


def _clip(segment: Segment, section: Section) -> Samples:
    """What is embedded of a segment: its solo spans, unless they are too short."""
    spans = segment.solo if segment.solo_seconds >= SHORTEST_CLIP else [segment.span]
    bounds = np.round(np.array(spans) * SAMPLE_RATE).astype(int) - section.first * HOP
    return np.concatenate([section.samples[start:end] for start, end in bounds])


def _segments(section: Section, end_seconds: float) -> list[Segment]:
    talkers = TALKS.sum(1)
    anyone = section.probabilities[:, talkers >= 1].sum(1)
    several = section.probabilities[:, talkers >= 2].sum(1)
    counts = (anyone > SPEECH).astype(int) + (several > OVERLAP)
    talking = section.probabilities @ TALKS  # [frames, local speakers]
    ranks = (-talking).argsort(1).argsort(1)
    active = ranks < counts[:, None]  # the likeliest, as many as talk

    def seconds(frame: int) -> float:
        return min(float((section.first + frame) * FRAME_SECONDS), end_seconds)

    def spans(frames: np.ndarray, mask: np.ndarray) -> list[Span]:
        return [(seconds(frames[0] + start), seconds(frames[0] + stop)) for start, stop in timeline.runs(mask[frames])]

    segments = []
    for local in range(LOCAL_SPEAKERS):
        is_alone = ~np.delete(active, local, axis=1).any(1)
        is_sure = np.delete(talking, local, axis=1).sum(1) < UNLIKELY
        for first, stop in timeline.merge(timeline.runs(active[:, local]), PAUSE / FRAME_SECONDS):
            duration = (stop - first) * FRAME_SECONDS
            if duration < SHORTEST:
                continue
            for frames in np.array_split(np.arange(first, stop, dtype=int), math.ceil(duration / LONGEST)):
                start, end = seconds(frames[0]), seconds(frames[-1] + 1)
                solo, sure = spans(frames, is_alone), spans(frames, is_sure)
                doubt = float(several[frames].mean())
                segments.append(Segment(start, end, str(local), solo=solo, sure=sure, doubt=doubt))
    return sorted(segments, key=lambda segment: segment.start)
