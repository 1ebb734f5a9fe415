"""The files that `ps4 extract` will write for each recording, checked before any model is loaded."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path

from .. import audio
from ..annotations import TurnIndex, speakers_named
from ..annotations.timeline import Turn
from ..extraction.choices import chosen_info
from ..extraction.enrollment import check_span, span_of
from ..extraction.options import Options
from ..io.files import check_output
from ..io.names import safe_name
from .jobs import Job
from .whom import Whom

MAX_SPEAKERS = 100  # of one recording at once; each holds its files open, and a window in memory
TRANSCRIPTS = ("txt", "srt", "json")  # the conversation's formats


@dataclass(frozen=True)
class Task:
    """A recording that can be opened, with outputs that can be written."""

    job: Job
    info: audio.Info
    turns: list[Turn] | None  # its part of the diarization


class Outputs:
    """Names the outputs. None replaces an input or another output."""

    def __init__(
        self, whom: Whom, options: Options, jobs: Sequence[Job], *, activity: bool, text: bool, overwrite: bool
    ) -> None:
        self.whom, self.options = whom, options
        self.activity, self.text, self.overwrite = activity, text, overwrite
        self.index = TurnIndex(whom.diarization) if whom.diarization else None
        if self.index and len(jobs) > 1 and len(self.index.recordings) == 1:
            raise ValueError(f"{whom.diarization}: it describes one recording, but {len(jobs)} were given")
        inputs = [*(job.recording for job in jobs), *whom.clips, *filter(None, [whom.diarization])]
        self._inputs = set(map(_identity, inputs)) - {None}
        self._owners: dict[str, tuple[Job, str | None, str]] = {}

    def task(self, job: Job) -> Task:
        """Check all that can be known of a job from headers and annotations."""
        info = chosen_info(job.recording, self.options, str(job.recording))
        for span in filter(None, map(span_of, self.whom.pieces)):
            check_span(span, str(job.recording), info.seconds)
        task = Task(job, info, self.index.turns(job.recording, info.seconds) if self.index else None)
        self.check(task, self._expected_speakers(task))
        return task

    def files(self, job: Job, speaker: str) -> dict[str, Path]:
        """One speaker's, by kind."""
        voice = job.output
        if self.whom.names_outputs and not job.named:
            voice = voice.with_suffix(f".{safe_name(speaker)}{voice.suffix}")
        suffixes = {"audio": voice.suffix}
        if self.options.rest:
            suffixes["rest"] = f".rest{voice.suffix}"
        if self.activity:
            suffixes["rttm"] = ".rttm"
        if self.text:
            suffixes.update(srt=".srt", txt=".txt")
        return {kind: voice.with_suffix(suffix) for kind, suffix in suffixes.items()}

    def shared_files(self, job: Job) -> dict[str, Path]:
        """Those that cover all of a recording's speakers, by kind."""
        files = {}
        if self.activity and not self.whom.is_one and not self.whom.diarization:
            files["rttm"] = job.output.with_suffix(".rttm")
        if self.text:
            files.update({kind: job.output.with_suffix(f".transcript.{kind}") for kind in TRANSCRIPTS})
        return files

    def superseded(self, job: Job, speakers: Sequence[str]) -> list[Path]:
        """What an earlier run wrote for further speakers that it found. Beside the new tracks, it would mislead."""
        if not (self.overwrite and self.whom.is_everyone):
            return []
        numbered = (f"speaker_{number}" for number in count(len(speakers) + 1))
        earlier = takewhile(lambda name: self.files(job, name)["audio"].is_file(), numbered)
        paths = (path for name in earlier if name not in speakers for path in self.files(job, name).values())
        return [path for path in paths if _identity(path) not in self._inputs]

    def check(self, task: Task, speakers: Sequence[str]) -> None:
        job, info = task.job, task.info
        if len(speakers) > MAX_SPEAKERS:
            origin = self.whom.diarization or job.recording
            raise ValueError(
                f"{origin}: it has {len(speakers)} speakers, and the limit is {MAX_SPEAKERS}; use --speaker"
            )
        rate = info.rate if self.options.keep_rate else audio.SAMPLE_RATE
        for speaker in speakers:
            for kind, path in self.files(job, speaker).items():
                if kind in ("audio", "rest"):
                    audio.format_for(path, rate, info.seconds or 0, info.channels if kind == "rest" else 1)
                self._reserve(path, (job, speaker, kind))
        for kind, path in self.shared_files(job).items():
            self._reserve(path, (job, None, kind))

    def _expected_speakers(self, task: Task) -> list[str]:
        """Of the speakers who are yet to be found, only the first one's name is sure."""
        if task.turns is None:
            return self.whom.names or ["speaker_1"]
        asked = self.whom.names if self.whom.names_outputs and self.whom.names else [None]
        return [name for one in asked for name in speakers_named(task.turns, one, str(self.whom.diarization))]

    def _reserve(self, path: Path, owner: tuple[Job, str | None, str]) -> None:
        key = unicodedata.normalize("NFC", str(path.absolute())).casefold()  # as macOS and Windows compare names
        if self._owners.get(key, owner) != owner:
            raise ValueError(f"{path}: two outputs would have this name; rename one recording or speaker")
        if _identity(path) in self._inputs:
            raise ValueError(f"{path}: this is one of the inputs; choose another output with -o")
        check_output(path, self.overwrite)
        self._owners[key] = owner


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:  # whoever opens the path will say why
        return None
    return status.st_dev, status.st_ino
