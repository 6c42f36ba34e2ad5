"""One model's rows, and the independent units that they form."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, Backend, lazy, progress, to_numpy
from .._inputs import Problem
from .._metrics import Weighted
from .._ranking import Scored, influence
from .._scan.clusters import numbered
from . import unseen
from .intervals import Interval, on_logit_scale
from .unseen import Side


class Auc(NamedTuple):
    """An area under the ROC curve, with what DeLong's variance needs."""

    value: float
    parts: Array
    """Each row's or cluster's share of the error; their squares sum to the variance."""
    positives: Side
    negatives: Side
    effective_clusters: float

    @np.errstate(all="ignore")
    def interval(self, level: float) -> Interval:
        low, high = math.nan, math.nan
        if not (self.positives.alone or self.negatives.alone):
            reach = unseen.of_ranked("roc_auc", self.value, self.positives, self.negatives, level)
            units = math.inf
            if self.positives.clustered:
                units = unseen.combined_units([self.positives.units, self.negatives.units], self.effective_clusters)
            variance = float(np.einsum("i,i", self.parts, self.parts))  # without a temporary, or the threads of BLAS
            low, high = on_logit_scale(self.value, variance, reach, units, level)
        return Interval(self.value, float(low), float(high), level, "DeLong, logit scale")


def _shares_of_mark(xp: Any, marks: Array, mass: Array, mark: float, total: float) -> list[Array]:
    """The weights of the rows with this mark, as shares of `total`, and their squares."""
    shares = xp.where(marks == mark, mass, 0.0) / total
    return [shares, shares * shares]


class Sample:
    """One model's rows, as native columns. With clusters, one entry may stand for several rows of a cluster.

    `scored_of` gives the binary problem of each `chosen` column, to be ranked, and `prior` is that of each.
    """

    def __init__(
        self,
        problem: Problem,
        backend: Backend,
        columns: dict[str, Array],
        scored_of: Callable[[int | None], Scored],
        chosen: Sequence[int | None],
        prior: Array | None,
    ) -> None:
        self.problem, self.backend, self.columns = problem, backend, columns
        self._scored_of, self.chosen, self.prior = scored_of, chosen, prior
        self.clustered = "cluster" in columns
        xp = backend.native
        self.n_units = int(xp.count_nonzero(columns["mark"]))
        self.all_kept = self.n_units == columns["mark"].size
        if self.clustered and self.n_units:
            counted = slice(None) if self.all_kept else self.kept
            self.units = xp.zeros(self.kept.size, dtype=np.int64)
            self.units[counted], self.clusters = numbered(backend, columns["cluster"][counted])
            self.n_units = int(self.clusters.size)
        elif problem.multilabel:
            self.n_units = int(xp.count_nonzero(self._counted))

    @lazy
    def kept(self) -> Array:
        """The rows, or multilabel cells, that count."""
        return self.columns["mark"] != 0

    @lazy
    def _counted(self) -> Array:
        return self.kept.reshape(-1, self.problem.n_labels).any(axis=1) if self.problem.multilabel else self.kept

    @lazy
    def units(self) -> Array:
        """The number of each row's, or cell's, cluster or row among those that count."""
        xp, labels = self.backend.native, self.problem.n_labels
        if self.all_kept:
            units = xp.arange(self.n_units, dtype=np.uint32)
        else:
            units = xp.maximum(xp.cumsum(self._counted, dtype=np.uint32), 1) - 1
        return xp.repeat(units, labels) if labels > 1 else units

    def units_of(self, column: int | None) -> Array:
        """The same for the rows of one column's binary problem."""
        labels = self.problem.n_labels
        return self.units[(column or 0) % labels :: labels]

    @lazy
    def labels(self) -> Array:
        return self.backend.native.maximum(self.columns["mark"].astype(np.int32) - 1, 0)

    @lazy
    def weights(self) -> Array:
        """In float64, and 0 for the rows that do not count."""
        mass = self.columns.get("mass")
        return self.backend.native.where(self.kept, 1.0 if mass is None else self.backend.float64(mass), 0.0)

    def without_classes(self) -> "Sample":
        """The same rows, all of the first class; a wrong one is predicted as the second. That is enough for means."""
        columns = self.columns | {"mark": self.kept.astype(np.uint8)}
        if "predicted" in columns:
            columns["predicted"] = (columns["predicted"] != self.labels).astype(np.int32)
        return Sample(self.problem, self.backend, columns, self._scored_of, self.chosen, self.prior)

    def problems(self) -> Iterator[tuple[int | None, Scored]]:
        """Each chosen column, with its binary problem."""
        return ((own, self._scored_of(own)) for own in progress.shown(self.chosen, len(self.chosen), "classes"))

    @lazy
    def effective_clusters(self) -> float:
        """How many clusters of equal weight these are worth; infinite without clusters."""
        if not self.clustered:
            return math.inf
        weights = to_numpy(self.backend.bincount(self.units, self.weights, self.n_units))
        return float(1 / ((weights / weights.sum()) ** 2).sum())

    def classes(self, w: Weighted) -> Side:
        """Each class, on the axes (label, class), given the totals of these rows."""
        rows, labels = w.rows[0], self.problem.n_labels
        if not self.clustered and "mass" not in self.columns:
            return Side(w.support[0], np.where(rows > 0, 1 / rows, math.nan), rows, False)
        backend, xp, size = self.backend, self.backend.native, rows.size
        cells = (self.labels.reshape(-1, labels) + xp.arange(labels) * rows.shape[1]).reshape(-1)
        weights = self.weights
        if self.clustered:
            pairs, known = numbered(backend, self.units * size + cells)
            cells, weights = known % size, backend.bincount(pairs, weights, known.size)
        parts = weights / backend.bincount(cells, weights, size)[cells]
        shares = to_numpy(backend.bincount(cells, parts * parts, size)).reshape(rows.shape)
        return Side(w.support[0], np.where(rows > 0, shares, math.nan), rows, self.clustered)

    def sides(self, column: int | None, scored: Scored, under_prior: bool = True) -> tuple[Side, Side]:
        """The positives and the negatives of a binary problem."""
        backend, xp = self.backend, self.backend.native
        marks, mass = scored.mark, scored.mass
        rows = np.array([int(xp.count_nonzero(marks == mark)) for mark in (1, 2)], np.float64)
        if self.clustered:  # each cluster becomes one row of each mark
            cells = 3 * self.units_of(column) + marks
            mass = backend.bincount(cells, None if mass is None else backend.float64(mass), 3 * self.n_units)
            marks = xp.arange(mass.size) % 3
        weights, shares = rows.copy(), 1 / np.where(rows > 0, rows, math.nan)
        if mass is not None:
            sums = partial(backend.sums, _shares_of_mark, backend.put(marks), backend.put(mass))
            for side in np.flatnonzero(rows).tolist():
                weights[side] = float(sums(side + 1.0, 1.0)[0])
                shares[side] = float(sums(side + 1.0, float(weights[side]))[1])
        if self.prior is not None and under_prior:
            weights = self.prior
        return Side(weights[1], shares[1], rows[1], self.clustered), Side(
            weights[0], shares[0], rows[0], self.clustered
        )

    @lazy
    def auc(self) -> Auc:
        """That of the one chosen problem. The parts of a cluster's rows add up, as Obuchowski has it."""
        ((column, scored),) = self.problems()
        value, parts, _ = influence(self.backend, scored)
        if self.clustered:
            parts = self.backend.bincount(self.units_of(column), parts, self.n_units)
        return Auc(value, parts, *self.sides(column, scored), self.effective_clusters)
