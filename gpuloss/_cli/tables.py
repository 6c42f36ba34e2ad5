"""CSV, TSV and Parquet files, all through DuckDB."""

import glob
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._backend import Array, lazy

MOST_COLUMNS = 20_000
MOST_CELLS = 1 << 29
_HEAD_ROWS = 30
_UNEVEN = (
    "its lines differ in their number of cells (a line of spaces counts) or in their line ends, or a quote is open"
)
_DECIMAL_COMMA = re.compile(r"-?(0,\d+|\d+,(\d\d?|\d{4,}))([eE][+-]?\d+)?")
_FILLED = "length(coalesce(*COLUMNS(*))) >= 0"  # some cell is not empty
_BLANKS = "' ' || chr(9) || chr(160)"


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def tidy(text: str) -> str:
    """Without the differences that nobody can see: padding, and how accents are encoded."""
    return unicodedata.normalize("NFC", text.strip())


def as_number(text: str) -> float | None:
    try:
        return float(text.replace(",", ".")) if "_" not in text else None
    except ValueError:
        return None


class Table:
    """Named columns. A CSV file's cells stay text until a column is known to hold numbers."""

    def __init__(self, path: Path, encoding: str) -> None:
        import duckdb

        self.path, self._error = path, duckdb.Error
        self._connection = duckdb.connect(
            config={"autoinstall_known_extensions": False, "autoload_known_extensions": False, "temp_directory": ""}
        )
        self._run("SET enable_progress_bar = false")
        file = _literal(glob.escape(str(path.resolve())))
        self._columns: dict[str, tuple[str, str]] = {}
        """Each name's SQL expression and type."""
        self._samples: dict[str, list[str]] = {}
        self._above = 0  # rows of titles and the header; an OFFSET would read on one thread
        self._fetched: dict[str, Array] = {}
        if path.suffix.lower() in (".parquet", ".pq"):
            self._source = f"read_parquet({file}, hive_partitioning = false)"
            self._columns = {
                name: (_identifier(name), kind)
                for name, kind, *_ in self._run(f"DESCRIBE FROM {self._source}").fetchall()
            }
            cells = self._run(f"SELECT coalesce(sum(num_values), 0) FROM parquet_metadata({file})").fetchone()[0]
            if cells > MOST_CELLS:
                raise ValueError(
                    f"{path} has {cells:,} values, and the limit is {MOST_CELLS:,}; split it into shards, or use .npy"
                )
        else:
            self._read_text(
                f"read_csv({file}, header = false, all_varchar = true, comment = '', hive_partitioning = "
                f"false, encoding = {_literal(encoding)})"
            )
        if len(self._columns) > MOST_COLUMNS:
            raise ValueError(
                f"{path} has {len(self._columns):,} columns, and the limit is {MOST_COLUMNS:,}; "
                "use a list column, or .npy"
            )

    def _run(self, query: str) -> Any:
        try:
            return self._connection.execute(query)
        except self._error as error:
            raise self._explained(error) from None

    def _explained(self, error: Exception) -> ValueError:
        text = " ".join(re.split(r"Possible (?:fix|Solution)|The search space|\nLINE \d", str(error))[0].split())
        if re.search("unicode|utf-8|encod", text, re.IGNORECASE):
            return ValueError(
                f"{self.path} is not in the expected encoding; "
                "save it as UTF-8, or pass --encoding utf-16 or --encoding latin-1"
            )
        if "sniffing" in text:
            text = _UNEVEN
        return ValueError(f"{self.path} cannot be read as a table: {text[:300]}")

    def _read_text(self, reader: str) -> None:
        """Find the header among the first rows: titles above it fill fewer cells."""
        found = self._run(f"FROM {reader} WHERE {_FILLED} LIMIT {_HEAD_ROWS}")
        raw, head = (
            [column[0] for column in found.description],
            [[tidy(cell or "") for cell in row] for row in found.fetchall()],
        )
        filled = [sum(map(bool, row)) for row in head]
        if not any(filled):
            raise ValueError(f"{self.path} is empty")
        if (
            len(raw) == 1
            and sum(bool(re.search("[,;\t]", row[0])) for row in head) > 1
            and not all(as_number(row[0]) is not None for row in head[1:])
        ):
            raise ValueError(f"{self.path} cannot be read as a table: {_UNEVEN}")
        at = next(i for i, n in enumerate(filled) if n >= max(filled) - (n > 1 or (n == 1 and not head[i][0])))
        for i, (column, name) in enumerate(zip(raw, head[at], strict=True)):
            if name in self._columns:
                raise ValueError(
                    f"{self.path} has two columns named {name!r}; it needs a header with a name for each cell"
                )
            if name or any(row[i] for row in head[at:]):
                name = name or f"Unnamed: {i}"
                self._columns[name], self._samples[name] = (
                    (column, "VARCHAR"),
                    [row[i] for row in head[at + 1 :] if row[i]],
                )
        self._source, self._above = f"{reader} WHERE {_FILLED}", at + 1

    def __len__(self) -> int:
        return len(next(iter(self._fetched.values())) if self._fetched and self._samples else self._fetch(["true"])[0])

    @property
    def names(self) -> list[str]:
        return list(self._columns)

    def is_list(self, name: str) -> bool:
        return self._columns[name][1].endswith("]")

    def is_numeric(self, name: str) -> bool:
        """Whether a column holds numbers, if perhaps among cells that are not."""
        if name in self._samples:
            return any(
                as_number(cell.rstrip("% ").replace("\N{MINUS SIGN}", "-")) is not None for cell in self._samples[name]
            )
        return bool(re.match(r"U?(TINY|SMALL|BIG)?INT(EGER)?\b|FLOAT|DOUBLE|DECIMAL", self._columns[name][1]))

    def _fetch(self, expressions: Sequence[str]) -> list[Array]:
        """Parsing text is the cost, so the first pass over it takes every column of numbers too."""
        wanted = [expression for expression in expressions if expression not in self._fetched]
        if wanted and self._samples and not self._fetched:
            wanted += [self._as_real(name) for name in self.names if self.is_numeric(name)]
        if wanted := list(dict.fromkeys(wanted)):
            listed = ", ".join(f"{expression} AS c{i}" for i, expression in enumerate(wanted))
            try:
                found = self._run(f"SELECT {listed} FROM {self._source}").fetchnumpy().values()
            except self._error as error:
                raise self._explained(error) from None
            self._fetched |= {
                expression: column[self._above :] for expression, column in zip(wanted, found, strict=True)
            }
        columns = [self._fetched[expression] for expression in expressions]
        if not len(columns[0]):
            raise ValueError(f"{self.path} has no rows below its header, {', '.join(self.names[:8])}")
        return columns

    def _text(self, name: str) -> str:
        return f"trim({self._columns[name][0]}::VARCHAR, {_BLANKS})"

    def texts(self, name: str) -> tuple[Array, list[str]]:
        """A column as codes, and the text of each; an empty cell is ""."""
        if self._samples.get(name) and all(re.fullmatch("-?(0|[1-9][0-9]?)", cell) for cell in self._samples[name]):
            numbers = np.ma.filled(self._fetch([self._as_real(name)])[0], np.nan)  # small whole numbers need no strings
            if np.abs(numbers).max() < 1 << 16 and ((codes := numbers.astype(np.int32)) == numbers).all():
                low = int(codes.min())
                return codes - low, list(map(str, range(low, int(codes.max()) + 1)))
        (cells,) = self._fetch([f"coalesce({self._columns[name][0]}::VARCHAR, '')"])
        cells = cells.tolist()
        places: dict[str, int] = {}
        index = {cell: places.setdefault(tidy(cell), len(places)) for cell in dict.fromkeys(cells)}
        return np.fromiter(map(index.__getitem__, cells), np.int32, len(cells)), list(places)

    def is_blank(self, name: str) -> bool:
        return name in self._samples and all(cell.lower() in ("-", "na", "n/a", "null") for cell in self._samples[name])

    @lazy
    def _has_decimal_commas(self) -> bool:
        """Whether some cell near the top has a comma that cannot be one of thousands."""
        return any(_DECIMAL_COMMA.fullmatch(cell) for cells in self._samples.values() for cell in cells)

    def _as_real(self, name: str, real: str = "DOUBLE") -> str:
        """Beside decimal commas, 2.606 may be thousands, so it is no number."""
        cell = (
            f"replace(replace({self._text(name)}, '.', '?'), ',', '.')"
            if self._has_decimal_commas
            else self._columns[name][0]
        )
        return f"try_cast({cell} AS {real})"

    def numbers(self, names: Sequence[str], skipped: Array = False) -> Array:
        """Some columns, or one list column, as a matrix. `skipped` marks the rows that may be empty."""
        expression, kind = self._columns[names[0]]
        if self.is_list(names[0]):
            lengths = np.ma.filled(self._fetch([f"len({expression})"])[0], 0)
            if (uneven := lengths != lengths.max()).any():
                raise ValueError(
                    f"{self.path} has {lengths[uneven][0]} values, not {lengths.max()}, in {names[0]!r} at "
                    f"row {uneven.argmax()}"
                )
            (values,) = self._fetch([f"unnest({expression})::{'FLOAT' if kind.startswith('FLOAT') else 'DOUBLE'}"])
            return np.ma.filled(values, np.nan).reshape(len(lengths), -1)
        real = "FLOAT" if all(self._columns[name][1] == "FLOAT" for name in names) else "DOUBLE"
        columns = self._fetch([self._as_real(name, real) for name in names])
        for name, column in zip(names, columns, strict=True):
            if (bad := np.ma.getmaskarray(column) & ~np.asarray(skipped)).any():
                codes, texts = self.texts(name)
                cell = texts[codes[row := int(bad.argmax())]]
                what = f"{cell!r:.40}, which is not clearly a number," if cell else "an empty cell"
                hint = "; use one decimal mark, and no thousands separator" * bool(re.search(r"\d[,.]\d", cell))
                raise ValueError(
                    f"{self.path} has {what} in the column {name!r} at row {row}, counting from 0 below the "
                    f"header{hint}"
                )
        return np.stack([np.ma.filled(column, np.nan) for column in columns]).T
