"""Dask arrays: an evaluator for each block of rows, and a tree of merges on the active scheduler."""

from dataclasses import replace
from typing import Any

import dask
import dask.array as da
import numpy as np

from .._backend import to_numpy
from .._inputs import Options, check_ignore, is_labelled, is_numeric, require_same_rows
from .._inputs.frames import keys_at
from .._inputs.groupings import groupings_of, ordered_categories
from .._inputs.numbering import may_be_numbered_apart, refuse_other_numbering
from .._inputs.per_row import converted, each_array, per_row, rows_of
from .evaluator import Evaluator
from .plan import Request
from .report import Report
from .snapshot import Snapshot, of_call

FAN_IN = 8
ROWS_LOOKED_AT = 1 << 22


def _block(empty: Snapshot, device: Any, start: int, y: Any = None, **arrays: Any) -> Snapshot:
    evaluator = Evaluator._from([empty], device)
    try:
        evaluator.update(y, **converted(arrays, lambda name, own: to_numpy(own) if name.startswith("by") else own))
        return evaluator._snapshot()
    except ValueError as error:
        raise ValueError(
            f"in the block that starts at row {start}: {str(error).replace(' in batch 0,', ' at')}"
        ) from None


def _merged(parts: list[Snapshot]) -> Snapshot:
    return Evaluator._from(parts, "cpu")._snapshot()


def _with_classes(y: Any, scores: Any, options: Options) -> Options:
    """Settle over all blocks what a one-shot call reads off the labels: their number, or -1/+1."""
    if y is None or options.get("kind") == "log_likelihood":
        return options
    hard, axis = options.get("kind") == "labels", options.get("class_axis", -1)
    binary = axis is None or scores.ndim == 1 or scores.shape[axis] <= 2
    if options.get("classes") is not None or options.get("multilabel") or not is_numeric(y) or not (hard or binary):
        return options
    ignored = [value for value in check_ignore(options.get("ignore")) if isinstance(value, int | float)]
    kept = ~da.isin(y, ignored) & da.isfinite(y)
    labels = [da.where(kept, values, 0) for values in ([y, scores.reshape(y.shape)] if hard else [y])]
    lows, highs = dask.compute([a.min() for a in labels], [a.max() for a in labels])
    if min(lows) == -1 and max(highs) <= 1:
        return options | {"classes": (-1, 1)}
    if hard and may_be_numbered_apart(tops := list(map(float, highs)), options):
        firsts = dask.compute(*[array.ravel()[:ROWS_LOOKED_AT] for array in (y, scores, kept)])
        true, predicted, counted = map(to_numpy, firsts)
        refuse_other_numbering(np, true, predicted, counted, tops)
    return options | {"classes": range(max(2, int(max(highs)) + 1))} if hard else options


def _as_dask(name: str, value: Any) -> Any:
    if name.startswith("by") and not dask.is_dask_collection(value):
        return da.atleast_1d(da.from_array(to_numpy(value), chunks=-1, name=False))  # Dask chooses no chunks for text
    if is_labelled(value) and not dask.is_dask_collection(value):
        value = np.asarray(value)
    array = da.atleast_1d(da.asarray(value))
    return array.compute_chunk_sizes() if np.isnan(array.shape).any() else array


def report_of_blocks(y: Any, scores: Any, options: Options, request: Request, by: Any) -> Report:
    given = per_row(options, y=y, scores=scores, by=by, cost=None)
    require_same_rows(**each_array(given))
    arrays = converted(given, _as_dask)
    scores = arrays["scores"]
    # Rows lie along the first axis that is not the classes'.
    axis = int(
        scores.ndim > 1 and options.get("class_axis", -1) in (0, -scores.ndim) and options.get("kind") != "labels"
    )
    rows = scores.chunks[axis]

    def in_blocks(name: str, array: Any) -> Any:
        own = axis if array.ndim == scores.ndim else 0
        if array.shape[own] == 1 and name not in ("y", "scores", "reference"):
            array = da.repeat(array, sum(rows), own)
        if array.shape[own] != sum(rows):
            raise ValueError(f"{name} has {array.shape[own]} rows, but scores has {sum(rows)}")
        return array.rechunk({i: rows if i == own else -1 for i in range(array.ndim)}).to_delayed().ravel()

    blocks, delayed, device = converted(arrays, in_blocks), dask.delayed, options.get("device")
    empty = delayed(of_call(request, _with_classes(arrays.get("y"), scores, options), given), traverse=False)
    parts = [
        delayed(_block)(empty, device, int(start), **rows_of(blocks, i))
        for i, start in enumerate(np.cumsum([0, *rows[:-1]]))
    ]
    while len(parts) > 1:
        parts = [delayed(_merged)(parts[i : i + FAN_IN]) for i in range(0, len(parts), FAN_IN)]
    whole = parts[0].compute()
    if whole.shape:  # blocks are plain arrays, which have no order of categories, and no keys
        whole.shape["groupings"] = {title: ordered_categories(keys) for title, keys in groupings_of(by, y).items()}
    report = Evaluator._from([whole], device).result()
    if not (report.worst and hasattr(y, "iloc")) or dask.is_dask_collection(y):
        return report
    keys = keys_at({None: y.index}, np.array([own.row for own in report.worst]))
    return replace(report, worst=tuple([own._replace(key=key) for own, key in zip(report.worst, keys, strict=True)]))
