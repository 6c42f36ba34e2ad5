"""Mergeable totals: what remains of the rows after a pass.

One float64 array holds a header and the tables, so that a kernel's results are
cleared, fetched, merged and saved in one piece. Counts in it are exact up to 2**53.
A slot is one (group, multilabel label). With K classes and B bins:

    classes  [column][slot][K]    right, wrong, wrongly predicted; rows; each term's sum
    pairs    [slot][K][K]         wrong rows by (true, predicted); sparse if too large
    bins     [3][slot][K or 1][B] misses, hits, and the sum of confidences
    subsets  [2][group]           wholly right multilabel rows, and all rows
"""

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from .._backend import HOST, Array, Backend
from .._inputs import Fault
from ._job import Job

FIRST_FAULT, FAULT_BATCH, FAULT_BATCH_START, SAW_MINUS_ONE, SAW_ZERO = range(5)
HEADER = 8
NO_FAULT = 1 << 53
"""The header holds this minus a number, so that 0 means none and the largest is the first."""

MOST_DENSE_PAIRS = 1 << 20
MOST_CELLS = 1 << 29
MOST_PENDING_PAIRS = 1 << 22


class Layout(NamedTuple):
    job: Job
    n_groups: int
    n_labels: int
    n_classes: int
    weighted: bool
    columns: tuple[str, ...]
    pairs_at: int
    bins_at: int
    subsets_at: int
    size: int

    @property
    def class_column(self) -> int:
        return self.n_groups * self.n_labels * self.n_classes

    @property
    def bin_column(self) -> int:
        return (self.subsets_at - self.bins_at) // 3

    @property
    def sparse_pairs(self) -> bool:
        return self.job.pairs and self.bins_at == self.pairs_at


@cache
def lay_out(job: Job, n_groups: int, n_labels: int, n_classes: int, weighted: bool) -> Layout:
    counts = ("right", "wrong", "false") if job.decides else ("right",)
    columns = (*counts, *["rows"] * weighted, *job.sums) if job.tallied else ()
    slots = n_groups * n_labels
    pairs_at = HEADER + len(columns) * slots * n_classes
    pairs = slots * n_classes**2
    bins_at = pairs_at + (pairs if job.pairs and pairs <= MOST_DENSE_PAIRS else 0)
    subsets_at = bins_at + 3 * slots * (n_classes if job.bins_by_class else 1) * job.bins
    size = subsets_at + 2 * n_groups * job.subsets
    if size > MOST_CELLS or (job.pairs and pairs > 2**53):
        raise ValueError(
            f"{n_groups:,} groups of {n_labels * n_classes:,} classes need {size * 8 / 2**30:.1f} GiB of totals, "
            f"and the limit is {MOST_CELLS * 8 // 2**30}; use fewer groups in by=, or fewer bins or metrics"
        )
    return Layout(job, n_groups, n_labels, n_classes, weighted, columns, pairs_at, bins_at, subsets_at, size)


class SparsePairs(NamedTuple):
    """The non-zero cells of a pairs table, by flat index."""

    keys: Array
    weights: Array


@dataclass(frozen=True)
class Sums:
    """The tables, each with leading axes (group or replicate, label)."""

    backend: Backend
    columns: dict[str, Array]
    pairs: Array | SparsePairs | None = None
    bins: Array | None = None
    """(3, group, label, K or 1, B)"""
    subsets: Array | None = None

    def _map(self, backend: Backend, table: Any, sparse: Any) -> "Sums":
        pairs = self.pairs
        if pairs is not None:
            pairs = sparse(pairs) if isinstance(pairs, SparsePairs) else table(pairs, 0)
        bins, subsets = (None if a is None else table(a, 1) for a in (self.bins, self.subsets))
        return Sums(backend, {name: table(a, 0) for name, a in self.columns.items()}, pairs, bins, subsets)

    @property
    def _group_cells(self) -> int:
        _, labels, classes = self.columns["right"].shape
        return int(labels * classes * classes)

    def pooled(self) -> "Sums":
        """All groups as one."""
        xp = self.backend.xp
        return self._map(
            self.backend,
            lambda a, axis: xp.sum(a, axis=axis, keepdims=True),
            lambda p: p._replace(keys=p.keys % self._group_cells),
        )

    def group(self, index: int) -> "Sums":
        def sparse(p: SparsePairs) -> SparsePairs:
            own = p.keys // self._group_cells == index
            return SparsePairs(p.keys[own] % self._group_cells, p.weights[own])

        return self._map(self.backend, lambda a, axis: a[(*[slice(None)] * axis, slice(index, index + 1), ...)], sparse)

    def on_host(self) -> "Sums":
        get = self.backend.get
        return (
            self if self.backend is HOST else self._map(HOST, lambda a, _: get(a), lambda p: SparsePairs(*map(get, p)))
        )


class Flagged(NamedTuple):
    """The first refused row."""

    fault: Fault
    batch: int
    position: int


def first_fault(header: Array) -> Flagged | None:
    if not header[FIRST_FAULT]:
        return None
    code, batch, start = (NO_FAULT - int(value) for value in header[:3])
    return Flagged(Fault(code % 8), batch, code // 8 - start)


class Totals:
    """The running totals of one job, on the backend's device."""

    def __init__(self, layout: Layout, backend: Backend) -> None:
        self.layout = layout
        self.backend = backend
        self.data = backend.zeros(layout.size)
        self._pairs = SparsePairs(np.zeros(0, np.int64), np.zeros(0)) if layout.sparse_pairs else None
        self._pending: list[tuple[Array, Array | None]] = []
        self._pending_rows = 0

    def add_pairs(self, keys: Array, weights: Array | None) -> None:
        """Take each row's "pair" term. They stay on the device until there are many."""
        self._pending.append((keys, weights))
        self._pending_rows += keys.shape[0]
        if self._pending_rows > MOST_PENDING_PAIRS:
            self.sparse_pairs()

    def sparse_pairs(self) -> SparsePairs | None:
        if self._pairs is not None and self._pending:
            parts = [self._pairs]
            for keys, weights in self._pending:
                keys = self.backend.get(keys)
                wrong = np.flatnonzero(keys)
                weights = np.ones(wrong.size) if weights is None else self.backend.get(weights)[wrong]
                parts.append(SparsePairs(keys[wrong].astype(np.int64), weights))
            keys, at = np.unique(np.concatenate([part.keys for part in parts]), return_inverse=True)
            weights = HOST.segment_sum(at, np.concatenate([part.weights for part in parts]), keys.size)
            self._pairs, self._pending, self._pending_rows = SparsePairs(keys, weights), [], 0
        return self._pairs

    def read(self, snapshot: bool = False) -> tuple[Array, Sums]:
        """The header and tables, on the device that is quicker to finish them."""
        layout, backend, data = self.layout, self.backend, self.data
        pairs = self.sparse_pairs()
        if not backend.finishes(layout.size):
            backend, data = HOST, backend.get(data)
        if snapshot:
            data = backend.xp.asarray(data, copy=True)
        reshape, k = backend.xp.reshape, layout.n_classes
        slots = layout.n_groups, layout.n_labels
        table = reshape(data[HEADER : layout.pairs_at], (len(layout.columns), *slots, k))
        if pairs is not None:
            pairs = SparsePairs(*map(backend.put, pairs))
        elif layout.job.pairs:
            pairs = reshape(data[layout.pairs_at : layout.bins_at], (*slots, k, k))
        job = layout.job
        return data[:HEADER], Sums(
            backend,
            {name: table[i, ...] for i, name in enumerate(layout.columns)},
            pairs,
            reshape(data[layout.bins_at : layout.subsets_at], (3, *slots, -1, job.bins)) if job.bins else None,
            reshape(data[layout.subsets_at :], (2, -1)) if job.subsets else None,
        )
