"""The traced value, with NumPy's operators and promotion, and what it asks of a printer."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from .operations import COMPARISONS, instruction

BOOL, INT32, INT64, FLOAT32, FLOAT64 = map(np.dtype, ("bool", "int32", "int64", "float32", "float64"))
_ALWAYS_LITERAL = (0, 1, 2, -1, math.inf, -math.inf)


class Printer(ABC):
    """Writes down each operation on its values."""

    def __init__(self) -> None:
        self.arguments: dict[str, Value] = {}
        self.numbers: dict[str, float] = {}
        """The arguments that stand for Python numbers, with their values."""
        self._passes_numbers = False

    @contextmanager
    def passing_numbers(self, passes: bool = True) -> Iterator[None]:
        """Make Python numbers arguments, so that one compiled form serves every K, threshold and so on."""
        before, self._passes_numbers = self._passes_numbers, passes
        yield
        self._passes_numbers = before

    def number(self, number: float, dtype: Any = INT64) -> "Value":
        dtype = np.dtype(dtype)
        if not self._passes_numbers or number in _ALWAYS_LITERAL:
            return self._literal(number, dtype)
        name = f"number_{len(self.numbers)}"
        self.numbers[name] = number
        return self.argument(name, FLOAT64 if dtype.kind == "f" else INT64).astype(dtype)

    def argument(self, name: str, dtype: Any = INT64) -> "Value":
        """An int64, an address or a float64, which each call gives by name."""
        if name not in self.arguments:
            self.arguments[name] = self._argument(name, dtype)
        return self.arguments[name]

    @abstractmethod
    def _literal(self, number: float, dtype: Any) -> "Value": ...

    def _argument(self, name: str, dtype: Any) -> "Value":
        raise TypeError("this formula takes no arguments")

    @abstractmethod
    def operation(self, name: str, operands: Sequence["Value"], dtype: Any) -> "Value":
        """One of `operations.OPERATIONS`, with a result of this dtype."""

    @abstractmethod
    def cast(self, x: "Value", dtype: Any) -> "Value": ...

    def gather(self, table: "Value", dtype: Any, index: "Value") -> "Value":
        """Read from the address of a table."""
        raise TypeError("this formula cannot read memory")


def alike(*operands: Any) -> list["Value"]:
    """Values and Python numbers in one dtype and width."""
    values = [x for x in operands if isinstance(x, Value)]
    f, lanes = values[0].f, max([x.lanes for x in values])
    dtype = np.result_type(*[x.dtype if isinstance(x, Value) else x for x in operands])
    return [(x.astype(dtype) if isinstance(x, Value) else f.number(x, dtype)).spread(lanes) for x in operands]


def apply(name: str, *operands: Any) -> Any:
    """Trace one operation of the table."""
    same = alike(*operands)
    f, dtype = same[0].f, same[0].dtype
    if dtype == BOOL and name in ("add", "subtract"):
        raise TypeError(f"truth values cannot {name}; convert one with xp.astype(x, xp.float64)")
    instruction(name, dtype.kind)
    return f.operation(name, same, BOOL if name in COMPARISONS else dtype)


def floating(x: Any) -> Any:
    """Integers as float64, as NumPy's division and functions take them."""
    return x.astype(FLOAT64) if isinstance(x, Value) and x.dtype.kind != "f" else x


def power(x: Any, exponent: Any) -> Any:
    """A small whole exponent multiplies. Any other takes a base that is not negative."""
    if isinstance(exponent, Value) or exponent != int(exponent) or abs(exponent) > 64:
        logarithm = apply("log", floating(x)) if isinstance(x, Value) else math.log(x)
        result = apply("exp", floating(exponent * logarithm))
        return select(exponent == 0, 1.0, result) if isinstance(exponent, Value) else result  # 0 ** 0
    if exponent < 0:
        return 1 / power(floating(x), -exponent)
    if exponent < 2:
        return x if exponent else x.f.number(1, x.dtype).spread(x.lanes)
    half = power(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half


def select(condition: "Value", a: Any, b: Any) -> Any:
    if not isinstance(a, Value) and not isinstance(b, Value):
        a = condition.f.number(a, np.result_type(a, b))
    a, b = alike(a, b)
    lanes = max(a.lanes, condition.lanes)
    return a.f.operation("where", [condition, a.spread(lanes), b.spread(lanes)], a.dtype)


def _operators(name: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """An operator, and its reflection."""
    return (lambda a, b: apply(name, a, b)), (lambda a, b: apply(name, b, a))


class Value:
    """What a printer calls `name`. In LLVM it may be a vector of `lanes`; addresses are int64 scalars."""

    __array_ufunc__ = None  # so that a NumPy number on the left defers to the reflected operator

    def __init__(self, f: Any, name: Any, dtype: Any, lanes: int = 0) -> None:
        self.f, self.name, self.dtype, self.lanes = f, name, dtype, lanes

    def __str__(self) -> str:
        return str(self.f.spell(self))

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError(
            "a traced number has no value while its code is being written. Use xp.where for an if, "
            "xp.maximum for max, xp.log for math.log or np.log, and xp.take(table, index) for table[index]"
        )

    __bool__ = __float__ = __index__ = __array__ = _refuse

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("subtract")
    __mul__, __rmul__ = _operators("multiply")
    __mod__, __rmod__ = _operators("remainder")
    __and__, __rand__ = _operators("bitwise_and")
    __or__, __ror__ = _operators("bitwise_or")
    __xor__, __rxor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__ = _operators("bitwise_left_shift")
    __rshift__, __rrshift__ = _operators("bitwise_right_shift")
    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = (_operators(name)[0] for name in COMPARISONS)
    __pow__ = power

    def __rpow__(self, base: float) -> Any:
        return power(base, self)

    def __truediv__(self, other: Any) -> Any:
        return apply("divide", floating(self), other)

    def __rtruediv__(self, other: Any) -> Any:
        return apply("divide", other, floating(self))

    def __neg__(self) -> Any:
        return apply("negative", self) if self.dtype.kind == "f" else 0 - self

    def __abs__(self) -> Any:
        return apply("abs", self) if self.dtype.kind == "f" else select(self < 0, -self, self)

    def __invert__(self) -> Any:
        return self ^ ~self.dtype.type(0)

    def astype(self, dtype: Any) -> "Value":
        if self.dtype == dtype:
            return self
        return self != 0 if dtype == BOOL else self.f.cast(self, np.dtype(dtype))  # type: ignore[no-any-return]

    def view(self, dtype: Any) -> "Value":
        """The same bits in another dtype."""
        return self.f.view(self, np.dtype(dtype))  # type: ignore[no-any-return]

    def spread(self, lanes: int) -> "Value":
        """A scalar in every lane."""
        return self if self.lanes == lanes else self.f.spread(self, lanes)

    def shuffled(self, other: "Value", order: Sequence[int]) -> "Value":
        """The lanes of both, picked by number."""
        return self.f.shuffle(self, other, order)  # type: ignore[no-any-return]

    def fold(self, combine: Callable[["Value", "Value"], "Value"]) -> "Value":
        """Combine the lanes pairwise into a scalar."""
        x = self
        while x.lanes > 1:
            x = combine(x.shuffled(x, range(x.lanes // 2)), x.shuffled(x, range(x.lanes // 2, x.lanes)))
        return self.f.compute(f"extractelement {x}, i32 0", x.dtype)  # type: ignore[no-any-return]

    def any(self) -> "Value":
        """Whether any lane is true."""
        return self.f.intrinsic("vector.reduce.or", Value(self.f, "", BOOL), self)  # type: ignore[no-any-return]

    def __getitem__(self, key: Any) -> "Value":
        """Only the columns of a table have an axis; see `_backend.formulas`."""
        return self.f.index(self, key[-1])  # type: ignore[no-any-return]

    def __setitem__(self, key: Any, number: float) -> None:
        self.name = select(self.f.position == key[-1], number, self).name
