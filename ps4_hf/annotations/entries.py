"""What every format's reader shares."""

import os
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager

from .timeline import Turn, parse_time

NOBODY = ("", "<na>")


@contextmanager
def at(path: str | os.PathLike[str], number: int, unit: str = "line") -> Iterator[None]:
    """Say where a `ValueError` arose."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}, {unit} {number}: {error}") from error


def seconds(text: str) -> float:
    """A time in a file. Aligners put a first turn slightly before zero."""
    return -parse_time(text[1:]) if text.startswith("-") and text[1:2].isdigit() else parse_time(text)


def folded(name: str) -> str:
    """A recording's name, in the form in which a file's name and an annotation's spelling of it agree."""
    return unicodedata.normalize("NFC", name).casefold()


def entry(start: float, end: float, speaker: str, text: str | None = None, recording: str | None = None) -> Turn:
    if end < start:
        raise ValueError(f"the turn ends at {end:g} s, before it starts at {start:g} s")
    speaker = " ".join(unicodedata.normalize("NFC", speaker).split())  # macOS may store é as two characters
    text = None if text is None else " ".join(text.split())
    return Turn(max(0.0, start), max(0.0, end), "" if speaker.lower() in NOBODY else speaker, text, recording)
