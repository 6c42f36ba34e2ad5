"""What all kernels that read the score matrix share: pieces on the device, and their description."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._backend import Backend, Macros, progress, sizes
from .._compile import c_type
from .._inputs import Batch, Piece, Problem, pieces
from .job import real_dtype, sum_tolerance
from .rows import transformed, widen


class Stored(NamedTuple):
    """What decides the code that reads a piece."""

    scores: Any
    labels: Any
    weights: Any
    groups: Any
    flat: bool
    columns: int
    adjacent: bool
    alignment: int
    """The bytes, up to 16, that divide the address of every row."""
    reference: Any = None
    """Its dtype. `adjacent` and `alignment` then hold for both matrices; see `describe`."""

    def macros(self, kind: str | None, real: Any = None) -> Macros:
        """`real` is the dtype of the arithmetic, by default the narrowest that holds the scores."""
        return (
            ("SCORE", c_type(self.scores)),
            ("REAL", c_type(real_dtype(self.scores) if real is None else real)),
            ("LABEL", c_type(self.labels)),
            ("REFERENCE", c_type(self.scores if self.reference is None else self.reference)),
            ("PAIRED", self.reference is not None),
            ("WEIGHT", "u8" if self.weights is None else c_type(self.weights)),
            ("WEIGHTED", self.weights is not None),
            ("GROUP", "u8" if self.groups is None else c_type(self.groups)),
            ("GROUPED", self.groups is not None),
            ("FLAT", self.flat),
            ("KIND", (kind or "decision").upper()),
        )


def describe(backend: Backend, piece: Piece) -> tuple[Stored, dict[str, Any]]:
    """A piece's types, and the fields of kernels/piece.cuh."""
    scores, labels, weights, groups, reference, start, steps = piece
    outer, inner, columns = scores.shape
    fields = {"rows": outer * inner, "inner": inner, "columns": columns}
    alignment, adjacent = 16, True
    for name, prefix, matrix in (("scores", "score", scores), ("reference", "reference", reference)):
        if matrix is not None:
            size, (down, across, step), fields[name] = matrix.itemsize, matrix.strides, backend.address(matrix)
            fields |= {
                f"{prefix}_outer": down // size,
                f"{prefix}_inner": across // size,
                f"{prefix}_column": step // size,
            }
            elements = math.gcd(16, fields[name], down * (outer > 1), across * (inner > 1)) // size
            alignment = math.gcd(alignment, elements * scores.itemsize)  # in the bytes that as many scores take
            adjacent &= step == size or columns == 1
    fields |= {"start": start, "position_outer": steps[0], "position_inner": steps[1]}
    for name, array in (("label", labels), ("weight", weights), ("group", groups)):
        if array is not None:
            fields[name + "s"] = backend.address(array)
            fields[name + "_outer"] = array.strides[0] // array.itemsize
            fields[name + "_inner"] = array.strides[1] // array.itemsize
    optional = None if weights is None else weights.dtype, None if groups is None else groups.dtype
    layout = outer == 1, columns, adjacent, alignment
    return Stored(
        scores.dtype, labels.dtype, *optional, *layout, None if reference is None else reference.dtype
    ), fields


def _staged(batch: Batch, most_rows: int) -> Iterator[Piece]:
    row_bytes = sum(a.itemsize * math.prod(a.shape[batch.labels.ndim :]) for a in batch.arrays if a is not None)
    room = batch.backend.room(min(sizes.CUDA.staged_bytes, row_bytes * batch.labels.size))
    parts = list(pieces(batch, max(1, min(most_rows, room // row_bytes))))
    shown = progress.shown(parts, batch.labels.size, "rows", lambda part: part.labels.size)
    for part in shown:
        staged = [None if array is None else batch.backend.put(array) for array in part.arrays]
        batch.release(part)
        yield part.holding(staged)


def stored_pieces(batch: Batch, most_rows: int) -> Iterator[Piece]:
    """A batch's pieces on the device."""
    return iter(pieces(batch, most_rows)) if batch.resident else _staged(batch, most_rows)


def device_pieces(problem: Problem, batch: Batch, most_rows: int | None = None) -> Iterator[Piece]:
    """The same, with any temperature and prior shift applied to a float64 copy."""
    backend, most_rows = batch.backend, most_rows or sizes.CUDA.piece_rows
    if problem.transformed:
        most_rows = max(1, min(most_rows, backend.room(sizes.CUDA.temporary_bytes) // (32 * problem.columns)))
    for piece in stored_pieces(batch, most_rows):
        scores, tolerance = piece.scores, sum_tolerance(batch.scores.dtype, problem.columns)
        if problem.transformed:
            scores = transformed(backend.native, widen(backend, scores), problem, tolerance, backend.constant)
        yield piece._replace(scores=scores)
