"""Leave out the rows that lack a score, for --drop-missing."""

from argparse import Namespace
from collections.abc import Sequence

import numpy as np

from .._backend import Array
from .._drawing.text import counted
from .dataset import Dataset, Rows
from .roles import are_ignored


class Missing:
    """Takes the rows out of each shard, and counts them."""

    def __init__(self, data: Dataset, arguments: Namespace) -> None:
        self._data, self._arguments = data, arguments
        self.count = 0
        """It leaves out the rows whose label is ignored."""

    def _lack_a_score(self, rows: Rows) -> Array:
        if rows.y.ndim > 1 + self._arguments.multilabel:
            raise ValueError(
                "--drop-missing needs one axis of rows; reshape the arrays, or mark those labels and pass --ignore"
            )
        scores = np.moveaxis(rows.scores, self._data.score_axis(rows.scores), 0)
        largest = scores if scores.ndim == 1 else scores.max(tuple(range(1, scores.ndim)))  # NaN if any is
        return largest != largest

    def dropped(self, models: Sequence[Rows]) -> list[Rows]:
        """The rows for which every model has all its scores."""
        if not self._arguments.drop_missing:
            return list(models)
        lacking = np.any([self._lack_a_score(rows) for rows in models], axis=0)
        y = models[0].y
        self.count += int(np.count_nonzero(lacking & ~are_ignored(y, self._arguments) if y.ndim == 1 else lacking))
        if not lacking.any():
            return list(models)
        return [self._data.taken(rows, np.flatnonzero(~lacking)) for rows in models]

    @property
    def notes(self) -> list[str]:
        return [f"left out {counted(self.count, 'row', 'rows')} with missing scores"] if self.count else []

    @property
    def facts(self) -> dict[str, int]:
        """For JSON."""
        return {"rows_with_missing_scores": self.count} if self._arguments.drop_missing else {}
