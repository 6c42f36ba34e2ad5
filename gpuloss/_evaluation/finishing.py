"""From totals, and the rows that were kept, to a report."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._backend import Array, Origin
from .._inputs import Batch, brief
from .._metrics import over_labels, reweighted, tables_of
from .._scan import Sums, Totals, check
from .._scan.totals import HEADER, first_infinite
from . import intervals, percentiles
from .plan import Plan
from .ranking import Extras, Rankings, fill_binned, no_rows
from .report import GroupColumns, Groups, Report
from .results import Tallied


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
    values = table[2:]
    if np.count_nonzero(np.isnan(values)):
        notes = notes + _undefined(plan, table)
    named = dict(zip([metric.name for metric in plan.metrics], over_labels(values, plan.problem).tolist(), strict=True))
    if extras.values:
        named = {name: (named | extras.values)[name] for name in plan.names}
    rows = int(max(table[0].tolist()))
    return Report(named, tallied, plan.views, extras, rows, device, (*notes, *extras.notes), groups)


def _group_report(plan: Plan, device: str, table: Array, whole: Tallied, extras: list[Extras], code: int) -> Report:
    own = extras[code] if extras else Extras()
    return _report(plan, device, table[:, code], replace(whole, group=code), own, [], Groups())


def _group_columns(plan: Plan, table: Array, extras: list[Extras]) -> GroupColumns:
    values = dict(zip([metric.name for metric in plan.metrics], over_labels(table[2:], plan.problem), strict=True))
    for name in plan.names:
        if name not in values:
            values[name] = np.array([own.values.get(name, np.nan) for own in extras])
    return GroupColumns(table[0].max(axis=-1).astype(np.int64), values)


def _require_weight(table: Array) -> None:
    weights = table[1].tolist()
    if not any(weight > 0 for weight in weights):
        if table[0].any():
            raise ValueError("prior is zero for every class that occurs in y; give one of them a positive prior")
        raise no_rows()
    if np.inf in weights:
        raise ValueError("weights sum to more than float64 can hold; scale them down")


def finished(
    plan: Plan,
    totals: Totals,
    places: dict[Any, int] | None,
    origin: Origin,
    batch: Batch | None,
    rankings_of: Callable[[Batch | None, Array], Rankings],
    with_intervals: bool,
) -> Report:
    """`places` has each group's place in the totals, and `rankings_of` gives the rows, or the counted 16-bit scores."""
    problem, backend = plan.problem, totals.backend
    on_host = (places is not None or problem.prior is not None) and totals.layout.size < backend.sizes.finished_from
    header, sums = totals.read(on_host or plan.finishes_on_host, snapshot=totals.streaming)
    pooled = sums if places is None else sums.pooled()
    with np.errstate(all="ignore"):  # 0/0 is NaN by design
        fetched, table = _values(plan, pooled, header)
        check(fetched, problem, batch)
        by_group = None if places is None else _values(plan, sums.by_group(), header)[1]
    _require_weight(table := table[:, 0])

    blank = partial(Extras, average_over=problem.average_over)
    whole, parts = blank(), [blank() for _ in places or ()] if plan.ranked or plan.binned or plan.percentiles else []
    rankings = None
    if plan.ranked or plan.resamples or plan.percentiles:
        rankings = rankings_of(batch, sums.backend.get(sums.tables["levels"]) if "levels" in sums.tables else None)
    for extras, own in (([whole], pooled), (parts, sums)):
        if rankings and plan.ranked and extras:
            rankings.fill(extras, plan.ranked, plan.column, plan.request.bins)
        if rankings and plan.percentiles and extras:
            percentiles.fill(extras, plan.percentiles, rankings)
        if plan.binned:
            fill_binned(extras, plan.binned, own.backend.get(own.tables["grid"]), problem)
    groups = Groups()
    if places is not None and by_group is not None:
        occupied, tallied = by_group[0].any(axis=1).tolist(), Tallied(sums.by_group(), problem, origin)
        codes = {name: code for name, code in places.items() if occupied[code]}
        make = partial(_group_report, plan, backend.name, by_group, tallied, parts)
        groups = Groups(codes, make, partial(_group_columns, plan, by_group, parts))
    notes = plan.notes + _infinite(plan, fetched, table)
    report = _report(plan, backend.name, table, Tallied(pooled, problem, origin), whole, notes, groups)
    return intervals.added(report, plan, rankings) if rankings and plan.resamples and with_intervals else report
