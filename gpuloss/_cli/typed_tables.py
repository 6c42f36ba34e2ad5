"""Parquet and JSON Lines, whose columns have types and may hold lists."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .._backend import Array
from .tables import Table, sql_path, sql_text

MOST_CELLS = 1 << 29

_NUMBER = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?\b|FLOAT|DOUBLE|DECIMAL")


class TypedTable(Table):
    def __init__(self, path: Path, source: str) -> None:
        """`source` is the SQL that reads the file."""
        super().__init__(path)
        self._source = source
        names, types = self._query(["column_name", "column_type"], f"(DESCRIBE FROM {source})").values()
        self._check_width(len(names))
        self._types: dict[str, str] = dict(zip(names, types, strict=True))
        self._columns = {name: '"' + name.replace('"', '""') + '"' for name in names}

    def is_list(self, name: str) -> bool:
        return self._types[name].endswith("]")

    def is_numeric(self, name: str) -> bool:
        return bool(_NUMBER.match(self._types[name]))

    def _seems_whole(self, name: str) -> bool:
        return self.is_numeric(name) and not self.is_list(name)

    def _as_reals(self, names: Sequence[str]) -> list[str]:
        real = "FLOAT" if all(self._types[name] == "FLOAT" for name in names) else "DOUBLE"
        return [f"try_cast({self._columns[name]} AS {real})" for name in names]

    def _select(self, expressions: Sequence[str]) -> dict[str, Array]:
        return self._query(expressions, self._source)

    def numbers(self, names: Sequence[str], skipped: Array = False, with_gaps: bool = False) -> Array:
        """One list column gives a matrix too. A missing or empty list gives a row of NaN."""
        if not self.is_list(name := names[0]):
            return super().numbers(names, skipped, with_gaps)
        lengths = np.ma.filled(self._fetch([f"len({self._columns[name]})"])[0], 0)
        if (uneven := (lengths != lengths.max()) & (lengths > 0)).any():
            raise ValueError(
                f"{self.path} has {lengths[uneven][0]} values, not {lengths.max()}, in {name!r} "
                f"at row {uneven.argmax()}"
            )
        real = "FLOAT" if self._types[name].startswith("FLOAT") else "DOUBLE"
        (values,) = self._fetch([f"unnest({self._columns[name]})::{real}"])
        matrix = np.ma.filled(values, np.nan).reshape(np.count_nonzero(lengths), -1)
        if lengths.all():
            return matrix
        whole = np.full((len(lengths), matrix.shape[1]), np.nan, matrix.dtype)
        whole[lengths > 0] = matrix
        return whole


class ParquetTable(TypedTable):
    def __init__(self, path: Path) -> None:
        file = sql_path(path)
        super().__init__(path, f"read_parquet({file}, hive_partitioning = false)")
        (counts,) = self._query(["num_values"], f"parquet_metadata({file})").values()
        if (cells := int(counts.sum())) > MOST_CELLS:
            raise ValueError(
                f"{path} has {cells:,} values, and the limit is {MOST_CELLS:,}; split it into shards, or use .npy"
            )
        # pandas stores an index of evenly spaced numbers in its metadata, and not as a column.
        (notes,) = self._query(["decode(value)"], f"parquet_kv_metadata({file}) WHERE key = 'pandas'").values()
        for note in notes:
            for index in json.loads(note).get("index_columns", ()):
                if not isinstance(index, dict) or not (index.get("name") or index["step"] != 1):
                    continue
                if (name := str(index.get("name") or "__index_level_0__")) not in self._types:
                    self._columns[name] = f"({int(index['start'])} + {int(index['step'])} * file_row_number)"
                    self._types[name] = "BIGINT"


class JsonTable(TypedTable):
    """An object on each line. All lines count in finding the columns and their types."""

    def __init__(self, path: Path) -> None:
        call = f"read_json({sql_path(path)}, format = 'newline_delimited', records = true, hive_partitioning = false"
        super().__init__(
            path, f"{call}, sample_size = -1, map_inference_threshold = -1, field_appearance_threshold = 0)"
        )
        for name, own in self._types.items():
            if own == "JSON":  # numbers among text, such as "NA"
                self._types[name] = "DOUBLE"
            elif not (_NUMBER.match(own) or own == "BOOLEAN[]"):
                self._types[name] = "VARCHAR"
        # Cells are read as text, since DuckDB would respell a key that looks like a date, and round a long number.
        stored = [
            f"{sql_text(name)}: '{own if self.is_list(name) else 'VARCHAR'}'" for name, own in self._types.items()
        ]
        self._source = f"{call}, columns = {{{', '.join(stored)}}})"
