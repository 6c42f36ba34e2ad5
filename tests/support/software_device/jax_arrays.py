"""JAX's arrays on the software device. Importing this imports JAX and CuPy.

JAX's CPU build cannot place an array there, so these are stand-ins that pass for ``jax.Array``. They
keep what matters to a consumer: their work is queued on a stream of JAX's own, and their memory is
reused in that stream's order alone, however long another stream still reads it.
"""

from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import cupy
import jax
import numpy as np
import pytest

from .cards import CARDS
from .guests import on_card, on_stream

_pool = cupy.cuda.MemoryPool()


@dataclass(frozen=True)
class Device:
    id: int
    platform = "gpu"

    @property
    def local_hardware_id(self):
        return self.id


@cache
def _stream(card):
    with on_card(card):
        return cupy.cuda.Stream(non_blocking=True)


@contextmanager
def _as_jax(device):
    with on_stream(device.id, _stream(device.id)), cupy.cuda.using_allocator(_pool.malloc):
        yield


class Array:
    __class__ = jax.Array  # which `isinstance` believes

    def __init__(self, values):
        self._values = values
        self.device = Device(values.device.id)
        self.shape, self.dtype, self.ndim, self.size = values.shape, values.dtype, values.ndim, values.size

    def devices(self):
        return {self.device}

    def astype(self, dtype):
        with _as_jax(self.device):
            return Array(self._values.astype(dtype))

    def __add__(self, number):
        with _as_jax(self.device):
            return Array(self._values + number)

    def __getitem__(self, key):
        with _as_jax(self.device):
            return Array(self._values[key].copy())

    def __len__(self):
        return len(self._values)

    def __array__(self, dtype=None, copy=None):
        with _as_jax(self.device):
            return np.asarray(self._values.get(), dtype)

    def __dlpack_device__(self):
        return self._values.__dlpack_device__()

    def __dlpack__(self, **options):
        """The consumer's stream waits for JAX's."""
        with _as_jax(self.device):
            return self._values.__dlpack__(**options)


def _put(values, device):
    values = np.asarray(values)
    with _as_jax(device):
        return Array(cupy.asarray(values.astype(jax.dtypes.canonicalize_dtype(values.dtype)), order="C"))


def _from_dlpack(array):
    assert array.flags.c_contiguous, "XLA takes no gaps between elements"
    array.__dlpack__(stream=_stream(array.device.id).ptr, max_version=(1, 0))
    return Array(array).astype(jax.dtypes.canonicalize_dtype(array.dtype))


@contextmanager
def on_software_device():
    """Inside this block, ``jax.devices("gpu")`` lists the cards, and ``jax.device_put`` takes them."""
    devices, device_put = jax.devices, jax.device_put

    def all_devices(backend=None):
        return [Device(card.index) for card in CARDS] if backend in ("gpu", "cuda") else devices(backend)

    def put_anywhere(tree, device=None):
        if isinstance(device, Device):
            return jax.tree.map(lambda values: _put(values, device), tree)
        return device_put(tree, device)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jax, "devices", all_devices)
        patch.setattr(jax, "device_put", put_anywhere)
        patch.setattr(jax.numpy, "from_dlpack", _from_dlpack)
        yield
