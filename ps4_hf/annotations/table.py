"""A CSV or TSV file with the columns speaker, start, end and, if there is a transcript, text."""

import os
from collections.abc import Iterator

from ..tables import read_table
from ..timeline import Turn
from .entries import at, entry, seconds

SPELLINGS = {
    "speaker": ("speaker_id", "speaker_name", "speaker_label", "spk"),
    "start": ("start_time", "starttime", "start_s", "start_sec", "start_seconds", "begin", "begin_time", "onset"),
    "end": ("end_time", "endtime", "end_s", "end_sec", "end_seconds", "stop", "stop_time"),
    "text": ("transcript", "transcription", "words", "word", "utterance"),
    "recording": ("recording_id", "session_id", "session", "file", "filename"),
}
ALIASES = {spelling: name for name, spellings in SPELLINGS.items() for spelling in spellings}


def read_turn_table(path: str | os.PathLike[str]) -> Iterator[Turn]:
    for line, row in read_table(path, ("speaker", "start", "end"), ALIASES):
        with at(path, line):
            start, end = seconds(row["start"]), seconds(row["end"])
            yield entry(start, end, row["speaker"], row.get("text"), row.get("recording") or None)
