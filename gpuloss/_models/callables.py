"""Callable losses among a report's metrics. They see all rows at once, so no pass can sum them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from .._evaluation.losses import LossFunction
from .._evaluation.report import Report
from .._scan import Loss

MetricOrLoss = str | LossFunction


def name_of(metric: MetricOrLoss) -> str:
    """A callable goes by its own name, as a `Loss` without steps, which says that lower is better."""
    if not callable(metric):
        return metric
    return Loss.from_steps(getattr(metric, "__name__", type(metric).__name__), (), higher_is_better=False)


def listed(metrics: MetricOrLoss | Iterable[MetricOrLoss] | None) -> list[MetricOrLoss] | None:
    """The metrics as a list, in which no callable shares its name."""
    if metrics is None:
        return None
    found: list[Any] = [metrics] if isinstance(metrics, str) or callable(metrics) else list(metrics)
    names = [str(name_of(metric)) for metric in found]
    for metric, name in zip(found, names, strict=True):
        if callable(metric) and names.count(name) > 1:
            raise ValueError(f"two metrics are named {name!r}; define each callable with def, under a name of its own")
    return found


def for_the_pass(metrics: Sequence[MetricOrLoss] | None) -> list[str] | None:
    """Those that `evaluate` takes. Beside callables alone, accuracy makes it count the rows."""
    if metrics is None:
        return None
    names = [metric for metric in metrics if not callable(metric)]
    return ["accuracy"] if metrics and not names else names


def with_values(report: Report, metrics: Sequence[MetricOrLoss] | None, of_callables: Mapping[str, float]) -> Report:
    """A report on `for_the_pass`, with the values of the callables in their places."""
    if not metrics or not of_callables:
        return report
    known = {**report, **of_callables}
    values = {name: known[name] for name in map(name_of, metrics) if name in known}
    extras = replace(report._extras, values={**report._extras.values, **of_callables})
    return replace(report, _values=values, _extras=extras)
