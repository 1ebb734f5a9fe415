"""From what people have (clips, times in the recording, a diarization) to some seconds of one voice."""

import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import TypeAlias

import numpy as np

from .. import audio
from ..annotations import timeline
from ..annotations.timeline import Span, Turn
from ..audio import SAMPLE_RATE, Samples, Source
from . import silence
from .recording import Recording

MIN_SECONDS = 0.5
MAX_SECONDS = 30.0  # the rest of a longer enrollment is not read
SOLO_SECONDS = 15.0  # taken from a diarization; more would have to come from shorter, less certain stretches
SOLO_MARGIN = 0.2  # seconds kept clear of other speakers' turns, whose edges are never exact
FAINT_PEAK = 1e-3  # a steady clip below -60 dBFS is a muted microphone
TIME = r"\.?\d(?:[\d:.,hms ]|min|sec)*?"
SPAN = re.compile(rf"(?:from |[\[(])?({TIME}) ?(?:[-\u2010-\u2014\u2212~]|--|-{{1,2}}>|\.\.+|to) ?({TIME})[\])]?")

Piece: TypeAlias = Source | tuple[float, float]
Enrollment: TypeAlias = Piece | Sequence[Piece]


def span_of(piece: Piece) -> Span | None:
    """The span of the recording that `(723, 735)`, "12:03-12:15" or "723-735" names. None for audio of its own."""
    if isinstance(piece, tuple | list) and len(piece) == 2 and all(isinstance(time, Real) for time in piece):
        start, end = map(float, piece)
    elif not isinstance(piece, str) or os.path.exists(piece):
        return None
    elif match := SPAN.fullmatch(text := " ".join(unicodedata.normalize("NFKC", piece).lower().strip("\"'").split())):
        start, end = map(timeline.parse_time, match.groups())
    elif re.fullmatch(r"\d+:[\d:.,; -]*", text):
        raise ValueError(f"the enrollment {piece!r} is not a span: write its start and its end, as in 12:03-12:15")
    else:
        return None
    if not 0 <= start < end < np.inf:
        raise ValueError(f"{start:g}-{end:g} s: an enrollment's span must start at 0 or later, and end after it starts")
    return start, end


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
            blocks = recording.stream(*span)
        clips.append(_speech(blocks, round(MAX_SECONDS * SAMPLE_RATE / len(pieces)), name))
        names.append(name)
    return _join(clips, " and ".join(names))


def speakers_named(turns: Sequence[Turn], speaker: str | None, origin: str) -> list[str]:
    """Everyone in a diarization, or its spelling of one name, typed in any case and with spaces for underscores."""
    if not (names := list(dict.fromkeys(turn.speaker for turn in turns if turn.speaker))):
        raise ValueError(f"{origin}: it names no speaker")
    if speaker is None:
        return names
    alike = [speaker] if speaker in names else [name for name in names if _plain(name) == _plain(speaker)]
    if len(alike) != 1:
        raise ValueError(f"{origin}: there is no speaker {speaker!r}; it has {', '.join(names)}")
    return alike


def _plain(name: str) -> list[str]:
    return unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split()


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
