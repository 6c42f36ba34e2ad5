"""The sorts that ranking needs, from NumPy's vectorised sort of plain numbers."""

from functools import partial

import numpy as np

from ..._backend import Array, sizes, threads

_ONE = np.uint64(1)


def sort(arrays: list[Array]) -> None:
    """Sort arrays of integers in place. Long ones are first cut at their medians, to share them among the threads."""
    share = max(2 * sizes.CPU.shared_sort_from, sum(a.size for a in arrays) // threads.count() * 3 // 2)

    def halve(array: Array) -> list[Array]:
        if array.size <= share:
            return [array]
        array.partition(array.size // 2)
        return [array[: array.size // 2], array[array.size // 2 :]]

    while any(array.size > share for array in arrays):
        arrays = [part for parts in threads.imap(halve, arrays) for part in parts]
    list(threads.imap(np.ndarray.sort, arrays, max([a.size for a in arrays], default=0) >= sizes.CPU.shared_sort_from))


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
