"""A job's rows from its files: shards of scores, with labels in them or beside them."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._backend import Array
from .._inputs import brief, distinct
from . import files
from .files import SIDES, Arrays, Rows, Source
from .tables import Table

MOST_JOINED_BYTES = 1 << 29
"""Smaller sets of shards are evaluated as one array; larger ones a shard at a time."""


def _concatenated(arrays: Sequence[Array], axis: int = 0) -> Array:
    if len({a.shape[:axis] + a.shape[axis + 1 :] for a in arrays}) > 1:
        raise ValueError(
            "the shards do not fit together: "
            f"they have the shapes {brief(list(dict.fromkeys(a.shape for a in arrays)))}"
        )
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis)


def _joined_labels(parts: Sequence[Rows], axis: int) -> Rows:
    def each(name: str) -> dict[str, Array]:
        own = [getattr(part, name) for part in parts]
        return {
            key: _concatenated([values[key] for values in own])
            for key in own[0]
            if all(key in values for values in own)
        }

    if any(part.classes != parts[0].classes for part in parts):
        raise ValueError("the shards of labels have different columns")
    y = _concatenated([part.y for part in parts], axis if parts[0].y.ndim > 1 else 0)
    return Rows(y, None, each("sides"), parts[0].classes, each("ids"))


class Dataset:
    def __init__(self, score_paths: Sequence[Path], label_paths: Sequence[Path], arguments: Namespace) -> None:
        self.arguments, self.paths = arguments, score_paths
        if len({path.resolve() for path in score_paths}) < len(score_paths):
            raise ValueError("a file of scores is given twice, which would count its rows twice")
        self._axis = int(arguments.class_axis == 0)  # that of the rows
        self._label_axis = self._axis * arguments.multilabel
        self.labels: Rows | None = None
        """Those of all shards, if they come from files of their own."""
        if label_paths:
            self.labels = _joined_labels(
                [files.read_labels(self._open(p), arguments, True) for p in label_paths], self._label_axis
            )

    @property
    def fits(self) -> bool:
        return len(self.paths) == 1 or sum(path.stat().st_size for path in self.paths) <= MOST_JOINED_BYTES

    def _open(self, path: Path) -> Source:
        return files.open_file(path, self.arguments.encoding)

    def _length(self, source: Source, chosen: Sequence[str] | None) -> int:
        if isinstance(source, Table):
            return len(source)
        scores = files.read_scores(source, self.arguments, Rows(), None, chosen).scores
        return int(scores.shape[self._axis if scores.ndim > 1 else 0]) if scores.ndim else 1

    def _labelled(self, chosen: Sequence[str] | None) -> Iterator[tuple[Source, Rows]]:
        """Each shard with its own labels, or its share of the given ones."""
        given, start = self.labels, 0
        total = given and given.y.shape[self._label_axis if given.y.ndim > 1 else 0]
        for path in self.paths:
            source = self._open(path)
            if given is None:
                if isinstance(source, Arrays) and source.names == [""]:
                    raise ValueError(
                        f"{path} holds one array, so the labels need a file of their own: "
                        "gpuloss evaluate SCORES LABELS"
                    )
                yield source, files.read_labels(source, self.arguments, False)
                continue
            own = slice(start, start := start + self._length(source, chosen))
            if start > total or (path is self.paths[-1] and start < total):  # type: ignore[operator]
                hint = "; if the classes are in rows, pass --class-axis 0" * (
                    isinstance(source, Arrays) and not self._axis
                )
                raise ValueError(f"there are {total:,} labels, but {start:,} rows of scores up to {path}{hint}")
            for name, ids in files.ids_of(source).items() if given.ids else ():
                if name in given.ids and (differing := ids != given.ids[name][own]).any():
                    raise ValueError(
                        f"{path} and the labels differ in {name!r} at row {differing.argmax()}; "
                        "list the same rows in the same order"
                    )
            sides = {name: values[own] for name, values in given.sides.items()} | files.sides_of(source, self.arguments)
            yield source, Rows(given.y[:, own] if self._label_axis else given.y[own], None, sides, given.classes)

    def shards(
        self,
        classes: Sequence[Any] | None = None,
        chosen: Sequence[str] | None = None,
        sources: Sequence[tuple[Source, Rows]] | None = None,
    ) -> Iterator[Rows]:
        """`classes` and `chosen` override what the files and --scores say."""
        for source, labels in sources or self._labelled(chosen):
            for side in SIDES:
                if (name := getattr(self.arguments, side, None)) and side not in labels.sides:
                    files.require(source, name, side)
            # The labels of all shards, where they are at hand, say which columns are classes.
            present = (
                [value for _, own in sources or [(source, labels)] for value in distinct(own.y)]
                if isinstance(source, Table) and not classes
                else []
            )
            found = files.read_scores(source, self.arguments, labels, classes, chosen, present)
            if classes is not None and found.classes is not None and list(found.classes) != list(classes):
                raise ValueError(
                    f"{source.path} has the classes {brief(found.classes)}, but an earlier file has {brief(classes)}"
                )
            classes = found.classes or classes
            yield Rows(labels.y, found.scores, labels.sides, classes)

    def whole(self, classes: Sequence[Any] | None = None, chosen: Sequence[str] | None = None) -> Rows:
        parts = list(self.shards(classes, chosen, list(self._labelled(chosen))))
        rows = _joined_labels([Rows(part.y, None, part.sides) for part in parts], self._label_axis)
        rows.scores = _concatenated([part.scores for part in parts], self._axis if parts[0].scores.ndim > 1 else 0)
        rows.classes = parts[-1].classes
        if self.arguments.kind == "labels" and rows.classes is None and rows.y.dtype.kind in "OUS":
            names = [
                name
                for name in dict.fromkeys(distinct(rows.y) + distinct(rows.scores))
                if name not in (self.arguments.ignore or ())
            ]
            rows.classes = (
                sorted(names, key=str) if len(names) > 2 else None
            )  # of two, only --classes can say which is positive
        return rows
