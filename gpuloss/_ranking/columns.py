"""The areas of each column of a matrix."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from .._backend import Array, Backend
from .._inputs import Batch, Form, Problem
from .._metrics.weighted import class_factors
from .devices import primitives
from .formulas import Areas, areas_of, softmax_keys
from .matrix import Matrix, positions
from .scored import Curves, moderate


def matrix_of(
    problem: Problem, backend: Backend, columns: dict[str, Array], batch: Batch | None, streaming: bool = False
) -> Matrix:
    """From the terms of a scan. The scores are among them, unless `batch` has them."""
    scores, keys, norms = columns.get("matrix"), columns.get("truth"), None
    if problem.form == Form.BINARY:
        keys, problem = columns["score"], replace(problem, shift=None, temperature=None)
        scores = keys.reshape(-1, problem.n_labels)
    if scores is not None:
        labels = backend.native.broadcast_to(backend.native.zeros((), dtype=np.int8), scores.shape[:1])
        batch = Batch(backend, backend.origin, scores, labels, (), labels, scores, native=True)
    assert batch is not None
    own = primitives(backend, batch.scores.size, streaming)
    pieces = partial(own.pieces, problem, replace(batch, weights=None, groups=None, reference=None))
    mark, mass, group = columns["mark"], columns.get("mass"), columns.get("group")
    if problem.shift is not None:  # the scan rounds a shifted score differently, and equal rows must tie
        xp, keys = backend.native, backend.native.empty(mark.size)
        for piece in pieces():
            rows = positions(xp, piece)
            labels = xp.maximum(mark[rows] - 1, 0).astype(np.int64).reshape(*piece.labels.shape, 1)
            keys[rows] = xp.take_along_axis(piece.scores, labels, axis=2).reshape(-1)
    if problem.form != Form.BINARY and problem.kind == "logits":
        norms = backend.native.empty((3, batch.labels.size))
        own.fill_norms(backend, pieces, norms)
        keys = backend.mapped(softmax_keys, keys, *norms)
    return Matrix(problem, backend, own, batch.scores, pieces, mark, mass, group, norms, keys)


def under_prior(matrix: Matrix, n_groups: int) -> Matrix:
    """The matrix with float64 weights that bring each class to its prior, within each group if there are several."""
    backend, problem, xp = matrix.backend, matrix.problem, matrix.backend.native
    mass = None if matrix.mass is None else backend.float64(moderate(matrix.mass))
    group = matrix.group if n_groups > 1 else None
    if problem.prior is not None:
        cell, marks = matrix.mark.astype(np.int64).reshape(-1, problem.n_labels), problem.n_classes + 1
        if problem.n_labels > 1:
            cell += xp.arange(problem.n_labels) * marks
        cell = cell.reshape(-1) if group is None else cell.reshape(-1) + group * (problem.n_labels * marks)
        factors = backend.bincount(cell, mass, n_groups * problem.n_labels * marks).reshape(-1, marks)
        with np.errstate(all="ignore"):
            factors[:, 0], factors[:, 1:] = 0, class_factors(xp, factors[:, 1:], xp.asarray(problem.prior))
        mass = factors.take(cell) if mass is None else mass * factors.take(cell)
    return replace(matrix, mass=mass, group=group)


def matrix_areas(matrix: Matrix, n_groups: int = 1, micro: bool = False, precision: bool = True) -> Areas:
    """The areas by (group, column), or with `micro` those of all columns as one problem."""
    return areas_of(matrix.primitives.matrix_sums(under_prior(matrix, n_groups), n_groups, micro, precision))


def over_curves(
    function: Callable[[Curves], Array], matrix: Matrix, n_groups: int, micro: bool, every_point: bool
) -> Array:
    """As `numpy.over_curves`. A prior over more than two classes enters the curves; any other is left to `function`."""
    if matrix.cells:
        matrix = replace(matrix, problem=replace(matrix.problem, prior=None))
    return matrix.primitives.over_curves(function, under_prior(matrix, n_groups), n_groups, micro, every_point)
