"""Outputs that appear whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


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
        if error.strerror and error.filename == str(partial):  # the hidden name would mean nothing to users
            error.filename = str(path)
        raise
    finally:
        if partial.is_dir():
            shutil.rmtree(partial)
        else:
            partial.unlink(missing_ok=True)
