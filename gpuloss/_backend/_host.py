"""NumPy on the CPU."""

from types import SimpleNamespace

import numpy as np

from ._arrays import Array
from ._base import Backend

# Loading Numba costs about half a second, which a small job never earns back.
# A stream repeats its job, so it starts earlier.
LOOPS_FROM = 1 << 20
STREAMING_LOOPS_FROM = 1 << 15

# NumPy, with the array methods in place of the Python wrappers that double a small reduction's cost.
_METHODS = {
    name: getattr(np.ndarray, name)
    for name in ("sum", "max", "min", "any", "all", "argmax", "reshape", "take", "argsort", "nonzero")
}
NAMESPACE = SimpleNamespace(**vars(np) | _METHODS | {"astype": np.ndarray.astype, "cumulative_sum": np.ndarray.cumsum})


class Host(Backend):
    name = "cpu"
    xp = NAMESPACE

    def __reduce__(self) -> str:
        return "HOST"

    def put(self, array: Array) -> Array:
        return array

    def zeros(self, shape: int | tuple[int, ...], dtype: str = "float64") -> Array:
        return np.zeros(shape, dtype)

    def uses_loops(self, elements: int, streaming: bool = False) -> bool:
        return elements >= (STREAMING_LOOPS_FROM if streaming else LOOPS_FROM)

    def segment_sum(self, keys: Array, values: Array | None, size: int) -> Array:
        return self.bincount(keys, values, size)

    def add_at(self, table: Array, offset: int, keys: Array, values: Array | None) -> None:
        np.add.at(table[offset:], keys, 1.0 if values is None else values.astype(np.float64, copy=False))


HOST = Host()
