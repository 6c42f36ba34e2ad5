"""Load PTX as native code, and launch its kernels on the executor in ``native/``."""

import ctypes
import json
import math
import re
from ctypes import POINTER, c_char, c_int, c_uint32, c_uint64, c_void_p
from functools import cache
from pathlib import Path

import numpy as np

from . import compiler, memory, ptx
from .cache import NATIVE, cached, compile_c
from .cards import MOST_SHARED_BYTES
from .counts import count_launch
from .errors import Code, DeviceError
from .ptx.names import DYNAMIC_SHARED_START, aligned

_EXACT = ["-fwrapv", "-fno-strict-aliasing", "-ffp-contract=off", "-frounding-math"]
_LARGEST_GRID = (2**31 - 1, 65535, 65535)


class _Range(ctypes.Structure):
    _fields_ = (("start", c_uint64), ("size", c_uint64))


_FindArray = ctypes.CFUNCTYPE(c_int, c_uint64, c_uint32, POINTER(_Range))


class _Launch(ctypes.Structure):
    """As in native/launch.h."""

    _fields_ = (
        ("run", c_void_p),
        ("entry", c_int),
        ("grid", c_uint32 * 3),
        ("block", c_uint32 * 3),
        ("registers", c_uint32),
        ("local_bytes", c_uint32),
        ("arguments", _Range),
        ("variables", _Range),
        ("shared", POINTER(_Range)),
        ("shared_count", c_uint32),
        ("threads_wait", c_uint32),
        ("threads_may_leave", c_uint32),
        ("find_array", _FindArray),
        ("message", c_char * 400),
    )


def _text_of(paths):
    return "".join(path.read_text() for path in sorted(paths))


@cache
def _executor():
    """Its symbols are global, since translated modules call its helpers."""
    source = "".join(f'#include "{name}.c"\n' for name in ("executor", "checks", "numbers"))
    path = cached(_text_of(NATIVE.iterdir()), ".so", lambda path: compile_c(source, path, "-O2", *_EXACT, "-lm"))
    return ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL)


@cache
def _translator_version():
    return _text_of([NATIVE / "kernel.h", *Path(ptx.__file__).parent.glob("*.py")]) + str(_EXACT)


def _native(text):
    """Most kernels run on a few rows, so optimising them would cost far more than it saves."""
    _executor()
    code = re.sub(r"//.*", "", text)

    def build(path):
        compile_c(ptx.translate(code), path, "-O0", "-w", *_EXACT, "-nostdlib", "-lgcc")  # the executor brings libm

    return ctypes.CDLL(str(cached(_translator_version() + code, ".so", build)))


class Module:
    def __init__(self, text, card):
        target = int(re.search(r"^\.target sm_(\d+)", text, re.MULTILINE)[1])
        if target > card.compute_capability:
            raise DeviceError(Code.NoKernelImageForDevice, f"code for sm_{target} on sm_{card.compute_capability}")
        library = _native(text)
        self.card = card
        self.program = compiler.program_of(text)
        if self.program and compiler.checks_spills:
            compiler.assert_no_spills(self.program)
        self.run = ctypes.cast(library.run, c_void_p)
        self.description = json.loads(ctypes.string_at(library.description))
        self.variables = np.frombuffer(bytearray.fromhex(self.description["variables"]), np.uint8)


class Kernel:
    def __init__(self, module, name):
        if name not in module.description["kernels"]:
            raise DeviceError(Code.SymbolNotFound, f"the module has no kernel {name}")
        own = module.description["kernels"][name]
        self.module, self.name = module, name
        self.most_threads = own["most_threads"]
        self.static_shared_bytes = sum(size for _, size in module.description["shared"])
        self.most_dynamic_shared_bytes = max(0, MOST_SHARED_BYTES - self.static_shared_bytes)
        self._entry, self._parameters = own["entry"], own["parameters"]

    def launch(self, grid, block, shared_bytes, stream, parameters):
        """`parameters` holds the address of each argument."""
        if stream.card is not self.module.card:
            raise DeviceError(Code.InvalidResourceHandle, f"{self.name} was loaded on another card")
        grid_fits = all(0 < size <= most for size, most in zip(grid, _LARGEST_GRID, strict=True))
        if not grid_fits or not 0 < math.prod(block) <= self.most_threads:
            raise DeviceError(Code.InvalidValue, f"{self.name} cannot run {grid} blocks of {block} threads")
        if shared_bytes > self.most_dynamic_shared_bytes:
            raise DeviceError(Code.InvalidValue, f"{self.name} cannot have {shared_bytes} bytes of shared memory")
        arguments = np.zeros(sum(aligned(size) for _, size in self._parameters), np.uint8)
        for i, (offset, size) in enumerate(self._parameters):
            arguments[offset : offset + size] = memory.view(parameters[i], size)
        reach = _Reach(arguments, stream.card)
        count_launch(self.name, self.module.program)
        stream.submit(lambda: self._run(grid, block, shared_bytes, arguments, reach))

    def _run(self, grid, block, shared_bytes, arguments, reach):
        description, variables = self.module.description, self.module.variables
        shared = [*map(tuple, description["shared"]), (DYNAMIC_SHARED_START, shared_bytes)]
        launch = _Launch(
            run=self.module.run,
            entry=self._entry,
            grid=grid,
            block=block,
            registers=description["registers"],
            local_bytes=description["local_bytes"],
            arguments=(arguments.ctypes.data, arguments.size),
            variables=(variables.ctypes.data, variables.size),
            shared=(_Range * len(shared))(*shared),
            shared_count=len(shared),
            threads_wait=description["threads_wait"],
            # Cards allow that, and CuPy's scans rely on it, but CUDA C++ does not promise it.
            threads_may_leave=self.name.startswith("cupy_"),
        )

        def find_array(address, size, found):
            try:
                array = reach.array_at(address, size)
            except DeviceError as fault:
                launch.message = str(fault).encode()
                return 0
            found[0] = array.start, array.size
            return 1

        launch.find_array = _FindArray(find_array)
        failed = _executor().execute(ctypes.byref(launch))
        launch.find_array = _FindArray()  # else the cycle would hold every launch until a garbage collection
        if failed:
            raise DeviceError(Code.IllegalAddress, f"kernel {self.name}: {launch.message.decode()}")


class _Reach:
    """The memory that one launch may touch: arrays that existed when it was queued, and that it has a pointer to."""

    def __init__(self, arguments, card):
        self._card = card
        self._arrays = memory.Blocks(memory.arrays)  # a pool may reuse them before the kernel runs
        self._pointers = arguments.view(np.uint64).tolist()
        self._touched = []

    def array_at(self, address, size):
        array = memory.array_on(self._card, address, size, self._arrays)
        if not (any(array.start <= pointer < array.end for pointer in self._pointers) or self._is_in_a_table(array)):
            text = f"an access out of bounds at {address:#x}, in an array that the kernel was not given"
            raise DeviceError(Code.IllegalAddress, text)
        self._touched.append(array)
        return array

    def _is_in_a_table(self, array):
        """Whether the kernel may have read its address from another array, as that of ``cupy.concatenate`` does."""
        tables = (memory.view(table.start, table.size // 8 * 8).view(np.uint64) for table in self._touched)
        return any(((words >= array.start) & (words < array.end)).any() for words in tables)
