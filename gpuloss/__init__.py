"""Exact, fast evaluation of classifiers, on CUDA or the CPU."""

import importlib
import typing

from . import distributed, stats
from ._evaluation.calls import calibration, confusion, evaluate
from ._evaluation.curves import CostCurve, OperatingPoint, PrCurve, RocCurve
from ._evaluation.evaluator import Evaluator
from ._evaluation.losses import edge, loss, margin, normalize_weights, predict
from ._evaluation.ranked_calls import average_precision, cost_curve, pr_curve, roc_auc, roc_curve
from ._evaluation.report import Report
from ._evaluation.results import Calibration, Confusion
from ._evaluation.temperature import fit_temperature
from ._inputs.head import Head
from ._models.classifier import Classifier, fit
from ._models.learners import compare_learners, scorer
from ._models.validation import Validation, validate
from ._scan import Loss, Row
from ._statistics import Interval
from .stats._compare import Comparison, compare

__version__ = "0.1.0"

__all__ = [
    "Calibration",
    "Classifier",
    "Comparison",
    "Confusion",
    "CostCurve",
    "Evaluator",
    "Head",
    "Interval",
    "Loss",
    "OperatingPoint",
    "PrCurve",
    "Report",
    "RocCurve",
    "Row",
    "Validation",
    "average_precision",
    "calibration",
    "compare",
    "compare_learners",
    "confusion",
    "cost_curve",
    "distributed",
    "edge",
    "evaluate",
    "fit",
    "fit_temperature",
    "loss",
    "margin",
    "normalize_weights",
    "pr_curve",
    "predict",
    "roc_auc",
    "roc_curve",
    "scorer",
    "stats",
    "validate",
]

if not typing.TYPE_CHECKING:  # or type checkers would accept any name

    def __getattr__(name):
        if name == "torch":  # it imports PyTorch, so it waits for its first use
            return importlib.import_module(".torch", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
