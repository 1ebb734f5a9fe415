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
class Plan:
    jobs: list[Job]
    left_out: list[audio.LeftOut]  # of the folders: what might have been a recording, and why it isn't taken
    earlier_outputs: list[audio.LeftOut]  # likewise, but many after a rerun
    others: int  # their files of text, pictures and the like


def plan(inputs: Sequence[Path], output: Path | None, one_voice: bool) -> Plan:
    """A job for each file, and for each recording in a folder or below it."""
    if output == Path("-"):
        raise ValueError("-o -: the voice can't be written to standard output; name a file or a folder")
    found: dict[Path, Path] = {}
    left_out, earlier, others = [], [], 0
    for given in dict.fromkeys(inputs):
        listing = audio.scan(given) if given.is_dir() else audio.Listing([given])
        outputs = _earlier_outputs(listing.recordings, given, output) if given.is_dir() else {}
        paths = [path for path in listing.recordings if path not in outputs]
        skipped = [audio.LeftOut(*pair) for pair in outputs.items()]
        if not paths:
            raise ValueError(f"{given}: there are no recordings in this folder{_example(listing.left_out + skipped)}")
        found |= {Path(os.path.abspath(path)): path for path in paths}
        left_out += listing.left_out
        earlier += skipped
        others += listing.others

    def not_taken(skipped: list[audio.LeftOut]) -> list[audio.LeftOut]:
        """A file that was also named is a job."""
        return [one for one in dict.fromkeys(skipped) if Path(os.path.abspath(one.path)) not in found]

    return Plan(_jobs(found, inputs, output, one_voice), not_taken(left_out), not_taken(earlier), others)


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
        name = absolute.stem if stems[str(absolute.with_suffix("")).casefold()] == 1 else absolute.name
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
