"""A job's rows from its files: shards of scores, with labels in them or beside them, and perhaps a reference."""

import itertools
from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._backend import Array
from .._inputs import distinct
from . import files, roles
from .files import Source
from .keys import Join, Overlap, SpareColumns, require_one_order
from .reference import Reference
from .roles import Labels
from .rows import REFERENCE, Rows, concatenated, in_order_of, joined, joined_sides, reordered
from .scores import (
    Scores,
    count_rows,
    find_scores,
    read_scores,
    refuse_confidences,
    refuse_top_probability,
    refuse_unproven_class,
    truth_for,
)
from .tables import Table

MOST_JOINED_BYTES = 1 << 29
"""Smaller sets of shards are evaluated as one array; larger ones a shard at a time."""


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
        self.one_column: tuple[str, Path] | None = None
        """Where a table has one score a row: that column's name, and the first shard."""
        self._places: list[Array] = []
        """For each shard, where its rows are among the separate labels: indices, or a slice if by position."""
        self._counts: list[int] = []
        """For each shard, its number of rows."""
        self._sources: list[Source] = []
        """All shards, if `whole` has read them."""
        self._label_sources = list(map(self._open, label_paths))
        self.join: Join | None = None
        """That with the separate labels, if there are such."""
        self.reference: Reference | None = None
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
        paths = [*self.paths, *files.expand(self._arguments.reference)]
        return len(self.paths) == 1 or sum(path.stat().st_size for path in paths) <= MOST_JOINED_BYTES

    def _open(self, path: Path) -> Source:
        return files.open_file(path, self._arguments)

    def _separate_labels(self, scores: Source) -> tuple[Labels, SpareColumns]:
        arguments = self._arguments
        shared = roles.possible_keys(scores, self._label_sources[0].names)
        shared = [name for name in shared if not files.find(self._chosen, name)]
        first, *more = parts = [roles.separate_labels(source, arguments, shared) for source in self._label_sources]
        if any(set(part.names or ()) != set(first.names or ()) for part in more):
            raise ValueError("the shards of labels have different columns")
        y = concatenated([reordered(part.y, part.names or (), first.names or (), arguments) for part in parts])
        labels = replace(first, y=y, sides=joined_sides([part.sides for part in parts]))
        return labels, roles.spare_columns(self._label_sources, first.columns, len(y), arguments)

    def _find_scores(self, source: Source, labels: Sequence[Labels], shared: Sequence[str] = ()) -> Scores:
        arguments = self._arguments
        may_need_labels = isinstance(source, Table) or arguments.reference
        if may_need_labels and not (self._present or self._classes or arguments.multilabel):
            values = dict.fromkeys(value for part in labels if part.y is not None for value in distinct(part.y))
            columns = self._chosen or source.names  # an ignored label with a score column is a class too
            ignored = [own for own in arguments.ignore or () if own not in columns or not source.has_fractions(own)]
            kept = [value for value in values if value not in ignored]
            self._present = [int(v) if isinstance(v, float) and v.is_integer() else v for v in kept]
        found = find_scores(source, self._chosen, arguments, labels[0], self._present, self._classes, shared)
        if found.is_one_column:
            self._require_same_column(found.columns[0], source.path)
        self._used |= {*found.columns, files.find(source.names, arguments.label)}
        return found

    def _require_same_column(self, name: str, path: Path) -> None:
        first_name, first_path = self.one_column = self.one_column or (name, path)
        if name.casefold() != first_name.casefold():
            raise ValueError(
                f"the score is {first_name!r} in {first_path}, but {name!r} in {path}. If these are shards of one "
                "model's scores for one class, give the column one name; two models go to gpuloss compare"
            )

    def _spare_of(self, found: Scores) -> SpareColumns:
        count = count_rows(found, self._arguments)
        return roles.spare_columns([found.source], self._used, count, self._arguments)

    def _rows(self, found: Scores, labels: Labels) -> Rows:
        """A shard's rows, with its classes in the order of the first shard's."""
        arguments, source = self._arguments, found.source
        for option, name in roles.named_sides(arguments):
            if (option, name) not in labels.sides:
                files.require(source, name, option)
        y, classes = labels.y, found.classes or labels.names
        if labels.names and classes:
            y = reordered(y, labels.names, truth_for(labels.names, classes), arguments)
        rows = Rows(y, read_scores(found, y, arguments), labels.sides, classes)
        self._counts.append(len(rows.scores))
        if self._present and not self._classes:
            refuse_unproven_class(found, rows.scores, self._present, arguments)
        if not self._chosen:
            refuse_top_probability(found, rows.y, rows.scores, arguments)
        self._classes = self._classes or classes
        rows = in_order_of(rows, self._classes, source.path, arguments)
        if arguments.reference:
            self.reference = self.reference or Reference(arguments, found, labels, self._classes or self._present)
            rows.sides = rows.sides | {REFERENCE: self._reference_for(found, rows, self.reference)}
        return rows

    def _reference_for(self, found: Scores, rows: Rows, reference: Reference) -> Array:
        scores = reference.scores_for(self._spare_of(found), rows)
        if found.source.path is self.paths[-1]:
            reference.join.finish(found.source.path)
            if self.join and not (self.join.names or reference.join.names):
                require_one_order(self.join.target, reference.spare, self._arguments, "the scores")
        return scores

    def _with_own_labels(self, sources: Iterator[Source], at_once: bool) -> Iterator[Rows]:
        labelled = ((source, roles.own_labels(source, self._arguments)) for source in sources)
        known = list(labelled) if at_once else []
        overlap = Overlap(self._arguments.key)
        first_labels = None
        for source, labels in known or labelled:
            first_labels = first_labels or labels
            # A shard may lack a class, so the labels of all say which columns are classes.
            found = self._find_scores(source, [own for _, own in known] or [labels])
            if (labels.y is None) != (first_labels.y is None):
                raise ValueError(f"of {self.paths[0]} and {source.path}, only one has {self._arguments.label!r}")
            if len(self.paths) > 1 or self._arguments.key:
                overlap.add(self._spare_of(found))
            yield self._rows(found, labels)
        overlap.finish()

    def _with_separate_labels(self, sources: Iterator[Source]) -> Iterator[Rows]:
        first = next(sources)
        labels, target = self._separate_labels(first)
        self.join = Join(target, self._arguments)
        for source in itertools.chain([first], sources):
            found = self._find_scores(source, [labels], roles.possible_keys(source, target.names))
            if self._shares_a_file and set(found.columns) & set(labels.columns):
                raise ValueError(f"{source.path} cannot be scored against itself; give the true labels' file instead")
            places = self.join.places(self._spare_of(found))
            if source.path is self.paths[-1]:
                self.join.finish(source.path)
            self._places.append(places)
            if not self._chosen:
                refuse_confidences(found, labels.y[places], self._arguments)
            sides = {side: values[places] for side, values in labels.sides.items()}
            sides |= roles.sides_of(source, self._arguments)
            yield self._rows(found, replace(labels, y=labels.y[places], sides=sides))

    def _parts(self, sources: Iterator[Source], at_once: bool) -> Iterator[Rows]:
        return self._with_separate_labels(sources) if self._label_sources else self._with_own_labels(sources, at_once)

    def shards(self) -> Iterator[Rows]:
        """Each shard's rows, with one shard in memory at a time. Read them to the end, where the keys are checked."""
        return self._parts(map(self._open, self.paths), False)

    def whole(self) -> Rows:
        """All rows, in the order of the labels."""
        self._sources = sources = list(map(self._open, self.paths))
        rows = joined(list(self._parts(iter(sources), True)))
        if self.join and self.join.names:
            return rows.taken(np.argsort(np.concatenate(self._places)))
        self.spare = roles.spare_columns(sources, self._used, len(rows.scores), self._arguments)
        return rows

    def keys_of(self, rows: Array) -> list[str | None]:
        """What the files call some of the rows that were read: by their key, or else by their shard."""
        arguments, join = self._arguments, self.join
        if join and (names := join.names or join.target.identifiers(arguments.key)):
            are_as_in_shards = join.names and not self._sources
            return [*join.target.keys_of(names, np.concatenate(self._places)[rows] if are_as_in_shards else rows)]
        starts = np.cumsum([0, *self._counts])
        owners = np.searchsorted(starts, rows, side="right") - 1
        keys = np.full(len(rows), None)
        for i in np.unique(owners):
            source = self._sources[i] if self._sources else self._open(self.paths[i])
            spare = roles.spare_columns([source], self._used, self._counts[i], arguments)
            joined_on = self.reference.join.names if self.reference else ()
            own = rows[owners == i] - starts[i]
            if names := spare.identifiers(arguments.key) or [n for n in spare.names if files.find(joined_on, n)]:
                keys[owners == i] = spare.keys_of(names, own)
            elif len(self.paths) > 1:
                keys[owners == i] = [f"{source.path.name}, row {row}" for row in own]
        return list(keys)
