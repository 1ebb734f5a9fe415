"""Find everything that is wrong with a corpus."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.parquet as pq

from .. import audio
from ..io.hub import Token
from . import layout
from .rows import Rows, audio_files, missing_audio, read_rows
from .screening import unreadable_audio
from .statistics import statistics_table
from .stock import metadata_table
from .stores import Folder, Store, open_store

TOLERANCE = 0.1  # seconds by which a file or a segment may differ from its row's duration


@dataclass
class Findings:
    statistics: str = ""  # the card's table
    problems: list[str] = field(default_factory=list)  # each names a file, and a line where there is one
    notes: list[str] = field(default_factory=list)  # worth knowing, but no fault


def check(
    path: str | os.PathLike[str],
    name: str | Sequence[str] | None = None,
    *,
    revision: str | None = None,
    token: Token = None,
) -> Findings:
    """Check a corpus's tables, labels and audio headers. On the Hub, only audio that seems too small is opened."""
    store, findings, parts = open_store(path, revision, token), Findings(), list[Rows]()
    for part in layout.select(store.parts, name):
        try:
            rows = read_rows(store, part, findings.problems.append)
        except ValueError as error:
            findings.problems.append(str(error))
            continue
        parts.append(rows)
        findings.problems += missing_audio(store, rows).values()
        findings.problems += [*_row_problems(store, rows), *_stale_metadata(store, rows)]
        if isinstance(store, Folder):
            findings.problems += _audio_problems(store, rows)
        else:
            findings.problems += unreadable_audio(store, rows).values()
        if untranscribed := rows.table["ground_truth_transcript"].to_pylist().count(""):
            findings.notes.append(f"{part.table}: {untranscribed:,} of {len(rows.lines):,} rows have no transcript.")
    findings.problems += _leaks(store, parts)
    findings.notes += _unused(store, parts)
    if not isinstance(store, Folder):
        findings.notes.append("The audio was not downloaded, so only its presence and size were checked.")
    findings.statistics = statistics_table(parts)
    return findings


def _row_problems(store: Store, rows: Rows) -> Iterator[str]:
    table, seen = store.describe(rows.part.table), dict[tuple[str, str], int]()
    if not rows.lines:
        yield f"{table}: there are no rows in it"
    if rows.absent_columns:
        yield f"{table}: it lacks the columns {', '.join(rows.absent_columns)}"
    wanted = [
        name for name in layout.COLUMNS if name not in [*rows.absent_columns, "ground_truth_transcript", "gender"]
    ]
    for line, row in zip(rows.lines, rows.table.to_pylist(), strict=True):
        where, pair = f"{table}, line {line}", (row["mixture_utterance"], row["enrolment_speakers_utterance"])
        if seen.setdefault(pair, line) != line:
            yield f"{where}: it repeats the pair on line {seen[pair]}"
        if empty := [name for name in wanted if row[name] in (None, "")]:
            yield f"{where}: there is no value for {', '.join(empty)}"
        if row["segments"] is None:
            yield f"{where}: there are no activity labels for {row['speaker']} in {pair[0]}"
        elif (seconds := row["mixture_duration"]) and any(
            start < -TOLERANCE or end > seconds + TOLERANCE for start, end in row["segments"]
        ):
            yield f"{where}: the activity labels reach outside the mixture's {seconds:g} s"


def _audio_problems(store: Folder, rows: Rows) -> Iterator[str]:
    present = audio_files(store, rows.part)
    for column, duration in layout.DURATIONS.items():
        for file, stated in dict.fromkeys(zip(rows.files(column), rows.table[duration].to_pylist(), strict=True)):
            if file not in present:
                continue
            path = store.root / rows.part.path(file)
            try:
                found, seconds = audio.info(path), audio.duration(path)
            except (ValueError, OSError) as error:
                yield str(error)
                continue
            if (found.rate, found.channels) != (audio.SAMPLE_RATE, 1):
                yield f"{path}: it has {found.channels} channels at {found.rate} Hz, not 1 at {audio.SAMPLE_RATE}"
            if stated is not None and abs(seconds - stated) > TOLERANCE:
                yield f"{path}: it lasts {seconds:.2f} s, but the table says {stated:g} s"


def _stale_metadata(store: Store, rows: Rows) -> Iterator[str]:
    if store.has(path := rows.part.metadata):
        store.fetch([path])
        try:
            current = pq.ParquetFile(store.root / path).read().equals(metadata_table(rows))
        except pa.ArrowInvalid:
            current = False
        if not current:
            yield f"{store.describe(path)}: it no longer matches the table; `ps4 dataset publish` rewrites it"


def _leaks(store: Store, parts: Sequence[Rows]) -> Iterator[str]:
    def recordings(rows: Rows) -> set[str]:
        return set(map(layout.recording_of, rows.table["mixture_utterance"].unique().to_pylist()))

    training = {rows.part.subset: recordings(rows) for rows in parts if rows.part.split == "train"}
    for rows in (rows for rows in parts if rows.part.split != "train"):
        for recording in sorted(recordings(rows) & training.get(rows.part.subset, set())):
            yield f"{store.describe(rows.part.table)}: the recording {recording} is in the training split too"


def _unused(store: Store, parts: Sequence[Rows]) -> Iterator[str]:
    checked = Counter(rows.part.root for rows in parts)
    for root, part in {rows.part.root: rows.part for rows in parts}.items():
        used = {file for rows in parts if rows.part.root == root for c in layout.AUDIO for file in rows.files(c)}
        complete = checked[root] == sum(other.root == root for other in store.parts)
        if complete and (unused := audio_files(store, part) - used):
            yield f"{store.describe(root)}: no row uses {len(unused):,} of its audio files, such as {min(unused)}."
