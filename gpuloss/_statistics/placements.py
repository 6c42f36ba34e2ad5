"""DeLong's variance of the AUC, from each row's placement among the other class."""

import math
from typing import NamedTuple

from .._backend import Array, Backend
from .._primitives.ranked import Scored
from .._primitives.resample import Ordered


class Influence(NamedTuple):
    auc: float
    values: Array
    """Each row's share of the AUC's error, scaled so that their squares sum to its variance."""
    fewest: int
    """The rows in the smaller class."""


def influence(backend: Backend, scored: Scored) -> Influence:
    """With weights too. With fewer than two rows in a class there is no variance, and the values are NaN."""
    xp, order = backend.native, Ordered.of(backend, scored)
    positive, values = order.positive, xp.zeros(scored.mark.size)
    m = int(xp.count_nonzero(positive))
    n = positive.size - m
    if not (m and n):
        return Influence(math.nan, values + math.nan, 0)
    (ends,) = xp.nonzero(order.last)
    counts = xp.zeros((2, ends.size + 1))
    for side, own in zip(counts, (positive, ~positive), strict=True):
        side[1:] = xp.cumsum(own if order.mass is None else order.mass * own)[ends]
    totals = counts[:, -1:].copy()
    # At each score: the share of positives that outrank it, and of negatives.
    ahead = counts[:, 1:] + counts[:, :-1]
    ahead /= 2 * totals
    auc = float(xp.diff(counts[1]) @ ahead[0] / totals[1, 0])
    scales = [math.sqrt(size / (size - 1)) if size > 1 else math.nan for size in (m, n)]
    ahead[0] = (ahead[0] - auc) * (scales[1] / totals[1])
    ahead[1] = (1 - auc - ahead[1]) * (scales[0] / totals[0])
    found = ahead.reshape(-1)[xp.cumsum(order.last) - order.last + positive * ends.size]
    values[order.rows] = found if order.mass is None else found * order.mass
    return Influence(min(max(auc, 0.0), 1.0), values, min(m, n))
