"""From what people have (clips, times in the recording, a diarization) to some seconds of one voice."""

import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard, cast

import numpy as np

from .. import audio
from ..annotations import timeline
from ..annotations.timeline import Span, Turn
from ..audio import SAMPLE_RATE, Samples, Source
from .enrolled import EnrolledSpeaker, is_speaker_file
from .pauses import PAUSE_SECONDS, is_steady, without_pauses
from .reader import BlockReader
from .spans import slices, without_offset

if TYPE_CHECKING:
    from .recording import Recording

ENROLLED = "target"  # the name of a speaker who is known only by an enrollment
MIN_SECONDS = 0.5
MAX_SECONDS = 30.0  # the rest of a longer enrollment is not read
SOLO_SECONDS = 15.0  # taken from a diarization; more would have to come from shorter, less certain stretches
SOLO_MARGIN = 0.2  # seconds kept clear of other speakers' turns, whose edges are never exact
FAINT_PEAK = 1e-3  # a steady clip below -60 dBFS is a muted microphone
OVERRUN_SECONDS = 2.0  # by which a span may end past the recording
AUDIO_KEYS = frozenset(["array", "raw", "audio", "sampling_rate", "bytes", "path"])
TIME = r"\.?\d(?:[\d:.,hms ]|min|sec)*?"
SPAN = re.compile(rf"(?:from |[\[(])?({TIME}) ?(?:[-\u2010-\u2014\u2212~]|--|-{{1,2}}>|\.\.+|to) ?({TIME})[\])]?")

Enrollment: TypeAlias = EnrolledSpeaker | Source | Span | Sequence[Source | Span]  # of one person
Enrollments: TypeAlias = Enrollment | Mapping[str, Enrollment]  # or of several, by name


def span_of(piece: object) -> Span | None:
    """The span of the recording that `(723, 735)`, "12:03-12:15" or "723-735" names. None for audio of its own."""
    if isinstance(piece, tuple | list) and len(piece) == 2 and all(isinstance(time, Real) for time in piece):
        start, end = map(float, piece)
    elif not isinstance(piece, str) or os.path.exists(piece):
        return None
    else:
        unquoted = unicodedata.normalize("NFKC", piece).lower().strip("\"'")
        text = " ".join(unquoted.split())
        match = SPAN.fullmatch(text)
        if not match and re.fullmatch(r"\d+:[\d:.,; -]*", text):
            raise ValueError(f"the enrollment {piece!r} is not a span: write its start and its end, as in 12:03-12:15")
        if not match:
            return None
        start, end = map(timeline.parse_time, match.groups())
    if not 0 <= start < end < np.inf:
        raise ValueError(f"{start:g}-{end:g} s: an enrollment's span must start at 0 or later, and end after it starts")
    return start, end


def pieces_of(enrollment: Enrollment) -> list[Any]:
    """One person's clips and spans, or their one saved speaker."""
    is_list = isinstance(enrollment, tuple | list) and span_of(enrollment) is None
    pieces: list[Any] = list(cast(Sequence[Any], enrollment)) if is_list else [enrollment]
    if not pieces:
        raise ValueError("enrollment: the list is empty")
    saved = [piece for piece in pieces if isinstance(piece, EnrolledSpeaker) or is_speaker_file(piece)]
    if saved and len(pieces) > 1:
        raise ValueError(
            f"{audio.name_of(saved[0], 'enrollment')}: a saved speaker can't be joined with other enrollments; "
            "name each person, as in --enroll ann=ann.safetensors, or enroll all of one person's clips at once"
        )
    return pieces


def is_named(enrollments: object) -> TypeGuard[Mapping[str, Enrollment]]:
    """Whether a dictionary holds people by name, and not one piece of audio as `datasets` gives it."""
    return isinstance(enrollments, Mapping) and AUDIO_KEYS.isdisjoint(enrollments)


def saved_speaker(pieces: Sequence[Any]) -> EnrolledSpeaker | None:
    """The enrolled speaker that the pieces are or name. None if they are audio."""
    if is_speaker_file(pieces[0]):
        return EnrolledSpeaker.load(pieces[0])
    return pieces[0] if isinstance(pieces[0], EnrolledSpeaker) else None


def check_enrollment(enrollment: Enrollment) -> None:
    """Refuse what is wrong with one person's enrollment whatever the model and the recording."""
    pieces = pieces_of(enrollment)
    if saved_speaker(pieces):
        return
    clips = [piece for piece in pieces if not span_of(piece)]
    for clip in clips:
        audio.info(clip)
    if len(clips) == len(pieces):
        read_enrollment(clips)


def read_enrollment(
    enrollment: Enrollment, recording: "Recording | None" = None, sampling_rate: int | None = None
) -> dict[str, Samples]:
    """One person's clips and spans of `recording` by their names: at peak 1, without long pauses, and cut to size."""
    pieces, clips = pieces_of(enrollment), {}
    for number, piece in enumerate(pieces, 1):
        role = "enrollment" if len(pieces) == 1 else f"enrollment {number}"
        name, blocks = _opened(piece, recording, sampling_rate, role)
        clips[name] = _speech(blocks, round(MAX_SECONDS * SAMPLE_RATE / len(pieces)), name)
    seconds = sum(map(len, clips.values())) / SAMPLE_RATE
    if seconds < MIN_SECONDS:
        raise ValueError(
            f"{' and '.join(clips)}: the enrollment is too short: it has {seconds:.2f} s of sound and needs "
            f"{MIN_SECONDS} s; 5 s or more works best"
        )
    return clips


def check_span(span: Span, name: str, seconds: float | None) -> None:
    """Refuse a span that isn't within a recording of this length. Its end may have been rounded up a little."""
    start, end = span
    if seconds is not None and (start >= seconds or end > seconds + OVERRUN_SECONDS):
        raise ValueError(
            f"{name}: it ends at {audio.clock(seconds)}, so the enrollment {audio.clock(start)}-{audio.clock(end)} "
            "is not within it; give a time when the person talks alone, as minutes:seconds"
        )


def _opened(
    piece: Any, recording: "Recording | None", sampling_rate: int | None, role: str
) -> tuple[str, Iterable[Samples]]:
    span = span_of(piece)
    if span is None:
        return audio.name_of(piece, role), audio.stream(piece, sampling_rate, role=role)
    if recording is None:
        raise ValueError(f"the enrollment {piece!r} is a time span, which needs a recording")
    check_span(span, recording.name, recording.info.seconds)
    return f"{recording.name}, {span[0]:g}-{span[1]:g} s", recording.stream_span(*span)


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


def read_spans(recording: "Recording", spans: Mapping[str, Sequence[Span]]) -> dict[str, Samples]:
    """Each speaker's spans, joined. The recording is decoded once, however many there are."""
    reader = BlockReader(recording.stream())
    wanted = sorted((part.start, part.stop, speaker) for speaker, own in spans.items() for part in slices(list(own)))
    parts: dict[str, list[Samples]] = {speaker: [np.zeros(0, np.float32)] for speaker in spans}
    for start, stop, speaker in wanted:
        parts[speaker].append(reader.read(start, stop))
    return {speaker: np.concatenate(own) for speaker, own in parts.items()}


def _speech(blocks: Iterable[Samples], limit: int, name: str) -> Samples:
    """Read until there are `limit` samples of sound, and no further."""
    parts: list[Samples] = []
    for block in blocks:
        parts.append(block)
        if sum(map(len, parts)) >= limit + PAUSE_SECONDS * SAMPLE_RATE:
            kept = without_pauses(np.concatenate(parts))
            if len(kept) >= limit and not is_steady(kept):
                parts = [kept]
                break
            parts = [kept[-limit:]]  # room noise alone counts as sound, until something louder follows
    kept = without_pauses(np.concatenate(parts))[:limit]
    if not np.ptp(kept) or (np.ptp(kept) < 2 * FAINT_PEAK and is_steady(kept)):
        raise ValueError(f"{name}: the enrollment is silent")
    centred = without_offset(kept)
    return centred / np.abs(centred).max()
