"""WebVTT and SubRip subtitles that name speakers.

A name is certain in a voice tag (Teams), in a cue's identifier (Webex) or on a line of its own in parentheses (Meet).
A label before a colon (Zoom, whisperX, captioners) may also be the start of a sentence. At the start of a cue it is a
name if it is capitalised or a single word, if it recurs, or if the file repeats its names. Further down, a new name
must be capitalised and follow a finished sentence or a dash. `[Ann]:` is a name anywhere. Text after `>>` or a dash
without a name is nobody's.
"""

import html
import os
import re
from collections import Counter
from dataclasses import dataclass
from typing import TypeAlias

from ..io.tables import read_text
from .entries import NOBODY, SOUNDS, at, continued, entry, names_every_entry, seconds
from .names import looks_like_a_name, name_key
from .timeline import Span, Turn

TIMING = re.compile(r"\s*-?\d[\d:.,]*\s*-->|[^>]*-->\s*\d+:\d")
DAMAGED_TIMING = re.compile(r"\s*\d+:[\d:]+[.,]\d+\W+\d+:[\d:]+[.,]\d+")
OTHER_BLOCK = re.compile(r"\ufeff?(?:NOTE|STYLE|REGION|WEBVTT)\b")
MARKUP = re.compile(
    r"</?(?:[biuc]|ruby|rt)(?:\.[^\s<>]*)?>|</?(?:v|lang|font|span)(?:[.\s][^<>]*)?>|<\d+:[\d:.]+>|\{\\[^{}]*\}",
    re.IGNORECASE,
)
VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s([^<>]*)>", re.IGNORECASE)
WEBEX_IDENTIFIER = re.compile(r'\d+ "(.*)"(?: \(\d+\))?')
MEET_NAME = re.compile(r"^(?:-\s*\n)?[ \t]*\(((?:[^()\n]|\([^()\n]*\))*)\)[ \t]*$", re.MULTILINE)
# A mark for a new speaker, a label, both or neither; then the text.
LINE = re.compile(r"(>>+ ?|- ?(?!\d))?(?:(?:\[([^\]]{1,60})\]|([^:：]{1,60}))(?::(?:\s|$)|：))?(.*)")

Voices: TypeAlias = list[tuple[str, str]]  # a cue's names, as `continued` takes them, each with its text


@dataclass(frozen=True)
class Cue:
    line: int  # of its times
    span: Span
    identifier: str
    payload: str


@dataclass(frozen=True)
class Line:
    number: int
    marked: bool  # by >> or a dash, as the start of someone else's speech
    label: str
    bracketed: bool
    text: str  # after the label
    whole: str  # with the label


def read_subtitles(path: str | os.PathLike[str]) -> list[Turn]:
    cues = _cues(path)
    if any(VOICE.search(cue.payload) for cue in cues):
        voices = [_split(VOICE, cue.payload) for cue in cues]
    elif any(WEBEX_IDENTIFIER.fullmatch(cue.identifier) for cue in cues):
        voices = [[(_webex_name(cue), _plain(cue.payload))] for cue in cues]
    elif sum(map(_is_from_meet, cues)) > len(cues) / 2:
        voices = [_split(MEET_NAME, cue.payload) for cue in cues]
    else:
        voices = _labelled_voices(path, [_lines(cue) for cue in cues])
    entries = []
    for cue, own in zip(cues, voices, strict=True):
        with at(path, cue.line):
            entries += [(entry(*cue.span, name, text), name) for name, text in own if name or text.strip(" \n-")]
    return continued(entries)


def _cues(path: str | os.PathLike[str]) -> list[Cue]:
    source = read_text(path)
    lines = source.split("\n")
    timings = [index for index, line in enumerate(lines) if TIMING.match(line) or DAMAGED_TIMING.match(line)]
    if not timings and source.strip() and not source.lstrip().upper().startswith("WEBVTT"):
        raise ValueError(f"{path}: not a WebVTT or SubRip file")
    cues = []
    for index, following in zip(timings, [*timings[1:], len(lines)], strict=False):
        with at(path, index + 1):
            if "-->" not in lines[index]:
                raise ValueError("expected start --> end")
            start, end = (seconds("".join(side.split()[:1])) for side in lines[index].split("-->", 1))
        identifier = lines[index - 1].strip() if index else ""
        below = lines[index + 1 : following]
        cues.append(Cue(index + 1, (start, end), identifier, _payload(path, index + 2, below, following < len(lines))))
    return cues


def _payload(path: str | os.PathLike[str], number: int, lines: list[str], followed: bool) -> str:
    """A cue's text, from the lines between its times and the next cue's. The first of them has this `number`."""
    lines = [line.strip() for line in lines]
    if followed and lines and (lines[-1].isdigit() or lines[-2:-1] == [""]):
        lines.pop()  # the next cue's identifier
    for index, line in enumerate(lines):
        # An empty line ends the text, though Meet puts one between two speakers.
        if index and line and not lines[index - 1] and not MEET_NAME.match(line):
            if not OTHER_BLOCK.match(line):
                raise ValueError(f"{path}, line {number + index}: expected start --> end before this text")
            return "\n".join(lines[:index])
    return "\n".join(lines)


def _plain(text: str) -> str:
    """Without styling. Any other < or & is text."""
    return re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), MARKUP.sub("", text))


def _split(name: re.Pattern[str], payload: str) -> Voices:
    before, *parts = map(_plain, name.split(payload))
    return [("", before), *((who.strip() or NOBODY, text) for who, text in zip(parts[::2], parts[1::2], strict=True))]


def _webex_name(cue: Cue) -> str:
    match = WEBEX_IDENTIFIER.fullmatch(cue.identifier)
    return (_plain(match[1]) or NOBODY) if match else ""


def _is_from_meet(cue: Cue) -> bool:
    name = MEET_NAME.match(cue.payload.strip())
    return bool(name and name.end() < len(cue.payload.strip()))


def _lines(cue: Cue) -> list[Line]:
    lines = []
    for number, line in enumerate(_plain(cue.payload).split("\n"), cue.line + 1):
        match = LINE.match(line.strip())
        if match and line.strip():
            mark, bracketed, bare, text = match.groups("")
            whole = line.strip().removeprefix(mark)
            lines.append(Line(number, bool(mark), (bracketed or bare).strip(), bool(bracketed), text, whole))
    return lines


def _labelled_voices(path: str | os.PathLike[str], cues: list[list[Line]]) -> list[Voices]:
    openers = [lines[0] for lines in cues if lines and not SOUNDS.fullmatch(lines[0].whole)]
    labels = [line.label for line in openers]
    uses = Counter(name_key(label) for label in labels if label)
    always_named = names_every_entry(labels)
    names = {
        name_key(line.label)
        for line in filter(lambda line: line.label, openers)
        if always_named
        or line.bracketed
        or uses[name_key(line.label)] > 1
        or looks_like_a_name(line.label)
        or (" " not in line.label and line.label.isascii())
    }
    # Plain subtitles have the odd colon too. Those with names start with one, or have them throughout.
    named = [name_key(label) in names for label in labels]
    recurring = [key for key in names if uses[key] > 1]
    if not (any(named[:1]) or sum(named) >= len(named) / 2 or len(recurring) > 1):
        return [[("", " ".join(line.whole for line in lines))] for lines in cues]
    all_labelled = all(labels)
    return [_voices(path, lines, names, all_labelled) for lines in cues]


def _voices(path: str | os.PathLike[str], lines: list[Line], names: set[str], all_labelled: bool) -> Voices:
    voices: list[tuple[str, list[str]]] = [("", [])]
    for before, line in zip([None, *lines], lines, strict=False):
        with at(path, line.number):
            if line.label and (name_key(line.label) in names or _is_new_name(line, before, all_labelled)):
                voices.append((line.label, [line.text]))
            elif line.marked:
                voices.append((NOBODY, [line.whole]))
            else:
                voices[-1][1].append(line.whole)
    return [(name, " ".join(texts)) for name, texts in voices]


def _is_new_name(line: Line, before: Line | None, all_labelled: bool) -> bool:
    """For a label that the rest of the file doesn't show to be a name. `before` is the line above it in its cue."""
    if before is None:
        if not all_labelled:
            return False
    elif not (line.bracketed or looks_like_a_name(line.label)):
        return False
    elif line.bracketed or line.marked or before.whole.endswith(tuple(".?!…。？！")):
        return True
    raise ValueError(
        f"{line.label!r} may be a speaker or part of a sentence; "
        f"write [{line.label}]: for a speaker, or else put the speaker's name before it"
    )
