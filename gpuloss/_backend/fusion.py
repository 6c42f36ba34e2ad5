"""Turn an array-API formula of element-wise steps and sums into one CUDA kernel.

The metrics are some fifty small array operations. Launched one by one, or copied to the
host first, they would cost half as much as scanning two gigabytes. So the formulas, written
once, are run on symbols, and the C++ that this yields is pasted into kernels/fused.cu.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from .arrays import Array
from .base import Backend

_TABLES = ("first", "second")
_INDEX = "@"  # stands for the position along the last axis


def _code(x: Any) -> str:
    if isinstance(x, Symbol):
        return x.code
    return "double(not_a_number())" if math.isnan(x) else repr(float(x))


def _combine(form: str, *operands: Any) -> "Symbol":
    symbols = [x for x in operands if isinstance(x, Symbol)]
    table = next((x.table for x in symbols if x.table), None)
    return Symbol(form.format(*map(_code, operands)), table, max(x.stage for x in symbols))


def _operator(sign: str, reflected: bool = False) -> Callable[..., "Symbol"]:
    form = f"({{1}} {sign} {{0}})" if reflected else f"({{0}} {sign} {{1}})"
    return lambda a, b: _combine(form, a, b)


class Symbol:
    """One slot's value: a scalar, or a vector along a table's last axis."""

    def __init__(self, code: str, table: str | None, stage: int = 0) -> None:
        self.code, self.table = code, table
        self.stage = stage  # how many rounds of sums must come first

    __add__, __sub__, __mul__, __truediv__ = map(_operator, "+-*/")
    __radd__, __rsub__, __rmul__, __rtruediv__ = (_operator(sign, True) for sign in "+-*/")
    __gt__, __and__, __or__ = map(_operator, (">", "&&", "||"))

    def __getitem__(self, key: tuple[Any, int | slice | None]) -> "Symbol":
        """``[..., None]``, ``[..., i]``, ``[..., i:]`` or ``[..., :-i]``."""
        last = key[-1]
        if isinstance(last, int):
            return Symbol(self.code.replace(_INDEX, str(last)), None, self.stage)
        if isinstance(last, slice) and last.start:
            return Symbol(self.code.replace(_INDEX, f"{_INDEX} + {last.start}"), self.table, self.stage)
        return self

    def __setitem__(self, key: tuple[Any, int], value: float) -> None:
        self.code = f"({_INDEX} == {key[-1]} ? {_code(value)} : double({self.code}))"


class _Namespace:
    """The part of the array API that the formulas use."""

    nan, float64 = math.nan, "double"

    def __init__(self) -> None:
        self.sums: dict[str, Symbol] = {}

    def sum(self, x: Symbol, axis: int, keepdims: bool = False) -> Symbol:
        assert axis == -1
        self.sums.setdefault(x.code, Symbol(x.code, x.table, x.stage))
        return Symbol(f"sums[{list(self.sums).index(x.code)}]", None, x.stage + 1)

    def where(self, *operands: Any) -> Symbol:
        return _combine("({} ? {} : {})", *operands)

    def maximum(self, a: Symbol, b: float) -> Symbol:
        return _combine("at_least({}, {})", a, b)

    def astype(self, x: Symbol, dtype: str) -> Symbol:
        return _combine(dtype + "({})", x)

    def abs(self, x: Symbol) -> Symbol:
        return _combine("fabs({})", x)

    def sqrt(self, x: Symbol) -> Symbol:
        return _combine("sqrt({})", x)

    def exp(self, x: Symbol) -> Symbol:
        return _combine("exp({})", x)


class Program:
    """``formula(xp, parameter, *tables)``, which gives a list of values for each slot.

    A table is an array (column, slots..., length), which the formula sees as a list of columns.
    """

    def __init__(self, formula: Callable[..., Sequence[Any]], columns: Sequence[int]) -> None:
        xp = _Namespace()
        tables = [
            [Symbol(f"{name}({i}, {_INDEX})", name) for i in range(n)]
            for name, n in zip(_TABLES, columns, strict=False)
        ]
        results = formula(xp, Symbol("a.parameter", None), *tables)
        self.outputs = len(results)
        self._sums = len(xp.sums)
        self._stages = max(x.stage for x in results)
        macros: list[tuple[str, object]] = [("N_SUMS", self._sums), ("RESIDENT", 1)]
        for name in _TABLES:
            own = [f"X({i}, {x.stage}, {x.code})" for i, x in enumerate(xp.sums.values()) if x.table == name]
            macros.append((f"{name.upper()}_SUMS(X)", " ".join(own).replace(_INDEX, "k")))
        macros.append(("OUTPUTS(X)", " ".join(f"X({i}, {x.code})" for i, x in enumerate(results))))
        self._macros = tuple(macros)

    def __call__(
        self, backend: Backend, tables: Sequence[Array], parameter: float = 0, prefix: Array = None, shorter: int = 0
    ) -> Array:
        """A flat array: `prefix`, then (output, slot). Sums stop `shorter` before a table's end."""
        slots, ahead = math.prod(tables[0].shape[1:-1]), 0 if prefix is None else prefix.shape[0]
        size = ahead + self.outputs * slots
        out = backend.zeros(size + self._sums * slots)
        longest = max([table.shape[-1] for table in tables])
        parts = max(1, min(longest // 128, 64 * backend.processors // slots))
        fields = {"out": out, "prefix": prefix, "ahead": ahead, "sums_at": size, "slots": slots, "parts": parts}
        fields |= {"parameter": parameter, "shorter": shorter}
        for name, table in zip(_TABLES, tables, strict=False):
            fields |= {name: table, f"{name}_step": table.strides[0] // 8, f"{name}_length": table.shape[-1]}
        for stage in range(self._stages):
            backend.kernel("fused.cu", "reduce", self._macros).over(32 * slots * parts, fields | {"stage": stage})
        backend.kernel("fused.cu", "finish", self._macros).over(slots, fields)
        return out[:size]
