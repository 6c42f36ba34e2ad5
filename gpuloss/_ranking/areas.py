"""Metrics of the ranked counts."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from .._backend import HOST, Array, Backend, threads, to_numpy
from .._backend.fusion import Program
from .._metrics.weighted import class_factors
from .matrix import Matrix
from .placement import Placement, column_tiles
from .ranked import Points, Ranked, moderate, ranked_counts

SORTED_COLUMN_ROWS = 512
"""On the CPU, columns from this length are quicker to take one at a time."""
HULL_POINTS = 1 << 14


class Areas(NamedTuple):
    """Host arrays with the axes (group, column). With one class only, the areas are NaN."""

    roc_auc: Array
    average_precision: Array
    positives: Array


def _wrong_pairs(gain: Array, tied: Array, fp: Array) -> Array:
    """The weight of the pairs that the positives at one score lose; a tie counts half."""
    return gain * (fp - 0.5 * tied)


def _precision_gained(xp: Any, gain: Array, tp: Array, fp: Array) -> Array:
    return gain * tp / (tp + fp + 1e-300)


def _area_terms(xp: Any, tp: Array, fp: Array, tp_before: Array, fp_before: Array, *skew: Any) -> list[Array]:
    """The wrong pairs; and given a `skew`, the positives' precision with negatives so many times as heavy."""
    gain = tp - tp_before
    return [_wrong_pairs(gain, fp - fp_before, fp), *[_precision_gained(xp, gain, tp, own * fp) for own in skew]]


def _steps(tp: Array, fp: Array) -> list[Array]:
    return [tp[..., 1:], fp[..., 1:], tp[..., :-1], fp[..., :-1]]


def area_sums(xp: Any, skew: Any, counts: Any) -> list[Array]:
    return [xp.sum(term, axis=-1) for term in _area_terms(xp, *_steps(counts[0], counts[1]), skew)]


def shares(wrong: Array, precision: Array, positives: Array, negatives: Array) -> Areas:
    """From host sums."""
    pairs = np.where((positives > 0) & (negatives > 0), positives * negatives, np.nan)
    return Areas(
        np.minimum(np.maximum((pairs - wrong) / pairs, 0), 1),
        np.minimum(precision / (positives + 0 * pairs), 1),
        positives,
    )


def skew_of(prior: Array | None, positives: Any, negatives: Any) -> Any:
    """How much a two-class prior raises the negatives' weight against the positives'; NaN if it drops a class."""
    if prior is None:
        return 1.0
    with np.errstate(all="ignore"):
        return (prior[0] * positives) / (prior[1] * negatives) if prior.all() else math.nan * positives


@cache
def _area_program() -> Program:
    return Program(area_sums, [2])


def binary_areas(ranked: Ranked, prior: Array | None, precision: bool = True) -> tuple[float, float]:
    """The AUC and, if wanted, the average precision."""
    backend, negatives, positives, chunks = ranked
    skew = float(skew_of(prior, positives, negatives))
    if not (positives and negatives) or math.isnan(skew):
        return math.nan, math.nan

    def sums(points: Points) -> Any:
        if backend.has_kernels:
            return _area_program()(backend, [points.counts], skew, shorter=1)
        steps = _steps(points.counts[0, :], points.counts[1, :])
        return backend.sums(_area_terms, *steps, skew) if precision else [*backend.sums(_area_terms, *steps), math.nan]

    parts = list(map(sums, chunks))
    wrong, gained = (
        backend.get(sum(parts[1:], parts[0])).tolist()
        if backend.has_kernels
        else map(math.fsum, zip(*parts, strict=True))
    )
    pairs = positives * negatives
    return min(max((pairs - wrong) / pairs, 0.0), 1.0), min(gained / positives, 1.0)


def under_prior(matrix: Matrix, n_groups: int) -> Matrix:
    """The matrix with float64 weights that bring each class to its prior, within each group if there are several."""
    backend, problem, xp = matrix.backend, matrix.problem, matrix.backend.native
    mass = None if matrix.mass is None else moderate(backend.float64(matrix.mass))
    if problem.prior is not None:
        slot = xp.arange(matrix.mark.size) % problem.n_labels
        if n_groups > 1 and matrix.group is not None:
            slot += matrix.group * problem.n_labels
        cell = slot * problem.n_classes + xp.maximum(matrix.mark, 1) - 1
        mass = xp.where(matrix.mark != 0, 1.0 if mass is None else mass, 0.0)
        support = backend.bincount(cell, mass, n_groups * problem.n_labels * problem.n_classes)
        with np.errstate(all="ignore"):
            factors = class_factors(xp, support.reshape(-1, problem.n_classes), xp.asarray(problem.prior))
        mass = mass * factors.reshape(-1)[cell]
    return matrix.weighing(mass)


def _placed_areas(matrix: Matrix, columns: range, n_groups: int, micro: bool, precision: bool) -> Areas:
    backend, placement = matrix.backend, Placement(matrix, columns, n_groups, micro)
    table = placement.table
    if backend.has_kernels and n_groups == 1 and not (precision or matrix.cells):
        negatives, wrong = placement.outranked()
        sums = [wrong, wrong * math.nan, table.positives, negatives]
    else:
        slot, gain, tied, tp, fp, *totals = placement.placed()
        terms = _wrong_pairs(gain, tied, fp), _precision_gained(backend.native, gain, tp, fp)
        sums = [*[backend.segment_totals(term, slot, table.starts) for term in terms], *totals]
    return shares(*to_numpy(backend.native.stack(sums)).reshape(4, n_groups, -1))


def _sorted_areas(matrix: Matrix, columns: range, precision: bool) -> Areas:
    problems = matrix.labels(columns) if matrix.cells else map(matrix.column, columns)
    each = (ranked_counts(matrix.backend, scored, repeats=2 * matrix.n_columns) for scored in problems)
    return Areas(*np.array([[*binary_areas(ranked, None, precision), ranked.positives] for ranked in each]).T[:, None])


def matrix_areas(matrix: Matrix, n_groups: int = 1, micro: bool = False, precision: bool = True) -> Areas:
    """Each column's areas, or with `micro` those of all cells as one problem."""
    matrix = under_prior(matrix, n_groups)
    sorts = n_groups == 1 and not micro and matrix.n_rows >= SORTED_COLUMN_ROWS and not matrix.backend.has_kernels
    if sorts and matrix.compiles:  # placement wins unless many cells are positive
        some = matrix.mark[:: max(1, matrix.mark.size // 4099) | 1]
        sorts = matrix.cells and matrix.n_rows >= 16 * SORTED_COLUMN_ROWS and np.mean(some == 2) > 0.03

    def areas(columns: range) -> Areas:
        return (
            _sorted_areas(matrix, columns, precision)
            if sorts
            else _placed_areas(matrix, columns, n_groups, micro, precision)
        )

    parts = list(threads.imap(areas, column_tiles(matrix, micro)))
    return Areas(*[np.concatenate(values, axis=1) for values in zip(*parts, strict=True)])


def grid_areas(grid: Array, prior: Array | None) -> tuple[Areas, Areas]:
    """From host histograms (group, column, cell, label): estimates, and the most by which they can be off."""
    tied, gain = np.moveaxis(moderate(grid)[..., ::-1, :], -1, 0)
    tp, fp = np.cumsum(gain, axis=-1), np.cumsum(tied, axis=-1)
    positives, negatives = tp[..., -1], fp[..., -1]
    skew = skew_of(prior, positives, negatives) * np.ones_like(positives)

    def areas(tied_behind: Any, tp: Array, fp_ahead: Array) -> Areas:
        precision = _precision_gained(np, gain, tp, skew[..., None] * fp_ahead).sum(axis=-1)
        return shares(_wrong_pairs(gain, tied_behind, fp).sum(axis=-1), precision, positives, negatives + 0 * skew)

    # At best a cell's positives tie with each other ahead of its negatives; at worst each comes alone, behind them.
    estimate, best, worst = areas(tied, tp, fp), areas(2 * tied, tp, fp - tied), areas(0, tp - gain, fp)
    return estimate, Areas(*np.maximum(np.subtract(best, estimate), np.subtract(estimate, worst)))


def _crossing(backend: Backend, rising: Array, target: float, values: Array) -> float:
    """`values` where the non-decreasing `rising`, which starts below `target`, reaches it; linear between points."""
    at = min(int(backend.xp.count_nonzero(rising < target)), rising.shape[0] - 1)
    return float(np.interp(target, backend.get(rising[at - 1 : at + 1]), backend.get(values[at - 1 : at + 1])))


def break_even(backend: Backend, tp: Array, fp: Array) -> float:
    """The precision where as much weight is called positive as is positive."""
    positives = float(tp[-1])
    return _crossing(backend, tp + fp, positives, tp) / positives


def equal_error_rate(backend: Backend, tpr: Array, fpr: Array) -> float:
    return _crossing(backend, tpr + fpr, 1.0, fpr)


def _corners(xp: Any, tp: Array, fp: Array) -> tuple[Array, Array]:
    """Drop the points at which the ROC curve does not turn right."""
    up, across = tp[1:] - tp[:-1], fp[1:] - fp[:-1]
    ends = xp.ones_like(tp[:1], dtype=xp.bool)
    turns, flat = up[:-1] * across[1:] > up[1:] * across[:-1], (up == 0) & (across == 0)
    # A weight too small to change the sum repeats a point, which then has no direction.
    keep = xp.concat([ends, ~flat] if xp.any(flat) else [ends, turns, ends])
    return tp[keep], fp[keep]


def convex_hull(backend: Backend, tp: Array, fp: Array) -> tuple[Array, Array]:
    """The vertices of the ROC curve's upper hull, on the host."""
    for xp, least in ((backend.xp, HULL_POINTS), (np, 2)):
        while (before := tp.shape[0]) > least:
            tp, fp = _corners(xp, tp, fp)
            if tp.shape[0] == before or (tp.shape[0] > 0.9 * before and before > 256):
                break
        if xp is not np:
            tp, fp = backend.get(tp), backend.get(fp)
    if tp.shape[0] != before:  # pruning is slow on this curve; pool adjacent violators in linear time
        from scipy.optimize import isotonic_regression

        up, length = np.diff(tp), np.diff(tp) + np.diff(fp)
        (moving,) = np.nonzero(length)
        blocks = isotonic_regression(up[moving] / length[moving], weights=length[moving], increasing=False).blocks
        keep = np.append(moving, len(up))[blocks]
        tp, fp = tp[keep], fp[keep]
    return tp, fp


def lower_envelope(tp: Array, fp: Array) -> tuple[Array, Array, float]:
    """From the hull's vertices: the corners of the cost curve, and the area under it."""
    up, across = np.diff(tp) * fp[-1], np.diff(fp) * tp[-1]
    x = across / (across + up)  # where the lines of neighbouring vertices cross
    y = (1 - tp[:-1] / tp[-1]) * x + fp[:-1] / fp[-1] * (1 - x)
    inner = (x > 0) & (x < 1)
    x, y = np.concatenate([[0], x[inner], [1]]), np.concatenate([[0], y[inner], [0]])
    return x, y, float(np.trapezoid(y, x))


def of_curves(name: str, counts: Array, skews: Array, aucs: Array) -> Array:
    """The break-even point or the expected cost of each of several host curves; NaN where the AUC is."""

    def one(tp: Array, fp: Array, skew: float) -> float:
        return (
            break_even(HOST, tp, skew * fp) if name == "break_even" else lower_envelope(*convex_hull(HOST, tp, fp))[2]
        )

    return np.array(
        [math.nan if math.isnan(auc) else one(*curve) for auc, *curve in zip(aucs, *counts, skews, strict=True)]
    )
