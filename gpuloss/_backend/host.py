"""NumPy on the CPU."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from . import cpu_formulas, sizes, threads
from .arrays import Array, glance_at_tensor
from .base import Backend


def _any(a: Array, **options: Any) -> Array:
    return a.any(**options) if options else np.count_nonzero(a) > 0


def _maximum(a: Array, b: Array) -> Array:
    """NumPy vectorises a bound that is a scalar in ``clip``, but not in ``maximum``."""
    return a.clip(b, np.inf) if type(b) is float and a.size > 4096 else np.maximum(a, b)


def _part(operands: Sequence[Any], rows: slice) -> list[Any]:
    return [x if type(x) is float else x[rows] for x in operands]


# NumPy, with the array methods in place of the Python wrappers that double a small operation's cost.
_METHODS = ("max", "min", "all", "argmax", "reshape", "take", "argsort", "nonzero", "astype")
_QUICKER = {name: getattr(np.ndarray, name) for name in _METHODS} | {
    "cumulative_sum": np.ndarray.cumsum,
    "sum": partial(np.add.reduce, axis=None),
    "maximum": _maximum,
    "any": _any,
}
NAMESPACE = SimpleNamespace(**vars(np) | _QUICKER)


class Host(Backend):
    name = "cpu"
    xp = NAMESPACE
    one_off = False
    """Whether the process ends after one job, so that no later one shares the cost of loading a compiler."""

    def __reduce__(self) -> str:
        return "HOST"

    def glance(self, x: Any) -> tuple[Hashable, int] | None:
        return ((x.dtype, x.shape, x.strides), self.address(x)) if type(x) is np.ndarray else glance_at_tensor(x, -1)

    def put(self, array: Array) -> Array:
        return array

    def zeros(self, shape: int | tuple[int, ...], dtype: Any = "float64") -> Array:
        return np.zeros(shape, dtype)

    def compiles(self, scores: int, early: bool = False) -> bool:
        if self.one_off:
            return scores >= sizes.CPU.one_off_compiled_from
        return scores >= (sizes.CPU.early_compiled_from if early else sizes.CPU.compiled_from)

    def uses_loops(self, elements: int) -> bool:
        return elements >= (sizes.CPU.one_off_loops_from if self.one_off else sizes.CPU.loops_from)

    def sums(self, formula: Callable[..., Sequence[Array]], *operands: Any) -> Array:
        if not self.compiles(operands[0].size):
            return super().sums(formula, *operands)
        if operands[0].size < sizes.CPU.shared_formulas_from:
            return cpu_formulas.run(formula, operands)
        step = sizes.CPU.shared_formulas_from // 2
        return sum(
            threads.in_blocks(lambda own: cpu_formulas.run(formula, _part(operands, own)), operands[0].size, step)
        )

    def mapped(self, formula: Callable[..., Sequence[Array]], *arrays: Array) -> Array:
        if not self.compiles(arrays[0].size):
            return super().mapped(formula, *arrays)
        out = np.empty(arrays[0].size)
        threads.in_blocks(lambda own: cpu_formulas.run(formula, _part(arrays, own), out[own]), out.size)
        return out

    def bincount(self, keys: Array, values: Array | None, size: int) -> Array:
        if keys.size >= sizes.CPU.keyed_loop_from and self.compiles(keys.size):
            return cpu_formulas.sums_by_key(keys, values, size)
        return super().bincount(keys, values, size)

    def of_tables(self, formula: Callable[..., Sequence[Array]], tables: Sequence[Array], header: Array) -> Array:
        return np.concatenate([header, *formula(self.xp, *map(list, tables))], axis=None)

    def segment_sum(self, keys: Array, values: Array | None, size: int) -> Array:
        return self.bincount(keys, values, size)

    def add_at(self, table: Array, offset: int, keys: Array, values: Array | None) -> None:
        np.add.at(table[offset:], keys, 1.0 if values is None else values.astype(np.float64, copy=False))


HOST = Host()
