"""What the commands print and write."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

import gpuloss as gl

from .._backend import to_numpy
from .._drawing import text
from .._evaluation.report import strict
from . import files

Outcome = tuple[str, list[str]]
"""What to print, and the checks that failed."""

MOST_PRINTED_CLASSES = 10
MOST_PRINTED_POINTS = 21
ARRAYS_OF_VIEWS = {
    "confusion": ("matrix",),
    "calibration": ("confidence", "accuracy", "weight"),
    "quantile_calibration": ("confidence", "accuracy", "weight"),
    "roc_curve": ("thresholds", "fpr", "tpr"),
    "pr_curve": ("thresholds", "recall", "precision"),
    "cost_curve": ("probability_cost", "normalized_cost"),
    "risk_curve": ("thresholds", "coverage", "risk"),
    "decision_curve": ("thresholds", "net_benefit", "treat_all"),
}


def as_json(value: Any) -> str:
    return json.dumps(strict(value), allow_nan=False, indent=1)


def check_html(path: Path | None, inputs: Iterable[Path]) -> None:
    """Refuse a page that cannot be written, before any work is done."""
    if path is None:
        return
    if path.is_dir() or not path.parent.is_dir():
        raise ValueError(f"--html needs a file in a folder that exists, not {path}")
    has_data_suffix = path.suffix.lower() in files.SUFFIXES
    if has_data_suffix or (path.exists() and any(map(path.samefile, inputs))):
        raise ValueError(f"--html would overwrite the data file {path}; name an .html file")


def class_table(report: gl.Report) -> str:
    """The usual values of each class that occurs, or of the worst ones."""
    shown = ("support", "precision", "recall", "f1", "roc_auc")
    per_class = getattr(report, "per_class", {})  # rows without labels have none
    table = {name: values for name, values in per_class.items() if name in shown}
    if len(table) < 2:
        return ""
    is_defined = np.any([~np.isnan(values) for name, values in table.items() if name != "support"], axis=0)
    order, title = np.flatnonzero(is_defined | (table["support"] > 0)), "class"
    if len(order) > MOST_PRINTED_CLASSES:
        last = list(table.values())[-1]
        order, title = order[np.argsort(last[order], kind="stable")], f"worst of {len(order):,}"
    rows = [[report.classes[i], *[values[i] for values in table.values()]] for i in order[:MOST_PRINTED_CLASSES]]
    return text.table(rows, [title, *table])


def view_arrays(report: gl.Report, view: str) -> dict[str, Any]:
    return {name: to_numpy(getattr(getattr(report, view), name)) for name in ARRAYS_OF_VIEWS[view]}


def view_text(report: gl.Report, view: str) -> str:
    """A view's summary, and a table of its points."""
    if view == "confusion":
        return str(report.confusion)
    arrays, title = view_arrays(report, view), text.printable(getattr(report, view))
    points = np.stack(list(arrays.values()), axis=-1)
    if points.ndim > 2:
        return f"{title}; --json has the bins of each label"
    places = np.unique(np.linspace(0, len(points) - 1, MOST_PRINTED_POINTS).round().astype(int))
    if len(places) < len(points):
        title += f"; {len(places)} of {len(points):,} points follow, and --json has all"
    header = ["bin" if view.endswith("calibration") else "point", *arrays]
    return f"{title}\n{text.table([[i, *points[i]] for i in places], header)}"
