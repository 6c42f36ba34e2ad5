"""How the CPU's vector loops walk a tile of rows: along long rows, or across short and strided ones."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array
from .._compile import Function, Value, xp
from .job import real_dtype

TILE = 512
"""Rows whose numbers stay in the first cache."""
SHORT_ROW = 112
"""Up to here a vector holds one class of several rows; beyond, several classes of one row."""
RUN = 16
"""The terms that a float32 sum may take."""
_AHEAD = 8192  # bytes between what is read and what is prefetched


class View(NamedTuple):
    """What decides the code that reads multiclass rows."""

    dtype: Any
    direction: str
    """"along" or "short" for contiguous rows, "across" for contiguous classes."""
    whole: bool
    """Whether rows are short enough to be taken in one part."""
    width: int
    """For short rows, the power of two, up to 8, that holds them."""


def readable(scores: Array, whole_rows: bool = False) -> bool:
    """Whether the loops can read a piece's floats in place; `whole_rows` if they cannot take a row in parts."""
    outer, inner, columns = scores.shape
    across = scores.strides[1] == scores.itemsize and not (whole_rows and columns > SHORT_ROW)
    return (outer == 1 or inner >= 64) and (scores.strides[2] == scores.itemsize or across)


def describe(scores: Array, fields: dict[str, Any], name: str = "scores") -> None:
    """Add the arguments that locate a piece's scores, or its reference."""
    fields[name] = scores.ctypes.data
    fields["outer"], fields["inner"], fields["columns"] = scores.shape
    fields[f"{name}_outer_step"], fields[f"{name}_row_step"], fields[f"{name}_column_step"] = scores.strides


def view_of(scores: Array) -> View:
    """For a `readable` piece."""
    return _view(scores.dtype, scores.shape[2], scores.strides[2] == scores.itemsize)


@lru_cache(1024)
def _view(dtype: Any, columns: int, contiguous: bool) -> View:
    direction = "across" if not contiguous else "short" if columns <= SHORT_ROW else "along"
    width = min(8, 1 << (columns - 1).bit_length()) if direction == "short" else 0
    return View(dtype, direction, columns <= SHORT_ROW, width)


def tiles(f: Function) -> Iterator[tuple[Value, Value, Value, Value]]:
    """Each tile's place in the piece, its rows, and its two indices."""
    inner = f.argument("inner")
    for i in f.range(0, f.argument("outer")):
        for first in f.range(0, inner, TILE):
            yield i * inner + first, xp.minimum(inner - first, TILE), i, first


def _zipped(a: Value, b: Value, size: int) -> list[Value]:
    """Within each four lanes: runs of this size from `a` and `b` in turn, of their first halves and of their second."""
    order = [0, a.lanes, 1, a.lanes + 1] if size == 1 else [0, 1, a.lanes, a.lanes + 1]
    return [a.shuffled(b, [four + half + i for four in range(0, a.lanes, 4) for i in order]) for half in (0, 2)]


def transposed(rows: list[Value], width: int) -> list[Value]:
    """From one vector for each lane, of `width` scores from 4 up, one full vector for each column."""
    # Fours of lanes move first, to vectors of every fourth row. Steps within those fours are the quickest.
    fourths = []
    for start in range(4):
        own = rows[start::4]
        while len(own) > width // 4:
            own = [a.shuffled(b, range(2 * a.lanes)) for a, b in zip(own[::2], own[1::2], strict=True)]
        for _ in range(width.bit_length() - 3):  # each round sorts by one more bit of the column
            pairs = list(zip(own[::2], own[1::2], strict=True))
            orders = [[i for i in range(2 * own[0].lanes) if i // 4 % 2 == odd] for odd in (0, 1)]
            own = [a.shuffled(b, order) for order in orders for a, b in pairs]
        fourths.append(own)
    columns = []
    for a, b, c, d in zip(*fourths, strict=True):
        for first, second in zip(_zipped(a, b, 1), _zipped(c, d, 1), strict=True):
            columns += _zipped(first, second, 2)
    return columns


class Tile:
    """`count` rows from (i, first)."""

    def __init__(self, f: Function, view: View, count: Value, i: Value, first: Value, name: str = "scores") -> None:
        self.f, self.view, self.count = f, view, count
        self.real, self.lanes, self.size = real_dtype(view.dtype), f.lanes, view.dtype.itemsize
        self.pitch = self.lanes * self.real.itemsize
        self.columns, self.row_step = f.argument("columns"), f.argument(f"{name}_row_step")
        self.column_step = f.argument(f"{name}_column_step") if view.direction == "across" else f.number(self.size)
        self._ahead = xp.where(self.columns * self.size < _AHEAD, _AHEAD, self.row_step)
        self._following = f.argument("inner") - first
        self.start = f.argument(name) + i * f.argument(f"{name}_outer_step") + first * self.row_step

    def address(self, row: Any, column: Any) -> Any:
        return self.start + self.row_step * row + self.column_step * column

    def vectors(self) -> Iterator[Value]:
        """A loop over the first column of each of a row's vectors, but for the `tail`."""
        return self.f.range(0, self.columns - self.lanes, self.lanes)

    def load(self, row: Value, column: Value, prefetch: bool = False) -> Any:
        if prefetch:  # later rows arrive during the arithmetic
            self.f.prefetch(self.address(row, column) + self._ahead)
        return self.f.load(self.address(row, column), self.view.dtype, self.lanes)

    def tail(self, row: Value, padding: float = -np.inf) -> tuple[Any, Any]:
        """A row's last vector, with padding where it overlaps the one before."""
        f, first = self.f, self.columns - self.lanes
        columns = f.vector(range(self.lanes)) + first.astype(np.int32)
        new = columns >= (self.columns - 1 & -self.lanes).astype(np.int32)
        x = f.load(self.address(row, first), self.view.dtype, self.lanes)
        return xp.where(new, x, padding), xp.where(new, columns, self.columns.astype(np.int32))

    def across(self, row: Value, start: Any, stop: Value, buffer: Value) -> None:
        """Put some columns of the rows from `row` in a buffer, a vector for each."""
        (self._runs if self.view.direction == "across" else self._transpose)(row, start, stop, buffer)

    def _runs(self, row: Value, start: Any, stop: Value, buffer: Value) -> None:
        f, step = self.f, self.column_step
        next_part = xp.where(stop < self.columns, (stop - start) * step, TILE * self.size - start * step)
        for column in f.range(start, stop):
            f.prefetch(self.address(row, column) + (512 if self.view.whole else next_part))
            x = f.load(self.address(row, column), self.view.dtype, self.lanes, self.count - row)
            f.store(buffer + (column - start) * self.pitch, x)

    def _transpose(self, row: Value, start: Any, stop: Value, buffer: Value) -> None:
        f, dtype, width = self.f, self.view.dtype, self.view.width
        row_bytes = width * self.real.itemsize
        # A row may be read past its end, by less than its length, if another follows it in memory.
        followed = (self.row_step >= self.columns * self.size) & (row + self.lanes < self._following)

        def put(rows: list[Value], target: Value) -> None:
            for j, x in enumerate(transposed(rows, width)):
                f.store(target + j * self.pitch, x)

        for column in f.range(start, stop, width):
            target = buffer + (column - start) * self.pitch
            with f.when(followed):
                put([f.load(self.address(row + r, column), dtype, width) for r in range(self.lanes)], target)
            with f.when(~followed):
                for r in f.range(0, self.lanes):
                    x = f.load(self.address(xp.minimum(row + r, self.count - 1), column), dtype, width, stop - column)
                    f.store(target + r * row_bytes, x)
                put([f.load(target + r * row_bytes, self.real, width) for r in range(self.lanes)], target)

    def prefetch_rows(self, row: Value, part: Value) -> None:
        """For short rows: the `part`-th share, of one for each column, of a later vector's rows."""
        if self.view.direction == "short":
            for line in range(0, self.lanes * self.size, 64):
                self.f.prefetch(self.address(row, part * self.lanes) + (_AHEAD + line))
