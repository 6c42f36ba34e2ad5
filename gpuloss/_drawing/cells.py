"""A table of which most cells may be empty."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

MOST_CLASSES_WITH_EMPTY_CELLS = 1000


class Cells(NamedTuple):
    """The cells that are not 0, each listed once."""

    rows: Any
    columns: Any
    values: Any

    @classmethod
    def of(cls, matrix: Any) -> "Cells":
        rows, columns = np.nonzero(matrix)
        return cls(rows, columns, matrix[rows, columns])

    def dense(self, n_rows: int, n_columns: int) -> Any:
        matrix = np.zeros((n_rows, n_columns), self.values.dtype)
        matrix[self.rows, self.columns] = self.values
        return matrix

    def commonest_mistakes(self, count: int) -> Any:
        """The places of the largest cells off the diagonal."""
        mistakes = np.flatnonzero(self.rows != self.columns)
        return mistakes[np.argsort(-self.values[mistakes], kind="stable")[:count]]

    def columns_of_confusion(self, names: Sequence[Any], multilabel: bool) -> dict[str, Any]:
        """A confusion matrix, one cell a row. A multilabel row is one label's 2 x 2 matrix."""
        rows, columns, counts = self
        if multilabel or len(names) <= MOST_CLASSES_WITH_EMPTY_CELLS:
            matrix = self.dense(len(names), 4 if multilabel else len(names))
            (rows, columns), counts = np.indices(matrix.shape).reshape(2, -1), matrix.reshape(-1)
        named = np.fromiter(names, object)
        if multilabel:
            return {"label": named[rows].tolist(), "true": columns // 2, "predicted": columns % 2, "count": counts}
        return {"true": named[rows].tolist(), "predicted": named[columns].tolist(), "count": counts}
