"""Which recordings a command was given, and where each one's outputs go."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .. import audio
from ..annotations import read_annotation
from ..names import safe_name

VOICE_MARK = ".voice"  # in the names of outputs that lie beside their recordings


@dataclass(frozen=True)
class Job:
    recording: Path
    output: Path
    per_speaker: bool  # whether the speaker's name joins the output's

    def voice_path(self, speaker: str) -> Path:
        return (
            self.output.with_suffix(f".{safe_name(speaker)}{self.output.suffix}") if self.per_speaker else self.output
        )


def plan(inputs: Sequence[Path], output: Path | None, per_speaker: bool, one_voice: bool) -> list[Job]:
    """A job for each file, and for each recording in a folder or below it. No two jobs share an output."""
    into_file = output is not None and output.suffix.lower() in audio.SUFFIXES and not output.is_dir()
    found: dict[Path, Path] = {}
    for given in inputs:
        paths = (
            [path for path in audio.find(given) if not _is_output(path, given, output)] if given.is_dir() else [given]
        )
        if not paths:
            raise ValueError(f"{given}: there are no recordings in this folder")
        found |= {Path(os.path.abspath(path)): path for path in paths}
    if output and into_file:
        if len(found) > 1 or not one_voice:
            raise ValueError(f"{output}: there will be several outputs, so -o must name a folder")
        return [Job(recording, output, per_speaker=False) for recording in found.values()]
    if output and output.exists() and not output.is_dir():
        raise ValueError(f"{output}: -o must name a folder, or an audio file such as voice.wav")
    root = os.path.commonpath([os.path.abspath(path if path.is_dir() else path.parent) for path in inputs])
    stems = Counter(str(path.with_suffix("")).casefold() for path in found)
    jobs = []
    for absolute, recording in found.items():
        name = absolute.stem if stems[str(absolute.with_suffix("")).casefold()] == 1 else absolute.name
        if output is None:
            path = recording.with_name(f"{name}{VOICE_MARK}.wav")
        else:
            path = output / absolute.parent.relative_to(root) / f"{name}.wav"
        jobs.append(Job(recording, path, per_speaker))
    if clashes := [path for path, count in Counter(str(job.output).casefold() for job in jobs).items() if count > 1]:
        raise ValueError(f"{clashes[0]}: two recordings would be written there; rename one")
    return jobs


def check_diarization(path: Path, jobs: Sequence[Job]) -> None:
    """Refuse to apply one recording's turns to several."""
    recordings = {turn.recording for turn in read_annotation(path)}
    if len(jobs) > 1 and len(recordings) == 1:
        raise ValueError(f"{path}: it describes one recording, but {len(jobs)} were given")


def _is_output(path: Path, folder: Path, output: Path | None) -> bool:
    """Whether an earlier run wrote this file into the folder that is being read."""
    if output is None:
        return f"{VOICE_MARK}." in path.name
    inside = output.resolve() != folder.resolve() and output.resolve().is_relative_to(folder.resolve())
    return inside and path.resolve().is_relative_to(output.resolve())
