"""The curves of one class against the rest, and the operating points on them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from .. import _ranking as ranking
from .._backend import Array, lazy
from .._inputs.options import Cost, Prior
from .._statistics import Interval
from .counted import BAND_POINTS, ONE_CLASS, Band, Counted, Formula, height_from
from .goals import Rates, goal_of, least_cost, only_goal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RATES: dict[str, Formula] = {name: attrgetter(name) for name in ("tpr", "fpr", "precision", "lift")}
_TPR, _FPR, _PRECISION = _RATES["tpr"], _RATES["fpr"], _RATES["precision"]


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
        What the goal optimised: the expected cost, the F-score, a rate, Youden's J, or the share called positive.
    comparison : str
        A row is positive if its score is ">=" the threshold; "<=" for one score whose first class is positive.
    lift : float
        The precision over the share of positives.
    intervals : mapping of Interval
        If the curve has a ``confidence_level``, one for each number above. They allow for the choice of the threshold.
    """

    threshold: float
    tpr: float
    fpr: float
    precision: float
    value: float
    comparison: Literal[">=", "<="] = ">="
    lift: float = math.nan
    intervals: Mapping[str, Interval] = field(default_factory=dict, repr=False, compare=False)

    @property
    def recall(self) -> float:
        """Another name for `tpr`."""
        return self.tpr


class _OneSided(Counted):
    @property
    def positive(self) -> Any:
        """The positive class, or multilabel label."""
        return self._sides.name


class _Curve(_OneSided):
    @property
    def notes(self) -> tuple[str, ...]:
        """Why values are NaN."""
        return () if self._defined else (f"the curve is undefined: {ONE_CLASS}",)

    @lazy
    def _areas(self) -> tuple[float, float]:
        return self._with_rates(lambda _: ranking.curve_areas(self._backend, self._points, self._prior))

    def operating_point(
        self,
        *,
        cost: Cost = None,
        f_beta: float | None = None,
        max_fpr: float | None = None,
        min_precision: float | None = None,
        min_recall: float | None = None,
        youden: bool = False,
        top: int | float | None = None,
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
        min_recall : float
            The goal is the least false positive rate at this recall or more.
        youden : bool
            The goal is the largest true minus false positive rate.
        top : int or float
            The goal is to call as many rows positive as this count (an int) or share (a float) allows.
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
        bounds = {"max_fpr": max_fpr, "min_precision": min_precision, "min_recall": min_recall}
        name, given = only_goal(cost=cost, f_beta=f_beta, **bounds, youden=youden or None, top=top)
        curve = self if prior is None else replace(self, _prior=self._sides.prior(prior))
        if not curve._defined:
            raise ValueError(f"there is no operating point: {ONE_CLASS}, or the prior of one is 0")
        weight = self._positives + self._negatives
        goal = least_cost(self._sides.cost(given)) if name == "cost" else goal_of(name, given, weight)
        found = curve._point(goal, _RATES | {"value": goal.value})
        if found["intervals"]:
            found["intervals"]["recall"] = found["intervals"]["tpr"]
        return OperatingPoint(**found, comparison="<=" if self._sides.units == "negated" else ">=")


class RocCurve(_Curve):
    """One point for each distinct score, after (0, 0), at which no row is positive. `roc_curve` gives it."""

    @lazy
    def fpr(self) -> Array:
        """The false positive rate at each threshold."""
        return self._array(_FPR)

    @lazy
    def tpr(self) -> Array:
        """The true positive rate at each threshold."""
        return self._array(_TPR)

    @lazy
    def thresholds(self) -> Array:
        """In the units of the scores: down from +inf, or up from -inf for one score whose first class is positive."""
        return self._array(lambda _: self._thresholds(0))

    @property
    def auc(self) -> float:
        """The area under the curve."""
        return self._areas[0]

    @lazy
    def equal_error_rate(self) -> float:
        """The rate at which false positives and false negatives are equal, interpolated between points."""
        return self._value("equal_error_rate")

    def _height(self, rates: Rates) -> Array:
        return np.interp(BAND_POINTS, rates.fpr, rates.tpr)

    def plot(self, ax: "Axes | None" = None, label: str | None = None, **style: Any) -> "Axes":
        """Draw on `ax`, or a new figure; return the axes. `label` names the curve; `style` goes to ``Axes.plot``."""
        return self._panel(ax, label, style).roc(*self._thinned(_FPR, _TPR), self.auc)

    def _columns(self) -> dict[str, Array]:
        return {"threshold": self.thresholds, "fpr": self.fpr, "tpr": self.tpr}

    def __repr__(self) -> str:
        return self._described(auc=self.auc, equal_error_rate=self.equal_error_rate)


class PrCurve(_Curve):
    """One point for each distinct score, from the most positive on. `pr_curve` gives it."""

    @lazy
    def precision(self) -> Array:
        """The precision at each threshold."""
        return self._array(_PRECISION, 1)

    @lazy
    def recall(self) -> Array:
        """The recall at each threshold."""
        return self._array(_TPR, 1)

    @lazy
    def thresholds(self) -> Array:
        """In the units of the scores: falling, or rising for one score whose first class is positive."""
        return self._array(lambda _: self._thresholds(1))

    @property
    def average_precision(self) -> float:
        """The sum of each step in recall times the precision there."""
        return self._areas[1]

    @lazy
    def break_even(self) -> float:
        """The precision where it equals the recall."""
        return self._value("break_even")

    def _height(self, rates: Rates) -> Array:
        return height_from(rates.tpr, rates.precision)

    def plot(self, ax: "Axes | None" = None, label: str | None = None, **style: Any) -> "Axes":
        """Draw on `ax`, or a new figure; return the axes. `label` names the curve; `style` goes to ``Axes.plot``."""
        line = self._thinned(_TPR, _PRECISION, 1)
        return self._panel(ax, label, style).precision_recall(*line, self.average_precision, self.break_even)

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
        return self._with_rates(lambda _: ranking.lower_envelope(ranking.Curves.one(self._backend, self._points)))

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

    def _height(self, rates: Rates) -> Array:
        return (np.outer(1 - rates.tpr, BAND_POINTS) + np.outer(rates.fpr, 1 - BAND_POINTS)).min(axis=0)

    def plot(self, ax: "Axes | None" = None, label: str | None = None, lines: bool = False, **style: Any) -> "Axes":
        """Draw on `ax`, or on a new figure; return the axes. `lines` adds each ROC point's line."""
        points = self._thinned(_FPR, _TPR) if lines else None
        return self._panel(ax, label, style).cost(*self._envelope, points)

    def _columns(self) -> dict[str, Array]:
        return {"probability_cost": self.probability_cost, "normalized_cost": self.normalized_cost}

    def __repr__(self) -> str:
        return self._described(expected_cost=self.expected_cost)


@dataclass(frozen=True, eq=False, repr=False)
class DecisionCurve(_OneSided):
    """The net benefit of acting on the rows whose probability reaches each threshold. `decision_curve` gives it."""

    _cuts: Array = field(default_factory=lambda: np.arange(1, 100) / 100)

    @lazy
    def _places(self) -> Array:
        """The last point whose probability reaches each threshold."""

        def places(_: Rates) -> Array:
            backend, keys, cuts = self._backend, self._points.thresholds[1:], self._cuts
            if self._sides.kind == "logits":
                cuts = np.log(cuts / (1 - cuts))
            else:
                keys = self._sides.probabilities(backend.xp, keys)
            return backend.get(backend.xp.searchsorted(-keys, backend.put(-cuts), side="right"))

        return self._with_rates(places)

    def _benefit(self, rates: Rates, places: Array) -> Array:
        return (rates.tp[places] - rates.skewed(rates.fp[places]) * (self._cuts / (1 - self._cuts))) / rates.total

    @lazy
    def _benefits(self) -> tuple[Array, Array]:
        """Of the scores, and of acting on every row."""
        places, own = np.append(self._places, self._points.thresholds.shape[0] - 1), np.arange(len(self._cuts))

        def benefits(_: Rates) -> tuple[Array, Array]:
            rates = Rates.of(self._taken(places)[0], self._prior)
            return self._benefit(rates, own), self._benefit(rates, -1)

        return self._with_rates(benefits)

    @lazy
    def thresholds(self) -> Array:
        """Probabilities of the positive class."""
        return self._origin.export(self._cuts.copy())

    @lazy
    def net_benefit(self) -> Array:
        """TP / n - FP / n * t / (1 - t), at each threshold t."""
        return self._origin.export(self._benefits[0].copy())

    @lazy
    def treat_all(self) -> Array:
        """The net benefit of acting on every row. That of acting on none is 0."""
        return self._origin.export(self._benefits[1].copy())

    @lazy
    def band(self) -> Band | None:
        """With ``confidence_level=``: the thresholds as `x`, and the `low` and `high` end of each net benefit."""
        inner, own = np.unique(self._places, return_inverse=True)
        places = np.concatenate([[0], inner, [self._points.thresholds.shape[0] - 1]])  # only inner points can move
        return self._band(self._cuts, lambda rates: self._benefit(rates, own + 1), places, (-math.inf, 1))

    def plot(self, ax: "Axes | None" = None, label: str | None = None, **style: Any) -> "Axes":
        """Draw on `ax`, or a new figure; return the axes. `label` names the curve; `style` goes to ``Axes.plot``."""
        return self._panel(ax, label, style).net_benefit(self._cuts, *self._benefits)

    def _columns(self) -> dict[str, Array]:
        columns = {"threshold": self.thresholds, "net_benefit": self.net_benefit, "treat_all": self.treat_all}
        return columns if self.band is None else columns | {"low": self.band.low, "high": self.band.high}

    def __repr__(self) -> str:
        return f"DecisionCurve({len(self._cuts)} thresholds, positive={self.positive!r})"


CURVES: dict[str, type[Counted]] = {"roc_curve": RocCurve, "pr_curve": PrCurve, "cost_curve": CostCurve}
"""Those that any score gives."""
ONE_AGAINST_THE_REST = CURVES | {"decision_curve": DecisionCurve}
