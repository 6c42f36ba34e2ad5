"""Paired tests on the rows of one test set: DeLong's, McNemar's, and that of two means."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple, TypeVar, Unpack, overload

import numpy as np

from .._backend import HOST, Array, Backend, to_numpy
from .._evaluation.intervals import sample_of
from .._evaluation.plan import Plan, Request
from .._evaluation.ranked_calls import SORTING_EFFORT, rankings_for
from .._evaluation.ranking import no_rows
from .._inputs import one_of, opened
from .._inputs.options import CountTestOptions, RankTestOptions
from .._inputs.pairing import aligned
from .._inputs.signatures import shared_options
from .._statistics import Interval, intervals
from .._statistics.means import Mean, standard_error_of_difference
from .._statistics.sample import Auc, Sample
from ._results import Alternative, McNemar, Question, TestResult, beyond_rounding

T = TypeVar("T")


@contextmanager
def _together(*owned: tuple[Backend, Array]) -> Iterator[list[Array]]:
    """Arrays from `_side` on their device, which is made current; or on the host if they have several."""
    backend = owned[0][0]
    with backend.scope(backend.origin):
        alike = all([own is backend for own, _ in owned])
        yield [array if alike else to_numpy(array) for _, array in owned]


def _side(side_of: Callable[[Sample], T], y: Array, scores: Array, metric: str, positive: Any, options: Any) -> T:
    """One model's side of a test, from a scan that tallies nothing."""
    with opened(y, scores, options, effort=SORTING_EFFORT) as (problem, batch):
        if metric == "roc_auc" and (problem.multilabel or not problem.binary):
            if positive is None:
                raise ValueError(
                    "this test is for one class or label; name it with positive=. For the mean of all, use "
                    'compare with metric="roc_auc", or evaluate with confidence_level='
                )
            metric = "roc_curve"  # whose plan is that of one class against the rest
        plan = Plan(problem, Request((metric,), positive=positive, confidence_level=0.5), True)
        sample = sample_of(rankings_for(plan, batch), plan.column)
        if not sample.n_units:
            raise no_rows()
        if sample.n_units < 2 and sample.clustered:
            raise ValueError("clusters has one value only; a variance needs at least two")
        side = side_of(sample)
        sample.backend.wait()  # it is read later, on another stream
        return side


class Ranks(NamedTuple):
    """One model's AUC, and where its parts lie."""

    backend: Backend
    auc: Auc
    clusters: int | None

    def error(self, parts: Array) -> float:
        """The standard error; with clusters, as Obuchowski has it."""
        return math.sqrt(float(parts @ parts) * (self.clusters / (self.clusters - 1) if self.clusters else 1))


def ranks_of(sample: Sample) -> Ranks:
    auc = sample.auc
    if (fewest := min(auc.positives.rows, auc.negatives.rows)) < 2:
        raise ValueError(f"DeLong's variance needs two positives and two negatives, but one class has {fewest:g}")
    if auc.positives.alone or auc.negatives.alone:
        unit = "cluster" if sample.clustered else "row"
        raise ValueError(f"DeLong's variance needs two {unit}s of each class, but one has all the weight of a class")
    if not (sample.clustered or sample.problem.multilabel) and sample.n_units < auc.parts.size:
        auc = auc._replace(parts=auc.parts[sample.kept])  # two streams may be padded differently
    return Ranks(sample.backend, auc, sample.n_units if sample.clustered else None)


def paired_delong(a: Ranks, b: Ranks, question: Question) -> TestResult:
    with _together((a.backend, a.auc.parts), (b.backend, b.auc.parts)) as (first, second):
        error = a.error(first - second)
    method, df = ("DeLong's test, clustered", a.clusters - 1) if a.clusters else ("DeLong's test", math.inf)
    return question.studentized(method, *beyond_rounding(a.auc.value, b.auc.value, error), df)


@overload
def delong(
    y: Array,
    a: Array,
    b: None = None,
    method: Literal["logit", "wald"] = "logit",
    *,
    confidence_level: float = 0.95,
    positive: Any = None,
    **options: Unpack[RankTestOptions],
) -> Interval: ...


@overload
def delong(
    y: Array,
    a: Array,
    b: Array,
    method: Literal["logit", "wald"] = "logit",
    *,
    alternative: Alternative = "two-sided",
    confidence_level: float = 0.95,
    positive: Any = None,
    **options: Unpack[RankTestOptions],
) -> TestResult: ...


@shared_options
def delong(
    y: Array,
    a: Array,
    b: Array | None = None,
    method: Literal["logit", "wald"] = "logit",
    *,
    alternative: Alternative = "two-sided",
    confidence_level: float = 0.95,
    positive: Any = None,
    **options: Unpack[RankTestOptions],
) -> Interval | TestResult:
    """DeLong's interval for one AUC, or the paired test of two.

    It needs two rows of each class, or with `clusters`, two clusters.

    Parameters
    ----------
    {y}
    a : array
        A model's scores, as for `evaluate`.
    b : array, optional
        Another model's scores for the same rows.
    method : {"logit", "wald"}, default "logit"
        For the interval. "logit" is the one that reports give, and holds near 1. "wald" is symmetric, as in pROC.
    alternative : {"two-sided", "greater", "less"}, default "two-sided"
        For the test: whether the AUC of `a` differs from that of `b`, is higher, or is lower.
    {confidence_level}
    positive : class name, optional
        The positive one of two classes; by default the second. Among more classes, or multilabel labels,
        the one to set against the rest.
    {options}

    Returns
    -------
    Interval or TestResult
        The interval for `a` alone; given `b`, the test of the first AUC minus the second.

    Examples
    --------
    >>> y, a = [0, 0, 0, 0, 1, 1, 1, 1], [1, 2, 3, 6, 4, 5, 7, 8]
    >>> delong(y, a).estimate
    0.875
    >>> delong(y, a, [8, 2, 3, 6, 4, 5, 7, 1]).significant
    False
    """
    one_of("method", method, ("logit", "wald"))
    question = Question.of("ab", "AUC", confidence_level, alternative, True).between()
    if b is None and alternative != "two-sided":
        raise ValueError("alternative= is for the test of two models; pass b too, or leave it out for an interval")
    a, b = aligned({"a": a, "b": b})
    first = _side(ranks_of, y, a, "roc_auc", positive, options)
    if b is not None:
        return paired_delong(first, _side(ranks_of, y, b, "roc_auc", positive, options), question)
    auc, level = first.auc, question.level
    with _together((first.backend, auc.parts)) as (parts,):
        if method == "logit":
            return auc.interval(level)
        half = intervals.normal_quantile(level) * first.error(parts)
    return Interval(auc.value, max(0.0, auc.value - half), min(1.0, auc.value + half), level, "DeLong")


def paired_means(a: Mean, b: Mean, question: Question) -> TestResult:
    """The paired bootstrap of two plain means, whose standard error needs no replicates."""
    with _together((a.backend, a.terms), (b.backend, b.terms)) as terms:
        backend = a.backend if a.backend is b.backend else HOST
        error = standard_error_of_difference(backend, terms[0], terms[1], a.value - b.value)
    return question.studentized("paired bootstrap", *beyond_rounding(a.value, b.value, error), a.terms.size - 1)


class Correct(NamedTuple):
    """Which of the rows that count a model gets right, and their clusters if any."""

    backend: Backend
    right: Array
    units: Array | None
    n_units: int


def correct_of(sample: Sample) -> Correct:
    right = sample.columns["predicted"] == sample.columns["mark"] - 1
    counted = slice(None) if sample.all_kept else sample.kept
    units = to_numpy(sample.units[counted]) if sample.clustered else None
    return Correct(sample.backend, right[counted], units, sample.n_units)


def paired_mcnemar(a: Correct, b: Correct, method: str, question: Question) -> McNemar:
    from scipy import stats

    with _together((a.backend, a.right), (b.backend, b.right)) as (first, second):
        both, only_a, only_b = (
            int(np.count_nonzero(rows)) for rows in (first & second, first > second, first < second)
        )
    n, alpha = first.size, 1 - question.level
    differing, estimate = only_a + only_b, (only_a - only_b) / n
    # Bonett and Price's interval, which adds one row to each side.
    middle = (only_a - only_b) / (n + 2)
    half = intervals.normal_quantile(question.level) * math.sqrt(((differing + 2) / (n + 2) - middle**2) / (n + 2))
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


@shared_options
def mcnemar(
    y: Array,
    a: Array,
    b: Array,
    method: Literal["exact", "midp", "chi2"] = "exact",
    *,
    confidence_level: float = 0.95,
    positive: Any = None,
    **options: Unpack[CountTestOptions],
) -> McNemar:
    """Do two models differ in accuracy on the same rows?

    Parameters
    ----------
    {y}
    a, b : array
        The two models' scores. If they have the shape of `y`, and neither `kind` nor `threshold` is given,
        they are predicted labels.
    method : {"exact", "midp", "chi2"}, default "exact"
        The binomial test on the rows that only one model gets right; its mid-p form; or the chi-squared test
        with a continuity correction. With `clusters`, it is always a t test on their sums.
    {confidence_level}
    positive : class name, optional
        The class that `threshold` is for; by default the second.
    {options}

    Returns
    -------
    McNemar
        The test of the first accuracy minus the second, with the 2 x 2 table.

    Examples
    --------
    >>> mcnemar([0, 1, 1, 1], [0, 1, 1, 0], [0, 0, 0, 0]).table.tolist()
    [[1, 2], [0, 1]]
    """
    one_of("method", method, ("exact", "midp", "chi2"))
    if not isinstance(prior := options.get("prior", "empirical"), str) or prior != "empirical":
        raise ValueError("McNemar's test counts rows, so it takes no prior; use compare, which resamples")
    if options.get("kind") is None and options.get("threshold") is None and np.shape(a) == np.shape(y):
        options["kind"] = "labels"
    question = Question.of("ab", "accuracy", confidence_level, higher_is_better=True).between()
    first, second = (
        _side(correct_of, y, scores, "accuracy", positive, options) for scores in aligned({"a": a, "b": b})
    )
    return paired_mcnemar(first, second, method, question)
