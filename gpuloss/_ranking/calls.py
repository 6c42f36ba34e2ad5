"""The calls that the package offers for one binary problem."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from .._backend import HOST, Array, Backend, to_numpy
from . import areas
from .draws import Draws
from .ranked import Points, Ranked, Scored, definition, ranked_counts
from .resample import Ordered


def ranked_points(backend: Backend, scored: Scored) -> tuple[Backend, Points]:
    ranked = ranked_counts(backend, scored, True)
    return ranked.backend, next(ranked.chunks)


def binary_areas(backend: Backend, scored: Scored, prior: Array | None, precision: bool) -> tuple[float, float]:
    return areas.binary_areas(ranked_counts(backend, scored), prior, precision)


def curve_areas(backend: Backend, points: Points, prior: Array | None) -> tuple[float, float]:
    positives, negatives = backend.get(points.counts[:, -1]).tolist()
    return areas.binary_areas(Ranked(backend, negatives, positives, iter([points])), prior)


def plain_areas(score: Array, positive: Array, precision: bool) -> tuple[float, float]:
    return areas.binary_areas(definition(HOST, score, positive, None, False), None, precision)


def resampled_ranking(
    backend: Backend, scored: Scored, units: Array, names: Sequence[str], draws: Draws, prior: Array | None
) -> dict[str, Array]:
    order = Ordered.of(backend, scored)
    if not order.rows.size:
        return dict.fromkeys(names, np.full(draws.replicates, math.nan))
    words, skew = draws.words(units[order.rows]), partial(areas.skew_of, prior)
    curves = [name for name in names if name not in areas.Areas._fields]
    if not curves and (backend.has_kernels or backend.uses_loops(words.size * draws.replicates)):
        positives, negatives, wrong, gained = order.area_sums(
            draws, words, skew if "average_precision" in names else None
        )
        return areas.shares(wrong, gained, positives, negatives + 0 * skew(positives, negatives))._asdict()
    rows = []
    for counts in map(to_numpy, order.points(draws, words)):
        positives, negatives = counts[..., -1]
        factors = np.ones(len(positives)) * skew(positives, negatives)
        wrong, gained = areas.area_sums(np, factors[:, None], counts)
        found = areas.shares(wrong, gained, positives, negatives + 0 * factors)
        rows.append([*found[:2], *[areas.of_curves(name, counts, factors, found.roc_auc) for name in curves]])
    return dict(zip([*areas.Areas._fields[:2], *curves], np.concatenate(rows, axis=1), strict=True))
