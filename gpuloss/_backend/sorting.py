"""The sorts of `Backend` on the CPU, from NumPy's vectorised sort of plain numbers."""

from functools import partial

import numpy as np

from . import threads
from .arrays import Array

PARALLEL_FROM = 1 << 17
_ONE = np.uint64(1)


def sort(arrays: list[Array]) -> None:
    share = max(2 * PARALLEL_FROM, sum(a.size for a in arrays) // threads.count() * 3 // 2)

    def halve(array: Array) -> list[Array]:
        if array.size <= share:
            return [array]
        array.partition(array.size // 2)
        return [array[: array.size // 2], array[array.size // 2 :]]

    while any(array.size > share for array in arrays):
        arrays = [part for parts in threads.imap(halve, arrays) for part in parts]
    list(threads.imap(np.ndarray.sort, arrays, max([a.size for a in arrays], default=0) >= PARALLEL_FROM))


def _number(keys: Array, mask: Array, order: Array, span: slice) -> None:
    order[span] = keys[span] & ~mask | np.arange(span.start, span.stop, dtype=np.uint64)


def _gather(pair: tuple[Array, Array], mask: Array, moved: tuple[Array, Array], span: slice) -> None:
    """The order is in the first of `moved`, and the keys replace it."""
    index = (moved[0][span] & mask).view(np.int64)
    for source, target in zip(pair, moved, strict=True):
        source.take(index, out=target[span], mode="clip")


def _copy_back(pair: tuple[Array, Array], moved: tuple[Array, Array], span: slice) -> Array:
    """Returns the keys that are below the one before."""
    pair[0][span], pair[1][span] = moved[0][span], moved[1][span]
    keys = moved[0][max(span.start - 1, 0) : span.stop]
    return keys[1:][(keys[1:] | _ONE) < keys[:-1]]


def sort_pairs(pairs: list[tuple[Array, Array]]) -> None:
    """Sorting the high bits with the index in the low ones is several times quicker than argsort."""
    pairs = [pair for pair in pairs if pair[0].size]
    mask = np.uint64((2 << max([keys.size for keys, _ in pairs], default=0).bit_length()) - 1)
    orders = [np.empty_like(keys) for keys, _ in pairs]
    for (keys, _), order in zip(pairs, orders, strict=True):
        threads.in_blocks(partial(_number, keys, mask, order), keys.size)
    sort(orders)
    for (keys, payload), order in zip(pairs, orders, strict=True):
        moved = order, np.empty_like(payload)
        threads.in_blocks(partial(_gather, (keys, payload), mask, moved), keys.size)
        misplaced = np.concatenate(threads.in_blocks(partial(_copy_back, (keys, payload), moved), keys.size))
        # Only runs of equal high bits can be out of order, so a search still finds their ends.
        runs = np.unique(misplaced & ~mask)
        stops = np.searchsorted(keys, runs | mask, "right")
        lengths = stops - np.searchsorted(keys, runs)
        at = np.repeat(stops - np.cumsum(lengths), lengths) + np.arange(lengths.sum())
        mended = at[np.argsort(keys[at] >> _ONE, kind="stable")]
        keys[at], payload[at] = keys[mended], payload[mended]


def sort_segments(slots: Array, keys: Array, payload: Array | None, size: int) -> tuple[Array, Array, Array]:
    slots = slots.astype(np.uint16) if size <= 1 << 16 else slots  # NumPy's radix sort takes 16 bits
    if payload is None and 256 * size <= keys.size:
        if size == 1:
            return np.zeros(keys.size, np.int64), np.sort(keys), None
        keys, counts = keys[np.argsort(slots, kind="stable")], np.bincount(slots, minlength=size)
        for part in np.split(keys, np.cumsum(counts[:-1])):
            part.sort()
        return np.repeat(np.arange(size), counts), keys, None
    order = np.argsort(keys)
    order = order[np.argsort(slots[order], kind="stable")]
    return slots[order].astype(np.int64), keys[order], None if payload is None else payload[order]
