"""A long host column as codes into its values, so that each value is looked at once, not once a row."""

import sys
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, sizes, threads

SAMPLE = 1 << 12
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


class Dictionary(NamedTuple):
    """``values[codes]`` is the flat column. Every value occurs in it, and may be listed twice."""

    codes: Array
    values: Array


class _Column(np.ndarray):
    """The objects of a data frame's column. Views in the same order keep its dictionary."""

    dictionary: Dictionary | None = None

    def __array_finalize__(self, source: Any) -> None:
        if isinstance(source, _Column) and self.flags.c_contiguous and self.size == source.size:
            self.dictionary = source.dictionary if self.ctypes.data == source.ctypes.data else None


def _of_series(series: Any) -> Dictionary | None:
    """From the column's own library, which makes no Python object for each row."""
    if (pandas := sys.modules.get("pandas")) and isinstance(series, pandas.Series | pandas.Index | pandas.Categorical):
        categorical = isinstance(series.dtype, pandas.CategoricalDtype)
        coded = categorical or getattr(series.dtype, "storage", None) == "pyarrow"  # the others are objects already
        dtype = series.dtype.categories.dtype if categorical else series.dtype
        if len(series) >= sizes.CPU.coded_from and coded and pandas.api.types.is_string_dtype(dtype):
            codes, values = series.factorize(use_na_sentinel=False)
            return Dictionary(codes, np.asarray(values, dtype=object))
    if not ((polars := sys.modules.get("polars")) and isinstance(series, polars.Series)):
        return None
    if len(series) < sizes.CPU.coded_from or series.dtype not in (polars.String, polars.Categorical, polars.Enum):
        return None
    values = series.unique().cast(polars.String).sort(nulls_last=True)
    codes = series.cast(polars.Enum(values.drop_nulls())).to_physical().cast(polars.Int32)
    return Dictionary(codes.fill_null(len(values) - 1).to_numpy(), np.asarray(values, dtype=object))


def with_dictionary(value: Any) -> Any:
    """A long pandas or Polars column of text as an array that knows its dictionary; anything else as it is."""
    if type(value) is np.ndarray or (found := _of_series(value)) is None:
        return value
    column = found.values[found.codes].view(_Column)
    column.dictionary = found
    return column


def _words(keys: Array) -> Array:
    """Each key's bytes as a row of unsigned integers."""
    return np.ascontiguousarray(keys).view(f"u{min(keys.itemsize & -keys.itemsize, 8)}").reshape(len(keys), -1)


def _slots(words: Array, bits: int) -> Array:
    factors = np.cumprod(np.full(words.shape[1], _SCRAMBLE)).astype(words.dtype)
    mixed = words[:, 0] if words.shape[1] == 1 else np.einsum("ij,j", words, factors)
    return (mixed * _SCRAMBLE >> np.uint64(64 - bits)).view(np.int64)


def _most_values(flat: Array) -> tuple[Array, int]:
    """Distinct values that most rows have, and the bits of a hash that tells nearly all of those apart."""
    sample = flat[:: flat.size // SAMPLE | 1]
    if 2 * len(values := np.unique(sample)) <= len(sample):
        return values, min(len(values).bit_length() + 7, 17)
    bits = flat.size.bit_length() - 1
    rows = np.full(1 << bits, -1)  # one for each hash that occurs
    rows[_slots(_words(flat), bits)] = np.arange(flat.size)
    return flat[rows[rows >= 0]], bits


def dictionary(keys: Array) -> Dictionary | None:
    """None for a column that is short or on a device, holds objects, or seldom repeats a value."""
    if isinstance(keys, _Column):
        return keys.dictionary
    if not isinstance(keys, np.ndarray) or keys.size < sizes.CPU.coded_from or keys.dtype.kind not in "iufU":
        return None
    flat = keys.reshape(-1)
    values, bits = _most_values(flat)
    if 4 * len(values) > flat.size:
        return None
    # A hash proposes one of those values, and the bytes confirm it.
    known, codes = _words(values), np.empty(flat.size, np.int32)
    table = np.zeros(1 << bits, np.int32)
    table[_slots(known, bits)] = np.arange(len(values))

    def unconfirmed(span: slice) -> Array:
        words = _words(flat[span])
        table.take(_slots(words, bits), out=codes[span], mode="clip")
        differ = np.flatnonzero(known.take(codes[span], axis=0) != words)
        return np.unique(differ // words.shape[1]) + span.start

    rest = np.concatenate(threads.in_blocks(unconfirmed, flat.size, max(1, threads.BLOCK // known.shape[1] * 2)))
    more, codes[rest] = np.unique(flat[rest], return_inverse=True)
    codes[rest] += len(values)
    return Dictionary(codes, np.concatenate([values, more]))
