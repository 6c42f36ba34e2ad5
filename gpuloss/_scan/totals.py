"""Mergeable totals: what remains of the rows after a pass.

One float64 array holds a header and the tables, so that a kernel's results are cleared
and fetched in one piece. Counts in it are exact up to 2**53. With G groups, L multilabel
labels (else 1), K classes and B bins:

    classes  [column][G][L][K]     right, wrong, wrongly predicted; rows; each term's sum
    pairs    [G][L][K][K]          wrong rows by (true, predicted); sparse if too large
    bins     [3][G][L][K or 1][B]  misses, hits, and the sum of confidences
    subsets  [2][G]                wholly right multilabel rows, and all rows
    levels   [G][L][2**15][2][2]   16-bit scores by magnitude, sign and label
    grid     [G][columns][cells][2]  scores on a fixed grid, by label
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .._backend import HOST, Array, Backend, lazy
from .._inputs import Fault
from .job import Job

FIRST_FAULT, FAULT_BATCH, FAULT_BATCH_START, SAW_MINUS_ONE, SAW_ZERO = range(5)
HEADER = 8
NO_FAULT = 1 << 53
"""The header holds this minus a number, so that 0 means none and the largest is the first."""

MOST_DENSE_PAIRS = 1 << 24
MOST_CELLS = 1 << 29
MOST_PENDING_PAIRS = 1 << 22
GROUP_AXIS = {"classes": 1, "pairs": 0, "bins": 1, "subsets": 1, "levels": 0, "grid": 0}


@dataclass(frozen=True, eq=False)
class Layout:
    job: Job
    n_groups: int
    n_labels: int
    n_classes: int
    weighted: bool
    columns: tuple[str, ...]
    tables: Mapping[str, tuple[int, tuple[int, ...]]]
    """The offset and shape of each table that exists."""
    size: int

    def at(self, name: str) -> int:
        return self.tables[name][0] if name in self.tables else 0

    def cells(self, name: str) -> int:
        return math.prod(self.tables[name][1]) if name in self.tables else 0

    @property
    def sparse_pairs(self) -> bool:
        return self.job.pairs and "pairs" not in self.tables


@lru_cache(1024)
def lay_out(job: Job, n_groups: int, n_labels: int, n_classes: int, weighted: bool, sparse: bool = False) -> Layout:
    counts = ("right", "wrong", "false") if job.decides else ("right",)
    columns = (*counts, *["rows"] * weighted, *job.sums) if job.tallied else ()
    slots, pairs = (n_groups, n_labels), n_groups * n_labels * n_classes**2
    shapes = {
        "classes": job.tallied and (len(columns), *slots, n_classes),
        "pairs": job.pairs and not sparse and pairs <= MOST_DENSE_PAIRS and (*slots, n_classes, n_classes),
        "bins": job.bins > 0 and (3, *slots, n_classes if job.bins_by_class else 1, job.bins),
        "subsets": job.subsets and (2, n_groups),
        "levels": job.levels and (*slots, 1 << 15, 2, 2),
        "grid": job.grid[0] > 0 and (n_groups, *job.grid, 2),
    }
    tables, size = {}, HEADER
    for name, shape in shapes.items():
        if isinstance(shape, tuple):
            tables[name] = size, shape
            size += math.prod(shape)
    if size > MOST_CELLS or (job.pairs and pairs > 2**53):
        raise ValueError(
            f"{n_groups:,} groups of {n_labels * n_classes:,} classes need {size * 8 / 2**30:.1f} GiB of totals, "
            f"and the limit is {MOST_CELLS * 8 // 2**30}; use fewer groups in by=, or fewer bins or metrics"
        )
    return Layout(job, n_groups, n_labels, n_classes, weighted, columns, tables, size)


class SparsePairs(NamedTuple):
    """Cells of a pairs table, by flat index; an index may repeat."""

    keys: Array
    weights: Array


@dataclass(frozen=True, eq=False)
class Sums:
    """The tables as arrays. The group axis may stand for bootstrap replicates."""

    backend: Backend
    columns: tuple[str, ...]
    tables: dict[str, Array]
    sparse: SparsePairs | None = None
    factor: Array | None = None
    """What a prior has multiplied each true class by; the pairs are left as they were."""

    def _map(self, table: Callable[[Array, int], Array], sparse: Callable[[SparsePairs], SparsePairs]) -> "Sums":
        tables = {name: table(array, GROUP_AXIS[name]) for name, array in self.tables.items()}
        return replace(self, tables=tables, sparse=self.sparse and sparse(self.sparse))

    @property
    def _group_cells(self) -> int:
        *_, labels, classes = self.tables["classes"].shape
        return int(labels * classes * classes)

    def pooled(self) -> "Sums":
        """All groups as one."""
        return self._map(
            lambda a, axis: self.backend.xp.sum(a, axis=axis, keepdims=True),
            lambda p: p._replace(keys=p.keys % self._group_cells),
        )

    def group(self, index: int) -> "Sums":
        def sparse(p: SparsePairs) -> SparsePairs:
            own = p.keys // self._group_cells == index
            return SparsePairs(p.keys[own] % self._group_cells, p.weights[own])

        return self._map(lambda a, axis: a[(*[slice(None)] * axis, slice(index, index + 1), ...)], sparse)

    @lazy
    def on_host(self) -> "Sums":
        get = self.backend.get
        return replace(self._map(lambda a, _: get(a), lambda p: SparsePairs(*map(get, p))), backend=HOST)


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
        self._pairs: list[SparsePairs] = []  # on the host
        self._pending: list[tuple[Array, Array | None]] = []
        self._pending_rows = 0

    def add_pairs(self, keys: Array, weights: Array | None) -> None:
        """Take each row's "pair" term. They stay on the device until there are many."""
        self._pending.append((keys, weights))
        self._pending_rows += keys.shape[0]
        if self._pending_rows > MOST_PENDING_PAIRS:
            self._coalesce()

    def _sparse_pairs(self) -> SparsePairs:
        for keys, weights in self._pending:
            wrong = np.flatnonzero(keys := HOST.get(keys))
            weights = np.ones(wrong.size) if weights is None else HOST.get(weights)[wrong]
            self._pairs.append(SparsePairs(keys[wrong].astype(np.int64), weights))
        self._pending = []
        return SparsePairs(*map(np.concatenate, zip((np.zeros(0, np.int64), np.zeros(0)), *self._pairs, strict=True)))

    def _coalesce(self) -> SparsePairs:
        found = self._sparse_pairs()
        keys, at = np.unique(found.keys, return_inverse=True)
        self._pairs, self._pending_rows = [SparsePairs(keys, HOST.bincount(at, found.weights, keys.size))], 0
        return self._pairs[0]

    def read(self, on_host: bool, snapshot: bool = False) -> tuple[Array, Sums]:
        """The header and the tables."""
        layout, backend, data = self.layout, self.backend, self.data
        if snapshot:
            data = backend.xp.asarray(data, copy=True)
        if on_host:
            backend, data = HOST, backend.get(data)
        reshape = backend.xp.reshape
        tables = {name: reshape(data[at : at + math.prod(shape)], shape) for name, (at, shape) in layout.tables.items()}
        sparse = SparsePairs(*map(backend.put, self._sparse_pairs())) if layout.sparse_pairs else None
        return data[:HEADER], Sums(backend, layout.columns, tables, sparse)

    def add_row_counts(self) -> None:
        """Prepare for weighted rows, after unweighted ones."""
        old, xp = self.layout, self.backend.xp
        self.layout = lay_out(old.job, old.n_groups, old.n_labels, old.n_classes, True, old.sparse_pairs)
        length = old.n_groups * old.n_labels * old.n_classes
        rows, split = self.data[HEADER : HEADER + length], HEADER + self.layout.columns.index("rows") * length
        if old.job.decides:
            rows = rows + self.data[HEADER + length : HEADER + 2 * length]
        self.data = xp.concat([self.data[:split], rows, self.data[split:]])

    def export(self) -> dict[str, Array]:
        """Host arrays by name, with the group axis first. Saved files hold these, whatever the layout."""
        tables = self.read(on_host=True, snapshot=True)[1].tables
        arrays = {name: np.moveaxis(array, GROUP_AXIS[name], 0) for name, array in tables.items()}
        classes = arrays.pop("classes")
        arrays |= {f"class_{name}": classes[:, i] for i, name in enumerate(self.layout.columns)}
        if self.layout.sparse_pairs:
            arrays["pair_keys"], arrays["pair_weights"] = self._coalesce()
        elif "pairs" in arrays:
            pairs = arrays.pop("pairs").reshape(-1)
            arrays["pair_keys"], arrays["pair_weights"] = np.flatnonzero(pairs), pairs[pairs != 0]
        return arrays

    def absorb(self, arrays: Mapping[str, Array], groups: Array) -> None:
        """Add what `export` gave, with its group i as our ``groups[i]``."""
        layout, addend = self.layout, Totals(self.layout, HOST)
        tables, n = addend.read(on_host=True)[1].tables, len(groups)
        rows = arrays["class_right"] + arrays.get("class_wrong", 0.0)
        for i, name in enumerate(layout.columns):
            tables["classes"][i, groups] = (
                arrays.get("class_rows", rows)[:n] if name == "rows" else arrays[f"class_{name}"][:n]
            )
        for name in tables.keys() - {"classes", "pairs"}:
            np.moveaxis(tables[name], GROUP_AXIS[name], 0)[groups] = arrays[name][:n]
        if layout.job.pairs:
            group, cell = np.divmod(arrays["pair_keys"], stride := layout.n_labels * layout.n_classes**2)
            pairs = SparsePairs(groups[group] * stride + cell, arrays["pair_weights"])
            if layout.sparse_pairs:
                self._pairs.append(pairs)
                self._coalesce()
            else:
                tables["pairs"].reshape(-1)[pairs.keys] = pairs.weights
        self.data += self.backend.put(addend.data)
