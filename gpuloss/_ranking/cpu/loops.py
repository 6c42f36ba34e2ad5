"""Write a loop over NumPy arrays as a Python function, and call it like one."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ..._backend import HOST
from ..._compile import Function, Routine, Variable, xp
from ..formulas import precision_gained, wrong_pairs


class Memory:
    """A flat array inside a loop."""

    def __init__(self, f: Function, name: str, dtype: Any, stride: int) -> None:
        self.f, self.dtype, self.stride = f, dtype, stride
        self.start, self.size = f.argument(name), f.argument(f"{name} size")

    def __getitem__(self, index: Any) -> Any:
        return self.f.load(self.start + index * self.stride, self.dtype)

    def __setitem__(self, index: Any, x: Any) -> None:
        self.f.store(self.start + index * self.stride, x.astype(self.dtype))

    def prefetch(self, index: Any) -> None:
        self.f.prefetch(self.start + index * self.stride)

    def vector(self, index: Any, count: Any = None) -> Any:
        """Neighbouring values of a contiguous array; zeros from `count` on."""
        assert self.stride == self.dtype.itemsize
        return self.f.load(self.start + index * self.stride, self.dtype, self.f.lanes, count)


@cache
def compiled(write: Callable[..., None], forms: tuple[Any, ...]) -> Routine:
    f = Function()

    def traced(name: str, form: Any) -> Any:
        return Memory(f, name, *form) if isinstance(form, tuple) else f.argument(name) if form is int else form

    write(f, *[traced(str(i), form) for i, form in enumerate(forms)])
    return f.compiled()


def loop(write: Callable[..., None]) -> Callable[..., int]:
    """The loop is compiled once for each combination of dtypes, strides and formulas.

    `write` gets a `Function`, and then a `Memory` for each array and a traced value for each integer. A formula, or
    None, it gets as it is.
    """

    def call(*arguments: Any) -> int:
        forms: list[Any] = []
        fields = {}
        for i, x in enumerate(arguments):
            if isinstance(x, np.ndarray):
                assert x.ndim == 1 or x.flags.c_contiguous
                forms.append((x.dtype, x.strides[-1] if x.size > 1 else x.itemsize))
                fields[str(i)], fields[f"{i} size"] = HOST.address(x), x.size
            else:
                forms.append(x if x is None or callable(x) else int)
                fields[str(i)] = x
        return compiled(write, tuple(forms))(fields)

    return call


class AreaSums:
    """The area sums of the points so far, inside a loop."""

    def __init__(self, f: Function, lanes: int = 0) -> None:
        self.sums = [Variable(f.number(0, xp.float64).spread(lanes)) for _ in range(4)]
        self.tp, self.fp, self.wrong, self.gained = self.sums

    def add(self, gain: Any, tied: Any, skew: Any = None) -> None:
        """Take the next lower score. The precision is summed only if there is a `skew`."""
        self.tp.value += gain
        self.fp.value += tied
        self.wrong.value += wrong_pairs(gain, tied, self.fp.value)
        if skew is not None:
            self.gained.value += precision_gained(gain, self.tp.value, skew * self.fp.value)

    def store(self, out: Memory, at: Any) -> None:
        """Into one column of an array with four rows."""
        for row, total in enumerate(self.sums):
            out[row * (out.size >> 2) + at] = total.value
