"""Compare learners on the same splits, and score them inside scikit-learn."""

import inspect
import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from .._evaluation.calls import evaluate
from .._evaluation.plan import Request
from .._inputs import fraction
from .._metrics import higher_is_better
from .._statistics import Interval
from ..stats import Friedman, TestResult, corrected_t_test, five_by_two, friedman
from ..stats._compare import Comparison, corrected
from ..stats._results import Question
from .classifier import as_read, codes_of, labels_of
from .families import EstimatorScores
from .transforms import check_transform
from .validation import Validation, seed_from, validate


@dataclass(frozen=True, eq=False, repr=False)
class LearnerComparison(Comparison):
    validations: Mapping[Any, Validation] = field(default_factory=dict)


def _validations(
    learners: Mapping[Any, Any], X: Any, y: Any, method: Any, metric: str, options: dict[str, Any]
) -> dict[Any, Validation]:
    found: dict[Any, Validation] = {}
    for name, learner in learners.items():
        found[name] = validate(learner, X, y, method, metric, **options)
        if not np.isfinite(found[name].values[metric]).all():
            raise ValueError(
                f"{metric} is undefined or infinite for {name!r} on some splits; use larger test sets or another metric"
            )
        if not isinstance(method, str):  # a splitter may carry a generator of its own
            method = _Fixed(found[name].splits)
    return found


@dataclass
class _Fixed:
    splits: list[Any]

    def split(self, *_: Any) -> list[Any]:
        return self.splits


def compare_learners(
    learners: Mapping[Any, Any],
    X: Any,
    y: Any = None,
    method: Any = "5x2",
    metric: str = "accuracy",
    *,
    confidence_level: float = 0.95,
    rng: Any = None,
    **options: Any,
) -> LearnerComparison | Friedman:
    """Validate several learners, given by name, on the same splits, and test their differences.

    "5x2" leads to Dietterich's test, and any other `method` to the corrected t test. If `X` maps
    names to (X, y) pairs and `y` is left out, the result is Friedman's test over those data sets.
    Further options go to `validate`.
    """
    if not isinstance(learners, Mapping) or len(learners) < 2:
        raise ValueError(
            'learners must map at least two names to estimators, as in {"svm": SVC(), "knn": KNeighborsClassifier()}'
        )
    level, options = fraction("confidence_level", confidence_level), options | {"rng": seed_from(rng)}
    if y is None:
        if not isinstance(X, Mapping) or len(X) < 2:
            raise ValueError("pass X and y, or as X a mapping of at least two names to (X, y) pairs")
        table = [
            [v.mean[metric] for v in _validations(learners, data[0], data[1], method, metric, options).values()]
            for data in X.values()
        ]
        return friedman(table, higher_is_better(metric), names=list(learners), confidence_level=level)

    found = _validations(learners, X, y, method, metric, options)
    values, splits = {name: v.values[metric] for name, v in found.items()}, next(iter(found.values())).splits
    share = sum(len(test) for _, test in splits) / sum(len(np.unique(train)) + len(test) for train, test in splits)

    def test(a: Any, b: Any, question: Question) -> TestResult:
        if method == "5x2":
            return five_by_two(values[a].reshape(5, 2), values[b].reshape(5, 2), confidence_level=question.level)
        return corrected_t_test(values[a], values[b], share, confidence_level=question.level)

    alone = {name: corrected_t_test(own, 0 * own, share, confidence_level=level) for name, own in values.items()}
    intervals = {name: Interval(r.estimate, r.low, r.high, level, "corrected t") for name, r in alone.items()}
    pairs = corrected({(a, b): partial(test, a, b) for a, b in itertools.combinations(learners, 2)}, metric, level)
    return LearnerComparison(metric, next(iter(pairs.values())).method, intervals, pairs, found)


@dataclass(frozen=True)
class Scorer:
    name: str
    options: dict[str, Any]

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        options = dict(self.options)
        source = EstimatorScores(estimator, options.pop("classes", None), options.pop("kind", None))
        scores, kind = as_read(source(X), source.kind, options.pop("score_transform", None), [self.name])
        codes_of(y, source.classes)
        value = evaluate(
            labels_of(y), scores, self.name, kind=kind, classes=source.classes, weights=sample_weight, **options
        )[self.name]
        return value if higher_is_better(self.name) else -value


def scorer(name: str, *, score_transform: Any = None, **options: Any) -> Scorer:
    """A ``scoring=`` for scikit-learn's searches.

    They maximise, so a loss is negated. Options are those of `evaluate`.
    """
    # scikit-learn turns a scorer's errors into NaN, so what can be checked is checked now.
    inspect.signature(evaluate).bind(None, None, **options)
    Request.of(name)
    return Scorer(name, options | {"score_transform": check_transform(score_transform)})
