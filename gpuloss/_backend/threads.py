"""One pool of threads for loops that release the GIL.

Unlike Numba's ``parallel=True``, a plain pool is safe under concurrent callers
and after a fork.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from itertools import chain, islice
from typing import TypeVar

import numpy as np

T = TypeVar("T")
R = TypeVar("R")
BLOCK = 1 << 16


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
def _keep_freed_memory() -> None:
    """Until glibc has seen one large block freed, it returns each block's temporaries to the system.

    The page faults can make a pass five times slower. This touches no page.
    """
    np.empty(31 << 20, np.uint8)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(1, count() - 1), thread_name_prefix="gpuloss")  # the caller works too


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def imap(function: Callable[[T], R], items: Iterable[T], parallel: bool = True) -> Iterator[R]:
    """Like ``map``, in order, with a bounded number of items in flight.

    The caller waits only for items that have started, so calls may nest.
    """
    _keep_freed_memory()
    items = iter(items)
    head = list(islice(items, 2 * parallel))  # otherwise each item is used before the next is made
    pool, items = _pool() if len(head) == 2 else None, chain(head, items)
    if pool is None or count() == 1:
        yield from map(function, items)
        return
    pending: deque[tuple[Future[R], T]] = deque()
    try:
        while True:
            pending.extend((pool.submit(function, item), item) for item in islice(items, 3 * count() - len(pending)))
            if not pending:
                return
            free = None if pending[0][0].done() else next((i for i, (f, _) in enumerate(pending) if f.cancel()), None)
            if free is None:
                yield pending[0][0].result()
                pending.popleft()
            else:
                pending[free] = Future(), pending[free][1]
                _settle(*pending[free], function)
    finally:
        wait([future for future, _ in pending if not future.cancel()])  # workers read the caller's memory


def _settle(future: Future[R], item: T, function: Callable[[T], R]) -> None:
    try:
        future.set_result(function(item))
    except Exception as error:  # raised in its turn
        future.set_exception(error)


def in_blocks(function: Callable[[slice], R], length: int, step: int = BLOCK) -> list[R]:
    """Call a function on slices of ``range(length)`` whose temporaries stay in cache."""
    return list(imap(function, [slice(start, min(start + step, length)) for start in range(0, length, step)]))


def spans(length: int, least: int = 1) -> list[slice]:
    """Split ``range(length)`` evenly among the threads, at least `least` to each."""
    parts = max(1, min(count(), length // least))
    return [slice(length * i // parts, length * (i + 1) // parts) for i in range(parts)]
