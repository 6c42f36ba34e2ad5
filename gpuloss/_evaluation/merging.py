"""Check that streams belong together, and add up their snapshots."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from .._backend import Backend, Origin, bfloat16
from .._inputs import Problem, problem_for
from .._scan import Rules, Sweep
from .._scan.kept import Kept, row_bytes
from .._scan.totals import lay_out
from .plan import Plan, Request
from .snapshot import Snapshot
from .state import State


def _plan_of(settings: dict[str, Any], shape: dict[str, Any]) -> Plan:
    problem = problem_for(settings["options"], shape["columns"], shape["labels"], shape["classes"])
    return Plan(problem, Request(**settings["request"]), False)


def _require_same(plan: Plan, shape: dict[str, Any], other: Snapshot) -> None:
    assert other.shape is not None
    theirs = _plan_of(other.settings, other.shape)
    pairs = {f.name: [getattr(p.problem, f.name) for p in (plan, theirs)] for f in fields(Problem)}
    pairs["ignore"] = [sorted(map(repr, values)) for values in pairs["ignore"]]
    pairs["names"] = [repr(list(p.problem.titles)) for p in (plan, theirs)]
    pairs["metrics"] = [sorted((*p.names, *p.views)) for p in (plan, theirs)]
    pairs |= {"bins": [plan.job.bins, theirs.job.bins], "confidence_level": [plan.resamples, theirs.resamples]}
    pairs |= {
        "by": [s["groups"] is None for s in (shape, other.shape)],
        "dtype": [shape["levels"], other.shape["levels"]],
    }
    for name, (ours, given) in pairs.items():
        if not np.array_equal(ours, given):
            title = {"names": "classes", "shift": "score_prior", "form": "columns"}.get(name, name)
            raise ValueError(f"these evaluators cannot be merged: they differ in {title}")


def combined(settings: dict[str, Any], parts: Sequence[Snapshot], backend: Backend, origin: Origin) -> State:
    """The sum of some snapshots, of which at least one has started, under an evaluator's settings."""
    shapes = [part.shape for part in parts if part.shape]
    parts, first = [part for part in parts if part.shape], shapes[0]
    plan = _plan_of(settings, first)
    for part in parts:
        _require_same(plan, first, part)
    if len({"cluster" in part.rows for part in parts}) > 1:
        raise ValueError("these evaluators cannot be merged: only some have clusters=")
    names = first["groups"] and (
        settings["groups"] or list(dict.fromkeys(name for s in shapes for name in s["groups"]))
    )
    index = {name: i for i, name in enumerate(names or [None])}
    if names and not all(name in index for s in shapes for name in s["groups"]):
        raise ValueError("these evaluators cannot be merged: they differ in groups")
    dtype = first["levels"] and (bfloat16() if first["levels"] == "bfloat16" else np.dtype(first["levels"]))
    job, problem = plan.job._replace(levels=bool(first["levels"])), plan.problem
    layout = lay_out(job, len(index), problem.n_labels, problem.n_classes, any("class_rows" in p.totals for p in parts))
    with backend.scope(origin):
        sweep, kept = (
            Sweep(layout, Rules(problem, backend), streaming=True),
            Kept(backend, settings["memory_limit"]),
        )
        kept.require_room(sum(len(p.rows.get("mark", ())) for p in parts), max(row_bytes(p.rows) for p in parts))
        for part, shape in zip(parts, shapes, strict=True):
            places = np.array([index[name] for name in shape["groups"] or [None]], np.int32)
            sweep.totals.absorb(part.totals, places)
            sweep.batches, sweep.cells = sweep.batches + shape["batches"], sweep.cells + shape["cells"]
            if part.rows:
                kept.append(part.rows | {"group": places[part.rows["group"]]} if names else part.rows)
    return State(plan, sweep, origin, names, dtype, kept)
