"""Files of named arrays. Nothing is ever unpickled."""

import re
import warnings
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .._backend import Array, bfloat16

MOST_LOADED_BYTES = 8 << 30
"""Of one array that cannot be memory-mapped."""

Contents = dict[str, tuple[int, Callable[[], Array]]]
"""For each array of a file, the bytes that it may take in memory, and what loads it."""


class _RefusalError(ValueError):
    """A file is whole, but holds something that is not read."""


def _npy(path: Path) -> Contents:
    return {"": (0, partial(np.lib.format.open_memmap, path, "r"))}


def _npz(path: Path) -> Contents:
    def load(name: str) -> Array:
        with np.load(path, allow_pickle=False) as archive:
            return archive[name]

    with zipfile.ZipFile(path) as archive:
        sizes = {member.filename.removesuffix(".npy"): member.file_size for member in archive.infolist()}
    return {name: (size, partial(load, name)) for name, size in sizes.items()}


def _safetensors(path: Path) -> Contents:
    from safetensors import safe_open

    def load(name: str) -> Array:
        with safe_open(path, "numpy") as file:
            if file.get_slice(name).get_dtype() == "BF16":
                bfloat16()  # teaches NumPy the name
            return file.get_tensor(name)

    with safe_open(path, "numpy") as file:
        return {name: (path.stat().st_size, partial(load, name)) for name in file.keys()}  # noqa: SIM118


def _from_matlab(name: str, value: Any) -> Array:
    """MATLAB has no vectors, pads the rows of text, and keeps labels as doubles."""
    if not isinstance(value, np.ndarray):
        raise _RefusalError(f"has the sparse matrix {name!r}; save it after {name} = full({name})")
    if value.dtype.names:
        raise _RefusalError(f"has the struct {name!r}; save its fields, with save(FILE, '-struct', '{name}')")
    if value.ndim == 2 and 1 in value.shape:
        value = value.reshape(-1)
    if value.dtype == object:
        if any(cell.size > 1 or cell.dtype.kind != "U" for cell in value.flat):
            raise _RefusalError(f"has cells in {name!r} that are not text; save numbers as a matrix, with cell2mat")
        value = np.array(["".join(cell) for cell in value.flat])
    if value.dtype.kind == "U":
        return np.strings.strip(value)
    is_whole = value.ndim == 1 and value.dtype.kind == "f" and ((value == np.rint(value)) & (abs(value) < 2**53)).all()
    return value.astype(np.int64) if is_whole else value


def _mat(path: Path) -> Contents:
    from scipy.io import matlab

    try:
        with warnings.catch_warnings(action="ignore", category=matlab.MatReadWarning):  # objects all have one name
            variables = matlab.loadmat(path, mat_dtype=True)
    except NotImplementedError:
        raise _RefusalError("has MATLAB's version 7.3; write it again with save(FILE, '-v7')") from None
    if any(isinstance(value, matlab.MatlabOpaque) for value in variables.values()):
        raise _RefusalError(
            "holds a table, a categorical or a string array, which only MATLAB can read; "
            "write a table with writetable, and save the others after cellstr"
        )
    return {name: (0, partial(_from_matlab, name, value)) for name, value in variables.items() if name[0] != "_"}


FORMATS = {".npy": _npy, ".npz": _npz, ".safetensors": _safetensors, ".mat": _mat}


class Arrays:
    """The arrays of a file, loaded when first asked for. A .npy file has one, named ""."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._contents: Contents = self._guarded(partial(FORMATS[path.suffix.lower()], path))
        self._loaded: dict[str, Array] = {}
        self.names = list(self._contents)

    def _guarded(self, read: Callable[[], Any]) -> Any:
        try:
            return read()
        except _RefusalError as error:
            raise ValueError(f"{self.path} {error}") from None
        except Exception as error:  # each library has its own classes for a damaged file
            if isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise
            if re.search("allow_pickle|Python objects", str(error)):
                raise ValueError(
                    f"{self.path} holds Python objects, which are never unpickled; save plain numbers or text"
                ) from None
            raise ValueError(f"{self.path} is damaged, or is no {self.path.suffix} file ({error!s:.100})") from None

    def __getitem__(self, name: str) -> Array:
        size, load = self._contents[name]
        if size > MOST_LOADED_BYTES:
            raise ValueError(
                f"{self.path} would load {size:,} bytes, and the limit is {MOST_LOADED_BYTES:,}; use .npy, or shards"
            )
        if name not in self._loaded:
            self._loaded[name] = self._guarded(load)
        return self._loaded[name]

    def forget(self) -> None:
        """Free what was loaded."""
        self._loaded.clear()

    # These answer as a table's do, so that a key may be an array or a column.

    def is_list(self, name: str) -> bool:
        return False

    def has_fractions(self, name: str) -> bool:
        return self[name].dtype.kind == "f" and bool((self[name] > np.floor(self[name])).any())

    def whole_numbers(self, name: str) -> Array | None:
        values = self[name].reshape(-1)
        are_whole = values.dtype.kind in "iuf" and (np.abs(values) < 10**18).all() and not self.has_fractions(name)
        return values.astype(np.int64) if are_whole else None

    def texts(self, name: str) -> list[str]:
        values = self[name].reshape(-1)
        if values.dtype.kind == "S":
            values = np.strings.decode(values, "utf-8")
        return ["" if value != value else str(value) for value in values.tolist()]
