"""What the scan can find in a multiclass row, beside its top score, that score's class, and the true class's rank.

Each reduction is declared here once. NumPy, the CPU's loops and the CUDA kernels all run these declarations, and a
term reads the result as an attribute of its rows.
"""

import math
from collections.abc import Callable, Collection, Mapping
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple

from .._backend import Array, lazy
from .job import Reading

_LEAST_LOG = -800.0  # its exponential is 0, and unlike -inf it may multiply a 0


def shifted(reading: Reading, given: Array, shift: Array) -> Array:
    """Scores under another prior, from their columns' entries of `Rules.shift`. Probabilities no longer sum to 1."""
    return given + shift if reading.kind == "logits" else given * shift


class Scores:
    """Some scores of one matrix, as a step reads them. `top` is the largest of their row so far."""

    given: Array
    """The scores before any shift."""
    column: Array
    label: Array
    """That of their row."""
    log_ratio: Array
    """Where there is a reference: how far `log_mass` exceeds that in the same columns of the other matrix."""

    def __init__(self, xp: Any, reading: Reading, score: Array, top: Array, inverse_temperature: Array) -> None:
        self.xp, self.reading, self.score, self.top = xp, reading, score, top
        self.logits, self._inverse_temperature = reading.kind == "logits", inverse_temperature

    @lazy
    def log_mass(self) -> Array:
        if not self.logits:
            return self.xp.log(self.score)
        gap = self.score - self.top
        return gap * self._inverse_temperature if self.reading.tempered else gap

    @lazy
    def mass(self) -> Array:
        """The probability, up to a factor for the row."""
        return getattr(self.xp, "decay", self.xp.exp)(self.log_mass) if self.logits else self.score


class Reduction(NamedTuple):
    start: float
    step: Callable[[Any, Scores], Array]
    """What each score adds. A masked class must change nothing."""
    merge: Literal["sum", "max", "min"]
    """How two partial results combine."""
    restate: Callable[[Any, Any], Array] | None = None
    """Where it depends on the top logit: the partial result once a higher one has been met.

    It is given the partial results by name, the `drop` of each log mass, the `scale` of each mass, which is
    exp(drop), and the `opposite_drop` in the other matrix.
    """


def _bounded(xp: Any, logs: Array) -> Array:
    """So that a class without mass adds 0, and not 0 * -inf."""
    return xp.where(logs > _LEAST_LOG, logs, _LEAST_LOG)


def _restated_excess(xp: Any, r: Any) -> Array:
    moved = (r.excess + r.total * (r.drop - r.opposite_drop)) * r.scale
    return xp.where(r.total * r.scale > 0, moved, r.excess * 0)


REDUCTIONS = {
    "total": Reduction(0, lambda xp, s: s.mass, "sum", lambda xp, r: r.total * r.scale),
    "squares": Reduction(0, lambda xp, s: s.mass * s.mass, "sum", lambda xp, r: r.squares * r.scale * r.scale),
    "mass_log_mass": Reduction(
        0,
        lambda xp, s: s.mass * _bounded(xp, s.log_mass),
        "sum",
        lambda xp, r: (r.mass_log_mass + r.total * r.drop) * r.scale,
    ),
    "mass_log_squares": Reduction(
        0,
        lambda xp, s: s.mass * xp.square(_bounded(xp, s.log_mass)),
        "sum",
        lambda xp, r: (r.mass_log_squares + (2 * r.mass_log_mass + r.total * r.drop) * r.drop) * r.scale,
    ),
    # Infinite or NaN where only the opposite matrix masks a class, however small the mass.
    "excess": Reduction(0, lambda xp, s: s.mass * _bounded(xp, s.log_ratio), "sum", _restated_excess),
    "largest_ratio": Reduction(-math.inf, lambda xp, s: _bounded(xp, s.log_ratio), "max"),
    "lowest": Reduction(math.inf, lambda xp, s: s.given, "min"),
    "highest": Reduction(-math.inf, lambda xp, s: s.given, "max"),
    "given_total": Reduction(0, lambda xp, s: s.given, "sum"),
    "other": Reduction(-math.inf, lambda xp, s: xp.where(s.column == s.label, -math.inf, s.score), "max"),
}


def steps(names: Collection[str], scores: Scores, column: Array, label: Array, opposite: Scores) -> dict[str, Array]:
    """What some scores add to each of these reductions. Without a reference, they are their own `opposite`."""
    xp, scores.column, scores.label = scores.xp, column, label
    is_first_try = scores.reading.refined and scores.score.dtype == xp.float32
    if "excess" in names and (scores.logits or opposite.logits or not is_first_try):
        scores.log_ratio = scores.log_mass - opposite.log_mass
    elif "excess" in names:  # the logarithm of a small probability has lost a digit; an overflow is tried again
        scores.log_ratio = xp.log(scores.score / opposite.score)
    return {name: REDUCTIONS[name].step(xp, scores) for name in names}


def rescaled(xp: Any, partials: Mapping[str, Array], **change: Array) -> dict[str, Array]:
    """The results that depend on the unit of mass, after the change that `Reduction.restate` describes."""
    given = SimpleNamespace(**partials, **change)
    return {name: r.restate(xp, given) for name, r in REDUCTIONS.items() if r.restate and name in partials}


def restated(partials: Mapping[str, Array], before: Scores, opposite: Scores) -> dict[str, Array]:
    """The partial results that change as the top scores rise. Each `Scores` holds the former top, and the new one."""
    xp = before.xp
    drop, opposite_drop = (xp.where(s.top > s.score, s.log_mass, 0.0) if s.logits else 0.0 for s in (before, opposite))
    drop = _bounded(xp, drop) if before.logits else drop
    scale = xp.decay(drop) if before.logits else 1.0
    return rescaled(xp, partials, drop=drop, scale=scale, opposite_drop=opposite_drop)
