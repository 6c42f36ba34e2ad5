"""What follows from the shape of a curve: its crossings, its partial areas, its hull and its lower envelope."""

import math
from typing import Any

import numpy as np

from .._backend import Array, Backend, sizes
from .formulas import precision_gained, step_terms


def _crossing(backend: Backend, rising: Array, target: float, values: Array) -> float:
    """`values` where the non-decreasing `rising`, which starts below `target`, reaches it; linear between points."""
    at = min(int(backend.xp.count_nonzero(rising < target)), rising.shape[0] - 1)
    return float(np.interp(target, backend.get(rising[at - 1 : at + 1]), backend.get(values[at - 1 : at + 1])))


def break_even(backend: Backend, tp: Array, fp: Array) -> float:
    """The precision where as much weight is called positive as is positive."""
    positives = float(tp[-1])
    return _crossing(backend, tp + fp, positives, tp) / positives


def equal_error_rate(backend: Backend, tp: Array, fp: Array) -> float:
    fpr = fp / float(fp[-1])
    return _crossing(backend, tp / float(tp[-1]) + fpr, 1.0, fpr)


def partial_auc(backend: Backend, tp: Array, fp: Array, max_fpr: float) -> float:
    """The ROC curve's area up to `max_fpr`, on McClish's scale: 1/2 for chance, and 1 at best."""
    positives, negatives = float(tp[-1]), float(fp[-1])
    if not (positives and negatives):
        return math.nan
    bound = max_fpr * negatives
    last = max(int(backend.xp.count_nonzero(fp < bound)), 1) - 1
    inside = tp[1 : last + 1], fp[1 : last + 1], tp[:last], fp[:last]
    edge = _crossing(backend, fp[last : last + 2], bound, tp[last : last + 2])
    wrong = float(backend.sums(step_terms, *inside)[0]) if last else 0.0
    wrong += step_terms(np, edge, bound, float(tp[last]), float(fp[last]))[0]
    height = (edge - wrong / bound) / positives
    return min((1 + (height - max_fpr / 2) / (1 - max_fpr / 2)) / 2, 1.0)


def _risk_terms(xp: Any, wrong: Array, right: Array, wrong_before: Array, right_before: Array) -> list[Array]:
    return [precision_gained((wrong - wrong_before) + (right - right_before), wrong, right)]


def risk_area(backend: Backend, wrong: Array, right: Array) -> float:
    """The step sum under the risk curve, from the weight of the wrong and the right rows at each confidence or more."""
    total = float(wrong[-1]) + float(right[-1])
    return (
        float(backend.sums(_risk_terms, wrong[1:], right[1:], wrong[:-1], right[:-1])[0]) / total if total else math.nan
    )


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
    for xp, least in ((backend.xp, sizes.CPU.hull_points), (np, 2)):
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
