"""A scalar or a vector in LLVM's language, with NumPy's operators and promotion."""

import struct
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from .function import Function

BOOL, INT32, INT64, FLOAT32, FLOAT64 = map(np.dtype, ("bool", "int32", "int64", "float32", "float64"))


def type_of(dtype: Any, lanes: int = 0) -> str:
    bits = 1 if dtype.kind == "b" else 8 * dtype.itemsize
    name = {16: "half", 32: "float", 64: "double"}[bits] if dtype.kind == "f" else f"i{bits}"
    return f"<{lanes} x {name}>" if lanes else name


def literal(number: float, dtype: Any) -> str:
    return "0x" + struct.pack(">d", dtype.type(number)).hex() if dtype.kind == "f" else str(int(number))


def alike(*operands: Any) -> list["Value"]:
    """Values and Python numbers in one dtype and width."""
    values = [x for x in operands if isinstance(x, Value)]
    f, lanes = values[0].f, max([x.lanes for x in values])
    dtype = np.result_type(*[x.dtype if isinstance(x, Value) else x for x in operands])
    return [(x.astype(dtype) if isinstance(x, Value) else f.number(x, dtype)).spread(lanes) for x in operands]


def _operator(of_floats: str, of_integers: str, reflected: bool = False) -> Callable[..., Any]:
    def apply(*operands: Any) -> "Value":
        a, b = alike(*(operands[::-1] if reflected else operands))
        signed, _, unsigned = of_integers.partition("/")
        code = of_floats if a.dtype.kind == "f" else signed if a.dtype.kind == "i" else unsigned or signed
        return a.f.compute(f"{code} {a}, {b.name}", BOOL if "cmp" in code else a.dtype, a.lanes)

    return apply


class Value:
    """A register. Without `lanes` it is a scalar; addresses are int64 scalars."""

    def __init__(self, f: "Function", name: str, dtype: Any, lanes: int = 0) -> None:
        self.f, self.name, self.dtype, self.lanes = f, name, dtype, lanes

    def __str__(self) -> str:
        return f"{type_of(self.dtype, self.lanes)} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("a register has no value while its loop is being written")

    __add__, __radd__ = (_operator("fadd", "add", reflected) for reflected in (False, True))
    __sub__, __rsub__ = (_operator("fsub", "sub", reflected) for reflected in (False, True))
    __mul__, __rmul__ = (_operator("fmul", "mul", reflected) for reflected in (False, True))
    __truediv__, __rtruediv__ = (_operator("fdiv", "", reflected) for reflected in (False, True))
    __and__, __or__, __lshift__, __rshift__ = (_operator("", code) for code in ("and", "or", "shl", "ashr/lshr"))
    __lt__, __le__, __gt__, __ge__ = (_operator(f"fcmp o{c}", f"icmp s{c}/icmp u{c}") for c in ("lt", "le", "gt", "ge"))
    __eq__, __ne__ = _operator("fcmp oeq", "icmp eq"), _operator("fcmp une", "icmp ne")

    def __neg__(self) -> "Value":
        return self.f.compute(f"fneg {self}", self.dtype, self.lanes)

    def __invert__(self) -> "Value":
        return self == False  # type: ignore[no-any-return]  # noqa: E712

    def _cast(self, code: str, dtype: Any) -> "Value":
        return self.f.compute(f"{code} {self} to {type_of(dtype, self.lanes)}", dtype, self.lanes)

    def view(self, dtype: Any) -> "Value":
        return self._cast("bitcast", np.dtype(dtype))

    def astype(self, dtype: Any) -> "Value":
        old, new = self.dtype, np.dtype(dtype)
        wider, signed = new.itemsize > old.itemsize or old == BOOL, old.kind == "i"
        if old == new:
            return self
        if old.kind == "f" and new.kind != "f":  # frozen, because out of range LLVM would assume anything
            return self.f.compute(f"freeze {self._cast('fptosi', new)}", new, self.lanes)
        if new.kind == "f":
            return self._cast(("fptrunc", "fpext")[wider] if old.kind == "f" else ("uitofp", "sitofp")[signed], new)
        if wider:
            return self._cast("sext" if signed else "zext", new)
        return self._cast("trunc", new) if new.itemsize < old.itemsize else self.view(new)

    def shuffled(self, other: "Value", order: Sequence[int]) -> "Value":
        """The lanes of both, picked by number."""
        mask = self.f.vector(order, INT32)
        return self.f.compute(f"shufflevector {self}, {other}, {mask}", self.dtype, len(order))

    def spread(self, lanes: int) -> "Value":
        """A scalar in every lane."""
        if self.lanes == lanes:
            return self
        if not self.name.startswith("%"):
            return Value(self.f, f"splat ({self})", self.dtype, lanes)
        one = self.f.compute(f"insertelement {type_of(self.dtype, 1)} poison, {self}, i32 0", self.dtype, 1)
        return one.shuffled(one, [0] * lanes)

    def fold(self, combine: Callable[["Value", "Value"], "Value"]) -> "Value":
        """Combine the lanes pairwise into a scalar."""
        x = self
        while x.lanes > 1:
            x = combine(x.shuffled(x, range(x.lanes // 2)), x.shuffled(x, range(x.lanes // 2, x.lanes)))
        return self.f.compute(f"extractelement {x}, i32 0", x.dtype)

    def any(self) -> "Value":
        return self.f.intrinsic("vector.reduce.or", Value(self.f, "", BOOL), self)
