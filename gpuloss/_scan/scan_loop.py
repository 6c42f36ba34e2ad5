"""The row scan as a vector loop; `numpy.summarize` is its definition."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._compile import Value, Variable, xp
from .job import FLOAT32_SHIFT
from .lanes import KL_RUN, Found, Lanes
from .reductions import Scores
from .traverse import RUN, SHORT_ROW, Tile
from .two_models import needs_float64

_FAR_APART = 1.5
"""A log ratio beyond this, among the first few of a row, says that float32 will hardly be enough for its KL."""
_GLANCED_AT = 16


def _need_second_pass(sides: list[Lanes]) -> bool:
    return any([lanes.of_second for lanes in sides])


def _second(sides: list[Lanes], vectors: Sequence[Any], first: Value, column: Value, columns: int) -> Scores:
    """The same columns of each matrix pass for the second time. `column` is that of each lane.

    There are so many `columns` from the `first`, or with 0 all lanes have that one.
    """

    def scores(side: int, real: Any) -> Scores:
        found = sides[side].found
        own = found.scores(found.score(vectors[side], first, columns), sides[side].top, real)
        own.given = vectors[side]
        return own

    each = [scores(side, lanes.found.reading.real) for side, lanes in enumerate(sides)]
    for side, lanes in enumerate(sides):
        lanes.second(each[side], column, scores(-1 - side, lanes.found.reading.real))
    return each[0]


def _in_runs(sides: list[Lanes], stop: Value, step: int, add: Callable[[Value], None]) -> None:
    """Add every `step`-th column before `stop`, and widen the sums often enough."""
    f, run = sides[0].found.f, sides[0].found.run * step
    widened = 2 * run if sides[0].found.run == KL_RUN else run
    for begin in f.range(0, stop, widened):
        for start in [begin + offset for offset in range(0, widened, run)]:
            for column in f.range(start, xp.smaller(start + run, stop), step):
                add(column)
            for lanes in sides:
                lanes.set_aside()
        for lanes in sides:
            lanes.settle()


def _doubtful(matrices: list[Found], row: Value, rows: int) -> Any:
    """Those of so many rows for which float32 was not enough."""
    scores, numbers = matrices[0], [found.numbers(row, rows) for found in matrices]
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


def _are_far_apart(matrices: list[Found], vectors: Sequence[Value], row: Value, rows: int) -> Any:
    first, second = [
        found.scores(x, found.read("top", row, rows), xp.float32) for found, x in zip(matrices, vectors, strict=True)
    ]
    return abs(first.log_mass - second.log_mass) > _FAR_APART


class _Rows(ABC):
    """The two passes over some whole rows, from `row`."""

    def __init__(self, matrices: list[Found], row: Value, rows: int) -> None:
        self.matrices, self.row, self.rows = matrices, row, rows
        self.tile, self.f = matrices[0].tile, matrices[0].f

    @abstractmethod
    def first(self, matrices: list[Found]) -> None: ...

    @abstractmethod
    def second(self, matrices: list[Found]) -> None: ...

    @abstractmethod
    def far_apart(self) -> Any:
        """Which rows to take in float64 at once. Each row decides for itself, so that no other changes its bits."""

    def finish(self) -> None:
        """All that follows the first pass."""
        f, matrices, scores = self.f, self.matrices, self.matrices[0]
        if not scores.reading.refined:
            self.second(matrices)
            return
        present = f.first(self.tile.count - self.row, self.rows)
        can_tell = not scores.rounds and all([found.reading.kind == "logits" for found in matrices])
        far = self.far_apart() if can_tell else xp.zeros_like(present)
        with f.when((present & ~far).any()):
            self.second(matrices)
        doubtful = present & (far | _doubtful(matrices, self.row, self.rows))
        with f.when(doubtful.any()):
            again = [found.refining(self.row, doubtful) for found in matrices]
            if scores.rounds:
                self.first(again)
            self.second(again)


class _Along(_Rows):
    """One long row, with a lane for each of several columns."""

    def _tails(self, matrices: list[Found]) -> tuple[list[Value], Value, Value]:
        """The last vector of each matrix, its first column, and all its columns."""
        tails = [found.tile.tail(self.row, found.reading.padding) for found in matrices]
        return [x for x, _ in tails], self.tile.columns - self.tile.lanes, tails[0][1]

    def first(self, matrices: list[Found]) -> None:
        tile, row, sides = self.tile, self.row, [Lanes(found) for found in matrices]

        def add(vectors: Sequence[Value], start: Value, columns: Value) -> None:
            for lanes, given in zip(sides, vectors, strict=True):
                lanes.first(lanes.found.score(given, start, tile.lanes), columns)

        columns = Variable(self.f.vector(range(tile.lanes)))
        alone = not _need_second_pass(sides)
        for column in tile.vectors():
            add([found.tile.load(row, column, prefetch=alone) for found in matrices], column, columns.value)
            columns.value += tile.lanes
        add(*self._tails(matrices))
        for lanes in sides:
            lanes.found.write("top", row, xp.where(lanes.has_nan.value.any(), np.nan, lanes.folded("top")))
            if "predicted" in lanes.state:
                lanes.found.write("predicted", row, lanes.folded("predicted"))

    def second(self, matrices: list[Found]) -> None:
        tile, row, sides = self.tile, self.row, [Lanes(found) for found in matrices]
        for found in matrices:
            found.fetch_truth(row, row + 1)
        if not _need_second_pass(sides):
            return
        for lanes in sides:
            lanes.begin_second(lanes.found.read("top", row), row)
        _second(sides, *self._tails(matrices), tile.lanes)
        columns = Variable(self.f.vector(range(tile.lanes)))

        def add(column: Value) -> None:
            vectors = [found.tile.load(row, column, prefetch=True) for found in matrices]
            _second(sides, vectors, column, columns.value, tile.lanes)
            columns.value += tile.lanes

        _in_runs(sides, tile.columns - tile.lanes, tile.lanes, add)
        for lanes in sides:
            for name in lanes.of_second:
                lanes.found.write(name, row, lanes.folded(name))

    def far_apart(self) -> Any:
        vectors = [found.tile.load(self.row, self.f.number(0)) for found in self.matrices]
        return _are_far_apart(self.matrices, vectors, self.row, 0).any().spread(1)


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


class _Across(_Rows):
    """A lane for each of several rows, and as many of their columns from `base` as are taken at once."""

    def __init__(self, matrices: list[Found], row: Value, base: Value) -> None:
        super().__init__(matrices, row, matrices[0].tile.lanes)
        self.base, self.depth = base, SHORT_ROW if self.tile.view.whole else RUN
        self.count = xp.smaller(self.tile.columns - base, self.depth)
        self._buffers = [self.f.buffer(self.depth * found.tile.pitch) for found in matrices]
        for found, buffer in zip(matrices, self._buffers, strict=True):
            found.tile.across(row, base, base + self.count, buffer)

    def _column(self, j: Value) -> list[Value]:
        pairs = zip(self.matrices, self._buffers, strict=True)
        return [self.f.load(buffer + j * found.tile.pitch, found.tile.real, self.rows) for found, buffer in pairs]

    def _find_tops(self, sides: list[Lanes], with_truth: bool) -> None:
        label = self.matrices[0].read("label", self.row, self.rows)
        truths = [Variable(lanes.state["top"].value) for lanes in sides]
        column = Variable(self.base.astype(np.int32).spread(self.rows))
        alone = not _need_second_pass(sides)
        for j in self.f.range(0, self.count):
            for lanes, truth, given in zip(sides, truths, self._column(j), strict=True):
                if alone:
                    lanes.found.tile.prefetch_rows(self.row, j)
                lanes.first(score := lanes.found.score(given, self.base + j), column.value)
                truth.value = xp.where(label == column.value, score, truth.value)
            column.value += 1
        for lanes, truth in zip(sides, truths, strict=True):
            lanes.state["top"].value = xp.where(lanes.has_nan.value, np.nan, lanes.state["top"].value)
            if with_truth:
                lanes.found.write("truth", self.row, truth.value)

    def _reduce(self, sides: list[Lanes]) -> None:
        f, first = self.f, sides[0].found
        real, costs = first.first_real, "cheapest" in first.names
        masses = f.buffer(self.depth * self.rows * real.itemsize if costs else 0)
        column = Variable(self.base.astype(np.int32).spread(self.rows))

        def add(j: Value) -> None:
            for found in self.matrices:
                found.tile.prefetch_rows(self.row, j)
            scores = _second(sides, self._column(j), self.base + j, column.value, 0)
            column.value += 1
            if costs:  # float64 is for costs that the tiniest probabilities may decide
                mass = xp.exp(scores.log_mass) if scores.logits and real == xp.float64 else scores.mass
                f.store(masses + j * (self.rows * real.itemsize), mass.astype(real))

        if costs or _need_second_pass(sides):
            _in_runs(sides, self.count, 1, add)
        if costs:
            first.write("cheapest", self.row, _cheapest(self.tile, masses, real))

    def _write(self, lanes: Lanes, names: Sequence[str]) -> None:
        for name in names:
            if name in lanes.state:
                lanes.found.write(name, self.row, lanes.state[name].value)

    def first(self, matrices: list[Found]) -> None:
        self._find_tops(sides := [Lanes(found) for found in matrices], True)
        for lanes in sides:
            self._write(lanes, ("top", "predicted"))

    def second(self, matrices: list[Found]) -> None:
        sides = [Lanes(found) for found in matrices]
        for lanes in sides:
            lanes.begin_second(lanes.found.read("top", self.row, self.rows), self.row, self.rows)
        self._reduce(sides)
        for lanes in sides:
            self._write(lanes, lanes.of_second)

    def far_apart(self) -> Any:
        far = Variable(self.f.number(0, xp.bool).spread(self.rows))
        for j in self.f.range(0, xp.smaller(self.count, _GLANCED_AT)):
            far.value |= _are_far_apart(self.matrices, self._column(j), self.row, self.rows)
        return far.value

    def add_part(self) -> None:
        """Both passes, where the rows have further columns before or after these."""
        sides = [Lanes(found) for found in self.matrices]
        for lanes in sides:
            for name, variable in lanes.state.items():
                variable.value = xp.where(self.base > 0, lanes.found.read(name, self.row, self.rows), variable.value)
        former_tops = [lanes.state["top"].value for lanes in sides]
        self._find_tops(sides, False)
        rises = [lanes.rising_from(top) for lanes, top in zip(sides, former_tops, strict=True)]
        for lanes, own, opposite in zip(sides, rises, rises[::-1], strict=True):
            lanes.rise(own, opposite)
            # So that masked classes have the log mass -inf, and not NaN, before a finite score is met.
            lanes.begin_second(xp.where(own.top == -np.inf, 0.0, own.top), self.row, self.rows)
        self._reduce(sides)
        for lanes in sides:
            self._write(lanes, list(lanes.state))


def _in_parts(matrices: list[Found], begin: Value, end: Value) -> None:
    """Contiguous classes are read a few at a time, so that each is a long run of memory."""
    tile, f = matrices[0].tile, matrices[0].f
    for found in matrices:
        found.fetch_truth(begin, end)
    for base in f.range(0, tile.columns, RUN):
        for row in f.range(begin, end, tile.lanes):
            _Across(matrices, row, base).add_part()


def summarize(matrices: list[Found]) -> None:
    """Fill in the scores, and any reference. Each has the tile's labels, which are in range."""
    scores, tile, f = matrices[0], matrices[0].tile, matrices[0].f
    if "top" not in scores.names:
        scores.fetch_truth(f.number(0), tile.count)
    elif tile.view.whole:
        for row in f.range(0, tile.count, tile.lanes):
            rows = _Across(matrices, row, f.number(0))
            rows.first(matrices)
            rows.finish()
    elif tile.view.direction == "along":
        group = xp.where(tile.columns <= 256, f.number(8), 1)  # short rows go together, so that their latencies overlap
        for first in f.range(0, tile.count, group):
            last = xp.smaller(first + group, tile.count)
            for row in f.range(first, last):
                _Along(matrices, row, 1).first(matrices)
            for row in f.range(first, last):
                _Along(matrices, row, 1).finish()
    else:
        _in_parts(matrices, f.number(0), tile.count)
        for row in f.range(0, tile.count, tile.lanes) if scores.reading.refined else ():
            doubtful = _doubtful(matrices, row, tile.lanes) & f.first(tile.count - row, tile.lanes)
            with f.when(doubtful.any()):
                _in_parts([found.refining(row, doubtful) for found in matrices], row, row + tile.lanes)
