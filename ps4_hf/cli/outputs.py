"""The files that a command will write for each recording, checked before any model is loaded."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from .. import audio
from ..annotations import read_annotation, turns_of
from ..annotations.timeline import Turn
from ..extraction.enrollment import speakers_named
from ..io.files import check_output
from ..io.names import safe_name
from .jobs import Job

MAX_SPEAKERS = 100  # of one recording at once; each holds its files open, and a window in memory

Files: TypeAlias = dict[str, Path]  # one speaker's, by kind: audio, rest, rttm, srt, txt


@dataclass(frozen=True)
class Task:
    """A recording that can be opened, with outputs that can be written."""

    recording: Path
    seconds: float | None
    turns: list[Turn] | None  # its part of the diarization
    speaker: str | None  # the one who was asked for, as the diarization spells it
    files: dict[str | None, Files]  # by the diarization's speakers, or else under None


@dataclass(frozen=True)
class Wanted:
    """What was asked for, of every recording."""

    diarization: Path | None = None
    speaker: str | None = None
    keep_rate: bool = False
    rest: bool = False
    activity: bool = False
    text: bool = False
    overwrite: bool = False


class Outputs:
    """Turns jobs into tasks. No output replaces an input or another output."""

    def __init__(self, wanted: Wanted, jobs: list[Job], clips: Iterable[Path]) -> None:
        self.wanted, self.turns = wanted, read_annotation(wanted.diarization) if wanted.diarization else []
        self.by_recording: dict[str | None, list[Turn]] = {}
        for turn in self.turns:
            self.by_recording.setdefault(turn.recording, []).append(turn)
        if len(jobs) > 1 and len(self.by_recording) == 1:
            raise ValueError(f"{wanted.diarization}: it describes one recording, but {len(jobs)} were given")
        inputs = [*(job.recording for job in jobs), *clips, *filter(None, [wanted.diarization])]
        self.inputs = set(map(_identity, inputs)) - {None}
        self.taken: set[str] = set()

    def task(self, job: Job) -> Task:
        info = audio.info(job.recording)
        turns, speakers = self._diarization(job.recording)
        files = {name: self._files(job, name) for name in speakers}
        for own in files.values():
            audio.format_for(own["audio"], info.rate if self.wanted.keep_rate else audio.SAMPLE_RATE, info.seconds or 0)
            for path in own.values():
                self._claim(path)
        return Task(job.recording, info.seconds, turns, speakers[0] if self.wanted.speaker else None, files)

    def _diarization(self, recording: Path) -> tuple[list[Turn] | None, list[str | None]]:
        if not (path := self.wanted.diarization):
            return None, [None]
        exact = None not in self.by_recording and self.by_recording.get(recording.stem)  # spares a search of them all
        turns = exact or turns_of(self.turns, recording, path)
        names = speakers_named(turns, self.wanted.speaker, str(path))
        if len(names) > MAX_SPEAKERS:
            raise ValueError(f"{path}: it has {len(names)} speakers, and the limit is {MAX_SPEAKERS}; use --speaker")
        return turns, [*names]

    def _files(self, job: Job, speaker: str | None) -> Files:
        voice = job.output
        if speaker and not job.named:
            voice = voice.with_suffix(f".{safe_name(speaker)}{voice.suffix}")
        suffixes = {
            "audio": voice.suffix,
            "rest": self.wanted.rest and f".rest{voice.suffix}",
            "rttm": self.wanted.activity and ".rttm",
            "srt": self.wanted.text and ".srt",
            "txt": self.wanted.text and ".txt",
        }
        return {kind: voice.with_suffix(suffix) for kind, suffix in suffixes.items() if suffix}

    def _claim(self, path: Path) -> None:
        key = unicodedata.normalize("NFC", str(path.absolute())).casefold()  # as macOS and Windows compare names
        if key in self.taken:
            raise ValueError(f"{path}: two outputs would have this name; rename one recording or speaker")
        if _identity(path) in self.inputs:
            raise ValueError(f"{path}: this is one of the inputs; choose another output with -o")
        check_output(path, self.wanted.overwrite)
        self.taken.add(key)


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:  # whoever opens the path will say why
        return None
    return status.st_dev, status.st_ino
