"""ROC, precision-recall and cost curves, and the operating points on them."""

import math
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

import numpy as np

from .. import _ranking as ranking
from .._backend import HOST, Array, Backend, Origin, lazy
from .._drawing.results import Pointwise
from .._inputs import Form, Problem, check_cost, check_prior
from .._inputs.options import Cost, Prior
from .._ranking import Points

if TYPE_CHECKING:
    from matplotlib.axes import Axes

T = TypeVar("T")
ONE_CLASS = "the labels are all one class"


@dataclass(frozen=True)
class OperatingPoint:
    """A threshold, and how it does. Pass it as ``threshold=``, with the same ``positive=``, to get these rates again.

    Attributes
    ----------
    threshold : float
        In the units of the scores.
    tpr, fpr, precision : float
        The true and false positive rates, and the precision.
    value : float
        What the goal optimised: the expected cost, the F-score, or the true positive rate.
    comparison : str
        A row is positive if its score is ">=" the threshold; "<=" for one score whose first class is positive.
    """

    threshold: float
    tpr: float
    fpr: float
    precision: float
    value: float
    comparison: Literal[">=", "<="] = ">="

    @property
    def recall(self) -> float:
        """Another name for `tpr`."""
        return self.tpr


def _share(name: str, value: object) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"{name} must be a number from 0 to 1, not {value!r}")
    return float(value)


class Sides(NamedTuple):
    """The two sides of a curve, and how the keys that ranked its rows become the caller's scores again."""

    name: Any = 1
    """Of the positive class or label."""
    names: Sequence[Any] | None = None
    """Two named classes, in the caller's order."""
    positive: int = 1
    """The positive one's place in that order."""
    units: Literal["same", "negated", "complement"] = "same"

    @classmethod
    def of(cls, problem: Problem, column: int | None) -> "Sides":
        name = problem.titles[problem.positive if column is None else column]
        if not problem.has_positive:
            return cls(name)
        if problem.positive == 0 and problem.columns == 1:
            return cls(name, problem.names, 0, "negated")
        if problem.positive == 0 and problem.kind == "probabilities":
            return cls(name, problem.names, 0, "complement")
        return cls(name, problem.names, problem.positive)

    def thresholds(self, keys: Array) -> Array:
        if self.units == "same":
            return keys
        return 0.0 - keys if self.units == "negated" else 1 + keys

    def cost(self, cost: Any) -> Array:
        """A caller's cost, with the negative class first."""
        return self._negative_first(check_cost(cost, self._problem()))

    def prior(self, prior: Any) -> Array | None:
        """A caller's prior, with the negative class first."""
        return self._negative_first(check_prior("prior", prior, self._problem()))

    def _problem(self) -> Problem:
        return Problem(Form.BINARY, None, 1, 2, names=self.names, positive=self.positive)

    def _negative_first(self, table: Array | None) -> Array | None:
        return np.flip(table) if table is not None and self.positive == 0 else table


@dataclass(frozen=True, eq=False, repr=False)
class _Curve(Pointwise):
    _backend: Backend
    _origin: Origin
    _points: Points
    _negatives: float
    _positives: float
    _prior: Array | None
    _sides: Sides

    def __getstate__(self) -> dict[str, Any]:
        return vars(replace(self, _backend=HOST, _points=Points(*map(self._backend.get, self._points))))

    @property
    def positive(self) -> Any:
        """The positive class, or multilabel label."""
        return self._sides.name

    def _described(self, **values: float) -> str:
        fields = [f"{name}={value:.4f}" for name, value in values.items()]
        if self.positive != 1:
            fields.append(f"positive={self.positive!r}")
        return f"{type(self).__name__}({', '.join(fields)})"

    def _thresholds(self, start: int) -> Array:
        """A copy of the thresholds from one point on, in the caller's units."""
        keys = self._points.thresholds[start:]
        return self._backend.xp.asarray(self._sides.thresholds(keys), copy=True)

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
        return self._with_counts(lambda *_: ranking.curve_areas(self._backend, self._points, self._prior))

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
            cost = self._sides.cost(goal).tolist()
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

    def operating_point(
        self,
        *,
        cost: Cost = None,
        f_beta: float | None = None,
        max_fpr: float | None = None,
        min_precision: float | None = None,
        prior: Prior = None,
    ) -> OperatingPoint:
        """The best threshold for one goal; among equals, the one that calls the fewest rows positive.

        Parameters
        ----------
        cost : array or mapping
            The goal is the least expected cost, under ``cost[true, predicted]`` or ``{"fn": 500, "fp": 5}``.
        f_beta : float
            The goal is the best F-score with this beta.
        max_fpr, min_precision : float
            The goal is the best recall within this bound.
        prior : "empirical", "uniform", array or mapping, optional
            Replaces the curve's own.

        Returns
        -------
        OperatingPoint

        Examples
        --------
        >>> from gpuloss import roc_curve
        >>> roc_curve([0, 1, 0, 1], [1, 3, 5, 9]).operating_point(cost={"fn": 3, "fp": 1}).threshold
        3.0
        """
        goals = {"cost": cost, "f_beta": f_beta, "max_fpr": max_fpr, "min_precision": min_precision}
        given = [(name, goal) for name, goal in goals.items() if goal is not None]
        if len(given) != 1:
            raise ValueError("operating_point takes exactly one goal: cost=, f_beta=, max_fpr= or min_precision=")
        curve = self if prior is None else replace(self, _prior=self._sides.prior(prior))
        if not curve._defined:
            raise ValueError(f"there is no operating point: {ONE_CLASS}, or the prior of one is 0")
        values, sign = curve._goal(*given[0])

        def best(tp: Array, fp: Array) -> OperatingPoint:
            xp, keys = self._backend.xp, self._points.thresholds
            thresholds, merit = self._sides.thresholds(keys), sign * values(tp, fp)
            # No rule reaches a point that shares its threshold with the next.
            if self._sides.units == "complement":
                merit[:-1] = xp.where(thresholds[:-1] == thresholds[1:], -math.inf, merit[:-1])
            elif float(keys[1]) == math.inf:
                merit[0] = -math.inf
            at = int(xp.argmax(merit))
            if (most := float(merit[at])) == -math.inf:
                raise ValueError(f"no threshold meets {given[0][0]}={given[0][1]}")
            own = np.float64(float(tp[at])), np.float64(float(fp[at]))
            rates = [float(rate(*own)) for rate in (curve._tpr, curve._fpr, curve._precision)]
            comparison: Literal[">=", "<="] = "<=" if self._sides.units == "negated" else ">="
            return OperatingPoint(float(thresholds[at]), rates[0], rates[1], rates[2], sign * most, comparison)

        return self._with_counts(best)


class RocCurve(_Curve):
    """One point for each distinct score, after (0, 0), at which no row is positive. `roc_curve` gives it."""

    @lazy
    def fpr(self) -> Array:
        """The false positive rate at each threshold."""
        return self._array(self._fpr)

    @lazy
    def tpr(self) -> Array:
        """The true positive rate at each threshold."""
        return self._array(self._tpr)

    @lazy
    def thresholds(self) -> Array:
        """In the units of the scores: down from +inf, or up from -inf for one score whose first class is positive."""
        return self._array(lambda *_: self._thresholds(0))

    @property
    def auc(self) -> float:
        """The area under the curve."""
        return self._areas[0]

    @lazy
    def equal_error_rate(self) -> float:
        """The rate at which false positives and false negatives are equal, interpolated between points."""
        return self._scalar(
            lambda tp, fp: ranking.equal_error_rate(self._backend, self._tpr(tp, fp), self._fpr(tp, fp))
        )

    def plot(self, ax: "Axes | None" = None, label: str | None = None, **style: Any) -> "Axes":
        """Draw on `ax`, or a new figure; return the axes. `label` names the curve; `style` goes to ``Axes.plot``."""
        from .._drawing import plots

        return plots.roc(ax, *self._thinned(self._fpr, self._tpr), self.auc, label, self.positive, style)

    def _columns(self) -> dict[str, Array]:
        return {"threshold": self.thresholds, "fpr": self.fpr, "tpr": self.tpr}

    def __repr__(self) -> str:
        return self._described(auc=self.auc, equal_error_rate=self.equal_error_rate)


class PrCurve(_Curve):
    """One point for each distinct score, from the most positive on. `pr_curve` gives it."""

    @lazy
    def precision(self) -> Array:
        """The precision at each threshold."""
        return self._array(lambda tp, fp: self._precision(tp[1:], fp[1:]))

    @lazy
    def recall(self) -> Array:
        """The recall at each threshold."""
        return self._array(lambda tp, fp: self._tpr(tp[1:], fp[1:]))

    @lazy
    def thresholds(self) -> Array:
        """In the units of the scores: falling, or rising for one score whose first class is positive."""
        return self._array(lambda *_: self._thresholds(1))

    @property
    def average_precision(self) -> float:
        """The sum of each step in recall times the precision there."""
        return self._areas[1]

    @lazy
    def break_even(self) -> float:
        """The precision where it equals the recall."""
        return self._scalar(lambda tp, fp: ranking.break_even(self._backend, tp, self._skew * fp))

    def plot(self, ax: "Axes | None" = None, label: str | None = None, **style: Any) -> "Axes":
        """Draw on `ax`, or a new figure; return the axes. `label` names the curve; `style` goes to ``Axes.plot``."""
        from .._drawing import plots

        line = self._thinned(lambda tp, fp: self._tpr(tp[1:], fp), lambda tp, fp: self._precision(tp[1:], fp[1:]))
        return plots.precision_recall(ax, *line, self.average_precision, self.break_even, label, self.positive, style)

    def _columns(self) -> dict[str, Array]:
        return {"threshold": self.thresholds, "recall": self.recall, "precision": self.precision}

    def __repr__(self) -> str:
        return self._described(average_precision=self.average_precision, break_even=self.break_even)


class CostCurve(_Curve):
    """The least normalised cost that any threshold reaches, for each mix of prior and costs. See `cost_curve`."""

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
        """The least cost at each corner."""
        return self._origin.export(self._envelope[1].copy())

    @property
    def expected_cost(self) -> float:
        """The area under the curve: at most 0.25."""
        return self._envelope[2]

    def plot(self, ax: "Axes | None" = None, label: str | None = None, lines: bool = False, **style: Any) -> "Axes":
        """Draw on `ax`, or on a new figure; return the axes. `lines` adds each ROC point's line."""
        from .._drawing import plots

        points = self._thinned(self._fpr, self._tpr) if lines else None
        return plots.cost(ax, *self._envelope, points, label, self.positive, style)

    def _columns(self) -> dict[str, Array]:
        return {"probability_cost": self.probability_cost, "normalized_cost": self.normalized_cost}

    def __repr__(self) -> str:
        return self._described(expected_cost=self.expected_cost)


CURVES: dict[str, type[_Curve]] = {"roc_curve": RocCurve, "pr_curve": PrCurve, "cost_curve": CostCurve}


def curves_of(backend: Backend, points: Points, origin: Origin, prior: Array | None, sides: Sides) -> dict[str, _Curve]:
    """The three curves through the same points, by name."""
    positives, negatives = backend.get(points.counts[:, -1]).tolist()
    return {name: kind(backend, origin, points, negatives, positives, prior, sides) for name, kind in CURVES.items()}
