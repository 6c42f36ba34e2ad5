"""Compare learners on the same splits, and score them inside scikit-learn."""

import inspect
import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Unpack, overload

import numpy as np

from .._backend import Array
from .._evaluation.calls import evaluate
from .._evaluation.losses import loss
from .._evaluation.plan import Request
from .._inputs import check_names, fraction, require_same_rows
from .._inputs.signatures import documented
from .._metrics import higher_is_better
from .._statistics import Interval
from ..stats import Friedman, TestResult, corrected_t_test, five_by_two, friedman
from ..stats._compare import Comparison, compare, corrected
from ..stats._results import Question
from .callables import MetricOrLoss, name_of
from .data import codes_of, in_training_order, labels_of
from .families import EstimatorScores, multilabel_scores
from .options import ScorerOptions, ScoreTransform, ValidateOptions
from .own_threshold import are_wanted, decisions_of, has_thresholds_by_label, threshold_for
from .training import positive_for
from .transforms import as_read, check_transform
from .validation import Validation, seed_from, validate


@dataclass(frozen=True, eq=False, repr=False)
class LearnerComparison(Comparison):
    """A `Comparison` of learners, with the `Validation` of each in `validations`."""

    validations: Mapping[Any, Validation] = field(default_factory=dict)


def _direction(name: str) -> bool:
    """Whether higher is better, for what must rank models."""
    if (found := higher_is_better(name)) is None:
        raise ValueError(f"{name} is best neither when highest nor when lowest, so it cannot rank models; use log_loss")
    return found


def _validations(
    learners: Mapping[Any, Any], X: Any, y: Any, method: Any, metric: MetricOrLoss, options: dict[str, Any]
) -> dict[Any, Validation]:
    found: dict[Any, Validation] = {}
    for name, learner in learners.items():
        found[name] = validate(learner, X, y, method, metric, **options)
        if not np.isfinite(found[name].values[name_of(metric)]).all():
            raise ValueError(
                f"{name_of(metric)} is undefined or infinite for {name!r} on some splits; "
                "use larger test sets or another metric"
            )
        if not isinstance(method, str):  # a splitter may carry a generator of its own
            method = _Fixed(found[name].splits)
    return found


def _on_one_split(found: dict[Any, Validation], metric: MetricOrLoss, level: float, groups: Any) -> LearnerComparison:
    """One split shows no spread between splits, so the trained models are compared on its test rows."""
    if callable(metric):
        raise ValueError(
            "on one split the test needs each row's loss, and a callable gives only their mean; "
            "write it as a Loss, or use more splits"
        )
    first = next(iter(found.values()))
    y, _, options = first._tested
    for option in ("kind", "threshold"):
        options = options | {option: {name: own._tested.options.get(option) for name, own in found.items()}}
    if groups is not None:
        options["clusters"] = labels_of(groups)[first.splits[0][1]]
    scores = {name: own._tested.scores for name, own in found.items()}
    result = compare(y, scores, metric, confidence_level=level, rng=first.seed, **options)
    return LearnerComparison(**vars(result), validations=found)


@dataclass
class _Fixed:
    splits: list[Any]

    def split(self, *_: Any) -> list[Any]:
        return self.splits


@overload
def compare_learners(
    learners: Mapping[Any, Any],
    X: Mapping[Any, Any],
    y: None = None,
    method: Any = "5x2",
    metric: MetricOrLoss = "accuracy",
    *,
    confidence_level: float = 0.95,
    rng: Any = None,
    **options: Unpack[ValidateOptions],
) -> Friedman: ...
@overload
def compare_learners(
    learners: Mapping[Any, Any],
    X: Any,
    y: Array,
    method: Any = "5x2",
    metric: MetricOrLoss = "accuracy",
    *,
    confidence_level: float = 0.95,
    rng: Any = None,
    **options: Unpack[ValidateOptions],
) -> LearnerComparison: ...
@documented
def compare_learners(
    learners: Mapping[Any, Any],
    X: Any,
    y: Array | None = None,
    method: Any = "5x2",
    metric: MetricOrLoss = "accuracy",
    *,
    confidence_level: float = 0.95,
    rng: Any = None,
    **options: Unpack[ValidateOptions],
) -> LearnerComparison | Friedman:
    """Validate several learners on the same splits, and test their differences.

    Parameters
    ----------
    learners : mapping
        At least two estimators, by name.
    X, y : array
        The features, and the labels or the name of their column.
        Or `X` alone maps the names of data sets to (X, y) pairs.
    method : str or scikit-learn splitter, default "5x2"
        As in `validate`. "5x2" leads to Dietterich's test, and any other to the corrected t test. With only one
        split, as of "holdout" with ``n_repeats=1``, the test is that of `compare`: for accuracy, McNemar's.
    metric : str, Loss or callable, default "accuracy"
        One of the metrics of `evaluate`, or a callable loss.
    {confidence_level, rng}
    **options
        Those of `validate`, such as `positive`, `groups` and `n_repeats`.

    Returns
    -------
    Comparison or Friedman
        A comparison, which also has each learner's `validations`; over several data sets, Friedman's test.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn.naive_bayes import GaussianNB
    >>> learners = {"bayes": GaussianNB(), "dummy": DummyClassifier()}
    >>> compare_learners(learners, *load_iris(return_X_y=True), rng=0).pairs["bayes", "dummy"].significant
    True
    """
    if not isinstance(learners, Mapping) or len(learners) < 2:
        raise ValueError(
            'learners must map at least two names to estimators, as in {"svm": SVC(), "knn": KNeighborsClassifier()}'
        )
    level, seeded = fraction("confidence_level", confidence_level), {**options, "rng": seed_from(rng)}
    title = name_of(metric)
    if y is None:
        if not isinstance(X, Mapping) or len(X) < 2:
            raise ValueError("pass X and y, or as X a mapping of at least two names to (X, y) pairs")
        direction = _direction(title)
        table = [
            [v.mean[title] for v in _validations(learners, data[0], data[1], method, metric, seeded).values()]
            for data in X.values()
        ]
        return friedman(table, direction, names=list(learners), confidence_level=level)

    found = _validations(learners, X, y, method, metric, seeded)
    values, splits = {name: v.values[title] for name, v in found.items()}, next(iter(found.values())).splits
    if len(splits) == 1:
        return _on_one_split(found, metric, level, options.get("groups"))
    share = sum(len(test) for _, test in splits) / sum(len(np.unique(train)) + len(test) for train, test in splits)

    def test(a: Any, b: Any, question: Question) -> TestResult:
        if method == "5x2":
            return five_by_two(values[a].reshape(5, 2), values[b].reshape(5, 2), confidence_level=question.level)
        return corrected_t_test(values[a], values[b], share, confidence_level=question.level)

    alone = {name: corrected_t_test(own, 0 * own, share, confidence_level=level) for name, own in values.items()}
    intervals = {name: Interval(r.estimate, r.low, r.high, level, "corrected t") for name, r in alone.items()}
    pairs = corrected({(a, b): partial(test, a, b) for a, b in itertools.combinations(learners, 2)}, title, level)
    settings = {name: own.pooled._settings for name, own in found.items()}
    remark = next(iter(found.values())).pooled._remarks[title]
    test_name = next(iter(pairs.values())).method
    return LearnerComparison(title, test_name, intervals, pairs, found, _settings=settings, _remark=remark)


@dataclass(frozen=True)
class Scorer:
    """One metric of a fitted estimator, as scikit-learn's ``scoring=`` calls for it."""

    name: MetricOrLoss
    options: dict[str, Any]

    def __call__(self, estimator: Any, X: Any, y: Array, sample_weight: Array | None = None) -> float:
        require_same_rows(X=X, y=y, sample_weight=sample_weight)
        options, X = dict(self.options), in_training_order(X, None, estimator)
        transform, kind = options.pop("score_transform"), options.pop("kind", None)
        decides = are_wanted([self.name], options.get("threshold"))
        decisions = decisions_of(estimator, X) if decides else None
        if np.ndim(y) == 2 and np.shape(y)[1] > 1:
            if transform is not None:
                raise ValueError("score_transform is for one class a row; leave it out for multilabel input")
            if decides and has_thresholds_by_label(estimator):
                scores, kind = estimator.predict(X), "labels"
            else:
                scores, kind = multilabel_scores(estimator, X, kind)
            options["multilabel"] = True
        else:
            classes = options.get("classes")
            source = EstimatorScores(estimator, classes, kind)
            scores, kind, y = source(X), source.kind, labels_of(y)
            codes_of(y, source.classes, options.get("ignore"))
            positive = positive_for(source.classes, classes is None, options.get("positive"))
            options |= {"classes": source.classes, "positive": positive}
        scores, read = as_read(scores, kind, transform, [self.name], options.get("threshold"))
        options |= read | {"weights": sample_weight}
        if decisions:
            options["threshold"] = threshold_for(decisions, scores, options)
        if callable(self.name):
            return -loss(y, scores, self.name, **options)
        value = evaluate(y, scores, self.name, **options)[self.name]
        return value if _direction(self.name) else -value


@documented
def scorer(name: MetricOrLoss, *, score_transform: ScoreTransform = None, **options: Unpack[ScorerOptions]) -> Scorer:
    """A ``scoring=`` for scikit-learn's searches. They maximise, so a loss is negated.

    Parameters
    ----------
    name : str, Loss or callable
        One of the metrics of `evaluate`, or a callable loss. A `y` with several columns is multilabel.
    {score_transform}
    **options
        Those of `evaluate`. With two named classes, what depends on the positive one needs `positive`.

    Returns
    -------
    callable
        It takes a fitted estimator, X, y and optionally `sample_weight`, and gives a float.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> model = GaussianNB().fit([[0], [1], [5], [6]], ["well", "well", "sick", "sick"])
    >>> scorer("recall", positive="sick")(model, [[4], [2]], ["sick", "sick"])
    0.5
    """
    # scikit-learn turns a scorer's errors into NaN, so what can be checked is checked now.
    inspect.signature(loss if callable(name) else evaluate).bind(None, None, name, **options)
    if not callable(name):
        Request.of(name)
        _direction(name)
    if (classes := options.get("classes")) is not None:
        options["classes"] = check_names(classes)
    return Scorer(name, {**options, "score_transform": check_transform(score_transform)})
