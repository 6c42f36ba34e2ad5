"""Checked arrays, and the pieces in which the primitives read them."""

import itertools
import math
import mmap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, Backend, Origin, is_float, to_numpy

ARRAYS = ("scores", "labels", "weights", "groups", "reference")
"""Those of a batch that a pass reads, in the order in which they are always listed."""


class Grouping(NamedTuple):
    """One way to sort a batch's rows into groups."""

    codes: Array
    names: list[Any]
    order: list[Any] | None
    """That in which to report the groups, if it was declared or the column has one."""
    is_declared: bool
    """Then no one has yet checked that each code has a name."""


@dataclass(slots=True)
class Batch:
    """Views of the caller's arrays, all with the shape of the rows.

    They lie on the backend's device if the scores did, and otherwise on the host.
    """

    backend: Backend
    origin: Origin
    scores: Array
    """The rows' axes, then the columns. Multilabel cells are rows of one column."""
    labels: Array
    ignore: tuple[float, ...]
    """The values of `labels` whose rows are left out."""
    given_labels: Array
    given_scores: Array
    """Both as the caller wrote them, for error messages."""
    weights: Array | None = None
    groups: Array | None = None
    """The codes that the scan reads: at first, those of the first grouping."""
    groupings: dict[Any, Grouping] = field(default_factory=dict)
    """By title, which for a plain ``by=`` is None."""
    keys: dict[Any, Any] | None = None
    """The columns that identify the rows along the first axis."""
    clusters: Array | None = None
    reference: Array | None = None
    """In the shape of the scores."""
    label_axis: int = -1
    """Where multilabel input had its labels, which are last here."""
    mapping: Any = None
    """The large read-only memory map that the scores lie in, if any."""
    native: bool = False
    """Whether these are the backend's own arrays, not a caller's."""
    repeatable: bool = True
    """Whether the pass alone can take another batch of this layout. Whatever else reads the arrays clears it."""
    costs: list[Array | float] | None = None
    """Costs that come with the rows, in the order of `outcomes.OUTCOMES`."""
    unproven: Sequence[Any] = ()
    """In a stream's first batch: the classes whose columns may be no scores, and that a later row must have."""

    @property
    def arrays(self) -> list[Array | None]:
        return [self.scores, self.labels, self.weights, self.groups, self.reference]

    @property
    def resident(self) -> bool:
        return self.backend.holds(self.backend.origin if self.native else self.origin)

    @property
    def xp(self) -> Any:
        """The namespace of these arrays."""
        return self.backend.xp if self.resident else np

    def constant(self, table: Array) -> Array:
        """A small host table beside these arrays. A device keeps it from one batch to the next."""
        return self.backend.constant(table) if self.resident else table

    def widened(self, values: Array) -> Array:
        """Floats on a device in float64, where subnormal values stay distinct; anything else as it is."""
        return self.backend.float64(values) if self.resident and is_float(values.dtype) else values

    def release(self, piece: "Piece") -> None:
        """Unmap the pages of a piece that has been read, so that the process does not grow to the file's size."""
        if self.mapping is not None and piece.scores.flags.c_contiguous and hasattr(mmap, "MADV_DONTNEED"):
            start = piece.scores.ctypes.data - np.frombuffer(self.mapping, np.uint8).ctypes.data
            if 0 <= start < len(self.mapping):
                self.mapping.madvise(mmap.MADV_DONTNEED, start - start % mmap.PAGESIZE, piece.scores.nbytes)

    def exporter(self) -> Callable[[Array], Array]:
        """What gives one value a row the shape, library and device of the caller's labels. It holds no array."""
        return partial(_exported, self.origin, self.resident, self.labels.shape, self.label_axis)


def _exported(origin: Origin, resident: bool, shape: tuple[int, ...], label_axis: int, values: Array) -> Array:
    values = (values if resident else to_numpy(values)).reshape(shape)
    if label_axis != -1:
        axes = list(range(values.ndim - 1))
        axes.insert(label_axis % values.ndim, values.ndim - 1)
        values = values.transpose(axes)
    return origin.export(values)


class Piece(NamedTuple):
    """A grid of rows. Row (i, j) is at ``start + i * steps[0] + j * steps[1]`` of its batch."""

    scores: Array
    labels: Array
    weights: Array | None
    groups: Array | None
    reference: Array | None
    start: int
    steps: tuple[int, int]

    @property
    def arrays(self) -> tuple[Array | None, ...]:
        return self[: len(ARRAYS)]

    @property
    def sides(self) -> list[Array]:
        """The arrays that have one entry for each row."""
        return [array for array in self[1:4] if array is not None]

    def holding(self, arrays: list[Array | None]) -> "Piece":
        """The same rows, read from other arrays."""
        return Piece._make([*arrays, self.start, self.steps])

    def view(self, values: Array) -> Array:
        """These rows' entries in a flat NumPy array that has one for each row of the batch."""
        if self.labels.shape[0] == 1 and self.steps[1] == 1:
            return values[None, self.start : self.start + self.labels.size]
        strides = [step * values.itemsize for step in self.steps]
        return np.lib.stride_tricks.as_strided(values[self.start :], self.labels.shape, strides)

    def positions(self) -> Array:
        """Each row's place in the batch, as a flat NumPy array."""
        outer, inner = (np.arange(n) * step for n, step in zip(self.labels.shape, self.steps, strict=True))
        return (self.start + outer[:, None] + inner).reshape(-1)


def _merged_shape(shape: tuple[int, ...], arrays: list[Array]) -> list[int]:
    """Join the neighbouring axes that every array steps through evenly."""
    merged: list[int] = []
    last = None
    for axis, length in enumerate(shape):
        if length == 1:
            continue
        if last is not None and all([a.strides[last] == a.strides[axis] * length for a in arrays]):
            merged[-1] *= length
        else:
            merged.append(length)
        last = axis
    return [1] * (2 - len(merged)) + merged


def _grids(batch: Batch) -> Iterator[Piece]:
    arrays = batch.arrays
    given = batch.labels.shape
    shape = _merged_shape(given, [a for a in arrays if a is not None])
    arrays = [None if a is None else a.reshape((*shape, *a.shape[len(given) :])) for a in arrays]
    steps = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    strides = arrays[0].strides  # type: ignore[union-attr]
    if len(shape) == 2 and (shape[0] == 1 or abs(strides[0]) >= abs(strides[1])):
        yield Piece._make([*arrays, 0, (steps[0], 1)])
        return
    # Loop over the shortest axes. Of the two that remain, the one nearest in memory is inner.
    *looped, first, second = sorted(range(len(shape)), key=shape.__getitem__)
    outer, inner = sorted((first, second), key=lambda axis: -abs(strides[axis]))
    order = [*looped, outer, inner, len(shape)]
    arrays = [None if a is None else a.transpose(order[: a.ndim]) for a in arrays]
    for index in itertools.product(*[range(shape[axis]) for axis in looped]):
        start = sum(i * steps[axis] for i, axis in zip(index, looped, strict=True))
        own = [None if a is None else a[index] for a in arrays]
        yield Piece._make([*own, start, (steps[outer], steps[inner])])


def split(grid: Piece, most_rows: int) -> Iterator[Piece]:
    """Cover a piece with views of at most `most_rows` rows. Nothing is copied."""
    outer, inner = grid.labels.shape
    if outer * inner <= most_rows:
        yield grid
        return
    across = min(inner, most_rows)
    down = most_rows // across
    for i, j in itertools.product(range(0, outer, down), range(0, inner, across)):
        part = grid.holding([None if a is None else a[i : i + down, j : j + across] for a in grid.arrays])
        yield part._replace(start=grid.start + i * grid.steps[0] + j * grid.steps[1])


def grids_of(batch: Batch) -> list[Piece]:
    """The fewest pieces that cover a batch."""
    if batch.labels.ndim > 1:
        return list(_grids(batch))
    arrays = [None if a is None else a[None] for a in batch.arrays]
    return [Piece._make([*arrays, 0, (batch.labels.size, 1)])]


def pieces(batch: Batch, most_rows: int) -> Iterator[Piece]:
    for grid in grids_of(batch) if batch.labels.size else ():
        yield from split(grid, most_rows)
