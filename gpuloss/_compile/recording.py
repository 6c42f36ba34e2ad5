"""A formula as plain data, which can be compared, saved, and run again on arrays or on either printer's values."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from .operations import OPERATIONS
from .values import Printer, Value

Step = tuple[Any, ...]
"""An operation's name, its result's dtype, and the numbers of the earlier steps that it takes."""


class Recording(Printer):
    """Beside the table's operations, its steps are ("input", dtype, name), ("number", dtype, text) and "astype"."""

    def __init__(self) -> None:
        super().__init__()
        self._steps: dict[Step, int] = {}

    def _step(self, name: str, dtype: Any, *rest: object) -> Value:
        return Value(self, self._steps.setdefault((name, dtype.name, *rest), len(self._steps)), dtype)

    def input(self, name: str, dtype: Any) -> Value:
        return self._step("input", dtype, name)

    def spell(self, x: Value) -> str:
        return f"<a traced {x.dtype}>"

    def _literal(self, number: float, dtype: Any) -> Value:
        return self._step("number", dtype, repr(dtype.type(number).item() + 0))  # text, because NaN equals nothing

    def operation(self, name: str, operands: Sequence[Value], dtype: Any) -> Value:
        return self._step(name, dtype, *[x.name for x in operands])

    def cast(self, x: Value, dtype: Any) -> Value:
        return self._step("astype", dtype, x.name)

    def steps(self, result: Value) -> tuple[Step, ...]:
        """Those that the result depends on, numbered anew. The last one gives it."""
        recorded, kept = list(self._steps), dict[Step, int]()

        @cache
        def keep(number: int) -> int:
            name, dtype, *rest = recorded[number]
            step = name, dtype, *[keep(x) if isinstance(x, int) else x for x in rest]
            return kept.setdefault(step, len(kept))

        keep(result.name)
        return tuple(kept)


def replay(xp: Any, steps: Sequence[Step], read: Callable[[str], Any], like: Any) -> Any:
    """Run recorded steps in a namespace. `read` gives each input, and numbers take the shape of `like`."""
    values: list[Any] = []
    for name, dtype_name, *rest in steps:
        dtype = getattr(xp, dtype_name)
        if name == "input":
            values.append(xp.astype(read(rest[0]), dtype))
        elif name == "number":
            number = float(rest[0]) if dtype_name.startswith("float") else int(rest[0])
            values.append(xp.full_like(like, bool(number) if dtype_name == "bool" else number, dtype=dtype))
        elif name == "astype":
            values.append(xp.astype(values[rest[0]], dtype))
        elif name in OPERATIONS:
            values.append(getattr(xp, name)(*[values[i] for i in rest]))
        else:
            raise ValueError(f"a recorded formula holds the unknown operation {name!r:.40}")
    return values[-1]
