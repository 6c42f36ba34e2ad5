"""An interval beside each value of a report, by the method that holds for it. See docs/statistics.md."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .._backend import Array
from .._metrics import Metric, Weighted, counts
from .._ranking.draws import Draws
from .._ranking.ranked import Scored
from .._scan.terms import OUTSIDE_TOP
from .._statistics import Interval, intervals, placements
from .._statistics.replicates import Replicates, Sample
from .curves import CURVES
from .plan import Plan
from .ranking import AREAS, Rankings, group_rows
from .report import Report

Bounds = tuple[Array, Array]
_RATES = {"precision": counts.precision, "recall": counts.recall, "specificity": counts.specificity}
_RATES |= {"iou": counts.iou, "f1": counts.iou}  # F1 is 2 IoU / (1 + IoU)


def sample_of(
    rankings: Rankings, column: int | None, group: int | None = None, cells: Array = None, n_groups: int = 1
) -> Sample:
    """All rows, or one group's, whose `cells` are given. `column` limits ranking to one class."""
    problem, backend, columns = rankings.problem, rankings.backend, rankings.columns
    columns, rows, labels = {name: a for name, a in columns.items() if name != "matrix"}, None, problem.n_labels
    if group is not None:
        rows = backend.native.unique(cells // labels)
        columns = {name: a.reshape(-1, labels)[rows].reshape(-1) for name, a in columns.items()}
        columns["mark"] = columns["mark"] * (columns["group"] == group)
    chosen = [column] if rankings.single or column is not None else range(len(problem.titles))

    def problems() -> Iterator[Scored]:
        for own in chosen:
            scored = rankings.scored(own, n_groups)
            if rows is not None:
                scored = scored.take(rows)
                scored = scored._replace(mark=scored.mark * (columns["mark"][(own or 0) % labels :: labels] != 0))
            yield scored

    return Sample(problem, backend, columns, problems, chosen, rankings.prior_of(column))


def _is_share(metric: Metric) -> bool:
    """Whether it is the share of rows that are right, or wrong."""
    term = metric.term or ""
    return (
        (metric.name.endswith("accuracy") and metric.name != "balanced_accuracy")
        or term == "classiferror"
        or term.startswith(OUTSIDE_TOP)
    )


def _counted(name: str, value: Array, n: Array, level: float) -> Bounds:
    if name != "f1":
        return intervals.wilson(value, n, level)
    low, high = intervals.wilson(value / (2 - value), n, level)
    return 2 * low / (1 + low), 2 * high / (1 + high)


class _Builder:
    def __init__(self, report: Report, plan: Plan, sample: Sample, of_curves: Sample) -> None:
        assert plan.request.confidence_level is not None
        self.report, self.plan, self.sample, self.of_curves = report, plan, sample, of_curves
        self.level, self.problem = plan.request.confidence_level, plan.problem
        self.w: Weighted = report._tallied.weighted
        self.plain = report._tallied.counts_rows and "cluster" not in sample.columns
        """Whether the rows are independent and of equal weight, so that counts are binomial."""
        self.single = self.problem.binary and not self.problem.multilabel
        self.notes: list[str] = []

    def _trials(self, metric: Metric) -> Array | None:
        """If the metric is a binomial proportion: the number of trials in each class or label."""
        w, multilabel = self.w, self.problem.multilabel
        if metric.name in _RATES:
            whole = _RATES[metric.name](w).whole
            return whole[0, :, 1] if multilabel else whole[0, 0]
        return (w.total[0] if multilabel else w.support[0, 0]) if _is_share(metric) else None

    def _exact(self, metric: Metric) -> Array | None:
        """The number of trials behind a headline value that is a binomial proportion."""
        if self.plain and _is_share(metric) and (not self.problem.multilabel or metric.name == "subset_accuracy"):
            return self.sample.n_units
        return self._trials(metric)[1] if self.plain and self.single and metric.name in _RATES else None  # type: ignore[index]

    def _units(self, metric: Metric | None) -> Array:
        """About how many independent rows stand behind each per-class value."""
        rows = self.w.rows[0]
        if self.problem.multilabel:
            rows = rows[:, 1] if metric is None or metric.rate else rows.sum(axis=1)
        elif metric and metric.name == "specificity":
            rows = rows.sum() - rows
        return np.minimum(rows.reshape(-1), self.sample.n_units)

    def _put(self, name: str, bounds: Bounds, method: str) -> None:
        value = self.report[name]
        low, high = (math.nan, math.nan) if math.isnan(value) else (float(bounds[0]), float(bounds[1]))
        if math.isnan(low) and not math.isnan(value):
            self.notes.append(f"{name} has no interval: it is infinite, or there are too few rows or clusters")
        self.report._extras.intervals[name] = Interval(value, min(low, value), max(high, value), self.level, method)

    def _headline(self, name: str, metric: Metric | None, drawn: Replicates, left_out: Replicates) -> None:
        value, units = self.report[name], self.sample.n_units
        if metric and (trials := self._exact(metric)) is not None:
            return self._put(name, _counted(name, value, trials, self.level), "Wilson")
        if name == "roc_auc" and self.single:
            (scored,) = self.sample.problems()
            found = placements.influence(self.sample.backend, scored)
            clustered = "cluster" in self.sample.columns  # then as Obuchowski does
            parts = self.sample.backend.bincount(self.sample.units, found.values, units) if clustered else found.values
            bounds = intervals.on_logit_scale(value, parts, clustered, min(found.fewest, units), self.level)
            return self._put(name, bounds, "DeLong, logit scale")
        values = drawn.values[name]
        defined = values[~np.isnan(values)]
        if defined.size < values.size and not math.isnan(value):
            self.notes.append(
                f"{name} was undefined in {values.size - defined.size} of {values.size} resamples, which are left out"
            )
        spread = float(np.var(defined, ddof=1)) if defined.size > 1 and np.isfinite(defined).all() else math.nan
        bounded = name in (*AREAS, "break_even", "balanced_accuracy") or bool(metric and metric.rate)
        proportion = metric is not None and (_is_share(metric) or (self.single and name in _RATES))
        if proportion or (bounded and spread < 1e-24):  # percentiles fail at the edges
            n = units if not self.single or (metric and _is_share(metric)) else self._units(metric)[1]
            return self._put(name, intervals.effective_wilson(value, spread, n, self.level), "Wilson, effective size")
        return self._put(
            name, intervals.from_replicates(value, values, left_out.values[name], self.level, units), "BCa bootstrap"
        )

    def _per_class(self, name: str, metric: Metric | None, drawn: Replicates) -> None:
        values, trials = self.report._per_class[name], metric and self._trials(metric)
        if self.plain and trials is not None:
            bounds, method = _counted(name, values, trials, self.level), "Wilson"
        elif metric is None or metric.rate or trials is not None or name == "balanced_accuracy":
            bounds = intervals.effective_wilson(values, drawn.variances[name], self._units(metric), self.level)
            method = "Wilson, effective size"
        else:
            positive = name not in ("edge", "mcc", "kappa")
            bounds = intervals.from_moments(values, drawn.variances[name], self._units(metric), self.level, positive)
            method = "bootstrap standard error" + ", log scale" * positive
        self.report._extras.per_class_intervals[name] = Interval(values, bounds[0], bounds[1], self.level, method)

    def build(self) -> Report:
        plan, request, sample = self.plan, self.plan.request, self.sample
        metrics = {metric.name: metric for metric in plan.metrics if not metric.binned}
        ranked = [name for name in plan.ranked if name not in CURVES]
        drawn_metrics = [m for m in metrics.values() if self._exact(m) is None]
        areas = [name for name in ranked if name in AREAS and not (name == "roc_auc" and self.single)]

        def run(draws: Draws, by_class: bool) -> Replicates:
            found = sample.replicates(drawn_metrics, areas, draws, by_class=by_class)
            more = self.of_curves.replicates([], [name for name in ranked if name not in AREAS], draws)
            return Replicates(found.values | more.values, found.variances | more.variances)

        drawn = run(Draws.bootstrap(request.seed, sample.n_units, request.n_resamples), True)
        left_out = run(Draws.jackknife(request.seed, sample.n_units), False)
        for name in plan.names:
            if name in metrics or name in ranked:
                self._headline(name, metrics.get(name), drawn, left_out)
                if name in self.report._per_class:
                    self._per_class(name, metrics.get(name), drawn)
        if "ece" in plan.names:
            self.notes.append("ece has no interval: it is biased upwards, and resampling cannot undo that")
        return replace(self.report, notes=(*self.report.notes, *self.notes))


def added(report: Report, plan: Plan, rankings: Rankings) -> Report:
    """The report, and its groups, with intervals."""

    def built(own: Report, *group: Array) -> Report:
        sample = sample_of(rankings, None, *group)
        with np.errstate(all="ignore"):
            return _Builder(
                own, plan, sample, sample if plan.column is None else sample_of(rankings, plan.column, *group)
            ).build()

    if groups := report._groups:
        names, n_groups = {code: name for name, code in groups.codes.items()}, int(rankings.columns["group"].max()) + 1
        for code, cells in enumerate(group_rows(rankings.backend.native, rankings.columns["group"], n_groups)):
            if code in names:
                groups.made[code] = built(groups[names[code]], code, cells, n_groups)
    return built(report)
