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
EMPTY = ("<NA>", "NA")
NUMBER = re.compile(r"[-+]?[\d.,]+(?:[eE][-+]?\d+)?")
STM_GAP, STM_EXCLUDED = "inter_segment_gap", "ignore_time_segment_in_scoring"


def _lines(path: str | os.PathLike[str]) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(read_text(path).split("\n"), 1):
        fields = line.lstrip("\ufeff").split()  # files that were joined with `cat` keep their marks
        if fields and not fields[0].startswith((";", "#")):
            yield number, fields


def read_rttm(path: str | os.PathLike[str]) -> Iterator[Turn]:
    lines = []
    for number, fields in _lines(path):
        if not OTHER_RTTM_TYPES.fullmatch(fields[0]):
            with at(path, number):
                lines.append((number, *_rttm_fields(fields)))
    # In "Ann 1 <NA>" the 1 is a confidence, but not in "Speaker 1 <NA>" where there is a "Speaker 2".
    numbered = {name[0] for *_, name, _ in lines if len(name) == 2 and name[1].isdigit() and name[1] != "1"}
    for number, recording, (start, duration), name, trailing in lines:
        if name[1:] == ["1"] and trailing == 1 and name[0] not in numbered:
            name = name[:1]
        with at(path, number):
            end = round(seconds(start) + seconds(duration), 6)
            yield entry(seconds(start), end, " ".join(name), recording=recording)


def _rttm_fields(fields: list[str]) -> tuple[str, list[str], list[str], int]:
    """The recording, the two times, the words of the speaker's name, and the number of fields after that name.

    Both names may have been written with their spaces, so the fields are counted from the two <NA> between them.
    """
    shape = "".join(map(_kind, fields))
    times = max(3, shape.find("00--", 3))
    after = fields[times + 4 :]
    if fields[0].upper() != "SPEAKER" or not after or shape[times + 2 : times + 5].startswith(("0", "-a-")):
        raise ValueError("expected SPEAKER recording channel start duration <NA> <NA> speaker <NA> <NA>")
    name = [after[0], *takewhile(lambda field: field.upper() not in EMPTY, after[1:])]
    while len(name) > 1 and re.fullmatch(r"\d*\.\d+", name[-1]):  # confidence and lookahead
        name.pop()
    return " ".join(fields[1 : times - 1]), fields[times : times + 2], name, len(after) - len(name)


def _kind(field: str) -> str:
    """One letter for a field: - if it is empty, 0 for a number, and a for anything else."""
    if field.upper() in EMPTY:
        return "-"
    return "0" if NUMBER.fullmatch(field) else "a"


def read_stm(path: str | os.PathLike[str]) -> Iterator[Turn]:
    lines = list(_lines(path))
    plain = {fields[2] for _, fields in lines if len(fields) >= 5 and not _may_be_shifted(fields)}
    for number, fields in lines:
        with at(path, number):
            if len(fields) < 5:
                raise ValueError("expected recording channel speaker start end text")
            recording, _, speaker, start, end, *words = fields
            if speaker not in plain:
                raise ValueError(
                    f"is the speaker {speaker!r} or '{speaker} {start}'? "
                    f"Write names without spaces, as in {speaker}_{start}, or the start as {start}.0"
                )
            if words and re.fullmatch(r"<[^<>]*,[^<>]*>|<o>|<NA>", words[0], re.IGNORECASE):
                words.pop(0)  # the label field, such as <o,f0,male>
            text = " ".join(words)
            if speaker.lower() != STM_GAP:
                excluded = text.lower() == STM_EXCLUDED
                yield entry(seconds(start), seconds(end), "" if excluded else speaker, text, recording)


def _may_be_shifted(fields: list[str]) -> bool:
    """Whether "Speaker 1 1.5 2.5 hello" reads as well with one more word in the name."""
    times = [field.replace(",", ".") for field in fields[4:6] if re.fullmatch(r"\d+(?:[.,]\d+)?", field)]
    return fields[3].isdigit() and len(times) == 2 and float(times[0]) <= float(times[1])
