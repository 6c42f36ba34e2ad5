"""The part of ``torch.cuda`` that gpuloss and its tests use."""

import threading
from contextlib import contextmanager

import cupy
import torch

from ..cards import CARDS, this_thread
from ..guests import on_card, on_stream, submit

__all__ = [
    "Event",
    "Stream",
    "_sleep",
    "current_device",
    "current_stream",
    "default_stream",
    "device",
    "device_count",
    "empty_cache",
    "is_available",
    "is_initialized",
    "mem_get_info",
    "memory_allocated",
    "memory_reserved",
    "set_device",
    "stream",
    "synchronize",
]

pool = cupy.cuda.MemoryPool()
"""Like PyTorch's allocator, it caches freed memory and reuses it in the order of the stream that first had it."""


def index_of(device):
    """The card that a ``device`` argument means."""
    index = device if device is None or isinstance(device, int) else torch.device(device).index
    return current_device() if index is None else index


class Stream:
    def __init__(self, device=None, *, wrapped=None):
        self.device_index = index_of(device)
        self.device = torch.device("cuda", self.device_index)
        with on_card(self.device_index):
            self._wrapped = wrapped or cupy.cuda.Stream(non_blocking=True)
        self.cuda_stream = self._wrapped.ptr
        _never_destroyed.append(self._wrapped)

    def in_cupy(self):
        return on_stream(self.device_index, self._wrapped)

    def record_event(self, event=None):
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event):
        with self.in_cupy() as own:
            own.wait_event(event.wrapped)

    def wait_stream(self, other):
        self.wait_event(other.record_event())

    def query(self):
        with self.in_cupy() as own:
            return own.done

    def synchronize(self):
        with self.in_cupy() as own:
            own.synchronize()


class Event:
    def record(self, stream=None):
        with (stream or current_stream()).in_cupy() as own:
            self.wrapped = own.record()

    def query(self):
        return self.wrapped.done

    def synchronize(self):
        self.wrapped.synchronize()


class _CurrentStreams(threading.local):
    def __init__(self):
        self.by_card = list(_default_streams)


def default_stream(device=None):
    return _default_streams[index_of(device)]


def current_stream(device=None):
    return _current.by_card[index_of(device)]


@contextmanager
def stream(chosen):
    before = current_stream(chosen.device)
    _current.by_card[chosen.device_index] = chosen
    try:
        with device(chosen.device):
            yield
    finally:
        _current.by_card[chosen.device_index] = before


def device(chosen):
    return on_card(index_of(chosen))


def set_device(chosen):
    cupy.cuda.runtime.setDevice(index_of(chosen))


def current_device():
    return this_thread.card.index


def device_count():
    return len(CARDS)


def is_available():
    return True


def is_initialized():
    return True


def synchronize(device=None):
    with on_card(index_of(device)):
        cupy.cuda.runtime.deviceSynchronize()


def _sleep(cycles):
    """Any queued work keeps a stream busy here, until something waits for it."""
    with current_stream().in_cupy():
        submit(None)


def empty_cache():
    for card in CARDS:
        with on_card(card.index):
            pool.free_all_blocks()


def mem_get_info(device=None):
    with on_card(index_of(device)):
        return cupy.cuda.runtime.memGetInfo()


def memory_allocated(device=None):
    with on_card(index_of(device)):
        return pool.used_bytes()


def memory_reserved(device=None):
    with on_card(index_of(device)):
        return pool.total_bytes()


_never_destroyed = []  # as in PyTorch, so a stream's handle stays valid
_default_streams = [Stream(card.index, wrapped=cupy.cuda.Stream.null) for card in CARDS]
_current = _CurrentStreams()
