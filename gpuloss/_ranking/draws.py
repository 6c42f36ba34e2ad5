"""How often each row, or cluster, counts in each bootstrap replicate."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array

POISSON_FROM = 2000
"""From this many units, independent Poisson counts stand in for multinomial ones."""
POISSON_LIMITS = tuple(
    round(p * 2**32) for p in itertools.accumulate(1 / (math.e * math.factorial(k)) for k in range(8))
)
JACKKNIFE_GROUPS = 200


def mixed(x: Array) -> Array:
    """MurmurHash3's finaliser, a bijection on uint32. kernels/resample.cu and the loops have it too."""
    x = (x ^ x >> np.uint32(16)) * np.uint32(0x85EBCA6B)
    x = (x ^ x >> np.uint32(13)) * np.uint32(0xC2B2AE35)
    return x ^ x >> np.uint32(16)


class Draws(NamedTuple):
    """A count depends only on the seed, the replicate and the unit, so models stay paired and devices agree."""

    table: Array | None
    """Counts by (unit, replicate); or None for Poisson counts from a hash."""
    keys: Array
    """One uint32 for each replicate."""
    salt: int
    folds: int = 0
    """If not 0, the table's rows are this many random groups of units."""

    @classmethod
    def bootstrap(cls, seed: int, n_units: int, replicates: int) -> "Draws":
        rng = np.random.default_rng(seed)
        salt, offset = rng.integers(1 << 32, size=2, dtype=np.uint32)
        table = None
        if n_units < POISSON_FROM:
            table = np.empty((n_units, replicates), np.uint8)
            for start in range(0, replicates, 256):
                count = min(256, replicates - start)
                drawn = rng.integers(n_units, size=(n_units, count), dtype=np.int32) * count + np.arange(count)
                table[:, start : start + count] = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)
        return cls(table, mixed(np.arange(replicates, dtype=np.uint32) + offset), int(salt))

    @classmethod
    def jackknife(cls, seed: int, n_units: int) -> "Draws":
        """Each replicate leaves out one unit or, if they are many, one random group of them."""
        size = min(n_units, JACKKNIFE_GROUPS)
        return cls(
            1 - np.eye(size, dtype=np.uint8), np.zeros(size, np.uint32), seed % (1 << 32), size * (size < n_units)
        )

    @property
    def replicates(self) -> int:
        return len(self.keys)

    def part(self, own: slice) -> "Draws":
        return self._replace(
            table=None if self.table is None else np.ascontiguousarray(self.table[:, own]), keys=self.keys[own]
        )

    def words(self, units: Array) -> Array:
        """What the counts are looked up by, from native unit numbers."""
        words = units.astype(np.uint32)
        if self.table is None or self.folds:
            words = mixed(words + np.uint32(self.salt))
        return words % np.uint32(self.folds) if self.folds else words

    def counts(self, xp: Any, words: Array) -> Array:
        """The definition: a native (row, replicate) array."""
        if self.table is not None:
            return xp.asarray(self.table)[words].astype(np.float64)
        hashed = mixed(words[:, None] ^ xp.asarray(self.keys))
        return sum((hashed >= np.uint32(limit)).astype(np.uint8) for limit in POISSON_LIMITS).astype(np.float64)  # type: ignore[union-attr]
