"""A long ranking cut into steps, so that a bootstrap replicate is a short curve."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._backend import HOST, Array, Backend, to_numpy
from .contributions import Contributions
from .devices import primitives
from .draws import Draws
from .formulas import areas_of, precision_gained, skew_of, wrong_pairs
from .geometry import curve_values
from .scored import Curves, Ordered

STEP = 0.3
"""In the log odds of the share of either class that is ranked higher."""
SUMS_OF_PAIRS = ("roc_auc", "average_precision", "aurc")
"""The metrics to which each wrongly ranked pair adds a little, so that steps can serve a paired test too."""


def _step_ends(xp: Any, order: Ordered) -> tuple[Array, Array]:
    """The last row of each step, and how many scores it has. Steps shrink to one row at the ends of either class."""
    (ends,) = order.last.nonzero()
    chosen = [np.array([ends.size - 1])]
    for side in (order.positive, ~order.positive):
        (rows,) = side.nonzero()
        if rows.size:
            reach = math.log(2 * rows.size)
            shares = xp.asarray(1 / (1 + np.exp(np.arange(-reach, reach + STEP, STEP))))
            places = (shares * rows.size).astype(np.int64)
            if order.mass is not None:
                weights = xp.cumsum(order.mass[rows])
                places = xp.searchsorted(weights, shares * weights[-1])
            scores = xp.searchsorted(ends, rows[places])
            is_tie = (scores > 0) & (ends[scores] - ends[scores - 1] > 1)  # which may be long, so it is a step alone
            chosen += [to_numpy(scores), to_numpy(scores[is_tie] - 1)]
    scores = np.unique(np.concatenate(chosen))
    return ends[xp.asarray(scores)], np.diff(scores, prepend=-1)


def _by_wrong_pair(name: str, tp: Array, fp: Array, sums: Array, prior: Array | None) -> Array:
    """How far a metric falls as a positive drops behind a negative, at these points. `sums` has each class's weight."""
    if name == "roc_auc":
        return np.full(tp.size, 1 / sums.prod())
    if name == "aurc":
        return 1 / (tp + fp) / sums.sum()
    skew = skew_of(prior, *sums)
    return skew * tp / (tp + skew * fp) ** 2 / sums[0]


class Steps:
    """The named metrics of a curve that is straight within each step. `units` are those of the ordered rows."""

    def __init__(
        self, backend: Backend, order: Ordered, units: Array, names: Sequence[str], draws: Draws, prior: Array | None
    ) -> None:
        self.backend, self.order, self.units, self.names, self.prior = backend, order, units, names, prior
        xp, mass = backend.native, order.mass
        ends, self.n_scores = _step_ends(xp, order)
        starts = xp.zeros(order.rows.size, dtype=np.int32)
        starts[ends[:-1] + 1] = 2
        self.keys = keys = xp.cumsum(starts, dtype=np.int32) + ~order.positive
        self.added = Contributions(
            backend, draws, units, 2 * ends.size, lambda rows: [(keys[rows], None if mass is None else mass[rows])]
        )
        self.sums = to_numpy(self.added.totals())
        self.within = {name: self._within(name, draws) for name in names if draws.is_paired and name in SUMS_OF_PAIRS}

    def _within(self, name: str, draws: Draws) -> Contributions:
        """What the rows' places within their steps add to a metric, to first order.

        That is little beside one model's spread, but may be all that tells two close models apart.
        """
        backend, xp, order, added = self.backend, self.backend.native, self.order, self.sums.reshape(-1, 2).T
        middles = added.cumsum(axis=1) - added / 2
        falls = _by_wrong_pair(name, middles[0], middles[1], added.sum(axis=1), self.prior)
        usual, slopes = (xp.asarray(np.stack(pair, axis=1).reshape(-1)) for pair in (middles[::-1], (-falls, falls)))
        ahead = primitives(backend, self.keys.size).placements(backend, order)[0]

        def entries(rows: slice) -> list[tuple[Array, Array]]:
            own = self.keys[rows]
            shift = (ahead[rows] - usual.take(own)) * slopes.take(own)
            return [(xp.zeros_like(own), shift if order.mass is None else shift * order.mass[rows])]

        return Contributions(backend, draws, self.units, 1, entries)

    def values(self, sums: Array) -> dict[str, Array]:
        """From host totals by (key, replicate)."""
        gain, tied = added = sums.reshape(self.n_scores.size, 2, -1).swapaxes(0, 1)
        tp, fp = counts = added.cumsum(axis=1)
        typical = counts - added * ((1 - 1 / self.n_scores) / 2)[:, None]  # the mean of the points within each step
        skew = skew_of(self.prior, tp[-1], fp[-1])
        terms = wrong_pairs(gain, tied, fp), precision_gained(gain, typical[0], skew * typical[1])
        found = areas_of([tp[-1], fp[-1], *[term.sum(axis=0) for term in terms]], skew)._asdict()
        if "aurc" in self.names:
            found["aurc"] = precision_gained(gain + tied, *typical).sum(axis=0) / (tp[-1] + fp[-1])
        if others := [name for name in self.names if name not in found]:
            curves = Curves.stacked(HOST, np.pad(counts, [(0, 0), (1, 0), (0, 0)]).swapaxes(1, 2))
            found |= zip(others, curve_values(curves, others, self.prior), strict=True)
        return found

    def replicates(self, draws: Draws) -> dict[str, Array]:
        """Those of one round."""
        found = self.values(to_numpy(self.added.resampled(draws)))
        for name, within in self.within.items():
            found[name] += to_numpy(within.resampled(draws)[0] - within.totals())
        return found
