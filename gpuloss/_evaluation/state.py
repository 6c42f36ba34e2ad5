"""The mergeable state behind every report: one-shot, streaming and distributed."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._backend import Array, Origin, is_float
from .._inputs import Batch, Form, brief
from .._metrics import Weighted, over_labels, reweighted
from .._ranking.grid import add_to_grid
from .._ranking.matrix import Matrix
from .._scan import Sums, Sweep, sweep_for, terms
from .._scan.kept import Kept
from .._scan.totals import HEADER
from . import intervals
from .plan import Plan
from .ranking import Extras, Rankings, fill_binned, no_rows
from .report import Groups, Report
from .results import Tallied

# Groups and priors take some twenty launches, which only large totals are worth.
FINISH_ON_DEVICE_FROM = 1 << 16


def scan(sweep: Sweep, batch: Batch, names: list[str]) -> dict[str, Array]:
    """Add a batch, and return these terms. Scores that need no change are borrowed, not copied."""
    scores, problem = batch.scores, sweep.problem
    borrow = (
        "score" in names
        and problem.columns == 1
        and (batch.resident or not batch.backend.has_kernels)
        and is_float(scores.dtype)
        and scores.dtype == terms.dtype("score", problem, batch)
        and scores.flags.c_contiguous
        and problem.shift is None
    )
    columns = sweep.add(batch, [name for name in names if not (borrow and name == "score")])
    if borrow:
        columns["score"] = scores.reshape(-1)
    if batch.clusters is not None:
        columns["cluster"] = batch.backend.native.asarray(batch.clusters.reshape(-1))
    return columns


def _report(plan: Plan, device: str, table: Array, tallied: Tallied, extras: Extras, groups: Groups) -> Report:
    """From one group's slice of `State._table`."""
    values = table[2:]
    notes = list(plan.notes) if tallied.group is None else []
    if np.count_nonzero(undefined := np.isnan(values)):
        for metric, missing in zip(plan.metrics, undefined, strict=True):
            why = metric.undefined if table[1].any() else "no row has weight"
            if missing.all():
                notes.append(f"{metric.name} is undefined: {why}")
            elif missing.any():
                names = brief([plan.problem.titles[i] for i in np.flatnonzero(missing).tolist()])
                notes.append(f"{metric.name} leaves out the labels {names}, for which it is undefined")
    named = dict(zip([metric.name for metric in plan.metrics], over_labels(values).tolist(), strict=True))
    if extras.values:
        named = {name: (named | extras.values)[name] for name in plan.names}
    rows = int(max(table[0].tolist()))
    return Report(named, tallied, plan.views, extras, rows, device, (*notes, *extras.notes), groups)


def _group_report(plan: Plan, device: str, table: Array, whole: Tallied, extras: list[Extras], code: int) -> Report:
    own = extras[code] if extras else Extras()
    return _report(plan, device, table[:, code], replace(whole, group=code), own, Groups())


class State:
    """A plan's totals so far, and the rows that they cannot stand for."""

    def __init__(
        self,
        plan: Plan,
        sweep: Sweep,
        origin: Origin,
        group_names: list[Any] | None = None,
        level_dtype: Any = None,
        kept: Kept | None = None,
    ) -> None:
        self.plan, self.problem, self.sweep, self.backend = plan, plan.problem, sweep, sweep.backend
        self.origin, self.group_names, self.level_dtype = origin, group_names, level_dtype
        self.kept = kept
        """A stream's rows. A one-shot call has `_columns` and its batch."""
        self._columns: dict[str, Array] = {}

    @classmethod
    def starting(cls, plan: Plan, batch: Batch, kept: Kept | None = None) -> "State":
        """Empty, and suited to a first batch."""
        streaming = kept is not None
        levels = plan.counts_levels(batch, streaming)
        sweep = sweep_for(plan.job._replace(levels=True) if levels else plan.job, plan.problem, batch, streaming)
        return cls(plan, sweep, batch.origin, batch.group_names, batch.scores.dtype if levels else None, kept)

    def add(self, batch: Batch, more: Sequence[str] = ()) -> None:
        """`more` names terms to write out beyond the plan's."""
        plan, problem = self.plan, self.problem
        sorts = bool(plan.ranked) and self.level_dtype is None
        if batch.clusters is not None and not plan.resamples:
            raise ValueError("clusters= only affects intervals; pass confidence_level= too, or leave it out")
        names = [*plan.terms(batch, sorts or bool(plan.binned)), *more]
        keeps, whole_rows = (
            self.kept is not None and (sorts or plan.resamples),
            sorts and problem.form == Form.MULTICLASS,
        )
        if self.kept is not None and keeps:
            size = sum([terms.dtype(name, problem, batch).itemsize for name in names]) + 8 * (
                batch.clusters is not None
            )
            self.kept.require_room(batch.labels.size, size + whole_rows * problem.columns * batch.scores.itemsize)
        columns = scan(self.sweep, batch, names)
        if plan.binned:
            add_to_grid(self.sweep.totals, Matrix.of(problem, self.backend, columns, batch))
        if self.kept is None:
            self._columns = columns
        elif keeps:
            self.kept.append(columns | {"matrix": batch.scores.reshape(-1, problem.columns)} if whole_rows else columns)

    def _table(self, sums: Sums, header: Array) -> tuple[Array, Array]:
        """On the host: the header, and (rows, total weight, then each tallied metric; group; label)."""
        sums, backend = reweighted(sums, self.problem), sums.backend
        tables = sums.tables
        if backend.has_kernels and "subsets" not in tables:
            given = [tables[name] for name in ("classes", "bins") if name in tables]
            fetched = backend.get(self.plan.program(sums.columns)(backend, given, prefix=header))  # one wait for both
            return fetched[:HEADER], fetched[HEADER:].reshape(-1, *tables["classes"].shape[1:3])
        return backend.get(header), np.array(
            [backend.get(v) for v in self.plan.values(Weighted.of(sums, self.problem))]
        )

    def rankings(self, batch: Batch | None, levels: Array | None = None) -> Rankings:
        columns = self._columns if self.kept is None else self.kept.columns
        counted = None if levels is None else (levels, self.level_dtype)
        return Rankings(self.problem, self.backend, self.origin, columns, batch, counted)

    def report(self, batch: Batch | None = None, with_intervals: bool = True) -> Report:
        """Wait for the device, raise any flagged fault, and compute. `batch` is the only one, if at hand."""
        plan, problem, totals, grouped = self.plan, self.problem, self.sweep.totals, self.group_names is not None
        small = self.backend.has_kernels and totals.layout.size < FINISH_ON_DEVICE_FROM
        header, sums = totals.read(small and (grouped or problem.prior is not None), snapshot=self.kept is not None)
        pooled = sums.pooled() if grouped else sums
        with np.errstate(all="ignore"):  # 0/0 is NaN by design
            fetched, table = self._table(pooled, header)
            self.sweep.check(fetched, batch)
            by_group = self._table(sums, header)[1] if grouped else table[:, :0]
        weights = table[1, 0].tolist()
        if not any(weight > 0 for weight in weights):
            if table[0, 0].any():
                raise ValueError("prior is zero for every class that occurs in y; give one of them a positive prior")
            raise no_rows()
        if np.inf in weights:
            raise ValueError("weights sum to more than float64 can hold; scale them down")

        whole, parts = Extras(), [Extras() for _ in self.group_names or ()] if plan.ranked or plan.binned else []
        rankings = None
        if plan.ranked or plan.resamples:
            rankings = self.rankings(
                batch, sums.backend.get(sums.tables["levels"]) if "levels" in sums.tables else None
            )
        for extras, own in (([whole], pooled), (parts, sums)):
            if rankings and plan.ranked and extras:
                rankings.fill(extras, plan.ranked, plan.column)
            if plan.binned:
                fill_binned(extras, plan.binned, own.backend.get(own.tables["grid"]), problem)
        device, groups = self.backend.name, Groups()
        if self.group_names:
            codes = {self.group_names[i]: i for i in np.flatnonzero(by_group[0].any(axis=1)).tolist()}
            groups = Groups(
                codes, partial(_group_report, plan, device, by_group, Tallied(sums, problem, self.origin), parts)
            )
        report = _report(plan, device, table[:, 0], Tallied(pooled, problem, self.origin), whole, groups)
        if rankings and plan.resamples and with_intervals:
            return intervals.added(report, plan, rankings)
        return report
