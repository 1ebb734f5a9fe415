"""The target speakers of `ps4 extract`: its --enroll, --rttm, --speaker and --speakers."""

import os
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from .. import audio
from ..annotations import TurnIndex, name_key
from ..annotations.timeline import Turn
from ..extraction.choices import chosen_info
from ..extraction.enrollment import ENROLLED, check_enrollment, check_span, span_of
from ..extraction.options import Options
from .startup import expand_path

NAMED = re.compile(r"([^=/\\]*)=(.*)", re.DOTALL)


class Targets:
    """Whom to extract from every recording. Options that contradict each other are refused.

    Attributes:
        people, unnamed: The enrollments that were given a name, by name, and those that were not.
        pieces: All of those: files and spans.
        clips: The files among them.
    """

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
        """Whether an output's name holds its speaker's."""
        return bool(self.speaker) or not self.unnamed

    @cached_property
    def index(self) -> TurnIndex | None:
        return TurnIndex(self.diarization) if self.diarization else None

    def check_clips(self) -> None:
        """Refuse a bad clip once, and not for every recording."""
        for own in filter(None, [self.unnamed, *self.people.values()]):
            check_enrollment(own)

    def check_recording(self, recording: Path, options: Options) -> tuple[audio.Info, list[Turn] | None]:
        """A recording's header and its part of the diarization. Spans and turns that don't fit it are refused.

        The library makes the same calls, but only once a model has been downloaded and loaded.
        """
        info = chosen_info(recording, options, str(recording))
        for span in filter(None, map(span_of, self.pieces)):
            check_span(span, str(recording), info.seconds)
        turns = self.index.turns(recording, info.seconds) if self.index else None
        return info, turns


def _by_name(enroll: Sequence[str]) -> dict[str | None, list[str]]:
    """A file whose own name holds "=" is still that file. "Ann" and "ann" are one person."""
    people: dict[str | None, list[str]] = {}
    spellings: dict[str, str] = {}
    for text in enroll:
        named = None if os.path.exists(text) else NAMED.fullmatch(text)
        if not named:
            people.setdefault(None, []).append(text)
            continue
        name, piece = named[1].strip(), expand_path(named[2].strip())
        if not name or not piece:
            raise ValueError(
                f"--enroll {text}: write a name and a clip or a time, as in ann=ann.wav or bob=12:03-12:15"
            )
        people.setdefault(spellings.setdefault(name_key(name), name), []).append(piece)
    return people
