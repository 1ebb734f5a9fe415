"""The rows to train and validate on: their files, labels and crops. No audio is decoded here."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from .. import audio
from ..annotations import timeline
from ..annotations.languages import language_code
from ..annotations.timeline import Span
from ..audio import SAMPLE_RATE, Samples
from ..data import layout
from ..data.builder import audio_paths, load_dataset
from ..data.screening import left_out
from ..data.stores import open_store
from ..evaluation.signals import at_peak
from ..io.provenance import digest
from .arguments import SHORTEST_SECONDS, TrainingArguments

VALIDATION_SPLIT = "validation"

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Clip:
    """A stretch of a file."""

    path: str
    samples: int
    start: float = 0.0  # seconds

    @classmethod
    def whole(cls, path: str | Path) -> "Clip":
        seconds = audio.duration(path)
        if seconds < SHORTEST_SECONDS:
            raise ValueError(f"{path}: it lasts {seconds:.3f} s, but training needs {SHORTEST_SECONDS} s")
        return cls(str(path), round(seconds * SAMPLE_RATE))

    def read(self) -> Samples:
        """At peak 1, as the network hears its inputs at inference. Resampling may have left it a sample short."""
        samples = audio.read(self.path, start=self.start, end=self.start + self.samples / SAMPLE_RATE)[: self.samples]
        return at_peak(np.pad(samples, (0, self.samples - len(samples))), 1.0)


@dataclass(frozen=True, slots=True)
class Row:
    subset: str
    recording: str
    mixture: Clip
    enrollment: Clip
    language: str
    transcript: str
    segments: Sequence[Span] | None  # when the target talks, from the clip's start
    speaker: str = ""
    cropped: bool = False

    def within(self, mixture_seconds: float, enrollment_seconds: float) -> "Row":
        """The row cut to size: the enrollment's beginning, and the part of the mixture where the target talks most."""
        row, longest = self, round(mixture_seconds * SAMPLE_RATE)
        samples = round(enrollment_seconds * SAMPLE_RATE)
        if self.enrollment.samples > samples:
            row = replace(row, enrollment=replace(self.enrollment, samples=samples))
        if self.mixture.samples <= longest:
            return row
        spans, last = self.segments or [], (self.mixture.samples - longest) / SAMPLE_RATE
        starts = (min(max(0.0, start), last) for start, _ in spans)
        start = max(starts, key=lambda t: timeline.length(timeline.clip(spans, t, t + mixture_seconds)), default=0.0)
        segments = self.segments and timeline.clip(spans, start, start + mixture_seconds, relative=True)
        return replace(row, mixture=Clip(self.mixture.path, longest, start), segments=segments, cropped=True)


def read_rows(source: str, subsets: Sequence[str], split: str) -> list[Row]:
    """A dataset's rows. Every file's header is read now, and the few rows that can't be trained on are left out."""
    dataset = load_dataset(source, subsets or None, split=split)
    table, clip = dataset.remove_columns(list(layout.AUDIO)).to_dict(), cache(Clip.whole)
    files = zip(audio_paths(dataset, "mixture"), audio_paths(dataset, "enrollment"), strict=True)
    rows, bad = [], []
    for index, (mixture, enrollment) in enumerate(files):
        cells = {name: column[index] for name, column in table.items()}
        try:
            clips = clip(mixture), clip(enrollment)
        except (ValueError, OSError) as error:
            bad.append((layout.pair_name(cells["mixture_utterance"], cells["enrolment_speakers_utterance"]), error))
            continue
        recording, language = layout.recording_of(cells["mixture_utterance"]), language_code(cells["language"])
        transcript, segments, speaker = cells["ground_truth_transcript"], cells["segments"], cells["speaker"]
        rows.append(Row(cells["source"], recording, *clips, language, transcript, segments, speaker))
    if bad:
        logger.warning("%s", left_out(f"{source} ({split})", bad, len(dataset)))
    return rows


def solo_clips(rows: Sequence[Row]) -> list[list[list[Path]]]:
    """The enrollments' files by recording and speaker, where two people or more have two or more."""
    found: dict[tuple[str, str], dict[str, dict[Path, None]]] = defaultdict(lambda: defaultdict(dict))
    for row in rows:
        if row.speaker:  # a label may mean someone else in another recording
            found[row.subset, row.recording][row.speaker][Path(row.enrollment.path)] = None
    recordings = ([list(clips) for clips in people.values() if len(clips) > 1] for people in found.values())
    usable = [people for people in recordings if len(people) > 1]
    if not usable:
        raise ValueError(
            "a supervised loss needs a recording in which two speakers have two enrollments each, or --speech_folder"
        )
    return usable


def given_validation_rows(args: TrainingArguments) -> list[Row] | None:
    """Those of another dataset, or of the dataset's own validation split. None if there is neither."""
    if args.validation_dataset_name:
        return read_rows(args.validation_dataset_name, [], args.validation_split)
    parts = layout.select(open_store(args.dataset_name).parts, args.dataset_config_name)
    if args.validation_fraction and any(part.split == VALIDATION_SPLIT for part in parts):
        return read_rows(args.dataset_name, args.dataset_config_name, VALIDATION_SPLIT)
    return None


def split(rows: Sequence[Row], given: Sequence[Row] | None, args: TrainingArguments) -> tuple[list[Row], list[Row]]:
    """Training and validation rows, cut to size. No recording is in both."""
    held = _held_out(rows, args) if given is None else given
    recordings = {(row.subset, row.recording) for row in held}
    training = [row for row in rows if (row.subset, row.recording) not in recordings]
    if rows and not training:
        raise ValueError("every training row is from a recording that is also in the validation rows")
    if given and len(training) < len(rows):
        logger.warning("%d training rows are left out, as their recordings are validated on", len(rows) - len(training))
    if not held and rows and args.validation_fraction:
        logger.warning("No subset has a second recording to hold out, so the last checkpoint counts as the best")
    sample = np.random.default_rng(args.seed).permutation(len(held))[: args.max_validation_rows]
    limits = args.max_mixture_seconds, args.max_enrollment_seconds
    return [row.within(*limits) for row in training], [held[index].within(*limits) for index in sample]


def _held_out(rows: Sequence[Row], args: TrainingArguments) -> list[Row]:
    """Whole recordings: in each subset that has two or more, at least one and never all."""
    if not args.validation_fraction:
        return []
    recordings = defaultdict(set)
    for row in rows:
        recordings[row.subset].add(row.recording)
    chosen = {}
    for subset, names in recordings.items():
        count = min(len(names) - 1, max(1, round(args.validation_fraction * len(names))))
        chosen[subset] = set(sorted(names, key=lambda name: digest(args.seed, name))[:count])
    return [row for row in rows if row.recording in chosen[row.subset]]


def fingerprint(rows: Sequence[Row]) -> str:
    """The same for the same rows, wherever their files lie."""
    name = cache(lambda path: Path(path).name)
    return digest([(name(r.mixture.path), name(r.enrollment.path), r.language, r.transcript, r.segments) for r in rows])
