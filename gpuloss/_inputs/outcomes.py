"""Binary costs by outcome, as in ``{"fn": amounts, "fp": 5}``. Each is one number, or one for each row."""

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .._backend import Array, to_numpy
from .arrays import as_array
from .batch import Batch
from .encoding import brief, matches

OUTCOMES = ("tn", "fp", "fn", "tp")
"""In the order of ``cost[true, predicted]``, where the second class is positive."""


class RowCosts(dict[str, Any]):
    """Costs that come with their rows, even if each is one number for the whole batch."""


def by_outcome(cost: Any) -> dict[str, Any]:
    """A cost for each of `OUTCOMES`. Being right costs nothing, unless it is given."""
    given = dict(cost.items())
    if unknown := [key for key in given if key not in OUTCOMES]:
        raise ValueError(f"cost names {unknown[0]!r}, which is not one of {brief(OUTCOMES[::-1])}")
    if missing := [key for key in ("fn", "fp") if key not in given]:
        raise ValueError(f"cost has no value for {missing[0]!r}; give one for each of 'fn' and 'fp'")
    return {outcome: given.get(outcome, 0.0) for outcome in OUTCOMES}


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) or not np.ndim(value)


def is_by_row(cost: Any) -> bool:
    if cost is None or not isinstance(cost, Mapping):
        return False
    return isinstance(cost, RowCosts) or not all([_is_number(cost.get(outcome, 0)) for outcome in OUTCOMES])


def costs_in(options: Mapping[str, Any]) -> Mapping[str, Any]:
    """The costs that come with the rows, if any."""
    return options["cost"] if is_by_row(options.get("cost")) else {}


def of_batch(cost: Any) -> RowCosts:
    """The costs that come with one batch of a stream."""
    if not isinstance(cost, Mapping):
        raise ValueError(
            'the cost of a batch is such as {"fn": amounts, "fp": 5}; pass a matrix to the Evaluator itself'
        )
    return RowCosts(cost)


def _require_valid(outcome: str, values: Array, batch: Batch) -> None:
    """A row that is ignored may have any cost. On a device, this waits."""
    is_benefit = outcome in ("tp", "tn")
    valid = abs(values) < math.inf if is_benefit else (values >= 0) & (values < math.inf)
    if batch.ignore and np.ndim(values):
        valid |= matches(batch.xp, batch.labels, batch.ignore)
    if not valid.all():
        at = np.unravel_index(to_numpy(valid).argmin(), valid.shape)
        row = f" at row {', '.join(map(str, at))}" if at else ""
        rule = "finite" if is_benefit else 'finite and not negative; a benefit is a negative "tp" or "tn"'
        raise ValueError(f"cost[{outcome!r}] is {float(values[at])}{row}; it must be {rule}")


def read_costs(cost: Any, batch: Batch, for_each_row: Callable[[str, Array], Array]) -> list[Array | float]:
    """For each of `OUTCOMES`, a float, or float64 values in the shape of the rows."""
    found = []
    for outcome, value in by_outcome(cost).items():
        name = f"cost[{outcome!r}]"
        values: Array
        if isinstance(value, numbers.Real):
            values = np.float64(value)
        else:
            values = batch.widened(as_array(name, value, batch.backend, batch.origin))
            values = for_each_row(name, values.astype(np.float64, copy=False))
        _require_valid(outcome, values, batch)
        found.append(values if values.ndim else float(values))
    return found
