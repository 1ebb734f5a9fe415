"""A disk that is nearly full, and a folder that can't be written in, even for root."""

from contextlib import contextmanager
from unittest.mock import patch

import pytest


@contextmanager
def room_for(size):
    """No file may grow past `size` bytes."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def read_only(folder):
    return patch("os.access", lambda path, _: path != folder)
