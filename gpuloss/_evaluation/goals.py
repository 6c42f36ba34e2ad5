"""The rates at a curve's points, and the goals by which one point is chosen."""

import math
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array
from .._ranking import skew_of


class Rates(NamedTuple):
    """The weight of the positives and of the negatives that are called positive, and their totals."""

    tp: Array
    fp: Array
    positives: Any
    negatives: Any
    skew: Any
    """How much a prior raises the negatives' weight; None without a prior."""

    @classmethod
    def of(cls, counts: Array, prior: Array | None) -> "Rates":
        """From host counts (side, ..., point) that end with the totals."""
        positives, negatives = counts[..., -1:]
        skew = None if prior is None else skew_of(prior, positives, negatives)
        return cls(counts[0], counts[1], positives, negatives, skew)

    def skewed(self, negatives: Array) -> Array:
        return negatives if self.skew is None else self.skew * negatives

    @property
    def total(self) -> Any:
        return self.positives + self.skewed(self.negatives)

    @property
    def called(self) -> Array:
        return self.tp + self.skewed(self.fp)

    @property
    def share(self) -> Array:
        """That of all rows which is called positive."""
        return self.called / self.total

    @property
    def tpr(self) -> Array:
        return self.tp / self.positives

    @property
    def fpr(self) -> Array:
        return self.fp / self.negatives

    @property
    def precision(self) -> Array:
        return self.tp / self.called

    @property
    def lift(self) -> Array:
        return self.precision * (self.total / self.positives)


class Goal(NamedTuple):
    """The best point has the greatest `value` (or with a `sign` of -1, the least) among those that are `allowed`."""

    value: Callable[[Rates], Array]
    sign: int = 1
    allowed: Callable[[Rates], Array] | None = None
    wording: str = "this goal"
    """For the error if no point is allowed."""
    limits: tuple[float, float] = (0.0, 1.0)
    """Of the value."""

    def merit(self, xp: Any, rates: Rates) -> Array:
        merit = self.value(rates) if self.sign > 0 else -self.value(rates)
        return merit if self.allowed is None else xp.where(self.allowed(rates), merit, -math.inf)


def only_goal(**goals: Any) -> tuple[str, Any]:
    """The name and the value of the one that the caller gave."""
    given = [(name, goal) for name, goal in goals.items() if goal is not None]
    if len(given) != 1:
        *first, last = [f"{name}=" for name in goals]
        raise ValueError(f"operating_point takes exactly one goal: {', '.join(first)} or {last}")
    return given[0]


def checked_share(name: str, value: object) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"{name} must be a number from 0 to 1, not {value!r}")
    return float(value)


def least_cost(table: Array) -> Goal:
    """`table` has the negative class first."""
    (tn, fp), (fn, tp) = table.tolist()

    def cost(r: Rates) -> Array:
        return (tp * r.tp + fn * (r.positives - r.tp) + r.skewed(fp * r.fp + tn * (r.negatives - r.fp))) / r.total

    return Goal(cost, -1, limits=(table.min(), table.max()))


def _top(top: object, weight: float) -> Goal:
    if isinstance(top, bool) or not isinstance(top, numbers.Real):
        share = math.nan
    elif isinstance(top, numbers.Integral):
        share = min(int(top) / weight, 1.0)
    else:
        share = float(top)
    if not 0 < share <= 1:
        raise ValueError(f"top must be a whole number of rows, such as 100, or a share up to 1.0; not {top!r}")
    most = share * (1 + 1e-12)  # sums of weights are rounded
    wording = f"top={top}: more rows than that share the top score"
    return Goal(lambda r: r.share, 1, lambda r: (r.called > 0) & (r.share <= most), wording)


def goal_of(name: str, given: Any, weight: float) -> Goal:
    """Any goal but the cost, for rows of this total `weight`."""
    if name == "top":
        return _top(given, weight)
    if name == "youden":
        if not isinstance(given, bool | np.bool_):
            raise ValueError(f"youden must be True or False, not {given!r}")
        # Over one denominator, equal differences of counts stay equal.
        return Goal(lambda r: (r.tp * r.negatives - r.fp * r.positives) / (r.positives * r.negatives), limits=(-1, 1))
    if name == "f_beta":
        if not isinstance(given, numbers.Real) or not 0 < float(given) < math.inf:
            raise ValueError(f"f_beta must be a positive number, not {given!r}")
        square = float(given) ** 2
        return Goal(lambda r: (1 + square) * r.tp / (square * r.positives + r.called))
    bound, wording = checked_share(name, given), f"{name}={given}"
    if name == "max_fpr":
        return Goal(lambda r: r.tpr, 1, lambda r: r.fpr <= bound, wording)
    if name == "min_recall":
        return Goal(lambda r: r.fpr, -1, lambda r: r.tpr >= bound, wording)
    return Goal(lambda r: r.tpr, 1, lambda r: r.precision >= bound, wording)
