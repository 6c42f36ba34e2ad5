"""Models that decide by a threshold of their own, as scikit-learn's `FixedThresholdClassifier` does."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array
from .._evaluation.losses import predict
from .._inputs.positive import ModelThreshold
from .._metrics import needs_decisions
from .families import final_step

_THRESHOLDS = {"FixedThresholdClassifier": "threshold", "TunedThresholdClassifierCV": "best_threshold_"}


class Decisions(NamedTuple):
    threshold: float
    """As the model states it, for a class and a kind of score that it does not always make public."""
    predicted: Array


def are_wanted(names: Iterable[Any] | None, threshold: Any) -> bool:
    """Whether these metrics, or the default ones, would go by a model's own threshold."""
    return threshold is None and (names is None or any(map(needs_decisions, names)))


def stated_threshold(model: Any) -> float | None:
    last = final_step(model)[1]
    if type(last).__name__ == "FrozenEstimator":
        return stated_threshold(last.estimator)
    found = [getattr(last, _THRESHOLDS[base.__name__]) for base in type(last).__mro__ if base.__name__ in _THRESHOLDS]
    return float(found[0]) if found and found[0] != "auto" else None


def has_thresholds_by_label(model: Any) -> bool:
    """Whether a multilabel model is made of such models, one for each label."""
    return any(stated_threshold(own) is not None for own in getattr(final_step(model)[1], "estimators_", ()))


def decisions_of(model: Any, X: Any) -> Decisions | None:
    """None for a model without a threshold."""
    return None if (threshold := stated_threshold(model)) is None else Decisions(threshold, model.predict(X))


def _candidates(decisions: Decisions, scores: Array, kind: str) -> Iterator[float]:
    """The stated threshold, that for the other class, and for other kinds of scores the ends of each class's range."""
    yield decisions.threshold
    yield 1 - decisions.threshold if kind == "probabilities" else -decisions.threshold
    alike = decisions.predicted == decisions.predicted[0]
    for rows in (scores[alike], scores[~alike]):
        yield from np.ravel([rows.min(axis=0), rows.max(axis=0)]).tolist() if len(rows) else ()


def threshold_for(decisions: Decisions, scores: Array, options: Mapping[str, Any]) -> ModelThreshold:
    """The ``threshold=`` that makes those decisions of these scores."""
    reading = {name: options[name] for name in ("kind", "classes", "positive")}
    for middle in _candidates(decisions, scores, options["kind"]):
        for near in (middle, math.nextafter(middle, math.inf), math.nextafter(middle, -math.inf)):  # for ties
            if np.array_equal(predict(scores, threshold=ModelThreshold(near), **reading), decisions.predicted):
                return ModelThreshold(near)
    raise ValueError(
        "this model decides by a threshold of its own, and no one threshold on these scores gives its predictions. "
        "If each split tunes its own threshold, use gpuloss.scorer in scikit-learn's cross_validate. Otherwise choose "
        "the kind= that it decides on, without a score_transform; or pass threshold= to overrule the model"
    )
