"""Binary costs that differ from row to row.

The pass runs with costs of 0, and the real ones are added from the terms that it writes out.
"""

from collections.abc import Iterable, Mapping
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


def _term(xp: Any, name: str, costs: list[Any], columns: Mapping[str, Array], problem: Problem) -> Array:
    """`costs` are in the order of ``cost[true, predicted]``."""
    is_second = columns["mark"] == 2
    if _READ[name] == "score":
        sign, cut = cheapest_cut(xp, xp.asarray(costs[1] - costs[0]), xp.asarray(costs[2] - costs[3]), problem.kind)
        says_second = sign * columns["score"] >= cut
    elif name == "classifcost":
        says_second = columns["predicted"] == 1
    else:
        says_second = is_second == (name == "cost_if_right")
    if name == "cheapest":
        return says_second.astype(np.int32)
    of_first, of_second = xp.where(says_second, costs[1], costs[0]), xp.where(says_second, costs[3], costs[2])
    return xp.where(columns["mark"] != 0, xp.where(is_second, of_second, of_first), 0.0)


@np.errstate(all="ignore")  # an ignored row may have any cost
def add(totals: Totals, problem: Problem, batch: Batch, columns: Mapping[str, Array]) -> dict[str, Array]:
    """Tally the terms that depend on the cost. Returns those that are summed, or are among `columns`."""
    backend, layout, xp = totals.backend, totals.layout, totals.backend.native
    if not (names := [name for name in _READ if name in (*layout.job.sums, *columns)]):
        return {}
    costs = [own if isinstance(own, float) else backend.as_native(own.reshape(-1)) for own in batch.costs or ()]
    own = {name: backend.float64(a) if name in ("score", "mass") else a for name, a in columns.items()}
    found = {name: _term(xp, name, costs if problem.positive else costs[::-1], own, problem) for name in names}
    cells = (own["mark"] == 2).astype(np.int64)
    if problem.multilabel:
        cells += 2 * (xp.arange(cells.size) % layout.n_labels)
    if batch.groups is not None:
        cells += 2 * layout.n_labels * own["group"].astype(np.int64)
    size = 2 * layout.n_labels * layout.n_groups
    for name in [name for name in names if name in layout.job.sums]:
        sums = backend.bincount(cells, found[name] * own["mass"] if "mass" in own else found[name], size)
        totals.add([(layout.at("classes") + size * layout.columns.index(name), size, None, backend.put(sums))])
    return found
