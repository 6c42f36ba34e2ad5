"""A backend that runs the real kernels on the host, through the real launch code."""

import ctypes
import hashlib
import os
import re
import subprocess
import threading
from functools import cache
from pathlib import Path

import numpy as np
from numpy.lib.array_utils import byte_bounds

from gpuloss._backend import HOST, Backend, Host, Kernel, sources, to_numpy

from .device_arrays import DeviceArray, Namespace, on_device, on_host, refuse_host

HEADER = Path(__file__).with_name("emulator.h")
CACHE = Path(__file__).parents[2] / ".kernel_cache"
FLAGS = [
    *("-std=c++17", "-Og", "-shared", "-fPIC", "-fno-strict-aliasing", "-fno-gnu-unique", "-fno-weak", "-w"),
    *("-fsanitize=kernel-address,alignment", "--param=asan-instrumentation-with-call-threshold=0"),
    *("--param=asan-stack=0", "--param=asan-globals=0"),
]
ONE_AT_A_TIME = threading.Lock()


def cached(key, suffix, make):
    """The path of a file that `make(path)` builds once for each key."""
    path = CACHE / (hashlib.sha256(key.encode()).hexdigest()[:32] + suffix)
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        make(draft)
        draft.replace(path)
    return path


@cache
def build(source):
    entries = "".join(f"ENTRY({name})\n" for name in re.findall(r"^KERNEL (\w+)", source, flags=re.MULTILINE))
    text = f"#define THREADS {sources.THREADS}\n{HEADER.read_text()}\n{source}\n{entries}"

    def make(path):
        done = subprocess.run(["g++", *FLAGS, "-x", "c++", "-", "-o", path], input=text, text=True, capture_output=True)
        assert done.returncode == 0, done.stderr[:4000]

    return ctypes.CDLL(str(cached(text + str(FLAGS), ".so", make)))


@cache
def assert_compiles_without_spills(source):
    def make(path):
        path.write_text("".join(sources.compile_source(source, sm, "--ptxas-options=-v")[1] for sm in (80, 90)))

    log = cached(source, ".log", make).read_text()
    spills = re.findall(r"(\d+) bytes spill stores", log)
    assert len(spills) >= 2, log
    assert set(spills) == {"0"}, source[: source.index("//")] + log


class EmulatedKernel(Kernel):
    resident = 2

    def __init__(self, backend, source, file, entry):
        self.backend = backend
        self.function = getattr(build(source), f"launch_{entry}")
        self.function.restype = ctypes.c_char_p
        self.arguments = sources.Arguments(file, backend.address)

    def launch(self, blocks, values):
        assert blocks > 0
        packed = self.arguments.struct.pack(*values)
        ranges = np.array([byte_bounds(a) for a in reversed(self.backend.arrays.values())], np.uint64)
        with ONE_AT_A_TIME:
            failure = self.function(blocks, packed, ctypes.c_size_t(len(packed)), ranges.ctypes, len(ranges))
        assert failure is None, failure.decode()


def _with_device_arrays(method):
    def wrapped(self, *arguments):
        refuse_host(*arguments)
        return on_device(method(HOST, *on_host(arguments)))

    return wrapped


class Emulated(Backend):
    """Host memory stands for device memory. With `staged`, inputs count as host arrays."""

    name = "emulated"
    xp = native = Namespace()
    has_kernels = has_bfloat16_products = True
    compiles_for_gpu = False

    add_at, bincount, segment_totals, sort, sort_pairs, sort_segments, float64 = (
        _with_device_arrays(getattr(Host, name))
        for name in ("add_at", "bincount", "segment_totals", "sort", "sort_pairs", "sort_segments", "float64")
    )

    def __init__(self, staged=False):
        self.staged = staged
        self.arrays = {}  # those whose address was taken lately: all that a kernel may touch

    def holds(self, origin):
        return not self.staged

    def adopt(self, x, owner):
        array = to_numpy(x)
        if self.staged or array.dtype.kind not in "biufV":
            return array
        return on_device(array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("=")))

    def put(self, array):
        return array if isinstance(array, DeviceArray) else on_device(np.array(array, order="K"))

    def get(self, array):
        assert isinstance(array, DeviceArray)
        return on_host(array).copy()

    def lower(self, array):
        return array

    def look_up(self, table, keys):
        return self.put(table)[keys]

    def matmul(self, a, b, out):
        out[...] = a.astype(out.dtype) @ b.astype(out.dtype).T

    def address(self, array):
        assert isinstance(array, DeviceArray), "a kernel was given a host array"
        self.arrays.pop(byte_bounds(array), None)
        self.arrays[byte_bounds(array)] = array
        if len(self.arrays) > 64:
            del self.arrays[next(iter(self.arrays))]
        return super().address(array)

    def glance(self, x):
        if self.staged or type(x) is not np.ndarray or not (x.dtype.isnative and x.flags.aligned and x.size):
            return None
        return (x.dtype, x.shape, x.strides, x.ctypes.data % 16), self.address(on_device(x))

    def kernel(self, file, entry, macros):
        source = sources.assemble(file, macros)
        if self.compiles_for_gpu:
            assert_compiles_without_spills(source)
        return EmulatedKernel(self, source, file, entry)
