"""Mergeable totals: what remains of the rows after a pass.

One float64 array holds a header and the tables, so that a kernel's results are cleared
and fetched in one piece. Counts in it are exact up to 2**53. With G groups, L multilabel
labels (else 1), K classes and B bins:

    classes  [column][G][L][K]     right, wrong, wrongly predicted; rows; each term's sum
    groups   [column][G][1][1]     the same, if groups need no class axis; then G is 1 in `classes`
    pairs    [G][L][K][K]          wrong rows by (true, predicted); sparse if too large
    bins     [3][G][L][K or 1][B]  misses, hits, and the sum of confidences; with `bins_of_top`, twice
    subsets  [2][G]                wholly right multilabel rows, and all rows; top1 and so on alike
    levels   [G][L][2**15][2][2]   16-bit scores by magnitude, sign and label
    grid     [G][columns][cells][2]  scores on a fixed grid, by label
"""

import copy
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._backend import HOST, Array, Backend, lazy
from .._inputs import Fault
from .job import Job

FIRST_FAULT, FAULT_BATCH, FAULT_BATCH_START, SAW_MINUS_ONE, SAW_ZERO, FIRST_INFINITE = range(6)
HEADER = 8
NO_FAULT = 1 << 53
"""The header holds this minus a number, so that 0 means none and the largest is the first."""

MOST_DENSE_PAIRS = 1 << 24
MOST_CELLS = 1 << 29
MOST_PENDING_PAIRS = 1 << 22

Addend = tuple[int, int, Array | None, Array | None]
"""An offset and a size, then keys below that size and their values. No keys stand for all, and no values for ones."""


def _group_axis(table: str) -> int:
    return 0 if table in ("pairs", "levels", "grid") else 1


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
    sparse_pairs: bool
    """Whether the pairs are listed, and not in a table."""

    def at(self, name: str) -> int:
        return self.tables[name][0] if name in self.tables else 0

    def cells(self, name: str) -> int:
        return math.prod(self.tables[name][1]) if name in self.tables else 0

    def around_groups(self, name: str) -> tuple[int, int]:
        """The cells of a table's axes before that of the groups, and of those after it."""
        shape, axis = self.tables[name][1], _group_axis(name)
        return math.prod(shape[:axis]), math.prod(shape[axis + 1 :])


@lru_cache(1024)
def lay_out(job: Job, n_groups: int, n_labels: int, n_classes: int, weighted: bool, sparse: bool = False) -> Layout:
    counts: tuple[str, ...] = ("right", "wrong", "false") if job.decides else ("right",)
    if weighted:
        counts += ("rows",)
    columns = (*counts, *job.sums) if job.tallied else ()
    slots, pairs = (n_groups, n_labels), n_groups * n_labels * n_classes**2
    shapes = {
        "classes": job.tallied and (len(columns), n_groups if job.groups_by_class else 1, n_labels, n_classes),
        "groups": not job.groups_by_class and (len(columns), n_groups, 1, 1),
        "pairs": job.pairs and not sparse and pairs <= MOST_DENSE_PAIRS and (*slots, n_classes, n_classes),
        "bins": job.bins > 0 and (6 if job.bins_of_top else 3, *slots, n_classes if job.bins_by_class else 1, job.bins),
        **dict.fromkeys(job.whole_rows, (2, n_groups)),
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
    return Layout(
        job, n_groups, n_labels, n_classes, weighted, columns, tables, size, job.pairs and "pairs" not in tables
    )


class SparsePairs(NamedTuple):
    """Cells of a pairs table, by flat index; an index may repeat."""

    keys: Array
    weights: Array


@dataclass(eq=False)
class Sums:
    """The tables as arrays. The group axis may stand for bootstrap replicates."""

    backend: Backend
    columns: tuple[str, ...]
    tables: dict[str, Array]
    sparse: SparsePairs | None = None
    factor: Array | None = None
    """What a prior has multiplied each true class by; the pairs are left as they were."""

    def _map(self, table: Callable[[Array, int], Array], sparse: Callable[[SparsePairs], SparsePairs]) -> "Sums":
        tables = {name: table(array, _group_axis(name)) for name, array in self.tables.items()}
        return Sums(self.backend, self.columns, tables, self.sparse and sparse(self.sparse), self.factor)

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

    def pooled_over(self, places: Array) -> "Sums":
        """Only these groups, as one."""
        xp, at = self.backend.xp, self.backend.put(places)

        def sparse(p: SparsePairs) -> SparsePairs:
            own = self.backend.put(np.isin(self.backend.get(p.keys) // self._group_cells, places))
            return SparsePairs(p.keys[own], p.weights[own])

        return self._map(lambda a, axis: a if a.shape[axis] == 1 else xp.take(a, at, axis=axis), sparse).pooled()

    def by_group(self) -> "Sums":
        """With a row of `classes` for each group, even if that leaves no class axis."""
        return (
            replace(self, tables=self.tables | {"classes": self.tables["groups"]}) if "groups" in self.tables else self
        )

    def group(self, index: int) -> "Sums":
        def sparse(p: SparsePairs) -> SparsePairs:
            own = p.keys // self._group_cells == index
            return SparsePairs(p.keys[own] % self._group_cells, p.weights[own])

        return self._map(lambda a, axis: a[(*[slice(None)] * axis, slice(index, index + 1), ...)], sparse)

    @property
    def on_host(self) -> "Sums":
        return self if self.backend is HOST else self._fetched

    @lazy
    def _fetched(self) -> "Sums":
        get = self.backend.get
        return replace(self._map(lambda a, _: get(a), lambda p: SparsePairs(*map(get, p))), backend=HOST)


def first_fault(header: Array) -> tuple[Fault, int, int] | None:
    """The fault, the batch and the position of the first refused row."""
    if not header[FIRST_FAULT]:
        return None
    code, batch, start = (NO_FAULT - int(value) for value in header[:3])
    return Fault(code % 16), batch, code // 16 - start


def first_infinite(header: Array) -> int | None:
    """The position, among all rows so far, of the first with an infinite log loss."""
    return NO_FAULT - int(header[FIRST_INFINITE]) if header[FIRST_INFINITE] else None


class Totals:
    """The running totals of one job, on the backend's device."""

    def __init__(self, layout: Layout, backend: Backend, streaming: bool = False) -> None:
        self.layout, self.backend, self.streaming = layout, backend, streaming
        self.data = backend.zeros(layout.size)
        self.batches = self.cells = 0
        self.torn = False
        """Set by whatever begins to change them, and cleared by their owner once all of a batch is in."""
        self.latest: Any = None
        """The pass, the rules and the addresses that added the last batch."""
        self._pairs: list[SparsePairs] = []  # on the host
        self._pending: list[tuple[Array, Array | None]] = []
        self._pending_rows = 0

    @property
    def nbytes(self) -> int:
        return 8 * self.layout.size + 16 * (self._pending_rows + sum([pairs.keys.size for pairs in self._pairs]))

    def copy(self) -> "Totals":
        other = copy.copy(self)
        other.data = self.backend.xp.asarray(self.data, copy=True)
        other._pairs, other._pending = list(self._pairs), list(self._pending)
        return other

    def count(self, cells: int, batches: int = 1) -> None:
        self.batches, self.cells = self.batches + batches, self.cells + cells

    @np.errstate(all="ignore")
    def add(self, addends: Iterable[Addend], infinite: int | None = None) -> None:
        """Also note the position in their batch of a row with an infinite log loss."""
        self.torn, data = True, self.data
        for offset, size, keys, values in addends:
            if keys is None:
                data[offset : offset + size] += values
            else:
                self.backend.add_at(data, offset, keys, values)
        if infinite is not None:
            data[FIRST_INFINITE] = max(float(data[FIRST_INFINITE]), float(NO_FAULT - self.cells - infinite))

    def add_pairs(self, keys: Array, weights: Array | None) -> None:
        """Take each row's "pair" term. They stay on the device until there are many."""
        self._pending.append((keys, weights))
        self._pending_rows += keys.shape[0]
        if self._pending_rows > MOST_PENDING_PAIRS:
            self.coalesce()

    def _sparse_pairs(self) -> SparsePairs:
        for keys, weights in self._pending:
            wrong = np.flatnonzero(keys := HOST.get(keys))
            weights = np.ones(wrong.size) if weights is None else HOST.get(weights)[wrong].astype(np.float64)
            self._pairs.append(SparsePairs(keys[wrong].astype(np.int64), weights))
        self._pending, self._pending_rows = [], 0
        return SparsePairs(*map(np.concatenate, zip((np.zeros(0, np.int64), np.zeros(0)), *self._pairs, strict=True)))

    def coalesce(self) -> SparsePairs:
        """Bring the sparse pairs to the host, each cell once."""
        found = self._sparse_pairs()
        keys, at = np.unique(found.keys, return_inverse=True)
        self._pairs = [SparsePairs(keys, HOST.bincount(at, found.weights, keys.size))]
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

    def export(self) -> dict[str, Array]:
        """Host arrays by name, with the group axis first. Saved files hold these, whatever the layout."""
        header, sums = self.read(on_host=True, snapshot=True)
        arrays = {name: np.moveaxis(array, _group_axis(name), 0) for name, array in sums.tables.items()}
        for table, prefix in (("classes", "class"), ("groups", "group")):
            if (columns := arrays.pop(table, None)) is not None:
                arrays |= {f"{prefix}_{name}": columns[:, i] for i, name in enumerate(self.layout.columns)}
        if self.layout.sparse_pairs:
            arrays["pair_keys"], arrays["pair_weights"] = self.coalesce()
        elif "pairs" in arrays:
            pairs = arrays.pop("pairs").reshape(-1)
            arrays["pair_keys"], arrays["pair_weights"] = np.flatnonzero(pairs), pairs[pairs != 0]
        if (position := first_infinite(header)) is not None:
            arrays["first_infinite"] = np.array([position])
        return arrays

    def _exported_table(self, name: str, arrays: Mapping[str, Array]) -> Array:
        """One of our tables from what `export` gave, with the group axis first."""
        if name not in ("classes", "groups"):
            return arrays[name]
        prefix = "group_" if name == "groups" and "group_right" in arrays else "class_"
        own = {column.removeprefix(prefix): array for column, array in arrays.items() if column.startswith(prefix)}
        own.setdefault("rows", own["right"] + own.get("wrong", 0.0))  # without weights, each row has counted 1
        table = np.stack([own[column] for column in self.layout.columns], axis=1)
        return table.sum(axis=-1, keepdims=True) if name == "groups" else table

    def absorb(self, arrays: Mapping[str, Array], groups: Array) -> None:
        """Add what `export` gave, with its group i as our ``groups[i]``. The time depends on their size, not ours."""
        layout, put, parts = self.layout, self.backend.put, []
        for name, (at, shape) in layout.tables.items():
            if name != "pairs":
                axis, table = _group_axis(name), self._exported_table(name, arrays)[: len(groups)]
                table = np.moveaxis(table, 0, axis)
                index = list(found := np.nonzero(table))
                index[axis] = groups[index[axis]] % shape[axis]  # all groups are one where there is no axis for them
                parts.append((at, 0, put(np.ravel_multi_index(index, shape)), put(table[found])))
        if layout.job.pairs:
            group, cell = np.divmod(arrays["pair_keys"], stride := layout.n_labels * layout.n_classes**2)
            pairs = SparsePairs(groups[group] * stride + cell, arrays["pair_weights"])
            if not layout.sparse_pairs:
                parts.append((layout.at("pairs"), 0, put(pairs.keys), put(pairs.weights)))
        self.add(parts, int(arrays["first_infinite"][0]) if "first_infinite" in arrays else None)
        if layout.sparse_pairs:
            self._pairs.append(pairs)
            if sum([later.keys.size for later in self._pairs[1:]]) > self._pairs[0].keys.size:
                self.coalesce()
