"""What `evaluate` asks the library for: the metrics, and what a page needs besides."""

from argparse import Namespace
from typing import Any

import numpy as np

import gpuloss as gl

from .._evaluation.curves import CURVES
from .._evaluation.plan import Plan, Request
from .._evaluation.running import MOST_MAPPED_RANKED
from .._inputs import Form, Problem, opened
from .._inputs.positive import UNNAMED
from .rows import Rows
from .settings import library_arrays, positive_class

MOST_DRAWN_CLASSES = 5000
WORST_ROWS_ON_A_PAGE = 10


def _pictures(problem: Problem) -> list[str]:
    """The views that a page can show."""
    views: list[str] = []
    if not problem.labelled or problem.kind == "log_likelihood":
        return views
    if problem.n_classes <= MOST_DRAWN_CLASSES and (problem.kind is not None or not problem.binary):
        views.append("confusion")
    if problem.probabilistic:
        views.append("calibration")
    if problem.form != Form.HARD and (problem.kind or problem.columns == 1):
        views += CURVES
    return views


def _worst_class(problem: Problem, arrays: dict[str, Any], options: dict[str, Any]) -> int:
    metric = "roc_auc" if problem.multilabel else "recall"
    options = {name: value for name, value in options.items() if name not in ("cost", "reference_kind")}
    report = gl.evaluate(arrays["y"], arrays["scores"], metric, weights=arrays.get("weights"), **options)
    return int(np.argmin(np.nan_to_num(report.per_class[metric], nan=2)))


def request_for(arguments: Namespace, rows: Rows, options: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """What to compute, and notes on that."""
    positive, notes = positive_class(arguments, [rows]), []
    arrays = library_arrays(arguments, rows)
    given: Any = options | {name: arrays[name] for name in ("reference", "cost") if name in arrays} | {"device": "cpu"}
    with opened(arrays["y"], arrays["scores"], given, labelled=None) as (problem, _):
        pass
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
        names += _pictures(problem)
        if positive in (None, UNNAMED) and "roc_curve" in names and (problem.multilabel or not problem.binary):
            positive = problem.titles[worst := _worst_class(problem, arrays, options)]
            notes.append(f"{problem.shown[worst]!r} does worst, so it has the curves; --positive chooses another")
    request = {"metrics": names, "positive": positive, "confidence_level": level}
    request["worst"] = arguments.worst or (WORST_ROWS_ON_A_PAGE if arguments.html else 0)
    return request | {name: getattr(arguments, name) for name in ("bins", "n_resamples", "rng")}, notes
