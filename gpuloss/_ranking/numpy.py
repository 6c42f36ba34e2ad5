"""The definition of each ranking primitive, in NumPy.

Area sums are the four numbers from which `areas_of` makes a problem's areas. Where the precision is not asked for,
the last of them means nothing.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .. import _inputs
from .._backend import HOST, Array, Backend, is_float, sizes, threads, to_numpy
from .._inputs import Batch, Piece, Problem
from .._scan.job import sum_tolerance
from .._scan.rows import transformed, widen
from .draws import Draws
from .formulas import precision_gained, skew_of, softmax_norms, step_terms, steps, wrong_pairs
from .matrix import Matrix, positions
from .scored import Ordered, Points, Scored

in_blocks = threads.in_blocks


def order_of(score: Array, positive: Array, mass: Array | None) -> Ordered:
    """`ordered` for rows that all count."""
    rows = (-score).argsort()
    score, last = score.take(rows), np.ones(rows.size, dtype=bool)
    last[:-1] = score[:-1] != score[1:]
    return Ordered(rows, positive.take(rows), last, None if mass is None else mass.take(rows).astype(np.float64))


def ordered(backend: Backend, scored: Scored) -> Ordered:
    if scored.mark.all():
        return order_of(scored.score, scored.mark == 2, scored.mass)
    (counted,) = scored.mark.nonzero()
    order = ordered(backend, scored.take(counted))
    return order._replace(rows=counted[order.rows])


def points(backend: Backend, scored: Scored) -> Points:
    order = ordered(backend, scored)
    thresholds = np.append(math.inf, scored.score[order.rows[order.last]]) + 0.0  # so that -0.0 becomes 0.0
    return Points(backend.put(order.counts(np)), backend.put(thresholds))


def counted_sums(backend: Backend, counts: Array, prior: Array | None, precision: bool) -> list[float]:
    """The area sums of `Points.counts`, on any backend."""
    positives, negatives = backend.get(counts[:, -1]).tolist()
    skew = [float(skew_of(prior, positives, negatives))] if precision else []
    sums = to_numpy(backend.sums(step_terms, *steps(counts), *skew)).tolist()
    return [positives, negatives, sums[0], sums[-1]]


def area_sums(backend: Backend, scored: Scored, prior: Array | None, precision: bool) -> list[float]:
    return counted_sums(HOST, ordered(backend, scored).counts(np), prior, precision)


def placements(backend: Backend, order: Ordered) -> tuple[Array, list[float]]:
    """The other class's weight ahead of each row, with ties counting half; and the area sums."""
    xp = backend.native
    counts = order.counts(xp)
    middles = (counts[:, 1:] + counts[:, :-1]) / 2
    ahead = middles.reshape(-1)[xp.cumsum(order.last) - order.last + order.positive * middles.shape[1]]
    return ahead, counted_sums(backend, backend.put(counts), None, False)


def replicated(xp: Any, order: Ordered, draws: Draws, words: Array) -> Iterator[Array]:
    """`Ordered.counts` for a few replicates at a time."""
    step = max(1, sizes.CPU.replicated_counts // words.size)
    for start in range(0, draws.replicates, step):
        yield order.counts(xp, draws.part(slice(start, start + step)).counts(xp, words).T)


def resampled_areas(backend: Backend, order: Ordered, draws: Draws, words: Array, skew: Array | None) -> Array:
    """The area sums of one round's replicates, on the host. Only with each one's `skew` is the precision summed."""
    counts = np.concatenate(list(replicated(np, order, draws, words)), axis=1)
    terms = step_terms(np, *steps(counts), 1.0 if skew is None else skew[:, None])
    return np.stack([*counts[..., -1], *[term.sum(axis=1) for term in terms]])


def resampled_sums(backend: Backend, draws: Draws, words: Array, keys: Array, values: Array, size: int) -> Array:
    """For one round: the sums by key of (entry, row) arrays, as a native (key, replicate) array."""
    counts, out = draws.counts(np, words), np.zeros(size * draws.replicates)
    for key, value in zip(keys.astype(np.int64), values, strict=True):
        cells = key[:, None] * draws.replicates + np.arange(draws.replicates)
        weighted = np.where(counts > 0, counts * value[:, None], 0.0)  # not 0 * inf
        out += np.bincount(cells.ravel(), weighted.ravel(), out.size)
    return out.reshape(size, -1)


def pieces(problem: Problem, batch: Batch, most_scores: int | None = None) -> Iterator[Piece]:
    """`Matrix.pieces`. On the host they hold floats."""
    dtype = batch.scores.dtype
    in_place = not problem.transformed and is_float(dtype)
    most_scores = most_scores or sizes.CPU.temporary_scores * (8 if in_place else 1)
    most_rows = min(most_scores // batch.scores.shape[-1], sizes.CPU.temporary_scores)
    for piece in _inputs.pieces(batch, max(1, most_rows)):
        scores = piece.scores if in_place else widen(HOST, piece.scores)
        if problem.transformed:
            with np.errstate(all="ignore"):
                scores = transformed(np, scores, problem, sum_tolerance(dtype, problem.columns))
        yield piece._replace(scores=scores)


def over_pieces(function: Callable[[Piece], Any], matrix: Matrix) -> Iterator[Any]:
    """Map a function of array operations over a matrix, in pieces that suit the device."""
    return threads.imap(function, matrix.pieces(threads.BLOCK))


def fill_norms(backend: Backend, pieces: Callable[..., Iterator[Piece]], norms: Array) -> None:
    """Write `Matrix.norms`. Rows that hold the same values in any order get the same bits."""
    for piece in pieces():
        rising = np.sort(widen(HOST, piece.scores).reshape(piece.labels.size, -1), axis=1)
        top, second = rising[:, -1], rising[:, -2]
        with np.errstate(all="ignore"):
            total = np.exp(rising[:, :-1] - np.where(second > -np.inf, second, 0.0)[:, None]).sum(axis=1)
            norms[:, positions(np, piece)] = softmax_norms(np, top, second, total)


def order_by_slot(slots: Array, keys: Array, n_slots: int) -> Array:
    """The order by slot and then by key. NumPy sorts integers of up to 16 bits by radix."""
    order = np.argsort(keys)
    return order[np.argsort(slots.astype(np.min_scalar_type(n_slots))[order], kind="stable")]


def matrix_sums(matrix: Matrix, n_groups: int, micro: bool, precision: bool) -> Array:
    """The area sums by (group, column), on the host. No sum ever mixes two slots, whose weights may be far apart."""
    width = 1 if micro else matrix.n_columns
    if n_groups == 1 and not micro and matrix.n_rows >= sizes.CPU.sorted_columns_from:
        sums = [area_sums(HOST, matrix.column(index), None, precision) for index in range(width)]
        return np.transpose(sums)[:, None]
    key, slot, positive, weight = map(np.concatenate, zip(*over_pieces(matrix.flattened, matrix), strict=True))
    slot = slot // matrix.n_columns if micro else slot
    order = order_by_slot(slot, -key, n_groups * width)
    key, slot = key[order], slot[order]
    point = np.cumsum(np.append(False, (key[1:] != key[:-1]) | (slot[1:] != slot[:-1])))
    gain, tied = (np.bincount(point, (weight * side)[order]) for side in (positive, ~positive))
    slot = slot[np.append(True, point[1:] != point[:-1])]
    counts, reach = np.stack([gain, tied]), 1
    while (same := slot[reach:] == slot[:-reach]).any():  # running sums within each slot, by doubling
        counts[:, reach:] += counts[:, :-reach] * same
        reach *= 2
    terms = gain, tied, wrong_pairs(gain, tied, counts[1]), precision_gained(gain, *counts)
    return np.reshape([np.bincount(slot, term, n_groups * width) for term in terms], (4, n_groups, width))
