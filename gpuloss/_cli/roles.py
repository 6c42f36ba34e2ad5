"""Which columns or arrays of a file are the labels, the weights, groups and clusters, and the classes."""

import re
from argparse import Namespace
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._backend import Array
from .._inputs import brief, check_names, is_index, value_of
from .arrays import Arrays
from .files import Source, find
from .keys import SpareColumns
from .layout import tidy
from .rows import Sides, swapped
from .tables import Table

AMOUNTS = ("weights", "cost")
"""The options whose columns hold numbers, where the others hold names."""
_CLASSES = re.compile(r"(?i)classes_?|class_?names")


@dataclass
class Labels:
    y: Array
    """None if a job that needs no labels has none."""
    columns: list[str]
    """Where they were."""
    sides: Sides = field(default_factory=dict)
    names: list[Any] | None = None
    """What each column of multilabel truth is called."""


def values_of(source: Source, name: str) -> Array:
    """Labels or groups. A table's are numbers if all spell one, else objects, and an empty cell is NaN."""
    if isinstance(source, Arrays):
        return source[name]
    if source.is_list(name):
        return source.numbers([name])
    if (numbers := source.whole_numbers(name)) is not None:
        return numbers
    cells = source.texts(name)
    places = {cell: i for i, cell in enumerate(dict.fromkeys(cells))}
    values = [value_of(text) if text else np.nan for text in map(tidy, places)]
    fractions = [(tidy(text), v) for text, v in zip(places, values, strict=True) if isinstance(v, float) and v % 1 > 0]
    if len(dict(fractions)) > len({value for _, value in fractions}):  # 3.1 and 3.10 are codes, and differ
        values = [tidy(text) or np.nan for text in places]
    are_objects = any(isinstance(value, str) or abs(value) > 2**53 for value in values)
    codes = np.fromiter(map(places.__getitem__, cells), np.int32, len(cells))
    return np.array(values, dtype=object if are_objects else None)[codes]


def _are_ignored(labels: Array, arguments: Namespace) -> Array:
    found = np.zeros(labels.shape, bool)
    for ignored in arguments.ignore or ():
        found |= labels == ignored if ignored == ignored else labels != labels
    return found


def ignored_rows(y: Array | None, arguments: Namespace) -> Array:
    return _are_ignored(y, arguments) if y is not None and y.ndim == 1 else np.False_


def possible_keys(scores: Source, names: Sequence[str]) -> list[str]:
    """The columns of a file of scores that another file, with these names, has too. Scores have fractions."""
    return [name for name in scores.names if name and find(names, name) and not scores.has_fractions(name)]


def named_sides(arguments: Namespace) -> list[tuple[str, str]]:
    """Each option that names a column or an array of the rows, with that name."""
    costs = arguments.cost.values() if isinstance(arguments.cost, dict) else ()
    named = [("weights", arguments.weights), ("clusters", arguments.clusters)]
    named += [("by", name) for name in arguments.by] + [("cost", name) for name in costs]
    return [(option, name) for option, name in named if isinstance(name, str)]


def sides_of(source: Source, arguments: Namespace) -> Sides:
    sides = {}
    for option, name in named_sides(arguments):
        if (own := find(source.names, name)) is None:
            continue
        if option in AMOUNTS and isinstance(source, Table):
            sides[option, name] = source.numbers([own])[:, 0]
        else:
            sides[option, name] = values_of(source, own)
    return sides


def spare_columns(
    sources: Sequence[Source], used: Iterable[str | None], rows: int, arguments: Namespace
) -> SpareColumns:
    amounts = [find(sources[0].names, name) for option, name in named_sides(arguments) if option in AMOUNTS]
    return SpareColumns(sources, [*used, *amounts, _classes_array(sources[0])], rows)


def unclaimed(source: Source, arguments: Namespace) -> list[str]:
    """The columns or arrays that no option names."""
    named = [arguments.label, *[name for spellings in arguments.key or () for name in spellings]]
    claimed = {find(source.names, name) for name in named + [name for _, name in named_sides(arguments)]}
    claimed.add(_classes_array(source))
    return [name for name in source.names if name not in claimed]


def _classes_array(source: Source) -> str | None:
    """The array that names the columns of the others."""
    return next(filter(_CLASSES.fullmatch, source.names), None) if isinstance(source, Arrays) else None


def stored_classes(source: Source) -> list[Any] | None:
    name = _classes_array(source)
    return list(check_names(values_of(source, name).reshape(-1), name)) if name else None


def _no_labels(source: Source, arguments: Namespace, more: str) -> ValueError:
    return ValueError(
        f"{source.path} has no {arguments.label!r}, only {brief(source.names)}; name the labels with --label{more}"
    )


def labels_in(source: Source, name: str, arguments: Namespace) -> Labels:
    names = stored_classes(source) if arguments.multilabel else None
    y = np.atleast_1d(values_of(source, name))
    if arguments.multilabel and isinstance(source, Arrays):
        y = swapped(y, arguments)
    return Labels(y, [name], sides_of(source, arguments), names)


def labels_are_optional(arguments: Namespace) -> bool:
    return bool(arguments.label == "label" and (arguments.reference or arguments.kind == "log_likelihood"))


def own_labels(source: Source, arguments: Namespace) -> Labels:
    """The labels in a file of scores."""
    name = find(source.names, arguments.label)
    if name is None and labels_are_optional(arguments):
        return Labels(None, [], sides_of(source, arguments))
    if source.names == [""]:
        raise ValueError(f"{source.path} has one array, so the labels need a file of their own; name it with --labels")
    if name is None:
        raise _no_labels(source, arguments, ", or give a file of labels")
    return labels_in(source, name, arguments)


def _is_truth(table: Table, name: str, may_be_key: bool, arguments: Namespace) -> bool:
    """Whether a column is meant as multilabel truth, even if a cell of it is wrong."""
    values = values_of(table, name)
    is_bit = (values == 0) | (values == 1)
    if may_be_key:
        return bool((is_bit | _are_ignored(values, arguments)).all())
    return table.is_numeric(name) or bool(is_bit.any())


def separate_labels(source: Source, arguments: Namespace, shared: Sequence[str]) -> Labels:
    """The labels in a file of their own, where they need no particular name. `shared` may be keys."""
    if name := find(source.names, arguments.label):
        return labels_in(source, name, arguments)
    others = [name for name in unclaimed(source, arguments) if not is_index(name)]
    if arguments.multilabel and isinstance(source, Table) and not any(map(source.is_list, others)):
        columns = [name for name in others if _is_truth(source, name, bool(find(shared, name)), arguments)]
        if not columns:
            raise ValueError(f"{source.path} has no columns of 0 and 1, which --multilabel needs")
        y = np.stack([values_of(source, name) for name in columns], axis=1)
        return Labels(y, columns, sides_of(source, arguments), columns)
    if len(others) > 1:
        others = [name for name in others if not find(shared, name)]
    if len(others) != 1 or (arguments.label != "label" and others != [""]):
        raise _no_labels(source, arguments, "; for a column of 0 and 1 for each label, pass --multilabel")
    (name,) = others
    if isinstance(source, Table) and (not isinstance(value_of(name), str) or name in source.texts(name)):
        raise ValueError(
            f"{source.path} seems to have no header: its first line, {name!r}, is a label; "
            f"add the line {arguments.label!r}"
        )
    return labels_in(source, name, arguments)
