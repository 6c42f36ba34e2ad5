"""The scores of --reference, in the rows and the classes of each shard of scores."""

import re
import shlex
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from .._backend import Array
from .._inputs import match_labels
from .._inputs.columns import require_one_side
from . import files, roles
from .advice import in_flags
from .files import Source
from .keys import Join, SpareColumns
from .rows import Rows, are_equal, in_order_of, joined, shared_classes
from .scores import Scores, count_rows, find_scores, read_scores


class Reference:
    """Its shards may split the rows in any way. It keeps their keys, and reads their scores when they are needed."""

    def __init__(self, arguments: Namespace, first: Scores, labels: roles.Labels, present: Sequence[Any]) -> None:
        """`first` is where the first shard has its scores, and `present` are the classes or the labels that occur."""
        kind = arguments.reference_kind or arguments.kind
        # Whether a gap matters depends on the row's label, so gaps become NaN, for the library to judge.
        self._arguments = Namespace(**vars(arguments) | {"kind": kind, "drop_missing": True})
        self._label_names = labels.names
        sources = [files.open_file(path, arguments) for path in files.expand(arguments.reference)]
        self._shards, counts = [], []
        for source in sources:
            self._shards.append(found := self._find(source, first, labels, present))
            counts.append(count_rows(found, arguments))
            source.forget()
        self._starts = np.cumsum([0, *counts])
        used = [files.find(source.names, arguments.label) for source in sources]
        used += [name for found in self._shards for name in found.columns]
        self.spare = roles.spare_columns(sources, used, sum(counts), arguments)
        self.join = Join(self.spare, arguments, "rows in the reference")
        self._read = lru_cache(1)(self._read_shard)

    def _find(self, source: Source, first: Scores, labels: roles.Labels, present: Sequence[Any]) -> Scores:
        arguments = self._arguments
        chosen = arguments.reference_scores or ()
        if not chosen and all(files.find(source.names, name) for name in arguments.scores or ()):
            chosen = arguments.scores or ()
        if len(chosen) > 1 and first.classes is None:  # the labels are places, so the models' names must pair up
            chosen = match_labels(chosen, first.columns) or chosen
        shared = [name for name in roles.possible_keys(first.source, source.names) if name not in first.columns]
        try:
            found = find_scores(source, chosen, arguments, labels, present, arguments.classes, shared)
        except ValueError as error:
            message = re.sub("correct it, or pass --ignore.*", "give both files the same classes", in_flags(str(error)))
            raise ValueError(message.replace("--scores", "--reference-scores")) from None
        if source.path.samefile(first.source.path) and set(found.columns) & set(first.columns):
            raise ValueError(f"the scores in {source.path} would be their own reference; pass --reference-scores")
        columns = [own.columns[0] for own in (first, found) if own.is_one_column]
        if arguments.kind != "labels":
            require_one_side(columns)
        if len(set(columns)) == 2 and not (chosen or present or labels.y is not None):
            raise ValueError(
                f"without labels, nothing says that {columns[0]!r} and {columns[1]!r} score the same class; "
                f"if they do, pass --reference-scores {shlex.quote(columns[1])}"
            )
        return found

    def _read_shard(self, number: int) -> Rows:
        found, arguments = self._shards[number], self._arguments
        label = files.find(found.source.names, arguments.label)
        y = roles.labels_in(found.source, label, arguments).y if label and label not in found.columns else None
        rows = Rows(y, read_scores(found, None, arguments), {}, found.classes or self._label_names)
        found.source.forget()
        return rows

    def _part(self, number: int, places: Array | slice, like: Rows) -> Rows:
        """Some rows of one shard, with their classes in the order of the scores'."""
        rows, path = self._read(number).taken(places), self._shards[number].source.path
        indices = shared_classes({"the file of scores": like, path: rows})  # for the one that has no names
        rows = replace(rows, classes=rows.classes or indices)
        return in_order_of(rows, like.classes or indices, path, self._arguments)

    def scores_for(self, shard: SpareColumns, like: Rows) -> Array:
        """The reference's scores for the next shard. Unless they must be reordered, a memory map stays one."""
        places, starts = self.join.places(shard), self._starts
        if isinstance(places, slice):
            needed = np.flatnonzero((starts[:-1] < places.stop) & (starts[1:] > places.start))
            own = [slice(max(places.start - starts[i], 0), places.stop - starts[i]) for i in needed]
            rows = joined([self._part(int(i), part, like) for i, part in zip(needed, own, strict=True)])
        else:
            owners = np.searchsorted(starts, places, side="right") - 1
            rows = joined([self._part(int(i), places[owners == i] - starts[i], like) for i in np.unique(owners)])
            rows = rows.taken(np.argsort(np.argsort(owners, kind="stable")))
        if rows.y is not None and like.y is not None and not are_equal(rows.y, like.y):
            raise ValueError(
                f"{self.spare.path} has other labels than the rows of {shard.path}; "
                "the two must share their rows, in one order or with a key"
            )
        return rows.scores
