"""Exact, fast evaluation of classifiers, on CUDA or the CPU."""

import importlib
import typing

from . import distributed, stats
from ._evaluation.calibration import Calibration
from ._evaluation.calls import confusion, evaluate
from ._evaluation.curve_calls import calibration, cost_curve, decision_curve, pr_curve, risk_curve, roc_curve
from ._evaluation.curves import CostCurve, DecisionCurve, OperatingPoint, PrCurve, RocCurve
from ._evaluation.evaluator import Evaluator
from ._evaluation.losses import edge, loss, margin, normalize_weights, predict
from ._evaluation.ranked_calls import average_precision, roc_auc
from ._evaluation.report import Report
from ._evaluation.results import Confusion
from ._evaluation.risk import RiskCurve, RiskPoint
from ._evaluation.temperature import fit_temperature
from ._evaluation.worst import WorstRow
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
    "DecisionCurve",
    "Evaluator",
    "Head",
    "Interval",
    "Loss",
    "OperatingPoint",
    "PrCurve",
    "Report",
    "RiskCurve",
    "RiskPoint",
    "RocCurve",
    "Row",
    "Validation",
    "WorstRow",
    "average_precision",
    "calibration",
    "compare",
    "compare_learners",
    "confusion",
    "cost_curve",
    "decision_curve",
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
    "risk_curve",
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
