"""When each mixture's target talks, from REAL-PS4's activity file or REAL-T's overlap records."""

import json
import math
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from ..annotations import timeline
from ..io.tables import read_text
from . import layout

TOLERANCE = 0.02  # seconds by which a record's ends may differ from those in a mixture's id, as in REAL-T's scorer
MALFORMED = (ValueError, KeyError, TypeError, AttributeError, RecursionError)

T = TypeVar("T")
Segments: TypeAlias = list[list[float]]
Labels: TypeAlias = Callable[[str, str], Segments | None]  # from a mixture's id and a speaker; ValueError if in doubt
OnProblem: TypeAlias = Callable[[str], None]  # takes a message; it may raise


def read_activity(path: Path, report: OnProblem) -> Labels:
    found: dict[str, dict[str, Segments | ValueError | None]] = {}
    unreadable: list[str] = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.strip():
            continue
        try:
            entry = json.loads(line)
            mixture, speaker, segments = str(entry["mixture_utterance"]), str(entry["speaker"]), entry["segments"]
            segments = None if segments is None else [_span(*pair) for pair in segments]
        except MALFORMED as error:
            unreadable.append(f"{path}, line {number}: {_cause(error)}")
            report(unreadable[-1])
            continue
        if found.setdefault(mixture, {}).setdefault(speaker, segments) != segments:
            conflict = f"{path}, line {number}: {speaker} in {mixture} has other segments on an earlier line"
            found[mixture][speaker] = ValueError(conflict)
            report(conflict)

    def labels(mixture: str, speaker: str) -> Segments | None:
        segments = _labels_of(speaker, found.get(mixture, {}))
        if isinstance(segments, ValueError):
            raise ValueError(*segments.args)
        return _unless_in_doubt(segments, unreadable)

    return labels


def read_overlaps(path: Path, subset: str, report: OnProblem) -> Labels:
    """A mixture's labels come from the first record whose start and end are those in its id."""
    records: dict[str, list[tuple[list[float], list[timeline.Turn]]]] = {}
    text, unreadable = read_text(path), []
    try:
        entries = [(recording, entry) for recording, listed in json.loads(text).items() for entry in listed]
    except MALFORMED as error:
        place = f"{path}, line {error.lineno}" if isinstance(error, json.JSONDecodeError) else path
        entries, unreadable = [], [f"{place}: {_cause(error)}"]
    for recording, entry in entries:
        try:
            records.setdefault(recording, []).append(_record(entry))
        except MALFORMED as error:
            unreadable.append(f"{path}, {recording}: {_cause(error)}")
    for problem in unreadable:
        report(problem)

    @cache
    def labels(mixture: str, speaker: str) -> Segments | None:
        try:
            recording, start, end = layout.parse_mixture(mixture)
        except ValueError:
            return None  # such an id matches no record, and the row is counted as unlabelled
        candidates = records.get(recording) or records.get(recording.removeprefix(f"{subset}_"), [])
        for (first, last), turns in candidates:
            if abs(first - start) <= TOLERANCE and abs(last - end) <= TOLERANCE:
                spans = _labels_of(speaker, timeline.activity(turns)) or []
                spans = timeline.clip(spans, start, end, relative=True)
                return [[round(first, 6), round(last, 6)] for first, last in spans] or None
        return None

    return lambda mixture, speaker: _unless_in_doubt(labels(mixture, speaker), unreadable)


def _unless_in_doubt(segments: Segments | None, unreadable: list[str]) -> Segments | None:
    """Where an entry can't be read, a row without labels may be the one that it was for."""
    if segments is None and unreadable:
        raise ValueError(unreadable[0])
    return segments


def _labels_of(speaker: str, by_speaker: Mapping[str, T]) -> T | None:
    """A speaker's labels. A spreadsheet that saves the table turns the speaker 005 into 5."""
    if speaker not in by_speaker and speaker.isdecimal():
        speaker = next((name for name in by_speaker if name.lstrip("0") == speaker.lstrip("0") and name), speaker)
    return by_speaker.get(speaker)


def _record(record: Any) -> tuple[list[float], list[timeline.Turn]]:
    span = _span(record["overlap_info"]["overlap_start_time"], record["overlap_info"]["overlap_end_time"])
    named = [segment for segment in record["overlap_segments"] if segment.get("speaker")]
    return span, [timeline.Turn(float(s["start_time"]), float(s["end_time"]), str(s["speaker"])) for s in named]


def _span(*times: Any) -> list[float]:
    span = list(map(float, times))
    if len(span) != 2 or not -math.inf < span[0] <= span[1] < math.inf:
        raise ValueError(f"{str(list(times))[:60]} is not a start and a later end")
    return span


def _cause(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON ({error.msg})"
    if isinstance(error, KeyError):
        return f"an entry lacks {error}"
    return str(error) if isinstance(error, ValueError) else "an entry has the wrong structure"
