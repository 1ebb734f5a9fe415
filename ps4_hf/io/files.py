"""Outputs that appear whole or not at all, even if their process is killed or has a rival.

Work in progress is hidden beside the outputs:

.ID.lock      held by the process that owns the two below, or that claims an output
.ID.partial   a file or folder that is being filled
.ID.ready     a folder of finished files that are being moved out
"""

import errno
import hashlib
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from .locks import locked
from .names import file_key

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)  # a write that fails so doesn't name its file
HIDDEN = re.compile(r"\.[0-9a-f]{12}\.(lock|partial)")
NAMES_PER_WRITE = 32  # a folder is cleaned so rarely that a write costs no more than listing this many names
CLAIM_TRIES, CLAIM_PAUSE = 10, 0.02  # seconds; a run that is only cleaning holds a lock for an instant

_writes_before_cleaning: dict[Path, int] = {}


def check_output(path: Path, overwrite: bool) -> None:
    """Refuse a file that can't or mustn't be written, before the work that would fill it."""
    if path.is_dir():
        raise IsADirectoryError(f"{path}: it is a folder")
    if path.exists() and not overwrite:
        raise _exists(path)
    check_parent(path)


def check_parent(path: Path) -> None:
    """Refuse a path whose folder can't be written in, or made."""
    folder = next((parent for parent in path.parents if parent.exists()), Path())
    if not folder.is_dir():
        raise NotADirectoryError(f"{path}: {folder} is not a folder")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise PermissionError(f"{path}: its folder is read-only; choose another output with -o")


@contextmanager
def atomic(path: str | os.PathLike[str], overwrite: bool = True) -> Iterator[Path]:
    """Yield a hidden sibling of `path` to fill, and rename it to `path` if the block succeeds.

    The sibling may become a file or a folder. A file replaces an existing file; a folder only an empty folder.
    Without `overwrite` nothing is replaced, however late it appeared.
    """
    path = Path(path)
    with _partial(path.parent, shown=path) as partial:
        yield partial
        if overwrite:
            partial.replace(path)
        else:
            _add(partial, path)


@contextmanager
def together(folder: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a hidden folder to fill with files, and move them all into `folder` if the block succeeds.

    If the process is killed while they move, `clean` moves the rest. So a rerun finds all of them or none, and
    never some of them among the files that they were to replace.
    """
    with _partial(folder, shown=folder) as partial:
        partial.mkdir()
        yield partial
        paths = [folder / name for name in sorted(os.listdir(partial))]
        for path in paths:
            check_output(path, overwrite)
        if overwrite:
            for path in paths:
                path.unlink(missing_ok=True)
        ready = partial.rename(partial.with_suffix(".ready"))
        for path in paths:
            _add(ready / path.name, path)


@contextmanager
def claim(path: Path) -> Iterator[None]:
    """Keep other runs from claiming `path`, which may stand for several outputs. See which exist once it is held.

    Raises:
        BlockingIOError: A live run holds the claim.
    """
    digest = hashlib.sha256(os.fsencode(file_key(path.name))).hexdigest()
    lock = path.with_name(f".{digest[:12]}.lock")
    _prepare(path.parent)
    if lock.exists():  # its last holder may have been killed
        clean(path.parent)
    with ExitStack() as stack:
        for _ in range(CLAIM_TRIES):
            with suppress(BlockingIOError), _shown_as(lock, path):
                stack.enter_context(locked(lock, wait=False))
                break
            time.sleep(CLAIM_PAUSE)
        else:
            raise BlockingIOError(f"{path}: another run is writing it; let that one finish, or choose another -o")
        yield


def clean(folder: Path) -> None:
    """Clear away what killed runs left in a folder. Writing or claiming there does this too."""
    try:
        names = os.listdir(folder)
    except (FileNotFoundError, PermissionError):
        return
    for path in (folder / name for name in names if HIDDEN.fullmatch(name)):
        if path.is_dir():  # it is reached through its lock; one that has none isn't ours
            continue
        lock = path.with_suffix(".lock")
        # A live run's files stay, as do those that only another user may remove.
        with suppress(BlockingIOError, PermissionError), locked(lock, wait=False) as is_exclusive:
            if is_exclusive:
                _settle(lock)
    if len(names) >= NAMES_PER_WRITE:
        _writes_before_cleaning[folder.absolute()] = len(names) // NAMES_PER_WRITE


def _prepare(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    writes = _writes_before_cleaning.pop(folder.absolute(), 0)
    if writes:
        _writes_before_cleaning[folder.absolute()] = writes - 1
    else:
        clean(folder)


@contextmanager
def _partial(folder: Path, shown: Path) -> Iterator[Path]:
    """A free hidden name in a folder, safe from `clean` until the block ends. Errors call it `shown`."""
    _prepare(folder)
    lock = folder / f".{uuid.uuid4().hex[:12]}.lock"
    partial = lock.with_suffix(".partial")
    with _shown_as(lock, shown), locked(lock, wait=True), _shown_as(partial, shown):
        try:
            yield partial
        finally:
            _settle(lock)


def _settle(lock: Path) -> None:
    """Drop a lock's unfinished work, and move out its finished work."""
    partial, ready = lock.with_suffix(".partial"), lock.with_suffix(".ready")
    if partial.is_dir():
        shutil.rmtree(partial)
    elif partial.exists():
        partial.unlink()
    if ready.is_dir():
        for file in list(ready.iterdir()):
            with suppress(FileExistsError):  # it was moved already, or a later run has written its own
                _add(file, lock.with_name(file.name))
        shutil.rmtree(ready)


def _add(finished: Path, path: Path) -> None:
    """Give a finished file a name that must be free. Unlike a rename, a link fails if it isn't."""
    try:
        os.link(finished, path)
    except OSError:
        if path.exists():
            raise _exists(path) from None
        finished.replace(path)  # folders, and disks such as memory cards, have no links


def _exists(path: Path) -> FileExistsError:
    return FileExistsError(f"{path}: it exists already; pass --overwrite to replace it")


@contextmanager
def _shown_as(hidden: Path, shown: Path) -> Iterator[None]:
    """Reword errors, since a hidden name would mean nothing to users."""
    try:
        yield
    except (OSError, ValueError) as error:
        if isinstance(error, OSError) and error.strerror:
            name = str(error.filename or (hidden if error.errno in NO_ROOM else ""))
            if name.startswith(str(hidden)):
                error.filename = str(shown) + name.removeprefix(str(hidden))
        elif str(error).startswith(str(hidden)):
            error.args = (str(shown) + str(error).removeprefix(str(hidden)),)
        raise
