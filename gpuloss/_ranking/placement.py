"""Placement: for each class, how many negatives fall on and between its sorted positives.

Only the positives are sorted. A slot is one (group, column). The table lists each slot's
distinct positive keys in ascending order, and then a NaN that no key passes. A guide cuts
a slot's range into equal buckets and points to the first key of each, so that most
searches end after one comparison. Entry i has two cells: the gap below it, and itself.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .._backend import HOST, Array, Backend, lazy, sizes, threads
from .._backend.sources import THREADS, c_type
from .._scan.device import describe
from .._scan.rows import widen
from .matrix import Matrix

TILE_POSITIVES = 1 << 13
"""On the CPU, a task takes columns whose tables stay in cache..."""
TILE_COLUMNS = 16
"""...but at least a cache line of each row, if the rows are longer than that."""


class Placed(NamedTuple):
    """One entry for each distinct positive score, as `Points` would give them."""

    slot: Array
    gain: Array
    """The positives at this score."""
    tied: Array
    """The negatives at it."""
    tp: Array
    fp: Array
    positives: Array
    negatives: Array
    """Both by slot."""


class Table:
    def __init__(
        self, backend: Backend, slots: Array, keys: Array, mass: Array | None, n_slots: int, by_bits: bool
    ) -> None:
        xp = backend.native
        self.backend, self.n_slots, self.by_bits, self.weighted = backend, n_slots, by_bits, mass is not None
        backend.room(32 * keys.size)  # frees what other libraries only cache
        slots, keys, mass = backend.sort_segments(slots, keys, mass, n_slots)
        new = xp.ones(keys.size, dtype=bool)
        new[1:] = (keys[1:] != keys[:-1]) | (slots[1:] != slots[:-1])
        index = xp.cumsum(new.astype(np.int64)) + (slots - 1)
        self.size = n_slots + (int(index[-1] - slots[-1]) + 1 if keys.size else 0)
        self.keys = xp.full(self.size, np.nan)
        self.keys[index] = keys
        self.gain = backend.bincount(index, mass, self.size)
        closes = xp.isnan(self.keys)
        (self.ends,) = xp.nonzero(closes)
        self.starts = xp.concat([xp.zeros(1, dtype=self.ends.dtype), self.ends[:-1] + 1])
        self.slot = xp.cumsum(closes.astype(np.int64)) - closes
        self.positives = backend.segment_totals(self.gain, self.slot, self.starts)

    @lazy
    def search(self) -> tuple[Array, Array, Array]:
        """The keys, the guide, and each slot's frame, as kernels/place.cu reads them."""
        xp, slot = self.backend.native, self.slot
        buckets = 4 if self.size < 8192 * self.n_slots else 2  # for each key; a long guide would leave the cache
        position = xp.abs(self.keys).view(np.int64).astype(np.float64) if self.by_bits else self.keys
        low, last = position[self.starts], buckets * (self.ends + 1 - self.starts) - 1
        with np.errstate(all="ignore"):
            scale = last / (position[self.ends - 1] - low)
            scale = xp.where((scale > 0) & (scale < np.inf), scale, 0.0)
            offset = xp.fmax((position - low[slot]) * scale[slot], 0.0)
            offset[self.ends] = np.inf
        bucket = xp.minimum(offset, last[slot]).astype(np.int64) + (buckets * self.starts)[slot]
        guide = xp.cumsum(
            self.backend.bincount(bucket + 1, None, buckets * self.size + 1).astype(np.uint32), dtype=np.uint32
        )
        return self.keys, guide, xp.stack([low, scale, buckets * self.starts, last], axis=1)

    def above(self, values: Array, totals: Array) -> Array:
        """For each entry, the sum of `values` over the later entries of its slot."""
        xp = self.backend.native
        if self.weighted:  # a heavy slot must not swamp the digits of a light one
            unit = (2.0 ** xp.ceil(xp.log2(xp.where(totals > 0, totals, 1.0))))[self.slot]
        running = xp.cumsum(values / unit if self.weighted else values)
        later = running[self.ends][self.slot] - running
        return later * unit if self.weighted else later

    def placed(self, counts: Array) -> Placed:
        tied, both = counts[1::2], counts[0::2] + counts[1::2]
        negatives = self.backend.segment_totals(both, self.slot, self.starts)
        tp, fp = self.above(self.gain, self.positives) + self.gain, self.above(both, negatives) + tied
        return Placed(self.slot, self.gain, tied, tp, fp, self.positives, negatives)

    def losses(self) -> Array:
        """By cell, the weight of the positives that a negative there outranks; ties count half."""
        below = self.positives[self.slot] - self.above(self.gain, self.positives) - self.gain
        return self.backend.native.stack([below, below + self.gain / 2], axis=1)


class Placement:
    """Some columns of a matrix. With `micro`, they are all one problem."""

    def __init__(self, matrix: Matrix, columns: range, n_groups: int, micro: bool) -> None:
        self.matrix, self.columns, self.backend = matrix, columns, matrix.backend
        self.group = matrix.group if n_groups > 1 else None
        self.slots_in_group, self.column_slots = (1, 0) if micro else (len(columns), 1)
        self._slots = {"first_column": columns.start, "n_columns": len(columns)}
        self._slots |= {"slots_in_group": self.slots_in_group, "column_slots": self.column_slots}
        at, own, keys = matrix.positives(columns)
        slots = own * self.column_slots + (0 if self.group is None else self.group[at] * self.slots_in_group)
        mass = None if matrix.mass is None else matrix.mass[at]
        by_bits = matrix.problem.kind == "probabilities"  # they spread over orders of magnitude
        self.table = Table(self.backend, slots, keys, mass, n_groups * self.slots_in_group, by_bits)

    def _launch(self, **outputs: Array) -> None:
        matrix, backend, table = self.matrix, self.backend, self.table
        given: dict[str, Any] = dict(zip(("keys", "guide", "frames"), table.search, strict=True)) | outputs
        given |= {"marks": matrix.mark, "masses": matrix.mass, "members": self.group, "norms": matrix.norms}
        given |= self._slots | {"n_rows": matrix.n_rows}
        settings = {"CELLS": matrix.cells, "MARK": c_type(matrix.mark.dtype), "HAS_MASS": matrix.mass is not None}
        settings |= {"HAS_GROUP": self.group is not None, "SOFTMAX": matrix.norms is not None}
        settings |= {"BY_BITS": table.by_bits, "COUNTS": "counts" in outputs}
        for piece in matrix.pieces():
            stored, fields = describe(backend, piece)
            kernel = backend.kernel("place.cu", "place", (*stored.macros(None), *settings.items()))
            spans = -(-len(self.columns) // 8)
            runs = max(1, min(-(-2 * fields["rows"] // THREADS), 8 * kernel.resident // spans))
            kernel.over(THREADS * spans * runs, fields | given | {"runs": runs})

    def _loop(self, counts: Array) -> None:
        from .._scan import traverse
        from . import place_loop

        matrix, table, norms = self.matrix, self.table, self.matrix.norms
        copies = np.zeros((counts.size, 4 if table.size < 512 * table.n_slots else 1))
        sides = {"mark": matrix.mark, "mass": matrix.mass, "group": self.group}
        sides = {name: a.reshape(matrix.n_rows, -1) for name, a in sides.items() if a is not None}
        types = tuple([(name, a.dtype) for name, a in sides.items()])
        sides |= {f"norm {j}": norm for j, norm in enumerate(() if norms is None else norms)}
        tables = dict(zip(("keys", "guide", "frames"), table.search, strict=True)) | {"counts": copies}
        for piece in matrix.pieces():
            fields, rows = self._slots | {"copies": copies.shape[1], "entries": table.size}, matrix.positions(piece)
            arrays = tables | {name: np.ascontiguousarray(a[rows]) for name, a in sides.items()}
            traverse.describe(piece.scores, fields)
            variant = place_loop.Variant(piece.scores.dtype, types, matrix.cells, norms is not None, table.by_bits)
            place_loop.compiled(variant)(fields | {name: a.ctypes.data for name, a in arrays.items()})
        counts[0::2], counts[1::2] = np.split(sum(copies.T), 2)  # the loop keeps the rare ties apart, out of the cache

    def _definition(self, counts: Array) -> None:
        """Search for (slot, rank among all keys), which is one integer."""
        matrix, backend, table, xp = self.matrix, self.backend, self.table, self.backend.xp
        own, (known, keys) = np.arange(len(self.columns)), map(backend.put, (np.unique(table.keys), table.keys))
        stride = known.shape[0]
        entries = backend.put(table.slot) * stride + xp.searchsorted(known, keys)
        for piece in matrix.pieces():
            rows = piece.positions()[:, None]
            scores = widen(HOST, piece.scores[..., self.columns.start : self.columns.stop]).reshape(len(rows), -1)
            side = rows * matrix.n_columns + own + self.columns.start if matrix.cells else rows
            mark = matrix.mark[side]
            negative = (mark != 0) & (mark != (2 if matrix.cells else own + self.columns.start + 1))
            slot = own * self.column_slots + (0 if self.group is None else self.group[side] * self.slots_in_group)
            weight = negative * (1.0 if matrix.mass is None else matrix.mass[side])
            key, slot, weight = (
                backend.put(a.reshape(-1)) for a in np.broadcast_arrays(matrix.keys(scores, rows), slot, weight)
            )
            index = xp.searchsorted(entries, slot * stride + xp.searchsorted(known, key))
            cell = 2 * index + xp.astype(xp.take(keys, index) == key, index.dtype)
            counts += backend.get(backend.segment_sum(cell, weight, counts.size))

    def placed(self) -> Placed:
        counts = self.backend.native.zeros(2 * self.table.size)
        if self.backend.has_kernels:
            self._launch(counts=counts)
        else:
            (self._loop if self.matrix.compiles else self._definition)(counts)
        return self.table.placed(counts)

    def outranked(self) -> tuple[Array, Array]:
        """On the GPU, for classes without groups: each slot's negatives, and its pairs in the wrong order.

        That is all the AUC needs, and it takes no atomic for each score.
        """
        xp, positives = self.backend.native, self.table.positives
        self._launch(losses=self.table.losses(), sums=(wrong := self.backend.zeros(self.table.n_slots)))
        if not self.column_slots:
            return positives * (len(self.columns) - 1), wrong
        padded = xp.concat([xp.zeros(1), positives, xp.zeros(1)])  # the other classes, summed without cancellation
        return xp.cumsum(padded)[:-2] + xp.cumsum(padded[::-1])[-3::-1], wrong


def column_tiles(matrix: Matrix, micro: bool) -> list[range]:
    """The columns, as tasks."""
    k = matrix.n_columns
    if micro or not matrix.compiles or matrix.batch.scores.size < sizes.CPU.shared_from // 8:
        return [range(k)]
    fitting = TILE_POSITIVES * (8 if matrix.cells else k) // max(matrix.n_rows, 1)
    width = max(TILE_COLUMNS, fitting) if fitting or k > TILE_COLUMNS else 1
    rounds = -(-k // (width * threads.count()))
    tasks = min(k, rounds * threads.count())
    unit = TILE_COLUMNS if k >= tasks * TILE_COLUMNS // 2 else 1  # whole vectors of columns
    bounds = sorted({min(k, -(-k * i // (tasks * unit)) * unit) for i in range(tasks + 1)})
    return [range(*pair) for pair in pairwise(bounds)]
