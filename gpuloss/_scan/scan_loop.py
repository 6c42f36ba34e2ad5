"""The row scan as a vector loop; `scan.summarize` is its definition."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .._compile import Function, Value, Variable, xp
from .traverse import RUN, SHORT_ROW, TILE, Tile

_WHOLE = ("label", "best", "rank", "cheapest")


class Found:
    """A buffer for each field of a tile's `Summary`, and for its labels."""

    def __init__(self, f: Function, real: Any, needs: frozenset[str], logits: bool) -> None:
        names = {"label", "truth", *needs, *["top"] * bool(needs), *["lowest"] * ("total" in needs and not logits)}
        kinds = dict.fromkeys(_WHOLE, xp.int32) | dict.fromkeys(("total", "squares"), xp.float64)
        self.f, self.dtypes = f, {name: kinds.get(name, real) for name in sorted(names)}
        self._buffers = {name: f.buffer(TILE * dtype.itemsize) for name, dtype in self.dtypes.items()}

    def read(self, name: str, row: Value, lanes: int = 0) -> Any:
        return self.f.load(self._buffers[name] + row * self.dtypes[name].itemsize, self.dtypes[name], lanes)

    def write(self, name: str, row: Value, x: Value) -> None:
        self.f.store(self._buffers[name] + row * self.dtypes[name].itemsize, x.astype(self.dtypes[name]))


class _Lanes:
    """What each lane has found. Scores pass twice: first for the top one, then for all that depends on it."""

    def __init__(self, tile: Tile, found: Found, logits: bool) -> None:
        self.logits, last = logits, (tile.columns - 1).astype(np.int32)
        self.last = last.spread(tile.lanes)
        starts = {"top": -np.inf, "other": -np.inf, "lowest": np.inf, "rank": 0, "total": 0, "squares": 0}
        self.starts = {
            n: tile.f.number(x, found.dtypes[n]).spread(tile.lanes) for n, x in starts.items() if n in found.dtypes
        }
        self.starts |= {"best": self.last} if "best" in found.dtypes else {}
        self.state = {name: Variable(start) for name, start in self.starts.items()}
        zeros = xp.zeros_like(self.starts["top"])
        self.parts = {name: Variable(zeros) for name in ("total", "squares") if name in self.state}
        self.unordered = Variable(xp.zeros_like(zeros, xp.bool))

    def _update(self, name: str, change: Callable[[Any], Any]) -> None:
        if name in self.state:
            self.state[name].value = change(self.state[name].value)

    def first(self, x: Any) -> None:
        self.unordered.value |= xp.isnan(x)
        self._update("top", lambda top: xp.larger(top, x))
        self._update("lowest", lambda low: xp.smaller(low, x))

    def second(self, x: Any, column: Any, top: Any, truth: Any, label: Any) -> Any:
        """Returns the scores' probabilities, up to a factor."""
        self._update("best", lambda best: xp.where(x == top, xp.smaller(best, column), best))
        self._update("other", lambda other: xp.where(column == label, other, xp.larger(other, x)))
        self._update("rank", lambda rank: xp.where((x > truth) | ((x == truth) & (column < label)), rank + 1, rank))
        mass = xp.decay(x - top) if self.logits else xp.larger(x, 0)
        for name, part in self.parts.items():
            part.value = part.value + mass if name == "total" else xp.multiply_add(mass, mass, part.value)
        return mass

    def settle(self) -> None:
        """Move the narrow sums into the wide ones."""
        for name, part in self.parts.items():
            self.state[name].value += part.value
            part.value = 0

    def rise(self, before: Any) -> None:
        """Restate what earlier columns gave, where the top score is now above `before`."""
        top = self.state["top"].value
        self._update("best", lambda best: xp.where(top > before, self.last, best))
        if self.logits:
            scale = xp.decay(before - top).astype(np.float64)
            self._update("total", lambda total: total * scale)
            self._update("squares", lambda squares: squares * scale * scale)


def _fetch_truth(tile: Tile, found: Found, row: Value) -> None:
    found.write("truth", row, tile.f.load(tile.address(row, found.read("label", row)), tile.view.dtype))


def _along(tile: Tile, found: Found, logits: bool) -> None:
    f, folds = tile.f, {"other": xp.larger, "lowest": xp.smaller, "best": xp.smaller}
    group = xp.where(tile.columns <= 256, f.number(8), 1)  # short rows go together, so that their latencies overlap
    for begin in f.range(0, tile.count, group):
        end = xp.smaller(begin + group, tile.count)
        for row in f.range(begin, end):
            lanes = _Lanes(tile, found, logits)
            lanes.first(f.load(tile.address(row, tile.columns - tile.lanes), tile.view.dtype, tile.lanes))
            for x, _ in tile.along(row, 0, tile.columns):
                lanes.first(x)
            found.write(
                "top", row, xp.where(lanes.unordered.value.any(), np.nan, lanes.state["top"].value.fold(xp.larger))
            )
            _fetch_truth(tile, found, row)
            if "lowest" in lanes.state:
                found.write("lowest", row, lanes.state["lowest"].value.fold(xp.smaller))
        for row in f.range(begin, end):
            lanes = _Lanes(tile, found, logits)
            given = [found.read(name, row).spread(tile.lanes) for name in ("top", "truth", "label")]
            lanes.second(*tile.tail(row), *given)
            for start in f.range(0, tile.columns, RUN * tile.lanes):
                for x, column in tile.along(row, start, xp.smaller(start + RUN * tile.lanes, tile.columns), True):
                    lanes.second(x, column, *given)
                lanes.settle()
            for name, variable in lanes.state.items():
                if name not in ("top", "lowest"):
                    found.write(name, row, variable.value.fold(folds.get(name, operator.add)))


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


def _across(tile: Tile, found: Found, logits: bool) -> None:
    """Contiguous classes are read a few at a time, so that each is a long run of memory."""
    f, width, pitch = tile.f, tile.lanes, tile.pitch
    whole, costs = tile.view.whole, "cheapest" in found.dtypes
    depth = SHORT_ROW if whole else RUN
    buffer = f.buffer(depth * pitch)
    for base in [f.number(0)] if whole else f.range(0, tile.columns, depth):
        count = xp.smaller(tile.columns - base, depth)
        for row in f.range(0, tile.count, width):
            lanes = _Lanes(tile, found, logits)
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
                    mass = lanes.second(
                        f.load(buffer + j * pitch, tile.real, width), (base + j).astype(np.int32), *given
                    )
                    if costs:
                        f.store(buffer + j * pitch, mass)
                lanes.settle()
            lanes.state["top"].value = xp.where(lanes.unordered.value, np.nan, given[0])
            for name, variable in lanes.state.items():
                found.write(name, row, variable.value)
            if costs:
                found.write("cheapest", row, _cheapest(tile, buffer))


def summarize(tile: Tile, found: Found, logits: bool) -> None:
    """Fill `found`, which has the tile's labels, each in range."""
    scans, direction = "top" in found.dtypes, tile.view.direction
    for row in tile.f.range(0, tile.count) if (direction == "across" and not tile.view.whole) or not scans else ():
        _fetch_truth(tile, found, row)
    if scans:
        (_along if direction == "along" else _across)(tile, found, logits)
