"""What a stream keeps of each row, for the results that totals cannot give."""

import math
from collections.abc import Mapping

from .._backend import Array, Backend


def row_bytes(columns: Mapping[str, Array]) -> int:
    return sum(a.itemsize * math.prod(a.shape[1:]) for a in columns.values())


class Kept:
    """Named native arrays that grow along their first axis. Appending never waits for the device."""

    def __init__(self, backend: Backend) -> None:
        self.backend, self.length = backend, 0
        self._buffers: dict[str, Array] = {}

    @property
    def columns(self) -> dict[str, Array]:
        return {name: buffer[: self.length] for name, buffer in self._buffers.items()}

    def bytes_with(self, rows: int, bytes_in_row: int) -> int:
        """What they would take after so many more."""
        return (self.length + rows) * max(bytes_in_row, row_bytes(self._buffers))

    def append(self, columns: Mapping[str, Array], most_bytes: float) -> None:
        """Copy native or host rows in. If only one side has weights, the other's are 1."""
        backend, xp, count = self.backend, self.backend.native, len(columns["mark"])
        end, size, buffers = self.length + count, row_bytes({**self._buffers, **columns}), {}
        for name in self._buffers.keys() | columns.keys():
            like = columns[name] if name in columns else self._buffers[name]
            old = self._buffers.get(name)
            if old is None:
                old = xp.ones((self.length, *like.shape[1:]), dtype=like.dtype)
            new = backend.as_native(columns[name]) if name in columns else xp.ones(count, dtype=like.dtype)
            if old.dtype != new.dtype:
                old, new = backend.float64(old), backend.float64(new)
            if len(old) < end:
                room = min(most_bytes / size, 3 * len(old) // 2 + 1024 // size)
                grown = xp.empty((max(end, int(room)), *old.shape[1:]), dtype=old.dtype)
                grown[: self.length] = old[: self.length]
                old = grown
            old[self.length : end] = new
            buffers[name] = old
        self._buffers, self.length = buffers, end
