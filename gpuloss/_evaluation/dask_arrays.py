"""Dask arrays: an evaluator for each block of rows, and a tree of merges on the active scheduler."""

from dataclasses import replace
from typing import Any

import dask
import dask.array as da
import numpy as np

from .._backend import to_numpy
from .._inputs import Options, check_ignore, is_numeric, require_same_rows
from .._inputs.frames import keys_at
from .._inputs.groupings import argument_name, groupings_of, joined, ordered_categories
from .evaluator import Evaluator
from .plan import Request
from .report import Report
from .snapshot import Snapshot, frozen

FAN_IN = 8


def _block(settings: dict[str, Any], device: Any, start: int, arrays: dict[str, Any], titles: list[Any]) -> Snapshot:
    evaluator = Evaluator._from([Snapshot(settings, None, {}, {})], device)
    try:
        by = {title: to_numpy(arrays[argument_name(title)]) for title in titles}
        others = {name: array for name, array in arrays.items() if name not in map(argument_name, titles)}
        evaluator.update(**{"y": None} | others, by=joined(by))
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
    return options | {"classes": range(max(2, int(max(highs)) + 1))} if hard else options


def report_of_blocks(y: Any, scores: Any, options: Options, request: Request, by: Any) -> Report:
    given = {"y": y, "scores": scores, "weights": options.get("weights"), "clusters": options.get("clusters")}
    given["reference"] = options.get("reference")
    groupings = groupings_of(by, y)
    given |= {argument_name(title): keys for title, keys in groupings.items()}
    require_same_rows(**given)
    for name in map(argument_name, groupings):
        if not dask.is_dask_collection(given[name]):  # Dask takes no categories, nor chooses chunks for text
            given[name] = da.from_array(to_numpy(given[name]), chunks=-1, name=False)
    arrays = {name: da.atleast_1d(da.asarray(a)) for name, a in given.items() if a is not None}
    arrays = {name: a.compute_chunk_sizes() if np.isnan(a.shape).any() else a for name, a in arrays.items()}
    y, scores = arrays.get("y"), arrays["scores"]
    # Rows lie along the first axis that is not the classes'.
    axis = int(
        scores.ndim > 1 and options.get("class_axis", -1) in (0, -scores.ndim) and options.get("kind") != "labels"
    )
    rows, blocks = scores.chunks[axis], {}
    for name, array in arrays.items():
        own = axis if array.ndim == scores.ndim else 0
        if array.shape[own] == 1 and name not in ("y", "scores", "reference"):
            array = da.repeat(array, sum(rows), own)
        if array.shape[own] != sum(rows):
            raise ValueError(f"{name} has {array.shape[own]} rows, but scores has {sum(rows)}")
        blocks[name] = array.rechunk({i: rows if i == own else -1 for i in range(array.ndim)}).to_delayed().ravel()

    shared = {
        name: value for name, value in _with_classes(y, scores, options).items() if name not in (*given, "device")
    }
    settings = frozen({"request": request._asdict(), "options": shared, "groups": None, "memory_limit": np.inf})
    delayed, device = dask.delayed, options.get("device")
    once = delayed(settings, traverse=False)
    parts = [
        delayed(_block)(once, device, int(start), {name: own[i] for name, own in blocks.items()}, list(groupings))
        for i, start in enumerate(np.cumsum([0, *rows[:-1]]))
    ]
    while len(parts) > 1:
        parts = [delayed(_merged)(parts[i : i + FAN_IN]) for i in range(0, len(parts), FAN_IN)]
    whole = parts[0].compute()
    if whole.shape:  # blocks are plain arrays, which have no order of categories, and no keys
        whole.shape["groupings"] = {title: ordered_categories(keys) for title, keys in groupings.items()}
    report = Evaluator._from([whole], device).result()
    if not (report.worst and hasattr(given["y"], "iloc")) or dask.is_dask_collection(given["y"]):
        return report
    keys = keys_at({None: given["y"].index}, np.array([own.row for own in report.worst]))
    return replace(report, worst=tuple([own._replace(key=key) for own, key in zip(report.worst, keys, strict=True)]))
