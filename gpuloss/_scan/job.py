"""What one pass over the scores is to find, and the constants it needs."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, Backend, is_bfloat16, is_float, lazy
from .._inputs import Form, Problem

FUSED_COST_COLUMNS = 32
"""Up to here the loops find the cheapest class themselves; beyond, a matrix product does."""


class Job(NamedTuple):
    sums: tuple[str, ...] = ()
    """Terms to sum by true class."""
    emits: tuple[str, ...] = ()
    """Terms to write out row by row."""
    tallied: bool = True
    decides: bool = False
    """Count right and wrong predictions."""
    pairs: bool = False
    """Count wrong predictions by (true, predicted) class."""
    bins: int = 0
    bins_by_class: bool = False
    subsets: bool = False
    """Count the multilabel rows that are right as a whole."""
    levels: bool = False
    """Count each of the 65,536 values of a 16-bit binary score."""
    grid: tuple[int, int] = (0, 0)
    """The columns and cells of the binned ranking metrics' histograms."""


@cache
def real_dtype(stored: Any) -> Any:
    """The narrowest float that holds every stored value exactly."""
    return np.dtype(np.float32 if stored.itemsize <= (4 if is_float(stored) else 2) else np.float64)


@cache
def sum_tolerance(stored: Any, columns: int) -> float:
    """How far from 1 a row of probabilities may sum."""
    if is_float(stored) and stored.itemsize == 2:
        return 2 * 2.0**-7 if is_bfloat16(stored) else 2 * 2.0**-10 + columns * 2.0**-25  # two ulps, and underflow
    return 2e-4 + columns * 1e-8  # float64 too: it is so often a widened float32


class Rules:
    """A problem's decision rules in the units of its scores, on the backend's device."""

    def __init__(self, problem: Problem, backend: Backend) -> None:
        self.problem = problem
        self.backend = backend
        # Every binary rule is "score >= cut", so "above" is "at least the next float".
        self.middle = math.nextafter(0.5 if problem.kind == "probabilities" else 0.0, 1)
        self.threshold = self.middle if problem.threshold is None else float(problem.threshold[0])
        self.by_label = problem.threshold is not None and bool((problem.threshold != self.threshold).any())
        """Whether multilabel labels have thresholds of their own."""
        self._regrets: dict[Any, Array] = {}

    @lazy
    def thresholds(self) -> Array:
        given = self.problem.threshold
        return self.backend.put(np.full(self.problem.n_labels, self.middle) if given is None else given)

    @lazy
    def cost(self) -> Array:
        cost = self.problem.cost
        return self.backend.put((1 - np.eye(self.problem.n_classes) if cost is None else cost).reshape(-1))

    @lazy
    def cheapest_rule(self) -> tuple[float, float]:
        """(sign, cut) such that the positive class is cheaper where sign * score >= cut."""
        cost = self.problem.cost
        if cost is None or self.problem.form != Form.BINARY:
            return 1.0, self.middle
        if_negative, if_positive = float(cost[0, 1] - cost[0, 0]), float(cost[1, 0] - cost[1, 1])
        # Positive is cheaper where (1 - p) * if_negative < p * if_positive.
        if if_negative >= 0 >= if_positive:
            return 1.0, math.nan
        if if_negative < 0 < if_positive:
            return 1.0, -math.inf
        sign = 1.0 if if_positive > 0 else -1.0
        a, b = abs(if_negative), abs(if_positive)
        if self.problem.kind == "probabilities":
            cut = a / (a + b)
        else:
            cut = (math.log(a) if a else -math.inf) - (math.log(b) if b else -math.inf)
        return sign, math.nextafter(sign * cut, math.inf)

    def regret(self, dtype: Any) -> Array:
        """A matrix R[predicted, true] with the cost's argmin, scaled for `dtype`."""
        if dtype not in self._regrets:
            xp, k = self.backend.xp, self.problem.n_classes
            cost = xp.reshape(self.cost, (k, k))
            regret = cost - xp.min(cost, axis=1, keepdims=True)
            regret *= 2.0 ** -max(math.frexp(self.problem.largest_cost)[1], -1000)  # a power of two keeps ties
            self._regrets[dtype] = xp.reshape(xp.astype(xp.reshape(regret.T, (-1,)), getattr(xp, dtype.name)), (k, k))
        return self._regrets[dtype]
