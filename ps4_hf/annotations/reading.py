"""Choose the reader for an annotation file, and one recording's turns from it."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from .entries import folded
from .nist import read_rttm, read_stm
from .table import read_turn_table
from .textgrid import read_textgrid
from .timeline import Turn
from .webvtt import read_webvtt

# Formats that can hold a transcript come first: where a recording has several files, the first is the most useful.
READERS: dict[str, Callable[[str | os.PathLike[str]], Iterable[Turn]]] = {
    ".stm": read_stm,
    ".textgrid": read_textgrid,
    ".csv": read_turn_table,
    ".tsv": read_turn_table,
    ".vtt": read_webvtt,
    ".rttm": read_rttm,
}
SUFFIXES = tuple(READERS)


class NoSpeakers(ValueError):
    """A file does not say who talks, as plain subtitles don't."""


def read_annotation(path: str | os.PathLike[str]) -> list[Turn]:
    """Every entry of an RTTM, STM, TextGrid, WebVTT, CSV or TSV file, in order of time.

    An entry that names nobody has the speaker "". Entries of no length are kept. Transcripts keep their tags.

    Raises:
        ValueError: The file is malformed, or names no speaker. The message gives the file and the line.
    """
    if (reader := READERS.get(Path(path).suffix.lower())) is None:
        raise ValueError(f"{path}: not an annotation file; its name must end in one of {', '.join(SUFFIXES)}")
    turns = sorted(reader(path), key=lambda turn: (turn.span, turn.speaker, turn.text or ""))
    if not any(turn.speaker for turn in turns):
        raise NoSpeakers(f"{path}: it names no speaker" if turns else f"{path}: there are no speaker turns in it")
    return turns


def turns_of(turns: Sequence[Turn], audio: str | os.PathLike[str], path: str | os.PathLike[str]) -> list[Turn]:
    """The turns that belong to an audio file, where the annotation at `path` may cover several recordings."""
    names = {turn.recording for turn in turns if turn.recording}
    if len(names) <= 1:
        return list(turns)
    stem = folded(Path(audio).stem)
    exact = [name for name in names if stem in (folded(name), folded(Path(name).stem))]
    # Corpora add the microphone to the recording's name, as in EN2002a.Mix-Headset.wav.
    matching = exact or [name for name in names if stem.startswith(tuple(folded(name) + mark for mark in "._-"))]
    if len(matching) != 1:
        listed = ", ".join(sorted(names)[:5]) + ", ..." * (len(names) > 5)
        raise ValueError(f"{path}: it covers {len(names)} recordings ({listed}); name {Path(audio).name} after one")
    return [turn for turn in turns if turn.recording == matching[0]]
