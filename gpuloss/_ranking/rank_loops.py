"""Ranked counts as Numba loops. They mirror kernels/ranked.cu, which explains the method."""

from typing import Any

import numpy as np

from .._backend import Array
from .jitted import at, cast, exact_loop, from_bits, loop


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
