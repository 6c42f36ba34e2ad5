"""The few heavy loops: an array-API definition, a Numba loop and a CUDA kernel for each."""

from ._job import Job
from ._sweep import Sweep, emit
from .totals import Sums, Totals

__all__ = ["Job", "Sums", "Sweep", "Totals", "emit"]
