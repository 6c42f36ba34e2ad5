"""Many bootstrap replicates from one sorted order."""

import math
from collections.abc import Sequence

import numpy as np

from .._backend import Array, Backend
from .devices import primitives
from .draws import Draws
from .formulas import Areas, areas_of, skew_of
from .geometry import curve_values
from .numpy import replicated
from .scored import Curves, Scored
from .steps import SUMS_OF_PAIRS, Steps

STEPS_FROM = 1 << 14
"""The rows from which coarse draws cut a ranking into steps."""


def resampled_ranking(
    backend: Backend,
    scored: Scored,
    units: Array,
    names: Sequence[str],
    draws: Draws,
    prior: Array | None,
    n_problems: int = 1,
) -> Array:
    """One binary problem's fields of `Areas` or values of a curve, by (name, replicate) on the host.

    After the replicates comes the value that they vary about, if the ranking was cut into steps; or else NaN.
    `units` numbers each row's cluster, or the row. `n_problems` is how many such problems the caller has, which
    decides whether the loops are worth loading.
    """
    order = primitives(backend, scored.score.size).ordered(backend, scored)
    if not order.rows.size:
        return np.full((len(names), draws.replicates + 1), math.nan)
    units, own = units[order.rows], primitives(backend, order.rows.size * draws.replicates * n_problems)

    def of_all_rows(part: Draws) -> dict[str, Array]:
        found, words = {}, draws.words(draws.blocks_of(units))
        if set(names) & set(Areas._fields):
            skew = np.ones(part.replicates)
            if prior is not None and "average_precision" in names:
                skew = skew_of(prior, *own.resampled_areas(backend, order, part, words, None)[:2])
            sums = own.resampled_areas(backend, order, part, words, skew if "average_precision" in names else None)
            found = areas_of(sums, skew_of(prior, *sums[:2]))._asdict()
        if others := [name for name in names if name not in found]:
            curves = (Curves.stacked(backend, counts) for counts in replicated(backend.native, order, part, words))
            found |= zip(others, np.hstack([curve_values(some, others, prior) for some in curves]), strict=True)
        return found

    needs_every_row = not draws.is_coarse or (draws.is_paired and set(names) - {*SUMS_OF_PAIRS, *Areas._fields})
    if needs_every_row or order.rows.size < STEPS_FROM:
        parts = [*map(of_all_rows, draws.rounds()), dict.fromkeys(names, math.nan)]
    else:
        steps = Steps(backend, order, units, names, draws, prior)
        parts = [*map(steps.replicates, draws.rounds()), steps.values(steps.sums)]
    return np.array([np.hstack([part[name] for part in parts]) for name in names])
