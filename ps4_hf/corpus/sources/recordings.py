"""The one form that every format is read into."""

import os
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

from ...annotations.timeline import Turn
from ...data.layout import RECORDS
from ...io.names import safe_name
from ..text import clean, count_words

Channel: TypeAlias = int | str | None


@dataclass(frozen=True)
class Annotation:
    path: Path
    turns: list[Turn]
    genders: dict[str, str]  # M or F, for the speakers of whom it is known
    languages: dict[str, str] = field(default_factory=dict)  # of the speakers, where Whisper found them
    model_labelled: str = ""  # which labels which models made


@dataclass(frozen=True)
class SourceRecording:
    """A recording in the source of a corpus. Neither its audio nor its annotation has been read yet."""

    name: str
    audio: Path
    channel: int | None  # None averages them
    annotate: Callable[[], Annotation]  # must pickle, as it runs in a worker
    language: str | None = None
    part: str = ""  # of the source's own division, such as train or dev, in lower case

    @property
    def file_name(self) -> str:
        """Its name in the clips' ids and in other file names."""
        return safe_name(self.name, 80)


@dataclass
class Listing:
    """What a source holds."""

    expected: str  # what the format looks like, for when nothing is found
    recordings: list[SourceRecording] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def walk(source: Path) -> Iterator[Path]:
    """Every file in order, through links, but for hidden ones and those of corpora built into the source."""
    seen = set()
    for folder, folders, files in os.walk(source, followlinks=True):
        real = os.path.realpath(folder)
        if RECORDS in folders or real in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        yield from (Path(folder, name) for name in sorted(files) if not name.startswith((".", "~$")))


def channel_number(channel: Channel) -> int | None:
    if isinstance(channel, str):
        raise ValueError(f"the channel is {channel!r}, but in this format it must be a number from 0")
    return channel


def microphone(files: Mapping[str, Path], distant: Sequence[str], channel: Channel) -> Path:
    """Of a recording's files by microphone: the one named, or the one at that place among the `distant` ones."""
    named = {name.casefold(): path for name, path in files.items()}
    if isinstance(channel, str) and channel.casefold() in named:
        return named[channel.casefold()]
    if not isinstance(channel, str) and 0 <= (channel or 0) < len(distant):
        return files[distant[channel or 0]]
    wanted = "distant microphone" if channel is None else f"channel {channel}"
    raise ValueError(f"it has no audio for a {wanted}; choose among {', '.join(sorted(files))}")


def genders(stated: Mapping[str, str | None]) -> dict[str, str]:
    """M and F from whatever a corpus states, such as "female", "F" or "N"."""
    return {speaker: said[0].upper() for speaker, said in sorted(stated.items()) if said and said[0] in "MFmf"}


def genders_in_names(turns: Sequence[Turn]) -> dict[str, str]:
    """From speakers named as in AISHELL-4 (006-M) and AliMeeting (F_SPK0093)."""
    matches = {turn.speaker: re.search(r"^\d+-([MF])$|(?:^|_)([MF])_SPK\d+$", turn.speaker) for turn in turns}
    return genders({speaker: match and (match[1] or match[2]) for speaker, match in matches.items()})


def with_words(turns: Sequence[Turn], words: Sequence[Turn]) -> list[Turn]:
    """Give each turn the timed words of its speaker whose middle it holds, so that it can be cut between them."""
    order = sorted(range(len(turns)), key=lambda index: (turns[index].speaker, turns[index].span))
    keys = [(turns[index].speaker, turns[index].start) for index in order]
    held: dict[int, list[Turn]] = {}
    for word in sorted(words, key=lambda word: word.start):
        middle = (word.start + word.end) / 2
        place = bisect_right(keys, (word.speaker, middle))
        for index in reversed(order[max(0, place - 3) : place]):  # a short turn may lie inside a longer one
            if turns[index].speaker == word.speaker and middle <= turns[index].end:
                held.setdefault(index, []).append(word)
                break
    return [timed(turn, held.get(index, ())) for index, turn in enumerate(turns)]


def timed(turn: Turn, words: Sequence[Turn]) -> Turn:
    """A turn with its words' times, if they account for all its text. Otherwise it stays in one piece."""
    if not words:
        return turn
    spoken = " ".join(word.text or "" for word in words)
    if turn.text and count_words(clean(turn.text)) != count_words(clean(spoken)):
        return turn
    written = (turn.text or "").split()
    if len(written) == len(words):  # aligners drop capitals and punctuation
        words = [replace(word, text=text) for word, text in zip(words, written, strict=True)]
    return replace(turn, text=turn.text or spoken, words=tuple(words))
