"""Pair several models' results on several splits or data sets, by the keys that they carry."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._backend import Array, to_numpy
from .._inputs import brief, is_index, plain

DATA_SET = re.compile(r"(?i)(data([ _.]?set)?|task|problem|benchmark)s?([ _.]?(name|id))?")
RUN = re.compile(r"(?i)(run|seed|fold|rep(eat|etition|licate)?|trial|iter(ation)?|resample)s?([ _.]?(id|no|number))?")
SUMMARY = re.compile(r"(?i)(avg|average|mean|median|total|sum)\.?( ranks?)?:?")
SPREAD = re.compile(r"(?i)(?<![^\W_])(std|sd|stde?v|stddev|stderr|sem)[\W_]*$|^(std|sd)[\W_]")
_SIZE_OR_TIME = re.compile(
    r"(?i)(\w+[ _])?(seconds|secs|minutes|ms|time|runtime|duration)([ _]?\(?m?s\)?)?|year|size|n"
    r"|(n|num)?[ _]?(rows|samples|instances|features|classes|params)"
)


def keys_of(values: Any) -> list[list[Any]]:
    """The keys along each axis of a mapping, a pandas Series or a pandas frame; none for anything else."""
    if isinstance(values, Mapping):
        return [list(values)]
    return [axis.tolist() for axis in values.axes] if hasattr(values, "iloc") else []


def finite_table(name: str, values: Any) -> Array:
    """As float64. A missing cell is an error, which names it by its keys if there are any."""
    keys = keys_of(values)
    if isinstance(values, Mapping):
        values = list(values.values())
    try:
        array = values.to_numpy(np.float64, na_value=np.nan) if keys and not isinstance(values, list) else values
        array = np.array(to_numpy(array), np.float64)
    except (TypeError, ValueError):
        raise ValueError(
            f"{name} must hold numbers in a regular shape. If a column holds names, make it the index, with set_index"
        ) from None
    if not np.isfinite(array).all():
        at = np.argwhere(~np.isfinite(array))[0].tolist()
        if len(keys) == 2:
            raise ValueError(
                f"{name} has no value for {keys[1][at[1]]!r} on {keys[0][at[0]]!r}; drop that row or column"
            )
        place = [keys[0][at[0]], *at[1:]] if keys else at
        raise ValueError(f"{name}{place} is {array[tuple(at)]}; every cell needs a finite value")
    return array


def _are_row_numbers(first: list[Any], second: list[Any]) -> bool:
    """Whether two indexes are those of separate rows of one long table, which say nothing of the pairs."""
    return all(type(key) is int for key in first + second) and set(first).isdisjoint(second)


def paired(given: Mapping[str, Any]) -> list[Array]:
    """Tables of one shape, by what to call them in errors. All come in the order of the first one's keys."""
    tables = {name: finite_table(name, values) for name, values in given.items()}
    keys = {name: keys_of(values) for name, values in given.items()}
    keyed = [name for name in given if keys[name]]
    for name in keyed[1:]:
        for axis, (wanted, own) in enumerate(zip(keys[keyed[0]], keys[name], strict=False)):
            if own == wanted or (not isinstance(given[name], Mapping) and _are_row_numbers(wanted, own)):
                continue
            places = {key: i for i, key in enumerate(own)}
            if len(keyed) < len(given) or not len(wanted) == len(own) == len(places) or places.keys() != set(wanted):
                raise ValueError(
                    f"{keyed[0]} is for {brief(wanted)}, but {name} for {brief(own)}. To pair by key, give all the "
                    "same keys, once each; to pair by position, pass arrays or lists"
                )
            tables[name] = tables[name].take([places[key] for key in wanted], axis)
    first, *others = tables
    for name in others:
        if tables[name].shape != tables[first].shape:
            raise ValueError(
                f"{first} and {name} must hold one value for each of the same splits or data sets, but have the "
                f"shapes {tables[first].shape} and {tables[name].shape}"
            )
    return list(tables.values())


def _table_and_header(table: Any) -> tuple[Array, list[Any] | None]:
    if isinstance(table, Mapping) and table:
        return np.stack(paired({f"table[{name!r}]": column for name, column in table.items()}), axis=-1), list(table)
    if isinstance(table, list | tuple) and (keyed := [keys[0] for keys in map(keys_of, table) if keys]):
        return np.stack(paired({f"table[{i}]": row for i, row in enumerate(table)})), keyed[0]
    return finite_table("table", table), plain(table.columns) if hasattr(table, "columns") else None


def _is_count(values: Array, place: int) -> bool:
    """Whether a column of whole numbers, such as sizes, lies outside the fractions of two or more others."""
    whole, own = (values == values.round()).all(axis=0), values[:, place]
    if not whole[place] or (others := values[:, ~whole]).shape[1] < 2 or own.min() == own.max():
        return False
    return bool(((own < others.min()) | (own > others.max())).all())


def first_that_is_no_method(values: Array, header: Sequence[Any]) -> Any:
    """The name of a column that seems to identify, describe or sum up the rows; None if there is none."""
    for place, name in enumerate(map(str, header)):
        identifies = is_index(name) or DATA_SET.fullmatch(name) or RUN.fullmatch(name)
        is_key = identifies and not (values[:, place] % 1).any()
        describes = SUMMARY.fullmatch(name) or SPREAD.search(name) or _SIZE_OR_TIME.fullmatch(name)
        if is_key or describes or _is_count(values, place):
            return header[place]
    return None


def named_table(table: Any, names: Sequence[Any] | None) -> tuple[Array, list[Any]]:
    """A table with data sets in rows and methods in columns, and the methods' names."""
    values, header = _table_and_header(table)
    if values.ndim != 2 or min(values.shape) < 2:
        raise ValueError(
            f"table needs at least two data sets in rows and two methods in columns, but has the shape {values.shape}"
        )
    if header and names is None and (name := first_that_is_no_method(values, header)) is not None:
        raise ValueError(
            f"the column {name!r} of table does not seem to be a method's results. Drop it, or make it the index; "
            "if it is a method, list them all with names="
        )
    names = list(names if names is not None else header or range(values.shape[1]))
    if not len(names) == len(set(names)) == values.shape[1]:
        raise ValueError(f"the {values.shape[1]} methods need as many distinct names, not {brief(names)}")
    if header and any(name in header and name != own for name, own in zip(names, header, strict=True)):
        raise ValueError(
            f"names is {brief(names)}, but the table's own columns are {brief(header)}, so it would give one method "
            "another's name; leave names= out"
        )
    return values, names
