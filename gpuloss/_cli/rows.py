"""Rows in memory, and the order of their classes."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._backend import Array
from .._inputs import brief

Sides = dict[tuple[str, str], Array]
"""What else the rows have, such as weights and groups, by the option and the name that it gives."""
REFERENCE = ("reference", "")


@dataclass
class Rows:
    """Each array has the rows on its first axis."""

    y: Array | None
    scores: Array
    sides: Sides
    classes: Sequence[Any] | None

    @property
    def has_one_score(self) -> bool:
        """Whether there is one score, or one predicted label, for each true label."""
        return bool(self.scores.size == (len(self.scores) if self.y is None else self.y.size))

    def taken(self, order: Array | slice) -> "Rows":
        """Some of the rows, or all in another order."""
        if not isinstance(order, slice) and len(order) == len(self.scores) and (np.diff(order) == 1).all():
            return self
        y = None if self.y is None else self.y[order]
        return Rows(y, self.scores[order], {side: values[order] for side, values in self.sides.items()}, self.classes)


def swapped(values: Array, arguments: Namespace) -> Array:
    """Under --class-axis 0 the rows are on the second axis. This brings them to the first, or back."""
    return values.swapaxes(0, 1) if getattr(arguments, "class_axis", -1) == 0 and values.ndim > 1 else values


def concatenated(arrays: Sequence[Array]) -> Array:
    if len({array.shape[1:] for array in arrays}) > 1:
        shapes = list(dict.fromkeys(array.shape for array in arrays))
        raise ValueError(f"the shards do not fit together: they have the shapes {brief(shapes)}")
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def joined_sides(parts: Sequence[Sides]) -> Sides:
    in_all = [side for side in parts[0] if all(side in part for part in parts)]
    return {side: concatenated([part[side] for part in parts]) for side in in_all}


def joined(parts: Sequence[Rows]) -> Rows:
    y = None if any(part.y is None for part in parts) else concatenated([part.y for part in parts])
    scores = concatenated([part.scores for part in parts])
    return Rows(y, scores, joined_sides([part.sides for part in parts]), parts[-1].classes)


def are_equal(a: Array, b: Array) -> bool:
    return bool(a.shape == b.shape and np.all((a == b) | ((a != a) & (b != b))))


def reordered(values: Array, own: Sequence[Any], wanted: Sequence[Any], arguments: Namespace) -> Array:
    """An array whose classes are `own`, with those in the `wanted` order."""
    if list(own) == list(wanted):
        return values
    places = {name: i for i, name in enumerate(own)}
    return np.take(values, [places[name] for name in wanted], getattr(arguments, "class_axis", -1) or 1)


def in_order_of(rows: Rows, classes: Sequence[Any] | None, owner: object, arguments: Namespace) -> Rows:
    """The same rows with the classes in another file's order."""
    if classes is None or rows.classes is None or list(rows.classes) == list(classes):
        return replace(rows, classes=classes or rows.classes)
    is_one_score = rows.has_one_score and not arguments.multilabel
    if set(rows.classes) != set(classes) or (is_one_score and arguments.kind != "labels"):
        raise ValueError(f"{owner} has the classes {brief(rows.classes)}, but another file has {brief(classes)}")
    own = rows.classes

    def moved(values: Array, has_classes: bool) -> Array:
        return reordered(values, own, classes, arguments) if has_classes and values is not None else values

    sides = {side: moved(values, side == REFERENCE and not is_one_score) for side, values in rows.sides.items()}
    return Rows(moved(rows.y, arguments.multilabel), moved(rows.scores, not is_one_score), sides, classes)


def shared_classes(models: Mapping[Any, Rows]) -> Sequence[Any] | None:
    """One score has its classes in an order that cannot change, so that order comes first."""
    named = {name: rows for name, rows in models.items() if rows.classes is not None}
    if not named:
        return None
    owner = next((name for name, rows in named.items() if rows.has_one_score), next(iter(named)))
    classes = list(named[owner].classes or ())
    if len(named) == len(models):
        return classes
    for indices in (list(range(len(classes))), [-1, 1]):
        if set(classes) == set(indices):
            return indices
    raise ValueError(f"only {owner} names its classes, {brief(classes)}; pass --classes in the order of the others'")
