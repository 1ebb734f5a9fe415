"""Lock files that die with their process, and that their holder removes."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

if sys.platform != "win32":
    import fcntl

UNSUPPORTED = (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP)  # some network file systems have no locks


@contextmanager
def locked(path: Path, wait: bool) -> Iterator[bool]:
    """Hold a lock file, and yield whether that keeps others out, which it can't where there are no locks.

    Raises:
        BlockingIOError: Someone else holds it, and `wait` is false.
    """
    while True:
        is_new = not path.exists()
        with path.open("ab") as file:
            is_exclusive = _lock(file.fileno(), wait)
            if not _is_at(file.fileno(), path):  # its last holder removed it after we opened it
                continue
            try:
                yield is_exclusive
            finally:
                if sys.platform == "win32":  # where an open file can't be removed
                    file.close()
                if is_exclusive or is_new:
                    path.unlink(missing_ok=True)
            return


def _lock(descriptor: int, wait: bool) -> bool:
    if sys.platform == "win32":
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno in UNSUPPORTED:
            return False
        raise
    return True


def _is_at(descriptor: int, path: Path) -> bool:
    with suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(descriptor), path.stat())
    return False
