"""Element-wise formulas and sums by key, in float64 and without temporaries."""

import operator
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from .._compile import Function, Routine, Variable, xp

Formula = Callable[..., Sequence[Any]]


@cache
def _routine(formula: Formula, dtypes: tuple[Any, ...], summed: bool) -> tuple[Routine, int]:
    """An operand whose dtype is None is one float."""
    f = Function()
    lanes, size, out, totals = f.lanes, f.argument("size"), f.argument("out"), []
    for at in f.range(0, size, lanes):
        left = xp.minimum(size - at, lanes)
        operands = [
            f.argument(str(i), xp.float64)
            if dtype is None
            else f.load(f.argument(str(i)) + dtype.itemsize * at, dtype, lanes, left).astype(xp.float64)
            for i, dtype in enumerate(dtypes)
        ]
        for term in formula(xp, *operands):
            if summed:
                totals.append(Variable(f.number(0, xp.float64).spread(lanes), once=True))
                totals[-1].value += xp.where(f.first(left, lanes), term, 0)
            else:
                f.store(out + 8 * at, term, left)
    for i, total in enumerate(totals):
        f.store(out + 8 * i, total.value.fold(operator.add))
    return f.compiled(), len(totals)


def run(formula: Formula, operands: Sequence[Any], out: Any = None) -> Any:
    """Write the formula's one result to the contiguous `out`; or else return the sum of each result."""
    given: list[Any] = [np.ascontiguousarray(x) if type(x) is not float else x for x in operands]
    routine, count = _routine(formula, tuple([None if type(x) is float else x.dtype for x in given]), out is None)
    fields = {str(i): x if type(x) is float else x.ctypes.data for i, x in enumerate(given)}
    out = np.empty(count) if out is None else out
    routine(fields | {"size": np.size(given[0]), "out": out.ctypes.data})
    return out


@cache
def _summing_by_key(keys: Any, values: Any) -> Routine:
    """For arrays of these dtypes. Neighbours add to different copies, or a run of one key would wait on itself."""
    f = Function()
    size, last_copy = f.argument("size"), f.argument("copies") - 1
    for row in f.range(0, f.argument("rows")):
        key = f.load(f.argument("keys") + row * keys.itemsize, keys).astype(np.int64)
        value = 1 if values is None else f.load(f.argument("values") + row * values.itemsize, values).astype(xp.float64)
        with f.when((key < 0) | (key >= size)):
            f.give(f.number(1))
        f.add(f.argument("out") + 8 * ((row & last_copy) * size + key), value)
    return f.compiled()


def sums_by_key(keys: Any, values: Any, size: int) -> Any:
    """As ``numpy.bincount``, which first copies the keys and the values into wider types, and scans the keys."""
    arrays = {name: np.ascontiguousarray(a) for name, a in (("keys", keys), ("values", values)) if a is not None}
    out = np.zeros((4 if 64 * size < keys.size else 1, size))
    fields = {name: a.ctypes.data for name, a in (arrays | {"out": out}).items()}
    routine = _summing_by_key(keys.dtype, None if values is None else values.dtype)
    if routine(fields | {"size": size, "copies": len(out), "rows": keys.size}):
        raise IndexError(f"a key lies outside range({size})")
    return out[0] if len(out) == 1 else out.sum(axis=0)
