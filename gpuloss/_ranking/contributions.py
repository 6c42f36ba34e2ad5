"""Totals under a bootstrap's counts."""

from collections.abc import Callable, Iterable

import numpy as np

from .._backend import Array, Backend
from .devices import primitives
from .draws import Draws

CELLS_BY_ROW = 16
"""Rows are summed by block unless that table would have more cells than this for each row."""
PRODUCT_FROM = 32
"""From this many totals, a matrix product weighs that table's blocks more quickly than the loop does..."""
PRODUCT_BLOCKS = 4096
"""...but it holds the counts of them all."""

Entries = Callable[[slice], Iterable[tuple[Array, Array | None]]]
"""For a slice of the rows, pairs of native arrays: the total that each row adds to, and what it adds, or None for 1."""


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
        table, step = xp.zeros(n_blocks * size), -(-backend.sizes.summed_rows // together) * together
        for start in range(0, units.size, step):
            places = draws.blocks_of(units[start : start + step]).astype(np.int64) * size
            for key, value in entries(slice(start, start + step)):
                xp.add.at(table, places + key, 1.0 if value is None else backend.float64(value))
        table = table.reshape(n_blocks, size).T
        (self.used,) = table.any(axis=1).nonzero()
        self.blocks, self.values = xp.arange(n_blocks), xp.ascontiguousarray(table[self.used])
        self.keys = xp.repeat(self.used.astype(np.int32), n_blocks).reshape(-1, n_blocks)
        self.is_product = size >= PRODUCT_FROM and n_blocks <= PRODUCT_BLOCKS and xp.isfinite(self.values).all()

    def resampled(self, draws: Draws) -> Array:
        """The native totals by (key, replicate), for one round. Its units are the blocks that these were made for."""
        backend, xp, words = self.backend, self.backend.native, draws.words(self.blocks)
        sums = primitives(backend, self.keys.size * draws.replicates).resampled_sums
        if not self.is_product:
            return sums(backend, draws, words, self.keys, self.values, self.size)
        if (counts := draws.held.get(draws.first)) is None or counts.shape[1] != draws.replicates:
            draws.held.clear()
            each = xp.arange(words.size, dtype=np.int32)[None]
            counts = draws.held[draws.first] = sums(backend, draws, words, each, xp.ones(each.shape), words.size)
        found = xp.zeros((self.size, draws.replicates))
        found[self.used] = self.values @ counts
        return found

    def totals(self) -> Array:
        """Those of the sample itself."""
        return self.backend.bincount(self.keys.reshape(-1), self.values.reshape(-1), self.size)
