"""A trained model with its training data: MATLAB's ``resubLoss(Mdl)``."""

import copy
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal, TypeVar, Unpack, overload

import numpy as np

from .._backend import Array, to_numpy
from .._drawing.text import printable
from .._evaluation import calls, losses
from .._evaluation.losses import LossFunction
from .._evaluation.report import Report
from .._evaluation.settings import positive_of
from .._inputs import brief, check_names, distinct, one_of, positive_integer, require_same_rows
from .._inputs.options import Cost, Prior
from .._inputs.outcomes import costs_in
from .._inputs.per_row import each_array, per_row
from .._inputs.positive import UNNAMED
from .._inputs.signatures import documented
from .data import (
    codes_of,
    features_and_labels,
    in_training_order,
    labels_of,
    n_rows,
    require_same_length,
    without_column,
)
from .families import EstimatorScores, ModuleScores, family_of, final_step, is_module
from .options import EvaluateOptions, LossOptions, MarginOptions, ModelKind, PredictOptions, ScoreTransform
from .own_threshold import are_wanted, decisions_of, stated_threshold, threshold_for
from .training import checked_training, limits_of, positive_for, settings_of, trained
from .transforms import as_read, check_transform

R = TypeVar("R")
LossName = str | LossFunction | None


def _require_two_classes(positive: Any, n_classes: int) -> None:
    if positive is not None and positive is not UNNAMED and n_classes != 2:
        raise ValueError(
            f"a model has a positive class only if there are two, and here there are {n_classes}; "
            "for one class's curves, pass positive= to its evaluate"
        )


@documented
class Classifier:
    """A fitted model with its training data, classes, weights, prior, cost and score transform.

    The ``resub_*`` methods score the training data, once. The others take new data, under the training
    prior unless given ``prior=``. All pass further options on to the array call of the same name, and
    for a generalised additive model take ``include_interactions=``.

    Parameters
    ----------
    fitted : estimator or torch.nn.Module
        An estimator is copied, so refitting the original changes nothing here. A PyTorch module is
        not; its output is logits unless `kind` or its last layer says otherwise.
    {X}
    y : array or column name
        The training labels, or their column in `X`; the methods take either too. Only a one-class SVM needs none.
    {training}
    batch_size : int, default 256
        The rows that a PyTorch module scores at once.

    Attributes
    ----------
    classes : list
        In the order of the scores' columns.
    positive : class name or None
        The positive one of two classes, if anything says which it is.
    weights, prior : array
        The training weights, which sum to each class's prior, and that prior.
    cost : array or None
        ``cost[true, predicted]``; None for 0/1.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> X, y = [[0], [1], [5], [6]], ["well", "well", "sick", "sick"]
    >>> Classifier(GaussianNB().fit(X, y), X, y, positive="sick").evaluate([[4], [2]], ["sick"] * 2)["recall"]
    0.5
    """

    def __init__(
        self,
        fitted: Any,
        X: Any,
        y: Array | None = None,
        *,
        classes: Iterable[Any] | None = None,
        positive: Any = None,
        weights: Array | None = None,
        prior: Prior = "empirical",
        cost: Cost = None,
        score_transform: ScoreTransform = None,
        kind: ModelKind | None = None,
        batch_size: int = 256,
    ) -> None:
        one_of("kind", kind, (None, "logits", "probabilities", "decision"))
        self._label_column = y if isinstance(y, str | int) else None
        X, y = features_and_labels(X, y)
        require_same_rows(X=X, y=y, weights=weights)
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
        _require_two_classes(positive, len(self.classes))
        self._given_positive = positive_for(self.classes, classes is None, positive)
        settings = settings_of(self.classes, prior, cost, self._given_positive)
        self._given_prior, self._given_weights = settings.prior, None if weights is None else to_numpy(weights).copy()
        self.positive, self.cost = positive_of(settings), settings.cost
        self.weights = losses.normalize_weights(
            codes, classes=range(len(self.classes)), weights=self._given_weights, prior=settings.prior
        )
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
        """The name of the loss that MATLAB uses for this family of models."""
        if self.family not in ("naive Bayes", "nearest neighbours"):
            return "classiferror"
        return "mincost" if self.score_transform in (None, "softmax", "ismax") else "classifcost"

    def _own_scores(self, X: Any, include_interactions: bool | None) -> Array:
        """As the model gives them: for X, or with None for the training data."""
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
            return source(self._features(X), main_effects)
        fingerprint = source.fingerprint()
        if main_effects not in self._resubstituted or self._resubstituted[main_effects][0] != fingerprint:
            self._resubstituted[main_effects] = fingerprint, source(self._features(None), main_effects)
        return self._resubstituted[main_effects][1]

    def _features(self, X: Any) -> Any:
        """As the model takes them; with None, those of training."""
        if X is None:
            return in_training_order(self.X, None, self.estimator)
        X = X if self._label_column is None else without_column(X, self._label_column)
        return in_training_order(X, self.X, self.estimator)

    def _scored(self, X: Any, names: Iterable[Any] | None, given: Mapping[str, Any]) -> tuple[Array, dict[str, Any]]:
        """The scores, and the caller's options with the model's kind and classes."""
        options = dict(given)
        if "classes" in options and list(check_names(options["classes"])) != self.classes:
            raise ValueError(
                f"this model's scores are for the classes {brief(self.classes)}, in that order; "
                "leave classes= out, and to choose the positive one pass positive="
            )
        scores = self._own_scores(X, options.pop("include_interactions", None))
        scores, read = as_read(scores, self._source.kind, self.score_transform, names, options.pop("threshold", None))
        options = read | options | {"classes": self.classes}
        has_own = stated_threshold(self.estimator) is not None and are_wanted(names, read.get("threshold"))
        if has_own and (decisions := decisions_of(self.estimator, self._features(X))):
            options["threshold"] = threshold_for(decisions, scores, options)
        return scores, options

    def _deciding(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """The caller's options, with the model's cost and positive class where they give none."""
        positive = options.get("positive")
        return {"cost": self.cost, **options, "positive": self._given_positive if positive is None else positive}

    def _call(
        self, function: Callable[..., R], X: Any, y: Any, names: Any, given: Mapping[str, Any], **arguments: Any
    ) -> R:
        """Score the rows, or with None for X those of training, and pass them to an array call."""
        if X is None and y is not None:
            raise ValueError("y is given without X; pass both for new rows, or neither for the training data")
        X, y = features_and_labels(X, y)
        require_same_rows(X=self.X if X is None else X, **each_array(per_row(given, y=y)))
        scores, options = self._scored(X, names, given)
        own: dict[str, Any] = {}
        if X is None:
            own = {"weights": self._given_weights, "prior": self.prior if "weights" in options else self._given_prior}
        elif self.family != "one-class SVM":  # whose training prior would drop every outlier
            own = {"prior": self.prior}
        labels = self._training_labels if X is None else self._labels(X, y, options.get("ignore"))[0]
        return function(labels, scores, **arguments, **own | options)

    def scores(self, X: Any, *, include_interactions: bool | None = None) -> Array:
        """The scores that the losses read, in the order of `classes`. One score is that of the second class."""
        return self._scored(X, ["edge"], {"include_interactions": include_interactions})[0]

    @overload
    def loss(
        self,
        X: Any,
        y: Array,
        name: LossName = None,
        *,
        reduction: Literal["mean"] = "mean",
        **options: Unpack[LossOptions],
    ) -> float: ...
    @overload
    def loss(
        self, X: Any, y: Array, name: LossName = None, *, reduction: Literal["none"], **options: Unpack[LossOptions]
    ) -> Array: ...
    def loss(
        self,
        X: Any,
        y: Array,
        name: LossName = None,
        *,
        reduction: Literal["mean", "none"] = "mean",
        **options: Unpack[LossOptions],
    ) -> float | Array:
        """A named or callable loss on new rows, as `gpuloss.loss` gives it; by default `default_loss`."""
        return self._loss(X, y, name, reduction, options)

    def _loss(self, X: Any, y: Any, name: LossName, reduction: str, options: LossOptions) -> float | Array:
        name = name or self.default_loss
        return self._call(losses.loss, X, y, [name], self._deciding(options), name=name, reduction=reduction)

    def margin(self, X: Any, y: Array, **options: Unpack[MarginOptions]) -> Array:
        """Each new row's true-class score minus the best other, as `gpuloss.margin` gives it."""
        return self._call(losses.margin, X, y, ["edge"], options)

    def edge(self, X: Any, y: Array, **options: Unpack[MarginOptions]) -> float:
        """The weighted mean margin of new rows, as `gpuloss.edge` gives it."""
        return self._call(losses.edge, X, y, ["edge"], options)

    def predict(self, X: Any, **options: Unpack[PredictOptions]) -> Array:
        """The class of least expected cost, or without probabilities that of the top score; see `gpuloss.predict`."""
        require_same_rows(X=self.X if X is None else X, **costs_in(options))
        deciding = self._deciding(options)
        scores, own = self._scored(X, ["classiferror"] if deciding["cost"] is None else [], deciding)
        if options.get("threshold") is not None and "cost" not in options:
            own["cost"] = None
        return losses.predict(scores, **own)

    def evaluate(
        self,
        X: Any = None,
        y: Array | None = None,
        metrics: str | Iterable[str] | None = None,
        **options: Unpack[EvaluateOptions],
    ) -> Report:
        """A report on new rows or, without `X`, on the training data. The rest is as in `gpuloss.evaluate`."""
        names = [metrics] if isinstance(metrics, str) else None if metrics is None else list(metrics)
        source = "the one given" if "prior" in options else "that of the training data"
        if "prior" not in options and X is not None and self.family == "one-class SVM":
            source = "that of these rows"
        report = self._call(calls.evaluate, X, y, names, self._deciding(options), metrics=names)
        return replace(report, notes=(*report.notes, f"the class prior is {source}", *self.notes))

    @overload
    def resub_loss(
        self, name: LossName = None, *, reduction: Literal["mean"] = "mean", **options: Unpack[LossOptions]
    ) -> float: ...
    @overload
    def resub_loss(
        self, name: LossName = None, *, reduction: Literal["none"], **options: Unpack[LossOptions]
    ) -> Array: ...
    def resub_loss(
        self, name: LossName = None, *, reduction: Literal["mean", "none"] = "mean", **options: Unpack[LossOptions]
    ) -> float | Array:
        """`loss` on the training data, under its weights."""
        return self._loss(None, None, name, reduction, options)

    def resub_margin(self, **options: Unpack[MarginOptions]) -> Array:
        """`margin` on the training data."""
        return self.margin(None, None, **options)

    def resub_edge(self, **options: Unpack[MarginOptions]) -> float:
        """`edge` on the training data, under its weights."""
        return self.edge(None, None, **options)

    def resub_predict(self, **options: Unpack[PredictOptions]) -> Array:
        """`predict` on the training data."""
        return self.predict(None, **options)

    def __repr__(self) -> str:
        name = printable(type(final_step(self.estimator)[1]).__name__)
        parts = [name, f"{len(self._training_labels):,} training rows", f"classes {brief(self.classes)}"]
        if self.positive is not None:
            parts.append(f"positive class {self.positive!r:.60}")
        return f"Classifier({', '.join(parts)}, default loss {self.default_loss})"


@documented
def fit(
    estimator: Any,
    X: Any,
    y: Array | None = None,
    *,
    classes: Iterable[Any] | None = None,
    positive: Any = None,
    weights: Array | None = None,
    prior: Prior = "empirical",
    cost: Cost = None,
    score_transform: ScoreTransform = None,
    kind: ModelKind | None = None,
) -> Classifier:
    """Train a copy of an estimator, and keep its training data with it.

    Parameters
    ----------
    estimator : estimator
        In scikit-learn's style; it may be a pipeline or a search.
    {X}
    y : array or column name
        The training labels, or their column in `X`, which is then no feature. Only a one-class SVM needs none.
    {training}

    Returns
    -------
    Classifier

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> round(fit(GaussianNB(), *load_iris(return_X_y=True)).resub_loss(), 4)
    0.04
    """
    check_transform(score_transform)
    features, labels = features_and_labels(X, y)
    if family_of(estimator) == "one-class SVM":
        require_same_rows(X=features, y=labels, weights=weights)
        notes = limits_of(estimator, weights is not None, False)
        model = trained(estimator, features, None, (), None if weights is None else to_numpy(weights), None)
    elif y is None:
        raise ValueError("y is missing; only a one-class SVM needs no labels")
    else:
        labels, weights, settings, positive = checked_training(
            features, labels, classes, weights, prior, cost, positive
        )
        _require_two_classes(positive, settings.n_classes)
        classes, notes = settings.titles, limits_of(estimator, weights is not None, settings.prior is not None)
        model = trained(estimator, features, labels, settings.titles, weights, settings.prior)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    result = Classifier(
        model,
        X,
        y,
        classes=classes,
        positive=positive,
        weights=weights,
        prior=prior,
        cost=cost,
        score_transform=score_transform,
        kind=kind,
    )
    result.notes = tuple(notes)
    return result
