"""From paths to labels and scores. Nothing is ever unpickled."""

import glob
import re
import zipfile
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from .._backend import Array, bfloat16
from .._inputs import brief, plain, suggestion
from . import columns
from .tables import Table

ARRAY_SUFFIXES = (".npy", ".npz", ".safetensors")
TABLE_SUFFIXES = (".parquet", ".pq", ".csv", ".tsv", ".txt", ".gz")
MOST_LOADED_BYTES = 8 << 30
"""Of one array that cannot be memory-mapped."""
MOST_TEXT_BYTES = 2 << 30
SIDES = ("weights", "by", "clusters")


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
    if suffix not in (".parquet", ".pq") and (size := path.stat().st_size) > MOST_TEXT_BYTES // (
        8 if suffix == ".gz" else 1
    ):
        raise ValueError(
            f"{path} has {size:,} bytes, and the limit for text is 2 GiB, or 256 MiB compressed; "
            "use Parquet, .npy or shards"
        )
    return Table(path, encoding)


def find(source: Source, name: str) -> str | None:
    """A column or array by its name, in any case if that is unambiguous."""
    close = [own for own in source.names if own.casefold() == name.casefold()]
    return name if name in close else close[0] if len(close) == 1 else None


def require(source: Source, name: str, option: str) -> str:
    if (found := find(source, name)) is None:
        raise ValueError(
            f"{source.path} has no {name!r} for --{option}; "
            f"it has {brief(source.names)}.{suggestion(name, source.names)}"
        )
    return found


def values_of(table: Table, name: str) -> Array:
    """A column of labels or keys: numbers if all spell one, else objects. An empty cell is NaN."""
    if table.is_list(name):
        return table.numbers([name])
    codes, texts = table.texts(name)
    values = [columns.value_of(text) if text else np.nan for text in texts]
    return np.array(values, dtype=object if any(isinstance(v, str) or abs(v) > 2**53 for v in values) else None)[codes]


@dataclass
class Rows:
    """What a file gives of a job. `sides` has the weights, groups and clusters."""

    y: Array = None
    scores: Array = None
    sides: dict[str, Array] = field(default_factory=dict)
    classes: Sequence[Any] | None = None
    ids: dict[str, Array] = field(default_factory=dict)
    """Its index columns, to check that two tables list the same rows."""


def _taken(source: Source, arguments: Namespace) -> set[str | None]:
    return {
        find(source, name) for name in (arguments.label, *[getattr(arguments, side, None) for side in SIDES]) if name
    }


def sides_of(source: Source, arguments: Namespace) -> dict[str, Array]:
    found = {}
    for side in SIDES:
        if (wanted := getattr(arguments, side, None)) and (name := find(source, wanted)):
            found[side] = (
                source[name]
                if isinstance(source, Arrays)
                else source.numbers([name])[:, 0]
                if side == "weights"
                else values_of(source, name)
            )
    return found


def ids_of(source: Source) -> dict[str, Array]:
    names = [name for name in source.names if columns.is_index(name) and not name.startswith(("Unnamed", "__"))]
    return {name: values_of(source, name) for name in names} if isinstance(source, Table) else {}


def read_labels(source: Source, arguments: Namespace, alone: bool) -> Rows:
    """A file's labels. If it is there for them `alone`, they need no particular name."""
    others = [name for name in source.names if name not in _taken(source, arguments) and not columns.is_index(name)]
    name = find(source, arguments.label)
    rows = Rows(sides=sides_of(source, arguments), ids=ids_of(source) if alone else {})
    if name is None and alone and isinstance(source, Table) and arguments.multilabel:
        rows.y, rows.classes = np.stack([values_of(source, own) for own in others], axis=1), others
        return rows
    if name is None and alone and len(others) == 1:
        name = others[0]
        if isinstance(source, Table) and (not isinstance(columns.value_of(name), str) or name in source.texts(name)[1]):
            raise ValueError(
                f"{source.path} seems to have no header: its first line, {name!r}, is a label; "
                f"add the line {arguments.label!r}"
            )
    if name is None:
        raise ValueError(
            f"{source.path} has no {arguments.label!r}, only {brief(source.names)}; "
            "name the labels with --label, or give a file of labels"
        )
    rows.y = source[name] if isinstance(source, Arrays) else values_of(source, name)
    return rows


def _array_scores(source: Arrays, arguments: Namespace, chosen: list[str]) -> Rows:
    others = chosen or [
        name for name in source if name not in {*_taken(source, arguments), "classes"} and not columns.is_index(name)
    ]
    usual = [name for name in others if name in ("scores", "logits", "probabilities")]
    if len(others := usual or others) != 1:
        raise ValueError(
            f"{source.path} has the arrays {brief(source.names)}; name the one of the scores with --scores"
        )
    classes = arguments.classes or (plain(source["classes"]) if "classes" in source.names else None)
    return Rows(scores=source[others[0]], classes=classes)


def _table_scores(
    table: Table,
    arguments: Namespace,
    chosen: list[str],
    labels: Rows,
    classes: Sequence[Any] | None,
    present: Sequence[Any],
) -> Rows:
    others = chosen or [name for name in table.names if name not in _taken(table, arguments)]
    if lists := [name for name in others if table.is_list(name)]:
        if len(lists) > 1:
            raise ValueError(f"{table.path} has the list columns {brief(lists)}; choose with --scores")
        return Rows(scores=table.numbers(lists), classes=classes)
    if arguments.multilabel:
        names = [require(table, name, "multilabel") for name in labels.classes or ()] or chosen
        if not names:
            raise ValueError(
                "with --multilabel, give the labels as a second table with the same column names, or list --scores"
            )
        return Rows(scores=table.numbers(names), classes=classes or names)
    if arguments.kind == "labels":
        if len(others := [name for name in others if chosen or not columns.is_index(name)]) != 1:
            raise ValueError(
                f"{table.path} has the columns {brief(others)}; name the one of the predictions with --scores"
            )
        return Rows(scores=values_of(table, others[0]), classes=classes)
    ignored = arguments.ignore or ()
    present = [
        int(v) if isinstance(v, float) and v.is_integer() else v for v in dict.fromkeys(present) if v not in ignored
    ]
    try:
        names, classes = columns.match(
            [name for name in others if chosen or table.is_numeric(name)], bool(chosen), present, classes
        )
    except ValueError as error:
        raise ValueError(f"in {table.path}, {error}") from None
    skipped = (
        np.any([labels.y == v if v == v else labels.y != labels.y for v in ignored], axis=0)
        if labels.y.ndim == 1
        else False
    )
    scores = table.numbers(names, skipped)
    return Rows(scores=scores[:, 0] if len(names) == 1 else scores, classes=classes)


def read_scores(
    source: Source,
    arguments: Namespace,
    labels: Rows,
    classes: Sequence[Any] | None = None,
    chosen: Sequence[str] | None = None,
    present: Sequence[Any] = (),
) -> Rows:
    """A file's scores. `classes` are those that earlier files settled, and `present` the labels that occur."""
    names = [require(source, name, "scores") for name in (arguments.scores or () if chosen is None else chosen)]
    if isinstance(source, Arrays):
        return _array_scores(source, arguments, names)
    return _table_scores(source, arguments, names, labels, classes or arguments.classes, present)
