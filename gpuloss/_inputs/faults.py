"""Put into words the bad values that a scan has flagged."""

from enum import IntEnum

import numpy as np

from .._backend import Array, to_numpy
from .batch import Batch
from .encoding import advise_ignoring, index_text, plain
from .label_advice import for_label, for_prediction
from .problem import Form, Problem


class Fault(IntEnum):
    """Why a row was refused. kernels/tally.cuh has room for 16."""

    LABEL = 0
    WEIGHT = 1
    GROUP = 2
    NAN = 3
    INFINITE = 4
    RANGE = 5
    SUM = 6
    PREDICTION = 7
    REFERENCE_NAN = 8
    REFERENCE_INFINITE = 9
    REFERENCE_RANGE = 10
    REFERENCE_SUM = 11
    REFERENCE_PREDICTION = 12

    @property
    def in_reference(self) -> "Fault":
        return Fault[f"REFERENCE_{self.name}"]

    @property
    def in_scores(self) -> "Fault":
        return Fault[self.name.removeprefix("REFERENCE_")]


_NOT_PROBABILITIES = (
    'For logits or log-probabilities pass kind="logits", and for other scores kind="decision"; '
    "divide percentages by 100"
)
_TEXTS = {
    Fault.LABEL: (
        "y",
        "an unknown label",
        "Each label must be a whole number that has a column of scores, or be in classes=; -1/+1 need "
        "classes=(-1, 1). Pass ignore= only for a value that marks rows to leave out, such as padding",
    ),
    Fault.WEIGHT: ("weights", "a bad weight", "Weights must be finite and not negative"),
    Fault.GROUP: (
        "by",
        "a value outside the declared groups",
        "It holds the names in groups=; or their places, from 0 to len(groups) - 1, where no name is such a number",
    ),
    Fault.NAN: ("scores", "NaN", "Mend the model's output, or mark the row's label and pass ignore="),
    Fault.INFINITE: (
        "scores",
        "+inf, or only -inf,",
        "A class may be masked with -inf, but the top score must be finite",
    ),
    Fault.RANGE: ("scores", "a probability outside [0, 1]", _NOT_PROBABILITIES),
    Fault.SUM: (
        "scores",
        "probabilities that do not sum to 1",
        "Pass a column for every class, along class_axis; or multilabel=True, with a 0/1 for each, if a row's labels "
        "are independent. Normalise the rows only if they are votes, or were rounded",
    ),
    Fault.PREDICTION: (
        "scores",
        "an unknown predicted label",
        'With kind="labels" each prediction must be one of the classes; for scores, pass their own kind',
    ),
}


def _texts(fault: Fault, problem: Problem) -> tuple[str, str, str]:
    """The argument, what it has, and the remedy."""
    argument, what, remedy = _TEXTS[fault.in_scores]
    if fault.in_scores == Fault.RANGE and problem.kind == "log_likelihood":
        what, remedy = "a positive log-likelihood", "If these are losses, such as those of cross_entropy, negate them"
    if fault != fault.in_scores:
        return "reference", what, remedy.replace("kind=", "reference_kind=")
    return argument, what, remedy


def explain(fault: Fault, position: int, problem: Problem, batch: Batch, number: int | None = None) -> ValueError:
    """The error for the first bad row of a batch that is still at hand; `number` is its place in a stream."""
    argument, what, remedy = _texts(fault, problem)
    shape = batch.labels.shape
    index = tuple(map(int, np.unravel_index(position, shape)))
    row = (*index[:-1], slice(index[-1], index[-1] + 1))
    matrix: Array = batch.given_scores if fault == fault.in_scores else batch.reference
    scores = to_numpy(matrix[index])
    if fault in (Fault.LABEL, Fault.PREDICTION):
        given = batch.given_labels if fault == Fault.LABEL else batch.given_scores
        (value,) = plain(given[row])
        what = f"the label {value!r}"
        remedy = (for_label if fault == Fault.LABEL else for_prediction)(value, problem, batch)
    elif fault == Fault.WEIGHT and batch.weights is not None:
        what = repr(plain(batch.weights[row])[0])
    elif fault.in_scores == Fault.NAN and scores.dtype.kind in "iu":
        what, remedy = "an integer beyond 2**53", "Such scores cannot be compared exactly; rescale them"
    elif fault.in_scores == Fault.RANGE and problem.kind != "log_likelihood":
        scores = scores.astype(np.float64)
        what = f"the value {scores[np.argmax((scores < 0) | (scores > 1))]:.9g}, which is no probability,"
    elif fault.in_scores == Fault.SUM:
        what = f"probabilities that sum to {scores.astype(np.float64).sum():.9g}, not 1,"
    where = "at" if number is None else f"in batch {number},"
    return ValueError(f"{argument} has {what} {where} {index_text(position, shape)}. {remedy}.")


def explain_streamed(fault: Fault, batch_number: int, position: int, problem: Problem) -> ValueError:
    """The error for a bad row whose batch is gone. Rows are counted in C order."""
    argument, what, remedy = _texts(fault, problem)
    if fault == Fault.LABEL and problem.multilabel:
        remedy = "Multilabel truth holds 0 and 1. Pass ignore= only for a value that marks cells to leave out"
    return ValueError(f"{argument} has {what} in batch {batch_number}, row {position // problem.n_labels}. {remedy}.")


def explain_mixed_signs(problem: Problem, batch: Batch | None) -> ValueError:
    """The error for two classes labelled with both -1 and 0."""
    three = ", or classes=[-1, 0, 1] for three classes" if problem.form == Form.HARD else ""
    where, remedy = "y has the label -1", "pass ignore=-1 if it marks unlabelled rows"
    if batch is not None:
        labels, predicted = (to_numpy(values).astype(np.float64) for values in (batch.labels, batch.scores[..., 0]))
        name, minus = ("y", labels == -1) if (labels == -1).any() else ("scores", predicted == -1)
        where = f"{name} has the label -1 at {index_text(int(minus.argmax()), minus.shape)}"
        if name == "scores" or (problem.form == Form.HARD and not (labels == 0).any()):
            remedy = "write y and scores the same way"
        else:
            remedy = f"pass {advise_ignoring(-1, problem.ignore)} if it marks unlabelled rows"
    return ValueError(f"{where}, and the label 0 occurs too. Two classes are 0/1 or -1/+1; {remedy}{three}.")
