"""What the commands ask the library for: its arguments, the metrics, and what a page needs besides."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import numpy as np

import gpuloss as gl

from .._evaluation.curves import CURVES
from .._evaluation.plan import Plan, Request
from .._evaluation.running import MOST_MAPPED_RANKED
from .._inputs import Form, Options, Problem, opened
from .._inputs.options import ScoreOptions
from .._inputs.positive import UNNAMED
from .rows import REFERENCE, Rows, swapped

MOST_DRAWN_CLASSES = 5000
WORST_ROWS_ON_A_PAGE = 10
_FROM_FILES = ("classes", "weights", "clusters", "reference")
"""The library's other options have the value that the command's option of that name has."""


def library_options(arguments: Namespace, rows: Rows) -> dict[str, Any]:
    """Those that are given, and that have no value for each row."""
    options = {name: value for name, value in vars(arguments).items() if name in Options.__annotations__}
    for name in (*_FROM_FILES, *[option for option, _ in rows.sides]):
        options.pop(name, None)
    return options | {"classes": rows.classes}


def library_arrays(arguments: Namespace, rows: Rows) -> dict[str, Any]:
    """The arguments that have a value for each row."""
    y = swapped(rows.y, arguments) if arguments.multilabel and rows.y is not None else rows.y
    arrays = {"y": y, "scores": swapped(rows.scores, arguments)}
    arrays |= {option: values for (option, _), values in rows.sides.items()}
    if REFERENCE in rows.sides:
        arrays["reference"] = swapped(arrays["reference"], arguments)
    if len(arguments.by) > 1:
        arrays["by"] = {name: rows.sides["by", name] for name in arguments.by}
    if "cost" in arrays:
        arrays["cost"] = {outcome: rows.sides.get(("cost", cost), cost) for outcome, cost in arguments.cost.items()}
    return arrays


def for_curves(arguments: Namespace, rows: Rows) -> dict[str, Any]:
    """The arguments of both kinds that bear on a curve."""
    given = library_arrays(arguments, rows) | library_options(arguments, rows)
    return {name: given[name] for name in ("y", "scores", *ScoreOptions.__annotations__) if name in given}


def problem_of(y: Any, scores: Any, **options: Any) -> Problem:
    """How the library reads these arguments."""
    given: Any = options | {"device": "cpu", "weights": None, "clusters": None}
    with opened(y, scores, given, labelled=None) as (problem, _):
        return problem


def positive_class(arguments: Namespace, models: Sequence[Rows]) -> Any:
    """What --positive says, or UNNAMED where nothing but the order of two columns would decide it."""
    classes = models[0].classes
    if arguments.positive is not None:
        return arguments.positive
    if arguments.classes or arguments.multilabel or classes is None or len(classes) != 2:
        return None
    if arguments.kind != "labels" and any(rows.has_one_score for rows in models):
        return None
    return 1 if set(classes) in ({0, 1}, {-1, 1}) else UNNAMED


def pictures(problem: Problem) -> list[str]:
    """The views that a page can show."""
    views: list[str] = []
    if not problem.labelled:
        return views
    if problem.n_classes <= MOST_DRAWN_CLASSES and (problem.kind is not None or not problem.binary):
        views.append("confusion")
    if problem.probabilistic:
        views.append("calibration")
    if problem.form != Form.HARD and (problem.kind or problem.columns == 1):
        views += CURVES
    return views


def class_of_curves(arguments: Namespace, rows: Rows, problem: Problem, positive: Any) -> tuple[Any, list[str]]:
    """The positive class; or among several, if none is named, the one that does worst, with a note on that."""
    if positive not in (None, UNNAMED) or (problem.binary and not problem.multilabel):
        return positive, []
    metric = "roc_auc" if problem.multilabel else "recall"
    values = gl.evaluate(metrics=metric, **for_curves(arguments, rows)).per_class[metric]
    worst = int(np.argmin(np.nan_to_num(values, nan=2)))
    note = f"{problem.shown[worst]!r} does worst, so it has the curves; --positive chooses another"
    return problem.titles[worst], [note]


def request_for(arguments: Namespace, rows: Rows) -> tuple[dict[str, Any], list[str]]:
    """What `evaluate` is to compute, and notes on that."""
    positive, notes = positive_class(arguments, [rows]), []
    problem = problem_of(**library_arrays(arguments, rows), **library_options(arguments, rows))
    if not (names := arguments.metrics):
        in_memory = rows.y is None or rows.y.size <= MOST_MAPPED_RANKED or not isinstance(rows.scores, np.memmap)
        has_several = problem.multilabel or (problem.form == Form.MULTICLASS)
        usual = Plan(problem, Request(positive=None if has_several else positive), in_memory)
        names, notes = usual.names, usual.notes
    names = [*names, *[requirement.metric for requirement in arguments.require]]
    level = arguments.confidence_level
    if level is None and (arguments.html or arguments.clusters):
        level = 0.95
    if arguments.html:
        names += pictures(problem)
    if arguments.html and "roc_curve" in names:
        positive, more = class_of_curves(arguments, rows, problem, positive)
        notes += more
    request = {"metrics": names, "positive": positive, "confidence_level": level}
    request["worst"] = arguments.worst or (WORST_ROWS_ON_A_PAGE if arguments.html else 0)
    return request | {name: getattr(arguments, name) for name in ("bins", "n_resamples", "rng")}, notes
