"""Placement: for each class, how many negatives fall on and between its sorted positives.

Only the positives are sorted. The table lists each slot's distinct positive keys in ascending order, and then a NaN
that no key passes. A guide cuts a slot's range into equal buckets and points to the first key of each, so that most
searches end after one comparison. A negative is counted in the gap below an entry, or as tied with it.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from ..._backend import Array, sizes, threads
from ..._compile import Function, Variable, xp
from ..._scan import traverse
from ..formulas import bucket_of, position_of, step_terms
from ..matrix import Matrix, positions
from ..numpy import order_by_slot
from ..scored import Curves, Scored
from . import place_loop
from .grouped import over_groups
from .loops import loop
from .ranked import curve_sums


class _Positives:
    """The table of some positives. `bounds` has each slot's first entry, and `gain` each entry's weight."""

    def __init__(self, slots: Array, keys: Array, mass: Array | None, n_slots: int) -> None:
        order = order_by_slot(slots, keys, n_slots)
        slots, keys = slots[order], keys[order]
        new = np.ones(keys.size, dtype=bool)
        new[1:] = (keys[1:] != keys[:-1]) | (slots[1:] != slots[:-1])
        entry = np.cumsum(new) + (slots - 1)
        self.keys = np.full(n_slots + np.count_nonzero(new), np.nan)
        self.keys[entry] = keys
        self.bounds = np.append(0, np.flatnonzero(np.isnan(self.keys)) + 1)
        if mass is not None:  # ties are summed in the order of the rows, which other slots cannot change
            entry[order] = entry.copy()
        self.gain = np.bincount(entry, mass, self.keys.size).astype(np.float64, copy=False)

    def guide(self, kind: str | None) -> dict[str, Array]:
        """The guide; and each slot's frame: its lowest position, buckets a unit, first bucket, and last from there."""
        starts, ends, lengths = self.bounds[:-1], self.bounds[1:] - 1, np.diff(self.bounds)
        buckets = 4 if self.keys.size < sizes.CPU.long_table * starts.size else 2  # for each key
        position = position_of(np, self.keys, kind)
        low, first, last = position[starts], buckets * starts, buckets * lengths - 1
        with np.errstate(all="ignore"):
            scale = last / (position[ends - 1] - low)
            frames = np.stack([low, np.where((scale > 0) & (scale < np.inf), scale, 0.0), first, last])
            bucket = bucket_of(np, position, *np.repeat(frames, lengths, axis=1)).astype(np.int64)
        bucket[ends] = first + last
        guide = np.cumsum(np.bincount(bucket + 1, minlength=buckets * self.keys.size + 1), dtype=np.uint32)
        return {"keys": self.keys, "guide": guide, "frames": frames.T.copy()}


@loop
def _descend(f: Function, bounds: Any, gains: Any, gaps: Any, ties: Any, tp: Any, fp: Any) -> None:
    """Two points for each entry: after its tie, and after the gap below it. A slot's NaN gives the point (0, 0)."""
    for slot in f.range(0, bounds.size - 1):
        start, stop = bounds[slot], bounds[slot + 1]
        positives, negatives = Variable(f.number(0, xp.float64)), Variable(f.number(0, xp.float64))
        for at in f.range(start, stop):
            entry = start + stop - 1 - at
            positives.value += gains[entry]
            for point, passed in ((2 * at, ties[entry]), (2 * at + 1, gaps[entry])):
                negatives.value += passed
                tp[point], fp[point] = positives.value, negatives.value


def _positives_in(matrix: Matrix, columns: range) -> tuple[Array, Array]:
    """Each positive's place in the flat arrays, and its column among these."""
    if not matrix.cells:
        rows = np.flatnonzero((matrix.mark > columns.start) & (matrix.mark <= columns.stop))
        return rows, matrix.mark[rows].astype(np.int32) - (columns.start + 1)
    marks = matrix.mark.reshape(-1, matrix.n_columns)[:, columns.start : columns.stop]
    rows, own = np.divmod(np.flatnonzero(marks == 2), len(columns))
    return rows * matrix.n_columns + own + columns.start, own


def _count(matrix: Matrix, columns: range, fields: dict[str, int], tables: dict[str, Array], cells: int = 0) -> None:
    """Run `place_loop` over some columns."""
    sides = {"mark": matrix.mark, "mass": matrix.mass, "group": matrix.group}
    sides = {name: flat.reshape(matrix.n_rows, -1) for name, flat in sides.items() if flat is not None}
    types = tuple([(name, array.dtype) for name, array in sides.items()])
    sides |= {f"norm {j}": norm for j, norm in enumerate(() if matrix.norms is None else matrix.norms)}
    fields = fields | {"first_column": columns.start, "n_columns": len(columns)}
    for piece in matrix.pieces():
        traverse.describe(piece.scores, fields)
        rows, softmax = positions(np, piece), matrix.norms is not None
        arrays = tables | {name: np.ascontiguousarray(array[rows]) for name, array in sides.items()}
        search = place_loop.Search(piece.scores.dtype, types, matrix.cells, softmax, matrix.problem.kind, cells)
        place_loop.compiled(search)(fields | {name: array.ctypes.data for name, array in arrays.items()})


def _placed(matrix: Matrix, columns: range, n_groups: int, micro: bool) -> Curves:
    """The curves of some columns, group by group."""
    width, column_slots = (1, 0) if micro else (len(columns), 1)
    at, own = _positives_in(matrix, columns)
    slots = own * column_slots + (0 if matrix.group is None else matrix.group[at] * width)
    mass = None if matrix.mass is None else matrix.mass[at]
    table = _Positives(slots, matrix.true_keys[at].astype(np.float64, copy=False), mass, n_groups * width)
    if mass is None:
        is_short = table.keys.size < sizes.CPU.long_slot * n_groups * width
    else:  # copies change the order of a sum, so the choice must not depend on which columns share a task
        is_short = not micro and (matrix.cells or matrix.n_rows < sizes.CPU.long_slot * n_groups * matrix.n_columns)
    copies = 4 if is_short else 1
    counts = np.zeros((2, table.keys.size, copies))  # the ties are rare, and stay apart, out of the cache

    fields = {"slots_in_group": width, "column_slots": column_slots, "copies": copies, "entries": table.keys.size}
    _count(matrix, columns, fields, table.guide(matrix.problem.kind) | {"counts": counts})
    points = np.empty((2, 2 * table.keys.size))
    _descend(table.bounds, table.gain, *reduce(np.add, np.moveaxis(counts, -1, 0)), *points)
    return Curves.of(matrix.backend, points, 2 * table.bounds)


def _columns(matrix: Matrix, columns: range) -> Iterator[tuple[Scored, Array | None]]:
    """Some columns, with the group of each row. Multilabel ones are transposed a block of rows at a time."""
    if not matrix.cells:
        return ((matrix.column(index), matrix.group) for index in columns)

    def transposed(flat: Array | None) -> Any:
        if flat is None:
            return [None] * len(columns)
        own, table = np.empty((len(columns), matrix.n_rows), flat.dtype), flat.reshape(matrix.n_rows, -1)
        step = matrix.n_rows if len(columns) == 1 else 2048
        for start in range(0, matrix.n_rows, step):
            own[:, start : start + step] = table[start : start + step, columns.start : columns.stop].T
        return own

    scores, marks, masses, groups = map(transposed, (matrix.true_keys, matrix.mark, matrix.mass, matrix.group))
    return zip(map(Scored, scores, marks, masses), groups, strict=True)


def _tasks(matrix: Matrix) -> list[range]:
    """Columns whose tables stay in cache together, and if possible whole cache lines of each row."""
    k, line = matrix.n_columns, 16
    if matrix.scores.size < sizes.CPU.shared_columns_from:
        return [range(k)]
    fitting = sizes.CPU.long_table * (8 if matrix.cells else k) // matrix.n_rows
    width = max(line, fitting)
    if not fitting and not (matrix.cells and k > line):  # reading each line again then costs less than missing tables
        width = max(1, 4 * sizes.CPU.long_table * (1 if matrix.cells else k) // matrix.n_rows)
    tasks = min(k, -(-k // (width * threads.count())) * threads.count())
    unit = line if k >= tasks * line // 2 else 1  # whole vectors of columns
    bounds = sorted({min(k, -(-k * i // (tasks * unit)) * unit) for i in range(tasks + 1)})
    return [range(*pair) for pair in pairwise(bounds)]


def add_to_grid(matrix: Matrix, table: Array, start: int, cells: int) -> None:
    def add(columns: range) -> None:
        counts = table[start + columns.start * cells * 2 :]
        _count(matrix, columns, {"slots_in_group": matrix.n_columns, "column_slots": 1}, {"counts": counts}, cells)

    list(threads.imap(add, _tasks(matrix)))


def _is_dense(matrix: Matrix, n_groups: int, micro: bool) -> bool:
    """Whether so many cells are positive that sorting them all is quicker than placement."""
    length = matrix.scores.size if micro else matrix.n_rows
    if length < sizes.CPU.sorted_labels_from or (n_groups > 1 and length >= 1 << 32):
        return False
    if not matrix.cells:
        is_long = micro and matrix.n_rows > 16 * sizes.CPU.long_table  # one thread would search a table of all rows
        return matrix.n_columns <= sizes.CPU.sorted_classes * (3 if is_long else 1)
    return bool(np.mean(matrix.mark[:: matrix.mark.size // 4099 | 1] == 2) > 0.03)


def over_curves(
    function: Callable[[Curves], Array], matrix: Matrix, n_groups: int, micro: bool, every_point: bool = False
) -> Array:
    backend, sorts = matrix.backend, every_point or _is_dense(matrix, n_groups, micro)
    k = matrix.n_columns
    if sorts and (micro or k == 1 or matrix.n_rows < sizes.CPU.sorted_labels_from):  # one sort for all columns
        whole, slots, width = Scored(matrix.true_keys, matrix.mark, matrix.mass), matrix.group, 1 if micro else k
        if not matrix.cells:
            whole = Scored.joined(np, threads.imap(matrix.column, range(k)))
            slots = None if slots is None else np.tile(slots, k)
        if width > 1:
            slots = np.tile(np.arange(k, dtype=np.int32), matrix.n_rows) + (0 if slots is None else slots * k)
        return over_groups(function, backend, whole, slots, n_groups * width).reshape(-1, n_groups, width)

    def of_some(columns: range) -> Array:
        if sorts:
            return np.stack([over_groups(function, backend, *own, n_groups) for own in _columns(matrix, columns)], 2)
        found = function(_placed(matrix, columns, n_groups, micro))
        return found.reshape(len(found), n_groups, -1)

    tasks = [range(k)] if micro else _tasks(matrix)
    return np.concatenate(list(threads.imap(of_some, tasks)), axis=2)


def matrix_sums(matrix: Matrix, n_groups: int, micro: bool, precision: bool) -> Array:
    return over_curves(lambda own: np.vstack([own.totals, curve_sums(own, step_terms, 1.0)]), matrix, n_groups, micro)
