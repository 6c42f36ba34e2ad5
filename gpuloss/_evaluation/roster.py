"""The groups that a state knows, and the place of each in its totals."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._backend import Array, to_numpy
from .._inputs import Batch, brief, in_order
from .._inputs.groupings import joined_order
from .._scan.clusters import GROUP_OF, numbered
from .ranking import Rankings, group_rows


def column_name(title: Any) -> str:
    """That of the column which has each row's place in one of several groupings."""
    return f"{GROUP_OF}{title!r}"


@dataclass(slots=True)
class Roster:
    """A group's key is its name; or, where there are several groupings, its grouping's title and its name."""

    places: dict[Any, int] = field(default_factory=dict)
    orders: dict[Any, list[Any] | None] = field(default_factory=dict)
    """For each grouping, the order of its groups if it has one. The title of a plain ``by=`` is None."""

    @property
    def several(self) -> bool:
        return len(self.orders) > 1

    def keys(self, title: Any, names: Iterable[Any]) -> Iterable[Any]:
        return [(title, name) for name in names] if self.several else names

    def places_of(self, keys: Iterable[Any]) -> Array:
        """A new group gets the next place."""
        return np.array([self.places.setdefault(key, len(self.places)) for key in keys], np.int32)

    def follow(self, orders: Mapping[Any, list[Any] | None]) -> None:
        """Take in the orders of another batch or stream."""
        self.orders = self.orders | {title: joined_order(self.orders.get(title), own) for title, own in orders.items()}

    def enrol(self, batch: Batch) -> None:
        """Give places to a batch's groups. With one grouping, ``batch.groups`` then holds them."""
        if not batch.groupings:
            return
        is_first = not self.places
        if (orders := {title: grouping.order for title, grouping in batch.groupings.items()}) != self.orders:
            self.follow(orders)
        for title, grouping in batch.groupings.items():
            if self.several:
                self.places_of(self.keys(title, grouping.names))
            elif is_first:
                self.places = dict(zip(grouping.names, range(len(grouping.names)), strict=True))
            elif not grouping.is_declared:
                places = self.places_of(grouping.names)
                batch.groups = (batch.backend.put(places) if batch.resident else places)[grouping.codes]

    def extent(self) -> tuple[int, dict[Any, list[Any] | None]]:
        """What `cut_to` needs in order to forget a batch that is refused."""
        return len(self.places), self.orders

    def cut_to(self, extent: tuple[int, dict[Any, list[Any] | None]]) -> None:
        count, self.orders = extent
        while len(self.places) > count:
            self.places.popitem()

    def require_groupings_of(self, batch: Batch) -> None:
        if bool(batch.groupings) != bool(self.orders):
            raise ValueError("by= must be given for every batch, or for none")
        if batch.groupings.keys() != self.orders.keys():
            now, before = ("no names" if None in own else brief(list(own)) for own in (batch.groupings, self.orders))
            raise ValueError(f"the groupings in by have {now}, but earlier {before}; give every batch the same ones")

    def members(self) -> dict[Any, list[int]]:
        """The places of the groups in each of several groupings."""
        found: dict[Any, list[int]] = {title: [] for title in self.orders}
        for (title, _), place in self.places.items():
            found[title].append(place)
        return found

    def in_order(self) -> list[Any]:
        """The keys as they are reported: grouping after grouping, each in its own order or else sorted."""
        keys: list[Any] = []
        for title, order in self.orders.items():
            names = [name for own, name in self.places if own == title] if self.several else list(self.places)
            if order is None:
                names = in_order(names)
            else:
                rank = {name: i for i, name in enumerate(order)}
                names.sort(key=lambda name: rank.get(name, len(rank)))
            keys += self.keys(title, names)
        return keys


def each_grouping(roster: Roster, rankings: Rankings) -> Iterator[tuple[list[int], Rankings]]:
    """The places of each grouping's groups, and the rows with their group's number among those."""
    if not roster.several:
        yield list(range(len(roster.places))), rankings
        return
    backend = rankings.backend
    columns = {name: column for name, column in rankings.columns.items() if not name.startswith(GROUP_OF)}
    for title, places in roster.members().items():
        numbers = np.zeros(len(roster.places), np.int32)
        numbers[places] = np.arange(len(places))
        own = columns | {"group": backend.look_up(numbers, rankings.columns[column_name(title)])}
        yield places, Rankings(rankings.problem, backend, rankings.origin, own, rankings.batch)


def _rows_of_group(rankings: Rankings, group: int, cells: Array) -> Rankings:
    """The rows of one group, whose `cells` are given, as if there were no others."""
    problem, backend, labels = rankings.problem, rankings.backend, rankings.problem.n_labels
    rows = numbered(backend, cells // labels)[1] if labels > 1 else cells
    columns = {name: a for name, a in rankings.columns.items() if name != "matrix"}
    columns = {name: a.reshape(-1, labels).take(rows, axis=0).reshape(-1) for name, a in columns.items()}
    columns["mark"] *= columns.pop("group") == group
    if "truth" in columns and not problem.multilabel:
        scores = rankings.matrix.scores
        places = to_numpy(rows) if isinstance(scores, np.ndarray) else rows
        columns["matrix"] = backend.as_native(scores[np.unravel_index(places, scores.shape[:-1])])
    return Rankings(problem, backend, rankings.origin, columns, None)


def each_group(roster: Roster, rankings: Rankings) -> Iterator[tuple[int, Rankings]]:
    """The place and the rows of each group that has any."""
    for places, rows in each_grouping(roster, rankings) if roster.orders else ():
        for i, cells in enumerate(group_rows(rows.backend.native, rows.columns["group"], len(places))):
            if cells.size:
                yield places[i], _rows_of_group(rows, i, cells)
