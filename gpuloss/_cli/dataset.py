"""A job's rows from its files: shards of scores, with labels in them or beside them."""

import itertools
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from .._backend import Array
from .._inputs import brief, distinct
from . import files, roles
from .files import Source
from .keys import Join, Overlap, SpareColumns
from .roles import SIDES, Labels
from .tables import Table

MOST_JOINED_BYTES = 1 << 29
"""Smaller sets of shards are evaluated as one array; larger ones a shard at a time."""


@dataclass
class Rows:
    y: Array
    scores: Array
    sides: dict[str, Array]
    """The weights, groups and clusters."""
    classes: Sequence[Any] | None

    @property
    def has_one_score(self) -> bool:
        """Whether there is one score, or one predicted label, for each true label."""
        return bool(self.scores.size == self.y.size)


def _concatenated(arrays: Sequence[Array], axis: int = 0) -> Array:
    if len({a.shape[:axis] + a.shape[axis + 1 :] for a in arrays}) > 1:
        shapes = list(dict.fromkeys(a.shape for a in arrays))
        raise ValueError(f"the shards do not fit together: they have the shapes {brief(shapes)}")
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis)


def _joined_sides(parts: Sequence[dict[str, Array]]) -> dict[str, Array]:
    in_all = [side for side in parts[0] if all(side in part for part in parts)]
    return {side: _concatenated([part[side] for part in parts]) for side in in_all}


def _reordered(values: Array, own: Sequence[Any], wanted: Sequence[Any], axis: int) -> Array:
    """An array whose `axis` has the names `own`, with those in the `wanted` order."""
    places = {name: i for i, name in enumerate(own)}
    return values if list(own) == list(wanted) else np.take(values, [places[name] for name in wanted], axis)


class Dataset:
    """One model's rows. `chosen` names its scores, in the place of --scores."""

    def __init__(
        self, paths: Sequence[Path], label_paths: Sequence[Path], arguments: Namespace, chosen: Sequence[str] = ()
    ) -> None:
        self._arguments, self.paths = arguments, paths
        self._chosen = chosen or arguments.scores or ()
        self._refuse_double_use(label_paths)
        self._classes: Sequence[Any] | None = arguments.classes
        self._present: list[Any] = []
        """The labels that occur, where they have to say which columns are classes."""
        self._used: set[str | None] = set()
        """The columns of the scores' files that have a role."""
        self._places: list[Array] = []
        """For each shard, where its rows are among the separate labels: indices, or a slice if by position."""
        self._label_sources = list(map(self._open, label_paths))
        self.join: Join | None = None
        """That with the separate labels, if there are such."""
        self.spare: SpareColumns | None = None
        """Those of all rows, once `whole` has read them."""

    def _refuse_double_use(self, label_paths: Sequence[Path]) -> None:
        own, labels = ({path.resolve() for path in paths} for paths in (self.paths, label_paths))
        if len(own) < len(self.paths):
            raise ValueError("a file of scores is given twice, which would count its rows twice")
        if (name := files.find(self._chosen, self._arguments.label)) and not labels:
            raise ValueError(
                f"{name!r} cannot be both the labels and the scores; name the file of the true labels with --labels"
            )
        self._shares_a_file = bool(own & labels)

    @property
    def fits(self) -> bool:
        return len(self.paths) == 1 or sum(path.stat().st_size for path in self.paths) <= MOST_JOINED_BYTES

    def _open(self, path: Path) -> Source:
        return files.open_file(path, self._arguments)

    def score_axis(self, scores: Array) -> int:
        """That of the rows."""
        return int(self._arguments.class_axis == 0 and scores.ndim > 1)

    def _label_axis(self, y: Array) -> int:
        return self.score_axis(y) if self._arguments.multilabel else 0

    def _spare(self, sources: Sequence[Source], used: Iterable[str | None], rows: int) -> SpareColumns:
        weights = roles.side_columns(sources[0], self._arguments).get("weights")
        return SpareColumns(sources, [*used, weights, "classes"], rows)

    def _separate_labels(self, scores: Source) -> tuple[Labels, SpareColumns]:
        shared = roles.possible_keys(scores, self._label_sources[0].names)
        shared = [name for name in shared if not files.find(self._chosen, name)]
        first, *more = parts = [roles.separate_labels(s, self._arguments, shared) for s in self._label_sources]
        if any(set(part.names or ()) != set(first.names or ()) for part in more):
            raise ValueError("the shards of labels have different columns")
        axis, class_axis = self._label_axis(first.y), self._arguments.class_axis
        y = _concatenated([_reordered(p.y, p.names or (), first.names or (), class_axis) for p in parts], axis)
        labels = replace(first, y=np.atleast_1d(y), sides=_joined_sides([part.sides for part in parts]))
        return labels, self._spare(self._label_sources, first.columns, labels.y.shape[axis])

    def _find_scores(self, source: Source, labels: Sequence[Labels], shared: Sequence[str] = ()) -> roles.Scores:
        arguments = self._arguments
        if isinstance(source, Table) and not (self._present or self._classes or arguments.multilabel):
            values = dict.fromkeys(value for part in labels for value in distinct(part.y))
            kept = [value for value in values if value not in (arguments.ignore or ())]
            self._present = [int(v) if isinstance(v, float) and v.is_integer() else v for v in kept]
        found = roles.find_scores(source, self._chosen, arguments, labels[0], self._present, self._classes, shared)
        self._used |= {*found.columns, files.find(source.names, arguments.label)}
        return found

    def _rows(self, source: Source, found: roles.Scores, labels: Labels) -> Rows:
        """A shard's rows, with its classes in the order of the first shard's."""
        for side in SIDES:
            if (name := getattr(self._arguments, side, None)) and side not in labels.sides:
                files.require(source, name, side)
        y, classes = labels.y, found.classes or labels.names
        if labels.names and classes:
            y = _reordered(y, labels.names, roles.truth_for(labels.names, classes), self._arguments.class_axis)
        rows = Rows(y, roles.read_scores(source, found.columns, y, self._arguments), labels.sides, classes)
        self._classes = self._classes or classes
        return self.in_order_of(rows, self._classes, source.path)

    def in_order_of(self, rows: Rows, classes: Sequence[Any] | None, owner: object) -> Rows:
        """The same rows with the classes in another file's order."""
        if classes is None or rows.classes is None or list(rows.classes) == list(classes):
            return replace(rows, classes=classes or rows.classes)
        arguments = self._arguments
        is_one_score = rows.has_one_score and not arguments.multilabel
        if set(rows.classes) != set(classes) or (is_one_score and arguments.kind != "labels"):
            raise ValueError(f"{owner} has the classes {brief(rows.classes)}, but another file has {brief(classes)}")
        scores = rows.scores if is_one_score else _reordered(rows.scores, rows.classes, classes, arguments.class_axis)
        y = _reordered(rows.y, rows.classes, classes, arguments.class_axis) if arguments.multilabel else rows.y
        return Rows(y, scores, rows.sides, classes)

    def _with_own_labels(self, sources: Iterator[Source], at_once: bool) -> Iterator[Rows]:
        labelled = ((source, roles.own_labels(source, self._arguments)) for source in sources)
        known = list(labelled) if at_once else []
        overlap = Overlap(self._arguments.key)
        for source, labels in known or labelled:
            # A shard may lack a class, so the labels of all say which columns are classes.
            found = self._find_scores(source, [own for _, own in known] or [labels])
            rows = self._rows(source, found, labels)
            if len(self.paths) > 1 or self._arguments.key:
                overlap.add(self._spare([source], self._used, self._count(rows.scores)))
            yield rows
        overlap.finish()

    def _count(self, scores: Array) -> int:
        return int(scores.shape[self.score_axis(scores)]) if scores.ndim else 1

    def _with_separate_labels(self, sources: Iterator[Source]) -> Iterator[Rows]:
        first = next(sources)
        labels, target = self._separate_labels(first)
        self.join = Join(target, self._arguments.key, roles.groupings(self._arguments))
        for source in itertools.chain([first], sources):
            found = self._find_scores(source, [labels], roles.possible_keys(source, target.names))
            if self._shares_a_file and set(found.columns) & set(labels.columns):
                raise ValueError(f"{source.path} cannot be scored against itself; give the true labels' file instead")
            count = len(source) if isinstance(source, Table) else self._count(source[found.columns[0]])
            places = self.join.places(self._spare([source], self._used, count))
            if source.path is self.paths[-1]:
                self.join.finish(source.path)
            self._places.append(places)
            y = labels.y[:, places] if self._label_axis(labels.y) else labels.y[places]
            sides = {side: values[places] for side, values in labels.sides.items()}
            yield self._rows(source, found, replace(labels, y=y, sides=sides | roles.sides_of(source, self._arguments)))

    def _parts(self, sources: Iterator[Source], at_once: bool) -> Iterator[Rows]:
        return self._with_separate_labels(sources) if self._label_sources else self._with_own_labels(sources, at_once)

    def shards(self) -> Iterator[Rows]:
        """Each shard's rows, with one shard in memory at a time. Read them to the end, where the keys are checked."""
        return self._parts(map(self._open, self.paths), False)

    def whole(self) -> Rows:
        """All rows, in the order of the labels."""
        sources = list(map(self._open, self.paths))
        parts = list(self._parts(iter(sources), True))
        y = _concatenated([part.y for part in parts], self._label_axis(parts[0].y))
        scores = _concatenated([part.scores for part in parts], self.score_axis(parts[0].scores))
        rows = Rows(y, scores, _joined_sides([part.sides for part in parts]), self._classes)
        if self.join and self.join.names:
            return self.taken(rows, np.argsort(np.concatenate(self._places)))
        self.spare = self._spare(sources, self._used, self._count(scores))
        return rows

    def taken(self, rows: Rows, order: Array) -> Rows:
        """Some of the rows, or all in another order."""
        if len(order) == self._count(rows.scores) and (np.diff(order) == 1).all():
            return rows
        y = np.take(rows.y, order, self._label_axis(rows.y))
        scores = np.take(rows.scores, order, self.score_axis(rows.scores))
        return Rows(y, scores, {side: values[order] for side, values in rows.sides.items()}, rows.classes)
