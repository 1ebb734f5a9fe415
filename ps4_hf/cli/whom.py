"""Whom `ps4 extract` was asked for: its --enroll, --rttm, --speaker and --speakers."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from .. import audio
from ..annotations import name_key
from ..extraction.enrollment import ENROLLED, read_enrollment, span_of
from .startup import as_meant

NAMED = re.compile(r"([^=/\\]*)=(.*)", re.DOTALL)


class Whom:
    def __init__(self, enroll: Sequence[str], diarization: Path | None, speaker: str | None, count: int | None) -> None:
        self.diarization, self.speaker, self.count = diarization, speaker, count
        self.people = _by_name(enroll)
        self.unnamed = self.people.pop(None, [])
        self.pieces = [*self.unnamed, *(piece for own in self.people.values() for piece in own)]
        self.clips = [Path(piece) for piece in self.pieces if not span_of(piece)]
        if self.unnamed and self.people:
            raise ValueError(f"--enroll {self.unnamed[0]}: name this one too, as in --enroll NAME={self.unnamed[0]}")
        if self.people and speaker:
            raise ValueError("the enrollments have names already, so leave --speaker out")
        if diarization and self.unnamed and not speaker:
            raise ValueError(f"{diarization}: with --enroll too, say whose it is: --speaker NAME")
        if count is not None and diarization:
            raise ValueError(f"{diarization}: it says who talks, so leave --speakers out")
        if count is not None and self.unnamed:
            raise ValueError("--speakers gives everyone a track, so name the enrolled person: --enroll NAME=...")

    @property
    def enrollment(self) -> list[str] | dict[str, list[str]] | None:
        """As the library takes it."""
        return self.unnamed or {str(name): own for name, own in self.people.items()} or None

    @property
    def names(self) -> list[str]:
        """Those that were asked for. With none, everyone is."""
        if self.speaker or self.unnamed:
            return [self.speaker or ENROLLED]
        return [str(name) for name in self.people]

    @property
    def is_everyone(self) -> bool:
        """Whether all the speakers that are found get a track."""
        return not self.diarization and not self.speaker and (not self.names or self.count is not None)

    @property
    def is_one(self) -> bool:
        return len(self.names) == 1 and not self.is_everyone

    @property
    def names_outputs(self) -> bool:
        return bool(self.speaker) or not self.unnamed

    def check_clips(self) -> None:
        """Refuse a bad clip once, and not for every recording."""
        for clip in self.clips:
            audio.info(clip)
        for own in filter(None, [self.unnamed, *self.people.values()]):
            if not any(map(span_of, own)):
                read_enrollment(own)


def _by_name(enroll: Sequence[str]) -> dict[str | None, list[str]]:
    """A file whose own name holds "=" is still that file. "Ann" and "ann" are one person."""
    people: dict[str | None, list[str]] = {}
    spellings: dict[str, str] = {}
    for text in enroll:
        named = None if os.path.exists(text) else NAMED.fullmatch(text)
        if not named:
            people.setdefault(None, []).append(text)
            continue
        name, piece = named[1].strip(), as_meant(named[2].strip())
        if not name or not piece:
            raise ValueError(
                f"--enroll {text}: write a name and a clip or a time, as in ann=ann.wav or bob=12:03-12:15"
            )
        people.setdefault(spellings.setdefault(name_key(name), name), []).append(piece)
    return people
