"""Put a finished subset in its place, without losing anything that was there."""

import hashlib
import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from ..data import layout
from ..data.layout import RECORDS
from .cutting import Record
from .writing import write_json

INVENTORY = f"{RECORDS}/.inventory.json"  # no recording's name starts with a dot
LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")


def link(source: Path, target: Path) -> None:
    """Give a file a second name, so that an interruption still finds it under the first."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source, target)
    except OSError:  # some file systems have no links
        shutil.copy2(source, target)


def write_inventory(subset: Path, records: Sequence[Record]) -> None:
    """Note what the build wrote, so that the next one can tell it from what people added or edited."""
    write_json(subset / INVENTORY, {"files": _contents(subset), "recordings": [r["fingerprint"] for r in records]})


def _contents(subset: Path) -> dict[str, str | int]:
    contents: dict[str, str | int] = {}
    derived = Path(layout.built_part("any").metadata).name  # `ps4 dataset publish` rewrites it
    for path in sorted(subset.rglob("*")):
        name = path.relative_to(subset).as_posix()
        if path.is_file() and not name.startswith(f"{RECORDS}/") and path.name not in (*LITTER, derived):
            is_audio = path.suffix == ".wav"
            contents[name] = path.stat().st_size if is_audio else hashlib.sha256(path.read_bytes()).hexdigest()
    return contents


def check_replaceable(subset: Path, overwrite: bool, records: Sequence[Record] | None = None) -> None:
    """Refuse to replace a subset unless all that it holds is built again, or `overwrite` is set.

    Files that no build wrote are never replaced.
    """
    if not subset.exists() or (subset.is_dir() and not any(subset.iterdir())):
        return
    if not (subset / INVENTORY).is_file():
        raise FileExistsError(f"{subset}: it exists, and no build wrote it; choose another name or output folder")
    inventory = json.loads((subset / INVENTORY).read_text(encoding="utf-8"))
    for name, content in _contents(subset).items():
        if name not in inventory["files"]:
            raise FileExistsError(f"{subset / name}: no build wrote this file; move it out of {subset.name}")
        if content != inventory["files"][name] and not overwrite:
            raise FileExistsError(f"{subset / name}: it was edited after the last build; --overwrite replaces it")
    if records is not None and not overwrite and set(inventory["recordings"]) - {r["fingerprint"] for r in records}:
        raise FileExistsError(f"{subset}: it was built from other recordings or rules; --overwrite replaces it")


def swap(finished: Path, subset: Path, spare: Path) -> None:
    """Move `finished` to `subset`, and what was there to `spare`."""
    shutil.rmtree(spare, ignore_errors=True)
    try:
        if subset.exists():
            subset.rename(spare)
        finished.rename(subset)
    finally:
        if spare.exists() and not subset.exists():
            spare.rename(subset)
