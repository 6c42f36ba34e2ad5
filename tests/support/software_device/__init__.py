"""A CUDA device in software, on which the real CuPy and the real NVRTC run. See docs/testing.md.

| files | job |
|---|---|
| `cards`, `memory`, `streams`, `counts` | the device's state |
| `bindings`, `runtime_api`, `driver_api`, `pools` | CUDA's functions, put under CuPy |
| `compiler`, `ptx/`, `modules`, `native/` | from CUDA source through PTX and C to a checked launch |
| `sorts`, `products` | stand-ins for Thrust and cuBLAS |
| `pytorch/`, `jax_arrays` | those libraries' arrays on the device |
"""

from contextlib import contextmanager

from . import memory, streams
from .cards import CARDS, NAME, exclusively
from .counts import Counts, counting
from .errors import DeviceError
from .installation import install, is_installed, obstacle

__all__ = [
    "NAME",
    "Counts",
    "DeviceError",
    "compute_capability",
    "confine",
    "counting",
    "finish",
    "install",
    "is_installed",
    "memory_size",
    "obstacle",
    "used_bytes",
]


@contextmanager
def _setting(card, name, value):
    before = getattr(CARDS[card], name)
    setattr(CARDS[card], name, value)
    try:
        yield
    finally:
        setattr(CARDS[card], name, before)


def memory_size(size, card=0):
    """Inside this block, the card has so many bytes in all. ``used_bytes() + n`` leaves n free."""
    return _setting(card, "memory_size", size)


def used_bytes(card=0):
    """What ``cudaMalloc`` has given out, including what pools only cache."""
    return CARDS[card].used_bytes


def compute_capability(number, card=0):
    """Inside this block, the card reports this capability, such as 61 for 6.1.

    CuPy remembers the first answer in ``Device.compute_capability``, so use a new process where that matters.
    """
    return _setting(card, "compute_capability", number)


def confine(address, size):
    """Narrow an array's bounds to these bytes, so that a kernel may not touch the rest of its memory."""
    with exclusively():
        memory.arrays.put(memory.array_at(address, size)._replace(start=address, size=size))


def finish():
    """Run all queued work without counting a wait, and raise any fault that has not been reported."""
    with exclusively():
        streams.run_all()
        streams.report_faults()
