"""Annotation files to speaker turns, and back. Nothing here loads torch or `datasets`."""

from .diarization import Diarization, TurnIndex, recording_turns
from .entries import NoSpeakers
from .names import name_key, speakers_named
from .reading import SUFFIXES, read_annotation
from .writing import write_rttm, write_srt, write_transcript

__all__ = [
    "SUFFIXES",
    "Diarization",
    "NoSpeakers",
    "TurnIndex",
    "name_key",
    "read_annotation",
    "recording_turns",
    "speakers_named",
    "write_rttm",
    "write_srt",
    "write_transcript",
]
