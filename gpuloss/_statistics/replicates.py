"""Every metric's value in each bootstrap replicate, from what one scan wrote out."""

import math
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, lazy, progress, to_numpy
from .._inputs import Problem
from .._metrics import Metric, Weighted, job_for, over_labels, reweighted, split_average
from .._ranking import Contributions, Draws, Scored, resampled_ranking
from .._scan import Sums, whole_rows
from .._scan.clusters import numbered
from .._scan.tally import entries
from .._scan.totals import SparsePairs, lay_out
from .recalibration import FITTED, Recalibration
from .sample import Sample

REPLICATE_CELLS = 1 << 19
"""The totals that are held at once."""


class Spread(NamedTuple):
    """The mean and the variance of a value, or of each per-class value, over the replicates."""

    mean: Array
    variance: Array
    centre: Array = math.nan
    """The value that they vary about, where that is not quite the sample's."""

    def bias(self, values: Array) -> Array:
        return self.mean - np.where(np.isnan(self.centre), values, self.centre)

    def with_optimism(self, values: Array, least: Array) -> "Spread":
        """With a bias that is at `least` so far below 0."""
        return self._replace(mean=self.mean - np.fmax(least + self.bias(values), 0))


def optimism_of_hull(costs: Array, variance: Array) -> Array:
    """How far a cost at the thresholds that suit a sample lies below that at the truly best ones.

    The least of a noisy curve is off by the 4/3 power of its noise, and replicates show only a part of that. The factor
    is from the simulation in benchmarks/coverage.py.
    """
    return 2 * np.cbrt(variance**2 / costs)


class Replicates(NamedTuple):
    values: Array
    """By replicate; NaN where a replicate leaves the metric undefined."""
    per_class: Spread | None
    centre: float = math.nan

    def spread(self) -> Spread:
        return spread_of(self.values)._replace(centre=self.centre)


class _Moments(NamedTuple):
    """Of each column of a table, leaving out what is not finite. Those of its parts can be merged."""

    count: Array
    mean: Array
    """0 if there is no value."""
    squares: Array
    """The sum of the squared distances from the mean."""

    @classmethod
    def of(cls, xp: Any, values: Array) -> "_Moments":
        values = xp.ascontiguousarray(values)  # NumPy is slow to sum short runs
        known = xp.isfinite(values)
        origin = xp.where(known[0], values[0], 0.0)  # so that equal values have exactly no spread
        offsets, count = xp.where(known, values - origin, 0.0), known.sum(axis=0, dtype=np.int32)
        total = offsets.sum(axis=0)
        shift = total / xp.maximum(count, 1)
        offsets *= offsets
        return cls(count, origin + shift, xp.maximum(offsets.sum(axis=0) - total * shift, 0))

    def merged(self, other: "_Moments") -> "_Moments":
        count, gap = self.count + other.count, other.mean - self.mean
        share = other.count / count.clip(1)
        return _Moments(count, self.mean + gap * share, self.squares + other.squares + gap * gap * share * self.count)

    def spread(self) -> Spread:
        count, mean, squares = map(to_numpy, self)
        return Spread(np.where(count > 0, mean, math.nan), np.where(count > 1, squares / (count - 1), math.nan))


def spread_of(values: Array) -> Spread:
    """That of one value's replicates."""
    return _Moments.of(np, values).spread()


class Tally:
    """What each row adds to the totals. These have only the classes that occur, so a large vocabulary costs nothing."""

    def __init__(self, sample: Sample, metrics: Sequence[Metric], draws: Draws, bins: int = 0) -> None:
        problem, backend, xp = sample.problem, sample.backend, sample.backend.native
        self.sample, self.job = sample, job_for(metrics, problem, bins)
        self.classes = np.arange(problem.n_classes)
        if not (problem.binary or any([metric.ordinal for metric in metrics])):  # distances count absent classes too
            found = [to_numpy(backend.bincount(own, None, problem.n_classes)) for own in self._codes(slice(None))]
            self.classes = np.union1d(np.flatnonzero(sum(found)), problem.positive)
        self.places = xp.asarray(np.searchsorted(self.classes, np.arange(problem.n_classes)), dtype=np.int32)
        self.layout = lay_out(self.job, 1, problem.n_labels, self.classes.size, False, True)
        self.size = self.layout.size
        if self.job.pairs:  # only those that occur
            rows = self._rows(slice(None))
            cells = (rows.cell.astype(np.int64) * self.classes.size + rows.predicted) * (rows.predicted != rows.label)
            self.pair_places, self.pairs = numbered(backend, cells)
            self.size += self.pairs.size
        self.added = Contributions(backend, draws, sample.units, self.size, self._entries, problem.n_labels)

    def _codes(self, own: slice) -> tuple[Array, Array]:
        """The labels and the predictions of some rows. Those that do not count, or decide nothing, are right."""
        sample, xp = self.sample, self.sample.backend.native
        label = sample.columns["mark"][own].astype(np.int32) - 1
        predicted = sample.columns["predicted"][own] if "predicted" in sample.columns else label
        if sample.all_kept:
            return label, predicted
        return xp.where(sample.kept[own], label, 0), xp.where(sample.kept[own], predicted, 0)

    def _rows(self, own: slice) -> Any:
        """What the tally reads of `Rows`."""
        sample, xp, labels, k = self.sample, self.sample.backend.native, self.layout.n_labels, self.classes.size
        label, predicted = self._codes(own)
        if k < sample.problem.n_classes:
            label, predicted = self.places[label], self.places[predicted]
        slot = xp.tile(xp.arange(labels, dtype=np.int32), label.size // labels) if labels > 1 else None
        return SimpleNamespace(
            problem=sample.problem,
            kept=None if sample.all_kept else sample.kept[own],
            label=label,
            predicted=predicted,
            slot=slot,
            cell=label if slot is None else slot * k + label,
            weight=sample.weights[own] if "mass" in sample.columns else None,
        )

    def _entries(self, own: slice) -> Iterator[tuple[Array, Array | None]]:
        sample, layout, rows = self.sample, self.layout, self._rows(own)
        xp, labels = sample.backend.native, layout.n_labels
        for found in entries(xp, layout, rows, lambda _, name, __: sample.columns[name][own]):
            yield found.offset + found.keys, found.values
        if self.job.pairs:
            yield layout.size + self.pair_places[own], sample.weights[own] * (rows.predicted != rows.label)
        for name in self.job.whole_rows:  # a row's share goes with each of its cells
            cells = {"mark": sample.columns["mark"][own]}
            if name.startswith("subsets"):
                cells["classiferror"] = rows.predicted != rows.label
            else:
                cells["score"] = sample.backend.float64(sample.columns["score"][own])
            hit = whole_rows.judged(xp, name, {key: array.reshape(-1, labels) for key, array in cells.items()})
            heaviest = whole_rows.largest(xp, sample.weights[own].reshape(-1, labels))
            for i, values in enumerate((heaviest * hit, heaviest)):
                yield xp.full(rows.label.size, layout.at(name) + i), xp.repeat(values, labels)

    def _sums(self, draws: Draws) -> Sums:
        backend, layout, n = self.sample.backend, self.layout, draws.replicates
        xp, found = backend.xp, backend.put(self.added.resampled(draws))
        tables, sparse = {}, None
        for name, (at, shape) in layout.tables.items():
            tables[name] = xp.moveaxis(
                xp.reshape(found[at : at + math.prod(shape), :], (shape[0], *shape[2:], n)), -1, 1
            )
        if self.job.pairs:
            cells = self.pairs[:, None] + backend.native.arange(n) * (layout.n_labels * layout.n_classes**2)
            sparse = SparsePairs(backend.put(cells.reshape(-1)), xp.reshape(found[layout.size :, :], (-1,)))
        return Sums(backend, layout.columns, tables, sparse)

    @lazy
    def problem(self) -> Problem:
        """With only the classes that occur. `n_classes` stays, since formulas read it."""
        problem, classes = self.sample.problem, self.classes.tolist()
        if len(classes) == problem.n_classes:
            return problem
        prior, cost = (None if table is None else table[classes] for table in (problem.prior, problem.cost))
        names, positive = [problem.titles[i] for i in classes], classes.index(problem.positive)
        problem = replace(problem, names=names, prior=prior, cost=cost, positive=positive)
        if problem.average_over is not None:
            problem.average_over = tuple(np.flatnonzero(np.isin(classes, problem.average_over)).tolist())
        return problem

    @np.errstate(all="ignore")
    def replicates(
        self, metrics: Sequence[Metric], draws: Draws, by_class: Container[str] = ()
    ) -> dict[str, Replicates]:
        """Those of some of its metrics, with the spread in each of its `classes` for the ones named in `by_class`."""
        backend, problem = self.sample.backend, self.problem

        @np.errstate(all="ignore")  # a replicate may lack a class
        def of_part(part: Draws) -> Iterable[tuple[Array, _Moments | None]]:
            w = Weighted.of(reweighted(self._sums(part), replace(problem, n_classes=self.classes.size)), problem)
            tables = (metric.by_class(w) if metric.name in by_class else None for metric in metrics)
            moments = [None if own is None else _Moments.of(backend.native, backend.lower(own)) for own in tables]
            return zip([metric.value(w) for metric in metrics], moments, strict=True)

        values: dict[str, list[Array]] = {metric.name: [] for metric in metrics}
        moments: dict[str, _Moments] = {}
        parts = draws.rounds(max(32, REPLICATE_CELLS // self.size)) if metrics else []
        for found in progress.shown(backend.each(of_part, parts), len(parts), "rounds"):
            for name, (value, own) in zip(values, found, strict=True):
                values[name].append(over_labels(backend.get(value), self.sample.problem))
                if own is not None:
                    moments[name] = moments[name].merged(own) if name in moments else own
        spreads = {name: found.spread() for name, found in moments.items()}
        return {name: Replicates(np.concatenate(own), spreads.get(name)) for name, own in values.items()}


def of_tallied(sample: Sample, metrics: Sequence[Metric], draws: Draws, bins: int = 0) -> dict[str, Replicates]:
    """The replicates of metrics that totals give."""
    return Tally(sample, metrics, draws, bins).replicates(metrics, draws)


def of_fitted(sample: Sample, name: str, draws: Draws) -> Array:
    """The replicates of the calibration slope or intercept, to first order, so that none needs a fit of its own."""
    backend, columns = sample.backend, sample.columns
    fit = Recalibration(name, sample.problem, backend, Scored(columns["score"], columns["mark"], columns.get("mass")))
    if fit.undefined[0]:
        return np.full(draws.replicates, math.nan)
    influence = fit.influence()
    keys = backend.native.zeros(influence.shape, dtype=np.int32)
    added = Contributions(backend, draws, sample.units, 1, lambda rows: [(keys[rows], influence[rows])])
    return fit.values[0] + np.concatenate([to_numpy(added.resampled(part))[0] for part in draws.rounds()])


def _ranked_problems(sample: Sample, micro: bool) -> Iterator[tuple[Scored, Array, bool]]:
    """Each binary problem, the units of its rows, and whether it enters the average. With `micro`, all are one."""
    xp, chosen = sample.backend.native, sample.problem.average_over
    if micro:
        columns, problems = zip(*sample.problems(), strict=True)
        yield Scored.joined(xp, problems), xp.concat([sample.units_of(column) for column in columns]), True
        return
    for column, scored in sample.problems():
        yield scored, sample.units_of(column), chosen is None or len(sample.chosen) == 1 or column in chosen


@np.errstate(all="ignore")
def of_ranked(sample: Sample, names: Sequence[str], draws: Draws) -> dict[str, Replicates]:
    """The replicates of metrics that keep rows, averaged over the sample's problems. All have one suffix, or none."""
    if not names or names[0] in FITTED:
        return {name: Replicates(of_fitted(sample, name, draws), None) for name in names}
    plain, average = [split_average(name)[0] for name in names], split_average(names[0])[1]
    if average == "weighted" and sample.prior is None:  # under a prior of their own, all labels have as many positives
        plain.append("positives")
    totals, counts = np.zeros((2, len(names), draws.replicates + 1))
    spreads = []
    for scored, units, counted in _ranked_problems(sample, average == "micro"):
        found = resampled_ranking(sample.backend, scored, units, plain, draws, sample.prior, len(sample.chosen))
        table, weight = found[: len(names)], found[-1] if len(plain) > len(names) else 1
        if counted:
            totals += np.where(np.isnan(table), 0, weight * table)
            counts += np.where(np.isnan(table), 0, weight)
        spreads.append(spread_of(table[:, :-1].T)._replace(centre=table[:, -1]))
    by_class: Array = np.array(spreads).T
    means = totals / counts
    return {name: Replicates(means[i, :-1], Spread(*by_class[i]), means[i, -1]) for i, name in enumerate(names)}
