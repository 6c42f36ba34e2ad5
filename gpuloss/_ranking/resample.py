"""Many bootstrap replicates from per-row values, or from one sorted order."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from .._backend import HOST, Array, Backend, threads, to_numpy
from .devices import primitives
from .draws import Draws
from .formulas import Areas, areas_of, precision_gained, skew_of, wrong_pairs
from .geometry import curve_values
from .numpy import replicated
from .scored import Curves, Ordered, Scored

CELLS_BY_ROW = 8
"""Rows are summed by block unless that table would have more cells than this for each row."""
PRODUCT_FROM = 32
"""From this many keys, a matrix product weighs the table's blocks more quickly than the loop does."""
STEPS_FROM = 1 << 14
"""The rows from which coarse draws cut a ranking into steps."""
SUMS_OF_PAIRS = ("roc_auc", "average_precision", "aurc")
"""The metrics to which each wrongly ranked pair adds a little, so that steps can serve a paired test too."""
STEP = 0.3
"""In the log odds of the share of either class that is ranked higher."""


def resampled_sums(backend: Backend, draws: Draws, words: Array, keys: Array, values: Array, size: int) -> Array:
    own = primitives(backend, keys.size * draws.replicates)
    parts = [own.resampled_sums(backend, part, words, keys, values, size) for part in draws.rounds()]
    return parts[0] if len(parts) == 1 else backend.native.concat(parts, axis=1)


class Contributions:
    """What rows add to `size` totals. Rows of one block count alike in every replicate, so they are summed first.

    For a slice of the rows, `entries_of` gives pairs of native arrays: the total that each row adds to, and what it
    adds, or None for 1. The slices are made of whole `rows_together`.
    """

    def __init__(
        self,
        backend: Backend,
        draws: Draws,
        units: Array,
        size: int,
        entries_of: Callable[[slice], Iterable[tuple[Array, Array | None]]],
        rows_together: int = 1,
    ) -> None:
        self.backend, self.size, xp, n_blocks = backend, size, backend.native, draws.n_blocks
        self.by_block = 2 * n_blocks <= units.size and size * n_blocks <= CELLS_BY_ROW * units.size
        if not self.by_block:
            keys, values = zip(*entries_of(slice(0, units.size)), strict=True)
            self.blocks, self.keys = draws.blocks_of(units), xp.stack([own.astype(np.int32) for own in keys])
            self.values = xp.stack([xp.ones(units.size) if own is None else backend.float64(own) for own in values])
            return
        step = -(-backend.sizes.summed_rows // rows_together) * rows_together

        def table_of(starts: range) -> Array:
            table = xp.zeros(n_blocks * size)
            for start in starts:
                rows = slice(start, min(start + step, units.size))
                places = draws.blocks_of(units[rows]).astype(np.int64) * size
                for keys, values in entries_of(rows):
                    xp.add.at(table, places + keys, 1.0 if values is None else backend.float64(values))
            return table

        starts = range(0, units.size, step)
        parts = [starts[i::4] for i in range(min(4, len(starts)))]  # so that no sum depends on the number of threads
        tables = threads.imap(table_of, parts, parallel=xp is np)
        self.blocks, self.values = xp.arange(n_blocks), xp.ascontiguousarray(sum(tables).reshape(n_blocks, size).T)
        self.keys = xp.repeat(xp.arange(size, dtype=np.int32), n_blocks).reshape(size, n_blocks)

    def resampled(self, draws: Draws) -> Array:
        """The native totals by (key, replicate). The draws' units are the blocks of those that these were made for."""
        backend, xp, words = self.backend, self.backend.native, draws.words(self.blocks)
        is_small = words.size * draws.replicates <= 1 << 22
        if self.by_block and self.size >= PRODUCT_FROM and is_small and xp.isfinite(self.values).all():
            own = xp.arange(words.size, dtype=np.int32)[None]
            return self.values @ resampled_sums(backend, draws, words, own, xp.ones(own.shape), words.size)
        return resampled_sums(backend, draws, words, self.keys, self.values, self.size)

    def totals(self) -> Array:
        """Those of the sample itself."""
        return self.backend.bincount(self.keys.reshape(-1), self.values.reshape(-1), self.size)


def _step_ends(xp: Any, order: Ordered) -> tuple[Array, Array]:
    """The last row of each step, and how many scores it has. Steps shrink to one row at the ends of either class."""
    (ends,) = order.last.nonzero()
    chosen = [np.array([ends.size - 1])]
    for side in (order.positive, ~order.positive):
        (rows,) = side.nonzero()
        if rows.size:
            reach = math.log(2 * rows.size)
            shares = xp.asarray(1 / (1 + np.exp(np.arange(-reach, reach + STEP, STEP))))
            places = (shares * rows.size).astype(np.int64)
            if order.mass is not None:
                weights = xp.cumsum(order.mass[rows])
                places = xp.searchsorted(weights, shares * weights[-1])
            scores = xp.searchsorted(ends, rows[places])
            is_tie = (scores > 0) & (ends[scores] - ends[scores - 1] > 1)  # which may be long, so it is a step alone
            chosen += [to_numpy(scores), to_numpy(scores[is_tie] - 1)]
    scores = np.unique(np.concatenate(chosen))
    return ends[xp.asarray(scores)], np.diff(scores, prepend=-1)


@np.errstate(all="ignore")
def _by_wrong_pair(name: str, tp: Array, fp: Array, sums: Array, prior: Array | None) -> Array:
    """How far a metric falls as a positive drops behind a negative, at these points. `sums` has each class's weight."""
    if name == "roc_auc":
        return np.full(tp.size, 1 / sums.prod())
    if name == "aurc":
        return 1 / (tp + fp) / sums.sum()
    skew = skew_of(prior, *sums)
    return skew * tp / (tp + skew * fp) ** 2 / sums[0]


def _within_steps(
    backend: Backend, order: Ordered, units: Array, keys: Array, middles: Array, falls: Array, draws: Draws
) -> Array:
    """What the rows' places within their steps add to each replicate, to first order.

    That is little beside one model's spread, but may be all that tells two close models apart.
    """
    xp, ahead = backend.native, primitives(backend, keys.size).placements(backend, order)[0]
    usual, slopes = (xp.asarray(np.stack(pair, axis=1).reshape(-1)) for pair in (middles[::-1], (-falls, falls)))

    def entries_of(rows: slice) -> list[tuple[Array, Array]]:
        own = keys[rows]
        shift = (ahead[rows] - usual.take(own)) * slopes.take(own)
        return [(xp.zeros_like(own), shift if order.mass is None else shift * order.mass[rows])]

    added = Contributions(backend, draws, units, 1, entries_of)
    return to_numpy(added.resampled(draws)[0] - added.totals())


def _from_steps(
    backend: Backend, order: Ordered, units: Array, names: Sequence[str], draws: Draws, prior: Array | None
) -> dict[str, Array]:
    """The metrics of a curve that is straight within each step: by replicate, and last that of the sample."""
    xp = backend.native
    ends, n_scores = _step_ends(xp, order)
    steps = xp.zeros(order.rows.size, dtype=np.int32)
    steps[ends[:-1] + 1] = 2
    keys = xp.cumsum(steps, dtype=np.int32) + ~order.positive
    units, mass = units[order.rows], order.mass
    added = Contributions(
        backend, draws, units, 2 * ends.size, lambda rows: [(keys[rows], None if mass is None else mass[rows])]
    )
    sums = to_numpy(xp.concat([added.resampled(draws), added.totals()[:, None]], axis=1))
    gain, tied = added = sums.reshape(ends.size, 2, -1).swapaxes(0, 1)
    tp, fp = counts = added.cumsum(axis=1)
    typical = counts - added * ((1 - 1 / n_scores) / 2)[:, None]  # the mean of the points within each step
    skew = skew_of(prior, tp[-1], fp[-1])
    terms = wrong_pairs(gain, tied, fp), precision_gained(gain, typical[0], skew * typical[1])
    found = areas_of([tp[-1], fp[-1], *[term.sum(axis=0) for term in terms]], skew)._asdict()
    if "aurc" in names:
        found["aurc"] = precision_gained(gain + tied, *typical).sum(axis=0) / (tp[-1] + fp[-1])
    if others := [name for name in names if name not in found]:
        curves = Curves.stacked(HOST, np.pad(counts, [(0, 0), (1, 0), (0, 0)]).swapaxes(1, 2))
        found |= zip(others, curve_values(curves, others, prior), strict=True)
    for name in names if draws.is_paired else ():
        middles = (counts - added / 2)[..., -1]
        falls = _by_wrong_pair(name, *middles, counts[:, -1, -1], prior)
        found[name][:-1] += _within_steps(backend, order, units, keys, middles, falls, draws)
    return found


def resampled_ranking(
    backend: Backend,
    scored: Scored,
    units: Array,
    names: Sequence[str],
    draws: Draws,
    prior: Array | None,
    n_problems: int = 1,
) -> dict[str, Array]:
    """One binary problem's named metrics by replicate, on the host. `units` numbers each row's cluster, or the row.

    After the replicates comes the value that they vary about, if the ranking was cut into steps; or else NaN.
    `n_problems` is how many such problems the caller has, which decides whether the loops are worth loading.
    """
    order = primitives(backend, scored.score.size).ordered(backend, scored)
    if not order.rows.size:
        return dict.fromkeys(names, np.full(draws.replicates + 1, math.nan))
    may_step = draws.is_coarse and (not draws.is_paired or set(names) <= set(SUMS_OF_PAIRS))
    if may_step and order.rows.size >= STEPS_FROM:
        return _from_steps(backend, order, units, names, draws, prior)
    words = draws.words(draws.blocks_of(units[order.rows]))
    own = primitives(backend, order.rows.size * draws.replicates * n_problems)

    def areas(part: Draws) -> Areas:
        skew = np.ones(part.replicates)
        if prior is not None and "average_precision" in names:
            skew = skew_of(prior, *own.resampled_areas(backend, order, part, words, None)[:2])
        sums = own.resampled_areas(backend, order, part, words, skew if "average_precision" in names else None)
        return areas_of(sums, skew_of(prior, *sums[:2]))

    found = {}
    if set(names) & set(Areas._fields):
        found = Areas(*np.concatenate(list(map(areas, draws.rounds())), axis=1))._asdict()
    if curves := [name for name in names if name not in found]:
        values = []
        for part in draws.rounds():
            for counts in replicated(backend.native, order, part, words):
                values.append(curve_values(Curves.stacked(backend, counts), curves, prior))
        found |= zip(curves, np.hstack(values), strict=True)
    return {name: np.append(values, math.nan) for name, values in found.items()}
