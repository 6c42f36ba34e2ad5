"""Histograms of scores on a fixed grid, for ranking metrics in constant memory."""

from typing import Any

import numpy as np

from .._backend import Array, threads
from .._inputs import Batch, Form, Problem
from .._scan.totals import Totals
from .columns import matrix_of
from .formulas import Areas, areas_of, precision_gained, skew_of, wrong_pairs
from .scored import moderate


def grid_shape(problem: Problem) -> tuple[int, int]:
    columns = problem.n_labels if problem.form == Form.BINARY else problem.n_classes
    return columns, 1 << 14 if columns <= 16 else 1 << 11


def add_to_grid(totals: Totals, problem: Problem, columns: dict[str, Array], batch: Batch) -> None:
    matrix = matrix_of(problem, totals.backend, columns, batch, totals.streaming)
    matrix.primitives.add_to_grid(matrix, totals.data, totals.layout.at("grid"), totals.layout.job.grid[1])


def _bounded_areas(grid: Array, prior: Array | None) -> list[Any]:
    """`grid_areas` for histograms (slot, cell, label)."""
    negative, positive = (grid != 0).any(axis=0).T
    used = np.flatnonzero(negative | positive)[::-1]
    sides = np.moveaxis(moderate(grid.take(used, axis=1)), -1, 0)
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
