"""One pool of threads for loops that release the GIL. It is safe under concurrent callers and after a fork.

``ThreadPoolExecutor`` would refuse work once the main thread has ended, and an interrupt can leave one of its locks
held for good. Here, no worker ever waits for a lock that a caller takes.
"""

import atexit
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from functools import cache, partial
from itertools import chain, islice
from queue import SimpleQueue
from typing import Any, Generic, Literal, TypeVar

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


class _Task(Generic[R]):
    """A call that is made by a worker or by the caller, whichever claims it first."""

    _value: R

    def __init__(self, call: Callable[[], R]) -> None:
        self.done = False
        self._call = call
        self._claim: dict[str, str] = {}
        self._error: BaseException | None = None
        self._unfinished = threading.Lock()
        self._unfinished.acquire()

    def claim(self, by: Literal["worker", "caller"]) -> bool:
        """Whether the task is theirs. One step both decides and records that, so asking again is safe."""
        return self._claim.setdefault("by", by) == by

    def run(self, deferred: type[BaseException]) -> None:
        """Make the call. An error of the `deferred` type is kept for `result` to raise."""
        try:
            self._value = self._call()
        except deferred as error:
            self._error = error
        self.done = True
        self._unfinished.release()

    def wait(self) -> None:
        if not self.done:
            self._unfinished.acquire()

    def result(self) -> R:
        """The outcome of a task that has started."""
        self.wait()
        if self._error is not None:
            raise self._error
        return self._value


class _Pool:
    """Threads that help with tasks. Callers work on their own tasks too, so any number will do, even none."""

    def __init__(self) -> None:
        self._tasks: SimpleQueue[_Task[Any] | None] = SimpleQueue()
        self._workers: list[threading.Thread] = []
        atexit.register(self._stop)
        with suppress(RuntimeError):  # the system allows no more threads, or Python is shutting down
            while len(self._workers) < count() - 1 and not sys.is_finalizing():
                worker = threading.Thread(target=self._work, name=f"gpuloss_{len(self._workers)}", daemon=True)
                worker.start()
                self._workers.append(worker)

    def offer(self, task: _Task[Any]) -> None:
        if self._workers:
            self._tasks.put(task)

    def _work(self) -> None:
        while task := self._tasks.get():
            if task.claim("worker"):
                task.run(deferred=BaseException)
            del task  # an idle worker keeps no result alive

    def _stop(self) -> None:
        """Let the workers finish before Python frees the memory that they read."""
        workers, self._workers = self._workers, []
        for _ in workers:
            self._tasks.put(None)
        for worker in workers:
            worker.join()


@cache
def _pool() -> _Pool:
    return _Pool()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def imap(function: Callable[[T], R], items: Iterable[T], parallel: bool = True) -> Generator[R, None, None]:
    """Like ``map``, in order, with a bounded number of items in flight.

    The caller waits only for items that have started, so calls may nest. Once the iterator has ended, raised or been
    closed, no item is running.
    """
    _keep_freed_memory()
    items = iter(items)
    head = list(islice(items, 2 * parallel))  # otherwise each item is used before the next is made
    items = chain(head, items)
    if len(head) < 2 or count() == 1:
        yield from map(function, items)
        return
    pool = _pool()
    pending: deque[_Task[R]] = deque()
    try:
        while True:
            for item in islice(items, 3 * count() - len(pending)):
                pending.append(_Task(partial(function, item)))  # before it is offered, so that no interrupt loses it
                pool.offer(pending[-1])
            if not pending:
                return
            while not pending[0].done and (own := _claim_next(pending)):
                own.run(deferred=Exception)  # an interrupt does not wait for its turn
            yield pending[0].result()
            pending.popleft()
    finally:
        _abandon(pending)


def _claim_next(tasks: deque[_Task[R]]) -> _Task[R] | None:
    """Claim for the caller the first task that has not started."""
    for task in tasks:
        if not task.done and task.claim("caller"):
            return task
    return None


def _abandon(tasks: deque[_Task[R]]) -> None:
    """Cancel the tasks, and wait for those that run: they read the caller's memory, so a second Ctrl-C waits too."""
    interrupt = None
    while tasks:
        try:
            on_workers = [task for task in tasks if not task.claim("caller")]
            for task in on_workers:
                task.wait()
            tasks.clear()
        except KeyboardInterrupt as error:
            interrupt = error
    if interrupt:
        raise interrupt


def in_blocks(function: Callable[[slice], R], length: int, step: int = BLOCK) -> list[R]:
    """Call a function on slices of ``range(length)`` whose temporaries stay in cache."""
    return list(imap(function, [slice(start, min(start + step, length)) for start in range(0, length, step)]))


def spans(length: int, least: int = 1) -> list[slice]:
    """Split ``range(length)`` evenly among the threads, at least `least` to each."""
    parts = max(1, min(count(), length // least))
    return [slice(length * i // parts, length * (i + 1) // parts) for i in range(parts)]
