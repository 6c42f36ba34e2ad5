"""What a data frame or a series says of itself: the names of its columns, and the keys of its rows."""

import itertools
import re
import sys
from collections.abc import Collection
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array
from .columns import is_index, is_printed_array
from .encoding import brief, plain

Keys = dict[str | None, Array]
"""The columns that identify some rows, by lower-case name. None stands for a pandas index."""


class Headers(NamedTuple):
    """The names along the class axis."""

    y: list[Any] | None
    scores: list[Any] | None
    axis: int
    reference: list[Any] | None = None
    keys: Keys | None = None
    """What identifies the rows."""
    whole: bool = False
    """Whether these are all the rows, and so show every label that occurs."""


def _is(value: Any, library: str, *kinds: str) -> bool:
    module = sys.modules.get(library)
    return module is not None and isinstance(value, tuple([getattr(module, kind) for kind in kinds]))


def _is_arrow(value: Any) -> bool:
    return _is(value, "pyarrow", "Table", "RecordBatch")


def is_known_table(value: Any) -> bool:
    """Whether its columns can be taken apart here."""
    return _is_arrow(value) or _is(value, "pandas", "DataFrame") or _is(value, "polars", "DataFrame")


@lru_cache(maxsize=64)
def _labels_itself(kind: type) -> bool:
    libraries = {base.__module__.partition(".")[0] for base in kind.__mro__ if base.__name__ == "Series"}
    return bool(libraries & {"pandas", "polars"}) or (hasattr(kind, "shape") and hasattr(kind, "columns"))


def is_labelled(value: Any) -> bool:
    """Whether this is a table, or a series with a name or an index."""
    return _labels_itself(type(value))  # type: ignore[arg-type]


def _is_polars_struct(value: Any) -> bool:
    return _is(value, "polars", "Series") and value.dtype == sys.modules["polars"].Struct


def as_table(name: str, value: Any, is_one_row: bool = False) -> Any:
    """Rows that name their columns, as series or named tuples do, as a data frame. Anything else stays as it is."""
    if is_one_row and _is(value, "pandas", "Series") and len(value) > 1:
        return value.to_frame().T.infer_objects()
    first = value[0] if type(value) in (list, tuple) and value else None
    if not (hasattr(first, "_fields") or _is(first, "pandas", "Series")):
        return value
    if "pandas" not in sys.modules:
        raise ValueError(f"the rows of {name} name their columns; pass a data frame, or numpy.asarray({name})")
    return sys.modules["pandas"].DataFrame(list(value))


def header_of(value: Any, transposed: bool = False) -> list[Any] | None:
    """The names along the class axis: of a table's columns, or of a series. None if there are none."""
    if not is_labelled(value):
        return None
    if _is_arrow(value):
        names = list(value.column_names)
    elif _is_polars_struct(value):
        names = list(value.struct.fields)
    elif len(value.shape) == 2:
        names = value.columns.tolist() if hasattr(value, "iloc") else list(value.columns)
    else:
        return None if value.name in (None, "") else [value.name]
    if transposed:
        return plain(value.index) if _is(value, "pandas", "DataFrame") else None
    return names


def is_default(header: list[Any]) -> bool:
    """Whether these are the names that pandas or Polars gives to columns that have none."""
    if len(header) > 1 and len(set(header)) == 1:
        return True
    return all(name in (place, f"column_{place}") for place, name in enumerate(header))


def _column(frame: Any, place: int) -> Array:
    if hasattr(frame, "iloc"):
        return np.asarray(frame.iloc[:, place])
    return np.asarray(frame.column(place) if _is_arrow(frame) else frame[:, place])


def columns_of(value: Any) -> list[Any] | None:
    """Each column of a table, as its own library holds it. None for anything else."""
    if not (is_labelled(value) and is_known_table(value)):
        return None
    if _is_arrow(value):
        return list(value.columns)
    return [column for _, column in value.items()] if hasattr(value, "iloc") else list(value)


def selected(frame: Any, places: list[int]) -> Any:
    if hasattr(frame, "iloc"):
        return frame.iloc[:, places]
    return frame.select(places) if _is_arrow(frame) else frame[:, places]


@lru_cache(maxsize=16)
def _named_as_keys(header: tuple[str, ...]) -> frozenset[int]:
    """The places of columns named as keys are. "No" is not among them: it is more often a class."""
    return frozenset(place for place, name in enumerate(header) if is_index(name) and name.casefold() != "no")


def _identifies_rows(values: Array, named: bool) -> bool:
    """Whether a column is a key: text that never repeats, or whole numbers or text under a name such as "id"."""
    if values.dtype.kind not in "iuf":
        first = values[0]
        return isinstance(first, str) and (named or (not is_printed_array(first) and len(set(values)) == len(values)))
    if not named or (values.dtype.kind == "f" and (values != values.round()).any()):
        return False
    # A class may be called "id", and then holds scores, or 0 and 1.
    return bool(values.max() > 1 or (values.dtype.kind != "f" and values.tolist() in ([0, 1], [1, 0])))


def _key_columns(frame: Any, header: list[Any], classes: Collection[Any]) -> list[int]:
    """The places of a table's keys. At least one column is left."""
    named = _named_as_keys(tuple(map(str, header)))
    types = frame.schema.types if _is_arrow(frame) else list(frame.dtypes)
    text_types = {dtype for dtype in set(types) if re.search("str|object|cat|enum|dict", str(dtype), re.IGNORECASE)}
    text = {place for place, dtype in enumerate(types) if dtype in text_types} if text_types else set()
    found = [
        place
        for place in sorted(named | text)
        if header[place] not in classes and _identifies_rows(_column(frame, place), place in named)
    ]
    if len(found) < len(header):
        return found
    found = [place for place in named if len(set(_column(frame, place))) == len(frame)]
    if not 0 < len(found) < len(header):
        raise ValueError(
            f"any of the columns {brief(header)} could be a key; pass only the one that is not. "
            "If they hold numbers as text, convert them"
        )
    return sorted(found)


def without_keys(value: Any, classes: Collection[Any], transposed: bool) -> tuple[Any, Keys]:
    """A table without the columns that identify its rows, and those columns with its index."""
    keys: Keys = {}
    if _is(value, "pandas", "Series", "DataFrame"):
        keys[None] = index = value.columns if transposed and value.ndim == 2 else value.index
        if index.name is not None:
            keys[str(index.name).casefold()] = index
    header = (header_of(value) or []) if is_known_table(value) and not transposed else []
    found = _key_columns(value, header, classes) if len(header) > 1 and len(value) else []
    if not found:
        return value, keys
    keys |= {str(header[place]).casefold(): _column(value, place) for place in found}
    return selected(value, [place for place in range(len(header)) if place not in found]), keys


def counts_from_zero(index: Any) -> bool:
    """Whether an index is the default 0, 1, 2 and so on, or several of those end to end."""
    if index.dtype.kind != "i" or index.name is not None or index.hasnans or index[0] != 0:
        return False
    if _is(index, "pandas", "RangeIndex"):
        return bool(index[-1] == len(index) - 1)
    values = np.asarray(index)
    return bool(((values[1:] == values[:-1] + 1) | (values[1:] == 0)).all())


def main_key(keys: Keys) -> tuple[str | None, Array]:
    """A key column if there is one, or else the index."""
    title = next((title for title in keys if title is not None), None)
    return title, keys[title]


def keys_at(keys: Keys, rows: Array) -> list[Any]:
    """What identifies each of these rows, as text or numbers."""

    def savable(key: Any) -> Any:
        if isinstance(key, tuple):
            return tuple(map(savable, plain(key)))
        return key if isinstance(key, str | int | float) else str(key)

    return list(map(savable, plain(list(main_key(keys)[1].take(rows)))))


def row_keys(keys: dict[str, Keys]) -> Keys:
    """The keys of the labels and the scores as one set, in which a default index gives way to any other."""
    found: Keys = {}
    for name in ("y", "scores"):
        for title, column in keys.get(name, {}).items():
            if title not in found or (title is None and len(column) and counts_from_zero(found[None])):
                found[title] = column
    return found


def key_array(keys: Array) -> Array:
    """A key column or an index as an array, with any times in UTC."""
    return np.asarray(keys.tz_convert(None) if getattr(keys, "tz", None) else keys)


def _comparable(first: Array, second: Array) -> list[Array]:
    """Two sets of keys as numbers, or else as text."""
    arrays = [key_array(keys) for keys in (first, second)]
    kinds = {array.dtype.kind for array in arrays}
    if kinds <= set("iuf") or kinds == {"M"}:
        return arrays
    return [np.array(list(map(str, array.tolist()))) for array in arrays]


def _may_be_shuffled(first: Array, second: Array) -> bool:
    """A quick test, which spares the usual pair of a split's index and a default one from being sorted."""
    numeric = [keys.dtype.kind in "iuf" for keys in (first, second)]
    if numeric[0] != numeric[1]:
        numbers, others = (first, second) if numeric[0] else (second, first)
        return str(numbers[0]) in map(str, np.asarray(others).tolist())
    return not numeric[0] or bool(first.max() == second.max())


def _numbered_alike(keys: Array, beside: Array) -> Array:
    """A default index counts from 1 beside a key column that does."""
    is_default_index = _is(keys, "pandas", "RangeIndex") and counts_from_zero(keys)
    from_one = isinstance(beside, np.ndarray) and beside.dtype.kind in "iu" and beside.min() == 1
    return keys + 1 if is_default_index and from_one else keys


def _names_rows(keys: Array) -> bool:
    """Whether these are more than the rows' numbers in some table."""
    if not len(keys) or keys.dtype.kind not in "iuf":
        return bool(len(keys))
    return isinstance(keys, np.ndarray) and not (keys[0] in (0, 1) and (np.diff(keys) == 1).all())


def _is_own_index(keys: Array) -> bool:
    return _is(keys, "pandas", "Index") and not counts_from_zero(keys)


def _are_equal(first: Array, second: Array) -> bool:
    are_indexes = _is(first, "pandas", "Index") and _is(second, "pandas", "Index")
    return bool((are_indexes and first.equals(second)) or np.array_equal(*_comparable(first, second)))


def _compare(names: tuple[str, str], titles: tuple[str | None, str | None], first: Array, second: Array) -> None:
    """Refuse two sets of keys that hold the same rows in another order, or that are of one kind and differ."""
    indexes = _is(first, "pandas", "Index") and _is(second, "pandas", "Index")
    if len(first) != len(second) or not len(first) or (indexes and first.equals(second)):
        return  # the shapes are checked later
    must_agree = titles[0] == titles[1] and not (
        titles[0] is None and (counts_from_zero(first) or counts_from_zero(second))
    )
    first, second = _numbered_alike(first, second), _numbered_alike(second, first)
    if not (must_agree or _may_be_shuffled(first, second)):
        return
    own, other = _comparable(first, second)
    if not (differ := own != other).any():
        return
    (ours, theirs), row = names, int(differ.argmax())
    what = " and ".join(dict.fromkeys("index" if indexes or not title else f"key {title!r}" for title in titles))
    by_position = f"pass {theirs}.to_numpy()" if indexes else "leave the key out"
    if np.array_equal(np.sort(own), np.sort(other)):
        by_key = f"pass {theirs}.loc[{ours}.index]" if indexes else "join the two on it first"
        if indexes and not first.is_unique:
            by_key = "first give each row an index of its own"
        raise ValueError(
            f"{ours} and {theirs} have the same {what} in another order, from row {row}. "
            f"To pair the rows by it, {by_key}; to pair them by position, {by_position}"
        )
    if must_agree:
        found = brief([plain(keys[row : row + 1])[0] for keys in (first, second)])
        raise ValueError(
            f"{ours} and {theirs} differ in their {what}: row {row} has {found}. "
            f"Pass the same rows in both; or to pair them by position, {by_position}"
        )


def _with_levels(keys: Keys, other: Keys) -> Keys:
    """With those levels of an index that the other argument has as columns."""
    index: Any = keys.get(None)
    levels = {str(name).casefold(): place for place, name in enumerate(getattr(index, "names", ()))}
    return {title: index.get_level_values(place) for title, place in levels.items() if title in other} | keys


def _require_a_common_column(names: tuple[str, str], *sides: Keys) -> None:
    """Where both sides name their rows, by a key column or an index of text or times, one pair of keys must agree."""
    first, second = ([title for title, own in keys.items() if _names_rows(own)] for keys in sides)
    if not (first and second):
        return
    telling = ([own for own in keys.values() if _names_rows(own) or _is_own_index(own)] for keys in sides)
    pairs = [pair for pair in itertools.product(*telling) if len(pair[0]) == len(pair[1])]
    if pairs and not any(_are_equal(*pair) for pair in pairs):
        ours, theirs = ("index" if titles[-1] is None else f"key {titles[-1]!r}" for titles in (first, second))
        raise ValueError(
            f"the {ours} of {names[0]} and the {theirs} of {names[1]} differ. "
            "Spell them alike, and join the two on them; or to pair the rows by position, leave the keys out"
        )


def require_same_keys(keys: dict[str, Keys]) -> None:
    """Refuse arguments whose keys say that their rows do not belong together. A key that two share settles it."""
    for (ours, first), (theirs, second) in itertools.combinations(keys.items(), 2):
        first, second = _with_levels(first, second), _with_levels(second, first)
        shared = [(title, title) for title in first if title is not None and title in second]
        for own, other in shared or itertools.product(first, second):
            _compare((ours, theirs), (own, other), first[own], second[other])
        if not shared:
            _require_a_common_column((ours, theirs), first, second)


def require_same_rows(**arguments: Any) -> None:
    """Refuse pandas arguments whose indexes say that their rows do not belong together. Anything else passes."""
    indexed = {name: value for name, value in arguments.items() if _is(value, "pandas", "Series", "DataFrame")}
    require_same_keys({name: {None: value.index} for name, value in indexed.items()})
