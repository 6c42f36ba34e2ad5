"""Check the options that hold a number for each class: priors, costs, thresholds."""

from collections.abc import Container, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from .._backend import Array, to_numpy
from .columns import value_of
from .encoding import brief, plain
from .options import one_of
from .outcomes import by_outcome, is_by_row
from .problem import Form, Problem


def _numbers(name: str, value: object) -> Array:
    try:
        array = to_numpy(value)
        if array.dtype.kind in "USc":
            raise TypeError
        return np.array(array, dtype=np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must hold real numbers in a regular shape, not {value!r:.80}") from None


def _by_name(name: str, mapping: Any, titles: Sequence[Any]) -> list[Any]:
    given = dict(mapping.items())
    known = set(titles)
    if unknown := [key for key in given if key not in known]:
        raise ValueError(f"{name} names {unknown[0]!r}, which is not one of {brief(titles)}")
    if missing := [title for title in titles if title not in given]:
        raise ValueError(f"{name} has no value for {missing[0]!r}; give one for each of {brief(titles)}")
    return [given[title] for title in titles]


def _as_named(problem: Problem, keys: Container[Any]) -> Sequence[Any]:
    """The labels, or what `names` calls them if the keys do too."""
    return problem.display if problem.display and problem.display[0] in keys else problem.titles


def _classes(problem: Problem, keys: Container[Any]) -> Sequence[Any]:
    """The classes, as a table with these keys would name them."""
    if problem.signed and -1 in keys:
        return (-1, 1)
    return (0, 1) if problem.multilabel else _as_named(problem, keys)


def _cost_of_frame(frame: Any, problem: Problem) -> Any:
    """A data frame's costs in the order of the classes. Where the classes have no names, its own order counts."""
    # As text, since that is how a file's header is read.
    given, wanted = list(map(str, frame.columns)), list(map(str, _classes(problem, list(frame.columns))))
    if not hasattr(frame, "loc"):  # its rows have no names
        if given != wanted and set(given) == set(wanted):
            raise ValueError(
                f"cost has the columns {brief(given)}; put its rows and columns in the order {brief(wanted)}"
            )
        return frame
    if set(given) == set(wanted) == set(map(str, frame.index)):
        return frame.rename(index=str, columns=str).loc[wanted, wanted].to_numpy()
    if (problem.names and not problem.multilabel) or (set(given) == set(wanted) and given != wanted):
        return frame.T.to_dict()  # the name that does not fit is refused
    if set(frame.columns) == set(frame.index) and list(frame.columns) != list(frame.index):
        raise ValueError(
            f"cost has the rows {brief(plain(frame.index))} and the columns {brief(given)}, and the classes have no "
            "such names; put both in the order of the classes, or pass names="
        )
    return frame.to_numpy()


def _require_non_negative(name: str, array: Array) -> None:
    if not (array.min() >= 0 and array.max() < np.inf):
        at = np.unravel_index(np.argmin((array >= 0) & (array < np.inf)), array.shape)
        raise ValueError(f"{name}[{', '.join(map(str, at))}] is {array[at]}; it must be finite and not negative")


def check_prior(name: str, value: Any, problem: Problem) -> Array | None:
    """A prior as a vector that sums to 1, or None for the empirical one."""
    k = problem.n_classes
    if value is None:
        return None
    if isinstance(value, str):
        one_of(name, value, ("empirical", "uniform") if name == "prior" else ("uniform",))
        return None if value == "empirical" else np.full(k, 1 / k)
    if hasattr(value, "items"):
        value = _by_name(name, value, _classes(problem, value))
    prior = _numbers(name, value)
    if prior.shape != (k,):
        raise ValueError(f"{name} must have one value for each of the {k} classes, but has the shape {prior.shape}")
    _require_non_negative(name, prior)
    if not prior.any():
        raise ValueError(f"{name} is zero for every class; at least one value must be positive")
    prior /= prior.max()  # so that the sum cannot overflow
    return prior / prior.sum()


def check_cost(value: Any, problem: Problem) -> Array | None:
    """A cost as ``cost[true, predicted]``. Outcomes refer to the problem's positive class, and are noted in it."""
    k = problem.n_classes
    if value is None:
        return None
    if is_by_row(value):
        raise ValueError("here each cost is one number; costs for each row are for evaluate, loss, predict and compare")
    if hasattr(value, "columns"):
        value = _cost_of_frame(value, problem)
    if isinstance(value, dict) and any(isinstance(row, dict) for row in value.values()):
        classes = _classes(problem, value)
        value = [_by_name("cost", row, classes) for row in _by_name("cost", value, classes)]
    elif hasattr(value, "items"):
        if k != 2:
            raise ValueError(f'cost={{"fn": ..., "fp": ...}} is for two classes; pass a {k}x{k} cost[true, predicted]')
        tn, fp, fn, tp = by_outcome(value).values()
        value = [[tn, fp], [fn, tp]] if problem.positive == 1 else [[tp, fn], [fp, tn]]
        problem.cost_by_outcome = True
    cost = _numbers("cost", value)
    if cost.shape != (k, k):
        raise ValueError(f"cost must be {k}x{k}, as cost[true, predicted], but has the shape {cost.shape}")
    has_benefit = k == 2 and (cost[0, 0] < 0 or cost[1, 1] < 0)  # of two classes, being right may bring one
    _require_non_negative("cost", np.where(np.eye(2), abs(cost), cost) if has_benefit else cost)
    return cost


def check_ignored(problem: Problem) -> None:
    """Refuse to ignore a class under a spelling that the labels do not have, which would leave out nothing."""
    titles, display = problem.titles, problem.display or ()
    for value in () if problem.multilabel else problem.ignore:
        if not isinstance(value, str):
            meant: Any = str(value) if problem.names else None
        else:
            meant = titles[display.index(value)] if value in display else value_of(value)
        is_possible = problem.names or isinstance(meant, int)  # a range is slow to search for anything else
        if is_possible and meant not in problem.ignore and meant in titles and value not in (problem.names or ()):
            raise ValueError(
                f"ignore has {value!r:.60}, but y spells that class {meant!r:.60}; ignore it under that spelling"
            )


def check_average_over(value: Any, problem: Problem) -> tuple[int, ...] | None:
    if value is None:
        return None
    names = plain(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    places = {title: i for i, title in enumerate(_classes(problem, names) if problem.signed else problem.titles)}
    places |= {name: i for i, name in enumerate(problem.display or ())}
    if unknown := [name for name in names if not isinstance(name, Hashable) or name not in places]:
        raise ValueError(f"average_over names {unknown[0]!r:.60}, which is not one of {brief(problem.shown)}")
    if not names:
        raise ValueError("average_over is empty; name at least one class, or leave it out")
    return tuple(sorted({places[name] for name in names}))


def check_threshold(value: Any, problem: Problem) -> Array | None:
    if value is None:
        return None
    if problem.form == Form.HARD:
        raise ValueError("threshold is for binary or multilabel scores, but these are hard labels; leave it out")
    if problem.form == Form.MULTICLASS:
        raise ValueError(
            f"threshold is for binary or multilabel scores, but these are {problem.n_classes} classes; leave it out, "
            "or for one class against the rest, call confusion with positive= and threshold="
        )
    if hasattr(value, "items") and problem.multilabel:
        value = _by_name("threshold", value, _as_named(problem, value))
    threshold = _numbers("threshold", value)
    if threshold.shape not in ((), (problem.n_labels,)):
        each = f" or one for each of the {problem.n_labels} labels" if problem.multilabel else ""
        raise ValueError(f"threshold must be one value{each}, but has the shape {threshold.shape}")
    if np.isnan(threshold).any():
        raise ValueError("threshold is NaN; pass a number in the units of the scores")
    return np.broadcast_to(threshold, problem.n_labels).copy()
