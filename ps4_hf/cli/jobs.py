"""Which recordings a command was given, and where each one's voice goes."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .. import audio

VOICE_MARK = ".voice"  # in the names of outputs that lie beside their recordings
OUTPUT_ENDING = re.compile(rf"(?={re.escape(VOICE_MARK)}(\..+)?\.wav$)")  # a speaker and "rest" may come between


@dataclass(frozen=True)
class Job:
    recording: Path
    output: Path
    named: bool = False  # whether the user named this very file, which then doesn't gain the speaker's name


@dataclass(frozen=True)
class JobList:
    jobs: list[Job]
    left_out: list[audio.LeftOut]  # of the folders: what might have been a recording, and why it isn't taken
    earlier_outputs: list[audio.LeftOut]  # likewise, but many after a rerun


def list_jobs(inputs: Sequence[Path], output: Path | None, one_voice: bool) -> JobList:
    """A job for each file, and for each recording in a folder or below it."""
    found: dict[Path, Path] = {}
    left_out, earlier = [], []
    for given in dict.fromkeys(inputs):
        recordings = [given]
        if given.is_dir():
            listing = audio.scan(given)
            reasons = _earlier_outputs(listing.recordings, given, output)
            recordings = [path for path in listing.recordings if path not in reasons]
            outputs = [audio.LeftOut(path, reason) for path, reason in reasons.items()]
            if not recordings:
                example = _example(listing.left_out + outputs)
                raise ValueError(f"{given}: there are no recordings in this folder{example}")
            left_out += listing.left_out
            earlier += outputs
        found |= {Path(os.path.abspath(path)): path for path in recordings}

    def not_taken(skipped: list[audio.LeftOut]) -> list[audio.LeftOut]:
        """A file that was also named is a job."""
        return [one for one in dict.fromkeys(skipped) if Path(os.path.abspath(one.path)) not in found]

    return JobList(_jobs(found, inputs, output, one_voice), not_taken(left_out), not_taken(earlier))


def _example(left_out: list[audio.LeftOut]) -> str:
    return f" ({left_out[0].path}: {left_out[0].reason})" if left_out else ""


def _jobs(found: dict[Path, Path], inputs: Sequence[Path], output: Path | None, one_voice: bool) -> list[Job]:
    """`found` holds the recordings as they were given, by their absolute paths."""
    if output and output.suffix.lower() in audio.SUFFIXES and not output.is_dir():
        if len(found) > 1 or not one_voice:
            raise ValueError(f"{output}: there will be several outputs, so -o must name a folder")
        return [Job(recording, output, named=True) for recording in found.values()]
    if output and output.exists() and not output.is_dir():
        raise ValueError(f"{output}: -o must name a folder, or an audio file such as voice.wav")
    root = os.path.commonpath([os.path.abspath(path if path.is_dir() else path.parent) for path in inputs])
    stems = Counter(str(path.with_suffix("")).casefold() for path in found)
    jobs = []
    for absolute, recording in found.items():
        shares_its_stem = stems[str(absolute.with_suffix("")).casefold()] > 1  # as a.wav and a.mp3 do
        name = absolute.name if shares_its_stem else absolute.stem
        if output is None:
            path = recording.with_name(f"{name}{VOICE_MARK}.wav")
        else:
            path = output / absolute.parent.relative_to(root) / f"{name}.wav"
        jobs.append(Job(recording, path))
    return jobs


def _earlier_outputs(recordings: list[Path], folder: Path, output: Path | None) -> dict[Path, str]:
    """The files that a run wrote into the folder that is being read, each with the reason to think so."""
    by_name = {(path.parent, name): path for path in recordings for name in (path.stem, path.name)}
    inner = None  # the output folder, if it lies inside
    if output and output.resolve() != folder.resolve() and output.resolve().is_relative_to(folder.resolve()):
        inner = folder / output.resolve().relative_to(folder.resolve())
    reasons = {}
    for path in recordings:
        if inner and path.is_relative_to(inner):
            reasons[path] = "it is where the outputs go"
        for mark in OUTPUT_ENDING.finditer(path.name):
            source = by_name.get((path.parent, path.name[: mark.start()]))
            if source:
                reasons[path] = f"it is named like an output of {source.name}"
    return reasons
