"""Turn labels of any type into numbers."""

import math
import numbers
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, count, repeat
from typing import Any

import numpy as np

from .._backend import HOST, Array, is_float, locate, to_numpy
from .dictionary import dictionary

IGNORED_CODE = -2
UNKNOWN_CODE = -3
IGNORED_TEXT = -math.inf
"""Stands for ignored text, such as "NA", among labels that are otherwise numbers."""
_MARKERS = {"", "?", "-", ".", "na", "n/a", "#n/a", "<na>", "nan", "none", "null", "missing"}
_BLOCK = 1 << 16

Constant = Callable[[Array], Array]
"""Brings a small host table beside the labels."""


def is_numeric(array: Array) -> bool:
    return bool(array.dtype.kind in "biu" or is_float(array.dtype))


def is_missing(value: object) -> bool:
    """None, NaN, or pandas' NA and NaT."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def looks_missing(value: object) -> bool:
    """Whether a label is missing, or is text that files commonly hold in place of a value."""
    return value.strip().lower() in _MARKERS if isinstance(value, str) else is_missing(value)


def plain(values: Any) -> list[Any]:
    """The elements of a collection or an array, as Python values."""
    if locate(values).library != "numpy" or isinstance(values, np.ndarray):
        return list(to_numpy(values).reshape(-1).tolist())
    return [value.item() if isinstance(value, np.generic) else value for value in values]


def brief(values: Sequence[Any], most: int = 8) -> str:
    """A list as Python source, cut short if long."""
    return "[" + ", ".join([f"{value!r:.60}" for value in values[:most]] + ["..."] * (len(values) > most)) + "]"


def index_text(position: int, shape: tuple[int, ...]) -> str:
    index = [int(i) for i in np.unravel_index(position, shape)]
    return f"row {index[0] if len(index) == 1 else tuple(index)}"


def check_ignore(ignore: Any) -> tuple[Any, ...]:
    if ignore is None:
        return ()
    if type(ignore) is int:
        return (ignore,)
    many = isinstance(ignore, Iterable) and not isinstance(ignore, str | bytes)
    return tuple(math.nan if is_missing(value) else value for value in plain(ignore if many else [ignore]))


def numeric_values(values: Iterable[Any]) -> tuple[float, ...]:
    return tuple([math.nan if v != v else float(v) for v in values if isinstance(v, numbers.Real)])


def matches(xp: Any, labels: Array, values: tuple[float, ...]) -> Array:
    """Where numeric labels equal any of `values`, NaN included."""
    labels = xp.astype(labels, xp.float64, copy=False)
    found = xp.zeros_like(labels, dtype=xp.bool)
    for value in values:
        found |= xp.isnan(labels) if math.isnan(value) else labels == value
    return found


def _look_up(labels: Array, table: dict[Any, int], missing: int) -> Array:
    flat = labels.reshape(-1)
    blocks = (flat[start : start + _BLOCK].tolist() for start in range(0, flat.size, _BLOCK))
    codes = np.fromiter(map(table.get, chain.from_iterable(blocks), repeat(UNKNOWN_CODE)), np.int32, flat.size)
    if missing != UNKNOWN_CODE:
        unknown = np.flatnonzero(codes == UNKNOWN_CODE)
        codes[unknown[[is_missing(value) for value in flat[unknown].tolist()]]] = missing
    return codes.reshape(labels.shape)


def encode(
    xp: Any, labels: Array, names: Sequence[Any], ignore: tuple[Any, ...], constant: Constant = np.asarray
) -> Array:
    """Column indices as int32, with IGNORED_CODE and UNKNOWN_CODE for the rest."""
    table = dict(zip(names, count()))
    table.update(dict.fromkeys(ignore, IGNORED_CODE))
    return translate(xp, labels, table, IGNORED_CODE if any(map(is_missing, ignore)) else UNKNOWN_CODE, constant)


def translate(
    xp: Any, labels: Array, table: dict[Any, int], missing: int = UNKNOWN_CODE, constant: Constant = np.asarray
) -> Array:
    """Each label's entry in the table, as int32. The others get UNKNOWN_CODE, or `missing` if they are missing."""
    if found := dictionary(labels):
        codes = _translate(np, found.values, table, missing, np.asarray)
        return HOST.look_up(codes, found.codes).reshape(labels.shape)
    return _translate(xp, labels, table, missing, constant)


def _translate(xp: Any, labels: Array, table: dict[Any, int], missing: int, constant: Constant) -> Array:
    if not is_numeric(labels):
        return _look_up(labels, table, missing)
    keys = sorted(key for key in table if isinstance(key, numbers.Real) and not is_missing(key))
    if not keys:
        return xp.full(labels.shape, UNKNOWN_CODE, dtype=xp.int32)
    whole = not is_float(labels.dtype) and all(isinstance(key, int) and abs(key) < 2**63 for key in keys)
    dtype = np.int64 if whole else np.float64  # a float64 would merge large identifiers
    labels, sorted_keys = xp.astype(labels, dtype, copy=False), constant(np.array(keys, dtype))
    at = xp.searchsorted(sorted_keys[:-1], labels)
    codes = constant(np.array([table[key] for key in keys], np.int32))[at]
    codes = xp.where(sorted_keys[at] == labels, codes, UNKNOWN_CODE)
    return codes if whole else xp.where(xp.isnan(labels), missing, codes)


def distinct(labels: Array) -> list[Any]:
    """The values present, in order of appearance."""
    return [value for value in dict.fromkeys(plain(labels)) if not is_missing(value)]


def occurring(labels: Array) -> list[Any]:
    """The values present, sorted where they allow it. A long column takes far less time than in `distinct`."""
    found = dictionary(labels)
    values = found.values if found else labels
    return in_order(distinct(np.unique(to_numpy(values)) if values.dtype.kind in "biuf" else values))


def in_order(values: list[Any]) -> list[Any]:
    """Sorted where the values allow it."""
    return sorted(values) if len(set(map(type, values))) == 1 else values


def advise_ignoring(value: Any, ignored: tuple[Any, ...]) -> str:
    """The option, as source, that leaves out one more label than now."""
    written = ['float("nan")' if is_missing(each) else repr(each) for each in (*ignored, value)]
    return f"ignore={written[0]}" if len(written) == 1 else f"ignore=[{', '.join(written)}]"


def _unordered(name: str, found: list[Any], ignore: tuple[Any, ...]) -> ValueError:
    """The error for labels that are names, where nothing says which column is whose."""
    if markers := [value for value in found if looks_missing(value)]:
        return ValueError(
            f"{name} holds the text {markers[0]!r}. If it marks rows without a label, pass "
            f"{advise_ignoring(markers[0], ignore)}; if it is a class, pass classes= with the class of each column"
        )
    text = f"{name} holds names, and gpuloss never infers the order of classes"
    if len(found) == 2:
        return ValueError(
            f"{text}. Pass classes={brief(found)} if the one score, or the second column, is for {found[1]!r:.60}, "
            f"and classes={brief(found[::-1])} if it is for {found[0]!r:.60}"
        )
    return ValueError(
        f"{text}. Pass classes= with the class of each score column, in their order; the labels are {brief(found, 20)}"
    )


def objects_as_numbers(name: str, labels: Array, ignore: tuple[Any, ...]) -> Array:
    """Labels of a non-numeric dtype, which without `classes` must still be numbers, or be ignored."""

    def number(value: Any) -> Any:
        if isinstance(value, numbers.Real):
            return value
        if is_missing(value):
            return math.nan
        if value in ignore:
            return IGNORED_TEXT
        raise _unordered(name, [value for value in occurring(labels) if value not in ignore], ignore)

    return np.array([number(value) for value in plain(labels)], np.float64).reshape(labels.shape)
