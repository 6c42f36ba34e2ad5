"""The one-shot calls that give a report or a view of one."""

from collections.abc import Iterable, Mapping
from typing import Any, Unpack, cast

from .._backend import Array
from .._inputs import Options
from .._inputs.options import DecisionOptions
from .._inputs.signatures import shared_options
from .plan import Request
from .ranked_calls import confusion_of_one
from .report import Report
from .results import Confusion
from .running import report_for


@shared_options
def evaluate(
    y: Array | None,
    scores: Array,
    metrics: str | Iterable[str] | None = None,
    by: Array | Mapping[Any, Array] | None = None,
    *,
    bins: int = 15,
    positive: Any = None,
    confidence_level: float | None = None,
    n_resamples: int = 1000,
    rng: Any = None,
    worst: int = 0,
    **options: Unpack[Options],
) -> Report:
    """Compute many metrics in one pass over the scores.

    Parameters
    ----------
    {y, scores, metrics, by, bins, positive}
    confidence_level : float, optional
        If given, such as 0.95, each metric gets an interval in ``report.intervals``.
    {n_resamples, rng, worst}
    {options}

    Returns
    -------
    Report
        A mapping from each metric's name to its value. Precision, recall, F and IoU are the positive
        class's where there are two classes, or hard labels and `positive`; otherwise macro averages.

    Examples
    --------
    >>> report = evaluate([0, 2, 1], [[3, 1, 0], [0, 1, 2], [2, 1, 0]], kind="logits")
    >>> round(report["accuracy"], 3), round(report["log_loss"], 3)
    (0.667, 0.662)
    """
    request = Request.of(metrics, bins, positive, confidence_level, n_resamples, rng, worst)
    return report_for(y, scores, options, request, by)


@shared_options
def confusion(y: Array, scores: Array, *, positive: Any = None, **options: Unpack[DecisionOptions]) -> Confusion:
    """The confusion matrix of the top-scoring class, with its metrics.

    Parameters
    ----------
    {y, scores}
    positive : class name, optional
        Gives the 2 x 2 matrix of this class against the other or the rest, with the positive side second.
        Among more than two classes that takes a `threshold` from its curves; hard labels keep their whole matrix.
    {options}

    Returns
    -------
    Confusion

    Examples
    --------
    >>> confusion([0, 0, 1, 1], [0, 1, 1, 1], kind="labels").matrix.tolist()
    [[1, 1], [0, 2]]
    """
    if positive is not None:
        return confusion_of_one(y, scores, positive, cast(Options, options))
    return report_for(y, scores, cast(Options, options), Request(("confusion",))).confusion
