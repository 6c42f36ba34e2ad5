"""The results that are views of the tally: the confusion matrix and calibration."""

import math
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from .._backend import Array, Origin, lazy, to_numpy
from .._drawing import text
from .._inputs import Problem, one_of
from .._metrics import Weighted, calibration, counts, over_labels, reweighted
from .._scan import Sums

MOST_MATRIX_CELLS = 1 << 29
MOST_PRINTED_CLASSES = 12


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
        with np.errstate(all="ignore"):
            return reweighted(self._own, self.problem)

    @lazy
    def weighted(self) -> Weighted:
        return Weighted.of(self.reweighted, self.problem)

    def __getstate__(self) -> dict[str, Any]:
        return {"sums": self._own, "problem": self.problem, "origin": self.origin, "group": None}

    def compute(self, formula: Callable[[Weighted], Any]) -> Any:
        with np.errstate(all="ignore"):  # 0/0 is NaN by design
            return formula(self.weighted)

    def scalar(self, formula: Callable[[Weighted], Array]) -> float:
        return float(over_labels(self.compute(formula))[0])

    def export(self, values: Array) -> Array:
        """A (group, label, ...) array in the caller's library, with a label axis only if multilabel."""
        return self.origin.export(np.array(values[0] if self.problem.multilabel else values[0, 0]))

    @property
    def counts_rows(self) -> bool:
        """Whether every weight is 1, so that totals are whole numbers."""
        return "rows" not in self.sums.columns and self.problem.prior is None


def _matrix(sums: Sums, problem: Problem) -> Array:
    k, right = problem.n_classes, sums.tables["classes"][0]
    if problem.n_labels * k * k > MOST_MATRIX_CELLS:
        raise ValueError(f"a {k:,} x {k:,} matrix would take {k * k * 8 / 2**30:,.0f} GiB; the metrics do not need it")
    pairs = (
        sums.tables["pairs"]
        if sums.sparse is None
        else np.bincount(*sums.sparse, right.size * k).reshape(*right.shape, k)
    )
    matrix = pairs * (1.0 if sums.factor is None else sums.factor[..., None])
    matrix[..., np.arange(k), np.arange(k)] = right
    return matrix


@dataclass(frozen=True, eq=False, repr=False)
class Confusion:
    """A confusion matrix and its metrics. Undefined values are NaN."""

    _tallied: Tallied
    _reversed: bool = False
    """Whether two classes change places, so that the positive one comes second."""

    @property
    def classes(self) -> Sequence[Any]:
        titles = self._tallied.problem.titles
        return tuple(reversed(titles)) if self._reversed else titles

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
        return self._tallied.scalar(counts.accuracy)

    @property
    def error(self) -> float:
        return self._tallied.scalar(counts.error)

    @property
    def balanced_accuracy(self) -> float:
        return self._tallied.scalar(counts.balanced_accuracy)

    @property
    def mcc(self) -> float:
        return self._tallied.scalar(counts.mcc)

    @property
    def kappa(self) -> float:
        return self._tallied.scalar(counts.kappa)

    def _rate(self, rate: counts.RateOf, average: str | None) -> Any:
        one_of("average", average, (None, "macro", "micro", "weighted", "binary"))
        problem = self._tallied.problem
        if average == "binary" and not problem.has_positive:
            problem.require_positive('average="binary"')
            raise ValueError('average="binary" is for two classes; use "macro", "micro", "weighted" or None')
        values = self._tallied.compute(lambda w: counts.averaged(w, rate(w), average))
        if average is not None:
            return float(values)
        return self._tallied.origin.export(values[::-1].copy() if self._reversed else values)

    def precision(self, average: str | None = None) -> Any:
        """TP / (TP + FP) for each class, or its "macro", "micro", "weighted" or "binary" average."""
        return self._rate(counts.precision, average)

    def recall(self, average: str | None = None) -> Any:
        """TP / (TP + FN)."""
        return self._rate(counts.recall, average)

    def specificity(self, average: str | None = None) -> Any:
        """TN / (TN + FP)."""
        return self._rate(counts.specificity, average)

    def iou(self, average: str | None = None) -> Any:
        """TP / (TP + FP + FN)."""
        return self._rate(counts.iou, average)

    def f_score(self, beta: float = 1, average: str | None = None) -> Any:
        """The harmonic mean of precision and recall, with recall `beta` times as important."""
        if not isinstance(beta, numbers.Real) or not 0 < float(beta) < math.inf:
            raise ValueError(f"beta must be a positive number, not {beta!r}")
        return self._rate(partial(counts.f_score, beta=float(beta)), average)

    def plot(self, ax: Any = None) -> Any:
        """Draw on `ax`, or on a new figure; return the axes. Colour is the share of each true class."""
        from .._drawing import plots

        if self._tallied.problem.multilabel:
            return plots.confusion(ax, self._host_matrix.reshape(-1, 4), self.classes, ["TN", "FP", "FN", "TP"])
        return plots.confusion(ax, self._host_matrix[0, 0], self.classes)

    def __repr__(self) -> str:
        problem, names = self._tallied.problem, self.classes
        title = (
            f"Confusion of {len(names):,} {'labels' if problem.multilabel else 'classes'}: accuracy {self.accuracy:.4f}"
        )
        if len(names) > MOST_PRINTED_CLASSES:
            return title
        header = ["label", "TN", "FP", "FN", "TP"] if problem.multilabel else ["true \\ predicted", *names]
        rows = self._host_matrix.reshape(len(names), -1).tolist()
        return f"{title}\n{text.table([[name, *row] for name, row in zip(names, rows, strict=True)], header)}"


@dataclass(frozen=True, eq=False)
class Calibration:
    """Confidence against accuracy in equal-width bins. Multilabel arrays have a row for each label."""

    ece: float
    """The expected calibration error: the mean gap, by weight."""
    mce: float
    """The largest gap in any bin."""
    confidence: Array = field(repr=False)
    """Each bin's mean confidence; NaN if it is empty."""
    accuracy: Array = field(repr=False)
    """The share of each bin that is right; when binary, that is positive."""
    weight: Array = field(repr=False)
    """Each bin's share of the weight."""
    _binary: bool = field(repr=False)

    def plot(self, ax: Any = None, label: str | None = None) -> Any:
        """Draw the reliability diagram on `ax`, or on a new figure; return the axes."""
        from .._drawing import plots

        x, y, weight = (np.atleast_2d(to_numpy(a)) for a in (self.confidence, self.accuracy, self.weight))
        return plots.calibration(ax, x, y, weight, self.ece, self._binary, label)

    @classmethod
    def of(cls, tallied: Tallied) -> "Calibration":
        def arrays(w: Weighted) -> tuple[Array, ...]:
            weight = calibration.bin_weight(w)
            return w.bins[2] / weight, w.bins[1] / weight, weight / w.total[..., None]

        ece, mce = map(tallied.scalar, (calibration.ece, calibration.mce))
        return cls(ece, mce, *map(tallied.export, tallied.compute(arrays)), tallied.problem.binary)  # type: ignore[call-arg]
