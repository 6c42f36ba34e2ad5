"""Run a one-shot call that gives a report: on arrays, on a `Head`, or on Dask arrays."""

import sys
from functools import partial
from typing import Any

from .._inputs import Batch, Options, Problem, is_labelled, is_mapped
from .._inputs.head import has_head
from .._inputs.numbering import WHITE
from .._scan import Sums, Totals
from .heads import evaluator_of_head
from .plan import Request, plan_for
from .repeats import Begun, Finish, run_once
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


def _may_have_other_classes(sums: Sums) -> bool:
    """For unnamed hard labels: whether they lack the last class, or the two sides may be numbered apart."""
    table = sums.on_host.tables["classes"]

    def sides_with(label: int) -> int:
        right, *others = table[:, 0, 0, label].tolist()
        return 2 if right else sum(map(bool, others[:2])) if "false" in sums.columns else 0

    return (last := sides_with(-1)) < 2 and (not last or sides_with(0) < 2 or table.shape[-1] == WHITE + 1)


def _if_as_before(finish: Finish[Report], n_groups: int, totals: Totals, columns: Any, batch: Batch | None) -> Report:
    """A repeated call takes the numbers of groups, and of unnamed hard labels, from the earlier one's values.

    The pass refuses any beyond them. This refuses a batch whose own values might have given something else.
    """
    report = finish(totals, columns, batch)
    if batch is None:
        tallied = report._tallied
        is_doubtful = tallied.problem.counts_its_classes and _may_have_other_classes(tallied.sums)
        if is_doubtful or (n_groups and len(report.groups) < n_groups):
            raise ValueError("this batch is unlike the earlier one")
    return report


def _begin(request: Request, mapped: bool, problem: Problem, batch: Batch) -> Begun[Report]:
    state = State.starting(plan_for(problem, request, not mapped or batch.labels.size <= MOST_MAPPED_RANKED), batch)
    state.add(batch)
    finish: Finish[Report] = state.finish()
    if batch.groupings or problem.counts_its_classes:
        finish = partial(_if_as_before, finish, len(state.groups.places))
    return state.totals, state.columns, finish


def report_for(y: Any, scores: Any, options: Options, request: Request, by: Any = None, effort: float = 1) -> Report:
    if has_head(scores, options.get("reference")):
        return evaluator_of_head(y, scores, options, request, by).result()
    if _is_lazy(y, scores, options.get("reference")):
        from .dask_arrays import report_of_blocks

        return report_of_blocks(y, scores, options, request, by)

    is_repeated = request.confidence_level is None  # with intervals, a call has a seed of its own
    begin = partial(_begin, request, is_mapped(scores))
    return run_once(request if is_repeated else None, begin, y, scores, options, request.positive, by, None, effort)
