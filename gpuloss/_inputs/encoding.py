"""Turn labels and group keys of any type into numbers."""

import hashlib
import math
import numbers
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from .._backend import HOST, Array, is_float, locate, to_numpy
from .dictionary import SAMPLE, dictionary

IGNORED_CODE = -2
UNKNOWN_CODE = -3
_BLOCK = 1 << 16


def is_numeric(array: Array) -> bool:
    return bool(array.dtype.kind in "biu" or is_float(array.dtype))


def is_missing(value: object) -> bool:
    """None, NaN, or pandas' NA and NaT."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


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


def check_names(classes: Any) -> Sequence[Any]:
    if isinstance(classes, range):
        return classes
    if isinstance(classes, str | set | frozenset) or not isinstance(classes, Iterable):
        raise ValueError(f"classes must list the class names in column order, not {classes!r:.80}")
    names = tuple(plain(classes))
    if len(set(names)) < len(names):
        raise ValueError(f"classes lists {Counter(names).most_common(1)[0][0]!r} more than once")
    if any(map(is_missing, names)):
        raise ValueError('classes holds a missing value; pass ignore=float("nan") to leave such rows out')
    return names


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
    codes = np.empty(flat.size, np.int32)
    for start in range(0, flat.size, _BLOCK):
        block = flat[start : start + _BLOCK].tolist()
        codes[start : start + _BLOCK] = np.fromiter(map(table.get, block, repeat(UNKNOWN_CODE)), np.int32, len(block))
    if missing != UNKNOWN_CODE:
        unknown = np.flatnonzero(codes == UNKNOWN_CODE)
        codes[unknown[[is_missing(value) for value in flat[unknown].tolist()]]] = missing
    return codes.reshape(labels.shape)


def encode(xp: Any, labels: Array, names: Sequence[Any], ignore: tuple[Any, ...]) -> Array:
    """Column indices as int32, with IGNORED_CODE and UNKNOWN_CODE for the rest."""
    if found := dictionary(labels):
        return HOST.look_up(_encode(np, found.values, names, ignore), found.codes).reshape(labels.shape)
    return _encode(xp, labels, names, ignore)


def _encode(xp: Any, labels: Array, names: Sequence[Any], ignore: tuple[Any, ...]) -> Array:
    table = {name: index for index, name in enumerate(names)} | dict.fromkeys(ignore, IGNORED_CODE)
    missing = IGNORED_CODE if any(map(is_missing, ignore)) else UNKNOWN_CODE
    if not is_numeric(labels):
        return _look_up(labels, table, missing)
    keys = sorted(key for key in table if isinstance(key, numbers.Real) and not is_missing(key))
    if not keys:
        return xp.full(labels.shape, UNKNOWN_CODE, dtype=xp.int32)
    whole = not is_float(labels.dtype) and all(isinstance(key, int) and abs(key) < 2**63 for key in keys)
    dtype = xp.int64 if whole else xp.float64  # a float64 would merge large identifiers
    labels, sorted_keys = xp.astype(labels, dtype, copy=False), xp.asarray(keys, dtype=dtype)
    at = xp.searchsorted(sorted_keys[:-1], labels)
    codes = xp.asarray([table[key] for key in keys], dtype=xp.int32)[at]
    codes = xp.where(sorted_keys[at] == labels, codes, UNKNOWN_CODE)
    return codes if whole else xp.where(xp.isnan(labels), missing, codes)


def distinct(labels: Array) -> list[Any]:
    """The values present, in order of appearance."""
    return [value for value in dict.fromkeys(plain(labels)) if not is_missing(value)]


def in_order(values: list[Any]) -> list[Any]:
    """Sorted where the values allow it."""
    return sorted(values) if len(set(map(type, values))) == 1 else values


def objects_as_numbers(name: str, labels: Array, ignore: tuple[Any, ...]) -> Array:
    """Labels of a non-numeric dtype, which without `classes` must still be numbers."""
    values = plain(labels)
    if any(not isinstance(v, numbers.Real) and not is_missing(v) for v in values):
        found = [value for value in distinct(labels) if value not in ignore]
        raise ValueError(
            f"{name} holds names, and gpuloss never infers the order of classes. Pass classes={brief(found, 20)}, "
            "rearranged into the order of the score columns; for one binary score, (negative, positive)"
        )
    return np.array([math.nan if is_missing(v) else v for v in values], np.float64).reshape(labels.shape)


def _offsets(xp: Any, keys: Array) -> tuple[Array, list[Any]] | None:
    """`factorize` for integers in a small range, which need no sort."""
    low, high = int(keys.min()), int(keys.max())
    if high - low >= max(keys.size, _BLOCK) or high >= 2**63:
        return None
    offsets = xp.astype(keys, xp.int64) - low if low or keys.dtype.kind != "i" else keys
    flat, seen = offsets.reshape(-1), xp.zeros(high - low + 1, dtype=xp.int32)
    for some in (flat[:: flat.size // SAMPLE | 1], flat):
        seen[some] = 1
        if seen.all():
            return offsets, plain(xp.astype(xp.arange(low, high + 1), keys.dtype))
    values = plain(xp.astype(xp.nonzero(seen)[0] + low, keys.dtype))
    return (xp.cumulative_sum(seen, dtype=xp.int32) - 1)[offsets], values


def _factorize(xp: Any, keys: Array) -> tuple[Array, list[Any]]:
    """A missing key gets UNKNOWN_CODE."""
    if not is_numeric(keys):
        values = in_order(distinct(keys))
        return _look_up(keys, {value: code for code, value in enumerate(values)}, UNKNOWN_CODE), values
    keys = xp.astype(keys, xp.float64, copy=False) if is_float(keys.dtype) else keys
    present = xp.unique(keys)
    return xp.where(keys == keys, xp.astype(xp.searchsorted(present, keys), xp.int32), UNKNOWN_CODE), plain(present)


def factorize(xp: Any, name: str, keys: Array) -> tuple[Array, list[Any]]:
    """Integer codes 0..G-1, and the key of each; sorted where the keys allow it. The codes may be `keys` itself."""
    if keys.dtype.kind in "biu" and (numbered := _offsets(xp, keys)):
        return numbered
    found = dictionary(keys)
    codes, values = _factorize(xp, found.values if found else keys)
    if found:
        codes = HOST.look_up(codes, found.codes).reshape(keys.shape)
    if int(codes.min()) < 0:
        row = index_text(int(codes.argmin()), keys.shape)
        raise ValueError(f"{name} has a missing value at {row}; give those rows a value of their own")
    return codes, values


def identifiers(name: str, keys: Array) -> Array:
    """An int64 for each key that is the same in every batch and process."""
    keys = keys.reshape(keys.shape or 1)
    if keys.dtype.kind in "iub":
        return keys.astype(np.int64, copy=False)

    def number(value: Any) -> int:
        if isinstance(value, int | float) and abs(value) < 2**63 and value == int(value):
            return int(value)
        return int.from_bytes(hashlib.blake2b(repr(value).encode(), digest_size=8).digest(), signed=True)

    codes, values = factorize(np, name, to_numpy(keys))
    return np.array([number(value) for value in values], np.int64)[codes]
