"""Tracks to files, written as they are computed."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from .. import audio
from ..annotations import timeline, write_rttm, write_srt
from ..annotations.timeline import Span, Turn
from ..audio import SAMPLE_RATE
from ..extraction.enrollment import Piece, span_of
from ..extraction.recording import Recording
from ..extraction.targets import Options, Target, find_targets
from ..extraction.tracks import joined_speech, stream_tracks
from ..io.files import atomic
from .outputs import Files, Task

if TYPE_CHECKING:
    from ..extraction.extractor import PS4Extractor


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
    transcriber: Callable[[Path, Sequence[Span], str], list[Turn]] | None = None
    _shared: dict[str, Target] | None = None

    def save(
        self, task: Task, progress: Callable[[float], None], on_error: Callable[[ValueError], None]
    ) -> list[Saved]:
        recording = Recording(task.recording)
        rate = recording.info.rate if self.options.keep_rate else SAMPLE_RATE
        targets = self._targets(recording, task, on_error)
        if not targets:
            return []
        paths = {name: task.files[name if task.turns else None] for name in targets}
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
            self._save_text(own, spans, name, task)
            saved.append(Saved(own["audio"], samples[name] / rate, timeline.length(spans), muted[name]))
        return saved

    def _targets(self, recording: Recording, task: Task, on_error: Callable[[ValueError], None]) -> dict[str, Target]:
        enrollment = self.enrollment or None
        targets = self._shared or find_targets(
            self.model, recording, enrollment, task.turns, task.speaker, self.options, on_error
        )
        if not task.turns and not any(map(span_of, self.enrollment)):  # the same person for every recording
            self._shared = targets
        return targets

    def _save_text(self, paths: Files, speech: Sequence[Span], speaker: str, task: Task) -> None:
        if "rttm" in paths:
            recording = os.fsencode(task.recording.stem).decode(errors="replace")  # a file's name need not be text
            write_rttm(paths["rttm"], [Turn(*span, speaker) for span in speech], recording)
        if self.transcriber:
            turns = self.transcriber(paths["audio"], speech, speaker)
            write_srt(paths["srt"], turns, speakers=task.turns is not None)
            with atomic(paths["txt"]) as partial:
                lines = (f"[{turn.start:.2f}-{turn.end:.2f}] {turn.text}\n" for turn in turns)
                partial.write_text("".join(lines), encoding="utf-8")
