"""Number the keys of groups and clusters."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._backend import HOST, Array, is_float, locate, to_numpy
from .arrays import as_array
from .batch import Batch, Grouping
from .dictionary import SAMPLE, dictionary
from .encoding import UNKNOWN_CODE, brief, distinct, in_order, index_text, is_numeric, plain, translate
from .groupings import ordered_categories

_SMALL_RANGE = 1 << 16


def _offsets(xp: Any, keys: Array) -> tuple[Array, list[Any]] | None:
    """`factorize` for integers in a small range, which need no sort."""
    low, high = int(keys.min()), int(keys.max())
    if high - low >= max(keys.size, _SMALL_RANGE) or high >= 2**63:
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
        return translate(np, keys, {value: code for code, value in enumerate(values)}), values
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
    import hashlib  # which loads OpenSSL

    def number(value: Any) -> int:
        if isinstance(value, int | float) and abs(value) < 2**63 and value == int(value):
            return int(value)
        return int.from_bytes(hashlib.blake2b(repr(value).encode(), digest_size=8).digest(), signed=True)

    codes, values = factorize(np, name, to_numpy(keys))
    return np.array([number(value) for value in values], np.int64)[codes]


def _meaning_of_numbers(declared: Sequence[Any]) -> dict[Any, int] | None:
    """The group that each number in `by` stands for; None if each is simply the group's place."""
    places = range(len(declared))
    if list(declared) == list(places):
        return None
    table = {name: place for place, name in enumerate(declared) if not isinstance(name, str)}
    numbered = [float(name) for name, place in table.items() if isinstance(name, numbers.Real) and name != place]
    if not numbered:
        return None
    if table.keys() == set(places):
        raise ValueError(
            f"groups is {brief(declared)}, so a number in by could be a group's name or its place. "
            f"If by holds the names, pass groups={len(declared)}; if it holds places, give the names as text"
        )
    if any(0 <= name < len(declared) for name in numbered):
        return table
    return dict(zip(places, places, strict=True)) | table  # no name can be taken for a place


def _declared_codes(keys: Array, declared: Sequence[Any], batch: Batch) -> Array:
    """The place of each key among the declared groups, without a wait. The scan reports those that have none."""
    if not is_numeric(keys):
        codes = translate(np, keys, {name: place for place, name in enumerate(declared)})
        return batch.backend.adopt(codes, batch.origin)
    table = _meaning_of_numbers(declared)
    if table is None and not is_float(keys.dtype):
        return keys
    batch.repeatable = False
    table = table or {place: place for place in range(len(declared))}
    return translate(batch.xp, batch.widened(keys), table, constant=batch.constant)


def read_grouping(name: str, by: Any, batch: Batch, declared: list[Any] | None) -> Grouping:
    """Integer codes beside the scores, and their names. Keys on the host are numbered there, without a wait."""
    backend, origin = batch.backend, batch.origin
    on_device = batch.resident and locate(by).cuda is not None
    keys = as_array(name, by, backend if on_device or declared else None, origin, labels=True)
    keys = keys.reshape(keys.shape or 1)
    if declared is not None:
        return Grouping(_declared_codes(keys, declared, batch), declared, declared, True)
    batch.repeatable &= not batch.ignore  # a pass does not notice a new group whose rows are all ignored
    codes, names = factorize(batch.xp, name, batch.widened(keys)) if on_device else factorize(np, name, keys)
    return Grouping(backend.adopt(codes, origin), names, ordered_categories(by), False)
