"""A model's features and labels, checked against each other and against those of training."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._backend import Array, to_numpy
from .._inputs import IGNORED_CODE, brief, check_ignore, encode, plain
from .._inputs.frames import header_of, selected


def labels_of(y: Any, name: str = "y") -> Array:
    labels = to_numpy(y)
    if labels.ndim != 1 and labels.shape[1:] != (1,):
        raise ValueError(f"{name} must hold one value for each row, not the shape {labels.shape}")
    return labels.reshape(-1)


def _columns(X: Any) -> list[Any]:
    """The names of a table's columns; none for anything else."""
    return (header_of(X) or []) if len(getattr(X, "shape", ())) == 2 else []


def without_column(X: Any, name: Any) -> Any:
    """A data frame without this column, if it has it."""
    columns = _columns(X)
    return selected(X, [place for place, own in enumerate(columns) if own != name]) if name in columns else X


def features_and_labels(X: Any, y: Any) -> tuple[Any, Any]:
    """X and y as they are; or, if y names a column of X, the other columns and that one."""
    if not isinstance(y, str | int):
        return X, y
    if not (columns := _columns(X)):
        raise ValueError(f"y is {y!r:.60}, and only a data frame has such a column; pass the labels")
    if (count := columns.count(y)) != 1:
        raise ValueError(f"y must name one column of X, but {count} of {brief(columns)} are named {y!r:.60}")
    return without_column(X, y), X[y]


def codes_of(y: Any, classes: Sequence[Any], ignore: Any = None) -> Array:
    """Each label's index among the classes."""
    labels = labels_of(y)
    codes = encode(np, labels, classes, check_ignore(ignore))
    if (unknown := (codes < 0) & (codes != IGNORED_CODE)).any():
        row = int(unknown.argmax())
        raise ValueError(
            f"y has the label {labels[row : row + 1].tolist()[0]!r} at row {row}, which is not among the "
            f"classes of training, {brief(classes)}"
        )
    return codes


def n_rows(X: Any) -> int:
    return int(X.shape[0] if hasattr(X, "shape") else len(X))


def require_same_length(X: Any, y: Array) -> None:
    if n_rows(X) != len(y):
        raise ValueError(f"X has {n_rows(X)} rows, but y has {len(y)}")


def in_training_order(X: Any, training: Any, model: Any) -> Any:
    """A data frame with its columns in the order that the model was trained on."""
    checks_names = hasattr(model, "feature_names_in_")
    given, wanted = _columns(X), plain(model.feature_names_in_) if checks_names else _columns(training)
    if not given or not wanted or given == wanted:
        return X
    if set(given) == set(wanted):
        places = {name: place for place, name in enumerate(given)}
        return selected(X, [places[name] for name in wanted])
    if checks_names:  # such a model refuses other columns itself, unless it does not use them
        return X
    raise ValueError(
        f"X has the columns {brief(given)}, but the model was trained on {brief(wanted)}; "
        "select and name the columns as in training"
    )
