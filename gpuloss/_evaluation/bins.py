"""Calibration from ranked rows, which quantile bins and the intervals of bins need."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from .._backend import Array
from .counted import Counted
from .goals import Rates

Strategy = Literal["uniform", "quantile"]


@dataclass(frozen=True, eq=False, repr=False)
class Confidences(Counted):
    """One problem's rows by confidence. The positives are those that are right or, of two classes, positive."""

    _bins: int = 15

    def _bin_of_each_point(self, rates: Rates, confidence: Array, strategy: Strategy, rows: int) -> Array:
        xp, bins = self._backend.xp, self._bins
        if strategy == "uniform":
            place = xp.floor(confidence * bins)
        else:  # a score goes with the lowest of its rows, so that each edge falls where NumPy's percentile does
            below = (1 - rates.share[1:]) * (rows / max(rows - 1, 1))
            place = xp.ceil(below * bins - 1e-9) - 1
        return xp.astype(xp.clip(place, 0.0, bins - 1.0), xp.int64)

    def binned(self, strategy: Strategy, rows: int) -> Array:
        """For each bin: the misses, the hits, the summed confidence, and both ends for the share of hits."""
        backend, bins = self._backend, self._bins

        def table(rates: Rates) -> Array:
            if not rates.total > 0:
                return np.concatenate([np.zeros((3, bins)), np.full((2, bins), math.nan)])
            confidence = self._sides.probabilities(backend.xp, self._points.thresholds[1:])
            keys = self._bin_of_each_point(rates, confidence, strategy, rows)
            hits, misses = rates.tp[1:] - rates.tp[:-1], rates.skewed(rates.fp[1:] - rates.fp[:-1])
            columns = misses, hits, (hits + misses) * confidence, None
            *sums, points = (backend.get(backend.segment_sum(keys, own, bins)) for own in columns)
            return np.concatenate([np.divide(sums, rates.total), self._ends(points.astype(np.int64))])

        return self._with_rates(table)

    def _ends(self, points: Array) -> Array:
        """From the number of points in each bin. The bins stay where they are in every replicate."""
        ends, used = np.full((2, len(points)), math.nan), np.flatnonzero(points)[::-1]
        if (resampler := self._resampler) is None:
            return ends
        counts, cuts = self._taken(np.append(0, np.cumsum(points[used])))

        def shares(curves: Array, totals: Array) -> Array:
            return Rates.of(totals, self._prior)._replace(tp=curves[0], fp=curves[1]).precision

        drawn = resampler.replicates(cuts, lambda curves: shares(np.diff(curves), curves))
        moved = shares(resampler.with_share_moved(np.diff(counts), counts[:, -1].sum()), counts)
        ends[:, used] = resampler.ends(drawn, moved)
        return ends
