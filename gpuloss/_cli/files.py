"""From paths to named arrays and columns. Nothing is ever unpickled."""

import glob
import re
import shlex
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from .._inputs import brief, suggestion
from .arrays import FORMATS, Arrays
from .tables import Table
from .text_tables import SheetTable, TextTable
from .typed_tables import JsonTable, ParquetTable

Source = Arrays | Table

PARQUET, JSON_LINES = (".parquet", ".pq"), (".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".xlsx", *PARQUET, *JSON_LINES)
SUFFIXES = (*FORMATS, *TABLE_SUFFIXES)
MOST_TEXT_BYTES = 2 << 30

_CONVERSION = (
    "import sys, {0}, safetensors.{1} as s; x = {2}; x = x if hasattr(x, 'items') else {{'scores': x}}; "
    "s.save_file({{k: {3} for k, v in x.items()}}, sys.argv[2])"
)
_FROM_TORCH = _CONVERSION.format(
    "torch", "torch", "torch.load(sys.argv[1], 'cpu')", "torch.as_tensor(v).detach().contiguous().clone()"
)
_FROM_PICKLE = _CONVERSION.format(
    "pickle, numpy", "numpy", "pickle.load(open(sys.argv[1], 'rb'))", "numpy.ascontiguousarray(v)"
)
_PICKLES = {".pt": _FROM_TORCH, ".pth": _FROM_TORCH, ".pkl": _FROM_PICKLE, ".pickle": _FROM_PICKLE}


def expand(pattern: str | None) -> list[Path]:
    """A file, or the shards in a folder or under a pattern, with "2" before "10"."""
    if pattern is None:
        return []
    path = Path(pattern)
    if path.is_file():
        return [path]
    found = (
        [p for p in path.iterdir() if p.name[0] not in "._~" and p.suffix.lower() in SUFFIXES]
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


def _unread(path: Path) -> ValueError:
    if code := _PICKLES.get(path.suffix.lower()):
        both = shlex.join([str(path), str(path.with_suffix(".safetensors"))])
        return ValueError(
            f"{path} is a pickle, and pickles are never read, since they can run code. Save a data frame as Parquet. "
            f'If it holds arrays and you trust it, convert it with: python -c "{code}" {both}'
        )
    return ValueError(f"{path} has no known format; use {', '.join(SUFFIXES)}")


def open_file(path: Path, arguments: Namespace) -> Source:
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise _unread(path)
    if not (size := path.stat().st_size):
        raise ValueError(f"{path} is empty")
    if suffix in FORMATS:
        return Arrays(path)
    if suffix in PARQUET:
        return ParquetTable(path)
    if size > (MOST_TEXT_BYTES // 8 if suffix in (".gz", ".xlsx") else MOST_TEXT_BYTES):
        raise ValueError(
            f"{path} has {size:,} bytes, and the limit for text is 2 GiB, or 256 MiB compressed; "
            "use Parquet, .npy or shards"
        )
    if path.name.lower().removesuffix(".gz").endswith(JSON_LINES):
        return JsonTable(path)
    return SheetTable(path, arguments.sheet) if suffix == ".xlsx" else TextTable(path, arguments.encoding)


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
