"""The types of the options that the models pass on to the array calls."""

from collections.abc import Callable, Iterable
from typing import Any, Literal, TypedDict

from .._backend import Array
from .._inputs.options import Cost, Prior

ModelKind = Literal["logits", "probabilities", "decision"]
ScoreTransform = str | Callable[[Array], Array] | None


class _Scoring(TypedDict, total=False):
    include_interactions: bool | None
    kind: ModelKind
    prior: Prior
    score_prior: Prior
    device: Any


class _Deciding(TypedDict, total=False):
    cost: Cost
    threshold: float | None
    positive: Any


class MarginOptions(_Scoring, total=False):
    weights: Array | None
    ignore: Any


class PredictOptions(_Scoring, _Deciding):
    pass


class LossOptions(MarginOptions, _Deciding):
    pass


class EvaluateOptions(LossOptions, total=False):
    average_over: Iterable[Any] | None
    by: Array | None
    clusters: Array | None
    bins: int
    confidence_level: float | None
    n_resamples: int
    rng: Any
    worst: int


class ScorerOptions(_Deciding, total=False):
    kind: ModelKind | None
    classes: Iterable[Any] | None
    prior: Prior
    score_prior: Prior
    ignore: Any
    average_over: Iterable[Any] | None
    multilabel: bool
    bins: int
    device: Any


class ValidateOptions(TypedDict, total=False):
    n_splits: int | None
    n_repeats: int | None
    test_fraction: float | None
    groups: Array | None
    n_jobs: int | None
    classes: Iterable[Any] | None
    positive: Any
    weights: Array | None
    prior: Prior
    cost: Cost
    threshold: float | None
    average_over: Iterable[Any] | None
    score_transform: ScoreTransform
    kind: ModelKind | None
