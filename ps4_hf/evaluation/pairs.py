"""A dataset's rows as what scoring needs of them."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

from datasets import ReadInstruction

from .. import audio
from ..annotations.languages import language_code
from ..data import layout
from ..data.builder import audio_paths, load_dataset
from ..data.screening import screened_rows
from ..data.stores import Store, open_store
from ..io.names import safe_name
from ..io.provenance import public_name
from .published import DEV_PAIRS

TARGETS = "targets"  # beside the mixtures: <mixture>-<speaker>.wav
USUAL_SPLITS = ("dev", "validation", "test", "eval1", "eval2", "train")  # the first that exists is the default
REAL_T_SPLITS = {"dev", "eval", "eval1", "eval2"}
REAL_T_CORPORA = {*DEV_PAIRS, "unseen_CN", "unseen_EN"}
UNKNOWN_LANGUAGE = "und"
LENGTH_TOLERANCE = 0.1  # seconds; the baselines cut their outputs to whole hops
MAX_NAME_BYTES = 250


@dataclass(frozen=True)
class Pair:
    corpus: str
    language: str
    mixture_id: str
    enrollment_id: str
    speaker: str
    transcript: str
    segments: list[list[float]] | None
    seconds: float
    mixture: Path
    enrollment: Path
    other_enrollment: Path | None
    target: Path | None

    @property
    def name(self) -> str:
        """The output's name."""
        return layout.pair_name(self.mixture_id, self.enrollment_id)

    @property
    def file_stem(self) -> str:
        """Each id is already a file's name, but together they may be too long for one."""
        return self.name if len(self.name.encode()) <= MAX_NAME_BYTES else safe_name(self.name)

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.mixture, self.enrollment, self.other_enrollment, self.target) if path]


@dataclass(frozen=True)
class Benchmark:
    source: str
    split: str
    revision: str | None  # the commit, if it is from the Hub
    pairs: list[Pair]
    is_real_t: bool
    left_out: list[str]  # the corpora that lack the split


def load_benchmark(
    dataset: str | os.PathLike[str], subsets: str | Sequence[str], split: str | None, revision: str | None
) -> Benchmark:
    """The pairs in the dataset's order. `split` may join several with "+", and a slice applies to each corpus."""
    store = open_store(dataset, revision)
    parts = layout.select(store.parts, subsets if isinstance(subsets, str) else ",".join(subsets) or None)
    splits = list(dict.fromkeys(part.split for part in parts))
    default_split = next(name for name in [*USUAL_SPLITS, *splits] if name in splits)
    split = (split or default_split).lower().replace(" ", "")
    pairs, used = [], []
    for term in split.split("+"):
        match = re.fullmatch(r"(\w+)(\[(-?\d+%?)?:(-?\d+%?)?\])?", term)
        chosen = [part for part in parts if match and match[1] in (part.split, "all")]
        if not match or not chosen:
            raise ValueError(f"there is no split {term!r}: the splits are {', '.join(splits)}")
        for part in chosen:
            piece = part.split + (match[2] or "")
            _check_same_rows(store, part, piece)
            rows = load_dataset(dataset, [part.subset], split=piece, revision=store.commit, max_bad_share=1)
            pairs += _pairs(store, part, rows)
        used += chosen
    clips_by_name: dict[tuple[str, str], tuple[Path, Path]] = {}
    for pair in pairs:
        clips = pair.mixture, pair.enrollment
        if clips_by_name.setdefault((pair.corpus, pair.name), clips) != clips:
            raise ValueError(f"{dataset}: two different pairs of {pair.corpus} would have the output {pair.name}")
    left_out = sorted({part.subset for part in parts} - {part.subset for part in used})
    return Benchmark(public_name(dataset), split, store.commit, pairs, _is_real_t(used, pairs), left_out)


def _is_real_t(parts: Sequence[layout.Part], pairs: Sequence[Pair]) -> bool:
    """REAL-PS4 and the corpora that we build have the same corpus names, but begin their ids with them."""
    if any(pair.mixture_id.startswith(f"{pair.corpus}_") for pair in pairs if pair.corpus in DEV_PAIRS):
        return False
    return all(part.split in REAL_T_SPLITS and part.subset in REAL_T_CORPORA for part in parts)


def _check_same_rows(store: Store, part: layout.Part, piece: str) -> None:
    """Refuse a split or slice that leaving bad rows out would change, as its scores would not be comparable."""

    def sliced(indices: list[int]) -> list[int]:
        (span,) = ReadInstruction.from_spec(piece).to_absolute({part.split: len(indices)})
        return indices[span.from_ : span.to]

    rows = screened_rows(store, part)
    every = list(range(len(rows.lines)))
    if sliced([index for index in every if index not in rows.faults]) != sliced(every):
        first = min(rows.faults)
        advice = f'mend it, or score the pairs before it with --subset {part.subset} --split "{part.split}[:{first}]"'
        raise ValueError(f"{rows.faults[first]}. Scores leave out no pair: {advice if first else 'mend it'}")


def _pairs(store: Store, part: layout.Part, dataset: Any) -> list[Pair]:
    rows = dataset.remove_columns(list(layout.AUDIO)).to_list()
    mixtures, enrollments = (list(map(Path, audio_paths(dataset, column))) for column in layout.AUDIO)
    targets = _targets(store, part, rows)
    others = _other_enrollments(rows, enrollments)
    duration = cache(audio.duration)
    pairs = []
    for row, mixture, enrollment, other, target in zip(rows, mixtures, enrollments, others, targets, strict=True):
        seconds = duration(mixture)
        if target and abs(duration(target) - seconds) > LENGTH_TOLERANCE:
            raise ValueError(f"{target}: it lasts {duration(target):.2f} s, but its mixture {seconds:.2f} s")
        with suppress(ValueError):  # the official scorer takes the duration from the id, and other ids state none
            _, start, end = layout.parse_mixture(row["mixture_utterance"])
            seconds = end - start if abs(end - start - seconds) <= LENGTH_TOLERANCE else seconds
        pairs.append(
            Pair(
                corpus=part.subset,
                language=language_code(row["language"]) or UNKNOWN_LANGUAGE,
                mixture_id=row["mixture_utterance"],
                enrollment_id=row["enrolment_speakers_utterance"],
                speaker=row["speaker"],
                transcript=row["ground_truth_transcript"],
                segments=row["segments"],
                seconds=seconds,
                mixture=mixture,
                enrollment=enrollment,
                other_enrollment=other,
                target=target,
            )
        )
    return pairs


def _other_enrollments(rows: Sequence[Mapping[str, Any]], enrollments: Sequence[Path]) -> list[Path | None]:
    """For each row, its speaker's next enrollment, if there are several. The first follows the last."""
    voices = [_voice(row) for row in rows]
    clips = defaultdict(set)
    for voice, enrollment in zip(voices, enrollments, strict=True):
        clips[voice].add(enrollment)
    following = {}
    for voice, own in clips.items():
        if len(own) > 1:
            for clip, next_clip in pairwise([*sorted(own), min(own)]):
                following[voice, clip] = next_clip
    return [following.get(key) for key in zip(voices, enrollments, strict=True)]


def _voice(row: Mapping[str, Any]) -> tuple[str, str]:
    """Rows that surely have one target: a speaker's label may mean someone else in another recording."""
    if not row["speaker"]:
        return "", row["enrolment_speakers_utterance"]
    return layout.recording_of(row["mixture_utterance"]), row["speaker"]


def _targets(store: Store, part: layout.Part, rows: Sequence[Mapping[str, Any]]) -> list[Path | None]:
    names = [Path(name) for name in sorted(store.names(part.path(TARGETS)))]
    files = {name.stem: part.path(TARGETS, name.name) for name in names if name.suffix.lower() in audio.SUFFIXES}
    found = [files.get(f"{row['mixture_utterance']}-{row['speaker']}") for row in rows]
    store.fetch(filter(None, found))
    return [store.root / path if path else None for path in found]
