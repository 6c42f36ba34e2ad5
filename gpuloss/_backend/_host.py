"""NumPy on the CPU."""

import numpy as np

from ._arrays import Array
from ._base import Backend

# Loading Numba costs about half a second, which a small job never earns back.
# A stream repeats its job, so it starts earlier.
LOOPS_FROM = 1 << 20
STREAMING_LOOPS_FROM = 1 << 15


class Host(Backend):
    name = "cpu"
    xp = np

    def __reduce__(self) -> str:
        return "HOST"

    def put(self, array: Array) -> Array:
        return array

    def uses_loops(self, elements: int, streaming: bool = False) -> bool:
        return elements >= (STREAMING_LOOPS_FROM if streaming else LOOPS_FROM)

    def segment_sum(self, keys: Array, values: Array | None, size: int) -> Array:
        return np.bincount(keys, values, size).astype(np.float64, copy=False)

    def add_at(self, table: Array, offset: int, keys: Array, values: Array | None) -> None:
        np.add.at(table[offset:], keys, 1.0 if values is None else values.astype(np.float64, copy=False))


HOST = Host()
