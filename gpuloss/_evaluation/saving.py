"""The file that holds a snapshot: an uncompressed ``.npz`` whose member ``meta`` is UTF-8 JSON; see docs/loop.md."""

import json
import os
import zipfile
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np

from .._atomic import replacing
from .._backend import Array, bfloat16, is_bfloat16
from .._scan import Loss
from .migration import from_format_1
from .snapshot import File, Snapshot

FORMAT = "gpuloss-evaluator"
VERSION = 2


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
