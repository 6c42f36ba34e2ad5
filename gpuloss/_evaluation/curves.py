"""ROC, precision-recall and cost curves, and the operating points on them."""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from .._backend import HOST, Array, Backend, Origin, lazy
from .._inputs import Form, Problem, check_cost, check_prior
from .._ranking import areas as ranking
from .._ranking.ranked import Points, Ranked

T = TypeVar("T")
ONE_CLASS = "the labels are all one class"


@dataclass(frozen=True)
class OperatingPoint:
    """The rule "positive if score >= threshold", and how it does."""

    threshold: float
    tpr: float
    fpr: float
    precision: float
    value: float
    """What the goal optimised: the expected cost, the F-score, or the true positive rate."""

    @property
    def recall(self) -> float:
        return self.tpr


def _share(name: str, value: object) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"{name} must be a number from 0 to 1, not {value!r}")
    return float(value)


@dataclass(frozen=True, eq=False, repr=False)
class _Curve:
    _backend: Backend
    _origin: Origin
    _points: Points
    _negatives: float
    _positives: float
    _prior: Array | None
    _names: Any = None
    """(negative, positive), if the classes have names."""

    @classmethod
    def of(cls: type[T], ranked: Ranked, points: Points, origin: Origin, prior: Array | None, names: Any) -> T:
        negatives, positives = float(points.counts[1, -1]), float(points.counts[0, -1])
        return cls(ranked.backend, origin, points, negatives, positives, prior, names)  # type: ignore[call-arg]

    def __getstate__(self) -> dict[str, Any]:
        return vars(replace(self, _backend=HOST, _points=Points(*map(self._backend.get, self._points))))

    @property
    def _skew(self) -> float:
        return float(ranking.skew_of(self._prior, self._positives, self._negatives))

    @property
    def _defined(self) -> bool:
        return bool(self._positives and self._negatives and not math.isnan(self._skew))

    @property
    def notes(self) -> tuple[str, ...]:
        """Why values are NaN."""
        return () if self._defined else (f"the curve is undefined: {ONE_CLASS}",)

    def _with_counts(self, formula: Callable[[Array, Array], T]) -> T:
        with self._backend.scope(self._origin), np.errstate(all="ignore"):
            return formula(self._points.counts[0, :], self._points.counts[1, :])

    def _scalar(self, formula: Callable[[Array, Array], float]) -> float:
        return self._with_counts(formula) if self._defined else math.nan

    def _array(self, formula: Callable[[Array, Array], Array]) -> Array:
        return self._with_counts(lambda tp, fp: self._origin.export(self._backend.lower(formula(tp, fp))))

    def _thinned(self, x: Callable[[Array, Array], Array], y: Callable[[Array, Array], Array]) -> tuple[Array, Array]:
        from .._drawing.plots import thin

        return self._with_counts(lambda tp, fp: thin(self._backend.get(x(tp, fp)), self._backend.get(y(tp, fp))))

    @lazy
    def _areas(self) -> tuple[float, float]:
        ranked = Ranked(self._backend, self._negatives, self._positives, iter([self._points]))
        return self._with_counts(lambda *_: ranking.binary_areas(ranked, self._prior))

    def _tpr(self, tp: Array, fp: Array) -> Array:
        return tp / self._positives

    def _fpr(self, tp: Array, fp: Array) -> Array:
        return fp / self._negatives

    def _precision(self, tp: Array, fp: Array) -> Array:
        return tp / (tp + (fp if self._prior is None else self._skew * fp))

    def _goal(self, name: str, goal: Any) -> tuple[Callable[[Array, Array], Array], int]:
        """Each point's value, and whether to take the greatest (1) or the least (-1)."""
        xp, positives, skew = self._backend.xp, self._positives, self._skew
        if name == "cost":
            cost = check_cost(goal, self._problem).tolist()  # type: ignore[union-attr]
            total = positives + skew * self._negatives
            return (
                lambda tp, fp: (
                    (
                        cost[1][1] * tp
                        + cost[1][0] * (positives - tp)
                        + skew * (cost[0][1] * fp + cost[0][0] * (self._negatives - fp))
                    )
                    / total
                ),
                -1,
            )
        if name == "f_beta":
            if not isinstance(goal, numbers.Real) or not 0 < float(goal) < math.inf:
                raise ValueError(f"f_beta must be a positive number, not {goal!r}")
            square = float(goal) ** 2
            return lambda tp, fp: (1 + square) * tp / (square * positives + tp + skew * fp), 1
        bound = _share(name, goal)
        if name == "max_fpr":
            return lambda tp, fp: xp.where(self._fpr(tp, fp) <= bound, tp / positives, -math.inf), 1
        return lambda tp, fp: xp.where(self._precision(tp, fp) >= bound, tp / positives, -math.inf), 1

    @property
    def _problem(self) -> Problem:
        return Problem(Form.BINARY, None, 1, 2, names=self._names)

    def operating_point(
        self,
        *,
        cost: Any = None,
        f_beta: float | None = None,
        max_fpr: float | None = None,
        min_precision: float | None = None,
        prior: Any = None,
    ) -> OperatingPoint:
        """The best threshold for one goal; among equals, the highest.

        The goals are the least expected `cost`, the best F-score for `f_beta`, and the best
        recall under `max_fpr` or `min_precision`. `prior` replaces the curve's own.
        """
        goals = {"cost": cost, "f_beta": f_beta, "max_fpr": max_fpr, "min_precision": min_precision}
        given = [(name, goal) for name, goal in goals.items() if goal is not None]
        if len(given) != 1:
            raise ValueError("operating_point takes exactly one goal: cost=, f_beta=, max_fpr= or min_precision=")
        curve = self if prior is None else replace(self, _prior=check_prior("prior", prior, self._problem))
        if not curve._defined:
            raise ValueError(f"there is no operating point: {ONE_CLASS}, or the prior of one is 0")
        values, sign = curve._goal(*given[0])

        def best(tp: Array, fp: Array) -> OperatingPoint:
            thresholds = self._points.thresholds
            first = int(float(thresholds[1]) == math.inf)  # type: ignore[index]  # then no threshold rejects every row
            found = values(tp[first:], fp[first:])
            at = int(self._backend.xp.argmax(sign * found))
            if (value := float(found[at])) == -math.inf:
                raise ValueError(f"no threshold meets {given[0][0]}={given[0][1]}")
            own = np.float64(float(tp[first + at])), np.float64(float(fp[first + at]))
            rates = [float(rate(*own)) for rate in (curve._tpr, curve._fpr, curve._precision)]
            return OperatingPoint(float(thresholds[first + at]), rates[0], rates[1], rates[2], value)  # type: ignore[index]

        return self._with_counts(best)


class RocCurve(_Curve):
    """One point for each distinct score, after (0, 0) at the threshold +inf."""

    @lazy
    def fpr(self) -> Array:
        return self._array(self._fpr)

    @lazy
    def tpr(self) -> Array:
        return self._array(self._tpr)

    @lazy
    def thresholds(self) -> Array:
        return self._array(lambda *_: self._backend.xp.asarray(self._points.thresholds, copy=True))

    @property
    def auc(self) -> float:
        return self._areas[0]

    @lazy
    def equal_error_rate(self) -> float:
        """The rate at which false positives and false negatives are equal, interpolated between points."""
        return self._scalar(
            lambda tp, fp: ranking.equal_error_rate(self._backend, self._tpr(tp, fp), self._fpr(tp, fp))
        )

    def plot(self, ax: Any = None, label: str | None = None) -> Any:
        """Draw on `ax`, or on a new figure; return the axes."""
        from .._drawing import plots

        return plots.roc(ax, *self._thinned(self._fpr, self._tpr), self.auc, label)

    def __repr__(self) -> str:
        return f"RocCurve(auc={self.auc:.4f}, equal_error_rate={self.equal_error_rate:.4f})"


class PrCurve(_Curve):
    """One point for each distinct score, from the highest down."""

    @lazy
    def precision(self) -> Array:
        return self._array(lambda tp, fp: self._precision(tp[1:], fp[1:]))

    @lazy
    def recall(self) -> Array:
        return self._array(lambda tp, fp: self._tpr(tp[1:], fp[1:]))

    @lazy
    def thresholds(self) -> Array:
        return self._array(lambda *_: self._backend.xp.asarray(self._points.thresholds[1:], copy=True))  # type: ignore[index]

    @property
    def average_precision(self) -> float:
        return self._areas[1]

    @lazy
    def break_even(self) -> float:
        """The precision where it equals the recall."""
        return self._scalar(lambda tp, fp: ranking.break_even(self._backend, tp, self._skew * fp))

    def plot(self, ax: Any = None, label: str | None = None) -> Any:
        """Draw on `ax`, or on a new figure; return the axes."""
        from .._drawing import plots

        line = self._thinned(lambda tp, fp: self._tpr(tp[1:], fp), lambda tp, fp: self._precision(tp[1:], fp[1:]))
        return plots.precision_recall(ax, *line, self.average_precision, self.break_even, label)

    def __repr__(self) -> str:
        return f"PrCurve(average_precision={self.average_precision:.4f}, break_even={self.break_even:.4f})"


class CostCurve(_Curve):
    """The least normalised cost that any threshold reaches, for each mix of prior and costs."""

    @lazy
    def _envelope(self) -> tuple[Array, Array, float]:
        if not self._defined:
            return np.array([0.0, 1.0]), np.full(2, math.nan), math.nan
        return self._with_counts(lambda tp, fp: ranking.lower_envelope(*ranking.convex_hull(self._backend, tp, fp)))

    @lazy
    def probability_cost(self) -> Array:
        """p * c_FN / (p * c_FN + (1 - p) * c_FP), at each corner."""
        return self._origin.export(self._envelope[0].copy())

    @lazy
    def normalized_cost(self) -> Array:
        return self._origin.export(self._envelope[1].copy())

    @property
    def expected_cost(self) -> float:
        """The area under the curve: at most 0.25."""
        return self._envelope[2]

    def plot(self, ax: Any = None, label: str | None = None, lines: bool = False) -> Any:
        """Draw on `ax`, or on a new figure; return the axes. `lines` adds each ROC point's line."""
        from .._drawing import plots

        return plots.cost(ax, *self._envelope, label, self._thinned(self._fpr, self._tpr) if lines else None)

    def __repr__(self) -> str:
        return f"CostCurve(expected_cost={self.expected_cost:.4f})"


CURVES: dict[str, type[_Curve]] = {"roc_curve": RocCurve, "pr_curve": PrCurve, "cost_curve": CostCurve}
