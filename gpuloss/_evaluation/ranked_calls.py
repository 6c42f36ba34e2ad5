"""The one-shot calls that give an area, or the confusion of one class."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Unpack, cast, overload

import numpy as np

from .._backend import HOST, Array, locate, select, sizes, to_numpy
from .._inputs import Batch, Form, Options, Problem, one_of, opened, problem_for
from .._inputs.options import ScoreOptions
from .._inputs.positive import column_of
from .._inputs.signatures import shared_options
from .._inputs.tables import check_threshold
from .._metrics import require_readable
from .._ranking import is_moderate, partial_aucs, plain_areas
from .._scan import Job, scan_once
from .goals import checked_share
from .plan import Plan, Request, plan_for
from .ranking import AREAS, Rankings, mean_defined, no_rows
from .results import Confusion
from .state import State

Average = Literal["macro", "weighted", "micro"]
AVERAGES = ("macro", "weighted", "micro", None)
SORTING_EFFORT = 32
_FLOATS = (np.float32, np.float64)


def rankings_for(plan: Plan, batch: Batch, levels: bool = False) -> Rankings:
    """Check the rows, and write out what ranking them takes; nothing is tallied."""
    backend = batch.backend
    names = [] if levels else plan.terms(batch, bool(plan.ranked))
    columns, tables = scan_once(Job(tallied=False, levels=levels), plan.problem, batch, names)
    if batch.clusters is not None:
        columns["cluster"] = backend.as_native(batch.clusters.reshape(-1))
    counted = (tables["levels"], batch.scores.dtype) if levels else None
    return Rankings(plan.problem, backend, batch.origin, columns, batch, counted)


def _few_plain_rows(y: Any, scores: Any, options: Options) -> tuple[Array, Array, Array | None] | None:
    """The host arrays of the commonest small call, which can skip the plan. Anything else, bad input too, cannot."""
    origin = locate(scores)
    given: list[Any] = [scores, y, *options.values()]
    if options.keys() - {"weights"} or origin.cuda is not None or select(None, origin, 0) is not HOST:
        return None
    if not (type(scores) is np.ndarray or origin.library == "torch") or scores.ndim != 1:
        return None
    if not 0 < scores.shape[0] < sizes.CPU.direct_areas_below or any(
        [type(x) is not type(scores) or x.shape != scores.shape for x in given]
    ):
        return None
    try:
        scores, y, *weights = map(to_numpy, given)
    except (TypeError, ValueError):  # the full path converts such a tensor, or says why it cannot
        return None
    if y.dtype.kind not in "biu" or not 0 <= np.bitwise_or.reduce(y) <= 1:
        return None
    if scores.dtype not in _FLOATS or math.isnan(scores[scores.argmax()]):  # which is the first NaN
        return None
    if not weights:
        return scores, y, None
    (mass,) = weights
    return (scores, y, mass) if mass.dtype in _FLOATS and mass.min() >= 0 and is_moderate(float(mass.max())) else None


def _one_against_one(problem: Problem, max_fpr: float | None) -> Problem:
    """The mean AUC over pairs of classes is that of each class against the rest, once all classes weigh the same."""
    if problem.multilabel or max_fpr is not None:
        raise ValueError('average="ovo" takes neither multilabel input nor max_fpr=; use average="macro"')
    counted = np.ones(problem.n_classes) if problem.prior is None else problem.prior > 0
    return replace(problem, prior=counted / counted.sum())


def _values(rankings: Rankings, name: str, column: int | None, micro: bool, max_fpr: float | None) -> Array:
    """The area of each problem, and the weight of its positives."""
    if max_fpr is not None:
        function = partial(partial_aucs, max_fpr=max_fpr, prior=rankings.prior_of(column))
        return rankings.of_curves(function, "roc_curve", column, micro=micro)[:, 0]
    areas = rankings.areas(column, 1, micro, precision=name == "average_precision")
    return np.concatenate([getattr(areas, name), areas.positives])


def _area(
    name: str,
    y: Array,
    scores: Array,
    average: str | None,
    positive: Any,
    options: Options,
    max_fpr: float | None = None,
) -> Any:
    if average == "macro" and positive is None and max_fpr is None and (arrays := _few_plain_rows(y, scores, options)):
        return plain_areas(*arrays, name != "roc_auc")[AREAS.index(name)]
    one_of("average", average, (*AVERAGES, "ovo") if name == "roc_auc" else AVERAGES)
    with opened(y, scores, options, effort=SORTING_EFFORT) as (problem, batch):
        if positive is not None and average != "macro":
            raise ValueError(f"positive= asks for one class's value, so leave out average={average!r}")
        require_readable(name, "ranks", problem)
        if max_fpr is not None and positive is None:
            problem.require_positive("max_fpr")
        if average == "ovo":
            problem = _one_against_one(problem, max_fpr)
        # The plan of a curve is that of one class against the rest.
        plan = plan_for(problem, Request((name if positive is None else "roc_curve",), positive=positive), True)
        if not batch.labels.size:
            raise no_rows()
        rankings = rankings_for(plan, batch, levels=plan.counts_levels(batch, False))
        columns = (0, 1) if rankings.single and average is None else [plan.column]
        values, positives = np.hstack([_values(rankings, name, own, average == "micro", max_fpr) for own in columns])
        if np.isnan(values).all() and not rankings.has_rows:
            raise no_rows()
        if average is None:
            return batch.origin.export(values)
        return mean_defined(values, positives if average == "weighted" else None)


@overload
def roc_auc(
    y: Array,
    scores: Array,
    average: Average | Literal["ovo"] = "macro",
    *,
    positive: Any = None,
    max_fpr: float | None = None,
    **options: Unpack[ScoreOptions],
) -> float: ...
@overload
def roc_auc(
    y: Array,
    scores: Array,
    average: None,
    *,
    positive: Any = None,
    max_fpr: float | None = None,
    **options: Unpack[ScoreOptions],
) -> Array: ...
@shared_options
def roc_auc(
    y: Array,
    scores: Array,
    average: Average | Literal["ovo"] | None = "macro",
    *,
    positive: Any = None,
    max_fpr: float | None = None,
    **options: Unpack[ScoreOptions],
) -> float | Array:
    """The chance that a positive outranks a negative, with ties counting half.

    Parameters
    ----------
    {y, scores, average}
        "ovo" is Hand and Till's mean over all pairs of classes.
    {positive}
    max_fpr : float, optional
        Gives the area up to this false positive rate, rescaled so that chance is 0.5 and the best is 1.
    {options}

    Returns
    -------
    float or array
        NaN if the labels are all one class. With ``average=None``, a value for each class.

    Examples
    --------
    >>> roc_auc([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9])
    0.75
    """
    if max_fpr is not None and not checked_share("max_fpr", max_fpr):
        raise ValueError("max_fpr must be above 0, where there is no area")
    return _area("roc_auc", y, scores, average, positive, cast(Options, options), max_fpr)


@overload
def average_precision(
    y: Array, scores: Array, average: Average = "macro", *, positive: Any = None, **options: Unpack[ScoreOptions]
) -> float: ...
@overload
def average_precision(
    y: Array, scores: Array, average: None, *, positive: Any = None, **options: Unpack[ScoreOptions]
) -> Array: ...
@shared_options
def average_precision(
    y: Array, scores: Array, average: Average | None = "macro", *, positive: Any = None, **options: Unpack[ScoreOptions]
) -> float | Array:
    """The mean, over the positives, of the precision at each one's score.

    Parameters
    ----------
    {y, scores, average, positive}
    {options}

    Returns
    -------
    float or array
        NaN if the labels are all one class. With ``average=None``, a value for each class.

    Examples
    --------
    >>> round(average_precision([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9]), 4)
    0.8333
    """
    return _area("average_precision", y, scores, average, positive, cast(Options, options))


def _confusion_of(problem: Problem, positive: Any, batch: Batch) -> Confusion:
    state = State.starting(Plan(problem, Request(("confusion",), positive=positive), True), batch)
    state.add(batch)
    return state.report(batch).confusion


def confusion_of_one(y: Array, scores: Array, positive: Any, options: Options) -> Confusion:
    """The confusion of one class against the other, or against the rest, with the positive side second."""
    threshold = options.get("threshold")
    with opened(y, scores, options | {"threshold": None}) as (problem, batch):
        column = column_of(problem, positive)
        if not problem.multilabel and problem.form != Form.MULTICLASS:
            found = _confusion_of(replace(problem, threshold=check_threshold(threshold, problem)), positive, batch)
            return replace(found, _reversed=problem.binary and column == 0)
        rankings = rankings_for(Plan(problem, Request(("roc_curve",), positive=positive), True), batch)
        if threshold is None and problem.form == Form.MULTICLASS:
            raise ValueError("one class against the rest needs threshold=, such as that of an operating point")
        score, mark, mass = rankings.scored(column)
        own: Options = {"kind": options.get("kind"), "threshold": threshold, "prior": rankings.prior_of(column)}
        name = problem.shown[column]  # type: ignore[index]
        labels = mark - 1
        pair = Batch(batch.backend, batch.origin, score[:, None], labels, (-1.0,), labels, score, mass, native=True)
        return _confusion_of(problem_for(own, 1, 1, (f"not {name}", name)), None, pair)
