"""Settle a model's classes, prior and cost, and train a copy of an estimator under them."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .._backend import Array, to_numpy
from .._evaluation import losses
from .._inputs import Problem, brief, check_names, distinct, problem_for, require_same_rows
from .._inputs.outcomes import is_by_row
from .._inputs.positive import UNNAMED, with_positive
from .data import codes_of, labels_of, require_same_length
from .families import final_step, is_module, require_sklearn


def positive_for(classes: Sequence[Any], are_sorted: bool, positive: Any) -> Any:
    """What to pass on as ``positive=``. Sorting gives no positive class but of 0/1 and -1/+1, and no order to text."""
    if positive is not None or not are_sorted:
        return positive
    if len(classes) == 2:
        return None if tuple(classes) in ((0, 1), (-1, 1)) else UNNAMED
    return UNNAMED if any(isinstance(name, str) for name in classes) else None


def settings_of(classes: Sequence[Any], prior: Any, cost: Any, positive: Any) -> Problem:
    """A prior and a cost, checked and in the order of the classes."""
    if is_by_row(cost):
        raise ValueError(
            "a model's own cost is one for all rows; pass costs for each row to its evaluate, loss or predict"
        )
    problem = problem_for({"kind": "labels", "prior": prior, "cost": cost}, 1, 1, tuple(classes))
    return with_positive(problem, positive)


def limits_of(estimator: Any, weighted: bool, prior_given: bool) -> list[str]:
    """What of the weights and the prior an estimator cannot be trained under."""
    require_sklearn()
    from sklearn.utils.validation import has_fit_parameter

    last = final_step(estimator)[1]
    if is_module(last):
        raise ValueError("gpuloss does not train PyTorch modules; train it yourself, then use Classifier(module, X, y)")
    if isinstance(last, type):
        raise ValueError(f"{last.__name__} is a class; pass an estimator, such as {last.__name__}()")
    if not hasattr(last, "fit"):
        raise ValueError(f"a {type(last).__name__} is no estimator: it has no fit method")
    lost = ["the weights"] if weighted else []
    if prior_given and _prior_parameter(last) is None:
        lost.append("the prior")
    if not lost or has_fit_parameter(last, "sample_weight"):
        return []
    return [
        f"{type(last).__name__} takes no sample_weight, so {' and '.join(lost)} will count in evaluation but "
        "not in training"
    ]


def _prior_parameter(last: Any) -> str | None:
    return next((name for name in ("priors", "class_prior") if name in last.get_params(deep=False)), None)


def trained(estimator: Any, X: Any, y: Any, classes: Sequence[Any], weights: Array | None, prior: Array | None) -> Any:
    """A fitted copy, given as much of the weights and the prior as it takes."""
    from sklearn.base import clone
    from sklearn.utils.validation import has_fit_parameter

    model = clone(estimator)
    prefix, last = final_step(model)
    if prior is not None and (parameter := _prior_parameter(last)):
        last.set_params(**{parameter: prior[np.argsort(np.array(classes))]})  # scikit-learn sorts its classes
    elif prior is not None:
        total = len(y) if weights is None else weights.sum()  # penalties depend on the scale
        weights = total * losses.normalize_weights(y, classes=classes, weights=weights, prior=prior)
    if weights is None or not has_fit_parameter(last, "sample_weight"):
        model.fit(X, y)
    else:
        model.fit(X, y, **{prefix + "sample_weight": weights})
    return model


def checked_training(
    X: Any, y: Any, classes: Iterable[Any] | None, weights: Any, prior: Any, cost: Any, positive: Any
) -> tuple[Array, Array | None, Problem, Any]:
    """The labels, weights, settings and positive class, checked before any time is spent on training."""
    require_same_rows(X=X, y=y, weights=weights)
    labels = labels_of(y)
    require_same_length(X, labels)
    present = distinct(labels)
    names = sorted(present) if classes is None else check_names(classes)
    if absent := [name for name in names if name not in present]:
        raise ValueError(f"classes has {absent[0]!r}, which does not occur in y; a model cannot learn it")
    if len(names) < 2:
        raise ValueError(f"y has the classes {brief(names)}; a classifier needs at least two")
    positive = positive_for(names, classes is None, positive)
    settings = settings_of(names, prior, cost, positive)
    losses.normalize_weights(codes_of(labels, names), classes=range(len(names)), weights=weights, prior=settings.prior)
    if weights is not None:
        weights = np.broadcast_to(to_numpy(weights).reshape(-1), labels.shape).astype(np.float64)
    return labels, weights, settings, positive
