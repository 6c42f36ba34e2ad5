"""What the scan can find in a multiclass row, beside its top score, that score's class, and the true class's rank.

Each reduction is declared here once. NumPy, the CPU's loops and the CUDA kernels all run these declarations, and a
term reads the result as an attribute of its rows.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple

from .._backend import Array

_LEAST_DROP = -800.0  # its exponential is 0, and unlike -inf it may multiply a 0


class Reduction(NamedTuple):
    start: float
    step: Callable[[Any, Any], Array]
    """What one score adds, from ``xp`` and the fields that `steps` lists. A masked class must change nothing."""
    merge: Literal["sum", "max", "min"]
    """How two partial results combine."""
    restate: Callable[[Any], Array] | None = None
    """For logits, where it depends on the top score: the partial result once a higher one has been met.

    It is given the partial results by name, the `drop` of each gap, and the `scale` of each mass, exp(drop).
    """


def _mass_log_mass(xp: Any, s: Any) -> Array:
    return xp.where(s.mass > 0, s.mass * (s.gap if s.logits else xp.log(s.mass)), 0.0)


REDUCTIONS = {
    "total": Reduction(0, lambda xp, s: s.mass, "sum", lambda r: r.total * r.scale),
    "squares": Reduction(0, lambda xp, s: s.mass * s.mass, "sum", lambda r: r.squares * r.scale * r.scale),
    "mass_log_mass": Reduction(0, _mass_log_mass, "sum", lambda r: (r.mass_log_mass + r.total * r.drop) * r.scale),
    "lowest": Reduction(math.inf, lambda xp, s: s.score, "min"),
    "other": Reduction(-math.inf, lambda xp, s: xp.where(s.column == s.label, -math.inf, s.score), "max"),
}


def steps(
    xp: Any, names: Iterable[str], logits: bool, score: Array, column: Array, label: Array, top: Array
) -> dict[str, Array]:
    """What some scores add to each of these reductions.

    A step reads the `score`, its `column`, the row's `label`, whether these are `logits`, and the score's `mass`: its
    probability, up to a factor for the row. For logits that is exp(`gap`), where `gap` is the score minus the top one.
    """
    each = SimpleNamespace(logits=logits, score=score, column=column, label=label, mass=score)
    if logits and "total" in names:
        each.gap = score - top
        each.mass = getattr(xp, "decay", xp.exp)(each.gap)
    return {name: REDUCTIONS[name].step(xp, each) for name in names}


def restated(xp: Any, partials: Mapping[str, Array], before: Array, top: Array) -> dict[str, Array]:
    """The partial results of logits that change as the top score rises from `before` to `top`."""
    drop = xp.where(top > before, xp.maximum(before - top, _LEAST_DROP), 0.0)
    given = SimpleNamespace(**partials, drop=drop, scale=xp.decay(drop))
    return {name: restate(given) for name in partials if (restate := REDUCTIONS[name].restate)}
