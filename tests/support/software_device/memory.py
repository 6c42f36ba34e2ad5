"""Device and pinned memory, and which parts of it are arrays that may be touched.

A pool hands out parts of large allocations, rounded up. So bounds come from `arrays`, which
holds what was asked for, and not from what ``cudaMalloc`` gave.
"""

import ctypes
import mmap
import os
from bisect import bisect_left, bisect_right
from functools import cache
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from .cards import Card
from .errors import Code, DeviceError

JUNK = 0x7B
"""Each byte of fresh memory. As any type of number it is huge, and unlike NaN it survives a maximum."""
_JUNK_FILE_BYTES = 8 << 20
_MAP_FIXED, _PROT_NONE = 0x10, 0
_START = attrgetter("start")

_libc = ctypes.CDLL(None)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long
_libc.munmap.argtypes = ctypes.c_void_p, ctypes.c_size_t


class Block(NamedTuple):
    start: int
    size: int
    card: Card | None
    """None for pinned host memory."""

    @property
    def end(self):
        return self.start + self.size


class Blocks(list):
    """Blocks that do not overlap, in the order of their addresses."""

    def before(self, address):
        """The last one that starts at or before the address."""
        at = bisect_right(self, address, key=_START)
        return self[at - 1] if at else None

    def holding(self, address, size=1):
        block = self.before(address)
        return block if block and address + size <= block.end else None

    def put(self, block):
        """Add a block, in place of any that it overlaps."""
        self[self._overlapping(block.start, block.end)] = [block]

    def drop(self, start, size):
        del self[self._overlapping(start, start + size)]

    def _overlapping(self, start, end):
        first = self.holding(start)
        return slice(bisect_left(self, first.start if first else start, key=_START), bisect_left(self, end, key=_START))


allocations = Blocks()
arrays = Blocks()


@cache
def _junk_file():
    descriptor = os.memfd_create("junk")
    os.write(descriptor, bytes([JUNK]) * _JUNK_FILE_BYTES)
    return descriptor


def allocate(size, card):
    """Private mappings of one file of junk cost nothing until they are written, so a test can fill a card."""
    if card:
        if card.used_bytes + size > card.memory_size:
            raise DeviceError(Code.MemoryAllocation, "out of memory")
        card.used_bytes += size
    start = _libc.mmap(None, size + mmap.PAGESIZE, _PROT_NONE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
    for offset in range(0, size, _JUNK_FILE_BYTES):
        length, access = min(size - offset, _JUNK_FILE_BYTES), mmap.PROT_READ | mmap.PROT_WRITE
        if _libc.mmap(start + offset, length, access, mmap.MAP_PRIVATE | _MAP_FIXED, _junk_file(), 0) != start + offset:
            raise MemoryError(f"this machine cannot map {size} bytes")
    block = Block(start, size, card)
    allocations.put(block)
    arrays.put(block)
    return start


def free(start):
    block = allocations.holding(start)
    if block is None or block.start != start:
        raise DeviceError(Code.InvalidValue, f"{start:#x} was not allocated")
    allocations.drop(start, block.size)
    arrays.drop(start, block.size)
    if block.card:
        block.card.used_bytes -= block.size
    _libc.munmap(start, block.size + mmap.PAGESIZE)


def hand_out(start, size, stream):
    """Note that a pool has made an array. In used memory, it holds junk once the stream's earlier work is done."""
    is_fresh = arrays.holding(start) is allocations.holding(start)
    arrays.put(Block(start, size, stream.card))
    if is_fresh:
        return
    if stream.is_idle():
        ctypes.memset(start, JUNK, size)
    else:
        stream.submit(lambda: ctypes.memset(start, JUNK, size))


def array_at(address, size, known=arrays):
    """The array that holds these bytes, or else a fault."""
    if block := known.holding(address, size):
        return block
    text = f"an access of {size} bytes out of bounds at {address:#x}"
    if (near := known.before(address)) and address - near.end < mmap.PAGESIZE:
        text += f", byte {address - near.start} of an array of {near.size}"
    raise DeviceError(Code.IllegalAddress, text)


def array_on(card, address, size, known=arrays):
    """The same for work on a card, which can reach its own memory and pinned memory."""
    block = array_at(address, size, known)
    if block.card not in (card, None):
        raise DeviceError(Code.IllegalAddress, f"card {card.index} touched the memory of card {block.card.index}")
    return block


def view(address, size):
    """The bytes at an address, as a NumPy array."""
    return np.frombuffer((ctypes.c_char * size).from_address(address), np.uint8)
