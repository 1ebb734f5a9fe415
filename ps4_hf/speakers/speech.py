"""A recording's speech, cut into short segments of one person each, with an embedding for every segment."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from ..annotations import timeline
from ..annotations.timeline import Span
from ..audio import SAMPLE_RATE, Samples
from ..teachers.segmentation import HOP, Segmentation
from .activity import FRAME_SECONDS, LANES, TALKS, Section, sections, whole_sections

Embed: TypeAlias = Callable[[Sequence[Samples]], np.ndarray]  # clips of any lengths and levels to [clips, size]
Progress: TypeAlias = Callable[[float], object]  # is told the seconds of the recording that are done

SPEECH, OVERLAP = 0.4, 0.4  # probabilities from which one person, and a second, is taken to talk
UNLIKELY = 0.15  # the probability of another person, below which a frame is surely one person's
PAUSE, LONGEST = 0.25, 3.5  # seconds: a pause that ends a segment, and a segment's length
SHORTEST = 0.1  # seconds; less is a flicker of the model's output
SHORTEST_CLIP = 0.3  # seconds that are embedded
RELIABLE = 0.8  # seconds alone, from which a segment's embedding can stand for a person


@dataclass
class Segment:
    """A few seconds of one person."""

    start: float
    end: float
    lane: int
    solo: list[Span]  # where nobody else talks
    sure: list[Span]  # where nobody else is even likely to
    doubt: float  # the mean probability that two people talk
    embedding: np.ndarray | None = field(default=None, repr=False)  # of unit length

    @property
    def span(self) -> Span:
        return self.start, self.end

    @property
    def duration(self) -> float:
        return self.end - self.start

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
    progress: Progress | None = None,
    *,
    solo_only: bool = False,
) -> Speech:
    """One pass over mono blocks at 16 kHz. Without `embed`, the result tells only when anyone talks.

    `solo_only` embeds just the segments in which one person talks alone, which is all that muting needs.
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
    found = [Speech((part.first * HOP + len(part.samples)) / SAMPLE_RATE, []) for part in parts]
    clips, embedded = [], []
    for section, speech in zip(parts, found, strict=True):
        speech.segments = _segments(section, speech.seconds)
        for segment in speech.segments:
            if solo_only and segment.solo_seconds < RELIABLE:
                continue
            spans = segment.solo if segment.solo_seconds >= SHORTEST_CLIP else [segment.span]
            bounds = np.round(np.array(spans) * SAMPLE_RATE).astype(int) - section.first * HOP
            clip = np.concatenate([section.samples[start:end] for start, end in bounds])
            if len(clip) >= SHORTEST_CLIP * SAMPLE_RATE:
                clips.append(clip)
                embedded.append(segment)
    if embed and clips:
        for segment, embedding in zip(embedded, unit(embed(clips)), strict=True):
            segment.embedding = embedding
    return found


def _segments(section: Section, end_seconds: float) -> list[Segment]:
    talkers = TALKS.sum(1)
    anyone, several = (section.probabilities[:, talkers >= count].sum(1) for count in (1, 2))
    lanes = section.probabilities @ TALKS
    ranks = (-lanes).argsort(1).argsort(1)
    active = ranks < ((anyone > SPEECH).astype(int) + (several > OVERLAP))[:, None]

    def seconds(frame: int) -> float:
        return min(float((section.first + frame) * FRAME_SECONDS), end_seconds)

    def spans(frames: np.ndarray, mask: np.ndarray) -> list[Span]:
        return [(seconds(frames[0] + start), seconds(frames[0] + stop)) for start, stop in timeline.runs(mask[frames])]

    segments = []
    for lane in range(LANES):
        alone = ~np.delete(active, lane, axis=1).any(1)
        sure = np.delete(lanes, lane, axis=1).sum(1) < UNLIKELY
        for start, stop in timeline.merge(timeline.runs(active[:, lane]), PAUSE / FRAME_SECONDS):
            duration = (stop - start) * FRAME_SECONDS
            if duration < SHORTEST:
                continue
            for frames in np.array_split(np.arange(start, stop, dtype=int), int(np.ceil(duration / LONGEST))):
                bounds = seconds(frames[0]), seconds(frames[-1] + 1)
                doubt = float(several[frames].mean())
                segments.append(Segment(*bounds, lane, spans(frames, alone), spans(frames, sure), doubt))
    return sorted(segments, key=lambda segment: segment.start)
