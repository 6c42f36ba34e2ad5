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


def table(rows: Iterable[Sequence[Any]], header: Sequence[object] = ()) -> str:
    """Names on the left; the other columns align right."""
    lines = [[printable(cell) for cell in header]] if header else []
    lines += [
        [printable(row[0]), *[printable(c) if isinstance(c, str) else number(c) for c in row[1:]]] for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]).rstrip() for line in lines
    )
