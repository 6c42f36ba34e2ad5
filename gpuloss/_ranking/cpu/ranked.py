"""One binary problem on the CPU: split its rows into keys, sort them, and walk them.

No loop over the keys branches on a score or a label, because neither can be predicted.
"""

import math
import operator
from typing import Any

import numpy as np

from ..._backend import Array, Backend, sizes
from ..._compile import Function, Variable, xp
from ..formulas import skew_of, step_terms, steps
from ..keys import SortedKeys
from ..scored import Ordered, Points, Scored
from . import sorting
from .loops import AreaSums, loop


def _sign(keys: Any) -> Any:
    return 1 << 8 * keys.dtype.itemsize - 1


@loop
def _split(f: Function, scores: Any, marks: Any, mass: Any, keys: Any, payload: Any, tally: Any) -> None:
    rows = marks.size
    front, back = Variable(f.number(0)), Variable(rows - 1)
    for row in f.range(0, rows):
        bits, mark = scores[row], marks[row].astype(keys.dtype)
        below, counts = (bits > _sign(keys)).astype(np.int64), (mark != 0).astype(np.int64)  # -0.0 is not below
        at = front.value + ((back.value - front.value) & -below)
        keys[at] = (bits ^ (below - 1).astype(keys.dtype)) << 1 | mark >> 1
        if payload is not None:
            payload[at] = mass[row] if payload.dtype.kind == "f" else row
        front.value += counts - (counts & below)
        back.value -= counts & below
    tally[0], tally[1] = front.value, rows - 1 - back.value
    totals = {mark: Variable(f.number(0, xp.float64).spread(f.lanes)) for mark in (1, 2)}
    for row in f.range(0, rows, f.lanes):
        for mark, total in totals.items():
            weight = 1.0 if mass is None else mass.vector(row, rows - row)
            total.value += xp.where(marks.vector(row, rows - row) == mark, weight, 0.0)
    tally[2], tally[3] = (total.value.fold(operator.add) for total in totals.values())


@loop
def _walk(f: Function, keys: Any, mass: Any, count: Any, in_front: Any, tp: Any, fp: Any, thresholds: Any) -> None:
    """Write the points of the first `count` keys from index 1 on, and return how many there are.

    The sums start from index 1, and end up after the last point, which is where a tie that is cut short has them.
    """
    number, last = xp.int64 if mass is None else xp.float64, keys.size - 1
    at, positives, negatives = Variable(f.number(1)), Variable(tp[1].astype(number)), Variable(fp[1].astype(number))
    for i in f.range(0, count):
        key, following, weight = keys[i], keys[xp.minimum(i + 1, last)], 1 if mass is None else mass[i]
        gain = (key & 1).astype(number) * weight
        positives.value += gain
        negatives.value += weight - gain
        tp[at.value], fp[at.value] = positives.value, negatives.value
        if thresholds is not None:
            bits = key >> 1 ^ _sign(keys) - in_front.astype(keys.dtype)
            thresholds[at.value] = bits.view(f"f{keys.dtype.itemsize}")
        at.value += ((key ^ following) > 1) | (i == last)
    tp[at.value], fp[at.value] = positives.value, negatives.value
    f.give(at.value - 1)


class _Keys(SortedKeys):
    _sort, _sort_pairs = staticmethod(sorting.sort), staticmethod(sorting.sort_pairs)

    def _split(self) -> Array:
        (score, mark, mass), tally = self.scored, np.empty(4)
        _split(score.view(self.keys.dtype), mark, mass, self.keys, self.payload, tally)
        return tally

    def sides(self) -> list[tuple[int, Array, Array]]:
        """For either part: whether it is the one in front, its keys, and their weights."""
        mass = self.mass()
        return [(1 - i, self.keys[part], None if mass is None else mass[part]) for i, part in enumerate(self.parts)]


ordered = _Keys.ordered


def points(backend: Backend, scored: Scored) -> Points:
    counts, thresholds, last = np.zeros((2, scored.score.size + 2)), np.empty(scored.score.size + 2), 0
    for in_front, keys, mass in _Keys(backend, scored).sides():
        last += _walk(keys, mass, keys.size, in_front, *counts[:, last:], thresholds[last:])
    thresholds[0] = math.inf
    return Points(counts[:, : last + 1], thresholds[: last + 1])


def area_sums(backend: Backend, scored: Scored, prior: Array | None, precision: bool) -> list[float]:
    found, step = _Keys(backend, scored), min(sizes.CPU.walked_keys, scored.score.size + 1)
    skew = [float(skew_of(prior, found.positives, found.negatives))] if precision else []
    counts, sums = np.zeros((2, step + 2)), np.zeros(2)
    for in_front, keys, mass in found.sides():
        for start in range(0, keys.size, step):
            weights = None if mass is None else mass[start:]
            last = _walk(keys[start:], weights, min(step, keys.size - start), in_front, *counts, None)
            sums += backend.sums(step_terms, *steps(counts[:, : last + 1]), *skew)
            counts[:, :2] = counts[:, last : last + 2]
    return [found.positives, found.negatives, *sums.tolist()]


@loop
def _place(f: Function, positive: Any, last: Any, mass: Any, ahead: Any, middles: Any, out: Any) -> None:
    sums, begin = AreaSums(f), Variable(f.number(0))
    gain, tied = Variable(f.number(0, xp.float64)), Variable(f.number(0, xp.float64))
    for row in f.range(0, ahead.size):
        weight = 1.0 if mass is None else mass[row]
        gain.value += positive[row] * weight
        tied.value += ~positive[row] * weight
        with f.when(last[row]):
            middles[0], middles[1] = sums.tp.value + gain.value / 2, sums.fp.value + tied.value / 2
            for own in f.range(begin.value, row + 1):
                ahead[own] = middles[positive[own]]
            sums.add(gain.value, tied.value)
            begin.value, gain.value, tied.value = row + 1, 0, 0
    sums.store(out, 0)


def placements(backend: Backend, order: Ordered) -> tuple[Array, list[float]]:
    ahead, sums = np.empty(order.rows.size), np.empty(4)
    _place(order.positive, order.last, order.mass, ahead, np.empty(2), sums)
    return ahead, sums.tolist()
