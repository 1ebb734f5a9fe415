"""Audacity's exported labels: start, end and label, between tabs. A label is a name, or `Name: text`."""

import os
import re

from ..io.tables import read_text
from .entries import SOUNDS, NoSpeakers, at, continued, entry, seconds
from .names import looks_like_a_name
from .timeline import Turn

NAME_WORDS = 4  # a longer label is text, unless it is capitalised throughout


def read_labels(path: str | os.PathLike[str]) -> list[Turn]:
    entries = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        fields = line.split(maxsplit=2)
        if not fields or fields[0] == "\\":  # such a line holds the frequencies of the label above
            continue
        with at(path, number):
            if len(fields) < 2 or not re.match(r"-?\.?\d", fields[0]):
                raise ValueError("expected start, end and speaker, as in the labels that Audacity exports")
            name, text = _name_and_text("".join(fields[2:]).strip())
            turn = entry(seconds(fields[0]), seconds(fields[1]), name, text)
        if turn.duration:  # a point label is a bookmark
            entries.append((turn, name))
    if not entries:
        raise NoSpeakers(f"{path}: it has no region labels; select each turn, and label it with its speaker")
    return continued(entries)


def _name_and_text(label: str) -> tuple[str, str | None]:
    name, *text = re.split(r":(?:\s|$)|：|\t", label, maxsplit=1)
    is_long = len(name.split()) > NAME_WORDS and not looks_like_a_name(name)
    is_sentence = is_long or re.search(r"(?:\w{3}\.|[?!。？！])$", name)
    if is_sentence or SOUNDS.fullmatch(label):
        return "", label
    return name, text[0] if text else None
