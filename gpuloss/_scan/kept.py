"""What a stream keeps of each row, for the results that totals cannot give."""

import math
from collections.abc import Mapping

import numpy as np

from .._backend import Array, Backend


def row_bytes(columns: Mapping[str, Array]) -> int:
    return sum(a.itemsize * math.prod(a.shape[1:]) for a in columns.values())


class Kept:
    """Named native arrays that grow along their first axis. Appending never waits for the device."""

    def __init__(self, backend: Backend, limit: float) -> None:
        self.backend, self.limit = backend, limit
        self.length = 0
        self._buffers: dict[str, Array] = {}

    @property
    def columns(self) -> dict[str, Array]:
        return {name: buffer[: self.length] for name, buffer in self._buffers.items()}

    def require_room(self, rows: int, bytes_in_row: int) -> None:
        needed = (self.length + rows) * max(bytes_in_row, row_bytes(self._buffers))
        if needed > self.limit:
            raise MemoryError(
                f"exact ranking metrics and intervals keep every row, which would take {needed:,} bytes, and "
                f"memory_limit is {self.limit:,}. Raise memory_limit=; or use binned_roc_auc and "
                "binned_average_precision, which take constant memory; or leave out confidence_level="
            )

    def append(self, columns: Mapping[str, Array]) -> None:
        """Copy rows in. If only one side has weights, the other's are 1."""
        backend, xp, count = self.backend, self.backend.native, len(columns["mark"])
        end, buffers = self.length + count, {}
        for name in self._buffers.keys() | columns.keys():
            like = columns[name] if name in columns else self._buffers[name]
            old = (
                self._buffers[name]
                if name in self._buffers
                else xp.ones((self.length, *like.shape[1:]), dtype=like.dtype)
            )
            new = columns[name] if name in columns else xp.ones(count, dtype=like.dtype)
            if old.dtype != new.dtype:
                old, new = backend.float64(old), backend.float64(xp.asarray(new))
            if len(old) < end:
                most = min(self.limit / row_bytes(columns), 3 * len(old) // 2 + 1024 // row_bytes(columns))
                grown = xp.empty((max(end, int(most)), *old.shape[1:]), dtype=old.dtype)
                grown[: self.length] = old[: self.length]
                old = grown
            old[self.length : end] = xp.asarray(
                np.array(new) if backend.has_kernels and type(new) is np.ndarray else new
            )
            buffers[name] = old
        self._buffers, self.length = buffers, end
