"""The row scan's definition, in array-API code: a few numbers for each row."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, Backend, lazy
from .._inputs import Fault, Form, Problem, matches
from ._job import Rules


class Summary(NamedTuple):
    """Of multiclass rows. Fields that were not asked for are None; `top` is NaN if any score is."""

    truth: Array
    top: Array = None
    best: Array = None
    other: Array = None
    rank: Array = None
    total: Array = None
    """The sum of exp(score - top) for logits, of the scores for probabilities."""
    squares: Array = None
    lowest: Array = None
    cheapest: Array = None


def summarize(
    xp: Any, scores: Array, labels: Array, needs: frozenset[str], logits: bool, regret: Array | None
) -> Summary:
    """Scan an N x K block. The Numba loops and CUDA kernels are tested against this."""
    own = labels[:, None]
    truth = xp.take_along_axis(scores, xp.astype(own, xp.int64), axis=1)
    found = {"truth": truth[:, 0], "top": xp.max(scores, axis=1)}
    columns = xp.arange(scores.shape[1], dtype=labels.dtype, device=scores.device)
    if "best" in needs:
        found["best"] = xp.astype(xp.argmax(scores, axis=1), xp.int32)
    if "other" in needs:
        found["other"] = xp.max(xp.where(columns == own, -math.inf, scores), axis=1)
    if "rank" in needs:
        found["rank"] = xp.count_nonzero((scores > truth) | ((scores == truth) & (columns < own)), axis=1)
    if needs & {"total", "cheapest"}:
        mass = xp.exp(scores - found["top"][:, None]) if logits else scores
        found["total"] = xp.sum(mass, axis=1, dtype=xp.float64)
        if not logits:
            found["lowest"] = xp.min(scores, axis=1)
        if "squares" in needs:
            found["squares"] = xp.sum(mass * mass, axis=1, dtype=xp.float64)
        if regret is not None:
            found["cheapest"] = xp.astype(xp.argmin(mass @ regret.T, axis=1), xp.int32)
    return Summary(**found)


class Rows:
    """One block's rows as the terms see them.

    Refused and ignored rows hold harmless values, and `kept` marks the others.
    """

    predicted: Array
    cheapest: Array
    rank: Array
    top: Array
    total: Array
    squares: Array
    score: Array
    """The one score of a binary row."""
    bits: Array
    """Its bits, if it has 16."""

    def __init__(self, xp: Any, rules: Rules, labels: Array, ignore: tuple[float, ...], loops: Any = None) -> None:
        self.xp = xp
        self.loops = loops
        self.rules = rules
        self.problem: Problem = rules.problem
        self.kept: Array | None = None
        self.faults: list[tuple[Fault, Array]] = []
        self.signs = [False, False]
        """Whether -1, and 0, occur as labels."""
        self.weight: Array | None = None
        self.slot: Array | None = None
        self.lane: Array | None = None
        """The label of each multilabel cell."""
        if ignore and xp.any(ignored := matches(xp, labels, ignore)):
            self.kept = ~ignored
        self.label = self.decode(labels, Fault.LABEL)

    def refuse(self, fault: Fault, bad: Array) -> None:
        if self.kept is not None:
            bad = bad & self.kept
        if self.xp.any(bad):
            self.faults.append((fault, bad))
            self.kept = ~bad if self.kept is None else self.kept & ~bad

    def decode(self, values: Array, fault: Fault) -> Array:
        """Class indices as int32; 1 for rows that are not kept."""
        xp, k, signed = self.xp, self.problem.n_classes, self.problem.signed
        if self.kept is not None:
            values = xp.where(self.kept, values, xp.ones_like(values[:1]))
        if self.loops and (codes := self.loops.decode(values, k, signed, self.signs)) is not None:
            return codes
        low, high = float(xp.min(values)), float(xp.max(values))
        codes = xp.astype(values, xp.int32, copy=False)
        fractional = values.dtype in (xp.float32, xp.float64)
        if not (low >= -signed and high < k) or (fractional and not xp.all(xp.floor(values) == values)):
            values = xp.astype(values, xp.float64)
            good = (values >= -signed) & (values < k) & (xp.floor(values) == values)
            self.refuse(fault, ~good)
            codes = xp.where(good, codes, 1)
            low = float(xp.min(codes))
        if signed:
            self.signs[1] |= low == 0 or (low < 0 and not xp.all(codes != 0))
            if low < 0:
                self.signs[0] = True
                return xp.maximum(codes, 0)
        return codes

    def weigh(self, weights: Array) -> None:
        xp = self.xp
        self.weight = xp.astype(weights, xp.float64, copy=False)
        if not (xp.min(self.weight) >= 0 and xp.max(self.weight) < math.inf):
            self.refuse(Fault.WEIGHT, ~((self.weight >= 0) & (self.weight < math.inf)))

    def place(self, groups: Array | None, n_groups: int, lanes: Array | None) -> None:
        xp = self.xp
        self.slot = self.lane = lanes
        if groups is not None:
            groups = xp.astype(groups, xp.int64, copy=False)
            if not (xp.min(groups) >= 0 and xp.max(groups) < n_groups):
                good = (groups >= 0) & (groups < n_groups)
                self.refuse(Fault.GROUP, ~good)
                groups = xp.where(good, groups, 0)
            groups = xp.astype(groups, xp.int32)
            self.slot = groups if lanes is None else groups * self.problem.n_labels + lanes

    @lazy
    def cell(self) -> Array:
        """The flat index of (slot, true class)."""
        return self.label if self.slot is None else self.slot * self.problem.n_classes + self.label

    def _check_scores(self, low: Array, high: Array, total: Array | None, tolerance: float) -> None:
        """`low` and `high` bound the scores read from each row, and are NaN if any is."""
        xp = self.xp
        largest = float(xp.max(high))
        if math.isnan(largest):
            self.refuse(Fault.NAN, xp.isnan(high))
        if self.problem.kind == "probabilities":
            if not (largest <= 1 and xp.min(low) >= 0):
                self.refuse(Fault.RANGE, (low < 0) | (high > 1))
            if total is not None:
                self.refuse(Fault.SUM, xp.abs(total - 1) > tolerance)

    def read_summary(self, found: Summary, tolerance: float) -> None:
        self.truth, self.top, self.predicted, self.other = found[:4]
        self.rank, self.total, self.squares, lowest, self.cheapest = found[4:]
        if self.top is None:
            self._check_scores(self.truth, self.truth, None, tolerance)
            self.refuse(Fault.INFINITE, self.truth == math.inf)
        else:
            self._check_scores(lowest, self.top, self.total, tolerance)
            self.refuse(Fault.INFINITE, self.xp.isinf(self.top))

    def read_binary(self, scores: Array, needs: frozenset[str], tolerance: float) -> None:
        """From N x 1 or N x 2 scores."""
        xp = self.xp
        self._first, self._last = first, last = scores[:, 0], scores[:, -1]
        self.score = last
        if self.problem.columns == 1:
            self._check_scores(last, last, None, tolerance)
        elif self.problem.kind == "probabilities":
            self._check_scores(xp.minimum(first, last), xp.maximum(first, last), first + last, tolerance)
        else:
            self.score = xp.astype(last, xp.float64) - first
            if math.isnan(float(xp.max(self.score))):
                self.refuse(Fault.NAN, xp.isnan(first) | xp.isnan(last))
                self.refuse(Fault.INFINITE, xp.isnan(self.score))
        if "best" in needs:
            cut = self.rules.threshold if self.lane is None else xp.take(self.rules.thresholds, self.lane)
            self.predicted = xp.astype(xp.astype(self.score, xp.float64, copy=False) >= cut, xp.int32)
        if "cheapest" in needs:
            sign, cut = self.rules.cheapest_rule
            self.cheapest = xp.astype(sign * xp.astype(self.score, xp.float64, copy=False) >= cut, xp.int32)

    @lazy
    def signed_score(self) -> Array:
        if self.loops:
            return self.loops.signed(self.score, self.label)
        return self.score * (2 * self.xp.astype(self.label, self.score.dtype) - 1)

    def wide_exp(self, x: Array) -> Array:
        return self.loops.wide_exp(x) if self.loops else self.xp.exp(self.xp.astype(x, self.xp.float64))

    def _column(self, positive: Array) -> Array:
        """A binary row's second score where `positive`, else its first; one p stands for (1 - p, p)."""
        first = self._first if self.problem.columns == 2 else 1 - self._last
        return self.xp.where(positive, self._last, first)

    @lazy
    def truth(self) -> Array:
        """The true class's score as given."""
        return self.signed_score if self._is_signed else self._column(self.label == 1)

    @lazy
    def other(self) -> Array:
        """The best score of the other classes."""
        return -self.signed_score if self._is_signed else self._column(self.label == 0)

    @property
    def _is_signed(self) -> bool:
        return self.problem.columns == 1 and self.problem.kind != "probabilities"


def widen(backend: Backend, scores: Array, dtype: Any = np.float64) -> Array:
    """Native scores as floats. Integers that float64 would round become NaN, and are reported."""
    wide = backend.float64(scores) if dtype == np.float64 else scores.astype(dtype, copy=False)
    if scores.dtype.kind in "iu" and scores.dtype.itemsize == 8:
        beyond = (scores > 2**53) | (scores < -(2**53)) if scores.dtype.kind == "i" else scores > 2**53
        return backend.native.where(beyond, np.nan, wide)
    return wide


def shifted(xp: Any, scores: Array, problem: Problem, ratio: Array, tolerance: float) -> Array:
    """Move float64 scores from the prior they were trained under, by Bayes' rule.

    Rows that are no probabilities stay as they are, for the scan to refuse.
    """
    if problem.kind == "logits":
        offset = xp.log(ratio)
        return scores + (offset[1] - offset[0] if problem.columns == 1 else offset)
    valid = xp.all((scores >= 0) & (scores <= 1), axis=-1, keepdims=True)
    if problem.form == Form.MULTICLASS or problem.columns == 2:
        valid &= xp.abs(xp.sum(scores, axis=-1, keepdims=True) - 1) <= tolerance
    columns = xp.concat([1 - scores, scores], axis=-1) if problem.columns == 1 else scores
    mass = columns * ratio
    return xp.where(valid, (mass / xp.sum(mass, axis=-1, keepdims=True))[..., -problem.columns :], scores)
