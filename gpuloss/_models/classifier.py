"""A trained model with its training data: MATLAB's ``resubLoss(Mdl)``."""

import copy
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._backend import Array, to_numpy
from .._drawing.text import printable
from .._evaluation import calls, losses
from .._evaluation.report import Report
from .._inputs import (
    IGNORED_CODE,
    Problem,
    brief,
    check_ignore,
    check_names,
    distinct,
    encode,
    one_of,
    positive_integer,
    problem_for,
)
from .._metrics import MARGIN_LOSSES, needs_probabilities
from .families import EstimatorScores, ModuleScores, family_of, final_step, is_module, require_sklearn
from .transforms import check_transform, posteriors, transformed


def labels_of(y: Any) -> Array:
    labels = to_numpy(y)
    if labels.ndim != 1 and labels.shape[1:] != (1,):
        raise ValueError(f"y must hold one label for each row, not the shape {labels.shape}")
    return labels.reshape(-1)


def codes_of(y: Any, classes: Sequence[Any], ignore: Any = None) -> Array:
    """Each label's index among the classes."""
    labels = labels_of(y)
    codes = encode(np, labels, classes, check_ignore(ignore))
    if (unknown := (codes < 0) & (codes != IGNORED_CODE)).any():
        row = int(unknown.argmax())
        raise ValueError(
            f"y has the label {labels[row : row + 1].tolist()[0]!r} at row {row}, which is not among the "
            f"classes of training, {brief(classes)}"
        )
    return codes


def n_rows(X: Any) -> int:
    return int(X.shape[0] if hasattr(X, "shape") else len(X))


def require_same_length(X: Any, y: Array) -> None:
    if n_rows(X) != len(y):
        raise ValueError(f"X has {n_rows(X)} rows, but y has {len(y)}")


def settings_of(classes: Sequence[Any], prior: Any, cost: Any) -> Problem:
    """A prior and a cost, checked and in the order of the classes."""
    return problem_for({"kind": "labels", "prior": prior, "cost": cost}, 1, 1, tuple(classes))


def as_read(scores: Array, kind: str, transform: Any, names: Iterable[Any] | None) -> tuple[Array, Any]:
    """A model's scores as these metrics must read them, and their kind.

    A network's scores are its posteriors. Where only their order or logarithm matters, its logits give those exactly.
    """
    names = list(names or ())
    if kind == "logits" and (transform is not None or any(callable(n) or n in (*MARGIN_LOSSES, "edge") for n in names)):
        scores, kind = posteriors(scores), "probabilities"
    if transform is not None:
        scores, kind = transformed(scores, kind, transform)
    if kind == "decision" and (
        wanted := [name for name in names if isinstance(name, str) and needs_probabilities(name)]
    ):
        source = "its score_transform does not give them" if transform else "this model gives decision values"
        raise ValueError(
            f"{wanted[0]} needs probabilities, and {source}; calibrate the model, or choose a score_transform that does"
        )
    return scores, kind


class Classifier:
    """A fitted model with its training data, classes, weights, prior, cost and score transform.

    The ``resub_*`` methods score the training data, once. The others take new data, under
    the training prior unless given ``prior=``. All pass further options on to the array
    call of the same name. See docs/models.md.

    An estimator is copied, so refitting the original changes nothing here. A PyTorch module is
    not; its output is logits unless `kind` says otherwise.
    """

    def __init__(
        self,
        fitted: Any,
        X: Any,
        y: Any = None,
        *,
        classes: Iterable[Any] | None = None,
        weights: Array | None = None,
        prior: Any = "empirical",
        cost: Any = None,
        score_transform: Any = None,
        kind: str | None = None,
        batch_size: int = 256,
    ) -> None:
        one_of("kind", kind, (None, "logits", "probabilities", "decision"))
        names = None if classes is None else check_names(classes)
        self._source: EstimatorScores | ModuleScores
        if is_module(final_step(fitted)[1]):
            self._source = ModuleScores(fitted, names, kind, positive_integer("batch_size", batch_size), X)
        else:
            self._source = EstimatorScores(
                copy.deepcopy(fitted), None if family_of(fitted) == "one-class SVM" else names, kind
            )
        self.estimator, self.family, self.classes = self._source.model, self._source.family, self._source.classes
        self.X, self.y = X, None if y is None else labels_of(y).copy()
        self._inlier = None
        if self.family == "one-class SVM" and self.y is not None and len(found := distinct(self.y)) == 1:
            self._inlier = found[0]
        self._training_labels, codes = self._labels(X, self.y)
        self.score_transform = check_transform(score_transform)
        settings = settings_of(self.classes, prior, cost)
        self._given_prior, self._given_weights = settings.prior, None if weights is None else to_numpy(weights).copy()
        self.cost = settings.cost
        """``cost[true, predicted]``, or None for 0/1."""
        self.weights = losses.normalize_weights(
            codes, classes=range(len(self.classes)), weights=self._given_weights, prior=settings.prior
        )
        """The training weights, which sum to each class's prior."""
        self.prior = np.bincount(codes, self.weights, len(self.classes))
        self.notes: tuple[str, ...] = ()
        self._resubstituted: dict[bool, tuple[object, Array]] = {}

    def _labels(self, X: Any, y: Any, ignore: Any = None) -> tuple[Array, Array]:
        """Checked labels, and their codes. A one-class SVM's inliers are +1."""
        if self.family == "one-class SVM":
            y = np.ones(n_rows(X), int) if y is None else labels_of(y)
            y = y if self._inlier is None else np.where(y == self._inlier, 1, -1)
        if y is None:
            raise ValueError("y is missing; only a one-class SVM needs no labels")
        require_same_length(X, codes := codes_of(y, self.classes, ignore))
        return labels_of(y), codes

    @property
    def default_loss(self) -> str:
        if self.family not in ("naive Bayes", "nearest neighbours"):
            return "classiferror"
        return "mincost" if self.score_transform in (None, "softmax", "ismax") else "classifcost"

    def _scores(self, X: Any, include_interactions: bool | None, names: Iterable[Any] | None) -> tuple[Array, str]:
        """For X, or with None for the training data."""
        source = self._source
        if include_interactions is not None and self.family != "GAM":
            raise ValueError(
                "include_interactions is for generalised additive models, and this is a "
                f"{type(final_step(self.estimator)[1]).__name__}"
            )
        if include_interactions and not source.has_interactions:
            raise ValueError("include_interactions is True, but this GAM has no interaction terms")
        main_effects = include_interactions is not None and not include_interactions and source.has_interactions
        if X is not None:
            scores = source(X, main_effects)
        else:
            mark = source.fingerprint()
            if main_effects not in self._resubstituted or self._resubstituted[main_effects][0] != mark:
                self._resubstituted[main_effects] = mark, source(self.X, main_effects)
            scores = self._resubstituted[main_effects][1]
        return as_read(scores, source.kind, self.score_transform, names)

    def _call(self, function: Any, X: Any, y: Any, names: Any, options: dict[str, Any], **arguments: Any) -> Any:
        scores, kind = self._scores(X, options.pop("include_interactions", None), names)
        own: dict[str, Any] = {"kind": kind, "classes": self.classes}
        if function in (losses.loss, calls.evaluate):
            own["cost"] = self.cost
        if X is None:
            own |= {"weights": self._given_weights, "prior": self.prior if "weights" in options else self._given_prior}
        elif self.family != "one-class SVM":  # whose training prior would drop every outlier
            own["prior"] = self.prior
        labels = self._training_labels if X is None else self._labels(X, y, options.get("ignore"))[0]
        return function(labels, scores, **arguments, **own | options)

    def scores(self, X: Any, *, include_interactions: bool | None = None) -> Array:
        """The scores that the losses read, in the order of `classes`."""
        return self._scores(X, include_interactions, ["edge"])[0]

    def loss(self, X: Any, y: Any, name: Any = None, **options: Any) -> Any:
        """A named or callable loss; the default is `default_loss`."""
        name = name or self.default_loss
        return self._call(losses.loss, X, y, [name], options, name=name)

    def margin(self, X: Any, y: Any, **options: Any) -> Array:
        return self._call(losses.margin, X, y, ["edge"], options)

    def edge(self, X: Any, y: Any, **options: Any) -> float:
        return self._call(losses.edge, X, y, ["edge"], options)  # type: ignore[no-any-return]

    def predict(self, X: Any, *, include_interactions: bool | None = None, **options: Any) -> Array:
        """The class of least expected cost, or without probabilities that of the top score."""
        scores, kind = self._scores(X, include_interactions, None)
        own: dict[str, Any] = {
            "kind": kind,
            "classes": self.classes,
            "cost": None if "threshold" in options else self.cost,
        }
        return losses.predict(scores, **own | options)

    def evaluate(
        self, X: Any = None, y: Any = None, metrics: str | Iterable[str] | None = None, **options: Any
    ) -> Report:
        """A report on new data or, without `X`, on the training data."""
        names = [metrics] if isinstance(metrics, str) else None if metrics is None else list(metrics)
        source = "the one given" if "prior" in options else "that of the training data"
        if "prior" not in options and X is not None and self.family == "one-class SVM":
            source = "that of these rows"
        report = self._call(calls.evaluate, X, y, names, options, metrics=names)
        return replace(report, notes=(*report.notes, f"the class prior is {source}", *self.notes))  # type: ignore[no-any-return]

    def resub_loss(self, name: Any = None, **options: Any) -> Any:
        return self.loss(None, None, name, **options)

    def resub_margin(self, **options: Any) -> Array:
        return self.margin(None, None, **options)

    def resub_edge(self, **options: Any) -> float:
        return self.edge(None, None, **options)

    def resub_predict(self, **options: Any) -> Array:
        return self.predict(None, **options)

    def __repr__(self) -> str:
        name = printable(type(final_step(self.estimator)[1]).__name__)
        return (
            f"Classifier({name}, {len(self._training_labels):,} training rows, classes {brief(self.classes)}, "
            f"default loss {self.default_loss})"
        )


def limits_of(estimator: Any, weighted: bool, prior_given: bool) -> list[str]:
    """What of the weights and the prior an estimator cannot be trained under."""
    require_sklearn()
    from sklearn.utils.validation import has_fit_parameter

    last = final_step(estimator)[1]
    if is_module(last):
        raise ValueError("gpuloss does not train PyTorch modules; train it yourself, then use Classifier(module, X, y)")
    if not hasattr(last, "fit"):
        raise ValueError(f"a {type(last).__name__} is no estimator: it has no fit method")
    lost = ["the weights"] * weighted + ["the prior"] * (prior_given and _prior_parameter(last) is None)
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
    X: Any, y: Any, classes: Iterable[Any] | None, weights: Any, prior: Any, cost: Any
) -> tuple[Array, Array | None, Problem]:
    """The labels, the weights and the settings, checked before any time is spent on training."""
    labels = labels_of(y)
    require_same_length(X, labels)
    present = distinct(labels)
    names = sorted(present) if classes is None else check_names(classes)
    if absent := [name for name in names if name not in present]:
        raise ValueError(f"classes has {absent[0]!r}, which does not occur in y; a model cannot learn it")
    if len(names) < 2:
        raise ValueError(f"y has the classes {brief(names)}; a classifier needs at least two")
    settings = settings_of(names, prior, cost)
    losses.normalize_weights(codes_of(labels, names), classes=range(len(names)), weights=weights, prior=settings.prior)
    return (
        labels,
        None if weights is None else np.broadcast_to(to_numpy(weights), labels.shape).astype(np.float64),
        settings,
    )


def fit(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    classes: Iterable[Any] | None = None,
    weights: Array | None = None,
    prior: Any = "empirical",
    cost: Any = None,
    score_transform: Any = None,
    kind: str | None = None,
) -> Classifier:
    """Train a copy of an estimator, and keep its training data with it.

    Without `classes`, a prior or cost given by position follows scikit-learn's order, which is sorted.

    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> round(fit(GaussianNB(), *load_iris(return_X_y=True)).resub_loss(), 4)
    0.04
    """
    check_transform(score_transform)
    if family_of(estimator) == "one-class SVM":
        notes = limits_of(estimator, weights is not None, False)
        model = trained(estimator, X, None, (), None if weights is None else to_numpy(weights), None)
    elif y is None:
        raise ValueError("y is missing; only a one-class SVM needs no labels")
    else:
        y, weights, settings = checked_training(X, y, classes, weights, prior, cost)
        classes, notes = settings.titles, limits_of(estimator, weights is not None, settings.prior is not None)
        model = trained(estimator, X, y, settings.titles, weights, settings.prior)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    result = Classifier(
        model,
        X,
        y,
        classes=classes,
        weights=weights,
        prior=prior,
        cost=cost,
        score_transform=score_transform,
        kind=kind,
    )
    result.notes = tuple(notes)
    return result
