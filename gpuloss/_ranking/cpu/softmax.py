"""What kernels/softmax.cu finds, as a vector loop."""

import operator
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np

from ..._backend import Array, Backend, sizes, threads
from ..._compile import Function, Routine, Value, Variable, xp
from ..._inputs import Piece
from ..._scan.traverse import SHORT_ROW, TILE, Tile, View, describe, readable, tiles, view_of
from ..formulas import softmax_norms, softmax_unit
from ..matrix import positions


def _rise(top: Variable, second: Variable, x: Value) -> None:
    second.value = xp.larger(second.value, xp.smaller(top.value, x))
    top.value = xp.larger(top.value, x)


def _units(x: Any, second: Any) -> Any:
    """Integers, whose sum does not depend on their order."""
    origin = xp.where(second > -np.inf, second, 0.0)
    mass = xp.decay(xp.smaller(x, second).astype(np.float64) - origin.astype(np.float64))
    return xp.multiply_add(mass, x.f.argument("unit", xp.float64), 0.5).astype(np.int64)


def _rows(tile: Tile, buffers: list[Value]) -> None:
    """Put each row's top score, its second, and its sum in the buffers."""
    f, lanes, pitch = tile.f, tile.lanes, tile.pitch
    columns, along = f.buffer(SHORT_ROW * pitch), not tile.view.whole
    for row in f.range(0, tile.count, 1 if along else lanes):
        top, second = (Variable(f.number(-np.inf, tile.real).spread(lanes)) for _ in range(2))
        total = Variable(f.number(0).spread(lanes))
        if along:
            _rise(top, second, tail := tile.tail(row)[0])
            for column in tile.vectors():
                _rise(top, second, tile.load(row, column))
            for step in range(lanes.bit_length() - 1):
                theirs = [v.value.shuffled(v.value, [i ^ 1 << step for i in range(lanes)]) for v in (top, second)]
                second.value = xp.larger(second.value, theirs[1])
                _rise(top, second, theirs[0])
            total.value = _units(tail, second.value)
            for column in tile.vectors():
                total.value += _units(tile.load(row, column, prefetch=True), second.value)
            total.value = total.value.fold(operator.add)
        else:
            tile.across(row, 0, tile.columns, columns)
            for j in f.range(0, tile.columns):
                _rise(top, second, f.load(columns + j * pitch, tile.real, lanes))
            for j in f.range(0, tile.columns):
                tile.prefetch_rows(row, j)
                total.value += _units(f.load(columns + j * pitch, tile.real, lanes), second.value)
        for buffer, found in zip(
            buffers, (top.value.astype(np.float64), second.value.astype(np.float64), total.value), strict=True
        ):
            f.store(buffer + 8 * row, found)


@cache
def _routine(view: View) -> Routine:
    f = Function()
    unit, buffers = f.argument("unit", xp.float64), [f.buffer(8 * (TILE + 16)) for _ in range(3)]
    for start, count, i, first in tiles(f):
        _rows(tile := Tile(f, view, count, i, first), buffers)
        for row in f.range(0, count, tile.lanes):
            top, second, total = (
                f.load(buffer + 8 * row, dtype, tile.lanes)
                for buffer, dtype in zip(buffers, (xp.float64, xp.float64, xp.int64), strict=True)
            )
            norms = softmax_norms(xp, top, second, (total - unit.astype(np.int64)).astype(np.float64) / unit)
            for part, x in enumerate(norms):
                f.store(f.argument("out") + part * f.argument("out_step") + 8 * (start + row), x, count - row)
    return f.compiled()


def fill_norms(backend: Backend, pieces: Callable[..., Iterator[Piece]], norms: Array) -> None:
    def fill(piece: Piece) -> None:
        scores, rows = piece.scores, positions(np, piece)
        out = norms[:, rows] if isinstance(rows, slice) else np.empty((3, rows.size))
        if not readable(scores, whole_rows=True):
            scores = np.ascontiguousarray(scores).reshape(1, out.shape[1], -1)
        fields = {"unit": softmax_unit(scores.shape[2]), "out": out.ctypes.data, "out_step": out.strides[0]}
        describe(scores, fields)
        _routine(view_of(scores))(fields)
        norms[:, rows] = out  # NumPy skips a copy onto itself

    list(threads.imap(fill, pieces(2 * sizes.CPU.temporary_scores)))
