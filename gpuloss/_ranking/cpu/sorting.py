"""The sorts that ranking needs, from NumPy's vectorised sort of plain numbers."""

from typing import Any

import numpy as np

from ..._backend import Array, sizes, threads
from ..._compile import Function, xp
from .loops import loop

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


@loop
def _number(f: Function, keys: Any, order: Any, mask: Any, start: Any, stop: Any) -> None:
    for i in f.range(start, stop):
        order[i] = keys[i] & ~mask.astype(np.uint64) | i.astype(np.uint64)


@loop
def _gather(f: Function, keys: Any, payload: Any, order: Any, moved: Any, mask: Any, start: Any, stop: Any) -> None:
    """The keys replace the order."""
    for i in f.range(start, stop):
        at, later = (order[j].astype(np.int64) & mask for j in (i, xp.minimum(i + 32, stop - 1)))
        keys.prefetch(later)  # its payload lies beside it
        order[i], moved[i] = keys[at], payload[at]


def _mend(keys: Array, payload: Array, mask: Any) -> None:
    """Finish a sort that left out the bits of the mask."""

    def misplaced(span: slice) -> Array:
        later = keys[1:][span]
        return later[(later | _ONE) < keys[span]]

    if (runs := np.concatenate([keys[:0], *threads.in_blocks(misplaced, keys.size - 1)])).size:
        # Only runs of equal high bits can be out of order, so a search still finds their ends.
        runs = np.unique(runs & ~mask)
        stops = np.searchsorted(keys, runs | mask, "right")
        lengths = stops - np.searchsorted(keys, runs)
        at = np.repeat(stops - np.cumsum(lengths), lengths) + np.arange(lengths.sum())
        mended = at[np.argsort(keys[at] >> _ONE, kind="stable")]
        keys[at], payload[at] = keys[mended], payload[mended]


def sort_pairs(keys: Array, payload: Array, parts: list[slice]) -> tuple[Array, Array]:
    """Sorting the high bits with the index in the low ones is several times quicker than argsort."""
    mask, order, moved = (2 << keys.size.bit_length()) - 1, np.empty_like(keys), np.empty_like(payload)
    step = 2 * threads.BLOCK
    spans = [(at, min(at + step, part.stop)) for part in parts for at in range(part.start, part.stop, step)]
    list(threads.imap(lambda span: _number(keys, order, mask, *span), spans, keys.size > step))
    sort([order[part] for part in parts])
    list(threads.imap(lambda span: _gather(keys, payload, order, moved, mask, *span), spans, keys.size > step))
    for part in parts:
        _mend(order[part], moved[part], np.uint64(mask))
    return order, moved
