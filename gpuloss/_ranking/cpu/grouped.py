"""The curves of one binary problem in many groups. All rows are sorted once, and then dealt out to their groups."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from ..._backend import Array, Backend, sizes, threads
from ..._compile import Function
from ..scored import Curves, Scored
from .loops import loop
from .ranked import Keys, Walk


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


@loop
def _walk(f: Function, tp: Any, fp: Any, bounds: Any, *parts: Any) -> None:
    """`parts` has the keys, their weights and the groups' bounds, for the front and then for the back."""
    for group in f.range(0, bounds.size - 1):
        start, zero = bounds[group], f.number(0)
        tp[start] = fp[start] = zero
        walk = Walk(f, tp, fp, start + 1, zero, zero, weighted=parts[1] is not None)
        for keys, mass, runs in (parts[:3], parts[3:]):
            for i in f.range(runs[group], runs[group + 1]):
                walk.step(keys, mass, i, runs[group + 1] - 1)
        bounds[group + 1] = walk.at.value


def over_groups(function: Callable[[Curves], Array], backend: Backend, scored: Scored, groups: Any, n: int) -> Array:
    """A function of the curves of `n` groups, by (value, group). Where there is one, `groups` is None."""
    found = Keys(backend, scored, groups=groups)
    mass, groups = found.mass(), found.groups()

    def dealt(part: slice) -> tuple[Array, Array | None, Array]:
        keys, weights = found.keys[part], None if mass is None else mass[part]
        if groups is None:
            return keys, weights, np.array([0, keys.size])
        bounds, moved = (
            np.zeros(n + 2, np.int64),
            (np.empty_like(keys), None if mass is None else np.empty_like(weights)),
        )
        _deal(keys, weights, groups[part], bounds, *moved)
        return *moved, bounds[:-1]

    parts = list(threads.imap(dealt, found.parts, n > 1))
    ahead = parts[0][2] + parts[1][2] + np.arange(n + 1)  # the most points before each group's

    def of_some(span: tuple[int, int]) -> Array:
        first, stop = span
        counts, bounds = np.empty((2, ahead[stop] - ahead[first])), np.zeros(stop - first + 1, np.int64)
        _walk(*counts, bounds, *[array for keys, weights, runs in parts for array in (keys, weights, runs[first:])])
        return function(Curves.of(backend, counts[:, : bounds[-1]], bounds))

    firsts = np.flatnonzero(np.diff(ahead[:-1] // sizes.CPU.walked_keys, prepend=-1))
    return np.concatenate(list(threads.imap(of_some, pairwise([*firsts.tolist(), n]))), axis=1)
