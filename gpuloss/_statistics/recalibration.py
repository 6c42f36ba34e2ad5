"""The calibration slope and intercept: logistic fits of binary labels to the log odds of their probabilities."""

import math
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


def _residuals(xp: Any, x: Array, sign: Array, weight: Array, a: Any, b: Any) -> Array:
    """Each row's weight times its label minus its fitted probability."""
    return weight * sign * sigmoid(xp, -sign * (a + b * x))


def _moments(xp: Any, x: Array, sign: Array, weight: Array, a: Any, b: Any) -> list[Array]:
    """What each row adds to the log loss, to its two slopes downhill, and to its three curvatures."""
    odds, residual = xp.exp(-xp.abs(a + b * x)), _residuals(xp, x, sign, weight, a, b)
    curvature = weight * odds / ((1 + odds) * (1 + odds))
    loss = weight * logistic_loss(xp, sign * (a + b * x))
    return [loss, residual, residual * x, curvature, curvature * x, curvature * x * x]


class Recalibration:
    """One of `FITTED`, for rows whose scores are those of the second class. If `value` is NaN, `undefined` says why."""

    @np.errstate(all="ignore")
    def __init__(self, name: str, problem: Problem, backend: Backend, scored: Scored) -> None:
        self.name, self.problem, self.backend = name, problem, backend
        xp, score = backend.native, backend.float64(scored.score)
        self.label = (scored.mark == 2).astype(np.int32)
        weight = xp.where(scored.mark != 0, 1.0 if scored.mass is None else backend.float64(scored.mass), 0.0)
        if problem.prior is not None:
            weight *= class_factors(xp, backend.bincount(self.label, weight, 2), xp.asarray(problem.prior))[self.label]
        self.weight = weight / weight.sum()
        x, sign = score if problem.kind == "logits" else xp.log(score) - xp.log1p(-score), 2.0 * self.label - 1
        # A row that is certain and right adds nothing, whatever the intercept and a positive slope.
        fitted, certain = (weight > 0) & xp.isfinite(x), (weight > 0) & xp.isinf(x)
        self.rows = xp.where(fitted, x, 0.0), sign, xp.where(fitted, self.weight, 0.0)
        self.value, self.undefined = math.nan, ""
        positives, negatives = x[fitted & (sign > 0)], x[fitted & (sign < 0)]
        if (certain & (sign * x < 0)).any():
            self.undefined = "a row gives its true class the probability 0; clip the probabilities, or pass logits"
        elif not (positives.size and negatives.size):
            self.undefined = "it needs rows of both classes, with probabilities between 0 and 1"
        elif name == SLOPE and not (positives.min() < negatives.max() and negatives.min() < positives.max()):
            self.undefined = "the two classes' scores do not overlap, so that no finite slope fits best"
        elif not self._fit() or (certain.any() and self.line[1] <= 0):
            self.undefined = "the fit finds no best value; clip probabilities that are 0 or 1, or nearly so"
        else:
            self.value = float(self.line[1] if name == SLOPE else self.line[0] * (1 if problem.positive else -1))

    def _fit(self) -> bool:
        """Find `line`, as (intercept, slope), and the `inverse` of the curvature there. False if that fails."""
        rows, free = [self.backend.put(own) for own in self.rows], 2 if self.name == SLOPE else 1
        self.line, step, least = np.array([0.0, 0.0 if self.name == SLOPE else 1.0]), np.zeros(2), math.inf
        for _ in range(MOST_STEPS):
            loss, *sums = to_numpy(self.backend.sums(_moments, *rows, *(self.line + step).tolist())).tolist()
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
        backend, xp, (x, _, _) = self.backend, self.backend.native, self.rows
        found = _residuals(xp, *self.rows, *self.line.tolist())
        if self.name == SLOPE:
            found *= float(self.inverse[1, 0]) + float(self.inverse[1, 1]) * x
        else:
            found *= float(self.inverse[0, 0]) * (1 if self.problem.positive else -1)
        if self.problem.prior is not None:  # a row then takes its weight from the others of its class
            means = backend.bincount(self.label, found, 2) / backend.bincount(self.label, self.weight, 2)
            found -= self.weight * means[self.label]
        return found
