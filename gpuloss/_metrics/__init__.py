"""Each formula once, in array-API code on the primitives' totals."""

from ._catalog import LOSSES, Metric, default_metrics, find_metric, job_for
from ._weighted import Weighted

__all__ = ["LOSSES", "Metric", "Weighted", "default_metrics", "find_metric", "job_for"]
