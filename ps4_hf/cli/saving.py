"""A recording's tracks to files. They are written as they are computed, and appear all together or not at all."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from .. import audio
from ..annotations import timeline, write_rttm, write_srt, write_transcript
from ..annotations.timeline import Turn
from ..extraction.tracks import Extraction
from ..io.files import claim, together
from ..io.tables import write_text
from .outputs import TRANSCRIPTS, CheckedJob, Outputs

if TYPE_CHECKING:
    from ..extraction.transcription import Transcriber

Files = Mapping[str, Path]  # by kind


def save(job: CheckedJob, extraction: Extraction, outputs: Outputs, transcriber: "Transcriber | None") -> list[str]:
    """Write a recording's outputs, and return a line about each track."""
    names = extraction.speakers()
    with claim(job.output):
        outputs.reserve(job, names)
        outputs.check_writable(job, names)
        with together(job.output.parent, outputs.overwrite) as folder:
            hidden = {name: _inside(folder, outputs.files(job, name)) for name in names}
            voices = {name: files["audio"] for name, files in hidden.items()}
            extraction.write(voices, {name: files["rest"] for name, files in hidden.items() if "rest" in files})
            turns = {name: [Turn(*span, name) for span in extraction.speech(name)] for name in names}
            for name, files in hidden.items():
                _write_activity(files, turns[name], job.recording)
            shared = _inside(folder, outputs.shared_files(job))
            _write_activity(shared, [turn for own in turns.values() for turn in own], job.recording)
            if transcriber:
                said = transcriber.of_extraction(extraction, voices).turns
                for name, files in hidden.items():
                    _write_text(files, [turn for turn in said if turn.speaker == name], outputs.targets.names_outputs)
                for kind in TRANSCRIPTS:
                    write_transcript(shared[kind], said)
        for path in outputs.superseded(job, names):
            path.unlink(missing_ok=True)
    return [f"{outputs.files(job, name)['audio']}: {summary(job.info, extraction, name)}" for name in names]


def _inside(folder: Path, files: Files) -> Files:
    return {kind: folder / path.name for kind, path in files.items()}


def _write_activity(files: Files, turns: Sequence[Turn], recording: Path) -> None:
    if "rttm" in files:
        name = os.fsencode(recording.stem).decode(errors="replace")  # a file's name need not be text
        write_rttm(files["rttm"], turns, name)


def _write_text(files: Files, turns: Sequence[Turn], with_names: bool) -> None:
    write_srt(files["srt"], turns, speakers=with_names)
    write_text(files["txt"], "".join(f"[{turn.start:.2f}-{turn.end:.2f}] {turn.text}\n" for turn in turns))


def summary(info: audio.Info, extraction: Extraction, name: str) -> str:
    parts = [f"{timeline.length(extraction.speech(name)):.1f} s of speech in {extraction.seconds:.1f} s"]
    muted = timeline.length(extraction.plan.targets[name].muted)
    if muted:
        parts.append(f"muted {muted:.1f} s in which only others talk")
    if info.channels > 1 and extraction.options.channel is None:
        turned = ", an inverted one turned over" if extraction.plan.recording.weights.min() < 0 else ""
        parts.append(f"from {info.channels} channels mixed{turned} (--channel picks one)")
    return "; ".join(parts)


def print_notes(recording: Path, extraction: Extraction) -> None:
    for name in extraction.speakers():
        for note in extraction.notes(name):
            print(f"{recording}: {note}", file=sys.stderr)
