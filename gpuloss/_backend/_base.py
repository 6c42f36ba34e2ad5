"""What the layers above may ask of a device."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol

from ._arrays import Array, Origin, to_numpy


class Kernel(Protocol):
    """One compiled entry point of a file in ``kernels/``."""

    resident: int
    """How many of its blocks the device runs at once."""

    def __call__(self, blocks: int, fields: dict[str, Any]) -> None:
        """Launch with the named fields of the file's ``Args``; the others are zero."""


class Backend(ABC):
    """An array namespace on one device, with the operations the standard lacks."""

    name: str
    xp: Any
    device: Any = None
    """The ``device=`` argument of the namespace's creation functions."""
    has_kernels = False
    processors = 1

    def scope(self, origin: Origin) -> AbstractContextManager[object]:
        """Make this device, and the stream that owns the caller's scores, current."""
        return nullcontext()

    def holds(self, origin: Origin) -> bool:
        """Whether arrays from `origin` already lie in this device's own memory."""
        return False

    def adopt(self, x: object, owner: Origin) -> Array:
        """View a caller's array beside the scores, which come from `owner`."""
        return to_numpy(x)

    def put(self, array: Array) -> Array:
        """Bring a NumPy array to the device."""
        return self.xp.asarray(array, device=self.device)

    def get(self, array: Array) -> Array:
        """Bring an array to the host, waiting for it."""
        return to_numpy(array)

    def zeros(self, shape: int | tuple[int, ...], dtype: str = "float64") -> Array:
        return self.xp.zeros(shape, dtype=getattr(self.xp, dtype), device=self.device)

    def arange(self, stop: int) -> Array:
        return self.xp.arange(stop, dtype=self.xp.int64, device=self.device)

    def finishes(self, cells: int) -> bool:
        """Whether totals of this size become metrics here, not on the host."""
        return True

    def uses_loops(self, elements: int, streaming: bool = False) -> bool:
        """Whether a job of this many scores runs on the Numba loops."""
        return False

    def segment_sum(self, keys: Array, values: Array | None, size: int) -> Array:
        """Sum `values` (or ones) by key, in float64, for keys in ``range(size)``."""
        table = self.zeros(size)
        self.add_at(table, 0, keys, values)
        return table

    @abstractmethod
    def add_at(self, table: Array, offset: int, keys: Array, values: Array | None) -> None:
        """Add `values` (or ones) to ``table[offset + keys]``, repeats included."""

    def stage(self, pieces: Iterable[Sequence[Array | None]]) -> Iterator[list[Array | None]]:
        """Bring groups of host arrays to the device; each is valid until the next."""
        for arrays in pieces:
            yield [None if array is None else self.put(array) for array in arrays]

    def matmul(self, a: Array, b: Array, out: Array) -> None:
        """Multiply in the full precision of the operands."""
        out[...] = a @ b

    def kernel(self, file: str, entry: str, macros: tuple[tuple[str, object], ...]) -> Kernel:
        """Compile, or find, one variant of a kernel."""
        raise TypeError(f"the {self.name} backend runs no CUDA kernels")

    def address(self, array: Array) -> int:
        return int(array.__array_interface__["data"][0])
