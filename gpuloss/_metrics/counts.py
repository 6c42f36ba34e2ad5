"""Metrics of the confusion counts."""

from collections.abc import Callable
from typing import Any

from .._backend import Array
from .._inputs import Problem
from .weighted import SMALLEST, Weighted

Rate = tuple[Array, Array]
"""The part and the whole of a ratio in each class. The part is 0 wherever the whole is."""
RateOf = Callable[[Weighted], Rate]


def precision(w: Weighted) -> Rate:
    return w.right, w.predicted


def recall(w: Weighted) -> Rate:
    return w.right, w.support


def _true_negatives(w: Weighted) -> Array:
    return w.xp.maximum(w.total[..., None] - w.support - w.false, 0.0)


def specificity(w: Weighted) -> Rate:
    return _true_negatives(w), w.total[..., None] - w.support


def npv(w: Weighted) -> Rate:
    true_negatives = _true_negatives(w)
    return true_negatives, true_negatives + w.columns["wrong"]


def iou(w: Weighted) -> Rate:
    return w.right, w.support + w.false


def f_score(w: Weighted, beta: float) -> Rate:
    share = beta**2 / (1 + beta**2)
    return w.right, share * w.support + (1 - share) * w.predicted


def _or_zero(w: Weighted, rate: Rate) -> Array:
    part, whole = rate
    return part / w.xp.maximum(whole, SMALLEST)


def macro(w: Weighted, rate: Rate) -> Array:
    """The mean over the classes seen, in which 0/0 counts as 0."""
    part, whole = rate
    return w.xp.sum(part / w.xp.maximum(whole, w.least_divisor), axis=-1) / w.n_seen


def headline(w: Weighted, rate: Rate) -> Array:
    """What a report shows: the positive class's rate if there is one, else the macro average."""
    if w.problem.multilabel:  # the mean over labels is the macro average
        return w.xp.where(w.seen[..., 1], _or_zero(w, rate)[..., 1], w.xp.nan)
    if w.problem.has_positive:
        part, whole = rate
        return part[..., w.problem.positive] / whole[..., w.problem.positive]
    return macro(w, rate)


def _each(w: Weighted, table: Array) -> Array:
    """On the axes (group, class), or (group, label) for the positives of multilabel labels."""
    return table[..., 1] if w.problem.multilabel else table[:, 0, :]


def by_class(w: Weighted, rate: Rate) -> Array:
    part, whole = rate
    return _each(w, part / whole)


def in_average(w: Weighted) -> Array:
    """Which of the values of `by_class` enter an average."""
    return w.chosen(_each(w, w.seen))


def averaged(w: Weighted, rate: Rate, average: str) -> Array:
    """Each group's "macro", "micro" or "weighted" average. It stands for each multilabel label alike."""
    xp = w.xp
    if average == "micro":
        part, whole = rate
    else:
        whole = w.support if average == "weighted" else xp.ones_like(w.support)
        part = whole * _or_zero(w, rate)
    part, whole = (xp.sum(xp.where(in_average(w), _each(w, own), 0.0), axis=-1) for own in (part, whole))
    return xp.broadcast_to((part / whole)[:, None], w.total.shape)


def of_each_row(rate: RateOf, problem: Problem, xp: Any, *outcomes: Array) -> Array:
    """A rate within each multilabel row, from its TP, FN, FP and TN. 0/0 counts as 0."""
    w = Weighted.of_outcomes(xp, problem, *outcomes)
    return _or_zero(w, rate(w))[:, 1]


def accuracy(w: Weighted) -> Array:
    return w.xp.sum(w.right, axis=-1) / w.total


def error(w: Weighted) -> Array:
    return w.mean("wrong")


def balanced_accuracy(w: Weighted) -> Array:
    recalls, occurring = _or_zero(w, recall(w)), w.support > 0
    if w.problem.average_over is not None and not w.problem.multilabel:
        occurring = w.chosen(occurring)
        recalls = w.xp.where(occurring, recalls, 0.0)
    return w.xp.sum(recalls, axis=-1) / w.count(occurring)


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


def kappa_linear(w: Weighted) -> Array:
    """By chance, the distance is the number of gaps between classes that have the label on one side only."""
    true, predicted = (w.xp.cumulative_sum(shares, axis=-1) for shares in _shares(w)[1:])
    true, predicted = true / true[..., -1:], predicted / predicted[..., -1:]
    return 1 - w.mean("distance") / w.xp.sum(true * (1 - predicted) + predicted * (1 - true), axis=-1)


def kappa_quadratic(w: Weighted) -> Array:
    """By chance, the squared distance is the sum of both sides' squared distances from the mean prediction."""
    xp, (_, true, predicted) = w.xp, _shares(w)
    place = xp.arange(true.shape[-1], dtype=xp.float64, device=true.device)
    middle = xp.sum(predicted * place, axis=-1, keepdims=True)
    by_chance = xp.sum((true + predicted) * (place - middle) ** 2, axis=-1)
    return 1 - w.mean("squared_distance") / by_chance


def of_whole_rows(w: Weighted, table: str) -> Array:
    """The mean of what `whole_rows.judged` finds for each multilabel row."""
    right, rows = w.tables[table]
    return right[..., 0] / rows[..., 0]
