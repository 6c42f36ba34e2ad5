"""What follows from the shape of curves, for many at once: their crossings, partial areas and hulls."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._backend import HOST, Array, sizes, to_numpy
from .devices import primitives
from .formulas import precision_gained, skew_of
from .scored import Curves

_TINY = 1e-300  # keeps a step of no length from dividing by 0


def _missed(xp: Any, tp: Any, fp: Any, tp_before: Any, fp_before: Any, positives: Any, skew: Any) -> list[Any]:
    """The positives of a step that are left out when as much weight is called positive as is positive."""
    gain, beyond = tp - tp_before, (tp - positives) + skew * fp
    length = gain + skew * (fp - fp_before)
    return [gain * (xp.minimum(xp.maximum(beyond, 0.0), length) / (length + _TINY))]


def _above(xp: Any, tp: Any, fp: Any, tp_before: Any, fp_before: Any, positives: Any, bound: Any) -> list[Any]:
    """The area above a step, as far as it lies left of the bound."""
    width = xp.minimum(fp, bound) - xp.minimum(fp_before, bound)
    share = width / (fp - fp_before + _TINY)
    return [width * (positives - tp_before - 0.5 * share * (tp - tp_before))]


def _risk(xp: Any, wrong: Any, right: Any, wrong_before: Any, right_before: Any) -> list[Any]:
    return [precision_gained((wrong - wrong_before) + (right - right_before), wrong, right)]


def _cost(xp: Any, tp: Any, fp: Any, tp_before: Any, fp_before: Any, positives: Any, negatives: Any) -> list[Any]:
    """What an edge of the hull adds to the area under the cost curve."""
    up, across = (tp - tp_before) / positives, (fp - fp_before) / negatives
    return [0.5 * up * across / (up + across + _TINY)]


def _summed(curves: Curves, formula: Callable[..., list[Any]], *parameters: Any) -> Array:
    return primitives(curves.backend, curves.size).curve_sums(curves, formula, *parameters)[0]


def _value(curves: Curves, name: str, skew: Any) -> Array:
    positives, negatives = curves.totals
    if name == "aurc":
        return _summed(curves, _risk) / (positives + negatives)
    if name == "expected_cost":
        value = _summed(_convex_hull(curves), _cost, positives, negatives)
    elif name == "break_even":
        value = (positives - _summed(curves, _missed, positives, skew)) / positives
    else:  # the two error rates are equal where precision and recall would be, if the classes weighed the same
        value = _summed(curves, _missed, positives, positives / negatives) / positives
    return np.where((positives > 0) & (negatives * skew > 0), value.clip(0, 1), math.nan)


@np.errstate(all="ignore")
def curve_values(curves: Curves, names: Sequence[str], prior: Array | None = None) -> Array:
    """Any of "break_even", "equal_error_rate", "expected_cost" and "aurc", by (name, curve) on the host.

    For the last, the rows are ranked by confidence, and the wrong ones are the positives.
    """
    skew = skew_of(prior, *curves.totals)
    return np.array([_value(curves, name, skew) for name in names])


@np.errstate(all="ignore")
def partial_aucs(curves: Curves, max_fpr: float, prior: Array | None) -> Array:
    """Each curve's area up to `max_fpr`, on McClish's scale of 1/2 for chance and 1 at best; and its positives."""
    positives, negatives = curves.totals
    bound = max_fpr * negatives
    lost = _summed(curves, _above, positives, bound) / bound / positives
    defined = ~np.isnan(skew_of(prior, positives, negatives))
    return np.array([np.where(defined, 1 - lost / (2 - max_fpr), math.nan), positives])


def _pruned(curves: Curves) -> Curves:
    """Without the points at which a curve does not turn right, and those that only repeat the one before."""
    backend, xp = curves.backend, curves.backend.native
    keep = xp.ones(curves.size, dtype=bool)

    def decide(own: slice) -> None:
        """For the points after these steps."""
        counts = curves.counts[:, own.start : own.stop + 2]
        up, across = counts[:, 1:] - counts[:, :-1]
        moves = (up > 0) | (across > 0)  # nor does the step from one curve to the next
        turns = xp.ones(moves.size, dtype=bool)
        turns[:-1] = (up[:-1] * across[1:] > up[1:] * across[:-1]) | ~moves[1:]
        keep[own.start + 1 : own.stop + 1] = (turns & moves)[: own.stop - own.start]

    primitives(backend, curves.size).in_blocks(decide, curves.size - 1)
    bounds = backend.as_native(curves.bounds)
    keep[bounds[:-1]] = True
    (kept,) = keep.nonzero()
    return curves._replace(counts=curves.counts.take(kept, axis=1), bounds=to_numpy(kept.searchsorted(bounds)))


def _pooled(curves: Curves) -> Curves:
    """The hulls of host curves in linear time, by pooling adjacent steps whose slope rises."""
    from scipy.optimize import isotonic_regression

    owners = curves.owners()
    up, across = np.diff(curves.counts) / curves.totals[:, owners[1:]]
    (moving,) = np.nonzero((up + across > 0) & (owners[1:] == owners[:-1]))
    length = (up + across)[moving]
    slopes = up[moving] / length - 2 * owners[moving]  # each curve's lie below those of the one before
    starts = moving[isotonic_regression(slopes, weights=length, increasing=False).blocks[:-1]]
    kept = np.unique(np.concatenate([starts, curves.bounds[:-1], curves.bounds[1:] - 1]))
    return curves._replace(counts=curves.counts.take(kept, axis=1), bounds=kept.searchsorted(curves.bounds))


@np.errstate(all="ignore")
def _convex_hull(curves: Curves) -> Curves:
    """The vertices of each curve's upper hull, on the host."""
    before = math.inf
    while sizes.CPU.hull_points < curves.size < 0.9 * before:
        before, curves = curves.size, _pruned(curves)
    curves, work = curves._replace(backend=HOST, counts=to_numpy(curves.counts)), 0
    while (pruned := _pruned(curves)).size < curves.size:
        curves, work = pruned, work + curves.size
        if work > 64 * sizes.CPU.hull_points:  # pruning is slow on these curves
            curves, work = _pooled(curves), 0
    return curves


def lower_envelope(curve: Curves) -> tuple[Array, Array, float]:
    """The corners of one cost curve, and the area under it."""
    hull = _convex_hull(curve)
    tp, fp = hull.counts
    up, across = np.diff(tp) * fp[-1], np.diff(fp) * tp[-1]
    x = across / (across + up)  # where the lines of neighbouring vertices cross
    y = (1 - tp[:-1] / tp[-1]) * x + fp[:-1] / fp[-1] * (1 - x)
    inner = (x > 0) & (x < 1)
    area = _summed(hull, _cost, *hull.totals).item()
    return np.concatenate([[0], x[inner], [1]]), np.concatenate([[0], y[inner], [0]]), area
