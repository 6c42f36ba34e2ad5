"""Run a job on the CPU, a piece at a time on all threads: as a compiled loop, or by the definitions."""

from collections.abc import Iterable
from functools import cache, lru_cache
from itertools import chain
from typing import Any

import numpy as np

from .._backend import HOST, Array, is_float, progress, threads
from .._inputs import Batch, Fault, Form, Piece, pieces, split
from . import terms
from .job import FUSED_COST_COLUMNS, Job, Rules, real_dtype, sum_tolerance
from .rows import Rows, Summary, cheapest, shifted, summarize, widen
from .tally import Outcome, entries
from .totals import SAW_MINUS_ONE, Totals

# The most in one piece.
LOOP_ROWS = 1 << 20
LOOP_SCORES = 1 << 23
TEMPORARY_ROWS = 1 << 16
TEMPORARY_SCORES = 1 << 18
PRODUCT_SCORES = 1 << 21
SHARED_FROM = 1 << 21
"""The work, in scores scanned, that earns back the 0.1 ms of a handover to another thread."""
ROW_WORK = 6
"""What a row's terms and tally add to it."""


@cache
def _loop_type() -> Any:
    from .pass_call import Loop  # which loads LLVM

    return Loop


@lru_cache(4)
def _cycle(labels: int, repeats: int) -> Array:
    return np.tile(np.arange(labels, dtype=np.int32), repeats)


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
        self.real = np.dtype(np.float64) if problem.shift is not None else real_dtype(batch.scores.dtype)
        costs = problem.form == Form.MULTICLASS and "cheapest" in self.needs
        self.regret = rules.regret(self.real) if costs else None
        self.product = costs and problem.columns > FUSED_COST_COLUMNS
        self.repeat: Any = None
        """After `run`, its one call of the loop, if that can be repeated."""
        self.compiles = backend.compiles(batch.scores.size, streaming)
        if self.compiles:
            self._loop = _loop_type()(totals.layout, job, rules, batch.ignore, self.tolerance, self.regret)

    def _most_rows(self, grid: Piece | None) -> int:
        """For the definitions, or for the loop over pieces like `grid`."""
        columns = self.problem.columns
        if self.product:
            return max(1, PRODUCT_SCORES // columns)
        if grid is None or not self._in_place(grid.scores):
            return max(1, min(TEMPORARY_ROWS, TEMPORARY_SCORES // columns))
        copied = self.problem.n_labels > 1 or not all([a is None or a.flags.c_contiguous for a in grid.arrays[1:]])
        listed = self.totals.layout.size > min(self.batch.labels.size // 2, LOOP_ROWS)
        strided = grid.scores.strides[2] != grid.scores.itemsize  # then each class should be a long run
        most = TEMPORARY_ROWS if listed else LOOP_ROWS // 4 if copied else LOOP_ROWS
        return min(most, max(512 if strided else 1, LOOP_SCORES // columns))

    def _pieces(self) -> list[Piece]:
        """Of equal size, and enough to share among threads; never more for more threads, so that results repeat."""
        rows, grids = self.batch.labels.size, list(pieces(self.batch, self.batch.labels.size))
        if self.batch.scores.size <= TEMPORARY_ROWS:
            return grids
        count = -(-rows // self._most_rows(grids[0] if self.compiles else None))
        work = self.batch.scores.size + ROW_WORK * rows
        count = max(count, min(work // SHARED_FROM, 16), 2 * (work >= SHARED_FROM))
        count = count if count <= 2 else -(-count // 4) * 4
        each = -(-rows // count)
        return [piece for grid in grids for piece in split(grid, -(-each // 64) * 64 if each > 512 else each)]

    def _in_place(self, scores: Array) -> bool:
        if self.problem.shift is not None or not (is_float(scores.dtype) or self.problem.form == Form.HARD):
            return False
        return bool(self._loop.reads(scores))

    def _scores(self, piece: Piece) -> Array:
        """A piece's floats, with any prior shift applied, or its hard predictions."""
        problem, scores = self.problem, piece.scores
        if problem.shift is not None:
            return shifted(np, widen(HOST, scores, self.real), problem, problem.shift, self.tolerance)
        return scores if is_float(scores.dtype) or problem.form == Form.HARD else widen(HOST, scores, self.real)

    def _flat(self, array: Array | None) -> Array:
        """A piece's labels or weights, in a dtype that the standard knows."""
        if array is None:
            return None
        array = array.reshape(-1)
        if array.dtype.kind == "b":
            array = array.astype(np.int8)
        elif array.itemsize == 2 and is_float(array.dtype):
            array = array.astype(np.float32)
        return self.backend.put(array)

    def _lanes(self, piece: Piece) -> Array:
        """The label of each multilabel cell."""
        if (labels := self.problem.n_labels) == 1:
            return None
        if piece.labels.shape[0] == 1 and piece.steps[1] == 1:
            return _cycle(labels, piece.labels.size // labels + 2)[piece.start % labels :][: piece.labels.size]
        return (piece.positions() % labels).astype(np.int32)

    def _summary(self, scores: Array, labels: Array) -> Summary:
        backend = self.backend
        if not self.needs:
            own = backend.get(labels).reshape(*scores.shape[:2], 1)
            return Summary(backend.put(widen(HOST, np.take_along_axis(scores, own, 2).reshape(-1), self.real)))
        block = backend.put(widen(HOST, scores, self.real).reshape(-1, scores.shape[2]))
        return summarize(backend.xp, block, labels, self.needs, self.problem.kind == "logits", self.regret)

    def _scan(self, piece: Piece) -> Rows:
        problem, backend, scores, flat = self.problem, self.backend, self._scores(piece), self._flat
        rows = Rows(backend.xp, self.rules, flat(piece.labels), self.batch.ignore)
        rows.take(flat(piece.weights), flat(piece.groups), self.totals.layout.n_groups, flat(self._lanes(piece)))
        if problem.form == Form.HARD:
            rows.predicted = rows.decode(flat(scores), Fault.PREDICTION)
        elif problem.form == Form.BINARY:
            block = backend.put(widen(HOST, scores, self.real).reshape(-1, problem.columns))
            rows.read_binary(block[:, 0], block[:, -1], self.needs, self.tolerance)
            if self.job.levels:
                rows.bits = backend.put(scores.view(np.uint16).astype(np.int32).reshape(-1))
        else:
            rows.read_summary(self._summary(scores, rows.label), self.tolerance)
        return rows

    def _defined(self, piece: Piece) -> Outcome:
        backend, size, xp, rows = self.backend, piece.labels.size, self.backend.xp, self._scan(piece)
        faults = [(int(piece.positions()[backend.get(bad)].min()), fault) for fault, bad in rows.faults]
        outcome = Outcome(size, min(faults, default=None), [], [])
        if self.problem.signed:
            outcome.sums.append((SAW_MINUS_ONE, backend.put(np.array([float(xp.any(seen)) for seen in rows.signs]))))
        for part in entries(xp, self.totals.layout, rows):
            if part.size <= 2 * size + 256:
                outcome.sums.append((part.offset, backend.segment_sum(part.keys, part.values, part.size)))
            else:
                outcome.scattered.append(part)
        for name, target in self.emitted.items():
            piece.view(target)[...] = backend.get(rows.emitted(terms.term(xp, name, rows))).reshape(piece.labels.shape)
        return outcome

    def _looped(self, piece: Piece) -> Outcome | None:
        """None if a row is bad."""
        scores, arrays = self._scores(piece), {"lanes": self._lanes(piece)}
        if self.product:
            block = widen(HOST, scores, self.real).reshape(piece.labels.size, -1)
            arrays["cheapest"] = cheapest(HOST.xp, block, self.problem.kind == "logits", self.regret)
        outputs = {name: piece.view(target) for name, target in self.emitted.items()}
        return self._loop(piece, scores, arrays, outputs)  # type: ignore[no-any-return]

    def _block(self, piece: Piece) -> list[Outcome]:
        with np.errstate(all="ignore"):  # inf is a right answer, and bad rows are reported
            if not self.compiles:
                outcomes = [self._defined(piece)]
            elif outcome := self._looped(piece):
                outcomes = [outcome]
            else:
                outcomes = list(map(self._defined, split(piece, self._most_rows(None))))
        self.batch.release(piece)
        return outcomes

    def run(self) -> tuple[int, Fault] | None:
        """Add the batch to the totals, in an order that does not depend on the threads.

        If a row is bad, return the first; a stream's totals then stay as they were.
        """
        backend, data = self.backend, self.totals.data
        parts = self._pieces()
        if len(parts) == 1:
            outcomes: Iterable[Outcome] = self._block(parts[0])
        else:  # a large matrix product has threads of its own
            outcomes = chain.from_iterable(threads.imap(self._block, parts, not self.product))
            outcomes = progress.shown(outcomes, self.batch.labels.size, "rows", lambda outcome: outcome.size)
        single = isinstance(outcomes, list) and len(outcomes) == 1
        self.repeat = self._loop.last if single and self.compiles else None
        target = backend.zeros(data.shape) if self.streaming and not single else data
        faults = []
        with np.errstate(all="ignore"):
            for outcome in outcomes:
                if outcome.first:
                    faults.append(outcome.first)
                    continue
                for offset, sums in outcome.sums:
                    target[offset : offset + sums.shape[0]] += sums
                for part in outcome.scattered:
                    backend.add_at(target, part.offset, part.keys, part.values)
            if target is not data and not faults:
                data += target
        return min(faults, default=None)
