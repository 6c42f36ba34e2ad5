"""The results that are views of the tally: the confusion matrix and calibration."""

import math
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from .._backend import Array, Origin, lazy
from .._drawing import text
from .._inputs import Problem, one_of
from .._metrics import Weighted, calibration, counts
from .._primitives import Sums
from .._primitives.totals import SparsePairs

MOST_MATRIX_CELLS = 1 << 29
MOST_PRINTED_CLASSES = 12


def over_labels(values: Array) -> Array:
    """Average the last axis, the multilabel labels, over those where the value is defined."""
    if values.shape[-1] == 1:
        return values[..., 0]
    defined = ~np.isnan(values)
    with np.errstate(all="ignore"):
        return np.where(defined, values, 0).sum(axis=-1) / defined.sum(axis=-1)


@dataclass(frozen=True, eq=False)
class Tallied:
    """One group's totals, and what is needed to present them."""

    sums: Sums
    problem: Problem
    origin: Origin
    group: int | None = None
    """Which of the groups in `sums`, if they are several."""

    @lazy
    def weighted(self) -> Weighted:
        sums = self.sums if self.group is None else self.sums.group(self.group)
        with np.errstate(all="ignore"):
            return Weighted(sums.on_host(), self.problem)

    def __getstate__(self) -> dict[str, Any]:
        return {"sums": self.weighted.sums, "problem": self.problem, "origin": self.origin, "group": None}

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


def _matrix(w: Weighted) -> Array:
    k, pairs = w.problem.n_classes, w.sums.pairs
    if w.problem.n_labels * k * k > MOST_MATRIX_CELLS:
        raise ValueError(f"a {k:,} x {k:,} matrix would take {k * k * 8 / 2**30:,.0f} GiB; the metrics do not need it")
    if isinstance(pairs, SparsePairs):
        pairs = np.bincount(pairs.keys, pairs.weights, w.right.size * k).reshape(*w.right.shape, k)
    matrix = pairs * (1.0 if w.factor is None else w.factor[..., None])
    matrix[..., np.arange(k), np.arange(k)] = w.right
    return matrix


@dataclass(frozen=True, eq=False, repr=False)
class Confusion:
    """A confusion matrix and its metrics. Undefined values are NaN."""

    _tallied: Tallied

    @property
    def classes(self) -> Sequence[Any]:
        return self._tallied.problem.titles

    @lazy
    def _host_matrix(self) -> Array:
        matrix = self._tallied.compute(_matrix)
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
        if average == "binary" and (problem.multilabel or not problem.binary):
            raise ValueError('average="binary" is for two classes; use "macro", "micro", "weighted" or None')
        values = self._tallied.compute(lambda w: counts.averaged(w, rate(w), average))
        return self._tallied.origin.export(values) if average is None else float(values)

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

    @classmethod
    def of(cls, tallied: Tallied) -> "Calibration":
        def arrays(w: Weighted) -> tuple[Array, ...]:
            weight = calibration.bin_weight(w)
            return w.bins[2] / weight, w.bins[1] / weight, weight / w.total[..., None]

        ece, mce = map(tallied.scalar, (calibration.ece, calibration.mce))
        return cls(ece, mce, *map(tallied.export, tallied.compute(arrays)))
