"""A table of results, wide or long, as one value for each data set and method."""

import re
import shlex
import statistics
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from .._backend import Array
from .._inputs import brief, is_index
from ..stats._pairing import DATA_SET, RUN, SUMMARY, first_that_is_no_method
from .files import require
from .layout import tidy
from .tables import Table

_METHOD = re.compile(r"(?i)(method|model|algo(rithm)?|classifier|learner|estimator|system)s?([ _.]?(name|id))?")


class Results(NamedTuple):
    methods: list[str]
    values: Array
    """A row for each data set."""
    runs: list[int]
    """How many rows each value is the mean of."""


def _names_in(table: Table, columns: Sequence[str]) -> list[str]:
    """What some columns call each row."""
    return [" / ".join(map(tidy, cells)) for cells in zip(*map(table.texts, columns), strict=True)]


def _distinct(table: Table, columns: Sequence[str]) -> int:
    return len(set(_names_in(table, columns)))


def _has_repeats(table: Table, columns: Sequence[str]) -> bool:
    return _distinct(table, columns) < len(table)


def _called(table: Table, pattern: re.Pattern[str]) -> list[str]:
    return [name for name in table.names if pattern.fullmatch(name) and not table.has_fractions(name)]


def _named(table: Table, names: Sequence[str] | None, option: str) -> list[str]:
    return [require(table, name, option) for name in names or ()]


def _measured(table: Table) -> list[str]:
    """The columns of numbers that are not there to identify a row."""
    identifying = [name for pattern in (_METHOD, DATA_SET, RUN) for name in _called(table, pattern)]
    numeric = [name for name in table.names if table.is_numeric(name) or table.is_blank(name)]
    return [name for name in numeric if name not in identifying and not is_index(name)]


def _words(table: Table) -> list[str]:
    return [name for name in table.names if not table.is_numeric(name) and not table.is_blank(name)]


def _finite(table: Table, names: list[str], skipped: Array = False) -> Array:
    values = table.numbers(names, skipped)
    for name, column in zip(names, values.T, strict=True):
        if (bad := ~(np.isfinite(column) | skipped)).any():
            raise ValueError(
                f"{table.path} has {column[bad][0]} in the column {name!r} at row {bad.argmax()}; "
                "every result must be a finite number"
            )
    return values


def _mean(values: list[float]) -> float:
    """In decimal, so that the order of the runs does not matter, and means that are equal on paper tie."""
    return float(statistics.mean(Decimal(str(value)) for value in values))


def _refuse_summaries(table: Table, names: Sequence[str]) -> None:
    if summary := next(filter(SUMMARY.fullmatch, names), None):
        raise ValueError(f"{table.path} has a row or column {summary!r}, which is no data set and no method; remove it")


def _averaged(table: Table, methods: list[str], results: Iterable[tuple[str, str, float]]) -> Results:
    """Each of the `results` is a data set, a method and a value."""
    cells = defaultdict(list)
    for data_set, method, value in results:
        if method in methods:
            cells[data_set, method].append(value)
    data_sets = list(dict.fromkeys(data_set for data_set, _ in cells))
    for data_set in data_sets:
        if missing := [method for method in methods if (data_set, method) not in cells]:
            raise ValueError(
                f"{table.path} has no result of {missing[0]!r} on {data_set!r}; "
                "add it, or list the other methods with --methods"
            )
    values = [[_mean(cells[data_set, method]) for method in methods] for data_set in data_sets]
    return Results(methods, np.array(values), list(map(len, cells.values())))


def _refuse_other_factors(table: Table, identifying: list[str], arguments: Namespace) -> None:
    """Rows are averaged only as repeated runs, and never across splits, settings or measures."""
    runs = _named(table, arguments.runs, "runs") or [n for n in _called(table, RUN) if n not in identifying]
    for name in _words(table):
        varies = _distinct(table, [*identifying, name]) > _distinct(table, identifying)
        if varies and name not in runs and _has_repeats(table, [name]):
            raise ValueError(
                f"{table.path} has several values of {name!r} for one data set and method. Keep the rows of one; "
                f"or add it to --dataset or --method; or, if they are runs to average, pass --runs "
                f"{shlex.quote(','.join([*runs, name]))}"
            )
    if runs and _has_repeats(table, [*identifying, *runs]):
        raise ValueError(
            f"{table.path} has several rows with the same {brief([*identifying, *runs])}; remove the repeats, "
            "or add the column that tells them apart to --dataset, --method or --runs"
        )


def _role(
    table: Table, given: Sequence[str] | None, option: str, pattern: re.Pattern[str], taken: list[str]
) -> list[str]:
    """The columns that an option names, or else the one whose name says so."""
    if given:
        return _named(table, given, option)
    if len(found := [name for name in _called(table, pattern) if name not in taken]) != 1:
        raise ValueError(
            f"{table.path} has the columns {brief(table.names)}; name that of the {option} with --{option}"
        )
    return found


def _long(table: Table, arguments: Namespace) -> Results:
    measure = require(table, arguments.measure, "measure")
    given_data_sets = _named(table, arguments.dataset, "dataset")
    method_columns = _role(table, arguments.method, "method", _METHOD, given_data_sets)
    data_set_columns = _role(table, given_data_sets, "dataset", DATA_SET, method_columns)
    if len({measure, *method_columns, *data_set_columns}) <= len(method_columns + data_set_columns):
        raise ValueError("--measure, --method and --dataset must name different columns")
    _refuse_other_factors(table, [*data_set_columns, *method_columns], arguments)
    each_method, each_data_set = _names_in(table, method_columns), _names_in(table, data_set_columns)
    methods = arguments.methods or list(dict.fromkeys(each_method))
    if unknown := [method for method in methods if method not in each_method]:
        raise ValueError(f"{table.path} has no {unknown[0]!r} for --methods; it has {brief(sorted(set(each_method)))}")
    _refuse_summaries(table, each_data_set)
    values = _finite(table, [measure], ~np.isin(each_method, methods))[:, 0]
    return _averaged(table, methods, zip(each_data_set, each_method, values, strict=True))


def _has_a_row_for_each_data_set(table: Table) -> bool:
    if _called(table, _METHOD):
        return False
    if data_sets := _called(table, DATA_SET):
        return not _has_repeats(table, data_sets)
    words = _words(table)
    if words and _has_repeats(table, words):
        return False
    # Columns whose values recur may describe the data sets, but where two of them cross, one names the methods.
    recurring = [name for name in words if _has_repeats(table, [name])]
    return _distinct(table, recurring) == max((_distinct(table, [name]) for name in recurring), default=0)


def _not_wide(table: Table, measured: list[str], arguments: Namespace) -> ValueError:
    options = "--measure"
    if not (arguments.method or _called(table, _METHOD)):
        options += ", --method"
    if not _called(table, DATA_SET):
        options += ", --dataset"
    return ValueError(
        f"{table.path} does not seem to have one row for each data set. If its rows name their method, "
        f"pass {options}: the measure to rank on is one of {brief(measured)}. If those columns are the methods, "
        "name the columns of the data set with --dataset"
    )


def _wide(table: Table, arguments: Namespace) -> Results:
    data_set_columns = _named(table, arguments.dataset, "dataset")
    identifying = data_set_columns + _named(table, arguments.runs, "runs")
    methods = _named(table, arguments.methods, "methods") or [n for n in _measured(table) if n not in identifying]
    if not data_set_columns and not _has_a_row_for_each_data_set(table):
        raise _not_wide(table, methods, arguments)
    if arguments.method or set(_called(table, _METHOD)) - set(data_set_columns):
        raise ValueError(f"the rows of {table.path} name their method; choose --measure among {brief(methods)}")
    _refuse_summaries(table, [tidy(cell) for name in _words(table) for cell in table.texts(name)])
    if len(methods) < 2:
        raise ValueError(f"{table.path} needs at least two columns of numbers, one for each method")
    if not arguments.methods:
        _refuse_summaries(table, methods)
        if all(re.fullmatch(r"-?\d*[.,]\d+%?", name) for name in methods):
            raise ValueError(f"{table.path} seems to have no header; its first line must name the methods")
        if name := first_that_is_no_method(_finite(table, methods), methods):
            raise ValueError(f"{name!r} in {table.path} does not seem to be a method; list the methods with --methods")
        describing = identifying or _called(table, DATA_SET) or _words(table)[:1]
        for name in _words(table):  # such as 0.91* or 0.91 ± 0.02, for which the method would be left out
            if name not in describing and all(re.match(r"\W*\d*[.,]\d", cell) for cell in table.texts(name)):
                table.numbers([name])
    values = _finite(table, methods)
    if not data_set_columns:
        return Results(methods, values, [1])
    _refuse_other_factors(table, data_set_columns, arguments)
    each_data_set = _names_in(table, data_set_columns)
    return _averaged(table, methods, [(each_data_set[i], methods[j], v) for (i, j), v in np.ndenumerate(values)])


def read(table: Table, arguments: Namespace) -> Results:
    return _long(table, arguments) if arguments.measure else _wide(table, arguments)
