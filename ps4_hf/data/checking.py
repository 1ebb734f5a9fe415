"""Find everything that is wrong with a corpus."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.parquet as pq

from .. import audio
from ..io.hub import Token
from . import layout
from .rows import Rows, audio_files, missing_audio, read_rows, with_same_columns
from .screening import unreadable_audio
from .statistics import statistics_table
from .stock import metadata_table
from .stores import Folder, Store, open_store

TOLERANCE = 0.1  # seconds by which a file or a segment may differ from its row's duration
ROWS_AT_A_TIME = 1000  # that are held as Python objects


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
    store = open_store(path, revision, token)
    findings = Findings()
    parts: list[Rows] = []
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
        untranscribed = rows.table["ground_truth_transcript"].to_pylist().count("")
        if untranscribed:
            findings.notes.append(f"{part.table}: {untranscribed:,} of {len(rows.lines):,} rows have no transcript.")
    findings.problems += _recordings_in_two_splits(store, parts)
    findings.notes += _unused(store, parts)
    if not isinstance(store, Folder):
        findings.notes.append("The audio was not downloaded, so only its presence and size were checked.")
    findings.statistics = statistics_table(parts)
    return findings


def _row_problems(store: Store, rows: Rows) -> Iterator[str]:
    table = store.describe(rows.part.table)
    if not rows.lines:
        yield f"{table}: there are no rows in it"
    if rows.absent_columns:
        yield f"{table}: it lacks the columns {', '.join(rows.absent_columns)}"
    may_be_empty = [*rows.absent_columns, "ground_truth_transcript", "gender"]
    required = [name for name in layout.COLUMNS if name not in may_be_empty]
    first_lines: dict[tuple[str, str], int] = {}
    cells = (row for batch in rows.table.to_batches(ROWS_AT_A_TIME) for row in batch.to_pylist())
    for line, row in zip(rows.lines, cells, strict=True):
        where = f"{table}, line {line}"
        pair = row["mixture_utterance"], row["enrolment_speakers_utterance"]
        if first_lines.setdefault(pair, line) != line:
            yield f"{where}: it repeats the pair on line {first_lines[pair]}"
        empty = [name for name in required if row[name] in (None, "")]
        if empty:
            yield f"{where}: there is no value for {', '.join(empty)}"
        segments, seconds = row["segments"], row["mixture_duration"]
        if segments is None:
            yield f"{where}: there are no activity labels for {row['speaker']} in {pair[0]}"
        elif seconds and any(start < -TOLERANCE or end > seconds + TOLERANCE for start, end in segments):
            yield f"{where}: the activity labels reach outside the mixture's {seconds:g} s"


def _audio_problems(store: Folder, rows: Rows) -> Iterator[str]:
    present = audio_files(store, rows.part)
    for column, duration in layout.DURATIONS.items():
        for file, stated in dict.fromkeys(zip(rows.files(column), rows.table[duration].to_pylist(), strict=True)):
            if file not in present:
                continue
            path = store.root / rows.part.path(file)
            try:
                found = audio.info(path)
                seconds = found.seconds or audio.duration(path)
            except (ValueError, OSError) as error:
                yield str(error)
                continue
            if (found.rate, found.channels) != (audio.SAMPLE_RATE, 1):
                yield f"{path}: it has {found.channels} channels at {found.rate} Hz, not 1 at {audio.SAMPLE_RATE}"
            if stated is not None and abs(seconds - stated) > TOLERANCE:
                yield f"{path}: it lasts {seconds:.2f} s, but the table says {stated:g} s"


def _stale_metadata(store: Store, rows: Rows) -> Iterator[str]:
    path = rows.part.metadata
    if not store.has(path):
        return
    store.fetch([path])
    try:
        stored = pq.ParquetFile(store.root / path).read()
        # The file has an empty `model_labelled` column if any other part of the corpus is model-labelled.
        stored, expected = with_same_columns([stored, metadata_table(rows)])
        is_current = stored.equals(expected)
    except pa.ArrowInvalid:
        is_current = False
    if not is_current:
        yield f"{store.describe(path)}: it no longer matches the table; `ps4 dataset publish` rewrites it"


def _recordings_in_two_splits(store: Store, parts: Sequence[Rows]) -> Iterator[str]:
    def recordings(rows: Rows) -> set[str]:
        return set(map(layout.recording_of, rows.table["mixture_utterance"].unique().to_pylist()))

    training = {rows.part.subset: recordings(rows) for rows in parts if rows.part.split == "train"}
    for rows in (rows for rows in parts if rows.part.split != "train"):
        for recording in sorted(recordings(rows) & training.get(rows.part.subset, set())):
            yield f"{store.describe(rows.part.table)}: the recording {recording} is in the training split too"


def _unused(store: Store, parts: Sequence[Rows]) -> Iterator[str]:
    for root, part in {rows.part.root: rows.part for rows in parts}.items():
        sharing = [rows for rows in parts if rows.part.root == root]
        used = {file for rows in sharing for column in layout.AUDIO for file in rows.files(column)}
        complete = len(sharing) == sum(other.root == root for other in store.parts)
        unused = audio_files(store, part) - used
        if complete and unused:
            yield f"{store.describe(root)}: no row uses {len(unused):,} of its audio files, such as {min(unused)}."
