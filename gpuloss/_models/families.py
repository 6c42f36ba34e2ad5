"""How each family of models gives its scores."""

import copy
import itertools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._backend import Array, progress
from .._inputs import brief, plain

# By the name of a class or of one of its bases, so that no library need be imported to rule it out.
_FAMILIES = {
    "naive Bayes": ("GaussianNB", "MultinomialNB", "BernoulliNB", "ComplementNB", "CategoricalNB"),
    "nearest neighbours": ("KNeighborsClassifier", "RadiusNeighborsClassifier"),
    "SVM": ("SVC", "NuSVC", "LinearSVC"),
    "one-class SVM": ("OneClassSVM", "SGDOneClassSVM"),
    "neural network": ("MLPClassifier",),
    "GAM": ("ExplainableBoostingClassifier",),
}


def require_sklearn() -> None:
    try:
        import sklearn  # noqa: F401
    except ImportError as error:
        raise ImportError("this needs scikit-learn: install gpuloss with the extra [models]") from error


def is_module(model: Any) -> bool:
    return "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)


def final_step(model: Any) -> tuple[str, Any]:
    """The estimator at the end of any pipelines and searches, and the prefix of its parameters."""
    prefix = ""
    while hasattr(model, "steps") or hasattr(model, "best_estimator_"):
        name, model = model.steps[-1] if hasattr(model, "steps") else ("estimator", model.best_estimator_)
        prefix += f"{name}__"
    return prefix, model


def family_of(model: Any) -> str:
    last = final_step(model)[1]
    if is_module(last):
        return "neural network"
    bases = {base.__name__ for base in type(last).__mro__}
    return next((name for name, own in _FAMILIES.items() if bases & set(own)), "other")


def _own_classes(model: Any) -> Any:
    """The ``classes_`` of an estimator, which must be fitted."""
    require_sklearn()
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    last = final_step(model)[1]
    try:
        if hasattr(last, "__sklearn_tags__"):
            check_is_fitted(last)
        return [-1, 1] if family_of(model) == "one-class SVM" else model.classes_
    except (NotFittedError, AttributeError):
        raise ValueError(
            f"this {type(last).__name__} is not a fitted classifier; train it first, or pass it to gpuloss.fit"
        ) from None


def _scoring(model: Any, kind: str | None) -> tuple[str, str]:
    """The kind of scores to take from an estimator, and the method that gives them."""
    posteriors = hasattr(model, "predict_proba") and "SVM" not in family_of(model)
    chosen = kind or ("probabilities" if posteriors else "decision")
    method = "predict_proba" if chosen == "probabilities" else "decision_function"
    if not hasattr(model, method):
        lacking = "decision_function and no predict_proba" if kind is None else method
        raise ValueError(f"this {type(final_step(model)[1]).__name__} has no {lacking}, so it gives no such scores")
    return chosen, method


def multilabel_scores(model: Any, X: Any, kind: str | None) -> tuple[Array, str]:
    """A column for each label, and their kind, from an estimator that was trained on several labels a row."""
    classes = _own_classes(model)
    kind, method = _scoring(model, kind)
    scores = getattr(model, method)(X)
    if not isinstance(scores, list):
        return scores, kind
    # A forest gives a table for each label, which lacks a column if training had only 0 or only 1 there.
    if others := {value for own in classes for value in plain(own)} - {0, 1}:
        raise ValueError(f"several labels a row must each be 0 or 1, but the model has the class {others.pop()!r}")
    return np.stack([table[:, own == 1].sum(axis=1) for table, own in zip(scores, classes, strict=True)], axis=1), kind


class EstimatorScores:
    """The scores of a fitted estimator in scikit-learn's style, with columns in the order of `classes`."""

    def __init__(self, model: Any, classes: Sequence[Any] | None, kind: str | None) -> None:
        self.model, self.family, own = model, family_of(model), _own_classes(model)
        if isinstance(own, list) and np.ndim(own[0]):
            raise ValueError("this model has several outputs, so y must have a column for each; scorer takes such a y")
        own = plain(own)
        self.kind, self._method = _scoring(model, kind)
        self.classes = own if classes is None else list(classes)
        if unknown := [name for name in (*self.classes, *own) if name not in own or name not in self.classes]:
            raise ValueError(
                f"classes and the model's own, {brief(own)}, disagree on {unknown[0]!r}; a class must occur in training"
            )
        self._order = [own.index(name) for name in self.classes]
        self._changed: Any = None

    def _variant(self) -> Any:
        """A copy of a GAM without its interaction terms, or of an SVM with one score for each class."""
        if self._changed is None:
            self._changed = copy.deepcopy(self.model)
            last = final_step(self._changed)[1]
            if self.family == "GAM":
                last.remove_terms([i for i, term in enumerate(last.term_features_) if len(term) > 1])
            else:
                last.decision_function_shape = "ovr"
        return self._changed

    @property
    def has_interactions(self) -> bool:
        return self.family == "GAM" and any(len(term) > 1 for term in final_step(self.model)[1].term_features_)

    def fingerprint(self) -> object:
        return None

    def __call__(self, X: Any, main_effects: bool = False) -> Array:
        by_pair = getattr(final_step(self.model)[1], "decision_function_shape", None) == "ovo"
        scores = np.asarray(getattr(self._variant() if main_effects or by_pair else self.model, self._method)(X))
        if self._order == sorted(self._order):
            return scores
        return -scores if scores.ndim == 1 else scores[:, self._order]


def _last_layer(module: Any) -> Any:
    while isinstance(module, sys.modules["torch"].nn.Sequential) and len(module):
        module = module[-1]
    return module


def _look_like_probabilities(scores: Any) -> bool:
    """A few logits may do so by chance, and an untrained model's single ones often lie in a narrow range above 0."""
    if len(scores) < (16 if scores.ndim == 1 else 4) or not 0 <= (low := scores.min()) <= (high := scores.max()) <= 1:
        return False
    if scores.ndim == 1:
        return bool(low < 0.5 < high or low < high / 100)
    return bool(((scores.float().sum(1) - 1).abs() < 0.02).all())


class ModuleScores:
    """The output of a ``torch.nn.Module``: in batches, on its own device, in evaluation mode."""

    family, has_interactions = "neural network", False

    def __init__(self, model: Any, classes: Sequence[Any] | None, kind: str | None, batch_size: int, X: Any) -> None:
        self.model, self.batch_size, self.module = model, batch_size, final_step(model)[1]
        nn, last = sys.modules["torch"].nn, _last_layer(self.module)
        self._is_assumed = kind is None and not isinstance(last, nn.Sigmoid | nn.Softmax)
        self.kind = kind or ("logits" if self._is_assumed else "probabilities")
        ends_in_sigmoid = kind is None and isinstance(last, nn.Sigmoid)
        columns = self(X[:1]).shape[1:] if classes is None or ends_in_sigmoid else ()
        if ends_in_sigmoid and columns:
            self.kind = "decision"  # several sigmoids do not sum to 1
        self.classes = list(range(max(2, columns[0] if columns else 1)) if classes is None else classes)

    def _tensors(self) -> list[Any]:
        return list(itertools.chain(self.module.parameters(), self.module.buffers()))

    def fingerprint(self) -> object:
        """Changes if the module is trained further."""
        return [float(tensor.detach().sum(dtype=sys.modules["torch"].float32)) for tensor in self._tensors()]

    def __call__(self, X: Any, main_effects: bool = False) -> Array:
        torch, tensors = sys.modules["torch"], self._tensors()
        if self.model is not self.module and len(self.model.steps) > 1:
            for _, step in self.model.steps[:-1]:
                X = X if step in (None, "passthrough") else step.transform(X)
        X = X if torch.is_tensor(X) else np.asarray(X)
        if not len(X):
            raise ValueError("X has no rows")
        device = tensors[0].device if tensors else None
        dtype = next((tensor.dtype for tensor in tensors if tensor.is_floating_point()), None)
        modes, parts = [(module, module.training) for module in self.module.modules()], []
        try:
            self.module.eval()
            with torch.no_grad():
                starts = range(0, len(X), self.batch_size)
                for start in progress.shown(starts, len(starts), "batches"):
                    batch = X[start : start + self.batch_size]
                    batch = batch if torch.is_tensor(batch) else torch.tensor(np.ascontiguousarray(batch))
                    output = self.module(batch.to(device, dtype if batch.is_floating_point() else None))
                    parts.append(getattr(output, "logits", output))
        finally:
            for module, mode in modes:
                module.training = mode
        scores = torch.cat(parts).squeeze(1) if parts[0].ndim > 1 else torch.cat(parts)
        if self._is_assumed and _look_like_probabilities(scores):
            raise ValueError(
                'this module\'s outputs look like probabilities. If they are, pass kind="probabilities"; '
                'if they are logits, kind="logits"'
            )
        return scores
