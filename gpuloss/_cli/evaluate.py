"""The command that reports on one model."""

import itertools
import math
import re
import unicodedata
from argparse import Namespace
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import gpuloss as gl

from .._backend import progress
from .._evaluation.plan import VIEWS
from .._inputs import is_index
from . import files, output, roles
from .advice import in_flags
from .dataset import Dataset
from .missing import Missing
from .request import library_arrays, library_options, request_for
from .rows import Rows


def _holds_labels(second: Path, first: Path, arguments: Namespace) -> bool:
    """The second of two files may also be a further shard: if the first has labels, or if both are alike without."""
    if files.find(arguments.scores or (), arguments.label):
        return True
    if arguments.scores:
        ours, theirs = (files.open_file(path, arguments).names for path in (first, second))
        if not files.find(theirs, arguments.scores[0]) and any(files.find(theirs, n) for n in filter(is_index, ours)):
            return True  # it is then joined on that key, which no further shard could be
    if roles.labels_are_optional(arguments):
        one, other = (files.open_file(path, arguments) for path in (first, second))
        if set(one.names) == set(other.names) and any(other.is_list(n) or other.has_fractions(n) for n in other.names):
            return False
    return second.suffix.lower() == ".npy" or not files.find(files.open_file(first, arguments).names, arguments.label)


def _paths(arguments: Namespace) -> tuple[list[Path], list[Path]]:
    """The files of scores, and of labels."""
    each = [files.expand(pattern) for pattern in arguments.files]
    if arguments.labels is None and len(each) == 2 and _holds_labels(each[1][0], each[0][0], arguments):
        return each[0], each[1]
    return [path for paths in each for path in paths], files.expand(arguments.labels)


def _shards(data: Dataset, missing: Missing) -> Iterator[tuple[Path, Rows]]:
    """Those that have a row left. Shards that fit in memory count as one."""
    if data.fits:
        parts: Iterable[tuple[Path, Rows]] = [(data.paths[0], data.whole())]
    else:
        parts = zip(progress.shown(data.paths, len(data.paths), "shards"), data.shards(), strict=True)
    for path, rows in parts:
        (rows,) = missing.dropped([rows])
        if len(rows.scores) or not missing.count:
            yield path, rows


def _streamed(shards: Iterable[tuple[Path, Rows]], evaluator: gl.Evaluator, arguments: Namespace) -> gl.Report:
    for path, rows in shards:
        try:
            evaluator.update(**library_arrays(arguments, rows))
        except ValueError as error:
            raise ValueError(f"in {path}, {error}") from None
    return evaluator.result()


def _with_keys(report: gl.Report, data: Dataset, missing: Missing, like: Rows, multilabel: bool) -> gl.Report:
    """The worst rows as the files know them. Where a row of a file has several labels, all have its key."""
    shape = like.scores.shape if like.y is None else like.y.shape
    labels_in_row = math.prod(shape[1:]) // (len(report.classes) if multilabel else 1)
    numbers = missing.before_dropping(np.array([found.row for found in report.worst]))
    keys = data.keys_of(numbers // labels_in_row)
    named = zip(report.worst, numbers.tolist(), keys, strict=True)
    return replace(report, worst=tuple(found._replace(row=row, key=key) for found, row, key in named))


def _look_alikes(names: Iterable[Any]) -> Iterator[str]:
    """Notes on groups that may be one, spelt in two ways."""
    first: dict[str, Any] = {}
    for name in names:
        key = re.sub(r"\W", "", unicodedata.normalize("NFKC", name).casefold()) if isinstance(name, str) else ""
        if key and first.setdefault(key, name) != name:
            yield f"the groups {first[key]!r} and {name!r} differ only in spelling, and are kept apart"


def _doubts(report: gl.Report, data: Dataset) -> Iterator[str]:
    """Notes on what is allowed, but may be a mistake."""
    for groups in report.groupings.values() or [report.groups]:
        yield from itertools.islice(_look_alikes(groups), 5)
    for what, join in (("labels", data.join), ("reference", data.reference and data.reference.join)):
        if join and not join.names and join.target.path.suffix.lower() in files.TABLE_SUFFIXES:
            yield f"scores and {what} are paired by position, and not by a key"


def run(arguments: Namespace) -> output.Outcome:
    paths, label_paths = _paths(arguments)
    output.check_html(arguments.html, [*paths, *label_paths])
    data = Dataset(paths, label_paths, arguments)
    if not data.fits and arguments.kind == "labels" and not (arguments.classes or arguments.multilabel):
        raise ValueError("these shards are read one at a time, and one may not show every class; list all in --classes")
    missing = Missing(arguments)
    shards = _shards(data, missing)
    path, first = next(shards, (paths[0], None))
    if first is None:
        raise ValueError(f"no row of {path} has all its scores")
    options = library_options(arguments, first)
    request, notes = request_for(arguments, first)
    try:
        if data.fits:
            report = gl.evaluate(**library_arrays(arguments, first), **options, **request)
        else:
            evaluator = gl.Evaluator(memory_limit=arguments.memory_limit, **options, **request)
            report = _streamed(itertools.chain([(path, first)], shards), evaluator, arguments)
    except ValueError as error:
        message = str(error)
        if " at row " in message and missing.count:
            message = f"among the rows that have their scores, {message}"
        if " at row " in message and data.fits and data.join and data.join.names:
            message = f"with the rows in the order of the labels, {message}"
        raise ValueError(message) from None
    notes += [*missing.notes, *_doubts(report, data)]
    report = replace(report, notes=tuple(map(in_flags, [*report.notes, *notes])))
    if report.worst:
        report = _with_keys(report, data, missing, first, arguments.multilabel)

    if unknown := [r.metric for r in arguments.require if r.metric not in report]:
        raise ValueError(f"--require needs a metric, and {unknown[0]} is no number")
    checks = [{"test": str(r), "value": report[r.metric], "met": r.holds(report[r.metric])} for r in arguments.require]
    failures = [f"{check['test']} is not met: the value is {check['value']!r}" for check in checks if not check["met"]]
    if arguments.html:
        names = [path.name for path in paths]
        report.to_html(arguments.html, ", ".join(names if len(names) <= 3 else [*names[:3], "..."]))
    views = [name for name in dict.fromkeys(arguments.metrics or ()) if name in VIEWS]
    if arguments.json:
        arrays = {view: output.view_arrays(report, view) for view in views}
        return output.as_json(report.to_dict() | missing.facts | {"requirements": checks} | arrays), failures
    parts = [str(report).rstrip(), output.class_text(report), *[output.view_text(report, view) for view in views]]
    return "\n\n".join(filter(None, parts)), failures
