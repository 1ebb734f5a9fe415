"""Put a finished subset in its place, without losing anything that was there."""

import hashlib
import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..data import layout
from ..data.layout import RECORDS
from ..io.tables import read_text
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


def check_replaceable(subset: Path, overwrite: bool) -> None:
    """Refuse to replace files that no build wrote and, unless `overwrite` is set, files that were edited since."""
    if not subset.exists() or (subset.is_dir() and not any(subset.iterdir())):
        return
    if not (subset / INVENTORY).is_file():
        raise FileExistsError(f"{subset}: it exists, and no build wrote it; choose another name or output folder")
    inventory = _inventory(subset)
    for name, content in _contents(subset).items():
        if name not in inventory["files"]:
            raise FileExistsError(f"{subset / name}: no build wrote this file; move it out of {subset.name}")
        if content != inventory["files"][name] and not overwrite:
            raise FileExistsError(f"{subset / name}: it was edited after the last build; --overwrite replaces it")


def check_rebuilt(subset: Path, records: Sequence[Record], failures: Sequence[str]) -> None:
    """Refuse to replace a subset that holds anything but what the records make again."""
    earlier = _inventory(subset)["recordings"] if (subset / INVENTORY).is_file() else []
    if set(earlier) - {record["fingerprint"] for record in records}:
        cause = f", or from one that now fails ({failures[0]})" if failures else ""
        raise FileExistsError(f"{subset}: it was built from other recordings or rules{cause}; --overwrite replaces it")


def _inventory(subset: Path) -> dict[str, Any]:
    return json.loads(read_text(subset / INVENTORY))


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
