"""One pool of threads for loops that release the GIL.

Unlike Numba's ``parallel=True``, a plain pool is safe under concurrent callers
and after a fork.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from itertools import chain, islice
from typing import TypeVar

import numpy as np

T = TypeVar("T")
R = TypeVar("R")
_NAME = "gpuloss-worker"


@cache
def count() -> int:
    """The number of threads: ``GPULOSS_THREADS``, or the cores this process may use."""
    if text := os.environ.get("GPULOSS_THREADS"):
        if not text.isdecimal() or int(text) < 1:
            raise ValueError(f"GPULOSS_THREADS must be a positive whole number, not {text!r}")
        return int(text)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, 16)  # memory is saturated by then


@cache
def _pool() -> ThreadPoolExecutor:
    # Until glibc has seen one large block freed, it returns each block's temporaries to the
    # system, and the page faults make a pass five times slower. This touches no page.
    np.empty(1 << 24, np.uint8)
    return ThreadPoolExecutor(count(), thread_name_prefix=_NAME)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def imap(function: Callable[[T], R], items: Iterable[T], parallel: bool = True) -> Iterator[R]:
    """Like ``map``, in order, with a bounded number of items in flight."""
    items = iter(items)
    head = list(islice(items, 2))
    pool = _pool() if len(head) == 2 else None
    nested = threading.current_thread().name.startswith(_NAME)  # a worker that waited for workers could deadlock
    if pool is None or not parallel or nested or count() == 1:
        yield from map(function, chain(head, items))
        return
    pending: deque[Future[R]] = deque()
    try:
        for item in chain(head, items):
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * count():
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        wait(pending)  # workers read the caller's memory, so none may outlive the call


def spans(length: int, least: int = 1) -> list[slice]:
    """Split ``range(length)`` evenly among the threads, at least `least` to each."""
    parts = max(1, min(count(), length // least))
    return [slice(length * i // parts, length * (i + 1) // parts) for i in range(parts)]
