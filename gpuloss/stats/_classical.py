"""Tests on error counts and on the results of several splits."""

import math
import numbers
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from .._backend import Array
from .._inputs import fraction, one_of, positive_integer
from .._inputs.signatures import documented
from ._pairing import finite_table, keys_of, paired
from ._results import Alternative, Question, TestResult


def _differences(a: Any, b: Any) -> Array:
    return _cleaned(*paired({"a": a, "b": b}))


def _cleaned(first: Array, second: Array) -> Array:
    """first - second, with what is only rounding made 0."""
    if first.size < 2:
        raise ValueError(f"a variance needs at least two values, not {first.size}")
    return np.where(np.isclose(first, second, rtol=1e-15, atol=0), 0, first - second)


def _deviation(d: Array) -> float:
    return 0.0 if np.ptp(d) <= 1e-13 * np.abs(d).max() else float(d.std(ddof=1))


def _question(
    a: Any, b: Any, names: Sequence[Any] | None, level: float, alternative: str, higher_is_better: bool | None
) -> Question:
    own = [values.name if len(keys_of(values)) == 1 and hasattr(values, "name") else None for values in (a, b)]
    if names is None:
        names = (
            "ab"
            if own[0] == own[1]
            else [letter if name is None else name for name, letter in zip(own, "ab", strict=True)]
        )
    elif len(names) != 2:
        raise ValueError(f"names must hold two names, for a and for b, not {names!r}")
    elif own[0] != own[1] and list(names) == own[::-1]:
        raise ValueError(f"a is named {own[0]!r} and b {own[1]!r}, but names has them the other way; leave names= out")
    return Question.of(names, "mean", level, alternative, higher_is_better).between()


@documented
def binomial_test(errors: int, n: int, error_rate: float, *, confidence_level: float = 0.95) -> TestResult:
    """Is the true error rate above `error_rate`, given `errors` among `n` independent rows?

    Parameters
    ----------
    errors, n : int
        The rows that the model gets wrong, and all rows.
    error_rate : float
        The highest true error rate under the null hypothesis.
    {confidence_level}

    Returns
    -------
    TestResult
        It rejects above `critical` errors. `estimate` is the observed rate minus `error_rate`.

    Examples
    --------
    >>> binomial_test(39, 100, 0.3).critical
    38
    """
    from scipy import stats

    n, errors = positive_integer("n", n), positive_integer("errors", errors, 0)
    if errors > n:
        raise ValueError(f"errors is {errors}, which is more than the n = {n} rows")
    rate = fraction("error_rate", error_rate)
    question = Question.of(("the model", f"{rate:g}"), "error rate", confidence_level, "greater")
    alpha, law = round(1 - question.level, 15), stats.binom(n, rate)
    critical = int(law.isf(alpha))
    critical += bool(law.sf(critical) >= alpha)
    pvalue, excess = float(law.sf(errors - 1)), errors / n - rate
    low = float(stats.beta.ppf(alpha, errors, n - errors + 1)) if errors else 0.0
    return TestResult(
        "binomial test",
        errors,
        pvalue,
        critical,
        question.level,
        excess,
        low - rate,
        1 - rate,
        question.verdict(excess, pvalue),
    )


@documented
def t_test(
    errors: Array, error_rate: float, *, alternative: Alternative = "two-sided", confidence_level: float = 0.95
) -> TestResult:
    """Does the mean of several independent error rates differ from `error_rate`?

    Parameters
    ----------
    errors : array
        The error rate of each run; at least two.
    error_rate : float
        The true mean under the null hypothesis.
    alternative : {"two-sided", "greater", "less"}, default "two-sided"
        Whether the mean differs from `error_rate`, is higher, or is lower.
    {confidence_level}

    Returns
    -------
    TestResult
        `estimate` is the mean minus `error_rate`.

    Examples
    --------
    >>> round(t_test([0.12, 0.15, 0.14, 0.13], 0.1).pvalue, 4)
    0.0123
    """
    if not isinstance(error_rate, numbers.Real) or not math.isfinite(error_rate):
        raise ValueError(f"error_rate must be a number, not {error_rate!r}")
    d = _cleaned(finite_table("errors", errors), float(error_rate))
    question = Question.of(("the model", f"{error_rate:g}"), "mean error rate", confidence_level, alternative)
    return question.studentized("t test", float(d.mean()), _deviation(d) / math.sqrt(d.size), d.size - 1)


@documented
def paired_t_test(
    a: Array,
    b: Array,
    *,
    alternative: Alternative = "two-sided",
    confidence_level: float = 0.95,
    higher_is_better: bool | None = None,
    names: Sequence[Any] | None = None,
) -> TestResult:
    """The t test of a - b on independent splits. Folds that share training rows need `corrected_t_test`.

    Parameters
    ----------
    a, b : array, Series or mapping
        Two learners' values on the same splits. An index or a mapping's keys decide the pairs.
    alternative : {"two-sided", "greater", "less"}, default "two-sided"
        Whether the mean of `a` differs from that of `b`, is higher, or is lower.
    {confidence_level}
    higher_is_better : bool, optional
        If given, the verdict also says which is better.
    names : pair of str, optional
        What the verdict calls `a` and `b`; by default the names of the Series.

    Returns
    -------
    TestResult

    Examples
    --------
    >>> round(paired_t_test([0.91, 0.94, 0.90, 0.93], [0.90, 0.91, 0.89, 0.90]).pvalue, 4)
    0.0405
    """
    d, question = _differences(a, b), _question(a, b, names, confidence_level, alternative, higher_is_better)
    return question.studentized("paired t test", float(d.mean()), _deviation(d) / math.sqrt(d.size), d.size - 1)


def corrected_t_test(
    a: Array,
    b: Array,
    test_fraction: float,
    *,
    alternative: Alternative = "two-sided",
    confidence_level: float = 0.95,
    higher_is_better: bool | None = None,
    names: Sequence[Any] | None = None,
) -> TestResult:
    """Nadeau and Bengio's t test, for splits that each test on `test_fraction` of the same rows.

    Parameters
    ----------
    a, b : array, Series or mapping
        Two learners' values on the same splits. An index or a mapping's keys decide the pairs.
    test_fraction : float
        The share of the rows in each test set, such as 0.1 for ten folds.
    alternative, confidence_level, higher_is_better, names
        As in `paired_t_test`.

    Returns
    -------
    TestResult

    Examples
    --------
    >>> corrected_t_test([0.91, 0.94, 0.90, 0.93], [0.90, 0.91, 0.89, 0.90], test_fraction=0.25).significant
    False
    """
    d, question = _differences(a, b), _question(a, b, names, confidence_level, alternative, higher_is_better)
    share = fraction("test_fraction", test_fraction)
    error = _deviation(d) * math.sqrt(1 / d.size + share / (1 - share))
    return question.studentized("corrected resampled t test", float(d.mean()), error, d.size - 1)


def five_by_two(
    a: Array,
    b: Array,
    method: Literal["dietterich", "zhou", "alpaydin"] = "dietterich",
    *,
    confidence_level: float = 0.95,
    higher_is_better: bool | None = None,
    names: Sequence[Any] | None = None,
) -> TestResult:
    """Compare two learners from 5 x 2 tables: five repetitions of two-fold cross-validation.

    Parameters
    ----------
    a, b : array or data frame
        Each learner's values, with a repetition in each row. A frame's index and columns decide the pairs.
    method : {"dietterich", "zhou", "alpaydin"}, default "dietterich"
        A t test whose numerator is the first fold's difference, or the first repetition's mean; or an F test
        on all ten.
    confidence_level, higher_is_better, names
        As in `paired_t_test`.

    Returns
    -------
    TestResult
        `estimate` is the mean of all ten differences, and has no interval.

    Examples
    --------
    >>> a = [[0.93, 0.91], [0.92, 0.94], [0.89, 0.92], [0.95, 0.92], [0.90, 0.93]]
    >>> round(five_by_two(a, [[0.9, 0.9]] * 5).pvalue, 4)
    0.1697
    """
    from scipy import stats

    one_of("method", method, ("dietterich", "zhou", "alpaydin"))
    d, question = _differences(a, b), _question(a, b, names, confidence_level, "two-sided", higher_is_better)
    if d.shape != (5, 2):
        raise ValueError(f"a and b must be 5 x 2, with a repetition in each row, not {d.shape}")
    spread, mean = sum(_deviation(row) ** 2 for row in d), float(d.mean())
    if method != "alpaydin":
        numerator = float(d[0, 0] if method == "dietterich" else d[0].mean())
        return question.studentized(f"5x2 t test ({method.title()})", mean, math.sqrt(spread / 5), 5, numerator)
    squares = float((d * d).sum())
    statistic = squares / (2 * spread) if spread else math.inf if squares else 0.0
    pvalue, critical = float(stats.f.sf(statistic, 10, 5)), float(stats.f.ppf(question.level, 10, 5))
    return TestResult(
        "5x2 F test (Alpaydin)",
        statistic,
        pvalue,
        critical,
        question.level,
        mean,
        math.nan,
        math.nan,
        question.verdict(mean, pvalue),
        (10, 5),
    )
