"""The page of the command that compares models."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

import gpuloss as gl

from .._backend import Array
from .._drawing import html
from .._drawing.text import Bounded, Table
from .._inputs import Form, Problem, opened
from .._inputs.positive import UNNAMED

_FOR_CURVES = ("kind", "classes", "names", "ignore", "multilabel", "class_axis", "prior", "score_prior", "temperature")


def _views(problem: Problem) -> list[str]:
    if problem.form == Form.HARD or problem.kind == "log_likelihood" or (problem.kind is None and problem.columns > 1):
        return []
    return ["roc_curve", "pr_curve", "calibration"] if problem.probabilistic else ["roc_curve", "pr_curve"]


def _overlay(views: Mapping[str, Any], ax: Any) -> None:
    for name, view in views.items():
        view.plot(ax, name)


def _curves(
    arrays: Mapping[str, Any], models: Mapping[str, Array], settings: Mapping[str, Any]
) -> tuple[html.Pictures, list[str]]:
    """For each view, what draws all models on one panel; and notes on that."""
    options: Any = {name: value for name, value in settings.items() if name in (*_FOR_CURVES, "device")}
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


def _bounded(found: gl.Interval | gl.stats.TestResult) -> Bounded:
    return Bounded(found.estimate, found.low, found.high)


def _tables(result: gl.Comparison) -> str:
    """One metric's values and tests."""
    models = Table([[name, _bounded(own)] for name, own in result.values.items()], ["", result.metric])
    tests = [[f"{a} - {b}", _bounded(own), own.pvalue] for (a, b), own in result.pairs.items()]
    parts = [
        html.section(f"Models by {result.metric}", models),
        html.section(result._title, Table(tests, ["", "difference", "p"])),
        html.paragraphs(own.verdict for own in result.pairs.values()),
    ]
    if result.groups:
        parts.append(html.section("Groups", result._by_group()))
    return "".join(parts)


def comparison_page(
    results: Sequence[gl.Comparison],
    arrays: Mapping[str, Any],
    models: Mapping[str, Array],
    settings: Mapping[str, Any],
) -> str:
    """`results` has one for each metric. The others are the arguments that `compare` was given."""
    curves, notes = ({}, []) if arrays["y"] is None else _curves(arrays, models, settings)
    summary = f"{results[0]._rows:,} rows, {len(models)} models; {100 * settings['confidence_level']:g}% intervals"
    in_force = dict.fromkeys(line for own in results for line in own._in_force())
    left_out = dict.fromkeys(note for own in results for note in own.notes)
    parts = [html.paragraphs([summary, *in_force]), html.notes([*left_out, *notes])]
    for result in results:
        drawn = {"differences": result.plot, **(curves if result is results[-1] else {})}
        parts += [_tables(result), html.pictures(drawn)]
    return html.page("Comparison of models", *parts)
