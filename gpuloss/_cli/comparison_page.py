"""The page of the command that compares models."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

import gpuloss as gl

from .._backend import Array
from .._drawing import html
from .._inputs import Form, Problem, opened
from .._inputs.positive import UNNAMED

_NOT_FOR_CURVES = ("confidence_level", "n_resamples", "rng", "bins", "positive", "threshold", "cost", "average_over")


def _views(problem: Problem) -> list[str]:
    if problem.form == Form.HARD or not problem.labelled or (problem.kind is None and problem.columns > 1):
        return []
    return ["roc_curve", "pr_curve", "calibration"] if problem.probabilistic else ["roc_curve", "pr_curve"]


def _overlay(views: Mapping[str, Any], ax: Any) -> None:
    for name, view in views.items():
        view.plot(ax, name)


def _curves(
    arrays: Mapping[str, Any], models: Mapping[str, Array], settings: Mapping[str, Any]
) -> tuple[html.Pictures, list[str]]:
    """For each view, what draws all models on one panel; and notes on that."""
    options: Any = {name: value for name, value in settings.items() if name not in _NOT_FOR_CURVES}
    options["weights"] = arrays.get("weights")
    y, positive, notes = arrays["y"], settings["positive"], []
    found: dict[str, dict[str, Any]] = {}
    for name, scores in models.items():
        with opened(y, scores, options | {"device": "cpu"}) as (problem, _):
            views = _views(problem)
        if not views:
            continue
        if positive in (None, UNNAMED) and (problem.multilabel or not problem.binary):
            hardest = int(np.argmin(np.nan_to_num(gl.roc_auc(y, scores, None, **options), nan=2)))
            positive = problem.titles[hardest]
            notes.append(f"the curves are of class {problem.shown[hardest]!r}, which {name} ranks worst")
        elif positive is UNNAMED:
            return {}, ["the curves depend on which class is positive; name it with --positive"]
        report = gl.evaluate(y, scores, views, bins=settings["bins"], positive=positive, **options)
        for view in views:
            found.setdefault(view, {})[name] = getattr(report, view)
    return {view: partial(_overlay, each) for view, each in found.items()}, notes


def comparison_page(
    result: gl.Comparison,
    found: Mapping[str, Any],
    arrays: Mapping[str, Any],
    models: Mapping[str, Array],
    settings: Mapping[str, Any],
) -> str:
    """`found` is the result as a dict, with notes. The others are the arguments that `compare` was given."""
    curves, notes = ({}, []) if arrays["y"] is None else _curves(arrays, models, settings)
    found = {**found, "notes": [*found.get("notes", ()), *notes]}
    return html.comparison(found, {"differences": result.plot, **curves}, result._in_force())
