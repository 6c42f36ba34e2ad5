"""The tally's definition: what a block of rows adds to each table."""

from __future__ import annotations  # or those of the inner functions are evaluated at each call

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from .._backend import Array
from .._inputs import Form
from . import terms
from .rows import Rows
from .totals import HEADER, Layout


class Entries(NamedTuple):
    """Add ``values``, or ones, to ``totals[offset + keys]``; keys are below ``size``."""

    offset: int
    size: int
    keys: Array
    values: Array | None
    table: str = ""
    counts: bool = False
    """Whether the values are the rows' weights."""


def add_marginals(layout: Layout, table: Array) -> None:
    """Complete a flat host table of `joint` entries."""
    k, size = layout.n_classes, layout.n_groups * layout.n_labels * layout.n_classes
    pairs = table[layout.at("pairs") :][: size * k].reshape(-1, k, k)
    right, wrong, false = table[HEADER : HEADER + 3 * size].reshape(3, -1, k)
    diagonal = pairs.reshape(-1, k * k)[:, :: k + 1]
    right[...], diagonal[...] = diagonal, 0
    wrong[...], false[...] = pairs.sum(axis=2), pairs.sum(axis=1)


def infinite_loss(layout: Layout, r: Rows) -> Array | None:
    """Where a row that counts has an infinite log loss, if that is summed."""
    if "log_loss" not in layout.job.sums:
        return None
    infinite = terms.term(r.xp, "log_loss", r) == math.inf
    if r.kept is not None:
        infinite = infinite & r.kept
    return infinite if r.weight is None else infinite & (r.weight > 0)


def entries(
    xp: Any, layout: Layout, r: Rows, term: Callable[[Any, str, Any], Array] = terms.term, joint: bool = False
) -> Iterator[Entries]:
    """With `joint`, a decision is one entry of the pairs table and not three, and `add_marginals` must follow."""
    job, weight, counted = layout.job, r.weight, r.kept
    if weight is not None and xp.any(weight == 0):
        counted = weight > 0 if counted is None else counted & (weight > 0)

    def masked(values: Array | None) -> Array | None:
        if counted is None:
            return values
        return xp.astype(counted, xp.float32) if values is None else xp.where(counted, values, 0.0)  # not 0 * inf

    def weighed(values: Array) -> Array:
        return masked(values if weight is None else weight * values)

    def part(
        table: str, column: int, keys: Array, values: Array | None, counts: bool = False, width: int = 1
    ) -> Entries:
        at, shape = layout.tables[table]
        size = math.prod(shape if table in ("pairs", "levels") else shape[1:])
        return Entries(at + column * size, width * size, keys, values, table, counts)

    each = masked(weight)
    if job.levels:
        keys = (r.bits & 0x7FFF) << 2 | r.bits >> 15 << 1 | r.label  # so that the scores that occur lie close together
        yield part("levels", 0, keys if r.slot is None else r.slot << 17 | keys, each, True)
    if not job.tallied:
        return
    cells = {"classes": r.cell} if job.groups_by_class else {"classes": r.label, "groups": r.group}
    if job.decides:
        wrong = xp.astype(r.predicted != r.label, xp.int32)
        misses = weighed(xp.astype(wrong, xp.float32))
        if "pairs" in layout.tables:
            yield part("pairs", 0, r.cell * layout.n_classes + r.predicted, each if joint else misses, True)
    sums = [(layout.columns.index(name), weighed(term(xp, name, r))) for name in job.sums]
    for table, cell in cells.items():
        if not job.decides:
            yield part(table, 0, cell, each, True)
        elif not joint:
            yield part(table, 0, wrong * math.prod(layout.tables[table][1][1:]) + cell, each, True, 2)
            if table == "classes":
                yield part(table, 2, r.predicted if cell is r.label else cell - r.label + r.predicted, misses, True)
        if layout.weighted:
            yield part(table, layout.columns.index("rows"), cell, masked(None))
        for column, values in sums:
            yield part(table, column, cell, values)

    if job.bins:
        confidence = xp.astype(term(xp, "confidence", r), xp.float64, copy=False)
        if r.kept is not None:
            confidence = xp.where(r.kept, confidence, 0.0)
        hit = 1 - wrong if r.problem.form != Form.BINARY else r.label if r.problem.positive else 1 - r.label
        binned = {0: (confidence, hit)}
        if job.bins_of_top:
            leads = confidence > 0.5 if r.problem.positive else confidence >= 0.5  # a tie goes to the first class
            binned[3] = xp.where(leads, confidence, 1 - confidence), xp.where(leads, hit, 1 - hit)
        owner = r.cell if job.bins_by_class else r.slot
        for column, (confidence, hit) in binned.items():
            keys = xp.minimum(xp.astype(confidence * job.bins, xp.int32), job.bins - 1)
            keys = keys if owner is None else owner * job.bins + keys
            yield part("bins", column, hit * math.prod(layout.tables["bins"][1][1:]) + keys, each, True, 2)
            yield part("bins", column + 2, keys, weighed(confidence))
