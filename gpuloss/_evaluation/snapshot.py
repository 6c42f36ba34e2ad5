"""A stream's state as plain values and host arrays."""

import os
from collections.abc import Iterable, Mapping
from typing import IO, Any, NamedTuple

import numpy as np

from .._backend import Array, locate, to_numpy
from .._inputs.pairing import refuse_column_names
from .plan import Request

File = str | os.PathLike[str] | IO[bytes]


class Snapshot(NamedTuple):
    settings: dict[str, Any]
    """The evaluator's arguments."""
    shape: dict[str, Any] | None
    """What its first batch fixed; None before that."""
    totals: dict[str, Array]
    rows: dict[str, Array]


def frozen(value: Any) -> Any:
    """A copy of an option that holds only dicts, lists, ranges, NumPy arrays and scalars."""
    if value is None or type(value) in (str, int, float, bool):
        return value
    if hasattr(value, "loc") and value.ndim == 2:
        positional = list(value.index) == list(value.columns) == list(range(len(value)))
        value = value.to_numpy() if positional else value.T.to_dict()
    if hasattr(value, "items"):
        return {frozen(key): frozen(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic) or locate(value).library != "numpy":
        array = to_numpy(value)
        return array.copy() if array.ndim and array.dtype.kind in "biuf" else array.tolist()
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | range | tuple | set | frozenset):
        return [frozen(item) for item in value]
    return tuple(map(frozen, value)) if isinstance(value, tuple) else value


def of_call(request: Request, options: Mapping[str, Any], by_row: Mapping[str, Any]) -> Snapshot:
    """The empty state for a one-shot call whose rows come in blocks, each with the options that are `by_row`."""
    refuse_column_names({None: by_row.get("by")}, options)
    shared = {name: value for name, value in options.items() if name not in by_row and name != "device"}
    settings = {"request": request._asdict(), "options": shared, "groups": None, "memory_limit": np.inf}
    return Snapshot(frozen(settings), None, {}, {})
