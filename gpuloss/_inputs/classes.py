"""The classes of a call: as the caller lists or maps them, or as text predictions show them."""

import numbers
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, to_numpy
from .encoding import IGNORED_CODE, brief, check_ignore, encode, in_order, is_missing, is_numeric, occurring, plain
from .options import Options

OTHER_CLASS = "(other)"
"""The second class, where labels and predictions show only one."""


class Classes(NamedTuple):
    names: Sequence[Any] | None
    """None where the labels are column indices."""
    ordered: bool = True
    header: Sequence[Any] | None = None
    """Both as in `Problem`."""
    moved: bool = False
    """Whether the columns of the scores had to change places."""
    unproven: Sequence[Any] = ()
    """As in `Batch`."""


def are_indices(names: Sequence[Any]) -> bool:
    return names == range(len(names)) or (names[0] == 0 and names == tuple(range(len(names))))


def _by_column(names: list[Any], columns: list[Any]) -> list[Any] | None:
    """The names in column order, if `columns` holds each of 0 to K - 1 once. JSON writes those as text."""
    places = [int(c) if isinstance(c, str) and c.isdecimal() else c for c in columns]
    if not all(isinstance(place, numbers.Integral) for place in places) or sorted(places) != list(range(len(places))):
        return None
    name_at = dict(zip(places, names, strict=True))
    return [name_at[place] for place in range(len(places))]


def _from_mapping(mapping: Any, option: str) -> list[Any]:
    """The names of a mapping from name to column, or from column to name."""
    keys, values = plain(list(mapping.keys())), plain([value for _, value in mapping.items()])
    readings = [names for names in (_by_column(keys, values), _by_column(values, keys)) if names is not None]
    if not readings:
        raise ValueError(
            f"{option} maps {brief(keys)} to {brief(values)}, and neither counts from 0 to {len(keys) - 1}; "
            "pass a list of the names, in order"
        )
    if len(readings) == 2 and readings[0] != readings[1]:
        if isinstance(keys[0], str) != isinstance(values[0], str):
            return readings[0] if isinstance(keys[0], str) else readings[1]
        raise ValueError(
            f"{option} could map either way. If it gives each name's place, pass {option}={brief(readings[0], 20)}; "
            f"if each place's name, {option}={brief(readings[1], 20)}"
        )
    return readings[0]


def _is_mapping(classes: Any) -> bool:
    """Whether this is a mapping, or a pandas series whose index is more than the rows that it was taken from."""
    if hasattr(classes, "iloc") and classes.ndim == 1:
        index = plain(classes.index)
        return classes.index.dtype.kind != "i" or (index != sorted(index) == list(range(len(index))))
    return isinstance(classes, Mapping)


def check_names(classes: Any, option: str = "classes") -> Sequence[Any]:
    """The names in order, from a list of them or a mapping between names and places."""
    if isinstance(classes, range):
        return classes
    if isinstance(classes, str | set | frozenset) or not isinstance(classes, Iterable):
        hint = f"; for that many, pass range({classes})" if type(classes) is int else ""
        raise ValueError(f"{option} must list the names in order, not {classes!r:.80}{hint}")
    if isinstance(classes, np.ndarray) and classes.dtype.kind == "S":  # as labels are read
        classes = np.strings.decode(classes, "utf-8")
    names = tuple(_from_mapping(classes, option) if _is_mapping(classes) else plain(classes))
    if names and isinstance(names[0], list | np.ndarray):
        raise ValueError(f"{option} must list one name for each column, not an array for each")
    if len(set(names)) < len(names):
        raise ValueError(f"{option} lists {Counter(names).most_common(1)[0][0]!r} more than once")
    if not {str, int}.issuperset(map(type, names)) and any(map(is_missing, names)):
        hint = ', and pass ignore=float("nan") to leave such rows out' if option == "classes" else ""
        raise ValueError(f"{option} holds a missing value; take it out{hint}")
    return names


def given_classes(options: Options) -> Sequence[Any] | None:
    given = options.get("classes")
    return None if given is None else check_names(given)


def labels_may_be_ids(options: Options) -> bool:
    """Whether `classes` maps between text and columns, so that a label may be written as either."""
    given = options.get("classes")
    return given is not None and _is_mapping(given) and all(isinstance(name, str) for name in check_names(given))


def ignored_labels(options: Options) -> tuple[Any, ...]:
    """The `ignore` option. Where a class has both a name and an id, ignoring one ignores the other."""
    ignore = check_ignore(options.get("ignore"))
    if ignore and not options.get("multilabel") and labels_may_be_ids(options):
        for pair in enumerate(check_names(options["classes"])):
            if any(label in ignore for label in pair):
                ignore = tuple(dict.fromkeys((*ignore, *pair)))
    return ignore


def require_tables_by_name(options: Options, names: Sequence[Any], why: str) -> None:
    """Refuse a cost or prior that goes by position, where the caller has not given the classes an order."""
    for option in ("cost", "prior", "score_prior"):
        table = options.get(option)
        if table is not None and not isinstance(table, str) and not hasattr(table, "items"):
            raise ValueError(
                f"{option} lists the classes by position, but {why}. "
                f"Pass classes= with {brief(names, 20)} in the order that {option} has them"
            )


def _spelling(name: Any) -> str:
    return str(name).strip().casefold()


def of_predictions(labels: Array, predicted: Array, ignore: tuple[Any, ...], options: Options) -> Classes:
    """The classes of hard predictions that are text: all that occur. Their order says nothing."""
    if is_numeric(labels) and is_numeric(predicted):
        return Classes(None)
    if ignore:  # what is predicted for a row that is left out is no class
        predicted = to_numpy(predicted)[encode(np, to_numpy(labels), (), ignore) != IGNORED_CODE]
    true, found = [name for name in occurring(labels) if name not in ignore], occurring(predicted)
    if all(isinstance(name, numbers.Real) for name in true + found):
        return Classes(None)
    names = in_order(list(dict.fromkeys(true + found)))
    mixed = len({isinstance(name, numbers.Real) for name in names}) > 1
    apart = set(true).isdisjoint(found) and min(len(true), len(found)) > 1
    if mixed or apart or len(set(map(_spelling, names))) < len(names):
        raise ValueError(
            f"y holds {brief(true)} and scores {brief(found)}, which seem to spell the classes in different ways. "
            "Write them alike; or pass ignore= for what is no class, or classes= if each is a class of its own"
        )
    require_tables_by_name(options, names, "only sorting gives them an order")
    return Classes(tuple(names) if len(names) > 1 else (*names, OTHER_CLASS), ordered=False)
