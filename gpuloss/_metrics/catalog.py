"""The metrics by name: what each needs of the scores and of the scan."""

import re
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from .._backend import Array
from .._inputs import Form, Problem, suggestion
from .._scan import Job, Loss, losses, two_models
from .._scan.terms import OUTSIDE_TOP
from .._scan.whole_rows import RowRate
from . import calibration, counts
from .weighted import Weighted

MARGIN_LOSSES = ("binodeviance", "exponential", "hinge", "multiclass_hinge", "logit", "quadratic")
LOSSES = (*losses.LOSSES, *two_models.TERMS, "crossentropy")
AVERAGES = ("macro", "micro", "weighted", "samples")
_BEST_IN_BETWEEN = ("calibration_slope", "calibration_intercept")
_NO_WEIGHT = "no row has weight"
_WITHOUT_LABELS = ("entropy", "kl", "reverse_kl", "soft_log_loss", "agreement")
_ORDINAL = {
    "kappa_linear": (counts.kappa_linear, "distance"),
    "kappa_quadratic": (counts.kappa_quadratic, "squared_distance"),
}
_OF_LIKELIHOODS = ("log_loss", "perplexity", "log_loss_change", "perplexity_ratio")


class Metric(NamedTuple):
    name: str
    reads: str
    """"decisions", "scores" or "probabilities"."""
    value: Callable[[Weighted], Array]
    """Gives one value for each (group, label)."""
    term: str | None = None
    """The per-row term that it is a function of."""
    of_mean: Callable[[Weighted, Array], Array] | None = None
    """That function, where it is not the identity."""
    rate: counts.RateOf | None = None
    decides: bool = False
    by_prediction: bool = False
    """Whether it needs totals by predicted class."""
    binned: bool = False
    whole_rows: str | None = None
    """The table of whole multilabel rows that it reads."""
    undefined: str = _NO_WEIGHT
    average: str | None = None
    """The average of its rate that a suffix names."""
    further_terms: tuple[str, ...] = ()
    """Terms whose sums it reads, without being their mean."""

    @property
    def ordinal(self) -> bool:
        """Whether the order of the classes counts."""
        return self.name in _ORDINAL and bool(self.further_terms)

    def is_average(self, problem: Problem) -> bool:
        """Whether it is one over classes or multilabel labels."""
        if problem.multilabel:
            return not self.whole_rows
        return bool(self.average or self.name == "balanced_accuracy" or (self.rate and not problem.has_positive))

    @property
    def by_class_totals(self) -> bool:
        """Whether it needs totals for each class, and not only their sum."""
        return self.by_prediction or self.name == "balanced_accuracy"

    @property
    def compares(self) -> bool:
        """Whether it reads the reference."""
        return self.term in two_models.TERMS

    def by_class(self, w: Weighted) -> Array | None:
        """Its value for each class or multilabel label, with a leading group axis, where that has a meaning."""
        if self.average or not (w.problem.labelled or w.problem.multilabel):
            return None
        if self.rate:
            return counts.by_class(w, self.rate(w))
        if w.problem.multilabel:
            return None if self.whole_rows else self.value(w)
        if self.term is None:
            return None
        mean = (w.columns[self.term] / w.support)[:, 0, :]
        return self.of_mean(w, mean) if self.of_mean else mean


def _mean(name: str, reads: str, term: str, of_mean: Callable[[Weighted, Array], Array] | None = None) -> Metric:
    def value(w: Weighted) -> Array:
        return of_mean(w, w.mean(term)) if of_mean else w.mean(term)

    cancelling = {"margin": "margins of +inf and -inf cancel", "log_loss_change": "both log losses are infinite"}
    undefined = cancelling.get(term, _NO_WEIGHT)
    return Metric(name, reads, value, term, of_mean, undefined=undefined)


def _rate(name: str, rate: counts.RateOf, undefined: str) -> Metric:
    def value(w: Weighted) -> Array:
        return counts.headline(w, rate(w))

    return Metric(name, "decisions", value, rate=rate, decides=True, by_prediction=True, undefined=undefined)


def _counted(name: str, value: Callable[[Weighted], Array], **more: object) -> Metric:
    return Metric(name, "decisions", value, decides=True)._replace(**more)  # type: ignore[arg-type]


def _of_whole_rows(name: str, table: str) -> Metric:
    exact = table.startswith("subsets")
    value = partial(counts.of_whole_rows, table=table)
    return Metric(name, "decisions" if exact else "ranks", value, decides=exact, whole_rows=table)


def _averaged(name: str, plain: Metric, average: str) -> Metric:
    def value(w: Weighted) -> Array:
        assert plain.rate
        return counts.averaged(w, plain.rate(w), average)

    return plain._replace(name=name, value=value, average=average)


def _within_rows(name: str, rate: counts.RateOf, top: int | None, problem: Problem) -> Metric:
    """The mean, over multilabel rows, of a rate of each row's decisions or `top` labels."""
    if not problem.multilabel or problem.prior is not None:
        raise ValueError(f"{name} is a mean over whole multilabel rows: it needs multilabel=True, and takes no prior")
    if top and (top > problem.n_labels or problem.form == Form.HARD):
        raise ValueError(f"{name} needs scores for at least {top} labels")
    if not top and problem.average_over is not None:
        raise ValueError(f"{name} takes no average_over=; pass only those labels' columns of y and scores")
    table = RowRate(f"top{top}_{name}" if top else f"subsets_{name}")
    table.rate, table.top = partial(counts.of_each_row, rate, problem), top
    return _of_whole_rows(name, table)._replace(average=None if top else "samples")


_ONE_CLASS = "the labels and predictions are all one class"
_NO_POSITIVES = "no label and no prediction is positive"
_FIXED = {
    metric.name: metric
    for metric in (
        *[_mean(name, reads, name) for name, (_, reads) in losses.LOSSES.items()],
        _mean("edge", "scores", "margin"),
        _mean("crossentropy", "probabilities", "log_loss", lambda w, mean: mean / w.problem.n_classes),
        _mean("perplexity", "probabilities", "log_loss", lambda w, mean: w.xp.exp(mean)),
        *[_mean(name, reads, name) for name, (_, reads) in two_models.TERMS.items()],
        _mean("perplexity_ratio", "probabilities", "log_loss_change", lambda w, mean: w.xp.exp(mean)),
        Metric("ece", "probabilities", calibration.ece, decides=True, binned=True),
        Metric("top_label_ece", "probabilities", calibration.top_label_ece, decides=True, binned=True),
        _counted("accuracy", counts.accuracy),
        _counted("balanced_accuracy", counts.balanced_accuracy),
        _of_whole_rows("subset_accuracy", "subsets"),
        _counted("mcc", counts.mcc, by_prediction=True, undefined="the labels or the predictions are all one class"),
        _counted("kappa", counts.kappa, by_prediction=True, undefined=_ONE_CLASS),
        *[
            _counted(name, value, by_prediction=True, undefined=_ONE_CLASS, further_terms=(term,))
            for name, (value, term) in _ORDINAL.items()
        ],
        _rate("precision", counts.precision, "no prediction is positive"),
        _rate("recall", counts.recall, "no label is positive"),
        _rate("specificity", counts.specificity, "no label is negative"),
        _rate("npv", counts.npv, "no prediction is negative"),
        _rate("iou", counts.iou, _NO_POSITIVES),
    )
}
_TOP = r"top([1-9][0-9]*)_accuracy"
_AT_TOP = r"(precision|recall)_at_([1-9][0-9]*)"
NAMES = (*_FIXED, "top5_accuracy", "precision_at_5", "recall_at_5", "f1", *[f"f1_{own}" for own in AVERAGES])


def split_average(name: str) -> tuple[str, str | None]:
    """A name without the suffix that says how it is averaged, and that average or None."""
    plain, _, average = name.rpartition("_")
    return (plain, average) if average in AVERAGES and not isinstance(name, Loss) else (name, None)


@cache
def _named(name: str) -> Metric | None:
    if match := re.fullmatch(_TOP, name):
        if match[1] == "1":
            return _FIXED["accuracy"]._replace(name=name)
        return _mean(name, "scores", OUTSIDE_TOP + match[1], lambda w, mean: w.xp.maximum(1 - mean, 0.0))
    if (match := re.fullmatch(r"f([0-9]+(\.[0-9]+)?)", name)) and float(match[1]) > 0:
        return _rate(name, partial(counts.f_score, beta=float(match[1])), _NO_POSITIVES)
    if match := re.fullmatch(_AT_TOP, name):
        return _FIXED[match[1]]._replace(name=name, reads="ranks")
    base, average = split_average(name)
    if average and (plain := _named(base)) and plain.rate and plain.reads == "decisions" and not plain.average:
        return _averaged(name, plain, average)
    return _FIXED.get(name)


def require_readable(name: str, reads: str, problem: Problem) -> None:
    """Refuse a quantity that these scores cannot give, or not without knowing what they are."""
    scores = ("logits", "probabilities", "decision")
    if problem.kind == "log_likelihood":
        if name not in _OF_LIKELIHOODS or isinstance(name, Loss):
            raise ValueError(
                f'{name} needs every class\'s score; kind="log_likelihood" gives {", ".join(_OF_LIKELIHOODS)}'
            )
    elif not problem.labelled and (name.reads_label if isinstance(name, Loss) else name not in _WITHOUT_LABELS):
        raise ValueError(f"{name} needs labels, and y is None; pass the true labels first, then the scores")
    elif reads == "probabilities":
        problem.require_kind(name, scores[:2], "needs probabilities")
    elif reads == "scores" and (problem.form == Form.HARD or problem.columns == 1):
        problem.require_kind(name, scores, "depends on the score of each class")
    elif reads == "ranks" and (problem.form != Form.BINARY or problem.columns == 2):
        problem.require_kind(name, scores, "ranks the rows by a score for each class")
    elif reads == "decisions" and problem.form == Form.BINARY:
        if problem.columns == 2:
            problem.require_kind(
                name, scores, "reads two columns as one score, the second probability or their difference"
            )
        elif problem.threshold is None:
            problem.require_kind(
                name, (*scores, "labels"), "depends on where one score turns positive, unless threshold= says"
            )


def _require_reference(metric: Metric, problem: Problem) -> None:
    if not problem.has_reference:
        raise ValueError(
            f"{metric.name} compares the scores with another model's, or with soft labels; pass reference="
        )
    if problem.reference_kind == problem.kind:
        return
    if metric.reads == "probabilities" and problem.reference_kind == "decision":
        raise ValueError(f'{metric.name} needs probabilities, which reference_kind="decision" does not give')
    if metric.reads == "decisions" and problem.threshold is not None:
        raise ValueError(
            f"{metric.name} applies threshold= to the reference too, which is of another kind than the scores; "
            "give both one kind, or leave threshold out"
        )


def _is_flat(cost: Array) -> bool:
    """Whether every error costs the same, and being right nothing."""
    return bool(
        cost[0, 1] > 0
        and cost[0, 1] == cost[-1, 0]
        and not cost.diagonal().any()
        and np.count_nonzero(cost == cost[0, 1]) == cost.size - len(cost)
    )


def unknown_name(name: object, known: Iterable[str], argument: str) -> ValueError:
    if name == "cross_entropy":
        return ValueError(
            "'cross_entropy' could mean two things: 'log_loss' is -log(p) of the true class, as in PyTorch "
            "and scikit-learn; 'crossentropy' is MATLAB's, which also divides by the number of classes"
        )
    known = sorted(known)
    return ValueError(
        f"{argument} has the unknown name {name!r}.{suggestion(name, known)} The choices: {', '.join(known)}"
    )


def find_metric(name: str, problem: Problem) -> Metric:
    """A metric by name, checked against what the scores are."""
    if isinstance(name, Loss):
        require_readable(name, name.reads, problem)
        return _mean(name, name.reads, name.term)._replace(undefined="its formula gives NaN for some row")
    if problem.multilabel and (match := re.fullmatch(_TOP, name)):
        if int(match[1]) > problem.n_labels or problem.prior is not None or problem.form == Form.HARD:
            raise ValueError(
                f"{name} is the share of multilabel rows with a true label among the top {match[1]}: "
                f"it needs scores for at least {match[1]} labels, and takes no prior"
            )
        return _of_whole_rows(name, f"top{match[1]}")
    if (metric := _named(name)) is None:
        raise unknown_name(name, NAMES, "metrics")
    if metric.compares:
        _require_reference(metric, problem)
    require_readable(name, metric.reads, problem)
    if metric.rate and (metric.reads == "ranks" or metric.average == "samples"):
        at_top = re.fullmatch(_AT_TOP, name)
        return _within_rows(name, metric.rate, int(at_top[2]) if at_top else None, problem)
    if metric.rate and not metric.average:
        problem.require_positive(name)
    if metric.ordinal and problem.binary:  # every mistake is as far off as any other
        return _FIXED["kappa"]._replace(name=name)
    if metric.ordinal and not problem.ordered:
        raise ValueError(f"{name} depends on the order of the classes, and sorting never decides it; pass classes=")
    if metric.term and metric.term.startswith(OUTSIDE_TOP):
        k = int(metric.term.removeprefix(OUTSIDE_TOP))
        if k == problem.n_classes == 2 and not problem.multilabel:
            return _counted(name, lambda w: w.total / w.total)  # the top two of two hold every class
        if k > problem.n_classes or problem.binary:
            raise ValueError(
                f"{name} needs more classes than the {problem.n_classes} here; use accuracy or a smaller k"
            )
    if name == "subset_accuracy" and (not problem.multilabel or problem.prior is not None):
        raise ValueError("subset_accuracy counts whole multilabel rows: it needs multilabel=True, and takes no prior")
    cost = problem.cost
    if name == "mincost" and not problem.binary and (cost is None or _is_flat(cost)):
        # The top class is the cheapest, so there is no product.
        return _mean(name, metric.reads, "classiferror" if cost is None else "classifcost")
    if name in ("classifcost", "mincost") and problem.cost_by_row:  # its interval needs what is at stake
        return metric._replace(further_terms=("cost_if_right", "cost_if_wrong"))
    if name == "classifcost" and cost is None:
        return _mean(name, metric.reads, "classiferror")
    return metric


def is_metric(name: str) -> bool:
    return isinstance(name, Loss) or _named(name) is not None


def needs_decisions(name: object) -> bool:
    """Whether a metric, view or loss depends on the threshold."""
    found = name if isinstance(name, Loss) else _named(name) if isinstance(name, str) else None
    return found.reads == "decisions" if found else name == "confusion"


def needs_probabilities(name: str) -> bool:
    if isinstance(name, Loss):
        return name.reads == "probabilities"
    return name in ("calibration", "quantile_calibration", "decision_curve", *_BEST_IN_BETWEEN) or (
        (metric := _named(name)) is not None and metric.reads == "probabilities"
    )


def higher_is_better(name: str) -> bool | None:
    """None where the best value lies in between."""
    if isinstance(name, Loss):
        return name.higher_is_better
    if name in _BEST_IN_BETWEEN:
        return None
    if name == "agreement" or name.startswith("kl"):
        return name == "agreement"
    return name not in (
        *LOSSES,
        "perplexity",
        "perplexity_ratio",
        "ece",
        "top_label_ece",
        "expected_cost",
        "equal_error_rate",
        "aurc",
    )


def _against_reference(problem: Problem) -> list[str]:
    if not problem.has_reference:
        return []
    both = problem.probabilistic and problem.reference_kind in ("logits", "probabilities")
    names = ["kl", "agreement"] if both else ["agreement"]
    if problem.labelled:
        names += ["flips", "log_loss_change"] if both else ["flips"]
    return names


def default_metrics(problem: Problem) -> list[str]:
    if problem.kind == "log_likelihood":
        return list(_OF_LIKELIHOODS if problem.has_reference else _OF_LIKELIHOODS[:2])
    if not problem.labelled and problem.has_reference:
        return _against_reference(problem)
    names = ["accuracy", "top5_accuracy"] if problem.columns > 5 else ["accuracy"]
    names.append("balanced_accuracy")
    if not problem.lacks_positive:
        names += ["precision", "recall", "f1"]
    if problem.probabilistic:
        names += ["log_loss", "brier", "ece"]
    if problem.cost is not None:
        names += ["classifcost", "mincost"] if problem.probabilistic else ["classifcost"]
    return names + _against_reference(problem)


def job_for(metrics: Iterable[Metric], problem: Problem, bins: int = 0, matrix: bool = False) -> Job:
    """The one pass that gives all these metrics, and the confusion matrix if asked."""
    metrics = list(metrics)
    reweighted = problem.prior is not None
    binned = any([m.binned for m in metrics])
    return Job(
        sums=tuple({term: None for m in metrics for term in (m.term, *m.further_terms) if term}),
        decides=matrix or any([m.decides for m in metrics]),
        pairs=matrix or (reweighted and any([m.by_prediction for m in metrics])),
        bins=bins if binned else 0,
        bins_by_class=reweighted and binned,
        bins_of_top=binned and problem.binary and any([m.name == "top_label_ece" for m in metrics]),
        whole_rows=tuple([m.whole_rows for m in metrics if m.whole_rows]),
    )
