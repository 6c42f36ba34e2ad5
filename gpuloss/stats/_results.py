"""What the tests return, and the sentence that each gives."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from .._backend import Array
from .._drawing.text import printable
from .._inputs import fraction, one_of
from .._statistics import Interval

Alternative = Literal["two-sided", "greater", "less"]


@dataclass(frozen=True, repr=False)
class TestResult:
    """The outcome of a significance test.

    Attributes
    ----------
    method : str
        The test's name.
    statistic, pvalue : float
        Its statistic and p-value.
    critical : float
        The statistic beyond which the null hypothesis is rejected.
    confidence_level : float
        One minus the level of the test.
    estimate : float
        The first value minus the second.
    low, high : float
        An interval for `estimate`; NaN where the test gives none.
    verdict : str
        The conclusion, in one sentence.
    df : float or pair of floats, optional
        The degrees of freedom of a t or F test.
    significant : bool
        Whether `pvalue` is below the level.
    """

    __test__ = False

    method: str
    statistic: float
    pvalue: float
    critical: float
    confidence_level: float
    estimate: float
    low: float
    high: float
    verdict: str
    df: float | tuple[float, float] | None = None

    @property
    def significant(self) -> bool:
        return self.pvalue < 1 - self.confidence_level

    def __repr__(self) -> str:
        return f"{self.method}: statistic {self.statistic:.4g}, critical {self.critical:.4g}\n{self.verdict}"


@dataclass(frozen=True, repr=False)
class McNemar(TestResult):
    """The `TestResult` of McNemar's test.

    Attributes
    ----------
    table : numpy.ndarray
        The counts of rows: [[both right, only a right], [only b right, both wrong]].
    """

    table: Array = None


@dataclass(frozen=True)
class Bootstrap(Interval):
    """An `Interval` from the bootstrap.

    Attributes
    ----------
    standard_error : float
        The standard deviation of the replicates.
    n_resamples : int
        How many were drawn.
    degenerate : int
        Those in which the metric was undefined, such as an AUC without positives. They are left out.
    replicates : numpy.ndarray
        The metric in each; NaN in the degenerate ones.
    notes : tuple of str
        Reasons to distrust the interval, or why there is none.
    """

    standard_error: float
    n_resamples: int
    degenerate: int
    replicates: Array = field(repr=False)
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "\n".join([super().__str__(), *[f"note: {note}" for note in self.notes]])


class Question(NamedTuple):
    """What a test asks, for its verdict."""

    names: Sequence[Any]
    quantity: str
    level: float
    alternative: str = "two-sided"
    higher_is_better: bool | None = None

    @classmethod
    def of(
        cls,
        names: Sequence[Any],
        quantity: str,
        level: float,
        alternative: str = "two-sided",
        higher_is_better: bool | None = None,
    ) -> "Question":
        one_of("alternative", alternative, ("two-sided", "greater", "less"))
        return cls(
            [printable(name) for name in names],
            quantity,
            fraction("confidence_level", level),
            alternative,
            higher_is_better,
        )

    def verdict(self, estimate: float, pvalue: float) -> str:
        (a, b), what = self.names, self.quantity
        evidence = f"p = {pvalue:.3g}, at the {100 * (1 - self.level):g}% level"
        if not pvalue < 1 - self.level:
            claim = {"two-sided": "differs from", "greater": "is higher than", "less": "is lower than"}[
                self.alternative
            ]
            return (
                f"There is not enough evidence that the {what} of {a} {claim} {b} ({evidence}), which does not "
                "show that they are equal."
            )
        better = ""
        if self.higher_is_better is not None:
            better = f", so {a if (estimate > 0) == self.higher_is_better else b.removeprefix('that of ')} is better"
        return (
            f"The {what} of {a} is {'higher' if estimate > 0 else 'lower'} than {b} by "
            f"{abs(estimate):.4g}{better} ({evidence})."
        )

    def between(self) -> "Question":
        """The same for two models, not a model and a number."""
        return self._replace(names=(self.names[0], f"that of {self.names[1]}"))

    def among(self, count: int) -> "Question":
        """The same at Bonferroni's level for so many tests."""
        return self._replace(level=1 - (1 - self.level) / count)

    def studentized(
        self, method: str, estimate: float, error: float, df: float, numerator: float | None = None
    ) -> TestResult:
        """A t test, or with infinite `df` a z test. With no variance, the statistic is 0 or infinite."""
        from scipy.special import stdtr, stdtrit

        tested = estimate if numerator is None else numerator
        statistic = tested / error if error else math.copysign(math.inf, tested) if tested else 0.0
        sign = {"two-sided": math.copysign(1, statistic), "greater": 1, "less": -1}[self.alternative]
        tails = 2 if self.alternative == "two-sided" else 1
        pvalue = min(1.0, tails * float(stdtr(df, -sign * statistic))) if error or tested else 1.0
        critical = float(stdtrit(df, 1 - (1 - self.level) / tails))
        low = -math.inf if self.alternative == "less" else tested - critical * error
        high = math.inf if self.alternative == "greater" else tested + critical * error
        if numerator is not None:  # the bounds would not be those of the estimate
            low = high = math.nan
        verdict = self.verdict(estimate, pvalue)
        if pvalue < 1 - self.level and not tested * estimate > 0:
            verdict = (
                f"The first split and the mean of all disagree on the direction, so p = {pvalue:.3g} favours neither."
            )
        critical *= -1 if self.alternative == "less" else 1
        return TestResult(
            method,
            statistic,
            pvalue,
            critical,
            self.level,
            estimate,
            low,
            high,
            verdict,
            None if df == math.inf else df,
        )


def beyond_rounding(a: float, b: float, error: float) -> tuple[float, float]:
    """A difference and its standard error, each 0 if only the last bits of sums make it: on a GPU, those vary."""
    noise = 1e-12 * max(abs(a), abs(b))
    return (a - b) * (abs(a - b) > noise), error * (error > noise)


def holm(results: Mapping[Any, TestResult], questions: Mapping[Any, Question]) -> dict[Any, TestResult]:
    """The answers to several questions, adjusted by Holm's method, which bounds the chance of any false rejection."""
    adjusted, pvalue = {}, 0.0
    for step, key in enumerate(sorted(results, key=lambda key: results[key].pvalue)):
        own, question = results[key], questions[key]
        pvalue = min(max(own.pvalue * (len(results) - step), pvalue), 1.0)
        verdict = question.verdict(own.estimate, pvalue)
        adjusted[key] = replace(own, pvalue=pvalue, confidence_level=question.level, verdict=verdict)
    return {key: adjusted[key] for key in results}
