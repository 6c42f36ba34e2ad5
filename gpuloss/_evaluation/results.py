"""The results that are views of the tally: its totals, and the confusion matrix."""

import math
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

import numpy as np

from .._backend import Array, Origin, lazy
from .._drawing import text
from .._drawing.cells import Cells
from .._drawing.results import Shown, frame
from .._inputs import Form, Problem, one_of
from .._metrics import Weighted, counts, over_labels, reweighted
from .._scan import Sums
from .settings import in_words, positive_of, settings_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

T = TypeVar("T")
Average = Literal["macro", "micro", "weighted", "binary"]
MOST_MATRIX_CELLS = 1 << 29
MOST_PRINTED_CLASSES = 12
MOST_PRINTED_ROWS = 20
OUTCOMES = ("TN", "FP", "FN", "TP")


@dataclass(frozen=True, eq=False)
class Tallied:
    """One group's totals, and what is needed to present them."""

    sums: Sums
    problem: Problem
    origin: Origin
    group: int | None = None
    """Which of the groups in `sums`, if they are several."""

    @lazy
    def _own(self) -> Sums:
        return self.sums.on_host if self.group is None else self.sums.on_host.group(self.group)

    @lazy
    def reweighted(self) -> Sums:
        if self.problem.prior is None:
            return self._own
        with np.errstate(all="ignore"):
            return reweighted(self._own, self.problem)

    @lazy
    def weighted(self) -> Weighted:
        return Weighted.of(self.reweighted, self.problem)

    def __getstate__(self) -> dict[str, Any]:
        return {"sums": self._own, "problem": self.problem, "origin": self.origin, "group": None}

    def compute(self, formula: Callable[[Weighted], T]) -> T:
        with np.errstate(all="ignore"):  # 0/0 is NaN by design
            return formula(self.weighted)

    def scalar(self, formula: Callable[[Weighted], Array]) -> float:
        return float(over_labels(self.compute(formula), self.problem)[0])

    def export(self, values: Array) -> Array:
        """A (group, label, ...) array in the caller's library, with a label axis only if multilabel."""
        return self.origin.export(np.array(values[0] if self.problem.multilabel else values[0, 0]))

    @property
    def has_weights(self) -> bool:
        return "rows" in self.sums.columns

    @property
    def by_class(self) -> bool:
        """Whether the totals are kept for each class. Of very many classes, a group has them only if needed."""
        return bool(self.sums.tables["classes"].shape[-1] == self.problem.n_classes)

    @lazy
    def occurring(self) -> Array:
        """The indices of the classes that tables and plots show: of more than two, those labelled or predicted."""
        if self.problem.binary or not self.by_class:
            return np.arange(len(self.problem.titles))
        w = self.weighted
        occurs = w.rows > 0
        if "false" in w.columns:
            occurs = occurs | (w.false > 0)
        return np.flatnonzero(occurs)

    @property
    def size(self) -> str:
        """Such as "10 classes". Hard labels without names have only the classes that occur."""
        problem = self.problem
        n = len(self.occurring if problem.form == Form.HARD and problem.names is None else problem.titles)
        return text.counted(n, "label", "labels") if problem.multilabel else text.counted(n, "class", "classes")

    @property
    def counts_rows(self) -> bool:
        """Whether every weight is 1, so that totals are whole numbers."""
        return not self.has_weights and self.problem.prior is None


def _matrix(sums: Sums, problem: Problem) -> Array:
    k, right = problem.n_classes, sums.tables["classes"][0]
    if problem.n_labels * k * k > MOST_MATRIX_CELLS:
        raise ValueError(f"a {k:,} x {k:,} matrix would take {k * k * 8 / 2**30:,.0f} GiB; the metrics do not need it")
    pairs = (
        sums.tables["pairs"]
        if sums.sparse is None
        else np.bincount(*sums.sparse, right.size * k).reshape(*right.shape, k)
    )
    matrix = pairs.astype(np.float64, order="C") if sums.factor is None else pairs * sums.factor[..., None]
    np.einsum("...ii->...i", matrix)[...] = right
    return matrix


def _cells(sums: Sums, k: int) -> Cells:
    """The matrix of one problem, in memory that grows with its occupied cells and not with k * k."""
    if sums.sparse is None:
        pairs = sums.tables["pairs"].reshape(-1)
        keys = np.flatnonzero(pairs)
        wrong = pairs[keys]
    else:
        keys, at = np.unique(sums.sparse.keys, return_inverse=True)
        wrong = np.bincount(at, sums.sparse.weights, len(keys))
    true, predicted = np.divmod(keys, k)
    if sums.factor is not None:
        wrong = wrong * sums.factor[0, 0, true]
    right, classes = sums.tables["classes"][0, 0, 0], np.arange(k)
    true, predicted, values = np.append(classes, true), np.append(classes, predicted), np.append(right, wrong)
    return Cells(true[values > 0], predicted[values > 0], values[values > 0])


@dataclass(frozen=True, eq=False, repr=False)
class Confusion(Shown):
    """A confusion matrix and its metrics. Undefined values are NaN.

    `precision`, `recall`, `specificity`, `iou` and `f_score` give a value for each of `classes`, or one
    `average`: "macro", the mean over the classes seen; "weighted" by their rows; "micro", from the pooled
    counts; or "binary", the positive class's. Printing and `plot` leave out classes that never occur.

    Examples
    --------
    >>> from gpuloss import confusion
    >>> found = confusion([0, 0, 1, 1], [0, 1, 1, 1], kind="labels")
    >>> found.recall().tolist(), found.recall("macro")
    ([0.5, 1.0], 0.75)
    """

    _tallied: Tallied
    _reversed: bool = False
    """Whether two classes change places, so that the positive one comes second."""

    @property
    def classes(self) -> Sequence[Any]:
        """The classes in the order of the matrix, or the multilabel labels."""
        titles = self._tallied.problem.shown
        return tuple(reversed(titles)) if self._reversed else titles

    @property
    def positive(self) -> Any:
        """The class that ``average="binary"`` is for; None if there is none."""
        return positive_of(self._tallied.problem)

    @lazy
    def _host_matrix(self) -> Array:
        matrix = _matrix(self._tallied.reweighted, self._tallied.problem)
        matrix = matrix[..., ::-1, ::-1] if self._reversed else matrix
        return matrix.astype(np.int64) if self._tallied.counts_rows else matrix

    @lazy
    def matrix(self) -> Array:
        """``matrix[true, predicted]``: int64 counts, or float64 under weights or a prior; L x 2 x 2 if multilabel."""
        return self._tallied.export(self._host_matrix)

    @property
    def accuracy(self) -> float:
        """The share of rows that are right; of cells, if multilabel."""
        return self._tallied.scalar(counts.accuracy)

    @property
    def error(self) -> float:
        """The share that is wrong."""
        return self._tallied.scalar(counts.error)

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes in the labels."""
        return self._tallied.scalar(counts.balanced_accuracy)

    @property
    def mcc(self) -> float:
        """Matthews' correlation coefficient."""
        return self._tallied.scalar(counts.mcc)

    @property
    def kappa(self) -> float:
        """Cohen's kappa."""
        return self._tallied.scalar(counts.kappa)

    def _rate(self, rate: counts.RateOf, average: Average | None) -> float | Array:
        one_of("average", average, (None, "macro", "micro", "weighted", "binary"))
        problem = self._tallied.problem
        if average == "binary" and not problem.has_positive:
            problem.require_positive('average="binary"')
            raise ValueError(
                'average="binary" is for two classes; pass positive= to confusion for one class against the rest, '
                'or use "macro", "micro", "weighted" or None'
            )
        if average not in (None, "binary"):
            return float(self._tallied.compute(lambda w: counts.averaged(w, rate(w), str(average)))[0, 0])
        values = self._tallied.compute(lambda w: counts.by_class(w, rate(w)))[0]
        if average == "binary":
            return float(values[problem.positive])
        return self._tallied.origin.export(values[::-1].copy() if self._reversed else values)

    @overload
    def precision(self, average: None = None) -> Array: ...
    @overload
    def precision(self, average: Average) -> float: ...
    def precision(self, average: Average | None = None) -> float | Array:
        """TP / (TP + FP) for each class, or its "macro", "micro", "weighted" or "binary" `average`."""
        return self._rate(counts.precision, average)

    @overload
    def recall(self, average: None = None) -> Array: ...
    @overload
    def recall(self, average: Average) -> float: ...
    def recall(self, average: Average | None = None) -> float | Array:
        """TP / (TP + FN) for each class, or its "macro", "micro", "weighted" or "binary" `average`."""
        return self._rate(counts.recall, average)

    @overload
    def specificity(self, average: None = None) -> Array: ...
    @overload
    def specificity(self, average: Average) -> float: ...
    def specificity(self, average: Average | None = None) -> float | Array:
        """TN / (TN + FP) for each class, or its "macro", "micro", "weighted" or "binary" `average`."""
        return self._rate(counts.specificity, average)

    @overload
    def iou(self, average: None = None) -> Array: ...
    @overload
    def iou(self, average: Average) -> float: ...
    def iou(self, average: Average | None = None) -> float | Array:
        """TP / (TP + FP + FN) for each class, or its "macro", "micro", "weighted" or "binary" `average`."""
        return self._rate(counts.iou, average)

    @overload
    def f_score(self, beta: float = 1, average: None = None) -> Array: ...
    @overload
    def f_score(self, beta: float = 1, average: Average = ...) -> float: ...
    def f_score(self, beta: float = 1, average: Average | None = None) -> float | Array:
        """The harmonic mean of precision and recall, with recall `beta` times as important, or its `average`."""
        if not isinstance(beta, numbers.Real) or not 0 < float(beta) < math.inf:
            raise ValueError(f"beta must be a positive number, not {beta!r}")
        return self._rate(partial(counts.f_score, beta=float(beta)), average)

    @lazy
    def _shown(self) -> tuple[Cells, list[Any]]:
        """The cells and the names of the rows that are printed and drawn. A multilabel row is one label's matrix."""
        tallied, classes = self._tallied, self.classes
        names = [classes[i] for i in tallied.occurring.tolist()]
        if tallied.problem.binary:
            return Cells.of(self._host_matrix.reshape(len(names), -1)), names
        true, predicted, values = _cells(tallied.reweighted, len(classes))
        values = values.astype(np.int64) if tallied.counts_rows else values
        return Cells(tallied.occurring.searchsorted(true), tallied.occurring.searchsorted(predicted), values), names

    def plot(self, ax: "Axes | None" = None, **style: Any) -> "Axes":
        """Draw on `ax`, or a new figure; return the axes. Colour is each row's share; `style` goes to ``imshow``."""
        from .._drawing import plots

        return plots.confusion(ax, *self._shown, OUTCOMES if self._tallied.problem.multilabel else None, style)

    def to_frame(self) -> "DataFrame":
        """A pandas frame of "true", "predicted" and "count", with a row for each cell; and "label", if multilabel."""
        cells, names = self._shown
        return frame(cells.columns_of_confusion(names, self._tallied.problem.multilabel))

    def _blocks(self) -> list[text.Block]:
        tallied = self._tallied
        lines: list[text.Block] = [f"Confusion of {tallied.size}: accuracy {self.accuracy:.4f}"]
        if settings := in_words(settings_of(tallied.problem, tallied.has_weights, decides=True) | {"cost": None}):
            lines.append("; ".join(settings))
        cells, names = self._shown
        if len(names) > MOST_PRINTED_CLASSES and not tallied.problem.multilabel:
            largest = [own[cells.commonest_mistakes(MOST_PRINTED_ROWS)].tolist() for own in cells]
            rows = [[names[true], str(names[predicted]), n] for true, predicted, n in zip(*largest, strict=True)]
            return [*lines, "the commonest mistakes", text.Table(rows, ["true", "predicted", "count"])]
        header = ["label", *OUTCOMES] if tallied.problem.multilabel else ["true \\ predicted", *names]
        matrix = cells.dense(len(names), len(header) - 1)
        shown = np.arange(len(names))
        if len(names) > MOST_PRINTED_ROWS:
            lines.append("the labels with the most mistakes")
            shown = np.argsort(-matrix[:, 1:3].sum(axis=1), kind="stable")[:MOST_PRINTED_ROWS]
        return [*lines, text.Table([[names[i], *matrix[i].tolist()] for i in shown], header)]
