"""How often each row, or cluster, counts in each bootstrap replicate."""

import itertools
import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array

POISSON_FROM = 500
"""From this many units, independent Poisson counts stand in for multinomial ones."""
POISSON_LIMITS = tuple(
    round(p * 2**32) for p in itertools.accumulate(1 / (math.e * math.factorial(k)) for k in range(8))
)
JACKKNIFE_GROUPS = 200
FEWEST_BLOCKS = 1024
UNITS_IN_BLOCK = 4
"""Blocks stand in for the units once each would hold this many."""
ROUND = 1024
"""The replicates that are drawn, and held, at once. It decides what a seed gives."""


def mixed(x: Any) -> Any:
    """MurmurHash3's finaliser, a bijection on uint32."""
    x = (x ^ x >> 16) * 0x85EBCA6B
    x = (x ^ x >> 13) * 0xC2B2AE35
    return x ^ x >> 16


def block_of(units: Any, salt: Any, last: Any) -> Any:
    """A random block for each unit. All are uint32, and the blocks up to the `last` are a power of two."""
    return mixed(units + salt) & last


def poisson_count(xp: Any, word: Any, key: Any) -> Any:
    """How often the unit with this word counts in the replicate with this key."""
    hashed = mixed(word ^ key)
    count = xp.zeros_like(hashed, dtype=np.int32)
    for passed, limit in enumerate(POISSON_LIMITS, 1):
        count = xp.where(hashed >= limit, passed, count)
    return count


class Draws(NamedTuple):
    """A count depends only on the seed, the replicate and the unit, so models stay paired and devices agree."""

    tables: Callable[[int], Array] | None
    """Gives a round's counts by (unit, replicate); or None for Poisson counts from a hash."""
    keys: Array
    """One uint32 for each replicate."""
    salt: int
    n_blocks: int
    """The number of things that are drawn: the units, unless they are `in_blocks`."""
    in_blocks: bool = False
    is_coarse: bool = False
    """Whether a long ranking may be cut into steps."""
    is_paired: bool = False
    """Whether the replicates will be subtracted from another model's."""
    folds: int = 0
    """If not 0, a table's rows are this many random groups of units."""
    first: int = 0
    """The number of the first replicate."""

    @classmethod
    def bootstrap(cls, seed: int, n_units: int, replicates: int) -> "Draws":
        @lru_cache(1)
        def table(index: int) -> Array:
            rng, count = np.random.default_rng([seed, index + 1]), min(ROUND, replicates - index * ROUND)
            drawn = rng.integers(n_units, size=(count, n_units), dtype=np.int32) + n_units * np.arange(count)[:, None]
            return np.bincount(drawn.ravel(), minlength=drawn.size).astype(np.uint8).reshape(drawn.shape).T.copy()

        salt, offset = np.random.default_rng([seed, 0]).integers(1 << 32, size=2, dtype=np.uint32)
        keys = mixed(np.arange(replicates, dtype=np.uint32) + offset)
        return cls(table if n_units < POISSON_FROM else None, keys, int(salt), n_units)

    @classmethod
    def coarse(cls, seed: int, n_units: int, replicates: int) -> "Draws":
        """A bootstrap that takes a large sample as random blocks of units.

        There are at least as many blocks as replicates, so that they add no more noise than the replicates have.
        """
        n_blocks = max(FEWEST_BLOCKS, 1 << (replicates - 1).bit_length())
        in_blocks = n_units >= UNITS_IN_BLOCK * n_blocks
        draws = cls.bootstrap(seed, n_blocks if in_blocks else n_units, replicates)
        return draws._replace(in_blocks=in_blocks, is_coarse=True)

    @classmethod
    def jackknife(cls, seed: int, n_units: int) -> "Draws":
        """Each replicate leaves out one unit or, if they are many, one random group of them."""
        size = min(n_units, JACKKNIFE_GROUPS)
        table = 1 - np.eye(size, dtype=np.uint8)
        keys, folds = np.zeros(size, np.uint32), size if size < n_units else 0
        return cls(lambda _: table, keys, seed % (1 << 32), n_units, folds=folds)

    @property
    def replicates(self) -> int:
        return len(self.keys)

    def part(self, own: slice) -> "Draws":
        return self._replace(keys=self.keys[own], first=self.first + own.start)

    def rounds(self, most: int = ROUND) -> list["Draws"]:
        """All the replicates, in parts of `most` or fewer that each lie within one round."""
        step = min(ROUND, 2 ** int(math.log2(most)))
        return [self.part(slice(start, start + step)) for start in range(0, self.replicates, step)]

    def table(self) -> Array | None:
        """For one round: the counts by (word, replicate), unless they come from the hash."""
        if self.tables is None:
            return None
        index, start = divmod(self.first, ROUND)
        return self.tables(index)[:, start : start + self.replicates]

    def blocks_of(self, units: Array) -> Array:
        """The block of each of these native unit numbers."""
        if not self.in_blocks:
            return units
        return block_of(units.astype(np.uint32), np.uint32(self.salt), np.uint32(self.n_blocks - 1))

    def words(self, blocks: Array) -> Array:
        """What the counts of these blocks are looked up by."""
        words = blocks.astype(np.uint32)
        if self.tables is None or self.folds:
            words = mixed(words + np.uint32(self.salt))
        return words % np.uint32(self.folds) if self.folds else words

    def counts(self, xp: Any, words: Array) -> Array:
        """For one round, the definition: a native (row, replicate) array."""
        table = self.table()
        counts = poisson_count(xp, words[:, None], xp.asarray(self.keys)) if table is None else xp.asarray(table)[words]
        return counts.astype(np.float64)
