"""The one-shot calls that give a report or a view of one."""

from collections.abc import Iterable
from typing import Unpack

from .._backend import Array
from .._inputs import Options, opened, takes
from .report import Report
from .results import Calibration, Confusion
from .state import Plan, report_of


@takes()
def evaluate(
    y: Array,
    scores: Array,
    metrics: str | Iterable[str] | None = None,
    by: Array | None = None,
    *,
    bins: int = 15,
    **options: Unpack[Options],
) -> Report:
    """Compute many metrics in one pass over the scores.

    `metrics` names them; the default is those of the usual ones that `kind` allows.
    `by` gives each row a group, and each group its own report. `bins` is for ``ece``.

    >>> report = evaluate([0, 2, 1], [[3, 1, 0], [0, 1, 2], [2, 1, 0]], kind="logits")
    >>> round(report["accuracy"], 3), round(report["log_loss"], 3)
    (0.667, 0.662)
    """
    with opened(y, scores, options, by) as (problem, batch):
        return report_of(Plan(problem, metrics, bins), problem, batch)


@takes()
def confusion(y: Array, scores: Array, **options: Unpack[Options]) -> Confusion:
    """The confusion matrix of the top-scoring class, with its metrics. A cost never changes it.

    >>> confusion([0, 0, 1, 1], [0, 1, 1, 1], kind="labels").matrix.tolist()
    [[1, 1], [0, 2]]
    """
    with opened(y, scores, options) as (problem, batch):
        return report_of(Plan(problem, "confusion"), problem, batch).confusion


@takes(without=("cost", "threshold"))
def calibration(y: Array, scores: Array, bins: int = 15, **options: Unpack[Options]) -> Calibration:
    """Compare confidence with accuracy in equal-width bins.

    The confidence is the top class's probability; when binary, the positive class's.

    >>> calibration([1, 0], [0.875, 1.0], bins=4, kind="probabilities").ece
    0.4375
    """
    with opened(y, scores, options) as (problem, batch):
        return report_of(Plan(problem, "calibration", bins), problem, batch).calibration
