"""Element-wise formulas in float64, without their temporaries."""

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
