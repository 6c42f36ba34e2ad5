"""The exponential and the logarithm on the CPU's vectors, for which LLVM has no instructions."""

import functools
import math
from typing import Any

import numpy as np

from . import machine
from .values import FLOAT32, FLOAT64, INT32, INT64, Value, apply, select

_fused = functools.partial(apply, "multiply_add")


def _polynomial(x: Value, coefficients: list[float]) -> Any:
    """The constant term comes first. A long one is split, so that its halves do not wait for each other."""
    if len(coefficients) > 7:
        even, odd = (_polynomial(x * x, coefficients[start::2]) for start in (2, 1))
        return _fused(_fused(even, x, odd), x, coefficients[0])
    return functools.reduce(lambda value, coefficient: _fused(value, x, coefficient), coefficients[::-1])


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


def _octaves(x: Value, magic: Any) -> tuple[Any, Any]:
    """x / log(2) plus a number so large that the sum is rounded; and what the rounding left over."""
    shifted = _fused(x, math.log2(math.e), magic)
    return shifted, _fused(x, math.log2(math.e), magic - shifted)


def _exp_parts(x: Value, offset: Any) -> tuple[Any, Any]:
    """exp(x) * 2**offset as a factor near 1, and a power of two that must be a normal number."""
    word, bits, bias = _format(x)
    magic = offset + (1.5 * 2**bits + bias)  # adding it rounds to a whole number, left in the low bits
    shifted, fraction = _octaves(x, magic)
    return _polynomial(fraction, _exp2_series(x.dtype)), (shifted.view(word) << bits).view(x.dtype)


@functools.cache
def _sixteenths(dtype: Any) -> tuple[list[int], list[float]]:
    """What turns the bits of 1 + j/16 into those of 2**(j/16); and a series for (2**f - 1) / f on [-1/32, 1/32]."""
    steps, word, terms = np.arange(16) / 16, f"i{dtype.itemsize}", 3 if dtype == FLOAT32 else 6
    table = np.exp2(steps).astype(dtype).view(word) - (1 + steps).astype(dtype).view(word)
    nodes = np.cos(np.arange(0.5, terms) * np.pi / terms) / 32
    slopes = np.linalg.solve(np.vander(nodes, increasing=True), np.expm1(nodes * math.log(2)) / nodes)
    return table.tolist(), slopes.tolist()


def _exp_by_table(x: Value) -> Any:
    """As `_exp_parts` does for whole octaves, but for sixteenths of one, so that the series is half as long."""
    (word, bits, bias), (table, slopes) = _format(x), _sixteenths(x.dtype)
    magic = 1.5 * 2 ** (bits - 4) + bias
    shifted, fraction = _octaves(x, magic)
    power = ((shifted.view(word) << bits - 4) + x.f.look_up(table, shifted.view(word))).view(x.dtype)
    return _fused(power * fraction, _polynomial(fraction, slopes), power)


def decay(x: Value) -> Any:
    """exp(x) for x <= 0. Results whose square would be subnormal, and so slow, are 0."""
    if machine.looks_up() and x.lanes * x.dtype.itemsize >= machine.register_bytes():
        result = _exp_by_table(x)
    else:
        factor, power = _exp_parts(x, 0)
        result = factor * power
    return select(x < (-40 if x.dtype == FLOAT32 else -350), 0, result)


def exp(x: Value) -> Any:
    limit, zero = (110 if x.dtype == FLOAT32 else 750), x.f.number(0, x.dtype)
    x = select(x < -limit, -limit, x)
    x = select(x > limit, limit, x)
    factor, power = _exp_parts(x, select(x < 0, zero + 64, -64))  # the last product overflows or underflows
    return factor * power * select(x < 0, zero + 2.0**-64, 2.0**64)


def _twice_artanh(ratio: Value) -> Any:
    """log((1 + ratio) / (1 - ratio)), for a ratio within 0.172 of 0."""
    return ratio * _polynomial(ratio * ratio, [2 / n for n in range(1, 10 if ratio.dtype == FLOAT32 else 21, 2)])


def _log(x: Value, error: Any, octaves: Any) -> Any:
    """log(x + error) + octaves * log(2), for a normal x and an error below its last bit."""
    word, bits, bias = _format(x)
    exponent = x.view(word) - int(np.array(math.sqrt(0.5), x.dtype).view(word)) >> bits
    excess = (x.view(word) - (exponent << bits)).view(x.dtype) - 1  # between -0.3 and 0.42
    if error is not None:
        excess = _fused(error, (select(exponent > bias, 0, bias - exponent) << bits).view(x.dtype), excess)
    octaves = (exponent + octaves).astype(INT32).astype(x.dtype)
    result = _fused(octaves, math.log(2), _twice_artanh(excess / (excess + 2)))
    return select((x > 0) & (x < math.inf), result, select(x == 0, -math.inf, select(x < 0, math.nan, x)))


def log(x: Value) -> Any:
    tiny = x < float(np.finfo(x.dtype).smallest_normal)
    return _log(select(tiny, x * 2.0**64, x), None, tiny.astype(INT32) * -64)


def log1p(x: Value) -> Any:
    rounded = 1 + x
    return _log(rounded, x - (rounded - 1), 0)


def log1p_of_share(x: Value) -> Any:
    """log1p for x between 0 and 1, which needs at most one octave and has no special cases."""
    halved = x > math.sqrt(2) - 1
    excess = select(halved, _fused(x, 0.5, -0.5), x)
    result = _twice_artanh(excess / (excess + 2))
    return select(halved, result + math.log(2), result)


def expm1(x: Value) -> Any:
    """The Taylor series near 0, where exp(x) - 1 would cancel."""
    near = x * _polynomial(x, [1 / math.factorial(n) for n in range(1, 15)])
    return select(abs(x) < 0.5, near, exp(x) - 1)
