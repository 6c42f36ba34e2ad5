"""An interval beside each value of a report, by the method that holds for it. See docs/statistics.md."""

import math
from dataclasses import replace
from functools import cache, partial
from itertools import chain

import numpy as np

from .._backend import Array, lazy, sizes, to_numpy
from .._metrics import Metric, Weighted, counts, split_average
from .._ranking import Draws
from .._scan import Loss
from .._statistics import Interval, intervals, replicates, unseen
from .._statistics.intervals import Bounds
from .._statistics.means import CLOSED_FORM_FROM, Mean
from .._statistics.recalibration import FITTED
from .._statistics.replicates import Replicates, Spread, Tally, spread_of
from .._statistics.sample import Sample
from .._statistics.thresholds import Resampler
from .._statistics.unseen import Side, is_share
from .percentiles import Distribution, share_of
from .plan import Plan
from .ranking import AREAS, AVERAGED_AREAS, OF_CURVES, QUANTILES, RISK, Rankings
from .report import Report
from .roster import Roster, each_group

EFFECTIVE_WILSON = "Wilson, effective size"
_BINOMIAL_RATES = {
    "precision": counts.precision,
    "recall": counts.recall,
    "specificity": counts.specificity,
    "npv": counts.npv,
    "iou": counts.iou,
    "f1": counts.iou,  # F1 is 2 IoU / (1 + IoU)
}
_WORST_AND_BEST = {
    **dict.fromkeys(("mcc", "kappa", "kappa_linear", "kappa_quadratic"), (-1.0, 1.0)),
    "expected_cost": (0.25, 0.0),
    "equal_error_rate": (1.0, 0.0),
    "aurc": (1.0, 0.0),
}
"""For the bounded values that do not run from 0 to 1."""


def sample_of(rankings: Rankings, column: int | None, name: str = "roc_auc") -> Sample:
    """The rows, ranked for the metric or view `name`. `column` limits ranking to one class."""
    view = RISK if name == "aurc" else name
    columns = {name: a for name, a in rankings.columns.items() if name != "matrix"}
    chosen = rankings.columns_of(view, column)
    prior = None if rankings.ranks_by_confidence(view) else rankings.prior_of(column)
    return Sample(rankings.problem, rankings.backend, columns, partial(rankings.rows_of, view), chosen, prior)


def _standard(name: str, values: Array) -> Array:
    """A bounded value, on the scale from 0 to 1."""
    worst, best = _WORST_AND_BEST.get(name, (0.0, 1.0))
    return np.clip((np.asarray(values) - worst) / (best - worst), 0, 1)


def _bounded(name: str, values: Array, spread: Spread, reach: Bounds, units: Array, level: float) -> Bounds:
    """The interval of a bounded value, whose `reach` is on the scale from 0 to 1."""
    worst, best = _WORST_AND_BEST.get(name, (0.0, 1.0))
    span = best - worst
    bias, variance = spread.bias(values) / span, spread.variance / span**2
    ends = intervals.effective_wilson(_standard(name, values), bias, variance, reach, units, level)
    # No sample makes a value certain. Ends that meet mean that it has too few rows to show the doubt.
    low, high = np.sort(worst + span * np.where(ends[0] < ends[1], ends, math.nan), axis=0)
    return low, high


def _binomial(name: str, values: Array, trials: Array, level: float) -> Bounds:
    if name != "f1":
        return intervals.wilson(values, trials, level)
    low, high = intervals.wilson(values / (2 - values), trials, level)
    return 2 * low / (1 + low), 2 * high / (1 + high)


def _with_unseen_loss(bounds: Bounds, reach: Bounds) -> Bounds:
    """The upper end also allows for mistakes that resampling cannot draw."""
    return bounds[0], np.where(reach[1] > bounds[1], reach[1], bounds[1])


class Builder:
    """Adds the intervals to one report. If it `is_compared` with another model's, only its headline values count."""

    def __init__(self, report: Report, plan: Plan, rankings: Rankings, is_compared: bool = False) -> None:
        assert plan.request.confidence_level is not None
        self.sample_for = cache(partial(sample_of, rankings))
        """Gives the report's rows, ranked for a class and a name."""
        sample = self.sample_for(None, "roc_auc")
        self.report, self.plan, self.sample, self.is_compared = report, plan, sample, is_compared
        is_group = report._tallied.group is not None
        if is_group and sample.clustered:
            report._extras.clusters = to_numpy(sample.clusters)
        self.level, self.problem = plan.request.confidence_level, plan.problem
        self.w: Weighted = report._tallied.weighted
        self.by_class = plan.by_class or not (sample.clustered or is_group)
        """With very many classes and only means, the totals of groups and clusters do not tell classes apart."""
        if not self.by_class:
            summed = [column.sum(axis=-1, keepdims=True) for column in self.w.columns.values()]
            self.w = Weighted(np, self.problem, list(self.w.columns), {"classes": summed})
            self.sample = sample.without_classes()
        self.plain = report._tallied.counts_rows and not sample.clustered
        """Whether the rows are independent and of equal weight, so that counts are binomial."""
        self.notes: dict[str, list[str]] = {name: [] for name in plan.names}
        self.occurring: Array = slice(None)
        """The classes that `w` and `classes` have."""
        self.intervals: dict[str, Interval] = {}
        self.replicates: dict[str, Array] = {}
        """Of each value that `build` has resampled. All of a ranking metric's may be off by one constant."""
        self.means: dict[str, Mean] = {}
        """The values that needed no replicates."""

    @lazy
    def draws(self) -> Draws:
        draws = Draws.coarse(self.plan.request.seed, self.sample.n_units, self.plan.request.n_resamples)
        return draws._replace(is_paired=self.is_compared)

    @lazy
    def classes(self) -> Side:
        return self.sample.classes(self.w)

    def _put(self, name: str, bounds: Bounds, method: str, why_none: str = "") -> None:
        value = self.report[name]
        low, high = float(bounds[0]), float(bounds[1])
        if math.isnan(value + low + high):
            low = high = math.nan
            if not math.isnan(value):
                why_none = why_none or "it is infinite, or there are too few rows or clusters"
                self.notes[name] = [f"{name} has no interval: {why_none}"]
        self.intervals[name] = Interval(value, min(low, value), max(high, value), self.level, method)

    def _put_per_class(self, name: str, bounds: Bounds, method: str, classes: Array = slice(None)) -> None:
        values = self.report._per_class[name]
        low, high = ends = np.full((2, values.size), math.nan)
        ends[:, classes] = np.minimum(bounds[0], values[classes]), np.maximum(bounds[1], values[classes])
        self.report._extras.per_class_intervals[name] = Interval(values, low, high, self.level, method)

    def _keep(self, name: str, drawn: Replicates) -> None:
        self.replicates[name] = drawn.values
        if (undefined := np.count_nonzero(np.isnan(drawn.values))) and not math.isnan(self.report[name]):
            self.notes[name].append(
                f"{name} was undefined in {undefined} of {drawn.values.size} resamples, which are left out"
            )

    def _trials_by_class(self, metric: Metric) -> Array | None:
        """The number of trials behind each per-class value, if these are binomial proportions."""
        w = self.w
        if self.plain and metric.name in _BINOMIAL_RATES:
            return unseen.per_class(_BINOMIAL_RATES[metric.name](w)[1][0], self.problem)
        if self.plain and is_share(metric):
            return w.total[0] if self.problem.multilabel else w.support[0, 0]
        return None

    def _trials(self, metric: Metric) -> Array | None:
        """The same for the headline value."""
        if self.plain and is_share(metric) and (not self.problem.multilabel or metric.whole_rows):
            return self.sample.n_units
        if self.problem.has_positive and (trials := self._trials_by_class(metric)) is not None:
            return trials[self.problem.positive]
        return None

    def _each_class(self, side: Side, metric: Metric) -> Side:
        """The rows of `side` that go with each per-class value."""
        own: Array = (0, ...)
        if self.problem.multilabel:
            side, own = (side, (..., 1)) if metric.rate else (side.pooled(), (..., 0))
        return side.at(own)

    def _units_by_class(self, metric: Metric) -> Array:
        """The `Side.units` behind each per-class value, which rests on that class, on the others, or on both."""
        units = self.sample.effective_clusters
        if metric.name != "specificity":
            units = np.fmin(units, self._each_class(self.classes, metric).units)
        if metric.rate and metric.name != "recall":
            units = np.fmin(units, self._each_class(self.classes.others(), metric).units)
        return units

    def _units(self, metric: Metric) -> float:
        """The `Side.units` behind the headline value."""
        side, most = self.classes, self.sample.effective_clusters
        if metric.rate and not metric.average and self.problem.has_positive:
            return float(self._units_by_class(metric)[self.w.problem.positive])
        if self.problem.prior is not None or not (metric.term or is_share(metric)):  # a small class counts as much
            return unseen.combined_units(side.units, most)
        return most if side.clustered else float(np.fmin.reduce(side.pooled().units[:, 0]))

    def _add_binomial(self, metric: Metric) -> None:
        """Those of a metric's values that are binomial proportions."""
        name = metric.name
        if (trials := self._trials(metric)) is not None:
            self._put(name, _binomial(name, self.report[name], trials, self.level), "Wilson")
        trials = self._trials_by_class(metric) if self.by_class else None
        if trials is not None and name in self.report._per_class:
            self._put_per_class(name, _binomial(name, self.report._per_class[name], trials, self.level), "Wilson")

    def _add_bounded(self, metric: Metric, drawn: Replicates) -> None:
        name, value, level = metric.name, self.report[metric.name], self.level
        headline, per_class = unseen.of_tallied(metric, value, self.w, self.classes, level)
        reach, spread = _standard(name, headline), drawn.spread()
        self._put(name, _bounded(name, value, spread, reach, self._units(metric), level), EFFECTIVE_WILSON)
        if drawn.per_class:
            values, reach = self.report._per_class[name][self.occurring], _standard(name, per_class)
            bounds = _bounded(name, values, drawn.per_class, reach, self._units_by_class(metric), level)
            self._put_per_class(name, bounds, EFFECTIVE_WILSON, self.occurring)

    def _add_loss(self, metric: Metric, drawn: Replicates, left_out: Replicates) -> None:
        name, value, level = metric.name, self.report[metric.name], self.level
        headline, per_class = unseen.of_tallied(metric, value, self.w, self.classes, level)
        positive, units = (
            name not in ("edge", "log_loss_change") and not isinstance(name, Loss),
            max(self._units(metric), 2),
        )
        if name in unseen.COSTS and (cost := self.problem.cost) is not None:
            positive = not self.problem.cost_by_row and bool(cost.min() >= 0)
        bounds = intervals.from_replicates(value, drawn.values, left_out.values, level, min(self.sample.n_units, units))
        if units < math.inf:  # replicates of a few clusters, or heavy rows, cannot reach as far as the t quantile asks
            low, high = intervals.from_moments(value, drawn.spread().variance, units, level, positive)
            bounds = np.minimum(bounds[0], low), np.maximum(bounds[1], high)
        self._put(name, _with_unseen_loss(bounds, headline), "BCa bootstrap")
        if drawn.per_class:
            values, side = self.report._per_class[name][self.occurring], self._each_class(self.classes, metric)
            effective = np.where(side.alone, math.nan, np.clip(1 / side.share, 2, self.sample.n_units))
            bounds = intervals.from_moments(values, drawn.per_class.variance, effective, level, positive)
            method = "bootstrap standard error, log scale" if positive else "bootstrap standard error"
            self._put_per_class(name, _with_unseen_loss(bounds, per_class), method, self.occurring)

    def _add_mean(self, metric: Metric) -> None:
        """A loss that is the plain mean of many rows, if no class needs an interval of its own."""
        name, sample = metric.name, self.sample
        if not (self.is_compared and self.plain) or self.problem.multilabel or sample.n_units < CLOSED_FORM_FROM:
            return
        if metric.term and not (metric.of_mean or is_share(metric)) and math.isfinite(value := self.report[name]):
            terms = sample.columns[metric.term]
            mean = self.means[name] = Mean(sample.backend, value, terms if sample.all_kept else terms[sample.kept])
            reach = unseen.of_tallied(metric, value, self.w, self.classes, self.level).headline
            self._put(name, _with_unseen_loss(mean.bounds(self.level), reach), "BCa bootstrap")

    def _add_tallied(self, metrics: list[Metric]) -> None:
        for metric in metrics:
            self._add_binomial(metric)
            self._add_mean(metric)
        metrics = [metric for metric in metrics if metric.name not in self.intervals]
        if not metrics:
            return
        tally = Tally(self.sample, metrics, self.draws)
        losses = [metric for metric in metrics if metric.term and not is_share(metric)]
        wants_classes = self.by_class and not self.is_compared
        by_class = [metric.name for metric in metrics if wants_classes and self._trials_by_class(metric) is None]
        if self.by_class and tally.classes.size < self.problem.n_classes:
            self.occurring, self.classes = tally.classes, self.classes.at((..., tally.classes))
            columns = [column[..., tally.classes] for column in self.w.columns.values()]
            self.w = Weighted(np, tally.problem, list(self.w.columns), {"classes": columns})
        drawn = tally.replicates(metrics, self.draws, by_class)
        left_out = tally.replicates(losses, Draws.jackknife(self.plan.request.seed, self.draws.n_blocks))
        for metric in metrics:
            self._keep(metric.name, drawn[metric.name])
            if metric in losses:
                self._add_loss(metric, drawn[metric.name], left_out[metric.name])
            else:
                self._add_bounded(metric, drawn[metric.name])

    def _too_few(self) -> str:
        return f"it needs two {'clusters' if self.sample.clustered else 'rows'} of each class"

    def _add_ranked(self, column: int | None, names: list[str]) -> None:
        if not names:
            return
        sample = self.sample_for(column, "aurc" if names == ["aurc"] else "roc_auc")
        sides = [sample.sides(own, scored) for own, scored in sample.problems()]
        if names == ["aurc"]:  # a mean over all rows, which needs none that is wrong
            sides = [(unseen.both(*own),) * 2 for own in sides]
        positives, negatives = (Side.stacked(side) for side in zip(*sides, strict=True))
        alone, overall, level = positives.alone | negatives.alone, sample.effective_clusters, self.level
        units = np.array([unseen.combined_units([own.units, other.units], overall) for own, other in sides])
        if split_average(names[0])[1] in unseen.POOLED:
            positives, negatives = positives.pooled(), negatives.pooled()
        for name, drawn in replicates.of_ranked(sample, names, self.draws).items():
            self._keep(name, drawn)
            value = self.report[name]
            values = self.report._extras.per_class.get(name, np.array([value]))
            standard = _standard(name, values)
            reach = unseen.of_ranked(split_average(name)[0], standard, positives, negatives, level)
            headline = unseen.of_average(_standard(name, value), self.report._extras.chosen(standard), reach)
            behind = unseen.combined_units(units, overall)
            spread, each = drawn.spread(), drawn.per_class
            if name == "expected_cost" and each:
                least = np.nan_to_num(replicates.optimism_of_hull(values, each.variance), posinf=0)
                spread, each = spread.with_optimism(value, least.mean()), each.with_optimism(values, least)
            bounds = _bounded(name, value, spread, headline, behind, level)
            self._put(name, (math.nan, math.nan) if alone.all() else bounds, EFFECTIVE_WILSON, self._too_few())
            if each and name in self.report._per_class:
                low, high = np.where(alone, math.nan, _bounded(name, values, each, reach, units, level))
                self._put_per_class(name, (low, high), EFFECTIVE_WILSON)

    def _add_percentiles(self) -> None:
        distribution = Distribution(self.problem, self.sample.columns)
        for name in self.plan.percentiles:
            if 0 < (share := share_of(name) or 0.0) < 1:
                self._put(name, distribution.bounds(share, self.level), "Woodruff")
            else:
                self.notes[name].append(f"{name} has no interval: more rows would move it without bound")

    def _add_fitted(self, name: str) -> None:
        drawn = self.replicates[name] = replicates.of_fitted(self.sample, name, self.draws)
        variance, side = spread_of(drawn).variance, self.classes
        units = unseen.combined_units(np.fmin(side.units, side.rows), self.sample.effective_clusters)
        bounds = intervals.from_moments(self.report[name], variance, max(units, 2), self.level, positive=False)
        self._put(
            name, (math.nan, math.nan) if side.alone.any() else bounds, "bootstrap standard error", self._too_few()
        )

    def _resamplers(self, view: str) -> dict[int | None, Resampler]:
        """For each problem of a view."""
        sample, request = self.sample_for(self.plan.column, view), self.plan.request
        settings = self.level, request.n_resamples, request.seed
        return {column: Resampler.of(sample, column, scored, *settings) for column, scored in sample.problems()}

    def _add_resamplers(self) -> None:
        """Give the curves their rows. Bands, and the intervals of points and bins, are found when they are read."""
        extras = self.report._extras
        for view, curve in extras.curves.items():
            found = self._resamplers(view)
            extras.curves[view] = replace(curve, _resampler=found.get(self.plan.column) or found[None])
        if extras.confidences:
            pairs = zip(extras.confidences, self._resamplers(QUANTILES).values(), strict=True)
            extras.confidences = [replace(own, _resampler=resampler) for own, resampler in pairs]

    @np.errstate(all="ignore")
    def build(self) -> Report:
        plan, sample = self.plan, self.sample
        self._add_tallied([metric for metric in plan.metrics if not metric.binned])
        if "roc_auc" in plan.names and self.problem.binary and not self.problem.multilabel:
            found = sample.auc.interval(self.level)
            self._put("roc_auc", (found.low, found.high), found.method, self._too_few())
        ranked = [name for name in plan.ranked if name not in self.intervals]
        self._add_ranked(None, [name for name in ranked if name in AREAS])
        self._add_ranked(plan.column, [name for name in ranked if name in OF_CURVES])
        self._add_ranked(None, [name for name in ranked if name == "aurc"])
        for name in ranked:
            if name in AVERAGED_AREAS:
                self._add_ranked(None, [name])
            elif name in FITTED:
                self._add_fitted(name)
        self._add_resamplers()
        if plan.percentiles:
            self._add_percentiles()
        for name in [metric.name for metric in plan.metrics if metric.binned]:
            self.notes[name].append(f"{name} has no interval: it is biased upwards, and resampling cannot undo that")
        extras = self.report._extras
        extras.intervals = {name: self.intervals[name] for name in plan.names if name in self.intervals}
        notes = [note for own in self.notes.values() for note in own]
        units = "clusters" if sample.clustered else "rows"
        resampling = f"{plan.request.n_resamples:,} resamples of {units} where an interval needs them"
        return replace(self.report, notes=(*self.report.notes, *notes), _resampling=resampling)


def added(report: Report, plan: Plan, roster: Roster, rankings: Rankings) -> Report:
    """The report with intervals, in each of its groups too."""
    groups, places = report._groups, set(report._groups.codes.values())
    parts = (Builder(groups.of_code(at), plan, rows) for at, rows in each_group(roster, rankings) if at in places)
    are_large = rankings.columns["mark"].size >= sizes.CPU.shared_groups_from * len(places)
    whole, *others = rankings.backend.each(Builder.build, chain([Builder(report, plan, rankings)], parts), are_large)
    groups.made.update({own._tallied.group: own for own in others if own._tallied.group is not None})
    return whole
