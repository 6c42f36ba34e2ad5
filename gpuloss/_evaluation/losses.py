"""Losses, margins, predictions and weights: the array form of MATLAB's ``resubLoss`` family."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Literal, Unpack, cast, overload

import numpy as np

from .._backend import Array, to_numpy
from .._inputs import Batch, Options, Problem, one_of, opened
from .._inputs.head import has_head
from .._inputs.options import LabelOptions, LossOptions, PredictOptions, ScoreOptions
from .._inputs.positive import with_one_of_two
from .._inputs.signatures import shared_options
from .._metrics import LOSSES, find_metric, require_readable, unknown_name
from .._scan import Job, Loss, Totals, checked_tables, scan_only
from .._scan.job import real_dtype, sum_tolerance
from .._scan.rows import transformed
from .heads import by_row
from .plan import Request
from .repeats import Begun, run_once
from .report import Report
from .running import report_for

LossFunction = Callable[[Array, Array, Array, Array], Any]


def _effort(options: Mapping[str, Any]) -> float:
    """A cost matrix multiplies the work by the number of classes, though at the speed of a matrix product."""
    cost: Any = options.get("cost")
    return 1 + len(cost) / 30 if hasattr(cost, "shape") and np.ndim(cost) == 2 else 1


def _of_each_row(
    problem: Problem, batch: Batch, term: str, convert: Callable[[Array], Array] | None = None
) -> Begun[Array]:
    """Begin a call that gives one term of every row, or what `convert` makes of it. Ignored rows have 0."""
    export = batch.exporter()

    def finish(totals: Totals, columns: dict[str, Array], at_hand: Batch | None) -> Array:
        checked_tables(totals, problem, at_hand)
        return export(convert(columns[term]) if convert else columns[term])

    return *scan_only(Job(tallied=False), problem, batch, [term]), finish


def _zero_one_cost(k: int) -> Array:
    """Beyond a small size it is a view of 2K numbers, in which each row starts one further back."""
    line = (np.arange(2 * k - 1) != k - 1).astype(np.float64)
    cost = np.lib.stride_tricks.sliding_window_view(line, k)[::-1]
    return cost.copy() if k <= 1024 else cost


def _negated(scores: Array) -> Array:
    """By the sign bit, because CuPy's arithmetic turns subnormal numbers into 0."""
    bits = scores.view(f"i{scores.itemsize}")
    return (bits ^ np.iinfo(bits.dtype).min).view(scores.dtype)


def _normalized(problem: Problem, totals: Totals, rows: dict[str, Array], batch: Batch | None) -> Array:
    """Each row's weight, rescaled within its class to the prior; 0 if it does not count."""
    backend, support = totals.backend, checked_tables(totals, problem, batch)["classes"][0, 0, 0]
    if batch is None and not support[-1]:
        raise ValueError("this batch may have fewer classes than the earlier one")
    share = support if problem.prior is None else problem.prior * (support > 0)
    if not 0 < share.sum() < np.inf:
        raise ValueError("no row has weight: every one is ignored, or has weight 0 or a class of prior 0")
    weights = backend.look_up(np.append(0, share / share.sum() / np.where(support > 0, support, 1)), rows["mark"])
    if "mass" in rows:
        weights *= backend.float64(rows["mass"])
    return weights


def _scan_classes(problem: Problem, batch: Batch, *more: str) -> tuple[Totals, dict[str, Array]]:
    """What `_normalized` needs, and further terms."""
    return scan_only(Job(), problem, batch, ["mark", *more] if batch.weights is None else ["mark", "mass", *more])


def _begin_weights(problem: Problem, batch: Batch) -> Begun[Array]:
    export = batch.exporter()
    return *_scan_classes(problem, batch), lambda *scanned: export(_normalized(problem, *scanned))


def _custom_loss(function: LossFunction, problem: Problem, batch: Batch) -> float:
    if problem.multilabel:
        raise ValueError("a callable loss takes one class a row; call it once for each label of multilabel input")
    if problem.cost_by_row:
        raise ValueError("a callable loss is given one cost matrix; let it read the costs of each row itself")
    require_readable("a callable loss", "scores", problem)
    xp, k = batch.xp, problem.n_classes
    totals, rows = _scan_classes(problem, batch, "predicted")  # which makes the scan read, and so check, every score
    mark, weight = rows["mark"], _normalized(problem, totals, rows, batch)
    if not batch.resident:
        mark, weight = to_numpy(mark), to_numpy(weight)
    scores = batch.scores.astype(real_dtype(batch.scores.dtype)).reshape(-1, problem.columns)
    if problem.transformed:
        tolerance = sum_tolerance(batch.scores.dtype, problem.columns)
        with np.errstate(all="ignore"):
            scores = transformed(xp, scores.astype(np.float64), problem, tolerance, xp.asarray)
    if problem.columns == 1:
        scores = xp.concat([1 - scores if problem.kind == "probabilities" else _negated(scores), scores], axis=1)
    if not mark.all():  # 0 * inf would spoil the sum
        scores, mark, weight = (values[mark > 0] for values in (scores, mark, weight))
    cost = _zero_one_cost(k) if problem.cost is None else problem.cost
    value = to_numpy(function(*map(batch.origin.export, (mark[:, None] == xp.arange(1, k + 1), scores, weight, cost))))
    if value.size != 1 or value.dtype.kind not in "biufV":
        raise ValueError(f"a callable loss must return one number, not {value.dtype} of the shape {value.shape}")
    return float(value.item())


def _summed(report: Report, name: str) -> float:
    w = report._tallied.weighted
    if w.problem.prior is not None:
        raise ValueError('a prior rescales the weights to sum to 1, so its sum is the mean; pass reduction="mean"')
    total = float(w.columns[find_metric(name, w.problem).term or name].sum())
    return total / w.problem.n_classes if name == "crossentropy" else total


@overload
def loss(
    y: Array | None,
    scores: Array,
    name: str | LossFunction,
    reduction: Literal["mean", "sum"] = "mean",
    *,
    positive: Any = None,
    **options: Unpack[LossOptions],
) -> float: ...
@overload
def loss(
    y: Array | None,
    scores: Array,
    name: str,
    reduction: Literal["none"],
    *,
    positive: Any = None,
    **options: Unpack[LossOptions],
) -> Array: ...
@shared_options
def loss(
    y: Array | None,
    scores: Array,
    name: str | LossFunction,
    reduction: Literal["mean", "sum", "none"] = "mean",
    *,
    positive: Any = None,
    **options: Unpack[LossOptions],
) -> float | Array:
    """The weighted mean of a loss; docs/losses.md has the formulas.

    Parameters
    ----------
    {y, scores}
    name : str, Loss or callable
        "binodeviance", "exponential", "hinge", "logit", "quadratic", "classiferror", "classifcost", "mincost",
        "crossentropy", "log_loss", "brier" or "entropy"; with a reference, "kl", "reverse_kl", "soft_log_loss",
        "log_loss_change", "agreement" or "flips"; your own `Loss`; or, as in MATLAB, a callable
        ``f(C, S, W, cost)`` of the N x K membership, the N x K scores, the normalised weights and the K x K cost.
    reduction : {"mean", "sum", "none"}, default "mean"
        With "sum", the sum of each row's term times its weight.
        With "none", each row's unweighted term, in the shape of `y`, and 0 where the row is ignored.
    {positive}
    {options}

    Returns
    -------
    float or array

    Examples
    --------
    >>> loss([1, -1, 1], [2.0, 0.5, 0.25], "hinge", kind="decision")
    0.75
    """
    given = cast(Options, options)
    one_of("reduction", reduction, ("mean", "sum", "none"))
    if callable(name) and reduction != "mean":
        raise ValueError('a callable loss returns one number, so reduction must be "mean"')
    if not (callable(name) or isinstance(name, Loss) or name in LOSSES):
        raise unknown_name(name, LOSSES, "name")
    if not callable(name) and reduction != "none":
        report = report_for(y, scores, given, Request.of(name, positive=positive), effort=_effort(options))
        return report[name] if reduction == "mean" else _summed(report, name)
    if not callable(name) and has_head(scores, given.get("reference")):
        return by_row(partial(loss, name=name, reduction="none", positive=positive), y, scores, given)

    def checked(problem: Problem) -> Problem:
        problem = with_one_of_two(problem, positive)
        if problem.has_reference and (callable(name) or not find_metric(name, problem).compares):
            raise ValueError("this loss does not read reference=; leave it out")
        return problem

    if callable(name):
        with opened(y, scores, given, labelled=None, effort=_effort(options)) as (problem, batch):
            return _custom_loss(name, checked(problem), batch)

    def begin(problem: Problem, batch: Batch) -> "Begun[Array]":
        problem = checked(problem)
        batch.repeatable &= not problem.counts_its_classes
        convert = (lambda terms: terms / problem.n_classes) if name == "crossentropy" else None
        return _of_each_row(problem, batch, find_metric(name, problem).term or name, convert)

    return run_once(("loss", name), begin, y, scores, given, positive, labelled=None, effort=_effort(options))


def _begin_margin(problem: Problem, batch: Batch) -> Begun[Array]:
    require_readable("margin", "scores", problem)
    return _of_each_row(problem, batch, "margin")


@shared_options
def margin(y: Array, scores: Array, **options: Unpack[ScoreOptions]) -> Array:
    """Each row's true-class score minus the best other; 0 where the row is ignored.

    One binary score f stands for the columns (-f, f), and a probability p for (1 - p, p).

    Parameters
    ----------
    {y, scores}
    {options}

    Returns
    -------
    array
        In the shape of `y`.

    Examples
    --------
    >>> margin([0, 2], [[5, 1, 3], [0, 4, 1]]).tolist()
    [2.0, -3.0]
    """
    if has_head(scores):
        return by_row(margin, y, scores, cast(Options, options))
    return run_once("margin", _begin_margin, y, scores, cast(Options, options))


@shared_options
def edge(y: Array, scores: Array, **options: Unpack[ScoreOptions]) -> float:
    """The weighted mean margin.

    Parameters
    ----------
    {y, scores}
    {options}

    Returns
    -------
    float

    Examples
    --------
    >>> edge([0, 2], [[5, 1, 3], [0, 4, 1]])
    -0.5
    """
    return report_for(y, scores, cast(Options, options), Request(("edge",)))["edge"]


def _begin_prediction(positive: Any, problem: Problem, batch: Batch) -> Begun[Array]:
    problem = with_one_of_two(problem, positive)
    require_readable("predict", "decisions", problem)
    term = "predicted"
    if problem.cost is not None and problem.kind != "decision":
        require_readable("predict with a cost", "probabilities", problem)
        if problem.threshold is not None:
            raise ValueError("cost and threshold each fix where a score turns positive; pass only one")
        term = "cheapest" if find_metric("mincost", problem).term == "mincost" else term
    if problem.names is None or problem.multilabel:
        return _of_each_row(problem, batch, term, lambda indices: indices.astype(np.int64))
    names = np.asarray(problem.names, dtype=None if len(set(map(type, problem.names))) == 1 else object)
    if names.dtype.kind in "biuf":
        return _of_each_row(problem, batch, term, partial(batch.backend.look_up, names))
    totals, columns, finish = _of_each_row(problem, batch, term)
    return totals, columns, lambda *found: names[to_numpy(finish(*found))]  # text is on the host


@shared_options
def predict(scores: Array, *, positive: Any = None, **options: Unpack[PredictOptions]) -> Array:
    """Each row's class: the top score or, given a cost, the least expected cost.

    Parameters
    ----------
    {scores, positive}
    {options}

    Returns
    -------
    array
        Column indices, or the names if `classes` or a data frame gives them.

    Examples
    --------
    >>> predict([0.2, 0.05], kind="probabilities", cost={"fn": 9, "fp": 1}).tolist()
    [1, 0]
    """
    if options.get("kind") == "labels":
        raise ValueError('kind="labels" says that these are predictions already; predict takes scores')
    if has_head(scores):
        return by_row(
            lambda _, rows, **own: predict(rows, positive=positive, **own), None, scores, cast(Options, options)
        )
    begin = partial(_begin_prediction, positive)
    return run_once("predict", begin, None, scores, cast(Options, options), positive, None, False, _effort(options))


@shared_options
def normalize_weights(y: Array, **options: Unpack[LabelOptions]) -> Array:
    """The weights that every mean uses: they sum to each class's prior, and so to 1.

    Parameters
    ----------
    {y}
    {options}

    Returns
    -------
    array
        In the shape of `y`.

    Examples
    --------
    >>> normalize_weights([0, 0, 0, 0, 1], prior="uniform").tolist()
    [0.125, 0.125, 0.125, 0.125, 0.5]
    """
    return run_once("weights", _begin_weights, y, y, cast(Options, options) | {"kind": "labels"})
