"""NumPy on the CPU."""

from types import SimpleNamespace

import numpy as np

from ._arrays import Array
from ._base import Backend

# Loading Numba costs about half a second, which a small job never earns back.
# A stream repeats its job, so it starts earlier.
LOOPS_FROM = 1 << 20
STREAMING_LOOPS_FROM = 1 << 15
ONE_OFF_LOOPS_FROM = 1 << 25


def _maximum(a: Array, b: Array) -> Array:
    """NumPy vectorises a bound that is a scalar in ``clip``, but not in ``maximum``."""
    return a.clip(b, np.inf) if type(b) is float and a.size > 4096 else np.maximum(a, b)


def _minimum(a: Array, b: Array) -> Array:
    return a.clip(-np.inf, b) if type(b) is float and a.size > 4096 else np.minimum(a, b)


# NumPy, with the array methods in place of the Python wrappers that double a small operation's cost.
_METHODS = ("sum", "max", "min", "any", "all", "argmax", "reshape", "take", "argsort", "nonzero", "astype")
_QUICKER = {name: getattr(np.ndarray, name) for name in _METHODS} | {
    "cumulative_sum": np.ndarray.cumsum,
    "maximum": _maximum,
    "minimum": _minimum,
}
NAMESPACE = SimpleNamespace(**vars(np) | _QUICKER)


class Host(Backend):
    name = "cpu"
    xp = NAMESPACE
    one_off = False
    """Whether the process ends after one job, so that no later one shares the cost of loading Numba or CuPy."""

    def __reduce__(self) -> str:
        return "HOST"

    def put(self, array: Array) -> Array:
        return array

    def zeros(self, shape: int | tuple[int, ...], dtype: str = "float64") -> Array:
        return np.zeros(shape, dtype)

    def uses_loops(self, elements: int, streaming: bool = False) -> bool:
        return elements >= (STREAMING_LOOPS_FROM if streaming else ONE_OFF_LOOPS_FROM if self.one_off else LOOPS_FROM)

    def segment_sum(self, keys: Array, values: Array | None, size: int) -> Array:
        return self.bincount(keys, values, size)

    def add_at(self, table: Array, offset: int, keys: Array, values: Array | None) -> None:
        np.add.at(table[offset:], keys, 1.0 if values is None else values.astype(np.float64, copy=False))


HOST = Host()
