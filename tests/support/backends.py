"""The backends that the suite runs on."""

from functools import cache

import array_api_strict
import numpy as np
from numpy.lib.array_utils import byte_bounds

from gpuloss._backend import Backend, Host, to_numpy
from gpuloss._backend.selection import probe

from . import software_device

ELSEWHERE = array_api_strict.Device("device1")


class Definitions(Host):
    def uses_loops(self, elements, early=False):
        return False

    compiles = uses_loops


class Loops(Host):
    def uses_loops(self, elements, early=False):
        return True

    compiles = uses_loops


class Strict(Backend):
    """Only the array API, on a device from which any hidden copy to the host fails."""

    name = "strict"
    xp = array_api_strict
    device = ELSEWHERE

    def get(self, array):
        return np.asarray(array.to_device(array_api_strict.Device("CPU_DEVICE")))

    def add_at(self, table, offset, keys, values):
        sums = np.bincount(self.get(keys), None if values is None else self.get(values))
        table[offset : offset + len(sums)] += self.put(sums.astype(np.float64))


def resident():
    """CUDA, with host inputs treated as if the caller had them on the device, in the same layout."""
    import cupy

    from gpuloss._backend.cuda import Cuda

    class Resident(Cuda):
        def holds(self, origin):
            return True

        def adopt(self, x, owner):
            if isinstance(x, cupy.ndarray):
                return x
            host = to_numpy(x)
            if host.dtype.kind not in "biufV" or host.itemsize > 8:
                return host
            if not (host.size and host.dtype.isnative and host.flags.aligned):
                return cupy.asarray(host.astype(host.dtype.newbyteorder("=")))
            low, high = byte_bounds(host)
            memory = cupy.cuda.alloc(low % 16 + high - low) + low % 16
            if software_device.is_installed():
                software_device.confine(memory.ptr, high - low)
            memory.copy_from_host(low, high - low)
            return cupy.ndarray(host.shape, host.dtype, memory + (host.ctypes.data - low), host.strides)

    return Resident(0)


MAKERS = {
    "numpy": Definitions,
    "loops": Loops,
    "strict": Strict,
    "cuda": cache(resident),
    "staged": lambda: probe(0),
}
ON_DEVICE = ("cuda", "staged")
