"""Several models on one test set."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack, overload

from .._backend import Array
from .._drawing import text
from .._drawing.results import Shown, frame
from .._evaluation.evaluator import Evaluator
from .._evaluation.plan import Request
from .._evaluation.report import strict
from .._evaluation.settings import in_words
from .._inputs import brief, fraction
from .._inputs.options import Cost, Kind, LabelOptions, Prior
from .._inputs.pairing import aligned
from .._inputs.signatures import shared_options
from .._metrics import higher_is_better
from .._statistics import Interval
from .._statistics.means import Mean
from ._bootstrap import paired_bootstrap, require_resamplable
from ._results import Question, TestResult, holm
from ._rows import Correct, Ranks, paired_delong, paired_mcnemar, paired_means
from ._same_rows import require_same_rows
from ._scanned import Scanned, of_evaluator, of_scores

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

_BY_MODEL = ("kind", "threshold", "temperature")
"""The options that may be a mapping from each model's name to its own value."""
_ByModel = Mapping[Any, Scanned]


class CompareOptions(LabelOptions, total=False):
    """The shared options, but `kind`, `threshold` and `temperature` may also be given for each model."""

    kind: Kind | Mapping[Any, Kind] | None
    score_prior: Prior
    temperature: float | Mapping[Any, float] | None
    reference: Array | None
    reference_kind: Kind | None
    cost: Cost
    threshold: float | Array | Mapping[Any, Any] | None
    average_over: Iterable[Any] | None
    names: Iterable[str] | Mapping[Any, str] | None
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
    groups : mapping from group to Comparison
        With ``by=``, the same within each group. Each is adjusted for its own pairs only. With several groupings
        the keys are pairs, as ``("site", "north")``.
    notes : tuple of str
        Why a group is left out.
    """

    metric: str
    test: str
    values: Mapping[Any, Interval]
    pairs: Mapping[tuple[Any, Any], TestResult]
    groups: Mapping[Any, "Comparison"] = field(default_factory=dict, kw_only=True)
    notes: tuple[str, ...] = field(default=(), kw_only=True)
    _settings: Mapping[Any, Mapping[str, Any]] = field(default_factory=dict, kw_only=True)
    """For each model, the positive class and the other settings in force. The threshold follows a model's kind."""
    _remark: str = field(default="", kw_only=True)
    """How the metric is averaged."""
    _rows: int | None = field(default=None, kw_only=True)
    _several_groupings: bool = field(default=False, kw_only=True)

    def to_dict(self) -> dict[str, Any]:
        """Plain values for strict JSON."""
        groups: dict[Any, Any] = {}
        for key, own in self.groups.items():
            if self._several_groupings:
                groups.setdefault(key[0], {})[key[1]] = own.to_dict()
            else:
                groups[key] = own.to_dict()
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
                "groups": groups,
                "notes": self.notes,
            }
        )

    def _records(self) -> Iterator[dict[str, Any]]:
        for group, own in [(None, self), *self.groups.items()]:
            for pair, result in own.pairs.items():
                record: dict[str, Any] = {"metric": self.metric}
                if self._several_groupings:
                    record["by"], record["group"] = group or (None, None)
                elif self.groups:
                    record["group"] = group
                for side, name in zip("ab", pair, strict=True):
                    value = own.values[name]
                    record |= {side: name, f"value_{side}": value.estimate}
                    record |= {f"low_{side}": value.low, f"high_{side}": value.high}
                record["difference"] = result.estimate
                yield record | {part: getattr(result, part) for part in ("low", "high", "pvalue", "significant")}

    def to_frame(self) -> "DataFrame":
        """A pandas frame with a row for each pair and group: both values, their intervals, and the test of a - b."""
        return _frame(list(self._records()))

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

    @property
    def _title(self) -> str:
        return f"{self.test}, corrected for {len(self.pairs)} pairs" if len(self.pairs) > 1 else self.test

    def _by_group(self) -> text.Table:
        rows = []
        for key, own in self.groups.items():
            group = f"{key[0]}: {key[1]}" if self._several_groupings else key
            for (a, b), r in own.pairs.items():
                values = own.values[a].estimate, own.values[b].estimate
                rows.append([group, f"{a} - {b}", *values, r.estimate, r.low, r.high, r.pvalue])
        return text.Table(rows, ["group", "", "first", "second", "difference", "low", "high", "p"])

    def _blocks(self) -> list[text.Block]:
        models = [[name, v.estimate, v.low, v.high] for name, v in self.values.items()]
        tests = [[f"{a} - {b}", r.estimate, r.low, r.high, r.pvalue] for (a, b), r in self.pairs.items()]
        blocks: list[text.Block] = [
            text.Table(models, ["", self.metric, "low", "high"]),
            *self._in_force(),
            "",
            self._title,
            text.Table(tests, ["", "difference", "low", "high", "p"]),
            *[result.verdict for result in self.pairs.values()],
        ]
        if self.groups:
            blocks += ["", self._by_group()]
        return [*blocks, *[text.printable(f"note: {note}") for note in self.notes]]


@dataclass(frozen=True, eq=False, repr=False)
class Comparisons(Shown, Mapping[str, Comparison]):
    """A `Comparison` for each of several metrics, by name. Each is adjusted for its own pairs only."""

    _by_metric: Mapping[str, Comparison]

    def __getitem__(self, metric: str) -> Comparison:
        return self._by_metric[metric]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_metric)

    def __len__(self) -> int:
        return len(self._by_metric)

    def to_dict(self) -> dict[str, Any]:
        """Plain values for strict JSON."""
        return {str(metric): own.to_dict() for metric, own in self.items()}

    def to_frame(self) -> "DataFrame":
        """The frames of all the metrics, one below the other."""
        return _frame([record for own in self.values() for record in own._records()])

    def _blocks(self) -> list[text.Block]:
        return [block for own in self.values() for block in ("", *own._blocks())][1:]


def _frame(records: list[dict[str, Any]]) -> "DataFrame":
    names = dict.fromkeys(name for record in records for name in record)
    return frame({name: [record.get(name) for record in records] for name in names})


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
    return holm({pair: test(questions[pair].among(len(tests))) for pair, test in tests.items()}, questions)


def _options_by_model(models: Mapping[Any, Array], options: Mapping[str, Any]) -> dict[Any, Any]:
    own = {name: dict(options) for name in models}
    for option in _BY_MODEL:
        if not isinstance(given := options.get(option), Mapping):
            continue
        if option == "threshold" and options.get("multilabel") and given.keys().isdisjoint(models):
            continue  # it has one for each label
        if unknown := [name for name in given if name not in models]:
            raise ValueError(f"{option} names {brief(unknown)}, but the models are {brief(list(models))}")
        for name in models:
            own[name][option] = given.get(name)
    kinds = {each.get("reference_kind") or each.get("kind") for each in own.values()}
    if options.get("reference") is not None and len(kinds) > 1:
        raise ValueError("the models' kinds differ, so reference_kind= must say which kind the reference is")
    return own


def _scanned(y: Any, models: Mapping[Any, Any], by: Any, request: Request, options: Mapping[str, Any]) -> _ByModel:
    streams = [isinstance(model, Evaluator) for model in models.values()]
    if all(streams):
        given = {"y": y, "by": by, "positive": request.positive, **options}
        if extra := [name for name, value in given.items() if value is not None]:
            raise ValueError(f"evaluators have their own rows and options, so {extra[0]} must be left out, or None")
    elif any(streams):
        raise ValueError("models has both evaluators and scores; give each model's scores to an evaluator of its own")
    found, own = {}, _options_by_model(models, options)
    for name, model in zip(models, aligned({f"models[{name!r}]": a for name, a in models.items()}), strict=True):
        try:
            found[name] = of_evaluator(model, request) if all(streams) else of_scores(y, model, by, request, own[name])
        except ValueError as error:
            raise ValueError(f"for {name!r}: {error}") from None
    return found


def _require_paired(models: _ByModel, where: str = "") -> None:
    (name, first), *others = models.items()
    for other_name, other in others:
        who = f"{name!r} and {other_name!r}{where}"
        if first.seen and other.seen:
            require_same_rows(who, first.seen, other.seen, (first.report, other.report))
        if first.groups.keys() != other.groups.keys():
            raise ValueError(f"{who} have the groups {brief(list(first.groups))} and {brief(list(other.groups))}")
    for group in first.groups:
        _require_paired({name: own.groups[group] for name, own in models.items()}, f", in the group {group!r},")


def _test(a: Any, b: Any, question: Question) -> TestResult:
    if type(a) is not type(b):
        raise ValueError("only some of the evaluators were given weights=; give the same to all")
    if isinstance(a, Correct):
        return paired_mcnemar(a, b, "exact", question)
    if isinstance(a, Mean):
        return paired_means(a, b, question)
    return paired_delong(a, b, question) if isinstance(a, Ranks) else paired_bootstrap(a, b, question)


def _comparison(models: _ByModel, metric: str, level: float) -> Comparison:
    values, settings, remarks, evidence = {}, {}, {}, {}
    for name, (report, found, *_) in models.items():
        if isinstance(found[metric], ValueError):
            raise ValueError(f"for {name!r}: {found[metric]}")
        settings[name], remarks[name], evidence[name] = report._settings, report._remarks[metric], found[metric]
        values[name] = report.intervals.get(metric, Interval(report[metric], math.nan, math.nan, level, "none"))
    if len(set(remarks.values())) > 1:
        meanings = ", ".join(f"for {name!r} the {metric} {remark}" for name, remark in remarks.items())
        raise ValueError(f"the models' classes differ, so this would compare {meanings}; list all classes in classes=")
    tests = {(a, b): partial(_test, evidence[a], evidence[b]) for a, b in itertools.combinations(models, 2)}
    pairs, groups, notes = corrected(tests, metric, level), {}, []
    for group in models[name].groups:
        try:
            groups[group] = _comparison({name: own.groups[group] for name, own in models.items()}, metric, level)
        except ValueError as error:
            notes.append(f"the group {group!r} is left out: {error}")
    method = next(iter(pairs.values())).method
    result = Comparison(metric, method, values, pairs, _settings=settings, _remark=remarks[name], _rows=report.rows)
    return replace(result, groups=groups, notes=tuple(notes), _several_groupings=len(report._groups.titles) > 1)


@overload
def compare(
    y: Array | None,
    models: Mapping[Any, Array | Evaluator] | None = None,
    metric: str = "accuracy",
    by: Array | None = None,
    *,
    confidence_level: float = 0.95,
    n_resamples: int = 1000,
    rng: Any = None,
    bins: int = 15,
    positive: Any = None,
    **options: Unpack[CompareOptions],
) -> Comparison: ...
@overload
def compare(
    y: Array | None,
    models: Mapping[Any, Array | Evaluator] | None = None,
    metric: Iterable[str] = ...,
    by: Array | None = None,
    *,
    confidence_level: float = 0.95,
    n_resamples: int = 1000,
    rng: Any = None,
    bins: int = 15,
    positive: Any = None,
    **options: Unpack[CompareOptions],
) -> Comparisons: ...
@shared_options
def compare(
    y: Array | None,
    models: Mapping[Any, Array | Evaluator] | None = None,
    metric: str | Iterable[str] = "accuracy",
    by: Array | None = None,
    *,
    confidence_level: float = 0.95,
    n_resamples: int = 1000,
    rng: Any = None,
    bins: int = 15,
    positive: Any = None,
    **options: Unpack[CompareOptions],
) -> Comparison | Comparisons:
    """Compare several models on the same rows.

    The test is McNemar's for plain accuracy, DeLong's for binary AUC, and otherwise, and always
    with `clusters`, the paired bootstrap.

    Parameters
    ----------
    {y}
    models : mapping from name to array or Evaluator
        The scores of two models or more. `kind`, `threshold` and `temperature` may be mappings with the same names.
        Or their evaluators, made with ``confidence_level=``, which need no `y`, `by` or shared option:
        ``compare(evaluators, metric="log_loss")``. Those that did not see the same rows are refused.
    metric : str or list of str, default "accuracy"
        Any metric of `evaluate` that is one number, and neither binned nor a percentile.
    {by, confidence_level, n_resamples, rng, bins, positive}
    {options}

    Returns
    -------
    Comparison or Comparisons
        Each model's value and interval, and the tests of all pairs, adjusted for their number.
        For a list of metrics, a mapping from each to its `Comparison`.

    Examples
    --------
    >>> y = [0, 1] * 10
    >>> result = compare(y, {"right": y, "constant": [0] * 20}, kind="labels")
    >>> result.pairs["right", "constant"].estimate, result.pairs["right", "constant"].significant
    (0.5, True)
    """
    if models is None and isinstance(y, Mapping):
        y, models = None, y
    if not isinstance(models, Mapping) or len(models) < 2:
        raise ValueError(
            'models must map at least two names to their scores, as in compare(y, {"a": scores_a, "b": scores_b}), '
            'or to their evaluators, as in compare({"a": a, "b": b}, metric="log_loss")'
        )
    require_distinct_text(models)
    level = fraction("confidence_level", confidence_level)
    request = Request.of(metric, bins, positive, level, n_resamples, rng)
    if request.metrics is None:
        raise ValueError("metric must name one metric or several, not None")
    for name in request.metrics:
        require_resamplable(name)
    _require_paired(scanned := _scanned(y, models, by, request, options))
    found = Comparisons({name: _comparison(scanned, name, level) for name in request.metrics})
    return found[metric] if isinstance(metric, str) else found
