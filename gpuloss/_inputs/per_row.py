"""The arguments that have an entry for each row. Of these, `by` and `cost` may each hold several arrays."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .groupings import groupings_of
from .outcomes import RowCosts, costs_in

Arguments = dict[str, Any]
"""By the names that `Evaluator.update` has for them."""


def per_row(options: Mapping[str, Any], **more: Any) -> Arguments:
    """Those that are given, among a call's options and its other arguments. Named groupings come as a dict."""
    given = {**options, **more}
    found = {name: given.get(name) for name in ("y", "scores", "weights", "clusters", "reference")}
    groupings = groupings_of(given.get("by"), found["y"])
    found |= {"by": groupings.get(None, groupings or None), "cost": costs_in(given) or None}
    return {name: value for name, value in found.items() if value is not None}


def converted(arguments: Mapping[str, Any], convert: Callable[[str, Any], Any]) -> Arguments:
    """The same arguments with ``convert(name, array)`` for each array. The name is the one that errors use."""
    found: Arguments = {}
    for name, value in arguments.items():
        if name == "cost" and isinstance(value, Mapping):
            costs = {key: convert(f"cost[{key!r}]", own) for key, own in value.items() if np.ndim(own)}
            found[name] = RowCosts({**value, **costs})
        elif name == "by" and isinstance(value, Mapping):
            found[name] = {title: convert(f"by[{title!r:.60}]", keys) for title, keys in value.items()}
        else:
            found[name] = convert(name, value)
    return found


def each_array(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """By the name that errors use."""
    found: dict[str, Any] = {}
    converted(arguments, found.setdefault)
    return found


def rows_of(arguments: Arguments, index: Any) -> Arguments:
    return converted(arguments, lambda _, array: array[index])
