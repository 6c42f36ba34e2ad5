"""What the CPU's scan has found: in the lanes of its registers, and then for each row of a tile."""

import copy
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._compile import Value, Variable, xp
from .job import Reading
from .reductions import REDUCTIONS, Scores, restated, shifted, steps
from .rows import WHOLE_NUMBERS
from .traverse import RUN, TILE, Tile

KL_RUN = 4
"""In place of RUN: equal terms all round the same way, and 16 of them could move a KL by 1e-6."""
_MERGES = {"sum": operator.add, "max": xp.larger, "min": xp.smaller}
_FOLDS = {"top": "max"} | {name: reduction.merge for name, reduction in REDUCTIONS.items()}
_RIVALS = {"predicted": "near_top", "rank": "near_truth"}
"""Where a shift rounds the scores: the counts of those whose order it may have changed."""
_FOR_DOUBTS = (*_RIVALS.values(), "largest_ratio")
"""These only tell whether float32 was enough."""


class Found:
    """A tile of one matrix, with a buffer for its rows' labels and for each of these numbers that the scan finds."""

    def __init__(self, tile: Tile, names: Sequence[str], reading: Reading) -> None:
        self.f, self.tile, self.reading, self.first_real = tile.f, tile, reading, reading.real
        self.sums = [name for name in names if name in REDUCTIONS and REDUCTIONS[name].merge == "sum"]
        self.rounds = reading.shifted and reading.refined
        self.run = KL_RUN if reading.refined and not self.rounds else RUN
        rivals = [_RIVALS[name] for name in names if name in _RIVALS and self.rounds]
        self.names = ["truth", *names, *rivals]
        self._dtypes = dict.fromkeys(self.names if self.rounds else self.sums, xp.float64)
        self._dtypes |= dict.fromkeys((*WHOLE_NUMBERS, *rivals, "doubtful"), xp.int32)
        self._buffers = {name: self.f.buffer(TILE * 8) for name in (*self.names, "label", "doubtful")}
        self._again = False

    def refining(self, row: Value, doubtful: Value) -> "Found":
        """The same buffers, for finding the numbers of the doubtful ones among the rows from `row` with more care.

        A KL needs float64 for the masses that weigh it. Of the other matrix it needs only the logarithm of the total.
        """
        self.write("doubtful", row, doubtful)
        again = copy.copy(self)
        again._again = True
        if self.rounds or self.reading.tempered or "excess" in self.names:
            again.reading, again.rounds = self.reading._replace(real=xp.float64), False
            again.names = [name for name in self.names if name not in _FOR_DOUBTS]
        return again

    def score(self, given: Value, column: Value, columns: int = 0) -> Any:
        """Stored values of one column, or of so many `columns` from it, with any shift."""
        f, real = self.f, self.reading.real
        if not self.reading.shifted:
            return given.astype(real)
        shift = f.load(f.argument("rounded_shift" if self.rounds else "shift") + column * real.itemsize, real, columns)
        return shifted(self.reading, given, shift)

    def scores(self, score: Value, top: Value, real: Any) -> Scores:
        inverse = (1 / self.f.argument("temperature", xp.float64)).astype(real)
        return Scores(xp, self.reading, score.astype(real), top.astype(real), inverse)

    def doubt(self, score: Value) -> Any:
        """How far from a shifted score of float32 another must be, for their order to be certain."""
        if self.reading.kind != "logits":
            return score * 2.0**-21
        return (abs(score) + self.f.argument("largest_shift", xp.float64).astype(xp.float32)) * 2.0**-22

    def read(self, name: str, row: Value, lanes: int = 0) -> Any:
        dtype = self._dtypes.get(name, self.first_real)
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
        for row in self.f.range(begin, xp.smaller(end, self.tile.count)):
            label = self.read("label", row)
            given = self.f.load(self.tile.address(row, label), self.tile.view.dtype)
            self.write("truth", row, self.score(given, label.astype(np.int64)))


class Lanes:
    """What each lane has found. Scores pass twice: first for the top one and its class, then for all the rest."""

    def __init__(self, found: Found) -> None:
        tile, real, self.found = found.tile, found.reading.real, found
        self.reductions = [name for name in found.names if name in REDUCTIONS]

        def variable(start: float, dtype: Any) -> Variable:
            return Variable(tile.f.number(start, dtype).spread(tile.lanes))

        counts = [name for name in ("predicted", "rank", *_RIVALS.values()) if name in found.names]
        self.state = {name: variable(0, xp.int32) for name in counts} | {"top": variable(-np.inf, real)}
        for name in self.reductions:
            self.state[name] = variable(REDUCTIONS[name].start, xp.float64 if name in found.sums else real)
        self.of_second = [name for name in self.state if name not in ("top", "predicted")]
        in_runs = found.sums if real == found.first_real else ()
        self._runs = {name: variable(0, real) for name in in_runs}
        self._aside = {name: variable(0, real) for name in in_runs if found.run == KL_RUN}
        self.has_nan = variable(0, xp.bool)

    def _update(self, name: str, change: Callable[[Any], Any]) -> None:
        if name in self.state:
            self.state[name].value = change(self.state[name].value)

    def _count(self, name: str, counted: Value) -> None:
        one = self.found.f.argument("one").astype(np.int32)  # a literal 1 would make LLVM print two instructions
        self._update(name, lambda count: xp.where(counted, count + one, count))

    def first(self, score: Any, column: Value) -> None:
        """Each lane must meet its columns in rising order."""
        if "total" not in self.state:
            self.has_nan.value |= xp.isnan(score)
        self._update("predicted", lambda best: xp.where(self.state["top"].value < score, column, best))
        self._update("top", lambda top: xp.larger(top, score))

    def begin_second(self, top: Value, row: Value, rows: int = 0) -> None:
        """For one row, or so many `rows` from it."""
        found, real = self.found, self.found.reading.real
        self.top, self.label = top.astype(real), found.read("label", row, rows)
        self.truth = found.read("truth", row, rows).astype(real)

    def second(self, scores: Scores, column: Any, opposite: Scores) -> None:
        found, x, truth, label = self.found, scores.score, self.truth, self.label
        if found.rounds:  # a row with rivals is done again, so ties need no care
            self._count("near_top", x >= self.top - found.doubt(self.top))
            self._count("near_truth", x >= truth - found.doubt(truth))
            self._count("rank", x > truth + found.doubt(truth))
        else:
            self._count("rank", (x > truth) | ((x == truth) & (column < label)))
        with found.f.contracting():
            for name, step in steps(self.reductions, scores, column, label, opposite).items():
                partial = self._runs.get(name, self.state[name])
                partial.value = _MERGES[REDUCTIONS[name].merge](partial.value, step)

    def set_aside(self) -> None:
        """End a short run. Widening two of them at once is quicker."""
        for name, aside in self._aside.items():
            aside.value, self._runs[name].value = aside.value + self._runs[name].value, 0

    def settle(self) -> None:
        """Move the narrow sums into the wide ones, after `set_aside`."""
        for name, part in (self._aside or self._runs).items():
            self.state[name].value, part.value = self.state[name].value + part.value, 0

    def rising_from(self, top: Value) -> Scores:
        """In float64 for a KL, because the sums of a long row may be restated thousands of times."""
        real = xp.float64 if self.found.run == KL_RUN else self.found.reading.real
        return self.found.scores(top, self.state["top"].value, real)

    def rise(self, before: Scores, opposite: Scores) -> None:
        """Restate what earlier columns gave, where the top score has risen."""
        self._update("near_top", lambda n: xp.where(before.top - self.found.doubt(before.top) > before.score, 0, n))
        partials = {name: self.state[name].value for name in self.reductions}
        for name, value in restated(partials, before, opposite).items():
            self.state[name].value = value

    def folded(self, name: str) -> Value:
        """Over the lanes of one row."""
        if name == "predicted":
            leads = self.state["top"].value == self.folded("top")
            return xp.where(leads, self.state[name].value, 2**31 - 1).fold(xp.smaller)  # type: ignore[no-any-return]
        return self.state[name].value.fold(_MERGES[_FOLDS.get(name, "sum")])  # type: ignore[no-any-return]
