"""From the rows that a scan wrote out to ranking metrics and curves."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .. import _ranking as ranking
from .._backend import HOST, Array, Backend, Origin, lazy, to_numpy
from .._inputs import Batch, Form, Problem, brief
from .._metrics import require_readable, split_average
from .._ranking import Areas, Matrix, Scored, from_levels, matrix_of
from .._statistics.recalibration import FITTED, Recalibration
from .bins import Confidences
from .counted import ONE_CLASS, Sides
from .curves import ONE_AGAINST_THE_REST
from .risk import RiskCurve

AREAS = ("roc_auc", "average_precision")
AVERAGED_AREAS = tuple(f"{area}_{average}" for area in AREAS for average in ("macro", "micro", "weighted"))
OF_CURVES = {"break_even": "pr_curve", "expected_cost": "cost_curve", "equal_error_rate": "roc_curve"}
RISK, QUANTILES = "risk_curve", "quantile_calibration"
BY_CONFIDENCE = ("aurc", RISK, QUANTILES)
RANKED_VIEWS = (*ONE_AGAINST_THE_REST, RISK, QUANTILES)
RANKED = (*AREAS, *AVERAGED_AREAS, *FITTED, *OF_CURVES, "aurc", *RANKED_VIEWS)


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
        """Take one binary value, or one for each of `titles`, whose mean is over those that are defined."""
        undefined = np.isnan(values)
        self.values[name] = mean_defined(self.chosen(values), weights)
        if titles is not None and weights is None:
            self.per_class[name] = values
        if math.isnan(self.values[name]):
            self.notes.append(f"{name} is undefined: {ONE_CLASS}")
        elif titles is not None and undefined.any():
            left = brief([titles[i] for i in np.flatnonzero(undefined)[:9]])
            self.notes.append(f"{name} leaves out {left}, for lack of positives or of negatives")


def mean_defined(values: Array, weights: Array = None) -> float:
    defined = ~np.isnan(values)
    if not defined.any():
        return float("nan")
    return float(np.average(values[defined], weights=None if weights is None else weights[defined]))


def group_rows(xp: Any, group: Array, n_groups: int) -> Iterator[Array]:
    """The indices of each group's rows, in order."""
    order = xp.argsort(group, stable=True)
    bounds = to_numpy(xp.searchsorted(group[order], xp.arange(n_groups + 1, dtype=group.dtype))).tolist()
    return (order[bounds[i] : bounds[i + 1]] for i in range(n_groups))


def _turned(backend: Backend, scored: Scored) -> Scored:
    """The same rows with the other class as the positive one. Negation, unlike 1 - p, makes no ties."""
    return Scored(-backend.float64(scored.score), (3 - scored.mark) % 3, scored.mass)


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
        self.single = problem.form == Form.BINARY and not problem.multilabel
        self.titles = None if self.single else problem.shown
        self.prior = problem.prior if problem.form == Form.BINARY else None
        """The two-class prior of each problem; a prior over more classes goes into the weights."""

    @lazy
    def matrix(self) -> Matrix:
        problem, columns = self.problem, self.columns
        if self._is_first(None):
            score, mark, _ = self.scored(None)
            problem, columns = replace(problem, prior=self.prior_of(None)), columns | {"score": score, "mark": mark}
        return matrix_of(problem, self.backend, columns, self.batch)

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
            return _turned(self.backend, scored) if self._is_first(column) else scored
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
        scored = Scored(*from_levels(*self.levels))
        return HOST, _turned(HOST, scored) if self._is_first(column) else scored

    @property
    def has_rows(self) -> bool:
        return bool((self.columns["mark"] if self.levels is None else self.levels[0]).any())

    def prior_of(self, column: int | None) -> Array | None:
        """The prior as (negative, positive)."""
        return self.prior[::-1].copy() if self.prior is not None and self._is_first(column) else self.prior

    def binary_areas(self, column: int | None = None, precision: bool = True) -> tuple[float, float]:
        backend, scored = self._located(column)
        areas = ranking.binary_areas(backend, scored, self.prior_of(column), precision)
        if math.isnan(areas[0]) and not self.has_rows:
            raise no_rows()
        return areas

    def areas(self, n_groups: int = 1, micro: bool = False, precision: bool = True) -> Areas:
        if self.single and n_groups == 1:
            return Areas(*np.reshape([*self.binary_areas(None, precision), 1.0], (3, 1, 1)))
        return ranking.matrix_areas(self.matrix, n_groups, micro, precision)

    def _by_confidence(self, n_groups: int) -> Scored:
        """Every row, or multilabel cell, by the confidence in its top class. The wrong ones are the positives."""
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
        return Scored(confidence, counts * (np.int8(1) + (predicted != mark - 1)), mass)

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
        if n_groups not in self._confidences:
            self._confidences[n_groups] = self._by_confidence(n_groups)
        scored = self._confidences[n_groups]
        if self.problem.multilabel:
            return scored.take(self.backend.native.arange(column, scored.mark.size, self.problem.n_labels))
        return scored if view == RISK else scored._replace(mark=(3 - scored.mark) % 3)

    def points(self, view: str, column: int | None, n_groups: int = 1) -> Iterator[tuple[Any, ...]]:
        """For each group, the arguments that make a curve of one problem."""
        if self.levels is not None:
            each: Iterable[tuple[Backend, Scored]] = [self._located(column)]
        elif n_groups == 1:
            each = [(self.backend, self.rows_of(view, column))]
        else:
            scored = self.rows_of(view, column, n_groups)
            group = self.columns["group"].reshape(-1, self.problem.n_labels)
            rows = group_rows(self.backend.native, group[:, column if self.problem.multilabel else 0], n_groups)
            each = ((self.backend, scored.take(own)) for own in rows)
        prior, sides = None, Sides(self.problem.kind)
        if not self.ranks_by_confidence(view):
            prior, sides = self.prior_of(column), Sides.of(self.problem, column)
        for located in each:
            backend, points = ranking.ranked_points(*located)
            yield backend, self.origin, points, prior, sides

    def partial_aucs(self, column: int | None, max_fpr: float, micro: bool) -> tuple[Array, Array]:
        """The standardised partial AUC of each problem, and the weight of its positives."""
        columns, xp = self.columns_of("roc_curve", column), self.backend.native
        each: Iterable[tuple[Backend, Scored]] = map(self._located, columns)
        if micro and len(columns) > 1:
            each = [(self.backend, Scored.joined(xp, map(self.scored, columns)))]
        found = []
        for located in each:
            backend, (counts, _) = ranking.ranked_points(*located)
            area = ranking.partial_auc(backend, counts[0, :], counts[1, :], max_fpr)
            found.append((area if self.prior is None or self.prior.all() else math.nan, float(counts[0, -1])))
        areas, positives = np.transpose(found)
        return areas, positives

    def _fill_areas(self, extras: list[Extras], names: Sequence[str], micro: bool) -> None:
        if not names:
            return
        found = self.areas(len(extras), micro, precision=any([name.startswith("average_precision") for name in names]))
        for name in names:
            area, average = split_average(name)
            for extra, values, positives in zip(extras, getattr(found, area), found.positives, strict=True):
                extra.add(name, values, None if micro else self.titles, positives if average == "weighted" else None)

    def _fill_fitted(self, extras: list[Extras], name: str) -> None:
        backend, scored = self._located(1)
        each: Iterable[Scored] = [scored]
        if len(extras) > 1:
            each = map(scored.take, group_rows(backend.native, self.columns["group"], len(extras)))
        for extra, own in zip(extras, each, strict=True):
            fit = Recalibration(name, self.problem, backend, own)
            extra.values[name] = fit.value
            if fit.undefined:
                extra.notes.append(f"{name} is undefined: {fit.undefined}")

    def _fill_curves(self, extras: list[Extras], names: Sequence[str], column: int | None) -> None:
        derived = [name for name in OF_CURVES if name in names]
        views = [name for name in ONE_AGAINST_THE_REST if name in names]
        if not (derived or views):
            return
        columns = self.columns_of("roc_curve", column)
        needed = {*views, *[OF_CURVES[name] for name in derived]}
        table = np.empty((len(derived), len(extras), len(columns)))
        for j, own in enumerate(columns):
            for i, found in enumerate(self.points("roc_curve", own, len(extras))):
                curves = {name: ONE_AGAINST_THE_REST[name].of(*found) for name in needed}
                extras[i].curves |= {name: curves[name] for name in views}
                extras[i].column = column
                table[:, i, j] = [getattr(curves[OF_CURVES[name]], name) for name in derived]
        for name, by_group in zip(derived, table, strict=True):
            for extra, values in zip(extras, by_group, strict=True):
                extra.add(name, values, self.titles if column is None else None)

    def _fill_risk(self, extras: list[Extras], names: Sequence[str], column: int | None) -> None:
        multilabel = self.problem.multilabel
        columns = self.columns_of(RISK, column) if "aurc" in names or not multilabel else [column]
        table = np.empty((len(extras), len(columns)))
        for j, own in enumerate(columns):
            for i, found in enumerate(self.points(RISK, own, len(extras))):
                curve = RiskCurve.of(*found)
                table[i, j] = curve.aurc if "aurc" in names else math.nan
                if RISK in names and own in (column, None):
                    extras[i].curves[RISK] = curve
        if "aurc" in names:
            for extra, values in zip(extras, table, strict=True):
                extra.add("aurc", values, self.titles if multilabel else None)

    def fill(self, extras: list[Extras], names: Sequence[str], column: int | None, bins: int) -> None:
        """Add the named metrics and curves for all rows, given one `Extras`, or for each group."""
        areas = [name for name in names if name in AREAS or name in AVERAGED_AREAS]
        self._fill_areas(extras, [name for name in areas if not name.endswith("_micro")], micro=False)
        self._fill_areas(extras, [name for name in areas if name.endswith("_micro")], micro=True)
        for name in [name for name in names if name in FITTED]:
            self._fill_fitted(extras, name)
        self._fill_curves(extras, names, column)
        if "aurc" in names or RISK in names:
            self._fill_risk(extras, names, column)
        if QUANTILES in names:
            for own in self.columns_of(QUANTILES, column):
                for extra, points in zip(extras, self.points(QUANTILES, own, len(extras)), strict=True):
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
                extra.error_bounds[binned] = mean_defined(extra.chosen(bound))


def no_rows() -> ValueError:
    return ValueError("there are no rows to evaluate: none was given, or every one is ignored or has weight 0")
