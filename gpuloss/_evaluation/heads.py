"""The calls on a `Head`: each block of rows is evaluated as a batch, and errors count the rows as the caller does."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from .._backend import Array, to_numpy
from .._inputs import Options
from .._inputs.groupings import declared_for, ordered_categories
from .._inputs.head import Blocks
from .._inputs.per_row import per_row
from .._scan import check
from .._scan.totals import FIRST_INFINITE, HEADER, NO_FAULT, first_infinite
from . import snapshot
from .evaluator import Evaluator
from .plan import Request
from .ranking import no_rows
from .state import State

_PLACE = re.compile(r"\b(?:in batch (\d+),|at) row (?:(\d+)|\((\d+)((?:, \d+)+)\))")


@contextmanager
def _renumbered(shape: tuple[int, ...], blocks: list[Array], first: int = 0, where: str = "at") -> Iterator[None]:
    """Make an error name the caller's row. `blocks` has the positions in each batch from number `first` to the last."""

    def place(found: re.Match[str]) -> str:
        block = int(found[1]) - first if found[1] else len(blocks) - 1
        if block < 0:  # a device has only now reported an earlier update
            return found[0]
        row = ", ".join(map(str, np.unravel_index(blocks[block][int(found[2] or found[3])], shape))) + (found[4] or "")
        return f"{where} row ({row})" if "," in row else f"{where} row {row}"

    try:
        yield
    except ValueError as error:
        error.args = (_PLACE.sub(place, str(error), count=1),)
        raise


def _add_span(evaluator: Evaluator, blocks: Blocks, span: range, positions: Array, where: str) -> None:
    """Add the rows at `positions`, wait for any fault, and count all the rows of `span`, ignored or not."""
    state, added = evaluator._state, list[Array]()
    first, cells = (state.totals.batches, state.totals.cells) if state else (evaluator._empty_batches, None)
    renumbered = partial(_renumbered, blocks.shape, added, first, where)

    def add(own: Array, arrays: dict[str, Array]) -> None:
        added.append(own)
        with renumbered():
            evaluator.update(arrays.pop("y", None), **arrays)

    blocks.each(positions, add)
    if (state := evaluator._state) is None:
        return
    totals, labels = state.totals, state.problem.n_labels
    with state.backend.scope(state.origin, evaluator._home), renumbered():
        check(header := state.backend.get(totals.data[:HEADER]), state.problem)
        before = span.start * labels if cells is None else cells

        def moved(position: int) -> tuple[int, Any]:
            """A position among the rows that were added as one among all, and its key."""
            added_row, label = divmod(position - (cells or 0), labels)
            row = int(positions[added_row])
            return before + (row - span.start) * labels + label, blocks.key_of(row)

        infinite = first_infinite(header)
        if infinite is not None and infinite >= (cells or 0):
            totals.data[FIRST_INFINITE] = float(NO_FAULT - moved(infinite)[0])
        if state.worst:
            state.worst.renumber(cells or 0, moved)
    totals.batches, totals.cells = first, before + len(span) * labels


def _complete_groups(evaluator: Evaluator, state: State, blocks: Blocks) -> None:
    """Add what the blocks do not show: the order of categories, and groups that have only ignored rows."""
    roster = state.groups
    for title, declared in declared_for(blocks.groupings, evaluator._groups).items():
        if declared is None:
            roster.follow({title: ordered_categories(blocks.groupings[title])})
            roster.places_of(roster.keys(title, blocks.groups_in(title)))
    with state.backend.scope(state.origin, evaluator._home):
        state.totals = state.widened(len(roster.places), False)


def add_head(evaluator: Evaluator, arrays: Mapping[str, Any], streaming: bool = True) -> None:
    """Add all the blocks as one batch, or none of them. The caller holds the evaluator's lock."""
    blocks, state = Blocks(per_row(arrays), evaluator._options), evaluator._state
    number = state.totals.batches if state else evaluator._empty_batches
    before = vars(evaluator).copy()
    try:
        if state:
            state.require_whole()
            with state.backend.scope(state.origin, evaluator._home, waits=False):
                evaluator._state = state.copy()
        for span, positions in blocks.spans():
            _add_span(evaluator, blocks, span, positions, f"in batch {number}," if streaming else "at")
        if evaluator._state:
            if blocks.groupings and evaluator._state.groups.orders.keys() == blocks.groupings.keys():
                _complete_groups(evaluator, evaluator._state, blocks)
            evaluator._state.totals.count(0)
        else:
            evaluator._empty_batches += 1
    except BaseException:
        vars(evaluator).update(before)
        raise


def evaluator_of_head(y: Any, scores: Any, options: Options, request: Request, by: Any) -> Evaluator:
    """One that has all the rows of a one-shot call."""
    arrays = per_row(options, y=y, scores=scores, by=by)
    evaluator = Evaluator._from([snapshot.of_call(request, options, arrays)], options.get("device"))
    add_head(evaluator, arrays, streaming=False)
    return evaluator


def by_row(call: Callable[..., Array], y: Any, scores: Any, options: Options) -> Array:
    """One value for each row, and 0 for an ignored one, from ``call(y, scores, **options)`` on each block."""
    prior = options.get("prior")
    if options.get("score_prior") is not None and (prior is None or (isinstance(prior, str) and prior == "empirical")):
        raise ValueError('with a Head, score_prior needs the prior to shift to: pass "uniform", a vector or a mapping')
    blocks = Blocks(per_row(options, y=y, scores=scores), options)
    found: Array = None

    def add(positions: Array, arrays: dict[str, Array]) -> None:
        nonlocal found
        with _renumbered(blocks.shape, [positions]):
            values = to_numpy(call(arrays.pop("y", None), arrays.pop("scores"), **options | arrays))
        if found is None:
            found = np.zeros((*blocks.shape, *values.shape[1:]), values.dtype)
        found[np.unravel_index(positions, blocks.shape)] = values

    for _, positions in blocks.spans():
        blocks.each(positions, add)
    if found is None:
        raise no_rows()
    return blocks.origin.export(found) if found.dtype.kind in "biuf" else found
