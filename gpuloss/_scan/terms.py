"""Every number that the scan can sum or write out for a row, by name: the losses, and a few others."""

from collections.abc import Collection
from functools import lru_cache
from typing import Any

import numpy as np

from .._backend import Array
from .._compile import Source
from .._compile import xp as traced
from .._compile.recording import replay
from .._inputs import Form
from . import two_models
from .job import Job, Reading, real_dtype
from .losses import LOSSES, Term, cost_of, margin, sigmoid, wide
from .reductions import REDUCTIONS
from .rows import WHOLE_NUMBERS, Rows
from .user_loss import Loss

OUTSIDE_TOP = "outside_top"
"""With a number k appended: 1 where the true class is not among the top k."""


def found_by_scan(needs: Collection[str]) -> list[str]:
    """Those of these attributes that a multiclass row has only if the scan looks for them."""
    return [name for name in ("top", "predicted", "rank", "cheapest", *REDUCTIONS) if name in needs]


def _confidence(xp: Any, r: Rows) -> Array:
    """The top class's probability; of two classes, the positive one's."""
    if r.problem.form == Form.MULTICLASS:
        return 1 / r.total if r.logits else r.top
    if r.logits:
        return sigmoid(xp, r.score if r.problem.positive else -r.score)
    return r.score if r.problem.positive else 1 - wide(xp, r.score)


def _checked_truth(xp: Any, r: Rows) -> Array:
    """Reading the top score makes the scan check the whole row, as ranking needs."""
    return xp.minimum(r.truth, r.top)


def _pair(xp: Any, r: Rows) -> Array:
    """A wrong row's flat index into the (slot, true, predicted) table; 0 for a right one."""
    key = xp.astype(r.cell, xp.int64) * r.problem.n_classes + r.predicted
    return key * xp.astype(r.predicted != r.label, xp.int64)


def _log_variance(xp: Any, r: Rows) -> Array:
    """The variance of a row's logits under its own probabilities."""
    if r.problem.form == Form.MULTICLASS:
        return xp.maximum(r.mass_log_squares / r.total - xp.square(r.mass_log_mass / r.total), 0.0)
    spread = sigmoid(xp, r.score) * sigmoid(xp, -r.score)
    return xp.where(spread > 0, spread * r.score * r.score, 0.0)


def _shortfall(xp: Any, r: Rows) -> Array:
    """How far the true class's logit is below the top one."""
    return wide(xp, r.top) - r.truth if r.problem.form == Form.MULTICLASS else xp.maximum(-r.signed_score, 0.0)


_TERMS: dict[str, Term] = {
    **{name: formula for name, (formula, _) in two_models.TERMS.items()},
    "log_variance": _log_variance,
    "shortfall": _shortfall,
    "margin": margin,
    "confidence": _confidence,
    # The class plus one, so that 0 is left for the rows that do not count.
    "mark": lambda xp, r: r.label + 1 if r.weight is None else xp.where(r.weight > 0, r.label + 1, 0),
    "mass": lambda xp, r: xp.ones_like(r.label) if r.weight is None else r.weight,
    "group": lambda xp, r: r.group,
    "score": lambda xp, r: r.score,
    "truth": _checked_truth,
    "predicted": lambda xp, r: r.predicted,
    "cheapest": lambda xp, r: r.cheapest,
    "pair": _pair,
    "cost_if_right": lambda xp, r: cost_of(xp, r, r.label),
    "cost_if_wrong": lambda xp, r: cost_of(xp, r, 1 - r.label),
    "distance": lambda xp, r: xp.abs(wide(xp, r.predicted - r.label)),
    "squared_distance": lambda xp, r: xp.square(wide(xp, r.predicted - r.label)),
}


def _probability(xp: Any, r: Rows) -> Array:
    if r.logits:
        return xp.exp(-wide(xp, term(xp, "log_loss", r)))
    return r.truth if r.problem.form == Form.MULTICLASS else xp.where(r.label == 1, r.score, 1 - wide(xp, r.score))


def _field(xp: Any, name: str, r: Rows) -> Array:
    """One of the fields of `user_loss.Row`."""
    if name == "p":
        return _probability(xp, r)
    if name in ("label", "score", "rank"):
        return r.label if name == "label" else r.truth if name == "score" else r.rank + 1
    found = term(xp, name, r)
    return xp.maximum(found, 1 - found) if name == "confidence" and r.problem.form == Form.BINARY else found


def _evaluated(xp: Any, name: str, rows: Rows) -> Array:
    if isinstance(name, Loss):
        return replay(xp, name.steps, lambda field: _field(xp, field, rows), rows.label)
    if name.startswith(OUTSIDE_TOP):
        return xp.astype(rows.rank >= int(name.removeprefix(OUTSIDE_TOP)), xp.float32)
    return (LOSSES[name][0] if name in LOSSES else _TERMS[name])(xp, rows)


def term(xp: Any, name: str, rows: Rows) -> Array:
    if name not in rows.terms:
        rows.terms[name] = _evaluated(xp, name, rows)
    return rows.terms[name]


def dtype(name: str, reading: Reading, weights: Array | None) -> Any:
    """The narrowest type in which a term can be written out exactly."""
    if name == "mark":
        return np.dtype(np.int8 if reading.n_classes < 127 else np.int32)
    if name == "mass":
        return np.dtype(np.float32) if weights is None else real_dtype(weights.dtype)
    if name == "score" and not reading.tempered and (reading.columns == 1 or reading.kind == "probabilities"):
        return reading.real
    return np.dtype(np.int32 if name in WHOLE_NUMBERS else np.float64)


class _Probe:
    """Stands for rows, and notes which of their numbers a term reads."""

    def __init__(self, reading: Reading) -> None:
        self.problem, self.logits, self.source = reading, reading.kind == "logits", Source()
        self.terms: dict[str, Array] = {}
        self.reference = reading.reference and _Probe(reading.reference)

    def __getattr__(self, name: str) -> Array:
        return self.source.argument(name, traced.int32 if name in WHOLE_NUMBERS else traced.float64)


def _reads_probabilities(name: str) -> bool:
    """Then the whole row is checked, even if the term reads one of them."""
    return (name.reads if isinstance(name, Loss) else LOSSES.get(name, (None, None))[1]) == "probabilities"


def _needs_of(probe: _Probe, whole_row: bool) -> frozenset[str]:
    found = set(probe.source.arguments)
    if whole_row or probe.problem.shifted or found_by_scan(found) or any(map(_reads_probabilities, probe.terms)):
        found.add("top")
        if probe.problem.kind == "probabilities":
            found |= {"total", "lowest"}  # to check them
            if probe.problem.shifted:
                found |= {"given_total", "highest"}
        if "excess" in found and probe.problem.refined and probe.logits:
            found.add("largest_ratio")
        if any(REDUCTIONS[name].merge == "sum" for name in found.intersection(REDUCTIONS)):
            found.add("total")
    return frozenset(found)


@lru_cache(1024)
def needs(job: Job, emits: tuple[str, ...], reading: Reading) -> dict[str, frozenset[str]]:
    """What the terms read of a row in each matrix. Without "top", the scan reads only the true class's score.

    It traces them, so an operation that the printers lack fails here, whatever the input's size.
    """
    probe: Any = _Probe(reading)
    for name in (*job.sums, *emits):
        term(traced, name, probe)
    if job.decides:
        term(traced, "predicted", probe)
    if job.bins:
        term(traced, "confidence", probe)
    if not reading.reference:
        return {"scores": _needs_of(probe, False)}
    return {"scores": _needs_of(probe, True), "reference": _needs_of(probe.reference, True)}
