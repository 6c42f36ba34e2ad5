"""Metrics of the confidence bins."""

from .._backend import Array
from .weighted import Weighted


def bin_weight(w: Weighted) -> Array:
    return w.bins[0] + w.bins[1]


def _gap(w: Weighted) -> Array:
    return w.xp.abs(w.bins[1] - w.bins[2])


def top_label_ece(w: Weighted) -> Array:
    """The last three tables are those of the top class, whatever the number of classes."""
    return w.xp.sum(w.xp.abs(w.bins[-2] - w.bins[-1]), axis=-1) / w.total


def ece(w: Weighted) -> Array:
    return w.xp.sum(_gap(w), axis=-1) / w.total


def mce(w: Weighted) -> Array:
    xp, weight = w.xp, bin_weight(w)
    return xp.where(w.total > 0, xp.max(xp.where(weight > 0, _gap(w) / weight, 0.0), axis=-1), xp.nan)
