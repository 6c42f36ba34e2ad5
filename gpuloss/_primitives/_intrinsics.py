"""Bit-level helpers for the Numba loops, written so that LLVM can vectorise them."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic, overload

from .._backend import is_bfloat16

# Blanket fastmath would let the compiler drop the NaN checks.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}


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


def plain(array: Any) -> Any:
    """A contiguous read-only view, so that Numba compiles one form for each dtype."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
