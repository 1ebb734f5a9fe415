"""The files with which plain `datasets.load_dataset` reads a corpus: a metadata file for each part, and the card."""

import os
from collections import Counter
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from ..io.files import atomic
from ..io.tables import read_text, write_text
from . import layout
from .card import updated_card
from .rows import Rows, read_complete, read_rows, with_same_columns
from .stores import Folder, Store, open_folder


def metadata_table(rows: Rows) -> pa.Table:
    """`datasets` turns each column that ends in _file_name into an audio column."""
    files = {f"{column}_file_name": pa.array(rows.files(column), pa.string()) for column in layout.AUDIO}
    return pa.table(files | {name: rows.table[name] for name in rows.table.column_names})


def metadata_files(parts: Sequence[Rows]) -> dict[str, bytes]:
    """Those of all the parts of a corpus, by path. `datasets` refuses files whose columns differ."""
    files = {}
    for rows, table in zip(parts, with_same_columns(list(map(metadata_table, parts))), strict=True):
        file = pa.BufferOutputStream()
        pq.write_table(table, file)
        files[rows.part.metadata] = file.getvalue().to_pybytes()
    return files


def publishable(store: Store) -> list[Rows]:
    """Every part's rows, provided that stock `datasets` can load them."""
    parts_in = Counter(part.root for part in store.parts)
    for part in store.parts:
        if parts_in[part.root] > 1:  # they would need the same metadata file
            raise ValueError(
                f"{store.name}: {part.table} shares its audio folders with another table, "
                "which stock `datasets` can't load; `ps4_hf.load_dataset` can"
            )
    return [read_complete(store, part) for part in store.parts]


def write_stock_files(folder: str | os.PathLike[str], license: str | None = None) -> list[str]:
    """Write a folder's metadata and card. Returns their paths in the folder."""
    store = open_folder(folder)
    parts = publishable(store)
    write_metadata(store, parts)
    write_card(store, parts, license)
    return [*(rows.part.metadata for rows in parts), layout.CARD]


def write_metadata(store: Folder, parts: Sequence[Rows]) -> None:
    for path, content in metadata_files(parts).items():
        if not store.has(path) or (store.root / path).read_bytes() != content:
            with atomic(store.root / path) as partial:
                partial.write_bytes(content)


def described_parts(store: Folder, known: Sequence[Rows]) -> list[Rows]:
    """Every part that has metadata. Those that are `known` aren't read again."""
    read = {rows.part: rows for rows in known}
    return [read.get(part) or read_rows(store, part) for part in store.parts if store.has(part.metadata)]


def write_card(store: Folder, parts: Sequence[Rows], license: str | None = None) -> None:
    card = read_text(store.root / layout.CARD) if store.has(layout.CARD) else None
    write_text(store.root / layout.CARD, updated_card(card, parts, license))
