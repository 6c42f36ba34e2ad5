"""DeLong's variance of the AUC, from each row's placement among the other class."""

import math
from typing import NamedTuple

import numpy as np

from .._backend import Array, Backend, threads
from .ranked import Scored
from .resample import Ordered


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
    ahead, negatives, positives = order.placements()
    step = positive.size if backend.has_kernels else threads.BLOCK

    def wrong_pairs(own: slice) -> float:
        return float((ahead[own] * (positive[own] if order.mass is None else positive[own] * order.mass[own])).sum())

    auc = min(max(1 - math.fsum(threads.in_blocks(wrong_pairs, positive.size, step)) / positives / negatives, 0.0), 1.0)
    corrections = [math.sqrt(size / (size - 1)) if size > 1 else math.nan for size in (n, m)]
    means = xp.asarray([auc * positives, (1 - auc) * negatives])
    scales = xp.asarray([corrections[0], -corrections[1]]) / (positives * negatives)

    def scatter(own: slice) -> None:
        side = positive[own].astype(np.int64)
        found = (ahead[own] - means[side]) * scales[side]
        values[order.rows[own]] = found if order.mass is None else found * order.mass[own]

    threads.in_blocks(scatter, positive.size, step)
    return Influence(auc, values, min(m, n))
