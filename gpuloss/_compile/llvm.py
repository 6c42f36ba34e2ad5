"""The printer for the CPU: the text of one LLVM function, with its arguments, memory and control flow."""

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from . import machine, series
from .operations import SERIES, instruction
from .values import BOOL, FLOAT32, FLOAT64, INT32, INT64, Printer, Value, alike


def type_of(dtype: Any, lanes: int = 0) -> str:
    bits = 1 if dtype.kind == "b" else 8 * dtype.itemsize
    name = {16: "half", 32: "float", 64: "double"}[bits] if dtype.kind == "f" else f"i{bits}"
    return f"<{lanes} x {name}>" if lanes else name


class Variable:
    """A value that changes inside loops and branches. With `once`, a constant is set on entry and not here."""

    def __init__(self, first: Value, once: bool = False) -> None:
        self._f, self._like = first.f, first
        with first.f.on_entry():
            self._slot = first.f.compute(f"alloca {type_of(first.dtype, first.lanes)}", INT64).name
        with first.f.on_entry() if once else nullcontext():
            self.value = first

    @property
    def value(self) -> Any:
        like = self._like
        return self._f.compute(f"load {type_of(like.dtype, like.lanes)}, ptr {self._slot}", like.dtype, like.lanes)

    @value.setter
    def value(self, new: Any) -> None:
        self._f.write(f"store {alike(self._like, new)[1].astype(self._like.dtype)}, ptr {self._slot}")


class Function(Printer):
    """Takes the address of its 8-byte arguments, and returns an integer."""

    def __init__(self) -> None:
        super().__init__()
        self._head: list[str] = []
        self._lines: list[str] = []
        self._declared: dict[str, None] = {}
        self._count = self._scratch = 0
        self.lanes = machine.register_bytes() // 4
        """The rows in one step of an element-wise loop."""
        self._contracts = False

    def _new(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def write(self, line: str) -> None:
        self._lines.append(line)

    def compute(self, code: str, dtype: Any, lanes: int = 0) -> Value:
        result = Value(self, "%" + self._new(), dtype, lanes)
        self.write(f"{result.name} = {code}")
        return result

    @contextmanager
    def on_entry(self) -> Iterator[None]:
        """Write to the start of the function."""
        body, self._lines = self._lines, self._head
        yield
        self._lines = body

    def _call(self, name: str, result: str, *operands: object) -> str:
        types = [text[: text.index(">") + 1] if text[0] == "<" else text.split()[0] for text in map(str, operands)]
        self._declared[f"declare {result} @llvm.{name}({', '.join(types)})"] = None
        return f"call {result} @llvm.{name}({', '.join(map(str, operands))})"

    @staticmethod
    def _suffix(x: Value) -> str:
        element = f"f{8 * x.dtype.itemsize}" if x.dtype.kind == "f" else type_of(x.dtype)
        return f"v{x.lanes}{element}" if x.lanes else element

    def intrinsic(self, name: str, like: Value, *operands: Value) -> Value:
        call = self._call(f"{name}.{self._suffix(operands[0])}", type_of(like.dtype, like.lanes), *operands)
        return self.compute(call, like.dtype, like.lanes)

    def spell(self, x: Value) -> str:
        return f"{type_of(x.dtype, x.lanes)} {x.name}"

    def _argument(self, name: str, dtype: Any) -> Value:
        with self.on_entry(), self.passing_numbers(False):
            return self.load(Value(self, "%arguments", INT64) + 8 * len(self.arguments), dtype)  # type: ignore[no-any-return]

    def _literal(self, number: float, dtype: Any) -> Value:
        text = "0x" + struct.pack(">d", dtype.type(number)).hex() if dtype.kind == "f" else str(int(number))
        return Value(self, text, dtype)

    @contextmanager
    def contracting(self) -> Iterator[None]:
        """Let a product and a sum fuse into one instruction, which rounds once."""
        self._contracts = True
        yield
        self._contracts = False

    def operation(self, name: str, operands: Sequence[Value], dtype: Any) -> Value:
        last = operands[-1]
        code = instruction(name, last.dtype.kind)
        if code == SERIES:
            with self.passing_numbers(False):
                return getattr(series, name)(last)  # type: ignore[no-any-return]
        if code.startswith("@"):
            return self.intrinsic(code[1:], last, *operands)
        if self._contracts and code in ("fadd", "fmul"):
            code += " contract"
        rest = [x if code == "select" else x.name for x in operands[1:]]
        return self.compute(f"{code} {', '.join(map(str, [operands[0], *rest]))}", dtype, last.lanes)

    def _convert(self, code: str, x: Value, dtype: Any) -> Value:
        return self.compute(f"{code} {x} to {type_of(dtype, x.lanes)}", dtype, x.lanes)

    def view(self, x: Value, dtype: Any) -> Value:
        return self._convert("bitcast", x, dtype)

    def cast(self, x: Value, dtype: Any) -> Value:
        wider, signed = dtype.itemsize > x.dtype.itemsize or x.dtype == BOOL, x.dtype.kind == "i"
        if x.dtype.kind == "f" and dtype.kind == "f":
            return self._convert("fpext" if wider else "fptrunc", x, dtype)
        if x.dtype.kind == "f":  # frozen, because out of range LLVM would assume anything
            return self.compute(f"freeze {self._convert('fptosi', x, dtype)}", dtype, x.lanes)
        if dtype.kind == "f":
            return self._convert("sitofp" if signed else "uitofp", x, dtype)
        if wider:
            return self._convert("sext" if signed else "zext", x, dtype)
        return self._convert("trunc" if dtype.itemsize < x.dtype.itemsize else "bitcast", x, dtype)

    def shuffle(self, a: Value, b: Value, order: Sequence[int]) -> Value:
        return self.compute(f"shufflevector {a}, {b}, {self.vector(order)}", a.dtype, len(order))

    def spread(self, x: Value, lanes: int) -> Value:
        if not x.name.startswith("%"):
            return Value(self, f"splat ({x})", x.dtype, lanes)
        one = self.compute(f"insertelement {type_of(x.dtype, 1)} poison, {x}, i32 0", x.dtype, 1)
        return self.shuffle(one, one, [0] * lanes)

    def vector(self, numbers: Sequence[int], dtype: Any = INT32) -> Value:
        return Value(self, "<" + ", ".join([f"{type_of(dtype)} {n}" for n in numbers]) + ">", dtype, len(numbers))

    def buffer(self, size: int) -> Value:
        """The address of some bytes that start on a cache line, and as zeros."""
        start, self._scratch = self._scratch, self._scratch + (size + 127) // 64 * 64  # staggered across cache sets
        with self.on_entry():
            return (self.argument("scratch") + 63 & -64) + start  # type: ignore[no-any-return]

    def _pointer(self, address: Value) -> str:
        return f"ptr {self.compute(f'inttoptr {address} to ptr', INT64).name}"

    def first(self, count: Value, lanes: int) -> Any:
        """True in the first `count` lanes."""
        return self.vector(range(lanes)) < count.astype(INT32)

    def load(self, address: Value, dtype: Any, lanes: int = 0, count: Value | None = None) -> Any:
        """Read neighbouring values. Lanes from `count` on are 0, and their memory is not touched."""
        if dtype == BOOL:
            return self.load(address, np.dtype(np.uint8), lanes, count) != 0
        if dtype.itemsize == 2 and dtype.kind not in "iu":
            return self._widened(self.load(address, np.dtype(np.uint16), lanes, count), dtype)
        pointer, zeros = self._pointer(address), Value(self, "zeroinitializer", dtype, lanes)
        if count is None:
            return self.compute(f"load {type_of(dtype, lanes)}, {pointer}, align 1", dtype, lanes)
        name, operands = f"masked.load.{self._suffix(zeros)}.p0", (pointer, "i32 1", self.first(count, lanes), zeros)
        found = Variable(zeros)
        with self.when(count >= lanes):  # many CPUs take a masked vector one lane at a time
            found.value = self.load(address, dtype, lanes)
        with self.when(count < lanes):
            found.value = self.compute(self._call(name, type_of(dtype, lanes), *operands), dtype, lanes)
        return found.value

    def _widened(self, bits: Value, dtype: Any) -> Any:
        """A 16-bit float as float32."""
        word = bits.astype(np.uint32)
        if dtype.name == "bfloat16":
            return (word << 16).view(FLOAT32)
        if machine.converts_halves():
            return bits.view(dtype).astype(FLOAT32)
        magnitude = (((word & 0x7FFF) << 13).view(FLOAT32) * 2.0**112).view(np.uint32)
        special = ((word & 0x7FFF) >= 0x7C00).astype(np.uint32) * 0x7F800000
        return (magnitude | special | (word & 0x8000) << 16).view(FLOAT32)

    def store(self, address: Value, x: Value, count: Value | None = None) -> None:
        """Write a value, or its first `count` lanes."""
        pointer = self._pointer(address)
        if count is None:
            self.write(f"store {x}, {pointer}, align 1")
            return
        with self.when(count >= x.lanes):
            self.store(address, x)
        with self.when(count < x.lanes):
            mask = self.first(count, x.lanes)
            self.write(self._call(f"masked.store.{self._suffix(x)}.p0", "void", x, pointer, "i32 1", mask))

    def add(self, address: Value, x: Any) -> None:
        """To a float64 in memory."""
        self.store(address, self.load(address, FLOAT64) + x)

    def gather(self, table: Value, dtype: Any, index: Value) -> Value:
        found = Value(self, "poison", dtype, index.lanes)
        pointers = self.compute(f"getelementptr {type_of(dtype)}, {self._pointer(table)}, {index}", INT64).name
        operands = f"<{index.lanes} x ptr> {pointers}", "i32 1", self.number(1, BOOL).spread(index.lanes), found
        call = self._call(
            f"masked.gather.{self._suffix(found)}.v{index.lanes}p0", type_of(dtype, index.lanes), *operands
        )
        return self.compute(call, dtype, index.lanes)

    def look_up(self, table: Sequence[int], index: Value) -> Value:
        """One of 16 integers, by the last four bits of each lane. Only for whole registers, if `machine.looks_up`."""
        lanes = machine.register_bytes() // index.dtype.itemsize
        if index.lanes > lanes:
            middle = index.lanes // 2
            low, high = (index.shuffled(index, range(start, start + middle)) for start in (0, middle))
            return self.look_up(table, low).shuffled(self.look_up(table, high), range(index.lanes))
        first, *rest = [self.vector(table[start : start + lanes], index.dtype) for start in range(0, 16, lanes)]
        name = "x86.avx512.vpermi2var.q.512" if rest else "x86.avx512.permvar.si.512"
        return self.compute(self._call(name, type_of(index.dtype, lanes), first, index, *rest), index.dtype, lanes)

    def prefetch(self, address: Value, keep: bool = True) -> None:
        """Without `keep`, the line is the first to leave the cache again."""
        self.write(self._call("prefetch.p0", "void", self._pointer(address), "i32 0", f"i32 {2 * keep}", "i32 1"))

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        then, after = self._new(), self._new()
        self.write(f"br {condition}, label %{then}, label %{after}\n{then}:")
        yield
        self.write(f"br label %{after}\n{after}:")

    def repeat(self, condition: Callable[[], Value]) -> Iterator[None]:
        """A while loop, whose body is written once."""
        head, after = self._new(), self._new()
        self.write(f"br label %{head}\n{head}:")
        self.write(f"br {condition()}, label %{head}.body, label %{after}\n{head}.body:")
        yield
        self.write(f"br label %{head}\n{after}:")

    def range(self, start: Any, stop: Any, step: Any = 1) -> Iterator[Any]:
        at = Variable(self.number(0) + start)
        for _ in self.repeat(lambda: at.value < stop):
            yield at.value
            at.value += step

    def give(self, result: Value) -> None:
        """Return from the function."""
        self.write(f"ret {result.astype(INT64)}\n{self._new()}:")

    def compiled(self) -> machine.Routine:
        lines = ["define i64 @run(i64 %arguments) nounwind {", *self._head, *self._lines, "ret i64 0\n}"]
        codes = {name: "d" if x.dtype.kind == "f" else "q" for name, x in self.arguments.items()}
        return machine.Routine("\n".join([*lines, *self._declared]), codes, self.numbers, self._scratch)
