"""The command that tests several models on one set of labels."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import gpuloss as gl

from .._backend import Array
from .._drawing import html
from .._inputs import brief
from .._inputs.classes import require_tables_by_name
from . import files, output, roles
from .dataset import Dataset, Rows
from .keys import Join
from .missing import Missing
from .settings import library_options, positive_class


def _datasets(arguments: Namespace) -> dict[str, Dataset]:
    each = [files.expand(pattern) for pattern in arguments.files]
    label_paths = files.expand(arguments.labels) if arguments.labels else []
    output.check_html(arguments.html, [*label_paths, *[path for paths in each for path in paths]])
    stems = [Path(pattern).stem for pattern in arguments.files]
    names = stems if len(set(stems)) == len(stems) else arguments.files
    if len(each) == 1:
        names = arguments.scores or []
    if len(set(names)) < max(2, len(names)):
        raise ValueError("compare needs at least two different models: a file for each, or one table and --scores A,B")
    if len(each) == 1:
        return {name: Dataset(each[0], label_paths, arguments, [name]) for name in names}
    return {name: Dataset(paths, label_paths, arguments) for name, paths in zip(names, each, strict=True)}


def _in_rows_of(first: Dataset, data: Dataset, rows: Rows, arguments: Namespace) -> Rows:
    """A model's rows in the order of the first model's."""
    if first.spare is None or data.spare is None or data.paths == first.paths:
        return rows  # they have the order of the labels
    join = Join(first.spare, arguments.key, roles.groupings(arguments))
    places = join.places(data.spare)
    join.finish(data.spare.path)
    if isinstance(places, slice) or (np.diff(places) == 1).all():
        return rows
    if arguments.labels:
        raise ValueError(
            f"{first.spare.path} and {data.spare.path} list {join.names[0]!r} in different orders, and the labels "
            "have no such column to say which is theirs; add it to them"
        )
    return data.taken(rows, np.argsort(places))


def _shared_classes(models: dict[str, Rows]) -> Sequence[Any] | None:
    """One score has its classes in an order that cannot change, so that order comes first."""
    named = {name: rows for name, rows in models.items() if rows.classes is not None}
    if not named:
        return None
    owner = next((name for name, rows in named.items() if rows.has_one_score), next(iter(named)))
    classes = list(named[owner].classes or ())
    if len(named) == len(models):
        return classes
    for indices in (list(range(len(classes))), [-1, 1]):
        if set(classes) == set(indices):
            return indices
    raise ValueError(f"only {owner} names its classes, {brief(classes)}; pass --classes in the order of the others'")


def _same(a: Array, b: Array) -> bool:
    return bool(a.shape == b.shape and np.all((a == b) | ((a != a) & (b != b))))


def run(arguments: Namespace) -> output.Outcome:
    datasets = _datasets(arguments)
    models = {name: data.whole() for name, data in datasets.items()}
    classes, first_name = _shared_classes(models), next(iter(models))
    if any(rows.classes and list(rows.classes) != classes for rows in models.values()):
        options: Any = vars(arguments)
        require_tables_by_name(options, classes or (), "the files have them in different orders")
    for name, data in datasets.items():
        rows = _in_rows_of(datasets[first_name], data, models[name], arguments)
        models[name] = rows = data.in_order_of(rows, classes, name)
        first = models[first_name]
        if not _same(rows.y, first.y) or not all(_same(own, first.sides[side]) for side, own in rows.sides.items()):
            raise ValueError(
                f"{name} and {first_name} have different labels, weights or clusters; "
                "the models must share their rows, in one order or with a key"
            )
    settings = {name: getattr(arguments, name) for name in ("confidence_level", "n_resamples", "rng", "bins")}
    settings |= library_options(arguments, first) | {"positive": positive_class(arguments, list(models.values()))}
    missing = Missing(datasets[first_name], arguments)
    first, *_ = complete = missing.dropped(list(models.values()))
    scores = {name: rows.scores for name, rows in zip(models, complete, strict=True)}
    result = gl.compare(first.y, scores, arguments.metric, **first.sides, **settings)
    found = result.to_dict() | missing.facts | {"notes": missing.notes}
    if arguments.html:
        html.write(arguments.html, html.comparison(found))
    if arguments.json:
        return output.as_json(found), []
    return "\n".join([str(result), *[f"note: {note}" for note in missing.notes]]), []
