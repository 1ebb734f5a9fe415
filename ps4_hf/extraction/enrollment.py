"""From what people have (clips, times in the recording, a diarization) to some seconds of one voice."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import TypeAlias

import numpy as np

from .. import audio, timeline
from ..audio import SAMPLE_RATE, Samples, Source
from ..timeline import Span, Turn
from . import silence
from .recording import Recording

MIN_SECONDS = 0.5
MAX_SECONDS = 30.0  # the rest of a longer enrollment is not read
SOLO_SECONDS = 15.0  # taken from a diarization; more would have to come from shorter, less certain stretches
SOLO_MARGIN = 0.2  # seconds kept clear of other speakers' turns, whose edges are never exact
FAINT_PEAK = 1e-3  # a steady clip below -60 dBFS is a muted microphone

Piece: TypeAlias = Source | tuple[float, float]
Enrollment: TypeAlias = Piece | Sequence[Piece]


def parse_span(text: str) -> Span | None:
    """The span that "12:03-12:15" or "723-735" names, or None if the text isn't of that form."""
    match = re.fullmatch(
        r"\s*(\d[\d:.,hms ]*?)\s*(?:-|\u2013|\u2014|-->|to)\s*(\d[\d:.,hms ]*?)\s*", text, re.IGNORECASE
    )
    return (timeline.parse_time(match[1]), timeline.parse_time(match[2])) if match else None


def span_of(piece: Piece) -> Span | None:
    """The span of the recording that a piece names, if it isn't audio of its own."""
    if isinstance(piece, tuple | list) and len(piece) == 2 and all(isinstance(time, Real) for time in piece):
        return float(piece[0]), float(piece[1])
    return parse_span(piece) if isinstance(piece, str) and not os.path.exists(piece) else None


def read_enrollment(enrollment: Enrollment, recording: Recording | None, sampling_rate: int | None) -> Samples:
    """One person's clips and spans of `recording`, joined, without long silences and within `MAX_SECONDS`."""
    several = isinstance(enrollment, tuple | list) and span_of(enrollment) is None  # type: ignore[arg-type]
    pieces: list[Piece] = list(enrollment) if several else [enrollment]  # type: ignore[arg-type,list-item]
    if not pieces:
        raise ValueError("enrollment: the list is empty")
    clips, names = [], []
    for piece in pieces:
        if (span := span_of(piece)) is None:
            name = audio.name_of(piece, "enrollment")  # type: ignore[arg-type]
            blocks = audio.stream(piece, sampling_rate, role="enrollment")  # type: ignore[arg-type]
        elif recording is None:
            raise ValueError(f"the enrollment {piece!r} is a time span, which needs a recording")
        else:
            name = f"{recording.name}, {span[0]:g}-{span[1]:g} s"
            if not 0 <= span[0] < span[1]:
                raise ValueError(f"{name}: an enrollment's span must start at 0 or later, and end after it starts")
            blocks = recording.stream(*span)
        clips.append(_speech(blocks, round(MAX_SECONDS * SAMPLE_RATE / len(pieces)), name))
        names.append(name)
    return _join(clips, " and ".join(names))


def solo_spans(turns: Sequence[Turn], speaker: str, seconds: float | None) -> list[Span]:
    """The longest stretches in which a speaker talks alone, up to `SOLO_SECONDS` in all, within the recording."""
    others = [(turn.start - SOLO_MARGIN, turn.end + SOLO_MARGIN) for turn in turns if turn.speaker != speaker]
    alone = timeline.subtract(timeline.activity(turns)[speaker], others)
    chosen, wanted = [], SOLO_SECONDS
    for start, end in sorted(timeline.clip(alone, 0, seconds or np.inf), key=lambda span: span[0] - span[1]):
        if wanted > 0:
            chosen.append((start, min(end, start + wanted)))
            wanted -= end - start
    return sorted(chosen)


def read_spans(recording: Recording, spans: Mapping[str, Sequence[Span]]) -> dict[str, Samples]:
    """Each speaker's spans, joined. The recording is decoded once, however many there are."""
    wanted = {speaker: silence.slices(list(own)) for speaker, own in spans.items()}
    parts: dict[str, list[Samples]] = {speaker: [np.zeros(0, np.float32)] for speaker in spans}
    last = max((part.stop for own in wanted.values() for part in own), default=0)
    position = 0
    for block in recording.stream():
        for speaker, own in wanted.items():
            cuts = (block[max(0, part.start - position) : max(0, part.stop - position)] for part in own)
            parts[speaker] += [cut.copy() for cut in cuts if len(cut)]
        if (position := position + len(block)) >= last:
            break
    return {speaker: np.concatenate(own) for speaker, own in parts.items()}


def clean(samples: Samples, name: str) -> Samples:
    """An enrollment that is already in memory, checked and without its long silences."""
    return _join([_speech([samples], len(samples), name)], name)


def _speech(blocks: Iterable[Samples], limit: int, name: str) -> Samples:
    """Read until there are `limit` samples of sound, and no further."""
    parts: list[Samples] = []
    for block in blocks:
        parts.append(block)
        if sum(map(len, parts)) >= limit + silence.PAUSE_SECONDS * SAMPLE_RATE:
            kept = _without_silence(np.concatenate(parts))
            if len(kept) >= limit and not silence.is_steady(kept):
                parts = [kept]
                break
            parts = [kept[-limit:]]  # room noise alone counts as sound, until something louder follows
    kept = _without_silence(np.concatenate(parts))[:limit]
    if not np.ptp(kept) or (np.ptp(kept) < 2 * FAINT_PEAK and silence.is_steady(kept)):
        raise ValueError(f"{name}: the enrollment is silent")
    return kept


def _without_silence(samples: Samples) -> Samples:
    frame_levels = silence.levels(samples)
    # In a clip too short to reach the loud level, such as one click, the loudest frame has to stand for it.
    loud = max(silence.loud_level(frame_levels), frame_levels.max() - silence.INAUDIBLE_DB / 2)
    return np.concatenate([samples[part] for part in silence.slices(silence.sounding(frame_levels, loud))])


def _join(clips: Sequence[Samples], name: str) -> Samples:
    if (seconds := sum(map(len, clips)) / SAMPLE_RATE) < MIN_SECONDS:
        raise ValueError(
            f"{name}: the enrollment is too short: it has {seconds:.2f} s of sound and needs {MIN_SECONDS} s; "
            "5 s or more works best"
        )
    return np.concatenate([clip / np.abs(clip).max() for clip in clips])
