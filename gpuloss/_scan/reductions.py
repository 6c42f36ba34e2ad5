"""What the scan can find in a multiclass row, beside its top score, that score's class, and the true class's rank.

Each reduction is declared here once. NumPy, the CPU's loops and the CUDA kernels all run these declarations, and a
term reads the result as an attribute of its rows.
"""

import math
from collections.abc import Callable, Collection, Mapping
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple

from .._backend import Array, lazy

_LEAST_DROP = -800.0  # its exponential is 0, and unlike -inf it may multiply a 0


class Scores:
    """Some scores of one matrix, as a step reads them. `top` is the largest of their row so far."""

    column: Array
    label: Array
    """That of their row."""
    opposite_log_mass: Array
    """Where there is a reference: the `log_mass` in the same columns of the other matrix."""

    def __init__(self, xp: Any, logits: bool, score: Array, top: Array, inverse_temperature: Array = None) -> None:
        self.xp, self.logits, self.score, self.top = xp, logits, score, top
        self._inverse_temperature = inverse_temperature

    @lazy
    def log_mass(self) -> Array:
        if not self.logits:
            return self.xp.log(self.score)
        gap = self.score - self.top
        return gap if self._inverse_temperature is None else gap * self._inverse_temperature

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


def _weighed(xp: Any, s: Scores, values: Array) -> Array:
    return xp.where(s.mass > 0, s.mass * values, 0.0)


def _excess(xp: Any, s: Scores) -> Array:
    """Infinite where only the opposite matrix masks a class, however small the mass."""
    excess = s.log_mass - s.opposite_log_mass
    return xp.where(excess == math.inf, excess, _weighed(xp, s, excess))


def _restated_excess(xp: Any, r: Any) -> Array:
    moved = (r.excess + r.total * (r.drop - r.opposite_drop)) * r.scale
    return xp.where(r.excess == math.inf, r.excess, xp.where(r.total * r.scale > 0, moved, 0.0))


REDUCTIONS = {
    "total": Reduction(0, lambda xp, s: s.mass, "sum", lambda xp, r: r.total * r.scale),
    "squares": Reduction(0, lambda xp, s: s.mass * s.mass, "sum", lambda xp, r: r.squares * r.scale * r.scale),
    "mass_log_mass": Reduction(
        0,
        lambda xp, s: _weighed(xp, s, s.log_mass),
        "sum",
        lambda xp, r: (r.mass_log_mass + r.total * r.drop) * r.scale,
    ),
    "mass_log_squares": Reduction(
        0,
        lambda xp, s: _weighed(xp, s, s.log_mass * s.log_mass),
        "sum",
        lambda xp, r: (r.mass_log_squares + (2 * r.mass_log_mass + r.total * r.drop) * r.drop) * r.scale,
    ),
    "excess": Reduction(0, _excess, "sum", _restated_excess),
    "lowest": Reduction(math.inf, lambda xp, s: s.score, "min"),
    "other": Reduction(-math.inf, lambda xp, s: xp.where(s.column == s.label, -math.inf, s.score), "max"),
}


def steps(names: Collection[str], scores: Scores, column: Array, label: Array, opposite: Scores) -> dict[str, Array]:
    """What some scores add to each of these reductions. Without a reference, they are their own `opposite`."""
    scores.column, scores.label = column, label
    scores.opposite_log_mass = opposite.log_mass if "excess" in names else None
    return {name: REDUCTIONS[name].step(scores.xp, scores) for name in names}


def restated(partials: Mapping[str, Array], before: Scores, opposite: Scores) -> dict[str, Array]:
    """The partial results that change as the top scores rise. Each `Scores` holds the former top, and the new one."""
    xp = before.xp
    drop, opposite_drop = (xp.where(s.top > s.score, s.log_mass, 0.0) if s.logits else 0.0 for s in (before, opposite))
    drop = xp.maximum(drop, _LEAST_DROP) if before.logits else drop
    given = SimpleNamespace(
        **partials, drop=drop, scale=xp.decay(drop) if before.logits else 1.0, opposite_drop=opposite_drop
    )
    return {name: restate(xp, given) for name in partials if (restate := REDUCTIONS[name].restate)}
