"""The terms that compare a row's scores with those of the reference."""

import math
from collections.abc import Mapping
from typing import Any

from .._backend import Array
from .._inputs import Form
from .losses import Term, log_loss, logistic_loss, wide
from .rows import Rows


def _log_probabilities(xp: Any, r: Rows) -> list[Array]:
    """Those of a binary row's two classes."""
    score = wide(xp, r.score)
    if r.logits:
        return [-logistic_loss(xp, -score), -logistic_loss(xp, score)]
    return [xp.log1p(-score), xp.log(score)]


def _expected(xp: Any, logs: list[Array], values: list[Array]) -> Array:
    """The mean of two values under a binary row's probabilities. A class that cannot occur adds 0."""
    first, second = [
        xp.where(log == -math.inf, 0.0, xp.where(value == math.inf, value, xp.exp(log) * value))
        for log, value in zip(logs, values, strict=True)
    ]
    return first + second


def needs_float64(scores: Mapping[str, Array], reference: Mapping[str, Array]) -> Array:
    """From the sums of multiclass rows: where either part of a KL is so large that float32 may miss it by 1e-6."""
    large: Any = False
    for p, q in ((scores, reference), (reference, scores)):
        if "excess" in p:
            large = ~(abs(p["excess"]) <= p["total"]) | (q["total"] > 2 * p["total"]) | large
        if "largest_ratio" in p:  # it may multiply a tiny mass, of which float32 has few digits or none
            large = (p["largest_ratio"] > 16) | large
    return large


def _excess(xp: Any, r: Rows) -> Array:
    return xp.where(xp.isnan(r.excess), math.inf, wide(xp, r.excess))


def _divergence(xp: Any, p: Rows, q: Rows) -> Array:
    """KL(p || q). Equal rows give equal totals and no excess, and so exactly 0."""
    if p.problem.form == Form.MULTICLASS:
        total = wide(xp, p.total)
        return xp.maximum(_excess(xp, p) / total + xp.log(q.total / total), 0.0)
    own, other = _log_probabilities(xp, p), _log_probabilities(xp, q)
    return xp.maximum(_expected(xp, own, [own[0] - other[0], own[1] - other[1]]), 0.0)


def _soft_log_loss(xp: Any, r: Rows) -> Array:
    soft = r.reference
    if r.problem.form != Form.MULTICLASS:
        return _expected(xp, _log_probabilities(xp, soft), [-log for log in _log_probabilities(xp, r)])
    cross = (_excess(xp, soft) - soft.mass_log_mass) / soft.total
    return xp.maximum(cross + xp.log(wide(xp, r.total)) if r.logits else cross, 0.0)


def _flips(xp: Any, r: Rows) -> Array:
    return xp.astype((r.predicted == r.label) != (r.reference.predicted == r.label), xp.float32)


TERMS: dict[str, tuple[Term, str]] = {
    "kl": (lambda xp, r: _divergence(xp, r.reference, r), "probabilities"),
    "reverse_kl": (lambda xp, r: _divergence(xp, r, r.reference), "probabilities"),
    "soft_log_loss": (_soft_log_loss, "probabilities"),
    "log_loss_change": (lambda xp, r: wide(xp, log_loss(xp, r)) - log_loss(xp, r.reference), "probabilities"),
    "agreement": (lambda xp, r: xp.astype(r.predicted == r.reference.predicted, xp.float32), "decisions"),
    "flips": (_flips, "decisions"),
}
"""Each with what the scores must give, as in `losses.LOSSES`."""
