"""What the layers above may ask of a device."""

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import numpy as np

from . import sizes, threads
from .arrays import HOST_ORIGIN, Array, Origin, to_numpy
from .sources import THREADS, Arguments

T = TypeVar("T")
R = TypeVar("R")
Macros = tuple[tuple[str, object], ...]
_NO_SCOPE = nullcontext()
_MEMORY: Any = (ctypes.c_char * (1 << 62)).from_address(1)  # the whole address space, as a buffer for views


class Kernel(ABC):
    """One compiled entry point of a file in ``kernels/``."""

    arguments: Arguments
    resident: int
    """How many of its blocks the device runs at once."""

    @abstractmethod
    def launch(self, blocks: int, values: list[Any]) -> None:
        """Queue it on the current stream, with the values of the file's ``Args``."""

    def over(self, threads: int, fields: dict[str, Any]) -> None:
        """Launch a kernel that strides over work for this many threads."""
        self.launch(max(1, min(-(-threads // THREADS), 8 * self.resident)), self.arguments.values(fields))


class Backend(ABC):
    """An array namespace on one device, with the operations the standard lacks."""

    name: str
    description = "the CPU"
    xp: Any
    device: Any = None
    """The ``device=`` argument of the namespace's creation functions."""
    native: Any = np
    """The namespace of per-row arrays, with views and scatters: NumPy's or CuPy's."""
    origin = HOST_ORIGIN
    """That of its native arrays."""
    has_kernels = False
    has_bfloat16_products = False
    processors = 1

    @property
    def sizes(self) -> Any:
        """This device's table in `sizes`."""
        return sizes.CPU

    def scope(
        self, origin: Origin, home: Any = None, inputs: Iterable[object] = (), waits: bool = True
    ) -> AbstractContextManager[object]:
        """Make this device current, with the stream of the caller's scores and gpuloss's own memory.

        With `home`, from `stream`, the work goes there. Either way it keeps its order with the streams of the scores
        and of the other `inputs`. Only if the block `waits` for the device anyway is memory given back after it.
        """
        return _NO_SCOPE

    def stream(self) -> Any:
        return None

    def wait(self) -> None:
        """Until the current stream has done its work."""
        return

    def each(self, function: Callable[[T], R], items: Iterable[T], is_large: bool = True) -> Iterator[R]:
        """Like ``map``, for work on native arrays. The CPU shares it among its threads, if each item `is_large`."""
        return threads.imap(function, items, is_large)

    def holds(self, origin: Origin) -> bool:
        """Whether arrays from `origin` already lie in this device's own memory."""
        return False

    def adopt(self, x: object, owner: Origin) -> Array:
        """View a caller's array beside the scores, which come from `owner`."""
        return to_numpy(x)

    def glance(self, x: object) -> tuple[Hashable, int] | None:
        """All that a kernel launch or a vector loop depends on, and the address, of an array that needs no adopting."""
        return None

    def describe(self, array: Array) -> tuple[tuple[Any, ...], int]:
        """A native array's dtype, shape, strides and alignment, from which `view` makes it again; and its address."""
        address = self.address(array)
        return (array.dtype, array.shape, array.strides, address % 16), address

    def view(self, description: tuple[Any, ...], address: int) -> Array:
        """The native array at an address. The caller keeps that memory alive."""
        dtype, shape, strides, _ = description
        return np.ndarray(shape, dtype, _MEMORY, address - 1, strides)

    def as_native(self, array: Array) -> Array:
        """A host array, or a native one, as a native one."""
        return array

    def put(self, array: Array) -> Array:
        """Bring a NumPy array to the device."""
        return self.xp.asarray(array, device=self.device)

    def constant(self, array: Array) -> Array:
        """A small host table as a native array that is never written to. Equal tables go over only once."""
        return array

    def get(self, array: Array) -> Array:
        """Bring an array to the host, waiting for it."""
        return to_numpy(array)

    def lower(self, array: Array) -> Array:
        """An array of `xp` as one of `native`."""
        return self.get(array)

    def zeros(self, shape: int | tuple[int, ...], dtype: Any = "float64") -> Array:
        return self.xp.zeros(shape, dtype=getattr(self.xp, dtype), device=self.device)

    def float64(self, array: Array) -> Array:
        """A native array in float64, with subnormal values kept."""
        return array.astype(np.float64, copy=False)

    def _widened(self, operands: Sequence[Any]) -> list[Any]:
        return [x if type(x) is float else self.float64(x) for x in operands]

    def compiles(self, scores: int, early: bool = False) -> bool:
        """Whether a pass over this many scores runs as a vector loop. See `sizes.Cpu` for what starts `early`."""
        return False

    def uses_loops(self, elements: int) -> bool:
        """Whether ranking or resampling this many values runs as a compiled loop."""
        return False

    def sums(self, formula: Callable[..., Sequence[Array]], *operands: Any) -> Array:
        """The sum of each array in ``formula(xp, *operands)``, as one native array.

        The operands are flat arrays of one length, which it sees in float64, then floats. Its code is cached by its
        identity.
        """
        wide = [x if type(x) is float else self.xp.astype(x, self.xp.float64, copy=False) for x in operands]
        return np.array([float(self.xp.sum(term)) for term in formula(self.xp, *wide)])

    def of_tables(self, formula: Callable[..., Sequence[Array]], tables: Sequence[Array], header: Array) -> Array:
        """On the host and flat: `header`, then each result of ``formula(xp, *tables)``, which sums their last axes."""
        columns = [[table[i, ...] for i in range(table.shape[0])] for table in tables]
        return np.concatenate([self.get(x) for x in (header, *formula(self.xp, *columns))], axis=None)

    def mapped(self, formula: Callable[..., Sequence[Array]], *arrays: Array) -> Array:
        """The one array in ``formula(native, *arrays)``, for native operands like those of `sums`."""
        with np.errstate(all="ignore"):
            return formula(self.native, *self._widened(arrays))[0]

    def segment_sum(self, keys: Array, values: Array | None, size: int) -> Array:
        """Sum `values` (or ones) by key, in float64, for keys in ``range(size)``."""
        table = self.zeros(size)
        self.add_at(table, 0, keys, values)
        return table

    def bincount(self, keys: Array, values: Array | None, size: int) -> Array:
        """`segment_sum` for native arrays."""
        return np.bincount(keys, values, size).astype(np.float64, copy=False)

    @abstractmethod
    def add_at(self, table: Array, offset: int, keys: Array, values: Array | None) -> None:
        """Add `values` (or ones) to ``table[offset + keys]``, repeats included."""

    def look_up(self, table: Array, keys: Array) -> Array:
        """``table[keys]`` for a host table and flat native keys that are in range."""
        found = np.empty(keys.size, table.dtype)
        threads.in_blocks(lambda own: table.take(keys[own], out=found[own], mode="clip"), keys.size)
        return found

    def room(self, wanted: int) -> int:
        """The bytes for one scratch buffer: `wanted`, or fewer on a device that is nearly full."""
        return wanted

    def hold(self, inputs: Sequence[object]) -> None:
        """Keep the caller's arrays alive until the work queued so far has read them."""
        return

    def matmul(self, a: Array, b: Array, out: Array) -> None:
        """``a @ b.T`` for C-contiguous arrays, never in TF32."""
        raise TypeError(f"the {self.name} backend runs no CUDA kernels")

    def kernel(self, file: str, entry: str, macros: Macros) -> Kernel:
        """Compile, or find, one variant of a kernel."""
        raise TypeError(f"the {self.name} backend runs no CUDA kernels")

    def address(self, array: Array) -> int:
        """That of a native array's first element."""
        # NumPy's C interface has it straight after the object's header. ``array.ctypes.data`` takes ten times as long.
        return ctypes.c_size_t.from_address(id(array) + object.__basicsize__).value
