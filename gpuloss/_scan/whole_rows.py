"""The multilabel metrics that judge a row as a whole.

Each one's table has a name that begins with "subsets" if it reads decisions, or "top" and a number if ranks.
"""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from .._backend import Array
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


def _count(xp: Any, cells: Array) -> Array:
    """The sum of each row of zeros and ones, in float64. NumPy multiplies much faster than it sums short rows."""
    if xp is not np:
        return xp.sum(cells, axis=1, dtype=np.float64)
    cells = cells.astype(np.float32) if cells.dtype == bool else cells
    return (cells @ np.ones(cells.shape[1], cells.dtype)).astype(np.float64, copy=False)


def _among_top(xp: Any, cells: Mapping[str, Array], k: int) -> Array:
    """Each row's k cells of the highest scores. Among equal ones, the lowest index comes first."""
    counted = cells["mark"] != 0
    score = xp.where(counted, cells["score"], -np.inf)
    least = xp.sort(score, axis=1)[:, -k, None]
    top = counted & (score >= least)
    if xp is np and _count(xp, top).max(initial=0) <= k:  # no tie is split; on a GPU, asking would wait
        return top
    above, tied = score > least, top & (score == least)
    return above | (tied & (xp.cumsum(tied, axis=1) <= k - _count(xp, above)[:, None]))


def judged(xp: Any, name: str, cells: Mapping[str, Array]) -> Array:
    """Whether each row is right, or its rate, from terms with the axes (row, label)."""
    if name == "subsets":
        return _count(xp, cells["classiferror"]) == 0
    true, false = cells["mark"] == 2, cells["mark"] == 1
    if not isinstance(name, RowRate):
        return _count(xp, true & _among_top(xp, cells, int(name.removeprefix("top")))) > 0
    predicted = _among_top(xp, cells, name.top) if name.top else true != (cells["classiferror"] != 0)
    outcomes = (true & predicted, true & ~predicted, false & predicted, false & ~predicted)
    return name.rate(xp, *[_count(xp, own) for own in outcomes])


def sums(totals: Totals, terms: Mapping[str, Array]) -> Array:
    """What some rows add to the tables of `whole_rows`, from the flat terms of their cells."""
    backend, layout, xp = totals.backend, totals.layout, totals.backend.native
    cells = {name: a.reshape(-1, layout.n_labels) for name, a in terms.items()}
    if "score" in cells and xp is not np:
        cells["score"] = backend.float64(cells["score"])  # CuPy would take subnormal scores for 0
    hits = [judged(xp, name, cells) for name in layout.job.whole_rows]
    if "mass" not in cells and "group" not in cells and xp is np:
        return np.array([total for hit in hits for total in (hit.sum(), hit.size)], np.float64)
    weight = backend.float64(largest(xp, cells["mass"])) if "mass" in cells else xp.ones(len(hits[0]))
    each = [values for hit in hits for values in (weight * hit, weight)]
    if "group" not in cells:
        return xp.concat([values.sum(keepdims=True) for values in each])
    group = largest(xp, cells["group"])
    return xp.concat([backend.bincount(group, values, layout.n_groups) for values in each])


def add(totals: Totals, found: Array) -> None:
    """Tally some rows' `sums`."""
    at = totals.layout.at(totals.layout.job.whole_rows[0])  # their tables are neighbours
    totals.data[at : at + found.size] += totals.backend.put(found)
