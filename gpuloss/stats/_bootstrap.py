"""One metric's bootstrap: its interval, and the paired test of two models."""

import math
from typing import Any, Literal, NamedTuple, Unpack

import numpy as np

from .._backend import Array
from .._evaluation.intervals import sample_of
from .._evaluation.percentiles import share_of
from .._evaluation.plan import BINNED, VIEWS, Plan, Request
from .._evaluation.state import State
from .._inputs import Options, fraction, one_of, opened
from .._inputs.signatures import shared_options
from .._ranking import Draws
from .._statistics import intervals, replicates
from .._statistics.sample import Sample
from ._results import Bootstrap, Question, TestResult, beyond_rounding


class Resampled(NamedTuple):
    estimate: float
    replicates: Array
    left_out: Array | None
    n_units: int
    """The rows or clusters; 1 for a ranking metric if one of them is all that a class has."""


def require_resamplable(name: str) -> None:
    if name in BINNED:
        raise ValueError(f"{name!r} cannot be resampled; use {name.removeprefix('binned_')!r}")
    if share_of(name) is not None:
        raise ValueError(f"{name!r} is not resampled; use 'kl', or see the intervals that evaluate gives percentiles")
    if name in VIEWS:
        raise ValueError(f"{name!r} is no single number, so it cannot be resampled; name a metric, such as 'accuracy'")


def resampled_of(sample: Sample, plan: Plan, name: str, estimate: float, jackknife: bool) -> Resampled:
    """The replicates of one of a plan's metrics."""
    request, ranked = plan.request, name in plan.ranked
    sample = sample if plan.by_class else sample.without_classes()

    def values(draws: Draws) -> Array:
        if ranked:
            return replicates.of_ranked(sample, [name], draws)[name].values
        metrics = [metric for metric in plan.metrics if metric.name == name]
        return replicates.of_tallied(sample, metrics, draws, request.bins)[name].values

    drawn = values(Draws.bootstrap(request.seed, sample.n_units, request.n_resamples))
    left_out = values(Draws.jackknife(request.seed, sample.n_units)) if jackknife else None
    sides = (sample.sides(column, scored) for column, scored in sample.problems()) if ranked else ()
    varies = not ranked or any(not (own.alone or other.alone) for own, other in sides)
    return Resampled(estimate, drawn, left_out, sample.n_units if varies else 1)


def resampled(y: Array, scores: Array, request: Request, options: Options, jackknife: bool) -> Resampled:
    """One metric's replicates, from one scan."""
    (name,) = request.metrics or ()
    with opened(y, scores, options, labelled=None, effort=request.n_resamples) as (problem, batch):
        plan = Plan(problem, request, True)
        state = State.starting(plan, batch)
        state.add(batch, ["confidence"] if plan.job.bins else [])
        estimate = state.report(batch, with_intervals=False)[name]
        return resampled_of(sample_of(state.rankings(batch), plan.column, name), plan, name, estimate, jackknife)


def paired_bootstrap(a: Resampled, b: Resampled, question: Question) -> TestResult:
    differences = a.replicates - b.replicates
    differences, n = differences[np.isfinite(differences)], a.n_units
    if differences.size < 2 or n < 2:
        raise ValueError(f"there are too few rows or clusters to resample {question.quantity}")
    estimate, error = beyond_rounding(a.estimate, b.estimate, float(differences.std(ddof=1)))
    return question.studentized("paired bootstrap", estimate, error * math.sqrt(n / (n - 1)), n - 1)


@shared_options
def bootstrap(
    y: Array,
    scores: Array,
    metric: str,
    method: Literal["bca", "percentile"] = "bca",
    *,
    confidence_level: float = 0.95,
    n_resamples: int = 1000,
    rng: Any = None,
    bins: int = 15,
    positive: Any = None,
    **options: Unpack[Options],
) -> Bootstrap:
    """The textbook bootstrap interval of a metric, from resampled rows or whole `clusters`.

    It knows only the rows that occur, so it is too narrow when mistakes are few. The intervals of
    ``evaluate(..., confidence_level=0.95)`` hold there too.

    Parameters
    ----------
    {y, scores}
    metric : str
        A metric of `evaluate` that is one number, and not binned.
    method : {"bca", "percentile"}, default "bca"
        Percentiles of the replicates, corrected for bias and skew or as they are.
    {confidence_level, n_resamples, rng, bins, positive}
    {options}

    Returns
    -------
    Bootstrap
        The interval, with the replicates and their standard error.

    Examples
    --------
    >>> found = bootstrap([0, 1, 1, 0] * 10, [0, 1, 0, 0] * 10, "accuracy", kind="labels", rng=0)
    >>> found.low < found.estimate == 0.75 < found.high
    True
    """
    chosen = method.lower() if isinstance(method, str) else method  # SciPy writes "BCa"
    one_of("method", chosen, ("bca", "percentile"))
    require_resamplable(metric)
    level = fraction("confidence_level", confidence_level)
    request = Request.of([metric], bins, positive, level, n_resamples, rng)
    found = resampled(y, scores, request, options, chosen == "bca")
    low, high = intervals.from_replicates(found.estimate, found.replicates, found.left_out, level, found.n_units)
    defined = found.replicates[~np.isnan(found.replicates)]
    error = float(defined.std(ddof=1)) if defined.size > 1 and np.isfinite(defined).all() else math.nan
    notes = []
    if degenerate := n_resamples - defined.size:
        notes.append(f"{degenerate} of {n_resamples} resamples left {metric} undefined, and are left out")
    if math.isnan(low):
        notes.append(f"there is no interval: {metric} is undefined or infinite, or there are too few rows or clusters")
    elif error == 0:
        notes.append("every resample gave the same value, so the interval says nothing of the uncertainty")
    if metric in ("ece", "top_label_ece"):
        notes.append(f"{metric} is biased upwards, so this interval can miss a small true value")
    title = "BCa bootstrap" if chosen == "bca" else "percentile bootstrap"
    return Bootstrap(
        found.estimate, low, high, level, title, error, n_resamples, degenerate, found.replicates, tuple(notes)
    )
