"""From paths to named arrays and columns. Nothing is ever unpickled."""

import glob
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .._backend import Array, bfloat16
from .._inputs import brief, suggestion
from .tables import ParquetTable, Table
from .text_tables import TextTable

ARRAY_SUFFIXES = (".npy", ".npz", ".safetensors")
TABLE_SUFFIXES = (".parquet", ".pq", ".csv", ".tsv", ".txt", ".gz")
MOST_LOADED_BYTES = 8 << 30
"""Of one array that cannot be memory-mapped."""
MOST_TEXT_BYTES = 2 << 30


def expand(pattern: str) -> list[Path]:
    """A file, or the shards in a folder or under a pattern, with "2" before "10"."""
    path = Path(pattern)
    if path.is_file():
        return [path]
    found = (
        [p for p in path.iterdir() if p.name[0] not in "._" and p.suffix.lower() in ARRAY_SUFFIXES + TABLE_SUFFIXES]
        if path.is_dir()
        else map(Path, glob.glob(pattern))
    )
    files = sorted(
        filter(Path.is_file, found),
        key=lambda p: [int(s) if i % 2 else s for i, s in enumerate(re.split(r"([0-9]+)", str(p)))],
    )
    if not files:
        raise ValueError(f"{pattern} is no file, and names no shards")
    return files


class Arrays(Mapping[str, Array]):
    """The arrays of a file, loaded when first asked for. A .npy file has one, named ""."""

    def __init__(self, path: Path) -> None:
        self.path, self._suffix = path, path.suffix.lower()
        self._sizes: dict[str, int] = self._guarded(self._list)
        self._loaded: dict[str, Array] = {}

    def _guarded(self, read: Any, *arguments: Any) -> Any:
        try:
            return read(*arguments)
        except (MemoryError, OSError):
            raise
        except Exception as error:  # each library has its own classes for a damaged file
            if re.search("allow_pickle|Python objects", str(error)):
                raise ValueError(
                    f"{self.path} holds Python objects, which are never unpickled; save plain numbers or text"
                ) from None
            raise ValueError(f"{self.path} is damaged, or is no {self._suffix} file ({str(error)[:100]})") from None

    def _list(self) -> dict[str, int]:
        if self._suffix == ".npz":
            with zipfile.ZipFile(self.path) as archive:
                return {member.filename.removesuffix(".npy"): member.file_size for member in archive.infolist()}
        if self._suffix == ".safetensors":
            from safetensors import safe_open

            with safe_open(self.path, "numpy") as file:
                return dict.fromkeys(file.keys(), self.path.stat().st_size)
        return {"": 0}

    def _load(self, name: str) -> Array:
        if self._suffix == ".npy":
            return np.lib.format.open_memmap(self.path, "r")
        if self._suffix == ".npz":
            with np.load(self.path, allow_pickle=False) as archive:
                return archive[name]
        from safetensors import safe_open

        with safe_open(self.path, "numpy") as file:
            if file.get_slice(name).get_dtype() == "BF16":
                bfloat16()  # teaches NumPy the name
            return file.get_tensor(name)

    def __getitem__(self, name: str) -> Array:
        if self._sizes[name] > MOST_LOADED_BYTES:
            raise ValueError(
                f"{self.path} would load {self._sizes[name]:,} bytes, and the limit is {MOST_LOADED_BYTES:,}; "
                "use .npy, or shards"
            )
        if name not in self._loaded:
            self._loaded[name] = self._guarded(self._load, name)
        return self._loaded[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._sizes)

    def __len__(self) -> int:
        return len(self._sizes)

    @property
    def names(self) -> list[str]:
        return list(self._sizes)


Source = Arrays | Table


def open_file(path: Path, encoding: str) -> Source:
    suffix = path.suffix.lower()
    if suffix in ARRAY_SUFFIXES:
        return Arrays(path)
    if suffix not in TABLE_SUFFIXES:
        raise ValueError(
            f"{path} has no known format; "
            f"use {', '.join(ARRAY_SUFFIXES)}, .parquet, .csv or .tsv (pickles are never read)"
        )
    if suffix in (".parquet", ".pq"):
        return ParquetTable(path)
    if (size := path.stat().st_size) > (MOST_TEXT_BYTES // 8 if suffix == ".gz" else MOST_TEXT_BYTES):
        raise ValueError(
            f"{path} has {size:,} bytes, and the limit for text is 2 GiB, or 256 MiB compressed; "
            "use Parquet, .npy or shards"
        )
    return TextTable(path, encoding)


def find(names: Iterable[str], name: str) -> str | None:
    """A column or array by its name, in any case if that is unambiguous."""
    close = [own for own in names if own.casefold() == name.casefold()]
    return name if name in close else close[0] if len(close) == 1 else None


def require(source: Source, name: str, option: str) -> str:
    if source.names == [""]:
        raise ValueError(f"{source.path} holds one array with no name, so --{option} needs an .npz file or a table")
    if (found := find(source.names, name)) is None:
        raise ValueError(
            f"{source.path} has no {name!r} for --{option}; "
            f"it has {brief(source.names)}.{suggestion(name, source.names)}"
        )
    return found
