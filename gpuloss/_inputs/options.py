"""The options that all calls share, declared once."""

import numbers
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal, TypedDict

from .._backend import Array

Kind = Literal["logits", "probabilities", "decision", "labels", "log_likelihood"]
Prior = str | Array | Mapping[Any, float] | None
Cost = Array | Mapping[Any, Any] | None


# Each call takes one of the combinations further down. descriptions.py says what the options mean.
class _Classes(TypedDict, total=False):
    classes: Iterable[Any] | None
    prior: Prior
    device: Any


class _Scores(TypedDict, total=False):
    kind: Kind | None
    score_prior: Prior
    temperature: float | None
    class_axis: int | None


class _ReferenceKind(TypedDict, total=False):
    reference_kind: Kind | None


class _Reference(_ReferenceKind, total=False):
    reference: Array | None


class _Multilabel(TypedDict, total=False):
    multilabel: bool


class _Threshold(TypedDict, total=False):
    threshold: float | Array | None


class _Ignore(TypedDict, total=False):
    ignore: Any


class _Names(TypedDict, total=False):
    names: Iterable[str] | Mapping[Any, str] | None


class _AverageOver(TypedDict, total=False):
    average_over: Iterable[Any] | None


class _Clusters(TypedDict, total=False):
    clusters: Array | None


class LabelOptions(_Classes, _Ignore, total=False):
    """For labels without scores."""

    weights: Array | None


class PredictOptions(_Classes, _Scores, _Multilabel, _Threshold, total=False):
    """For scores without labels."""

    cost: Cost


class StreamOptions(PredictOptions, _Ignore, _Names):
    """For a stream, whose weights and clusters come with each batch."""


class EvaluatorOptions(StreamOptions, _ReferenceKind, _AverageOver):
    """The same, where a reference may come with each batch too."""


class FitOptions(LabelOptions, _Multilabel, total=False):
    """For fitting to logits as they are."""

    class_axis: int | None


class ScoreOptions(LabelOptions, _Scores, _Multilabel, _Names):
    """For what takes no decision, such as ranks and margins."""


class DecisionOptions(ScoreOptions, StreamOptions):
    """For what may take a decision."""


class LossOptions(DecisionOptions, _Reference):
    """For a loss, which may compare the scores with a reference."""


class RankTestOptions(ScoreOptions, _Clusters):
    """For a test of ranks."""


class CountTestOptions(_Classes, _Scores, _Threshold, _Ignore, _Clusters):
    """For a test that counts whole rows as right or wrong."""


class Options(LossOptions, _Clusters, _AverageOver):
    """All the shared options, each with one meaning everywhere."""


_OTHER_NAMES = {
    # Metrics
    "accuracy": "acc top_1",
    "average_precision": "ap map auprc aupr pr_auc prauc auc_pr mean_average_precision",
    "balanced_accuracy": "bal_accuracy bacc mean_class_accuracy",
    "brier": "brier_score_loss",
    "classiferror": "error error_rate zero_one_loss hamming_loss misclassification",
    "confusion": "confusion_matrix conf_mat",
    "calibration": "calibration_curve reliability_diagram",
    "ece": "calibration_error expected_calibration_error",
    "f1": "dice dice_coefficient dsc f f_meas f_measure fscore f1score",
    "hinge": "hinge_loss",
    "iou": "jaccard jaccard_index miou mean_iou",
    "kappa": "cohen_kappa kap",
    "kappa_quadratic": "qwk quadratic_kappa quadratic_weighted_kappa",
    "kl": "kld kl_div kl_divergence",
    "log_loss": "nll nll_loss logloss bce binary_crossentropy categorical_crossentropy binary_cross_entropy",
    "mcc": "matthews matthews_corrcoef matthews_correlation phi",
    "npv": "negative_predictive_value",
    "perplexity": "ppl",
    "pr_curve": "precision_recall_curve prc",
    "precision": "ppv positive_predictive_value",
    "recall": "sensitivity sens tpr true_positive_rate hit_rate",
    "roc_auc": "auc auroc auc_roc roc_auc_ovr c_statistic",
    "roc_curve": "roc",
    "specificity": "spec tnr true_negative_rate selectivity",
    "subset_accuracy": "exact_match",
    "top5_accuracy": "top5 top_5 top_k_accuracy",
    # Kinds of score
    "logits": "log_probabilities log_probability log_probs logprobs log_proba log_softmax log_odds",
    "probabilities": "probs proba prob softmax sigmoid posteriors",
    "decision": "decision_function margins",
    "labels": "predictions classes hard",
    # Options
    "class_axis": "axis dim",
    "classes": "labels class_names",
    "ignore": "ignore_index",
    "positive": "pos_label",
    "weights": "sample_weight",
}
"""What other libraries and fields call the same thing."""


def suggestion(word: object, choices: Iterable[str]) -> str:
    """A sentence that names the choice which `word` is another name for, or a misspelling of; or nothing."""
    import difflib

    text, choices = str(word).lower().replace("-", "_"), list(choices)
    bare = text.removeprefix("neg_").removesuffix("_score")  # as scikit-learn names its scorers
    found = [name for name in choices if bare == name or bare in _OTHER_NAMES.get(name, "").split()]
    found = found or difflib.get_close_matches(text, choices, n=1, cutoff=0.75)
    return f" Did you mean {found[0]!r}?" if found else ""


def one_of(name: str, value: object, choices: Collection[str | None]) -> None:
    """Refuse a value that is not among the choices, and list them."""
    if not (value is None or isinstance(value, str)) or value not in choices:
        hint = suggestion(value, filter(None, choices))
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.{hint}")


def positive_integer(name: str, value: object, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def fraction(name: str, value: object) -> float:
    if not isinstance(value, numbers.Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must be a number between 0 and 1, not {value!r}")
    return float(value)
