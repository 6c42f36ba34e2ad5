"""CuPy on one CUDA device. Importing this module imports CuPy."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

import cupy
import numpy as np
from array_api_compat import cupy as namespace

from . import cuda_formulas, sizes, sources
from .arrays import Array, Origin, bfloat16, glance_at_tensor, is_bfloat16, is_float, locate, plain_tensor, to_numpy
from .base import Backend, Kernel, Macros, R, T
from .cuda_memory import Memory
from .selection import BrokenCupyError
from .staging import PinnedRing
from .streams import on_device, on_stream

_BLOCK = (sources.THREADS,)
# CuPy compiles its own kernels to flush subnormal float32 values to zero.
_WIDEN = cupy.ElementwiseKernel(
    "float32 x", "float64 y", 'asm("cvt.f64.f32 %0, %1;" : "=d"(y) : "f"(x))', "exact_widen"
)


class _CompiledKernel(Kernel):
    def __init__(self, backend: "Cuda", module: Any, file: str, entry: str, printed: str) -> None:
        self.arguments = sources.Arguments(file, backend.address, printed)
        self._function = module.get_function(entry)
        self._dtype = np.dtype([("words", np.int64, self.arguments.struct.size // 8)])
        occupancy = cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor
        self.resident = backend.processors * occupancy(self._function.ptr, sources.THREADS, 0)

    def launch(self, blocks: int, values: list[Any]) -> None:
        packed = np.frombuffer(self.arguments.struct.pack(*values), self._dtype)  # one record goes by value
        self._function((blocks,), _BLOCK, (packed,))


@cache
def _torch_dtype(dtype: object) -> Any:
    name = str(dtype).removeprefix("torch.")
    return bfloat16() if name == "bfloat16" else np.dtype(name)


class Cuda(Backend):
    xp = native = namespace
    has_kernels = True

    def __init__(self, index: int) -> None:
        if tuple(map(int, cupy.__version__.split(".")[:2])) < (14, 2):
            raise ImportError(f"CuPy {cupy.__version__} is older than 14.2")
        card = cupy.cuda.runtime.getDeviceProperties(index)  # unlike CuPy's Device, it creates no context
        self.name = f"cuda:{index}"
        self.description = card["name"].decode()
        self.index = index
        self.origin = Origin("cupy", index)
        self.processors = card["multiProcessorCount"]
        self._architecture = 10 * card["major"] + card["minor"]
        if self._architecture < min(cupy.cuda.nvrtc.getSupportedArchs()):  # which raises if NVRTC is missing
            raise BrokenCupyError(
                f"this CuPy's compiler no longer supports the {self.description} (sm_{self._architecture}); for sm_50 "
                'and later, uninstall CuPy and pip install "cupy-cuda12x[ctk]"'
            )
        self.has_bfloat16_products = self._architecture >= 80
        self._module = cache(self._load)
        self._kernel = cache(self._find)
        self._held: deque[tuple[Any, Sequence[object]]] = deque()
        self._memory, self._ring = Memory(index), PinnedRing()
        self._constant = lru_cache(64)(self._upload_constant)

    @property
    def sizes(self) -> Any:
        return sizes.CUDA

    @contextmanager
    def scope(
        self, origin: Origin, home: Any = None, inputs: Iterable[object] = (), waits: bool = True
    ) -> Iterator[None]:
        origins = [origin, *[own for own in map(locate, inputs) if own.cuda == self.index]]
        with on_device(self.index):
            try:
                with on_stream(self.index, origins, home), cupy.cuda.using_allocator(self._memory.allocate):
                    yield
            finally:
                while self._held and self._held[0][0].done:
                    self._held.popleft()
                if waits:
                    self._memory.trim()

    def stream(self) -> Any:
        return cupy.cuda.get_current_stream(self.index)

    def wait(self) -> None:
        self.stream().synchronize()

    def each(self, function: Callable[[T], R], items: Iterable[T], is_large: bool = True) -> Iterator[R]:
        return map(function, items)  # the current stream is that of this thread alone

    def holds(self, origin: Origin) -> bool:
        return origin.cuda == self.index

    def adopt(self, x: Any, owner: Origin) -> Array:
        if not self.holds(owner):
            return to_numpy(x)
        library, index, _ = locate(x)
        if index != self.index:
            host = to_numpy(x)
            if host.dtype.kind not in "biu" and not is_float(host.dtype):
                return host
            return self.put(host.astype(host.dtype.newbyteorder("="), copy=False))
        if library == "cupy":
            return x
        x = plain_tensor(x) if library == "torch" else x
        if library == owner.library == "torch" and x.numel() and not x.is_neg():
            # The work runs on the tensor's own stream, so DLPack has nothing to order.
            dtype = _torch_dtype(x.dtype)
            return self.view((dtype, x.shape, [step * dtype.itemsize for step in x.stride()], 0), x.data_ptr(), x)
        return cupy.from_dlpack(x.detach().resolve_neg() if library == "torch" else x)

    def glance(self, x: Any) -> tuple[Hashable, int] | None:
        if type(x) is cupy.ndarray:
            return self.describe(x) if x.data.device_id == self.index else None
        return glance_at_tensor(x, self.index)

    def view(self, description: tuple[Any, ...], address: int, owner: object = None) -> Array:
        dtype, shape, strides, _ = description
        reaches = [(length - 1) * step for length, step in zip(shape, strides, strict=True)]
        below = sum([reach for reach in reaches if reach < 0])
        memory = cupy.cuda.UnownedMemory(address + below, sum(map(abs, reaches)) + dtype.itemsize, owner, self.index)
        return cupy.ndarray(shape, dtype, cupy.cuda.MemoryPointer(memory, -below), strides)

    def put(self, array: Array) -> Array:
        return array if isinstance(array, cupy.ndarray) else self._ring.upload(array)

    as_native = put

    def constant(self, array: Array) -> Array:
        return self._constant(array.dtype, array.shape, array.tobytes())

    def _upload_constant(self, dtype: Any, shape: tuple[int, ...], data: bytes) -> Array:
        """Any stream may read it, so it is complete on return, and in memory whose release waits for them all."""
        self.room(len(data))
        with cupy.cuda.using_allocator(lambda size: cupy.cuda.MemoryPointer(cupy.cuda.Memory(size), 0)):
            table = self.put(np.frombuffer(data, dtype).reshape(shape))
        self.wait()
        return table

    def get(self, array: Array) -> Array:
        with on_device(self.index):
            return array.get()

    def lower(self, array: Array) -> Array:
        return array

    def zeros(self, shape: int | tuple[int, ...], dtype: Any = "float64") -> Array:
        return cupy.zeros(shape, dtype)

    def room(self, wanted: int) -> int:
        return self._memory.room(wanted)

    def sums(self, formula: Callable[..., Sequence[Array]], *operands: Any) -> Array:
        return cuda_formulas.run(self, formula, self._widened(operands), summed=True)

    def mapped(self, formula: Callable[..., Sequence[Array]], *arrays: Array) -> Array:
        return cuda_formulas.run(self, formula, self._widened(arrays), summed=False)

    def of_tables(self, formula: Callable[..., Sequence[Array]], tables: Sequence[Array], header: Array) -> Array:
        return self.get(cuda_formulas.run(self, formula, tables, summed=False, prefix=header))  # one wait for both

    def float64(self, array: Array) -> Array:
        if is_bfloat16(array.dtype):
            array = (array.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
        return _WIDEN(array) if array.dtype == np.float32 else array.astype(np.float64, copy=False)

    def bincount(self, keys: Array, values: Array | None, size: int) -> Array:
        return self.segment_sum(keys, values, size)

    def add_at(self, table: Array, offset: int, keys: Array, values: Array | None) -> None:
        cupy.add.at(table[offset:], keys, 1.0 if values is None else values)

    def look_up(self, table: Array, keys: Array) -> Array:
        return self.put(table).take(keys)

    def hold(self, inputs: Sequence[object]) -> None:
        if any(origin.library == "jax" for origin in map(locate, inputs)):  # the others free in their streams' order
            self._held.append((self.stream().record(), inputs))

    def matmul(self, a: Array, b: Array, out: Array) -> None:
        from cupy import cublas
        from cupy_backends.cuda.libs import cublas as library

        if not is_bfloat16(a.dtype):
            cublas.gemm("N", "T", a, b, out)  # unlike cupy.matmul, this ignores CUPY_TF32
            return
        one, zero = np.ones(1, np.float32), np.zeros(1, np.float32)
        (rows, depth), columns, runtime = a.shape, len(b), cupy.cuda.runtime
        library.gemmEx(  # column-major, so the operands change places
            *(cupy.cuda.device.get_cublas_handle(), library.CUBLAS_OP_T, library.CUBLAS_OP_N, columns, rows, depth),
            *(one.ctypes.data, b.data.ptr, runtime.CUDA_R_16BF, depth, a.data.ptr, runtime.CUDA_R_16BF, depth),
            *(zero.ctypes.data, out.data.ptr, runtime.CUDA_R_32F, columns),
            *(library.CUBLAS_COMPUTE_32F, library.CUBLAS_GEMM_DEFAULT),
        )

    def kernel(self, file: str, entry: str, macros: Macros) -> Kernel:
        return self._kernel(file, entry, macros)

    def address(self, array: Array) -> int:
        return array.data.ptr  # type: ignore[no-any-return]

    def _find(self, file: str, entry: str, macros: Macros) -> Kernel:
        return _CompiledKernel(
            self, self._module(file, macros), file, entry, str(dict(macros).get("PRINTED_ARGUMENTS"))
        )

    def _load(self, file: str, macros: Macros) -> Any:
        binary = sources.cached_binary(sources.assemble(file, macros), self._architecture)
        self.room(1 << 22)  # the code needs device memory too
        module = cupy.cuda.Module()
        module.load(binary)
        return module
