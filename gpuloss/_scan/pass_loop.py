"""A whole pass as one vector loop: the scan, then the definitions of the checks, terms and tally, run on registers."""

import operator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._compile import Function, Routine, Value, Variable, xp
from .._inputs import Fault, Form
from . import terms
from .job import traced_rules
from .lanes import Found
from .rows import Rows
from .scan_loop import summarize
from .signature import Work
from .tally import Entries, entries, infinite_loss
from .totals import SAW_MINUS_ONE
from .traverse import TILE, Tile, View, tiles

REFUSED = -1
"""What the loop returns on a bad row. Otherwise it gives the first with an infinite log loss, or `NO_ROW`."""
NO_ROW = 2**31 - 1
COPIES = 8
"""Neighbouring rows add to different copies of a small table, or a run of one class would wait on itself."""
_FEW_CELLS = 4  # so few sums stay in registers
_SCATTERED_AT_ONCE = 4  # the addresses of more tables would not


class LoopShape(NamedTuple):
    """All that the loop's code depends on. Per-row arrays are contiguous, and their addresses have these names."""

    work: Work
    views: tuple[View, ...]
    """Of multiclass scores, and of any reference."""
    arrays: tuple[tuple[str, Any], ...]
    """The dtype of each of the batch's arrays that there is, and of any "lanes" and "cheapest"."""
    listed: bool
    """Whether to write out each row's keys and values, because the table is much larger than the piece."""
    joint: bool
    """See `entries`."""


class Loop(NamedTuple):
    routine: Routine
    shape: LoopShape
    lists: list[Entries]
    """If `listed`: for keys and values, the names of their arguments."""


class _Registers(Rows):
    """Rows that only note whether any is bad. The definitions then run on arrays, and find which."""

    bad: Any = False

    def refuse(self, fault: Fault, bad: Value) -> None:
        self.bad = (bad if self.kept is None else bad & self.kept) | self.bad


class _Writer:
    def __init__(self, shape: LoopShape) -> None:
        self.f, self.shape, self.work, self.dtypes = Function(), shape, shape.work, dict(shape.arrays)
        self.lanes = self.f.lanes
        self.lists: list[Entries] = []
        self.scattered: list[Entries] = []
        self.summed: list[tuple[int, Variable]] = []
        self._buffers: dict[object, Value] = {}

    def _read(self, name: str, at: Value, left: Value, dtype: Any = None, columns: int = 1) -> Any:
        f, dtype = self.f, self.dtypes[name] if dtype is None else dtype
        address = f.argument(name) + at * (columns * dtype.itemsize)
        for line in range(0, columns * self.lanes * dtype.itemsize, 64):
            f.prefetch(address + (line + 2 * TILE * columns * dtype.itemsize))
        x = f.load(address, dtype, columns * self.lanes, left * columns)
        return x.astype(np.int32) if dtype.kind == "b" else x

    def _columns(self, name: str, at: Value, left: Value) -> list[Value]:
        """Those of binary rows, or of hard labels."""
        columns = self.work.reading.columns
        x = self._read(name, at, left, columns=columns)
        return [x.shuffled(x, range(j, x.lanes, columns)) for j in range(columns)]

    def _rows(self, at: Value, left: Value, summaries: dict[str, dict[str, Value]]) -> _Registers:
        reading, layout = self.work.reading, self.work.layout
        given = {name: self._read(name, at, left) for name in self.dtypes if name not in reading.matrices}
        columns = {} if summaries else {name: self._columns(name, at, left) for name in reading.matrices}
        with self.f.passing_numbers():
            rows = _Registers(xp, reading, traced_rules(self.f), given["labels"])
            rows.read_sides(given.get("weights"), given.get("groups"), given.get("lanes"), layout.n_groups)
            for name in reading.matrices:
                if reading.form == Form.HARD:
                    rows.of(name).read_prediction(columns[name][0])
                elif reading.form == Form.BINARY:
                    rows.of(name).read_binary(*[columns[name][j].astype(reading.real) for j in (0, -1)])
                else:
                    rows.of(name).read_summary({"cheapest": given.get("cheapest")} | summaries[name])
        if layout.job.levels:
            rows.bits = self._read("scores", at, left, np.dtype(np.uint16)).astype(np.int32)
        return rows

    def _keep(self, identity: object, x: Value, row: Value) -> Value:
        """The tile's buffer of a register."""
        if identity not in self._buffers:
            self._buffers[identity] = self.f.buffer(TILE * x.dtype.itemsize)
            self.f.store(self._buffers[identity] + row * x.dtype.itemsize, x)
        return self._buffers[identity]

    def _output(self, name: str, x: Value, at: Value, left: Value) -> str:
        self.f.store(self.f.argument(name) + at * x.dtype.itemsize, x, left)
        return name

    def _scan(self, start: Value, count: Value, i: Value, first: Value) -> dict[str, Found]:
        f, matrices = self.f, {}
        for (name, reading), view in zip(self.work.reading.matrices.items(), self.shape.views, strict=True):
            wanted = [need for need in terms.found_by_scan(self.work.needs[name]) if need not in self.dtypes]
            matrices[name] = Found(Tile(f, view, count, i, first, name), wanted, reading)
        last = (f.argument("columns") - 1).astype(np.int32)
        for row in f.range(0, count, self.lanes):  # the definitions check the labels afterwards
            label = self._read("labels", start + row, count - row).astype(np.int32)
            for found in matrices.values():
                found.write("label", row, xp.minimum(xp.maximum(label, 0), last))
        summarize(list(matrices.values()))
        return matrices

    def write(self) -> Loop:
        f, work, lanes, table = self.f, self.work, self.lanes, self.f.argument("table")
        bad, *signs = [Variable(f.number(0, xp.bool).spread(lanes)) for _ in range(3)]
        first_infinite = Variable(f.number(NO_ROW, np.int32).spread(lanes))
        for start, count, *place in tiles(f):
            matrices = self._scan(start, count, *place) if self.shape.views else {}
            for row in f.range(0, count, lanes):
                at, left = start + row, count - row
                summaries = {name: found.numbers(row, lanes) for name, found in matrices.items()}
                rows, present = self._rows(at, left, summaries), f.first(left, lanes)
                for seen, mask in zip((bad, *signs), (rows.bad, *rows.signs), strict=True):
                    seen.value |= present & mask
                with f.passing_numbers():
                    parts = list(entries(xp, work.layout, rows, joint=self.shape.joint))
                    emitted = [rows.emitted(terms.term(xp, name, rows)).astype(dtype) for name, dtype in work.emits]
                for i, x in enumerate(emitted):
                    self._output(f"output_{i}", x, at, left)
                for part in parts:
                    self._tally(part, row, at, left, present)
                if (infinite := infinite_loss(work.layout, rows)) is not None:
                    with f.when((infinite & present).any()):
                        own = xp.where(infinite & present, f.vector(range(lanes)) + at.astype(np.int32), NO_ROW)
                        first_infinite.value = xp.minimum(first_infinite.value, own)
            with f.when(bad.value.any()):
                f.give(f.number(REFUSED))
            self._scatter(table, count)
        for offset, total in self.summed:
            f.add(table + self._passed(8 * offset), total.value.fold(operator.add))
        for offset, seen in enumerate(signs, SAW_MINUS_ONE):
            f.add(table + 8 * offset, seen.value.any())
        f.give(first_infinite.value.fold(xp.minimum))
        return Loop(f.compiled(), self.shape, self.lists)

    def _passed(self, number: int, dtype: Any = np.int64) -> Value:
        with self.f.passing_numbers():
            return self.f.number(number, dtype)

    def _tally(self, part: Entries, row: Value, at: Value, left: Value, present: Value) -> None:
        f, keys = self.f, part.keys.astype(np.int32)
        values = None if part.values is None else part.values.astype(np.float64)
        if self.shape.listed:
            names = [
                None if x is None else self._output(f"list {len(self.lists)} {x.dtype}", x, at, left)
                for x in (keys, values)
            ]
            self.lists.append(Entries(part.offset, part.size, names[0], names[1]))
        elif part.size <= _FEW_CELLS:
            for key in range(part.size):
                total = Variable(f.number(0, np.int32 if values is None else np.float64).spread(self.lanes), once=True)
                total.value = xp.where(
                    present & (keys == key), total.value + (1 if values is None else values), total.value
                )
                self.summed.append((part.offset + key, total))
        else:
            copy = (f.vector(range(self.lanes)) & COPIES - 1) * f.argument("copy_step").astype(np.int32)
            safe = xp.minimum(keys.view(np.uint32), self._passed(part.size - 1, np.uint32)) + copy.view(np.uint32)
            kept = None if values is None else self._keep(values.name, values, row)
            self.scattered.append(Entries(part.offset, part.size, self._keep((keys.name, part.size), safe, row), kept))

    def _scatter(self, table: Value, count: Value) -> None:
        f, by_key = self.f, sorted(self.scattered, key=lambda part: part.keys.name)
        for start in range(0, len(by_key), _SCATTERED_AT_ONCE):
            parts = by_key[start : start + _SCATTERED_AT_ONCE]
            for row in f.range(0, count):
                keys = {part.keys.name: f.load(part.keys + 4 * row, np.dtype(np.uint32)) for part in parts}
                for offset, _, own, values, *_ in parts:
                    address = table + self._passed(8 * offset) + keys[own.name].astype(np.int64) * 8
                    f.add(address, 1 if values is None else f.load(values + 8 * row, xp.float64))


@lru_cache(1024)
def compiled(shape: LoopShape) -> Loop:
    return _Writer(shape).write()
