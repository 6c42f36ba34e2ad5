"""Every metric's value in each bootstrap replicate, from what one scan wrote out."""

import math
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, progress, to_numpy
from .._metrics import Metric, Weighted, job_for, over_labels, reweighted, split_average
from .._ranking import Draws, Scored, resampled_ranking, resampled_sums
from .._scan import Sums, whole_rows
from .._scan.tally import entries
from .._scan.totals import SparsePairs, lay_out
from .recalibration import FITTED, Recalibration
from .sample import Sample

REPLICATE_CELLS = 1 << 21
"""The totals that are held at once."""
MOST_REPLICATES_AT_ONCE = 4096


class Spread(NamedTuple):
    """The mean and the variance of a value, or of each per-class value, over the replicates."""

    mean: Array
    variance: Array


class Replicates(NamedTuple):
    values: Array
    """By replicate; NaN where a replicate leaves the metric undefined."""
    per_class: Spread | None


class _Moments:
    """The spread of each column of a table that comes a few rows at a time, leaving out what is not finite."""

    def __init__(self) -> None:
        self.sums: Any = 0.0
        self.origin: Array = None

    def add(self, xp: Any, values: Array) -> None:
        known = xp.isfinite(values)
        if self.origin is None:
            self.origin = xp.where(known[0], values[0], 0.0)
        offsets = xp.where(known, values - self.origin, 0.0)
        self.sums = self.sums + xp.stack([known.sum(axis=0), offsets.sum(axis=0), (offsets * offsets).sum(axis=0)])

    def spread(self) -> Spread:
        n, total, squares = to_numpy(self.sums)
        return Spread(to_numpy(self.origin) + total / n, np.maximum(squares - total * total / n, 0) / (n - 1))


def spread_of(values: Array) -> Spread:
    """That of one value's replicates."""
    moments = _Moments()
    moments.add(np, values)
    return moments.spread()


class _Tally:
    """What each row adds to the totals. These have only the classes that occur, so a large vocabulary costs nothing."""

    def __init__(self, sample: Sample, metrics: Sequence[Metric], bins: int) -> None:
        self.sample, self.job = sample, job_for(metrics, sample.problem, bins)
        xp, columns, labels = sample.backend.native, sample.columns, sample.problem.n_labels
        label, predicted = sample.labels, columns.get("predicted")
        if predicted is not None:
            predicted = xp.where(sample.kept, predicted, label)
        self.classes = self._occurring([label] if predicted is None else [label, predicted])
        if any([metric.ordinal for metric in metrics]):  # distances count the classes that do not occur too
            self.classes = np.arange(sample.problem.n_classes)
        k = self.classes.size
        if k < sample.problem.n_classes:
            known = xp.asarray(self.classes)
            label, predicted = (
                xp.searchsorted(known, label),
                None if predicted is None else xp.searchsorted(known, predicted),
            )
        slot = xp.arange(label.size, dtype=np.int32) % labels if labels > 1 else None
        rows = SimpleNamespace(  # what the tally reads of `Rows`
            problem=sample.problem,
            kept=sample.kept,
            label=label,
            predicted=predicted,
            slot=slot,
            cell=label if slot is None else slot * k + label,
            weight=sample.weights if "mass" in columns else None,
        )
        self.layout = lay_out(self.job, 1, labels, k, False, True)
        self.size = self.layout.size
        keys, values = zip(*self._entries(rows), strict=True)
        self.keys = xp.stack([own.astype(np.int32) for own in keys])
        self.values = xp.stack([own.astype(np.float64) for own in values])

    def _occurring(self, codes: list[Array]) -> Array:
        problem = self.sample.problem
        if problem.binary:
            return np.arange(2)
        found = [to_numpy(self.sample.backend.native.unique(own)) for own in codes]
        return np.union1d(np.concatenate(found), problem.positive).astype(np.int32)

    def _entries(self, rows: Any) -> Iterator[tuple[Array, Array]]:
        sample, layout = self.sample, self.layout
        xp, labels = sample.backend.native, sample.problem.n_labels
        for found in entries(xp, layout, rows, lambda _, name, __: sample.columns[name]):
            yield found.offset + found.keys, found.values
        if self.job.pairs:  # only those that occur
            wrong = rows.predicted != rows.label
            cells = (rows.cell.astype(np.int64) * layout.n_classes + rows.predicted) * wrong
            self.pairs, places = xp.unique(cells, return_inverse=True)
            yield self.size + places, sample.weights * wrong
            self.size += self.pairs.size
        for name in self.job.whole_rows:  # a row's share goes with each of its cells
            cells = {"mark": sample.columns["mark"]}
            if name.startswith("subsets"):
                cells["classiferror"] = rows.predicted != rows.label
            else:
                cells["score"] = sample.backend.float64(sample.columns["score"])
            hit = whole_rows.judged(xp, name, {key: own.reshape(-1, labels) for key, own in cells.items()})
            heaviest = whole_rows.largest(xp, sample.weights.reshape(-1, labels))
            for i, values in enumerate((heaviest * hit, heaviest)):
                yield xp.full(rows.label.size, layout.at(name) + i), xp.repeat(values, labels)

    def _sums(self, draws: Draws, words: Array) -> Sums:
        backend, layout, n = self.sample.backend, self.layout, draws.replicates
        xp, found = backend.xp, resampled_sums(backend, draws, words, self.keys, self.values, self.size)
        tables, sparse = {}, None
        for name, (at, shape) in layout.tables.items():
            tables[name] = xp.moveaxis(
                xp.reshape(found[at : at + math.prod(shape), :], (shape[0], *shape[2:], n)), -1, 1
            )
        if self.job.pairs:
            cells = self.pairs[:, None] + backend.native.arange(n) * (layout.n_labels * layout.n_classes**2)
            sparse = SparsePairs(backend.put(cells.reshape(-1)), xp.reshape(found[layout.size :, :], (-1,)))
        return Sums(backend, layout.columns, tables, sparse)

    def replicates(self, draws: Draws) -> Iterator[Weighted]:
        """The totals of a few replicates at a time, with replicates for groups."""
        problem, classes = self.sample.problem, self.classes.tolist()
        if len(classes) < problem.n_classes:  # n_classes stays, since formulas read it
            names, prior = (
                [problem.titles[i] for i in classes],
                None if problem.prior is None else problem.prior[classes],
            )
            problem = replace(problem, names=names, prior=prior, positive=classes.index(problem.positive))
            if problem.average_over is not None:
                problem.average_over = tuple(np.flatnonzero(np.isin(classes, problem.average_over)).tolist())
        words = draws.words(self.sample.units)
        step = min(max(8, REPLICATE_CELLS // self.size), MOST_REPLICATES_AT_ONCE)
        for start in progress.shown(range(0, draws.replicates, step), -(-draws.replicates // step), "rounds"):
            sums = self._sums(draws.part(slice(start, start + step)), words)
            yield Weighted.of(reweighted(sums, replace(problem, n_classes=len(classes))), problem)

    def for_every_class(self, spread: Spread) -> Spread:
        """NaN for the classes that do not occur."""
        if self.sample.problem.multilabel:
            return spread
        table = np.full((2, self.sample.problem.n_classes), math.nan)
        table[:, self.classes] = spread
        return Spread(*table)


@np.errstate(all="ignore")  # a replicate may lack a class
def of_tallied(
    sample: Sample, metrics: Sequence[Metric], draws: Draws, bins: int = 0, by_class: Container[str] = ()
) -> dict[str, Replicates]:
    """The replicates of metrics that totals give, and the per-class spread of those named in `by_class`."""
    if not metrics:
        return {}
    backend, tally = sample.backend, _Tally(sample, metrics, bins)
    values: dict[str, list[Array]] = {metric.name: [] for metric in metrics}
    moments: dict[str, _Moments] = {}
    for w in tally.replicates(draws):
        for metric in metrics:
            values[metric.name].append(over_labels(backend.get(metric.value(w)), sample.problem))
            if metric.name in by_class and (table := metric.by_class(w)) is not None:
                moments.setdefault(metric.name, _Moments()).add(backend.native, backend.lower(table))
    spreads = {name: tally.for_every_class(found.spread()) for name, found in moments.items()}
    return {name: Replicates(np.concatenate(parts), spreads.get(name)) for name, parts in values.items()}


def of_fitted(sample: Sample, name: str, draws: Draws) -> Array:
    """The replicates of the calibration slope or intercept, to first order, so that none needs a fit of its own."""
    backend, columns = sample.backend, sample.columns
    fit = Recalibration(name, sample.problem, backend, Scored(columns["score"], columns["mark"], columns.get("mass")))
    if fit.undefined:
        return np.full(draws.replicates, math.nan)
    influence = fit.influence()[None]
    keys = backend.native.zeros(influence.shape, dtype=np.int32)
    return fit.value + backend.get(resampled_sums(backend, draws, draws.words(sample.units), keys, influence, 1))[0]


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
    totals, counts = np.zeros((2, len(names), draws.replicates))
    spreads = []
    for scored, units, counted in _ranked_problems(sample, average == "micro"):
        found = resampled_ranking(sample.backend, scored, units, plain, draws, sample.prior, len(sample.chosen))
        table = np.array([found[name] for name in plain])
        if counted:  # under a prior of their own, all labels have as many positives
            weight = found.get("positives", 0) if average == "weighted" and sample.prior is None else 1
            totals += weight * np.nan_to_num(table)
            counts += weight * ~np.isnan(table)
        spreads.append(spread_of(table.T))
    means, variances = np.transpose(spreads, (1, 2, 0))
    return {name: Replicates(totals[i] / counts[i], Spread(means[i], variances[i])) for i, name in enumerate(names)}
