"""What every format's reader shares."""

import json
import math
import os
import re
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from numbers import Real
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from ..io.tables import MAX_BYTES, read_text
from .names import name_key
from .timeline import Turn, parse_time

NOBODY = "<NA>"
SOUNDS = re.compile(r"(?:\[[^\[\]]*\]|\([^()]*\)|<[^<>]*>|\{[^{}]*\}|\W)++")  # text such as [music] or (laughter)


class NoSpeakers(ValueError):
    """A file does not say who talks, as plain subtitles don't."""


@contextmanager
def at(path: str | os.PathLike[str], number: int | str, unit: str = "line") -> Iterator[None]:
    """Say where a `ValueError` arose."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}, {unit} {number}: {error}") from error


def read_json(path: str | os.PathLike[str]) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise ValueError(f"{path}, line {error.lineno}: not valid JSON ({error.msg})") from error


def read_xml(file: Path | zipfile.Path) -> ElementTree.Element:
    check_size(file, file.stat().st_size if isinstance(file, Path) else file.root.getinfo(file.at).file_size)
    try:
        return ElementTree.fromstring(file.read_bytes())
    except ElementTree.ParseError as error:
        raise ValueError(f"{file}, line {error.position[0]}: not valid XML") from error


def check_size(file: Path | zipfile.Path, size: int) -> None:
    """The limit of `read_text`, for files that another parser reads. `size` is in bytes, once unpacked."""
    if size > MAX_BYTES:
        raise ValueError(f"{file}: it holds more than the limit of {MAX_BYTES >> 20} MB for an annotation")


def seconds(text: str) -> float:
    """A time in a file. Aligners put a first turn slightly before zero."""
    return -parse_time(text[1:]) if text.startswith("-") and text[1:2].isdigit() else parse_time(text)


def entry(start: float, end: float, speaker: str, text: str | None = None, recording: str | None = None) -> Turn:
    if end < start:
        raise ValueError(f"the turn ends at {end:g} s, before it starts at {start:g} s")
    speaker = " ".join(unicodedata.normalize("NFC", speaker).split())  # macOS may store é as two characters
    text = None if text is None else " ".join(text.split())
    return Turn(max(0.0, start), max(0.0, end), "" if speaker.upper() == NOBODY else speaker, text, recording)


def loose_entry(start: object, end: object, speaker: object, text: object = None) -> Turn:
    """An entry from JSON's or Python's values, where times may be text and speakers may be numbers."""
    unnamed = speaker is None or (isinstance(speaker, float) and math.isnan(speaker))  # NaN is pandas' empty cell
    return entry(_time(start), _time(end), "" if unnamed else str(speaker), text if isinstance(text, str) else None)


def _time(value: object) -> float:
    return float(value) if isinstance(value, Real) and math.isfinite(value) else seconds(str(value))


def in_order(entries: Iterable[Turn], origin: str) -> list[Turn]:
    """Entries by time. At least one must name a speaker."""
    turns = sorted(entries, key=lambda turn: (turn.span, turn.speaker, turn.text or ""))
    if not any(turn.speaker for turn in turns):
        raise NoSpeakers(f"{origin}: it names no speaker" if turns else f"{origin}: there are no speaker turns in it")
    return turns


def names_every_entry(names: Sequence[str]) -> bool:
    """Whether a file repeats the name while one person goes on talking, more often than it leaves the name out."""
    repeats = sum(bool(name) and name_key(name) == name_key(last) for last, name in pairwise(names))
    return repeats > names.count("")


def continued(entries: Sequence[tuple[Turn, str]]) -> list[Turn]:
    """Fill in the names of a file that gives one only when the speaker changes.

    An entry without a name stays nobody's if it is only a sound such as [music], if it lies within the turn before, or
    if the file repeats a speaker's name more often than it leaves one out, as Zoom's do.

    Args:
        entries: In the file's order, each with its name as written: "" for none, `NOBODY` for an unknown speaker.
    """
    sounds = [not name and bool(SOUNDS.fullmatch(turn.text or "")) for turn, name in entries]
    if names_every_entry([name for (_, name), sound in zip(entries, sounds, strict=True) if not sound]):
        return [turn for turn, _ in entries]
    turns, last = [], None
    for (turn, name), sound in zip(entries, sounds, strict=True):
        if name:
            last = turn
        elif last and not sound and turn.recording == last.recording and turn.end > last.end:
            turn = replace(turn, speaker=last.speaker)
            last = turn
        turns.append(turn)
    return turns
