"""One binary problem on the CPU: split its rows into keys, sort them, and walk them.

No loop over the keys branches on a score or a label, because neither can be predicted.
"""

import math
import operator
from collections.abc import Callable
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from ..._backend import Array, Backend, sizes, threads
from ..._compile import Function, Variable, xp
from ..formulas import skew_of, step_terms, steps
from ..keys import SortedKeys
from ..scored import Curves, Ordered, Points, Scored
from . import sorting
from .loops import AreaSums, loop

_RUNS_IN_SHARE = 6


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


@loop
def _walk(f: Function, tp: Any, fp: Any, thresholds: Any, bounds: Any, *fields: Any) -> None:
    """Write curves end to end, and their `bounds`. The first goes on from the counts at index 0.

    `fields` are those of one `Part` after another.
    """
    number, at = xp.int64 if fields[1] is None else xp.float64, Variable(f.number(0))
    positives, negatives = Variable(tp[0].astype(number)), Variable(fp[0].astype(number))
    for curve in f.range(0, bounds.size - 1):
        tp[at.value], fp[at.value] = positives.value, negatives.value
        at.value += 1
        for first in range(0, len(fields), 3):
            keys, mass, runs = fields[first : first + 3]
            last = runs[curve + 1] - 1
            for i in f.range(runs[curve], last + 1):
                key, following, weight = keys[i], keys[xp.minimum(i + 1, last)], 1 if mass is None else mass[i]
                gain = (key & 1).astype(number) * weight
                positives.value += gain
                negatives.value += weight - gain
                tp[at.value], fp[at.value] = positives.value, negatives.value
                if thresholds is not None:
                    flipped = _sign(keys) if first else _sign(keys) - 1
                    thresholds[at.value] = (key >> 1 ^ flipped).view(f"f{keys.dtype.itemsize}")
                at.value += ((key ^ following) > 1) | (i == last)
        bounds[curve + 1] = at.value
        positives.value = negatives.value = 0


class Part(NamedTuple):
    """The keys in front, or those at the back."""

    keys: Array
    mass: Array | None
    runs: Array
    """Where the keys of each curve start, and where those of the last one end."""


def walked(parts: list[Part], counts: Array, thresholds: Array = None) -> tuple[Array, Array]:
    """As much of `counts` as the curves fill, and their bounds."""
    bounds = np.zeros(parts[0].runs.size, np.int64)
    _walk(*counts, thresholds, bounds, *chain(*parts))
    return counts[:, : bounds[-1]], bounds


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
        _split(score.view(self.keys.dtype), mark, mass, self.carried, self.keys, self.payload, tally)
        return tally

    def sides(self) -> list[Part]:
        mass, found = self.beside_keys(self.scored.mass), []
        for part in self.parts:
            runs = np.array([0, part.stop - part.start])
            found.append(Part(self.keys[part], None if mass is None else mass[part], runs))
        return found


ordered = Keys.ordered


def points(backend: Backend, scored: Scored) -> Points:
    thresholds = np.empty(scored.score.size + 1)
    counts, _ = walked(Keys(backend, scored).sides(), np.zeros((2, thresholds.size)), thresholds)
    thresholds[0] = math.inf
    return Points(counts, thresholds[: counts.shape[1]])


@loop
def _count_positives(f: Function, keys: Any) -> None:
    total = Variable(f.number(0).spread(f.lanes))
    for at in f.range(0, keys.size, f.lanes):
        total.value += (keys.vector(at, xp.minimum(keys.size - at, f.lanes)) & 1).astype(np.int64)
    f.give(total.value.fold(operator.add))


def _counts_before(shares: list[list[Part]]) -> Array:
    """The positives and negatives ahead of each share of some rows without weights."""
    counts = np.zeros((len(shares), 2))
    for before, share in zip(counts[1:], shares, strict=False):
        for keys, _, (start, stop) in share:
            positives = _count_positives(keys[start:stop])
            before += positives, stop - start - positives
    return counts.cumsum(axis=0)


def area_sums(backend: Backend, scored: Scored, prior: Array | None, precision: bool) -> list[float]:
    found, step = Keys(backend, scored), min(sizes.CPU.walked_keys, scored.score.size + 1)
    skew = [float(skew_of(prior, found.positives, found.negatives))] if precision else []
    runs = []
    for keys, mass, _ in found.sides():
        cuts = keys.searchsorted(keys[step - 1 :: step] | 1, "right")  # none lies inside a tie
        runs += [Part(keys, mass, np.array(run)) for run in pairwise([0, *cuts, keys.size])]

    def sums_of(task: tuple[list[Part], Array]) -> Array:
        room, sums = np.zeros((2, step + 1)), np.zeros(2)
        share, room[:, 0] = task
        for run in share:
            counts, _ = walked([run], room)
            sums += backend.sums(step_terms, *steps(counts), *skew)
            room[:, 0] = counts[:, -1]
        return sums

    size = _RUNS_IN_SHARE if scored.mass is None else len(runs)  # to sum weights beforehand would save nothing
    shares = [runs[start : start + size] for start in range(0, len(runs), size)]
    sums = np.sum(list(threads.imap(sums_of, zip(shares, _counts_before(shares), strict=True))), axis=0)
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
