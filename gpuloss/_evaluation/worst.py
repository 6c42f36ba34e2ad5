"""The rows of highest loss, in memory that does not grow with a stream."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, Backend, to_numpy
from .._inputs import Batch, Form, Problem
from .._inputs.frames import keys_at
from .._metrics import require_readable
from .._scan import Loss

NEGATIVE_MARGIN = "negative_margin"


class WorstRow(NamedTuple):
    """One of the rows of highest loss, which ``worst=`` asks for.

    Attributes
    ----------
    row : int
        Its number in the input, from 0, over all batches. Labels with several axes are counted in C order.
    key : object
        Its entry in the input's key column or pandas index; None if there is none.
    label, prediction : class name
        The true class and the predicted one. For multilabel input they are 0 or 1. Each is None where
        the input has none.
    loss : float
        The value of ``report.worst_by``, without the row's weight.
    column : label name
        For multilabel input, which of the row's labels is meant; otherwise None.

    Examples
    --------
    >>> from gpuloss import evaluate
    >>> evaluate([1, 0, 1], [2.0, 3.0, -1.0], kind="decision", worst=1).worst
    (WorstRow(row=1, key=None, label=0, prediction=1, loss=6.0, column=None),)
    """

    row: int
    key: Any
    label: Any
    prediction: Any
    loss: float
    column: Any = None


_Found = tuple[float, int, int, int, Any]
"""A row's loss, its position in the stream, the columns of its label and its prediction, and its key."""


def loss_to_rank_by(problem: Problem, metrics: Sequence[str]) -> str:
    """The caller's own loss, or else the most telling one that the scores allow. It raises if they allow none."""
    if problem.kind == "log_likelihood":
        return "log_loss"
    if not problem.labelled and "kl" in metrics:
        return "kl"
    require_readable("worst=", "decisions", problem)
    for name in metrics:
        if isinstance(name, Loss) and not name.higher_is_better:
            return name
    if problem.probabilistic:
        return "log_loss"
    if problem.form == Form.MULTICLASS or problem.kind == "decision":
        return NEGATIVE_MARGIN
    return "classiferror" if problem.cost is None else "classifcost"


def _candidates(backend: Backend, losses: Array, count: int) -> Array:
    """On the host, some places among which are those of the highest losses: the blocks with the highest peaks."""
    size = max(1, math.isqrt(losses.size // count))
    whole = losses.size - losses.size % size
    peaks = backend.native.max(losses[:whole].reshape(-1, size), axis=1)
    blocks = np.argsort(-to_numpy(peaks), kind="stable")[:count]
    return np.concatenate([(blocks[:, None] * size + np.arange(size)).reshape(-1), np.arange(whole, losses.size)])


class Worst:
    """The worst rows so far. Of equal losses, the earlier row comes first."""

    def __init__(self, count: int, loss: str, problem: Problem, backend: Backend) -> None:
        self.count, self.loss, self.problem, self.backend = count, loss, problem, backend
        term = loss.term if isinstance(loss, Loss) else "margin" if loss == NEGATIVE_MARGIN else loss
        self._predicts = problem.kind != "log_likelihood"
        self.terms = ("mark", "predicted" if self._predicts else "mark", term)
        """What the scan must write out for each row."""
        self._found: list[_Found] = []
        self._waiting: list[list[Array]] = []  # the terms of consecutive batches
        self._start = 0  # the position of the first waiting row

    def add(self, columns: Mapping[str, Array], batch: Batch, start: int) -> None:
        """Take the terms of a batch whose first row has this position in the stream."""
        if batch.keys:
            self._choose()
        if not self._waiting:
            self._start = start
        self._waiting = [*self._waiting, [columns[name] for name in self.terms]]  # a copy of the state keeps its own
        sizes = self.backend.sizes
        is_long = start + batch.labels.size - self._start > sizes.waiting_rows
        if is_long or len(self._waiting) >= sizes.waiting_batches or batch.keys:
            self._choose(batch)

    def _choose(self, batch: Batch | None = None) -> None:
        """Keep the worst of the waiting rows. A batch with keys is the only one."""
        if not self._waiting:
            return
        backend, xp = self.backend, self.backend.native
        marks, predicted, terms = (xp.concat(own) if own[1:] else own[0] for own in zip(*self._waiting, strict=True))
        losses = 0.0 - terms if self.loss == NEGATIVE_MARGIN else terms
        floor = self._found[-1][0] if len(self._found) == self.count else -math.inf
        losses = xp.where((marks > 0) & (losses > floor), losses, -math.inf)

        def fetched(values: Array, places: Array) -> Array:
            return to_numpy(values[backend.as_native(places)])

        places = _candidates(backend, losses, self.count)
        values = fetched(losses, places)
        order = np.lexsort((places, -values))[: min(self.count, np.count_nonzero(values > -math.inf))]
        places, rows = places[order], []
        if order.size:
            keys = [None] * order.size
            if batch and batch.keys:
                keys = keys_at(batch.keys, places * len(batch.labels) // batch.labels.size)
            found = values[order], places + self._start, fetched(marks, places) - 1, fetched(predicted, places)
            rows = list(zip(*[column.tolist() for column in found], keys, strict=True))
        self._waiting = []
        self._include(rows)

    def _include(self, rows: Sequence[_Found]) -> None:
        self._found = sorted([*self._found, *rows], key=lambda row: (-row[0], row[1]))[: self.count]

    def export(self) -> list[_Found]:
        """Plain values, for a snapshot."""
        self._choose()
        return self._found

    def absorb(self, rows: Sequence[_Found], start: int) -> None:
        """Add what `export` gave for a stream that continues this one at the position `start`."""
        self._choose()
        self._include([(row[0], start + row[1], *row[2:]) for row in rows])

    def renumber(self, start: int, move: Callable[[int], tuple[int, Any]]) -> None:
        """Give the rows from the position `start` on another position and key, in the same order."""
        found = []
        for loss, position, label, prediction, key in self.export():
            moved, own_key = move(position) if position >= start else (position, key)
            found.append((loss, moved, label, prediction, own_key))
        self._found = found

    def rows(self) -> tuple[WorstRow, ...]:
        problem, rows = self.problem, []
        classes = (0, 1) if problem.multilabel else problem.shown
        for loss, position, label, prediction, key in self.export():
            row, column = divmod(position, problem.n_labels)
            true_class = classes[label] if problem.labelled else None
            predicted_class = classes[prediction] if self._predicts else None
            title = problem.shown[column] if problem.multilabel else None
            rows.append(WorstRow(row, key, true_class, predicted_class, loss, title))
        return tuple(rows)
