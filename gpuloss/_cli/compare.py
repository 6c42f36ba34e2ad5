"""The command that tests several models on one set of labels."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import gpuloss as gl

from .._drawing import html
from .._inputs import value_of
from .._inputs.classes import require_tables_by_name
from .._inputs.columns import require_one_side
from . import files, output
from .advice import in_flags
from .comparison_page import comparison_page
from .dataset import Dataset
from .keys import other_order, require_one_order
from .missing import Missing
from .request import library_arrays, library_options, positive_class
from .rows import Rows, are_equal, in_order_of, shared_classes, swapped


def _datasets(arguments: Namespace) -> dict[str, Dataset]:
    each = [files.expand(pattern) for pattern in arguments.files]
    label_paths = files.expand(arguments.labels)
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


def _models(arguments: Namespace) -> dict[str, Rows]:
    """Each model's rows, all in one order of rows and of classes."""
    datasets = _datasets(arguments)
    models = {name: data.whole() for name, data in datasets.items()}
    if arguments.kind != "labels":
        require_one_side([data.one_column[0] for data in datasets.values() if data.one_column])
    classes, first_name = shared_classes(models), next(iter(models))
    if any(rows.classes and list(rows.classes) != classes for rows in models.values()):
        options: Any = vars(arguments)
        require_tables_by_name(options, classes or (), "the files have them in different orders")
    for name, data in datasets.items():
        rows = _in_rows_of(datasets[first_name], data, models[name], arguments)
        models[name] = rows = in_order_of(rows, classes, name, arguments)
        first = models[first_name]
        shared = [("labels", rows.y, first.y)]
        shared += [(f"values of --{side[0]}", own, first.sides.get(side)) for side, own in rows.sides.items()]
        for what, own, wanted in shared:
            if own is not wanted and (own is None or wanted is None or not are_equal(own, wanted)):
                raise ValueError(
                    f"{name} and {first_name} have different {what}; "
                    "the models must share their rows, in one order or with a key"
                )
    return models


def run(arguments: Namespace) -> output.Outcome:
    models = _models(arguments)
    missing = Missing(arguments)
    first, *_ = complete = missing.dropped(list(models.values()))
    settings = {name: getattr(arguments, name) for name in ("confidence_level", "n_resamples", "rng", "bins")}
    settings |= library_options(arguments, first) | {"positive": positive_class(arguments, complete)}
    if isinstance(arguments.threshold, dict) and not arguments.multilabel:  # a model may be called 1
        named = {value_of(name): name for name in models}
        settings["threshold"] = {named.get(key, key): own for key, own in arguments.threshold.items()}
    arrays = library_arrays(arguments, first)
    del arrays["scores"]
    models = dict(zip(models, complete, strict=True))
    scores = {name: swapped(rows.scores, arguments) for name, rows in models.items()}
    results = {
        metric: replace(own, notes=tuple(map(in_flags, [*own.notes, *missing.notes])))
        for metric, own in gl.compare(models=scores, metric=list(arguments.metrics), **arrays, **settings).items()
    }
    if arguments.html:
        html.write(arguments.html, comparison_page(list(results.values()), models, arguments))
    if not arguments.json:
        return "\n\n".join(map(str, results.values())), []
    found = {metric: own.to_dict() | missing.facts for metric, own in results.items()}
    return output.as_json(found if len(found) > 1 else found[arguments.metrics[0]]), []
