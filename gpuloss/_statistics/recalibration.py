"""The calibration slope and intercept: logistic fits of binary labels to the log odds of their probabilities."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, Backend, to_numpy
from .._inputs import Problem
from .._metrics.weighted import class_factors
from .._ranking import Scored
from .._scan.losses import logistic_loss, sigmoid

SLOPE, INTERCEPT = FITTED = ("calibration_slope", "calibration_intercept")
MOST_STEPS = 500
"""Of Newton's method, halved ones included. It usually takes about six."""
_FAULTS = (
    "a row gives its true class the probability 0; clip the probabilities, or pass logits",
    "it needs rows of both classes, with probabilities between 0 and 1",
    "the two classes' scores do not overlap, so that no finite slope fits best",
    "the fit finds no best value; clip probabilities that are 0 or 1, or nearly so",
)
Formula = Callable[..., list[Array]]


def _log_odds(xp: Any, probabilities: Array) -> list[Array]:
    return [xp.log(probabilities) - xp.log1p(-probabilities)]


def _census(xp: Any, x: Array, mark: Array, mass: Array) -> list[Array]:
    """Of each class in turn, the weight of the rows that are uncertain, certain and right, and certain and wrong."""
    found = []
    for own, certain in ((1, -math.inf), (2, math.inf)):
        kinds = xp.abs(x) < math.inf, x == certain, x == -certain
        found += [mass * xp.astype(kind & (mark == own), xp.float64) for kind in kinds]
    return found


def _fitted(xp: Any, x: Array, mark: Array, mass: Array, *factors: Any) -> tuple[Array, Array, Array]:
    """Each row's log odds, sign and weight. One that is certain and right adds nothing, given a positive slope."""
    counts, sign = (mark != 0) & (xp.abs(x) < math.inf), 2 * mark - 3
    factor = (2 - mark) * factors[0] + (mark - 1) * factors[1]
    return xp.where(counts, x, 0.0), sign, xp.where(counts, mass * factor, 0.0)


def _residuals(xp: Any, x: Array, sign: Array, weight: Array, a: Any, b: Any) -> Array:
    """Each row's weight times its label minus its fitted probability."""
    return weight * sign * sigmoid(xp, -sign * (a + b * x))


def _moments(xp: Any, *operands: Any) -> list[Array]:
    """What each row adds to the log loss, to its two slopes downhill, and to its three curvatures."""
    (x, sign, weight), (a, b) = _fitted(xp, *operands[:-2]), operands[-2:]
    odds, residual = xp.exp(-xp.abs(a + b * x)), _residuals(xp, x, sign, weight, a, b)
    curvature = weight * odds / ((1 + odds) * (1 + odds))
    loss = weight * logistic_loss(xp, sign * (a + b * x))
    return [loss, residual, residual * x, curvature, curvature * x, curvature * x * x]


def _influence(xp: Any, *operands: Any) -> list[Array]:
    (x, sign, weight), (a, b, constant, slope) = _fitted(xp, *operands[:-4]), operands[-4:]
    return [_residuals(xp, x, sign, weight, a, b) * (constant + slope * x)]


@cache
def _one_of(formula: Formula, index: int) -> Formula:
    return lambda xp, *operands: [formula(xp, *operands)[index]]


class _Rows(NamedTuple):
    """Native columns. Without a `group` for each, all rows are of the first."""

    backend: Backend
    x: Array
    mark: Array
    mass: Array
    """Or one float for all."""
    group: Array

    def sums(self, formula: Formula, numbers: Array) -> Array:
        """On the host, by (term, group): the six sums of a formula that also takes these (number, group)."""
        backend, columns = self.backend, self[1:4]
        if self.group is None:
            operands = [own if type(own) is float else backend.put(own) for own in columns]
            return to_numpy(backend.sums(formula, *operands, *numbers[:, 0].tolist()))[:, None]
        operands = [*columns, *[backend.look_up(own, self.group) for own in numbers]]
        terms = (backend.mapped(_one_of(formula, index), *operands) for index in range(6))
        return np.array([to_numpy(backend.bincount(self.group, own, numbers.shape[1])) for own in terms])

    def of_groups(self, chosen: Array) -> "_Rows":
        if self.group is None:
            return self
        (rows,) = self.backend.look_up(chosen, self.group).nonzero()
        return _Rows(self.backend, *[own if type(own) is float else own.take(rows) for own in self[1:]])

    def overlap(self, n_groups: int, rows: slice = slice(None)) -> Array:
        """For each group: whether, among these rows, each class has a finite score above one of the other."""
        xp, x = self.backend.native, self.backend.float64(self.x[rows])
        marks = xp.where(xp.isfinite(x), self.mark[rows], 0).astype(np.int64)
        cells = marks if self.group is None else marks + 3 * self.group[rows].astype(np.int64)
        lowest, highest = xp.full(3 * n_groups, math.inf), xp.full(3 * n_groups, -math.inf)
        xp.minimum.at(lowest, cells, x)
        xp.maximum.at(highest, cells, x)
        return to_numpy((lowest[1::3] < highest[2::3]) & (lowest[2::3] < highest[1::3]))


class Recalibration:
    """One of `FITTED`, for rows whose scores are those of the second class: of all rows, or of each of some groups.

    Where one of the `values` is NaN, `undefined` says why.
    """

    @np.errstate(all="ignore")
    def __init__(
        self, name: str, problem: Problem, backend: Backend, scored: Scored, group: Array = None, n_groups: int = 1
    ) -> None:
        self.name, self.problem = name, problem
        x = scored.score if problem.kind == "logits" else backend.mapped(_log_odds, scored.score)
        mass = 1.0 if scored.mass is None else scored.moderated().mass
        self.rows = rows = _Rows(backend, x, scored.mark, mass, group)
        uncertain, right, wrong = rows.sums(_census, np.zeros((0, n_groups))).reshape(2, 3, -1).swapaxes(0, 1)
        self.support = uncertain + right + wrong
        factors = np.ones((2, 1)) if problem.prior is None else class_factors(np, self.support.T, problem.prior).T
        self.factors = factors / self.support.sum(axis=0)
        """By (class, group): from a row's mass to its share of the group's weight."""
        overlap = name != SLOPE or rows.overlap(n_groups, slice(1000)).all() or rows.overlap(n_groups)
        faults = [(wrong * factors > 0).any(axis=0), ~(uncertain * factors > 0).all(axis=0)]
        faults.append(~np.broadcast_to(overlap, n_groups))
        faults.append(~self._fit(~np.any(faults, axis=0)) | (right.any(axis=0) & (self.line[1] <= 0)))
        self.undefined: list[str] = np.select(faults, _FAULTS, "").tolist()
        fitted = self.line[1] if name == SLOPE else self.line[0] * (1 if problem.positive else -1)
        self.values: list[float] = np.where(np.any(faults, axis=0), math.nan, fitted).tolist()

    def _inverted(self, loss: Array, first: Array, mixed: Array, second: Array) -> Array:
        """The inverse of each group's curvature, in the directions that are free. It may have rounded to 0."""
        first, second, zeros = first + 1e-14 * loss, second + 1e-14 * loss, np.zeros(loss.size)
        if self.name != SLOPE:
            return np.array([[1 / first, zeros], [zeros, zeros]])
        return np.array([[second, -mixed], [-mixed, first]]) / (first * second - mixed * mixed)

    def _fit(self, active: Array) -> Array:
        """Find each group's `line`, as (intercept, slope), and the `inverse` there. Returns where that succeeded."""
        self.line, step = np.zeros((2, 2, active.size))
        self.line[1] = self.name != SLOPE
        least, done = np.full(active.size, math.inf), np.zeros(active.size, bool)
        rows, groups_in_rows = self.rows, active.size
        for _ in range(MOST_STEPS):
            if not (left := np.count_nonzero(active)):
                break
            if 2 * left <= groups_in_rows:
                rows, groups_in_rows = rows.of_groups(active), left
            loss, *sums = rows.sums(_moments, np.concatenate([self.factors, self.line + step]))
            better = active & (loss <= least * (1 + 1e-6))  # the others went too far
            self.inverse = self._inverted(loss, *sums[2:])
            newton = (self.inverse * sums[:2]).sum(axis=1)
            arrived = better & ((newton * sums[:2]).sum(axis=0) <= 1e-18 * loss)
            self.line += np.where(better, step, 0) + np.where(arrived, newton, 0)
            least, step = np.where(better, loss, least), np.where(better, newton, step / 2)
            done |= arrived
            active = active & ~arrived & np.isfinite(step).all(axis=0)
        return done & np.isfinite(self.line).all(axis=0)

    @np.errstate(all="ignore")
    def influence(self) -> Array:
        """Without groups: how far the value would move if each row counted once more."""
        backend, x, mark, mass, _ = self.rows
        sign = 1 if self.problem.positive else -1
        scale = self.inverse[1] if self.name == SLOPE else sign * self.inverse[0]
        numbers = np.concatenate([self.factors, self.line, scale], axis=None).tolist()
        found = backend.mapped(_influence, x, mark, mass, *numbers)
        if self.problem.prior is not None:  # a row then takes its weight from the others of its class
            means = backend.bincount(mark, found, 3) / backend.native.asarray([1, *self.support[:, 0]])
            found -= means[mark] * (mass if type(mass) is float else backend.float64(mass))
        return found
