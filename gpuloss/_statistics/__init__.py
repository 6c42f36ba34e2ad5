"""Intervals, and the replicates and variances behind them. SciPy is imported on first use."""

from .intervals import Interval

__all__ = ["Interval"]
