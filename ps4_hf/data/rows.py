"""A part's table and labels as typed rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import pyarrow as pa

from ..io.tables import Table, read_table
from . import labels, layout
from .layout import Part
from .stores import Store, label_file, source_files

TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64()}
SEGMENTS = pa.list_(pa.list_(pa.float64()))
NO_NUMBER = ("", "nan", "na", "n/a", "none", "null")


@dataclass(frozen=True)
class Rows:
    part: Part
    table: pa.Table  # `segments` and the 13 columns, and perhaps `model_labelled`
    lines: list[int]  # of each row in the CSV file
    absent_columns: list[str]
    faults: dict[int, Exception]  # by a row's index: why it can't be used

    def files(self, column: str) -> list[str]:
        """Each row's "mixture" or "enrollment" file, relative to the part's root."""
        ids, folder = layout.AUDIO[column]
        return [layout.audio_file(folder, utterance) for utterance in self.table[ids].to_pylist()]

    def name(self, index: int) -> str:
        return layout.pair_name(*(self.table[ids][index].as_py() for ids, _ in layout.AUDIO.values()))

    def without_faults(self) -> "Rows":
        kept = [index for index in range(len(self.lines)) if index not in self.faults]
        return replace(self, table=self.table.take(kept), lines=[self.lines[index] for index in kept], faults={})


def refuse(problem: str) -> None:
    raise ValueError(problem)


def read_rows(store: Store, part: Part, report: labels.OnProblem = refuse) -> Rows:
    """Every row of a part. A cell or label that can't be read is reported and, if `report` returns, left empty."""
    source_files(store, [part])
    ids = [column for column, _ in layout.AUDIO.values()]
    table = read_table(store.root / part.table, ids, layout.COLUMN_ALIASES)
    absent = [name for name in layout.COLUMNS if name not in table.columns]
    cells = {name: [""] * len(table) if name in absent else table.column(name) for name in layout.COLUMNS}
    cells["source"] = [source or part.subset for source in cells["source"]]

    lookup = _read_labels(store, part, report)
    segments: list[labels.Segments | None] = [None] * len(table)
    faults: dict[int, Exception] = {}
    for index, (mixture, speaker) in enumerate(zip(cells["mixture_utterance"], cells["speaker"], strict=True)):
        try:
            segments[index] = lookup(mixture, speaker)
        except ValueError as error:
            faults[index] = error

    columns = {"segments": pa.array(segments, SEGMENTS)}
    for name, kind in layout.COLUMNS.items():
        if kind is str:
            columns[name] = pa.array(cells[name], pa.string())
            continue
        values, problems = _numbers(table, name, cells[name])
        for index, problem in problems.items():
            report(problem)
            faults[index] = ValueError(problem)
        columns[name] = pa.array(values, TYPES[kind])
    if layout.MODEL_LABELLED in table.columns:
        columns[layout.MODEL_LABELLED] = pa.array(table.column(layout.MODEL_LABELLED), pa.string())
    return Rows(part, pa.table(columns), table.lines, absent, faults)


def _read_labels(store: Store, part: Part, report: labels.OnProblem) -> labels.Labels:
    path = label_file(store, part)
    if path == part.activity:
        return labels.read_activity(store.root / path, report)
    if path == part.overlaps:
        return labels.read_overlaps(store.root / path, part.subset, report)
    return lambda mixture, speaker: None


def with_same_columns(tables: Sequence[pa.Table]) -> list[pa.Table]:
    """Parts that load together need them. If any is model-labelled, the others get that column too, empty."""
    name = layout.MODEL_LABELLED
    if not any(name in table.column_names for table in tables):
        return list(tables)
    return [
        table if name in table.column_names else table.append_column(name, pa.repeat("", len(table)))
        for table in tables
    ]


def _numbers(table: Table, name: str, cells: list[str]) -> tuple[list[float | None], dict[int, str]]:
    """A column's values, and by a row's index what is wrong with those that are no numbers."""
    whole = layout.COLUMNS[name] is int

    @cache
    def number(cell: str) -> float | None:
        if cell.lower() in NO_NUMBER:
            return None
        value = float(cell.replace(",", "."))  # no column reaches 1,000, so a comma is a decimal mark
        if not math.isfinite(value) or (whole and (value % 1 or abs(value) >= 2**31)):
            raise ValueError
        return int(value) if whole else value

    values: list[float | None] = []
    problems, wanted = {}, "a whole number" if whole else "a number"
    for index, (line, cell) in enumerate(zip(table.lines, cells, strict=True)):
        try:
            values.append(number(cell))
        except ValueError:
            problems[index] = f"{table.path}, line {line}: {name} is {cell[:40]!r}, which is not {wanted}"
            values.append(None)
    return values, problems


def audio_files(store: Store, part: Part) -> set[str]:
    """The files in a part's audio folders, relative to its root."""
    return {f"{folder}/{name}" for _, folder in layout.AUDIO.values() for name in store.names(part.path(folder))}


def missing_audio(store: Store, rows: Rows) -> dict[str, str]:
    """A message for each file that rows name and the audio folders lack. So no id can lead out of those folders."""
    present, missing = audio_files(store, rows.part), {}
    for column in layout.AUDIO:
        for line, file in zip(rows.lines, rows.files(column), strict=True):
            if file not in present and file not in missing:
                named = f"line {line} of {rows.part.table} names it"
                missing[file] = f"{store.describe(rows.part.path(file))}: the file is missing, but {named}"
    return missing


def read_complete(store: Store, part: Part) -> Rows:
    """A part's rows, all of which have their audio."""
    rows = read_rows(store, part)
    missing = list(missing_audio(store, rows).values())
    if missing:
        more = f"; `ps4 dataset check` lists {len(missing) - 1} more" if len(missing) > 1 else ""
        raise FileNotFoundError(missing[0] + more)
    return rows
