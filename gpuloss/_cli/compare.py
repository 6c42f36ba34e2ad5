"""The command that tests several models on one set of labels."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import gpuloss as gl

from .._drawing import html
from .._inputs.classes import require_tables_by_name
from . import files, output
from .advice import in_flags
from .comparison_page import comparison_page
from .dataset import Dataset
from .keys import other_order, require_one_order
from .missing import Missing
from .rows import Rows, are_equal, in_order_of, shared_classes, swapped
from .settings import library_arrays, library_options, positive_class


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
    if arguments.labels:
        require_one_order(first.spare, data.spare, arguments, "the labels")
        return rows
    places = other_order(first.spare, data.spare, arguments)
    return rows if places is None else rows.taken(np.argsort(places))


def run(arguments: Namespace) -> output.Outcome:
    datasets = _datasets(arguments)
    models = {name: data.whole() for name, data in datasets.items()}
    classes, first_name = shared_classes(models), next(iter(models))
    if any(rows.classes and list(rows.classes) != classes for rows in models.values()):
        options: Any = vars(arguments)
        require_tables_by_name(options, classes or (), "the files have them in different orders")
    for name, data in datasets.items():
        rows = _in_rows_of(datasets[first_name], data, models[name], arguments)
        models[name] = rows = in_order_of(rows, classes, name, arguments)
        first = models[first_name]
        if not are_equal(rows.y, first.y) or not all(
            are_equal(own, first.sides[side]) for side, own in rows.sides.items()
        ):
            raise ValueError(
                f"{name} and {first_name} have different labels, weights or clusters; "
                "the models must share their rows, in one order or with a key"
            )
    settings = {name: getattr(arguments, name) for name in ("confidence_level", "n_resamples", "rng", "bins")}
    settings |= library_options(arguments, first) | {"positive": positive_class(arguments, list(models.values()))}
    missing = Missing(arguments)
    first, *_ = complete = missing.dropped(list(models.values()))
    arrays = library_arrays(arguments, first)
    del arrays["scores"]
    scores = {name: swapped(rows.scores, arguments) for name, rows in zip(models, complete, strict=True)}
    result = gl.compare(models=scores, metric=arguments.metric, **arrays, **settings)
    result = replace(result, notes=tuple(map(in_flags, [*result.notes, *missing.notes])))
    found = result.to_dict() | missing.facts
    if arguments.html:
        html.write(arguments.html, comparison_page(result, found, arrays, scores, settings))
    return output.as_json(found) if arguments.json else str(result), []
