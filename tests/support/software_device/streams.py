"""Streams whose work runs as late as CUDA allows: only when something that the host waits for depends on it.

So code that forgets a wait reads memory that has not been written yet, every time.
"""

import itertools
from collections import deque
from typing import NamedTuple

from .cards import CARDS, this_thread
from .counts import count
from .errors import Code, DeviceError

_LONGEST_QUEUE = 4096  # a real queue is finite too
_PATIENCE = 10_000  # polls before work runs, so that a loop of queries ends

faults = []
"""Faults of work that has run. As on a card, the next wait reports them."""


class Point(NamedTuple):
    """The moment at which a stream has done its first `steps`."""

    stream: "Stream"
    steps: int

    def is_reached(self):
        return self.stream.done >= self.steps

    def reach(self):
        # A list in place of recursion, since streams that wait for each other in turn make long chains.
        goals = [self]
        while goals:
            if goals[-1].is_reached():
                goals.pop()
            elif earlier := goals[-1].stream.obstacles():
                goals += earlier
            else:
                goals[-1].stream.run_next()

    def poll(self):
        if not self.is_reached():
            self.stream.polls += 1
            if self.stream.polls > _PATIENCE:
                self.reach()
        return self.is_reached()


class Stream:
    def __init__(self, card, blocking=True):
        self.card = card
        self.blocking = blocking  # whether it keeps in order with its card's default stream
        self.done = 0
        self.polls = 0
        self.copied_to_host_at = None
        self._queue = deque()

    def end(self):
        return Point(self, self.done + len(self._queue))

    def is_idle(self):
        return not self._queue and not self._implicit_waits()

    def submit(self, work=None, after=None):
        """Queue a function, or only a wait for the point `after`. Returns the point at which it is done."""
        self._queue.append((work, self._implicit_waits() + ([after] if after else [])))
        _busy[self] = None
        if len(self._queue) > _LONGEST_QUEUE:
            Point(self, self.done + 1).reach()
        return self.end()

    def obstacles(self):
        """The points that the next step still waits for."""
        return [point for point in self._queue[0][1] if not point.is_reached()]

    def run_next(self):
        work, _ = self._queue.popleft()
        self.done += 1
        self.polls = 0
        if not self._queue:
            del _busy[self]
        try:
            if work:
                work()
        except DeviceError as fault:
            faults.append(fault)

    def synchronize(self):
        if not (self.is_idle() and self.copied_to_host_at == self.done):  # else that copy was this wait
            count("waits")
        self.copied_to_host_at = None
        self.submit().reach()
        report_faults()

    def copy_to_host(self, work):
        """A copy to pageable memory, which returns only when it is done."""
        self.submit(work)
        self.synchronize()
        self.copied_to_host_at = self.done

    def _implicit_waits(self):
        default = _defaults[self.card.index]
        if self is default:
            return [other.end() for other in _busy if other.card is self.card and other.blocking and other is not self]
        return [default.end()] if self.blocking and default in _busy else []


_defaults = [Stream(card) for card in CARDS]
_busy = {}  # the streams with queued work, as an ordered set
_created = {}
_handles = itertools.count(0x1000)


def create(card, blocking):
    """The handle of a new stream."""
    handle = next(_handles)
    _created[handle] = Stream(card, blocking)
    return handle


def destroy(handle):
    del _created[handle]


def is_default(handle):
    return handle in (0, 1, 2)  # CUDA's three names for it


def find(handle, card=None):
    if is_default(handle):
        return _defaults[(card or this_thread.card).index]
    if handle not in _created:
        raise DeviceError(Code.InvalidResourceHandle, f"{handle:#x} is no stream")
    return _created[handle]


def find_on(card, handle):
    """A stream that must belong to this card, as that of a launch must."""
    stream = find(handle, card)
    if stream.card is not card:
        raise DeviceError(Code.InvalidResourceHandle, f"a stream of card {stream.card.index} on card {card.index}")
    return stream


def run_all(card=None):
    """Finish the work of one card or of both. The stream that became busy last goes first."""
    for stream in reversed(list(_busy)):
        if card in (None, stream.card):
            stream.end().reach()


def report_faults():
    if faults:
        first = faults[0]
        faults.clear()
        raise first
