"""Several binary problems over the same rows: one class against the rest, or multilabel labels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._backend import Array, Backend
from .._inputs import Form, Piece, Problem
from .._scan.rows import widen
from .formulas import softmax_keys
from .scored import Scored


def positions(xp: Any, piece: Piece) -> Array:
    """An index for a piece's rows in arrays that have one entry for each row of the batch."""
    if piece.labels.shape[0] == 1 and piece.steps[1] == 1:
        return slice(piece.start, piece.start + piece.labels.size)
    return xp.asarray(piece.positions())


@dataclass(frozen=True, eq=False)
class Matrix:
    """`mark`, `mass`, `group` and `true_keys` are flat native arrays, by row for classes and by cell for labels.

    A key is what a score is ranked by. A slot is one binary problem: a column within a group.
    """

    problem: Problem
    backend: Backend
    primitives: Any
    """The module that ranks it."""
    scores: Array
    pieces: Callable[..., Iterator[Piece]]
    """Gives the scores as native pieces, of at most so many if told, with any temperature and prior shift applied."""
    mark: Array
    mass: Array | None
    group: Array | None
    norms: Array | None
    """For logits, each row's `softmax_norms`: (3, rows)."""
    true_keys: Array
    """The key of each row's true class, or of each cell."""

    @property
    def cells(self) -> bool:
        return self.problem.form == Form.BINARY

    @property
    def n_columns(self) -> int:
        return int(self.scores.shape[-1])

    @property
    def n_rows(self) -> int:
        return int(self.scores.size) // self.n_columns

    def column(self, index: int) -> Scored:
        """One of the binary problems."""
        backend, xp = self.backend, self.backend.native
        if self.cells:
            arrays = [flat for flat in (self.true_keys, self.mark, self.mass) if flat is not None]
            return Scored(*[xp.ascontiguousarray(flat[index :: self.n_columns]) for flat in arrays])
        if not self.problem.transformed:
            scores = widen(backend, xp.asarray(self.scores[..., index]).reshape(-1))
        else:
            scores = xp.empty(self.n_rows)
            for piece in self.pieces():
                scores[positions(xp, piece)] = piece.scores[..., index].reshape(-1)
        keys = scores if self.norms is None else backend.mapped(softmax_keys, scores, *self.norms)
        mark = (self.mark != 0).astype(np.int8) + (self.mark == index + 1)
        return Scored(xp.ascontiguousarray(keys), mark, self.mass)
