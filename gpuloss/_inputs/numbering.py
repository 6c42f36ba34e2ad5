"""Hard labels without `classes`: how many classes they have, and whether both sides number them alike."""

from typing import Any

import numpy as np

from .._backend import Array, is_float, sizes, threads
from . import encoding
from .batch import Batch
from .display import titles_of
from .options import Options

MOST_INFERRED_CLASSES = 1 << 26
_TELLING_ROWS = 10
"""Fewer predictions may all be off by one by chance."""
WHITE = 255
"""How an image of a mask writes the class 1."""


def may_be_numbered_apart(tops: list[float], options: Options) -> bool:
    """From the largest label and the largest prediction. Names for all classes vouch for their numbers."""
    return 0 < min(tops) < max(tops) and len(titles_of(options.get("names"), None)) <= max(tops)


def refuse_other_numbering(xp: Any, labels: Array, predicted: Array, kept: Array | None, tops: list[float]) -> None:
    """Where the largest values of the two sides, `tops`, differ. `kept` marks the rows that count, if not all do."""
    order = 1 if tops[0] > tops[1] else -1
    (higher, lower), (high, low), names = [labels, predicted][::order], tops[::order], ["y", "scores"][::order]
    if (high, low) != (WHITE, 1) and xp.any(higher == 0 if kept is None else (higher == 0) & kept):
        return  # the usual case, which needs no copy of the rows
    if kept is not None:
        higher, lower = higher[kept], lower[kept]
    if (high, low) == (WHITE, 1) and not xp.any(higher == 1):
        void = f"; if it marks rows to leave out, pass ignore={WHITE}" if order == 1 else ""
        raise ValueError(
            f"{names[0]} holds 0 and {WHITE}, but {names[1]} holds 0 and 1. If {WHITE} is the class 1, write it as 1"
            f"{void}; if it is a class of its own, pass classes=[0, 1, {WHITE}]"
        )
    if higher.size < _TELLING_ROWS or not 0 < (least := float(higher.min())) < high or float(lower.min()) == low:
        return
    alike, step = f"if both number them alike, pass classes=range({int(high) + 1})", int(high - low)
    if least > low:
        raise ValueError(
            f"y and scores have no class in common. Write the predictions as y writes the labels, which if they are "
            f"places among the sorted labels is numpy.unique(y)[scores]; {alike}"
        )
    if least >= step:
        shifted = higher - step == lower
        counts = [int(xp.count_nonzero(rows)) for rows in (shifted, shifted & (lower < low), higher == lower)]
        if counts[0] >= max(_TELLING_ROWS, 1.5 * counts[2]) and counts[1]:
            remedy = f"add {step} to scores" if order == 1 else f"subtract {step} from scores"
            raise ValueError(
                f"{names[0]} seems to count the classes from {step}, and {names[1]} from 0. "
                f"If so, {remedy} first; {alike}"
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
    if may_be_numbered_apart(tops, options):
        refuse_other_numbering(xp, sides[0], sides[1], None if ignored is None else ~ignored, tops)
    return int(largest) + 1
