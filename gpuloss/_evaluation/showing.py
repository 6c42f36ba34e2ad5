"""A report as lines and tables: for a terminal, a notebook, and its page."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from .._backend import Array
from .._drawing import text
from .._drawing.text import Block, Bounded, Table
from .._inputs import brief
from .._metrics import higher_is_better
from .._statistics import Interval

if TYPE_CHECKING:
    from .report import Report

MOST_ROWS = 20
IDEALS = {"calibration_slope": 1, "calibration_intercept": 0}
"""Of the metrics for which neither higher nor lower is better."""


def _cell(value: float, interval: Interval | None, index: Any = ()) -> float | Bounded:
    if interval is None:
        return value
    return Bounded(value, np.asarray(interval.low)[index], np.asarray(interval.high)[index])


def _values(report: "Report") -> dict[str, tuple[float, Interval | None]]:
    return {name: (value, report.intervals.get(name)) for name, value in report.items()}


def _with_specificity(report: "Report") -> dict[str, tuple[float, Interval | None]]:
    """A page on two classes has it unasked. It is the recall of the negative class, and shares that interval."""
    values, problem = _values(report), report._tallied.problem
    if "specificity" in values or not (problem.binary and problem.has_positive and report._decides):
        return values
    negative, interval = 1 - problem.positive, report._extras.per_class_intervals.get("recall")
    value = float(report._tallied.compute(lambda w: w.right / w.support)[0, 0, negative])
    if interval:
        low, high = interval.low[negative], interval.high[negative]
        interval = Interval(value, low, high, interval.confidence_level, interval.method)
    entries = list(values.items())
    entries.insert(
        list(values).index("recall") + 1 if "recall" in values else len(values), ("specificity", (value, interval))
    )
    return dict(entries)


def _group_table(title: Any, groups: Mapping[Any, "Report"], on_page: bool) -> Table:
    rows = []
    for name, group in groups.items():
        values = _with_specificity(group) if on_page else _values(group)
        rows.append([name, group.rows, *[_cell(*pair) for pair in values.values()]])
    return Table(rows, ["group" if title is None else title, "rows", *values])


def _worst_rows(report: "Report") -> Table:
    """By key where there is one."""
    worst = report.worst
    columns = {"row": [f"{own.row}" for own in worst]}
    if any(own.key is not None and own.key != own.row for own in worst):
        columns = {"key": [str(own.key) for own in worst], **columns}
    if report._tallied.problem.multilabel:
        columns["column"] = [str(own.column) for own in worst]
    columns |= {"label": [str(own.label) for own in worst], "prediction": [str(own.prediction) for own in worst]}
    rows = zip(*columns.values(), [own.loss for own in worst], strict=True)
    return Table(list(rows), [*columns, report.worst_by])


def _beside(report: "Report", name: str) -> str:
    if found := report.intervals.get(name):
        return f"[{text.number(found.low)}, {text.number(found.high)}]"
    return f"+/- {report.error_bounds[name]:.1e}" if name in report.error_bounds else ""


def blocks(report: "Report") -> list[Block]:
    found: list[Block] = [*report._summary]
    remarks, groups = report._remarks, report._groups
    if remarks:
        rows = [[name, value, _beside(report, name), remarks[name]] for name, value in report.items()]
        found.append(Table(rows, remarks=True))
    for title, codes in groups.by_grouping():
        first = {name: groups.of_code(code) for name, code in islice(codes.items(), MOST_ROWS)}
        found += ["", _group_table(title, first, on_page=False)]
        if len(codes) > MOST_ROWS:
            found.append(f"... and {len(codes) - MOST_ROWS:,} more groups")
    if report.worst:
        found += ["", f"the rows of highest {report.worst_by}", _worst_rows(report)]
    return [*found, *[f"note: {note}" for note in report.notes]]


def _metrics(report: "Report") -> Table:
    values = _with_specificity(report)
    remarks = {"specificity": f"of class {report.positive!r:.60}"} | report._remarks
    columns: dict[str, Iterable[Any]] = {"metric": values, "value": [value for value, _ in values.values()]}
    if report.intervals:
        intervals = [interval for _, interval in values.values()]
        level = next(iter(report.intervals.values())).confidence_level
        columns[f"{100 * level:g}% interval"] = [
            f"{text.number(own.low)} to {text.number(own.high)}" if own else "" for own in intervals
        ]
        columns["method"] = [own.method if own else "" for own in intervals]
    if any(remarks[name] for name in values):
        columns[""] = [remarks[name] for name in values]
    return Table(list(zip(*columns.values(), strict=True)), list(columns))


def _worst_first(values: Array, metric: str, most: int = MOST_ROWS) -> list[int]:
    """The places of the worst values."""
    if metric in IDEALS:
        values = np.abs(values - IDEALS[metric])
    order: list[int] = np.argsort(values if higher_is_better(metric) else -values, kind="stable")[:most].tolist()
    return order


def class_table(report: "Report", metrics: Sequence[str], most: int = MOST_ROWS) -> tuple[str, Table]:
    """A heading, and the support and these metrics of the classes that do worst."""
    intervals, occurring = report._extras.per_class_intervals, report._tallied.occurring
    columns = {name: report._per_class[name] for name in ("support", *metrics)}
    metric = "f1" if "f1" in metrics else metrics[0]
    rows = [
        [report.classes[i], *[_cell(values[i], intervals.get(name), i) for name, values in columns.items()]]
        for i in occurring[_worst_first(columns[metric][occurring], metric, most)].tolist()
    ]
    heading = "Classes," if len(rows) == len(occurring) else f"{len(rows)} of {len(occurring):,} classes,"
    return f"{heading} worst first by {metric}", Table(rows, ["class", *columns])


def _groups(report: "Report", title: Any, codes: dict[Any, int]) -> tuple[str, Table]:
    """All groups in their own order, which may have a meaning; or of many, the worst."""
    groups, names, metric = report._groups, list(codes), next(iter(report))
    worst = [names[i] for i in _worst_first(groups.columns.values[metric][list(codes.values())], metric)]
    of = "" if title is None else f" of {title}"
    heading = f"Groups{of}; the worst by {metric} is {worst[0]}"
    if len(names) > MOST_ROWS:
        heading, names = f"{MOST_ROWS} of {len(names):,} groups{of}, worst first by {metric}", worst
    return heading, _group_table(title, {name: groups.of_code(codes[name]) for name in names}, on_page=True)


def _further_settings(report: "Report") -> list[str]:
    """What a printed report leaves out, because whoever prints it has the call before them."""
    tallied, problem = report._tallied, report._tallied.problem
    parts = [f"scores read as {problem.kind}" if problem.kind else "scores of no stated kind"]
    if not tallied.has_weights:
        parts.append("unweighted rows")
    if problem.prior is None and problem.labelled:
        parts.append("empirical prior")
    if problem.ignore:
        parts.append(f"ignored labels {brief(problem.ignore)}")
    if bins := tallied.weighted.bins:
        parts.append(f"{bins[0].shape[-1]} calibration bins")
    if report._resampling:
        parts.append(report._resampling)
    return parts


def page(report: "Report", title: str) -> str:
    from .._drawing import html

    bounds = [f"{name} is within {bound:.1e} of the exact value" for name, bound in report.error_bounds.items()]
    parts = [
        html.paragraphs([*report._summary, "; ".join(_further_settings(report))]),
        html.section("Metrics", _metrics(report)),
        html.notes([*report.notes, *bounds]),
        html.pictures({view: getattr(report, view).plot for view in report._views}),
    ]
    if by_class := [name for name in report._per_class if name != "support"]:
        parts.append(html.section(*class_table(report, by_class)))
    if len(report):
        parts += [html.section(*_groups(report, *grouping)) for grouping in report._groups.by_grouping()]
    if report.worst:
        parts.append(html.section(f"The rows of highest {report.worst_by}", _worst_rows(report)))
    return html.page(title, *parts)
