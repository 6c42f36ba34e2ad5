"""Confidence intervals from counts, variances and replicates. All of it works on host arrays."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._backend import Array
from .._inputs import positive_integer

FEW_DEGREES = 10
MOST_RESAMPLES = 1_000_000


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
    """An estimate with its confidence interval. The fields are arrays in a per-class interval."""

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


def quantile(level: float, units: Any = math.inf) -> Any:
    """How many standard errors span each side. A bootstrap of few units is too narrow, which this makes up for."""
    from scipy import special

    with np.errstate(all="ignore"):
        return special.stdtrit(np.subtract(units, 1), (1 + level) / 2) / np.sqrt(1 - np.divide(1, units))


def wilson(p: Array, n: Array, level: float) -> tuple[Array, Array]:
    z = quantile(level)
    with np.errstate(all="ignore"):
        shrink = np.divide(z * z, n)
        middle, half = (p + shrink / 2) / (1 + shrink), np.sqrt(shrink * (p * (1 - p) + shrink / 4)) / (1 + shrink)
    return np.where(p == 0, 0, np.maximum(middle - half, 0)), np.where(p == 1, 1, np.minimum(middle + half, 1))


def effective_wilson(p: Array, variance: Array, units: Array, level: float) -> tuple[Array, Array]:
    """Wilson's interval with the number of independent rows that would give this variance (Korn and Graubard).

    `units` stands in where there is no variance.
    """
    with np.errstate(all="ignore"):
        n = (
            np.divide(p * (1 - p), variance)
            * np.nan_to_num(quantile(level) / quantile(level, np.maximum(units, 2))) ** 2
        )
    return wilson(p, np.where((variance > 1e-24) & (n > 0), n, units), level)


def on_logit_scale(p: float, influences: Array, clustered: bool, fallback: float, level: float) -> tuple[Array, Array]:
    """Symmetric in log odds, from each row's or cluster's influence; with no variance, Wilson's for `fallback` rows.

    Near 1, a handful of rows carry the whole variance, which is then itself uncertain. So when their
    effective number is below `FEW_DEGREES`, a t quantile gradually takes over from the normal one.
    """
    from scipy import special

    squares, units = influences * influences, influences.size if clustered else math.inf
    variance, fourth = float(squares.sum()), float(squares @ squares)
    if not (variance > 1e-30 and 0 < p < 1 and units > 1):
        return wilson(p, fallback, level)
    inverse_degrees = max(fourth / variance**2 - 1 / FEW_DEGREES, 1 / (units - 1), 1e-300)
    half = special.stdtrit(1 / inverse_degrees, (1 + level) / 2) * math.sqrt(variance / (1 - 1 / units)) / (p * (1 - p))
    return special.expit(special.logit(p) - half), special.expit(special.logit(p) + half)


def from_moments(mean: Array, variance: Array, units: Array, level: float, positive: bool) -> tuple[Array, Array]:
    """Symmetric about the mean, or for a `positive` quantity about its logarithm."""
    with np.errstate(all="ignore"):
        half = quantile(level, units) * np.sqrt(variance)
        if not positive:
            return mean - half, mean + half
        factor = np.exp(np.where(half == 0, 0, half / mean))
        return mean / factor, mean * factor


def from_replicates(
    estimate: float, replicates: Array, jackknife: Array | None, level: float, units: int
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
