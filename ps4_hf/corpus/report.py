"""What a build made, repaired and removed."""

from collections import Counter
from dataclasses import asdict, dataclass, field

from .cutting import Record
from .rules import Rules

# The filters in the order in which a row passes them, each with what lets more through.
REMEDIES = {
    "stretches with too little overlap": "lower --min-overlap from {min_overlap:g}",
    "stretches too short": "lower --min-duration from {min_duration:g}",
    "stretches too long": "raise --max-run from {max_run:g}",
    "stretches too long with no usable part": "raise --max-duration from {max_duration:g}, add --no-transcripts so "
    "that turns can be cut, or lower --min-words, --min-speaker-ratio or --min-enrollment",
    "targets who talk too little": "lower --min-speaker-ratio from {min_speaker_ratio:g}",
    "targets without an enrollment": "lower --min-enrollment from {min_enrollment:g}",
    "targets cut inside an utterance": "add word times or --no-transcripts",
    "targets with too few words": "lower --min-words from {min_words}",
    "pairs whose enrollment lies in the mixture": "lower --min-enrollment from {min_enrollment:g}",
    "silent mixtures": "lower --silence-db from {silence_db:g}",
}


@dataclass
class Report:
    subset: str
    recordings: int = 0  # that were read
    seconds: float = 0.0  # of those recordings
    model_labelled: Counter[str] = field(default_factory=Counter)  # recordings, by which models made which labels
    mixtures: int = 0
    enrollments: int = 0
    rows: int = 0
    languages: list[str] = field(default_factory=list)
    held_out: list[str] = field(default_factory=list)  # the recordings of the validation split
    repairs: Counter[str] = field(default_factory=Counter)
    filters: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)  # one for each recording that was left out, naming its file

    def add(self, record: Record) -> None:
        pairs = [(mixture, pair) for mixture in record["mixtures"] for pair in mixture["enrollments"]]
        self.recordings += 1
        self.seconds += record["seconds"]
        self.mixtures += len(record["mixtures"])
        self.enrollments += len({enrollment for _, (enrollment, *_) in pairs})
        self.rows += len(pairs)
        self.languages = sorted({*self.languages, record["language"], *record.get("languages", {}).values()})
        if record.get("model_labelled"):
            self.model_labelled[record["model_labelled"]] += 1
        self.repairs.update(record["repairs"])
        self.filters.update(record["counts"])
        for mixture, (_, speaker, *_) in pairs:
            if not mixture["targets"][speaker]:
                self.filters["rows without a transcript, kept"] += 1
        if not pairs:
            self.filters["recordings that gave no mixture"] += 1

    def why_empty(self, rules: Rules) -> str:
        """The filter that removed the last candidates for a row, and the flag that sets it."""
        last = next((what for what in reversed(REMEDIES) if self.filters[f"{what}, removed"]), None)
        if last is None:
            return "no two speakers' turns overlap, so there is no mixture; use annotations that mark overlaps"
        silent = last == "targets without an enrollment" and self.filters["silent enrollments, removed"]
        remedy = REMEDIES["silent mixtures" if silent else last]
        return f"the last candidates were removed as {last}; {remedy.format(**asdict(rules))}"

    def __str__(self) -> str:
        languages = ", ".join(self.languages) or "unknown"
        lines = [
            f"{self.subset}: {self.rows:,} rows from {self.mixtures:,} mixtures and {self.enrollments:,} enrollments",
            f"Recordings: {self.recordings:,}, {self.seconds / 3600:.2f} h, language {languages}",
        ]
        if self.held_out:
            lines.append(f"Held out for validation: {', '.join(self.held_out)}")
        sections = {"Model-labelled recordings": self.model_labelled, "Repairs": self.repairs, "Filters": self.filters}
        for title, counts in sections.items():
            if counts:
                lines.append(f"{title}:")
                lines += [f"{count:>9,}  {what}" for what, count in sorted(counts.items())]
        return "\n".join([*lines, *self.notes])
