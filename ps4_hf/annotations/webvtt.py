"""WebVTT subtitles that name speakers: `<v Ann>text` as Teams writes them, or `Ann: text` as Zoom does."""

import html
import os
import re
from collections.abc import Iterator
from dataclasses import replace

from ..io.tables import read_text
from .entries import at, entry, seconds
from .timeline import Turn

VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s([^<>]*)>", re.IGNORECASE)
PREFIX = re.compile(r"^(?:- ?)?(?:\[([^\]\n]{1,60})\]|([^:：\n]{1,60}))(?::[ \t]|：)", re.MULTILINE)


def read_webvtt(path: str | os.PathLike[str]) -> list[Turn]:
    source = read_text(path)
    if VOICE.search(source):
        return list(_cues(path, source, tagged=True))
    turns = list(_cues(path, source, tagged=False))
    # Plain subtitles have the odd colon too, as in "One thing: we are late".
    named = sum(bool(turn.speaker) for turn in turns) >= len(turns) / 2
    return turns if named else [replace(turn, speaker="") for turn in turns]


def _cues(path: str | os.PathLike[str], source: str, tagged: bool) -> Iterator[Turn]:
    lines = source.split("\n")
    timings = [index for index, line in enumerate(lines) if "-->" in line]
    if not timings and not source.lstrip().upper().startswith("WEBVTT"):
        raise ValueError(f"{path}: not a WebVTT file")
    for index, following in zip(timings, [*timings[1:], len(lines)], strict=False):
        payload = re.split(r"\n\s*\n", "\n" + "\n".join(lines[index + 1 : following]))[0]
        with at(path, index + 1):
            start, end = (seconds("".join(side.split()[:1])) for side in lines[index].split("-->", 1))
            if tagged:
                before, *parts = VOICE.split(payload)
                voices = list(zip(parts[::2], parts[1::2], strict=True))
            else:
                before, *parts = PREFIX.split(re.sub(r"<[^<>]*>", "", payload))
                voices = [(a or b, text) for a, b, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True)]
            for speaker, text in [("", before), *voices]:
                text = html.unescape(re.sub(r"<[^<>]*>", "", text))
                if speaker or text.strip(" \n-"):
                    yield entry(start, end, html.unescape(speaker), text)
