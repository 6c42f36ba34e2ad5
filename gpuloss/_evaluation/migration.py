"""Restate a file of format 1, so that its settings mean today what its totals were tallied under."""

import math
from typing import Any

import numpy as np

from .._inputs import Form, Problem, problem_for
from .._inputs.positive import column_of
from .._scan.totals import HEADER, MOST_DENSE_PAIRS


def _threshold_of_first(threshold: float, problem: Problem) -> float:
    """The threshold that makes the same decisions when it is read for the first class."""
    below = math.nextafter(threshold, -math.inf)
    if problem.columns == 1:
        return below
    if problem.kind != "probabilities":
        return -below
    return 1 - below if threshold > 0.5 else math.nextafter(1 - threshold, math.inf)


def _make_first_positive(options: dict[str, Any], totals: dict[str, Any], problem: Problem) -> None:
    """In format 1, ``positive=`` chose only the curves. Thresholds, costs and bins were the second class's."""
    if problem.cost_by_outcome:
        options["cost"] = {"fn": options["cost"]["fp"], "fp": options["cost"]["fn"]}
    if problem.threshold is not None:
        options["threshold"] = _threshold_of_first(float(problem.threshold[0]), problem)
    if "bins" in totals:
        misses, hits, confidence = np.moveaxis(totals["bins"][..., ::-1], 1, 0)
        totals["bins"] = np.stack([hits, misses, misses + hits - confidence], axis=1)


def from_format_1(state: dict[str, Any]) -> None:
    """Change the decoded fields of a `Snapshot` in place."""
    settings, shape, totals = state["settings"], state["shape"], state["totals"]
    if shape is None:
        return
    request, options, shape["header"] = settings["request"], settings["options"], None
    shape |= {"groupings": {None: None} if shape["groups"] else {}, "groups": shape["groups"] or [], "worst": []}
    if isinstance(options.get("classes"), dict):  # its keys were the classes, in their order
        options["classes"] = list(options["classes"])
    problem = problem_for(options, shape["columns"], shape["labels"], shape["classes"])
    if problem.multilabel and request["metrics"]:  # top1_accuracy was the accuracy by cell
        names = ["accuracy" if name == "top1_accuracy" else name for name in request["metrics"]]
        request["metrics"] = tuple(dict.fromkeys(names))
    elif problem.form == Form.BINARY and not problem.multilabel and column_of(problem, request["positive"]) == 0:
        _make_first_positive(options, totals, problem)
    # The limit was for the rows alone.
    pairs = min(totals["class_right"].size * problem.n_classes, MOST_DENSE_PAIRS) if "pair_keys" in totals else 0
    settings["memory_limit"] += 8 * (HEADER + pairs + sum(array.size for array in totals.values()))
