"""Histograms of scores on a fixed grid, for ranking metrics in constant memory.

The grid is that of floating-point numbers: equal steps within each octave of 1 + |x|. Every
operation is monotone under rounding, so a higher score never lands in a lower cell.
"""

from typing import Any

import numpy as np

from .._backend import Array, threads
from .._inputs import Form, Piece, Problem
from .._scan.totals import Totals
from .devices import primitives
from .formulas import Areas, areas_of, precision_gained, skew_of, wrong_pairs
from .matrix import Matrix
from .scored import moderate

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
    backend, (_, cells) = totals.backend, totals.layout.job.grid

    def counted(piece: Piece) -> tuple[Array, Array]:
        key, slot, positive, weight = matrix.flattened(piece)
        with np.errstate(all="ignore"):
            cell = _cells(backend.native, key, matrix.problem.kind, cells)
        return backend.put((slot * cells + cell) * 2 + positive), backend.put(weight)

    for found in primitives(backend, matrix.scores.size).over_pieces(counted, matrix):
        backend.add_at(totals.data, totals.layout.at("grid"), *found)


def _bounded_areas(grid: Array, prior: Array | None) -> list[Any]:
    """`grid_areas` for histograms (slot, cell, label)."""
    sides = np.moveaxis(moderate(grid)[:, ::-1], -1, 0)
    counts = np.cumulative_sum(sides, axis=-1, include_initial=True)
    (tied, gain), (fp, tp), (fp_before, tp_before) = sides, counts[..., 1:], counts[..., :-1]
    negatives, positives = counts[..., -1]
    skew = skew_of(prior, positives, negatives) * np.ones_like(positives)

    def areas(tied_behind: Any, tp: Array, fp_ahead: Array) -> Areas:
        gained = precision_gained(gain, tp, skew[:, None] * fp_ahead).sum(axis=-1)
        return areas_of([positives, negatives, wrong_pairs(gain, tied_behind, fp).sum(axis=-1), gained], skew)

    # At best a cell's positives tie with each other ahead of its negatives; at worst each comes alone, behind them.
    estimate, best, worst = areas(tied, tp, fp), areas(2 * tied, tp, fp_before), areas(0, tp_before, fp)
    return [estimate, np.maximum(np.subtract(best, estimate), np.subtract(estimate, worst))]


def grid_areas(grid: Array, prior: Array | None) -> tuple[Areas, Areas]:
    """From host histograms (group, column, cell, label): estimates, and the most by which they can be off."""
    slots, step = grid.reshape(-1, *grid.shape[2:]), threads.BLOCK // grid.shape[2]
    found = np.full((2, 3, len(slots)), np.nan)
    defined = np.flatnonzero(slots[:, :, 1].any(axis=1))  # of very many classes, few may have a positive
    for start in range(0, defined.size, step):
        own = defined[start : start + step]
        found[:, :, own] = _bounded_areas(slots[own], prior)
    estimates, bounds = found.reshape(2, 3, *grid.shape[:2])
    return Areas(*estimates), Areas(*bounds)
