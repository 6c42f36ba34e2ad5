"""The one-shot calls that give a report or a view of one."""

from collections.abc import Iterable
from typing import Any, Unpack

from .._backend import Array
from .._inputs import Options, takes
from .plan import Request
from .ranked_calls import confusion_of_one
from .report import Report
from .results import Calibration, Confusion
from .running import report_for


@takes(clusters=True)
def evaluate(
    y: Array,
    scores: Array,
    metrics: str | Iterable[str] | None = None,
    by: Array | None = None,
    *,
    bins: int = 15,
    positive: Any = None,
    confidence_level: float | None = None,
    n_resamples: int = 1000,
    rng: Any = None,
    **options: Unpack[Options],
) -> Report:
    """Compute many metrics in one pass over the scores.

    `metrics` names them; the default is those of the usual ones that `kind` allows.
    `by` gives each row a group, and each group its own report. `bins` is for ``ece``, and
    `positive` names the class of the curves. With `confidence_level`, each metric gets an
    interval; those from the bootstrap use `n_resamples` replicates, seeded by `rng`.

    >>> report = evaluate([0, 2, 1], [[3, 1, 0], [0, 1, 2], [2, 1, 0]], kind="logits")
    >>> round(report["accuracy"], 3), round(report["log_loss"], 3)
    (0.667, 0.662)
    """
    return report_for(y, scores, options, Request.of(metrics, bins, positive, confidence_level, n_resamples, rng), by)


@takes()
def confusion(y: Array, scores: Array, *, positive: Any = None, **options: Unpack[Options]) -> Confusion:
    """The confusion matrix of the top-scoring class, with its metrics. A cost never changes it.

    With `positive`, it is that of one class against the rest, at a `threshold` from its curves.

    >>> confusion([0, 0, 1, 1], [0, 1, 1, 1], kind="labels").matrix.tolist()
    [[1, 1], [0, 2]]
    """
    if positive is not None:
        return confusion_of_one(y, scores, positive, options)
    return report_for(y, scores, options, Request(("confusion",))).confusion


@takes(without=("cost", "threshold"))
def calibration(
    y: Array, scores: Array, bins: int = 15, *, positive: Any = None, **options: Unpack[Options]
) -> Calibration:
    """Compare confidence with accuracy in equal-width bins.

    The confidence is the top class's probability; when binary, the positive class's.

    >>> calibration([1, 0], [0.875, 1.0], bins=4, kind="probabilities").ece
    0.4375
    """
    return report_for(y, scores, options, Request.of("calibration", bins, positive)).calibration
