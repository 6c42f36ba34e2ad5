"""What a curve's counts might have been on other rows: bootstrap replicates, and rows that the sample lacks."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._backend import HOST, Array, Backend, lazy, to_numpy
from .._ranking import Contributions, Draws, Scored
from . import intervals, unseen
from .intervals import Bounds, Interval
from .sample import Sample
from .unseen import Side

METHOD = "bootstrap and Wilson"


@dataclass(frozen=True, eq=False)
class Resampler:
    """The rows behind one curve. Counts are host arrays whose first axis is (positives, negatives)."""

    backend: Backend
    scored: Scored
    units: Array
    n_units: int
    sides: tuple[Side, Side]
    effective_units: float
    """What the variance rests on; 0 if there is none."""
    level: float
    n_resamples: int
    seed: int

    @classmethod
    def of(cls, sample: Sample, column: int | None, scored: Scored, *settings: Any) -> "Resampler":
        """`settings` are the level, the number of replicates and the seed."""
        sides = sample.sides(column, scored, under_prior=False)
        effective = max(unseen.combined_units([side.units for side in sides], sample.effective_clusters), 2)
        if sample.clustered and (sides[0].alone or sides[1].alone):
            effective = 0
        return cls(
            sample.backend, scored.moderated(), sample.units_of(column), sample.n_units, sides, effective, *settings
        )

    def __getstate__(self) -> dict[str, Any]:
        scored = Scored(*[None if array is None else to_numpy(array) for array in self.scored])
        return vars(replace(self, backend=HOST, scored=scored, units=to_numpy(self.units)))

    def replicates(self, cuts: Array, function: Callable[[Array], Array]) -> Array:
        """`function` of the counts (side, replicate, cut), joined on its first axis, which is the replicate's.

        The `cuts` are some of `Points.thresholds`, with the first and the last. One pass sums the rows between them.
        """
        backend, xp, (score, mark, mass) = self.backend, self.backend.native, self.scored
        cell = 1 + xp.searchsorted(xp.asarray(-cuts[1:-1]), -backend.float64(score))
        keys = (cell + (mark == 1) * len(cuts)).astype(np.int32)
        weights = xp.where(mark != 0, 1.0 if mass is None else backend.float64(mass), 0.0)
        draws, found = Draws.coarse(self.seed, self.n_units, self.n_resamples), []
        added = Contributions(backend, draws, self.units, 2 * len(cuts), lambda rows: [(keys[rows], weights[rows])])
        for part in draws.rounds():
            sums = to_numpy(added.resampled(part))
            found.append(function(sums.reshape(2, len(cuts), -1).cumsum(axis=1).swapaxes(1, 2)))
        return np.concatenate(found)

    @lazy
    def _trials(self) -> list[float]:
        """The most rows that each side is worth, given how often those of a cluster fall on one side of its median."""
        if not self.sides[0].clustered:
            return [math.inf, math.inf]
        score, mark, units = map(to_numpy, (*self.scored[:2], self.units))
        weights, found = np.ones(mark.size) if self.scored.mass is None else to_numpy(self.scored.mass), []
        for own in (mark == 2, mark == 1):
            above = score[own] > np.median(score[own]) if own.any() else own
            trials = (
                intervals.clustered_trials(weights[own], above, units[own], self.level) if above.any() else math.inf
            )
            found.append(trials)
        return found

    def _wilson(self, share: Array, side: Side, part: Array = 1.0, most: float = math.inf) -> Array:
        """Both ends for a share of some `part` of a side's weight, which is worth `most` rows at most."""
        trials = np.fmin(part / side.step(np.minimum(share, 1 - share) * part), most)
        return np.array(intervals.wilson(share, trials, self.level))

    def with_rates_moved(self, counts: Array) -> Array:
        """Four curves (side, curve, cut), in each of which one side's rate is at an end of Wilson's interval."""
        moved = np.repeat(counts[:, None], 4, axis=1)
        for i, (own, side) in enumerate(zip(counts, self.sides, strict=True)):
            if own[-1]:
                ends = self._wilson(own[1:-1] / own[-1], side, most=self._trials[i]) * own[-1]
                moved[i, 2 * i : 2 * i + 2, 1:-1] = np.maximum.accumulate(ends, axis=1)
        return moved

    def with_share_moved(self, counts: Array, total: float) -> Array:
        """For sets of rows out of `total`: (side, end, set), with the positives' share at an end of its interval."""
        weight = counts.sum(axis=0)
        positives = weight * np.nan_to_num(self._wilson(counts[0] / weight, unseen.both(*self.sides), weight / total))
        return np.array([positives, weight - positives])

    def percentiles(self, drawn: Array) -> Array:
        """Both ends for each column of (replicate, value)."""
        return np.transpose(
            [intervals.from_replicates(0, own, None, self.level, self.effective_units) for own in drawn.T]
        )

    def ends(self, drawn: Array, moved: Array, bias: Array = 0.0) -> Bounds:
        """What holds both the replicates' percentiles and the `moved` values, extended against the `bias`."""
        low, high = self.percentiles(drawn)
        low, high = np.minimum(low, np.fmin.reduce(moved)), np.maximum(high, np.fmax.reduce(moved))
        return low - np.maximum(bias, 0), high - np.minimum(bias, 0)

    def interval(self, estimate: Array, low: Array, high: Array) -> Interval:
        return Interval(estimate, np.minimum(low, estimate), np.maximum(high, estimate), self.level, METHOD)
