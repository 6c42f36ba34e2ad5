"""One binary problem on the CPU: split its rows into keys, sort them, and walk them.

No loop over the keys branches on a score or a label, because neither can be predicted.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._backend import Array, Backend, sizes
from ..._compile import Function, Variable, xp
from ..formulas import skew_of, step_terms, steps
from ..keys import SortedKeys
from ..scored import Curves, Ordered, Points, Scored
from . import sorting
from .loops import AreaSums, loop


def _sign(keys: Any) -> Any:
    return 1 << 8 * keys.dtype.itemsize - 1


@loop
def _split(f: Function, scores: Any, marks: Any, mass: Any, carried: Any, keys: Any, payload: Any, tally: Any) -> None:
    rows = marks.size
    front, back = Variable(f.number(0)), Variable(rows - 1)
    for row in f.range(0, rows):
        bits, mark = scores[row], marks[row].astype(keys.dtype)
        below, counts = (bits > _sign(keys)).astype(np.int64), (mark != 0).astype(np.int64)  # -0.0 is not below
        at = front.value + ((back.value - front.value) & -below)
        keys[at] = (bits ^ (below - 1).astype(keys.dtype)) << 1 | mark >> 1
        if payload is not None:
            payload[at] = row if carried is None else carried[row]
        front.value += counts - (counts & below)
        back.value -= counts & below
    tally[0], tally[1] = front.value, rows - 1 - back.value
    totals = {mark: Variable(f.number(0, xp.float64).spread(f.lanes)) for mark in (1, 2)}
    for row in f.range(0, rows, f.lanes):
        for mark, total in totals.items():
            weight = 1.0 if mass is None else mass.vector(row, rows - row)
            total.value += xp.where(marks.vector(row, rows - row) == mark, weight, 0.0)
    tally[2], tally[3] = (total.value.fold(operator.add) for total in totals.values())


class Walk:
    """Writes the points of sorted keys, from index `at` on, and from the counts so far."""

    def __init__(self, f: Function, tp: Any, fp: Any, at: Any, positives: Any, negatives: Any, weighted: bool) -> None:
        self.tp, self.fp, self.at, self.number = tp, fp, Variable(at), xp.float64 if weighted else xp.int64
        self.positives, self.negatives = (Variable(count.astype(self.number)) for count in (positives, negatives))

    def write(self) -> None:
        self.tp[self.at.value], self.fp[self.at.value] = self.positives.value, self.negatives.value

    def step(self, keys: Any, mass: Any, i: Any, last: Any) -> None:
        key, following, weight = keys[i], keys[xp.minimum(i + 1, last)], 1 if mass is None else mass[i]
        gain = (key & 1).astype(self.number) * weight
        self.positives.value += gain
        self.negatives.value += weight - gain
        self.write()
        self.at.value += ((key ^ following) > 1) | (i == last)


@loop
def _walk(f: Function, keys: Any, mass: Any, count: Any, in_front: Any, tp: Any, fp: Any, thresholds: Any) -> None:
    """Write the points of the first `count` keys from index 1 on, and return how many there are.

    The sums start from index 1, and end up after the last point, which is where a tie that is cut short has them.
    """
    walk = Walk(f, tp, fp, f.number(1), tp[1], fp[1], weighted=mass is not None)
    for i in f.range(0, count):
        if thresholds is not None:
            bits = keys[i] >> 1 ^ _sign(keys) - in_front.astype(keys.dtype)
            thresholds[walk.at.value] = bits.view(f"f{keys.dtype.itemsize}")
        walk.step(keys, mass, i, keys.size - 1)
    walk.write()
    f.give(walk.at.value - 1)


@loop
def _sum(f: Function, formula: Any, tp: Any, fp: Any, bounds: Any, out: Any, *parameters: Any) -> None:
    n_curves = bounds.size - 1
    for curve in f.range(0, n_curves):
        stop, own = bounds[curve + 1], [parameter[curve] for parameter in parameters]
        totals = [Variable(f.number(0, xp.float64).spread(f.lanes)) for _ in range(2)]
        for at in f.range(bounds[curve] + 1, stop, f.lanes):
            left = xp.minimum(stop - at, f.lanes)
            step = [side.vector(index, left) for index in (at, at - 1) for side in (tp, fp)]
            for total, term in zip(totals, formula(xp, *step, *own), strict=False):
                total.value += term
        for row, total in enumerate(totals):
            out[row * n_curves + curve] = total.value.fold(operator.add)


def curve_sums(curves: Curves, formula: Callable[..., list[Any]], *parameters: Any) -> Array:
    out = np.empty(curves.totals.shape)
    _sum(formula, *curves.counts, curves.bounds, out, *[np.full(out.shape[1], own) for own in parameters])
    return out


class Keys(SortedKeys):
    _sort, _sort_pairs = staticmethod(sorting.sort), staticmethod(sorting.sort_pairs)

    def _split(self) -> Array:
        (score, mark, mass), tally = self.scored, np.empty(4)
        carried = self._groups if mass is None else mass
        _split(
            score.view(self.keys.dtype), mark, mass, carried if self.carries else None, self.keys, self.payload, tally
        )
        return tally

    def sides(self) -> list[tuple[int, Array, Array]]:
        """For either part: whether it is the one in front, its keys, and their weights."""
        mass = self.mass()
        return [(1 - i, self.keys[part], None if mass is None else mass[part]) for i, part in enumerate(self.parts)]


ordered = Keys.ordered


def points(backend: Backend, scored: Scored) -> Points:
    counts, thresholds, last = np.zeros((2, scored.score.size + 2)), np.empty(scored.score.size + 2), 0
    for in_front, keys, mass in Keys(backend, scored).sides():
        last += _walk(keys, mass, keys.size, in_front, *counts[:, last:], thresholds[last:])
    thresholds[0] = math.inf
    return Points(counts[:, : last + 1], thresholds[: last + 1])


def area_sums(backend: Backend, scored: Scored, prior: Array | None, precision: bool) -> list[float]:
    found, step = Keys(backend, scored), min(sizes.CPU.walked_keys, scored.score.size + 1)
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
