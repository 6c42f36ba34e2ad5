"""The one-shot calls that give a curve."""

from dataclasses import replace
from typing import Any, Unpack, cast

import numpy as np

from .._backend import Array, to_numpy
from .._inputs import Options, one_of
from .._inputs.options import RankTestOptions
from .._inputs.signatures import shared_options
from .bins import Strategy
from .calibration import Calibration
from .curves import CostCurve, DecisionCurve, PrCurve, RocCurve
from .plan import Request
from .ranked_calls import SORTING_EFFORT
from .ranking import QUANTILES
from .report import Report
from .risk import RiskCurve
from .running import report_for


def _report(
    view: str,
    y: Array,
    scores: Array,
    positive: Any,
    level: float | None,
    count: int,
    rng: Any,
    options: Any,
    bins: int = 15,
) -> Report:
    return report_for(y, scores, options, Request.of(view, bins, positive, level, count, rng), effort=SORTING_EFFORT)


@shared_options
def roc_curve(
    y: Array,
    scores: Array,
    *,
    positive: Any = None,
    confidence_level: float | None = None,
    n_resamples: int = 1000,
    rng: Any = None,
    **options: Unpack[RankTestOptions],
) -> RocCurve:
    """The true against the false positive rate, at every threshold.

    Parameters
    ----------
    {y, scores, positive}
    confidence_level : float, optional
        If given, such as 0.95, the curve gets a band, and each operating point gets intervals.
    {n_resamples, rng}
    {options}

    Returns
    -------
    RocCurve

    Examples
    --------
    >>> roc_curve([0, 1, 0, 1], [1, 3, 5, 9]).operating_point(max_fpr=0.25).threshold
    9.0
    """
    return _report("roc_curve", y, scores, positive, confidence_level, n_resamples, rng, options).roc_curve


@shared_options
def pr_curve(
    y: Array,
    scores: Array,
    *,
    positive: Any = None,
    confidence_level: float | None = None,
    n_resamples: int = 1000,
    rng: Any = None,
    **options: Unpack[RankTestOptions],
) -> PrCurve:
    """Precision against recall, at every threshold.

    Parameters
    ----------
    {y, scores, positive}
    confidence_level : float, optional
        If given, such as 0.95, the curve gets a band, and each operating point gets intervals.
    {n_resamples, rng}
    {options}

    Returns
    -------
    PrCurve

    Examples
    --------
    >>> pr_curve([0, 1, 0, 1], [1, 3, 5, 9]).break_even
    0.5
    """
    return _report("pr_curve", y, scores, positive, confidence_level, n_resamples, rng, options).pr_curve


@shared_options
def cost_curve(
    y: Array,
    scores: Array,
    *,
    positive: Any = None,
    confidence_level: float | None = None,
    n_resamples: int = 1000,
    rng: Any = None,
    **options: Unpack[RankTestOptions],
) -> CostCurve:
    """The lower envelope of the lines that the ROC points become in cost space.

    Parameters
    ----------
    {y, scores, positive}
    confidence_level : float, optional
        If given, such as 0.95, the curve gets a band, and each operating point gets intervals.
    {n_resamples, rng}
    {options}

    Returns
    -------
    CostCurve

    Examples
    --------
    >>> cost_curve([0, 1, 0, 1], [1, 3, 5, 9]).expected_cost
    0.125
    """
    return _report("cost_curve", y, scores, positive, confidence_level, n_resamples, rng, options).cost_curve


@shared_options
def risk_curve(
    y: Array,
    scores: Array,
    *,
    positive: Any = None,
    confidence_level: float | None = None,
    n_resamples: int = 1000,
    rng: Any = None,
    **options: Unpack[RankTestOptions],
) -> RiskCurve:
    """The error rate of the top class against the share of rows accepted, from the most confident down.

    Parameters
    ----------
    {y, scores}
    positive : label name, optional
        For multilabel input, the label whose decisions are judged.
    confidence_level : float, optional
        If given, such as 0.95, the curve gets a band, and each operating point gets intervals.
    {n_resamples, rng}
    {options}

    Returns
    -------
    RiskCurve

    Examples
    --------
    >>> risk_curve([1, 0, 1, 0], [0.9, 0.8, 0.8, 0.6], kind="probabilities")
    RiskCurve(aurc=0.2917)
    """
    return _report("risk_curve", y, scores, positive, confidence_level, n_resamples, rng, options).risk_curve


def _checked_thresholds(thresholds: Any) -> Array:
    cuts = np.atleast_1d(to_numpy(thresholds))
    if cuts.dtype.kind not in "fiu" or cuts.ndim != 1 or not cuts.size or not ((cuts >= 0) & (cuts < 1)).all():
        raise ValueError(f"thresholds must be a list of probabilities, from 0 to below 1; not {thresholds!r:.80}")
    return cuts.astype(np.float64)


@shared_options
def decision_curve(
    y: Array,
    scores: Array,
    thresholds: Array | None = None,
    *,
    positive: Any = None,
    confidence_level: float | None = None,
    n_resamples: int = 1000,
    rng: Any = None,
    **options: Unpack[RankTestOptions],
) -> DecisionCurve:
    """The net benefit of acting on the rows whose probability of being positive reaches each threshold.

    Parameters
    ----------
    {y, scores}
    thresholds : array, optional
        Probabilities below 1, for logits too; by default 0.01, 0.02, ..., 0.99.
    {positive}
    confidence_level : float, optional
        If given, such as 0.95, the curve gets a band.
    {n_resamples, rng}
    {options}

    Returns
    -------
    DecisionCurve

    Examples
    --------
    >>> decision_curve([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9], [0.2], kind="probabilities").net_benefit.tolist()
    [0.4375]
    """
    cuts = None if thresholds is None else _checked_thresholds(thresholds)
    curve = _report("decision_curve", y, scores, positive, confidence_level, n_resamples, rng, options).decision_curve
    return curve if cuts is None else replace(curve, _cuts=cuts)


@shared_options
def calibration(
    y: Array,
    scores: Array,
    bins: int = 15,
    *,
    strategy: Strategy = "uniform",
    positive: Any = None,
    confidence_level: float | None = None,
    n_resamples: int = 1000,
    rng: Any = None,
    **options: Unpack[RankTestOptions],
) -> Calibration:
    """Compare confidence with accuracy in bins.

    The confidence is the top class's probability; with two classes, the positive class's.

    Parameters
    ----------
    {y, scores}
    bins : int, default 15
        The number of bins.
    strategy : {"uniform", "quantile"}, default "uniform"
        Bins of equal width; or of equal weight, as far as that splits no tied scores. Rare classes need the second.
    positive : class name, optional
        The positive one of two classes; by default the second.
    confidence_level : float, optional
        If given, such as 0.95, each bin's accuracy gets an interval.
    {n_resamples, rng}
    {options}

    Returns
    -------
    Calibration

    Examples
    --------
    >>> calibration([1, 0], [0.875, 1.0], bins=4, kind="probabilities").ece
    0.4375
    """
    one_of("strategy", strategy, ("uniform", "quantile"))
    if strategy == "uniform" and confidence_level is None:
        return report_for(y, scores, cast(Options, options), Request.of("calibration", bins, positive)).calibration
    report = _report(QUANTILES, y, scores, positive, confidence_level, n_resamples, rng, options, bins)
    return Calibration.of_ranked(report._tallied, report._extras.confidences, strategy)
