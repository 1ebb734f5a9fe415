"""The files that `ps4 extract` will write for each recording, checked before any model is loaded."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from .. import audio
from ..annotations import speakers_named
from ..annotations.timeline import Turn
from ..extraction.options import Options
from ..io.files import check_output
from ..io.names import file_key, safe_name
from .jobs import Job
from .targets import Targets

MAX_SPEAKERS = 100  # of one recording at once; each holds its files open, and a window in memory
TRANSCRIPTS = ("txt", "srt", "json")  # the conversation's formats


@dataclass(frozen=True)
class CheckedJob(Job):
    """A recording that can be opened, with what is known of it before a model is loaded."""

    info: audio.Info = field(kw_only=True)
    turns: list[Turn] | None = field(kw_only=True)  # its part of the diarization


class Outputs:
    """Names the outputs. None replaces an input or another output."""

    def __init__(
        self, targets: Targets, options: Options, jobs: Sequence[Job], *, activity: bool, text: bool, overwrite: bool
    ) -> None:
        self.targets, self.options = targets, options
        self.activity, self.text, self.overwrite = activity, text, overwrite
        if targets.index and len(jobs) > 1 and len(targets.index.recordings) == 1:
            raise ValueError(f"{targets.diarization}: it describes one recording, but {len(jobs)} were given")
        inputs = [*(job.recording for job in jobs), *targets.clips, *filter(None, [targets.diarization])]
        self._inputs = set(map(_identity, inputs)) - {None}
        self._owners: dict[str, tuple[Path, str | None, str]] = {}  # a file's recording, speaker and kind

    def check_job(self, job: Job) -> CheckedJob:
        """Check all that headers and annotations can tell, and reserve the outputs' names."""
        info, turns = self.targets.check_recording(job.recording, self.options)
        checked = CheckedJob(job.recording, job.output, job.named, info=info, turns=turns)
        self.reserve(checked, self.expected_speakers(checked))
        return checked

    def expected_speakers(self, job: CheckedJob) -> list[str]:
        """Of the speakers who are yet to be found, only the first one's name is sure."""
        targets = self.targets
        if job.turns is None:
            return targets.names or ["speaker_1"]
        asked = targets.names if targets.names_outputs and targets.names else [None]
        return [name for one in asked for name in speakers_named(job.turns, one, str(targets.diarization))]

    def is_finished(self, job: CheckedJob) -> bool:
        """Whether all of a job's outputs are there, and are to be kept."""
        paths = self._all_files(job, self.expected_speakers(job))
        return not self.overwrite and all(path.is_file() for path in paths)

    def check_writable(self, job: Job, speakers: Sequence[str]) -> None:
        for path in self._all_files(job, speakers):
            check_output(path, self.overwrite)

    def files(self, job: Job, speaker: str) -> dict[str, Path]:
        """One speaker's, by kind."""
        voice = job.output
        if self.targets.names_outputs and not job.named:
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
        if self.activity and not self.targets.is_one and not self.targets.diarization:
            files["rttm"] = job.output.with_suffix(".rttm")
        if self.text:
            files.update({kind: job.output.with_suffix(f".transcript.{kind}") for kind in TRANSCRIPTS})
        return files

    def superseded(self, job: Job, speakers: Sequence[str]) -> list[Path]:
        """What an earlier run wrote for further speakers that it found. Beside the new tracks, it would mislead."""
        if not (self.overwrite and self.targets.is_everyone):
            return []
        paths: list[Path] = []
        for number in count(len(speakers) + 1):
            name = f"speaker_{number}"
            files = self.files(job, name)
            if not files["audio"].is_file():
                break
            if name not in speakers:
                paths += files.values()
        return [path for path in paths if _identity(path) not in self._inputs]

    def reserve(self, job: CheckedJob, speakers: Sequence[str]) -> None:
        """Claim these speakers' file names for a job, if their formats can hold its audio."""
        if len(speakers) > MAX_SPEAKERS:
            origin = self.targets.diarization or job.recording
            raise ValueError(
                f"{origin}: it has {len(speakers)} speakers, and the limit is {MAX_SPEAKERS}; use --speaker"
            )
        rate = job.info.rate if self.options.keep_rate else audio.SAMPLE_RATE
        for speaker in speakers:
            for kind, path in self.files(job, speaker).items():
                if kind in ("audio", "rest"):
                    channels = job.info.channels if kind == "rest" else 1
                    audio.format_for(path, rate, job.info.seconds or 0, channels)
                self._reserve_name(path, (job.recording, speaker, kind))
        for kind, path in self.shared_files(job).items():
            self._reserve_name(path, (job.recording, None, kind))

    def _all_files(self, job: Job, speakers: Sequence[str]) -> list[Path]:
        own = [path for speaker in speakers for path in self.files(job, speaker).values()]
        return [*own, *self.shared_files(job).values()]

    def _reserve_name(self, path: Path, owner: tuple[Path, str | None, str]) -> None:
        key = file_key(str(path.absolute()))
        if self._owners.get(key, owner) != owner:
            raise ValueError(f"{path}: two outputs would have this name; rename one recording or speaker")
        if _identity(path) in self._inputs:
            raise ValueError(f"{path}: this is one of the inputs; choose another output with -o")
        self._owners[key] = owner


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:  # whoever opens the path will say why
        return None
    return status.st_dev, status.st_ino
