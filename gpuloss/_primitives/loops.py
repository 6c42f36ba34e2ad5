"""The row scan and the segment sum as Numba loops, for large host arrays.

The loops take an address and strides, so that one compiled form serves every view.
Importing this module imports Numba.
"""

from typing import Any

import numpy as np

from .._backend import Array
from ._intrinsics import at, carrier, cast, decay, from_key, inlined, loop, pointer, prefetch, to_key, widen
from ._job import FUSED_COST_COLUMNS, real_dtype
from .scan import Summary

ALONG_FROM = FUSED_COST_COLUMNS + 1
"""Contiguous rows of this length are vectorised along the row; others across rows."""
TILE = 384
"""Rows in the vectors' direction, when across."""
_LANES = 64  # rows are padded to a multiple, so that no loop has a scalar remainder
_RUN = 512  # float32 sums move to float64 after this many scores along a row...
_DEPTH = 20  # ...and after this many across rows

TRUTH, TOP, OTHER, TOTAL, SQUARES, LOWEST = range(6)
BEST, RANK, CHEAPEST = range(3)
WANT_ORDER, WANT_OTHER, WANT_TOTAL, LOGITS = 1, 2, 4, 8


@loop
def _aligned(size: int, dtype: Any) -> Array:
    """Starting on a cache line. Numba aligns to half of one, which splits every 64-byte access."""
    spare = np.empty(size + 16, dtype)
    skip = (64 - np.int64(spare.ctypes.data) % 64) % 64 // spare.itemsize
    return spare[skip : skip + size]


@loop
def _along(
    address: int, like: Any, shape: Any, strides: Any, labels: Array, wants: int, reals: Array, whole: Array
) -> None:
    _, inner, columns = shape
    padded = (columns + _LANES - 1) // _LANES * _LANES
    x = _aligned(padded, reals.dtype)
    x[:] = -np.inf
    zero, lowest_key, highest_key = cast(0, x[0]), to_key(x[0]), to_key(-x[0])
    for row in range(labels.size):
        start = address + row // inner * strides[0] + row % inner * strides[1]
        stored = pointer(start, like)
        high, low = lowest_key, highest_key
        for j in range(columns):
            x[at(j)] = value = widen(stored[j])
            high, low = max(high, to_key(value)), min(low, to_key(value))
        label = labels[row]
        truth, top = x[label], from_key(high) if low >= lowest_key else cast(np.nan, zero)
        reals[TRUTH, row], reals[TOP, row], reals[LOWEST, row] = truth, top, from_key(low)

        if wants & WANT_TOTAL:
            total = squares = 0.0
            for first in range(0, padded, _RUN):
                count = min(_RUN, padded - first)
                ahead = start + strides[1] + first * (strides[2])
                for line in range(0, count * strides[2], 64):  # the next row arrives during the arithmetic
                    prefetch(ahead + line)
                part = part_squares = zero
                if wants & LOGITS:
                    for j in range(count):
                        mass = decay(x[at(first + j)] - top)
                        part, part_squares = part + mass, part_squares + mass * mass
                else:
                    for j in range(count):
                        mass = max(x[at(first + j)], zero)
                        part, part_squares = part + mass, part_squares + mass * mass
                total, squares = total + part, squares + part_squares
            reals[TOTAL, row], reals[SQUARES, row] = total, squares

        if wants & WANT_ORDER:
            last = best = np.int32(columns - 1)
            rank = np.int32(0)
            for j in range(padded):
                value, column = x[at(j)], np.int32(j)
                best = min(best, column if value == top else last)
                rank = np.int32(rank + ((value > truth) | ((value == truth) & (column < label))))
            whole[BEST, row], whole[RANK, row] = best, rank

        if wants & WANT_OTHER:
            x[label], high = -np.inf, lowest_key
            for j in range(padded):
                high = max(high, to_key(x[at(j)]))
            reals[OTHER, row] = from_key(high)


@inlined
def _order(
    x: Array,
    first: int,
    steps: Any,
    base: int,
    count: int,
    top: Array,
    best: Array,
    rank: Array,
    truth: Array,
    label: Array,
) -> None:
    for r in range(count):
        high, leader, ahead = top[r], best[r], rank[r]
        for step in range(len(steps)):
            value, column = x[at(first + step), r], np.int32(base + first + step)
            leader = column if value > high else leader
            high = value if (value > high) | (value != value) else high
            ahead = np.int32(ahead + np.int32((value > truth[r]) | ((value == truth[r]) & (column < label[r]))))
        top[r], best[r], rank[r] = high, leader, ahead


@loop
def _across(
    address: int,
    like: Any,
    shape: Any,
    strides: Any,
    labels: Array,
    wants: int,
    regret: Array,
    reals: Array,
    whole: Array,
) -> None:
    _, inner, columns = shape
    depth = columns if regret.size else _DEPTH
    real = reals.dtype
    x, starts = _aligned(depth * TILE, real).reshape(depth, TILE), np.empty(TILE, np.int64)
    truth, top, origin, other = _aligned(TILE, real), _aligned(TILE, real), _aligned(TILE, real), _aligned(TILE, real)
    lowest, part, part_squares = _aligned(TILE, real), _aligned(TILE, real), _aligned(TILE, real)
    total, squares = _aligned(TILE, np.float64), _aligned(TILE, np.float64)
    label, best, rank = _aligned(TILE, np.int32), _aligned(TILE, np.int32), _aligned(TILE, np.int32)
    zero, floor = cast(0, top[0]), cast(-np.inf, top[0])
    size = np.int64(np.empty(1, type(like)).itemsize)

    for first in range(0, labels.size, TILE):
        count = min(TILE, labels.size - first)
        i, k = first // inner, first % inner
        side_by_side = strides[1] == size and k + count <= inner
        for r in range(count):
            starts[r] = address + i * strides[0] + k * strides[1]
            i, k = (i + 1, 0) if k + 1 == inner else (i, k + 1)
            label[r] = labels[at(first + r)]
            truth[r] = widen(pointer(starts[r] + label[r] * strides[2], like)[0])
        for r in range(count):
            top[r], other[r], lowest[r], total[r], squares[r], best[r], rank[r] = floor, floor, -floor, 0, 0, 0, 0

        for base in range(0, columns, depth):
            classes = min(depth, columns - base)
            for j in range(classes):
                offset = (base + j) * strides[2]
                if side_by_side:
                    stored = pointer(starts[0] + offset, like)
                    for r in range(count):
                        x[j, r] = widen(stored[r])
                else:
                    for r in range(count):
                        x[j, r] = widen(pointer(starts[r] + offset, like)[0])
            for r in range(count):
                origin[r], part[r], part_squares[r] = top[r], zero, zero
            # Four classes at a time keep a row's state in registers.
            j = 0
            while j < classes:
                if j + 4 <= classes:
                    _order(x, j, (0, 1, 2, 3), base, count, top, best, rank, truth, label)
                else:
                    _order(x, j, (0,), base, count, top, best, rank, truth, label)
                j += 4 if j + 4 <= classes else 1
            for j in range(classes if wants & WANT_OTHER else 0):
                for r in range(count):
                    other[r] = x[j, r] if (x[j, r] > other[r]) & (np.int32(base + j) != label[r]) else other[r]
            if not wants & WANT_TOTAL:
                continue

            if wants & LOGITS:
                for r in range(count if base else 0):
                    scale = np.float64(decay(origin[r] - top[r]))  # 0 if both are -inf, as are the sums
                    total[r], squares[r] = total[r] * scale, squares[r] * scale * scale
            for j in range(classes):
                for line in range(0, count * size * side_by_side, 64):  # the next classes arrive during the arithmetic
                    prefetch(starts[0] + (base + j + depth) * strides[2] + line)
                if wants & LOGITS:
                    for r in range(count):
                        x[j, r] = mass = decay(x[j, r] - top[r])
                        part[r], part_squares[r] = part[r] + mass, part_squares[r] + mass * mass
                else:
                    for r in range(count):
                        mass = x[j, r]
                        part[r], part_squares[r] = part[r] + mass, part_squares[r] + mass * mass
                        lowest[r] = mass if mass < lowest[r] else lowest[r]
            for r in range(count):
                total[r], squares[r] = total[r] + part[r], squares[r] + part_squares[r]

        for r in range(count):
            row = at(first + r)
            reals[TRUTH, row], reals[TOP, row], reals[OTHER, row] = truth[r], top[r], other[r]
            reals[TOTAL, row], reals[SQUARES, row], reals[LOWEST, row] = total[r], squares[r], lowest[r]
            whole[BEST, row], whole[RANK, row] = best[r], rank[r]

        # With a cost, one pass has left every class's probability, up to a factor, in x.
        for predicted in range(regret.shape[0]):
            for r in range(count):
                part[r] = zero
            for j in range(columns):
                factor = regret[predicted, j]
                for r in range(count):
                    part[r] += x[j, r] * factor
            for r in range(count):
                cheaper = (part[r] < origin[r]) | (predicted == 0)
                origin[r], best[r] = part[r] if cheaper else origin[r], np.int32(predicted) if cheaper else best[r]
        for r in range(count if regret.size else 0):
            whole[CHEAPEST, at(first + r)] = best[r]


def summarize(scores: Array, labels: Array, needs: frozenset[str], kind: str | None, regret: Array | None) -> Summary:
    """What `scan.summarize` gives, for an outer x inner x K view of floats."""
    real, columns = real_dtype(scores.dtype), scores.shape[2]
    reals, whole = np.empty((6, labels.size), real), np.empty((3, labels.size), np.int32)
    fused = regret is not None and columns <= FUSED_COST_COLUMNS
    wants = WANT_OTHER * ("other" in needs) + WANT_TOTAL * ("total" in needs or fused) + LOGITS * (kind == "logits")
    view = scores.ctypes.data, carrier(scores.dtype), scores.shape, scores.strides, plain(labels)
    if columns >= ALONG_FROM and scores.strides[2] == scores.itemsize:
        _along(*view, wants + WANT_ORDER * bool(needs & {"best", "rank"}), reals, whole)
    else:
        _across(
            *view, wants + WANT_ORDER * ("rank" in needs), regret if fused else np.empty((0, 0), real), reals, whole
        )
    truth, top, other, total, squares, lowest = reals
    if regret is not None and not fused:
        mass = scores.reshape(-1, columns).astype(real, copy=False)
        if kind == "logits":
            mass = mass - top[:, None]
            np.exp(
                np.maximum(mass, -60 if real.itemsize == 4 else -600, out=mass), out=mass
            )  # subnormals stall the product
        whole[CHEAPEST] = (mass @ regret.T).argmin(axis=1)
    return Summary(truth, top, whole[BEST], other, whole[RANK], total, squares, lowest, whole[CHEAPEST])


@loop
def _sum_two(keys: Array, values: Array | None, sums: Array) -> None:
    if values is None:
        ones = 0
        for i in range(keys.size):
            ones += keys[i]
        sums[0, 0], sums[0, 1] = keys.size - ones, ones
        return
    first = second = 0.0
    for i in range(keys.size):  # by masking bits, which vectorises where a choice of floats does not
        bits, mask = to_key(np.float64(values[i])), -np.int64(keys[i])
        first, second = first + from_key(bits & ~mask), second + from_key(bits & mask)
    sums[0, 0], sums[0, 1] = first, second


@loop
def _sum_many(keys: Array, values: Array | None, sums: Array) -> None:
    mask = sums.shape[0] - 1  # neighbours go to different copies, or a run of one key would wait on itself
    for i in range(keys.size):
        sums[at(i & mask), at(keys[i])] += 1.0 if values is None else values[i]


def segment_sum(keys: Array, values: Array | None, size: int) -> Array:
    sums = np.zeros((8 if 2 < size <= keys.size // 64 else 1, size))
    (_sum_two if size == 2 else _sum_many)(plain(keys), None if values is None else plain(values), sums)
    return sums[0] if len(sums) == 1 else sums.sum(axis=0)


@loop
def _decode(values: Array, classes: int, codes: Array) -> tuple[Any, Any, Any]:
    """Returns the least and the greatest label, and whether any is 0. A bad one makes the least -2."""
    low, high, nonzero = np.int32(classes), np.int32(0), np.int32(1)
    least, limit = cast(-1, values[0]), cast(classes, values[0])
    for i in range(values.size):
        code = np.int32(min(values[i], limit) if values[i] >= least else least)
        code = code if cast(code, least) == values[i] else np.int32(-2)
        low, high, nonzero = min(low, code), max(high, code), min(nonzero, np.int32(code != 0))
        codes[i] = max(code, np.int32(0))
    return low, high, 1 - nonzero


def decode(values: Array, classes: int, signed: bool, signs: list[bool]) -> Array | None:
    """What `Rows.decode` gives in one pass, or None if a label is bad."""
    if values.dtype.kind == "u" or values.itemsize < 4 or classes > 1 << 24:
        values = values.astype(np.int32 if values.itemsize < 4 else np.float64)
    codes = np.empty(values.size, np.int32)
    low, high, zero = _decode(plain(values), classes, codes)
    if low < -signed or high >= classes:
        return None
    signs[0] |= low < 0
    signs[1] |= signed and bool(zero)
    return codes


@loop
def _signed(score: Array, label: Array, out: Array) -> None:
    for i in range(out.size):
        out[i] = score[i] if label[i] else -score[i]


def signed(score: Array, label: Array) -> Array:
    out = np.empty(score.size, score.dtype)
    _signed(plain(score), plain(label), out)
    return out


@loop
def _exp(values: Array, out: Array) -> bool:
    beyond = False
    for i in range(out.size):
        out[i] = decay(np.float64(values[i]))
        beyond |= not abs(values[i]) < 350
    return beyond


def wide_exp(values: Array) -> Array:
    """exp in float64, at twice NumPy's speed within the range of `decay`."""
    out = np.empty(values.size)
    return np.exp(values, out=out, dtype=np.float64) if _exp(plain(values), out) else out


def plain(array: Array) -> Array:
    """A contiguous read-only view, so that Numba compiles one form for each dtype."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
