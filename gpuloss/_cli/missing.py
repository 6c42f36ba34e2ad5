"""Leave out the rows that lack a score, for --drop-missing."""

from argparse import Namespace
from collections.abc import Sequence

import numpy as np

from .._backend import Array
from .._drawing.text import counted
from .roles import ignored_rows
from .rows import REFERENCE, Rows

_SEVERAL_AXES = "--drop-missing needs one axis of rows; reshape the arrays, or mark those labels and pass --ignore"


class Missing:
    """Takes the rows out of each shard, and counts them."""

    def __init__(self, arguments: Namespace) -> None:
        self._arguments = arguments
        self.count = 0
        """It leaves out the rows whose label is ignored."""
        self._seen = 0
        self._places = [np.zeros(0, int)]
        """Of the rows that were taken out, among all."""

    def _lack_a_score(self, scores: Array) -> Array:
        if scores.ndim > 2:
            raise ValueError(_SEVERAL_AXES)
        largest = scores if scores.ndim == 1 else scores.max(1)  # NaN if any is, and no copy of a memory map
        return largest != largest

    def dropped(self, models: Sequence[Rows]) -> list[Rows]:
        """The rows for which every model, and the reference, has all its scores."""
        if not self._arguments.drop_missing:
            return list(models)
        y = models[0].y
        if y is not None and y.ndim > 1 + self._arguments.multilabel:
            raise ValueError(_SEVERAL_AXES)
        arrays = [rows.scores for rows in models]
        arrays += [rows.sides[REFERENCE] for rows in models if REFERENCE in rows.sides]
        lacking = np.any(list(map(self._lack_a_score, arrays)), axis=0)
        self.count += int(np.count_nonzero(lacking & ~ignored_rows(y, self._arguments)))
        self._places.append(self._seen + np.flatnonzero(lacking))
        self._seen += len(lacking)
        return [rows.taken(np.flatnonzero(~lacking)) for rows in models]

    def before_dropping(self, rows: Array) -> Array:
        """Where some of the remaining rows were among all."""
        places = np.concatenate(self._places)
        return rows + np.searchsorted(places - np.arange(len(places)), rows, side="right")

    @property
    def notes(self) -> list[str]:
        return [f"left out {counted(self.count, 'row', 'rows')} with missing scores"] if self.count else []

    @property
    def facts(self) -> dict[str, int]:
        """For JSON."""
        return {"rows_with_missing_scores": self.count} if self._arguments.drop_missing else {}
