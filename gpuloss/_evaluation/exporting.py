"""A report's numbers in the shapes that trackers and data frames take."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from .._backend import Array

if TYPE_CHECKING:
    from .report import Report

NO_ENDS = (np.nan, np.nan)


def _class_entries(report: "Report") -> Iterator[tuple[Any, str, float, tuple[float, ...]]]:
    """For each class that occurs and each metric: the class, the metric, its value, and the ends of any interval."""
    report._require_classes("per_class")
    occurring, classes = report._tallied.occurring.tolist(), report.classes
    for metric, values in report._per_class.items():
        interval = report._extras.per_class_intervals.get(metric)
        for i in occurring:
            ends = (float(interval.low[i]), float(interval.high[i])) if interval else ()
            yield classes[i], metric, float(values[i]), ends


def _ends(report: "Report", metric: str) -> tuple[float, ...]:
    interval = report._extras.intervals.get(metric)
    return (interval.low, interval.high) if interval else ()


def flat(report: "Report", prefix: str, per_class: bool) -> dict[str, float]:
    found: dict[str, float] = {}

    def put(key: str, value: float, ends: tuple[float, ...] = ()) -> None:
        for suffix, number in zip(("", "/low", "/high"), (value, *ends), strict=False):
            if key + suffix in found:
                raise ValueError(
                    f"two values would have the key {key + suffix!r}; give the groups or classes other names"
                )
            found[key + suffix] = float(number)

    if prefix[-1:].isalnum():
        prefix += "/"
    parts, groups = [(prefix, report)], report._groups
    for title, codes in groups.by_grouping():
        start = prefix if title is None else f"{prefix}{title}/"
        parts += [(f"{start}{name}/", groups.of_code(code)) for name, code in codes.items()]
    for start, own in parts:
        for metric, value in own.items():
            put(start + metric, value, _ends(own, metric))
        if per_class:
            for name, metric, value, ends in _class_entries(own):
                put(f"{start}{metric}/class/{name}", value, ends)
    for place, row in enumerate(report.worst, 1):
        put(f"{prefix}worst/{place}/row", row.row)
        put(f"{prefix}worst/{place}/{report.worst_by}", row.loss)
    return found


def tidy_columns(report: "Report", per_class: bool) -> dict[str, Array]:
    """One entry for each value. The values of groups come from arrays, because a report for each is slow to make."""
    groups, metrics = report._groups, [str(name) for name in report]
    titles, names = [None], [None]
    codes: list[int] = []
    for title, own in groups.by_grouping():
        titles += [title] * len(own)
        names += own
        codes += own.values()

    # A part is the whole report, or one group.
    rows, values = np.full(len(names), report.rows), np.empty((len(names), len(metrics)))
    values[0] = list(report.values())
    if groups:
        order = np.array(codes)
        rows[1:] = groups.columns.rows[order]
        for i, metric in enumerate(report):
            values[1:, i] = groups.columns.values[metric][order]
    parts = np.repeat(np.arange(len(names)), len(metrics))
    columns = {"metric": np.tile(np.array(metrics, object), len(names)), "value": values.reshape(-1)}

    reports = [report, *map(groups.of_code, codes)] if per_class or report.intervals else []
    ends = [_ends(own, metric) or NO_ENDS for own in reports for metric in report]
    if per_class:
        entries = [(part, *entry) for part, own in enumerate(reports) for entry in _class_entries(own)]
        own_parts, classes, own_metrics, own_values, own_ends = zip(*entries, strict=True)
        columns = {
            "class": np.fromiter([None] * len(parts) + list(classes), object),
            "metric": np.append(columns["metric"], np.array(own_metrics, object)),
            "value": np.append(columns["value"], own_values),
        }
        parts = np.append(parts, own_parts)
        ends += [pair or NO_ENDS for pair in own_ends]
    if report.intervals:
        columns["low"], columns["high"] = np.array(ends).T

    keys = {}
    if groups.titles:
        keys["by"] = np.fromiter(titles, object)[parts]
    if groups:
        keys["group"] = np.fromiter(names, object)[parts]
    return keys | columns | {"rows": rows[parts]}
