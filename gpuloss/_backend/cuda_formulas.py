"""An array-API formula of element-wise steps and sums, printed into kernels/formulas.cu.

The metrics are some fifty small array operations. Launched one by one, or copied to the
host first, they would cost half as much as scanning two gigabytes.
"""

import math
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from .._compile import Source, Value, xp
from .arrays import Array
from .base import Backend, Macros

Formula = Callable[..., Sequence[Any]]


class _Tables(Source):
    """A value that mentions `position` is a vector along the last axis of a table. The others are one a slot."""

    def __init__(self) -> None:
        super().__init__(inline=True)
        self.position = Value(self, "position", xp.int64)
        self.sums: list[str] = []

    def operand(self, number: int, columns: int | None) -> Any:
        if columns is None:
            return self.argument(f"operand_{number}", xp.float64)
        table, step, length = (self.argument(f"{name}_{number}") for name in ("operand", "step", "length"))
        own = [xp.take(table, i * step + self.given("slot", xp.int64) * length + self.position) for i in range(columns)]
        return own or xp.take(table, self.given("slot", xp.int64) + self.position)

    def index(self, x: Value, key: int | None) -> Value:
        return x if key is None else Value(self, x.name.replace("position", str(key)), x.dtype)

    def sum(self, x: Value) -> Value:
        if x.name not in self.sums:
            self.sums.append(x.name)
        return Value(self, f"sums[{self.sums.index(x.name)}]", xp.float64)

    def rounds(self, code: str) -> int:
        """How many rounds of sums must come before this code."""
        return max([1 + self.rounds(self.sums[int(i)]) for i in set(re.findall(r"sums\[(\d+)\]", code))], default=0)

    def length(self, code: str) -> str:
        """That of the table whose columns this code reads."""
        found = re.search(r"a\.length_\d+", code)
        return found[0] if found else "a.longest"


@lru_cache(256)
def _printed(formula: Formula, columns: tuple[int | None, ...], summed: bool) -> tuple[Macros, int, int, int]:
    """The macros, and the numbers of outputs, of sums and of rounds."""
    source = _Tables()
    results = formula(xp, *[source.operand(*each) for each in enumerate(columns)])
    outputs = [(source.sum(x) if summed else x).name for x in results]
    sums = [f"X({i}, {source.rounds(code)}, {source.length(code)}, {code})" for i, code in enumerate(source.sums)]
    macros = (
        ("RESIDENT", 1),
        ("N_SUMS", max(1, len(sums))),
        ("SUMS(X)", " ".join(sums)),
        ("OUTPUTS(X)", " ".join(f"X({i}, {code})" for i, code in enumerate(outputs))),
        source.declarations(),
    )
    return macros, len(outputs), len(sums), max(map(source.rounds, outputs))


def run(backend: Backend, formula: Formula, operands: Sequence[Any], summed: bool, prefix: Array = None) -> Array:
    """A flat array: `prefix`, then (result, slot).

    An operand is a float; or a flat array, whose elements are slots unless the results are `summed`; or a table
    (column, slots..., length), which the formula sees as a list of columns.
    """
    fields: dict[str, Any] = {}
    columns: list[int | None] = []
    for i, x in enumerate(operands):
        if type(x) is float:
            fields[f"operand_{i}"] = x
            columns.append(None)
            continue
        x = x if x.flags.c_contiguous else backend.native.ascontiguousarray(x)
        fields |= {f"operand_{i}": x, f"step_{i}": x.strides[0] // 8, f"length_{i}": x.shape[-1]}
        columns.append(len(x) if x.ndim > 1 else 0)
    macros, outputs, sums, rounds = _printed(formula, tuple(columns), summed)
    first, ahead = operands[0], 0 if prefix is None else len(prefix)
    slots = math.prod(first.shape[1:-1]) if first.ndim > 1 or summed else first.size
    longest = max([x.shape[-1] for x in operands if type(x) is not float])
    size, parts = ahead + outputs * slots, max(1, min(longest // 128, 64 * backend.processors // max(slots, 1)))
    out = backend.zeros(size + sums * slots) if sums else backend.native.empty(size, dtype=np.float64)
    fields |= {"out": out, "prefix": prefix, "ahead": ahead, "sums_at": size}
    fields |= {"slots": slots, "parts": parts, "longest": longest}
    for number in range(rounds):
        backend.kernel("formulas.cu", "reduce", macros).over(32 * slots * parts, fields | {"round": number})
    backend.kernel("formulas.cu", "finish", macros).over(slots, fields)
    return out[:size]
