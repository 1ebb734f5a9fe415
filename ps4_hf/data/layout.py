"""The folders, file names, ids and columns of REAL-PS4 and REAL-T. No other module spells them.

Both keep `mixtures/` and `enrolment_speakers/` beside a folder for each split, which holds the tables and labels:

    AMI/TRAIN/AMI_meta.csv          REAL-PS4: each subset has its own audio
    REAL-T-dev/DEV/AMI_meta.csv     REAL-T: the subsets of a split share theirs

The properties of `Part` name the other files, and docs/data.md shows the whole tree.
"""

import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

MIXTURES, ENROLLMENTS = "mixtures", "enrolment_speakers"
HELD_OUT = "held_out"  # inside a subset: the validation split, with its own audio
RECORDS = ".build"  # inside a built subset: what a later build needs to carry on
CARD = "README.md"
TABLE_PATH = re.compile(r"(?:(?P<root>[^/]+(?:/[^/]+)?)/)?(?P<folder>[A-Z][A-Z0-9_]*)/(?P<subset>[^/.][^/]*)_meta\.csv")

# The dataset card's 13 columns, in its order.
COLUMNS: dict[str, type] = {
    "mixture_utterance": str,
    "enrolment_speakers_utterance": str,
    "source": str,
    "language": str,
    "total_number_of_speaker": int,
    "speaker": str,
    "gender": str,
    "speaker_ratio": float,
    "mixture_ratio": float,
    "enrolment_speakers_duration": float,
    "mixture_overlap_duration": float,
    "mixture_duration": float,
    "ground_truth_transcript": str,
}
MODEL_LABELLED = "model_labelled"  # a further column where models made labels: which, and by which models
COLUMN_ALIASES = {"transcript": "ground_truth_transcript"}
# Each audio column of a loaded row: the column that holds its id, and its folder.
AUDIO = {"mixture": ("mixture_utterance", MIXTURES), "enrollment": ("enrolment_speakers_utterance", ENROLLMENTS)}
DURATIONS = {"mixture": "mixture_duration", "enrollment": "enrolment_speakers_duration"}


@dataclass(frozen=True)
class Part:
    """One subset's rows in one split. Paths are relative to the corpus, with forward slashes."""

    subset: str
    root: str  # the folder that holds the audio folders
    folder: str  # the split's folder in it, such as TRAIN

    @property
    def split(self) -> str:
        return self.folder.lower()

    def path(self, *names: str) -> str:
        return posixpath.join(self.root, *names)

    @property
    def table(self) -> str:
        return self.path(self.folder, f"{self.subset}_meta.csv")

    @property
    def activity(self) -> str:
        return self.path(self.folder, "target_activity_segments.jsonl")

    @property
    def overlaps(self) -> str:
        return self.path(self.folder, "json", self.subset, "overlap_records.json")

    @property
    def solos(self) -> str:
        """In a built corpus, the turns that became enrollments."""
        return self.path(self.folder, "json", self.subset, "no_overlap_segments.json")

    @property
    def statistics(self) -> str:
        """The release's has no published schema. A built corpus's holds each recording's totals."""
        return self.path(self.folder, "json", self.subset, "overlap_statistics.json")

    @property
    def mapping(self) -> str:
        """Each clip's id and path, which in a built corpus is relative. It is never read: the ids name the files."""
        return self.path("mapping.csv")

    @property
    def metadata(self) -> str:
        """What stock `datasets` reads. It must lie above the audio, and have this name."""
        return self.path("metadata.parquet")


def built_part(subset: str, held_out: bool = False) -> Part:
    """Where a new subset's rows go."""
    return Part(subset, f"{subset}/{HELD_OUT}", "VALIDATION") if held_out else Part(subset, subset, "TRAIN")


def audio_file(folder: str, utterance: str) -> str:
    """An utterance's file, relative to its part's root."""
    return f"{folder}/{utterance}.wav"


def mixture_id(subset: str, recording: str, start: float, end: float) -> str:
    return f"{subset}_{recording}_mixture_{start:.2f}_{end:.2f}"


def enrollment_id(subset: str, recording: str, speaker: str, start: float, end: float) -> str:
    return f"{subset}_{recording}_{speaker}_{start:.2f}_{end:.2f}"


def pair_name(mixture: str, enrollment: str) -> str:
    """The challenge's name for a row, from its two ids. They hold hyphens too, so it can't be split again."""
    return f"{mixture}-{enrollment}"


def parse_mixture(utterance: str) -> tuple[str, float, float]:
    """The recording, and the start and end in it, that a mixture's id states."""
    match = re.fullmatch(r"(.+)_mixture_(\d+(?:\.\d+)?)_(\d+(?:\.\d+)?)", utterance)
    if not match:
        raise ValueError(f"the id {utterance!r} is not of the form <recording>_mixture_<start>_<end>")
    return match[1], float(match[2]), float(match[3])


def recording_of(utterance: str) -> str:
    """The recording that a mixture was cut from. An id of another form counts as a recording of its own."""
    return utterance.rpartition("_mixture_")[0] or utterance


def find_parts(paths: Iterable[str]) -> list[Part]:
    """The parts whose tables are among `paths`: by subset, with training first."""
    found: dict[tuple[str, str], Part] = {}
    for match in filter(None, map(TABLE_PATH.fullmatch, sorted(paths))):
        part = Part(match["subset"], match["root"] or "", match["folder"])
        other = found.setdefault((part.subset, part.split), part)
        if other != part:
            raise ValueError(f"{other.table} and {part.table} are both {part.subset}'s {part.split} split")
    return sorted(found.values(), key=lambda part: (part.subset.casefold(), part.split != "train", part.split))


def select(parts: Sequence[Part], names: str | Sequence[str] | None) -> list[Part]:
    """The parts of the named subsets, in that order. Case and hyphens don't count: "chime-6" finds CHiME6."""
    subsets = list(dict.fromkeys(part.subset for part in parts))
    if isinstance(names, str):
        names = [names] if names in subsets else re.split("[,+]", names)
    chosen: list[str] = []
    for name in names or ["all"]:
        alike = [name] if name in subsets else [subset for subset in subsets if _plain(subset) == _plain(name)]
        if not alike and _plain(name) == "all":
            alike = subsets
        elif len(alike) != 1:
            raise ValueError(f"there is no subset {name!r}: the subsets are {', '.join(subsets)}")
        chosen += alike
    return [part for subset in dict.fromkeys(chosen) for part in parts if part.subset == subset]


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
