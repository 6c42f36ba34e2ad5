"""A table of which most cells may be empty."""

from typing import Any, NamedTuple

import numpy as np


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
