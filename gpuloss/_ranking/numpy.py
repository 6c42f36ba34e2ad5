"""The definition of each ranking primitive, in NumPy.

Area sums are the four numbers from which `areas_of` makes a problem's areas. Where the precision is not asked for,
the last of them means nothing.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from .. import _inputs
from .._backend import HOST, Array, Backend, is_float, sizes, threads, to_numpy
from .._inputs import Batch, Piece, Problem
from .._scan.job import sum_tolerance
from .._scan.rows import transformed, widen
from .draws import Draws
from .formulas import grid_cell, skew_of, softmax_keys, softmax_norms, step_terms, steps
from .matrix import Matrix, positions
from .scored import Curves, Ordered, Points, Scored

in_blocks = threads.in_blocks


def order_of(score: Array, positive: Array, mass: Array | None) -> Ordered:
    """`ordered` for rows that all count."""
    rows = (-score).argsort()
    score, last = score.take(rows), np.empty(rows.size, dtype=bool)
    last[:-1], last[-1:] = score[:-1] != score[1:], True
    return Ordered(rows, positive.take(rows), last, None if mass is None else mass.take(rows).astype(np.float64))


def _ordered(scored: Scored) -> Ordered:
    if scored.mark.all():
        return order_of(scored.score, scored.mark == 2, scored.mass)
    (counted,) = scored.mark.nonzero()
    order = _ordered(scored.take(counted))
    return order._replace(rows=counted[order.rows])


def ordered(backend: Backend, scored: Scored) -> Ordered:
    """With moderate weights. The other primitives take them as they are."""
    return _ordered(scored.moderated())


def points(backend: Backend, scored: Scored) -> Points:
    order = _ordered(scored)
    thresholds = np.append(math.inf, scored.score[order.rows[order.last]]) + 0.0  # so that -0.0 becomes 0.0
    return Points(backend.put(order.counts(np)), backend.put(thresholds))


def counted_sums(backend: Backend, counts: Array, prior: Array | None, precision: bool) -> list[float]:
    """The area sums of `Points.counts`, on any backend."""
    positives, negatives = backend.get(counts[:, -1]).tolist()
    skew = [float(skew_of(prior, positives, negatives))] if precision else []
    sums = to_numpy(backend.sums(step_terms, *steps(counts), *skew)).tolist()
    return [positives, negatives, sums[0], sums[-1]]


def area_sums(backend: Backend, scored: Scored, prior: Array | None, precision: bool) -> list[float]:
    return counted_sums(HOST, _ordered(scored).counts(np), prior, precision)


def curve_sums(curves: Curves, formula: Callable[..., list[Any]], *parameters: Any) -> Array:
    """On the host, by (term, curve): the sums over each curve's steps of a formula like `step_terms`.

    It has one term or two, which are 0 for a step of no length. A parameter is a number, or one for each curve.
    """
    backend, xp, n_curves = curves.backend, curves.backend.native, len(curves.bounds) - 1
    if n_curves == 1:
        numbers = [np.asarray(own).item() for own in parameters]
        return to_numpy(backend.sums(formula, *steps(backend.put(curves.counts)), *numbers))[:, None]
    owners = curves.owners()
    spread = [backend.as_native(np.full(n_curves, own))[owners[1:]] for own in parameters]
    places = xp.where(owners[1:] == owners[:-1], owners[1:], n_curves)  # the steps between two curves go aside
    with np.errstate(all="ignore"):
        terms = formula(xp, *steps(curves.counts), *spread)
    return to_numpy(xp.stack([backend.bincount(places, term, n_curves + 1)[:-1] for term in terms]))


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


def add_by_block(
    backend: Backend, table: Array, draws: Draws, units: Array, entries: Iterable[tuple[Array, Array | None]]
) -> None:
    """Add the rows of these units to a (block, key) table. An entry has each row's key, and its value or None for 1."""
    places = draws.blocks_of(units).astype(np.int64) * table.shape[1]
    for keys, values in entries:
        backend.native.add.at(table.reshape(-1), places + keys, 1.0 if values is None else backend.float64(values))


def resampled_table(backend: Backend, draws: Draws, words: Array, keys: Array, values: Array, size: int) -> Array:
    """The same for finite values, where each entry has one key of its own for all rows."""
    out = backend.native.zeros((size, draws.replicates))
    out[keys] = values @ draws.counts(backend.native, words)
    return out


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


def _flattened(matrix: Matrix) -> Iterator[list[Array]]:
    """For each score of each piece: its key, its slot, whether it is a positive, and its weight."""
    k, columns = matrix.n_columns, np.arange(matrix.n_columns)
    for piece in matrix.pieces(threads.BLOCK):
        rows, sides = positions(np, piece), (matrix.mark, matrix.mass, matrix.group)
        mark, mass, group = (None if flat is None else flat.reshape(matrix.n_rows, -1)[rows] for flat in sides)
        key = widen(HOST, piece.scores).reshape(-1, k)
        if matrix.norms is not None:
            with np.errstate(all="ignore"):
                (key,) = softmax_keys(np, key, *matrix.norms[:, rows, None])
        slot = columns if group is None else group.astype(np.int64) * k + columns
        positive = mark == (2 if matrix.cells else columns + 1)
        weight = np.where(mark != 0, 1.0 if mass is None else HOST.float64(mass), 0.0)
        yield [np.full(key.shape, array).reshape(-1) for array in (key, slot, positive, weight)]


def add_to_grid(matrix: Matrix, table: Array, start: int, cells: int) -> None:
    """Add each score's weight to the histograms (group, column, cell, label) that lie in a flat table from `start`."""
    backend = matrix.backend
    for key, slot, positive, weight in _flattened(matrix):
        with np.errstate(all="ignore"):
            cell = grid_cell(np, key, matrix.problem.kind, cells)
        backend.add_at(table, start, backend.put((slot * cells + cell) * 2 + positive), backend.put(weight))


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


def _curves(matrix: Matrix, n_slots: int, micro: bool, every_point: bool) -> Curves:
    """No running sum ever mixes two slots, whose weights may be far apart."""
    key, slot, positive, weight = map(np.concatenate, zip(*_flattened(matrix), strict=True))
    slot = slot // matrix.n_columns if micro else slot
    order = order_by_slot(slot, -key, n_slots)
    key, slot, positive, weight = (array.take(order) for array in (key, slot, positive, weight))
    starts = np.ones(key.size + 1, dtype=bool)  # whether each row starts a step
    starts[1:-1] = key[1:] != key[:-1]
    if not every_point:  # a run of negatives that tie with nothing is one step
        alone = ~positive & starts[1:] & starts[:-1]
        starts[1:-1] &= ~(alone[1:] & alone[:-1])
    starts[1:-1] |= slot[1:] != slot[:-1]
    (firsts,) = starts[:-1].nonzero()
    lengths = np.bincount(slot := slot[firsts], minlength=n_slots) + 1  # each curve starts with (0, 0)
    owners, points = np.arange(n_slots).repeat(lengths), np.arange(1, firsts.size + 1) + slot
    counts = np.zeros((2, owners.size))
    for side, is_of_side in zip(counts, (positive, ~positive), strict=True):
        side[points] = np.add.reduceat(weight * is_of_side, firsts)
    reach = 1
    while (same := owners[reach:] == owners[:-reach]).any():  # running sums within each slot, by doubling
        counts[:, reach:] += counts[:, :-reach] * same
        reach *= 2
    return Curves.of(HOST, counts, np.append(0, lengths.cumsum()))


def over_curves(
    function: Callable[[Curves], Array], matrix: Matrix, n_groups: int, micro: bool, every_point: bool = False
) -> Array:
    """A function from curves to a host array (value, curve), by (value, group, column).

    Scores that only negatives have need no point of their own, unless `every_point` asks that for a matrix of cells.
    """
    found = function(_curves(matrix, n_groups * (1 if micro else matrix.n_columns), micro, every_point))
    return found.reshape(len(found), n_groups, -1)


def matrix_sums(matrix: Matrix, n_groups: int, micro: bool, precision: bool) -> Array:
    """The area sums by (group, column), on the host."""
    if n_groups == 1 and not micro and matrix.n_rows >= sizes.CPU.sorted_columns_from:
        sums = [area_sums(HOST, matrix.column(index), None, precision) for index in range(matrix.n_columns)]
        return np.transpose(sums)[:, None]
    return over_curves(lambda own: np.vstack([own.totals, curve_sums(own, step_terms, 1.0)]), matrix, n_groups, micro)
