"""Bit-level helpers for the Numba loops, written so that LLVM can vectorise them."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic, overload

from .._backend import is_bfloat16

# Blanket fastmath would let the compiler drop the NaN checks.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}
_IN_ORDER = {"fastmath": {"contract"}, "forceinline": True}


def carrier(dtype: Any) -> Any:
    """A value of the type that a loop reads. Numba has no 16-bit floats, so their bits travel as integers."""
    return np.uint16(0) if is_bfloat16(dtype) else np.int16(0) if dtype.itemsize == 2 else dtype.type(0)


at = np.uint64  # an unsigned index needs no test for wrapping around


def loop(function: Any, **options: Any) -> Any:
    """Compile on first use, and cache on disk where a folder is writable."""
    try:
        return njit(cache=True, **_OPTIONS | options)(function)
    except RuntimeError:  # Numba found nowhere to write
        return njit(**_OPTIONS | options)(function)


def inlined(function: Any) -> Any:
    return loop(function, forceinline=True)


def exact_loop(function: Any) -> Any:
    """A loop whose arithmetic must round exactly as NumPy's does."""
    return loop(function, fastmath=False)


@intrinsic
def pointer(_: Any, address: Any, like: Any) -> Any:
    """An address as a pointer to values of the type of `like`."""
    result = types.CPointer(like)
    return result(types.int64, like), lambda context, builder, _, args: builder.inttoptr(
        args[0], context.get_value_type(result)
    )


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word, target = ir.IntType(32), ir.PointerType(ir.IntType(8))
        function = builder.module.declare_intrinsic(
            "llvm.prefetch", [target], ir.FunctionType(ir.VoidType(), [target, word, word, word])
        )
        builder.call(function, [builder.inttoptr(args[0], target), word(0), word(2), word(1)])

    return types.void(types.int64), generate


@intrinsic
def from_bits(_: Any, bits: Any, like: Any) -> Any:
    """The float, of the type of `like`, whose bits are the low ones of an integer."""
    word = types.int32 if like == types.float32 else types.int64

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(context.cast(builder, args[0], bits, word), context.get_value_type(like))

    return like(bits, like), generate


def _flip(builder: Any, bits: Any) -> Any:
    sign = builder.ashr(bits, bits.type(bits.type.width - 1))
    return builder.xor(bits, builder.lshr(sign, bits.type(1)))


@intrinsic
def to_key(_: Any, x: Any) -> Any:
    """An integer that orders as the float does. NaN lies beyond the infinities, and -0.0 below 0.0."""
    word = types.int32 if x == types.float32 else types.int64
    return word(x), lambda context, builder, _, args: _flip(
        builder, builder.bitcast(args[0], context.get_value_type(word))
    )


@intrinsic
def from_key(_: Any, key: Any) -> Any:
    real = types.float32 if key == types.int32 else types.float64
    return real(key), lambda context, builder, _, args: builder.bitcast(
        _flip(builder, args[0]), context.get_value_type(real)
    )


@intrinsic
def cast(_: Any, x: Any, like: Any) -> Any:
    """`x` in the type of `like`. Numba widens all arithmetic that is not cast back."""
    return like(x, like), lambda context, builder, _, args: context.cast(builder, args[0], x, like)


def widen(stored: Any) -> Any:
    """A carrier's value as a float."""
    raise NotImplementedError


@overload(widen, jit_options={"forceinline": True})
def _widen(stored):  # type: ignore[no-untyped-def]
    one = np.float32(1)

    def from_float16(stored):  # type: ignore[no-untyped-def]
        magnitude = np.int32(stored & 0x7FFF)
        rebias = np.int32(0x70000000 if magnitude >= 0x7C00 else 0x38000000)
        normal = from_bits((magnitude << 13) + rebias, one)
        value = np.float32(magnitude) * np.float32(2.0**-24) if magnitude < 0x400 else normal
        return -value if stored < 0 else value

    if stored == types.uint16:
        return lambda stored: from_bits(np.uint32(stored) << 16, one)
    return from_float16 if stored == types.int16 else lambda stored: stored


def decay(x: Any) -> Any:
    """exp(x), short of overflow, to the last few bits. Results whose square would be subnormal are 0."""
    raise NotImplementedError


@overload(decay, jit_options=_IN_ORDER)
def _decay(x):  # type: ignore[no-untyped-def]
    single = x == types.float32
    real = np.float32 if single else np.float64
    bits, bias, degree, floor = (23, 127, 6, real(-40)) if single else (52, 1023, 12, real(-350))
    # 2**f on [-1/2, 1/2], interpolated at Chebyshev points in float32; the Taylor series in float64.
    if single:
        series = (
            np.polynomial.Chebyshev.interpolate(np.exp2, degree, (-0.5, 0.5))
            .convert(kind=np.polynomial.Polynomial)
            .coef
        )
    else:
        series = np.array([math.log(2) ** n / math.factorial(n) for n in range(degree + 1)])
    leading, *rest = (real(c) for c in [*series[:0:-1], 1])
    coefficients, log2e, zero = tuple(rest), real(math.log2(math.e)), real(0)
    magic = real(1.5 * 2**bits + bias)  # adding it rounds to a whole number, left in the low bits

    def exponential(x):  # type: ignore[no-untyped-def]
        shifted = x * log2e + magic
        fraction = x * log2e - (shifted - magic)
        value = leading
        for coefficient in coefficients:
            value = value * fraction + coefficient
        return value * from_bits(to_key(shifted) << bits, x) if x >= floor else zero

    return exponential
