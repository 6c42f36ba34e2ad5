"""The one place that chooses who does the heavy work.

`numpy` defines each primitive, and serves small inputs. `cpu` and `cuda` offer the same names.
"""

from typing import Any

from .._backend import HOST, Backend, sizes, to_numpy
from . import numpy
from .scored import Scored


def primitives(backend: Backend, size: int, streaming: bool = False) -> Any:
    """The module that ranks or resamples this many values."""
    if backend.has_kernels:
        from . import cuda

        return cuda
    if backend.compiles(size, True) if streaming else backend.uses_loops(size):
        from . import cpu  # which loads LLVM

        return cpu
    return numpy


def where_quickest(backend: Backend, scored: Scored) -> tuple[Backend, Scored]:
    """A problem and its backend; on the host if it has too few rows to be worth a launch."""
    if backend.has_kernels and scored.score.size < sizes.CUDA.ranked_from:
        return HOST, Scored(*[None if array is None else to_numpy(array) for array in scored])
    return backend, scored
