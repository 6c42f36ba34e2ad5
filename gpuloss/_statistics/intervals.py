"""Confidence intervals from counts, variances and replicates. All of it works on host arrays."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from .._backend import Array
from .._inputs import positive_integer

Bounds = tuple[Array, Array]

MOST_RESAMPLES = 1_000_000
FEW_COUNTS, FEW_TRIALS = 15, 60
"""From this many successes and failures, and this many trials, Wilson's 95% interval covers 93% by itself."""
MOST_MISSES = 0.7
"""With fewer, each end may miss this share of 1 - level, so that the two together miss 7% at most."""
NO_VARIANCE = 1e-24
"""A variance below this is only rounding."""


def resample_count(n_resamples: object) -> int:
    """A caller's `n_resamples`, checked."""
    count = positive_integer("n_resamples", n_resamples, 2)
    if count > MOST_RESAMPLES:
        raise ValueError(
            f"n_resamples is {count:,}, and the limit is {MOST_RESAMPLES:,}; 10,000 are enough for most uses"
        )
    return count


@dataclass(frozen=True)
class Interval:
    """An estimate with its confidence interval.

    Attributes
    ----------
    estimate : float or array
        The value on the rows as given. In a per-class interval, this and both ends have one entry for each class.
    low, high : float or array
        The ends. They are NaN where no sound interval exists, and the report's notes then say why.
    confidence_level : float
        How often such an interval is meant to hold the true value.
    method : str
        How the ends were found, such as "Wilson". docs/statistics.md describes each method.

    Examples
    --------
    >>> print(Interval(0.9, 0.85, 0.94, 0.95, "Wilson"))
    0.9000 [0.8500, 0.9400] (95%, Wilson)
    """

    estimate: Any
    low: Any
    high: Any
    confidence_level: float
    method: str

    def __str__(self) -> str:
        if np.ndim(self.estimate):
            return repr(self)
        return (
            f"{self.estimate:.4f} [{self.low:.4f}, {self.high:.4f}] ({100 * self.confidence_level:g}%, {self.method})"
        )


@lru_cache(16)
def normal_quantile(level: float) -> float:
    """How many standard errors span each side, if the variance is known."""
    from scipy import special

    return float(special.ndtri((1 + level) / 2))


def quantile(level: float, units: Any) -> Any:
    """The same if it comes from so many units. A bootstrap of few is too narrow, which this makes up for too."""
    if isinstance(units, float) and units == math.inf:
        return normal_quantile(level)
    from scipy import special

    with np.errstate(all="ignore"):
        return special.stdtrit(np.subtract(units, 1), (1 + level) / 2) / np.sqrt(1 - np.divide(1, units))


def _exact_low(p: Array, n: Array, tail: float) -> Array:
    """Clopper and Pearson's lower end, which misses with the chance `tail`; NaN where the counts are not few."""
    from scipy import special

    few = (np.minimum(p, 1 - p) * n < FEW_COUNTS - 1e-9) | (n < FEW_TRIALS - 1e-9)
    successes = np.where(few, p * n, np.nan)
    return special.betaincinv(successes, n - successes + 1, tail)


def wilson(p: Array, n: Array, level: float) -> Bounds:
    """Wilson's interval for a share of `n` trials. With few counts, an end that would miss too often moves out."""
    shrink, tail = np.divide(normal_quantile(level) ** 2, n), MOST_MISSES * (1 - level)

    def low(share: Array) -> Array:
        end = (share + shrink / 2 - np.sqrt(shrink * (share * (1 - share) + shrink / 4))) / (1 + shrink)
        return np.where(share == 0, 0, np.maximum(np.fmin(end, _exact_low(share, n, tail)), 0))

    return low(p), 1 - low(1 - p)


def _with_unseen_rows(bounds: Bounds, p: Array, half: Array, reach: Bounds) -> Bounds:
    """Widen the interval of a value in [0, 1] where it does not allow for rows of a kind that the sample lacks.

    `half` is the normal half-width, and `reach` where such rows would take the value. The formula is the score
    interval of a Poisson count, applied to the odds, which grow in step with the count.
    """

    def low(share: Array, reached: Array) -> Array:
        unseen = np.maximum(np.divide(1, reached) - np.divide(1, share), 0) / 2
        return np.divide(1, np.divide(1, share) + unseen + np.hypot(np.divide(half, share * share), unseen))

    return np.fmin(bounds[0], low(p, reach[0])), np.fmax(bounds[1], 1 - low(1 - p, 1 - reach[1]))


def effective_wilson(p: Array, bias: Array, variance: Array, reach: Bounds, units: Array, level: float) -> Bounds:
    """Wilson's interval for a value in [0, 1], at the number of independent rows that would give this variance.

    That number is Korn and Graubard's effective size. The variance is itself uncertain, as if it came from
    `units` observations, which is infinite for independent rows of equal weight.
    """
    p = np.clip(p, 0.0, 1.0)
    half = quantile(level, np.maximum(units, 2)) * np.sqrt(variance)
    constant = (variance <= NO_VARIANCE) | (p == 0) | (p == 1)
    size = np.where(constant, units, p * (1 - p) * (normal_quantile(level) / half) ** 2)
    low, high = _with_unseen_rows(wilson(p, size, level), p, half, reach)
    return np.maximum(low - np.maximum(bias, 0), 0), np.minimum(high - np.minimum(bias, 0), 1)


def on_logit_scale(p: float, variance: float, reach: Bounds, units: float, level: float) -> Bounds:
    """Symmetric in log odds, but where a handful of rows carry the variance."""
    from scipy import special

    half = float(quantile(level, max(units, 2))) * math.sqrt(variance)
    if not (variance > NO_VARIANCE and 0 < p < 1):
        return _with_unseen_rows((p, p), p, half, reach)
    low, high = special.expit(special.logit(p) + np.array([-half, half]) / (p * (1 - p)))
    # Seen from the nearer of 0 and 1, those rows are a Poisson count, whose logarithm is skewed the other way.
    size = p * (1 - p) / variance
    if p > 0.5:
        high = np.fmax(high, 1 - _exact_low(1 - p, size, 1 - level))
    else:
        low = np.fmin(low, _exact_low(p, size, 1 - level))
    return _with_unseen_rows((low, high), p, half, reach)


def clustered_trials(weights: Array, hits: Array, clusters: Array, level: float) -> float:
    """How many independent rows would tell the weighted share of `hits` as well as these clusters do; NaN for one."""
    weights = weights / weights.sum()
    share, trials = weights @ hits, 1 / (weights @ weights)
    errors = np.bincount(clusters, weights * (hits - share))
    if (count := np.count_nonzero(np.bincount(clusters))) < 2:
        return math.nan
    variance = errors @ errors * count / (count - 1)
    trials = min(trials, share * (1 - share) / variance) if variance > NO_VARIANCE else count
    return float(trials * (normal_quantile(level) / quantile(level, count)) ** 2)


def from_moments(mean: Array, variance: Array, units: Array, level: float, positive: bool) -> Bounds:
    """Symmetric about the mean, or for a `positive` quantity about its logarithm."""
    half = quantile(level, units) * np.sqrt(variance)
    if not positive:
        return mean - half, mean + half
    factor = np.exp(np.where(half == 0, 0, np.divide(half, mean)))
    return mean / factor, mean * factor


def from_replicates(
    estimate: float, replicates: Array, jackknife: Array | None, level: float, units: float
) -> tuple[float, float]:
    """The percentile interval or, given leave-out values, the bias-corrected and accelerated one."""
    from scipy import special

    replicates = replicates[~np.isnan(replicates)]
    if replicates.size < 2 or units < 2 or not math.isfinite(estimate):
        return math.nan, math.nan
    z = np.array([-1.0, 1.0]) * quantile(level, units)
    if jackknife is not None:
        tied = np.isclose(replicates, estimate, rtol=1e-9, atol=0)
        below = (np.count_nonzero((replicates < estimate) & ~tied) + tied.sum() / 2 + 0.5) / (replicates.size + 1)
        influence = -(kept := jackknife[np.isfinite(jackknife)]) + (kept.mean() if kept.size else 0)
        spread = float(influence @ influence) ** 1.5
        bias, acceleration = special.ndtri(below), (influence**3).sum() / (6 * spread) if spread > 1e-300 else 0
        z = bias + (bias + z) / np.maximum(1 - acceleration * (bias + z), 1e-9)
    low, high = np.quantile(replicates, special.ndtr(z), method="weibull")
    return float(low), float(high)
