"""Ranked counts, the softmax's normaliser and placement as Numba loops.

They mirror kernels/ranked.cu, softmax.cu and place.cu, which explain the methods.
"""

from typing import Any

import numpy as np

from .._backend import Array
from ._intrinsics import at, cast, decay, exact_loop, from_bits, from_key, loop, pointer, to_key, widen

_BUFFER = 2048


@loop
def split(
    bits: Array, mark: Array, mass: Array | None, carried: Array | None, keys: Array, payload: Array | None
) -> tuple[int, int, float, float]:
    """Fill `keys` from both ends, and `payload` with `carried` or else the row numbers."""
    front, back = 0, bits.size - 1
    one = cast(1, bits[0])
    sign = cast(one << cast(8 * bits.itemsize - 1, one), one)
    for i in range(bits.size):
        below, counted = bits[i] > sign, mark[i] != 0
        place = at(back if below else front)
        keys[place] = (bits[i] if below else ~bits[i]) << one | cast(mark[i] == 2, one)
        if payload is not None:
            payload[place] = i if carried is None else carried[i]
        front, back = front + (counted & ~below), back - (counted & below)
    negatives = positives = 0.0
    for i in range(bits.size):
        weight = 1.0 if mass is None else np.float64(mass[i])
        negatives, positives = negatives + (weight if mark[i] == 1 else 0), positives + (weight if mark[i] == 2 else 0)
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
    tp, fp, ones = running[0], running[1], 0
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


@loop
def rests(address: int, like: Any, shape: Any, strides: Any, unit: float, out: Array) -> None:
    """Each row's top score, its second, and the sum of exp(score - second) but for the top one."""
    outer, inner, columns = shape
    rows, size = outer * inner, np.int64(np.empty(1, type(like)).itemsize)
    tile = max(1, _BUFFER // columns)
    x = np.empty(tile * columns, np.float64)
    floor = cast(-np.inf, widen(like))
    for first in range(0, rows, tile):
        count = min(tile, rows - first)
        for r in range(count):
            row, base = first + r, r * columns
            start = address + (row // inner * strides[0] + row % inner * strides[1] if outer > 1 else row * strides[1])
            top = second = floor
            if columns >= 64 and strides[2] == size:
                stored, high, runner_up, ties = pointer(start, like), to_key(floor), to_key(floor), np.int32(0)
                for j in range(columns):
                    high = max(high, to_key(widen(stored[j])))
                for j in range(columns):
                    key = to_key(widen(stored[j]))
                    runner_up, ties = (
                        max(runner_up, key if key < high else to_key(floor)),
                        np.int32(ties + (key == high)),
                    )
                top, second = from_key(high), from_key(high if ties > 1 else runner_up)
                for j in range(columns):
                    x[at(base + j)] = np.float64(min(widen(stored[j]), second)) - second
            else:
                high = runner_up = to_key(floor)
                for j in range(columns):
                    x[at(base + j)] = value = widen(pointer(start + j * strides[2], like)[0])
                    runner_up, high = max(runner_up, min(high, to_key(value))), max(high, to_key(value))
                top, second = from_key(high), from_key(runner_up)
                for j in range(columns):
                    x[at(base + j)] = min(x[at(base + j)] - second, 0.0)
            out[0, row], out[1, row] = top, second
        for j in range(count * columns):
            x[j] = decay(x[j]) * unit + 0.5
        for r in range(count):
            total = -np.int64(unit)
            for j in range(columns):
                total += np.int64(x[at(r * columns + j)])
            out[2, first + r] = total / unit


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
    address, (outer, inner, columns), strides, start, steps = view
    keys, guide, frames = table
    first_column, n_columns, slots_in_group, column_slots = layout
    for i in range(outer):
        for k in range(inner):
            position = at(start + i * steps[0] + k * steps[1])
            row = address + i * strides[0] + k * strides[1]
            if norms is not None:
                top, peak, log_total = norms[0, position], norms[1, position], norms[2, position]
            for own in range(n_columns):
                column = first_column + own
                side = at(position * at(columns) + at(column)) if cells else position
                negative = (marks[side] != 0) & (marks[side] != (2 if cells else column + 1))
                slot = at(own * column_slots + (0 if members is None else members[side] * slots_in_group))
                key = np.float64(widen(pointer(row + column * strides[2], like)[0]))
                if norms is not None:
                    key = peak if key == top else (key - top) - log_total
                offset = ((np.float64(to_key(abs(key))) if by_bits else key) - frames[slot, 0]) * frames[slot, 1]
                offset = offset if offset > 0 else 0.0
                offset = offset if offset < frames[slot, 3] else frames[slot, 3]
                bucket = at(np.int64(frames[slot, 2]) + np.int64(offset))
                index = at(guide[bucket])
                index += at(keys[index] < key)
                if keys[index] < key:  # rare, unless the positives crowd into one bucket
                    length = at(guide[bucket + at(1)]) - index
                    while length > 1:
                        half = length >> at(1)
                        index += half if keys[index + half] < key else at(0)
                        length -= half
                    index += at(1)
                counts[at(2) * index + at(keys[index] == key)] += negative * (1.0 if masses is None else masses[side])
