"""One binary problem in many groups: all rows are sorted once, and one walk keeps each group's sums."""

from typing import Any

import numpy as np

from ..._backend import Array, Backend
from ..._compile import Function, Variable, xp
from ..formulas import precision_gained, wrong_pairs
from ..scored import Scored
from .loops import AreaSums, loop
from .ranked import ordered

_GAIN, _TIED, _POINT, _WIDTH = 4, 5, 6, 8
"""A group's state is a cache line: four area sums, either class's weight at its latest score, and which that is."""


@loop
def _walk(f: Function, positive: Any, last: Any, mass: Any, groups: Any, states: Any) -> None:
    sums, point = AreaSums(f), Variable(f.number(0, xp.float64))
    for row in f.range(0, groups.size):
        at = groups[row].astype(xp.int64) * _WIDTH
        with f.when(states[at + _POINT] != point.value):
            for i, total in enumerate(sums.sums):
                total.value = states[at + i]
            sums.add(states[at + _GAIN], states[at + _TIED], 1.0)
            for i, total in enumerate(sums.sums):
                states[at + i] = total.value
            states[at + _GAIN] = states[at + _TIED] = f.number(0, xp.float64)
            states[at + _POINT] = point.value
        side = at + _TIED - positive[row].astype(xp.int64)
        states[side] = states[side] + (1.0 if mass is None else mass[row])
        point.value += last[row].astype(xp.float64)


def group_sums(backend: Backend, scored: Scored, groups: Array, n_groups: int) -> Array:
    """The four area sums of each group."""
    order, states = ordered(backend, scored), np.zeros((n_groups, _WIDTH))
    _walk(order.positive, order.last, order.mass, backend.look_up(groups, order.rows), states.reshape(-1))
    tp, fp, wrong, gained, gain, tied = states.T[:_POINT]
    tp, fp = tp + gain, fp + tied  # each group's lowest score is still to be added
    return np.stack([tp, fp, wrong + wrong_pairs(gain, tied, fp), gained + precision_gained(gain, tp, fp)])
