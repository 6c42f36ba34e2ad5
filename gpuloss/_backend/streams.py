"""Run on the right CUDA device and stream. Importing this module imports CuPy."""

import sys
from functools import cache
from typing import Any

import cupy

from .arrays import Origin


class _Handle:
    """A raw stream, in the form that ``Stream.from_external`` takes."""

    def __init__(self, pointer: int) -> None:
        self._pointer = pointer

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self._pointer


@cache
def _wrapped(index: int, pointer: int) -> Any:
    return cupy.cuda.Stream.from_external(_Handle(pointer)) if pointer else cupy.cuda.Stream.null


class Scope:
    """See `Backend.scope`."""

    __slots__ = ("_caller", "_entered", "_home", "_index", "_origin", "_previous")

    def __init__(self, index: int, origin: Origin, home: Any) -> None:
        self._index, self._origin, self._home = index, origin, home

    def __enter__(self) -> None:
        self._previous = cupy.cuda.runtime.getDevice()
        cupy.cuda.runtime.setDevice(self._index)  # a new thread has no context before this
        self._caller = current = cupy.cuda.get_current_stream(self._index)
        if self._origin.library == "torch" and self._origin.cuda == self._index:
            # PyTorch reuses freed memory in stream order, so only its own stream is safe.
            self._caller = _wrapped(self._index, sys.modules["torch"].cuda.current_stream(self._index).cuda_stream)
        if self._home is None:
            self._home = self._caller
        elif self._home.ptr != self._caller.ptr:
            self._home.wait_event(self._caller.record())
        self._entered = self._home.ptr != current.ptr
        if self._entered:
            self._home.__enter__()

    def __exit__(self, *error: object) -> None:
        if self._entered:
            self._home.__exit__(*error)
        if self._home.ptr != self._caller.ptr:
            self._caller.wait_event(self._home.record())
        if self._previous != self._index:
            cupy.cuda.runtime.setDevice(self._previous)
