"""The few heavy loops: an array-API definition, a CPU loop and a CUDA kernel for each."""

from ._job import Job, Rules
from ._sweep import Sweep, emit, sweep_for
from .totals import Sums, Totals

__all__ = ["Job", "Rules", "Sums", "Sweep", "Totals", "emit", "sweep_for"]
