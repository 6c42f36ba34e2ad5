"""Many bootstrap replicates from per-row values, or from one sorted order."""

import math
from collections.abc import Sequence

import numpy as np

from .._backend import HOST, Array, Backend, to_numpy
from .devices import primitives
from .draws import Draws
from .formulas import Areas, areas_of, skew_of
from .geometry import break_even, convex_hull, equal_error_rate, lower_envelope, risk_area
from .numpy import replicated
from .scored import Scored


def resampled_sums(backend: Backend, draws: Draws, words: Array, keys: Array, values: Array, size: int) -> Array:
    """The sums by key of native (entry, row) arrays, as (key, replicate)."""
    own = primitives(backend, keys.size * draws.replicates)
    parts = [own.resampled_sums(backend, part, words, keys, values, size) for part in draws.rounds()]
    return backend.put(parts[0] if len(parts) == 1 else backend.native.concat(parts, axis=1))


def _of_curve(name: str, tp: Array, fp: Array, prior: Array | None) -> float:
    """A metric that takes the whole of a host curve."""
    if name == "aurc":
        return risk_area(HOST, tp, fp)
    skew = skew_of(prior, tp[-1], fp[-1])
    if not (tp[-1] and fp[-1]) or math.isnan(skew):
        return math.nan
    if name == "equal_error_rate":
        return equal_error_rate(HOST, tp, fp)
    return break_even(HOST, tp, skew * fp) if name == "break_even" else lower_envelope(*convex_hull(HOST, tp, fp))[2]


def resampled_ranking(
    backend: Backend,
    scored: Scored,
    units: Array,
    names: Sequence[str],
    draws: Draws,
    prior: Array | None,
    n_problems: int = 1,
) -> dict[str, Array]:
    """One binary problem's named metrics by replicate, on the host. `units` numbers each row's cluster, or the row.

    `n_problems` is how many such problems the caller has, which decides whether the loops are worth loading.
    """
    order = primitives(backend, scored.score.size).ordered(backend, scored.moderated())
    if not order.rows.size:
        return dict.fromkeys(names, np.full(draws.replicates, math.nan))
    words, own = draws.words(units[order.rows]), primitives(backend, order.rows.size * draws.replicates * n_problems)

    def areas(part: Draws) -> Areas:
        skew = np.ones(part.replicates)
        if prior is not None and "average_precision" in names:
            skew = skew_of(prior, *own.resampled_areas(backend, order, part, words, None)[:2])
        sums = own.resampled_areas(backend, order, part, words, skew if "average_precision" in names else None)
        return areas_of(sums, skew_of(prior, *sums[:2]))

    found = {}
    if set(names) & set(Areas._fields):
        found = Areas(*np.concatenate(list(map(areas, draws.rounds())), axis=1))._asdict()
    if curves := [name for name in names if name not in found]:
        values = []
        for part in draws.rounds():
            for counts in map(to_numpy, replicated(backend.native, order, part, words)):
                values += [[_of_curve(name, tp, fp, prior) for name in curves] for tp, fp in zip(*counts, strict=True)]
        found |= zip(curves, np.transpose(values), strict=True)
    return found
