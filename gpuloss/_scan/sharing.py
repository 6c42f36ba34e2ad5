"""Share the pieces of a batch among the CPU's threads, and add what they find to the totals."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from .._backend import progress, threads
from .signature import Refusal
from .totals import Addend, Totals


class Outcome(NamedTuple):
    """What a piece of `size` rows adds to the totals, unless it has a bad row."""

    size: int
    refusal: Refusal | None
    addends: list[Addend]
    infinite: int | None = None
    """The position of a row whose log loss is infinite."""


def _add_all(outcomes: Iterable[Outcome], totals: Totals) -> Refusal | None:
    refusals = []
    for outcome in outcomes:
        if outcome.refusal:
            refusals.append(outcome.refusal)
        elif outcome.addends:
            totals.add(outcome.addends, outcome.infinite)
    return min(refusals) if refusals else None


def add_pieces(
    work: Callable[[Any], Outcome], pieces: Sequence[Any], rows: int, totals: Totals, parallel: bool
) -> Refusal | None:
    """Add the outcome of each piece, in an order that does not depend on the threads. Returns the first bad row."""
    if len(pieces) == 1:
        return _add_all([work(pieces[0])], totals)
    with closing(threads.imap(work, pieces, parallel)) as found:
        outcomes: Iterable[Outcome] = progress.shown(found, rows, "rows", lambda outcome: outcome.size)
        if totals.streaming:  # nothing is added unless every row is good
            outcomes = list(outcomes)
            outcomes = [outcome for outcome in outcomes if outcome.refusal] or outcomes
        return _add_all(outcomes, totals)
