"""Which columns or array of a file are its scores, and for which classes."""

import re
import shlex
from argparse import Namespace
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array
from .._inputs import brief, distinct, is_index, match_columns, match_labels, value_of
from .._inputs.columns import is_printed_array, may_be_no_class, refuse_true_class_first, stems
from .._inputs.display import titles_of
from .._inputs.spare_columns import unproven_classes, unproven_indices
from .advice import DROP_MISSING
from .arrays import Arrays
from .files import Source, find, require
from .roles import Labels, ignored_rows, stored_classes, unclaimed, values_of
from .rows import are_equal, swapped
from .tables import GapError, Table

_NO_SCORE = re.compile(
    r"(?i)((train|val|valid|eval|test|sample|global|log|bce|ce)[_ .])?"
    r"(loss|nll|entropy|epoch|step|fold|seed|weight|time|latency)"
)
_SURELY_A_SCORE = re.compile(r"(?i)score|prob|logit|^p($|_)")
_TELLING_ROWS = 10


class Scores(NamedTuple):
    """Where a file's scores are."""

    source: Source
    columns: list[str]
    classes: Sequence[Any] | None

    @property
    def is_one_column(self) -> bool:
        """Whether a table has one number for each row."""
        return isinstance(self.source, Table) and len(self.columns) == 1 and not self.source.is_list(self.columns[0])


def _no_scores(source: Source, others: list[str], arguments: Namespace) -> ValueError:
    remedies = ["name them with --scores"]
    if any(not is_index(name) for name in others):
        remedies.append("for predicted class names, pass --kind labels")
    if ".jsonl" in source.path.suffixes or ".ndjson" in source.path.suffixes:
        remedies.append("if they lie in a nested object, give each a field of its own, or put them in a list")
    if label := find(source.names, arguments.label):
        remedies.append("if this is the file of the true labels, pass it with --labels")
        remedies.append(f"if its {label!r} is a prediction, pass --scores {shlex.quote(label)} and the truth second")
    return ValueError(f"{source.path} has no column of scores among {brief(source.names)}; {'; '.join(remedies)}")


def _refuse_leftovers(table: Table, others: list[str], numeric: list[str]) -> None:
    """Where at most one column holds numbers, and --scores does not say that those are the scores."""
    if numeric and _SURELY_A_SCORE.search(numeric[0]):
        return
    remedy = f"; if {numeric[0]!r} is the score, pass --scores {shlex.quote(numeric[0])}" if numeric else ""
    for name in [name for name in others if name not in numeric and not is_index(name)]:
        if is_printed_array(cell := table.first_text(name)):
            raise ValueError(
                f"{table.path} has text such as {cell!r:.40} in the column {name!r}. If it holds the scores, "
                f"save them as plain numbers, in a column for each class{remedy}"
            )
    if numeric and _NO_SCORE.fullmatch(numeric[0]):
        raise ValueError(f"{table.path} has numbers only in {numeric[0]!r}, which is not named like a score{remedy}")


def _array_scores(source: Arrays, others: list[str], arguments: Namespace) -> Scores:
    usual = [name for name in others if name.lower() in ("scores", "logits", "probabilities")]
    if len(others := usual or others) != 1:
        raise ValueError(f"{source.path} has the arrays {brief(source.names)}; name that of the scores with --scores")
    stored, given = stored_classes(source), arguments.classes
    if stored and given and stored != given and set(stored) == set(given):
        raise ValueError(
            f"{source.path} has the classes {brief(stored)}, but --classes lists them in another order; "
            "leave it out, and name a positive class with --positive"
        )
    return Scores(source, others, given or stored)


def truth_for(names: list[Any], classes: Sequence[Any]) -> Sequence[Any]:
    """The names of multilabel truth, in the order of the classes that they stand for."""
    if set(names) == set(classes):
        return classes
    spelt = {str(name): name for name in names}
    return [spelt[name] for name in match_labels(list(spelt), list(map(str, classes))) or spelt]


def _refuse_shared_flags(table: Table, columns: list[str]) -> None:
    """A column of 0 and 1 in both files, such as is_test, would be scored against itself."""
    whole = [name for name in columns if table.whole_numbers(name) is not None]
    flags = [name for name in whole if set(np.unique(table.numbers([name])).tolist()) == {0, 1}]
    if flags and len(whole) < len(columns):
        raise ValueError(
            f"{flags[0]!r} holds only 0 and 1, unlike the other scores. If it is a score, list them all with --scores; "
            "if it describes the rows, add it to --key"
        )


def _multilabel_scores(
    columns: list[str], chosen: bool, labels: Labels, classes: Sequence[Any] | None, arguments: Namespace
) -> tuple[list[str], Sequence[Any]]:
    if labels.names is None:
        if not chosen:
            raise ValueError(
                "with --multilabel, give the labels as a second table with named columns, or list --scores"
            )
        return columns, classes or columns
    if not chosen and all(find(columns, name) for name in labels.names):
        columns = [column for column in columns if find(labels.names, column)]
    if not chosen and len(columns) > 1 and match_labels(list(map(str, labels.names)), columns) is None:
        raise ValueError(
            f"the columns {brief(columns)} are not named after the labels {brief(labels.names)}; "
            "list them with --scores, in the order of the labels"
        )
    column_of = dict(zip(truth_for(labels.names, columns), columns, strict=True))
    if isinstance(arguments.threshold, list) and classes is None and list(column_of) != labels.names:
        raise ValueError("the two files order the labels differently; give --threshold as NAME=T,NAME=T")
    order = truth_for(labels.names, classes) if classes else labels.names
    return [column_of[name] for name in order], classes or order


def _without_labels(columns: list[str], chosen: bool) -> tuple[list[str], Sequence[Any] | None]:
    """Only a shared prefix or suffix, or names that are numbers, can then say that the columns are classes."""
    if len(columns) == 1:
        return match_columns(columns, True, [0, 1], None)
    names = [value_of(stem) for stem in stems(columns)]
    if not chosen and names == columns:
        raise ValueError(f"no labels say which of {brief(columns)} are classes; list them with --scores or --classes")
    return match_columns(columns, True, names, None)


def find_scores(
    source: Source,
    chosen: Sequence[str],
    arguments: Namespace,
    labels: Labels,
    present: Sequence[Any],
    classes: Sequence[Any] | None,
    shared: Sequence[str],
) -> Scores:
    """The scores that are `chosen`, or else the only ones that there can be.

    `present` are the labels that occur, and `classes` those that --classes or earlier files settled.
    `shared` are the columns that may be keys.
    """
    others = [require(source, name, "scores") for name in chosen] or [
        name for name in unclaimed(source, arguments) if name not in shared
    ]
    keys = [name for name in others if is_index(name) and not source.has_fractions(name)]
    named = [name for name in others if chosen or name not in keys]
    if isinstance(source, Table) and arguments.kind != "labels" and not chosen:
        gappy = [name for name in named if arguments.drop_missing and source.is_blank(name)]
        named = [name for name in named if source.is_numeric(name) or source.is_list(name)] or gappy
        if len(named) < 2 and not any(map(source.is_list, others)) and arguments.kind != "log_likelihood":
            _refuse_leftovers(source, others, named)
    if not named:
        raise _no_scores(source, others, arguments)
    if isinstance(source, Arrays):
        return _array_scores(source, named, arguments)
    if lists := [name for name in others if source.is_list(name)]:
        if len(lists) > 1:
            raise ValueError(f"{source.path} has the list columns {brief(lists)}; choose with --scores")
        return Scores(source, lists, classes)
    if arguments.kind in ("labels", "log_likelihood") and not arguments.multilabel:
        if len(named) != 1:
            raise ValueError(f"{source.path} has the columns {brief(named)}; name the one to evaluate with --scores")
        if (
            arguments.kind == "labels"
            and not chosen
            and present
            and set(present).isdisjoint(values_of(source, named[0]).tolist())
        ):
            raise _no_scores(source, [], arguments)
        return Scores(source, named, classes)
    try:
        if labels.y is None and not (present or classes):
            return Scores(source, *_without_labels(named, bool(chosen)))
        if arguments.multilabel and labels.y is not None:
            if not chosen:
                _refuse_shared_flags(source, named)
            return Scores(source, *_multilabel_scores(named, bool(chosen), labels, classes, arguments))
        # A blank column that is named after a class counts, so that the error is about its cells.
        blank = [name for name in others if source.is_blank(name) and any(str(label) in name for label in present)]
        numeric = [name for name in others if source.is_numeric(name) or name in named + blank]
        titles = titles_of(arguments.names, arguments.classes)
        columns, classes = match_columns(numeric, bool(chosen), present, classes, titles, keys)
        if classes is None and len(columns) == 2 and labels.columns:
            refuse_true_class_first(labels.columns[0], columns)
        return Scores(source, columns, classes)
    except ValueError as error:
        raise ValueError(f"in {source.path}, {error}") from None


def _refuse_second_header(found: Scores, y: Array, predicted: Array, arguments: Namespace) -> None:
    """Files that were joined end to end have one. Among predicted labels it would count as a row."""
    if y.dtype == predicted.dtype == object and y.shape == predicted.shape:
        for row in np.flatnonzero(predicted == found.columns[0]):
            if find([str(y[row])], arguments.label):
                raise ValueError(
                    f"{found.source.path} repeats its header at row {row}; remove that line, "
                    "or if it is a row, list all the classes with --classes"
                )


def refuse_confidences(found: Scores, y: Array, arguments: Namespace) -> None:
    """Beside labels that are not the true ones, one score may be the confidence in those, and no class's score."""
    source, (name, *_), _ = found
    own = find(source.names, arguments.label)
    if own and found.is_one_column and arguments.kind != "labels" and not are_equal(values_of(source, own), y):
        raise ValueError(
            f"the {own!r} in {source.path} is not the true one. If it is a prediction and {name!r} the confidence in "
            f"it, pass --scores {shlex.quote(own)} --kind labels; if {name!r} scores one class in every row, "
            f"pass --scores {shlex.quote(name)}"
        )


def _foretells(values: Sequence[Any], y: Array) -> bool:
    """Whether a column has two values, which go with the two of the labels as predictions would."""
    if len(set(values)) != 2 or len(labels := distinct(y)) < 2:
        return False
    return bool(abs(np.corrcoef(np.asarray(values) == values[0], y == labels[0])[0, 1]) > 0.3)


def refuse_top_probability(found: Scores, y: Array, scores: Array, arguments: Namespace) -> None:
    """One score that is never below a half, beside a column of predictions, may be the confidence in those."""
    source, (name, *_), _ = found
    if not found.is_one_column or arguments.kind in ("labels", "log_likelihood") or np.shape(y) != scores.shape:
        return
    if len(scores) >= _TELLING_ROWS and np.fmin.reduce(scores) >= 0.5 and np.fmax.reduce(scores) <= 1:
        for other in [own for own in unclaimed(source, arguments) if own != name]:
            if _foretells(source.texts(other), y):
                raise ValueError(
                    f"no {name!r} in {source.path} is below 0.5. If it is the confidence in a prediction such as "
                    f"{other!r}, pass --scores {shlex.quote(other)} --kind labels; if it scores one class in every "
                    f"row, pass --scores {shlex.quote(name)}"
                )


def refuse_unproven_class(found: Scores, scores: Array, present: Sequence[Any], arguments: Namespace) -> None:
    """Where --classes does not say that each column is a class. `present` are the labels that occur."""
    source, columns, classes = found
    if len(columns) < 2:
        return
    if classes:
        unproven = unproven_classes(scores, 1, columns, classes)
    else:
        unproven = [] if arguments.names else unproven_indices(scores, 1, columns)
    known = {*present, *(arguments.ignore or ())}
    if absent := [name for name in unproven if name not in known]:
        label = columns[classes.index(absent[0])] if classes else absent[0]
        raise ValueError(f"in {source.path}, {may_be_no_class(label, len(columns))}")


def count_rows(found: Scores, arguments: Namespace) -> int:
    return len(found.source if isinstance(found.source, Table) else read_scores(found, None, arguments))


def read_scores(found: Scores, y: Array, arguments: Namespace) -> Array:
    """A table's rows whose label is ignored may have anything in the place of their scores."""
    source, columns, _ = found
    if isinstance(source, Arrays):
        return swapped(np.atleast_1d(source[columns[0]]), arguments)
    skipped = ignored_rows(y, arguments)
    if arguments.kind == "labels" and not arguments.multilabel:
        predicted = values_of(source, columns[0])
        if y is not None and not arguments.classes:
            _refuse_second_header(found, y, predicted, arguments)
        return np.where(skipped, predicted[np.argmin(skipped)], predicted) if np.any(skipped) else predicted
    try:
        scores = source.numbers(columns, skipped, arguments.drop_missing)
    except GapError as error:
        raise ValueError(f"{error}; {DROP_MISSING}") from None
    return scores[:, 0] if scores.shape[1] == 1 and not arguments.multilabel else scores
