"""What the commands print and write."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import gpuloss as gl

from .._backend import to_numpy
from .._drawing import text
from .._evaluation import showing
from .._evaluation.report import strict
from . import files

Outcome = tuple[str, list[str]]
"""What to print, and the checks that failed."""

MOST_PRINTED_CLASSES = 10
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


def class_text(report: gl.Report) -> str:
    """The usual values of the classes that do worst."""
    if not (metrics := [name for name in report._per_class if name in ("precision", "recall", "f1", "roc_auc")]):
        return ""
    return text.joined(showing.class_table(report, metrics, MOST_PRINTED_CLASSES))


def view_arrays(report: gl.Report, view: str) -> dict[str, Any]:
    return {name: to_numpy(getattr(getattr(report, view), name)) for name in ARRAYS_OF_VIEWS[view]}


def view_text(report: gl.Report, view: str) -> str:
    found = getattr(report, view)
    return str(found) if view == "confusion" else text.joined(found._with_some_points(whole="--json"))
