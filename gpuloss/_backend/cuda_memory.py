"""Device memory for gpuloss's own arrays, on a card that the caller's model may nearly fill."""

import sys
from typing import Any

import cupy

from . import sizes
from .streams import on_device

_LARGE = 1 << 20


class _Lease:
    """Holds a large block for an array, which may outlive the call that made it."""

    def __init__(self, pointer: Any, memory: "Memory") -> None:
        self._pointer, self._memory = pointer, memory

    def __del__(self, exiting: Any = sys.is_finalizing) -> None:
        del self._pointer
        if not exiting():
            self._memory.trim()


class Memory:
    """Pools of our own, so that giving memory back empties no one else's.

    Small arrays have theirs, or a long-lived one would be cut from a huge block and keep it.
    """

    def __init__(self, index: int) -> None:
        self._index = index
        self._small, self._large = cupy.cuda.MemoryPool(), cupy.cuda.MemoryPool()

    def allocate(self, size: int) -> Any:
        """The allocator inside a scope, for CuPy's temporaries too."""
        pool = self._small if size < _LARGE else self._large
        try:
            pointer = pool.malloc(size)
        except cupy.cuda.memory.OutOfMemoryError:
            self._reclaim()
            pointer = pool.malloc(size)
        if size < _LARGE:
            return pointer
        memory = cupy.cuda.UnownedMemory(pointer.ptr, size, _Lease(pointer, self), self._index)
        return cupy.cuda.MemoryPointer(memory, 0)

    def _cached_bytes(self) -> int:
        return int(self._small.free_bytes() + self._large.free_bytes())

    def _free_bytes(self) -> int:
        return int(cupy.cuda.runtime.memGetInfo()[0]) + self._cached_bytes()

    def _empty(self) -> None:
        self._small.free_all_blocks()
        self._large.free_all_blocks()

    def _reclaim(self) -> None:
        """Have everyone return the memory that they cache but do not use."""
        self._empty()
        cupy.get_default_memory_pool().free_all_blocks()
        if torch := sys.modules.get("torch"):
            torch.cuda.empty_cache()

    def room(self, wanted: int) -> int:
        """See `Backend.room`."""
        if self._cached_bytes() >= wanted or self._free_bytes() >= 4 * wanted:
            return wanted
        self._reclaim()
        return max(1 << 18, min(wanted, self._free_bytes() // 4))

    def trim(self) -> None:
        """Outside any scope, give back what is cached beyond a small reserve. Freeing waits for the device."""
        if cupy.cuda.get_allocator() != self.allocate:
            with on_device(self._index):
                if self._cached_bytes() > sizes.CUDA.cached_bytes:
                    self._empty()
