"""Metrics of the confusion counts."""

from collections.abc import Callable
from typing import NamedTuple

from .._backend import Array
from .weighted import Weighted

_SMALLEST = 5e-324


class Rate(NamedTuple):
    """A ratio in each class; the part is 0 wherever the whole is."""

    part: Array
    whole: Array


RateOf = Callable[[Weighted], Rate]


def precision(w: Weighted) -> Rate:
    return Rate(w.right, w.predicted)


def recall(w: Weighted) -> Rate:
    return Rate(w.right, w.support)


def specificity(w: Weighted) -> Rate:
    negatives = w.total[..., None] - w.support
    return Rate(
        w.xp.where(w.seen | (w.problem.binary or w.problem.singled_out), w.xp.maximum(negatives - w.false, 0.0), 0.0),
        negatives,
    )


def iou(w: Weighted) -> Rate:
    return Rate(w.right, w.support + w.false)


def f_score(w: Weighted, beta: float) -> Rate:
    share = beta**2 / (1 + beta**2)
    return Rate(w.right, share * w.support + (1 - share) * w.predicted)


def _or_zero(w: Weighted, rate: Rate) -> Array:
    return rate.part / w.xp.maximum(rate.whole, _SMALLEST)


def macro(w: Weighted, rate: Rate) -> Array:
    """The mean over the classes seen, in which 0/0 counts as 0."""
    return w.xp.sum(_or_zero(w, rate), axis=-1) / w.n_seen


def headline(w: Weighted, rate: Rate) -> Array:
    """What a report shows: the positive class's rate if there is one, else the macro average."""
    if w.problem.multilabel:  # the mean over labels is the macro average
        return w.xp.where(w.seen[..., 1], _or_zero(w, rate)[..., 1], w.xp.nan)
    if w.problem.has_positive:
        return rate.part[..., w.problem.positive] / rate.whole[..., w.problem.positive]
    return macro(w, rate)


def averaged(w: Weighted, rate: Rate, average: str | None) -> Array:
    """One group's rate for each class, or for each multilabel label, or their average."""
    xp = w.xp
    own = (0, slice(None), 1) if w.problem.multilabel else (0, 0, slice(None))
    part, whole, seen, support = rate.part[own], rate.whole[own], w.seen[own], w.support[own]
    if average is None:
        return part / whole
    if average == "binary":
        return part[w.problem.positive] / whole[w.problem.positive]
    if average == "micro":
        return xp.sum(xp.where(seen, part, 0.0)) / xp.sum(xp.where(seen, whole, 0.0))
    weight = support if average == "weighted" else xp.astype(seen, xp.float64)
    return xp.sum(weight * _or_zero(w, rate)[own]) / xp.sum(weight)


def accuracy(w: Weighted) -> Array:
    return w.xp.sum(w.right, axis=-1) / w.total


def error(w: Weighted) -> Array:
    return w.mean("wrong")


def balanced_accuracy(w: Weighted) -> Array:
    return w.xp.sum(_or_zero(w, recall(w)), axis=-1) / w.count(w.support > 0)


def _shares(w: Weighted) -> tuple[Array, Array, Array]:
    """Agreement beyond chance, and the classes' shares of the labels and of the predictions."""
    total = w.total[..., None]
    right, false, wrong = w.right / total, w.false / total, w.columns["wrong"] / total
    true, predicted = w.support / total, w.predicted / w.xp.sum(w.predicted, axis=-1, keepdims=True)
    return w.xp.sum(right * (_rest(w, true) - false) - false * wrong, axis=-1), true, predicted


def _rest(w: Weighted, shares: Array) -> Array:
    """1 - shares, without cancellation for the one class that may hold nearly all."""
    large = shares > 0.75
    return w.xp.where(large, w.xp.sum(w.xp.where(large, 0.0, shares), axis=-1, keepdims=True), 1 - shares)


def mcc(w: Weighted) -> Array:
    xp = w.xp
    agreement, true, predicted = _shares(w)
    spread = xp.sqrt(xp.sum(true * _rest(w, true), axis=-1) * xp.sum(predicted * _rest(w, predicted), axis=-1))
    return xp.where(spread > 0, agreement / spread, xp.nan)


def kappa(w: Weighted) -> Array:
    agreement, true, predicted = _shares(w)
    return agreement / w.xp.sum(true * _rest(w, predicted), axis=-1)


def of_whole_rows(w: Weighted, table: str) -> Array:
    """The share of multilabel rows that are right."""
    right, rows = w.tables[table]
    return right[..., 0] / rows[..., 0]
