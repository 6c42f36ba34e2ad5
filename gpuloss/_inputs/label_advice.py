"""What to do about a label that is no class. The other labels show the cause, and only a marker is to be ignored."""

import math
from typing import Any

import numpy as np

from .._backend import Array, to_numpy
from .batch import Batch
from .classes import are_indices
from .columns import spelling
from .encoding import advise_ignoring, brief, is_missing, is_numeric, looks_missing, occurring
from .problem import Form, Problem

_USUAL_MARKERS = (255, 65535, 99, 999, 9999)


def _is_fraction(value: Any) -> bool:
    return isinstance(value, float) and math.isfinite(value) and value != int(value)


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _present(values: Array, problem: Problem) -> list[Any]:
    return [_whole(value) for value in occurring(values) if value not in problem.ignore]


def _leave_out(value: Any, problem: Problem) -> str:
    what = "cells" if problem.multilabel else "rows"
    return f"it marks {what} to leave out, pass {advise_ignoring(_whole(value), problem.ignore)}"


def _for_fractions(problem: Problem, batch: Batch) -> str:
    scores = batch.given_scores
    if problem.columns == 1 and is_numeric(scores) and not (to_numpy(scores).astype(np.float64) % 1).any():
        return "It looks like a score, and the scores like labels: pass the true labels first, then the scores"
    return (
        'Labels are classes. Pass soft labels as reference=, with reference_kind="probabilities" and y=None. '
        "If the likelier class is what counts, round them first, as with y >= 0.5; "
        "if they are codes, list them all in classes="
    )


def _for_multilabel(value: Any, found: list[Any], problem: Problem) -> str:
    text = "Multilabel truth holds 0 and 1"
    if set(found) in ({-1, 1}, {0, value}):
        return f"{text}. If it is written as {brief(found)}, pass y == {max(found)!r}"
    return f"{text}. If {_leave_out(value, problem)}"


def _for_named_classes(value: Any, found: list[Any], problem: Problem) -> str:
    names = problem.titles
    text = f"The classes are {brief(names)}"
    known = {spelling(str(name).strip()): name for name in names}
    if (meant := known.get(spelling(str(value).strip()))) is not None:
        return f"{text}. Write it as {meant!r} in y, or as {value!r} in classes="
    indices = all(isinstance(label, int) and 0 <= label < len(names) for label in found)
    if indices and all(isinstance(name, str) for name in names):
        return f"{text}. If y holds their indices, give classes= as a mapping from each index to its name"
    if indices and list(names) == list(range(1, len(names) + 1)):
        return f"{text}. If y counts the columns from 0, pass classes=range({len(names)})"
    if len([label for label in found if label not in names]) > 1:
        return f"{text}, and other labels are not among them either. classes= must name them all, as y spells them"
    return f"{text}. If it is a class, it needs a place in classes= and in the scores; if {_leave_out(value, problem)}"


def _for_indices(value: Any, found: list[Any], problem: Problem, batch: Batch) -> str:
    k = problem.n_classes
    text = f"The labels must be the column indices 0 to {k - 1}"
    unknown = [label for label in found if not 0 <= label < k]
    usual = value < 0 or value in _USUAL_MARKERS
    if k == 2 and set(found) <= {-1, 1}:
        return f"{text}. For the labels -1 and +1, pass classes=[-1, 1]"
    if unknown == [k] and found[0] == 1:
        counted = brief(range(1, k + 1)) if k <= 8 else f"range(1, {k + 1})"
        return f"{text}. Pass classes={counted} if they count from 1"
    if len(found) == k and value >= -1 and not (k > 2 and value in _USUAL_MARKERS and len(unknown) == 1):
        text += f". Pass classes={brief(found, 20)} if these are the classes of the columns, in that order"
        return f"{text}; or if {_leave_out(value, problem)}" if usual and len(unknown) == 1 else text
    if usual and all(label < 0 or label in _USUAL_MARKERS for label in unknown) and len(unknown) <= 3:
        return f"{text}. If {_leave_out(value, problem)}"
    if problem.columns == 1 and problem.form != Form.HARD and (len(unknown) > 1 or value == 2):
        return (
            f"One score a row is for two classes, and y holds {brief(found)}. "
            'Pass a column of scores for each class, or kind="labels" if these are predicted labels'
        )
    text += (
        ". If the scores cover only some of the classes, as a shard of a vocabulary does, pass all the columns; "
        "if the labels are codes, pass classes= with the code of each column"
    )
    repeated = np.count_nonzero(to_numpy(batch.given_labels) == value) > 1
    return f"{text}; if {_leave_out(value, problem)}" if len(unknown) == 1 and repeated else text


def for_label(value: Any, problem: Problem, batch: Batch) -> str:
    """The remedy for a true label that is no class."""
    if looks_missing(value) and (is_missing(value) or not problem.multilabel):
        return f"Fill it in; or if {_leave_out(value, problem)}"
    found = _present(batch.given_labels, problem)
    if any(map(_is_fraction, found)) and not any(map(_is_fraction, problem.names or ())):
        return _for_fractions(problem, batch)
    if problem.multilabel:
        return _for_multilabel(_whole(value), found, problem)
    if problem.names is not None and not (are_indices(problem.names) and is_numeric(batch.given_labels)):
        return _for_named_classes(_whole(value), found, problem)
    return _for_indices(_whole(value), found, problem, batch)


def for_prediction(value: Any, problem: Problem, batch: Batch) -> str:
    """The remedy for a predicted label that is no class. `ignore` is none: it goes by the true label."""
    if _is_fraction(value):
        return 'kind="labels" is for predicted classes; for scores pass kind="probabilities", "logits" or "decision"'
    if problem.multilabel:
        return "Multilabel predictions hold 0 and 1"
    if is_missing(value):
        return "Every row needs a prediction; to count such rows as wrong, give them a class of their own"
    found = _present(batch.given_scores, problem)
    k, remedy = problem.n_classes, "Spell"
    if all(own in range(k) for own in found):
        remedy = "If the predictions are places in that list, pass numpy.asarray(classes)[scores]. If not, spell"
    elif are_indices(problem.titles) and all(own in range(1, k + 1) for own in found):
        remedy = "If the predictions count from 1, subtract 1 from them. If not, spell"
    return (
        f"The classes are {brief(problem.titles)}. {remedy} it as one of them; "
        "or to count such rows as wrong, list it in classes= after them"
    )
