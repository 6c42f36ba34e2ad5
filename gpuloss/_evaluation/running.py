"""Run a one-shot call that gives a report: on arrays, on a `Head`, or on Dask arrays."""

import sys
from typing import Any

from .._inputs import Batch, Options, Problem, is_labelled, is_mapped
from .._inputs.head import has_head
from .heads import evaluator_of_head
from .plan import Request, plan_for
from .repeats import Begun, run_once
from .report import Report
from .state import State

MOST_MAPPED_RANKED = 1 << 24
"""A memory map with more scores counts as not in memory, so the default report keeps no rows."""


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

    def begin(problem: Problem, batch: Batch) -> Begun[Report]:
        plan = plan_for(problem, request, not is_mapped(scores) or batch.labels.size <= MOST_MAPPED_RANKED)
        state = State.starting(plan, batch)
        state.add(batch)
        return state.totals, state.columns, state.finish()

    purpose = request if request.confidence_level is None else None  # with intervals, it has a seed of its own
    return run_once(purpose, begin, y, scores, options, request.positive, by, None, effort)
