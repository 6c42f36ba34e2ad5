"""Put into words the bad values that a scan has flagged."""

from enum import IntEnum
from typing import Any

import numpy as np

from .._backend import Array, to_numpy
from .batch import Batch
from .encoding import brief, distinct, index_text, is_missing, plain
from .problem import Form, Problem


class Fault(IntEnum):
    """Why a row was refused; kernels/row.cuh has the same values."""

    LABEL = 0
    WEIGHT = 1
    GROUP = 2
    NAN = 3
    INFINITE = 4
    RANGE = 5
    SUM = 6
    PREDICTION = 7


_NOT_PROBABILITIES = 'If these are logits pass kind="logits"; if they are other scores, kind="decision"'
_TEXTS = {
    Fault.LABEL: ("y", "an unknown label", "Pass classes= to name the labels, or ignore= to leave such rows out"),
    Fault.WEIGHT: ("weights", "a bad weight", "Weights must be finite and not negative"),
    Fault.GROUP: ("by", "a code outside the declared groups", "Codes run from 0 to len(groups) - 1"),
    Fault.NAN: ("scores", "NaN", "Mend the model's output, or mark the row's label and pass ignore="),
    Fault.INFINITE: (
        "scores",
        "+inf, or only -inf,",
        "A class may be masked with -inf, but the top score must be finite",
    ),
    Fault.RANGE: ("scores", "a probability outside [0, 1]", _NOT_PROBABILITIES),
    Fault.SUM: ("scores", "probabilities that do not sum to 1", f"Normalise each row. {_NOT_PROBABILITIES}"),
    Fault.PREDICTION: ("scores", "an unknown predicted label", "Pass classes= to name the labels"),
}


def _label_remedy(value: Any, given: Array, problem: Problem, ignorable: bool) -> str:
    ignore = 'float("nan")' if is_missing(value) else repr(value)
    leave_out = f"pass ignore={ignore} to leave such rows out" if ignorable else "predict one of them"
    if problem.multilabel:
        return f"Multilabel input holds 0 and 1; {leave_out}"
    if problem.names is not None:
        return f"The classes are {brief(problem.names)}; correct classes=, or {leave_out}"
    text = f"Without classes=, labels are the column indices 0 to {problem.n_classes - 1}"
    found = sorted(v for v in distinct(given) if v not in problem.ignore)
    if problem.form == Form.HARD or len(found) == problem.n_classes:
        return f"{text}. Pass classes={brief(found, 20)}, in the order of the score columns, or {leave_out}"
    return f"{text}. Pass classes= with the label of each column, or {leave_out}"


def explain(fault: Fault, position: int, problem: Problem, batch: Batch, number: int | None = None) -> ValueError:
    """The error for the first bad row of a batch that is still at hand; `number` is its place in a stream."""
    argument, what, remedy = _TEXTS[fault]
    shape = batch.labels.shape
    index = tuple(map(int, np.unravel_index(position, shape)))
    row = (*index[:-1], slice(index[-1], index[-1] + 1))
    scores = to_numpy(batch.given_scores[index])
    if fault in (Fault.LABEL, Fault.PREDICTION):
        given = batch.given_labels if fault == Fault.LABEL else batch.given_scores
        (value,) = plain(given[row])
        what = f"the label {value!r}"
        remedy = _label_remedy(value, given, problem, fault == Fault.LABEL)
    elif fault == Fault.WEIGHT and batch.weights is not None:
        what = repr(plain(batch.weights[row])[0])
    elif fault == Fault.NAN and scores.dtype.kind in "iu":
        what, remedy = "an integer beyond 2**53", "Such scores cannot be compared exactly; rescale them"
    elif fault == Fault.RANGE:
        scores = scores.astype(np.float64)
        what = f"the value {scores[np.argmax((scores < 0) | (scores > 1))]:.9g}, which is no probability,"
    elif fault == Fault.SUM:
        what = f"probabilities that sum to {scores.astype(np.float64).sum():.9g}, not 1,"
    where = "at" if number is None else f"in batch {number},"
    return ValueError(f"{argument} has {what} {where} {index_text(position, shape)}. {remedy}.")


def explain_streamed(fault: Fault, batch_number: int, position: int, problem: Problem) -> ValueError:
    """The error for a bad row whose batch is gone. Rows are counted in C order."""
    argument, what, remedy = _TEXTS[fault]
    return ValueError(f"{argument} has {what} in batch {batch_number}, row {position // problem.n_labels}. {remedy}.")


def explain_mixed_signs(problem: Problem, batch: Batch | None) -> ValueError:
    """The error for two classes labelled with both -1 and 0."""
    where = "y has the label -1"
    for name, values in (("y", batch.labels), ("scores", batch.scores[..., 0])) if batch else ():
        if (minus := to_numpy(values).astype(np.float64) == -1).any():
            where = f"{name} has the label -1 at {index_text(int(minus.argmax()), minus.shape)}"
            break
    three = ", or classes=[-1, 0, 1] for three classes" if problem.form == Form.HARD else ""
    return ValueError(
        f"{where}, and the label 0 occurs too. Two classes are 0/1 or -1/+1; "
        f"pass ignore=-1 if it marks unlabelled rows{three}."
    )
