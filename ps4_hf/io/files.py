"""Outputs that appear whole or not at all."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)  # a write that fails so doesn't name its file


def check_output(path: Path, overwrite: bool) -> None:
    """Refuse a file that can't or mustn't be written, before the work that would fill it."""
    if path.is_dir():
        raise IsADirectoryError(f"{path}: it is a folder")
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path}: it exists already; pass --overwrite to replace it")
    check_parent(path)


def check_parent(path: Path) -> None:
    """Refuse a path whose folder can't be written in, or made."""
    folder = next((parent for parent in path.parents if parent.exists()), Path())
    if not folder.is_dir():
        raise NotADirectoryError(f"{path}: {folder} is not a folder")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise PermissionError(f"{path}: its folder is read-only; choose another output with -o")


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a hidden sibling of `path` to fill, and rename it to `path` if the block succeeds.

    The sibling may become a file or a folder. A file replaces an existing file; a folder only an empty folder.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex[:12]}.partial")
    try:
        yield partial
        partial.replace(path)
    except OSError as error:
        name = error.filename or (partial if error.errno in NO_ROOM else "")
        if error.strerror and str(name).startswith(str(partial)):  # the hidden name would mean nothing to users
            error.filename = str(path) + str(name).removeprefix(str(partial))
        raise
    finally:
        if partial.is_dir():
            shutil.rmtree(partial)
        elif partial.exists():
            partial.unlink()
