"""Scores that are not yet computed, and the blocks of rows in which they are."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from .._backend import HOST_ORIGIN, Array, locate
from .arrays import as_array
from .classes import ignored_labels
from .encoding import IGNORED_CODE, encode, index_text, occurring
from .frames import is_labelled, keys_at, require_same_rows
from .groupings import groupings_of
from .options import Options
from .per_row import Arguments, converted, each_array, rows_of
from .shapes import spread

SCORED = ("scores", "reference")
"""The arguments that may be a `Head`."""
LISTED_ROWS = 1 << 19
"""The rows whose positions are held at once. A device is waited for once for so many."""
MOST_BYTES, MOST_ROWS = 320 << 20, 1 << 16
"""Of one block, for both models."""
HOST_BYTES, HOST_ROWS = 8 << 20, 256
"""A block on the host stays in cache, unless it would then have too few rows to pay for reading the layer."""
ROW_MULTIPLE = 64
"""Matrix products are quickest on whole tiles of rows. A layer of unknown width starts with one tile."""


@dataclass(frozen=True, eq=False, repr=False)
class Head:
    """Scores that are not yet computed: a model's hidden states, and its last layer.

    Pass it for `scores` or `reference`. The rows go through the layer in blocks, so the scores never exist whole.
    Ignored rows are dropped before the layer, and no gradient is kept.

    Parameters
    ----------
    hidden : array
        The H features of each row along the last axis, such as (batch, tokens, H).
    layer : array or callable
        A K x H matrix of the same library, or a function from n x H rows to their n x K scores, such as
        ``model.lm_head``. It must treat each row on its own.

    Examples
    --------
    >>> import gpuloss as gl
    >>> hidden, layer = np.array([[2.0, 0.0], [0.0, 1.0]]), np.array([[1.0, 0.0], [0.0, 1.0], [-1.0, -1.0]])
    >>> gl.evaluate([0, 2], Head(hidden, layer), kind="logits")["accuracy"]
    0.5
    """

    hidden: Array
    layer: Array | Callable[[Array], Array]

    def __post_init__(self) -> None:
        hidden, layer = self.hidden, self.layer
        if getattr(hidden, "ndim", 0) < 2 or is_labelled(hidden):
            raise ValueError(f"hidden must be an array with each row's features on its last axis, not {_kind(hidden)}")
        if callable(layer):
            return
        if getattr(layer, "ndim", 0) != 2 or is_labelled(layer):
            raise ValueError(f"layer must be a K x H matrix, or a function of a block of rows, not {_kind(layer)}")
        if layer.shape[1] != (width := hidden.shape[-1]):
            advice = "; pass layer.T" if layer.shape[0] == width else ""
            raise ValueError(f"hidden has {width} features, so layer must be K x {width}, not {_kind(layer)}{advice}")
        if locate(layer)[:2] != locate(hidden)[:2]:
            raise ValueError("hidden and layer must be arrays of one library, on one device")
        torch = sys.modules.get("torch")
        if torch and torch.is_tensor(layer) and torch.promote_types(hidden.dtype, layer.dtype) != layer.dtype:
            raise ValueError(f"hidden is {hidden.dtype}, but layer is {layer.dtype}; convert one to the other's dtype")

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(
            "a Head never holds all its scores, and this call needs them. Compute them first; "
            "or name what you want among the metrics of evaluate, which takes a Head"
        )

    def __repr__(self) -> str:
        return f"Head({_kind(self.hidden)}, {_kind(self.layer)})"


def _kind(value: Any) -> str:
    name = type(value).__name__
    return f"{name} of the shape {tuple(value.shape)}" if hasattr(value, "shape") else name


def has_head(scores: Any, reference: Any = None) -> bool:
    return isinstance(scores, Head) or isinstance(reference, Head)


def _require_same_columns(shapes: list[tuple[int, ...]]) -> None:
    if len(set(widths := list(map(math.prod, shapes)))) > 1:
        raise ValueError(f"reference has {widths[1]} columns, but scores has {widths[0]}; they must be the same")


class _Source:
    """The scores of one model for any rows: a Head's, or those of a plain array beside a Head."""

    def __init__(self, name: str, value: Any) -> None:
        self.name, self.layer = name, value.layer if isinstance(value, Head) else None
        array = value.hidden if isinstance(value, Head) else value
        self.origin = locate(array)
        self.array = as_array(name, array, None, HOST_ORIGIN) if self.origin == HOST_ORIGIN else array
        self.columns: tuple[int, ...] | None = None
        """The shape of a row's scores, from the first block on."""
        self._itemsize = self.array.dtype.itemsize
        self._buffer: Array = None

    def row_bytes(self, row_axes: int) -> int | None:
        """The memory that a row of a block takes, if that is known yet."""
        gathered: int = math.prod(self.array.shape[row_axes:]) * self.array.dtype.itemsize
        if self.layer is None:
            return gathered
        declared = getattr(self.layer, "out_features", None) if callable(self.layer) else len(self.layer)
        if (width := declared if self.columns is None else math.prod(self.columns)) is None:
            return None
        torch = sys.modules.get("torch")
        if not callable(self.layer) or (torch and type(self.layer) is torch.nn.Linear):
            return int(gathered + width * self._itemsize)
        return int(gathered + 3 * width * max(self._itemsize, 4))  # room for the steps of 30 * tanh(x.float() / 30)

    def _product(self, rows: Array) -> Array:
        """On the host, each block's scores take the place of the last, since fresh pages are slow to touch."""
        matrix: Array = self.layer
        if self.origin.library == "torch":  # which promotes nothing in a product
            rows = rows.to(matrix.dtype)
        if self._buffer is not None and len(rows) <= len(self._buffer):
            return sys.modules[self.origin.library].matmul(rows, matrix.T, out=self._buffer[: len(rows)])
        scores = rows @ matrix.T
        if self.origin.cuda is None and self.origin.library != "jax" and scores.dtype == rows.dtype == matrix.dtype:
            self._buffer = scores
        return scores

    def block(self, index: tuple[Array, ...], first_row: str) -> Array:
        """The scores of the rows at `index`, which has an array of this library for each of the rows' axes."""
        torch = sys.modules.get("torch")
        with torch.no_grad() if torch else nullcontext():
            rows = self.array[index]
            if self.layer is None:
                return rows
            scores = self.layer(rows) if callable(self.layer) else self._product(rows)
        shape, found = tuple(getattr(scores, "shape", ())), f"the layer of {self.name} gave {_kind(scores)}"
        if len(shape) not in (1, 2) or shape[0] != len(rows) or is_labelled(scores):
            raise ValueError(f"{found} for {len(rows)} rows from {first_row} on; it must give an n x K array of scores")
        if self.columns not in (None, shape[1:]):
            raise ValueError(
                f"{found} from {first_row} on, but {math.prod(self.columns or ())} columns before; "
                "it must give every row the same columns"
            )
        self.columns, self._itemsize = shape[1:], scores.dtype.itemsize
        return scores


class Blocks:
    """A call's arrays, of which `scores` or `reference` is a Head, as blocks of the rows that are not ignored.

    Labels, weights, groups, clusters and costs come to the host once, so that no block has to wait for a device.
    """

    def __init__(self, given: Arguments, options: Options) -> None:
        self.groupings = groupings_of(given.get("by"), given.get("y"))
        self._index = given["y"].index if hasattr(given.get("y"), "iloc") else None
        self._leader = next(name for name in SCORED if isinstance(given.get(name), Head))
        self.shape: tuple[int, ...] = tuple(given[self._leader].hidden.shape[:-1])
        """That of the rows."""
        if options.get("class_axis", -1) not in (-1, None, 1 if len(self.shape) == 1 else -1):
            raise ValueError(
                "a Head has its features, and so its classes, on the last axis; move them there in hidden, "
                "as with movedim or moveaxis, and leave class_axis out"
            )
        for name, value in (arrays := each_array(given)).items():
            if is_labelled(value) and len(value.shape) > 1:
                raise ValueError(f"{name} is a table, but a Head has no names to pair its columns by; pass an array")
        require_same_rows(**arrays)
        self._ignore = ignored_labels(options)
        self._sources = [_Source(name, given[name]) for name in SCORED if name in given]
        self.origin = self._sources[0].origin
        for source in self._sources:
            own = tuple(source.array.shape)
            if (own[: len(self.shape)] if source.layer is None else own[:-1]) != self.shape:
                raise self._mismatch(source.name, own)
        self._host = self._on_host(given, bool(options.get("multilabel")))

    def _mismatch(self, name: str, shape: tuple[int, ...]) -> ValueError:
        return ValueError(f"{name} has the shape {shape}, but the Head of {self._leader} has the rows {self.shape}")

    def _on_host(self, given: Arguments, multilabel: bool) -> Arguments:
        """All but the scores, each with the rows' axes first."""
        found, cells = {}, self.shape
        if "y" in given:
            labels = as_array("y", given["y"], None, HOST_ORIGIN, labels=True)
            if not multilabel and labels.squeeze().shape == tuple(n for n in self.shape if n != 1):
                labels = labels.reshape(self.shape)
            elif labels.shape[:-1] != self.shape:
                raise self._mismatch("y", labels.shape)
            found["y"], cells = labels, labels.shape

        def for_each_row(name: str, value: Any) -> Array:
            array = as_array(name, value, None, HOST_ORIGIN, name != "weights")
            return spread(np, name, array, cells if array.ndim > len(self.shape) else self.shape, None, multilabel)

        return found | converted({name: own for name, own in given.items() if name not in ("y", *SCORED)}, for_each_row)

    def key_of(self, row: int) -> Any:
        return None if self._index is None else keys_at({None: self._index}, np.array([row]))[0]

    def groups_in(self, title: Any) -> list[Any]:
        """Those of one grouping that the blocks may not show, because their rows may all be ignored."""
        return occurring(groupings_of(self._host["by"])[title]) if self._ignore else []

    def spans(self) -> Iterator[tuple[range, Array]]:
        """Runs of rows, counted in C order and few enough to list, each with those of them that are not ignored."""
        rows, step = math.prod(self.shape), LISTED_ROWS
        for start in range(0, rows, step):
            span = range(start, min(start + step, rows))
            positions = np.arange(span.start, span.stop)
            if self._ignore and "y" in self._host:
                labels = self._host["y"][np.unravel_index(positions, self.shape)]
                counts = encode(np, labels, (), self._ignore) != IGNORED_CODE
                positions = positions[counts.reshape(len(span), -1).any(axis=1)]
            yield span, positions

    def _rows_in_block(self) -> int:
        known = [source.row_bytes(len(self.shape)) for source in self._sources]
        if None in known:
            return ROW_MULTIPLE
        row_bytes = max(1, sum(filter(None, known)))
        rows = min(MOST_BYTES // row_bytes, MOST_ROWS)
        if self.origin.cuda is None:
            rows = min(rows, max(HOST_ROWS, HOST_BYTES // row_bytes))
        return rows - rows % ROW_MULTIPLE or max(rows, 1)

    def each(self, positions: Array, take: Callable[[Array, dict[str, Array]], None]) -> None:
        """Call `take` with the positions and the arrays of each block of these rows. It must not keep the scores."""
        index: tuple[Array, ...] = np.unravel_index(positions, self.shape)
        indices = [[source.origin.export(np.ascontiguousarray(axis)) for axis in index] for source in self._sources]
        start = 0
        while start < len(positions):
            rows = slice(start, start + self._rows_in_block())
            first_row = index_text(positions[start], self.shape)
            arrays = rows_of(self._host, tuple(axis[rows] for axis in index))
            for source, own in zip(self._sources, indices, strict=True):
                arrays[source.name] = source.block(tuple(axis[rows] for axis in own), first_row)
            _require_same_columns([tuple(arrays[source.name].shape[1:]) for source in self._sources])
            take(positions[rows], arrays)
            start = rows.stop
