"""Refuse the columns of a table that may be no scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._backend import Array, to_numpy
from .columns import ONLY_SCORES, is_index, is_summary, stems
from .dictionary import SAMPLE
from .encoding import is_numeric, occurring
from .frames import Headers

_ROWS_LOOKED_AT = 64
_ROUNDED_SUM = 0.02


def refuse_labels_as_scores(labels: Array, scores: Array, headers: Headers) -> None:
    if not (headers.y and headers.scores and len(headers.scores) > 1 and headers.y[0] in headers.scores):
        return
    column = to_numpy(scores).take(headers.scores.index(headers.y[0]), headers.axis)
    if np.array_equal(column, to_numpy(labels).reshape(-1)):
        raise ValueError(f"scores has the column {headers.y[0]!r}, which holds the labels; {ONLY_SCORES}")


def _doubtful_columns(rows: Array, header: list[Any]) -> dict[int, str]:
    """The places of those that seem to be no score, and why."""
    found = {place: "is named like a summary of them" for place, name in enumerate(header) if is_summary(str(name))}
    if len(rows) >= 4 and len(header) > 2:
        spare = (abs(rows.sum(axis=1, keepdims=True) - rows - 1) < _ROUNDED_SUM).all(axis=0)
        found |= dict.fromkeys(np.flatnonzero(spare), "is left over from probabilities that sum to 1")
    whole = (rows == rows.round()).all(axis=0)
    if len(rows) >= 4 and 2 * whole.sum() <= len(header):  # as a key or a fold has
        counts = (rows.max(axis=0) > 1) | ((rows.max(axis=0) == 1) & (rows.min(axis=0) == 0))
        found |= dict.fromkeys(np.flatnonzero(whole & counts), "holds whole numbers, unlike the others")
    return found


def _first_rows(scores: Array, axis: int) -> Array | None:
    """None if together the columns are probabilities, and so all classes."""
    rows = to_numpy(scores[:_ROWS_LOOKED_AT] if axis else scores[:, :_ROWS_LOOKED_AT].T)
    return None if (abs(rows.sum(axis=1) - 1) < _ROUNDED_SUM).all() else rows


@np.errstate(all="ignore")
def refuse_spare_column(labels: Array | None, scores: Array, headers: Headers) -> None:
    """Refuse a column whose name or numbers say that it may be no score, unless a label names it."""
    header, rows = headers.scores or [], _first_rows(scores, headers.axis)
    doubtful = {} if rows is None else _doubtful_columns(rows, header)
    present = set(occurring(labels)) if doubtful and labels is not None and not is_numeric(labels) else set()
    for place, why in doubtful.items():
        if header[place] not in present:
            raise ValueError(
                f"the column {header[place]!r} {why}, so it may be no score; {ONLY_SCORES}, or if it is one, "
                + ("list every column's class in classes=" if present else "pass numpy.asarray(scores)")
            )


@np.errstate(all="ignore")
def unproven_classes(scores: Array, axis: int, header: list[Any], classes: Sequence[Any]) -> list[Any]:
    """The classes that come from names of columns, and that only a row with their label would show to be classes.

    A prefix or suffix that all columns share vouches for each, unless it is named like a key or its numbers stand out.
    """
    if (rows := _first_rows(scores, axis)) is None:
        return []
    leads = 2 * np.bincount(rows.argmax(axis=1), minlength=len(header)) > len(rows)
    constant = (rows == rows[0]).all(axis=0) & np.isfinite(rows[0])  # -inf masks a class
    odd = {*_doubtful_columns(rows, header), *np.flatnonzero((leads | constant) & (len(rows) >= 4))}
    return [
        name
        for place, name in enumerate(classes)
        if isinstance(name, str) and (name == header[place] or place in odd or is_index(name))
    ]


def unproven_indices(scores: Array, axis: int, columns: list[str]) -> list[int]:
    """The same where the labels are indices, which show only whether the last column is one too many."""
    is_doubtful = len(columns) > 2 and (names := stems(columns))[-1] in unproven_classes(scores, axis, columns, names)
    return [len(columns) - 1] if is_doubtful else []


def without_labels(classes: Sequence[Any], labels: Array) -> list[Any]:
    """Those of some classes that no row has."""
    present = set(occurring(labels)) if classes else ()
    return [name for name in classes if name not in present]


def refuse_shared_key(labels: Array, headers: Headers) -> None:
    """Refuse tables of hard or several labels that share a column of numbers which never repeat, unlike the others."""
    if not (headers.y and headers.scores and headers.axis and is_numeric(labels)) or len(labels) < 4:
        return
    rows = np.sort(to_numpy(labels[:SAMPLE]), axis=0)
    unique = (rows[1:] != rows[:-1]).all(axis=0)
    for place in np.flatnonzero(unique) if not unique.all() else ():
        if (name := headers.y[place]) in headers.scores:
            raise ValueError(
                f"the column {name!r} never repeats, so it may be a key. If it is, make it the index of y and of "
                f"scores, with set_index({name!r}); if it holds labels, pass numpy.asarray of both"
            )
