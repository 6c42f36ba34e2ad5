"""One binary problem: its rows as given, its rows in order, and its curve."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, Backend, to_numpy


class Scored(NamedTuple):
    """One binary problem, as flat native arrays."""

    score: Array
    """float32 or float64."""
    mark: Array
    """int8: 0 for a row that does not count, 1 for a negative, 2 for a positive."""
    mass: Array | None = None

    @classmethod
    def joined(cls, xp: Any, problems: Iterable["Scored"]) -> "Scored":
        """Several problems as one, for a micro average."""
        return cls(*[None if own[0] is None else xp.concat(own) for own in zip(*problems, strict=True)])

    def take(self, rows: Array) -> "Scored":
        return Scored(*[None if array is None else array[rows] for array in self])

    def relabelled(self) -> "Scored":
        """The same rows, with the negatives as the positives."""
        return self._replace(mark=(3 - self.mark) * (self.mark != 0))

    def turned(self) -> "Scored":
        """The other class's problem. Negation, unlike 1 - p, makes no ties; by the sign bit, it keeps subnormals."""
        bits = self.score.view(f"i{self.score.itemsize}")
        return self.relabelled()._replace(score=(bits ^ np.iinfo(bits.dtype).min).view(self.score.dtype))

    def moderated(self) -> "Scored":
        return self._replace(mass=moderate(self.mass))


class Points(NamedTuple):
    """The distinct scores in descending order. Index 0 is the point before the first of them."""

    counts: Array
    """The weight of the positives, then of the negatives, at or above each score: (2, points + 1)."""
    thresholds: Array


class Curves(NamedTuple):
    """The `Points.counts` of several problems, end to end in one native array. A point may repeat the one before."""

    backend: Backend
    counts: Array
    bounds: Array
    """On the host: where each curve starts, and where the last one ends."""
    totals: Array
    """On the host: the last point of each curve."""

    @classmethod
    def of(cls, backend: Backend, counts: Array, bounds: Array) -> "Curves":
        return cls(backend, counts, bounds, to_numpy(counts.take(backend.as_native(bounds[1:] - 1), axis=1)))

    @classmethod
    def stacked(cls, backend: Backend, counts: Array) -> "Curves":
        """From native counts (side, curve, point)."""
        bounds = np.arange(counts.shape[1] + 1) * counts.shape[2]
        return cls(backend, counts.reshape(2, -1), bounds, to_numpy(counts[..., -1]))

    @classmethod
    def one(cls, backend: Backend, points: Points) -> "Curves":
        return cls.stacked(backend, backend.lower(points.counts)[:, None])

    @property
    def size(self) -> int:
        return int(self.counts.shape[1])

    def owners(self) -> Array:
        """The number of each point's curve."""
        starts = self.backend.native.zeros(self.size, dtype=np.int64)
        starts[self.backend.as_native(self.bounds[1:-1])] = 1
        return starts.cumsum()


class Ordered(NamedTuple):
    """The rows that count, by descending score, as native arrays."""

    rows: Array
    positive: Array
    last: Array
    """Whether each is the last of its score."""
    mass: Array | None

    def counts(self, xp: Any, times: Array | None = None) -> Array:
        """`Points.counts`. Given how many `times` each row counts in each replicate, it is (2, replicate, point)."""
        sides = xp.zeros((2, *(self.rows if times is None else times).shape[:-1], self.rows.size + 1))
        sides[0, ..., 1:], sides[1, ..., 1:] = self.positive, ~self.positive
        for factor in (times, self.mass):
            if factor is not None:
                sides[..., 1:] *= factor
        counts = sides.cumsum(axis=-1)
        if xp.count_nonzero(self.last) == self.last.size:
            return counts
        return counts.take(xp.concat([xp.ones(1, dtype=bool), self.last]).nonzero()[0], axis=-1)

    def flags(self) -> Array:
        """For the loops and kernels: 1 for a positive, plus 2 for the last row of its score."""
        return self.positive.astype(np.uint8) + 2 * self.last.astype(np.uint8)


def from_levels(table: Array, dtype: Any) -> Scored:
    """A weighted row for each cell in use of a host table of 16-bit scores by magnitude, sign and label."""
    cells = np.flatnonzero(table.reshape(-1) != 0)
    score = (cells >> 2 | (cells & 2) << 14).astype(np.uint16).view(dtype).astype(np.float64)
    return Scored(score, (cells & 1).astype(np.int8) + 1, table.reshape(-1)[cells])


def is_moderate(weight: float) -> bool:
    return 1e-30 < weight < 1e100


def moderate(mass: Array) -> Array:
    """Weights on a scale at which the product of two sums cannot overflow, and light rows keep the most room."""
    if mass is None or mass.itemsize < 8 or not mass.size or is_moderate(peak := float(mass.max())):
        return mass
    return mass * 2.0 ** min(330 - math.frexp(peak)[1], 1000)
