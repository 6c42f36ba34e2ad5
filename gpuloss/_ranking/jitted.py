"""What the Numba loops share."""

from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import intrinsic

# Blanket fastmath would let the compiler drop the NaN checks.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}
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
def from_bits(_: Any, bits: Any, like: Any) -> Any:
    """The float, of the type of `like`, whose bits are the low ones of an integer."""
    word = types.int32 if like == types.float32 else types.int64

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(context.cast(builder, args[0], bits, word), context.get_value_type(like))

    return like(bits, like), generate


@intrinsic
def cast(_: Any, x: Any, like: Any) -> Any:
    """`x` in the type of `like`. Numba widens all arithmetic that is not cast back."""
    return like(x, like), lambda context, builder, _, args: context.cast(builder, args[0], x, like)


def plain(array: Any) -> Any:
    """A contiguous read-only view, so that Numba compiles one form for each dtype."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
