"""Check that streams belong together, and turn a state into a snapshot and back."""

from dataclasses import fields
from typing import Any

import numpy as np

from .._backend import Backend, Origin, bfloat16, to_numpy
from .._inputs import Problem, problem_for, with_inputs
from .._inputs.classes import given_classes
from .._inputs.groupings import declared_for
from .._inputs.outcomes import RowCosts
from .._scan import Rules, lay_out
from .plan import Plan, Request
from .roster import Roster
from .snapshot import Snapshot
from .state import State

_OPTION_NAMES = {
    "display": "names",
    "names": "classes",
    "ordered": "classes",
    "cost_by_row": "cost",
    "shift": "score_prior",
    "form": "columns",
    "stated_threshold": "threshold",
    "labelled": "y",
    "has_reference": "reference",
}


def snapshot_of(settings: dict[str, Any], state: State) -> Snapshot:
    problem, totals = state.problem, state.totals
    state.check()
    shape: dict[str, Any] = {"columns": problem.columns, "labels": problem.n_labels}
    shape |= {"classes": problem.names, "header": problem.header, "ordered": problem.ordered}
    shape |= {"keys": tuple(state.keys), "unproven": list(state.unproven)}
    shape |= {"groups": list(state.groups.places), "groupings": dict(state.groups.orders)}
    shape |= {"worst": state.worst.export() if state.worst else [], "batches": totals.batches, "cells": totals.cells}
    shape |= {"labelled": problem.labelled, "reference": problem.has_reference, "cost_by_row": problem.cost_by_row}
    shape["levels"] = state.level_dtype and state.level_dtype.name
    return Snapshot(settings, shape, totals.export(), {name: to_numpy(a) for name, a in state.columns.items()})


def _plan_of(settings: dict[str, Any], shape: dict[str, Any]) -> Plan:
    options = settings["options"] | ({"cost": RowCosts()} if shape.get("cost_by_row") else {})
    problem = problem_for(options, shape["columns"], shape["labels"], shape["classes"])
    problem.header, problem.ordered = shape["header"], shape.get("ordered", True)
    with_inputs(problem, settings["options"], shape.get("labelled", True), shape.get("reference", False))
    return Plan(problem, Request(**settings["request"]), False)


def _fits(declared: Any, shape: dict[str, Any]) -> bool:
    """Whether a snapshot has no groups beyond those that ``groups=`` declares."""
    titles, keys = list(shape["groupings"]), shape["groups"]
    if not isinstance(declared, dict):
        return declared is None or (len(titles) == 1 and set(keys) <= set(declared))
    pairs = keys if len(titles) > 1 else [(title, name) for title in titles for name in keys]
    allowed = {title: set(names) for title, names in declared.items()}
    return allowed.keys() <= set(titles) and all(name in allowed[title] for title, name in pairs if title in allowed)


def empty_state(settings: dict[str, Any], like: Snapshot, backend: Backend, origin: Origin) -> State:
    """One with these settings, and the shape that a snapshot's first batch fixed."""
    shape = like.shape
    assert shape is not None
    plan, groups = _plan_of(settings, shape), Roster()
    if shape["groupings"] and _fits(settings["groups"], shape):
        for title, declared in declared_for(shape["groupings"], settings["groups"]).items():
            groups.orders[title] = declared
        for title, declared in groups.orders.items():
            groups.places_of(groups.keys(title, declared or ()))
        groups.places_of(shape["groups"])
    dtype = shape["levels"] and (bfloat16() if shape["levels"] == "bfloat16" else np.dtype(shape["levels"]))
    job = plan.job._replace(levels=dtype is not None, groups_by_class="group_right" not in like.totals)
    layout = lay_out(
        job, len(groups.places) or 1, plan.problem.n_labels, plan.problem.n_classes, "class_rows" in like.totals
    )
    state = State(plan, Rules(plan.problem, backend), layout, origin, groups, dtype, settings["memory_limit"])
    if settings["options"].get("classes") is None:
        state.unproven = shape.get("unproven", ())
    return state


def _traits(plan: Plan) -> dict[str, Any]:
    """What must be the same in two streams, by the name of its option. The positive class changes others."""
    problem = plan.problem
    traits: dict[str, Any] = {"positive": problem.positive}
    for name in [field.name for field in fields(Problem) if field.name not in ("header", "names")]:
        value = getattr(problem, name)
        traits[name] = (value + 0.0).tobytes() if isinstance(value, np.ndarray) else value
    traits |= {"ignore": sorted(map(repr, problem.ignore)), "names": repr(list(problem.titles))}
    traits |= {"metrics": {*plan.names, *plan.views}, "bins": plan.job.bins}
    return traits | {"confidence_level": plan.resamples, "worst": plan.request.worst}


def require_same(state: State, settings: dict[str, Any], other: Snapshot) -> None:
    """`settings` are the state's. One that was empty has its shape from `other`, which they must allow."""
    shape = other.shape
    assert shape is not None and state.kept is not None
    ours, theirs = _traits(state.plan), _traits(_plan_of(other.settings, shape))
    differences = [_OPTION_NAMES.get(name, name) for name in ours if ours[name] != theirs[name]]
    header, listed = state.problem.header, None if settings is other.settings else given_classes(settings["options"])
    checks = {
        "classes": listed is None or list(listed) == list(state.problem.titles),
        "groups": _fits(settings["groups"], shape),
        "by": state.groups.orders.keys() == shape["groupings"].keys(),
        "dtype": (state.level_dtype and state.level_dtype.name) == shape["levels"],
        "clusters": not state.totals.cells or ("cluster" in state.kept.columns) == ("cluster" in other.rows),
        "the names or the order of their columns": state.problem.names
        or not (header and shape["header"])
        or list(header) == list(shape["header"]),
    }
    if differences := differences + [name for name, alike in checks.items() if not alike]:
        raise ValueError(f"these evaluators cannot be merged: they differ in {differences[0]}")
