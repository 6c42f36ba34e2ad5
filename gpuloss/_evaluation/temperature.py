"""The temperature of least log loss, by Newton's method on its inverse, in which that loss is convex."""

import math
from dataclasses import replace
from typing import Unpack, cast

import numpy as np

from .._backend import Array
from .._inputs import Batch, Options, Problem, opened
from .._inputs.options import FitOptions
from .._inputs.signatures import shared_options
from .._metrics.weighted import class_factors
from .._scan import Job, scan_once
from .ranking import no_rows

_SUMS = Job(sums=("log_loss", "entropy", "log_variance", "shortfall"))
_LAST_STEP = 1e-4
"""After a relative step of this size, the error is about its square."""
_LARGEST_FACTOR = 16
_MOST_PASSES = 60


def _means(problem: Problem, batch: Batch, inverse: float) -> list[float]:
    """Those of `_SUMS`, up to a common factor, with the logits multiplied by `inverse`."""
    support, *others = scan_once(_SUMS, replace(problem, temperature=1 / inverse), batch, ())[1]["classes"][:, 0]
    with np.errstate(all="ignore"):
        factors = 1.0 * (support > 0) if problem.prior is None else class_factors(np, support, problem.prior)
        if not (factors * support).sum() > 0:
            raise no_rows()
        sums = [np.where(factors > 0, factors * table, 0).sum() for table in others[-len(_SUMS.sums) :]]
    return [float(total / (factors * support).sum()) for total in sums]


@shared_options
def fit_temperature(y: Array, logits: Array, **options: Unpack[FitOptions]) -> float:
    """The number to divide logits by, so that their log loss is least. Fit it on rows that the model has not seen.

    Parameters
    ----------
    {y}
    logits : array
        As `scores` elsewhere. Log-probabilities are logits too.
    {options}

    Returns
    -------
    float
        To pass as ``temperature=``. Above 1, the model was too confident.

    Examples
    --------
    >>> round(fit_temperature([1, 1, 1, 0], [2.0, 2.0, 2.0, 2.0]), 4)
    1.8205
    """
    with opened(y, logits, cast(Options, options) | {"kind": "logits"}, effort=5) as (problem, batch):
        inverse, low, high = 1.0, 0.0, math.inf
        for _ in range(_MOST_PASSES):
            loss, entropy, curvature, shortfall = _means(problem, batch, inverse)
            if loss == math.inf:
                raise ValueError(
                    "a row's true class is masked, so the log loss is infinite at any temperature; leave that row out"
                )
            if shortfall == 0:
                raise ValueError(
                    "no temperature is best: the data are separable. Every row's true class has the top logit, so the "
                    "log loss never rises as the temperature goes to 0; fit on held-out rows that include mistakes"
                )
            slope = loss - entropy  # the derivatives by the inverse are this over it, and `curvature` over its square
            step = -slope / curvature if curvature > 0 else math.copysign(math.inf, -slope)
            if abs(step) < _LAST_STEP:
                return 1 / (inverse * (1 + step))
            if slope > 0 and low == 0 and shortfall < 1e-6:
                break
            low, high = (low, inverse) if slope > 0 else (inverse, high)
            # The same step on the logarithm cannot pass 0, and goes further where the loss is flat.
            inverse *= math.exp(max(-math.log(_LARGEST_FACTOR), min(step, math.log(_LARGEST_FACTOR))))
            if not low < inverse < high:
                inverse = math.sqrt(low * high)
    raise ValueError(
        "no temperature is best: these logits do no better than chance, so the log loss falls as the temperature "
        "grows without end; check that the columns are in the order of the classes"
    )
