"""What one row adds to each metric: the definitions.

kernels/terms.cuh has the CUDA forms, which tests hold equal to these.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from .._backend import Array
from .._inputs import Batch, Form, Problem
from .job import Job, real_dtype
from .rows import Rows

Term = Callable[[Any, Rows], Array]


def _logistic_loss(xp: Any, m: Array) -> Array:
    """log(1 + exp(-m)), without overflow."""
    return xp.log1p(xp.exp(-xp.abs(m))) - xp.minimum(m, 0.0)


def _sigmoid(xp: Any, x: Array) -> Array:
    return 1 / (1 + xp.exp(-x))


def _wide(xp: Any, x: Array) -> Array:
    return xp.astype(x, xp.float64, copy=False)


def _cost(xp: Any, r: Rows, predicted: Array) -> Array:
    return xp.take(r.rules.cost, xp.astype(r.label, xp.int64) * r.problem.n_classes + predicted)


def _log_loss(xp: Any, r: Rows) -> Array:
    logits = r.problem.kind == "logits"
    if r.problem.form == Form.MULTICLASS:
        return _wide(xp, r.top) - r.truth + xp.log(r.total) if logits else -xp.log(r.truth)
    if logits:
        return _logistic_loss(xp, r.signed_score)
    return -xp.where(r.label == 1, xp.log(r.score), xp.log1p(-r.score))


def _brier(xp: Any, r: Rows) -> Array:
    logits = r.problem.kind == "logits"
    if r.problem.form != Form.MULTICLASS:
        return xp.square(_sigmoid(xp, -r.signed_score) if logits else r.score - xp.astype(r.label, r.score.dtype))
    if logits:
        return xp.maximum((r.squares / r.total - 2 * xp.exp(r.truth - r.top)) / r.total + 1, 0.0)
    return xp.maximum(r.squares - 2 * r.truth + 1, 0.0)


def _confidence(xp: Any, r: Rows) -> Array:
    logits = r.problem.kind == "logits"
    if r.problem.form == Form.MULTICLASS:
        return 1 / r.total if logits else r.top
    return _sigmoid(xp, r.score) if logits else r.score


def _mark(xp: Any, r: Rows) -> Array:
    """The class plus one, so that 0 is left for the rows that do not count."""
    return r.label + 1 if r.weight is None else xp.where(r.weight > 0, r.label + 1, 0)


def _pair(xp: Any, r: Rows) -> Array:
    """A wrong row's flat index into the (slot, true, predicted) table; 0 for a right one."""
    key = xp.astype(r.cell, xp.int64) * r.problem.n_classes + r.predicted
    return key * xp.astype(r.predicted != r.label, xp.int64)


# Each term's formula, and what it needs of a multiclass row beyond the true-class score.
_TERMS: dict[str, tuple[Term, str]] = {
    "binodeviance": (lambda xp, r: _logistic_loss(xp, 2 * r.truth), ""),
    "exponential": (lambda xp, r: xp.exp(-_wide(xp, r.truth)), ""),
    "hinge": (lambda xp, r: xp.maximum(1 - r.truth, 0.0), ""),
    "logit": (lambda xp, r: _logistic_loss(xp, r.truth), ""),
    "quadratic": (lambda xp, r: xp.square(1 - _wide(xp, r.truth)), ""),
    "margin": (lambda xp, r: _wide(xp, r.truth) - r.other, "other best"),
    "classiferror": (lambda xp, r: xp.astype(r.predicted != r.label, xp.float32), "best"),
    "classifcost": (lambda xp, r: _cost(xp, r, r.predicted), "best"),
    "mincost": (lambda xp, r: _cost(xp, r, r.cheapest), "cheapest"),
    "log_loss": (_log_loss, "total"),
    "brier": (_brier, "total squares"),
    "confidence": (_confidence, "total"),
    # Not losses, but wanted row by row in the same way.
    "weight": (lambda xp, r: xp.ones_like(r.label) if r.weight is None else r.weight, ""),
    "mark": (_mark, ""),
    "mass": (lambda xp, r: r.weight, ""),
    "group": (lambda xp, r: r.group, ""),
    "score": (lambda xp, r: r.score, ""),
    "truth": (lambda xp, r: r.truth, "best"),  # for ranking, which needs the whole row checked
    "predicted": (lambda xp, r: r.predicted, "best"),
    "cheapest": (lambda xp, r: r.cheapest, "cheapest"),
    "pair": (_pair, "best"),
}
OUTSIDE_TOP = "outside_top"
"""With a number k appended: 1 where the true class is not among the top k."""


def _entry(name: str) -> tuple[Term, str]:
    if name.startswith(OUTSIDE_TOP):
        k = int(name.removeprefix(OUTSIDE_TOP))
        return (lambda xp, r: xp.astype(r.rank >= k, xp.float32)), "rank"
    return _TERMS[name]


def term(xp: Any, name: str, rows: Rows) -> Array:
    return _entry(name)[0](xp, rows)


def dtype(name: str, problem: Problem, batch: Batch) -> Any:
    """The narrowest type in which a term can be written out exactly."""
    if name == "mark":
        return np.dtype(np.int8 if problem.n_classes < 127 else np.int32)
    if name == "mass" and batch.weights is not None:
        return real_dtype(batch.weights.dtype)
    if name == "score" and problem.shift is None and (problem.columns == 1 or problem.kind == "probabilities"):
        return real_dtype(batch.scores.dtype)
    return np.dtype(np.int32 if name in ("group", "predicted", "cheapest") else np.float64)


def cuda_name(name: str) -> str:
    if name.startswith(OUTSIDE_TOP):
        return f"term_{OUTSIDE_TOP}<{name.removeprefix(OUTSIDE_TOP)}>"
    return f"term_{name}"


@cache
def needs(job: Job, kind: str | None) -> frozenset[str]:
    """What the scan must find. Nothing at all means that it reads only the true-class score."""
    names = (*job.sums, *job.emits, *["predicted"] * job.decides, *["confidence"] * bool(job.bins))
    found = {need for name in names for need in _entry(name)[1].split()}
    if found and kind == "probabilities":
        found.add("total")  # to check that they sum to 1
    return frozenset(found)
