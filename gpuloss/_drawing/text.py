"""Plain-text tables."""

import math
import numbers
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

LINE_WIDTH = 120


class Bounded(NamedTuple):
    """A cell that holds a value and its interval."""

    estimate: float
    low: float
    high: float

    def __str__(self) -> str:
        ends = "" if math.isnan(self.low) else f" [{number(self.low)}, {number(self.high)}]"
        return number(self.estimate) + ends


class Table(NamedTuple):
    """The arguments of `table`. A cell is text, a number or `Bounded`."""

    rows: Sequence[Sequence[Any]]
    header: Sequence[object] = ()
    remarks: bool = False

    def in_parts(self, widths: Sequence[float], most: float) -> list["Table"]:
        """Tables that are at most so wide, if the columns have these widths. Each repeats the first column."""
        parts = [[0]]
        for column in range(1, len(widths)):
            if len(parts[-1]) > 1 and sum(widths[i] for i in parts[-1]) + widths[column] > most:
                parts.append([0])
            parts[-1].append(column)
        if len(parts) == 1 or not self.header:
            return [self]
        return [Table([[row[i] for i in part] for row in self.rows], [self.header[i] for i in part]) for part in parts]


Block = str | Table
"""A line, or a table."""


def printable(value: object) -> str:
    """A user's text with control characters escaped, so that it cannot drive a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(value))


def number(value: float) -> str:
    if isinstance(value, numbers.Integral):
        return f"{value:,}"
    return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e6 else f"{value:.3e}"


def cell(value: Any) -> str:
    return printable(value) if isinstance(value, str | Bounded) else number(value)


def counted(n: int, one: str, several: str) -> str:
    return f"{n:,} {one if n == 1 else several}"


def table(rows: Iterable[Sequence[Any]], header: Sequence[object] = (), remarks: bool = False) -> str:
    """Names on the left; the other columns align right. With `remarks`, the last one is prose, and aligns left."""
    lines = [[printable(name) for name in header]] if header else []
    lines += [[printable(row[0]), *map(cell, row[1:])] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    if remarks and widths:
        widths[-1] = 0

    def aligned(line: list[str]) -> str:
        cells = [line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]
        return "  ".join(filter(None, cells)).rstrip()  # a column without any text takes no room

    return "\n".join(map(aligned, lines))


def _wrapped(block: Table) -> str:
    """Intervals make a table several times as wide, so then its columns continue below."""
    if not any(isinstance(value, Bounded) for row in block.rows for value in row):
        return table(*block)
    lines = [[str(name) for name in block.header], *[[str(row[0]), *map(cell, row[1:])] for row in block.rows]]
    widths = [2 + max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n\n".join(table(*part) for part in block.in_parts(widths, LINE_WIDTH))


def joined(blocks: Iterable[Block]) -> str:
    return "\n".join(printable(block) if isinstance(block, str) else _wrapped(block) for block in blocks)
