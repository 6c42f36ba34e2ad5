"""CuPy on one CUDA device. Importing this module imports CuPy."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import cupy
import numpy as np
from array_api_compat import cupy as namespace

from . import sources
from ._arrays import BFLOAT16, Array, Origin, locate, to_numpy
from ._base import Backend, Kernel
from ._staging import stage

# Smaller totals become metrics on the host, where an operation costs a tenth of a
# launch. For larger ones the launches are queued while the scan still runs.
FINISH_ON_DEVICE_FROM = 1 << 16


class _CompiledKernel:
    def __init__(self, backend: "Cuda", module: Any, file: str, entry: str) -> None:
        self._function = module.get_function(entry)
        self._arguments = sources.Arguments(file, backend.address)
        self._dtype = np.dtype([("words", np.int64, self._arguments.size // 8)])
        occupancy = cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor
        self.resident: int = backend.processors * occupancy(self._function.ptr, sources.THREADS, 0)

    def __call__(self, blocks: int, fields: dict[str, Any]) -> None:
        packed = np.frombuffer(self._arguments.pack(fields), self._dtype)  # one record goes by value
        self._function((blocks,), (sources.THREADS,), (packed,))


class _Handle:
    """A raw stream, in the form that ``Stream.from_external`` takes."""

    def __init__(self, pointer: int) -> None:
        self._pointer = pointer

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self._pointer


@cache
def _stream(index: int, pointer: int) -> Any:
    return cupy.cuda.Stream.from_external(_Handle(pointer)) if pointer else cupy.cuda.Stream.null


@cache
def _torch_dtype(dtype: object) -> Any:
    name = str(dtype).removeprefix("torch.")
    return BFLOAT16 if name == "bfloat16" else np.dtype(name)


class _Scope:
    __slots__ = ("_device", "_origin", "_stream")

    def __init__(self, index: int, origin: Origin) -> None:
        self._device = cupy.cuda.Device(index)
        self._origin = origin
        self._stream: Any = None

    def __enter__(self) -> None:
        self._device.__enter__()
        library, index, _ = self._origin
        if library == "torch" and index == self._device.id:
            # PyTorch reuses freed memory in stream order, so only its own stream is safe.
            self._stream = _stream(index, sys.modules["torch"].cuda.current_stream(index).cuda_stream)
            self._stream.__enter__()

    def __exit__(self, *error: object) -> None:
        if self._stream is not None:
            self._stream.__exit__(*error)
        self._device.__exit__(*error)


class Cuda(Backend):
    xp = namespace
    has_kernels = True

    def __init__(self, index: int) -> None:
        if tuple(map(int, cupy.__version__.split(".")[:2])) < (14, 2):
            raise ImportError(f"CuPy {cupy.__version__} is older than 14.2")
        cupy.cuda.nvrtc.getVersion()  # raises if NVRTC is missing
        device = cupy.cuda.Device(index)
        self.name = f"cuda:{index}"
        self.index = index
        self.processors = device.attributes["MultiProcessorCount"]
        self._architecture = int(device.compute_capability)
        self._module = cache(self._load)
        self._kernel = cache(self._find)

    def scope(self, origin: Origin) -> AbstractContextManager[object]:
        return _Scope(self.index, origin)

    def holds(self, origin: Origin) -> bool:
        return origin.cuda == self.index

    def adopt(self, x: Any, owner: Origin) -> Array:
        if not self.holds(owner):
            return to_numpy(x)
        library, index, _ = locate(x)
        if index != self.index:
            host = to_numpy(x)
            return self.put(host) if host.dtype.kind in "biuf" or host.dtype == BFLOAT16 else host
        if library == "cupy":
            return x
        if library == owner.library == "torch" and not x.is_neg():
            # The work runs on the tensor's own stream, so DLPack has nothing to order.
            dtype = _torch_dtype(x.dtype)
            shape, strides = x.shape, [step * dtype.itemsize for step in x.stride()]
            size = dtype.itemsize + sum([(n - 1) * step for n, step in zip(shape, strides, strict=True)])
            if pointer := x.data_ptr():
                memory = cupy.cuda.UnownedMemory(pointer, max(size, 0), x, index)
                return cupy.ndarray(shape, dtype, cupy.cuda.MemoryPointer(memory, 0), strides)
        return cupy.from_dlpack(x.detach().resolve_neg() if library == "torch" else x)

    def put(self, array: Array) -> Array:
        return cupy.asarray(array)

    def get(self, array: Array) -> Array:
        return array.get()

    def zeros(self, shape: int | tuple[int, ...], dtype: str = "float64") -> Array:
        return cupy.zeros(shape, dtype)

    def finishes(self, cells: int) -> bool:
        return cells >= FINISH_ON_DEVICE_FROM

    def add_at(self, table: Array, offset: int, keys: Array, values: Array | None) -> None:
        cupy.add.at(table[offset:], keys, 1.0 if values is None else values)

    def stage(self, pieces: Iterable[Sequence[Array | None]]) -> Iterator[list[Array | None]]:
        return stage(pieces)

    def matmul(self, a: Array, b: Array, out: Array) -> None:
        from cupy import cublas

        cublas.gemm("N", "N", a, b, out)  # unlike cupy.matmul, this ignores CUPY_TF32

    def kernel(self, file: str, entry: str, macros: tuple[tuple[str, object], ...]) -> Kernel:
        return self._kernel(file, entry, macros)

    def address(self, array: Array) -> int:
        return array.data.ptr  # type: ignore[no-any-return]

    def _find(self, file: str, entry: str, macros: tuple[tuple[str, object], ...]) -> Kernel:
        return _CompiledKernel(self, self._module(file, macros), file, entry)

    def _load(self, file: str, macros: tuple[tuple[str, object], ...]) -> Any:
        module = cupy.cuda.Module()
        module.load(sources.cached_binary(sources.assemble(file, macros), self._architecture))
        return module
