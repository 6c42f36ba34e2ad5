"""Which row of one file is which row of another."""

import itertools
import re
import shlex
from argparse import Namespace
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from .._backend import Array
from .._inputs import brief, is_index
from .files import Source, find
from .layout import tidy
from .tables import Table

Key = list[list[str]]
"""What --key says: for each of the key's columns, its one or two names. It is empty for --key none."""

_NAMELESS = re.compile(r"Unnamed: [\d.]+|__index_level_\d+__")
_FILE_NAME = re.compile(r"(?i)(.*[_ .])?(file|filename|filepath|path|image|key)(_name)?")
_FOLDER_OR_ENDING = re.compile(r"^.*[/\\]|\.\w{1,5}$")
_PLAIN_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,17})")
_SCRAMBLE = np.int64(0x2545F4914F6CDD1D)
_BY_POSITION = "if both files list the same rows in the same order, pass --key none"


def _is_identifier(name: str) -> bool:
    return is_index(name) or bool(_FILE_NAME.fullmatch(name))


def _code(text: str) -> int:
    return int(text) if _PLAIN_INTEGER.fullmatch(text) else hash(("text", text))


def _codes(source: Source, name: str) -> Array:
    """An int64 for each cell: a whole number is itself in any format, and anything else is hashed."""
    numbers = source.whole_numbers(name)
    return np.fromiter(map(_code, map(tidy, source.texts(name))), np.int64) if numbers is None else numbers


def _first_repeat(codes: Array) -> int | None:
    """A row whose code an earlier row has."""
    order = np.argsort(codes, kind="stable")
    repeats = order[1:][codes[order[1:]] == codes[order[:-1]]]
    return int(repeats.min()) if repeats.size else None


class SpareColumns:
    """The columns or arrays of some shards that are neither labels nor scores, and so may identify the rows."""

    def __init__(self, sources: Sequence[Source], used: Sequence[str | None], rows: int) -> None:
        self._sources, self.rows, self.path = sources, rows, sources[0].path
        self.names = [
            name
            for name in sources[0].names
            if name and name not in used and all(find(source.names, name) for source in sources)
        ]
        self._codes: dict[str, list[Array]] = {}

    def _each(self, name: str) -> list[tuple[Source, str]]:
        return [(source, find(source.names, name) or name) for source in self._sources]

    def _shard_codes(self, name: str) -> list[Array]:
        if name not in self._codes:
            self._codes[name] = list(itertools.starmap(_codes, self._each(name)))
        return self._codes[name]

    def codes(self, names: Sequence[str]) -> Array:
        """One number for each row, which stands for its cells in these columns."""
        combined = np.zeros(self.rows, np.int64)
        for name in names:
            combined = combined * _SCRAMBLE + np.concatenate(self._shard_codes(name))
        return combined

    def has_one_value_a_row(self, name: str) -> bool:
        if isinstance(self._sources[0], Table):
            return not self._sources[0].is_list(name)
        return sum(source[own].size for source, own in self._each(name)) == self.rows  # type: ignore[index]

    def has_fractions(self, name: str) -> bool:
        return any(source.has_fractions(own) for source, own in self._each(name))

    def is_whole(self, name: str) -> bool:
        return all(source.whole_numbers(own) is not None for source, own in self._each(name))

    def counts_rows(self, name: str) -> bool:
        """Whether a column only numbers each shard's rows, from 0 or 1."""
        return all(codes[0] in (0, 1) and (np.diff(codes) == 1).all() for codes in self._shard_codes(name))

    def is_key_like(self, name: str) -> bool:
        """Whether a column is meant to identify rows, unlike a site or a fold, whose values recur."""
        return is_index(name) or 2 * len(np.unique(self.codes([name]))) > self.rows

    def cells(self, name: str) -> list[str]:
        return [cell for source, own in self._each(name) for cell in source.texts(own)]

    def describe(self, names: Sequence[str], row: int) -> str:
        return ", ".join(f"{name} {tidy(self.cells(name)[row])!r:.60}" for name in names)

    def identifiers(self, key: Key | None) -> list[str]:
        """The columns that --key names, or else those whose names say that they identify the rows."""
        if key is not None:
            return [self.require(spellings) for spellings in key]
        ids = [name for name in self.names if _is_identifier(name)]
        return [name for name in ids if not _NAMELESS.fullmatch(name) and self.has_one_value_a_row(name)]

    def keys_of(self, names: Sequence[str], rows: Iterable[int]) -> list[str]:
        columns = list(map(self.cells, names))
        return [" / ".join(tidy(cells[row]) for cells in columns) for row in rows]

    def require(self, spellings: Sequence[str]) -> str:
        """The column that --key names."""
        for spelling in spellings:
            if (name := find(self.names, spelling)) and self.has_one_value_a_row(name):
                return name
        raise ValueError(
            f"{self.path} has no {spellings[0]!r} for --key; beside labels and scores it has {brief(self.names)}"
        )

    def refuse_empty(self, names: Sequence[str]) -> None:
        empty = np.all([self.codes([name]) == _code("") for name in names], axis=0)
        if empty.any():
            raise ValueError(f"{self.path} has no {names[0]!r} at row {empty.argmax()}; give every row its key")


class Join:
    """Finds the rows of each shard among those of `target`. Each of these must be found exactly once."""

    def __init__(self, target: SpareColumns, arguments: Namespace, noun: str = "labels") -> None:
        """`noun` says what the target's rows are."""
        self.target, self._key, self._noun = target, arguments.key, noun
        self._groupings = {name.casefold() for name in [*arguments.by, arguments.clusters] if name}
        """Columns whose values may well recur."""
        self._found = np.zeros(target.rows, bool)
        self._count = 0
        self._sorted: dict[tuple[str, ...], tuple[Array, Array]] = {}
        self._unkeyed: Path | None = None
        self._indexes: dict[tuple[str, bool], list[Array]] = {}
        """Each shard's values in the indexes that only one side has, by name and whether that is the target."""
        self.names: list[str] = []
        """The target's columns that the rows were joined on. There are none if they were paired by position."""

    def places(self, shard: SpareColumns) -> Array | slice:
        """Where each row of the next shard is in the target."""
        in_order = slice(self._count, self._count + shard.rows)
        self._count += shard.rows
        if self._key is None:
            pairs = self._shared_key(shard, in_order) or self._unshared_key(shard, in_order)
            if not pairs:
                self._note_indexes(shard, in_order)
        else:
            pairs = {shard.require(names): self.target.require(names[::-1]) for names in self._key}
        if pairs:
            self.names = list(pairs.values())
        else:
            self._unkeyed = shard.path
        if self.names and self._unkeyed:
            raise ValueError(f"{self._unkeyed} has no {self.names[0]!r}, on which the other shards are joined")
        if pairs:
            return self._look_up(shard, list(pairs))
        if self._count > self.target.rows:
            raise self._miscounted(shard.path)
        return in_order

    def finish(self, last: Path) -> None:
        """Refuse rows of the target that no shard had."""
        if self.names and not self._found.all():
            raise ValueError(
                f"{self.target.path} has {self.target.describe(self.names, int(self._found.argmin()))}, which "
                f"{last} lacks ({np.count_nonzero(~self._found):,} such in all); both must list the same rows"
            )
        if self._count != self.target.rows:
            raise self._miscounted(last)
        self._refuse_reordered(last)

    def _miscounted(self, path: Path) -> ValueError:
        hint = "; if the classes are in rows, pass --class-axis 0" if path.suffix.lower() in (".npy", ".npz") else ""
        return ValueError(
            f"there are {self.target.rows:,} {self._noun}, but {self._count:,} rows of scores up to {path}{hint}"
        )

    def _agree(self, shard: SpareColumns, own: str, other: str, in_order: slice) -> bool:
        return np.array_equal(shard.codes([own]), self.target.codes([other])[in_order])

    def _occur(self, shard: SpareColumns, own: str, other: str) -> Array:
        """Which of the shard's values the target has."""
        return np.isin(shard.codes([own]), self.target.codes([other]))

    def _shared_key(self, shard: SpareColumns, in_order: slice) -> dict[str, str]:
        """The columns to join on among those that both have, as the shard's name and the target's."""
        target, shared = self.target, {}
        for own in shard.names:
            other = find(target.names, own)
            if other is None or _NAMELESS.fullmatch(own):
                continue
            if shard.has_one_value_a_row(own) and target.has_one_value_a_row(other):
                shared[own] = other
        whole = {own: other for own, other in shared.items() if not shard.has_fractions(own)}
        # Fractions are measurements, which may differ between two files, unless nothing else is shared.
        shared = whole or {own: other for own, other in shared.items() if self._occur(shard, own, other).all()}
        if self.names and sorted(self.names) == sorted(shared.values()):
            return shared
        key_like = {own: other for own, other in shared.items() if target.is_key_like(other)}
        if key_like and _first_repeat(target.codes(list(key_like.values()))) is None:
            return key_like
        only_describe = all(name.casefold() in self._groupings for name in key_like)
        if only_describe and all(self._agree(shard, own, other, in_order) for own, other in shared.items()):
            is_unique = shared and _first_repeat(target.codes(list(shared.values()))) is None
            return shared if is_unique else {}
        return shared

    def _unshared_key(self, shard: SpareColumns, in_order: slice) -> dict[str, str]:
        """Join on two indexes that have no name. Refuse other columns that look like one key under two names."""
        target = self.target
        if not (shard.names and target.names):
            return {}
        own_keys, other_keys = (
            [n for n in side.names if side.has_one_value_a_row(n) and not side.has_fractions(n) and side.is_key_like(n)]
            for side in (shard, target)
        )
        doubts: list[tuple[str, str]] = []
        for own, other in itertools.product(own_keys, other_keys):
            counters = shard.counts_rows(own) + target.counts_rows(other)
            occur = self._occur(shard, own, other)
            if not counters and occur.any() and _NAMELESS.fullmatch(own) and _NAMELESS.fullmatch(other):
                return {own: other}
            if self._agree(shard, own, other, in_order):
                if not counters:
                    return {}
            elif not counters and (occur.any() or (_is_identifier(own) and _is_identifier(other))):
                doubts.insert(0, (own, other))
            elif counters == 1 and occur.all():
                doubts.append((own, other))
            elif not (counters or shard.is_whole(own) or target.is_whole(other)):
                self._refuse_shuffled_files(shard, own, other, in_order)
        if not doubts:
            return {}
        own, other = doubts[0]
        key = shlex.quote(own if own == other else f"{own}={other}")
        raise ValueError(
            f"{own!r} in {shard.path} and {other!r} in {target.path} do not list the rows alike. "
            f"If they identify the rows, pass --key {key} to join on them; {_BY_POSITION}"
        )

    def _refuse_shuffled_files(self, shard: SpareColumns, own: str, other: str, in_order: slice) -> None:
        """Refuse two columns that name the same files in another order, but for their folders or endings."""
        ours, theirs = (
            [_FOLDER_OR_ENDING.sub("", cell) for cell in side.cells(name)]
            for side, name in ((shard, own), (self.target, other))
        )
        if ours != theirs[in_order] and set(ours) <= set(theirs):
            raise ValueError(
                f"{own!r} in {shard.path} and {other!r} in {self.target.path} name the same files in another order. "
                f"Spell them alike, and pass --key {shlex.quote(f'{own}={other}')}; {_BY_POSITION}"
            )

    def _note_indexes(self, shard: SpareColumns, in_order: slice) -> None:
        target = self.target
        ours, theirs = ([name for name in side.names if side.has_one_value_a_row(name)] for side in (shard, target))
        for name in filter(is_index, ours):
            if shard.is_whole(name) and not any(self._agree(shard, name, other, in_order) for other in theirs):
                self._indexes.setdefault((name, False), []).append(shard.codes([name]))
        for name in filter(_NAMELESS.fullmatch, theirs):
            if target.is_whole(name) and not any(self._agree(shard, own, name, in_order) for own in ours):
                self._indexes.setdefault((name, True), []).append(target.codes([name])[in_order])

    def _refuse_reordered(self, last: Path) -> None:
        """Refuse an index that counts the rows in another order, as after sorting, or from several ranks."""
        for (name, is_of_target), parts in self._indexes.items():
            codes, paths = np.concatenate(parts), (last, self.target.path)
            if (np.diff(codes) < 0).any() and (np.diff(np.sort(codes)) == 1).all():
                raise ValueError(
                    f"{name!r} in {paths[is_of_target]} says that the rows were reordered, and "
                    f"{paths[not is_of_target]} has no such column; add it there, or sort the rows by it; "
                    f"{_BY_POSITION}"
                )

    def _repeated(self, columns: SpareColumns, names: Sequence[str], row: int) -> ValueError:
        return ValueError(
            f"{columns.path} repeats {columns.describe(names, row)} at row {row}. Remove the repeat, "
            f"or name the columns that identify a row with --key; {_BY_POSITION}"
        )

    def _look_up(self, shard: SpareColumns, names: list[str]) -> Array:
        target = self.target
        if tuple(self.names) not in self._sorted:
            target.refuse_empty(self.names)
            codes = target.codes(self.names)
            if (row := _first_repeat(codes)) is not None:
                raise self._repeated(target, self.names, row)
            order = np.argsort(codes)
            self._sorted[tuple(self.names)] = order, codes[order]
        order, known = self._sorted[tuple(self.names)]
        shard.refuse_empty(names)
        codes = shard.codes(names)
        at = np.searchsorted(known[:-1], codes)
        if (missing := known[at] != codes).any():
            remedy = "both must list the same rows"
            if self._key is None and len(names) > 1:
                remedy += f", or name those of {brief(names)} that identify a row with --key"
            raise ValueError(
                f"{shard.path} has {shard.describe(names, int(missing.argmax()))}, which {target.path} lacks "
                f"({np.count_nonzero(missing):,} such in all); {remedy}"
            )
        places = order[at]
        earlier = self._found[places]
        if (row := int(earlier.argmax()) if earlier.any() else _first_repeat(places)) is not None:
            raise self._repeated(shard, names, row)
        self._found[places] = True
        return places


def other_order(first: SpareColumns, second: SpareColumns, arguments: Namespace) -> Array | None:
    """Where the rows of `second` are in `first`, if a key says that they are in another order."""
    join = Join(first, arguments, f"rows in {first.path}")
    places = join.places(second)
    join.finish(second.path)
    return None if isinstance(places, slice) or (np.diff(places) == 1).all() else places


def require_one_order(first: SpareColumns, second: SpareColumns, arguments: Namespace, third: str) -> None:
    """For two files that are each paired by position with a third."""
    if other_order(first, second, arguments) is not None:
        raise ValueError(
            f"{first.path} and {second.path} list their keys in different orders, and {third} "
            "have no such column to say which is theirs; add it to them"
        )


class Overlap:
    """Refuses shards that hold their own labels and list one row twice."""

    def __init__(self, key: Key | None) -> None:
        self._key = key
        self._shards: list[tuple[Path, Array]] = []
        self._names: list[str] = []

    def add(self, shard: SpareColumns) -> None:
        if names := shard.identifiers(self._key):
            codes = shard.codes(names)
            if self._key is None and _first_repeat(codes) is not None:
                self._key = []  # such as a patient_id: it identifies no row, in this shard or any other
                self._shards.clear()
                return
            self._shards.append((shard.path, codes))
            self._names = names

    def finish(self) -> None:
        if not self._shards or (row := _first_repeat(np.concatenate([codes for _, codes in self._shards]))) is None:
            return
        for path, codes in self._shards:
            if row < len(codes):
                raise ValueError(
                    f"{path} repeats an earlier {self._names[0]!r} at row {row}, so that row would count twice. "
                    "Remove the repeats; if they are different rows, pass --key none"
                )
            row -= len(codes)
