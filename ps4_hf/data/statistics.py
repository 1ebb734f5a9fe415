"""The statistics table of a dataset card."""

from collections.abc import Sequence

import pyarrow as pa

from .rows import Rows, with_same_columns

TEXT_COLUMNS = ("Subset", "Split", "Language")
NUMBER_COLUMNS = ("Mixtures", "Enrollments", "Rows", "Hours", "Mean length (s)", "Mean overlap")


def statistics_table(parts: Sequence[Rows]) -> str:
    """A Markdown table, aligned so that it also reads well in a terminal."""
    named = [(rows.part.subset, rows.part.split, rows.table) for rows in parts]
    if len(parts) > 1:
        named.append(("Total", "", pa.concat_tables(with_same_columns([rows.table for rows in parts]))))
    lines = [[*TEXT_COLUMNS, *NUMBER_COLUMNS]]
    for subset, split, table in named:
        spoken = ", ".join(map(inert, languages(table)))
        lines.append([inert(subset), split, spoken, *_numbers(table)])
    columns = [_aligned(*column) for column in zip(*lines, strict=True)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in zip(*columns, strict=True))


def languages(table: pa.Table) -> list[str]:
    return sorted(filter(None, table["language"].unique().to_pylist()))


def _numbers(table: pa.Table) -> list[str]:
    """The cells of `NUMBER_COLUMNS`. A mixture counts once, however many rows share it."""
    by_mixture = table.group_by(["source", "mixture_utterance"], use_threads=False)
    mixtures = by_mixture.aggregate([("mixture_duration", "max"), ("mixture_ratio", "max")])
    enrollments = table.group_by(["source", "enrolment_speakers_utterance"]).aggregate([])
    seconds = mixtures["mixture_duration_max"].drop_null().to_pylist()
    overlaps = mixtures["mixture_ratio_max"].drop_null().to_pylist()
    return [
        f"{len(mixtures):,}",
        f"{len(enrollments):,}",
        f"{len(table):,}",
        f"{sum(seconds) / 3600:.2f}",
        f"{sum(seconds) / max(1, len(seconds)):.1f}",
        f"{sum(overlaps) / max(1, len(overlaps)):.2f}",
    ]


def _aligned(title: str, *cells: str) -> list[str]:
    """A column with the rule under its title. Text is aligned to the left, and numbers to the right."""
    width = max(map(len, [title, *cells]))
    if title in TEXT_COLUMNS:
        return [cell.ljust(width) for cell in (title, "-" * width, *cells)]
    return [cell.rjust(width) for cell in (title, "-" * (width - 1) + ":", *cells)]


def inert(text: str) -> str:
    """Users' text, as Markdown that shows it and does nothing else."""
    return "".join(mark if mark.isalnum() or mark in "-_. /," else f"&#{ord(mark)};" for mark in text)
