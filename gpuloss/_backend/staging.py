"""Send host arrays to the GPU without waiting for it. Importing this module imports CuPy."""

import threading
from collections import deque
from typing import Any

import cupy
import numpy as np

from . import sizes, threads
from .arrays import Array

_ALIGNMENT = 256
_BYTES_PER_THREAD = 1 << 20


class PinnedRing:
    """One block of pinned memory, filled round and round. Filling the next part overlaps the copy of the last."""

    def __init__(self) -> None:
        self._size = sizes.CUDA.pinned_bytes
        self._memory: Any = None
        self._lock = threading.Lock()
        self._head = 0  # counts on past the end
        self._in_flight: deque[tuple[int, Any]] = deque()

    def upload(self, array: Array) -> Array:
        """A copy on the current stream, with its axes in the same order in memory. The array is free on return."""
        order = sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))
        source = array.transpose(order)
        target = cupy.empty(source.shape, array.dtype)
        if array.size:
            with self._lock:
                self._send(np.atleast_1d(source.squeeze()), target.data)
        return target.transpose([order.index(axis) for axis in range(array.ndim)])

    def _send(self, source: Array, target: Any) -> None:
        if source.nbytes > self._size // 4:
            half = len(source) // 2
            self._send(np.atleast_1d(source[:half].squeeze()), target)
            self._send(np.atleast_1d(source[half:].squeeze()), target + source[:half].nbytes)
            return
        start = self._claim(source.nbytes)
        offset = start % self._size
        pinned = np.frombuffer(self._memory, source.dtype, source.size, offset).reshape(source.shape)
        spans = threads.spans(len(source), max(1, _BYTES_PER_THREAD * len(source) // source.nbytes))
        list(threads.imap(lambda span: np.copyto(pinned[span], source[span]), spans))
        stream = cupy.cuda.get_current_stream()
        target.copy_from_host_async(self._memory.ptr + offset, source.nbytes, stream)
        self._in_flight.append((start, stream.record(cupy.cuda.Event(disable_timing=True))))

    def _claim(self, size: int) -> int:
        """The place of some free bytes. It waits only if the device is a whole ring behind."""
        if self._memory is None:
            self._memory = cupy.cuda.alloc_pinned_memory(self._size)
        if self._head % self._size + size > self._size:
            self._head += -self._head % self._size
        start, self._head = self._head, self._head + size + -size % _ALIGNMENT
        while self._in_flight:
            oldest, copied = self._in_flight[0]
            if not copied.done:
                if oldest >= self._head - self._size:
                    break
                copied.synchronize()
            self._in_flight.popleft()
        return start
