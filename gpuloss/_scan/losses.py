"""The built-in losses: what one row adds to each. A function here is a metric on every device, under its own name."""

from collections.abc import Callable
from typing import Any

from .._backend import Array
from .._inputs import Form
from .rows import Rows

Term = Callable[[Any, Rows], Array]
LOSSES: dict[str, tuple[Term, str]] = {}


def loss_of(reads: str) -> Callable[[Term], Term]:
    """`reads` is what the scores must give: "decisions", "scores" or "probabilities"."""

    def register(term: Term) -> Term:
        LOSSES[term.__name__] = term, reads
        return term

    return register


def wide(xp: Any, x: Array) -> Array:
    return xp.astype(x, xp.float64, copy=False)


def sigmoid(xp: Any, x: Array) -> Array:
    return 1 / (1 + xp.exp(-x))


def _log1p_exp(xp: Any, x: Array) -> Array:
    """log(1 + exp(x)) for x <= 0. Compiled code has a quicker logarithm for that range."""
    return getattr(xp, "log1p_of_share", xp.log1p)(xp.exp(x))


def logistic_loss(xp: Any, m: Array) -> Array:
    """log(1 + exp(-m)), without overflow."""
    return _log1p_exp(xp, -xp.abs(m)) - xp.minimum(m, 0.0)


def margin(xp: Any, r: Rows) -> Array:
    return wide(xp, r.truth) - r.other


def cost_of(xp: Any, r: Rows, predicted: Array) -> Array:
    return xp.take(r.cost, xp.astype(r.label, xp.int64) * r.problem.n_classes + predicted)


@loss_of("scores")
def binodeviance(xp: Any, r: Rows) -> Array:
    half = _log1p_exp(xp, -2 * xp.abs(r.truth)) * 0.5 - xp.minimum(r.truth, 0.0)
    return 2 * wide(xp, half)  # twice a float32 may overflow


@loss_of("scores")
def exponential(xp: Any, r: Rows) -> Array:
    return xp.exp(-wide(xp, r.truth))


@loss_of("scores")
def hinge(xp: Any, r: Rows) -> Array:
    return xp.maximum(1 - r.truth, 0.0)


@loss_of("scores")
def multiclass_hinge(xp: Any, r: Rows) -> Array:
    return xp.maximum(1 - margin(xp, r), 0.0)


@loss_of("scores")
def logit(xp: Any, r: Rows) -> Array:
    return logistic_loss(xp, r.truth)


@loss_of("scores")
def quadratic(xp: Any, r: Rows) -> Array:
    return xp.square(1 - wide(xp, r.truth))


@loss_of("decisions")
def classiferror(xp: Any, r: Rows) -> Array:
    return xp.astype(r.predicted != r.label, xp.float32)


@loss_of("decisions")
def classifcost(xp: Any, r: Rows) -> Array:
    return cost_of(xp, r, r.predicted)


@loss_of("probabilities")
def mincost(xp: Any, r: Rows) -> Array:
    return cost_of(xp, r, r.cheapest)


@loss_of("probabilities")
def log_loss(xp: Any, r: Rows) -> Array:
    if r.problem.kind == "log_likelihood":
        return xp.maximum(-r.score, 0.0)
    if r.problem.form == Form.MULTICLASS:
        return wide(xp, r.top) - r.truth + xp.log(r.total) if r.logits else -xp.log(r.truth)
    if r.logits:
        return logistic_loss(xp, r.signed_score)
    return -xp.where(r.label == 1, xp.log(r.score), xp.log1p(-r.score))


@loss_of("probabilities")
def brier(xp: Any, r: Rows) -> Array:
    if r.problem.form != Form.MULTICLASS:
        return xp.square(sigmoid(xp, -r.signed_score) if r.logits else r.score - xp.astype(r.label, r.score.dtype))
    if r.logits:
        return xp.maximum((r.squares / r.total - 2 * xp.exp(r.truth - r.top)) / r.total + 1, 0.0)
    return xp.maximum(r.squares - 2 * r.truth + 1, 0.0)


@loss_of("probabilities")
def entropy(xp: Any, r: Rows) -> Array:
    if r.problem.form == Form.MULTICLASS:
        return xp.maximum(xp.log(r.total) - r.mass_log_mass / r.total if r.logits else -r.mass_log_mass, 0.0)
    if r.logits:
        odds = xp.exp(-xp.abs(r.score))
        return xp.log1p(odds) + xp.where(odds > 0, xp.abs(r.score) * odds / (1 + odds), 0.0)
    p = r.score
    return xp.where((p > 0) & (p < 1), (p - 1) * xp.log1p(-p) - p * xp.log(p), 0.0)
