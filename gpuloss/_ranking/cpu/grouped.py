"""The curves of one binary problem in many groups. All rows are sorted once, and then dealt out to their groups."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from ..._backend import Array, Backend, sizes, threads
from ..._compile import Function
from ..scored import Curves, Scored
from .loops import loop
from .ranked import Keys, Part, walked


@loop
def _deal(f: Function, keys: Any, mass: Any, groups: Any, bounds: Any, dealt_keys: Any, dealt_mass: Any) -> None:
    """A stable counting sort by group. Of the `bounds`, which start as zeros, the last is spare."""
    for i in f.range(0, keys.size):
        bounds[groups[i] + 2] += 1
    for i in f.range(1, bounds.size):
        bounds[i] += bounds[i - 1]
    for i in f.range(0, keys.size):
        group = groups[i].astype(np.int64) + 1
        at = bounds[group]
        bounds[group], dealt_keys[at] = at + 1, keys[i]
        if mass is not None:
            dealt_mass[at] = mass[i]


def _dealt(part: Part, groups: Array, n_groups: int) -> Part:
    mass = None if part.mass is None else np.empty_like(part.mass)
    keys, bounds = np.empty_like(part.keys), np.zeros(n_groups + 2, np.int64)
    _deal(part.keys, part.mass, groups, bounds, keys, mass)
    return Part(keys, mass, bounds[:-1])


def over_groups(function: Callable[[Curves], Array], backend: Backend, scored: Scored, groups: Any, n: int) -> Array:
    """A function of the curves of `n` groups, by (value, group). Where there is one, `groups` is None."""
    found = Keys(backend, scored, groups=groups)
    parts = found.sides()
    if groups is not None:
        groups = found.beside_keys(groups)
        parts = list(threads.imap(lambda side: _dealt(parts[side], groups[found.parts[side]], n), (0, 1)))
    ahead = parts[0].runs + parts[1].runs + np.arange(n + 1)  # the most points before each group's

    def of_some(span: tuple[int, int]) -> Array:
        first, stop = span
        room = np.empty((2, ahead[stop] - ahead[first]))
        room[:, 0] = 0
        own = [part._replace(runs=part.runs[first : stop + 1]) for part in parts]
        return function(Curves.of(backend, *walked(own, room)))

    firsts = np.flatnonzero(np.diff(ahead[:-1] // sizes.CPU.walked_keys, prepend=-1))
    return np.concatenate(list(threads.imap(of_some, pairwise([*firsts, n]))), axis=1)
