"""Several binary problems over the same rows: one class against the rest, or multilabel labels."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._backend import HOST, Array, Backend, is_float, lazy, sizes, threads
from .._inputs import Batch, Form, Piece, Problem, pieces
from .._scan.device import describe, device_pieces
from .._scan.job import sum_tolerance
from .._scan.rows import shifted, widen
from .ranked import Scored


def rest_of(xp: Any, top: Array, second: Array, total: Array) -> Array:
    """The log of the sum of exp(score - top) but for the top one, from that sum relative to the second score."""
    return second - top + xp.log(xp.maximum(total, 1.0))


def _rests(xp: Any, scores: Array) -> tuple[Array, Array]:
    """The definition of what kernels/softmax.cu finds."""
    ordered = xp.sort(scores, axis=1)  # so that the order of columns is lost
    terms = xp.exp(ordered[:, :-1] - xp.where(ordered[:, -2:-1] > -np.inf, ordered[:, -2:-1], 0.0))
    return ordered[:, -1], rest_of(xp, ordered[:, -1], ordered[:, -2], xp.sum(terms, axis=1))


def norms_of(xp: Any, top: Array, rest: Array) -> list[Array]:
    log_total = xp.log1p(xp.exp(rest))
    return [top, -xp.where(rest < 0, rest, log_total), log_total]


def softmax_keys(xp: Any, scores: Array, top: Array, peak: Array, log_total: Array) -> list[Array]:
    """Numbers that order as the softmax does but never saturate: log p, or the log odds where p > 1/2."""
    return [xp.where(scores == top, peak, (scores - top) - log_total)]


@dataclass(eq=False)
class Matrix:
    """`mark`, `mass` and `group` are flat native arrays, by row for classes and by cell for labels."""

    problem: Problem
    batch: Batch
    mark: Array
    mass: Array | None
    group: Array | None
    truth: Array | None
    """Each row's true-class score."""

    @classmethod
    def of(cls, problem: Problem, backend: Backend, columns: dict[str, Array], batch: Batch | None) -> "Matrix":
        """From the terms of a scan. The scores are among them, unless `batch` has them."""
        own = columns.get("matrix")
        if problem.form == Form.BINARY:
            own, problem = columns["score"].reshape(-1, problem.n_labels), replace(problem, shift=None)
        if own is not None:
            labels = backend.native.broadcast_to(backend.native.zeros((), dtype=np.int8), own.shape[:1])
            batch = Batch(backend, backend.origin, own, labels, (), labels, own, native=True)
        assert batch is not None
        batch = replace(batch, weights=None, groups=None)
        return cls(problem, batch, columns["mark"], columns.get("mass"), columns.get("group"), columns.get("truth"))

    @property
    def backend(self) -> Backend:
        return self.batch.backend

    @property
    def cells(self) -> bool:
        return self.problem.form == Form.BINARY

    @property
    def n_columns(self) -> int:
        return int(self.batch.scores.shape[-1])

    @property
    def n_rows(self) -> int:
        return int(self.batch.labels.size)

    @property
    def compiles(self) -> bool:
        return self.backend.compiles(self.batch.scores.size)

    def weighing(self, mass: Array | None) -> "Matrix":
        """The same scores under other weights."""
        other = replace(self, mass=mass)
        other.__dict__.update(
            norms=self.norms, _true_keys=None if self.cells else self._true_keys
        )  # before any threads
        return other

    def pieces(self, most_scores: int | None = None) -> Iterator[Piece]:
        """Native pieces with any prior shift applied; on the host they hold floats."""
        problem, dtype = self.problem, self.batch.scores.dtype
        if self.backend.has_kernels:
            yield from device_pieces(problem, self.batch, most_scores and max(1, most_scores // self.n_columns))
            return
        in_place = problem.shift is None and is_float(dtype)
        most_scores = most_scores or sizes.CPU.temporary_scores * (8 if in_place and self.compiles else 1)
        for piece in pieces(self.batch, max(1, min(most_scores // self.n_columns, 1 << 18))):
            scores = piece.scores if in_place else widen(HOST, piece.scores)
            if problem.shift is not None:
                with np.errstate(all="ignore"):
                    scores = shifted(np, scores, problem, problem.shift, sum_tolerance(dtype, problem.columns))
            yield piece._replace(scores=scores)

    def positions(self, piece: Piece) -> Array:
        """An index for a piece's rows in the flat arrays."""
        if piece.labels.shape[0] == 1 and piece.steps[1] == 1:
            return slice(piece.start, piece.start + piece.labels.size)
        return self.backend.native.asarray(piece.positions())

    def _fill_norms(self, norms: Array, unit: float, piece: Piece) -> None:
        backend, rows = self.backend, self.positions(piece)
        if self.compiles:
            from .softmax_loop import fill_norms

            found = norms[:, rows] if isinstance(rows, slice) else np.empty((3, rows.size))
            fill_norms(piece.scores, unit, found)
        else:
            with np.errstate(all="ignore"):
                block = backend.put(widen(HOST, piece.scores).reshape(-1, self.n_columns))
                found = norms_of(np, *map(backend.get, _rests(backend.xp, block)))
        norms[:, rows] = found  # NumPy skips a copy onto itself

    @lazy
    def norms(self) -> Array | None:
        """For logits, each row's top score, its key, and the log of the sum of exp(score - top)."""
        if self.cells or self.problem.kind != "logits":
            return None
        backend, unit = self.backend, 2.0 ** (62 - self.n_columns.bit_length())
        if not backend.has_kernels:
            norms = np.empty((3, self.n_rows))
            list(threads.imap(partial(self._fill_norms, norms, unit), self.pieces(2 * sizes.CPU.temporary_scores)))
            return norms
        tops, rests = backend.native.empty((2, self.n_rows))
        for piece in self.pieces():
            stored, fields = describe(backend, piece)
            team = 32 if stored.adjacent and stored.columns > 32 else 1
            kernel = backend.kernel("softmax.cu", "rest", (*stored.macros("logits"), ("TEAM", team)))
            kernel.over(team * fields["rows"], fields | {"tops": tops, "rests": rests, "unit": unit})
        with np.errstate(all="ignore"):
            return backend.native.stack(norms_of(backend.native, tops, rests))

    def keys(self, scores: Array, rows: Any) -> Array:
        """What float64 scores of these rows are ranked by."""
        with np.errstate(all="ignore"):
            return scores if self.norms is None else softmax_keys(self.backend.native, scores, *self.norms[:, rows])[0]

    def _row_keys(self, scores: Array) -> Array:
        """`keys` for one score of every row."""
        return scores if self.norms is None else self.backend.mapped(softmax_keys, scores, *self.norms)

    @lazy
    def _true_keys(self) -> Array:
        return self._row_keys(self.truth)

    def labels(self, columns: range) -> list[Scored]:
        """Some of the binary problems of multilabel input, transposed a block of rows at a time."""
        xp, step = self.backend.native, self.n_rows if len(columns) == 1 else 2048

        def transposed(flat: Array) -> Array:
            own, table = xp.empty((len(columns), self.n_rows), dtype=flat.dtype), flat.reshape(self.n_rows, -1)
            for start in range(0, self.n_rows, step):
                own[:, start : start + step] = table[start : start + step, columns.start : columns.stop].T
            return own

        arrays = [transposed(flat) for flat in (self.batch.scores, self.mark, self.mass) if flat is not None]
        return [Scored(*column) for column in zip(*arrays, strict=True)]

    def column(self, index: int) -> Scored:
        """One of the binary problems."""
        backend, xp = self.backend, self.backend.native
        if self.cells:
            return self.labels(range(index, index + 1))[0]
        if self.problem.shift is None:
            scores = widen(backend, xp.asarray(self.batch.scores[..., index]).reshape(-1))
        else:
            scores = xp.empty(self.n_rows)
            for piece in self.pieces():
                scores[self.positions(piece)] = piece.scores[..., index].reshape(-1)
        mark = (self.mark != 0).astype(np.int8) + (self.mark == index + 1)
        return Scored(xp.ascontiguousarray(self._row_keys(scores)), mark, self.mass)

    def positives(self, columns: range) -> tuple[Array, Array, Array]:
        """In these columns: each positive's place in the flat arrays, its column among them, and its key."""
        xp = self.backend.native
        if not self.cells:
            (rows,) = xp.nonzero((self.mark > columns.start) & (self.mark <= columns.stop))
            return rows, self.mark[rows].astype(np.int32) - (columns.start + 1), self._true_keys[rows]
        (found,) = xp.nonzero((self.mark.reshape(self.n_rows, -1)[:, columns.start : columns.stop] == 2).reshape(-1))
        own = found % len(columns)
        cells = found // len(columns) * self.n_columns + own + columns.start
        return cells, own, self.backend.float64(self.batch.scores.reshape(-1)[cells])
