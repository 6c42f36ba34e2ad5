"""The row scan as a vector loop; `numpy.summarize` is its definition."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._compile import Function, Value, Variable, xp
from .reductions import REDUCTIONS, restated, steps
from .rows import WHOLE_NUMBERS
from .traverse import RUN, SHORT_ROW, TILE, Tile

_MERGES = {"sum": operator.add, "max": xp.larger, "min": xp.smaller}


class Found:
    """A buffer for the labels of a tile's rows, and for each of these numbers that the scan finds in them."""

    def __init__(self, f: Function, real: Any, names: Sequence[str], kind: str | None) -> None:
        self.logits, self.padding = kind == "logits", 0.0 if kind == "probabilities" else -np.inf
        self.sums = [name for name in names if name in REDUCTIONS and REDUCTIONS[name].merge == "sum"]
        dtypes = dict.fromkeys(WHOLE_NUMBERS, xp.int32) | dict.fromkeys(self.sums, xp.float64)
        self.f, self.dtypes = f, {name: dtypes.get(name, real) for name in ("label", "truth", *names)}
        self._buffers = {name: f.buffer(TILE * dtype.itemsize) for name, dtype in self.dtypes.items()}

    def read(self, name: str, row: Value, lanes: int = 0) -> Any:
        return self.f.load(self._buffers[name] + row * self.dtypes[name].itemsize, self.dtypes[name], lanes)

    def write(self, name: str, row: Value, x: Value) -> None:
        self.f.store(self._buffers[name] + row * self.dtypes[name].itemsize, x.astype(self.dtypes[name]))


class _Lanes:
    """What each lane has found. Scores pass twice: first for the top one, then for all that depends on it."""

    def __init__(self, tile: Tile, found: Found) -> None:
        self.f, self.logits = tile.f, found.logits
        self.reductions = [name for name in REDUCTIONS if name in found.dtypes]
        self.last = (tile.columns - 1).astype(np.int32).spread(tile.lanes)

        def variable(start: float, dtype: Any) -> Variable:
            return Variable(tile.f.number(start, dtype).spread(tile.lanes))

        starts = {"top": -np.inf, "rank": 0} | {name: REDUCTIONS[name].start for name in self.reductions}
        self.state = {name: variable(x, found.dtypes[name]) for name, x in starts.items() if name in found.dtypes}
        if "predicted" in found.dtypes:
            self.state["predicted"] = Variable(self.last)
        self.narrow_sums = {name: variable(0, tile.real) for name in found.sums}
        self.has_nan = variable(0, xp.bool)

    def _update(self, name: str, change: Callable[[Any], Any]) -> None:
        if name in self.state:
            self.state[name].value = change(self.state[name].value)

    def first(self, x: Any) -> None:
        self.has_nan.value |= xp.isnan(x)
        self._update("top", lambda top: xp.larger(top, x))

    def second(self, x: Any, column: Any, top: Any, truth: Any, label: Any) -> None:
        self._update("predicted", lambda best: xp.where(x == top, xp.smaller(best, column), best))
        self._update("rank", lambda rank: xp.where((x > truth) | ((x == truth) & (column < label)), rank + 1, rank))
        with self.f.contracting():
            for name, step in steps(xp, self.reductions, self.logits, x, column, label, top).items():
                partial = self.narrow_sums.get(name, self.state[name])
                partial.value = _MERGES[REDUCTIONS[name].merge](partial.value, step)

    def settle(self) -> None:
        """Move the narrow sums into the wide ones."""
        for name, part in self.narrow_sums.items():
            self.state[name].value += part.value
            part.value = 0

    def rise(self, before: Any) -> None:
        """Restate what earlier columns gave, where the top score is now above `before`."""
        top = self.state["top"].value
        self._update("predicted", lambda best: xp.where(top > before, self.last, best))
        if self.logits:
            partials = {name: self.state[name].value for name in self.reductions}
            for name, value in restated(xp, partials, before, top).items():
                self.state[name].value = value

    def folded(self, name: str) -> Value:
        """Over the lanes."""
        merge = (
            REDUCTIONS[name].merge if name in REDUCTIONS else {"top": "max", "predicted": "min", "rank": "sum"}[name]
        )
        return self.state[name].value.fold(_MERGES[merge])  # type: ignore[no-any-return]


def _fetch_truth(tile: Tile, found: Found, row: Value) -> None:
    found.write("truth", row, tile.f.load(tile.address(row, found.read("label", row)), tile.view.dtype))


def _along(tile: Tile, found: Found) -> None:
    f = tile.f
    group = xp.where(tile.columns <= 256, f.number(8), 1)  # short rows go together, so that their latencies overlap
    for begin in f.range(0, tile.count, group):
        end = xp.smaller(begin + group, tile.count)
        for row in f.range(begin, end):
            lanes = _Lanes(tile, found)
            lanes.first(f.load(tile.address(row, tile.columns - tile.lanes), tile.view.dtype, tile.lanes))
            for x, _ in tile.along(row, 0, tile.columns):
                lanes.first(x)
            found.write("top", row, xp.where(lanes.has_nan.value.any(), np.nan, lanes.folded("top")))
            _fetch_truth(tile, found, row)
        for row in f.range(begin, end):
            lanes = _Lanes(tile, found)
            given = [found.read(name, row).spread(tile.lanes) for name in ("top", "truth", "label")]
            lanes.second(*tile.tail(row, found.padding), *given)
            for start in f.range(0, tile.columns, RUN * tile.lanes):
                for x, column in tile.along(row, start, xp.smaller(start + RUN * tile.lanes, tile.columns), True):
                    lanes.second(x, column, *given)
                lanes.settle()
            for name in lanes.state:
                if name != "top":
                    found.write(name, row, lanes.folded(name))


def _cheapest(tile: Tile, masses: Value) -> Any:
    f, lanes, real = tile.f, tile.lanes, tile.real
    least, cheapest = Variable(f.number(np.inf, real).spread(lanes)), Variable(f.number(0, np.int32).spread(lanes))
    for predicted in f.range(0, tile.columns):
        expected = Variable(f.number(0, real).spread(lanes))
        for j in f.range(0, tile.columns):
            regret = f.load(f.argument("regret") + (predicted * tile.columns + j) * real.itemsize, real)
            mass = f.load(masses + j * tile.pitch, real, lanes)
            expected.value = xp.multiply_add(mass, regret, expected.value)
        cheapest.value = xp.where(expected.value < least.value, predicted.astype(np.int32), cheapest.value)
        least.value = xp.smaller(least.value, expected.value)
    return cheapest.value


def _across(tile: Tile, found: Found) -> None:
    """Contiguous classes are read a few at a time, so that each is a long run of memory."""
    f, width, pitch = tile.f, tile.lanes, tile.pitch
    whole, costs = tile.view.whole, "cheapest" in found.dtypes
    depth = SHORT_ROW if whole else RUN
    buffer = f.buffer(depth * pitch)
    for base in [f.number(0)] if whole else f.range(0, tile.columns, depth):
        count = xp.smaller(tile.columns - base, depth)
        for row in f.range(0, tile.count, width):
            lanes = _Lanes(tile, found)
            for name, variable in () if whole else lanes.state.items():
                variable.value = xp.where(base > 0, found.read(name, row, width), variable.value)
            tile.across(row, base, base + count, buffer)
            before, label = lanes.state["top"].value, found.read("label", row, width)
            truth = Variable(found.read("truth", row, width))
            for j in f.range(0, count):
                lanes.first(x := f.load(buffer + j * pitch, tile.real, width))
                if whole:
                    truth.value = xp.where(label == j.astype(np.int32), x, truth.value)
            if whole:
                found.write("truth", row, truth.value)
            else:
                lanes.rise(before)
            given = lanes.state["top"].value, truth.value, label
            for start in f.range(0, count, RUN):
                for j in f.range(start, xp.smaller(start + RUN, count)):
                    tile.prefetch_rows(row, j)
                    x = f.load(buffer + j * pitch, tile.real, width)
                    lanes.second(x, (base + j).astype(np.int32), *given)
                    if costs and found.logits:  # float64 is for costs that the tiniest probabilities may decide
                        f.store(buffer + j * pitch, (xp.decay if tile.real == xp.float32 else xp.exp)(x - given[0]))
                lanes.settle()
            lanes.state["top"].value = xp.where(lanes.has_nan.value, np.nan, given[0])
            for name, variable in lanes.state.items():
                found.write(name, row, variable.value)
            if costs:
                found.write("cheapest", row, _cheapest(tile, buffer))


def summarize(tile: Tile, found: Found) -> None:
    """Fill `found`, which has the tile's labels, each in range."""
    scans, direction = "top" in found.dtypes, tile.view.direction
    for row in tile.f.range(0, tile.count) if (direction == "across" and not tile.view.whole) or not scans else ():
        _fetch_truth(tile, found, row)
    if scans:
        (_along if direction == "along" else _across)(tile, found)
