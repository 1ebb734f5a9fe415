"""Workers that each compute on one thread, so that no core waits for another inside a call to PyTorch."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import torch

Result = TypeVar("Result")


def side_by_side(function: Callable[[Any], Result], items: Iterable[Any], ahead: int | None = None) -> Iterator[Result]:
    """`map` on as many workers as PyTorch has threads. Inside a worker that is one, so calls can be nested."""
    threads = torch.get_num_threads()
    if threads == 1:
        return map(function, items)
    return in_order(_pool(threads, os.getpid()), function, items, ahead)


def in_order(
    pool: ThreadPoolExecutor, function: Callable[[Any], Result], items: Iterable[Any], ahead: int | None
) -> Iterator[Result]:
    """`map` on a pool. With `ahead`, only that many calls begin beyond the one that is due, which bounds the memory."""
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if ahead is not None and len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:  # after an error or Ctrl-C
            future.cancel()


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """A forked `process` has none of its parent's workers, and gets its own."""
    started = threading.Barrier(threads)

    def limit(_: int) -> None:
        torch.get_num_threads()  # a thread's first call adopts the process's setting, and would undo ours
        torch.set_num_threads(1)
        torch.set_flush_denormal(True)  # saturated gates leave denormal numbers, which are slow
        started.wait()

    pool = ThreadPoolExecutor(threads, thread_name_prefix="ps4")
    list(pool.map(limit, range(threads)))
    torch.set_num_threads(threads)  # the workers also changed what new threads start with
    return pool
