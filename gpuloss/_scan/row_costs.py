"""Binary costs that differ from row to row.

The pass runs with costs of 0, and the real ones are added from the terms that it writes out.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np

from .._backend import Array
from .._inputs import Batch, Problem
from .job import cheapest_cut
from .totals import Totals

_READ = {
    "classifcost": "predicted",
    "mincost": "score",
    "cheapest": "score",
    "cost_if_right": "mark",
    "cost_if_wrong": "mark",
}
"""The terms that depend on the cost, and what each reads beside the label."""


def terms_for(names: Iterable[str], batch: Batch) -> list[str]:
    """What `add` needs of each row, to find those of these terms that depend on the cost."""
    read = [_READ[name] for name in names if name in _READ]
    if read and batch.weights is not None:
        read.append("mass")
    if read and batch.groups is not None:
        read.append("group")
    return [*read, "mark"] if read else []


@cache
def _formula(name: str, kind: str | None) -> Callable[..., list[Array]]:
    """A term from the mark, what else it reads, and the costs in the order of ``cost[true, predicted]``."""

    def term(xp: Any, mark: Array, read: Array, tn: Any, fp: Any, fn: Any, tp: Any) -> list[Array]:
        if _READ[name] == "score":
            sign, cut, always = cheapest_cut(xp, fp - tn, fn - tp, kind)
            says_second = always | (sign * read > cut)
        elif name == "classifcost":
            says_second = read == 1
        else:
            says_second = mark == (2 if name == "cost_if_right" else 1)
        if name == "cheapest":
            return [xp.astype(says_second, xp.float64)]
        of_first, of_second = xp.where(says_second, fp, tn), xp.where(says_second, tp, fn)
        return [xp.where(mark == 2, of_second, xp.where(mark == 1, of_first, 0.0))]

    return term


def add(totals: Totals, problem: Problem, batch: Batch, columns: Mapping[str, Array]) -> dict[str, Array]:
    """Tally the terms that depend on the cost. Returns those that are summed, or are among `columns`."""
    backend, layout, xp = totals.backend, totals.layout, totals.backend.native
    if not (names := [name for name in _READ if name in (*layout.job.sums, *columns)]):
        return {}
    costs = [own if isinstance(own, float) else backend.as_native(own.reshape(-1)) for own in batch.costs or ()]
    if not problem.positive:
        costs.reverse()
    found = {
        name: backend.mapped(_formula(name, problem.kind), columns["mark"], columns[_READ[name]], *costs)
        for name in names
    }
    if "cheapest" in found:
        found["cheapest"] = found["cheapest"].astype(np.int32)
    cells = (columns["mark"] == 2).astype(np.int32)
    if problem.multilabel:
        cells += 2 * (xp.tile(xp.arange(layout.n_labels, dtype=np.int32), cells.size // layout.n_labels))
    if batch.groups is not None:
        cells += 2 * layout.n_labels * columns["group"]
    size = 2 * layout.n_labels * layout.n_groups
    for name in [name for name in names if name in layout.job.sums]:
        weighted = found[name] * backend.float64(columns["mass"]) if "mass" in columns else found[name]
        sums = backend.put(backend.bincount(cells, weighted, size))
        totals.add([(layout.at("classes") + size * layout.columns.index(name), size, None, sums)])
    return found
