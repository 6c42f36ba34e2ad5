"""What `compare` needs of one model, from its scores or its evaluator: its reports, and its side of each test."""

import copy
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._backend import Array
from .._evaluation.evaluator import Evaluator
from .._evaluation.heads import evaluator_of_head
from .._evaluation.intervals import Builder
from .._evaluation.plan import Request
from .._evaluation.ranked_calls import SORTING_EFFORT
from .._evaluation.ranking import Rankings
from .._evaluation.report import Report
from .._evaluation.roster import each_group
from .._evaluation.state import State
from .._inputs import Batch, Options, brief
from .._inputs.head import has_head
from .._statistics.means import Mean
from ._bootstrap import Resampled, replicates_of, tallied
from ._rows import Correct, Ranks, correct_of, ranks_of
from ._same_rows import Seen, seen_in

Evidence = Correct | Ranks | Mean | Resampled
"""One model's side of McNemar's test, of DeLong's, or of the paired bootstrap."""
_COUNTED = ("accuracy", "top1_accuracy")


class Scanned(NamedTuple):
    """One model on all the rows, or on one group's."""

    report: Report
    evidence: dict[str, Evidence | ValueError]
    """For each metric; an error says why these rows allow no test."""
    seen: Seen | None
    """What an evaluator knows of its rows. Scores for one `y` need no check."""
    groups: dict[Any, "Scanned"]


def _evidence(built: Builder, metric: str) -> Evidence:
    """As far as possible, it is what the report's own interval was made from."""
    report, plan, sample = built.report, built.plan, built.sample
    if not math.isfinite(report[metric]):
        raise ValueError(f"{metric} is no finite number, so it cannot be compared. {' '.join(report.notes)}".strip())
    if metric in built.means:
        return built.means[metric]
    if not (sample.clustered or plan.problem.multilabel):
        if metric in _COUNTED and built.plain:
            return correct_of(built.sample_for(None, "roc_auc"))
        if metric == "roc_auc" and plan.problem.binary:
            return ranks_of(sample)
    if (drawn := built.replicates.get(metric)) is None:
        drawn = replicates_of(built.sample_for(None, "roc_auc"), plan, metric, built.draws)
    is_too_small = metric in plan.ranked and math.isnan(built.intervals[metric].low)
    return Resampled(report[metric], drawn, 1 if is_too_small else sample.n_units)


def _scanned(state: State, batch: Batch | None, metrics: Sequence[str], checked: bool) -> Scanned:
    report, plan, all_rows = state.report(batch, with_intervals=False), state.plan, state.rankings(batch)

    def part(own: Report, rankings: Rankings) -> Scanned:
        built = Builder(own, plan, rankings, is_compared=True)
        own = built.build()
        evidence: dict[str, Evidence | ValueError] = {}
        for metric in metrics:
            try:
                evidence[metric] = _evidence(built, metric)
            except ValueError as error:
                evidence[metric] = error
        return Scanned(own, evidence, seen_in(built.sample_for(None, "roc_auc"), state) if checked else None, {})

    places = report._groups.codes
    names = {place: name for name, place in places.items()}
    parts = {at: part(report.groups[names[at]], rows) for at, rows in each_group(state.groups, all_rows) if at in names}
    whole = part(report, all_rows)._replace(groups={name: parts[place] for name, place in places.items()})
    state.backend.wait()  # the evidence is read later, on another stream
    return whole


def of_evaluator(evaluator: Evaluator, request: Request, checked: bool = True) -> Scanned:
    """The level and the resamples are those of `request`. The evaluator stays as it is."""
    metrics = request.metrics or ()
    with evaluator._lock:
        if (state := evaluator._state) is None:
            raise ValueError("the evaluator has no rows")
        if not state.plan.resamples:
            raise ValueError("a paired test needs the rows, and an Evaluator keeps them only with confidence_level=")
        if missing := [metric for metric in metrics if metric not in state.plan.names]:
            raise ValueError(f"the evaluator has {brief(state.plan.names, 20)}, and not {missing[0]!r}")
        if binned := [metric.name for metric in state.plan.metrics if metric.binned and metric.name in metrics]:
            raise ValueError(f"a stream keeps no confidence for each row, so {binned[0]} is compared on whole scores")
        state.require_whole()
        state = copy.copy(state)
        plan = state.plan = copy.copy(state.plan)
        plan.request = request._replace(bins=plan.request.bins, positive=plan.request.positive)
        with state.backend.scope(state.origin, evaluator._home):
            return _scanned(state, None, metrics, checked)


def of_scores(y: Array, scores: Array, by: Any, request: Request, options: Options) -> Scanned:
    if has_head(scores, options.get("reference")):
        return of_evaluator(evaluator_of_head(y, scores, options, request, by), request, checked=False)
    with tallied(y, scores, by, request, options, SORTING_EFFORT) as (state, batch):
        return _scanned(state, batch, request.metrics or (), False)
