"""Run a one-shot call: on arrays, on Dask arrays, or by repeating the pass of an earlier one."""

import contextlib
import sys
from typing import Any

from .._backend import locate
from .._inputs import Form, Options, backend_for, glance, is_labelled, is_mapped, opened
from .._inputs.head import has_head
from .._scan import Pass, Rules
from .heads import evaluator_of_head
from .plan import Plan, Request, plan_for
from .report import Report
from .roster import Roster
from .state import State

MOST_MAPPED_RANKED = 1 << 24
"""A memory map with more scores counts as not in memory, so the default report keeps no rows."""
_PLAIN = {str, int, float, bool, range, type(None)}

# Checking the arguments takes as long as a GPU needs for half a gigabyte, or a CPU for one megabyte.
# So a call that differs from an earlier one only in its arrays' addresses goes straight to that one's pass.
_earlier_calls: dict[Any, tuple[Plan, Rules, Pass, Any]] = {}


def _is_lazy(y: Any, scores: Any, reference: Any) -> bool:
    """Whether to work block by block. A data frame is in memory anyway, and its names must count."""
    dask = sys.modules.get("dask.array")
    if not dask or not any([isinstance(array, dask.Array) for array in (y, scores, reference)]):
        return False
    return not is_labelled(scores) and not is_labelled(reference) and not hasattr(y, "columns")


def report_for(y: Any, scores: Any, options: Options, request: Request, by: Any = None, effort: float = 1) -> Report:
    if has_head(scores, options.get("reference")):
        return evaluator_of_head(y, scores, options, request, by).result()
    if _is_lazy(y, scores, options.get("reference")):
        from .dask_arrays import report_of_blocks

        return report_of_blocks(y, scores, options, request, by)

    origin, addresses = locate(scores), []
    call: Any = None
    backend = backend_for(options.get("device"), origin, 0)
    if by is None and y is not None and request.confidence_level is None:
        plain = [(name, type(value), value) for name, value in options.items() if name not in ("weights", "reference")]
        if _PLAIN.issuperset([type(request.positive), *[kind for _, kind, _ in plain]]):
            seen, addresses = glance(backend, (y, scores, options.get("weights"), None, options.get("reference"))) or (
                None,
                [],
            )
            call = seen and (backend, backend.sizes, request, type(request.positive), seen, *plain)
    if known := _earlier_calls.get(call):
        plan, rules, prepared, level_dtype = known
        with backend.scope(origin), contextlib.suppress(ValueError):  # the full path words the error
            state = State(plan, rules, prepared.work.layout, origin, Roster(), level_dtype)
            if state.repeat(prepared, addresses):
                return state.report()

    with opened(y, scores, options, by, labelled=None, effort=effort) as (problem, batch):
        plan = plan_for(problem, request, not is_mapped(scores) or batch.labels.size <= MOST_MAPPED_RANKED)
        state = State.starting(plan, batch)
        state.add(batch)
        report = state.report(batch)
        from_values = problem.shift is not None or (problem.form == Form.HARD and options.get("classes") is None)
        if call and not from_values and batch.backend is backend and (found := state.pass_to_repeat(batch, addresses)):
            if len(_earlier_calls) > 256:
                _earlier_calls.clear()
            _earlier_calls[call] = plan, state.rules, found, state.level_dtype
        return report
