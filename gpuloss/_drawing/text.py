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
    """A cell is text, a number or `Bounded`. With `remarks`, the last column is prose."""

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


def _cells(table: Table) -> list[list[str]]:
    header = [[printable(name) for name in table.header]] if table.header else []
    return header + [[printable(row[0]), *map(cell, row[1:])] for row in table.rows]


def _aligned(table: Table) -> str:
    """Names and remarks align left, and the other columns right."""
    lines = _cells(table)
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    if table.remarks and widths:
        widths[-1] = 0

    def padded(line: list[str]) -> str:
        cells = [line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]
        return "  ".join(filter(None, cells)).rstrip()  # a column without any text takes no room

    return "\n".join(map(padded, lines))


def _wrapped(block: Table) -> str:
    """Intervals make a table several times as wide, so then its columns continue below."""
    if not any(isinstance(value, Bounded) for row in block.rows for value in row):
        return _aligned(block)
    widths = [2 + max(map(len, column)) for column in zip(*_cells(block), strict=True)]
    return "\n\n".join(map(_aligned, block.in_parts(widths, LINE_WIDTH)))


def joined(blocks: Iterable[Block]) -> str:
    return "\n".join(printable(block) if isinstance(block, str) else _wrapped(block) for block in blocks)
