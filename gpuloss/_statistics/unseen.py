"""How far a value would move with a few rows of a kind that the sample happens to lack.

Resampling cannot draw a false positive from a sample that has none. So every interval also allows for z² rows of the
worst kind, as Wilson's does for a plain share. All of it works on host arrays.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._backend import Array
from .._inputs import Problem
from .._metrics import MARGIN_LOSSES, Metric, Weighted, counts
from .._scan.terms import OUTSIDE_TOP
from .intervals import Bounds, normal_quantile

MOST_CLASSES_HIT = 4
"""About z², the number of unseen rows."""
MISPLACED = 0.36
"""The share of its pairs that an unseen row loses: about the most that keeps an AUC interval as narrow as DeLong's."""
COSTS = ("classifcost", "mincost")
POOLED = ("micro", "weighted")
"""The averages in which each row counts alike, so that they move as if their classes were one."""
_SHARES = ("classiferror", "agreement", "flips")
"""The terms that are 0 or 1."""


class Side(NamedTuple):
    """The rows of a class, or of all the other classes. The first three fields may be arrays."""

    weight: Array
    share: Array
    """The share of that weight in a typical row or cluster: one over their effective number (Kish)."""
    rows: Array
    clustered: bool

    @classmethod
    def stacked(cls, sides: Sequence["Side"]) -> "Side":
        weight, share, rows = np.transpose([side[:3] for side in sides])
        return cls(weight, share, rows, sides[0].clustered)

    @property
    def alone(self) -> Array:
        """Whether one row or cluster holds all the weight, if there is any, so that there is no variance."""
        return np.logical_not(self.share < 1 - 1e-9)

    @property
    def units(self) -> Array:
        """How many observations a variance rests on: the effective number of clusters.

        For independent rows, only what unequal weights take away counts; with equal ones, it is infinite.
        """
        return np.divide(1, self.share if self.clustered else np.maximum(self.share - np.divide(1, self.rows), 0))

    def step(self, seen: Array) -> Array:
        """The share of one unseen row, of a kind that makes up the share `seen` of this side.

        Mistakes may come in whole clusters. But the more of them there are, the more their variance can be trusted.
        """
        if not self.clustered:
            return self.share
        return np.maximum(np.divide(1, self.rows), self.share / (1 + seen * self.rows))

    def taken(self, seen: Array, level: float) -> Array:
        """The share that all the unseen rows would have, once added."""
        added = normal_quantile(level) ** 2 * self.step(seen)
        return np.nan_to_num(added / (1 + added))

    def at(self, index: Array) -> "Side":
        return Side(self.weight[index], self.share[index], self.rows[index], self.clustered)

    def pooled(self) -> "Side":
        """The classes on the last axis as one."""
        total = self.weight.sum(axis=-1, keepdims=True)
        share = np.nansum(self.share * (self.weight / total) ** 2, axis=-1, keepdims=True)
        return Side(total, share, self.rows.sum(axis=-1, keepdims=True), self.clustered)

    def others(self) -> "Side":
        """For each class on the last axis, all the others as one."""
        if self.weight.shape[-1] == 2:  # without cancellation
            return Side(self.weight[..., ::-1], self.share[..., ::-1], self.rows[..., ::-1], self.clustered)
        whole = self.pooled()
        own = self.weight / whole.weight
        share = np.maximum(whole.share - np.nan_to_num(self.share) * own**2, 0) / (1 - own) ** 2
        return Side(whole.weight - self.weight, share, whole.rows - self.rows, self.clustered)


def both(positives: Side, negatives: Side) -> Side:
    """The two sides of a binary problem as one."""
    weight, share, rows, clustered = Side.stacked([positives, negatives]).pooled()
    return Side(weight[0], share[0], rows[0], clustered)


def combined_units(units: Array, most: float) -> float:
    """The `Side.units` of a value in which classes with these count alike, by Satterthwaite's rule; `most` at most."""
    shares = np.divide(1, units)
    return float(np.fmin(np.nansum(shares) ** 2 / np.nansum(shares**3), most))


class Reach(NamedTuple):
    """The least and the most that unseen rows would make of a value."""

    headline: Bounds
    per_class: Bounds


def is_share(metric: Metric) -> bool:
    """Whether it is the share of rows that are right, or wrong."""
    if metric.term:
        return metric.term in _SHARES or metric.term.startswith(OUTSIDE_TOP)
    return metric.name.endswith("accuracy") and metric.name != "balanced_accuracy"


def per_class(table: Array, problem: Problem) -> Array:
    """From the axes (label, class) to one value for each class, or for the positives of each multilabel label."""
    return table[:, 1] if problem.multilabel else table[0]


def _fall_of_mean(value: float, values: Array, falls: Array) -> float:
    """How far the mean of the defined `values` falls, if each alone would fall so far with all the unseen rows."""
    falls = np.nan_to_num(np.minimum(falls, values))
    count = np.count_nonzero(~np.isnan(values))
    # Spread over classes, the rows take more than they can in one: each as much as the first. But they are few.
    spread = np.nan_to_num(falls / (1 - falls / values), posinf=math.inf).max() / count
    return float(np.fmin(1 / (1 / spread + np.divide(1, value)), np.sort(falls)[-MOST_CLASSES_HIT:].sum() / count))


def of_average(value: float, values: Array, bounds: Bounds) -> Bounds:
    """For the mean of the defined `values`, which lie between 0 and 1 and have the reach `bounds`."""
    down = _fall_of_mean(value, values, values - bounds[0])
    return value - down, value + _fall_of_mean(1 - value, 1 - values, bounds[1] - values)


def _mistake(term: str, problem: Problem, by_class: bool) -> Array:
    """What an ordinary mistake in each class adds to a term; NaN if the term has no known scale."""
    if term in COSTS and problem.cost is not None:
        return problem.cost.max(axis=1 if by_class else None)
    if term == "log_loss":
        return 1 + math.log(problem.n_classes)
    if term == "brier":
        return 1.0 if problem.binary else 2.0
    return 1.0 if term in (*MARGIN_LOSSES, *_SHARES, "mincost") or term.startswith(OUTSIDE_TOP) else math.nan


def _range_of(term: str, w: Weighted, side: Side) -> tuple[Array, Array]:
    """What a row of each class adds to a term if it is right, and after an ordinary mistake."""
    problem = w.problem
    if term in COSTS and problem.cost_by_row:
        best, worst = np.sort(
            [np.nan_to_num(w.columns[f"cost_if_{own}"][0] / side.weight) for own in ("right", "wrong")], axis=0
        )
        return best, worst
    best = 0.0
    if term in COSTS and problem.cost is not None and problem.binary:
        best = np.minimum(problem.cost.diagonal(), 0)
    return best, _mistake(term, problem, side.weight.shape[-1] > 1)


def _of_mean(totals: Array, worst: Array, side: Side, level: float) -> tuple[Bounds, Bounds]:
    """For the mean of a term from 0 to `worst`: each label's reach, and that of each (label, class)."""

    def changes(mean: Array, most: Array, own: Side) -> Array:
        share = np.clip(np.divide(mean, most), 0, 1)
        down, up = own.taken(1 - share, level) * mean, own.taken(share, level) * np.maximum(most - mean, 0)
        return np.nan_to_num(np.array([down, up]))

    whole, means = side.pooled(), totals / side.weight
    mean, parts = totals.sum(axis=-1, keepdims=True) / whole.weight, side.weight / whole.weight
    by_class = changes(means, worst, side)
    anywhere = changes(mean, (parts * worst).sum(axis=-1, keepdims=True), whole)
    down, up = np.maximum(anywhere[..., 0], (by_class * parts).max(axis=-1))
    return (mean[:, 0] - down, mean[:, 0] + up), (means - by_class[0], means + by_class[1])


def _of_term(metric: Metric, value: float, w: Weighted, side: Side, level: float) -> Reach:
    assert metric.term is not None
    best, worst = _range_of(metric.term, w, side)
    by_label, by_class = _of_mean(w.columns[metric.term][0] - best * side.weight, worst - best, side, level)
    by_label = np.array(by_label) + (best * side.weight).sum(axis=-1) / side.weight.sum(axis=-1)
    by_class = np.array(by_class) + best
    if metric.of_mean:  # which may reverse the order
        by_label = tuple(np.sort(metric.of_mean(w, np.array(by_label)), axis=0))
        by_class = tuple(np.sort(metric.of_mean(w, np.array(by_class)), axis=0))
    if w.problem.multilabel:
        values = metric.value(w)[0]
        chosen = w.chosen(np.ones(values.size, bool))
        down, up = np.nan_to_num([values - by_label[0], by_label[1] - values])[:, chosen].max(axis=1) / chosen.sum()
        return Reach((value - down, value + up), by_label)
    return Reach((by_label[0][0], by_label[1][0]), (by_class[0][0], by_class[1][0]))


def _against_the_rest(metric: Metric, w: Weighted, side: Side, level: float) -> Array:
    """A metric of each class against the rest: as it is, and then with unseen rows in each of the four cells."""
    problem = w.problem
    tp, fn, fp = (per_class(column[0], problem) for column in (w.right, w.columns["wrong"], w.false))
    side, others = (own.at((..., 1) if problem.multilabel else 0) for own in (side, side.others()))
    if metric.average in POOLED:
        kept = counts.in_average(w)[0]
        tp, fn, fp = (cell[kept].sum(keepdims=True) for cell in (tp, fn, fp))
        side, others = side.at(kept).pooled(), others.at(kept).pooled()
    tn = np.maximum(others.weight - fp, 0)
    missed, found = tp * side.taken(fn / side.weight, level), fn * side.taken(tp / side.weight, level)
    raised, cleared = tn * others.taken(fp / others.weight, level), fp * others.taken(tn / others.weight, level)
    # A side that has no rows gets some, as heavy as those of the other side.
    added = normal_quantile(level) ** 2
    found = np.where(side.weight > 0, found, added * others.step(0) * others.weight)
    raised = np.where(others.weight > 0, raised, added * side.step(0) * side.weight)
    cases = [
        (tp, fn, fp, tn),
        (tp - missed, fn + missed, fp, tn),
        (tp + found, np.maximum(fn - found, 0), fp, tn),
        (tp, fn, fp + raised, np.maximum(tn - raised, 0)),
        (tp, fn, fp - cleared, tn + cleared),
    ]
    as_labels = replace(problem, n_classes=2, multilabel=True, positive=1, singled_out=False)
    return metric._replace(average=None).by_class(Weighted.of_outcomes(np, as_labels, *np.swapaxes(cases, 0, 1)))


def of_tallied(metric: Metric, value: float, w: Weighted, side: Side, level: float) -> Reach:
    """`side` has the axes (label, class), and `w` one group."""
    problem = w.problem
    if metric.term:
        return _of_term(metric, value, w, side, level)
    several = not problem.binary
    if metric.whole_rows or (several and not metric.rate and metric.name != "balanced_accuracy"):
        # The value moves with the share of rows that are wrong; MCC and kappa do so faster, by chance agreement.
        wrong = w.columns["wrong"][0] if several else (1 - value) * side.weight
        (fewest, most), _ = _of_mean(wrong, 1.0, side, level)
        error = wrong.sum(axis=-1) / w.total[0]
        scale = 1 if is_share(metric) or metric.whole_rows else 1 - ((side.weight / w.total[0]) ** 2).sum()
        bounds = value - np.max(most - error) / scale, value + np.max(error - fewest) / scale
        return Reach(bounds, bounds)
    if several and not metric.rate:
        metric = metric._replace(rate=counts.recall)  # balanced accuracy is the mean recall
    table = _against_the_rest(metric, w, side, level)
    low, high = np.fmin.reduce(table), np.fmax.reduce(table)
    if metric.average in POOLED:
        changes = np.nan_to_num(table - table[0])
        bounds = value + np.minimum(changes, 0).sum(), value + np.maximum(changes, 0).sum()
        return Reach(bounds, bounds)
    if not problem.multilabel and not (metric.rate and metric.is_average(problem)):
        return Reach((low[problem.positive], high[problem.positive]), (low, high))
    values, bounds = table[0], (low, high)
    if metric.rate:
        values = np.where(counts.in_average(w)[0], values, math.nan)
    else:
        values = np.where(w.chosen(~np.isnan(values)), values, math.nan)
    if not problem.multilabel:  # one class's miss is another's false alarm, so the changes add up
        changes = np.nan_to_num(table - values)
        bounds = values + np.minimum(changes, 0).sum(axis=0), values + np.maximum(changes, 0).sum(axis=0)
    return Reach(of_average(value, values, bounds), (low, high))


def of_ranked(name: str, value: Array, positives: Side, negatives: Side, level: float) -> Bounds:
    """For a ranking metric of one class against the rest, scaled so that 1 is best and 0 worst."""
    added = normal_quantile(level) ** 2

    def step(wrong: Array) -> Array:
        """The share of the value that one misplaced row takes."""
        own, other = positives.step(wrong), negatives.step(wrong)
        larger = np.maximum(own, other)
        if name != "roc_auc":
            return larger
        # A misplaced row still beats much of the other class, unless the sample is tiny.
        return np.maximum(MISPLACED * larger, 3 * own * other)

    down, up = step(1 - value), step(value)
    if name in ("average_precision", "break_even"):  # a false positive counts against the positives' weight
        odds = negatives.weight / positives.weight
        down = np.maximum(positives.step(1 - value), negatives.step((1 - value) / odds) * odds * value)
        up = positives.step(value)
    return value / (1 + added * down), 1 - (1 - value) / (1 + added * up)
