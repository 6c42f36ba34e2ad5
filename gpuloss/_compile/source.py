"""The printer for the GPU: CUDA C++, which the files in ``kernels/`` take in as macros."""

import math
from collections.abc import Sequence
from typing import Any

from .operations import OPERATIONS
from .values import BOOL, Printer, Value


def c_type(dtype: Any) -> str:
    """A stored dtype's name in kernels/numbers.cuh."""
    return "bf16" if dtype.name == "bfloat16" else f"{dtype.kind.replace('b', 'u')}{dtype.itemsize * 8}"


def _type_of(dtype: Any) -> str:
    return "bool" if dtype == BOOL else c_type(dtype)


class Source(Printer):
    """Statements for a place where the kernel's ``Args`` are called ``a``.

    With `inline`, there are no statements, and each value is a whole expression.
    """

    def __init__(self, inline: bool = False) -> None:
        super().__init__()
        self._inline, self._count = inline, 0
        self._lines: list[str] = []

    def given(self, code: str, dtype: Any) -> Value:
        """An expression of the surrounding kernel."""
        code = f"{_type_of(dtype)}({code})"
        if self._inline:
            return Value(self, code, dtype)
        self._count += 1
        self.write(f"const auto v{self._count} = {code};")
        return Value(self, f"v{self._count}", dtype)

    def write(self, statement: str) -> None:
        self._lines.append(statement)

    def statements(self) -> str:
        """What was written since the last call, as the body of a macro."""
        lines, self._lines = self._lines, []
        return " \\\n    ".join(lines)

    def declarations(self) -> tuple[str, str]:
        """The macro that adds the arguments to a kernel's ``Args``."""
        types = {name: "double" if x.dtype.kind == "f" else "i64" for name, x in self.arguments.items()}
        return "PRINTED_ARGUMENTS", " ".join(f"{kind} {name};" for name, kind in types.items())

    def spell(self, x: Value) -> str:
        return str(x.name)

    def _argument(self, name: str, dtype: Any) -> Value:
        return Value(self, f"a.{name}", dtype)

    def _literal(self, number: float, dtype: Any) -> Value:
        if dtype.kind != "f":
            text = f"{int(number)}ull" if number >= 0 else f"{int(number)}ll"
        else:
            text = "not_a_number()" if math.isnan(number) else repr(float(number)).replace("inf", "infinity()")
        return Value(self, f"{_type_of(dtype)}({text})", dtype)

    def operation(self, name: str, operands: Sequence[Value], dtype: Any) -> Value:
        return self.given(OPERATIONS[name].cuda.format(*operands), dtype)

    def cast(self, x: Value, dtype: Any) -> Value:
        return self.given(x.name, dtype)

    def view(self, x: Value, dtype: Any) -> Value:
        return self.given(f"bit_cast<{_type_of(dtype)}>({x})", dtype)

    def gather(self, table: Value, dtype: Any, index: Value) -> Value:
        return self.given(f"((const {c_type(dtype)}*){table})[{index}]", dtype)
