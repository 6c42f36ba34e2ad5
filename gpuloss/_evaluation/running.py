"""Run a one-shot call: on arrays, on Dask arrays, or by repeating the launches of an earlier one."""

import contextlib
import sys
from typing import Any, NamedTuple

from .._backend import locate
from .._inputs import Form, Options, backend_for, glance, is_mapped, opened
from .._scan import Rules, Sweep
from .._scan.totals import Layout
from .plan import Plan, Request, plan_for
from .report import Report
from .state import State

MOST_MAPPED_RANKED = 1 << 24
"""A memory map with more scores counts as not in memory, so the default report keeps no rows."""
_PLAIN = {str, int, float, bool, range, type(None)}


class _Recalled(NamedTuple):
    plan: Plan
    layout: Layout
    rules: Rules
    level_dtype: Any
    replay: Any


_RECALLED: dict[Any, _Recalled] = {}


def report_for(y: Any, scores: Any, options: Options, request: Request, by: Any = None, effort: float = 1) -> Report:
    if (dask := sys.modules.get("dask.array")) and (isinstance(scores, dask.Array) or isinstance(y, dask.Array)):
        from .dask_arrays import report_of_blocks

        return report_of_blocks(y, scores, options, request, by)

    # Checking the arguments and laying out the work takes as long as a GPU needs for half a gigabyte, or a
    # CPU for one megabyte. So it is done once for each combination of shapes, dtypes and plain options.
    origin, key, addresses = locate(scores), None, None
    backend = backend_for(options.get("device"), origin, 0)
    if by is None and request.positive is None and request.confidence_level is None:
        plain = tuple([item for item in options.items() if item[0] != "weights"])
        seen = glance(backend, (y, scores, options.get("weights"), None))
        if seen and y is not None and all([type(value) in _PLAIN for _, value in plain]):
            key, addresses = (backend, request, plain, seen[0]), seen[1]
    if addresses and (known := _RECALLED.get(key)):
        with backend.scope(origin), contextlib.suppress(ValueError):  # the full path words the error
            sweep = Sweep(known.layout, known.rules)
            if sweep.repeat(known.replay, addresses):
                return State(known.plan, sweep, origin, None, known.level_dtype).report()

    with opened(y, scores, options, by, effort=effort) as (problem, batch):
        plan = plan_for(problem, request, not is_mapped(scores) or batch.labels.size <= MOST_MAPPED_RANKED)
        state = State.starting(plan, batch)
        state.add(batch)
        report = state.report(batch)
        sweep, counted = state.sweep, problem.form == Form.HARD and problem.names is None  # K came from the values
        if addresses and not counted and sweep.backend is backend and (replay := sweep.recording(batch, addresses)):
            if len(_RECALLED) > 256:
                _RECALLED.clear()
            _RECALLED[key] = _Recalled(plan, sweep.totals.layout, sweep.rules, state.level_dtype, replay)
        return report
