"""Importing large libraries quickly."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

MANY_OBJECTS = 100_000


@contextmanager
def without_garbage_collection() -> Iterator[None]:
    """PyTorch and transformers make a million objects that all stay. Searching them takes a fifth of the import."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            new_objects = gc.get_count()[0]
            if new_objects > MANY_OBJECTS:
                gc.collect()  # once; left alone, the collector would search them in each of its three generations
            gc.enable()
