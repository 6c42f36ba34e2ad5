"""Percentiles of the rows' KL divergences, from the one number that is kept of each row."""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np

from .._backend import HOST, Array, to_numpy
from .._inputs import Problem
from .._metrics.weighted import class_factors
from .._scan.clusters import numbered
from .._statistics.intervals import Bounds, clustered_trials, wilson
from .ranking import Extras, Rankings, group_rows


def share_of(name: str) -> float | None:
    """The share of rows that lies below a metric such as "kl_p99"; None for any other name."""
    if name == "kl_max":
        return 1.0
    match = re.fullmatch(r"kl_p([0-9]+(\.[0-9]+)?)", name)
    return float(match[1]) / 100 if match and float(match[1]) <= 100 else None


class Distribution:
    """The divergences of the rows that have weight, in rising order, on the host."""

    def __init__(self, problem: Problem, columns: Mapping[str, Array], rows: Array = slice(None)) -> None:
        own = {name: to_numpy(columns[name][rows]) for name in ("kl", "mark", "mass", "cluster") if name in columns}
        weights = np.where(own["mark"] != 0, own.get("mass", 1.0), 0.0).astype(np.float64)
        if problem.prior is not None:
            lanes = np.arange(columns["mark"].size)[rows] if isinstance(rows, slice) else to_numpy(rows)
            cells = lanes % problem.n_labels * problem.n_classes + np.maximum(own["mark"], 1) - 1
            support = np.bincount(cells, weights, problem.n_labels * problem.n_classes).reshape(problem.n_labels, -1)
            with np.errstate(all="ignore"):
                weights *= class_factors(np, support, problem.prior).reshape(-1)[cells]
        counted = np.flatnonzero(weights > 0)
        order = counted[np.argsort(own["kl"][counted])]
        self.values = own["kl"][order]
        if ("mass" in own or problem.prior is not None) and (self.values[1:] == self.values[:-1]).any():
            order = order[np.lexsort((weights[order], self.values))]  # so that the order of the rows does not matter
        self.weights = weights[order]
        units = own["cluster"][order] if "cluster" in own else None
        self._units = order // problem.n_labels if units is None and problem.multilabel else units

    def at(self, share: float) -> float:
        """Each row stands at the middle of its weight, so equal weights interpolate as NumPy's default does."""
        if self.values.size < 2:
            return float(self.values[0]) if self.values.size else math.nan
        middles = np.cumsum(self.weights) - self.weights / 2
        wanted = middles[0] + share * (middles[-1] - middles[0])
        place = float(np.interp(wanted, middles, np.arange(middles.size))) if share < 1 else middles.size - 1
        low, high = self.values[math.floor(place)], self.values[math.ceil(place)]
        return float(low if low == high else low + (high - low) * (place % 1))

    def bounds(self, share: float, level: float) -> Bounds:
        """Woodruff's interval: that of the share of rows below the percentile, carried back to their values."""
        if self._units is None:
            trials = 1 / np.square(self.weights / self.weights.sum()).sum()
        else:
            below, clusters = self.values <= self.at(share), numbered(HOST, self._units)[0]
            if math.isnan(trials := clustered_trials(self.weights, below, clusters, level)):
                return math.nan, math.nan
        low, high = (self.at(float(end)) for end in wilson(share, trials, level))
        beyond = (1 - level) / 2  # the chance that even the extreme row falls short of the percentile
        return 0.0 if (1 - share) ** trials > beyond else low, math.inf if share**trials > beyond else high


def fill(extras: Sequence[Extras], names: Sequence[str], rankings: Rankings) -> None:
    """Give these percentiles to the whole report, or to each of several groups."""
    columns, xp = rankings.columns, rankings.backend.native
    parts = group_rows(xp, columns["group"], len(extras)) if len(extras) > 1 else [slice(None)]
    shares = {name: share_of(name) or 0.0 for name in names}
    for own, rows in zip(extras, parts, strict=True):
        distribution = Distribution(rankings.problem, columns, rows)
        own.values |= {name: distribution.at(share) for name, share in shares.items()}
