"""Tracks to files, written as they are computed."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from .. import audio, timeline
from ..annotations import write_rttm, write_srt
from ..audio import SAMPLE_RATE
from ..files import atomic
from ..timeline import Span, Turn
from .enrollment import Piece, span_of
from .jobs import Job
from .recording import Recording
from .targets import Options, Target, find_targets
from .tracks import joined_speech, stream_tracks

if TYPE_CHECKING:
    from ..model.extractor import PS4Extractor


@dataclass(frozen=True)
class Saved:
    path: Path
    seconds: float
    speech_seconds: float
    muted_seconds: float


@dataclass
class Saver:
    """Everything that a command's recordings have in common."""

    model: "PS4Extractor"
    options: Options
    enrollment: Sequence[Piece] = ()
    diarization: Path | None = None
    speaker: str | None = None
    activity: bool = False
    transcriber: Callable[[Path, Sequence[Span], str], list[Turn]] | None = None
    overwrite: bool = False
    inputs: Sequence[Path] = ()  # never overwritten
    _shared: dict[str, Target] | None = None

    def save(self, job: Job, progress: Callable[[float], None], on_error: Callable[[ValueError], None]) -> list[Saved]:
        recording = Recording(job.recording)
        rate = recording.info.rate if self.options.keep_rate else SAMPLE_RATE
        targets = self._targets(recording, on_error)
        if not targets:
            return []
        paths = {name: self._paths(job.voice_path(name)) for name in targets}
        self._check([path for own in paths.values() for path in own.values()])
        speech: dict[str, list[Span]] = {name: [] for name in targets}
        muted, samples = dict.fromkeys(targets, 0.0), dict.fromkeys(targets, 0)
        with ExitStack() as stack:
            writers = {
                (name, kind): stack.enter_context(audio.writer(own[kind], rate))
                for name, own in paths.items()
                for kind in own.keys() & {"audio", "rest"}
            }
            for stretch in stream_tracks(recording, targets, self.options, progress):
                for (name, kind), append in writers.items():
                    append(getattr(stretch[name], kind))
                for name, track in stretch.items():
                    samples[name] += len(track.audio)
                    speech[name] += track.speech
                    muted[name] += timeline.length(track.muted)
        saved = []
        for name, own in paths.items():
            spans = joined_speech(speech[name])
            self._save_text(own, spans, name, job.recording.stem)
            saved.append(Saved(own["audio"], samples[name] / rate, timeline.length(spans), muted[name]))
        return saved

    def _targets(self, recording: Recording, on_error: Callable[[ValueError], None]) -> dict[str, Target]:
        enrollment = self.enrollment or None
        targets = self._shared or find_targets(
            self.model, recording, enrollment, self.diarization, self.speaker, self.options, on_error
        )
        if not self.diarization and not any(map(span_of, self.enrollment)):  # the same person for every recording
            self._shared = targets
        return targets

    def _paths(self, voice: Path) -> Mapping[str, Path]:
        suffixes = {
            "audio": voice.suffix,
            "rest": self.options.rest and f".rest{voice.suffix}",
            "rttm": self.activity and ".rttm",
            "srt": self.transcriber and ".srt",
            "txt": self.transcriber and ".txt",
        }
        return {kind: voice.with_suffix(suffix) for kind, suffix in suffixes.items() if suffix}

    @cached_property
    def _protected(self) -> set[tuple[int, int]]:
        return {_identity(path) for path in self.inputs if path.exists()}

    def _check(self, paths: Sequence[Path]) -> None:
        for path in paths:
            if paths.count(path) > 1:
                raise ValueError(f"{path}: two speakers' outputs would have this name; rename one speaker")
            if path.exists() and _identity(path) in self._protected:
                raise ValueError(f"{path}: this is one of the inputs; choose another output with -o")
            if path.exists() and not self.overwrite:
                raise FileExistsError(f"{path}: it exists already; pass --overwrite to replace it")

    def _save_text(self, paths: Mapping[str, Path], speech: Sequence[Span], speaker: str, recording: str) -> None:
        if self.activity:
            write_rttm(paths["rttm"], [Turn(*span, speaker) for span in speech], recording)
        if self.transcriber:
            turns = self.transcriber(paths["audio"], speech, speaker)
            write_srt(paths["srt"], turns, speakers=self.diarization is not None)
            with atomic(paths["txt"]) as partial:
                lines = (f"[{turn.start:.2f}-{turn.end:.2f}] {turn.text}\n" for turn in turns)
                partial.write_text("".join(lines), encoding="utf-8")


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
