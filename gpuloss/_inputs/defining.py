"""From the options, and the shape of the scores, to the problem."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._backend import Array, to_numpy
from . import encoding
from .batch import Batch
from .classes import ignored_labels
from .display import classes_named, display_names
from .numbering import count_classes
from .options import Options, one_of
from .outcomes import is_by_row
from .positive import ModelThreshold
from .problem import KINDS, Form, Problem
from .tables import check_average_over, check_cost, check_ignored, check_prior, check_threshold


def _empirical_prior(batch: Batch, problem: Problem) -> Array:
    xp, k, batch.repeatable = batch.xp, problem.n_classes, False
    labels = xp.astype(batch.labels, xp.float64)
    counted = ~encoding.matches(xp, labels, batch.ignore) & (labels >= -problem.signed) & (labels < k)
    weights = None if batch.weights is None else xp.astype(batch.weights, xp.float64)[counted]
    codes = xp.astype(xp.maximum(labels[counted], 0), xp.int64)
    shares = to_numpy(xp.bincount(codes, weights, k)) if codes.size else np.zeros(k)
    usable = 0 < shares.sum() < np.inf and shares.min() >= 0  # otherwise the scan reports the cause
    return shares / shares.sum() if usable else np.full(k, 1 / k)


def needs_classes() -> ValueError:
    return ValueError(
        'kind="labels" needs classes= here, because a batch may not show them all: '
        "list the names, or for indices give their range, such as range(10)"
    )


def _miscounted(given: int, expected: int, problem: Problem) -> ValueError:
    text = f"classes has {given} names, but the scores have {expected} {'labels' if problem.multilabel else 'classes'}"
    if problem.columns == 1 and not problem.multilabel:
        return ValueError(f'{text}, being one score a row. If they are predicted labels, pass kind="labels"')
    return ValueError(f"{text}. Name each column, whether or not it occurs in y")


def with_inputs(problem: Problem, options: Options, has_labels: bool, has_reference: bool) -> None:
    """Tell a problem which arrays come with its scores, and check the options against that."""
    kind, own = problem.kind, options.get("reference_kind")
    if not has_labels or kind == "log_likelihood":
        problem.labelled = problem.signed = False
        unused = (
            ["prior"]
            if problem.prior is not None
            else [name for name in ("score_prior", "cost") if options.get(name) is not None]
        )
        if has_labels:
            unused += [name for name in ("classes", "threshold") if options.get(name) is not None]
        if unused:
            why = 'kind="log_likelihood" has none' if has_labels else "y is None"
            raise ValueError(f"{unused[0]}= needs the rows' classes, and {why}; leave it out")
    if has_reference:
        one_of("reference_kind", own, (*KINDS, None))
        problem.has_reference, problem.reference_kind = True, own or kind
        if own not in (None, kind) and {own, kind} & {"labels", "log_likelihood"}:
            raise ValueError(
                f"scores of kind={kind!r} cannot be compared with reference_kind={own!r}; give both one kind"
            )
    elif own is not None:
        raise ValueError("reference_kind= says what the reference is, and there is none; pass reference= too")


def problem_for(
    options: Options, columns: int, n_labels: int, names: Sequence[Any] | None, batch: Batch | None = None
) -> Problem:
    """Check the options against the shape of the scores. `batch` is all the rows, if they are at hand."""
    kind, multilabel = options.get("kind"), bool(options.get("multilabel", False))
    form = Form.HARD if kind == "labels" else Form.BINARY if columns <= 2 else Form.MULTICLASS
    if multilabel or form != Form.HARD:
        n_classes = max(columns, 2)
    elif names is not None:
        n_classes = len(names)
    elif batch:
        n_classes = max(count_classes(batch, options), classes_named(options.get("names")))
    else:
        raise needs_classes()
    problem = Problem(form, kind, columns, n_classes, n_labels, multilabel, names)
    if names is not None and len(names) != (expected := problem.n_labels if multilabel else n_classes):
        raise _miscounted(len(names), expected, problem)
    problem.ignore = ignored_labels(options)
    problem.signed = (
        batch is not None and n_classes == 2 and names is None and not multilabel and -1 not in batch.ignore
    )
    if options.get("names") is not None:
        problem.display = display_names(options["names"], problem.titles, problem.signed)
    check_ignored(problem)
    problem.prior = check_prior("prior", options.get("prior"), problem)
    problem.cost_by_row = is_by_row(options.get("cost"))
    problem.cost = check_cost({"fn": 0, "fp": 0} if problem.cost_by_row else options.get("cost"), problem)
    problem.threshold = check_threshold(options.get("threshold"), problem)
    problem.has_model_threshold = isinstance(options.get("threshold"), ModelThreshold)
    problem.average_over = check_average_over(options.get("average_over"), problem)
    if (temperature := options.get("temperature")) is not None:
        problem.require_kind("temperature", KINDS[:1], "divides logits")
        if not isinstance(temperature, numbers.Real) or not 1e-30 < temperature < 1e30:
            raise ValueError(f"temperature must be one positive number, not {temperature!r:.60}")
        problem.temperature = float(temperature)
    if (trained := check_prior("score_prior", options.get("score_prior"), problem)) is not None:
        problem.require_kind("score_prior", KINDS[:2], "shifts probabilities")
        if not trained.all():
            raise ValueError(
                f"score_prior is 0 for {problem.titles[int(trained.argmin())]!r}; every value must be positive"
            )
        if problem.prior is not None:
            problem.shift = problem.prior / trained
        elif batch and not multilabel:
            problem.shift = _empirical_prior(batch, problem) / trained
        else:
            raise ValueError('score_prior needs the prior to shift to: pass prior="uniform", a vector or a mapping')
    return problem
