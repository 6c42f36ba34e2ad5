"""Several models on one test set."""

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from .._backend import Array
from .._drawing import text
from .._evaluation.plan import Request
from .._evaluation.report import strict
from .._evaluation.running import report_for
from .._inputs import Options, takes
from .._metrics import higher_is_better
from .._statistics import Interval
from ._results import Question, TestResult, holm
from ._rows import Resampled, auc_by_row, beyond_rounding, correct_rows, paired_delong, paired_mcnemar, resampled


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    metric: str
    test: str
    values: Mapping[Any, Interval]
    """Each model's value, with its own interval."""
    pairs: Mapping[tuple[Any, Any], TestResult]
    """For (a, b), the test of a - b. P-values are adjusted by Holm's method, and intervals by Bonferroni's."""

    def to_dict(self) -> dict[str, Any]:
        """Plain values for strict JSON."""
        return strict(  # type: ignore[no-any-return]
            {
                "metric": self.metric,
                "test": self.test,
                "metrics": {name: found.estimate for name, found in self.values.items()},
                "intervals": {name: vars(found) for name, found in self.values.items()},
                "pairs": [
                    {"a": a, "b": b, "significant": r.significant, **vars(r)} for (a, b), r in self.pairs.items()
                ],
            }
        )

    def __repr__(self) -> str:
        models = text.table(
            [[name, v.estimate, v.low, v.high] for name, v in self.values.items()], ["", self.metric, "low", "high"]
        )
        rows = [[f"{a} - {b}", r.estimate, r.low, r.high, r.pvalue] for (a, b), r in self.pairs.items()]
        title = self.test + f", corrected for {len(rows)} pairs" * (len(rows) > 1)
        verdicts = [result.verdict for result in self.pairs.values()]
        return "\n".join([models, "", title, text.table(rows, ["", "difference", "low", "high", "p"]), *verdicts])


def corrected(
    tests: Mapping[tuple[Any, Any], Callable[[Question], TestResult]], metric: str, level: float
) -> dict[tuple[Any, Any], TestResult]:
    """Run a test for each pair, so that the chance of any false claim stays within the level."""
    questions = {
        pair: Question.of(pair, metric, level, higher_is_better=higher_is_better(metric)).between() for pair in tests
    }
    found = {pair: test(questions[pair]._replace(level=1 - (1 - level) / len(tests))) for pair, test in tests.items()}
    adjusted = holm([result.pvalue for result in found.values()])
    return {
        pair: replace(result, pvalue=p, confidence_level=level, verdict=questions[pair].verdict(result.estimate, p))
        for (pair, result), p in zip(found.items(), adjusted, strict=True)
    }


def _paired_bootstrap(a: Resampled, b: Resampled, question: Question) -> TestResult:
    differences = a.replicates - b.replicates
    differences, n = differences[np.isfinite(differences)], a.n_units
    if differences.size < 2 or n < 2:
        raise ValueError(f"there are too few rows or clusters to resample {question.quantity}")
    estimate, error = beyond_rounding(a.estimate, b.estimate, float(differences.std(ddof=1)))
    return question.studentized("paired bootstrap", estimate, error * math.sqrt(n / (n - 1)), n - 1)


@takes(clusters=True)
def compare(
    y: Array,
    models: Mapping[Any, Array],
    metric: str = "accuracy",
    *,
    confidence_level: float = 0.95,
    n_resamples: int = 1000,
    rng: Any = None,
    bins: int = 15,
    positive: Any = None,
    **options: Unpack[Options],
) -> Comparison:
    """Compare the scores of several models, given by name, on the same rows.

    The test is McNemar's for plain accuracy, DeLong's for binary AUC, and otherwise, and always
    with `clusters`, the paired bootstrap. `kind` may be a mapping, if it differs between models.
    """
    if not isinstance(models, Mapping) or len(models) < 2:
        raise ValueError('models must map at least two names to their scores, as in {"a": scores_a, "b": scores_b}')
    request, kinds = Request.of(str(metric), bins, positive, confidence_level, n_resamples, rng), options.get("kind")
    own: dict[Any, Options] = {
        name: options | {"kind": kinds.get(name) if isinstance(kinds, Mapping) else kinds} for name in models
    }
    values = {}
    for name, scores in models.items():
        try:
            report = report_for(y, scores, own[name], request)
        except ValueError as error:
            raise ValueError(f"for {name!r}: {error}") from None
        if metric not in report or not math.isfinite(report[metric]):
            raise ValueError(
                f"{metric} is no finite number for {name!r}, so it cannot be compared. {' '.join(report.notes)}".strip()
            )
        values[name] = report.intervals.get(
            metric, Interval(report[metric], math.nan, math.nan, confidence_level, "none")
        )

    problem, independent = report._tallied.problem, options.get("clusters") is None
    test: Callable[[Any, Any, Question], TestResult]
    if (
        metric in ("accuracy", "top1_accuracy")
        and independent
        and report._tallied.counts_rows
        and not problem.multilabel
    ):
        rows: dict[Any, Any] = {name: correct_rows(y, scores, own[name]) for name, scores in models.items()}
        test = lambda a, b, question: paired_mcnemar(a, b, "exact", question)  # noqa: E731
    elif metric == "roc_auc" and independent and problem.binary and not problem.multilabel:
        rows, test = {name: auc_by_row(y, scores, None, own[name]) for name, scores in models.items()}, paired_delong
    else:
        rows, test = (
            {name: resampled(y, scores, request, own[name], False) for name, scores in models.items()},
            _paired_bootstrap,
        )
    tests = {(a, b): partial(test, rows[a], rows[b]) for a, b in itertools.combinations(models, 2)}
    pairs = corrected(tests, metric, confidence_level)
    return Comparison(metric, next(iter(pairs.values())).method, values, pairs)
