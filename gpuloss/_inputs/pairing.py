"""Check that the rows of data frames and series belong together, by what they say of themselves."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .class_order import order_like, places_of, single_names, truth_order
from .classes import given_classes
from .columns import require_one_side
from .encoding import brief
from .frames import (
    Headers,
    Keys,
    as_table,
    counts_from_zero,
    header_of,
    is_known_table,
    is_labelled,
    require_same_keys,
    row_keys,
    selected,
    without_keys,
)
from .groupings import argument_name, groupings_of
from .options import Options
from .outcomes import costs_in
from .per_row import converted, per_row


def _is_one_label(y: Any) -> bool:
    return isinstance(y, str | int) or getattr(y, "shape", None) in ((), (1,)) or (type(y) is list and len(y) == 1)


def paired_rows(y: Any, scores: Any, by: Any, options: Options) -> tuple[Any, Any, Any, Options, Headers | None]:
    """Check that the arguments' keys agree. They come back without key columns, and with the names of the others.

    `by` comes back as a dict of groupings.
    """
    listed = {"y": y, "scores": scores, "reference": options.get("reference")}
    if type(scores) is not np.ndarray:
        scores = as_table("scores", scores, _is_one_label(y))
    if listed["reference"] is not None:
        options = options | {"reference": as_table("reference", listed["reference"], _is_one_label(y))}
    if options.get("multilabel"):
        y = as_table("y", y)
    by = groupings_of(by, y)
    arrays = y, scores, options.get("weights"), options.get("clusters"), options.get("reference")
    if not any([own is not None and is_labelled(own) for own in (*arrays, *by.values(), *costs_in(options).values())]):
        return y, scores, by, options, None
    transposed = options.get("class_axis", -1) in (0, -2)
    for option in ("classes", "names"):
        if isinstance(once := options.get(option), Iterator):  # which can be read only once
            options = options | {option: list(once)}  # type: ignore[assignment]
    classes = set(given_classes(options) or ())
    keys: dict[str, Keys] = {}
    names: dict[str, list[Any] | None] = {}

    def take_apart(name: str, value: Any) -> Any:
        if is_labelled(value):
            value, keys[name] = without_keys(value, classes, transposed and len(value.shape) == 2)
            names[name] = header_of(value, transposed)
            if type(listed.get(name)) in (list, tuple) and counts_from_zero(value.index):
                keys[name].pop(None)  # a list has no index
        return value

    given: Any = converted(per_row(options, y=y, scores=scores, by=by.get(None, by or None)), take_apart)
    for title, groups in by.items():  # a grouping that has the name of a key must agree with it
        if title is not None and is_labelled(groups) and str(title).casefold() in row_keys(keys):
            keys[argument_name(title)][str(title).casefold()] = np.asarray(groups)
    require_same_keys(keys)
    truth, columns, reference = (names.pop(name, None) for name in ("y", "scores", "reference"))
    wanted = columns or truth
    for name, own in names.items():
        if own and wanted and len(own) > 1 and truth_order(own, wanted) not in (None, list(range(len(own)))):
            raise ValueError(f"{name} has the columns {brief(own)}; put them in the order of {brief(wanted)}")
    y, scores = given.pop("y", None), given.pop("scores", None)
    by = {None: given.pop("by")} if None in by else given.pop("by", {})
    return y, scores, by, options | given, Headers(truth, columns, 0 if transposed else 1, reference, row_keys(keys))


def refuse_column_names(by: dict[Any, Any], options: Mapping[str, Any]) -> None:
    """In a call on all the rows, one text would make them all one group or cluster."""
    for option, value in (("by", by.get(None)), ("clusters", options.get("clusters"))):
        if isinstance(value, str):
            raise ValueError(f"{option} is {value!r:.60}; pass that column itself, as in {option}=table[{value!r:.60}]")


def aligned(models: Mapping[str, Any]) -> list[Any]:
    """Scores for the same rows, by what to call them in errors.

    Data frames with the same classes all get the first one's order, which a prior, a cost and a threshold refer to.
    """
    apart = {name: without_keys(scores, (), False) for name, scores in models.items() if is_labelled(scores)}
    require_same_keys({name: keys for name, (_, keys) in apart.items()})
    singles = [table for table, _ in apart.values() if single_names([header_of(table)])]
    if all(np.asarray(table).dtype.kind == "f" for table in singles):  # and so no predicted labels
        require_one_side(single_names(map(header_of, singles)))
    headers = {name: header_of(table) or [] for name, (table, _) in apart.items() if is_known_table(table)}
    found, firsts = dict(models), dict[str, list[Any]]()
    for name, own in headers.items():
        orders = (order_like(own, first, (name, earlier)) for earlier, first in firsts.items())
        if (order := next(filter(None, orders), None)) is None:
            firsts[name] = own
        elif order != sorted(order):
            every = header_of(models[name]) or []
            wanted = [column for column in every if column not in own] + [own[place] for place in order]
            found[name] = selected(models[name], places_of(wanted, every))
    return list(found.values())
