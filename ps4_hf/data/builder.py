"""`load_dataset`: a `datasets` builder for corpora in the REAL-PS4 and REAL-T layouts."""

import hashlib
import logging
import math
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

import datasets
import pyarrow as pa
from datasets.builder import Key
from datasets.exceptions import DatasetGenerationError

from .. import __version__
from ..io.files import NO_ROOM
from ..io.hub import Token
from ..io.names import safe_name
from . import layout
from .feature import StreamInfo, Waveform
from .layout import Part
from .rows import SEGMENTS, TYPES, with_same_columns
from .screening import MAX_BAD_SHARE, left_out, screened_rows
from .stores import Repository, Store, open_store, source_files

SHARDS = 64  # at most, for each part of a stream: loader workers take whole shards, and `shuffle` reorders them
FEATURES = datasets.Features(
    {column: Waveform() for column in layout.AUDIO}
    | datasets.Features.from_arrow_schema(
        pa.schema({"segments": SEGMENTS} | {name: TYPES[kind] for name, kind in layout.COLUMNS.items()})
    )
)

logger = logging.getLogger(__name__)


class RealPS4(datasets.ArrowBasedBuilder):
    """Rows point at the audio files, in the folder or in the Hub's cache, so Arrow holds only the tables."""

    def __init__(
        self,
        store: Store,
        parts: Sequence[Part],
        streaming: bool,
        cache_dir: str | None,
        max_bad_share: float,
        num_proc: int,
    ) -> None:
        self.store, self.parts, self.streaming = store, parts, streaming
        self.max_bad_share, self.num_proc = max_bad_share, num_proc
        self.revision = store.commit or _content_hash(store, parts)
        # A file that has been lost, damaged or mended since the last load changes the key, and so does a new release,
        # which may read rows differently. Only the Arrow tables are made again: downloads are in the Hub's own cache.
        folders = sorted({part.path(folder) for part in parts for _, folder in layout.AUDIO.values()})
        audio_states = [store.state(folder) for folder in folders]
        key = repr((__version__, str(store.root), self.revision, parts, audio_states, max_bad_share))
        super().__init__(
            cache_dir=cache_dir,
            dataset_name="real_ps4",
            config_name=safe_name("_".join(dict.fromkeys(part.subset for part in parts))),
            hash=hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()[:16],
            **({"repo_id": store.name, "token": store.token} if isinstance(store, Repository) else {}),
        )

    def prepare(self) -> None:
        """Fill the cache. `datasets` would hide a full disk behind an error of its own, which names nothing."""
        try:
            self.download_and_prepare()
        except (DatasetGenerationError, OSError) as error:
            for cause in (error, error.__context__):
                if isinstance(cause, OSError) and cause.errno in NO_ROOM:
                    raise OSError(cause.errno, os.strerror(cause.errno), self.cache_dir) from error
            raise

    def _info(self) -> datasets.DatasetInfo:
        checksums = {self.store.name: {"num_bytes": None, "checksum": self.revision}}
        kind = StreamInfo if self.streaming else datasets.DatasetInfo
        return kind(features=FEATURES.copy(), download_checksums=checksums)

    def _split_generators(self, dl_manager: object) -> list[datasets.SplitGenerator]:
        shards: dict[str, list[pa.Table]] = {}
        tables, notes = zip(*map(self._table, self.parts), strict=True)
        for part, table in zip(self.parts, with_same_columns(tables), strict=True):
            if layout.MODEL_LABELLED in table.column_names:
                self.info.features[layout.MODEL_LABELLED] = datasets.Value("string")
            size = math.ceil(len(table) / SHARDS) if self.streaming else len(table)
            slices = [table.slice(first, size) for first in range(0, len(table), size)]
            shards.setdefault(part.split, []).extend(slices)
            if self.streaming:
                _count_unlabelled(table["segments"], part.subset)
        self.info.description = "\n".join(filter(None, notes))  # which the cache keeps
        return [datasets.SplitGenerator(split, {"shards": tables}) for split, tables in shards.items()]

    def _table(self, part: Part) -> tuple[pa.Table, str]:
        """A part's usable rows, and a note on the others."""
        store = self.store
        rows = screened_rows(store, part, self.num_proc)
        if not rows.lines:
            raise ValueError(f"{store.describe(part.table)}: there are no rows in it")
        if rows.absent_columns:
            logger.warning("%s lacks %s, which load empty.", part.table, ", ".join(rows.absent_columns))
        bad = [(rows.name(index), fault) for index, fault in sorted(rows.faults.items())]
        note = left_out(store.describe(part.table), bad, len(rows.lines), self.max_bad_share)
        rows = rows.without_faults()
        locate = store.url if self.streaming and isinstance(store, Repository) else store.root.joinpath
        columns = {}
        for column in layout.AUDIO:
            files = rows.files(column)
            paths = {file: str(locate(part.path(file))) for file in set(files)}
            columns[column] = FEATURES[column].cast_storage(pa.array([paths[file] for file in files], pa.string()))
        return pa.table(columns | {name: rows.table[name] for name in rows.table.column_names}), note

    def _generate_tables(self, shards: list[pa.Table]) -> Iterator[tuple[Key, pa.Table]]:
        for index, table in enumerate(shards):
            yield Key(index, 0), table


def load_dataset(
    path: str | os.PathLike[str],
    name: str | Sequence[str] | None = None,
    *,
    split: Any = None,
    streaming: bool = False,
    revision: str | None = None,
    token: Token = None,
    cache_dir: str | os.PathLike[str] | None = None,
    num_proc: int | None = None,
    max_bad_share: float = MAX_BAD_SHARE,
) -> Any:
    """Load REAL-PS4, REAL-T or a corpus from `ps4 corpus build`, as `datasets.load_dataset` would.

    A row has `mixture` and `enrollment` (each with `array`, `sampling_rate` and `path`), `segments` (when the target
    talks, in seconds from the mixture's start; `None` if unlabelled) and the 13 columns of the dataset's card.
    If models labelled any of the rows, `model_labelled` says which labels and which models.

    Args:
        path: A corpus's or a subset's folder or, if there is no such folder, a dataset on the Hub.
        name: A subset such as "AMI", or several in a list or between commas. Case and hyphens are ignored.
            By default, all.
        split: A split, a slice such as "train[:100]", or a list of them. By default a dict of all splits is returned.
            Splits are named after their folders: train, validation, dev, eval1, eval2.
        streaming: Return iterable datasets, which fetch audio as it is read and store none. Streams can't be
            sliced; use `take` and `skip`.
        revision: A branch, tag or commit on the Hub.
        token: For a private or gated repository. By default, the one from `hf auth login`.
        cache_dir: Where downloads and the rows' cache go, in place of the Hugging Face defaults.
        num_proc: How many processes check the audio files' headers, which is about half of a folder's first load.
            Downloads always run eight at a time.
        max_bad_share: A row whose audio, cell or label is missing or can't be read is left out, and named in a warning
            and in `info.description`. More than this share of a subset's rows in a split is an error.
            Slices count the rows that remain.

    Only the audio of the rows asked for is downloaded, and an interrupted download carries on at the next call.

    Raises:
        FileNotFoundError: The corpus, or the audio of too many rows, is missing.
        ValueError: There is no such subset or split, a table is malformed, or too many rows are.
    """
    if num_proc is not None and num_proc < 1:
        raise ValueError(f"num_proc is {num_proc}, but must be at least 1")
    cache = None if cache_dir is None else os.fspath(cache_dir)
    store = open_store(path, revision, token, cache)
    parts = layout.select(store.parts, name)
    split = _checked(split, list(dict.fromkeys(part.split for part in parts)))
    builder = RealPS4(store, parts, streaming, cache, max_bad_share, num_proc or 1)
    if not streaming:
        builder.prepare()
        loaded = builder.as_dataset(split)
    elif isinstance(split, list):
        loaded = list(map(builder.as_streaming_dataset, split))
    else:
        loaded = builder.as_streaming_dataset(split)
    if builder.info.description:
        logger.warning("%s", builder.info.description)
    if streaming:
        return loaded
    for rows in _each_split(loaded):
        _count_unlabelled(rows.data["segments"], f"{store.name} ({rows.split})")
        if isinstance(store, Repository):
            paths = {path for column in layout.AUDIO for path in audio_paths(rows, column)}
            store.fetch(path[len(str(store.root)) + 1 :].replace(os.sep, "/") for path in paths)
    return loaded


def audio_paths(rows: datasets.Dataset, column: str) -> list[str]:
    """Each row's "mixture" or "enrollment" file on this machine, without decoding any."""
    stored = rows.select_columns(column).with_format("arrow")[:][column].combine_chunks()
    if stored.field("bytes").null_count < len(stored):
        raise ValueError(f"the {column} column holds audio that is in no file, as after a `map` that changed it")
    return stored.field("path").to_pylist()


def revision_of(rows: datasets.Dataset | datasets.IterableDataset) -> str:
    """What loaded rows came from: the Hub's commit, or for a folder "sha256:" and a hash of its tables and labels."""
    return "+".join(source["checksum"] for source in rows.info.download_checksums.values())


def _content_hash(store: Store, parts: Sequence[Part]) -> str:
    digest = hashlib.sha256()
    for path in source_files(store, parts):
        with (store.root / path).open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return f"sha256:{digest.hexdigest()}"


def _each_split(loaded: Any) -> list[datasets.Dataset]:
    if isinstance(loaded, dict):
        return list(loaded.values())
    return loaded if isinstance(loaded, list) else [loaded]


def _checked(split: Any, splits: list[str]) -> Any:
    if isinstance(split, list | tuple):
        return [_checked(one, splits) for one in split]
    if not isinstance(split, str | datasets.NamedSplit):
        return split
    without_slices = re.sub(r"\[.*?\]|\(.*?\)|\s", "", str(split))
    for name in without_slices.split("+"):
        if name.lower() not in [*splits, "all"]:
            raise ValueError(f"there is no split {name!r}: the splits are {', '.join(splits)}")
    return str(split).lower()


def _count_unlabelled(segments: pa.ChunkedArray, where: str) -> None:
    if segments.null_count:
        message = "%s: %d of %d rows have no activity labels, and load with segments=None."
        logger.warning(message, where, segments.null_count, len(segments))
