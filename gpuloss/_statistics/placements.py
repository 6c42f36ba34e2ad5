"""DeLong's variance of the AUC, from each row's placement among the other class."""

import math
from typing import NamedTuple

import numpy as np

from .._backend import Array, Backend, threads
from .._primitives.ranked import Scored
from .._primitives.resample import Ordered

BLOCK_ROWS = 1 << 16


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
    auc = min(
        max(
            1 - float(ahead @ (positive if order.mass is None else positive * order.mass)) / positives / negatives, 0.0
        ),
        1.0,
    )
    corrections = [math.sqrt(size / (size - 1)) if size > 1 else math.nan for size in (n, m)]
    means, scales = (
        xp.asarray([auc * positives, (1 - auc) * negatives]),
        xp.asarray(corrections) * xp.asarray([1, -1]) / (positives * negatives),
    )

    def scatter(start: int) -> None:
        own = slice(start, start + step)
        side = positive[own].view(np.uint8)
        found = (ahead[own] - xp.take(means, side)) * xp.take(scales, side)
        values[order.rows[own]] = found if order.mass is None else found * order.mass[own]

    step = positive.size if backend.has_kernels else BLOCK_ROWS
    list(threads.imap(scatter, range(0, positive.size, step)))
    return Influence(auc, values, min(m, n))
