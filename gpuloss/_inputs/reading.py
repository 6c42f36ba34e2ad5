"""From a call's arguments to its problem and batch."""

import math
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._backend import Array, Backend, Origin, locate, select
from . import encoding
from .arrays import as_array, is_mapped
from .batch import Batch, Grouping
from .class_order import in_order_of_classes, like_scores
from .classes import Classes, are_indices, given_classes, ignored_labels, labels_may_be_ids, of_predictions
from .defining import needs_classes, problem_for, with_inputs
from .frames import Headers
from .groupings import argument_name, declared_for
from .groups import identifiers, read_grouping
from .options import Options, one_of
from .outcomes import costs_in, is_by_row, read_costs
from .pairing import paired_rows, refuse_column_names
from .problem import KINDS, Form, Problem
from .shapes import arrange, refuse_one_hot, spread, with_row_axis

RELEASED_FROM = 1 << 28


def _encoded(
    name: str, labels: Array, names: Sequence[Any] | None, ignore: tuple[Any, ...], batch: Batch, options: Options
) -> tuple[Array, tuple[float, ...]]:
    """Numeric labels, and the values among them to ignore."""
    numeric = encoding.is_numeric(labels)
    if not numeric and options.get("kind") == "log_likelihood":
        names = ()  # the labels only say which rows to ignore
    if numeric and (names is None or are_indices(names) or labels_may_be_ids(options)):
        return labels, encoding.numeric_values(ignore)
    if names is None:
        codes, skipped = encoding.objects_as_numbers(name, labels, ignore), encoding.numeric_values(ignore)
        if len(skipped) < len(ignore):
            skipped = (*skipped, encoding.IGNORED_TEXT)
    else:
        codes = encoding.encode(batch.xp if numeric else np, labels, names, ignore, batch.constant)
        skipped = (float(encoding.IGNORED_CODE),) if ignore else ()
    return batch.backend.adopt(codes, batch.origin), skipped


def _add_row_values(batch: Batch, options: Options, by: dict[Any, Any], groups: Any, axis: int | None) -> None:
    """Give the batch its weights, costs, groups and clusters."""
    backend, origin, shape = batch.backend, batch.origin, batch.labels.shape

    def for_each_row(name: str, values: Array) -> Array:
        return spread(batch.xp, name, values, shape, axis, options.get("multilabel", False))

    if (weights := options.get("weights")) is not None:
        batch.weights = for_each_row("weights", as_array("weights", weights, backend, origin))
    if is_by_row(cost := options.get("cost")):
        batch.costs = read_costs(cost, batch, for_each_row)
    if by and math.prod(shape):
        for title, declared in declared_for(by, groups).items():
            codes, names, order, is_declared = read_grouping(name := argument_name(title), by[title], batch, declared)
            batch.groupings[title] = Grouping(for_each_row(name, codes), names, order, is_declared)
        batch.groups = next(iter(batch.groupings.values())).codes
    if (clusters := options.get("clusters")) is not None:
        keys = identifiers("clusters", as_array("clusters", clusters, backend, origin, labels=True))
        batch.clusters = for_each_row("clusters", backend.adopt(keys, origin))


def _read(
    y: Any,
    scores: Array,
    backend: Backend,
    origin: Origin,
    options: Options,
    headers: Headers | None,
    *,
    whole: bool = False,
    earlier: Problem | None = None,
) -> tuple[Batch, Classes, int | None]:
    """The labels and scores as a batch, their classes, and the axis that was moved to the end."""
    multilabel, hard = options.get("multilabel", False), options.get("kind") == "labels"
    labels = None if y is None else as_array("y", y, backend, origin, labels=True)
    classes = Classes(given_classes(options))
    if headers:
        labels, scores, classes = in_order_of_classes(labels, scores, headers, classes.names, options, earlier)
    if labels is not None:
        labels, scores = with_row_axis(labels, scores, options, earlier)
    scores, labels, axis = arrange(labels, scores, options)
    batch = Batch(backend, origin, scores, labels, (), labels, scores, unproven=classes.unproven)
    ignore = ignored_labels(options)
    if headers and headers.keys:  # one row as a series has its classes as its index
        batch.keys = {title: keys for title, keys in headers.keys.items() if len(keys) == len(scores)}
    if multilabel and axis is not None:
        batch.label_axis = axis
    if hard and not multilabel and earlier is None:
        refuse_one_hot(batch, classes.names, options)
        if classes.names is None and not whole:
            raise needs_classes()
        if classes.names is None:
            classes = of_predictions(labels, scores, ignore, options)
    if classes.names is not None and len(classes.names) < (1 if multilabel else 2):
        raise ValueError(f"classes must name at least two classes, not {encoding.brief(classes.names)}")
    coded_by = None if multilabel else classes.names
    if labels is None and ignore:
        raise ValueError(
            "ignore= leaves out rows by their label, and y is None; pass y, or give those rows the weight 0"
        )
    if labels is None:
        batch.labels = batch.xp.broadcast_to(batch.xp.zeros((), dtype=batch.xp.int8), scores.shape[:-1])
    else:
        batch.labels, batch.ignore = _encoded("y", labels, coded_by, ignore, batch, options)
    if hard:
        # Among numbers, ignored text such as "NA" may stand in the rows left out. In others the scan refuses it.
        allowed = ignore if coded_by is None else ()
        batch.scores = _encoded("scores", scores, coded_by, allowed, batch, options)[0]
    return batch, classes, axis


def _add_reference(
    batch: Batch,
    y: Any,
    scores: Array,
    options: Options,
    headers: Headers | None,
    classes: Classes,
    earlier: Problem | None,
) -> None:
    """Read the reference as the `scores` were read, which gave these classes."""
    hard = options.get("kind") == "labels"
    array = as_array("reference", options["reference"], batch.backend, batch.origin, hard)
    if array.shape != scores.shape:
        raise ValueError(f"reference has the shape {array.shape}, but scores has {scores.shape}; they must be the same")
    if headers:
        array, headers = like_scores(array, headers, classes, options, y is not None)
    if hard:
        options = options | {"classes": classes.names}
    own, found, _ = _read(y, array, batch.backend, batch.origin, options, headers, whole=True, earlier=earlier)
    if found.names != classes.names:
        ours, theirs = (encoding.brief(side.names) if side.names else "no names" for side in (found, classes))
        raise ValueError(f"reference has the classes {ours}, but scores has {theirs}; give both the same columns")
    batch.reference = own.scores
    batch.repeatable &= own.repeatable


def _note_mapping(batch: Batch, scores: Any) -> None:
    if is_mapped(scores) and scores.mode == "r" and scores.nbytes >= RELEASED_FROM:
        batch.mapping = scores._mmap


def _require_labels(y: Any) -> None:
    if y is None:
        raise ValueError("y is None; pass the true labels first, then the scores")


@contextmanager
def opened(
    y: Any,
    scores: Any,
    options: Options,
    by: Any = None,
    *,
    whole: bool = True,
    labelled: bool | None = True,
    effort: float = 1,
    groups: Any = None,
) -> Iterator[tuple[Problem, Batch]]:
    """Check a call's arguments, and make its device current for the block.

    `whole` says that these are all the rows there will be. `effort` is the work for each score, as a multiple of
    scanning it. `groups` are those that a stream has declared. With `labelled` None, `y` may be given or not.
    """
    one_of("kind", options.get("kind"), (*KINDS, None))
    if labelled:
        _require_labels(y)
    y, scores, by, options, headers = paired_rows(y, scores, by, options)
    if whole:
        refuse_column_names(by, options)
    origin, hard, whole = locate(scores), options.get("kind") == "labels", whole and y is not None
    headers = headers and headers._replace(whole=whole)
    array = as_array("scores", scores, None, origin, hard) if origin.cuda is None else None
    backend = select(options.get("device"), origin, math.inf if array is None else array.size * effort)
    with backend.scope(origin, inputs=(y, *by.values(), *options.values(), *costs_in(options).values())):
        if array is None or backend.holds(origin):
            array = as_array("scores", scores, backend, origin, hard)
        if not array.size:
            raise ValueError(f"scores has the shape {array.shape}: there are no rows to evaluate")
        batch, classes, axis = _read(y, array, backend, origin, options, headers, whole=whole)
        _add_row_values(batch, options, by, groups, axis)
        if options.get("reference") is not None:
            _add_reference(batch, y, array, options, headers, classes, None)
        _note_mapping(batch, scores)
        n_labels = batch.labels.shape[-1] if options.get("multilabel") else 1
        problem = problem_for(options, batch.scores.shape[-1], n_labels, classes.names, batch if whole else None)
        problem.ordered, problem.header = classes.ordered, classes.header
        with_inputs(problem, options, labelled is False or y is not None, batch.reference is not None)
        yield problem, batch


def further(y: Any, scores: Any, options: Options, by: Any, groups: Any, problem: Problem, backend: Backend) -> Batch:
    """Check a further batch of a problem, inside the backend's scope."""
    if (y is not None) != problem.labelled and problem.kind != "log_likelihood":
        raise ValueError("y must be given for every batch, or be None for all")
    if is_by_row(options.get("cost")) != problem.cost_by_row:
        raise ValueError("cost= must be given for every batch, or for none")
    if (options.get("reference") is not None) != problem.has_reference:
        raise ValueError("reference= must be given for every batch, or for none")
    y, scores, by, options, headers = paired_rows(y, scores, by, options)
    origin = locate(scores)
    array = as_array("scores", scores, backend, origin, problem.form == Form.HARD)
    batch, classes, axis = _read(y, array, backend, origin, options, headers, earlier=problem)
    found = batch.labels.shape[-1] if problem.multilabel else batch.scores.shape[-1]
    if found != (expected := problem.n_labels if problem.multilabel else problem.columns):
        raise ValueError(f"scores has {found} columns, but earlier batches had {expected}")
    if classes.names != problem.names and list(classes.names or range(len(problem.titles))) != list(problem.titles):
        raise ValueError(
            f"the columns of scores are for {encoding.brief(classes.names or range(found))}, but in earlier batches "
            f"for {encoding.brief(problem.titles)}; give every batch the same columns"
        )
    _add_row_values(batch, options, by, groups, axis)
    if problem.has_reference:
        _add_reference(batch, y, array, options, headers, classes, problem)
    _note_mapping(batch, scores)
    return batch


def glance(backend: Backend, arrays: Sequence[Any]) -> tuple[tuple[Hashable, ...], list[int]] | None:
    """The signatures and addresses of some arrays, or Nones, if the device can read them all as they are."""
    signatures, addresses, library = [], [], type(arrays[0])
    for array in arrays:
        found = (None, 0) if array is None else backend.glance(array) if type(array) is library else None
        if found is None:
            return None
        signatures.append(found[0])
        addresses.append(found[1])
    return tuple(signatures), addresses
