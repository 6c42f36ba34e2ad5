"""What all kernels that read the score matrix share: settings, pieces and their description."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._backend import Backend, Macros, progress
from .._backend.sources import c_type
from .._inputs import Batch, Piece, Problem, pieces
from .job import real_dtype, sum_tolerance
from .rows import shifted, widen


class Tuning(NamedTuple):
    """Every launch threshold. ``python -m benchmarks.tune`` measures the alternatives."""

    narrow_columns: int = 32
    """Rows up to this long stay in one thread's registers..."""
    narrow_bytes: int = 96
    """...unless they are contiguous and longer than this."""
    bytes_in_flight: int = 64
    """What a thread of the narrow kernel loads before it computes."""
    lane_vectors: int = 16
    """A team grows until each lane has at most this many 16-byte loads a row."""
    least_team: int = 2
    block_row_bytes: int = 1 << 15
    """From here a whole block takes each row."""
    depth: int = 4
    strided_depth: int = 8
    shared_bytes: int = 24 << 10
    """For the tally's tables."""
    resident: int = 2
    """Blocks that must fit on a multiprocessor, which bounds the registers."""
    waves: int = 4
    """Blocks launched, as a multiple of those that run at once."""
    piece_rows: int = 1 << 30
    staged_bytes: int = 28 << 20
    temporary_bytes: int = 48 << 20


TUNING = Tuning()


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

    def macros(self, kind: str | None) -> Macros:
        return (
            ("SCORE", c_type(self.scores)),
            ("REAL", "float" if real_dtype(self.scores).itemsize == 4 else "double"),
            ("LABEL", c_type(self.labels)),
            ("WEIGHT", "u8" if self.weights is None else c_type(self.weights)),
            ("WEIGHTED", self.weights is not None),
            ("GROUP", "u8" if self.groups is None else c_type(self.groups)),
            ("GROUPED", self.groups is not None),
            ("FLAT", self.flat),
            ("KIND", (kind or "decision").upper()),
        )


def describe(backend: Backend, piece: Piece) -> tuple[Stored, dict[str, Any]]:
    """A piece's types, and the fields of kernels/piece.cuh."""
    scores, labels, weights, groups, start, steps = piece
    outer, inner, columns = scores.shape
    size, address = scores.itemsize, backend.address(scores)
    down, across, step = scores.strides
    fields = {"scores": address, "rows": outer * inner, "inner": inner, "columns": columns}
    fields |= {"score_outer": down // size, "score_inner": across // size, "score_column": step // size}
    fields |= {"start": start, "position_outer": steps[0], "position_inner": steps[1]}
    for name, array in (("label", labels), ("weight", weights), ("group", groups)):
        if array is not None:
            fields[name + "s"] = backend.address(array)
            fields[name + "_outer"] = array.strides[0] // array.itemsize
            fields[name + "_inner"] = array.strides[1] // array.itemsize
    alignment = math.gcd(16, address, down * (outer > 1), across * (inner > 1))
    optional = None if weights is None else weights.dtype, None if groups is None else groups.dtype
    adjacent = step == size or columns == 1
    return Stored(scores.dtype, labels.dtype, *optional, outer == 1, columns, adjacent, alignment), fields


def _staged(batch: Batch, most_rows: int) -> Iterator[Piece]:
    arrays = (batch.scores, batch.labels, batch.weights, batch.groups)
    row_bytes = sum(a.itemsize * math.prod(a.shape[batch.labels.ndim :]) for a in arrays if a is not None)
    room = batch.backend.room(min(TUNING.staged_bytes, row_bytes * batch.labels.size))
    parts = list(pieces(batch, max(1, min(most_rows, room // row_bytes))))
    shown = progress.shown(parts, batch.labels.size, "rows", lambda part: part.labels.size)
    for part in shown:
        staged = [None if array is None else batch.backend.put(array) for array in part.arrays]
        batch.release(part)
        yield part.holding(staged)


def device_pieces(problem: Problem, batch: Batch, most_rows: int | None = None) -> Iterator[Piece]:
    """A batch's pieces on the device, with any prior shift applied. Each is valid until the next."""
    backend, most_rows = batch.backend, most_rows or TUNING.piece_rows
    if problem.shift is not None:
        ratio, tolerance = backend.put(problem.shift), sum_tolerance(batch.scores.dtype, problem.columns)
        most_rows = max(1, min(most_rows, backend.room(TUNING.temporary_bytes) // (32 * problem.columns)))
    for piece in pieces(batch, most_rows) if batch.resident else _staged(batch, most_rows):
        if problem.shift is not None:
            with np.errstate(all="ignore"):
                scores = shifted(backend.native, widen(backend, piece.scores), problem, ratio, tolerance)
            piece = piece._replace(scores=scores)
        yield piece
