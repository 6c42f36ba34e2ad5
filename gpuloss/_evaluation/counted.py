"""What all curves share: counts at each threshold, a band, and the choice of one point with its intervals."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, TypeVar

import numpy as np

from .._backend import HOST, Array, Backend, Origin, lazy
from .._drawing.results import Pointwise
from .._inputs import Form, Problem, check_cost, check_prior
from .._ranking import Curves, Points, curve_values, skew_of
from .._statistics import Interval
from .._statistics.thresholds import Resampler
from .goals import Goal, Rates

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .._drawing.curves import Panel

T = TypeVar("T")
Formula = Callable[[Rates], Array]
ONE_CLASS = "the labels are all one class"
RESAMPLED_POINTS = 256
"""Replicates of a long curve have this many points for either class, and for either side of a chosen point."""
BAND_POINTS = np.linspace(0, 1, 201)


class Sides(NamedTuple):
    """The two sides of a curve, and how the keys that ranked its rows become the caller's scores again."""

    kind: str | None = None
    name: Any = 1
    """Of the positive class or label."""
    names: Sequence[Any] | None = None
    """Two named classes, in the caller's order."""
    positive: int = 1
    """The positive one's place in that order."""
    units: Literal["same", "negated", "complement"] = "same"

    @classmethod
    def of(cls, problem: Problem, column: int | None) -> "Sides":
        sides = cls(problem.kind, problem.shown[problem.positive if column is None else column])
        if not problem.has_positive:
            return sides
        sides = sides._replace(names=problem.names, positive=problem.positive)
        if problem.positive == 0 and problem.columns == 1:
            return sides._replace(units="negated")
        if problem.positive == 0 and problem.kind == "probabilities":
            return sides._replace(units="complement")
        return sides

    def thresholds(self, keys: Array) -> Array:
        if self.units == "same":
            return keys
        return 0.0 - keys if self.units == "negated" else 1 + keys

    def probabilities(self, xp: Any, keys: Array) -> Array:
        """Those of the positive side."""
        if self.kind == "logits":
            return 1 / (1 + xp.exp(-keys))
        return keys if self.units == "same" else 1 + keys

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


class Band(NamedTuple):
    """At each `x`, the ends of a confidence interval for the curve's height. All three are NumPy arrays."""

    x: Array
    low: Array
    high: Array


def _chosen(merit: Array, last: bool) -> Array:
    """For each row, as a column: the first of its best points, or the last. The first point if none is allowed."""
    if not last:
        return merit.argmax(axis=1)[:, None]
    return np.where(merit.max(axis=1) > -math.inf, merit.shape[1] - 1 - merit[:, ::-1].argmax(axis=1), 0)[:, None]


def _mean(drawn: Array) -> Array:
    """Over the replicates in which each value is defined; 0 if there are none."""
    defined = np.isfinite(drawn)
    return np.where(defined, drawn, 0).sum(axis=0) / np.maximum(defined.sum(axis=0), 1)


@dataclass(frozen=True, eq=False, repr=False)
class Counted(Pointwise):
    _backend: Backend
    _origin: Origin
    _points: Points
    _positives: float
    _negatives: float
    _prior: Array | None
    _sides: Sides
    _resampler: Resampler | None = None

    @classmethod
    def of(
        cls, backend: Backend, origin: Origin, points: Points, prior: Array | None, sides: Sides, **more: Any
    ) -> Self:
        positives, negatives = backend.get(points.counts[:, -1]).tolist()
        prior = prior if positives and negatives else None  # a class that has no weight drops out
        return cls(backend, origin, points, positives, negatives, prior, sides, **more)

    def __getstate__(self) -> dict[str, Any]:
        return vars(replace(self, _backend=HOST, _points=Points(*map(self._backend.get, self._points))))

    def _described(self, **values: float) -> str:
        fields = [f"{name}={value:.4f}" for name, value in values.items()]
        if self._sides.name != 1:
            fields.append(f"positive={self._sides.name!r}")
        return f"{type(self).__name__}({', '.join(fields)})"

    def _thresholds(self, start: int) -> Array:
        """A copy of the thresholds from one point on, in the caller's units."""
        keys = self._points.thresholds[start:]
        return self._backend.xp.asarray(self._sides.thresholds(keys), copy=True)

    @property
    def _skew(self) -> float:
        return float(skew_of(self._prior, self._positives, self._negatives))

    @property
    def _defined(self) -> bool:
        return bool(self._positives and self._negatives and not math.isnan(self._skew))

    def _with_rates(self, formula: Callable[[Rates], T], start: int = 0) -> T:
        """A formula of the points from `start` on."""
        counts, skew = self._points.counts, None if self._prior is None else self._skew
        with self._backend.scope(self._origin), np.errstate(all="ignore"):
            return formula(Rates(counts[0, start:], counts[1, start:], self._positives, self._negatives, skew))

    def _value(self, name: str) -> float:
        with self._backend.scope(self._origin):
            return float(curve_values(Curves.one(self._backend, self._points), [name], self._prior).item())

    def _array(self, formula: Formula, start: int = 0) -> Array:
        return self._with_rates(lambda r: self._origin.export(self._backend.lower(formula(r))), start)

    def _thinned(self, x: Formula, y: Formula, start: int = 0) -> tuple[Array, Array]:
        from .._drawing.plots import thin

        return self._with_rates(lambda r: thin(self._backend.get(x(r)), self._backend.get(y(r))), start)

    def _taken(self, places: Array) -> tuple[Array, Array]:
        """The counts and the keys of some points, on the host."""
        backend, places = self._backend, self._backend.put(places)
        counts, keys = (backend.get(backend.xp.take(array, places, axis=-1)) for array in self._points)
        return counts, keys

    def _best(self, goal: Goal, rates: Rates) -> int:
        """The first of the points that meet a goal best."""
        xp, keys = self._backend.xp, self._points.thresholds
        merit = goal.merit(xp, rates)
        # No rule reaches a point that shares its threshold with the next.
        if self._sides.units == "complement":
            thresholds = self._sides.thresholds(keys)
            merit[:-1] = xp.where(thresholds[:-1] == thresholds[1:], -math.inf, merit[:-1])
        elif float(keys[1]) == math.inf:
            merit[0] = -math.inf
        at = int(xp.argmax(merit))
        if float(merit[at]) == -math.inf:
            raise ValueError(f"no threshold meets {goal.wording}")
        return at

    def _point(self, goal: Goal, formulas: Mapping[str, Formula]) -> dict[str, Any]:
        """The best point's "threshold", the value of each formula there, and their "intervals"."""

        def values(rates: Rates) -> dict[str, Any]:
            at = self._best(goal, rates)
            own = Rates(np.float64(float(rates.tp[at])), np.float64(float(rates.fp[at])), *rates[2:])
            found = {"threshold": self._sides.thresholds(float(self._points.thresholds[at]))}
            found |= {name: float(formula(own)) for name, formula in formulas.items()}
            return found | {"intervals": self._intervals(goal, at, formulas, found) if self._resampler else {}}

        return self._with_rates(values)

    def _resampled_places(self, around: int | None = None) -> Array:
        """The points that replicates have: closest at the curve's ends, and on either side of the point `around`."""
        backend, counts = self._backend, self._points.counts
        last = counts.shape[1] - 1
        if last <= 2 * RESAMPLED_POINTS:
            return np.arange(last + 1)
        shares, places = np.sin(np.linspace(0, math.pi / 2, RESAMPLED_POINTS)) ** 2, [np.array([0, last])]
        for side, total in enumerate((self._positives, self._negatives)):
            places.append(backend.get(backend.xp.searchsorted(counts[side, :], backend.put(shares * total))))
        if around is not None:
            steps = np.append(0, np.geomspace(1, last, RESAMPLED_POINTS).astype(np.int64))
            places += [around - steps, around + steps]
        return np.unique(np.clip(np.concatenate(places), 0, last))

    def _moved(self, resampler: Resampler, counts: Array) -> Array:
        """The curves (side, curve, point) to which rows that the sample lacks could move this one."""
        return resampler.with_rates_moved(counts)

    def _intervals(
        self, goal: Goal, at: int, formulas: Mapping[str, Formula], estimates: Mapping[str, float]
    ) -> dict[str, Interval]:
        """Each holds the value of the chosen threshold on new rows, and that of the truly best threshold.

        Every replicate chooses again. How much better its choice looks there than on the sample is the optimism.
        """
        assert self._resampler is not None
        resampler, places = self._resampler, self._resampled_places(at)
        counts, keys = self._taken(places)
        here, prior = int(np.searchsorted(places, at)), self._prior

        def values(rates: Rates) -> Array:
            return np.stack([formula(rates)[:, 0] for formula in formulas.values()], axis=1)

        def outcomes(curves: Array, last: bool = False) -> Array:
            """For each curve: its choice; and the values at this point, at its choice, and the sample's there."""
            rates = Rates.of(curves, prior)
            chosen = _chosen(goal.merit(np, rates), last)
            fixed = rates._replace(tp=rates.tp[:, [here]], fp=rates.fp[:, [here]])
            own = rates._replace(tp=np.take_along_axis(rates.tp, chosen, 1), fp=np.take_along_axis(rates.fp, chosen, 1))
            actual = Rates.of(counts, prior)._replace(tp=counts[0, chosen], fp=counts[1, chosen])
            return np.stack(np.broadcast_arrays(chosen, values(fixed), values(own), values(actual)), axis=1)

        drawn, curves = resampler.replicates(keys, outcomes), self._moved(resampler, counts)
        moved = np.concatenate([outcomes(curves), outcomes(curves, last=True)])  # more rows would part equal points
        optimism = _mean(drawn[:, 2] - drawn[:, 3])
        on_new_rows = resampler.ends(drawn[:, 1], moved[:, 1], optimism)
        of_the_best = resampler.ends(drawn[:, 2], np.concatenate([moved[:, 2], moved[:, 3]]))
        lows, highs = np.minimum(on_new_rows[0], of_the_best[0]), np.maximum(on_new_rows[1], of_the_best[1])
        limits = {"value": goal.limits, "lift": (0, math.inf)}
        ends = {"threshold": self._threshold_ends(places, *resampler.ends(drawn[:, 0, :1], moved[:, 0, :1]))}
        for name, low, high in zip(formulas, lows, highs, strict=True):
            ends[name] = np.clip([low, high], *limits.get(name, (0, 1)))
        found = {name: resampler.interval(estimates[name], *own) for name, own in ends.items()}
        return {name: replace(own, low=float(own.low), high=float(own.high)) for name, own in found.items()}

    def _threshold_ends(self, places: Array, first: Array, last: Array) -> Array:
        """From fractional indices into `places`. A point stands for every threshold down to the next score."""
        if math.isnan(first[0]):
            return np.full(2, math.nan)
        ends = np.minimum(places[[math.floor(first[0]), math.ceil(last[0])]] + [0, 1], places[-1])
        return np.sort(self._sides.thresholds(self._taken(ends)[1]))

    def _band(self, x: Array, height: Formula, places: Array = None, limits: Any = (0, 1)) -> Band | None:
        """`height` gives one curve's at each `x`, from its rates at `places`."""
        if (resampler := self._resampler) is None:
            return None
        if not self._defined:
            return Band(x.copy(), x + math.nan, x + math.nan)

        def heights(curves: Array) -> Array:
            return np.array([height(Rates.of(own, self._prior)) for own in curves.swapaxes(0, 1)])

        def band(_: Rates) -> Band:
            counts, keys = self._taken(self._resampled_places() if places is None else places)
            (estimate,), drawn = heights(counts[:, None]), resampler.replicates(keys, heights)
            bias = _mean(drawn - estimate)
            ends = resampler.ends(drawn - bias, heights(self._moved(resampler, counts)), bias)
            found = resampler.interval(estimate, *ends)
            return Band(x.copy(), np.clip(found.low, *limits), np.clip(found.high, *limits))

        return self._with_rates(band)

    @lazy
    def band(self) -> Band | None:
        """With ``confidence_level=``: `x`, and at each the `low` and `high` end for the curve's height."""
        return self._band(BAND_POINTS, self._height)

    def _height(self, rates: Rates) -> Array:
        """The curve's height at `BAND_POINTS`, from host rates."""
        raise NotImplementedError

    def _panel(self, ax: "Axes | None", label: str | None, style: dict[str, Any]) -> "Panel":
        from .._drawing.curves import Panel

        return Panel(ax, label, getattr(self, "positive", None), style, self.band)


def height_from(x: Array, y: Array) -> Array:
    """At each of `BAND_POINTS`, the `y` of the first point whose rising `x` is positive and reaches it."""
    return y[np.minimum(np.searchsorted(x, np.maximum(BAND_POINTS - 1e-12, 1e-300)), len(x) - 1)]
