"""The pass by its array definitions, a piece at a time on all threads. It serves small inputs, and finds bad rows."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from .._backend import HOST, Array, is_float
from .._inputs import Batch, Form, Piece, grids_of, split
from . import terms
from .job import Reading, Rules
from .reductions import REDUCTIONS, Scores, shifted, steps
from .rows import Rows, widen
from .sharing import Outcome, add_pieces
from .signature import Pass, Refusal, Signature
from .tally import entries, infinite_loss
from .totals import SAW_MINUS_ONE, Addend, Totals


def cheapest(scores: Scores, rules: Rules) -> Array:
    """The class of least expected cost in each row of an N x K block."""
    xp, mass = scores.xp, scores.score
    if scores.logits:  # bounded below, because subnormal numbers would stall the product
        mass = xp.exp(xp.maximum(scores.log_mass, -60.0 if scores.log_mass.dtype == xp.float32 else -700.0))
    return xp.astype(xp.argmin(mass @ rules.regret(scores.reading.real).T, axis=1), xp.int32)


def _picked(xp: Any, block: Array, columns: Array) -> Array:
    """One entry of each row."""
    starts = xp.arange(0, math.prod(block.shape), block.shape[1], device=block.device)
    return xp.take(xp.reshape(block, (-1,)), starts + columns)


def with_top(xp: Any, given: Array, reading: Reading, rules: Rules) -> tuple[Scores, Array]:
    """An N x K block as the reductions read it, and each row's top class."""
    block = shifted(reading, given, rules.shift) if reading.shifted else given
    best = xp.argmax(block, axis=1)  # the first NaN, if any; on short rows, quicker than the maximum
    scores = Scores(xp, reading, block, _picked(xp, block, best)[:, None], 1 / rules.temperature)
    scores.given = given
    return scores, best


def summarize(given: Scores, best: Array, labels: Array, needs: frozenset[str], opposite: Scores) -> dict[str, Array]:
    """Scan an N x K block. The vector loops and CUDA kernels are tested against this."""
    xp, scores, k = given.xp, given.score, given.score.shape[1]
    truth = _picked(xp, scores, labels)
    found = {"truth": truth, "top": given.top[:, 0], "predicted": xp.astype(best, xp.int32)}
    own, columns = labels[:, None], xp.arange(k, dtype=labels.dtype, device=scores.device)
    if "rank" in needs:
        ahead = (scores > truth[:, None]) | ((scores == truth[:, None]) & (columns < own))
        found["rank"] = xp.count_nonzero(ahead, axis=1)
    names = [name for name in REDUCTIONS if name in needs]
    for name, each in steps(names, given, columns, own, opposite).items():
        if (merge := REDUCTIONS[name].merge) == "sum":
            found[name] = xp.vecdot(xp.astype(each, xp.float64, copy=False), xp.ones_like(columns, dtype=xp.float64))
        else:
            found[name] = _picked(xp, each, (xp.argmax if merge == "max" else xp.argmin)(each, axis=1))
    return found


@lru_cache(4)
def _cycle(labels: int, repeats: int) -> Array:
    return np.tile(np.arange(labels, dtype=np.int32), repeats)


class ArrayPass(Pass):
    def __init__(self, signature: Signature) -> None:
        super().__init__(signature)
        self.reading, self.sizes = signature.work.reading, signature.sizes
        self.costs = self.reading.form == Form.MULTICLASS and "cheapest" in self.needs
        self.product = self.costs and self.reading.columns > self.sizes.fused_cost_columns

    def output(self, dtype: Any) -> Array:
        return np.empty(self.size, dtype)

    def most_rows(self, grid: Piece | None = None) -> int:
        """In one of the pieces into which `grid` is split."""
        sizes, columns = self.sizes, self.reading.columns
        most = (
            sizes.product_scores // columns
            if self.product
            else min(sizes.temporary_rows, sizes.temporary_scores // columns)
        )
        return int(max(1, most))

    def pieces(self, batch: Batch) -> list[Piece]:
        """Of equal size, and enough to share among threads; never more for more threads, so that results repeat."""
        sizes, grids = self.sizes, grids_of(batch)
        if batch.scores.size <= sizes.temporary_rows:
            return grids
        work = batch.scores.size + sizes.row_work * self.size
        count = max(-(-self.size // self.most_rows(grids[0])), min(work // sizes.shared_from, 16))
        if work >= sizes.shared_from:
            count = max(count, 2)
        each = -(-self.size // (count if count <= 2 else -(-count // 4) * 4))
        return [piece for grid in grids for piece in split(grid, -(-each // 64) * 64 if each > 512 else each)]

    def lanes(self, piece: Piece) -> Array:
        """The label of each multilabel cell."""
        if (labels := self.reading.n_labels) == 1:
            return None
        if piece.labels.shape[0] == 1 and piece.steps[1] == 1:
            return _cycle(labels, piece.labels.size // labels + 2)[piece.start % labels :][: piece.labels.size]
        return (piece.positions() % labels).astype(np.int32)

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

    def _read_classes(self, rows: Rows, blocks: Mapping[str, Array], rules: Rules) -> None:
        xp, needs = self.backend.xp, self.needs_by_matrix
        sides = [with_top(xp, block, rows.of(name).problem, rules) for name, block in blocks.items()]
        for name, (own, best), (opposite, _) in zip(blocks, sides, sides[::-1], strict=True):
            found = summarize(own, best, rows.label, needs[name], opposite)
            if self.costs and name == "scores":
                found["cheapest"] = cheapest(own, rules)
            rows.of(name).read_summary(found)

    def _rows(self, piece: Piece, rules: Rules) -> Rows:
        reading, backend, scores = self.reading, self.backend, piece.scores
        matrices = {name: getattr(piece, name) for name in reading.matrices}
        rows = Rows(backend.xp, reading, rules, self._flat(piece.labels))
        weights, groups, lanes = map(self._flat, (piece.weights, piece.groups, self.lanes(piece)))
        rows.read_sides(weights, groups, lanes, self.work.layout.n_groups)
        if reading.form == Form.HARD:
            for name, predicted in matrices.items():
                rows.of(name).read_prediction(self._flat(predicted))
        elif reading.form == Form.MULTICLASS and "top" not in self.needs:
            own = np.take_along_axis(scores, backend.get(rows.label).reshape(*scores.shape[:2], 1), 2)
            rows.read_summary({"truth": backend.put(widen(HOST, own.reshape(-1), reading.real))})
        else:
            real = np.float64 if reading.refined else reading.real
            blocks = {
                name: backend.put(widen(HOST, a, real).reshape(-1, reading.columns)) for name, a in matrices.items()
            }
            if reading.form == Form.BINARY:
                for name, block in blocks.items():
                    rows.of(name).read_binary(block[:, 0], block[:, -1])
            else:
                self._read_classes(rows, blocks, rules)
        if self.work.layout.job.levels:
            rows.bits = backend.put(scores.view(np.uint16).astype(np.int32).reshape(-1))
        return rows

    def outcome(self, piece: Piece, rules: Rules, outputs: Mapping[str, Array]) -> Outcome:
        backend, size, xp, layout = self.backend, piece.labels.size, self.backend.xp, self.work.layout
        rows = self._rows(piece, rules)
        found: list[Addend] = []

        def first(mask: Array) -> int:
            return int(piece.positions()[backend.get(mask)].min())

        if rows.faults:
            return Outcome(size, min([(first(bad), fault) for fault, bad in rows.faults]), [])
        if self.reading.signed:
            seen = backend.put(np.array([float(xp.any(seen)) for seen in rows.signs]))
            found.append((SAW_MINUS_ONE, 2, None, seen))
        for offset, cells, keys, values, _, _ in entries(xp, layout, rows):
            if cells <= 2 * size + 256:
                keys, values = None, backend.segment_sum(keys, values, cells)
            found.append((offset, cells, keys, values))
        for name, target in outputs.items():
            piece.view(target)[...] = backend.get(rows.emitted(terms.term(xp, name, rows))).reshape(piece.labels.shape)
        infinite = infinite_loss(layout, rows)
        return Outcome(size, None, found, first(infinite) if infinite is not None and xp.any(infinite) else None)

    def __call__(
        self,
        addresses: Sequence[int],
        rules: Rules,
        totals: Totals,
        outputs: Mapping[str, Array],
        batch: Batch | None = None,
    ) -> Refusal | None:
        batch = batch or self.batch_at(addresses)

        def work(piece: Piece) -> Outcome:
            with np.errstate(all="ignore"):  # inf is a right answer, and bad rows are reported
                outcome = self.outcome(piece, rules, outputs)
            batch.release(piece)
            return outcome

        is_shared = not self.product  # a product has its own threads
        return add_pieces(work, self.pieces(batch), self.size, totals, is_shared)
