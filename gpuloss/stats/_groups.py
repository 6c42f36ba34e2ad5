"""The test of two groups of one report."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from .._evaluation.report import Report
from .._inputs import brief
from .._metrics import higher_is_better
from .._statistics import Interval
from .._statistics.intervals import normal_quantile
from ._results import Question, TestResult, beyond_rounding


def _interval(report: Report, group: Any, metric: str) -> Interval:
    if group not in report.groups:
        known = f"its groups are {brief(list(report.groups))}" if report.groups else "pass by= to get groups"
        raise ValueError(f"the report has no group {group!r:.60}; {known}")
    own = report.groups[group]
    if metric not in own:
        raise ValueError(f"{metric!r} is not in the report, which has {', '.join(own)}; ask for it with metrics=")
    found = own.intervals.get(metric)
    if found is not None and math.isfinite(found.low + found.high):
        return found
    reasons = [note for note in own.notes if note.startswith(f"{metric} ")]
    if not reasons:
        binned = metric in own.error_bounds
        reasons = ["ask for the metric that is not binned" if binned else "make the report with confidence_level="]
    raise ValueError(f"the test needs an interval for {metric} in the group {group!r:.60}: {'; '.join(reasons)}")


def _require_independent(first: Report, second: Report) -> None:
    if first._extras.clusters is None or second._extras.clusters is None:
        return
    if shared := np.intersect1d(first._extras.clusters, second._extras.clusters).size:
        raise ValueError(
            f"these groups are not independent: {shared:,} of the clusters have rows in both. "
            "Leave those clusters out, or keep each one's rows in one group only"
        )


def group_difference(report: Report, a: Any, b: Any, metric: str = "accuracy") -> TestResult:
    """Does a metric differ between two groups of one report?

    The two groups' intervals are combined into one for the difference, by Zou and Donner's recovery of
    variances; for two shares that is Newcombe's interval. The test rejects where this interval leaves out 0.
    It assumes that the groups are independent, so it refuses groups that share a cluster.

    Parameters
    ----------
    report : Report
        One made with ``by=`` and ``confidence_level=``, which is also the level of the test.
    a, b : group names
        Two of ``report.groups``.
    metric : str, default "accuracy"
        Any metric of the report that has an interval in both groups.

    Returns
    -------
    TestResult
        The test of the value in `a` minus that in `b`. The p-value is a normal approximation that is matched
        to the report's level, and is rough far from it. To test m pairs, make the report at 1 - 0.05 / m.

    Examples
    --------
    >>> from gpuloss import evaluate
    >>> predicted, site = [1] * 45 + [0] * 30 + [1] * 25, ["north"] * 50 + ["south"] * 50
    >>> report = evaluate([1] * 100, predicted, "accuracy", site, kind="labels", confidence_level=0.95)
    >>> result = group_difference(report, "north", "south")
    >>> round(result.estimate, 2), result.significant
    (0.4, True)
    """
    if not isinstance(report, Report):
        raise TypeError(f"group_difference takes the Report of evaluate or Evaluator, not {type(report).__name__}")
    first, second = _interval(report, a, metric), _interval(report, b, metric)
    if a == b:
        raise ValueError(f"a and b are both {a!r:.60}; name two groups")
    if len(report._groups.titles) > 1 and a[0] != b[0]:
        raise ValueError(f"{a!r:.60} and {b!r:.60} may share rows; name two groups of one grouping")
    _require_independent(report.groups[a], report.groups[b])
    below = math.hypot(first.estimate - first.low, second.high - second.estimate)
    above = math.hypot(first.high - first.estimate, second.estimate - second.low)
    towards_zero, level = below if first.estimate > second.estimate else above, first.confidence_level
    difference, error = beyond_rounding(first.estimate, second.estimate, towards_zero / normal_quantile(level))
    name = next(own for own in report if own == metric)  # a Loss knows which way is better
    question = Question.of((a, b), name, level, higher_is_better=higher_is_better(name)).between()
    result = question.studentized("difference of independent groups", difference, error, math.inf)
    return replace(result, low=difference - below, high=difference + above)
