"""Ranked counts and placement as Numba loops.

They mirror kernels/ranked.cu and place.cu, which explain the methods.
"""

from typing import Any

import numpy as np

from .._backend import Array
from ._intrinsics import at, cast, exact_loop, from_bits, loop, pointer, prefetch, to_key, widen

_RUN = 256


@loop
def split(
    bits: Array, mark: Array, mass: Array | None, carried: Array | None, keys: Array, payload: Array | None
) -> tuple[Any, Any, float, float]:
    """Fill `keys` from both ends, and `payload` with `carried` or else the row numbers."""
    front, back = np.int64(0), bits.size - 1
    one = cast(1, bits[0])
    sign = cast(one << cast(8 * bits.itemsize - 1, one), one)
    for i in range(bits.size):
        below, counted = np.int64(bits[i] > sign), np.int64(mark[i] != 0)
        place = at(front + below * (back - front))  # arithmetic, because a branch here is unpredictable
        keys[place] = (bits[i] ^ cast(below - 1, one)) << one | cast(mark[i] >> 1, one)
        if payload is not None:
            payload[place] = i if carried is None else carried[i]
        front, back = front + counted - (counted & below), back - (counted & below)
    negatives = positives = 0.0
    for i in range(bits.size):
        weight = 1.0 if mass is None else np.float64(mass[i])
        negatives, positives = negatives + weight * (mark[i] & 1), positives + weight * (mark[i] >> 1)
    return front, bits.size - 1 - back, negatives, positives


@exact_loop
def walk(
    keys: Array,
    mass: Array | None,
    begin: int,
    end: int,
    flip: bool,
    like: Any,
    running: Array,
    counts: Array,
    thresholds: Array | None,
    found: int,
) -> int:
    """Append the points of ``keys[begin:end]`` after index `found`; return the last index."""
    one, last = cast(1, keys[0]), keys.size - 1
    sign = cast(one << cast(8 * keys.itemsize - 1, one), one)
    tp, fp, ones = running[0], running[1], np.int64(0)
    for i in range(begin, end):
        key, slot = keys[at(i)], at(found + 1)
        if mass is None:
            ones += np.int64(key & one)
            counts[0, slot], counts[1, slot] = tp + ones, fp + (i + 1 - begin - ones)
        else:
            positive = mass[at(i)] * np.float64(key & one)
            tp, fp = tp + positive, fp + (mass[at(i)] - positive)
            counts[0, slot], counts[1, slot] = tp, fp
        if thresholds is not None:
            thresholds[slot] = from_bits(cast(~key, one) >> one if flip else key >> one | sign, like)
        found += ((key ^ keys[at(min(i + 1, last))]) > one) | (i == last)
    running[0], running[1] = (tp + ones, fp + (end - begin - ones)) if mass is None else (tp, fp)
    return found


@exact_loop
def place(
    view: Any,
    like: Any,
    marks: Array,
    cells: bool,
    masses: Array | None,
    members: Array | None,
    norms: Array | None,
    table: Any,
    by_bits: bool,
    layout: Any,
    counts: Array,
) -> None:
    """Takes a run of rows at a time, a column at a time, so that one class's table stays in cache."""
    address, (outer, inner, columns), strides, start, steps = view
    keys, guide, frames = table
    first_column, n_columns, slots_in_group, column_slots = layout
    key, weight, top, peak, log_total = np.empty(_RUN), np.empty(_RUN), np.empty(_RUN), np.empty(_RUN), np.empty(_RUN)
    mark, slot, mass = np.empty(_RUN, np.int32), np.zeros(_RUN, np.int32), np.ones(_RUN)
    bucket, cell = np.empty(_RUN, np.uint32), np.empty(_RUN, np.uint32)
    for run in range(outer * -(-inner // _RUN)):
        i, first = divmod(run, -(-inner // _RUN))
        first *= _RUN
        count, position = min(_RUN, inner - first), start + i * steps[0] + first * steps[1]
        if norms is not None:
            for r in range(count):
                row = at(position + r * steps[1])
                top[r], peak[r], log_total[r] = norms[0, row], norms[1, row], norms[2, row]
        for own in range(n_columns):
            column = first_column + own
            if cells or own == 0:
                side, step = (position * columns + column, steps[1] * columns) if cells else (position, steps[1])
                for r in range(count):
                    mark[r] = marks[at(side + r * step)]
                    if masses is not None:
                        mass[r] = masses[at(side + r * step)]
                    if members is not None:
                        slot[r] = members[at(side + r * step)] * slots_in_group
            scores = address + i * strides[0] + first * strides[1] + column * strides[2]
            ahead = (own * strides[2]) % 64 == 0 and strides[1] > 128  # once for each cache line of a long row
            for r in range(count):
                key[r] = widen(pointer(scores + r * strides[1], like)[0])
            for r in range(count if ahead else 0):
                prefetch(scores + r * strides[1] + 128)
            if norms is not None:
                for r in range(count):
                    key[r] = peak[r] if key[r] == top[r] else (key[r] - top[r]) - log_total[r]
            positive, base = np.int32(2 if cells else column + 1), own * column_slots
            low, scale, first_bucket, last = frames[base, 0], frames[base, 1], frames[base, 2], frames[base, 3]
            for r in range(count):
                if members is not None:
                    own_slot = at(base + slot[r])
                    low, scale, first_bucket, last = (
                        frames[own_slot, 0],
                        frames[own_slot, 1],
                        frames[own_slot, 2],
                        frames[own_slot, 3],
                    )
                offset = ((np.float64(to_key(abs(key[r]))) if by_bits else key[r]) - low) * scale
                offset = offset if offset > 0 else 0.0
                bucket[r] = np.uint32(first_bucket + np.floor(offset if offset < last else last))
                weight[r] = mass[r] if (mark[r] != 0) & (mark[r] != positive) else 0.0
            for r in range(count):
                cell[r] = guide[bucket[r]]
            for r in range(count):
                cell[r] += np.uint32(keys[cell[r]] < key[r])
            for r in range(count):
                index = at(cell[r])
                if keys[index] < key[r]:  # rare, unless the positives crowd into one bucket
                    length = at(guide[at(bucket[r]) + at(1)]) - index
                    while length > 1:
                        half = length >> at(1)
                        index += half * at(keys[index + half] < key[r])
                        length -= half
                    index += at(1)
                cell[r] = at(2) * index + at(keys[index] == key[r])
            for r in range(count):  # neighbours go to different copies, or a run of one cell would wait on itself
                counts[cell[r], at(r & (counts.shape[1] - 1))] += weight[r]
