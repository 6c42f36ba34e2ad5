"""Run a one-shot call, if possible by repeating the pass of an earlier one.

Checking the arguments takes as long as a GPU needs for half a gigabyte, or a CPU for one megabyte. So a call that
differs from an earlier one only in its arrays' addresses goes straight to that one's pass.
"""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from .._backend import Array, locate, select
from .._inputs import ARRAYS, Batch, Options, Problem, glance, opened
from .._scan import Pass, Rules, Totals, pass_to_repeat, repeat

T = TypeVar("T")
Finish = Callable[[Totals, dict[str, Array], Batch | None], T]
"""Gives a call's result from the totals and terms of its scan. It is kept for later calls, which have no batch."""
Begun = tuple[Totals, dict[str, Array], Finish[T]]
"""Those totals and terms, and what finishes the call."""

MOST_CALLS = 256
MOST_LISTED = 64
"""A call is not remembered if an option lists more values."""
_LABELS = ARRAYS.index("labels")
_PLAIN = {str, int, float, bool, range, type(None)}

_earlier_calls: dict[Hashable, tuple[Pass, Rules, Finish[Any], Array | None] | None] = {}
"""The last of each is the view of one zero that stands for the labels, if there are none.

A call has None once its values have mattered, so that no later one scans its rows twice.
"""


def _frozen(value: Any) -> tuple[Any, ...]:
    """An option as a key, in which 1, 1.0 and True differ. Anything but plain values is a TypeError."""
    kind = type(value)
    if kind in _PLAIN:
        return kind, value
    if kind in (list, tuple, dict) and len(value) <= MOST_LISTED:
        return kind, *map(_frozen, value.items() if kind is dict else value)
    raise TypeError


def _settings(options: Options, positive: Any) -> Hashable:
    """The options that are no arrays of the batch as a key, or None if they cannot be one."""
    try:
        hash(positive)  # a call's purpose holds it as it is
        return _frozen(positive), *[(name, _frozen(value)) for name, value in options.items() if name not in ARRAYS]
    except TypeError:
        return None


def run_once(
    purpose: Hashable,
    begin: Callable[[Problem, Batch], Begun[T]],
    y: Any,
    scores: Any,
    options: Options,
    positive: Any = None,
    by: Any = None,
    labelled: bool | None = True,
    effort: float = 1,
) -> T:
    """Check the arguments, let `begin` scan them, and finish.

    `purpose` and `positive` hold all that `begin` depends on beside its arguments. A call whose purpose is None is
    never repeated. The rest is as in `opened`.
    """
    call = earlier = None
    if purpose is not None and (settings := _settings(options, positive)):
        origin = locate(scores)
        backend = select(options.get("device"), origin, 0)
        if seen := glance(backend, (scores, y, options.get("weights"), by, options.get("reference"))):
            call, addresses = (purpose, settings, backend, backend.sizes, seen[0]), seen[1]
        if earlier := _earlier_calls.get(call):
            prepared, rules, finish, zeros = earlier
            if zeros is not None:
                addresses[_LABELS] = backend.address(zeros)
            with backend.scope(origin):
                totals = Totals(prepared.work.layout, backend)
                try:
                    if (columns := repeat(prepared, addresses, rules, totals)) is not None:
                        return finish(totals, columns, None)  # type: ignore[no-any-return]
                except ValueError:
                    pass  # the full path words the error

    with opened(y, scores, options, by, labelled=labelled, effort=effort) as (problem, batch):
        totals, columns, finish = begin(problem, batch)
        result: T = finish(totals, columns, batch)
        if earlier:
            _earlier_calls[call] = None
        elif call and call not in _earlier_calls and batch.backend is backend:
            zeros = batch.labels if y is None else None
            if zeros is not None:
                addresses[_LABELS] = backend.address(zeros)
            if found := pass_to_repeat(totals, batch, addresses):
                if len(_earlier_calls) > MOST_CALLS:
                    _earlier_calls.clear()
                _earlier_calls[call] = *found, finish, zeros
        return result
