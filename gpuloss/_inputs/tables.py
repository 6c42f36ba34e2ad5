"""Check the options that hold a number for each class: priors, costs, thresholds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._backend import Array, to_numpy
from .encoding import brief
from .options import one_of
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
        titles = (0, 1) if problem.multilabel else problem.titles
        value = _by_name(name, value, (-1, 1) if problem.signed and -1 in value else titles)
    prior = _numbers(name, value)
    if prior.shape != (k,):
        raise ValueError(f"{name} must have one value for each of the {k} classes, but has the shape {prior.shape}")
    _require_non_negative(name, prior)
    if not prior.any():
        raise ValueError(f"{name} is zero for every class; at least one value must be positive")
    prior /= prior.max()  # so that the sum cannot overflow
    return prior / prior.sum()


def check_cost(value: Any, problem: Problem) -> Array | None:
    """A cost as ``cost[true, predicted]``. "fn" and "fp" refer to the problem's positive class, and are noted in it."""
    k = problem.n_classes
    if value is None:
        return None
    if hasattr(value, "loc") and value.ndim == 2:  # a data frame goes by name where the classes have names
        value = value.T.to_dict() if problem.names and not problem.multilabel else value.to_numpy()
    if isinstance(value, dict) and any(isinstance(row, dict) for row in value.values()):
        value = [_by_name("cost", row, problem.titles) for row in _by_name("cost", value, problem.titles)]
    elif hasattr(value, "items"):
        if k != 2:
            raise ValueError(f'cost={{"fn": ..., "fp": ...}} is for two classes; pass a {k}x{k} cost[true, predicted]')
        fn, fp = _by_name("cost", value, ("fn", "fp"))
        value = [[0, fp], [fn, 0]] if problem.positive == 1 else [[0, fn], [fp, 0]]
        problem.cost_by_outcome = True
    cost = _numbers("cost", value)
    if cost.shape != (k, k):
        raise ValueError(f"cost must be {k}x{k}, as cost[true, predicted], but has the shape {cost.shape}")
    _require_non_negative("cost", cost)
    return cost


def check_threshold(value: Any, problem: Problem) -> Array | None:
    if value is None:
        return None
    if problem.form != Form.BINARY:
        held = "hard labels" if problem.form == Form.HARD else f"{problem.n_classes} classes"
        raise ValueError(f"threshold is for binary or multilabel scores, but these are {held}; leave it out")
    if hasattr(value, "items") and problem.multilabel:
        value = _by_name("threshold", value, problem.titles)
    threshold = _numbers("threshold", value)
    if threshold.shape not in ((), (problem.n_labels,)):
        each = f" or one for each of the {problem.n_labels} labels" if problem.multilabel else ""
        raise ValueError(f"threshold must be one value{each}, but has the shape {threshold.shape}")
    if np.isnan(threshold).any():
        raise ValueError("threshold is NaN; pass a number in the units of the scores")
    return np.broadcast_to(threshold, problem.n_labels).copy()
