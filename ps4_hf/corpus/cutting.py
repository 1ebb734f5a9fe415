"""One recording's work: tidy its annotation, cut its clips, and keep a record from which a later run carries on."""

import hashlib
import json
import os
import re
import shutil
import statistics
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from .. import audio
from ..annotations import timeline
from ..annotations.names import name_key
from ..annotations.timeline import Span, Turn
from ..data import layout
from ..data.layout import RECORDS
from ..io.files import atomic
from ..io.names import safe_name
from . import planning, text
from .rules import Rules
from .sources import Annotation, SourceRecording
from .tidy import TidyAnnotation, tidy

PEAK = 0.95  # of every clip, as in the release
SEEKABLE = (".wav", ".flac", ".aif", ".aiff")  # other formats are decoded once, as each span would start over
FINGERPRINT_VERSION = "0.1.0"  # not the package's: with another, no subset can be resumed or added to
REVISION = 2  # of a record. The first took any text in brackets for a tag, and unified fewer spellings of a name

Record: TypeAlias = dict[str, Any]  # all that the tables need of one recording; `_Cutter.cut` lists the keys


@dataclass(frozen=True)
class Build:
    """What the recordings of one subset share."""

    subset: str
    language: str | None
    rules: Rules
    work: Path  # for work in progress, which outlives an interruption
    folder: Path  # the subset's, which an earlier build may have filled


@dataclass(frozen=True)
class Cut:
    """A recording that is done."""

    record: Record
    record_file: Path
    clips: Path  # the folder to which the record's files are relative


def run(build: Build, recording: SourceRecording) -> Cut:
    """Cut a recording, unless this build or an earlier one has done so already."""
    annotation = recording.annotate()
    fingerprint = _fingerprint(build, recording, annotation)
    record_path = f"{RECORDS}/{recording.file_name}.json"
    folder = build.work / "recordings" / recording.file_name
    places = [(folder, folder), (build.folder, build.folder), (build.folder, build.folder / layout.HELD_OUT)]
    for records, clips in places:
        record = _still_valid(records / record_path, fingerprint, recording.audio, clips)
        if record is not None and not _is_outdated(record, annotation):
            return Cut(record, records / record_path, clips)
    shutil.rmtree(folder, ignore_errors=True)
    with atomic(folder) as partial:
        (partial / RECORDS).mkdir(parents=True)
        facts = _Cutter(build, recording, partial).cut(annotation)
        serialized = json.dumps({"fingerprint": fingerprint, "revision": REVISION, **facts})
        (partial / record_path).write_text(serialized, encoding="utf-8")
    return Cut(json.loads(serialized), folder / record_path, folder)


def _fingerprint(build: Build, recording: SourceRecording, annotation: Annotation) -> str:
    """A hash of all that the clips and rows depend on. The audio is sampled; `_still_valid` notices edits in between.

    Built corpora store it, so the `repr` of `Rules` and of `Turn` must stay as they are.
    """
    turns = [(turn, turn.words) for turn in annotation.turns]
    settings = FINGERPRINT_VERSION, build.subset, build.language, build.rules, recording.language, recording.channel
    size = recording.audio.stat().st_size
    digest = hashlib.sha256(repr((settings, turns, annotation.genders, size)).encode())
    if annotation.model_labelled:
        digest.update(repr((annotation.model_labelled, sorted(annotation.languages.items()))).encode())
    with recording.audio.open("rb") as file:
        for index in range(16):
            file.seek(index * size // 16)
            digest.update(file.read(4096))
    return digest.hexdigest()


def _still_valid(path: Path, fingerprint: str, source: Path, clips: Path) -> Record | None:
    if not path.is_file() or path.stat().st_mtime_ns < max(source.stat().st_mtime_ns, source.stat().st_ctime_ns):
        return None
    record = json.loads(path.read_text(encoding="utf-8"))
    if record["fingerprint"] != fingerprint:
        return None
    for file, size in record["files"].items():
        if not (clips / file).is_file() or (clips / file).stat().st_size != size:
            return None
    return record


def _is_outdated(record: Record, annotation: Annotation) -> bool:
    """Whether the record is of an earlier revision, which may have given this annotation other rows."""
    if record.get("revision") == REVISION:
        return False
    names = {turn.speaker for turn in annotation.turns}
    untagged = (text.TAG.sub("", turn.text or "") for turn in annotation.turns)
    return len(set(map(name_key, names))) < len(names) or any(re.search(r"[<\[{]", words) for words in untagged)


class _Cutter:
    def __init__(self, build: Build, recording: SourceRecording, folder: Path) -> None:
        self.build, self.rules, self.recording, self.folder = build, build.rules, recording, folder
        self.source, self.channel = recording.audio, recording.channel
        self.counts: Counter[str] = Counter()
        self.files: dict[str, int] = {}

    def cut(self, annotation: Annotation) -> Record:
        decoded = self.folder / "decoded.wav"
        repairs: Counter[str] = Counter()
        if self.source.suffix.lower() not in SEEKABLE:
            with audio.writer(decoded) as append:
                for block in audio.stream(self.source, channel=self.channel):
                    append(block)
            self.source, self.channel = decoded, None
        seconds = audio.duration(self.source)
        audio.read(self.source, end=0.1, channel=self.channel)  # a wrong channel is an error even with nothing to cut
        try:
            tidied = tidy(annotation.turns, seconds, self.rules, repairs, self.recording.audio.name)
            language = self.build.language or self._language(annotation, tidied)
        except ValueError as error:
            raise ValueError(f"{annotation.path}: {error}") from error

        enrollments = {
            speaker: self._audible(candidates)
            for speaker, candidates in planning.enrollment_candidates(tidied, self.rules).items()
        }
        enrolled = {speaker for speaker, turns in enrollments.items() if turns}
        self.counts["speakers without an enrollment"] += len(enrollments) - len(enrolled)
        planned = planning.mixtures(tidied.turns, enrolled, self.rules, self.counts)
        written = [self._mixture(mixture, enrollments) for mixture in planned]
        decoded.unlink(missing_ok=True)
        return {
            "name": self.recording.file_name,
            "seconds": round(seconds, 2),
            "overlap_seconds": round(timeline.length(timeline.overlap(tidied.turns)), 2),
            "language": language,
            "languages": annotation.languages,
            "model_labelled": annotation.model_labelled,
            "genders": annotation.genders,
            "mixtures": [mixture for mixture in written if mixture],
            "files": self.files,
            "repairs": repairs,
            "counts": {what: count for what, count in self.counts.items() if count},
        }

    def _language(self, annotation: Annotation, tidied: TidyAnnotation) -> str:
        if annotation.languages:
            return statistics.mode(sorted(annotation.languages.values()))
        if self.recording.language:
            return text.checked_language(self.recording.language)
        return text.guess_language(piece.text or "" for turn in tidied.turns for piece in turn.words)

    def _audible(self, candidates: list[Turn]) -> list[Turn]:
        kept: list[Turn] = []
        for turn in candidates:
            if len(kept) == self.rules.enrollments:
                self.counts["enrollments beyond a speaker's limit, removed"] += 1
            elif self._clip(turn.span) is None:
                self.counts["silent enrollments, removed"] += 1
            else:
                kept.append(turn)
        return sorted(kept)

    def _mixture(self, mixture: planning.Mixture, enrollments: dict[str, list[Turn]]) -> Record | None:
        """Write a mixture and its targets' enrollments, so that no clip is written that no row uses."""
        subset, name = self.build.subset, self.recording.file_name
        start, end = mixture.start, mixture.end
        pairs = []
        for speaker in mixture.targets:
            for turn in enrollments[speaker]:
                if turn.start < end and turn.end > start:
                    self.counts["pairs whose enrollment lies in the mixture, removed"] += 1
                else:
                    pairs.append(turn)
        if not pairs:
            self.counts["mixtures without a target, removed"] += 1
            return None
        utterance = layout.mixture_id(subset, name, start, end)
        if not self._write(layout.audio_file(layout.MIXTURES, utterance), (start, end)):
            self.counts["silent mixtures, removed"] += 1
            return None
        paired = []
        for turn in pairs:
            enrollment = layout.enrollment_id(subset, name, safe_name(turn.speaker, 60), *turn.span)
            self._write(layout.audio_file(layout.ENROLLMENTS, enrollment), turn.span)
            paired.append([enrollment, turn.speaker, *turn.span, turn.text])
        return {"id": utterance, **asdict(mixture), "enrollments": paired}

    def _clip(self, span: Span) -> audio.Samples | None:
        """A span at the corpus's level, or None if it is silent."""
        samples = audio.read(self.source, start=span[0], end=span[1], channel=self.channel)
        if 10 * np.log10(samples.var() + 1e-30) < self.rules.silence_db:
            return None
        missing = round((span[1] - span[0]) * audio.SAMPLE_RATE) - len(samples)  # resampling may be one sample off
        samples = np.pad(samples, (0, missing)) if missing > 0 else samples[: len(samples) + missing]
        return samples * np.float32(PEAK / np.abs(samples).max())

    def _write(self, file: str, span: Span) -> bool:
        """Write a clip once. False if it is silent."""
        if file in self.files:
            return True
        samples = self._clip(span)
        if samples is None:
            return False
        audio.write(self.folder / file, samples, subtype="PCM_16")
        self.files[file] = os.path.getsize(self.folder / file)
        return True
