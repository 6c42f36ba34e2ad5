"""The multilabel metrics that judge a row as a whole.

Each one's table has a name that begins with "subsets" if it reads decisions, or "top" and a number if ranks.
"""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from .._backend import Array, threads
from .._inputs import Batch
from .job import Job
from .totals import Totals


class RowRate(str):
    """The name of a table that sums ``rate(xp, tp, fn, fp, tn)`` of each row."""

    rate: Callable[..., Array]
    top: int | None
    """If given, so many labels of the highest scores are each row's prediction."""


def terms_for(job: Job, batch: Batch) -> list[str]:
    """What `judged` and the tally need of each cell."""
    names = ["classiferror"] if any([name.startswith("subsets") for name in job.whole_rows]) else []
    if job.whole_rows != ("subsets",):
        names += ["mark", "score"] if job.ranks_labels else ["mark"]
    if batch.weights is not None or batch.ignore:
        names.append("mass")
    if batch.groups is not None:
        names.append("group")
    return names


def largest(xp: Any, cells: Array) -> Array:
    """Of each row. NumPy reduces short rows slowly."""
    return reduce(xp.maximum, cells.T) if xp is np and cells.shape[1] <= 32 else xp.max(cells, axis=1)


def _among_top(xp: Any, score: Array, counted: Array, k: int) -> Array:
    """Each row's k cells of the highest scores. Among equal ones, the lowest index comes first."""
    score = xp.where(counted, score, -np.inf)
    least = xp.sort(score, axis=1)[:, -k, None]
    above, tied = score > least, counted & (score == least)
    return above | (tied & (xp.cumsum(tied, axis=1) <= k - xp.sum(above, axis=1, keepdims=True)))


def _rate(xp: Any, table: RowRate, cells: Mapping[str, Array]) -> Array:
    true, false = cells["mark"] == 2, cells["mark"] == 1
    if table.top:
        predicted = _among_top(xp, cells["score"], true | false, table.top)
    else:
        predicted = true != (cells["classiferror"] != 0)
    outcomes = (true & predicted, true & ~predicted, false & predicted, false & ~predicted)
    return table.rate(xp, *[xp.sum(own, axis=1, dtype=np.float64) for own in outcomes])


def judged(xp: Any, name: str, cells: Mapping[str, Array]) -> Array:
    """Whether each row is right, or its rate, from terms with the axes (row, label)."""
    if isinstance(name, RowRate):
        return _rate(xp, name, cells)
    if name == "subsets":
        errors = cells["classiferror"]
        return (errors @ np.ones(errors.shape[1]) if xp is np else xp.max(errors, axis=1)) == 0
    score, true, false = cells["score"], cells["mark"] == 2, cells["mark"] == 1
    best = largest(xp, xp.where(true, score, -np.inf))[:, None]
    first = xp.argmax(true & (score == best), axis=1)[:, None]
    ahead = false & ((score > best) | ((score == best) & (xp.arange(score.shape[1]) < first)))
    return xp.any(true, axis=1) & (xp.sum(ahead, axis=1) < int(name.removeprefix("top")))


def add(totals: Totals, terms_of: Callable[[slice], dict[str, Array]], length: int, size: int) -> None:
    """Tally a batch of `size` cells. `terms_of` gives the terms of a slice of its first axis, which has this length."""
    backend, layout, xp = totals.backend, totals.layout, totals.backend.native
    step = max(1, backend.sizes.whole_row_cells * length // max(size, 1))

    def sums(start: int) -> list[Array]:
        cells = {name: a.reshape(-1, layout.n_labels) for name, a in terms_of(slice(start, start + step)).items()}
        if "score" in cells:
            cells["score"] = backend.float64(cells["score"])  # so that subnormal scores stay distinct
        hits = [judged(xp, name, cells) for name in layout.job.whole_rows]
        weight = backend.float64(largest(xp, cells["mass"])) if "mass" in cells else xp.ones(len(hits[0]))
        if "group" in cells:
            group = largest(xp, cells["group"])
            return [
                backend.bincount(group, values, layout.n_groups) for hit in hits for values in (weight * hit, weight)
            ]
        return [xp.sum(values, keepdims=True) for hit in hits for values in (weight * hit, weight)]

    at = layout.at(layout.job.whole_rows[0])  # their tables are neighbours
    for parts in threads.imap(sums, range(0, length, step), parallel=xp is np):
        totals.data[at : at + len(parts) * layout.n_groups] += backend.put(xp.concat(parts))
