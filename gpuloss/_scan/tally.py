"""The tally's definition: what a block of rows adds to each table."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from .._backend import Array
from .._inputs import Fault, Form
from . import terms
from .rows import Rows
from .totals import HEADER, Layout


class Entries(NamedTuple):
    """Add ``values``, or ones, to ``totals[offset + keys]``; keys are below ``size``."""

    offset: int
    size: int
    keys: Array
    values: Array | None


class Outcome(NamedTuple):
    """What a piece of `size` rows adds to the totals."""

    size: int
    first: tuple[int, Fault] | None
    """The position and fault of the first bad row."""
    sums: list[tuple[int, Array]]
    """Each with its offset."""
    scattered: list[Entries]


def add_marginals(layout: Layout, table: Array) -> None:
    """Complete a flat host table of `joint` entries."""
    k, size = layout.n_classes, layout.n_groups * layout.n_labels * layout.n_classes
    pairs = table[layout.at("pairs") :][: size * k].reshape(-1, k, k)
    right, wrong, false = table[HEADER : HEADER + 3 * size].reshape(3, -1, k)
    diagonal = pairs.reshape(-1, k * k)[:, :: k + 1]
    right[...], diagonal[...] = diagonal, 0
    wrong[...], false[...] = pairs.sum(axis=2), pairs.sum(axis=1)


def entries(
    xp: Any, layout: Layout, r: Rows, term: Callable[[Any, str, Any], Array] = terms.term, joint: bool = False
) -> Iterator[Entries]:
    """With `joint`, a decision is one entry of the pairs table and not three, and `add_marginals` must follow."""
    job, column, weight = layout.job, layout.n_groups * layout.n_labels * layout.n_classes, r.weight
    counted = r.kept
    if weight is not None and xp.any(weight == 0):
        counted = weight > 0 if counted is None else counted & (weight > 0)

    def weighed(values: Array | None) -> Array | None:
        if weight is not None:
            values = weight if values is None else weight * values
        return masked(values)

    def masked(values: Array | None) -> Array | None:
        if counted is None:
            return values
        return xp.astype(counted, xp.float32) if values is None else xp.where(counted, values, 0.0)  # not 0 * inf

    def at(name: str) -> int:
        return HEADER + layout.columns.index(name) * column

    if job.levels:
        keys = (r.bits & 0x7FFF) << 2 | r.bits >> 15 << 1 | r.label
        yield Entries(
            layout.at("levels"), layout.cells("levels"), keys if r.slot is None else r.slot << 17 | keys, weighed(None)
        )
    if not job.tallied:
        return
    if job.decides:
        wrong = xp.astype(r.predicted != r.label, xp.int32)
        misses = weighed(xp.astype(wrong, xp.float32))
        if not joint:
            yield Entries(at("right"), 2 * column, wrong * column + r.cell, weighed(None))
            yield Entries(
                at("false"), column, r.predicted if r.slot is None else r.cell - r.label + r.predicted, misses
            )
        if job.pairs and not layout.sparse_pairs:
            pair = r.cell * layout.n_classes + r.predicted
            yield Entries(layout.at("pairs"), column * layout.n_classes, pair, weighed(None) if joint else misses)
    else:
        yield Entries(at("right"), column, r.cell, weighed(None))
    if layout.weighted:
        yield Entries(at("rows"), column, r.cell, masked(None))
    for name in job.sums:
        yield Entries(at(name), column, r.cell, weighed(term(xp, name, r)))

    if job.bins:
        confidence = xp.astype(term(xp, "confidence", r), xp.float64, copy=False)
        if r.kept is not None:
            confidence = xp.where(r.kept, confidence, 0.0)
        keys = xp.minimum(xp.astype(confidence * job.bins, xp.int32), job.bins - 1)
        if (owner := r.cell if job.bins_by_class else r.slot) is not None:
            keys = owner * job.bins + keys
        hit = r.label if r.problem.form == Form.BINARY else 1 - wrong
        start, length = layout.at("bins"), layout.cells("bins") // 3
        yield Entries(start, 2 * length, hit * length + keys, weighed(None))
        yield Entries(start + 2 * length, length, keys, weighed(confidence))
