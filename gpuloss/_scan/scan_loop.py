"""The row scan as a vector loop; `numpy.summarize` is its definition."""

import copy
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._compile import Value, Variable, xp
from .job import FLOAT32_SHIFT, Reading
from .reductions import REDUCTIONS, Scores, restated, shifted, steps
from .rows import WHOLE_NUMBERS
from .traverse import RUN, SHORT_ROW, TILE, Tile
from .two_models import needs_float64

_MERGES = {"sum": operator.add, "max": xp.larger, "min": xp.smaller}
_FOLDS = {"top": "max", "predicted": "min"} | {name: reduction.merge for name, reduction in REDUCTIONS.items()}
_KL_RUN = 4  # in place of RUN: equal terms all round the same way, and 16 of them could move a KL by 1e-6
_RIVALS = {"predicted": "near_top", "rank": "near_truth"}
"""Where a shift rounds the scores: the counts of those whose order it may have changed."""


class Found:
    """A tile of one matrix, with a buffer for its rows' labels and for each of these numbers that the scan finds."""

    def __init__(self, tile: Tile, names: Sequence[str], reading: Reading) -> None:
        self.f, self.tile, self.reading, self._again = tile.f, tile, reading, False
        self.sums = [name for name in names if name in REDUCTIONS and REDUCTIONS[name].merge == "sum"]
        self.rounds = reading.shifted and reading.refined
        self.run = _KL_RUN if reading.refined and not self.rounds else RUN
        rivals = [_RIVALS[name] for name in names if name in _RIVALS and self.rounds]
        self.names = ["truth", *names, *rivals]
        self._dtypes = dict.fromkeys(names if self.rounds else self.sums, xp.float64)
        self._dtypes["truth"] = xp.float64 if self.rounds else reading.real
        self._dtypes |= dict.fromkeys((*WHOLE_NUMBERS, *rivals, "doubtful"), xp.int32)
        self._buffers = {name: self.f.buffer(TILE * 8) for name in (*self.names, "label", "doubtful")}

    def in_float64(self) -> "Found":
        """The same buffers, for finding the numbers of the doubtful rows again."""
        again = copy.copy(self)
        again.reading, again.run = self.reading._replace(real=xp.float64), RUN
        again.rounds, again._again = False, True
        again.names = [n for n in self.names if n not in _RIVALS.values()] if self.rounds else ["top", *self.sums]
        return again

    def score(self, given: Value, column: Value, columns: int = 0) -> Any:
        """Stored values of one column, or of so many `columns` from it, with any shift."""
        f, real = self.f, self.reading.real
        if not self.reading.shifted:
            return given.astype(real)
        shift = f.load(f.argument("rounded_shift" if self.rounds else "shift") + column * real.itemsize, real, columns)
        return shifted(self.reading, given, shift)

    def scores(self, score: Value, top: Value) -> Scores:
        inverse = (1 / self.f.argument("temperature", xp.float64)).astype(self.reading.real)
        return Scores(xp, self.reading, score, top, inverse)

    def doubt(self, score: Value) -> Any:
        """How far from a shifted score of float32 another must be, for their order to be certain."""
        if self.reading.kind != "logits":
            return score * 2.0**-21
        return (abs(score) + self.f.argument("largest_shift", xp.float64).astype(xp.float32)) * 2.0**-22

    def read(self, name: str, row: Value, lanes: int = 0) -> Any:
        dtype = self._dtypes.get(name, self.tile.real if self._again else self.reading.real)
        return self.f.load(self._buffers[name] + row * dtype.itemsize, dtype, lanes)

    def numbers(self, row: Value, lanes: int) -> dict[str, Value]:
        found = {name: self.read(name, row, lanes) for name in self.names}
        if "total" in found:  # which a NaN score makes NaN
            found["top"] = xp.where(xp.isnan(found["total"]), np.nan, found["top"])
        return found

    def write(self, name: str, row: Value, x: Value) -> None:
        former = self.read(name, row, x.lanes)
        if self._again:
            x = xp.where(self.read("doubtful", row, x.lanes) != 0, x, former)
        self.f.store(self._buffers[name] + row * former.dtype.itemsize, x.astype(former.dtype))

    def fetch_truth(self, begin: Value, end: Value) -> None:
        for row in self.f.range(begin, xp.smaller(end, self.tile.count)) if "truth" in self.names else ():
            label = self.read("label", row)
            given = self.f.load(self.tile.address(row, label), self.tile.view.dtype)
            self.write("truth", row, self.score(given, label.astype(np.int64)))


class _Lanes:
    """What each lane has found. Scores pass twice: first for the top one, then for all that depends on it."""

    def __init__(self, found: Found) -> None:
        tile, real, self.found = found.tile, found.reading.real, found
        self.reductions = [name for name in found.names if name in REDUCTIONS]
        self.last = (tile.columns - 1).astype(np.int32)

        def variable(start: float, dtype: Any) -> Variable:
            return Variable(tile.f.number(start, dtype).spread(tile.lanes))

        self.state = {name: variable(0, xp.int32) for name in ("rank", *_RIVALS.values()) if name in found.names}
        self.state["top"] = variable(-np.inf, real)
        if "predicted" in found.names:
            self.state["predicted"] = Variable(self.last.spread(tile.lanes))
        for name in self.reductions:
            self.state[name] = variable(REDUCTIONS[name].start, xp.float64 if name in found.sums else real)
        self.narrow_sums = {name: variable(0, real) for name in found.sums}
        self._aside: dict[str, Value] = {}
        self.has_nan = variable(0, xp.bool)

    def _update(self, name: str, change: Callable[[Any], Any]) -> None:
        if name in self.state:
            self.state[name].value = change(self.state[name].value)

    def _count(self, name: str, counted: Value) -> None:
        one = self.found.f.argument("one").astype(np.int32)  # a literal 1 would make LLVM print two instructions
        self._update(name, lambda count: xp.where(counted, count + one, count))

    def first(self, score: Any) -> None:
        if "total" not in self.state:
            self.has_nan.value |= xp.isnan(score)
        self._update("top", lambda top: xp.larger(top, score))

    def begin_second(self, top: Value, row: Value, rows: int = 0) -> None:
        """For one row, or so many `rows` from it."""
        found, real = self.found, self.found.reading.real
        self.top, self.label = top.astype(real), found.read("label", row, rows)
        self.truth = found.read("truth", row, rows).astype(real)

    def second(self, scores: Scores, column: Any, opposite: Scores) -> None:
        found, x, truth, label = self.found, scores.score, self.truth, self.label
        if found.rounds:  # a row with rivals is done again, so ties need no care
            leads, ahead = x >= self.top - found.doubt(self.top), x > truth + found.doubt(truth)
            self._count("near_top", leads)
            self._count("near_truth", x >= truth - found.doubt(truth))
        else:
            leads, ahead = x == self.top, (x > truth) | ((x == truth) & (column < label))
        self._update("predicted", lambda best: xp.where(leads, xp.smaller(best, column), best))
        self._count("rank", ahead)
        with found.f.contracting():
            for name, step in steps(self.reductions, scores, column, label, opposite).items():
                partial = self.narrow_sums.get(name, self.state[name])
                partial.value = _MERGES[REDUCTIONS[name].merge](partial.value, step)

    def set_aside(self) -> None:
        """Start the narrow sums again, and keep what they had for `settle`."""
        for name, part in self.narrow_sums.items():
            self._aside[name], part.value = part.value, 0

    def settle(self) -> None:
        """Move the narrow sums into the wide ones."""
        for name, part in self.narrow_sums.items():
            self.state[name].value += part.value + self._aside.pop(name) if name in self._aside else part.value
            part.value = 0

    def rising_from(self, top: Value) -> Scores:
        """In float64 for a KL, because the sums of a long row may be restated thousands of times."""
        real = xp.float64 if self.found.run == _KL_RUN else self.found.reading.real
        return self.found.scores(top.astype(real), self.state["top"].value)

    def rise(self, before: Scores, opposite: Scores) -> None:
        """Restate what earlier columns gave, where the top score has risen."""
        self._update("predicted", lambda best: xp.where(before.top > before.score, self.last, best))
        self._update("near_top", lambda n: xp.where(before.top - self.found.doubt(before.top) > before.score, 0, n))
        partials = {name: self.state[name].value for name in self.reductions}
        for name, value in restated(partials, before, opposite).items():
            self.state[name].value = value

    def folded(self, name: str) -> Value:
        """Over the lanes."""
        return self.state[name].value.fold(_MERGES[_FOLDS.get(name, "sum")])  # type: ignore[no-any-return]


def _second(sides: list[_Lanes], vectors: Sequence[Any], first: Value, column: Value) -> list[Scores]:
    """The same columns of each matrix pass for the second time. `column` is that of each lane."""
    scores = []
    for lanes, given in zip(sides, vectors, strict=True):
        scores.append(lanes.found.scores(lanes.found.score(given, first, column.lanes), lanes.top))
        scores[-1].given = given
    for lanes, own, opposite in zip(sides, scores, scores[::-1], strict=True):
        lanes.second(own, column, opposite)
    return scores


def _find_tops(matrices: list[Found], row: Value) -> None:
    tile, sides = matrices[0].tile, [_Lanes(found) for found in matrices]

    def first(column: Value) -> None:
        for lanes in sides:
            lanes.first(lanes.found.score(lanes.found.tile.load(row, column), column, tile.lanes))

    first(tile.columns - tile.lanes)
    for column, _ in tile.vectors(0, tile.columns):
        first(column)
    for lanes in sides:
        lanes.found.write("top", row, xp.where(lanes.has_nan.value.any(), np.nan, lanes.folded("top")))


def _reduce_row(matrices: list[Found], row: Value) -> None:
    tile, sides = matrices[0].tile, [_Lanes(found) for found in matrices]
    for lanes in sides:
        lanes.begin_second(lanes.found.read("top", row), row)
    tails = [found.tile.tail(row, found.reading.padding) for found in matrices]
    _second(sides, [x for x, _ in tails], tile.columns - tile.lanes, tails[0][1])
    run = matrices[0].run * tile.lanes
    for start in tile.f.range(0, tile.columns, run):
        for column, columns in tile.vectors(start, start + run):
            _second(sides, [found.tile.load(row, column, prefetch=True) for found in matrices], column, columns)
        for lanes in sides:
            lanes.settle()
    for lanes in sides:
        for name in lanes.state:
            if name != "top":
                lanes.found.write(name, row, lanes.folded(name))


def _along(matrices: list[Found], begin: Value, end: Value) -> None:
    tile, f = matrices[0].tile, matrices[0].f
    group = xp.where(tile.columns <= 256, f.number(8), 1)  # short rows go together, so that their latencies overlap
    for first in f.range(begin, end, group):
        last = xp.smaller(first + group, end)
        for row in f.range(first, last):
            _find_tops(matrices, row)
        for found in matrices:
            found.fetch_truth(first, last)
        for row in f.range(first, last):
            _reduce_row(matrices, row)


def _cheapest(tile: Tile, masses: Value, real: Any) -> Any:
    f, lanes = tile.f, tile.lanes
    least, cheapest = Variable(f.number(np.inf, real).spread(lanes)), Variable(f.number(0, np.int32).spread(lanes))
    for predicted in f.range(0, tile.columns):
        expected = Variable(f.number(0, real).spread(lanes))
        for j in f.range(0, tile.columns):
            regret = f.load(f.argument("regret") + (predicted * tile.columns + j) * real.itemsize, real)
            mass = f.load(masses + j * (lanes * real.itemsize), real, lanes)
            expected.value = xp.multiply_add(mass, regret, expected.value)
        cheapest.value = xp.where(expected.value < least.value, predicted.astype(np.int32), cheapest.value)
        least.value = xp.smaller(least.value, expected.value)
    return cheapest.value


def _part_across(matrices: list[Found], row: Value, base: Value) -> None:
    """A vector of rows, and as many of their columns from `base` as are taken at once."""
    tile, f, sides = matrices[0].tile, matrices[0].f, [_Lanes(found) for found in matrices]
    width, whole, costs = tile.lanes, tile.view.whole, "cheapest" in matrices[0].names
    depth, real = SHORT_ROW if whole else RUN, matrices[0].reading.real
    count, buffers = xp.smaller(tile.columns - base, depth), [f.buffer(depth * found.tile.pitch) for found in matrices]
    masses = f.buffer(depth * width * real.itemsize if costs else 0)

    def column(j: Value) -> list[Value]:
        pairs = zip(matrices, buffers, strict=True)
        return [f.load(buffer + j * found.tile.pitch, found.tile.real, width) for found, buffer in pairs]

    for found, lanes, buffer in zip(matrices, sides, buffers, strict=True):
        found.tile.across(row, base, base + count, buffer)
        for name, variable in () if whole else lanes.state.items():
            variable.value = xp.where(base > 0, found.read(name, row, width), variable.value)
    former_tops = [lanes.state["top"].value for lanes in sides]
    label = matrices[0].read("label", row, width)
    truths = {found: Variable(former_tops[0]) for found in matrices if whole and "truth" in found.names}
    for j in f.range(0, count):
        for found, lanes, given in zip(matrices, sides, column(j), strict=True):
            lanes.first(score := found.score(given, base + j))
            if found in truths:
                truths[found].value = xp.where(label == j.astype(np.int32), score, truths[found].value)
    for found, truth in truths.items():
        found.write("truth", row, truth.value)
    rises = [lanes.rising_from(top) for lanes, top in zip(sides, former_tops, strict=True)]
    for lanes, own, opposite in zip(sides, rises, rises[::-1], strict=True):
        if not whole:
            lanes.rise(own, opposite)
        # So that masked classes have the log mass -inf, and not NaN, before a finite score is met.
        lanes.begin_second(own.top if whole else xp.where(own.top == -np.inf, 0.0, own.top), row, width)

    def add_run(start: Value) -> None:
        for j in f.range(start, xp.smaller(start + run, count)):
            for found in matrices:
                found.tile.prefetch_rows(row, j)
            scores = _second(sides, column(j), base + j, (base + j).astype(np.int32))[0]
            if costs:  # float64 is for costs that the tiniest probabilities may decide
                mass = xp.exp(scores.log_mass) if scores.logits and real == xp.float64 else scores.mass
                f.store(masses + j * (width * real.itemsize), mass)

    run = matrices[0].run
    for start in f.range(0, count, 2 * run if run < RUN else run):  # short runs are widened in pairs, which is quicker
        add_run(start)
        if run < RUN:
            for lanes in sides:
                lanes.set_aside()
            add_run(start + run)
        for lanes in sides:
            lanes.settle()
    for lanes in sides:
        lanes.state["top"].value = xp.where(lanes.has_nan.value, np.nan, lanes.state["top"].value)
        for name, variable in lanes.state.items():
            lanes.found.write(name, row, variable.value)
    if costs:
        matrices[0].write("cheapest", row, _cheapest(tile, masses, real))


def _across(matrices: list[Found], begin: Value, end: Value) -> None:
    """Contiguous classes are read a few at a time, so that each is a long run of memory."""
    tile, f = matrices[0].tile, matrices[0].f
    for found in () if tile.view.whole else matrices:
        found.fetch_truth(begin, end)
    for base in [f.number(0)] if tile.view.whole else f.range(0, tile.columns, RUN):
        for row in f.range(begin, end, tile.lanes):
            _part_across(matrices, row, base)


def _doubtful(matrices: list[Found], row: Value) -> Any:
    """The rows of a vector for which float32 was not enough."""
    scores, numbers = matrices[0], [found.numbers(row, found.tile.lanes) for found in matrices]
    if not scores.rounds:
        return needs_float64(*numbers)
    own, temperature = numbers[0], scores.f.argument("temperature", xp.float64)
    if scores.reading.kind == "logits":
        doubtful = ~(abs(own["top"]) < 2 * FLOAT32_SHIFT * temperature)
    else:
        doubtful = own["truth"] < 1e-30
    if "near_top" in own:
        doubtful |= own["near_top"] != 1
    return doubtful | (own["near_truth"] != own["rank"] + 1) if "rank" in own else doubtful


def summarize(matrices: list[Found]) -> None:
    """Fill in the scores, and any reference. Each has the tile's labels, which are in range."""
    scores, tile, f = matrices[0], matrices[0].tile, matrices[0].f
    if "top" not in scores.names:
        scores.fetch_truth(f.number(0), tile.count)
        return
    walk, rows = (_along, 1) if tile.view.direction == "along" else (_across, tile.lanes)
    walk(matrices, f.number(0), tile.count)
    for first in f.range(0, tile.count, tile.lanes) if scores.reading.refined else ():
        doubtful = _doubtful(matrices, first) & f.first(tile.count - first, tile.lanes)
        with f.when(doubtful.any()):
            for found in matrices:
                found.write("doubtful", first, doubtful)
            for row in f.range(first, first + tile.lanes, rows):
                with f.when((scores.read("doubtful", row, rows) != 0).any()):
                    walk([found.in_float64() for found in matrices], row, row + rows)
