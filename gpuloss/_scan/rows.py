"""The checks on a row, and its numbers as the terms see them: array-API code that also runs on traced values."""

import math
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .._backend import Array, Backend, lazy
from .._inputs import Fault, Form, Problem, matches
from .job import Reading, middle
from .reductions import rescaled

WHOLE_NUMBERS = ("label", "predicted", "cheapest", "rank", "group", "cell")
"""The attributes of rows that are int32."""
_ROUNDED_ZERO = 1e-3
"""A log-likelihood may be this far above 0 by rounding."""


class Rows:
    """A block of rows. Refused and ignored ones hold harmless values, and `kept` marks the others.

    Multiclass rows get their attributes from the scan, one for each reduction too. Binary rows derive theirs.
    """

    top: Array
    score: Array
    """The one score of a binary row."""
    bits: Array
    """Its bits, if it has 16."""
    reference: "Rows"
    """The same rows of the reference, if there is one."""

    def __init__(self, xp: Any, problem: Reading, rules: Any, labels: Array) -> None:
        self.xp, self.problem, self.rules = xp, problem, rules
        self.logits = problem.kind == "logits"
        self.kept: Array | None = None
        self.faults: list[tuple[Fault, Array]] = []
        self.terms: dict[str, Array] = {}
        self.signs: list[Any] = [False, False]
        """Where -1, and 0, occur as labels."""
        if problem.ignore and xp.any(ignored := matches(xp, labels, problem.ignore)):
            self.leave_out(ignored)
        self.label = (
            self._decode(labels, Fault.LABEL) if problem.labelled else xp.astype(xp.zeros_like(labels), xp.int32)
        )
        if problem.reference:
            self.reference = _Reference(self, problem.reference)

    def of(self, matrix: str) -> "Rows":
        return self if matrix == "scores" else self.reference

    def __getattr__(self, name: str) -> Array:
        raise AttributeError(f"rows have no {name!r}; it is neither one of their attributes nor a reduction")

    def leave_out(self, rows: Array) -> None:
        self.kept = ~rows if self.kept is None else self.kept & ~rows

    def refuse(self, fault: Fault, bad: Array) -> None:
        if self.kept is not None:
            bad = bad & self.kept
        if self.xp.any(bad):
            self.faults.append((fault, bad))
            self.leave_out(bad)

    def _index(self, values: Array, least: int, limit: int, fault: Fault) -> Array:
        """Whole numbers in a range as int32; the last of the range for rows that are not kept."""
        xp = self.xp
        whole = values.dtype in (xp.int64, xp.int32)
        if not whole and values.dtype in (xp.int8, xp.uint8):
            values, whole = xp.astype(values, xp.int32), True
        if not whole and (values.dtype != xp.float32 or limit > 1 << 24):
            values = xp.astype(values, xp.float64, copy=False)
        if self.kept is not None:
            values = xp.where(self.kept, values, limit - 1)
        bad = (values < least) | (values >= limit)
        if not whole:
            bad = bad | (xp.floor(values) != values)
        if xp.any(bad):
            self.refuse(fault, bad)
            values = xp.where(bad, limit - 1, values)
        return xp.astype(values, xp.int32, copy=False)

    def _decode(self, values: Array, fault: Fault) -> Array:
        """Class indices as int32."""
        if not self.problem.signed:
            return self._index(values, 0, self.problem.n_classes, fault)
        codes = self._index(values, -1, 2, fault)
        self.signs = [(codes == label) | seen for label, seen in zip((-1, 0), self.signs, strict=True)]
        return self.xp.maximum(codes, 0)

    def read_sides(self, weights: Array | None, groups: Array | None, lanes: Array | None, n_groups: int) -> None:
        """Read what else is given for each row. `lanes` has the label of each multilabel cell."""
        self.weight, self.group, self.slot, self.lane = weights, groups, lanes, lanes
        if weights is not None:
            self.weight = self.xp.astype(weights, self.xp.float64, copy=False)
            self.refuse(Fault.WEIGHT, ~((self.weight >= 0) & (self.weight < math.inf)))
        if groups is not None:
            self.group = self._index(self.xp.astype(groups, self.xp.int64, copy=False), 0, n_groups, Fault.GROUP)
            self.slot = self.group if lanes is None else self.group * self.problem.n_labels + lanes

    def _check_scores(self, low: Array, high: Array, total: Array | None) -> None:
        """`low` and `high` bound the scores read from each row, and `high` is NaN if any is."""
        self.refuse(Fault.NAN, self.xp.isnan(high))
        if self.problem.kind == "probabilities":
            self.refuse(Fault.RANGE, (low < 0) | (high > 1))
            if total is not None:
                self.refuse(Fault.SUM, self.xp.abs(total - 1) > self.problem.tolerance)
        elif self.problem.kind == "log_likelihood":
            self.refuse(Fault.RANGE, high > _ROUNDED_ZERO)

    def _tempered(self, scores: Array) -> Array:
        return self.xp.astype(scores, self.xp.float64) / self.rules.temperature if self.problem.tempered else scores

    def read_prediction(self, predicted: Array) -> None:
        vars(self)["predicted"] = self._decode(predicted, Fault.PREDICTION)

    def _normalize(self, found: Mapping[str, Array]) -> None:
        """Make shifted probabilities sum to 1 again."""
        total = found["total"]
        self.drop = -self.xp.log(total)
        vars(self).update(rescaled(self.xp, found, drop=self.drop, scale=1 / total, opposite_drop=0.0))
        vars(self).update({name: found[name] / total for name in ("top", "truth", "other") if name in found})
        self.refuse(Fault.NAN, self.xp.isnan(self.top))

    def read_summary(self, found: Mapping[str, Array]) -> None:
        """Take what the scan found in multiclass rows. The "top" score is NaN if any is."""
        vars(self).update(found)
        if "given_total" in found:
            self._check_scores(found["lowest"], found["highest"], found["given_total"])
            self._normalize(found)
        elif "top" in found:
            self._check_scores(found.get("lowest"), self.top, found.get("total"))
            self.refuse(Fault.INFINITE, self.xp.isinf(self.top))
        else:
            self._check_scores(self.truth, self.truth, None)
            self.refuse(Fault.INFINITE, self.truth == math.inf)
        if self.problem.tempered:
            vars(self).update(
                {name: self._tempered(found[name]) for name in ("top", "truth", "other") if name in found}
            )

    def _shifted(self, first: Array, last: Array) -> tuple[Array, Array]:
        """A binary row's scores under the prior."""
        xp, one_column = self.xp, self.problem.columns == 1
        of_first, of_last = [xp.take(self.rules.shift, xp.full_like(self.label, j)) for j in (0, 1)]
        if self.logits:
            return first + of_first, last + (of_last - of_first if one_column else of_last)
        first = 1 - last if one_column else first
        self._check_scores(xp.minimum(first, last), xp.maximum(first, last), first + last)
        first, last = first * of_first, last * of_last
        return first / (first + last), last / (first + last)

    def read_binary(self, first: Array, last: Array) -> None:
        """From two columns, or the same one twice."""
        if self.problem.shifted:
            first, last = self._shifted(first, last)
        xp, first, last = self.xp, self._tempered(first), self._tempered(last)
        self._first, self._last, self.score = first, last, last
        if self.problem.columns == 1:
            self._check_scores(last, last, None)
        elif self.problem.kind == "probabilities":
            self._check_scores(xp.minimum(first, last), xp.maximum(first, last), first + last)
        else:
            self.refuse(Fault.NAN, xp.isnan(first) | xp.isnan(last))
            self.score = xp.astype(last, xp.float64) - first
            self.refuse(Fault.INFINITE, xp.isnan(self.score))

    def emitted(self, values: Array) -> Array:
        return values if self.kept is None else self.xp.where(self.kept, values, 0)

    @property
    def cost(self) -> Array:
        return self.rules.cost

    @lazy
    def cell(self) -> Array:
        """The flat index of (slot, true class)."""
        return self.label if self.slot is None else self.slot * self.problem.n_classes + self.label

    def _reaches(self, sign: Any, cut: Any) -> Array:
        score = self.xp.astype(self.score, self.xp.float64, copy=False)
        return self.xp.astype((score if sign is None else sign * score) >= cut, self.xp.int32)

    @lazy
    def predicted(self) -> Array:
        rules = self.rules
        return self._reaches(
            None, self.xp.take(rules.thresholds, self.lane) if self.problem.by_label else rules.threshold
        )

    @lazy
    def cheapest(self) -> Array:
        return self._reaches(*self.rules.cheapest_rule)

    @lazy
    def rank(self) -> Array:
        """How many classes come before the true one."""
        second_leads = self._reaches(None, middle(self.problem.kind))
        return self.xp.astype(second_leads != self.label, self.xp.int32)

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


class _Reference(Rows):
    """The reference's side of some rows, which has their labels and reports its faults to them."""

    def __init__(self, rows: Rows, problem: Reading) -> None:
        self.xp, self.problem, self.rules, self.label = rows.xp, problem, rows.rules, rows.label
        self.logits, self.terms, self._rows = problem.kind == "logits", {}, weakref.proxy(rows)

    def __getattr__(self, name: str) -> Array:
        return getattr(self._rows, name) if name in ("kept", "lane") else super().__getattr__(name)

    def refuse(self, fault: Fault, bad: Array) -> None:
        self._rows.refuse(fault.in_reference, bad)

    def read_prediction(self, predicted: Array) -> None:
        vars(self)["predicted"] = self._rows._decode(predicted, Fault.REFERENCE_PREDICTION)

    def read_summary(self, found: Mapping[str, Array]) -> None:
        super().read_summary(found)
        if "drop" in vars(self._rows):
            vars(self).update(rescaled(self.xp, found, drop=0.0, scale=1.0, opposite_drop=self._rows.drop))

    def read_binary(self, first: Array, last: Array) -> None:
        super().read_binary(first, last)
        if self.problem.kind != self._rows.problem.kind:  # the rules are in the units of the scores
            vars(self)["predicted"] = self._reaches(None, middle(self.problem.kind))


def widen(backend: Backend, scores: Array, dtype: Any = np.float64) -> Array:
    """Native scores as floats. Integers that float64 would round become NaN, and are reported."""
    wide = backend.float64(scores) if dtype == np.float64 else scores.astype(dtype, copy=False)
    if scores.dtype.kind in "iu" and scores.dtype.itemsize == 8:
        beyond = (scores > 2**53) | (scores < -(2**53)) if scores.dtype.kind == "i" else scores > 2**53
        return backend.native.where(beyond, np.nan, wide)
    return wide


def transformed(
    xp: Any, scores: Array, problem: Problem, tolerance: float, constant: Callable[[Array], Array] = np.asarray
) -> Array:
    """Divide float64 scores by the temperature, and move them from the prior they were trained under, by Bayes' rule.

    Rows that are no probabilities stay as they are, for the scan to refuse. `constant` puts a table beside the scores.
    """
    if problem.temperature is not None:
        scores = scores / problem.temperature
    if problem.shift is None:
        return scores
    ratio = constant(problem.shift)
    if problem.kind == "logits":
        offset = xp.log(ratio)
        return scores + (offset[1] - offset[0] if problem.columns == 1 else offset)
    valid = xp.all((scores >= 0) & (scores <= 1), axis=-1, keepdims=True)
    if problem.form == Form.MULTICLASS or problem.columns == 2:
        valid &= xp.abs(xp.sum(scores, axis=-1, keepdims=True) - 1) <= tolerance
    columns = xp.concat([1 - scores, scores], axis=-1) if problem.columns == 1 else scores
    mass = columns * ratio
    return xp.where(valid, (mass / xp.sum(mass, axis=-1, keepdims=True))[..., -problem.columns :], scores)
