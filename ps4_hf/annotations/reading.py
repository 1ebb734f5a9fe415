"""Choose the reader for an annotation file."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from ..io.tables import MAX_BYTES
from .audacity import read_labels
from .elan import read_eaf
from .entries import in_order
from .nist import read_rttm, read_stm
from .segments import read_segments
from .subtitles import read_subtitles
from .table import read_turn_table
from .textgrid import read_textgrid
from .timeline import Turn

# Where a recording has several files, the corpus builder takes the first. A new order would change built corpora.
READERS: dict[str, Callable[[str | os.PathLike[str]], Iterable[Turn]]] = {
    ".stm": read_stm,
    ".textgrid": read_textgrid,
    ".csv": read_turn_table,
    ".tsv": read_turn_table,
    ".vtt": read_subtitles,
    ".rttm": read_rttm,
    ".eaf": read_eaf,
    ".json": read_segments,
    ".srt": read_subtitles,
    ".txt": read_labels,
}
SUFFIXES = tuple(READERS)
# Files with these suffixes may hold anything. This is what an annotation among them shows, even a damaged one.
SIGNS = {
    ".json": re.compile(rb'"(?:segments|diarization)"\s*:\s*\[|\[\s*\{(?=[^{}]*"start")[^{}]*"speaker"'),
    ".txt": re.compile(rb"(?:\A\W{0,3}|[\r\n])\d+(?:[.,]\d+)?(?:\t\d+(?:[.,]\d+)?\t|[ \t]+\d+[.,]\d{3,}\s)"),
}


def read_annotation(path: str | os.PathLike[str]) -> list[Turn]:
    """Every entry of an annotation file, in order of time. docs/annotations.md lists the formats.

    An entry that names nobody has the speaker "". Entries of no length are kept. Transcripts keep their tags.

    Raises:
        ValueError: The file is malformed, or names no speaker. The message gives the file and the line.
    """
    reader = READERS.get(Path(path).suffix.lower())
    if reader is None:
        raise ValueError(f"{path}: not an annotation file; its name must end in one of {', '.join(SUFFIXES)}")
    return in_order(reader(path), os.fspath(path))


def is_annotation(path: Path) -> bool:
    """Whether a file that was found in a folder is meant as an annotation, unlike notes.txt or info.json."""
    suffix = path.suffix.lower()
    if suffix not in SIGNS:
        return suffix in READERS
    if not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:  # as bytes, since other files need not be text; UTF-16 has zeros between its letters
        return bool(SIGNS[suffix].search(file.read(MAX_BYTES).replace(b"\0", b"")))
