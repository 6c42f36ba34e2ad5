"""The row scan's definition, in array-API code: a few numbers for each row."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, Backend, lazy
from .._inputs import Fault, Form, Problem, matches
from .job import Rules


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


def cheapest(xp: Any, scores: Array, logits: bool, regret: Array) -> Array:
    """The class of least expected cost in each row of an N x K block."""
    if logits:  # bounded below, because subnormal numbers would stall the product
        floor = -60.0 if scores.dtype == xp.float32 else -600.0
        scores = xp.exp(xp.maximum(scores - xp.max(scores, axis=1, keepdims=True), floor))
    return xp.astype(xp.argmin(scores @ regret.T, axis=1), xp.int32)


def summarize(
    xp: Any, scores: Array, labels: Array, needs: frozenset[str], logits: bool, regret: Array | None
) -> Summary:
    """Scan an N x K block. The vector loops and CUDA kernels are tested against this."""
    rows, k = scores.shape
    flat, starts = xp.reshape(scores, (-1,)), xp.arange(0, rows * k, k, device=scores.device)
    best = xp.argmax(scores, axis=1)  # the first NaN, if any; on short rows, quicker than the maximum
    truth, top = xp.take(flat, starts + labels), xp.take(flat, starts + best)
    found = {"truth": truth, "top": top, "best": xp.astype(best, xp.int32)}
    if needs & {"other", "rank"}:
        own, columns = labels[:, None], xp.arange(k, dtype=labels.dtype, device=scores.device)
    if "other" in needs:
        others = xp.where(columns == own, -math.inf, scores)
        found["other"] = xp.take(xp.reshape(others, (-1,)), starts + xp.argmax(others, axis=1))
    if "rank" in needs:
        ahead = (scores > truth[:, None]) | ((scores == truth[:, None]) & (columns < own))
        found["rank"] = xp.count_nonzero(ahead, axis=1)
    if regret is not None:
        found["cheapest"] = cheapest(xp, scores, logits, regret)
    if "total" in needs:
        mass = xp.astype(xp.exp(scores - top[:, None]) if logits else scores, xp.float64, copy=False)
        found["total"] = xp.vecdot(mass, xp.ones_like(mass[0, :]))
        if not logits:
            found["lowest"] = xp.take(flat, starts + xp.argmin(scores, axis=1))
        if "squares" in needs:
            found["squares"] = xp.vecdot(mass, mass)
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

    def __init__(self, xp: Any, rules: Rules, labels: Array, ignore: tuple[float, ...]) -> None:
        self.xp = xp
        self.rules = rules
        self.problem: Problem = rules.problem
        self.kept: Array | None = None
        self.faults: list[tuple[Fault, Array]] = []
        self.signs: list[Any] = [False, False]
        """Where -1, and 0, occur as labels."""
        self.weight: Array | None = None
        self.group: Array | None = None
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

    def _index(self, values: Array, least: int, limit: int, fault: Fault) -> Array:
        """Whole numbers in a range as int32; the last of the range for rows that are not kept."""
        xp = self.xp
        if not (whole := values.dtype in (xp.int64, xp.int32)):
            narrow = values.dtype in (xp.float32, xp.int8, xp.uint8) and limit <= 1 << 24
            values = xp.astype(values, xp.float32 if narrow else xp.float64, copy=False)
        if self.kept is not None:
            values = xp.where(self.kept, values, limit - 1)
        bad = (values < least) | (values >= limit)
        if not whole:
            bad = bad | (xp.floor(values) != values)
        if xp.any(bad):
            self.refuse(fault, bad)
            values = xp.where(bad, limit - 1, values)
        return xp.astype(values, xp.int32, copy=False)

    def decode(self, values: Array, fault: Fault) -> Array:
        """Class indices as int32."""
        codes = self._index(values, -self.problem.signed, self.problem.n_classes, fault)
        if not self.problem.signed:
            return codes
        self.signs = [(codes == label) | seen for label, seen in zip((-1, 0), self.signs, strict=True)]
        return self.xp.maximum(codes, 0)

    def take(self, weights: Array | None, groups: Array | None, n_groups: int, lanes: Array | None) -> None:
        """Read what else is given for each row."""
        if weights is not None:
            self.weight = self.xp.astype(weights, self.xp.float64, copy=False)
            self.refuse(Fault.WEIGHT, ~((self.weight >= 0) & (self.weight < math.inf)))
        self.slot = self.lane = lanes
        if groups is not None:
            self.group = self._index(self.xp.astype(groups, self.xp.int64, copy=False), 0, n_groups, Fault.GROUP)
            self.slot = self.group if lanes is None else self.group * self.problem.n_labels + lanes

    def emitted(self, values: Array) -> Array:
        return values if self.kept is None else self.xp.where(self.kept, values, 0)

    @lazy
    def cell(self) -> Array:
        """The flat index of (slot, true class)."""
        return self.label if self.slot is None else self.slot * self.problem.n_classes + self.label

    def _check_scores(self, low: Array, high: Array, total: Array | None, tolerance: float) -> None:
        """`low` and `high` bound the scores read from each row, and `high` is NaN if any is."""
        self.refuse(Fault.NAN, self.xp.isnan(high))
        if self.problem.kind == "probabilities":
            self.refuse(Fault.RANGE, (low < 0) | (high > 1))
            if total is not None:
                self.refuse(Fault.SUM, self.xp.abs(total - 1) > tolerance)

    def read_summary(self, found: Summary, tolerance: float) -> None:
        self.truth, self.top, self.predicted, self.other = found[:4]
        self.rank, self.total, self.squares, lowest, self.cheapest = found[4:]
        if self.top is None:
            self._check_scores(self.truth, self.truth, None, tolerance)
            self.refuse(Fault.INFINITE, self.truth == math.inf)
        else:
            self._check_scores(lowest, self.top, self.total, tolerance)
            self.refuse(Fault.INFINITE, self.xp.isinf(self.top))

    def read_binary(self, first: Array, last: Array, needs: frozenset[str], tolerance: float) -> None:
        """From two columns, or the same one twice."""
        xp = self.xp
        self._first, self._last, self.score = first, last, last
        if self.problem.columns == 1:
            self._check_scores(last, last, None, tolerance)
        else:
            self.refuse(Fault.NAN, xp.isnan(first) | xp.isnan(last))
            if self.problem.kind == "probabilities":
                self._check_scores(xp.minimum(first, last), xp.maximum(first, last), first + last, tolerance)
            else:
                self.score = xp.astype(last, xp.float64) - first
                self.refuse(Fault.INFINITE, xp.isnan(self.score))
        if "best" in needs:
            cut = xp.take(self.rules.thresholds, self.lane) if self.rules.by_label else self.rules.threshold
            self.predicted = xp.astype(xp.astype(self.score, xp.float64, copy=False) >= cut, xp.int32)
        if "cheapest" in needs:
            sign, cut = self.rules.cheapest_rule
            self.cheapest = xp.astype(sign * xp.astype(self.score, xp.float64, copy=False) >= cut, xp.int32)

    @lazy
    def signed_score(self) -> Array:
        return self.xp.where(self.label == 1, self.score, -self.score)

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
