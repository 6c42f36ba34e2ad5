"""The mergeable state behind every report: one-shot, streaming and distributed."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .._backend import Array, Backend, Origin
from .._inputs import Batch, Problem, brief, positive_integer
from .._metrics import Metric, Weighted, default_metrics, find_metric, job_for
from .._metrics._catalog import NAMES, require_readable
from .._primitives import Sums, Sweep
from .._primitives.totals import HEADER
from .report import Report
from .results import Tallied, over_labels

VIEWS = ("confusion", "calibration")


class Plan:
    """The metrics and views of a report, and the one pass that gives them."""

    def __init__(self, problem: Problem, names: str | Iterable[str] | None, bins: int = 15) -> None:
        self.notes: list[str] = []
        if names is None:
            names = default_metrics(problem)
            if problem.kind is None:
                self.notes.append('pass kind="logits" or kind="probabilities" to get log_loss, brier and ece')
        names = [names] if isinstance(names, str) else list(dict.fromkeys(names))
        if not names:
            raise ValueError("metrics is empty; name at least one, or leave it out for the default report")
        self.views = tuple([name for name in names if name in VIEWS])
        self.metrics = [find_metric(name, problem, NAMES + VIEWS) for name in names if name not in VIEWS]
        needed = self.metrics
        if "confusion" in self.views:
            require_readable("confusion", "decisions", problem)
        if "calibration" in self.views:
            require_readable("calibration", "probabilities", problem)
            needed = [*needed, find_metric("ece", problem)]
        self.job = job_for(needed, problem, positive_integer("bins", bins), "confusion" in self.views)


def _table(metrics: list[Metric], sums: Sums, problem: Problem) -> Array:
    """(rows, total weight, then each metric; group; label)"""
    xp = sums.backend.xp
    w = Weighted(sums, problem)
    return xp.stack([xp.sum(w.rows, axis=-1), w.total, *[metric.value(w) for metric in metrics]])


class State:
    """A plan's totals so far."""

    def __init__(
        self,
        plan: Plan,
        problem: Problem,
        backend: Backend,
        origin: Origin,
        group_names: Sequence[Any] | None,
        weighted: bool,
        streaming: bool = False,
    ) -> None:
        self.plan, self.problem, self.origin, self.group_names = plan, problem, origin, group_names
        self.sweep = Sweep(plan.job, problem, backend, len(group_names or [None]), weighted, streaming)

    def add(self, batch: Batch) -> None:
        self.sweep.add(batch)

    def _report(self, table: Array, tallied: Tallied, groups: dict[Any, Report]) -> Report:
        """From one group's slice of `_table`."""
        metrics, values = self.plan.metrics, table[2:]
        notes = list(self.plan.notes) if tallied.group is None else []
        if (undefined := np.isnan(values)).any():
            for metric, missing in zip(metrics, undefined, strict=True):
                why = metric.undefined if table[1].any() else "no row has weight"
                if missing.all():
                    notes.append(f"{metric.name} is undefined: {why}")
                elif missing.any():
                    names = brief([self.problem.titles[i] for i in np.flatnonzero(missing)])
                    notes.append(f"{metric.name} leaves out the labels {names}, for which it is undefined")
        named = dict(zip([metric.name for metric in metrics], over_labels(values).tolist(), strict=True))
        return Report(
            named, tallied, self.plan.views, int(table[0].max()), self.sweep.backend.name, tuple(notes), groups
        )

    def report(self, batch: Batch | None = None) -> Report:
        """Wait for the device, raise any flagged fault, and compute. `batch` is the only one, if at hand."""
        problem, metrics = self.problem, self.plan.metrics
        header, sums = self.sweep.totals.read(snapshot=batch is None)
        xp, pooled = sums.backend.xp, sums if self.group_names is None else sums.pooled()
        with np.errstate(all="ignore"):  # 0/0 is NaN by design
            table = _table(metrics, pooled, problem)
            if self.group_names is not None:
                table = xp.concat([table, _table(metrics, sums, problem)], axis=1)
        if xp is not np:  # one wait for both
            fetched = sums.backend.get(xp.concat([header, xp.reshape(table, (-1,))]))
            header, table = fetched[:HEADER], fetched[HEADER:].reshape(table.shape)
        self.sweep.check(header, batch)
        if not table[1, 0].any():
            if table[0, 0].any():
                raise ValueError("prior is zero for every class that occurs in y; give one of them a positive prior")
            raise ValueError("there are no rows to evaluate: none was given, or every one is ignored or has weight 0")
        if np.isinf(table[1]).any():
            raise ValueError("weights sum to more than float64 can hold; scale them down")
        groups = {
            name: self._report(table[:, 1 + i], Tallied(sums, problem, self.origin, i), {})
            for i, name in enumerate(self.group_names or ())
            if table[0, 1 + i].any()
        }
        return self._report(table[:, 0], Tallied(pooled, problem, self.origin), groups)


def report_of(plan: Plan, problem: Problem, batch: Batch) -> Report:
    state = State(plan, problem, batch.backend, batch.origin, batch.group_names, batch.weights is not None)
    state.add(batch)
    return state.report(batch)
