"""The pass on the CPU, as calls of the vector loop that `pass_loop` writes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._backend import HOST, Array, is_float
from .._inputs import ARRAYS, Batch, Form, Piece, split
from .job import Rules
from .numpy import ArrayPass, cheapest, with_top
from .pass_loop import COPIES, NO_ROW, REFUSED, Loop, LoopShape, compiled
from .rows import widen
from .sharing import Outcome, add_pieces
from .signature import Refusal, Signature
from .tally import add_marginals
from .totals import HEADER, Addend, Totals
from .traverse import describe, readable, view_of

Call = tuple[Loop, dict[str, Any], tuple[int, int, tuple[int, int]]]
"""A loop and its arguments for one piece; then that piece's start, the length of its inner axis, and its steps."""


class LoopPass(ArrayPass):
    def __init__(self, signature: Signature) -> None:
        super().__init__(signature)
        self._calls: list[Call] | None = None
        """If every piece is read in place: its call, with offsets in place of the batch's addresses."""
        given = [(name, i) for i, name in enumerate(ARRAYS) if signature.arrays[i]]
        self._moving = given + [(f"output_{i}", len(ARRAYS) + i) for i in range(len(self.work.emits))]

    def _readable(self, matrices: Sequence[Array]) -> list[bool]:
        """Whether the loop can read each where it lies. Long rows of two matrices must be walked the same way."""
        if self.reading.form != Form.MULTICLASS:
            return [bool(a.flags.c_contiguous) for a in matrices]
        apart = len(matrices) > 1 and not all([a.strides[2] != a.itemsize and readable(a) for a in matrices])
        return [readable(a, whole_rows=apart) for a in matrices]

    def _converts(self, matrix: Array) -> bool:
        return self.reading.form != Form.HARD and not is_float(matrix.dtype)

    def _in_place(self, piece: Piece) -> bool:
        matrices = [getattr(piece, name) for name in self.reading.matrices]
        return not any(map(self._converts, matrices)) and all(self._readable(matrices))

    def most_rows(self, grid: Piece | None = None) -> int:
        sizes = self.sizes
        if grid is None or self.product or not self._in_place(grid):
            return super().most_rows()
        copied = self.reading.n_labels > 1 or not all([a.flags.c_contiguous for a in grid.sides])
        listed = self.work.layout.size > min(self.size // 2, sizes.loop_rows)
        strided = grid.scores.strides[2] != grid.scores.itemsize  # then each class should be a long run
        most = sizes.temporary_rows if listed else sizes.loop_rows // 4 if copied else sizes.loop_rows
        return int(min(most, max(512 if strided else 1, sizes.loop_scores // self.reading.columns)))

    def _call_for(self, piece: Piece, rules: Rules) -> tuple[Call, dict[str, Array]]:
        """Also the arrays that the call reads, which may be copies."""
        layout, size = self.work.layout, piece.labels.size
        matrices = {name: getattr(piece, name) for name in self.reading.matrices}
        matrices |= {name: widen(HOST, a, self.reading.real) for name, a in matrices.items() if self._converts(a)}
        scores, views = matrices["scores"], []
        given = {"labels": piece.labels, "weights": piece.weights, "groups": piece.groups, "lanes": self.lanes(piece)}
        if self.product:
            block = widen(HOST, scores, self.reading.real).reshape(size, -1)
            given["cheapest"] = cheapest(with_top(HOST.xp, block, self.reading, rules)[0], rules)
        arrays = {name: np.ascontiguousarray(a) for name, a in given.items() if a is not None}
        fields = {"outer": 1, "inner": size, "one": 1}
        in_place = self._readable(list(matrices.values()))
        for (name, matrix), as_it_is in zip(matrices.items(), in_place, strict=True):
            arrays[name] = matrix if as_it_is else np.ascontiguousarray(matrix)
            if self.reading.form == Form.MULTICLASS:
                if not any(in_place):
                    arrays[name] = arrays[name].reshape(1, size, -1)
                views.append(view_of(arrays[name]))
                describe(arrays[name], fields, name)
        listed = layout.size > 2 * size + scores.size // 64 + (1 << 14)
        copies = COPIES if size > max(32 * layout.size, 4096) else 1
        types = tuple([(name, a.dtype) for name, a in arrays.items()])
        loop = compiled(LoopShape(self.work, tuple(views), types, listed, copies > 1 and "pairs" in layout.tables))
        fields |= {name: HOST.address(a) for name, a in arrays.items()}
        fields |= {"copies": copies, "copy_step": layout.size if copies > 1 else 0}
        return (loop, fields, (piece.start, piece.labels.shape[1], piece.steps)), arrays

    def _run(self, call: Call, fields: dict[str, Any]) -> Outcome | None:
        """With these fields in place of the call's own. None if a row is bad."""
        (routine, shape, lists), _, (start, inner, steps) = call
        layout, size = self.work.layout, fields["outer"] * fields["inner"]
        copies = np.zeros((fields["copies"], HEADER if shape.listed else layout.size))
        fields["table"] = HOST.address(copies)
        found: list[Addend] = []
        for part in lists:
            keys, values = np.empty(size, np.int32), None if part.values is None else np.empty(size)
            fields[part.keys] = HOST.address(keys)
            if values is not None:
                fields[str(part.values)] = HOST.address(values)
            found.append((part.offset, part.size, keys, values))
        if (infinite := routine(fields)) == REFUSED:
            return None
        table = copies[0] if len(copies) == 1 else copies.sum(axis=0)
        if shape.joint:
            add_marginals(layout, table)
        found.append((0, len(table), None, table))
        position = start + infinite // inner * steps[0] + infinite % inner * steps[1] if infinite < size else None
        return Outcome(size, None, found, position)

    def outcome(self, piece: Piece, rules: Rules, outputs: Mapping[str, Array]) -> Outcome:
        call, _kept_alive = self._call_for(piece, rules)
        targets = [piece.view(target) for target in outputs.values()]
        written = [a if a.flags.c_contiguous else np.empty(a.shape, a.dtype) for a in targets]
        arguments = {f"output_{i}": HOST.address(a) for i, a in enumerate(written)}
        if outcome := self._run(call, call[1] | arguments | rules.arguments(self.needs, self.reading)):
            for target, a in zip(targets, written, strict=True):
                if a is not target:
                    target[...] = a
            return outcome
        parts = [ArrayPass.outcome(self, part, rules, outputs) for part in split(piece, self.most_rows())]
        refusal = min([part.refusal for part in parts if part.refusal], default=None)
        # A sum of probabilities may fall either side of its tolerance, so the definitions may refuse nothing.
        infinite = min([part.infinite for part in parts if part.infinite is not None], default=None)
        return Outcome(piece.labels.size, refusal, [entry for part in parts for entry in part.addends], infinite)

    def _lay_out(self, addresses: Sequence[int], rules: Rules) -> list[Call]:
        """Each piece's call; none if a piece must be copied."""
        calls = []
        for piece in self.pieces(self.batch_at(addresses)):
            outer, inner = piece.labels.shape
            is_one_run = piece.steps[1] == 1 and (outer == 1 or piece.steps[0] == inner)
            if not (self._in_place(piece) and all([a.flags.c_contiguous for a in piece.sides])):
                return []
            if self.work.emits and not is_one_run:
                return []
            (loop, fields, place), arrays = self._call_for(piece, rules)
            fields["kept alive"] = arrays.get("lanes")
            offsets = {name: fields.get(name, 0) - address for name, address in zip(ARRAYS, addresses, strict=True)}
            offsets |= {f"output_{i}": piece.start * dtype.itemsize for i, (_, dtype) in enumerate(self.work.emits)}
            calls.append((loop, fields | offsets, place))
        return calls

    def __call__(
        self,
        addresses: Sequence[int],
        rules: Rules,
        totals: Totals,
        outputs: Mapping[str, Array],
        batch: Batch | None = None,
    ) -> Refusal | None:
        if self._calls is None:
            direct = not (self.product or (self.reading.n_labels > 1 and self.size > self.sizes.temporary_rows))
            self._calls = self._lay_out(addresses, rules) if direct else []
        if (batch and batch.mapping is not None) or not self._calls:
            return super().__call__(addresses, rules, totals, outputs, batch)
        bases = [*addresses, *map(HOST.address, outputs.values())] if outputs else addresses
        tables = rules.arguments(self.needs, self.reading)
        if len(self._calls) == 1 and self._add_small(self._calls[0], tables, bases, totals):
            return None

        def work(index: int) -> Outcome:
            call = self._calls[index]  # type: ignore[index]
            if outcome := self._run(call, self._placed(call, tables, bases)):
                return outcome
            with np.errstate(all="ignore"):
                return self.outcome(self.pieces(self.batch_at(addresses))[index], rules, outputs)

        return add_pieces(work, range(len(self._calls)), self.size, totals, parallel=True)

    def _placed(self, call: Call, tables: dict[str, float], bases: Sequence[int]) -> dict[str, Any]:
        """The arguments of a call that has offsets, given the addresses of the batch's arrays and of the outputs."""
        fields = call[1] | tables
        for name, index in self._moving:
            fields[name] += bases[index]
        return fields

    def _add_small(self, call: Call, tables: dict[str, float], bases: Sequence[int], totals: Totals) -> bool:
        """Add a batch straight to a copy of the totals, which replaces them unless a row needs a remark."""
        loop, fields, _ = call
        if fields["copies"] > 1 or loop.lists or totals.data.size > self.sizes.copied_totals:
            return False
        fields, table = self._placed(call, tables, bases), totals.data.copy()
        fields["table"] = HOST.address(table)
        if loop.routine(fields) != NO_ROW:
            return False
        totals.torn, totals.data = True, table
        return True
