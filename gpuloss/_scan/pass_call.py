"""Hand a piece to the vector loop that `pass_loop` writes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array
from .._compile import Routine
from .._inputs import Form, Piece
from .job import Job, Rules
from .pass_loop import COPIES, REFUSED, Variant, compiled
from .tally import Outcome, add_marginals
from .totals import HEADER, Layout
from .traverse import describe, readable, view_of

_GIVEN = ("labels", "scores", "weights", "groups")


class Repeat(NamedTuple):
    """A call that read a whole batch in place, to be repeated on arrays that differ only in their addresses."""

    routine: Routine
    fields: dict[str, Any]
    variant: Variant
    table: tuple[int, int]
    cells: int
    rules: Rules
    """The call points into its tables."""

    def reads(self, addresses: Sequence[int]) -> bool:
        return all([self.fields.get(name, 0) == address for name, address in zip(_GIVEN, addresses, strict=True)])

    def __call__(self, addresses: Sequence[int], totals: Array) -> bool:
        """False, with nothing added, if a row is bad."""
        fields, table = self.fields.copy(), np.zeros(self.table)
        fields["labels"], fields["scores"], fields["weights"], fields["groups"] = addresses
        fields["table"] = table.ctypes.data
        if self.routine(fields) == REFUSED:
            return False
        totals += _summed(table, self.variant)
        return True


def _summed(copies: Array, variant: Variant) -> Array:
    table = copies[0] if len(copies) == 1 else copies.sum(axis=0)
    if variant.joint:
        add_marginals(variant.layout, table)
    return table


class Loop:
    """One batch's job."""

    def __init__(
        self, layout: Layout, job: Job, rules: Rules, ignore: tuple[float, ...], tolerance: float, regret: Array | None
    ) -> None:
        problem, names = rules.problem, (*job.sums, *job.emits)
        self.layout, self.multiclass = layout, problem.form == Form.MULTICLASS
        self._reading = layout, job, problem.form, problem.kind, problem.columns, problem.signed, ignore, tolerance
        self._rules = rules
        self.last: Repeat | None = None
        """The latest call, if it had no other arrays."""
        self._fields: dict[str, Any] = {"outer": 1, "threshold": rules.threshold}
        self._fields["sign"], self._fields["cut"] = rules.cheapest_rule
        cost = rules.cost if "classifcost" in names or "mincost" in names else None
        tables = ("regret", regret), ("cost", cost), ("thresholds", rules.thresholds if rules.by_label else None)
        for name, table in tables:  # `rules` keeps them alive
            self._fields[name] = 0 if table is None else table.ctypes.data

    def reads(self, scores: Array) -> bool:
        """Whether a piece's scores need no copy."""
        return readable(scores) if self.multiclass else bool(scores.flags.c_contiguous)

    def __call__(
        self, piece: Piece, scores: Array, more: dict[str, Array], outputs: dict[str, Array]
    ) -> Outcome | None:
        """`more` has further arrays by row, and `outputs` a view for each emitted term. None if a row is bad."""
        layout, size, view = self.layout, piece.labels.size, None
        fields = self._fields | {"inner": size}
        given = {"labels": piece.labels, "weights": piece.weights, "groups": piece.groups, **more}
        if self.multiclass:
            scores = scores if readable(scores) else np.ascontiguousarray(scores).reshape(1, size, -1)
            view = view_of(scores)
            describe(scores, fields)
        else:
            given["scores"] = scores
        arrays = {name: np.ascontiguousarray(a) for name, a in given.items() if a is not None}
        listed = layout.size > 2 * size + scores.size // 64 + (1 << 14)
        types = [tuple([(name, a.dtype) for name, a in own.items()]) for own in (arrays, outputs)]
        copies = COPIES if size > max(32 * layout.size, 4096) else 1
        joint = copies > 1 and "pairs" in layout.tables
        variant = Variant(*self._reading, self._rules.by_label, view, types[0], types[1], listed, joint)
        routine, lists = compiled(variant)

        arrays["table"] = table = np.zeros((copies, HEADER if listed else layout.size))
        fields["copy_step"] = layout.size * (copies > 1)
        for _, _, keys, values in lists:
            arrays |= {keys: np.empty(size, np.int32)} | ({values: np.empty(size)} if values else {})
        for name, a in outputs.items():
            arrays[f"term {name}"] = a if a.flags.c_contiguous else np.empty(a.shape, a.dtype)
        for name, a in arrays.items():
            fields[name] = a.ctypes.data
        if routine(fields) == REFUSED:
            return None
        if not (listed or outputs) and arrays.keys() <= {*_GIVEN, "table"}:
            self.last = Repeat(routine, fields, variant, (copies, layout.size), size, self._rules)
        for name, a in outputs.items():
            if not a.flags.c_contiguous:
                a[...] = arrays[f"term {name}"]
        sums = [(0, _summed(table, variant))]
        scattered = [e._replace(keys=arrays[e.keys], values=e.values and arrays[e.values]) for e in lists]
        return Outcome(size, None, sums, scattered)
