"""The bootstrap of a plain mean over many rows, in closed form: sums give what endless replicates would."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, Backend, to_numpy
from .intervals import Bounds, quantile

CLOSED_FORM_FROM = 1 << 12
"""The rows from which the formula covers as well as replicates do."""


def _powers(xp: Any, terms: Array, mean: float) -> list[Array]:
    off = terms - mean
    return [off * off, off * off * off]


def _squared_differences(xp: Any, first: Array, second: Array, mean: float) -> list[Array]:
    off = first - second - mean
    return [off * off]


def standard_error_of_difference(backend: Backend, first: Array, second: Array, mean: float) -> float:
    """That of the `mean` of ``first - second``, as the paired t test has it."""
    (squares,) = to_numpy(backend.sums(_squared_differences, backend.put(first), backend.put(second), mean))
    return math.sqrt(squares / (first.size * (first.size - 1)))


class Mean(NamedTuple):
    """The mean of a term over independent rows of equal weight."""

    backend: Backend
    value: float
    terms: Array
    """Native, for the rows that count."""

    def bounds(self, level: float) -> Bounds:
        """The BCa interval, by DiCiccio and Efron's formula. A mean's bias correction equals its acceleration."""
        squares, cubes = to_numpy(self.backend.sums(_powers, self.backend.put(self.terms), self.value))
        acceleration = cubes / (6 * squares**1.5) if squares**1.5 > 0 else 0
        z = acceleration + np.array([-1, 1]) * quantile(level, self.terms.size)
        shifts = z / np.maximum(1 - acceleration * z, 1e-9) ** 2
        low, high = self.value + shifts * math.sqrt(squares) / self.terms.size
        return low, high
