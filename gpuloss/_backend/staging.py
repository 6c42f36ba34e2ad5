"""Send host arrays to the GPU through pinned buffers, overlapping copies and kernels."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle
from typing import Any

import cupy
import numpy as np

from . import threads
from .arrays import Array

_ALIGNMENT = 256
_BYTES_PER_THREAD = 1 << 20


def _copy(pair: tuple[Array, Array]) -> None:
    np.copyto(*pair)


class _Buffer:
    """Pinned memory and its twin on the device."""

    def __init__(self) -> None:
        self.size = 0
        self.sent = cupy.cuda.Event(disable_timing=True)
        self.used = cupy.cuda.Event(disable_timing=True)

    def send(self, arrays: Sequence[Array | None], copier: Any) -> list[Array | None]:
        sizes = [0 if a is None else -(-a.nbytes // _ALIGNMENT) * _ALIGNMENT for a in arrays]
        self.sent.synchronize()  # the last copy out of the pinned memory
        if sum(sizes) > self.size:
            self.size = sum(sizes)
            self.pinned = cupy.cuda.alloc_pinned_memory(self.size)
            self.device = cupy.cuda.alloc(self.size)
            self.used.record()  # the pool may hand out memory that queued work still reads
        staged: list[Array | None] = []
        copies = []
        offset = 0
        for array, size in zip(arrays, sizes, strict=True):
            if array is None:
                staged.append(None)
                continue
            order = np.argsort([-abs(step) for step in array.strides], kind="stable")  # keep the layout
            source = array.transpose(order)
            target = np.frombuffer(self.pinned, array.dtype, array.size, offset).reshape(source.shape)
            staged.append(cupy.ndarray(source.shape, array.dtype, self.device + offset).transpose(*np.argsort(order)))
            source, target = np.atleast_1d(source.squeeze(), target.squeeze())
            spans = threads.spans(len(source), max(1, _BYTES_PER_THREAD * len(source) // size))
            copies += [(target[span], source[span]) for span in spans]
            offset += size
        list(threads.imap(_copy, copies, parallel=offset > _BYTES_PER_THREAD))
        copier.wait_event(self.used)
        self.device.copy_from_host_async(self.pinned.ptr, offset, copier)
        self.sent.record(copier)
        cupy.cuda.get_current_stream().wait_event(self.sent)
        return staged


def stage(pieces: Iterable[Sequence[Array | None]]) -> Iterator[list[Array | None]]:
    """Yield each group of arrays on the device, while the one before is still in use."""
    copier, buffers = cupy.cuda.Stream(non_blocking=True), [_Buffer(), _Buffer()]  # alive until the wait below
    try:
        for arrays, buffer in zip(pieces, cycle(buffers)):
            yield buffer.send(arrays, copier)
            buffer.used.record()
    finally:
        copier.synchronize()  # the pinned memory returns to its pool
