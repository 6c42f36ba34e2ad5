"""Totals with the prior applied. It comes last, so batches merge exactly."""

from .._backend import Array, lazy
from .._inputs import Problem
from .._primitives import Sums
from .._primitives.totals import SparsePairs


class Weighted:
    """Per-class weights, with the axes (group, label, class).

    The prior rescales each true class; the total weight stays what it was.
    """

    def __init__(self, sums: Sums, problem: Problem) -> None:
        self.sums = sums
        self.problem = problem
        self.xp = xp = sums.backend.xp
        self.right: Array = sums.columns["right"]
        self.support: Array = self.right + sums.columns["wrong"] if "wrong" in sums.columns else self.right
        self.factor: Array | None = None
        if problem.prior is not None:
            present = self.support > 0
            share = xp.where(present, sums.backend.put(problem.prior), 0.0)
            share = share * (xp.sum(self.support, axis=-1, keepdims=True) / xp.sum(share, axis=-1, keepdims=True))
            self.factor = xp.where(present & (share > 0), share / self.support, 0.0)
            self.right, self.support = self.right * self.factor, self.support * self.factor
        self.total: Array = xp.sum(self.support, axis=-1)

    def summed(self, term: str) -> Array:
        """A term's weighted sum in each true class."""
        sums = self.sums.columns[term]
        return sums if self.factor is None else self.xp.where(self.factor > 0, sums * self.factor, 0.0)  # not 0 * inf

    def mean(self, term: str) -> Array:
        return self.xp.sum(self.summed(term), axis=-1) / self.total

    def _over_true_classes(self, table: Array) -> Array:
        """Sum a (..., true class, M) table under the prior."""
        assert self.factor is not None
        return (self.factor[..., None, :] @ table)[..., 0, :]

    @lazy
    def false(self) -> Array:
        """The weight wrongly predicted as each class."""
        xp, pairs = self.xp, self.sums.pairs
        if self.factor is None:
            return self.sums.columns["false"]
        if not isinstance(pairs, SparsePairs):
            return self._over_true_classes(pairs)
        k, cells = self.problem.n_classes, xp.reshape(self.factor, (-1,))
        keys = pairs.keys // k**2 * k + pairs.keys % k
        false = self.sums.backend.segment_sum(keys, pairs.weights * xp.take(cells, pairs.keys // k), cells.shape[0])
        return xp.reshape(false, self.factor.shape)

    @lazy
    def predicted(self) -> Array:
        return self.right + self.false

    @lazy
    def seen(self) -> Array:
        """The classes that a macro average runs over."""
        seen = (self.support + self.false) > 0
        for index in self.problem.ignored_classes:
            seen[..., index] = False
        return seen

    @lazy
    def n_seen(self) -> Array:
        return self.count(self.seen)

    def count(self, mask: Array) -> Array:
        return self.xp.sum(self.xp.astype(mask, self.xp.float64), axis=-1)

    @lazy
    def bins(self) -> Array:
        """(misses, hits or summed confidence; group; label; bin)"""
        assert self.sums.bins is not None
        return self.sums.bins[..., 0, :] if self.factor is None else self._over_true_classes(self.sums.bins)

    @lazy
    def rows(self) -> Array:
        """How many rows count, in each class."""
        columns = self.sums.columns
        return columns["rows"] if "rows" in columns else columns["right"] + columns.get("wrong", 0.0)
