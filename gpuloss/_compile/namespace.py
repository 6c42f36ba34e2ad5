"""The part of the array API that the definitions use, on registers."""

import builtins
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .values import BOOL, FLOAT32, FLOAT64, INT32, INT64, Value, alike

bool, int32, int64, float32, float64 = BOOL, INT32, INT64, FLOAT32, FLOAT64
int8, uint8 = np.dtype(np.int8), np.dtype(np.uint8)


def any(x: Value) -> builtins.bool:
    """A definition asks this only to skip work, and a loop must do that work."""
    return True


def astype(x: Value, dtype: Any, copy: builtins.bool = True) -> Any:
    return x.astype(dtype)


def zeros_like(x: Value, dtype: Any = None) -> Any:
    return x.f.number(0, x.dtype if dtype is None else dtype).spread(x.lanes)


def ones_like(x: Value) -> Any:
    return zeros_like(x) + 1


def where(condition: Value, a: Any, b: Any) -> Any:
    a, b = alike(a, b)
    lanes = max(a.lanes, condition.lanes)
    return a.f.compute(f"select {condition}, {a.spread(lanes)}, {b.spread(lanes)}", a.dtype, lanes)


def maximum(a: Any, b: Any) -> Any:
    """Unlike NumPy's, it passes on a NaN only from `a`, and so is one instruction."""
    a, b = alike(a, b)
    return where(a < b, b, a)


def minimum(a: Any, b: Any) -> Any:
    a, b = alike(a, b)
    return where(a > b, b, a)


def abs(x: Value) -> Any:
    return x.f.intrinsic("fabs", x, x)


def floor(x: Value) -> Any:
    return x.f.intrinsic("floor", x, x)


def square(x: Value) -> Any:
    return x * x


def isnan(x: Value) -> Any:
    return x != x


def isinf(x: Value) -> Any:
    return abs(x) == math.inf


def take(table: Value, index: Value) -> Any:
    """From the address of float64 values."""
    return table.f.gather(table, FLOAT64, index)


def multiply_add(*operands: Any) -> Any:
    a, b, c = alike(*operands)
    return a.f.intrinsic("fmuladd", a, a, b, c)


def _with_literals(function: Callable[[Value], Any]) -> Callable[[Value], Any]:
    @functools.wraps(function)
    def apply(x: Value) -> Any:
        before, x.f.passes_numbers = x.f.passes_numbers, False
        result, x.f.passes_numbers = function(x), before
        return result

    return apply


def _polynomial(x: Value, coefficients: list[float]) -> Any:
    """The constant term comes first. A long one is split, so that its halves do not wait for each other."""
    if len(coefficients) > 7:
        even, odd = (_polynomial(x * x, coefficients[start::2]) for start in (2, 1))
        return multiply_add(multiply_add(even, x, odd), x, coefficients[0])
    return functools.reduce(lambda value, coefficient: multiply_add(value, x, coefficient), coefficients[::-1])


def _format(x: Value) -> tuple[Any, int, int]:
    """The integer type of a float's size, the bits of its fraction, and its exponent's bias."""
    return (INT32, 23, 127) if x.dtype == FLOAT32 else (INT64, 52, 1023)


@functools.cache
def _exp2_series(dtype: Any) -> list[float]:
    """2**f on [-1/2, 1/2]: interpolated at Chebyshev points in float32, the Taylor series in float64."""
    if dtype == FLOAT64:
        return [math.log(2) ** n / math.factorial(n) for n in range(13)]
    nodes = np.cos(np.arange(0.5, 7) * np.pi / 7) / 2
    return [1.0, *np.linalg.solve(np.vander(nodes, increasing=True), np.exp2(nodes))[1:].tolist()]


def _exp_parts(x: Value, offset: Any) -> tuple[Any, Any]:
    """exp(x) * 2**offset as a factor near 1, and a power of two that must be a normal number."""
    word, bits, bias = _format(x)
    magic = offset + (1.5 * 2**bits + bias)  # adding it rounds to a whole number, left in the low bits
    shifted = multiply_add(x, math.log2(math.e), magic)
    fraction = multiply_add(x, math.log2(math.e), magic - shifted)
    return _polynomial(fraction, _exp2_series(x.dtype)), (shifted.view(word) << bits).view(x.dtype)


@_with_literals
def decay(x: Value) -> Any:
    """exp(x) for x <= 0. Results whose square would be subnormal, and so slow, are 0; so is that of NaN."""
    factor, power = _exp_parts(x, 0)
    return where(x >= (-40 if x.dtype == FLOAT32 else -350), factor * power, 0)


@_with_literals
def exp(x: Value) -> Any:
    limit, zero = (110 if x.dtype == FLOAT32 else 750), zeros_like(x)
    x = minimum(maximum(x, -limit), limit)
    factor, power = _exp_parts(x, where(x < 0, zero + 64, -64))  # the last product overflows or underflows
    return factor * power * where(x < 0, zero + 2.0**-64, 2.0**64)


def _log(x: Value, error: Any, octaves: Any) -> Any:
    """log(x + error) + octaves * log(2), for a normal x and an error below its last bit."""
    word, bits, bias = _format(x)
    exponent = x.view(word) - int(np.array(math.sqrt(0.5), x.dtype).view(word)) >> bits
    excess = (x.view(word) - (exponent << bits)).view(x.dtype) - 1  # between -0.3 and 0.42
    if error is not None:
        excess = multiply_add(error, (maximum(bias - exponent, 0) << bits).view(x.dtype), excess)
    ratio = excess / (excess + 2)  # the logarithm is twice its artanh
    series = _polynomial(ratio * ratio, [2 / n for n in range(1, 10 if x.dtype == FLOAT32 else 21, 2)])
    octaves = (exponent + octaves).astype(INT32).astype(x.dtype)
    return where(x == 0, -math.inf, multiply_add(octaves, math.log(2), ratio * series))


@_with_literals
def log(x: Value) -> Any:
    """For x >= 0."""
    tiny = x < float(np.finfo(x.dtype).smallest_normal)
    return where(x < math.inf, _log(where(tiny, x * 2.0**64, x), None, tiny.astype(INT32) * -64), x)


@_with_literals
def log1p(x: Value) -> Any:
    """For finite x >= -1."""
    rounded = 1 + x
    return _log(rounded, x - (rounded - 1), 0)
