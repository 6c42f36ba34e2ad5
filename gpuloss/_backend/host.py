"""NumPy on the CPU."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from . import threads
from .arrays import Array, glance_at_tensor
from .base import Backend

# Loading LLVM costs about 60 ms and Numba half a second, which a small job never earns back.
# A stream repeats its job, so it starts earlier. The choice rests on sizes alone, so that results repeat.
COMPILED_FROM = 1 << 14
STREAMING_COMPILED_FROM = 1 << 9
ONE_OFF_COMPILED_FROM = 1 << 22
LOOPS_FROM = 1 << 20
ONE_OFF_LOOPS_FROM = 1 << 25


def _any(a: Array, **options: Any) -> Array:
    return a.any(**options) if options else np.count_nonzero(a) > 0


def _maximum(a: Array, b: Array) -> Array:
    """NumPy vectorises a bound that is a scalar in ``clip``, but not in ``maximum``."""
    return a.clip(b, np.inf) if type(b) is float and a.size > 4096 else np.maximum(a, b)


# NumPy, with the array methods in place of the Python wrappers that double a small operation's cost.
_METHODS = ("sum", "max", "min", "all", "argmax", "reshape", "take", "argsort", "nonzero", "astype")
_QUICKER = {name: getattr(np.ndarray, name) for name in _METHODS} | {
    "cumulative_sum": np.ndarray.cumsum,
    "maximum": _maximum,
    "any": _any,
}
NAMESPACE = SimpleNamespace(**vars(np) | _QUICKER)


@cache
def _formulas() -> Any:
    from .._compile import formulas

    return formulas


class Host(Backend):
    name = "cpu"
    xp = NAMESPACE
    one_off = False
    """Whether the process ends after one job, so that no later one shares the cost of loading a compiler."""

    def __reduce__(self) -> str:
        return "HOST"

    def glance(self, x: Any) -> tuple[Hashable, int] | None:
        if type(x) is not np.ndarray:
            return glance_at_tensor(x, -1)
        pointer = x.ctypes.data
        return (x.dtype, x.shape, x.strides, pointer % 16), pointer

    def put(self, array: Array) -> Array:
        return array

    def zeros(self, shape: int | tuple[int, ...], dtype: str = "float64") -> Array:
        return np.zeros(shape, dtype)

    def compiles(self, scores: int, streaming: bool = False) -> bool:
        return scores >= (
            ONE_OFF_COMPILED_FROM if self.one_off else STREAMING_COMPILED_FROM if streaming else COMPILED_FROM
        )

    def uses_loops(self, elements: int) -> bool:
        return elements >= (ONE_OFF_LOOPS_FROM if self.one_off else LOOPS_FROM)

    def sums(self, formula: Callable[..., Sequence[Array]], *operands: Any) -> list[float]:
        if not self.compiles(operands[0].size):
            return super().sums(formula, *operands)
        return _formulas().run(formula, operands).tolist()  # type: ignore[no-any-return]

    def mapped(self, formula: Callable[..., Sequence[Array]], *arrays: Array) -> Array:
        if not self.compiles(arrays[0].size):
            return super().mapped(formula, *arrays)
        out, run = np.empty(arrays[0].size), _formulas().run
        threads.in_blocks(lambda own: run(formula, [a[own] for a in arrays], out[own]), out.size)
        return out

    def segment_sum(self, keys: Array, values: Array | None, size: int) -> Array:
        return self.bincount(keys, values, size)

    def add_at(self, table: Array, offset: int, keys: Array, values: Array | None) -> None:
        np.add.at(table[offset:], keys, 1.0 if values is None else values.astype(np.float64, copy=False))


HOST = Host()
