"""From the rows that a scan wrote out to ranking metrics and curves."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import _ranking as ranking
from .._backend import HOST, Array, Backend, Origin, lazy, to_numpy
from .._inputs import Batch, Form, Problem, brief
from .._metrics import require_readable, split_average
from .._ranking import Areas, Curves, Matrix, Points, Scored, from_levels, matrix_of
from .._statistics.recalibration import FITTED, Recalibration
from .bins import Confidences
from .counted import ONE_CLASS, Sides
from .curves import ONE_AGAINST_THE_REST
from .risk import RiskCurve

AREAS = ("roc_auc", "average_precision")
AVERAGED_AREAS = tuple(f"{area}_{average}" for area in AREAS for average in ("macro", "micro", "weighted"))
OF_CURVES = ("break_even", "expected_cost", "equal_error_rate")
RISK, QUANTILES = "risk_curve", "quantile_calibration"
BY_CONFIDENCE = ("aurc", RISK, QUANTILES)
RANKED_VIEWS = (*ONE_AGAINST_THE_REST, RISK, QUANTILES)
BY_COLUMN = (*AREAS, *AVERAGED_AREAS, *OF_CURVES, "aurc")
"""The metrics that `Rankings.values` finds for all groups and classes at once."""
RANKED = (*BY_COLUMN, *FITTED, *RANKED_VIEWS)


class Columns(NamedTuple):
    """A metric's values. The last axis has one binary value, or one for each of `titles`; any before it, the groups."""

    values: Array
    titles: Sequence[Any] | None = None
    weights: Array = None
    """Those of a weighted average, like `values`."""

    def of_group(self, group: int) -> "Columns":
        return Columns(self.values[group], self.titles, None if self.weights is None else self.weights[group])

    def mean(self, average_over: tuple[int, ...] | None = None) -> Array:
        """Over the columns that enter averages, and whose value is defined."""
        if self.values.shape[-1] == 1:
            return self.values[..., 0]
        defined = ~np.isnan(self.values)
        if average_over is not None:
            defined &= np.isin(np.arange(defined.shape[-1]), average_over)
        weights = defined if self.weights is None else np.where(defined, self.weights, 0)
        with np.errstate(all="ignore"):
            return (np.where(defined, self.values, 0) * weights).sum(axis=-1) / weights.sum(axis=-1)


@dataclass
class Extras:
    """What a report holds beyond its tally."""

    values: dict[str, float] = field(default_factory=dict)
    per_class: dict[str, Array] = field(default_factory=dict)
    curves: dict[str, Any] = field(default_factory=dict)
    confidences: list[Confidences] = field(default_factory=list)
    """For quantile calibration: one, or one for each multilabel label."""
    column: int | None = None
    """The class or label of the curves, and of the values that come from them, if the caller named it."""
    error_bounds: dict[str, float] = field(default_factory=dict)
    intervals: dict[str, Any] = field(default_factory=dict)
    per_class_intervals: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    clusters: Array | None = None
    """Of a group with intervals: the identifiers of the clusters that have rows in it."""
    average_over: tuple[int, ...] | None = None

    def chosen(self, values: Array) -> Array:
        """One binary value as it is; or one for each class, with NaN for those that enter no average."""
        if self.average_over is None or values.size == 1:
            return values
        return np.where(np.isin(np.arange(values.size), self.average_over), values, math.nan)

    def add(self, name: str, values: Array, titles: Sequence[Any] | None, weights: Array = None) -> None:
        """Take one group's `Columns`."""
        self.values[name] = float(Columns(values, titles, weights).mean(self.average_over))
        if titles is not None and weights is None:
            self.per_class[name] = values
        if math.isnan(self.values[name]):
            self.notes.append(f"{name} is undefined: {ONE_CLASS}")
        elif titles is not None and (undefined := np.isnan(values)).any():
            left = brief([titles[i] for i in np.flatnonzero(undefined)[:9]])
            self.notes.append(f"{name} leaves out {left}, for lack of positives or of negatives")


def mean_defined(values: Array, weights: Array = None) -> float:
    return float(Columns(values, None, weights).mean())


def group_rows(xp: Any, group: Array, n_groups: int) -> Iterator[Array]:
    """The indices of each group's rows, in order."""
    short = group.astype(np.min_scalar_type(n_groups))  # NumPy sorts short integers by radix
    order = xp.argsort(short, stable=True)
    bounds = to_numpy(short.take(order).searchsorted(xp.arange(n_groups + 1, dtype=short.dtype))).tolist()
    return (order[bounds[i] : bounds[i + 1]] for i in range(n_groups))


def _log_odds(xp: Any, keys: Array) -> Array:
    """From `softmax_keys`."""
    with np.errstate(all="ignore"):
        return xp.where(keys > 0, keys, keys - xp.log1p(-xp.exp(keys)))


class Rankings:
    """The binary problems in some rows. `levels`, a table and its dtype, stands for 16-bit scores.

    Where there are two classes, a `column` of None means the problem's positive class.
    """

    def __init__(
        self,
        problem: Problem,
        backend: Backend,
        origin: Origin,
        columns: dict[str, Array],
        batch: Batch | None,
        levels: tuple[Array, Any] | None = None,
    ) -> None:
        self.problem, self.backend, self.origin = problem, backend, origin
        self.columns, self.batch, self.levels = columns, batch, levels
        self._weighed: dict[int, Matrix] = {}
        self._confidences: dict[int, Scored] = {}
        self._curves: dict[tuple[str, int | None], tuple[Backend, Points]] = {}
        self.single = problem.form == Form.BINARY and not problem.multilabel
        self.titles = None if self.single else problem.shown
        self.prior = problem.prior if problem.form == Form.BINARY else None
        """The two-class prior of each problem; a prior over more classes goes into the weights."""

    @lazy
    def matrix(self) -> Matrix:
        if self.single:
            return self._as_matrix(self.scored(None), self.columns.get("group"), 1, self.prior_of(None))
        return matrix_of(self.problem, self.backend, self.columns, self.batch)

    def _as_matrix(self, scored: Scored, group: Array | None, width: int, prior: Array | None = None) -> Matrix:
        problem = Problem(Form.BINARY, self.problem.kind, 1, 2, width, prior=prior)
        return matrix_of(problem, self.backend, scored._asdict() | {"group": group}, None)

    def _under_prior(self, n_groups: int) -> Matrix:
        if n_groups not in self._weighed:
            self._weighed[n_groups] = ranking.under_prior(self.matrix, n_groups)
        return self._weighed[n_groups]

    def _is_first(self, column: int | None) -> bool:
        """Whether the positive class is the first of two, so that low scores speak for it."""
        return self.single and (self.problem.positive if column is None else column) == 0

    def scored(self, column: int | None, n_groups: int = 1) -> Scored:
        """One class against the rest, by a score that rises with it; for logits of many classes, its log odds."""
        if self.single:
            scored = Scored(self.columns["score"], self.columns["mark"], self.columns.get("mass"))
            return scored.turned() if self._is_first(column) else scored
        assert column is not None
        if self.matrix.cells:
            return self.matrix.column(column)
        score, mark, mass = self._under_prior(n_groups).column(column)
        if self.matrix.norms is not None:
            score = _log_odds(self.backend.native, score)
        return Scored(score, mark if self.problem.prior is None else mark * (mass > 0), mass)  # type: ignore[operator]

    def _located(self, column: int | None) -> tuple[Backend, Scored]:
        """One class against the rest, and where it lies: a table of levels is on the host."""
        if self.levels is None:
            return self.backend, self.scored(column)
        scored = from_levels(*self.levels)
        return HOST, scored.turned() if self._is_first(column) else scored

    @property
    def has_rows(self) -> bool:
        return bool((self.columns["mark"] if self.levels is None else self.levels[0]).any())

    def prior_of(self, column: int | None) -> Array | None:
        """The prior as (negative, positive)."""
        return self.prior[::-1].copy() if self.prior is not None and self._is_first(column) else self.prior

    def areas(self, column: int | None, n_groups: int, micro: bool, precision: bool) -> Areas:
        """By (group, problem). A `column` is named only where there are no groups."""
        if n_groups == 1 and (self.single or column is not None):
            areas = ranking.binary_areas(*self._located(column), self.prior_of(column), precision)
            return Areas(*np.array([*areas, 1.0])[:, None, None])
        return ranking.matrix_areas(self.matrix, n_groups, micro, precision)

    def _by_confidence(self, n_groups: int) -> Scored:
        """Every row, or multilabel cell, by the confidence in its top class. The wrong ones are the positives."""
        if n_groups in self._confidences:
            return self._confidences[n_groups]
        problem, columns, xp = self.problem, self.columns, self.backend.native
        mark, mass = columns["mark"], columns.get("mass")
        counts = mark != 0
        if problem.prior is not None:
            mass = self._under_prior(n_groups).mass
            assert mass is not None
            counts &= mass > 0
        if problem.form != Form.BINARY:
            predicted, norms = columns["predicted"], self.matrix.norms if problem.kind == "logits" else None
            confidence = columns["confidence"] if norms is None else _log_odds(xp, norms[1])
        elif problem.kind == "probabilities":
            score = self.backend.float64(columns["score"])
            predicted, confidence = score > 0.5, xp.maximum(score, 1 - score)
        else:
            predicted, confidence = columns["score"] > 0, xp.abs(columns["score"])
        self._confidences[n_groups] = Scored(confidence, counts * (np.int8(1) + (predicted != mark - 1)), mass)
        return self._confidences[n_groups]

    def ranks_by_confidence(self, view: str) -> bool:
        return view == RISK or (view == QUANTILES and self.problem.form != Form.BINARY)

    def columns_of(self, view: str, column: int | None) -> Sequence[int | None]:
        """The problems that a view's metrics average over, given the class or label that the caller named."""
        if view in (RISK, QUANTILES):
            return range(self.problem.n_labels) if self.problem.multilabel else [None]
        return [column] if self.single or column is not None else range(len(self.problem.titles))

    def rows_of(self, view: str, column: int | None, n_groups: int = 1) -> Scored:
        """The rows behind one of those problems."""
        if not self.ranks_by_confidence(view):
            return self.scored(column, n_groups)
        scored = self._by_confidence(n_groups)
        if self.problem.multilabel:
            return scored.take(self.backend.native.arange(column, scored.mark.size, self.problem.n_labels))
        return scored if view == RISK else scored.relabelled()

    def _curve(self, view: str, column: int | None) -> tuple[Backend, Points]:
        """The points of one of those problems in all rows, and where they lie."""
        by_confidence = self.ranks_by_confidence(view)
        if (key := (view if by_confidence else "", column)) not in self._curves:
            located = (self.backend, self.rows_of(view, column)) if by_confidence else self._located(column)
            self._curves[key] = ranking.ranked_points(*located)
        return self._curves[key]

    def _groups_of(self, column: int | None) -> Array:
        """The group of each row of one problem."""
        labels = self.problem.n_labels
        return self.backend.native.ascontiguousarray(self.columns["group"][(column or 0) % labels :: labels])

    def points(self, view: str, column: int | None, n_groups: int) -> Iterator[tuple[Any, ...]]:
        """For each group, the arguments that make a curve of one problem."""
        if n_groups == 1:
            each: Iterable[tuple[Backend, Points]] = [self._curve(view, column)]
        else:
            scored = self.rows_of(view, column, n_groups)
            rows = group_rows(self.backend.native, self._groups_of(column), n_groups)
            each = (ranking.ranked_points(self.backend, scored.take(own)) for own in rows)
        prior, sides = None, Sides(self.problem.kind)
        if not self.ranks_by_confidence(view):
            prior, sides = self.prior_of(column), Sides.of(self.problem, column)
        return ((backend, self.origin, points, prior, sides) for backend, points in each)

    def of_curves(
        self, function: Callable[[Curves], Array], view: str, column: int | None, n_groups: int = 1, micro: bool = False
    ) -> Array:
        """A function from curves to (value, curve), by (value, group, problem) for the problems of `columns_of`."""
        columns = self.columns_of(view, column)
        if len(columns) == 1 and n_groups == 1:
            return function(Curves.one(*self._curve(view, columns[0])))[..., None]
        if view == RISK:
            matrix = self._as_matrix(self._by_confidence(n_groups), self.columns.get("group"), len(columns))
        elif len(columns) == 1:
            matrix = self._as_matrix(self.scored(columns[0], n_groups), self._groups_of(column), 1)
        else:
            matrix = self.matrix
        return ranking.over_curves(function, matrix, n_groups, micro, view == RISK)

    def values(self, names: Sequence[str], column: int | None, n_groups: int) -> dict[str, Columns]:
        """Those of the named metrics that are in `BY_COLUMN`, for all rows or for each of several groups."""
        found = {}
        for micro in (False, True):
            if own := [name for name in names if name.startswith(AREAS) and name.endswith("_micro") == micro]:
                areas = self.areas(None, n_groups, micro, any([name.startswith("average_precision") for name in own]))
                for name, (area, average) in zip(own, map(split_average, own), strict=True):
                    weights = areas.positives if average == "weighted" else None
                    found[name] = Columns(getattr(areas, area), None if micro else self.titles, weights)
        if own := [name for name in OF_CURVES if name in names]:
            function = partial(ranking.curve_values, names=own, prior=self.prior_of(column))
            for name, values in zip(own, self.of_curves(function, "roc_curve", column, n_groups), strict=True):
                found[name] = Columns(values, self.titles if column is None else None)
        if "aurc" in names:
            (values,) = self.of_curves(partial(ranking.curve_values, names=["aurc"]), RISK, column, n_groups)
            found["aurc"] = Columns(values, self.titles if self.problem.multilabel else None)
        return found

    def _fill_fitted(self, extras: list[Extras], name: str) -> None:
        backend, scored = self._located(1)
        fit, group = partial(Recalibration, name, self.problem, backend), self.columns.get("group")
        if len(extras) == 1:
            fits: Iterable[Recalibration] = [fit(scored)]
        elif scored.mark.size < backend.sizes.fitted_alone_from * len(extras):
            fits = [fit(scored, group, len(extras))]
        else:
            fits = (fit(scored.take(rows)) for rows in group_rows(backend.native, group, len(extras)))
        found = (pair for own in fits for pair in zip(own.values, own.undefined, strict=True))
        for extra, (value, why_not) in zip(extras, found, strict=True):
            extra.values[name] = value
            if why_not:
                extra.notes.append(f"{name} is undefined: {why_not}")

    def fill(self, extras: list[Extras], names: Sequence[str], column: int | None, bins: int) -> None:
        """Add the named metrics and curves for all rows, given one `Extras`, or for each group."""
        n_groups = len(extras)
        for name, found in self.values(names, column, n_groups).items():
            for group, extra in enumerate(extras):
                extra.add(name, *found.of_group(group))
        for name in [name for name in names if name in FITTED]:
            self._fill_fitted(extras, name)
        if views := [name for name in ONE_AGAINST_THE_REST if name in names]:
            for extra, points in zip(extras, self.points("roc_curve", column, n_groups), strict=True):
                extra.curves |= {name: ONE_AGAINST_THE_REST[name].of(*points) for name in views}
        if RISK in names:
            own = column if self.problem.multilabel else None
            for extra, points in zip(extras, self.points(RISK, own, n_groups), strict=True):
                extra.curves[RISK] = RiskCurve.of(*points)
        if QUANTILES in names:
            for own in self.columns_of(QUANTILES, column):
                for extra, points in zip(extras, self.points(QUANTILES, own, n_groups), strict=True):
                    extra.confidences.append(Confidences.of(*points, _bins=bins))


def check_ranked(names: Sequence[str], problem: Problem, column: int | None) -> None:
    """Refuse what these scores cannot rank, a curve whose class is not named, and a class that nothing is for."""
    for name in names:
        require_readable(name, "probabilities" if name in (QUANTILES, "decision_curve") else "ranks", problem)
        if name in FITTED:
            require_readable(name, "probabilities", problem)
            if problem.multilabel or not problem.binary:
                raise ValueError(
                    f"{name} is for two classes; pass one class's probabilities, and whether each row is of it"
                )
        if name.endswith("_micro") and (problem.average_over or (problem.multilabel and problem.prior is not None)):
            raise ValueError(
                f"{name} ranks all scores as one problem, so it takes no average_over, nor a multilabel prior"
            )
        if name in ("aurc", RISK):
            require_readable(name, "scores", problem)
            if problem.threshold is not None:
                raise ValueError(f"{name} judges each row's top class, so it takes no threshold=; ask for it apart")
    of_one = [name for name in names if name in ONE_AGAINST_THE_REST or (name == RISK and problem.multilabel)]
    if of_one and column is None and (problem.multilabel or not problem.binary):
        raise ValueError(f"{of_one[0]} is for one class against the rest; name it with positive=")
    if column is not None and not (problem.has_positive or of_one or set(names) & set(OF_CURVES)):
        among = "among several labels" if problem.multilabel else f"among {problem.n_classes} classes"
        raise ValueError(
            f"{among}, positive= chooses the one for the curves, {', '.join(OF_CURVES)}, and none of these "
            "is in metrics=. Other metrics are averages; leave positive= out, and read its value in per_class"
        )


def fill_binned(extras: list[Extras], names: Sequence[str], grid: Array, problem: Problem) -> None:
    """Add the binned metrics from host histograms, one for each `Extras`."""
    prior = problem.prior
    if problem.positive == 0:  # the cells run the other way, and the classes change places
        grid, prior = grid[..., ::-1, ::-1], None if prior is None else prior[::-1]
    with np.errstate(all="ignore"):
        estimates, bounds = ranking.grid_areas(grid, prior)
    titles = problem.shown if problem.multilabel or not problem.binary else None
    for name in AREAS:
        if (binned := f"binned_{name}") in names:
            for extra, values, bound in zip(extras, getattr(estimates, name), getattr(bounds, name), strict=False):
                extra.add(binned, values, titles)
                extra.error_bounds[binned] = float(Columns(bound).mean(problem.average_over))


def no_rows() -> ValueError:
    return ValueError("there are no rows to evaluate: none was given, or every one is ignored or has weight 0")
