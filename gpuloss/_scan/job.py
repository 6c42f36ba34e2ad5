"""What one pass over the scores is to find, and the constants it needs."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, Backend, is_bfloat16, is_float, lazy
from .._inputs import Batch, Form, Problem

FLOAT32_COST_RANGE = 1e9
"""Where regrets differ by more than this factor, probabilities that float32 drops could decide the cheapest class."""
FLOAT32_SHIFT = 16
"""The most by which a prior may move a log probability, if the CPU is to add that in float32."""


class Job(NamedTuple):
    sums: tuple[str, ...] = ()
    """Terms to sum by true class."""
    tallied: bool = True
    decides: bool = False
    """Count right and wrong predictions."""
    pairs: bool = False
    """Count wrong predictions by (true, predicted) class."""
    bins: int = 0
    bins_by_class: bool = False
    bins_of_top: bool = False
    """Of two classes, also bin the top class's probability, and not only the positive one's."""
    whole_rows: tuple[str, ...] = ()
    """The tables of multilabel rows that are judged as a whole; see `whole_rows`."""
    groups_by_class: bool = True
    """Whether each group has totals for each class. Otherwise only all rows together have."""
    levels: bool = False
    """Count each of the 65,536 values of a 16-bit binary score."""
    grid: tuple[int, int] = (0, 0)
    """The columns and cells of the binned ranking metrics' histograms."""

    @property
    def ranks_labels(self) -> bool:
        return any([name.startswith("top") for name in self.whole_rows])


class Reading(NamedTuple):
    """What the code of a pass knows of a problem and its scores. Tables and thresholds are in `Rules`."""

    form: Form
    kind: str | None
    columns: int
    n_classes: int
    n_labels: int
    signed: bool
    positive: int
    ignore: tuple[float, ...]
    tolerance: float
    real: Any
    """The dtype of its arithmetic."""
    refined: bool
    """Whether float32 may not be enough for some rows, which are then scanned again in float64."""
    shifted: bool
    tempered: bool
    by_label: bool
    labelled: bool
    reference: "Reading | None" = None

    @property
    def padding(self) -> float:
        """A score that changes nothing."""
        return 0.0 if self.kind == "probabilities" else -math.inf

    @property
    def matrices(self) -> dict[str, "Reading"]:
        return {"scores": self} if self.reference is None else {"scores": self, "reference": self.reference}


@cache
def real_dtype(stored: Any) -> Any:
    """The narrowest float that holds every stored value exactly."""
    return np.dtype(np.float32 if stored.itemsize <= (4 if is_float(stored) else 2) else np.float64)


@cache
def sum_tolerance(stored: Any, columns: int) -> float:
    """How far from 1 a row of probabilities may sum: enough for two decimals, too little for logits or sigmoids."""
    stored_error = 2e-4 + columns * 1e-8  # float64 too: it is so often a widened float32
    if is_float(stored) and stored.itemsize == 2:
        stored_error = 2 * 2.0**-7 if is_bfloat16(stored) else 2 * 2.0**-10 + columns * 2.0**-25  # and underflow
    return stored_error + min(0.005 * columns, 0.05)


def middle(kind: str | None) -> float:
    """Where one score turns positive. Every binary rule is "score >= cut", so "above" is "at least the next float"."""
    return math.nextafter(0.5 if kind == "probabilities" else 0.0, 1)


@np.errstate(all="ignore")
def cheapest_cut(xp: Any, if_negative: Array, if_positive: Array, kind: str | None) -> tuple[Array, Array, Array]:
    """(sign, cut, always) such that the second class is cheaper where sign * score > cut, or `always` is true.

    That is where (1 - p) * if_negative < p * if_positive, which are what a mistake in each class adds to the cost.
    """
    never, always = (if_negative >= 0) & (if_positive <= 0), (if_negative < 0) & (if_positive > 0)
    sign, a, b = xp.where(if_positive > 0, 1.0, -1.0), abs(if_negative), abs(if_positive)
    cut = sign * (a / (a + b) if kind == "probabilities" else xp.log(a) - xp.log(b))
    return sign, xp.where(never, math.nan, cut), always


@lru_cache(256)
def _cheapest_rule(if_negative: float, if_positive: float, kind: str | None) -> tuple[float, float]:
    sign, cut, always = cheapest_cut(np, if_negative, if_positive, kind)
    return float(sign), -math.inf if always else math.nextafter(cut, math.inf)


def traced_rules(printer: Any) -> Any:
    """`Rules` as the arguments of printed code, which `Rules.arguments` gives at each call."""
    numbers = ("threshold", "temperature", "sign", "cut")
    threshold, temperature, *rule = [printer.argument(name, np.dtype(np.float64)) for name in numbers]
    tables = {name: printer.argument(name) for name in ("cost", "thresholds", "regret", "shift")}
    return SimpleNamespace(threshold=threshold, temperature=temperature, cheapest_rule=rule, **tables)


class Rules:
    """A problem's decision rules in the units of its scores, on the backend's device."""

    def __init__(self, problem: Problem, backend: Backend) -> None:
        self.problem = problem
        self.backend = backend
        self.middle, self.temperature = middle(problem.kind), problem.temperature or 1.0
        self.threshold = self.middle if problem.threshold is None else float(problem.threshold[0])
        self.by_label = (
            problem.n_labels > 1 and problem.threshold is not None and bool((problem.threshold != self.threshold).any())
        )
        """Whether multilabel labels have thresholds of their own."""
        self._regrets: dict[Any, Array] = {}
        self._arguments: dict[tuple[frozenset[str], Any], dict[str, float]] = {}

    def reading(self, batch: Batch, terms: Sequence[str] = (), by_row: bool = False) -> Reading:
        """For a pass that finds these terms; `by_row` if it sums none."""
        problem, dtype = self.problem, batch.scores.dtype
        shifted = problem.shift is not None
        costs, divergence = "mincost" in terms or "cheapest" in terms, "kl" in terms or "reverse_kl" in terms
        real = real_dtype(dtype if batch.reference is None else max(dtype, batch.reference.dtype, key=real_dtype))
        sums_on_cpu = problem.form == Form.MULTICLASS and not (by_row or self.backend.has_kernels)
        exact_shift = shifted and (costs or divergence or not sums_on_cpu or self._largest_log_shift > FLOAT32_SHIFT)
        may_lose_a_mass = "soft_log_loss" in terms and problem.transformed  # in float32, and then be infinite
        if exact_shift or may_lose_a_mass or (divergence and by_row) or (costs and self._wide_costs):
            real = np.dtype(np.float64)
        tolerance = sum_tolerance(dtype, problem.columns)
        own = Reading(
            problem.form,
            problem.kind,
            problem.columns,
            problem.n_classes,
            problem.n_labels,
            problem.signed,
            problem.positive,
            batch.ignore,
            tolerance,
            real,
            (divergence or shifted) and problem.form == Form.MULTICLASS and real.itemsize == 4,
            shifted,
            problem.temperature is not None,
            self.by_label,
            problem.labelled,
        )
        if batch.reference is None:
            return own
        tolerance = sum_tolerance(batch.reference.dtype, problem.columns)
        return own._replace(
            reference=own._replace(kind=problem.reference_kind, tolerance=tolerance, shifted=False, tempered=False)
        )

    def arguments(self, needs: frozenset[str], reading: Reading) -> dict[str, float]:
        """The values of `traced_rules`, with the addresses of those tables that a pass needs."""
        if (key := (needs, reading.real)) not in self._arguments:
            address, (sign, cut) = self.backend.address, self.cheapest_rule
            costs = "cheapest" in needs and reading.form == Form.MULTICLASS
            self._arguments[key] = {
                "threshold": self.threshold,
                "temperature": self.temperature,
                "sign": sign,
                "cut": cut,
                "shift": address(self.shift) if reading.shifted else 0,
                "cost": address(self.cost) if "cost" in needs else 0,
                "thresholds": address(self.thresholds) if self.by_label else 0,
                "regret": address(self.regret(reading.real)) if costs else 0,
            }
            if reading.shifted and reading.refined:
                largest = self._largest_log_shift * self.temperature
                self._arguments[key] |= {"rounded_shift": address(self._rounded_shift), "largest_shift": largest}
        return self._arguments[key]

    @lazy
    def thresholds(self) -> Array:
        return self.backend.put(self.problem.threshold)

    @lazy
    @np.errstate(divide="ignore")
    def shift(self) -> Array:
        """For each class: the term by which the prior moves its logit, or the factor for its probability."""
        ratio: Array = self.problem.shift
        return self.backend.put(np.log(ratio) * self.temperature if self.problem.kind == "logits" else ratio)

    @lazy
    def _rounded_shift(self) -> Array:
        return self.backend.get(self.shift).astype(np.float32)

    @lazy
    def _largest_log_shift(self) -> float:
        ratio: Array = self.problem.shift
        return float(np.abs(np.log(ratio[ratio > 0])).max(initial=0))

    @lazy
    def _wide_costs(self) -> bool:
        """Whether tiny probabilities may decide the cheapest class: regrets are far apart, or two of a class are 0."""
        problem = self.problem
        if problem.cost is None or problem.form != Form.MULTICLASS or problem.kind != "logits":
            return False
        least, second = np.partition(problem.cost, 1, axis=1)[:, :2].T
        return bool((second - least).min() * FLOAT32_COST_RANGE < (problem.cost.max(axis=1) - least).max())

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
        return _cheapest_rule(cost[0, 1] - cost[0, 0], cost[1, 0] - cost[1, 1], self.problem.kind)

    def regret(self, dtype: Any) -> Array:
        """A matrix R[predicted, true] with the cost's argmin, scaled for `dtype`."""
        if dtype not in self._regrets:
            xp, k = self.backend.xp, self.problem.n_classes
            cost = xp.reshape(self.cost, (k, k))
            regret = cost - xp.min(cost, axis=1, keepdims=True)
            regret *= 2.0 ** -max(math.frexp(self.problem.largest_cost)[1], -1000)  # a power of two keeps ties
            self._regrets[dtype] = xp.reshape(xp.astype(xp.reshape(regret.T, (-1,)), getattr(xp, dtype.name)), (k, k))
        return self._regrets[dtype]
