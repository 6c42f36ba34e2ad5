"""The element-wise part of the array API, on traced values."""

import builtins
import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from .values import BOOL, FLOAT32, FLOAT64, INT32, INT64, Value, alike, apply, floating, power, select

bool, int32, int64, float32, float64 = BOOL, INT32, INT64, FLOAT32, FLOAT64
int8, uint8 = np.dtype(np.int8), np.dtype(np.uint8)
e, pi, inf, nan = math.e, math.pi, math.inf, math.nan
MOST_LISTED = 256

where, pow, abs, asarray = select, power, operator.abs, np.asarray
add, subtract, multiply, divide, negative = operator.add, operator.sub, operator.mul, operator.truediv, operator.neg
less, less_equal, greater, greater_equal = operator.lt, operator.le, operator.gt, operator.ge
equal, not_equal = operator.eq, operator.ne
logical_and, logical_or, logical_xor, logical_not = operator.and_, operator.or_, operator.xor, operator.invert
bitwise_and, bitwise_or, bitwise_xor = operator.and_, operator.or_, operator.xor
bitwise_left_shift, bitwise_right_shift = operator.lshift, operator.rshift


def _of_floats(name: str) -> Callable[[Any], Any]:
    return lambda x: apply(name, floating(x)) if isinstance(x, Value) else float(getattr(np, name)(x))


floor, sqrt, exp, expm1, log, log1p = map(_of_floats, ("floor", "sqrt", "exp", "expm1", "log", "log1p"))
multiply_add = partial(apply, "multiply_add")
log1p_of_share = partial(apply, "log1p_of_share")
"""A quicker log1p for x between 0 and 1."""
decay = partial(apply, "decay")
"""A quicker exp(x) for x <= 0, which gives 0 for results that are tiny beside 1."""


def any(x: Value) -> builtins.bool:
    """A definition asks this only to skip work, and compiled code must do that work."""
    return True


def sum(x: Value, axis: int, keepdims: builtins.bool = False) -> Any:
    """Along the last axis of a table; see `_backend.formulas`."""
    return x.f.sum(x)


def astype(x: Value, dtype: Any, copy: builtins.bool = True) -> Any:
    return x.astype(dtype)


def full_like(x: Value, number: float, dtype: Any = None) -> Any:
    return x.f.number(number, x.dtype if dtype is None else dtype).spread(x.lanes)


def zeros_like(x: Value, dtype: Any = None) -> Any:
    return full_like(x, 0, dtype)


def ones_like(x: Value, dtype: Any = None) -> Any:
    return full_like(x, 1, dtype)


def take(table: Value | Sequence[float], index: Value) -> Any:
    """From the address of float64 values, or from a short list of numbers."""
    if isinstance(table, Value):
        return table.f.gather(table, FLOAT64, index)
    if len(table) > MOST_LISTED:
        raise ValueError(f"a table in a formula holds at most {MOST_LISTED} numbers; pass more as weights=")
    return reduce(lambda found, i: where(index == i, float(table[i]), found), range(len(table)), nan)


def larger(a: Any, b: Any) -> Any:
    """Unlike `maximum`, it passes on a NaN only from `a`, and so is one instruction."""
    a, b = alike(a, b)
    return where(a < b, b, a)


def smaller(a: Any, b: Any) -> Any:
    a, b = alike(a, b)
    return where(a > b, b, a)


def _with_nan(choose: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    if not isinstance(a, Value):
        a, b = b, a
    return where(b != b, b, choose(a, b)) if isinstance(b, Value) and b.dtype.kind == "f" else choose(a, b)


maximum, minimum = partial(_with_nan, larger), partial(_with_nan, smaller)


def clip(x: Value, min: Any = None, max: Any = None) -> Any:
    x = x if min is None else maximum(x, min)
    return x if max is None else minimum(x, max)


def square(x: Value) -> Any:
    return x * x


def ceil(x: Value) -> Any:
    return -floor(-x)


def sign(x: Value) -> Any:
    return where(x > 0, 1, where(x < 0, -1, x))


def isnan(x: Value) -> Any:
    return x != x


def isinf(x: Value) -> Any:
    return abs(x) == inf


def isfinite(x: Value) -> Any:
    return abs(x) < inf


def log2(x: Value) -> Any:
    return log(x) / math.log(2)


def log10(x: Value) -> Any:
    return log(x) / math.log(10)


def logaddexp(a: Any, b: Any) -> Any:
    return maximum(a, b) + log1p(exp(where(a == b, 0.0, -abs(a - b))))


def tanh(x: Value) -> Any:
    shrunk = expm1(-2 * abs(x))
    return sign(x) * -shrunk / (2 + shrunk)


FOR_FORMULAS = (
    *("abs", "asarray", "astype", "ceil", "clip", "exp", "expm1", "floor", "isfinite", "isinf", "isnan", "log"),
    *("log10", "log1p", "log2", "logaddexp", "maximum", "minimum", "pow", "sign", "sqrt", "square", "take", "tanh"),
    "where",
)
"""What a message offers to the writer of a loss, beside the operators."""
