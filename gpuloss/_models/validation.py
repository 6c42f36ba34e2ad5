"""How a learner generalises: hold-out, cross-validation and the bootstrap."""

import math
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._backend import Array, lazy, progress, to_numpy
from .._drawing import text
from .._drawing.results import Shown, frame
from .._evaluation.calls import evaluate
from .._evaluation.losses import loss
from .._evaluation.ranking import mean_defined
from .._evaluation.report import Groups, Report
from .._inputs import Problem, factorize, require_same_rows
from .._inputs.options import Cost, Prior
from .._inputs.outcomes import costs_in
from .._inputs.positive import UNNAMED
from .._inputs.signatures import documented
from .callables import MetricOrLoss, for_the_pass, listed, name_of, with_values
from .classifier import Classifier, fit
from .data import codes_of, features_and_labels, labels_of, n_rows
from .families import EstimatorScores
from .options import ModelKind, ScoreTransform
from .own_threshold import Decisions, are_wanted, decisions_of, threshold_for
from .splits import Split, splits_for
from .training import checked_training, limits_of, trained
from .transforms import as_read, check_transform

if TYPE_CHECKING:
    from pandas import DataFrame


class _Scored(NamedTuple):
    """Test rows, as the array calls take them."""

    y: Array
    scores: Array
    options: dict[str, Any]

    def loss(self, function: Any) -> float:
        options = {name: value for name, value in self.options.items() if name != "average_over"}
        if len(options["classes"]) > 2:
            options["positive"] = None
        return float(loss(self.y, self.scores, function, **options))


@dataclass(frozen=True, eq=False, repr=False)
class Validation(Shown):
    """How a learner did on the rows that it was not trained on. `validate` gives it.

    Attributes
    ----------
    values : mapping
        Each metric on each split; NaN where a split leaves it undefined.
    pooled : Report
        On the test rows of all splits together.
    scores, rows : array
        Out-of-fold scores, and the row of X that each is for. After one k-fold pass they line up with X.
    splits : list
        The training and test rows of each split.
    seed : int
        Pass it as ``rng=`` to repeat the run.
    estimate_632 : mapping or None
        For the bootstrap: 0.632 x out-of-bag + 0.368 x resubstitution.
    notes : tuple of str
        What a mean left out, or training could not take.
    """

    values: Mapping[str, Array]
    pooled: Report
    scores: Array
    rows: Array
    splits: list[Split]
    seed: int
    estimate_632: Mapping[str, float] | None
    notes: tuple[str, ...]
    _fit: Callable[[], Classifier]
    _tested: _Scored
    """The test rows of all splits, in their order."""

    @property
    def mean(self) -> dict[str, float]:
        """Each metric's mean over the splits that define it."""
        return {name: mean_defined(values) for name, values in self.values.items()}

    @property
    def std(self) -> dict[str, float]:
        """The spread between splits. They share rows, so it is no standard error."""
        defined = {name: values[~np.isnan(values)] for name, values in self.values.items()}
        return {
            name: float(v.std(ddof=1)) if v.size > 1 and np.isfinite(v).all() else math.nan
            for name, v in defined.items()
        }

    @lazy
    def model(self) -> Classifier:
        """The final model, trained on all rows when first asked for."""
        return self._fit()

    def to_frame(self) -> "DataFrame":
        """A pandas frame of "split", "metric" and "value", with a row for each metric on each split."""
        wide = frame({str(name): values for name, values in self.values.items()}).rename_axis("split")
        return wide.melt(var_name="metric", ignore_index=False).reset_index()

    def _blocks(self) -> list[text.Block]:
        columns: dict[str, Mapping[str, float]] = {"mean": self.mean, "std": self.std, "pooled": self.pooled}
        if self.estimate_632:
            columns[".632"] = self.estimate_632
        remarks = self.pooled._remarks
        rows = [[name, *[own[name] for own in columns.values()], remarks[name]] for name in self.values]
        lines: list[text.Block] = [
            f"{len(self.splits):,} splits",
            *self.pooled._in_force,
            text.Table(rows, ["", *columns, ""], remarks=True),
        ]
        notes = dict.fromkeys([*self.notes, *self.pooled.notes])
        return [*lines, *[f"note: {note}" for note in notes]]


def seed_from(rng: Any) -> int:
    return rng if type(rng) is int and 0 <= rng < 1 << 32 else int(np.random.default_rng(rng).integers(1 << 32))


def _seeded(estimator: Any, seed: int) -> Any:
    """A copy in which every random_state that was left open is set."""
    from sklearn.base import clone

    unset = [name for name, value in estimator.get_params().items() if name.endswith("random_state") and value is None]
    return clone(estimator).set_params(**dict.fromkeys(unset, seed))


def _test_scores(
    estimator: Any, X: Any, y: Array, weights: Array | None, settings: Problem, kind: str | None, split: Split
) -> tuple[Array, str, Decisions | None]:
    from sklearn.utils import _safe_indexing, get_tags

    train, parts = split[0], [_safe_indexing(X, rows) for rows in split]
    if get_tags(estimator).input_tags.pairwise:  # a precomputed kernel has a column for each training row
        parts = [_safe_indexing(part, train, axis=1) for part in parts]
    model = trained(
        estimator, parts[0], y[train], settings.titles, None if weights is None else weights[train], settings.prior
    )
    source = EstimatorScores(model, settings.titles, kind)
    return source(parts[1]), source.kind, decisions_of(model, parts[1])


def _row_costs(cost: Cost, n: int) -> dict[str, Array]:
    """Each outcome's cost for each of n rows; nothing if the costs are the same for all."""
    found = {outcome: to_numpy(value) for outcome, value in costs_in({"cost": cost}).items()}
    for outcome, values in found.items():
        if values.ndim and values.shape not in ((n,), (n, 1)):
            raise ValueError(f"cost[{outcome!r}] has the shape {values.shape}, but X has {n} rows")
    return {outcome: np.broadcast_to(values.reshape(-1), n) for outcome, values in found.items()}


def _measured(
    whole: _Scored, parts: list[_Scored], metrics: list[MetricOrLoss] | None
) -> tuple[Report, dict[str, Array]]:
    """The report on the test rows of all splits, and each metric on each split."""
    by = np.repeat(np.arange(len(parts)), [len(part.y) for part in parts])
    report = evaluate(whole.y, whole.scores, for_the_pass(metrics), by, **whole.options)
    functions = {name_of(metric): metric for metric in metrics or () if callable(metric)}
    pooled = with_values(report, metrics, {name: whole.loss(function) for name, function in functions.items()})
    values = {name: np.full(len(parts), math.nan) for name in pooled}
    for i, own in report.groups.items():  # a split without weight has no group
        for name in pooled:
            values[name][i] = parts[i].loss(functions[name]) if name in functions else own[name]
    return replace(pooled, _groups=Groups()), values


def _quiet_fit(*arguments: Any, **options: Any) -> Classifier:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* takes no sample_weight")  # `validate` has said it
        return fit(*arguments, **options)


@documented
def validate(
    estimator: Any,
    X: Any,
    y: Array,
    method: Any = "kfold",
    metrics: MetricOrLoss | Iterable[MetricOrLoss] | None = None,
    *,
    n_splits: int | None = None,
    n_repeats: int | None = None,
    test_fraction: float | None = None,
    groups: Array | None = None,
    n_jobs: int | None = None,
    rng: Any = None,
    classes: Iterable[Any] | None = None,
    positive: Any = None,
    weights: Array | None = None,
    prior: Prior = "empirical",
    cost: Cost = None,
    threshold: float | None = None,
    average_over: Iterable[Any] | None = None,
    score_transform: ScoreTransform = None,
    kind: ModelKind | None = None,
) -> Validation:
    """Estimate how a learner does on new rows.

    Parameters
    ----------
    estimator : estimator
        In scikit-learn's style. A copy is trained for each split.
    {X}
    y : array or column name
        A label for each row, or their column in `X`, which is then no feature.
    method : "holdout", "kfold", "5x2", "leave_one_out", "bootstrap" or a scikit-learn splitter
        How to split the rows. Hold-out and folds are stratified.
    metrics : str, Loss, callable, or a list of them, optional
        Those of `evaluate`; or a callable loss, as `loss` takes it, whose values stand under its name.
    n_splits : int, default 10
        The folds of "kfold".
    n_repeats : int, optional
        By default 10 for "holdout", 1 for "kfold" and 100 for "bootstrap".
    test_fraction : float, default 0.25
        The share of rows that "holdout" tests on.
    groups : array, optional
        Rows with the same value stay on one side of each split.
    n_jobs : int, optional
        How many splits joblib runs at once.
    rng : int or numpy.random.Generator, optional
        Seeds the splits, and every ``random_state`` that the estimator left open.
    {training}
    threshold : float, optional
        Of two classes, a test row is positive if its score is at least this. The final model does not keep it.
    {average_over}

    Returns
    -------
    Validation

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> validate(GaussianNB(), *load_iris(return_X_y=True), metrics="accuracy", rng=0).mean["accuracy"] > 0.9
    True
    """
    transform, seed = check_transform(score_transform), seed_from(rng)
    features, labels = features_and_labels(X, y)
    require_same_rows(X=features, y=labels, weights=weights, groups=groups, **costs_in({"cost": cost}))
    if row_costs := _row_costs(cost, n_rows(features)):
        cost = None  # they judge the test rows, and the final model has none
    labels, weights, settings, positive = checked_training(features, labels, classes, weights, prior, cost, positive)
    notes = limits_of(estimator, weights is not None, settings.prior is not None)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    from joblib import Parallel, delayed

    if groups is not None and len(groups := factorize(np, "groups", labels_of(groups, "groups"))[0]) != len(labels):
        raise ValueError(f"groups has {len(groups)} rows, but y has {len(labels)}")
    wanted, estimator = listed(metrics), _seeded(estimator, seed)
    names, codes = for_the_pass(wanted), codes_of(labels, settings.titles)
    splits = splits_for(method, features, codes, settings.titles, groups, n_splits, n_repeats, test_fraction, seed)
    shared: dict[str, Any] = {
        "classes": settings.titles,
        "prior": settings.prior,
        "cost": settings.cost,
        "positive": positive,
    }

    def scored(rows: Array, scores: Array, read: dict[str, Any]) -> _Scored:
        options = shared | read | {"average_over": average_over, "weights": None if weights is None else weights[rows]}
        if row_costs:
            options["cost"] = {outcome: values[rows] for outcome, values in row_costs.items()}
        return _Scored(labels[rows], scores, options)

    tasks = (delayed(_test_scores)(estimator, features, labels, weights, settings, kind, split) for split in splits)
    parts: list[_Scored] = []
    decided: list[Decisions] = []
    results = progress.shown(Parallel(n_jobs, return_as="generator")(tasks), len(splits), "splits")
    for (_, test), (scores, given_as, decisions) in zip(splits, results, strict=True):
        decided += [decisions] if decisions else []
        scores, read = as_read(scores, given_as, transform, wanted, threshold)
        parts.append(part := scored(test, scores, read))
        if len(parts) == 1:  # a misspelt metric should not wait for the last split
            unweighted: dict[str, Any] = part.options | {"prior": None, "weights": None}
            evaluate(part.y, part.scores, names, **unweighted)
    rows, scores = np.concatenate([test for _, test in splits]), np.concatenate([part.scores for part in parts])
    whole = scored(rows, scores, read)
    if decided and are_wanted(wanted, threshold):
        of_all = Decisions(decided[0].threshold, np.concatenate([own.predicted for own in decided]))
        own_threshold = threshold_for(of_all, scores, whole.options)
        for part in (whole, *parts):
            part.options["threshold"] = own_threshold
    pooled, values = _measured(whole, parts, wanted)
    notes += [
        f"{name} is undefined on {n} of the splits, which its mean leaves out"
        for name, v in values.items()
        if (n := np.isnan(v).sum())
    ]
    if len(rows) == len(splits):
        notes.append("each split has one test row, so read pooled, not mean, for rates, ranks and priors")

    # Among more than two classes, a positive one is only for the curves.
    own = shared if settings.binary or positive is UNNAMED else shared | {"positive": None}
    target = labels if features is X else y  # the model remembers a column's name
    final = partial(_quiet_fit, estimator, X, target, weights=weights, score_transform=transform, kind=kind, **own)
    order = np.argsort(rows, kind="stable")
    result = Validation(values, pooled, scores[order], rows[order], splits, seed, None, tuple(notes), final, whole)
    if method == "bootstrap":
        for_testing: Any = {"threshold": threshold, "average_over": average_over, "cost": row_costs or settings.cost}
        resubstituted = dict(result.model.evaluate(metrics=names, positive=positive, **for_testing))
        resubstituted |= {name_of(own): result.model.resub_loss(own) for own in wanted or () if callable(own)}
        estimate = {name: 0.632 * mean + 0.368 * resubstituted[name] for name, mean in result.mean.items()}
        object.__setattr__(result, "estimate_632", estimate)  # a copy would train the final model again
    return result
