"""kernels/resample.cu as Numba loops, vectorised across replicates."""

import numpy as np

from .._backend import Array
from .draws import POISSON_LIMITS
from .jitted import at, exact_loop, loop

u32 = np.uint32
_LIMITS = tuple(map(u32, POISSON_LIMITS))


@loop
def _draw(word: int, table: Array, keys: Array, counts: Array) -> None:
    if table.size:
        for r in range(counts.size):
            counts[r] = table[word, r]
        return
    for r in range(counts.size):
        x = u32(word ^ keys[r])
        x = u32(u32(x ^ x >> u32(16)) * u32(0x85EBCA6B))
        x = u32(u32(x ^ x >> u32(13)) * u32(0xC2B2AE35))
        x = u32(x ^ x >> u32(16))
        count = np.int32(0)
        for limit in _LIMITS:
            count = np.int32(count + np.int32(x >= limit))
        counts[r] = count


@loop
def sums(words: Array, table: Array, replicate_keys: Array, keys: Array, values: Array, out: Array) -> None:
    counts = np.empty(replicate_keys.size, np.int32)
    for row in range(words.size):
        _draw(words[row], table, replicate_keys, counts)
        for entry in range(keys.shape[0]):
            key, value = at(keys[entry, row]), values[entry, row]
            for r in range(counts.size if value != 0 else 0):
                out[key, r] += counts[r] * value if counts[r] else 0.0


@loop
def areas(
    words: Array, table: Array, replicate_keys: Array, flags: Array, mass: Array, skew: Array, out: Array
) -> None:
    """`mass` is empty without weights, and `skew` if the precision is not wanted."""
    size = replicate_keys.size
    counts, gain, tied = np.empty(size, np.int32), np.zeros(size), np.zeros(size)
    tp, fp, wrong, precision = out[0], out[1], out[2], out[3]
    alone = True  # the row before was the last of its score
    for row in range(words.size):
        _draw(words[row], table, replicate_keys, counts)
        weight, positive, last = mass[row] if mass.size else 1.0, flags[row] & 1, flags[row] > 1
        if alone and last and not positive:
            for r in range(size):
                fp[r] += counts[r] * weight
            continue
        side = gain if positive else tied
        for r in range(size):
            side[r] += counts[r] * weight
        alone = last
        if last:
            for r in range(size):
                tp[r], fp[r] = tp[r] + gain[r], fp[r] + tied[r]
            for r in range(skew.size):
                precision[r] += gain[r] * tp[r] / max(tp[r] + skew[r] * fp[r], 1e-300)
            for r in range(size):
                wrong[r] += gain[r] * (fp[r] - 0.5 * tied[r])
                gain[r] = tied[r] = 0.0


@exact_loop
def placements(positive: Array, last: Array, mass: Array | None, ahead: Array) -> tuple[float, float]:
    sums, before, begin = np.zeros(2), np.zeros(2), 0
    tp = fp = 0.0
    for i in range(ahead.size):
        weight = 1.0 if mass is None else mass[i]
        tp, fp = tp + weight * positive[i], fp + weight * (1 - positive[i])
        if last[i]:
            sums[0], sums[1] = (before[0] + tp) / 2, (before[1] + fp) / 2
            for j in range(begin, i + 1):
                ahead[at(j)] = sums[at(positive[at(j)])]
            before[0], before[1], begin = tp, fp, i + 1
    return fp, tp
