"""The ranking formulas. Each is written once, and runs on arrays, on SIMD registers and in the kernels."""

from typing import Any, NamedTuple

import numpy as np

from .._backend import Array


class Areas(NamedTuple):
    """Host arrays of one shape. With one class only, the areas are NaN."""

    roc_auc: Array
    average_precision: Array
    positives: Array


def wrong_pairs(gain: Any, tied: Any, fp: Any) -> Any:
    """The weight of the pairs that the positives at one score lose; a tie counts half.

    `gain` and `tied` are the positives and the negatives at that score, and `tp` and `fp` those at or above it.
    """
    return gain * (fp - 0.5 * tied)


def precision_gained(gain: Any, tp: Any, fp: Any) -> Any:
    """The precision at one score, times the weight of the positives there."""
    return gain * (tp / (tp + fp + 1e-300))


def step_terms(xp: Any, tp: Any, fp: Any, tp_before: Any, fp_before: Any, skew: Any = None) -> list[Any]:
    """From neighbouring points: the wrong pairs and, given a `skew`, the precision with negatives so much heavier."""
    gain = tp - tp_before
    wrong = wrong_pairs(gain, fp - fp_before, fp)
    return [wrong] if skew is None else [wrong, precision_gained(gain, tp, skew * fp)]


def steps(counts: Array) -> tuple[Array, Array, Array, Array]:
    """The arrays that `step_terms` takes, from `Points.counts`."""
    return counts[0, ..., 1:], counts[1, ..., 1:], counts[0, ..., :-1], counts[1, ..., :-1]


def skew_of(prior: Array | None, positives: Any, negatives: Any) -> Any:
    """How much a two-class prior raises the negatives' weight against the positives'; NaN without both classes."""
    if prior is None:
        return 1.0
    with np.errstate(all="ignore"):
        return np.where(prior.all() & (negatives > 0), (prior[0] * positives) / (prior[1] * negatives), np.nan)[()]


def areas_of(sums: Array, skew: Any = 1.0) -> Areas:
    """From a problem's four area sums: the weight of either class, and the sums of the two terms above."""
    positives, negatives, wrong, gained = sums
    pairs = np.where((positives > 0) & (negatives > 0) & ~np.isnan(skew), positives * negatives, np.nan)
    roc_auc = np.minimum(np.maximum((pairs - wrong) / pairs, 0), 1)
    return Areas(roc_auc, np.minimum(gained / (positives + 0 * pairs), 1), positives)


def softmax_norms(xp: Any, top: Any, second: Any, total: Any) -> list[Any]:
    """A row's top score, that score's key, and the log of the sum of exp(score - top).

    `total` is the sum of exp(score - second) over all scores but the top one, which cannot saturate.
    """
    rest = second - top + xp.log(xp.maximum(total, 1.0))
    log_total = xp.log1p(xp.exp(rest))
    return [top, -xp.where(rest < 0, rest, log_total), log_total]


def softmax_unit(columns: int) -> float:
    """What stands for 1 where `total` is summed in integers, so that the order of a row's scores is lost."""
    return 2.0 ** (62 - columns.bit_length())


def softmax_keys(xp: Any, scores: Any, top: Any, peak: Any, log_total: Any) -> list[Any]:
    """Numbers that order as the softmax does but never saturate: log p, or the log odds where p > 1/2."""
    return [xp.where(scores == top, peak, (scores - top) - log_total)]


def position_of(xp: Any, key: Any, kind: str | None) -> Any:
    """A number that rises with the key. Each order of magnitude of probabilities gets an equal range."""
    if kind != "probabilities":
        return key
    bits = xp.abs(key).view(np.int64).astype(np.float64)
    return xp.where(key < 0, -bits, bits)


def grid_cell(xp: Any, key: Any, kind: str | None, cells: int) -> Any:
    """A key's cell on the grid of floating-point numbers, which has equal steps within each octave of 1 + |x|.

    Every operation is monotone under rounding, so a higher key never lands in a lower cell.
    """
    if kind == "probabilities":  # odds from 2**-33 to 2**33
        key, octaves = (key - 0.5) / xp.minimum(xp.abs(key), 1 - key), 32
    elif kind == "logits":  # up to 255
        octaves = 8
    else:  # of unknown scale: 2**-16 to 2**16
        key, octaves = key * 2.0**16, 32
    half, one = cells // 2, 0x3FF << 52
    steps = ((xp.abs(key) + 1).view(np.int64) - one) >> (53 - (half // octaves).bit_length())
    steps = xp.minimum(xp.maximum(steps, 0), half - 1)
    return xp.where(key < 0, half - 1 - steps, half + steps)


def bucket_of(xp: Any, position: Any, low: Any, scale: Any, first: Any, last: Any) -> Any:
    """The bucket of a guide that a position falls in, given the frame of its slot. NaN falls in the first."""
    offset = (position - low) * scale
    return first + xp.floor(xp.where(offset > 0, xp.where(offset < last, offset, last), 0.0))
