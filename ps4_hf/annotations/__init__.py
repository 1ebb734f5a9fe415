"""Annotation files to speaker turns, and back. Nothing here loads torch or `datasets`."""

from .reading import SUFFIXES, NoSpeakers, read_annotation, turns_of
from .writing import write_rttm, write_srt

__all__ = ["SUFFIXES", "NoSpeakers", "read_annotation", "turns_of", "write_rttm", "write_srt"]
