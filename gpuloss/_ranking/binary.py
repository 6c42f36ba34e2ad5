"""The curve, the areas and DeLong's placements of one binary problem."""

import math
from typing import NamedTuple

import numpy as np

from .._backend import HOST, Array, Backend
from .devices import primitives, where_quickest
from .formulas import skew_of
from .numpy import counted_sums, order_of
from .scored import Points, Scored, is_moderate


def ranked_points(backend: Backend, scored: Scored) -> tuple[Backend, Points]:
    """A problem's curve, and the backend that holds it."""
    backend, scored = where_quickest(backend, scored)
    return backend, primitives(backend, scored.score.size).points(backend, scored.moderated())


def _areas(prior: Array | None, positives: float, negatives: float, wrong: float, gained: float) -> tuple[float, float]:
    """`areas_of` for plain numbers, which is several times quicker."""
    if not (positives and negatives) or math.isnan(skew_of(prior, positives, negatives)):
        return math.nan, math.nan
    pairs = positives * negatives
    return min(max((pairs - wrong) / pairs, 0.0), 1.0), min(gained / positives, 1.0)


def binary_areas(backend: Backend, scored: Scored, prior: Array | None, precision: bool) -> tuple[float, float]:
    """The AUC and, only with `precision`, the average precision. No curve is kept."""
    backend, scored = where_quickest(backend, scored)
    own = primitives(backend, scored.score.size)
    with np.errstate(all="ignore"):
        sums = own.area_sums(backend, scored, prior, precision)
    if scored.mass is not None and not is_moderate(sums[0] + sums[1]):  # to ask beforehand would take a wait
        sums = own.area_sums(backend, scored.moderated(), prior, precision)
    return _areas(prior, *sums)


def curve_areas(backend: Backend, points: Points, prior: Array | None) -> tuple[float, float]:
    """`binary_areas` of a curve that is at hand."""
    return _areas(prior, *counted_sums(backend, points.counts, prior, True))


def plain_areas(score: Array, positive: Array, mass: Array | None, precision: bool) -> tuple[float, float]:
    """`binary_areas` of a few host rows whose weights are moderate. `positive` is 0 or 1."""
    return _areas(None, *counted_sums(HOST, order_of(score, positive != 0, mass).counts(np), None, precision))


class Influence(NamedTuple):
    auc: float
    values: Array
    """Each row's share of the AUC's error, scaled so that their squares sum to DeLong's variance."""
    fewest: int
    """The rows in the smaller class."""


def influence(backend: Backend, scored: Scored) -> Influence:
    """With weights too. With fewer than two rows in a class there is no variance, and the values are NaN."""
    xp, own = backend.native, primitives(backend, scored.score.size)
    rows, positive, _, mass = order = own.ordered(backend, scored)
    values, m = xp.zeros(scored.mark.size), int(xp.count_nonzero(positive))
    n = rows.size - m
    if not (m and n):
        return Influence(math.nan, values + math.nan, 0)
    ahead, sums = own.placements(backend, order)
    (positives, negatives, *_), (auc, _) = sums, _areas(None, *sums)
    corrections = [math.sqrt(size / (size - 1)) if size > 1 else math.nan for size in (n, m)]
    means = xp.asarray([auc * positives, (1 - auc) * negatives])
    scales = xp.asarray([corrections[0], -corrections[1]]) / (positives * negatives)

    def scatter(block: slice) -> None:
        side = positive[block].astype(np.int64)
        found = (ahead[block] - means.take(side)) * scales.take(side)
        values[rows[block].astype(np.int64)] = found if mass is None else found * mass[block]

    own.in_blocks(scatter, rows.size)
    return Influence(auc, values, min(m, n))
