"""Intervals and paired tests on the rows of one test set."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple, Unpack

import numpy as np

from .._backend import Array, Backend, to_numpy
from .._evaluation.intervals import sample_of
from .._evaluation.plan import BINNED, VIEWS, Plan, Request
from .._evaluation.ranked_calls import SORTING_EFFORT, rankings_for
from .._evaluation.ranking import AREAS, no_rows
from .._evaluation.state import State
from .._inputs import Options, distinct, is_numeric, one_of, opened, takes
from .._ranking.draws import Draws
from .._statistics import Interval, intervals, placements
from .._statistics.replicates import Sample
from ._results import Alternative, Bootstrap, McNemar, Question, TestResult


class Resampled(NamedTuple):
    estimate: float
    replicates: Array
    left_out: Array | None
    n_units: int


def resampled(y: Array, scores: Array, request: Request, options: Options, jackknife: bool) -> Resampled:
    """One metric's replicates, from one scan."""
    (name,) = request.metrics or ()
    if name in VIEWS + BINNED:
        raise ValueError(f"{name!r} cannot be resampled; name an exact metric")
    with opened(y, scores, options, effort=request.n_resamples) as (problem, batch):
        plan = Plan(problem, request, True)
        state = State.starting(plan, batch)
        state.add(batch, ["confidence"] * bool(plan.job.bins))
        estimate = state.report(batch, with_intervals=False)[name]
        sample = sample_of(state.rankings(batch), plan.column)

        def values(draws: Draws) -> Array:
            return sample.replicates(plan.metrics, plan.ranked, draws, request.bins).values[name]

        replicates = values(Draws.bootstrap(request.seed, sample.n_units, request.n_resamples))
        return Resampled(
            estimate,
            replicates,
            values(Draws.jackknife(request.seed, sample.n_units)) if jackknife else None,
            sample.n_units,
        )


@takes(clusters=True)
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
    """An interval for a named metric from resampled rows, or whole `clusters`.

    For proportions and binary AUC, ``evaluate(confidence_level=)`` has methods that also hold at the edges.
    """
    method = method.lower() if isinstance(method, str) else method  # type: ignore[assignment]  # SciPy writes "BCa"
    one_of("method", method, ("bca", "percentile"))
    found = resampled(
        y, scores, Request.of(str(metric), bins, positive, confidence_level, n_resamples, rng), options, method == "bca"
    )
    low, high = intervals.from_replicates(*found[:3], confidence_level, found.n_units)
    defined = found.replicates[~np.isnan(found.replicates)]
    error = float(defined.std(ddof=1)) if defined.size > 1 and np.isfinite(defined).all() else math.nan
    degenerate = n_resamples - defined.size
    notes = {
        f"{degenerate} of {n_resamples} resamples left {metric} undefined, and are left out": degenerate,
        f"there is no interval: {metric} is undefined or infinite, or there are too few rows or clusters": math.isnan(
            low
        ),
        "every resample gave the same value, so the interval says nothing of the uncertainty": error == 0,
        "ece is biased upwards, so this interval can miss a small true value": metric == "ece",
    }
    title = "BCa bootstrap" if method == "bca" else "percentile bootstrap"
    kept = tuple(note for note, applies in notes.items() if applies)
    return Bootstrap(
        found.estimate, low, high, confidence_level, title, error, n_resamples, degenerate, found.replicates, kept
    )


class PerRow(NamedTuple):
    """One model's value, and what each row or cluster adds to it."""

    backend: Backend
    value: float
    parts: Array
    n_units: int
    clustered: bool
    fewest: int = 0

    def variance(self, parts: Array) -> float:
        """With clusters, as Obuchowski does."""
        return float(parts @ parts) * (self.n_units / (self.n_units - 1) if self.clustered else 1)


@contextmanager
def _together(*owned: tuple[Backend, Array]) -> Iterator[list[Array]]:
    """Arrays from `_scanned` on their device, which is made current; or on the host if they have several."""
    backend = owned[0][0]
    with backend.scope(backend.origin):
        alike = all([own is backend for own, _ in owned])
        yield [array if alike else to_numpy(array) for _, array in owned]


@contextmanager
def _scanned(y: Array, scores: Array, metric: str, positive: Any, options: Options) -> Iterator[Sample]:
    with opened(y, scores, options, effort=SORTING_EFFORT) as (problem, batch):
        if (problem.multilabel and positive is None) or (metric in AREAS and not problem.binary and positive is None):
            raise ValueError(
                "this test is for one class or label; name it with positive=, or use compare, which resamples"
            )
        plan = Plan(
            problem,
            Request((metric if positive is None else "roc_curve",), positive=positive, confidence_level=0.5),
            True,
        )
        sample = sample_of(rankings_for(plan, batch), plan.column)
        if not sample.n_units:
            raise no_rows()
        if sample.n_units < 2 and batch.clusters is not None:
            raise ValueError("clusters has one value only; a variance needs at least two")
        yield sample
        sample.backend.wait()  # what the block made is read later, on another stream


def auc_by_row(y: Array, scores: Array, positive: Any, options: Options) -> PerRow:
    with _scanned(y, scores, "roc_auc", positive, options) as sample:
        (scored,), clustered, labels = sample.problems(), "cluster" in sample.columns, sample.problem.n_labels
        auc, parts, fewest = placements.influence(sample.backend, scored)
        if fewest < 2:
            raise ValueError(f"DeLong's variance needs two positives and two negatives, but one class has {fewest}")
        if clustered:
            parts = sample.backend.bincount(
                sample.units[(sample.chosen[0] or 0) % labels :: labels], parts, sample.n_units
            )
        return PerRow(sample.backend, auc, parts, sample.n_units, clustered, fewest)


def beyond_rounding(a: float, b: float, error: float) -> tuple[float, float]:
    """A difference and its standard error, each 0 if only the last bits of sums make it: on a GPU, those vary."""
    noise = 1e-12 * max(abs(a), abs(b))
    return (a - b) * (abs(a - b) > noise), error * (error > noise)


def paired_delong(a: PerRow, b: PerRow, question: Question) -> TestResult:
    with _together((a.backend, a.parts), (b.backend, b.parts)) as (first, second):
        error = math.sqrt(a.variance(first - second))
    method, df = ("DeLong's test, clustered", a.n_units - 1) if a.clustered else ("DeLong's test", math.inf)
    return question.studentized(method, *beyond_rounding(a.value, b.value, error), df)


@takes(without=("cost", "threshold"), clusters=True)
def delong(
    y: Array,
    a: Array,
    b: Array | None = None,
    method: Literal["logit", "wald"] = "logit",
    *,
    alternative: Alternative = "two-sided",
    confidence_level: float = 0.95,
    positive: Any = None,
    **options: Unpack[Options],
) -> Any:
    """An `Interval` for the AUC of `a`; or, given `b`, the paired test of their difference.

    The interval is symmetric on the logit scale, which holds near 1, unless `method` is "wald", as in pROC.
    """
    one_of("method", method, ("logit", "wald"))
    question = Question.of("ab", "AUC", confidence_level, alternative, True).between()
    first = auc_by_row(y, a, positive, options)
    if b is not None:
        return paired_delong(first, auc_by_row(y, b, positive, options), question)
    with _together((first.backend, first.parts)) as (parts,):
        if method == "wald":
            half = float(intervals.quantile(question.level)) * math.sqrt(first.variance(parts))
            return Interval(
                first.value, max(0.0, first.value - half), min(1.0, first.value + half), question.level, "DeLong"
            )
        fewest = min(first.fewest, first.n_units)
        low, high = intervals.on_logit_scale(first.value, parts, first.clustered, fewest, question.level)
    return Interval(first.value, float(low), float(high), question.level, "DeLong, logit scale")


class Correct(NamedTuple):
    """Which of the rows that count a model gets right, and their clusters if any."""

    backend: Backend
    right: Array
    units: Array | None
    n_units: int


def correct_rows(y: Array, scores: Array, options: Options) -> Correct:
    with _scanned(y, scores, "accuracy", None, options) as sample:
        mark = sample.columns["mark"]
        right, counted = sample.columns["predicted"] == mark - 1, mark != 0
        units = to_numpy(sample.units[counted]) if "cluster" in sample.columns else None
        return Correct(sample.backend, right[counted], units, sample.n_units)


def paired_mcnemar(a: Correct, b: Correct, method: str, question: Question) -> McNemar:
    from scipy import stats

    with _together((a.backend, a.right), (b.backend, b.right)) as (first, second):
        both, n, alpha = int((first & second).sum()), first.size, 1 - question.level
        only_a, only_b = int(first.sum()) - both, int(second.sum()) - both
    differing, estimate = only_a + only_b, (only_a - only_b) / n
    # Bonett and Price's interval, which adds one row to each side.
    middle = (only_a - only_b) / (n + 2)
    half = float(intervals.quantile(question.level)) * math.sqrt(((differing + 2) / (n + 2) - middle**2) / (n + 2))
    if a.units is not None:
        sums = np.bincount(
            a.units, to_numpy(a.right).astype(np.float64) - to_numpy(b.right), a.n_units
        ) - estimate * np.bincount(a.units, minlength=a.n_units)
        error = math.sqrt(float(sums @ sums) * a.n_units / (a.n_units - 1)) / n
        result = question.studentized("McNemar's test, clustered", estimate, error, a.n_units - 1)
    else:
        if method == "chi2":
            statistic = (abs(only_a - only_b) - 1) ** 2 / differing if differing else 0.0
            pvalue, critical = float(stats.chi2.sf(statistic, 1)), float(stats.chi2.ppf(question.level, 1))
        else:
            law, statistic = stats.binom(differing, 0.5), min(only_a, only_b)

            def two_sided(count: float) -> float:
                return min(1.0, 2 * float(law.cdf(count)) - (method == "midp") * float(law.pmf(count)))

            pvalue, critical = two_sided(statistic), int(law.ppf(alpha / 2))
            critical += two_sided(critical) < alpha  # a smaller count than this rejects
        bounds = max(-1.0, middle - half), min(1.0, middle + half)
        result = TestResult(
            f"McNemar's test ({method})",
            statistic,
            pvalue,
            critical,
            question.level,
            estimate,
            *bounds,
            question.verdict(estimate, pvalue),
        )
    return McNemar(**vars(result), table=np.array([[both, only_a], [only_b, n - both - differing]]))


@takes(without=("weights", "cost", "multilabel"), clusters=True)
def mcnemar(
    y: Array,
    a: Array,
    b: Array,
    method: Literal["exact", "midp", "chi2"] = "exact",
    *,
    confidence_level: float = 0.95,
    **options: Unpack[Options],
) -> McNemar:
    """Do two models differ in accuracy on the same rows?

    `a` and `b` are scores; if they have the shape of `y`, and
    neither `kind` nor `threshold` is given, predicted labels.

    >>> mcnemar([0, 1, 1, 1], [0, 1, 1, 0], [0, 0, 0, 0]).table.tolist()
    [[1, 2], [0, 1]]
    """
    one_of("method", method, ("exact", "midp", "chi2"))
    if not isinstance(prior := options.get("prior", "empirical"), str) or prior != "empirical":
        raise ValueError("McNemar's test counts rows, so it takes no prior; use compare, which resamples")
    if options.get("kind") is None and options.get("threshold") is None and np.shape(a) == np.shape(y):
        options["kind"] = "labels"
    if options.get("kind") == "labels" and options.get("classes") is None and not is_numeric(to_numpy(y[:1])):
        options["classes"] = list(
            dict.fromkeys(name for v in (y, a, b) for name in distinct(to_numpy(v)))
        )  # any order serves
    question = Question.of("ab", "accuracy", confidence_level, higher_is_better=True).between()
    return paired_mcnemar(correct_rows(y, a, options), correct_rows(y, b, options), method, question)
