"""The statistics table of a dataset card."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from .rows import Rows, with_same_columns

HEADER = ("Subset", "Split", "Language", "Mixtures", "Enrollments", "Rows", "Hours", "Mean length (s)", "Mean overlap")


@dataclass(frozen=True)
class Statistics:
    languages: list[str]
    mixtures: int
    enrollments: int
    rows: int
    hours: float  # of mixtures, each counted once
    mean_seconds: float
    mean_overlap: float  # the share of a mixture in which several speakers talk


def measure(table: pa.Table) -> Statistics:
    columns = ("mixture_duration", "mixture_ratio")
    mixtures = table.group_by(["source", "mixture_utterance"], use_threads=False).aggregate(
        [(c, "max") for c in columns]
    )
    seconds, ratios = (mixtures[f"{column}_max"].drop_null().to_pylist() for column in columns)
    return Statistics(
        languages=sorted(filter(None, table["language"].unique().to_pylist())),
        mixtures=len(mixtures),
        enrollments=len(table.group_by(["source", "enrolment_speakers_utterance"]).aggregate([])),
        rows=len(table),
        hours=sum(seconds) / 3600,
        mean_seconds=sum(seconds) / max(1, len(seconds)),
        mean_overlap=sum(ratios) / max(1, len(ratios)),
    )


def statistics_table(parts: Sequence[Rows]) -> str:
    """A Markdown table, aligned so that it also reads well in a terminal."""
    named = [(rows.part.subset, rows.part.split, rows.table) for rows in parts]
    if len(parts) > 1:
        named.append(("Total", "", pa.concat_tables(with_same_columns([rows.table for rows in parts]))))
    lines = [list(HEADER)]
    for subset, split, table in named:
        s = measure(table)
        counts = [f"{count:,}" for count in (s.mixtures, s.enrollments, s.rows)]
        means = [f"{s.hours:.2f}", f"{s.mean_seconds:.1f}", f"{s.mean_overlap:.2f}"]
        lines.append([inert(subset), split, ", ".join(map(inert, s.languages)), *counts, *means])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * (width - 1) + "-:"[index > 2] for index, width in enumerate(widths)])
    padded = (
        [c.rjust(w) if i > 2 else c.ljust(w) for i, (c, w) in enumerate(zip(line, widths, strict=True))]
        for line in lines
    )
    return "\n".join(f"| {' | '.join(cells)} |" for cells in padded)


def inert(text: str) -> str:
    """Users' text, as Markdown that shows it and does nothing else."""
    return "".join(mark if mark.isalnum() or mark in "-_. /," else f"&#{ord(mark)};" for mark in text)
