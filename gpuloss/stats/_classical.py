"""Tests on error counts and on the results of several splits."""

import math
import numbers
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from .._backend import Array, to_numpy
from .._inputs import fraction, one_of, positive_integer
from ._results import Alternative, Question, TestResult


def finite_table(name: str, values: Any) -> Array:
    try:
        array = np.array(to_numpy(values), np.float64)
    except (TypeError, ValueError):
        raise ValueError(
            f"{name} must hold numbers in a regular shape, with no missing cell and no column of names"
        ) from None
    if not np.isfinite(array).all():
        at = np.argwhere(~np.isfinite(array))[0].tolist()
        raise ValueError(f"{name}{at} is {array[tuple(at)]}; every cell needs a finite value")
    return array


def _differences(a: Any, b: Any) -> Array:
    first, second = finite_table("a", a), finite_table("b", b)
    if first.shape != second.shape:
        raise ValueError(
            f"a and b must hold one value for each of the same splits, but have the shapes {first.shape} and "
            f"{second.shape}"
        )
    return _cleaned(first, second)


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
    names = names or [getattr(values, "name", None) or default for values, default in ((a, "a"), (b, "b"))]
    return Question.of(names, "mean", level, alternative, higher_is_better).between()


def binomial_test(errors: int, n: int, error_rate: float, *, confidence_level: float = 0.95) -> TestResult:
    """Is the true error rate above `error_rate`, given `errors` among `n` independent rows?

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


def t_test(
    errors: Array, error_rate: float, *, alternative: Alternative = "two-sided", confidence_level: float = 0.95
) -> TestResult:
    """Does the mean of several independent error rates differ from `error_rate`?

    >>> round(t_test([0.12, 0.15, 0.14, 0.13], 0.1).pvalue, 4)
    0.0123
    """
    if not isinstance(error_rate, numbers.Real) or not math.isfinite(error_rate):
        raise ValueError(f"error_rate must be a number, not {error_rate!r}")
    d = _cleaned(finite_table("errors", errors), float(error_rate))
    question = Question.of(("the model", f"{error_rate:g}"), "mean error rate", confidence_level, alternative)
    return question.studentized("t test", float(d.mean()), _deviation(d) / math.sqrt(d.size), d.size - 1)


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

    With `higher_is_better`, the verdict also says which is better.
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
    """Nadeau and Bengio's t test, for splits that each test on `test_fraction` of the same rows."""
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

    The numerator is the first fold's difference for "dietterich", and the first repetition's
    mean for "zhou". "alpaydin" is an F test on all ten.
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
