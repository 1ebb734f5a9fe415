"""NIST's line formats: RTTM (who spoke when) and STM (with the words)."""

import os
import re
from collections.abc import Iterator
from itertools import takewhile

from ..io.tables import read_text
from .entries import at, entry, seconds
from .timeline import Turn

OTHER_RTTM_TYPES = re.compile(
    "SEGMENT|NOSCORE|NO_RT_METADATA|LEXEME|NON-LEX|NON-SPEECH|FILLER|EDIT|IP|SU|CB|A/P|SPKR-INFO", re.IGNORECASE
)
STM_GAP, STM_EXCLUDED = "inter_segment_gap", "ignore_time_segment_in_scoring"


def _lines(path: str | os.PathLike[str]) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(read_text(path).split("\n"), 1):
        fields = line.lstrip("\ufeff").split()  # files that were joined with `cat` keep their marks
        if fields and not fields[0].startswith((";", "#")):
            yield number, fields


def read_rttm(path: str | os.PathLike[str]) -> Iterator[Turn]:
    for number, fields in _lines(path):
        if OTHER_RTTM_TYPES.fullmatch(fields[0]):
            continue
        with at(path, number):
            if fields[0].upper() != "SPEAKER" or len(fields) < 8:
                raise ValueError("expected SPEAKER recording channel start duration <NA> <NA> speaker <NA> <NA>")
            # A name may have been written with its spaces. Confidence and lookahead follow, and at times a comment.
            name = [fields[7], *takewhile(lambda field: field.upper() not in ("<NA>", "NA"), fields[8:])]
            while len(name) > 1 and re.fullmatch(r"\d*\.\d+", name[-1]):
                name.pop()
            if len(fields) == 10 and name[1:] == ["1"]:  # full confidence
                name = name[:1]
            start = seconds(fields[3])
            yield entry(start, round(start + seconds(fields[4]), 6), " ".join(name), recording=fields[1])


def read_stm(path: str | os.PathLike[str]) -> Iterator[Turn]:
    for number, fields in _lines(path):
        with at(path, number):
            if len(fields) < 5:
                raise ValueError("expected recording channel speaker start end text")
            recording, _, speaker, start, end, *words = fields
            if words and re.fullmatch(r"<[^<>]*,[^<>]*>|<o>|<NA>", words[0], re.IGNORECASE):
                words.pop(0)  # the label field, such as <o,f0,male>
            text = " ".join(words)
            if speaker.lower() != STM_GAP:
                excluded = text.lower() == STM_EXCLUDED
                yield entry(seconds(start), seconds(end), "" if excluded else speaker, text, recording)
