"""From the rows that a scan wrote out to ranking metrics and curves."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .. import _ranking as ranking
from .._backend import HOST, Array, Backend, Origin, lazy, to_numpy
from .._inputs import Batch, Form, Problem, brief
from .._ranking import Areas, Matrix, Scored, from_levels, matrix_of
from .curves import CURVES, ONE_CLASS, Sides, curves_of

AREAS = ("roc_auc", "average_precision")
OF_CURVES = {"break_even": "pr_curve", "expected_cost": "cost_curve"}


@dataclass
class Extras:
    """What a report holds beyond its tally."""

    values: dict[str, float] = field(default_factory=dict)
    per_class: dict[str, Array] = field(default_factory=dict)
    curves: dict[str, Any] = field(default_factory=dict)
    column: int | None = None
    """The class or label of the curves, and of the values that come from them, if the caller named it."""
    error_bounds: dict[str, float] = field(default_factory=dict)
    intervals: dict[str, Any] = field(default_factory=dict)
    per_class_intervals: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    clusters: Array | None = None
    """Of a group with intervals: the identifiers of the clusters that have rows in it."""

    def add(self, name: str, values: Array, titles: Sequence[Any] | None) -> None:
        """Take one binary value, or one for each of `titles`, whose mean is over those that are defined."""
        undefined = np.isnan(values)
        self.values[name] = mean_defined(values)
        if titles is not None:
            self.per_class[name] = values
        if undefined.all():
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
        self.single = problem.form == Form.BINARY and not problem.multilabel
        self.titles = None if self.single else problem.titles
        self.prior = problem.prior if problem.form == Form.BINARY else None
        """The two-class prior of each problem; a prior over more classes goes into the weights."""

    @lazy
    def matrix(self) -> Matrix:
        problem, columns = self.problem, self.columns
        if self._is_first(None):
            score, mark, _ = self.scored(None)
            problem, columns = replace(problem, prior=self.prior_of(None)), columns | {"score": score, "mark": mark}
        return matrix_of(problem, self.backend, columns, self.batch)

    def _is_first(self, column: int | None) -> bool:
        """Whether the positive class is the first of two, so that low scores speak for it."""
        return self.single and (self.problem.positive if column is None else column) == 0

    def scored(self, column: int | None, n_groups: int = 1) -> Scored:
        """One class against the rest, by a score that rises with it; for logits of many classes, its log odds."""
        xp = self.backend.native
        if self.single:
            scored = Scored(self.columns["score"], self.columns["mark"], self.columns.get("mass"))
            return _turned(self.backend, scored) if self._is_first(column) else scored
        assert column is not None
        if self.matrix.cells:
            return self.matrix.column(column)
        if n_groups not in self._weighed:
            self._weighed[n_groups] = ranking.under_prior(self.matrix, n_groups)
        score, mark, mass = self._weighed[n_groups].column(column)
        if self.matrix.norms is not None:
            with np.errstate(all="ignore"):
                score = xp.where(score > 0, score, score - xp.log1p(-xp.exp(score)))
        return Scored(score, mark if self.problem.prior is None else mark * (mass > 0), mass)  # type: ignore[operator]

    def _located(self, column: int | None) -> tuple[Backend, Scored]:
        """One class against the rest, and where it lies: a table of levels is on the host."""
        if self.levels is None:
            return self.backend, self.scored(column)
        scored = Scored(*from_levels(*self.levels))
        return HOST, _turned(HOST, scored) if self._is_first(column) else scored

    def prior_of(self, column: int | None) -> Array | None:
        """The prior as (negative, positive)."""
        return self.prior[::-1].copy() if self.prior is not None and self._is_first(column) else self.prior

    def binary_areas(self, column: int | None = None, precision: bool = True) -> tuple[float, float]:
        backend, scored = self._located(column)
        areas = ranking.binary_areas(backend, scored, self.prior_of(column), precision)
        if math.isnan(areas[0]) and not scored.mark.any():
            raise no_rows()
        return areas

    def areas(self, n_groups: int = 1, micro: bool = False, precision: bool = True) -> Areas:
        if self.single and n_groups == 1:
            return Areas(*np.reshape([*self.binary_areas(None, precision), 1.0], (3, 1, 1)))
        return ranking.matrix_areas(self.matrix, n_groups, micro, precision)

    def curves(self, column: int | None, n_groups: int = 1) -> Iterator[dict[str, Any]]:
        """The three curves of one problem, for each group."""
        if n_groups == 1:
            each: Iterable[tuple[Backend, Scored]] = [self._located(column)]
        else:
            scored, group = self.scored(column, n_groups), self.columns["group"].reshape(-1, self.problem.n_labels)
            rows = group_rows(self.backend.native, group[:, column if self.problem.multilabel else 0], n_groups)
            each = ((self.backend, scored.take(own)) for own in rows)
        sides = Sides.of(self.problem, column)
        for located in each:
            backend, points = ranking.ranked_points(*located)
            yield curves_of(backend, points, self.origin, self.prior_of(column), sides)

    def fill(self, extras: list[Extras], names: Sequence[str], column: int | None) -> None:
        """Add the named metrics and curves for all rows, given one `Extras`, or for each group."""
        n_groups, areas = len(extras), [name for name in AREAS if name in names]
        if areas:
            found = self.areas(n_groups, precision="average_precision" in areas)
            for name in areas:
                for extra, values in zip(extras, getattr(found, name), strict=True):
                    extra.add(name, values, self.titles)
        derived, views = [name for name in OF_CURVES if name in names], [name for name in CURVES if name in names]
        chosen = self.single or column is not None
        if derived or views:
            columns = [column] if chosen else range(self.matrix.n_columns)
            table = np.empty((len(derived), n_groups, len(columns)))
            for j, own in enumerate(columns):
                for i, curves in enumerate(self.curves(own, n_groups)):
                    extras[i].curves, extras[i].column = {name: curves[name] for name in views}, column
                    table[:, i, j] = [getattr(curves[OF_CURVES[name]], name) for name in derived]
            for name, by_group in zip(derived, table, strict=True):
                for extra, values in zip(extras, by_group, strict=True):
                    extra.add(name, values, None if chosen else self.titles)


def fill_binned(extras: list[Extras], names: Sequence[str], grid: Array, problem: Problem) -> None:
    """Add the binned metrics from host histograms, one for each `Extras`."""
    prior = problem.prior
    if problem.positive == 0:  # the cells run the other way, and the classes change places
        grid, prior = grid[..., ::-1, ::-1], None if prior is None else prior[::-1]
    with np.errstate(all="ignore"):
        estimates, bounds = ranking.grid_areas(grid, prior)
    titles = problem.titles if problem.multilabel or not problem.binary else None
    for name in AREAS:
        if (binned := f"binned_{name}") in names:
            for extra, values, bound in zip(extras, getattr(estimates, name), getattr(bounds, name), strict=False):
                extra.add(binned, values, titles)
                extra.error_bounds[binned] = mean_defined(bound)


def no_rows() -> ValueError:
    return ValueError("there are no rows to evaluate: none was given, or every one is ignored or has weight 0")
