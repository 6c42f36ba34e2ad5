"""Which class is positive, and what that does to a threshold and a cost."""

import math
from dataclasses import replace
from enum import Enum
from typing import Any

import numpy as np

from .encoding import brief
from .problem import Form, Problem


class Unnamed(Enum):
    UNNAMED = "unnamed"


UNNAMED = Unnamed.UNNAMED
"""As ``positive=``: the order of the classes comes from sorting, and the caller has named no positive one."""


class ModelThreshold(float):
    """As ``threshold=``: one that is known to give a model's own predictions, even if no class is named as positive."""


def column_of(problem: Problem, positive: Any) -> int | None:
    """The index of the class, or multilabel label, that `positive` names."""
    if positive is None or positive is UNNAMED:
        return None
    if isinstance(positive, str) and problem.display and positive in problem.display:
        return problem.display.index(positive)
    titles = (-1, 1) if problem.signed and np.ndim(positive) == 0 and positive == -1 else problem.titles
    if isinstance(positive, list | np.ndarray) or positive not in titles:
        raise ValueError(f"positive is {positive!r:.60}, which is not one of {brief(problem.display or titles)}")
    return titles.index(positive)


def _largest_positive_score(problem: Problem, threshold: float) -> float:
    """The largest score of the second class at which the first one, being positive, is predicted."""
    if problem.columns == 1:
        return threshold
    if problem.kind != "probabilities":
        return -threshold
    if not 0.5 < threshold <= 1:
        return 1 - threshold
    # Many small p have the same 1 - p in float64, and a curve's threshold stands for them all.
    halfway = (1 - threshold) + 2.0**-54
    return halfway if 1 - halfway >= threshold else math.nextafter(halfway, 0)


def _first_is_positive(problem: Problem) -> Problem:
    problem = replace(problem, positive=0)
    if problem.cost is not None and problem.cost_by_outcome:
        problem.cost = problem.cost[::-1, ::-1].copy()
    if problem.threshold is not None:
        largest = _largest_positive_score(problem, float(problem.threshold[0]))
        cut = math.nan if largest == math.inf else math.nextafter(largest, math.inf)  # no score is >= NaN
        problem.stated_threshold, problem.threshold = problem.threshold, np.array([cut])
    return problem


def with_positive(problem: Problem, positive: Any) -> Problem:
    """The problem as `problem_for` gave it, with its threshold and cost turned to suit the positive class."""
    column = column_of(problem, positive)
    if positive is UNNAMED:
        problem = replace(problem, ordered=False)
    elif column is not None and not problem.multilabel:
        problem = replace(problem, ordered=True)
        if problem.signed and positive == -1:
            problem.names = (-1, 1)
        if problem.binary and column == 0:
            problem = _first_is_positive(problem)
        elif not problem.binary and problem.form == Form.HARD:
            problem.positive, problem.singled_out = column, True
    if problem.threshold is not None and not problem.has_model_threshold:
        problem.require_positive("threshold=")
    if problem.cost_by_outcome:
        problem.require_positive('cost={"fn": ..., "fp": ...}')
        problem = replace(problem, cost_by_outcome=False)
    return problem


def with_one_of_two(problem: Problem, positive: Any) -> Problem:
    """`with_positive`, for a call in which only a problem of two classes has use for one."""
    problem = with_positive(problem, positive)
    if positive is not None and positive is not UNNAMED and not problem.has_positive:
        raise ValueError("here positive= is for two classes, and one label a row; leave it out")
    return problem
