"""Hard labels without `classes`: how many classes they have, and whether both sides number them alike."""

from typing import Any

import numpy as np

from .._backend import Array, is_float, sizes, threads
from . import encoding
from .batch import Batch
from .options import Options

MOST_INFERRED_CLASSES = 1 << 26
_TELLING_ROWS = 10
"""Fewer predictions may all be off by one by chance."""
_WHITE = 255


def _refuse_other_numbering(higher: Array, lower: Array, tops: list[float], names: list[str], xp: Any) -> None:
    """The rows that count, of the side whose largest value is higher and of the other; `tops` and `names` likewise."""
    if tops == [_WHITE, 1] and not xp.any((higher != 0) & (higher != _WHITE)):
        void = f"; if it marks rows to leave out, pass ignore={_WHITE}" if names[0] == "y" else ""
        raise ValueError(
            f"{names[0]} holds 0 and {_WHITE}, but {names[1]} holds 0 and 1. If {_WHITE} is the class 1, write it as 1"
            f"{void}; if it is a class of its own, pass classes=[0, 1, {_WHITE}]"
        )
    if float(higher.min()) == 1 and float(lower.min()) == 0:
        off_by_one, equal = (int(xp.count_nonzero(higher - step == lower)) for step in (1, 0))
        if off_by_one >= _TELLING_ROWS and off_by_one > equal:
            raise ValueError(
                f"{names[0]} seems to count the classes from 1, and {names[1]} from 0. If so, subtract 1 from "
                f"{names[0]} first; if both count alike, pass classes=range({int(tops[0]) + 1})"
            )


def count_classes(batch: Batch, options: Options) -> int:
    """What a cost or prior implies, or the largest label."""
    tables: tuple[Any, Any] = options.get("cost"), options.get("prior")
    for table in tables:
        if table is not None and not isinstance(table, str) and not hasattr(table, "items") and np.ndim(table):
            return max(len(table), 2)
    xp, sides = batch.xp, [batch.labels, batch.scores[..., 0]]
    ignored = encoding.matches(xp, batch.labels, batch.ignore) if batch.ignore else None

    def top(values: Array) -> float:
        if is_float(values.dtype):
            values = xp.astype(values, xp.float64)
            values = xp.where(xp.isfinite(values), values, 0)  # the scan reports these
        if ignored is not None:
            values = xp.where(ignored, xp.zeros_like(values[..., :1]), values)
        return float(values.max()) if values.size else 0

    tops = list(threads.imap(top, sides, batch.labels.size >= sizes.CPU.shared_labels_from and not batch.resident))
    if (largest := max(1.0, *tops)) >= MOST_INFERRED_CLASSES:
        raise ValueError(f"the label {largest:.0f} is too large for a column index; pass classes= to list the classes")
    if tops[0] != tops[1] and min(tops) > 0 and options.get("names") is None:
        order = 1 if tops[0] > tops[1] else -1
        higher, lower = [side if ignored is None else side[~ignored] for side in sides][::order]
        _refuse_other_numbering(higher, lower, tops[::order], ["y", "scores"][::order], xp)
    return int(largest) + 1
