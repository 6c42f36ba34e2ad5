"""The page of the command that compares models."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import gpuloss as gl

from .._drawing import html
from .._drawing.text import Bounded, Table
from .._inputs.positive import UNNAMED
from .request import class_of_curves, for_curves, pictures, positive_class, problem_of
from .rows import Rows

_OVERLAID = ("roc_curve", "pr_curve", "calibration")


def _overlay(views: Mapping[str, Any], ax: Any) -> None:
    for name, view in views.items():
        view.plot(ax, name)


def _curves(models: Mapping[str, Rows], arguments: Namespace) -> tuple[html.Pictures, list[str]]:
    """For each view, what draws all models on one panel; and notes on that."""
    positive, notes = positive_class(arguments, list(models.values())), []
    found: dict[str, dict[str, Any]] = {}
    for name, rows in models.items():
        call = for_curves(arguments, rows)
        problem = problem_of(**call)
        if not (views := [view for view in _OVERLAID if view in pictures(problem)]):
            continue
        positive, more = class_of_curves(arguments, rows, problem, positive)
        notes += [f"in {name}, {note}" for note in more]
        if positive is UNNAMED:
            return {}, ["the curves depend on which class is positive; name it with --positive"]
        report = gl.evaluate(metrics=views, bins=arguments.bins, positive=positive, **call)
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


def comparison_page(results: Sequence[gl.Comparison], models: Mapping[str, Rows], arguments: Namespace) -> str:
    """`results` has one for each metric."""
    curves, notes = _curves(models, arguments)
    summary = f"{results[0]._rows:,} rows, {len(models)} models; {100 * arguments.confidence_level:g}% intervals"
    in_force = dict.fromkeys(line for own in results for line in own._in_force())
    left_out = dict.fromkeys(note for own in results for note in own.notes)
    parts = [html.paragraphs([summary, *in_force]), html.notes([*left_out, *notes])]
    for result in results:
        drawn = {"differences": result.plot, **(curves if result is results[-1] else {})}
        parts += [_tables(result), html.pictures(drawn)]
    return html.page("Comparison of models", *parts)
