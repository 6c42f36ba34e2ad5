"""Put the named columns of the scores, the truth and a reference in the order of the classes."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from .._backend import Array
from .classes import Classes, are_indices, ignored_labels, require_tables_by_name
from .columns import (
    BY_POSITION,
    Titles,
    allow_titles,
    match_columns,
    match_labels,
    may_be_no_class,
    may_name_classes,
    numbered_out_of_order,
    numbers_in,
    refuse_true_class_first,
    require_one_side,
    stems,
    without_serial_number,
)
from .dictionary import SAMPLE
from .display import titles_of
from .encoding import brief, is_numeric, occurring
from .frames import (
    Headers,
    header_of,
    is_default,
)
from .options import Options
from .problem import Problem
from .spare_columns import (
    refuse_labels_as_scores,
    refuse_shared_key,
    refuse_spare_column,
    unproven_classes,
    unproven_indices,
    without_labels,
)


def _texts(header: Sequence[Any]) -> tuple[str, ...]:
    texts = tuple(map(str, header))
    if len(set(texts)) < len(texts):
        raise ValueError(f"the columns {brief(header)} repeat a name; give each its own, or {BY_POSITION}")
    return texts


def places_of(wanted: Sequence[Any], among: Sequence[Any]) -> list[int]:
    place = {name: i for i, name in enumerate(among)}
    return [place[name] for name in wanted]


def _taken(array: Array, order: list[int] | None, axis: int) -> Array:
    if order is None or order == list(range(len(order))):
        return array
    return array[order] if axis == 0 else array[:, order]


@lru_cache(maxsize=16)
def _label_order(truth: tuple[str, ...], columns: tuple[str, ...]) -> list[int] | None:
    matched = match_labels(truth, columns)
    return None if matched is None else places_of(matched, truth)


def truth_order(truth: list[Any], columns: Sequence[Any]) -> list[int] | None:
    """For each column of scores, its place among the columns of the truth; None if they pair by position."""
    return None if truth == list(columns) else _label_order(_texts(truth), _texts(columns))


@lru_cache(maxsize=16)  # every batch of a stream asks again
def _column_order(
    texts: tuple[str, ...], labels: tuple[Any, ...] | None, classes: Sequence[Any] | None, titles: Titles = ()
) -> tuple[list[int], Sequence[Any] | None]:
    """The place of each class's column, and the classes. `labels` is None for numbers that have not been read."""
    known = (numbers_in(texts) or [0, 1]) if labels is None else labels
    columns, names = match_columns(texts, True, known, classes, titles)
    return places_of(columns, texts), names and tuple(names)


def _by_labels(header: list[Any], labels: Array, options: Options) -> tuple[list[int] | None, Sequence[Any] | None]:
    """The order and the classes of score columns, where only their names and the labels can say."""
    texts, ignore = _texts(header), ignored_labels(options)

    def names_among(values: Array) -> list[Any]:
        found = [label for label in occurring(values) if label not in ignore]
        return [] if all(isinstance(label, int | float) for label in found) else found

    if not is_numeric(labels):
        some = names_among(labels.reshape(-1)[:SAMPLE])
        if len(header) > 1 and set(some) & set(header):
            return None, tuple(header)  # the scan names the first row whose label has no column
        if found := names_among(labels):
            return _column_order(texts, tuple(found), None)
        if len(header) > 1 and all(label in ignore for label in occurring(labels)):
            return None, tuple(stems(texts))
    # Numbers are not read here, since they may lie on a device. The scan checks them against the classes.
    return _column_order(texts, None, None, titles_of(options.get("names"), None))


def _unproven(
    labels: Array, scores: Array, axis: int, header: list[Any], names: Sequence[Any] | None, options: Options
) -> list[Any]:
    """`Batch.unproven`, for columns in the order of the classes."""
    if names is not None:
        return [] if is_numeric(labels) else without_labels(unproven_classes(scores, axis, header, names), labels)
    if options.get("names") is not None:
        return []
    return without_labels(unproven_indices(scores, axis, list(_texts(header))), labels)


def _one_label_a_row(
    labels: Array | None, scores: Array, headers: Headers, names: Sequence[Any] | None, options: Options
) -> tuple[Array, Classes]:
    """The scores with their columns in the order of the classes, and those classes."""
    header = headers.scores
    if header is None:
        return scores, Classes(names)
    if labels is not None:
        refuse_labels_as_scores(labels, scores, headers)
    if names is not None:
        places = _column_order(_texts(header), (), names, titles_of(options.get("names"), names))[0]
        return _taken(scores, places, headers.axis), Classes(names)
    if labels is None:
        if len(header) > 1:
            refuse_spare_column(None, scores, headers)
        return scores, Classes(tuple(header) if len(header) > 1 else None)
    order, names = _by_labels(header, labels, options)
    if len(header) > 1 and (order is None or names is None):  # no pattern of names has vouched for each column
        refuse_spare_column(labels, scores, headers)
    costs = header_of(options.get("cost")) if names is None and options.get("names") is None else None
    if order_like(costs, header, ("cost", "scores")) not in (None, list(range(len(header)))):
        raise ValueError(f"cost has the columns {brief(costs or ())}; put its rows and columns as in {brief(header)}")
    if names and order and order != sorted(order):
        require_tables_by_name(options, names, f"the columns {brief(header)} are not in the order of their numbers")
    scores, classes = _taken(scores, order, headers.axis), Classes(None if names and are_indices(names) else names)
    header = [header[place] for place in order] if order else header
    if names is None and len(header) == 2 and (truth := single_names([headers.y])):
        refuse_true_class_first(truth[0], _texts(header))
    if len(header) > 1 and (unproven := _unproven(labels, scores, headers.axis, header, names, options)):
        titles = names or range(len(header))
        if headers.whole and set(occurring(labels)) <= {*titles, *ignored_labels(options)}:  # or else the scan objects
            raise may_be_no_class(header[titles.index(unproven[0])] if names else unproven[0], len(header))
        classes = classes._replace(unproven=unproven)
    return scores, classes


def _unnamed_partner(name: str, header: list[Any], why: str) -> ValueError:
    other = "y" if name == "scores" else "scores"
    return ValueError(
        f"the columns of {name} are {brief(header)}, {why}, and those of {other} have no names. Name them too; "
        f"or if both are in the same order already, pair them by position with numpy.asarray({name})"
    )


def _label_for_each_column(
    labels: Array | None, scores: Array, headers: Headers, names: Sequence[Any] | None
) -> tuple[Array | None, Array, Sequence[Any] | None]:
    """Truth and scores of one shape, both with their columns in the order of the names; and those names."""
    truth, columns, axis = headers[:3]
    found = columns
    if truth and columns:
        if order := truth_order(truth, columns):
            labels, found = _taken(labels, order, axis), [truth[place] for place in order]
    elif labels is not None and names is None and numbered_out_of_order(_texts(truth or columns or ())):
        raise _unnamed_partner("y" if truth else "scores", truth or columns or [], "out of order")
    if names is None:
        return labels, scores, found and tuple(found)
    header = found or truth
    if header is None or len(header) != len(names) or (order := truth_order(header, names)) is None:
        return labels, scores, names
    if labels is not None and not truth and order != sorted(order):
        raise _unnamed_partner("scores", header, f"where classes is {brief(names)}")
    return _taken(labels, order, axis) if truth else labels, _taken(scores, order, axis) if columns else scores, names


def _require_thresholds_by_name(threshold: Any) -> None:
    if not hasattr(threshold, "items") and len(getattr(threshold, "shape", None) or np.shape(threshold)):
        raise ValueError(
            "threshold lists the labels by position, but y and scores have them in different orders; "
            "pass a mapping from each label's name to its threshold"
        )


def _telling(headers: Headers, labels: Array | None, scores: Array) -> Headers:
    """Without the headers that say nothing: default names, and the one name of a column of vectors."""
    shuffled = headers.y and headers.scores and headers.y != headers.scores and set(headers.y) == set(headers.scores)

    def kept(header: list[Any] | None, array: Array | None) -> list[Any] | None:
        if header is None or array is None or array.ndim > 2:
            return None
        if array.ndim < 2:
            return header
        return header if array.shape[headers.axis] == len(header) and (shuffled or not is_default(header)) else None

    return headers._replace(y=kept(headers.y, labels), scores=kept(headers.scores, scores))


def _remembered(header: list[Any] | None) -> tuple[Any, ...] | None:
    """What later batches are held to."""
    if header and len(header) == 1:
        return (without_serial_number(header[0]),) if isinstance(header[0], str) else None
    return tuple(header) if header else None


def _like_earlier(scores: Array, headers: Headers, earlier: Problem) -> tuple[Array, Headers]:
    """A further batch's scores, with their columns in the order of the first batch's."""
    header = headers.scores or (headers.y if earlier.multilabel else None)
    if not (header and earlier.header) or header == list(earlier.header):
        return scores, headers
    if len(header) == 1:
        if len(earlier.header) == 1 and _remembered(header) not in (None, tuple(earlier.header)):
            raise ValueError(
                f"the score is {header[0]!r}, but in earlier batches it was like {earlier.header[0]!r}; "
                "if all score the same class, give them one name"
            )
        return scores, headers
    both_named = headers.scores and (headers.y or not earlier.multilabel)
    if set(header) != set(earlier.header) or not both_named:
        raise ValueError(
            f"the columns are {brief(header)}, but in earlier batches they were {brief(earlier.header)}; "
            "give every batch the same columns in the same order"
        )
    scores = _taken(scores, places_of(earlier.header, header), headers.axis)
    return scores, headers._replace(scores=list(earlier.header))


def order_like(own: list[Any] | None, first: list[Any] | None, who: tuple[str, str]) -> list[int] | None:
    """For each column of the first model, its place among another's; None if their names do not pair them."""
    if not own or not first or len(own) != len(first) or len(own) == 1:
        return None
    if set(own) == set(first):
        return places_of(_texts(first), _texts(own))
    if any(is_default(header) or numbers_in(_texts(header)) for header in (own, first)):
        return None  # each model's numbers are matched to the labels
    try:
        return truth_order(own, first)
    except ValueError:
        raise ValueError(
            f"{who[0]} has the classes {brief(own)}, but {who[1]} has {brief(first)}; give both the same columns"
        ) from None


def single_names(headers: Iterable[list[Any] | None]) -> list[str]:
    return [own[0] for own in headers if own and len(own) == 1 and isinstance(own[0], str)]


def like_scores(
    reference: Array, headers: Headers, classes: Classes, options: Options, labelled: bool
) -> tuple[Array, Headers]:
    """A reference with its columns in the order of the scores, and the headers under which to read it."""
    own, theirs, headers = headers.reference, headers.scores, headers._replace(whole=False)
    if len(singles := single_names([theirs, own])) == 2 and options.get("kind") not in ("labels", "log_likelihood"):
        require_one_side(singles)
        if not labelled and may_name_classes(*singles):
            raise ValueError(
                f"without labels, nothing says that {singles[0]!r} and {singles[1]!r} score the same class; "
                "if they do, pass numpy.asarray(reference)"
            )
    if order := order_like(own, theirs, ("reference", "scores")):
        return _taken(reference, order, headers.axis), headers
    if own and not is_default(own):
        return reference, headers._replace(scores=own)
    if classes.moved and options.get("classes") is None:
        raise ValueError(
            f"the columns of scores are {brief(theirs or ())}, which is not the order of the classes, and those of "
            "reference have no names; name them too, or pass classes= in the order of the reference's columns"
        )
    return reference, headers._replace(scores=None) if classes.moved else headers


def in_order_of_classes(
    labels: Array | None,
    scores: Array,
    headers: Headers,
    names: Sequence[Any] | None,
    options: Options,
    earlier: Problem | None,
) -> tuple[Array | None, Array, Classes]:
    """The labels and scores with their columns in the order of the classes, and those classes."""
    places = list(range(len(names or ())))
    if names and headers.scores == places and set(names) == set(places) and not are_indices(names):
        raise ValueError(
            f"classes is {brief(names)}, but the columns of scores are {brief(places)}; "
            f"if their names are right leave classes out, or {BY_POSITION}"
        )
    headers, as_given, are_listed = _telling(headers, labels, scores), scores, names is not None
    if earlier is not None:
        scores, headers = _like_earlier(scores, headers, earlier)
        if headers.scores and (earlier.header or len(headers.scores) == 1):
            names = earlier.names  # which this batch's labels may not all show
    hard, header, ordered = options.get("kind") == "labels", None, True
    unproven: Sequence[Any] = ()
    matrices = scores.ndim == 2 and (labels is None or labels.ndim == 2)
    if matrices and labels is not None and (options.get("multilabel") or (hard and not are_listed)):
        refuse_shared_key(labels, headers)
    if options.get("multilabel"):
        if matrices:
            header, truth = headers.scores or headers.y, labels
            labels, scores, names = _label_for_each_column(labels, scores, headers, names)
            if labels is not truth and not are_listed:
                _require_thresholds_by_name(options.get("threshold"))
            if header and not names and not allow_titles(_texts(header), titles_of(options.get("names"), None)):
                raise _unnamed_partner("y", header, "in another order than names")
    elif (
        matrices
        and scores.shape[1] > 1
        and (hard or options.get("kind") == "log_likelihood" or options.get("class_axis", -1) is None)
    ):
        labels, scores, _ = _label_for_each_column(labels, scores, headers, None)
    elif not hard and options.get("kind") != "log_likelihood":
        header = headers.scores
        scores, found = _one_label_a_row(labels, scores, headers, names, options)
        names, unproven = found.names, found.unproven
        # Two columns usually lie in sorted order, as scikit-learn's do, which does not say which class is positive.
        if header and len(header) == 2 and names and not are_listed:
            ordered = (numbers_in(_texts(header)) if labels is None else list(names)) in ([0, 1], [-1, 1])
    return labels, scores, Classes(names, ordered, _remembered(header), scores is not as_given, unproven)
