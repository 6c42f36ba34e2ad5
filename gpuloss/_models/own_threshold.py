"""Models that decide by a threshold of their own, as scikit-learn's `FixedThresholdClassifier` does."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array
from .._evaluation.losses import predict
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
    found = [getattr(last, _THRESHOLDS[base.__name__]) for base in type(last).__mro__ if base.__name__ in _THRESHOLDS]
    return float(found[0]) if found and found[0] != "auto" else None


def decisions_of(model: Any, X: Any) -> Decisions | None:
    """None for a model without a threshold."""
    return None if (threshold := stated_threshold(model)) is None else Decisions(threshold, model.predict(X))


def threshold_for(decisions: Decisions, scores: Array, options: Mapping[str, Any]) -> float:
    """The ``threshold=`` that makes those decisions of these scores: the model's, or that for the other class."""
    reading = {name: options[name] for name in ("kind", "classes", "positive")}
    stated = decisions.threshold
    for middle in (stated, 1 - stated if options["kind"] == "probabilities" else -stated):
        for threshold in (middle, math.nextafter(middle, math.inf), math.nextafter(middle, -math.inf)):  # for ties
            if np.array_equal(predict(scores, threshold=threshold, **reading), decisions.predicted):
                return threshold
    raise ValueError(
        "this model decides by a threshold of its own, and no one threshold on these scores gives its predictions. "
        "Choose the kind= that it decides on, without a score_transform; if each split tunes its own threshold, "
        "use gpuloss.scorer in scikit-learn's cross_validate; or pass threshold= to overrule the model"
    )
