"""Run a job on the CPU: the definitions, block by block, on all threads."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .._backend import HOST, Array, is_float, lazy, progress, threads
from .._inputs import Batch, Fault, Form, Piece, pieces
from . import terms
from ._job import FUSED_COST_COLUMNS, Job, Rules, real_dtype, sum_tolerance
from .scan import Rows, Summary, shifted, summarize, widen
from .tally import Entries, entries
from .totals import SAW_MINUS_ONE, Totals

# A block's per-row arrays should stay in cache, yet outweigh the interpreter's share.
BLOCK_ROWS = 1 << 16
BINARY_BLOCK_ROWS = 1 << 19  # so little work a row that handing over the GIL matters more
LOOP_SCORES = 1 << 22
TEMPORARY_SCORES = 1 << 18
PRODUCT_SCORES = 1 << 21
SHARED_FROM = 1 << 20


class _Outcome(NamedTuple):
    size: int
    first: tuple[int, Fault] | None
    """The position and fault of the first bad row."""
    signs: list[bool]
    sums: list[tuple[int, Array]]
    scattered: list[Entries]


class Blocks:
    """One batch's pass."""

    def __init__(
        self, job: Job, emitted: dict[str, Array], rules: Rules, totals: Totals, batch: Batch, streaming: bool
    ) -> None:
        self.job, self.rules, self.totals, self.batch = job, rules, totals, batch
        self.emitted, self.streaming = emitted, streaming
        self.problem = problem = rules.problem
        self.backend = backend = totals.backend
        self.needs = terms.needs(job, problem.kind)
        self.tolerance = sum_tolerance(batch.scores.dtype, problem.columns)
        self.loops: Any = None
        if backend.uses_loops(batch.scores.size, streaming):
            from . import loops

            self.loops = loops
        self.product = problem.form == Form.MULTICLASS and "cheapest" in self.needs
        self.real = np.dtype(np.float64) if problem.shift is not None else real_dtype(batch.scores.dtype)
        self.regret = rules.regret(self.real) if self.product else None

    def _rows_in_block(self) -> int:
        """Blocks of equal size, and a multiple of four of them if they are then still worth a thread."""
        rows, most = self.batch.labels.size, self._most_rows()
        blocks = -(-rows // most)
        if self.batch.scores.size >= SHARED_FROM:
            blocks = -(-blocks // 4) * 4
        each = -(-rows // blocks) if rows else 1
        return -(-each // 128) * 128 if each > 2048 else each  # whole vectors

    def _most_rows(self) -> int:
        columns = self.problem.columns
        if self.problem.form != Form.MULTICLASS:
            return min(BINARY_BLOCK_ROWS, max(2 * BLOCK_ROWS, self.batch.labels.size // 16))
        if self.product and columns > FUSED_COST_COLUMNS:
            return max(1, PRODUCT_SCORES // columns)
        if not self.loops or self.problem.shift is not None or not is_float(self.batch.scores.dtype):
            return max(1, TEMPORARY_SCORES // columns)
        strided = self.batch.scores.strides[-1] != self.batch.scores.itemsize
        return min(BLOCK_ROWS, max(self.loops.TILE if strided else 1, LOOP_SCORES // columns))

    def _flat(self, array: Array) -> Array:
        """A piece's labels or weights, in a dtype that the standard knows."""
        array = array.reshape(-1)
        if array.dtype.kind == "b":
            array = array.astype(np.int8)
        elif is_float(array.dtype) and array.itemsize == 2:
            array = array.astype(np.float32)
        return self.backend.put(array)

    @lazy
    def _cycle(self) -> Array:
        labels = self.problem.n_labels
        return np.resize(np.arange(labels, dtype=np.int32), min(BINARY_BLOCK_ROWS, self.batch.labels.size) + labels)

    def _lanes(self, piece: Piece) -> Array:
        """The label of each multilabel cell."""
        if piece.labels.shape[0] == 1 and piece.steps[1] == 1:
            return self._cycle[piece.start % self.problem.n_labels :][: piece.labels.size]
        return (piece.positions() % self.problem.n_labels).astype(np.int32)

    def _summary(self, scores: Array, labels: Array) -> Summary:
        logits, backend = self.problem.kind == "logits", self.backend
        if not self.needs:
            own = backend.get(labels).reshape(*scores.shape[:2], 1)
            return Summary(backend.put(widen(HOST, np.take_along_axis(scores, own, 2).reshape(-1), self.real)))
        if self.loops:
            stored = scores if is_float(scores.dtype) else widen(HOST, scores, self.real)
            return self.loops.summarize(stored, labels, self.needs, self.problem.kind, self.regret)  # type: ignore[no-any-return]
        block = backend.put(widen(HOST, scores, self.real).reshape(-1, scores.shape[2]))
        return summarize(backend.xp, block, labels, self.needs, logits, self.regret)

    def _scan(self, piece: Piece) -> Rows:
        problem, backend, scores = self.problem, self.backend, piece.scores
        rows = Rows(backend.xp, self.rules, self._flat(piece.labels), self.batch.ignore, self.loops)
        if piece.weights is not None:
            rows.weigh(self._flat(piece.weights))
        if piece.groups is not None or problem.n_labels > 1:
            groups = None if piece.groups is None else self._flat(piece.groups)
            lanes = self._flat(self._lanes(piece)) if problem.n_labels > 1 else None
            rows.place(groups, self.totals.layout.n_groups, lanes)
        if problem.shift is not None:
            scores = shifted(np, widen(HOST, scores, self.real), problem, problem.shift, self.tolerance)
        if problem.form == Form.HARD:
            rows.predicted = rows.decode(self._flat(scores), Fault.PREDICTION)
        elif problem.form == Form.BINARY:
            block = backend.put(widen(HOST, scores, self.real).reshape(-1, problem.columns))
            rows.read_binary(block, self.needs, self.tolerance)
            if self.job.levels:
                rows.bits = backend.put(scores.view(np.uint16).astype(np.int32).reshape(-1))
        else:
            rows.read_summary(self._summary(scores, rows.label), self.tolerance)
        return rows

    def _block(self, piece: Piece) -> _Outcome:
        backend, size = self.backend, piece.labels.size
        xp, segment_sum = backend.xp, (self.loops or backend).segment_sum
        with np.errstate(all="ignore"):  # inf is a right answer, and bad rows are reported
            rows = self._scan(piece)
            faults = [(int(piece.positions()[backend.get(bad)].min()), fault) for fault, bad in rows.faults]
            outcome = _Outcome(size, min(faults, default=None), rows.signs, [], [])
            for part in entries(xp, self.totals.layout, rows):
                if part.size <= 2 * size + 256:
                    outcome.sums.append((part.offset, segment_sum(part.keys, part.values, part.size)))
                else:
                    outcome.scattered.append(part)
            for name, target in self.emitted.items():
                values = terms.term(xp, name, rows)
                values = values if rows.kept is None else xp.where(rows.kept, values, 0)
                piece.view(target)[...] = backend.get(values).reshape(piece.labels.shape)
        self.batch.release(piece)
        return outcome

    def run(self) -> tuple[int, Fault] | None:
        """Add the batch to the totals, in an order that does not depend on the threads.

        If a row is bad, return the first; a stream's totals then stay as they were.
        """
        backend, data = self.backend, self.totals.data
        parts = list(pieces(self.batch, self._rows_in_block()))
        target = backend.zeros(data.shape) if self.streaming and len(parts) > 1 else data
        # A large matrix product has threads of its own.
        parallel = not (self.product and self.problem.columns > FUSED_COST_COLUMNS)
        outcomes: Iterable[_Outcome] = map(self._block, parts)
        if len(parts) > 1:
            outcomes = threads.imap(self._block, parts, parallel)
            outcomes = progress.shown(outcomes, self.batch.labels.size, "rows", lambda outcome: outcome.size)
        faults = []
        with np.errstate(all="ignore"):
            for outcome in outcomes:
                if outcome.first:
                    faults.append(outcome.first)
                    continue
                for at, seen in enumerate(outcome.signs, SAW_MINUS_ONE):
                    if seen:
                        target[at] = 1.0
                for offset, sums in outcome.sums:
                    target[offset : offset + sums.shape[0]] += sums
                for part in outcome.scattered:
                    backend.add_at(target, part.offset, part.keys, part.values)
            if target is not data and not faults:
                data += target
        return min(faults, default=None)
