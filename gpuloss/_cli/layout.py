"""How a text table is laid out: its delimiter, and which of its first lines is the header."""

import csv
import itertools
import statistics
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

DELIMITERS = "\t;|,"
"""Where two fit equally well the earlier one wins, since commas also occur in numbers."""
NO_DELIMITER = "\x1f"
HEAD_RECORDS = 50


class Layout(NamedTuple):
    delimiter: str
    header: list[str]
    """A name for each cell of a row, which is "" for row names."""
    rows: list[list[str]]
    """The first rows below the header."""
    skip: int
    """How many records lie above them."""

    @property
    def is_even(self) -> bool:
        return all(len(_trimmed(row)) <= len(self.header) <= len(row) for row in self.rows)

    def column(self, place: int) -> list[str]:
        """The cells of the first rows that are not empty."""
        return [row[place] for row in self.rows if place < len(row) and row[place]]


def tidy(text: str) -> str:
    """Without the differences that nobody can see: padding, and how accents are encoded."""
    return unicodedata.normalize("NFC", text.strip())


def spells_number(text: str) -> bool:
    try:
        float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-").removesuffix("%"))
    except ValueError:
        return False
    return "_" not in text


def _trimmed(row: list[str]) -> list[str]:
    """Without the empty cells that a spreadsheet pads it with."""
    end = len(row)
    while end and not row[end - 1]:
        end -= 1
    return row[:end]


def _numeric_places(row: list[str]) -> list[bool]:
    return [spells_number(cell) or cell == "NA" for cell in row]


def _looks_like_data(row: list[str], below: list[list[str]]) -> bool:
    """Whether a row has its numbers where one below it has, which a header seldom does."""
    places = _numeric_places(row)
    return any(places) and (not below or places in map(_numeric_places, below))


def _have_row_names(rows: list[list[str]], delimiter: str, quoted: bool) -> bool:
    """Whether a cell more than the header has is R's row name, and not half of a number such as 0,5."""
    names = [row[0] for row in rows]
    numbered = names == [str(i + 1) for i in range(len(rows))]
    return len(set(names)) == len(names) and (delimiter != "," or quoted or numbered)


def layout_under(lines: Sequence[str], delimiter: str) -> Layout | None:
    """The layout under one delimiter, if it has a header. Titles above the header have fewer cells than the rows."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    records = [list(map(tidy, record)) for record in itertools.islice(reader, HEAD_RECORDS)]
    places = [i for i, record in enumerate(records) if any(record)]
    rows = [records[i] for i in places]
    if not rows:
        return None
    width = statistics.median_high(len(_trimmed(row)) for row in rows[-5:])
    at = next(i for i, row in enumerate(rows) if len(_trimmed(row)) >= width)
    above = _trimmed(rows[at - 1]) if at else []
    quoted = lines[0].startswith('"') and lines[-1].startswith('"')
    is_data = _looks_like_data(rows[at], rows[at + 1 :]) or (quoted and delimiter == " ")
    if above and len(above) == width - 1 and is_data:
        if not _have_row_names(rows[at:], delimiter, quoted):
            return None
        return Layout(delimiter, ["", *above], rows[at:], places[at - 1] + 1)
    return Layout(delimiter, _trimmed(rows[at]), rows[at + 1 :], places[at] + 1)


def layout_of(lines: Sequence[str]) -> Layout | None:
    """The layout that fits the first lines of a file best, or None if they are no table."""
    found = [
        layout for delimiter in DELIMITERS if (layout := layout_under(lines, delimiter)) and len(layout.header) > 1
    ]
    if found:
        return max(found, key=lambda layout: (layout.is_even, len(layout.rows)))
    spaced = layout_under(lines, " ")
    if spaced and len(spaced.header) > 1 and spaced.rows:
        # Spaces also lie between words, so they part cells only between quotes, or if that gives numbers.
        has_numbers = all(any(_numeric_places(row)) for row in spaced.rows)
        if has_numbers or any('" "' in line for line in lines[:2]):
            return spaced
    single = layout_under(lines, NO_DELIMITER)
    return None if single is None or set(single.header[0]) & set(DELIMITERS) else single
