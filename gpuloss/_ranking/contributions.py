"""Totals under a bootstrap's counts."""

import operator
from collections.abc import Callable, Iterable
from functools import reduce

import numpy as np

from .._backend import Array, Backend
from .devices import primitives
from .draws import Draws

CELLS_BY_ROW = 16
"""Rows are summed by block unless that table would have more cells than this for each row."""
PRODUCT_BLOCKS = 4096
"""Up to here, that table is multiplied by the counts of all blocks at once."""

Entries = Callable[[slice], Iterable[tuple[Array, Array | None]]]
"""For a slice of the rows, pairs of native arrays: the total that each row adds to, and what it adds, or None for 1."""


def _by_block(backend: Backend, draws: Draws, units: Array, size: int, entries: Entries, together: int) -> Array:
    """The (block, key) totals. Each run of rows fills a table of its own, so the number of threads changes nothing."""
    step, add = -(-backend.sizes.summed_rows // together) * together, primitives(backend, units.size).add_by_block
    run = step * (2 + 2 * draws.n_blocks * size // step)

    def of_run(first: int) -> Array:
        table = backend.native.zeros((draws.n_blocks, size))
        for start in range(first, min(first + run, units.size), step):
            add(backend, table, draws, units[start : start + step], entries(slice(start, start + step)))
        return table

    return reduce(operator.iadd, backend.each(of_run, range(0, units.size, run)))


class Contributions:
    """What rows add to `size` totals. The rows of a block count alike in every replicate, so they are summed first.

    No slice that `entries` is asked for parts a run of `together` rows.
    """

    def __init__(self, backend: Backend, draws: Draws, units: Array, size: int, entries: Entries, together: int = 1):
        self.backend, self.size, xp, n_blocks = backend, size, backend.native, draws.n_blocks
        self.is_product = False
        if 2 * n_blocks > units.size or size * n_blocks > CELLS_BY_ROW * units.size:
            keys, values = zip(*entries(slice(None)), strict=True)
            self.blocks, self.keys = draws.blocks_of(units), xp.stack([own.astype(np.int32) for own in keys])
            self.values = xp.stack([xp.ones(units.size) if own is None else backend.float64(own) for own in values])
            return
        table = _by_block(backend, draws, units, size, entries, together)
        self.blocks, self.keys = xp.arange(n_blocks), table.any(axis=0).nonzero()[0].astype(np.int32)
        self.values = xp.ascontiguousarray(table.T[self.keys])
        self.is_product = n_blocks <= PRODUCT_BLOCKS and xp.isfinite(self.values).all()
        if not self.is_product:
            self.keys = xp.repeat(self.keys, n_blocks).reshape(-1, n_blocks)

    def resampled(self, draws: Draws) -> Array:
        """The native totals by (key, replicate), for one round. Its units are the blocks that these were made for."""
        own = primitives(self.backend, self.values.size * draws.replicates)
        sums = own.resampled_table if self.is_product else own.resampled_sums
        return sums(self.backend, draws, draws.words(self.blocks), self.keys, self.values, self.size)

    def totals(self) -> Array:
        """Those of the sample itself."""
        values = self.values.sum(axis=1) if self.is_product else self.values.reshape(-1)
        return self.backend.bincount(self.keys.reshape(-1), values, self.size)
