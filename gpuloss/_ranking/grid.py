"""Histograms of scores on a fixed grid, for ranking metrics in constant memory.

The grid is that of floating-point numbers: equal steps within each octave of 1 + |x|. Every
operation is monotone under rounding, so a higher score never lands in a lower cell.
"""

from typing import Any

import numpy as np

from .._backend import Array, threads
from .._inputs import Form, Piece, Problem
from .._scan.rows import widen
from .._scan.totals import Totals
from .matrix import Matrix

BLOCK_SCORES = 1 << 19
_ONE = 0x3FF << 52


def grid_shape(problem: Problem) -> tuple[int, int]:
    columns = problem.n_labels if problem.form == Form.BINARY else problem.n_classes
    return columns, 1 << 14 if columns <= 16 else 1 << 11


def _cells(xp: Any, keys: Array, kind: str | None, cells: int) -> Array:
    if kind == "probabilities":  # odds from 2**-33 to 2**33
        keys, octaves = (keys - 0.5) / xp.minimum(xp.abs(keys), 1 - keys), 32
    elif kind == "logits":  # up to 255
        octaves = 8
    else:  # of unknown scale: 2**-16 to 2**16
        keys, octaves = keys * 2.0**16, 32
    half = cells // 2
    steps = ((xp.abs(keys) + 1).view(np.int64) - _ONE) >> (53 - (half // octaves).bit_length())
    steps = xp.minimum(xp.maximum(steps, 0), half - 1)  # the portable clip would wait for the device
    return xp.where(keys < 0, half - 1 - steps, half + steps)


def add_to_grid(totals: Totals, matrix: Matrix) -> None:
    backend, xp = totals.backend, totals.backend.native
    k, cells = totals.layout.job.grid
    columns, _ = xp.arange(k), matrix.norms  # before any threads

    def counted(piece: Piece) -> tuple[Array, Array]:
        rows = matrix.positions(piece)
        mark, mass, group = (
            a if a is None else a.reshape(matrix.n_rows, -1)[rows] for a in (matrix.mark, matrix.mass, matrix.group)
        )
        with np.errstate(all="ignore"):
            keys = matrix.keys(widen(backend, piece.scores).reshape(-1, k).T, rows).T
            cell = _cells(xp, keys, matrix.problem.kind, cells)
        slot = columns if group is None else group.astype(np.int64) * k + columns
        index = (slot * cells + cell) * 2 + (mark == (2 if matrix.cells else columns + 1))
        weight = xp.broadcast_to(xp.where(mark != 0, 1.0 if mass is None else backend.float64(mass), 0.0), index.shape)
        return backend.put(index.reshape(-1)), backend.put(weight.reshape(-1))

    host = not backend.has_kernels
    for found in threads.imap(counted, matrix.pieces(BLOCK_SCORES // (8 if host else 1)), parallel=host):
        backend.add_at(totals.data, totals.layout.at("grid"), *found)
