"""What all tables share, which are read through DuckDB."""

import glob
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .._backend import Array
from .layout import tidy

MOST_COLUMNS = 20_000
GAPS = ("", "-", "na", "n/a", "#n/a", "null", "none")
"""How a missing number is written."""


class GapError(ValueError):
    """A number is missing."""


def sql_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def sql_path(path: Path) -> str:
    return sql_text(glob.escape(str(path.resolve())))


class Table(ABC):
    """Named columns, which are read when first asked for."""

    def __init__(self, path: Path) -> None:
        import duckdb

        self.path, self._error = path, duckdb.Error
        self._connection = duckdb.connect(
            config={"autoinstall_known_extensions": False, "autoload_known_extensions": False, "temp_directory": ""}
        )
        self._connection.execute("SET enable_progress_bar = false")
        self._fetched: dict[str, Array] = {}
        self._columns: dict[str, str] = {}
        """Each name's SQL expression."""

    @abstractmethod
    def is_numeric(self, name: str) -> bool:
        """Whether a column holds numbers, if perhaps among cells that are not."""

    @abstractmethod
    def _seems_whole(self, name: str) -> bool:
        """Whether a column is worth trying as whole numbers."""

    @abstractmethod
    def _as_reals(self, names: Sequence[str]) -> list[str]:
        """The SQL for some columns as numbers, which is NULL for any other cell."""

    @abstractmethod
    def _select(self, expressions: Sequence[str]) -> dict[str, Array]:
        """The values of at least these SQL expressions."""

    def is_list(self, name: str) -> bool:
        return False

    def is_blank(self, name: str) -> bool:
        """Whether a column begins with nothing but missing values."""
        return False

    @property
    def names(self) -> list[str]:
        return list(self._columns)

    def __len__(self) -> int:
        return len(self._fetch(["true"])[0])

    def forget(self) -> None:
        """Free what was read."""
        self._fetched.clear()

    def _check_width(self, width: int) -> None:
        if width > MOST_COLUMNS:
            raise ValueError(
                f"{self.path} has {width:,} columns, and the limit is {MOST_COLUMNS:,}; use a list column, or .npy"
            )

    def _query(self, expressions: Sequence[str], source: str) -> dict[str, Array]:
        listed = ", ".join(f"{expression} AS value{i}" for i, expression in enumerate(expressions))
        try:
            found = self._connection.execute(f"SELECT {listed} FROM {source}").fetchnumpy()
        except self._error as error:
            raise self._unreadable(error) from None
        return dict(zip(expressions, found.values(), strict=True))

    def _unreadable(self, cause: object) -> ValueError:
        text = " ".join(re.split(r"Possible (?:fix|Solution)|\nLINE \d", str(cause))[0].split())
        return ValueError(f"{self.path} cannot be read as a table: {text.removeprefix('Invalid Input Error: ')[:300]}")

    def _fetch(self, expressions: Sequence[str]) -> list[Array]:
        if wanted := [expression for expression in dict.fromkeys(expressions) if expression not in self._fetched]:
            self._fetched |= self._select(wanted)
        columns = [self._fetched[expression] for expression in expressions]
        if not len(columns[0]):
            raise ValueError(f"{self.path} has no rows below its header, {', '.join(self.names[:8])}")
        return columns

    def whole_numbers(self, name: str) -> Array | None:
        """A column as integers, if that is all it holds. They need no Python object for each cell."""
        if not self._seems_whole(name):
            return None
        numbers = np.ma.filled(self._fetch(self._as_reals([name]))[0], np.nan)
        exact = np.abs(numbers).max() < 2**53 and (numbers == np.rint(numbers)).all()
        return numbers.astype(np.int64) if exact else None

    def has_fractions(self, name: str) -> bool:
        if self.is_list(name) or not self.is_numeric(name):
            return False
        numbers = np.ma.filled(self._fetch(self._as_reals([name]))[0], 0)
        return bool((numbers > np.floor(numbers)).any())

    def texts(self, name: str) -> list[str]:
        """A column's cells as they are written; an empty cell is ""."""
        cells: list[str] = self._fetch([f"coalesce({self._columns[name]}::VARCHAR, '')"])[0].tolist()
        return cells

    def first_text(self, name: str) -> str:
        return self.texts(name)[0]

    def numbers(self, names: Sequence[str], skipped: Array = False, with_gaps: bool = False) -> Array:
        """Some columns as a matrix. The `skipped` rows may hold anything; `with_gaps`, any number may be missing."""
        columns = self._fetch(self._as_reals(names))
        for name, column in zip(names, columns, strict=True):
            rows = np.flatnonzero(np.ma.getmaskarray(column) & ~np.asarray(skipped))
            cells = self.texts(name) if rows.size else []
            for row in rows.tolist():
                if not (with_gaps and tidy(cells[row]).lower() in GAPS):
                    raise self._no_number(name, row, tidy(cells[row]))
        return np.stack([np.ma.filled(column, np.nan) for column in columns]).T

    def _no_number(self, name: str, row: int, cell: str) -> ValueError:
        what = f"{cell!r:.40}, which is not clearly a number," if cell else "an empty cell"
        message = f"{self.path} has {what} in the column {name!r} at row {row}, counting from 0 below the header"
        if re.search(r"\d", cell):
            message += "; use one decimal mark and no thousands separator, and % in every cell or in none"
        return (GapError if cell.lower() in GAPS else ValueError)(message)
