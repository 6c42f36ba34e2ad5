"""CSV and TSV files, and the sheets of workbooks."""

import csv
import gzip
import itertools
import os
import re
import tempfile
import weakref
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TextIO

from .._backend import Array, lazy
from .layout import HEAD_RECORDS, Layout, layout_of, layout_under, spells_number
from .tables import GAPS, Table, sql_path, sql_text
from .workbooks import write_sheet

_DECIMAL_COMMA = re.compile(r"-?(0,\d+|\d+,(\d\d?|\d{4,}))([eE][+-]?\d+)?\s?%?")
_LINE_OF_SPACES = re.compile(r"\n[^\S\n]+(?=\n|\Z)")
_WHOLE = re.compile(r"-?(0|[1-9][0-9]*)(\.0+)?")


class TextTable(Table):
    """DuckDB reads regular UTF-8 in place. Any other text it reads from a regular copy."""

    def __init__(self, path: Path, encoding: str, text: Path | None = None) -> None:
        """`text` is a file that has the table of `path`, with tabs between its cells."""
        super().__init__(path)
        self._encoding, self._text = encoding, text or path
        with self._opened() as file:
            head = [file.readline().removeprefix("\ufeff"), *itertools.islice(file, HEAD_RECORDS)]
            head += file.readlines(1 << 16)  # a cell may have many lines
            # Beside mixed line ends, DuckDB can miscount the lines that it is to skip.
            self._in_place = encoding == "utf-8" and not isinstance(file.newlines, tuple)
        self._layout = self._layout_of(head)
        self._check_width(len(self._layout.header))
        self._samples: dict[str, list[str]] = {}
        """Each column's first cells that are not empty."""
        for i, name in enumerate(self._layout.header):
            if name in self._columns:
                raise ValueError(f"{path} has two columns named {name!r}; it needs a header with a name for each cell")
            if name or self._layout.column(i):
                name = name or self._unnamed(i)
                self._columns[name], self._samples[name] = f"cell{i}", self._layout.column(i)

    @contextmanager
    def _opened(self) -> Iterator[TextIO]:
        open_file: Any = gzip.open if self.path.suffix.lower() == ".gz" else open
        try:
            with open_file(self._text, "rt", encoding=self._encoding) as file:
                yield file
        except UnicodeError:
            raise self._misencoded() from None
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise self._unreadable(error) from None

    def _misencoded(self) -> ValueError:
        return ValueError(
            f"{self.path} is not {self._encoding} text; name its encoding with --encoding, which for files "
            "saved on Windows is usually cp1252 or utf-16"
        )

    def _layout_of(self, head: list[str]) -> Layout:
        if any("\0" in line for line in head):
            raise self._misencoded()
        if not "".join(head).strip():
            raise ValueError(f"{self.path} is empty")
        csv.field_size_limit(2**31 - 1)
        if (layout := layout_of(head) if self._text is self.path else layout_under(head, "\t")) is None:
            raise self._unreadable("it needs a header with a name for each cell")
        if not layout.rows:
            raise ValueError(f"{self.path} has no rows below its header, {', '.join(layout.header[:8])}")
        return layout

    def _unnamed(self, place: int) -> str:
        """The name that pandas would give a column without one."""
        names = itertools.chain([f"Unnamed: {place}"], (f"Unnamed: {place}.{i}" for i in itertools.count(1)))
        return next(name for name in names if name not in self._layout.header)

    def is_numeric(self, name: str) -> bool:
        return any(map(spells_number, self._samples[name]))

    def is_blank(self, name: str) -> bool:
        return all(cell.lower() in GAPS for cell in self._samples[name])

    def first_text(self, name: str) -> str:
        return next(iter(self._samples[name]), "")

    def _seems_whole(self, name: str) -> bool:
        return self.is_numeric(name) and all(map(_WHOLE.fullmatch, self._samples[name]))

    @lazy
    def _has_decimal_commas(self) -> bool:
        """Whether some cell near the top has a comma that cannot be one of thousands."""
        return any(_DECIMAL_COMMA.fullmatch(cell) for cells in self._samples.values() for cell in cells)

    def _in_percent(self, name: str) -> bool:
        return any(cell.endswith("%") and spells_number(cell) for cell in self._samples[name])

    def _as_real(self, name: str) -> str:
        cell = self._columns[name]
        cleaned = f"replace(trim({cell}, ' ' || chr(9) || chr(160)), '\N{MINUS SIGN}', '-')"
        if self._has_decimal_commas:  # beside them, 2.606 may be thousands, so it is no number
            cleaned = f"replace(replace({cleaned}, '.', '?'), ',', '.')"
        if self._in_percent(name):  # an exponent rounds once, so 70.51% is exactly what 0.7051 is
            return rf"try_cast(regexp_extract({cleaned}, '^(.*?)\pZ?%$', 1) || 'e-2' AS DOUBLE)"
        if self._has_decimal_commas:
            return f"try_cast({cleaned} AS DOUBLE)"
        return f"coalesce(try_cast({cell} AS DOUBLE), try_cast({cleaned} AS DOUBLE))"

    def _as_reals(self, names: Sequence[str]) -> list[str]:
        percents = [name for name in names if self._in_percent(name)]
        if percents and (others := [name for name in names if name not in percents and self.is_numeric(name)]):
            raise ValueError(
                f"{self.path} has % in the column {percents[0]!r} but not in {others[0]!r}; write both in one unit"
            )
        return list(map(self._as_real, names))

    def _source(self, path: Path) -> str:
        """The SQL for the rows that have some cell that is not empty."""
        cells = ", ".join(f"'cell{i}': 'VARCHAR'" for i in range(len(self._layout.header)))
        filled = "length(coalesce(*COLUMNS(*))) >= 0" if len(self._layout.header) > 1 else "trim(cell0) != ''"
        escape = "\\" if self._layout.delimiter == " " else '"'  # as R's write.table has it
        return (
            f"read_csv({sql_path(path)}, auto_detect = false, header = false, hive_partitioning = false, "
            f"skip = {self._layout.skip}, columns = {{{cells}}}, delim = {sql_text(self._layout.delimiter)}, "
            f"""quote = '"', escape = '{escape}') WHERE {filled}"""
        )

    def _select(self, expressions: Sequence[str]) -> dict[str, Array]:
        if not self._fetched:  # parsing is the cost, so the first pass takes what is likely to be wanted later
            numbers = [self._as_real(name) for name in self.names if self.is_numeric(name)]
            expressions = list(dict.fromkeys([*expressions, "true", *numbers]))
        if self._in_place:
            try:
                return self._query(expressions, self._source(self._text))
            except ValueError:
                self._in_place = False  # the copy has no mixed line ends and no lines of spaces
        return self._query(expressions, self._source(self._copy))

    @lazy
    def _copy(self) -> Path:
        """The same lines in UTF-8, with one kind of line end, and with nothing on the blank ones."""
        with self._opened() as file, self._temporary() as copy:
            while lines := file.read(1 << 20) + file.readline():
                copy.write(_LINE_OF_SPACES.sub("\n", "\n" + lines)[1:])
        return Path(copy.name)

    def _temporary(self) -> IO[str]:
        """A new file that lasts as long as this table."""
        file = tempfile.NamedTemporaryFile(  # noqa: SIM115
            "w", encoding="utf-8", newline="\n", suffix=".csv", prefix="gpuloss-", delete=False
        )
        weakref.finalize(self, os.unlink, file.name)
        return file


class SheetTable(TextTable):
    def __init__(self, path: Path, sheets: Sequence[str] | None) -> None:
        with self._temporary() as file:
            write_sheet(path, sheets, file)
        super().__init__(path, "utf-8", Path(file.name))
