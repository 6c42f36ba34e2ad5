"""Whether evaluators saw the same rows, by all that they keep of them: labels, weights, keys and clusters."""

from typing import Any, NamedTuple

import numpy as np

from .._backend import HOST, Array, to_numpy
from .._evaluation.key_digest import KeyDigest
from .._evaluation.plan import Plan
from .._evaluation.report import Report
from .._evaluation.state import State
from .._scan.clusters import folded
from .._statistics.sample import Sample

_WEIGHT_TOLERANCE = 1e-6
"""Weights may have come in float32 for one model, and been summed in another order."""
_NAME_THE_ROWS = (
    "Give every evaluator the same rows in the same order; or pass each row's id, or its document's, as clusters=, "
    "and any order will do"
)


class Seen(NamedTuple):
    """The rows that count, on the host."""

    columns: dict[str, Array]
    plan: Plan
    keys: KeyDigest | None
    """If every batch had keys."""


def seen_in(sample: Sample, state: State) -> Seen:
    labels = sample.problem.n_labels
    counts = np.repeat(to_numpy(sample.kept).reshape(-1, labels).any(axis=1), labels)
    columns = {"mark": sample.columns["mark"], "mass": sample.weights}
    if sample.clustered:
        columns["cluster"] = sample.columns["cluster"]
    keys = state.keys if state.keys.cells == state.totals.cells else None
    return Seen({name: to_numpy(values)[counts] for name, values in columns.items()}, state.plan, keys)


def _settings(plan: Plan) -> dict[str, Any]:
    """What gives a metric its meaning. The kind of scores and the threshold belong to a model, so they may differ."""
    problem = plan.problem
    return {
        "classes": None if list(problem.titles) == list(range(len(problem.titles))) else list(problem.titles),
        "multilabel": problem.multilabel and problem.n_labels,
        "positive": (problem.positive, None if problem.has_positive else plan.column),
        "average_over": problem.average_over,
        "prior": None if problem.prior is None else problem.prior.tolist(),
        "cost": problem.cost_by_row if problem.cost is None else problem.cost.tobytes(),
    }


def _first_difference(a: dict[str, Array], b: dict[str, Array], n_labels: int) -> str | None:
    length = min(a["mark"].size, b["mark"].size)
    differing = {name: a[name][:length] != b[name][:length] for name in a}
    differing["mass"] = ~np.isclose(a["mass"][:length], b["mass"][:length], _WEIGHT_TOLERANCE, 0)
    if "cluster" in a:
        if not np.array_equal(np.unique(a["cluster"]), np.unique(b["cluster"])):
            return "their clusters are not the same"
        alike = a["mark"].size == b["mark"].size and not any(own.any() for own in differing.values())
        return None if alike else "a cluster has other labels or weights in one than in the other"
    for name, what in (("mark", "label"), ("mass", "weight")):
        if differing[name].any():
            return f"the {what} differs at row {differing[name].argmax() // n_labels} of those that are not ignored"
    return None


def _class_weights(report: Report) -> Array:
    return np.trim_zeros(to_numpy(report._tallied.weighted.support).reshape(-1), "b")


def _difference(a: Seen, b: Seen, reports: tuple[Report, Report]) -> str | None:
    if reports[0].rows != reports[1].rows:
        return f"one has {reports[0].rows:,} rows, and the other {reports[1].rows:,}"
    if ("cluster" in a.columns) != ("cluster" in b.columns):
        return "only one of them was given clusters="
    n_labels, columns = a.plan.problem.n_labels, [a.columns, b.columns]
    if "cluster" in a.columns:  # among very many classes, a cluster's totals no longer tell its labels
        columns = [folded(HOST, own, n_labels, a.plan.by_class and b.plan.by_class) for own in columns]
    if found := _first_difference(columns[0], columns[1], n_labels):
        return found
    if a.keys and b.keys and "cluster" not in a.columns and (found := a.keys.difference(b.keys)):
        return found
    first, second = map(_class_weights, reports)
    if reports[0]._tallied.by_class and reports[1]._tallied.by_class:
        alike = first.shape == second.shape and np.allclose(first, second, _WEIGHT_TOLERANCE, 0)
        return None if alike else "their labels differ"
    return None


def require_same_rows(who: str, a: Seen, b: Seen, reports: tuple[Report, Report]) -> None:
    """Refuse two evaluators, called `who`, unless their rows pair."""
    ours, theirs = _settings(a.plan), _settings(b.plan)
    if differing := [name for name in ours if ours[name] != theirs[name]]:
        raise ValueError(f"{who} differ in {differing[0]}, so their metrics do not mean the same")
    if not (a.plan.problem.labelled and b.plan.problem.labelled) and "cluster" not in a.columns:
        raise ValueError(
            f"{who} keep no labels, so nothing shows that their rows pair; pass each row's id, or its document's, "
            "as clusters= to every update"
        )
    if found := _difference(a, b, reports):
        raise ValueError(f"{who} did not see the same rows: {found}. {_NAME_THE_ROWS}")
