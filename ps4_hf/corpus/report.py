"""What a build made, repaired and removed."""

from collections import Counter
from dataclasses import dataclass, field

from .cutting import Record


@dataclass
class Report:
    subset: str
    recordings: int = 0  # that were read
    seconds: float = 0.0  # of those recordings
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
        self.languages = sorted({*self.languages, record["language"]})
        self.repairs.update(record["repairs"])
        self.filters.update(record["counts"])
        self.filters += Counter("rows without a transcript, kept" for m, pair in pairs if not m["targets"][pair[1]])
        self.filters += Counter(["recordings that gave no mixture"] * (not pairs))

    def __str__(self) -> str:
        languages = ", ".join(self.languages) or "unknown"
        lines = [
            f"{self.subset}: {self.rows:,} rows from {self.mixtures:,} mixtures and {self.enrollments:,} enrollments",
            f"Recordings: {self.recordings:,}, {self.seconds / 3600:.2f} h, language {languages}",
        ]
        if self.held_out:
            lines.append(f"Held out for validation: {', '.join(self.held_out)}")
        for title, counts in [("Repairs", self.repairs), ("Filters", self.filters)]:
            lines += [f"{title}:"] * bool(counts) + [f"{count:>9,}  {what}" for what, count in sorted(counts.items())]
        return "\n".join([*lines, *self.notes])
