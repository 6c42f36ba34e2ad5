"""A few numbers that tell whether two streams saw the same keys, and in the same order."""

import zlib
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array
from .._inputs import Batch, plain
from .._inputs.frames import counts_from_zero, key_array, main_key

_BASE, _MODULUS = 0x9E3779B97F4A7C15, 1 << 64


def _number(key: Any) -> int:
    """The same in every process. A whole number is itself, also as text."""
    text = str(int(key)) if isinstance(key, float) and key.is_integer() else str(key)
    return int(text) % _MODULUS if text.removeprefix("-").isdecimal() else zlib.crc32(text.encode(errors="replace"))


def _hashes(keys: Array) -> Array:
    if keys.dtype.kind == "M":
        keys = keys.astype("M8[us]").view(np.int64)
    is_whole = keys.dtype.kind in "iu"
    x = keys.astype(np.uint64) if is_whole else np.fromiter(map(_number, plain(keys)), np.uint64, len(keys))
    for _ in range(2):
        x = (x ^ x >> 31) * np.uint64(_BASE)
    return x ^ x >> 29


class KeyDigest(NamedTuple):
    """Of the batches that came with a key column or a pandas index."""

    title: str | None = None
    """The key's name; "" for an index without one, and None if the batches were only numbered."""
    rows: int = 0
    cells: int = 0
    in_any_order: int = 0
    in_order: int = 0

    def followed_by(self, later: "KeyDigest") -> "KeyDigest":
        return KeyDigest(
            later.title if self.title is None else self.title,
            self.rows + later.rows,
            self.cells + later.cells,
            (self.in_any_order + later.in_any_order) % _MODULUS,
            (self.in_order + later.in_order * pow(_BASE, self.rows, _MODULUS)) % _MODULUS,
        )

    def with_batch(self, batch: Batch) -> "KeyDigest":
        if not batch.keys:
            return self
        title, column = main_key(batch.keys)
        keys = key_array(column)
        if title is None and counts_from_zero(column):  # the rows keep the place that they have in the stream
            keys = self.rows + np.arange(len(keys))
        elif title is None and not (keys.dtype.kind in "iu" and (np.diff(keys) == 1).all()):
            title = ""
        hashes, powers = _hashes(keys), np.full(len(keys), _BASE, np.uint64).cumprod()
        sums = int(hashes.sum()), int((hashes * powers).sum())
        return self.followed_by(KeyDigest(title, len(keys), batch.labels.size, *sums))

    def difference(self, other: "KeyDigest") -> str | None:
        """What shows that the rows do not pair, given that both digests cover all of their streams."""
        if self.rows != other.rows or self.in_order == other.in_order:
            return None
        if self.in_any_order == other.in_any_order:
            return "their keys are the same, but in another order"
        return "their keys differ" if self.title is not None and self.title == other.title else None
