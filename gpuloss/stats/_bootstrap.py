"""One metric's bootstrap: its interval, and the paired test of two models."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Literal, NamedTuple, Unpack

import numpy as np

from .._backend import Array
from .._evaluation.intervals import sample_of
from .._evaluation.percentiles import share_of
from .._evaluation.plan import BINNED, VIEWS, Plan, Request
from .._evaluation.state import State
from .._inputs import Batch, Options, fraction, one_of, opened
from .._inputs.signatures import shared_options
from .._ranking import Draws
from .._statistics import intervals, replicates
from .._statistics.sample import Sample
from ._results import Bootstrap, Question, TestResult, beyond_rounding


class Resampled(NamedTuple):
    estimate: float
    replicates: Array
    n_units: int
    """The rows or clusters; 1 for a ranking metric if one of them is all that a class has."""


def require_resamplable(name: str) -> None:
    if name in BINNED:
        raise ValueError(f"{name!r} cannot be resampled; use {name.removeprefix('binned_')!r}")
    if share_of(name) is not None:
        raise ValueError(f"{name!r} is not resampled; use 'kl', or see the intervals that evaluate gives percentiles")
    if name in VIEWS:
        raise ValueError(f"{name!r} is no single number, so it cannot be resampled; name a metric, such as 'accuracy'")


@contextmanager
def tallied(
    y: Array, scores: Array, by: Any, request: Request, options: Options, effort: float
) -> Iterator[tuple[State, Batch]]:
    """One scan, which keeps all that resampling any of the metrics takes."""
    with opened(y, scores, options, by, labelled=None, effort=effort) as (problem, batch):
        state = State.starting(Plan(problem, request, True), batch)
        state.add(batch, ["confidence"] if state.plan.job.bins else [])
        yield state, batch


def replicates_of(sample: Sample, plan: Plan, name: str, draws: Draws) -> Array:
    """Those of one of a plan's metrics."""
    if name in plan.ranked:
        return replicates.of_ranked(sample, [name], draws)[name].values
    metrics = [metric for metric in plan.metrics if metric.name == name]
    sample = sample if plan.by_class else sample.without_classes()
    return replicates.of_tallied(sample, metrics, draws, plan.request.bins)[name].values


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
    with tallied(y, scores, None, request, options, request.n_resamples) as (state, batch):
        plan, estimate = state.plan, state.report(batch, with_intervals=False)[metric]
        sample = sample_of(state.rankings(batch), plan.column, metric)
        draw, n_units = partial(replicates_of, sample, plan, metric), sample.n_units
        drawn = draw(Draws.bootstrap(request.seed, n_units, request.n_resamples))
        left_out = draw(Draws.jackknife(request.seed, n_units)) if chosen == "bca" else None
        sides = (sample.sides(*problem) for problem in sample.problems())
        if metric in plan.ranked and all(own.alone or other.alone for own, other in sides):
            n_units = 1
    low, high = intervals.from_replicates(estimate, drawn, left_out, level, n_units)
    defined = drawn[~np.isnan(drawn)]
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
    return Bootstrap(estimate, low, high, level, title, error, n_resamples, degenerate, drawn, tuple(notes))
