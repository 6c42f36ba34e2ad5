"""Every metric's value in each bootstrap replicate, from what one scan wrote out."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, Backend, lazy, progress, to_numpy
from .._inputs import Problem
from .._metrics import Metric, Weighted, job_for, over_labels, reweighted
from .._ranking import areas as ranking
from .._ranking.draws import Draws
from .._ranking.ranked import Scored
from .._ranking.resample import Ordered, resampled_sums
from .._scan import Sums
from .._scan.tally import entries
from .._scan.totals import SparsePairs, lay_out

REPLICATE_CELLS = 1 << 21
"""The totals that are held at once."""


class Replicates(NamedTuple):
    values: dict[str, Array]
    """By replicate; NaN where a replicate leaves the metric undefined."""
    variances: dict[str, Array]
    """Of each per-class value."""


class _Moments:
    """The variance of each column of a table that comes a few rows at a time, leaving out what is not finite."""

    def __init__(self) -> None:
        self.sums: Any = 0.0
        self.origin: Array = None

    def add(self, xp: Any, values: Array) -> None:
        known = xp.isfinite(values)
        if self.origin is None:
            self.origin = xp.where(known[0], values[0], 0.0)
        offsets = xp.where(known, values - self.origin, 0.0)
        self.sums = self.sums + xp.stack([known.sum(axis=0), offsets.sum(axis=0), (offsets * offsets).sum(axis=0)])

    def variance(self) -> Array:
        n, total, squares = to_numpy(self.sums)
        return np.maximum(squares - total * total / n, 0) / (n - 1)


class Sample:
    """One model's rows, as native columns.

    `problems` gives the binary problem of each `chosen` column, to be ranked.
    """

    def __init__(
        self,
        problem: Problem,
        backend: Backend,
        columns: dict[str, Array],
        problems: Callable[[], Iterable[Scored]],
        chosen: Sequence[int | None],
        prior: Array | None,
    ) -> None:
        self.problem, self.backend, self.columns = problem, backend, columns
        self.problems, self.chosen, self.n_problems, self.prior = problems, chosen, len(chosen), prior
        xp, counted = backend.native, columns["mark"] != 0
        self._known = xp.unique(columns["cluster"][counted]) if "cluster" in columns else None
        self._counted = counted.reshape(-1, problem.n_labels).any(axis=1) if problem.multilabel else counted
        self.n_units = int(xp.count_nonzero(self._counted) if self._known is None else self._known.size)

    @lazy
    def units(self) -> Array:
        """The number of each row's, or cell's, cluster or row among those that count."""
        xp = self.backend.native
        if self._known is not None:
            return xp.minimum(xp.searchsorted(self._known, self.columns["cluster"]), max(self.n_units - 1, 0))
        return xp.repeat(xp.maximum(xp.cumsum(self._counted.astype(np.int64)) - 1, 0), self.problem.n_labels)

    @lazy
    def _rows(self) -> Any:
        """What the tally reads of `Rows`."""
        xp, columns, labels = self.backend.native, self.columns, self.problem.n_labels
        label = xp.maximum(columns["mark"].astype(np.int32) - 1, 0)
        slot = xp.arange(label.size, dtype=np.int32) % labels if labels > 1 else None
        weight = None if "mass" not in columns else self.backend.float64(columns["mass"])
        cell = label if slot is None else slot * self.problem.n_classes + label
        known = {"problem": self.problem, "kept": columns["mark"] != 0, "predicted": columns.get("predicted")}
        return SimpleNamespace(label=label, slot=slot, cell=cell, weight=weight, **known)

    def _totals(self, metrics: Sequence[Metric], bins: int, draws: Draws) -> Iterator[Sums]:
        """The tally of a few replicates at a time, with replicates for groups."""
        backend, problem, r = self.backend, self.problem, self._rows
        xp, k, job = backend.native, problem.n_classes, job_for(metrics, problem, bins)
        layout = lay_out(job, 1, problem.n_labels, k, False, True)
        parts = [(e.offset + e.keys, e.values) for e in entries(xp, layout, r, lambda _, name, __: self.columns[name])]
        weight, size = xp.where(r.kept, 1.0 if r.weight is None else r.weight, 0.0), layout.size
        if job.pairs:  # only those that occur
            wrong = r.predicted != r.label
            pairs, places = xp.unique((r.cell.astype(np.int64) * k + r.predicted) * wrong, return_inverse=True)
            parts.append((size + places, weight * wrong))
            size += pairs.size
        if job.subsets:  # a row's share goes with each of its cells
            heaviest, missed = (
                a.reshape(-1, problem.n_labels).max(axis=1) for a in (weight, (r.predicted != r.label) & r.kept)
            )
            for i, values in enumerate((heaviest * ~missed, heaviest)):
                parts.append((xp.full(weight.size, layout.at("subsets") + i), xp.repeat(values, problem.n_labels)))
        keys, values = (
            xp.stack([a.astype(dtype) for a in own])
            for own, dtype in zip(zip(*parts, strict=True), (np.int32, np.float64), strict=True)
        )

        words, step, standard = draws.words(self.units), max(8, REPLICATE_CELLS // size), backend.xp
        for start in progress.shown(range(0, draws.replicates, step), -(-draws.replicates // step), "rounds"):
            part = draws.part(slice(start, start + step))
            found, tables = resampled_sums(backend, part, words, keys, values, size), {}
            for name, (at, shape) in layout.tables.items():
                table = standard.reshape(found[at : at + math.prod(shape), :], (shape[0], *shape[2:], part.replicates))
                tables[name] = standard.moveaxis(table, -1, 1)
            sparse = None
            if job.pairs:
                cells = pairs[:, None] + xp.arange(part.replicates) * (problem.n_labels * k * k)
                sparse = SparsePairs(backend.put(cells.reshape(-1)), standard.reshape(found[layout.size :, :], (-1,)))
            yield Sums(backend, layout.columns, tables, sparse)

    def _tallied(self, metrics: Sequence[Metric], bins: int, draws: Draws, by_class: bool) -> Replicates:
        backend = self.backend
        values: dict[str, list[Array]] = {metric.name: [] for metric in metrics}
        moments: dict[str, _Moments] = {}
        for sums in self._totals(metrics, bins, draws):
            w = Weighted.of(reweighted(sums, self.problem), self.problem)
            for metric in metrics:
                values[metric.name].append(over_labels(backend.get(metric.value(w))))
                if by_class and (table := metric.by_class(w)) is not None:
                    moments.setdefault(metric.name, _Moments()).add(backend.native, backend.lower(table))
        variances = {name: found.variance() for name, found in moments.items()}
        return Replicates({name: np.concatenate(parts) for name, parts in values.items()}, variances)

    def _of_one(self, scored: Scored, units: Array, names: Sequence[str], draws: Draws) -> dict[str, Array]:
        """One binary problem's ranking metrics by replicate."""
        backend, order = self.backend, Ordered.of(self.backend, scored, self.n_problems)
        if not order.rows.size:
            return dict.fromkeys(names, np.full(draws.replicates, math.nan))
        words, skew = draws.words(units[order.rows]), partial(ranking.skew_of, self.prior)
        curves = [name for name in names if name not in ranking.Areas._fields]
        if not curves and (backend.has_kernels or backend.uses_loops(words.size * draws.replicates * self.n_problems)):
            positives, negatives, wrong, gained = order.area_sums(
                draws, words, skew if "average_precision" in names else None
            )
            return ranking.shares(wrong, gained, positives, negatives + 0 * skew(positives, negatives))._asdict()
        rows = []
        for counts in map(to_numpy, order.points(draws, words)):
            positives, negatives = counts[..., -1]
            factors = np.ones(len(positives)) * skew(positives, negatives)
            wrong, gained = ranking.area_sums(np, factors[:, None], counts)
            areas = ranking.shares(wrong, gained, positives, negatives + 0 * factors)
            rows.append([*areas[:2], *[ranking.of_curves(name, counts, factors, areas.roc_auc) for name in curves]])
        return dict(zip([*ranking.Areas._fields[:2], *curves], np.concatenate(rows, axis=1), strict=True))

    def replicates(
        self, metrics: Sequence[Metric], ranked: Sequence[str], draws: Draws, bins: int = 15, by_class: bool = False
    ) -> Replicates:
        with np.errstate(all="ignore"):  # a replicate may lack a class
            found = self._tallied(metrics, bins, draws, by_class) if metrics else Replicates({}, {})
            sums, variances = np.zeros((2, len(ranked), draws.replicates)), []
            problems, labels = zip(self.chosen, self.problems(), strict=True), self.problem.n_labels
            for column, scored in progress.shown(problems, self.n_problems, "classes") if ranked else ():
                own = self._of_one(scored, self.units[(column or 0) % labels :: labels], ranked, draws)
                table, moments = np.array([own[name] for name in ranked]), _Moments()
                sums += np.nan_to_num(table), ~np.isnan(table)
                moments.add(np, table.T)
                variances.append(moments.variance())
            for i, name in enumerate(ranked):
                found.values[name], found.variances[name] = sums[0, i] / sums[1, i], np.array(variances)[:, i]
            return found
