"""Run on the right CUDA device and stream. Importing this module imports CuPy."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import cupy
from cupy.cuda import driver, runtime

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


@contextmanager
def on_device(index: int) -> Iterator[None]:
    """Make a card current. Choosing one creates its context, so a card that the thread never used is not restored."""
    context, previous = driver.ctxGetCurrent(), runtime.getDevice()
    if not context or previous != index:
        runtime.setDevice(index)
    try:
        yield
    finally:
        if previous != index and context:
            runtime.setDevice(previous)
        elif previous != index:
            driver.ctxSetCurrent(0)


def _stream_of(origin: Origin, index: int) -> Any:
    """Where an array's library queues its work on this card. JAX orders its arrays itself, as they are taken."""
    if origin.library == "torch" and origin.cuda == index:
        return _wrapped(index, sys.modules["torch"].cuda.current_stream(index).cuda_stream)
    return cupy.cuda.get_current_stream(index)


@contextmanager
def on_stream(index: int, origins: Iterable[Origin], home: Any) -> Iterator[None]:
    """Queue on `home`, or else on the first array's stream, between the earlier and later work of every array's own.

    A library reuses freed memory in the order of its own stream, so that one must wait for ours too.
    """
    streams = [_stream_of(origin, index) for origin in origins]
    home, current = streams[0] if home is None else home, cupy.cuda.get_current_stream(index)
    others = {stream.ptr: stream for stream in streams if stream.ptr != home.ptr}.values()
    for stream in others:
        home.wait_event(stream.record())
    home.use()  # in CuPy 14.2, leaving a ``with`` block forgets a stream that the caller set this way
    try:
        yield
    finally:
        current.use()
        for stream in others:
            stream.wait_event(home.record())
