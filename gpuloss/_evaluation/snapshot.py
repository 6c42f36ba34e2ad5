"""A stream's state as plain values and host arrays, and the file that holds them.

The file is an uncompressed ``.npz``. Its member ``meta`` is UTF-8 JSON; docs/loop.md has the rest.
"""

import json
import os
import zipfile
from collections.abc import Container, Iterable, Mapping
from contextlib import nullcontext
from typing import IO, Any, NamedTuple

import numpy as np

from .._atomic import replacing
from .._backend import Array, bfloat16, is_bfloat16, locate, to_numpy
from .._scan import Loss
from .migration import from_format_1
from .plan import Request

FORMAT = "gpuloss-evaluator"
VERSION = 2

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


def of_call(request: Request, options: Mapping[str, Any], by_row: Container[str]) -> Snapshot:
    """The empty state for a one-shot call whose rows come in blocks, each with the options that are `by_row`."""
    shared = {name: value for name, value in options.items() if name not in by_row and name != "device"}
    settings = {"request": request._asdict(), "options": shared, "groups": None, "memory_limit": np.inf}
    return Snapshot(frozen(settings), None, {}, {})


def _encode(value: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(value, np.ndarray):
        name = f"array_{len(arrays)}"
        arrays[name] = value.view(np.uint16) if is_bfloat16(value.dtype) else value
        return {"bfloat16" if is_bfloat16(value.dtype) else "array": name}
    if isinstance(value, Loss):
        return {"loss": [str(value), _encode(value.steps, arrays), value.higher_is_better]}
    if isinstance(value, Mapping):
        return {"items": [[_encode(key, arrays), _encode(item, arrays)] for key, item in value.items()]}
    if isinstance(value, range):
        return {"range": [value.start, value.stop, value.step]}
    if isinstance(value, list | tuple | set | frozenset):
        items = [_encode(item, arrays) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if value is None or isinstance(value, str | int | float):
        return value
    raise ValueError(f"{value!r:.60} cannot be saved; class and group names must be text or numbers")


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(f"{name}.npy") as member:
        try:
            return np.lib.format.read_array(member, allow_pickle=False)
        finally:
            # The checksum is tested only at a member's end, and a damaged header can make NumPy stop short of that,
            # with a wrong array or with any error. The checksum's error takes the place of either.
            while member.read(1 << 20):
                pass


def _decode(value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, list):
        return [_decode(item, archive) for item in value]
    if not isinstance(value, dict):
        return value
    ((form, content),) = value.items()
    if form in ("array", "bfloat16"):
        array = _read_array(archive, content)
        return array if form == "array" else array.view(bfloat16())
    if form == "loss":
        return Loss.from_steps(*_decode(content, archive))
    return range(*content) if form == "range" else {"items": dict, "tuple": tuple}[form](_decode(content, archive))


def write(snapshot: Snapshot, path: File) -> None:
    arrays: dict[str, Any] = {}
    meta = {"format": FORMAT, "version": VERSION, "state": _encode(snapshot._asdict(), arrays)}
    with replacing(path) if isinstance(path, str | os.PathLike) else nullcontext(path) as file:
        np.savez(file, meta=np.frombuffer(json.dumps(meta).encode(), np.uint8), **arrays)


def read(path: File) -> Snapshot:
    refusal = f"{path} is not a whole file from Evaluator.save: it is truncated, damaged, or something else"
    with open(path, "rb") if isinstance(path, str | bytes | os.PathLike) else nullcontext(path) as file:
        try:
            with zipfile.ZipFile(file) as archive:
                meta = json.loads(_read_array(archive, "meta").tobytes())
                is_ours, version = meta["format"] == FORMAT, meta["version"]
                if is_ours and version <= VERSION:
                    state = _decode(meta["state"], archive)
                    if version == 1:
                        from_format_1(state)
                    return Snapshot(**state)
        except MemoryError:
            raise
        except Exception as error:  # damage can name any compression or encryption, and each fails in its own way
            raise ValueError(refusal) from error
    if not is_ours:
        raise ValueError(refusal)
    raise ValueError(f"{path} has format version {version}, and this gpuloss reads up to {VERSION}; upgrade gpuloss")
