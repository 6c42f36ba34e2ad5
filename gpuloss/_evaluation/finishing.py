"""From totals, and the rows that were kept, to a report."""

import math
from bisect import bisect_left
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._backend import Array, Origin
from .._inputs import Batch, brief
from .._metrics import over_labels, reweighted, tables_of
from .._scan import Sums, Totals, check
from .._scan.totals import HEADER, first_infinite
from . import intervals, percentiles
from .plan import Plan
from .ranking import BY_COLUMN, Columns, Extras, Rankings, fill_binned, no_rows
from .report import GroupColumns, Groups, Report
from .results import Tallied
from .roster import Roster, each_grouping
from .worst import Worst

NO_GROUPS, NO_EXTRAS = Groups(), Extras()
"""Shared by all reports that have none, so nothing is ever added to them."""


def _values(plan: Plan, sums: Sums, header: Array) -> tuple[Array, Array]:
    """On the host: the header, and (rows, total weight, then each tallied metric; group; label)."""
    sums = reweighted(sums, plan.problem)
    tables = tables_of(sums)
    fetched = sums.backend.of_tables(plan.formula(sums.columns, tuple(tables)), list(tables.values()), header)
    return fetched[:HEADER], fetched[HEADER:].reshape(-1, *tables["classes"].shape[1:3])


def _undefined(plan: Plan, table: Array) -> list[str]:
    """Why values are NaN."""
    notes = []
    for metric, missing in zip(plan.metrics, np.isnan(table[2:]), strict=True):
        why = metric.undefined if table[1].any() else "no row has weight"
        if missing.all():
            notes.append(f"{metric.name} is undefined: {why}")
        elif missing.any():
            names = brief([plan.problem.shown[i] for i in np.flatnonzero(missing).tolist()])
            notes.append(f"{metric.name} leaves out the labels {names}, for which it is undefined")
    return notes


def _infinite(plan: Plan, header: Array, table: Array) -> list[str]:
    """Which row makes the log loss infinite."""
    if (position := first_infinite(header)) is None:
        return []
    names = [
        m.name for m, values in zip(plan.metrics, table[2:], strict=True) if m.term == "log_loss" and np.inf in values
    ]
    row, label = divmod(position, plan.problem.n_labels)
    place = f"row {row}, label {plan.problem.shown[label]!r:.60}," if plan.problem.multilabel else f"row {row}"
    return [f"{name} is infinite: {place} gives its true class the probability 0" for name in names[:1]]


def _report(
    plan: Plan, device: str, table: Array, tallied: Tallied, extras: Extras, notes: list[str], groups: Groups
) -> Report:
    """From one group's slice of `_values`."""
    if table.shape[1] == 1:  # lists are quicker for so few
        rows, _, *values = table[:, 0].tolist()
        has_nan = any(map(math.isnan, values))
    else:
        rows, values = table[0].max(), over_labels(table[2:], plan.problem).tolist()
        has_nan = bool(np.isnan(table[2:]).any())
    if has_nan:
        notes = notes + _undefined(plan, table)
    named = dict(zip(plan.tallied_names, values, strict=True))
    if extras.values:
        named = {name: (named | extras.values)[name] for name in plan.names}
    return Report(named, tallied, plan.views, extras, int(rows), device, (*notes, *extras.notes), groups)


def _extras(plan: Plan) -> Extras:
    return Extras(column=plan.column, average_over=plan.problem.average_over)


@dataclass
class _GroupValues:
    """The numbers of all groups, by place. Unless a metric needs `extras`, a group has no object until it is read."""

    plan: Plan
    device: str
    tallied: Tallied
    table: Array
    """From `_values`."""
    extras: list[Extras]
    ranked: list[tuple[list[int], dict[str, Columns]]] = field(default_factory=list)
    """For each grouping: the places of its groups, in rising order, and `Rankings.values`."""

    def report(self, place: int) -> Report:
        own = self.extras[place] if self.extras else _extras(self.plan)
        for places, found in self.ranked:
            if (group := bisect_left(places, place)) < len(places) and places[group] == place:
                for name, columns in found.items():
                    own.add(name, *columns.of_group(group))
        tallied = replace(self.tallied, group=place)
        return _report(self.plan, self.device, self.table[:, place], tallied, own, [], NO_GROUPS)

    def columns(self) -> GroupColumns:
        problem = self.plan.problem
        values = dict(zip(self.plan.tallied_names, over_labels(self.table[2:], problem), strict=True))
        for places, found in self.ranked:
            for name, columns in found.items():
                values.setdefault(name, np.full(self.table.shape[1], np.nan))[places] = columns.mean(
                    problem.average_over
                )
        for name in self.plan.names:
            if name not in values:
                values[name] = np.array([own.values.get(name, np.nan) for own in self.extras])
        return GroupColumns(self.table[0].max(axis=-1).astype(np.int64), values)


def _require_weight(table: Array) -> None:
    weights = table[1].tolist()
    if not any([weight > 0 for weight in weights]):
        if table[0].any():
            raise ValueError("prior is zero for every class that occurs in y; give one of them a positive prior")
        raise no_rows()
    if np.inf in weights:
        raise ValueError("weights sum to more than float64 can hold; scale them down")


def _fill(extras: list[Extras], plan: Plan, ranked: list[str], rankings: Rankings) -> None:
    """Add the values that need the rows: for all of them, given one `Extras`, or for each group."""
    if ranked:
        rankings.fill(extras, ranked, plan.column, plan.request.bins)
    if plan.percentiles:
        percentiles.fill(extras, plan.percentiles, rankings)


def _groups(
    plan: Plan, device: str, tallied: Tallied, header: Array, roster: Roster, rankings: Rankings | None
) -> Groups:
    sums, extras, ranked = tallied.sums, [], [name for name in plan.ranked if name not in BY_COLUMN]
    with np.errstate(all="ignore"):
        table = _values(plan, sums, header)[1]
    if ranked or plan.binned or plan.percentiles:
        extras = [_extras(plan) for _ in roster.places]
    if plan.binned:
        fill_binned(extras, plan.binned, sums.backend.get(sums.tables["grid"]), plan.problem)
    occupied = table[0].any(axis=1).tolist()
    codes = {key: code for key in roster.in_order() if occupied[code := roster.places[key]]}
    values = _GroupValues(plan, device, tallied, table, extras)
    titles = tuple([title for title in roster.orders if title is not None])
    for places, rows in each_grouping(roster, rankings) if rankings else ():
        values.ranked.append((places, rows.values(plan.ranked, plan.column, len(places))))
        if extras:
            _fill([extras[place] for place in places], plan, ranked, rows)
    return Groups(codes, values.report, values.columns, titles)


def _without_rows(roster: Roster, groups: Groups) -> list[str]:
    """Which groups have no report."""
    if len(groups) == len(roster.places):
        return []
    keys = [key for key in roster.in_order() if key not in groups.codes]
    which = f"the group {keys[0]!r:.60} has" if len(keys) == 1 else f"the {len(keys):,} groups {brief(keys, 20)} have"
    return [f"{which} no report, for lack of rows that are not ignored and have weight"]


def _pooled(sums: Sums, roster: Roster) -> Sums:
    if roster.several:  # each grouping has all the rows
        return sums.pooled_over(np.array(next(iter(roster.members().values()))))
    return sums.pooled()


def finished(
    plan: Plan,
    roster: Roster,
    origin: Origin,
    level_dtype: Any,
    worst: Worst | None,
    totals: Totals,
    columns: dict[str, Array],
    batch: Batch | None,
    with_intervals: bool = True,
) -> Report:
    """`columns` has the terms of the rows, and `level_dtype` is that of 16-bit scores whose values are counted."""
    problem, backend = plan.problem, totals.backend
    on_host = (bool(roster.orders) or problem.prior is not None) and totals.layout.size < backend.sizes.finished_from
    header, sums = totals.read(on_host or plan.finishes_on_host, snapshot=totals.streaming)
    pooled = _pooled(sums, roster) if roster.orders else sums
    with np.errstate(all="ignore"):  # 0/0 is NaN by design
        fetched, table = _values(plan, pooled, header)
        check(fetched, problem, batch)
    _require_weight(table := table[:, 0])

    whole = _extras(plan) if plan.ranked or plan.resamples or plan.percentiles or plan.binned else NO_EXTRAS
    rankings = None
    if plan.ranked or plan.resamples or plan.percentiles:
        levels = None if level_dtype is None else (sums.backend.get(sums.tables["levels"]), level_dtype)
        rankings = Rankings(problem, backend, origin, columns, batch, levels)
        _fill([whole], plan, plan.ranked, rankings)
    if plan.binned:
        fill_binned([whole], plan.binned, pooled.backend.get(pooled.tables["grid"]), problem)
    groups, notes = NO_GROUPS, plan.notes + _infinite(plan, fetched, table)
    if roster.orders:
        groups = _groups(plan, backend.name, Tallied(sums.by_group(), problem, origin), header, roster, rankings)
        notes += _without_rows(roster, groups)
    report = _report(plan, backend.name, table, Tallied(pooled, problem, origin), whole, notes, groups)
    if worst:
        report = replace(report, worst=worst.rows(), worst_by=worst.loss)
    if not (rankings and plan.resamples and with_intervals):
        return report
    return intervals.added(report, plan, roster, rankings)
