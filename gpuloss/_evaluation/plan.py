"""Which primitives a set of metrics needs."""

import copy
from collections.abc import Callable, Hashable, Iterable
from dataclasses import fields
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, is_float
from .._inputs import Batch, Form, Problem, fraction, positive_integer
from .._inputs.positive import column_of, with_positive
from .._metrics import (
    NAMES,
    Weighted,
    default_metrics,
    find_metric,
    is_metric,
    job_for,
    require_readable,
    split_average,
    unknown_name,
)
from .._ranking import grid_shape
from .._scan import Job, Loss
from .._statistics import resample_count
from .curves import ONE_AGAINST_THE_REST
from .percentiles import share_of
from .ranking import AREAS, AVERAGED_AREAS, BY_CONFIDENCE, QUANTILES, RANKED, RANKED_VIEWS, check_ranked
from .worst import loss_to_rank_by

VIEWS = ("confusion", "calibration", *RANKED_VIEWS)
BINNED = tuple(f"binned_{name}" for name in AREAS)
ONE_SIDED = (
    "calibration_intercept",
    "average_precision",
    "binned_average_precision",
    "break_even",
    "calibration",
    QUANTILES,
    *ONE_AGAINST_THE_REST,
)
"""Besides the rates, these change when the other of two classes is positive."""
MOST_CLASSES_IN_GROUPS = 1024
"""Beyond this, groups and clusters have totals for each class only if a metric needs them."""


def _checked_names(metrics: str | Iterable[str]) -> tuple[str, ...]:
    given = [metrics] if isinstance(metrics, str) else metrics
    names = tuple(dict.fromkeys(name if isinstance(name, Loss) else str(name) for name in given))
    if not names:
        raise ValueError("metrics is empty; name at least one, or leave it out for the default report")
    for name in names:
        built_in = is_metric(str(name)) or name in VIEWS + RANKED + BINNED or share_of(name) is not None
        if not isinstance(name, Loss):
            if not built_in:
                raise unknown_name(name, {*NAMES, "kl_p99", "kl_max", *VIEWS, *RANKED, *BINNED}, "metrics")
        elif built_in or name == "support" or names.count(str(name)) > 1:
            raise ValueError(f"{name!r} is the name of another metric too; give the Loss a name of its own")
    return names


class Request(NamedTuple):
    """What a report is to hold."""

    metrics: tuple[str, ...] | None = None
    bins: int = 15
    positive: Any = None
    confidence_level: float | None = None
    n_resamples: int = 1000
    seed: int = 0
    worst: int = 0

    @classmethod
    def of(
        cls,
        metrics: str | Iterable[str] | None,
        bins: int = 15,
        positive: Any = None,
        confidence_level: float | None = None,
        n_resamples: int = 1000,
        rng: Any = None,
        worst: int = 0,
    ) -> "Request":
        """From a caller's arguments."""
        is_plain = positive is None and confidence_level is None and type(bins) is type(worst) is int and not worst
        if is_plain and bins > 0 and type(metrics) is str:
            return _plain_request(metrics, bins)
        metrics = None if metrics is None else _checked_names(metrics)
        request = cls(metrics, bins if type(bins) is int and bins > 0 else positive_integer("bins", bins), positive)
        if type(worst) is not int or worst:
            request = request._replace(worst=positive_integer("worst", worst, 0))
        if confidence_level is None:
            return request
        level, count = fraction("confidence_level", confidence_level), resample_count(n_resamples)
        return request._replace(confidence_level=level, n_resamples=count, seed=seed_of(rng))


@lru_cache(256)
def _plain_request(metric: str, bins: int) -> Request:
    return Request(_checked_names(metric), bins)


def seed_of(rng: Any) -> int:
    return int(np.random.default_rng(rng).integers(1 << 63))


class Plan:
    """The metrics and views of a report, and the one pass that gives them."""

    def __init__(self, problem: Problem, request: Request, in_memory: bool) -> None:
        self.column = column_of(problem, request.positive)
        """The class or multilabel label that the caller named as positive, if any."""
        problem = with_positive(problem, request.positive)
        self.problem, self.request = problem, request
        self.notes: list[str] = []
        names = request.metrics or self._default_names(in_memory)
        for name in names:
            if name in ONE_SIDED or (name in AVERAGED_AREAS and split_average(name)[0] in ONE_SIDED):
                problem.require_positive(name)
        self.views = tuple([name for name in names if name in VIEWS])
        self.names = [name for name in names if name not in VIEWS]
        self.ranked = [name for name in names if name in RANKED]
        self.by_confidence = any([name in BY_CONFIDENCE for name in names])
        self.binned = [name for name in names if name in BINNED]
        self.percentiles = [name for name in names if share_of(name) is not None]
        others = (*VIEWS, *RANKED, *BINNED, *self.percentiles)
        self.metrics = [find_metric(name, problem) for name in names if name not in others]
        self.tallied_names = [metric.name for metric in self.metrics]
        self._check_ranking()
        if self.percentiles:
            find_metric("kl", problem)
        elif problem.has_reference and not any([metric.compares for metric in self.metrics]):
            raise ValueError("no metric here reads reference=; ask for one such as kl or agreement, or leave it out")
        self.finishes_on_host = problem.average_over is not None or any([m.average or m.ordinal for m in self.metrics])
        """Whether a formula needs more than the sums along classes that a device's one kernel offers."""
        if problem.average_over is not None:
            self._require_an_average()
        needed = self.metrics
        if "confusion" in self.views:
            require_readable("confusion", "decisions", problem)
        if "calibration" in self.views:
            require_readable("calibration", "probabilities", problem)
            needed = [*needed, find_metric("ece", problem)]
        self.job = job_for(needed, problem, request.bins, "confusion" in self.views)
        if self.binned:
            self.job = self.job._replace(grid=grid_shape(problem))
        self.by_class = (
            problem.n_classes <= MOST_CLASSES_IN_GROUPS
            or problem.prior is not None
            or self.job.pairs
            or bool(self.ranked or self.binned)
            or any([metric.by_class_totals for metric in self.metrics])
        )
        """Whether groups and clusters have totals for each class."""
        self.folds = self.resamples and not (self.ranked or self.percentiles or self.job.whole_rows)
        """Whether the rows of a cluster may be summed."""
        self.worst_by = self._worst_by() if request.worst else None
        self._formulas: dict[Any, Callable[..., list[Array]]] = {}

    def _default_names(self, in_memory: bool) -> tuple[str, ...]:
        """The usual metrics that the problem allows. The notes say how to get the others."""
        problem, names = self.problem, default_metrics(self.problem)
        if problem.form == Form.BINARY and problem.labelled and in_memory:
            names += ["roc_auc"] if problem.lacks_positive else AREAS
        if problem.kind is None:
            self.notes.append('pass kind="logits" or kind="probabilities" to get log_loss, brier and ece')
        if problem.lacks_positive and problem.labelled:
            self.notes.append(f"pass {problem.positive_choices} to get precision, recall and f1")
        return tuple(names)

    def _require_an_average(self) -> None:
        problem = self.problem
        ranks_each = (self.ranked or self.binned) and (problem.multilabel or not problem.binary)
        if not (ranks_each or "confusion" in self.views or any([m.is_average(problem) for m in self.metrics])):
            raise ValueError("average_over= is for averages over classes, and no metric here is one; ask for f1_macro")

    def _worst_by(self) -> str | None:
        try:
            return loss_to_rank_by(self.problem, self.names)
        except ValueError as refusal:
            self.notes.append(f"no rows are listed: {refusal}")
            return None

    def _check_ranking(self) -> None:
        problem = self.problem
        check_ranked(self.ranked + self.binned, problem, self.column)
        if self.binned and problem.prior is not None and not problem.binary:
            raise ValueError(f"{self.binned[0]} takes no prior over more than two classes; pass weights= for each row")

    @property
    def resamples(self) -> bool:
        return self.request.confidence_level is not None

    def counts_levels(self, batch: Batch, streaming: bool) -> bool:
        """Whether a histogram of 16-bit scores can stand for the rows."""
        problem, dtype = self.problem, batch.scores.dtype
        single = problem.columns == 1 and not problem.multilabel and not problem.transformed and batch.groups is None
        worthwhile = streaming or batch.labels.size >= batch.backend.sizes.levels_from
        return (
            bool(self.ranked)
            and single
            and not self.by_confidence
            and dtype.itemsize == 2
            and is_float(dtype)
            and worthwhile
            and not (self.resamples or self.percentiles)
        )

    def terms(self, batch: Batch, ranks: bool) -> list[str]:
        """What the scan must write out for each row; with `ranks`, enough to rank them."""
        if not (ranks or self.resamples or self.percentiles):
            return []
        names = ["mark"]
        if batch.weights is not None:
            names.append("mass")
        if batch.groups is not None:
            names.append("group")
        if ranks or self.job.ranks_labels:
            names.append("score" if self.problem.form == Form.BINARY else "truth")
        if self.resamples:
            names += [*self.job.sums, "predicted"] if self.job.decides else self.job.sums
        if self.by_confidence and self.problem.form == Form.MULTICLASS:
            needed = ["predicted"] if self.problem.kind == "logits" else ["predicted", "confidence"]
            names += [name for name in needed if name not in names]
        if self.percentiles and "kl" not in names:
            names.append("kl")
        return names

    def job_for(self, grouped: bool, levels: bool) -> Job:
        """`levels` is what `counts_levels` says."""
        by_class = self.by_class or not grouped
        return self.job if by_class and not levels else self.job._replace(levels=levels, groups_by_class=by_class)

    def formula(self, columns: tuple[str, ...], tables: tuple[str, ...]) -> Callable[..., list[Array]]:
        """From the columns of these tables to the rows, the total weight, and then each tallied metric.

        It is the same object each time, because a GPU's code for it is found by that.
        """
        if (columns, tables) not in self._formulas:
            self._formulas[columns, tables] = partial(self._values, columns, tables)
        return self._formulas[columns, tables]

    def _values(self, columns: tuple[str, ...], tables: tuple[str, ...], xp: Any, *given: list[Array]) -> list[Array]:
        w = Weighted(xp, self.problem, columns, dict(zip(tables, given, strict=True)))
        rows = xp.sum(w.rows, axis=-1) if "rows" in columns else w.total
        return [rows, w.total, *[metric.value(w) for metric in self.metrics]]


_FIELDS = attrgetter(*[field.name for field in fields(Problem)])
MOST_PLANS = 256
_HAVE_CONTENTS = {np.ndarray, tuple, list}
_plans: dict[tuple[Any, ...], Plan] = {}


def _contents(value: Any) -> Hashable:
    """A table or some names as a key. Names such as 1 and True must not be taken for each other."""
    return value.tobytes() if isinstance(value, np.ndarray) else (*value, *map(type, value))


def plan_for(problem: Problem, request: Request, in_memory: bool) -> Plan:
    """A plan, which is reused unless it has a seed, a large cost matrix or a class of an unusual type."""
    is_large = problem.cost is not None and problem.n_classes > 64
    if request.confidence_level is not None or is_large or not isinstance(request.positive, str | int | None):
        return Plan(problem, request, in_memory)
    values = [_contents(value) if type(value) in _HAVE_CONTENTS else value for value in _FIELDS(problem)]
    key = (request, type(request.positive), in_memory, *values)
    if (plan := _plans.get(key)) is None:
        if len(_plans) > MOST_PLANS:
            _plans.clear()
        plan = _plans[key] = Plan(copy.copy(problem), request, in_memory)
    return plan
