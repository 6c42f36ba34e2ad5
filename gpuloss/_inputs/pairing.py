"""Pair the rows and columns of data frames and series by what they say of themselves."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, to_numpy
from .classes import Classes, are_indices, given_classes, ignored_labels, require_tables_by_name
from .columns import (
    BY_POSITION,
    ONLY_SCORES,
    Titles,
    allow_titles,
    is_summary,
    match_columns,
    match_labels,
    may_be_no_class,
    numbered_out_of_order,
    numbers_in,
    require_one_side,
    stems,
    without_serial_number,
)
from .dictionary import SAMPLE
from .display import titles_of
from .encoding import brief, is_numeric, occurring
from .frames import (
    Keys,
    as_table,
    header_of,
    is_default,
    is_known_table,
    is_labelled,
    require_same_keys,
    row_keys,
    selected,
    without_keys,
)
from .groupings import argument_name, groupings_of
from .options import Options
from .outcomes import costs_in
from .per_row import converted, per_row
from .problem import Problem

_ROWS_LOOKED_AT = 64
_ROUNDED_SUM = 0.02


class Headers(NamedTuple):
    """The names along the class axis."""

    y: list[Any] | None
    scores: list[Any] | None
    axis: int
    reference: list[Any] | None = None
    keys: Keys | None = None
    """What identifies the rows."""
    whole: bool = False
    """Whether these are all the rows, and so show every label that occurs."""


def _is_one_label(y: Any) -> bool:
    return isinstance(y, str | int) or getattr(y, "shape", None) in ((), (1,)) or (type(y) is list and len(y) == 1)


def paired_rows(y: Any, scores: Any, by: Any, options: Options) -> tuple[Any, Any, Any, Options, Headers | None]:
    """Check that the arguments' keys agree. They come back without key columns, and with the names of the others.

    `by` comes back as a dict of groupings.
    """
    if type(scores) is not np.ndarray:
        scores = as_table("scores", scores, _is_one_label(y))
    if (reference := options.get("reference")) is not None:
        options = options | {"reference": as_table("reference", reference, _is_one_label(y))}
    if options.get("multilabel"):
        y = as_table("y", y)
    by = groupings_of(by, y)
    arrays = y, scores, options.get("weights"), options.get("clusters"), options.get("reference")
    if not any([own is not None and is_labelled(own) for own in (*arrays, *by.values(), *costs_in(options).values())]):
        return y, scores, by, options, None
    transposed = options.get("class_axis", -1) in (0, -2)
    for option in ("classes", "names"):
        if isinstance(listed := options.get(option), Iterator):  # which can be read only once
            options = options | {option: list(listed)}  # type: ignore[assignment]
    classes = set(given_classes(options) or ())
    keys: dict[str, Keys] = {}
    names: dict[str, list[Any] | None] = {}

    def take_apart(name: str, value: Any) -> Any:
        if is_labelled(value):
            value, keys[name] = without_keys(value, classes, transposed and len(value.shape) == 2)
            names[name] = header_of(value, transposed)
        return value

    given: Any = converted(per_row(options, y=y, scores=scores, by=by.get(None, by or None)), take_apart)
    for title, groups in by.items():  # a grouping that has the name of a key must agree with it
        if title is not None and is_labelled(groups) and str(title).casefold() in row_keys(keys):
            keys[argument_name(title)][str(title).casefold()] = np.asarray(groups)
    require_same_keys(keys)
    truth, columns, reference = (names.pop(name, None) for name in ("y", "scores", "reference"))
    wanted = columns or truth
    for name, own in names.items():
        if own and wanted and len(own) > 1 and _truth_order(own, wanted) not in (None, list(range(len(own)))):
            raise ValueError(f"{name} has the columns {brief(own)}; put them in the order of {brief(wanted)}")
    y, scores = given.pop("y", None), given.pop("scores", None)
    by = {None: given.pop("by")} if None in by else given.pop("by", {})
    return y, scores, by, options | given, Headers(truth, columns, 0 if transposed else 1, reference, row_keys(keys))


def refuse_column_names(by: dict[Any, Any], options: Mapping[str, Any]) -> None:
    """In a call on all the rows, one text would make them all one group or cluster."""
    for option, value in (("by", by.get(None)), ("clusters", options.get("clusters"))):
        if isinstance(value, str):
            raise ValueError(f"{option} is {value!r:.60}; pass that column itself, as in {option}=table[{value!r:.60}]")


def _texts(header: Sequence[Any]) -> tuple[str, ...]:
    texts = tuple(map(str, header))
    if len(set(texts)) < len(texts):
        raise ValueError(f"the columns {brief(header)} repeat a name; give each its own, or {BY_POSITION}")
    return texts


def _places(wanted: Sequence[Any], among: Sequence[Any]) -> list[int]:
    place = {name: i for i, name in enumerate(among)}
    return [place[name] for name in wanted]


def _taken(array: Array, order: list[int] | None, axis: int) -> Array:
    if order is None or order == list(range(len(order))):
        return array
    return array[order] if axis == 0 else array[:, order]


@lru_cache(maxsize=16)
def _label_order(truth: tuple[str, ...], columns: tuple[str, ...]) -> list[int] | None:
    matched = match_labels(truth, columns)
    return None if matched is None else _places(matched, truth)


def _truth_order(truth: list[Any], columns: Sequence[Any]) -> list[int] | None:
    """For each column of scores, its place among the columns of the truth; None if they pair by position."""
    return None if truth == list(columns) else _label_order(_texts(truth), _texts(columns))


@lru_cache(maxsize=16)  # every batch of a stream asks again
def _column_order(
    texts: tuple[str, ...], labels: tuple[Any, ...] | None, classes: Sequence[Any] | None, titles: Titles = ()
) -> tuple[list[int], Sequence[Any] | None]:
    """The place of each class's column, and the classes. `labels` is None for numbers that have not been read."""
    known = (numbers_in(texts) or [0, 1]) if labels is None else labels
    columns, names = match_columns(texts, True, known, classes, titles)
    return _places(columns, texts), names and tuple(names)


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


def _refuse_labels_as_scores(labels: Array, scores: Array, headers: Headers) -> None:
    if not (headers.y and headers.scores and len(headers.scores) > 1 and headers.y[0] in headers.scores):
        return
    column = to_numpy(scores).take(headers.scores.index(headers.y[0]), headers.axis)
    if np.array_equal(column, to_numpy(labels).reshape(-1)):
        raise ValueError(f"scores has the column {headers.y[0]!r}, which holds the labels; {ONLY_SCORES}")


def _doubtful_columns(rows: Array, header: list[Any]) -> dict[int, str]:
    """The places of those that seem to be no score, and why."""
    found = {place: "is named like a summary of them" for place, name in enumerate(header) if is_summary(str(name))}
    if len(rows) >= 4 and len(header) > 2:
        spare = (abs(rows.sum(axis=1, keepdims=True) - rows - 1) < _ROUNDED_SUM).all(axis=0)
        found |= dict.fromkeys(np.flatnonzero(spare), "is left over from probabilities that sum to 1")
    whole = (rows == rows.round()).all(axis=0)
    if len(rows) >= 4 and 2 * whole.sum() <= len(header):  # as a key or a fold has
        found |= dict.fromkeys(np.flatnonzero(whole & (rows.max(axis=0) > 1)), "holds whole numbers, unlike the others")
    return found


@np.errstate(all="ignore")
def _refuse_spare_column(labels: Array, scores: Array, headers: Headers, are_names: bool) -> None:
    """Refuse a column that may be no score. `are_names` says that each column's name is taken for a label."""
    header = headers.scores or []
    rows = to_numpy(scores[:_ROWS_LOOKED_AT] if headers.axis else scores[:, :_ROWS_LOOKED_AT].T)
    if (abs(rows.sum(axis=1) - 1) < _ROUNDED_SUM).all():  # together they are probabilities
        return
    doubtful = _doubtful_columns(rows, header)
    must_occur = are_names and headers.whole
    present = set(occurring(labels)) if not is_numeric(labels) and (doubtful or must_occur) else set()
    for place, why in doubtful.items():
        if header[place] not in present:
            raise ValueError(
                f"the column {header[place]!r} {why}, so it may be no score; {ONLY_SCORES}, or if it is one, "
                + ("list every column's class in classes=" if present else "pass numpy.asarray(scores)")
            )
    if must_occur and present <= set(header) and (absent := [name for name in header if name not in present]):
        raise may_be_no_class(absent[0])


def _refuse_shared_key(labels: Array, headers: Headers) -> None:
    """Refuse tables of hard or several labels that share a column of numbers which never repeat, unlike the others."""
    if not (headers.y and headers.scores and headers.axis and is_numeric(labels)) or len(labels) < 4:
        return
    rows = np.sort(to_numpy(labels[:_ROWS_LOOKED_AT]), axis=0)
    unique = (rows[1:] != rows[:-1]).all(axis=0)
    for place in np.flatnonzero(unique) if not unique.all() else ():
        if (name := headers.y[place]) in headers.scores:
            raise ValueError(
                f"the column {name!r} never repeats, so it may be a key. If it is, make it the index of y and of "
                f"scores, with set_index({name!r}); if it holds labels, pass numpy.asarray of both"
            )


def _one_label_a_row(
    labels: Array | None, scores: Array, headers: Headers, names: Sequence[Any] | None, options: Options
) -> tuple[Array, Sequence[Any] | None]:
    """The scores with their columns in the order of the classes, and those classes."""
    header = headers.scores
    if header is None:
        return scores, names
    if labels is not None:
        _refuse_labels_as_scores(labels, scores, headers)
    if names is not None:
        places = _column_order(_texts(header), (), names, titles_of(options.get("names"), names))[0]
        return _taken(scores, places, headers.axis), names
    if labels is None:
        return scores, tuple(header) if len(header) > 1 else None
    order, names = _by_labels(header, labels, options)
    if len(header) > 1 and (order is None or names is None):  # no pattern of names has vouched for each column
        _refuse_spare_column(labels, scores, headers, names == tuple(header))
    costs = header_of(options.get("cost")) if names is None and options.get("names") is None else None
    if _order_like(costs, header, ("cost", "scores")) not in (None, list(range(len(header)))):
        raise ValueError(f"cost has the columns {brief(costs or ())}; put its rows and columns as in {brief(header)}")
    if names and order and order != sorted(order):
        require_tables_by_name(options, names, f"the columns {brief(header)} are not in the order of their numbers")
    return _taken(scores, order, headers.axis), None if names and are_indices(names) else names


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
        _refuse_shared_key(labels, headers)
        if order := _truth_order(truth, columns):
            labels, found = _taken(labels, order, axis), [truth[place] for place in order]
    elif labels is not None and names is None and numbered_out_of_order(_texts(truth or columns or ())):
        raise _unnamed_partner("y" if truth else "scores", truth or columns or [], "out of order")
    if names is None:
        return labels, scores, found and tuple(found)
    header = found or truth
    if header is None or len(header) != len(names) or (order := _truth_order(header, names)) is None:
        return labels, scores, names
    if labels is not None and not truth and order != sorted(order):
        raise _unnamed_partner("scores", header, f"where classes is {brief(names)}")
    return _taken(labels, order, axis) if truth else labels, _taken(scores, order, axis) if columns else scores, names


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
    return _taken(scores, _places(earlier.header, header), headers.axis), headers._replace(scores=list(earlier.header))


def _order_like(own: list[Any] | None, first: list[Any] | None, who: tuple[str, str]) -> list[int] | None:
    """For each column of the first model, its place among another's; None if their names do not pair them."""
    if not own or not first or len(own) != len(first) or len(own) == 1:
        return None
    if set(own) == set(first):
        return _places(_texts(first), _texts(own))
    if any(is_default(header) or numbers_in(_texts(header)) for header in (own, first)):
        return None  # each model's numbers are matched to the labels
    try:
        return _truth_order(own, first)
    except ValueError:
        raise ValueError(
            f"{who[0]} has the classes {brief(own)}, but {who[1]} has {brief(first)}; give both the same columns"
        ) from None


def _require_one_side(headers: Iterable[list[Any] | None]) -> None:
    require_one_side([own[0] for own in headers if own and len(own) == 1 and isinstance(own[0], str)])


def like_scores(reference: Array, headers: Headers, classes: Classes, options: Options) -> tuple[Array, Headers]:
    """A reference with its columns in the order of the scores, and the headers under which to read it."""
    own, theirs, headers = headers.reference, headers.scores, headers._replace(whole=False)
    _require_one_side([own, theirs])
    if order := _order_like(own, theirs, ("reference", "scores")):
        return _taken(reference, order, headers.axis), headers
    if own and not is_default(own):
        return reference, headers._replace(scores=own)
    if classes.moved and options.get("classes") is None:
        raise ValueError(
            f"the columns of scores are {brief(theirs or ())}, which is not the order of the classes, and those of "
            "reference have no names; name them too, or pass classes= in the order of the reference's columns"
        )
    return reference, headers._replace(scores=None) if classes.moved else headers


def aligned(models: Mapping[str, Any]) -> list[Any]:
    """Scores for the same rows, by what to call them in errors.

    Data frames with the same classes all get the first one's order, which a prior, a cost and a threshold refer to.
    """
    apart = {name: without_keys(scores, (), False) for name, scores in models.items() if is_labelled(scores)}
    require_same_keys({name: keys for name, (_, keys) in apart.items()})
    _require_one_side([header_of(table) for table, _ in apart.values()])
    headers = {name: header_of(table) or [] for name, (table, _) in apart.items() if is_known_table(table)}
    found, firsts = dict(models), dict[str, list[Any]]()
    for name, own in headers.items():
        orders = (_order_like(own, first, (name, earlier)) for earlier, first in firsts.items())
        if (order := next(filter(None, orders), None)) is None:
            firsts[name] = own
        elif order != sorted(order):
            every = header_of(models[name]) or []
            wanted = [column for column in every if column not in own] + [own[place] for place in order]
            found[name] = selected(models[name], _places(wanted, every))
    return list(found.values())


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
    matrices = scores.ndim == 2 and (labels is None or labels.ndim == 2)
    if options.get("multilabel"):
        if matrices:
            header = headers.scores or headers.y
            labels, scores, names = _label_for_each_column(labels, scores, headers, names)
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
        scores, names = _one_label_a_row(labels, scores, headers, names, options)
        # Two columns usually lie in sorted order, as scikit-learn's do, which does not say which class is positive.
        are_two = labels is not None and len(header or ()) == 2 and not are_listed
        ordered = not (are_two and names and set(names) not in ({0, 1}, {-1, 1}))
    return labels, scores, Classes(names, ordered, _remembered(header), scores is not as_given)
