"""A CSV or TSV file with the columns speaker, start, end and, if there is a transcript, text."""

import os
import re

from ..io.tables import read_table
from .entries import at, continued, entry, seconds
from .timeline import Turn

SPELLINGS = {
    "speaker": ("speaker_id", "speaker_name", "speaker_label", "spk"),
    "start": ("start_time", "starttime", "start_s", "start_sec", "start_seconds", "begin", "begin_time", "onset"),
    "end": ("end_time", "endtime", "end_s", "end_sec", "end_seconds", "stop", "stop_time"),
    "text": ("transcript", "transcription", "words", "word", "utterance"),
    "recording": ("recording_id", "session_id", "session", "file", "filename"),
}
ALIASES = {spelling: name for name, spellings in SPELLINGS.items() for spelling in spellings}
DECIMAL_COMMA = re.compile(r"^(0|\d{4,}),|,(\d\d?|\d{4,})$")


def read_turn_table(path: str | os.PathLike[str]) -> list[Turn]:
    table = read_table(path, ("speaker", "start", "end"), ALIASES)
    # On its own, "1,500" is ambiguous. A time such as "0,944" or "12,5" in the same file settles it.
    decimal_comma = any(DECIMAL_COMMA.search(cell) for column in ("start", "end") for cell in table.column(column))
    entries, recording = [], None
    for line, row in table:
        recording = row.get("recording") or recording  # merged cells are saved in their first row
        with at(path, line):
            start, end = (_time(row[column], decimal_comma) for column in ("start", "end"))
            entries.append((entry(start, end, row["speaker"], row.get("text"), recording), row["speaker"]))
    return continued(entries)


def _time(cell: str, decimal_comma: bool) -> float:
    if decimal_comma and "," in cell:
        cell = cell.replace(".", "").replace(",", ".")
    return seconds(cell)
