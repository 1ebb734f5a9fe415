"""Rows that can't be used. A few are left out and named, as users can't repair someone else's corpus."""

import os
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

from .. import audio
from . import layout
from .layout import Part
from .rows import Rows, audio_files, missing_audio, read_rows
from .stores import Repository, Store

MAX_BAD_SHARE = 0.1
ROWS_IN_A_MESSAGE = 20
BYTES_A_SECOND = 2 * audio.SAMPLE_RATE  # of the layout's audio
ROUNDING_SECONDS = 0.01  # of a table's durations
MOST_SUSPECTS = 200  # a corpus in a leaner format has nothing but files that seem too small
FILES_PER_BATCH = 64  # that a worker process gets at a time


def screened_rows(store: Store, part: Part, num_proc: int = 1) -> Rows:
    """Every row of a part, with the faults of its cells, labels and audio."""
    rows = read_rows(store, part, report=lambda _: None)  # the rows that a problem touches have it as their fault
    bad_files: dict[str, Exception] = {file: FileNotFoundError(why) for file, why in missing_audio(store, rows).items()}
    bad_files |= {file: ValueError(why) for file, why in unreadable_audio(store, rows, num_proc).items()}
    faults = dict(rows.faults)
    for column in layout.AUDIO:
        faults |= {index: bad_files[file] for index, file in enumerate(rows.files(column)) if file in bad_files}
    return replace(rows, faults=faults)


def unreadable_audio(store: Store, rows: Rows, num_proc: int = 1) -> dict[str, str]:
    """A message for each file whose header can't be read. Of those on the Hub, only the suspects are downloaded."""
    present = audio_files(store, rows.part)
    stated: dict[str, float | None] = {}
    for column, duration in layout.DURATIONS.items():
        stated.update(zip(rows.files(column), rows.table[duration].to_pylist(), strict=True))
    seconds = {file: stated[file] for file in stated if file in present}
    files = _too_small(store, rows.part, seconds) if isinstance(store, Repository) else list(seconds)
    store.fetch(map(rows.part.path, files))
    paths = [os.path.join(store.root, rows.part.path(file)) for file in files]
    if num_proc == 1:
        problems = list(map(_header_problem, paths))
    else:
        with ProcessPoolExecutor(num_proc) as pool:
            problems = list(pool.map(_header_problem, paths, chunksize=FILES_PER_BATCH))
    return {file: problem for file, problem in zip(files, problems, strict=True) if problem}


def _header_problem(path: str) -> str | None:
    try:
        audio.duration(path)
    except (ValueError, OSError) as error:
        return str(error)
    return None


def _too_small(store: Repository, part: Part, seconds: dict[str, float | None]) -> list[str]:
    """The files that are too small for their duration, worst first."""
    filled = {}
    for file, stated in seconds.items():
        least = max((stated or 0) - ROUNDING_SECONDS, ROUNDING_SECONDS) * BYTES_A_SECOND
        filled[file] = store.files[part.path(file)] / least
    return sorted((file for file in filled if filled[file] < 1), key=filled.__getitem__)[:MOST_SUSPECTS]


def left_out(where: str, bad: Sequence[tuple[str, Exception]], total: int, max_share: float = MAX_BAD_SHARE) -> str:
    """A note on the rows that are left out, given their names and faults. If they are too many, an error."""
    if not bad:
        return ""
    count = f"{where}: {len(bad):,} of {total:,} rows"
    if len(bad) > max_share * total or len(bad) == total:
        first = bad[0][1]
        kind = FileNotFoundError if isinstance(first, FileNotFoundError) else ValueError
        limit = f"at most {100 * max_share:g} % are left out"
        raise kind(f"{count} can't be used, and {limit}; `ps4 dataset check` lists their faults. The first: {first}")
    lines = [f"{count} are left out:", *(f"  {name}: {fault}" for name, fault in bad[:ROWS_IN_A_MESSAGE])]
    if len(bad) > ROWS_IN_A_MESSAGE:
        lines.append(f"  and {len(bad) - ROWS_IN_A_MESSAGE:,} more; `ps4 dataset check` lists their faults")
    return "\n".join(lines)
