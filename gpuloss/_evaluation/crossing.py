"""Add a batch that has several groupings to totals in which every group of each has a place of its own.

The scan knows one grouping. It is given the combinations of several as its groups, and each grouping's totals are
sums over those. Groupings whose combinations would take too much memory get passes of their own.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._backend import Array
from .._inputs import Batch, Grouping
from .._ranking import add_to_grid
from .._scan import Rules, Totals, lay_out, scan
from .._scan.totals import HEADER, Layout
from .roster import Roster, column_name

CELLS_FOR_ANY_BATCH = 1 << 16
MOST_CELLS = 1 << 22
"""The totals of combinations may have a cell for every four scores, within these limits."""


def _crossings(batch: Batch, layout: Layout) -> Iterator[dict[Any, Grouping]]:
    """The groupings, in sets that each take one pass."""
    cells = min(max(CELLS_FOR_ANY_BATCH, batch.scores.size // 4), MOST_CELLS)
    most = cells * layout.n_groups / layout.size
    together: dict[Any, Grouping] = {}
    for title, grouping in sorted(batch.groupings.items(), key=lambda item: len(item[1].names)):
        if together and math.prod([len(own.names) for own in (*together.values(), grouping)]) > most:
            yield together
            together = {}
        together[title] = grouping
    yield together


def _combined(batch: Batch, groupings: Sequence[Grouping]) -> Array:
    """Each row's combination, with the last grouping fastest. The scan refuses the -1 of an undeclared group."""
    xp = batch.xp
    codes = xp.zeros(batch.labels.shape, dtype=xp.int32)
    for grouping in groupings:
        codes *= len(grouping.names)
        codes += xp.astype(grouping.codes, xp.int32, copy=False)
    for grouping in groupings:
        if grouping.is_declared:
            own = xp.astype(grouping.codes, xp.int64, copy=False)
            codes = xp.where((own >= 0) & (own < len(grouping.names)), codes, -1)
    return codes


def _entries(crossed: Totals, sizes: list[int], places: list[Array], layout: Layout) -> Iterator[tuple[Any, ...]]:
    """Each grouping's totals, as `Totals.add` takes them."""
    xp, put = crossed.backend.xp, crossed.backend.put
    for name in layout.tables:
        if name == "classes" and not layout.job.groups_by_class:
            continue
        (before, after), at = layout.around_groups(name), crossed.layout.at(name)
        table = crossed.data[at : at + crossed.layout.cells(name)]
        for i, own in enumerate(places):
            shape = before, math.prod(sizes[:i]), sizes[i], math.prod(sizes[i + 1 :]), after
            sums = xp.sum(xp.reshape(table, shape), axis=(1, 3))
            keys = (np.arange(before)[:, None, None] * layout.n_groups + own[:, None]) * after + np.arange(after)
            yield layout.at(name), 0, put(keys.reshape(-1)), xp.reshape(sums, (-1,))


def scan_groupings(
    batch: Batch, rules: Rules, totals: Totals, names: Sequence[str], roster: Roster
) -> dict[str, Array]:
    """As `scan`, and it fills the grid. In place of the term "group" there is a column for each grouping."""
    layout, backend = totals.layout, totals.backend
    of_pairs = ["group", "pair"] if layout.sparse_pairs else []
    if layout.sparse_pairs and layout.weighted:
        of_pairs.append("mass")
    of_groups = ["group"] if "group" in names else []
    columns: dict[str, Array] = {}
    entries: list[tuple[Any, ...]] = []
    header, pairs = totals.data[:HEADER], []
    for number, together in enumerate(_crossings(batch, layout)):
        sizes = [len(grouping.names) for grouping in together.values()]
        shape = math.prod(sizes), layout.n_labels, layout.n_classes
        crossed = Totals(lay_out(layout.job, *shape, layout.weighted, layout.sparse_pairs), backend, totals.streaming)
        crossed.count(totals.cells, totals.batches)
        combined = replace(batch, groups=_combined(batch, list(together.values())))
        columns |= scan(combined, rules, crossed, [*(of_groups if number else names), *of_pairs])
        if "grid" in layout.tables:
            add_to_grid(crossed, rules.problem, columns, batch)
        header = backend.xp.maximum(header, crossed.data[:HEADER])

        own = [roster.places_of(roster.keys(title, grouping.names)) for title, grouping in together.items()]
        entries += _entries(crossed, sizes, own, layout)
        if not (number or layout.job.groups_by_class):  # all groups share this table, so it takes each row once
            at, size = crossed.layout.at("classes"), layout.cells("classes")
            entries.append((layout.at("classes"), size, None, crossed.data[at : at + size]))
        for i, title in enumerate(together if of_groups or of_pairs else ()):
            of_combination = own[i][np.unravel_index(np.arange(shape[0]), sizes)[i]]
            place = columns[column_name(title)] = backend.look_up(of_combination, columns["group"])
            if of_pairs:
                stride = layout.n_labels * layout.n_classes**2
                keys = place.astype(np.int64) * stride + columns["pair"] % stride
                pairs.append((keys * (columns["pair"] != 0), columns.get("mass")))

    totals.add(entries)  # only now, when no pass can refuse the batch any more
    for keys, weights in pairs:
        totals.add_pairs(keys, weights)
    totals.data[:HEADER] = header
    totals.count(batch.labels.size)
    wanted = [name for name in names if name != "group"]
    if of_groups:
        wanted += map(column_name, batch.groupings)
    return {name: columns[name] for name in wanted}
