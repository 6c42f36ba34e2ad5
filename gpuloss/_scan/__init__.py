"""The few heavy loops: an array-API definition, a CPU loop and a CUDA kernel for each."""

from .job import Job, Rules
from .sweep import Sweep, emit, sweep_for
from .totals import Sums, Totals

__all__ = ["Job", "Rules", "Sums", "Sweep", "Totals", "emit", "sweep_for"]
