"""The row scan as a vector loop; `numpy.summarize` is its definition."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._compile import Value, Variable, xp
from .job import Reading
from .reductions import REDUCTIONS, Scores, restated, steps
from .rows import WHOLE_NUMBERS
from .traverse import RUN, SHORT_ROW, TILE, Tile

_MERGES = {"sum": operator.add, "max": xp.larger, "min": xp.smaller}


class Found:
    """A tile of one matrix, with a buffer for its rows' labels and for each of these numbers that the scan finds."""

    def __init__(self, tile: Tile, names: Sequence[str], reading: Reading) -> None:
        f, real, self.tile = tile.f, tile.real, tile
        self.logits, self.padding = reading.kind == "logits", 0.0 if reading.kind == "probabilities" else -np.inf
        self._inverse = (1 / f.argument("temperature", xp.float64)).astype(real) if reading.tempered else None
        self.sums = [name for name in names if name in REDUCTIONS and REDUCTIONS[name].merge == "sum"]
        dtypes = dict.fromkeys(WHOLE_NUMBERS, xp.int32) | dict.fromkeys(self.sums, xp.float64)
        self.f, self.dtypes = f, {name: dtypes.get(name, real) for name in ("label", "truth", *names)}
        self._buffers = {name: f.buffer(TILE * dtype.itemsize) for name, dtype in self.dtypes.items()}

    def scores(self, x: Value, top: Value) -> Scores:
        return Scores(xp, self.logits, x, top, self._inverse)

    def read(self, name: str, row: Value, lanes: int = 0) -> Any:
        return self.f.load(self._buffers[name] + row * self.dtypes[name].itemsize, self.dtypes[name], lanes)

    def numbers(self, row: Value, lanes: int) -> dict[str, Value]:
        return {name: self.read(name, row, lanes) for name in self.dtypes if name != "label"}

    def write(self, name: str, row: Value, x: Value) -> None:
        self.f.store(self._buffers[name] + row * self.dtypes[name].itemsize, x.astype(self.dtypes[name]))


class _Lanes:
    """What each lane has found. Scores pass twice: first for the top one, then for all that depends on it."""

    top: Any
    truth: Any
    label: Any
    """These three are of each lane's row, and are set for the second time."""

    def __init__(self, found: Found) -> None:
        tile, self.found = found.tile, found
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

    def second(self, scores: Scores, column: Any, opposite: Scores) -> None:
        x, truth, label = scores.score, self.truth, self.label
        self._update("predicted", lambda best: xp.where(x == self.top, xp.smaller(best, column), best))
        self._update("rank", lambda rank: xp.where((x > truth) | ((x == truth) & (column < label)), rank + 1, rank))
        with self.found.f.contracting():
            for name, step in steps(self.reductions, scores, column, label, opposite).items():
                partial = self.narrow_sums.get(name, self.state[name])
                partial.value = _MERGES[REDUCTIONS[name].merge](partial.value, step)

    def settle(self) -> None:
        """Move the narrow sums into the wide ones."""
        for name, part in self.narrow_sums.items():
            self.state[name].value += part.value
            part.value = 0

    def rise(self, before: Scores, opposite: Scores) -> None:
        """Restate what earlier columns gave, where the top score has risen."""
        self._update("predicted", lambda best: xp.where(before.top > before.score, self.last, best))
        partials = {name: self.state[name].value for name in self.reductions}
        for name, value in restated(partials, before, opposite).items():
            self.state[name].value = value

    def folded(self, name: str) -> Value:
        """Over the lanes."""
        merge = (
            REDUCTIONS[name].merge if name in REDUCTIONS else {"top": "max", "predicted": "min", "rank": "sum"}[name]
        )
        return self.state[name].value.fold(_MERGES[merge])  # type: ignore[no-any-return]


def _second(sides: list[_Lanes], vectors: Sequence[Any], column: Any) -> None:
    """The same columns of each matrix pass for the second time."""
    scores = [lanes.found.scores(x, lanes.top) for lanes, x in zip(sides, vectors, strict=True)]
    for lanes, own, opposite in zip(sides, scores, scores[::-1], strict=True):
        lanes.second(own, column, opposite)


def _fetch_truth(found: Found, row: Value) -> None:
    tile = found.tile
    found.write("truth", row, tile.f.load(tile.address(row, found.read("label", row)), tile.view.dtype))


def _find_top(found: Found, row: Value) -> None:
    tile, lanes = found.tile, _Lanes(found)
    lanes.first(tile.load(row, tile.columns - tile.lanes))
    for x, _ in tile.along(row, 0, tile.columns):
        lanes.first(x)
    found.write("top", row, xp.where(lanes.has_nan.value.any(), np.nan, lanes.folded("top")))


def _reduce_row(matrices: list[Found], row: Value) -> None:
    tile, sides = matrices[0].tile, [_Lanes(found) for found in matrices]
    for lanes in sides:
        lanes.top, lanes.truth, lanes.label = [
            lanes.found.read(name, row).spread(tile.lanes) for name in ("top", "truth", "label")
        ]
    tails = [found.tile.tail(row, found.padding) for found in matrices]
    _second(sides, [x for x, _ in tails], tails[0][1])
    for start in tile.f.range(0, tile.columns, RUN * tile.lanes):
        for column, columns in tile.vectors(start, xp.smaller(start + RUN * tile.lanes, tile.columns)):
            _second(sides, [found.tile.load(row, column, prefetch=True) for found in matrices], columns)
        for lanes in sides:
            lanes.settle()
    for lanes in sides:
        for name in lanes.state:
            if name != "top":
                lanes.found.write(name, row, lanes.folded(name))


def _along(matrices: list[Found]) -> None:
    tile, f = matrices[0].tile, matrices[0].f
    group = xp.where(tile.columns <= 256, f.number(8), 1)  # short rows go together, so that their latencies overlap
    for begin in f.range(0, tile.count, group):
        end = xp.smaller(begin + group, tile.count)
        for row in f.range(begin, end):
            for found in matrices:
                _find_top(found, row)
                _fetch_truth(found, row)
        for row in f.range(begin, end):
            _reduce_row(matrices, row)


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


def _first_across(lanes: _Lanes, row: Value, base: Value, count: Value, buffer: Value) -> Scores:
    """Put `count` columns from `base` in the buffer, and find their top. Returns the former top with the new one."""
    found, tile = lanes.found, lanes.found.tile
    f, width, whole = tile.f, tile.lanes, tile.view.whole
    for name, variable in () if whole else lanes.state.items():
        variable.value = xp.where(base > 0, found.read(name, row, width), variable.value)
    tile.across(row, base, base + count, buffer)
    before, lanes.label = lanes.state["top"].value, found.read("label", row, width)
    truth = Variable(found.read("truth", row, width))
    for j in f.range(0, count):
        lanes.first(x := f.load(buffer + j * tile.pitch, tile.real, width))
        if whole:
            truth.value = xp.where(lanes.label == j.astype(np.int32), x, truth.value)
    if whole:
        found.write("truth", row, truth.value)
    lanes.top, lanes.truth = lanes.state["top"].value, truth.value
    rise = found.scores(before, lanes.top)
    if not whole:  # so that masked classes have the log mass -inf, and not NaN, before a finite score is met
        lanes.top = xp.where(lanes.top == -np.inf, 0.0, lanes.top)
    return rise


def _across(matrices: list[Found]) -> None:
    """Contiguous classes are read a few at a time, so that each is a long run of memory."""
    scores, tile, f = matrices[0], matrices[0].tile, matrices[0].f
    width, pitch, whole, costs = tile.lanes, tile.pitch, tile.view.whole, "cheapest" in scores.dtypes
    depth = SHORT_ROW if whole else RUN
    buffers = [f.buffer(depth * pitch) for _ in matrices]
    for base in [f.number(0)] if whole else f.range(0, tile.columns, depth):
        count = xp.smaller(tile.columns - base, depth)
        for row in f.range(0, tile.count, width):
            sides = [_Lanes(found) for found in matrices]
            rises = [
                _first_across(lanes, row, base, count, buffer) for lanes, buffer in zip(sides, buffers, strict=True)
            ]
            for lanes, own, opposite in () if whole else zip(sides, rises, rises[::-1], strict=True):
                lanes.rise(own, opposite)
            for start in f.range(0, count, RUN):
                for j in f.range(start, xp.smaller(start + RUN, count)):
                    for found in matrices:
                        found.tile.prefetch_rows(row, j)
                    vectors = [f.load(buffer + j * pitch, tile.real, width) for buffer in buffers]
                    _second(sides, vectors, (base + j).astype(np.int32))
                    if costs and scores.logits:  # float64 is for costs that the tiniest probabilities may decide
                        exp = xp.decay if tile.real == xp.float32 else xp.exp
                        f.store(buffers[0] + j * pitch, exp(vectors[0] - sides[0].top))
                for lanes in sides:
                    lanes.settle()
            for lanes in sides:
                lanes.state["top"].value = xp.where(lanes.has_nan.value, np.nan, lanes.state["top"].value)
                for name, variable in lanes.state.items():
                    lanes.found.write(name, row, variable.value)
            if costs:
                scores.write("cheapest", row, _cheapest(tile, buffers[0]))


def summarize(matrices: list[Found]) -> None:
    """Fill in the scores, and any reference. Each has the tile's labels, which are in range."""
    tile, scans = matrices[0].tile, "top" in matrices[0].dtypes
    for row in (
        tile.f.range(0, tile.count) if (tile.view.direction == "across" and not tile.view.whole) or not scans else ()
    ):
        for found in matrices:
            _fetch_truth(found, row)
    if scans:
        (_along if tile.view.direction == "along" else _across)(matrices)
