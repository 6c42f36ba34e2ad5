"""Exact, fast evaluation of classifiers, on CUDA or the CPU."""

import importlib
import typing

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
from ._scan import Loss, Row
from ._statistics import Interval

if typing.TYPE_CHECKING:  # the others load at their first use; see the end of this file
    from . import distributed, stats
    from ._models.classifier import Classifier, fit
    from ._models.learners import compare_learners, scorer
    from ._models.validation import Validation, validate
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

_SUBMODULES = ("distributed", "stats", "torch")
_DEFINED_IN = {
    "._models.classifier": ("Classifier", "fit"),
    "._models.learners": ("compare_learners", "scorer"),
    "._models.validation": ("Validation", "validate"),
    ".stats._compare": ("Comparison", "compare"),
}

if not typing.TYPE_CHECKING:  # or type checkers would accept any name

    def __getattr__(name):
        if name in _SUBMODULES:
            return importlib.import_module(f".{name}", __name__)
        for module, names in _DEFINED_IN.items():
            if name in names:
                return globals().setdefault(name, getattr(importlib.import_module(module, __name__), name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})
