"""Several models on one test set."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

from .._backend import Array
from .._drawing import text
from .._drawing.results import Shown, frame
from .._evaluation.plan import Request
from .._evaluation.report import strict
from .._evaluation.running import report_for
from .._evaluation.settings import in_words
from .._inputs import Options, brief, fraction
from .._inputs.options import Cost, Kind, LabelOptions, Prior
from .._inputs.signatures import shared_options
from .._metrics import higher_is_better
from .._statistics import Interval
from ._bootstrap import paired_bootstrap, require_resamplable, resampled
from ._pairing import aligned
from ._results import Question, TestResult, holm
from ._rows import auc_by_row, correct_rows, paired_delong, paired_mcnemar

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame


class CompareOptions(LabelOptions, total=False):
    """The shared options, but `kind` may also be given for each model."""

    kind: Kind | Mapping[Any, Kind] | None
    score_prior: Prior
    cost: Cost
    threshold: float | Array | None
    clusters: Array | None
    class_axis: int | None
    multilabel: bool


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Shown):
    """Several models' values of one metric, and a test of each pair.

    Attributes
    ----------
    metric : str
        What was compared.
    test : str
        The name of the test.
    values : mapping from name to Interval
        Each model's value, with its own interval.
    pairs : mapping from (name, name) to TestResult
        For (a, b), the test of a - b. P-values are adjusted by Holm's method, and intervals by Bonferroni's.
    """

    metric: str
    test: str
    values: Mapping[Any, Interval]
    pairs: Mapping[tuple[Any, Any], TestResult]
    _settings: Mapping[Any, Mapping[str, Any]] = field(default_factory=dict, kw_only=True)
    """For each model, the positive class and the other settings in force. The threshold follows a model's kind."""
    _remark: str = field(default="", kw_only=True)
    """How the metric is averaged."""
    _rows: int | None = field(default=None, kw_only=True)

    def to_dict(self) -> dict[str, Any]:
        """Plain values for strict JSON."""
        return strict(  # type: ignore[no-any-return]
            {
                "metric": self.metric,
                "test": self.test,
                "rows": self._rows,
                "settings": self._settings,
                "metrics": {name: found.estimate for name, found in self.values.items()},
                "intervals": {name: vars(found) for name, found in self.values.items()},
                "pairs": [
                    {"a": a, "b": b, "significant": r.significant, **vars(r)} for (a, b), r in self.pairs.items()
                ],
            }
        )

    def to_frame(self) -> "DataFrame":
        """A pandas frame with a row for each pair: the models' values and intervals, and the test of a - b."""
        columns: dict[str, Any] = {"metric": self.metric}
        for side, names in zip("ab", zip(*self.pairs, strict=True), strict=True):
            columns[side] = names
            for column, part in (("value", "estimate"), ("low", "low"), ("high", "high")):
                columns[f"{column}_{side}"] = [getattr(self.values[name], part) for name in names]
        columns["difference"] = [result.estimate for result in self.pairs.values()]
        for part in ("low", "high", "pvalue", "significant"):
            columns[part] = [getattr(result, part) for result in self.pairs.values()]
        return frame(columns)

    def plot(self, ax: "Axes | None" = None, **style: Any) -> "Axes":
        """Draw each pair's difference and interval, and return the axes. `style` goes to ``Axes.plot``."""
        from .._drawing import plots

        return plots.differences(ax, self.pairs, self.metric, style)

    def _in_force(self) -> list[str]:
        """A line on the settings; or one for each model, if they differ."""
        words = {name: "; ".join(in_words(dict(own))) for name, own in self._settings.items()}
        lines = (
            set(words.values())
            if len(set(words.values())) == 1
            else [f"{name}: {own}" for name, own in words.items() if own]
        )
        return [text.printable(line) for line in (self._remark and f"{self.metric}: {self._remark}", *lines) if line]

    def _blocks(self) -> list[text.Block]:
        models = text.Table(
            [[name, v.estimate, v.low, v.high] for name, v in self.values.items()], ["", self.metric, "low", "high"]
        )
        rows = [[f"{a} - {b}", r.estimate, r.low, r.high, r.pvalue] for (a, b), r in self.pairs.items()]
        title = f"{self.test}, corrected for {len(rows)} pairs" if len(rows) > 1 else self.test
        verdicts = [result.verdict for result in self.pairs.values()]
        return [
            models,
            *self._in_force(),
            "",
            title,
            text.Table(rows, ["", "difference", "low", "high", "p"]),
            *verdicts,
        ]


def require_distinct_text(names: Iterable[Any]) -> None:
    """Refuse names such as 1 and "1", which verdicts, tables and JSON cannot tell apart."""
    seen: dict[str, Any] = {}
    for name in names:
        if str(name) in seen:
            raise ValueError(f"the names {seen[str(name)]!r} and {name!r} are the same as text; rename one")
        seen[str(name)] = name


def corrected(
    tests: Mapping[tuple[Any, Any], Callable[[Question], TestResult]], metric: str, level: float
) -> dict[tuple[Any, Any], TestResult]:
    """Run a test for each pair, so that the chance of any false claim stays within the level."""
    require_distinct_text(dict.fromkeys(name for pair in tests for name in pair))
    questions = {
        pair: Question.of(pair, metric, level, higher_is_better=higher_is_better(metric)).between() for pair in tests
    }
    found = {pair: test(questions[pair]._replace(level=1 - (1 - level) / len(tests))) for pair, test in tests.items()}
    adjusted = holm([result.pvalue for result in found.values()])
    return {
        pair: replace(result, pvalue=p, confidence_level=level, verdict=questions[pair].verdict(result.estimate, p))
        for (pair, result), p in zip(found.items(), adjusted, strict=True)
    }


def _options_by_model(models: Mapping[Any, Array], options: CompareOptions) -> dict[Any, Options]:
    given = options.get("kind")
    kinds: Mapping[Any, Any] = given if isinstance(given, Mapping) else dict.fromkeys(models, given)
    if unknown := [name for name in kinds if name not in models]:
        raise ValueError(f"kind names {brief(unknown)}, but the models are {brief(list(models))}")
    return {name: {**options, "kind": kinds.get(name)} for name in models}


@shared_options
def compare(
    y: Array,
    models: Mapping[Any, Array],
    metric: str = "accuracy",
    *,
    confidence_level: float = 0.95,
    n_resamples: int = 1000,
    rng: Any = None,
    bins: int = 15,
    positive: Any = None,
    **options: Unpack[CompareOptions],
) -> Comparison:
    """Compare several models on the same rows.

    The test is McNemar's for plain accuracy, DeLong's for binary AUC, and otherwise, and always
    with `clusters`, the paired bootstrap.

    Parameters
    ----------
    {y}
    models : mapping from name to array
        The scores of two models or more. If their kinds differ, `kind` may be a mapping with the same names.
    metric : str, default "accuracy"
        A metric of `evaluate` that is one number, and not binned.
    {confidence_level, n_resamples, rng, bins, positive}
    {options}

    Returns
    -------
    Comparison
        Each model's value and interval, and the tests of all pairs, adjusted for their number.

    Examples
    --------
    >>> y = [0, 1] * 10
    >>> result = compare(y, {"right": y, "constant": [0] * 20}, kind="labels")
    >>> result.pairs["right", "constant"].estimate, result.pairs["right", "constant"].significant
    (0.5, True)
    """
    if not isinstance(models, Mapping) or len(models) < 2:
        raise ValueError('models must map at least two names to their scores, as in {"a": scores_a, "b": scores_b}')
    require_resamplable(metric)
    require_distinct_text(models)
    models = dict(zip(models, aligned({f"models[{name!r}]": scores for name, scores in models.items()}), strict=True))
    level, own = fraction("confidence_level", confidence_level), _options_by_model(models, options)
    request = Request.of([metric], bins, positive, level, n_resamples, rng)
    values, settings, remarks = {}, {}, {}
    for name, scores in models.items():
        try:
            report = report_for(y, scores, own[name], request)
        except ValueError as error:
            raise ValueError(f"for {name!r}: {error}") from None
        if metric not in report or not math.isfinite(report[metric]):
            raise ValueError(
                f"{metric} is no finite number for {name!r}, so it cannot be compared. {' '.join(report.notes)}".strip()
            )
        settings[name], remarks[name] = report._settings, report._remarks[metric]
        values[name] = report.intervals.get(metric, Interval(report[metric], math.nan, math.nan, level, "none"))
    if len(set(remarks.values())) > 1:
        meanings = ", ".join(f"for {name!r} the {metric} {remark}" for name, remark in remarks.items())
        raise ValueError(f"the models' classes differ, so this would compare {meanings}; list all classes in classes=")

    problem, independent = report._tallied.problem, options.get("clusters") is None
    test: Callable[[Any, Any, Question], TestResult]
    if (
        metric in ("accuracy", "top1_accuracy")
        and independent
        and report._tallied.counts_rows
        and not problem.multilabel
    ):
        rows: dict[Any, Any] = {name: correct_rows(y, scores, positive, own[name]) for name, scores in models.items()}
        test = lambda a, b, question: paired_mcnemar(a, b, "exact", question)  # noqa: E731
    elif metric == "roc_auc" and independent and problem.binary and not problem.multilabel:
        rows = {name: auc_by_row(y, scores, positive, own[name]) for name, scores in models.items()}
        test = paired_delong
    else:
        rows = {name: resampled(y, scores, request, own[name], False) for name, scores in models.items()}
        test = paired_bootstrap
    tests = {(a, b): partial(test, rows[a], rows[b]) for a, b in itertools.combinations(models, 2)}
    pairs = corrected(tests, metric, level)
    method = next(iter(pairs.values())).method
    return Comparison(metric, method, values, pairs, _settings=settings, _remark=remarks[name], _rows=report.rows)
