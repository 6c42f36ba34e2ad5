"""Intervals, and the replicates and variances behind them. SciPy is imported on first use."""

from .intervals import Interval, resample_count

__all__ = ["Interval", "resample_count"]
