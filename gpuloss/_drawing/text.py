"""Plain-text tables."""

import numbers
from collections.abc import Iterable, Sequence
from typing import Any


def printable(value: object) -> str:
    """A user's text with control characters escaped, so that it cannot drive a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(value))


def number(value: float) -> str:
    if isinstance(value, numbers.Integral):
        return f"{value:,}"
    return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e6 else f"{value:.3e}"


def counted(n: int, one: str, several: str) -> str:
    return f"{n:,} {one if n == 1 else several}"


def table(rows: Iterable[Sequence[Any]], header: Sequence[object] = (), remarks: bool = False) -> str:
    """Names on the left; the other columns align right. With `remarks`, the last one is prose, and aligns left."""
    lines = [[printable(cell) for cell in header]] if header else []
    lines += [
        [printable(row[0]), *[printable(c) if isinstance(c, str) else number(c) for c in row[1:]]] for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    if remarks and widths:
        widths[-1] = 0

    def joined(line: list[str]) -> str:
        cells = [line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]
        return "  ".join(filter(None, cells)).rstrip()  # a column without any text takes no room

    return "\n".join(map(joined, lines))
