"""Which recordings a command was given, and where each one's voice goes."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .. import audio

VOICE_MARK = ".voice"  # in the names of outputs that lie beside their recordings


@dataclass(frozen=True)
class Job:
    recording: Path
    output: Path
    named: bool = False  # whether the user named this very file, which then doesn't gain the speaker's name


def plan(inputs: Sequence[Path], output: Path | None, one_voice: bool) -> list[Job]:
    """A job for each file, and for each recording in a folder or below it."""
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
        return [Job(recording, output, named=True) for recording in found.values()]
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
        jobs.append(Job(recording, path))
    return jobs


def _is_output(path: Path, folder: Path, output: Path | None) -> bool:
    """Whether an earlier run wrote this file into the folder that is being read."""
    if output is None:
        return f"{VOICE_MARK}." in path.name
    inside = output.resolve() != folder.resolve() and output.resolve().is_relative_to(folder.resolve())
    return inside and path.resolve().is_relative_to(output.resolve())
