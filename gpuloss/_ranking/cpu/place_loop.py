"""Placement as a vector loop; `placement` describes the table, and kernels/place.cu is the GPU's search.

It takes a tile of rows a column at a time, so that one class's table stays in cache. Searching
and counting have a loop each, so that many rows' misses are in flight at once.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..._backend import is_float
from ..._compile import Function, Routine, Value, Variable, xp
from ..._scan.job import real_dtype
from ..._scan.traverse import TILE, tiles, transposed
from ..formulas import bucket_of, grid_cell, position_of, softmax_keys

_INDEX = np.dtype(np.uint32)


class Search(NamedTuple):
    """What decides the code of the loop."""

    scores: Any
    sides: tuple[tuple[str, Any], ...]
    """The dtype of each of "mark", "mass" and "group" that there is: contiguous, by row or by cell."""
    cells: bool
    softmax: bool
    kind: str | None
    grid_cells: int
    """If not 0, there is no table to search, and each score is counted on a grid of so many cells."""


def _staged(f: Function, start: Value, steps: tuple[Any, Any], dtype: Any, count: Value, columns: Value) -> Value:
    """A buffer with a vector's worth of columns of a tile, one after another."""
    (down, across), lanes = steps, f.lanes
    size = 4 if is_float(dtype) and dtype.itemsize == 2 else dtype.itemsize
    buffer, whole = f.buffer(lanes * TILE * size), (columns == lanes) & (across == dtype.itemsize)
    with f.when(whole):
        for row in f.range(0, count, lanes):
            addresses = [start + xp.minimum(row + r, count - 1) * down for r in range(lanes)]
            for address in addresses:
                f.prefetch(address + max(64, lanes * dtype.itemsize))
            for j, x in enumerate(transposed([f.load(address, dtype, lanes) for address in addresses], lanes)):
                f.store(buffer + (j * TILE + row) * size, x)
    with f.when(~whole):
        for j in f.range(0, columns):
            for row in f.range(0, count):
                f.store(buffer + (j * TILE + row) * size, f.load(start + j * across + row * down, dtype))
    return buffer


class _Column:
    """One column of a tile."""

    def __init__(self, f: Function, search: Search, start: Value, count: Value) -> None:
        self.f, self.search, self.start, self.count = f, search, start, count
        self.key, self.weight, self.bucket, self.cell = (f.buffer(size * TILE) for size in (8, 8, 4, 4))

    def _rows(self, own: Value, scores: Value, sides: dict[str, Value]) -> Iterator[tuple[Any, ...]]:
        """A loop over vectors of rows: the first one's number, and their keys, slots, labels and weights.

        `scores` and `sides` are the addresses of contiguous values.
        """
        f, search, lanes, real = self.f, self.search, self.f.lanes, real_dtype(self.search.scores)
        positive = 2 if search.cells else (f.argument("first_column") + own + 1).astype(np.int32)
        for row in f.range(0, self.count, lanes):
            left = self.count - row
            side = {
                name: f.load(sides[name] + row * dtype.itemsize, dtype, lanes, left) for name, dtype in search.sides
            }
            key: Any = f.load(scores + row * real.itemsize, real, lanes).astype(np.float64)
            if search.softmax:
                norms = [f.argument(f"norm {j}") + 8 * (self.start + row) for j in range(3)]
                for address in [at + line for at in norms for line in range(0, 8 * lanes, 64)]:
                    f.prefetch(address + 8 * TILE, keep=False)
                (key,) = softmax_keys(xp, key, *[f.load(at, xp.float64, lanes, left) for at in norms])
            slot = own * f.argument("column_slots") + side.get("group", 0) * f.argument("slots_in_group")
            mark, mass = side["mark"].astype(np.int32), side.get("mass", xp.ones_like(key)).astype(np.float64)
            yield row, key, slot, mark == positive, xp.where(mark != 0, mass, 0)

    def count_on_grid(self, own: Value, scores: Value, sides: dict[str, Value], ahead: Value, step: Value) -> None:
        f, cells = self.f, self.search.grid_cells
        for row, key, slot, positive, weight in self._rows(own, scores, sides):
            f.store(self.key + 8 * row, (slot * cells + grid_cell(xp, key, self.search.kind, cells)) * 2 + positive)
            f.store(self.weight + 8 * row, weight)
        for row in f.range(0, self.count):
            f.prefetch(ahead + row * step, keep=False)
            cell = f.load(self.key + 8 * row, xp.int64)
            f.add(f.argument("counts") + 8 * cell, f.load(self.weight + 8 * row, xp.float64))

    def fill(self, own: Value, scores: Value, sides: dict[str, Value]) -> None:
        """Each row's key, its weight as a negative, and its bucket."""
        f, frames = self.f, self.f.argument("frames")
        frame = [f.load(frames + 32 * own * f.argument("column_slots") + 8 * j, xp.float64) for j in range(4)]
        for row, key, slot, positive, weight in self._rows(own, scores, sides):
            if "group" in sides:
                frame = [xp.take(frames, 4 * slot + j) for j in range(4)]
            bucket = bucket_of(xp, position_of(xp, key, self.search.kind), *frame)
            f.store(self.key + 8 * row, key)
            f.store(self.weight + 8 * row, xp.where(positive, 0, weight))
            f.store(self.bucket + 4 * row, bucket.astype(np.int64).astype(_INDEX))

    def _index(self, table: Value, at: Any) -> Any:
        return self.f.load(table + 4 * at, _INDEX).astype(np.int64)

    def _known(self, index: Value) -> Any:
        return self.f.load(self.f.argument("keys") + 8 * index, xp.float64)

    def _find(self, key: Value, bucket: Value) -> Any:
        """The first entry that is not below the key."""
        f, guide = self.f, self.f.argument("guide")
        first = self._index(guide, bucket)
        at = Variable(first + (self._known(first) < key))
        with f.when(self._known(at.value) < key):  # rare, unless the positives crowd into one bucket
            length = Variable(self._index(guide, bucket + 1) - at.value)
            for _ in f.repeat(lambda: length.value > 1):
                half = length.value >> 1
                at.value += xp.where(self._known(at.value + half) < key, half, 0)
                length.value -= half
            at.value += 1
        return at.value

    def place(self, ahead: Value, step: Value) -> None:
        """Count each row in its gap, or its tie. Meanwhile the scores `step` apart from `ahead` arrive."""
        f = self.f
        for row in f.range(0, self.count):
            f.prefetch(ahead + row * step, keep=False)
            key = f.load(self.key + 8 * row, xp.float64)
            at = self._find(key, self._index(self.bucket, row))
            cell = at + xp.where(self._known(at) == key, f.argument("entries"), 0)
            f.store(self.cell + 4 * row, cell.astype(_INDEX))
        copies = f.argument("copies")  # neighbours go to different ones, or a run of one cell would wait on itself
        for row in f.range(0, self.count):
            cell = self._index(self.cell, row) * copies + (row & copies - 1)
            f.add(f.argument("counts") + 8 * cell, f.load(self.weight + 8 * row, xp.float64))


@cache
def compiled(search: Search) -> Routine:
    f = Function()
    lanes = f.lanes
    steps = f.argument("scores_row_step"), f.argument("scores_column_step")
    width, n = f.argument("columns"), f.argument("n_columns")
    for start, count, i, first in tiles(f):
        for base in f.range(0, n, lanes):
            column, columns = f.argument("first_column") + base, xp.minimum(n - base, lanes)
            corner = f.argument("scores") + i * f.argument("scores_outer_step") + first * steps[0] + column * steps[1]
            ahead = corner + TILE * steps[0]
            scores, sides = _staged(f, corner, steps, search.scores, count, columns), {}
            for name, dtype in search.sides:
                size = f.number(dtype.itemsize)
                if search.cells:
                    corner = f.argument(name) + (start * width + column) * size
                    sides[name] = _staged(f, corner, (width * size, size), dtype, count, columns), TILE * size
                else:
                    sides[name] = f.argument(name) + start * size, 0
            for j in f.range(0, columns):
                own, at = _Column(f, search, start, count), scores + j * (TILE * real_dtype(search.scores).itemsize)
                addresses = {name: address + j * step for name, (address, step) in sides.items()}
                ahead_step = xp.where(columns < lanes, steps[0], 0)
                if search.grid_cells:
                    own.count_on_grid(base + j, at, addresses, ahead, ahead_step)
                else:
                    own.fill(base + j, at, addresses)
                    own.place(ahead, ahead_step)
    return f.compiled()
