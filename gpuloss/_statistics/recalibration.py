"""The calibration slope and intercept: logistic fits of binary labels to the log odds of their probabilities."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._backend import Array, Backend, to_numpy
from .._inputs import Problem
from .._metrics.weighted import class_factors
from .._ranking import Scored
from .._scan.losses import logistic_loss, sigmoid

SLOPE, INTERCEPT = FITTED = ("calibration_slope", "calibration_intercept")
MOST_STEPS = 500
"""Of Newton's method, halved ones included. It usually takes about six."""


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


class Recalibration:
    """One of `FITTED`, for rows whose scores are those of the second class. If `value` is NaN, `undefined` says why."""

    @np.errstate(all="ignore")
    def __init__(self, name: str, problem: Problem, backend: Backend, scored: Scored) -> None:
        self.name, self.problem, self.backend = name, problem, backend
        self.x = scored.score if problem.kind == "logits" else backend.mapped(_log_odds, scored.score)
        self.mark, self.mass = scored.mark, 1.0 if scored.mass is None else scored.moderated().mass
        uncertain, right, wrong = self._sums(_census).reshape(2, 3).T
        self.support = uncertain + right + wrong
        factors = np.ones(2) if problem.prior is None else class_factors(np, self.support, problem.prior)
        self.factors = (factors / self.support.sum()).tolist()
        """For each class, from a row's mass to its share of all the weight."""
        self.value, self.undefined = math.nan, ""
        if (wrong * factors > 0).any():
            self.undefined = "a row gives its true class the probability 0; clip the probabilities, or pass logits"
        elif not (uncertain * factors > 0).all():
            self.undefined = "it needs rows of both classes, with probabilities between 0 and 1"
        elif name == SLOPE and not (self._overlap(slice(1000)) or self._overlap(slice(None))):
            self.undefined = "the two classes' scores do not overlap, so that no finite slope fits best"
        elif not self._fit() or (right.any() and self.line[1] <= 0):
            self.undefined = "the fit finds no best value; clip probabilities that are 0 or 1, or nearly so"
        else:
            self.value = float(self.line[1] if name == SLOPE else self.line[0] * (1 if problem.positive else -1))

    def _sums(self, formula: Callable[..., list[Array]], *numbers: float) -> Array:
        rows = [own if type(own) is float else self.backend.put(own) for own in (self.x, self.mark, self.mass)]
        return to_numpy(self.backend.sums(formula, *rows, *numbers))

    def _overlap(self, rows: slice) -> bool:
        """Whether, among these rows, each class has a finite score above one of the other."""
        x, mark = self.backend.float64(self.x[rows]), self.mark[rows]
        first, second = (x[(mark == own) & self.backend.native.isfinite(x)] for own in (1, 2))
        return bool(first.size and second.size and second.min() < first.max() and first.min() < second.max())

    def _fit(self) -> bool:
        """Find `line`, as (intercept, slope), and the `inverse` of the curvature there. False if that fails."""
        free = 2 if self.name == SLOPE else 1
        self.line, step, least = np.array([0.0, 0.0 if self.name == SLOPE else 1.0]), np.zeros(2), math.inf
        for _ in range(MOST_STEPS):
            loss, *sums = self._sums(_moments, *self.factors, *(self.line + step).tolist()).tolist()
            if not loss <= least * (1 + 1e-6):  # it went too far
                step /= 2
                continue
            self.line, least = self.line + step, loss
            curvature = np.array([sums[2:4], sums[3:]])[:free, :free]
            try:
                self.inverse = np.linalg.inv(curvature + 1e-14 * loss * np.eye(free))  # it may round to 0
            except np.linalg.LinAlgError:
                return False
            step[:free] = self.inverse @ sums[:free]
            if step[:free] @ sums[:free] <= 1e-18 * loss:
                self.line += step
                return True
        return False

    @np.errstate(all="ignore")
    def influence(self) -> Array:
        """How far `value` would move if each row counted once more."""
        backend, xp = self.backend, self.backend.native
        sign = 1 if self.problem.positive else -1
        scale = self.inverse[1] if self.name == SLOPE else (sign * self.inverse[0, 0], 0)
        numbers = map(float, (*self.factors, *self.line, *scale))
        found = backend.mapped(_influence, self.x, self.mark, self.mass, *numbers)
        if self.problem.prior is not None:  # a row then takes its weight from the others of its class
            means = backend.bincount(self.mark, found, 3) / xp.asarray([1, *self.support])
            found -= means[self.mark] * (self.mass if type(self.mass) is float else backend.float64(self.mass))
        return found
