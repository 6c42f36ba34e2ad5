"""Exact, fast evaluation of classifiers, on CUDA or the CPU."""

from ._evaluation.calls import calibration, confusion, evaluate
from ._evaluation.losses import edge, loss, margin, normalize_weights, predict
from ._evaluation.report import Report
from ._evaluation.results import Calibration, Confusion

__version__ = "0.1.0"

__all__ = [
    "Calibration",
    "Confusion",
    "Report",
    "calibration",
    "confusion",
    "edge",
    "evaluate",
    "loss",
    "margin",
    "normalize_weights",
    "predict",
]
