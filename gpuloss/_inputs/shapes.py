"""Find the rows and the class axis, and refuse shapes that could mean two things."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._backend import Array, to_numpy
from .batch import Batch
from .encoding import is_numeric
from .options import Options
from .problem import Problem


def move_last(array: Array, axis: int) -> Array:
    if axis in (-1, array.ndim - 1):
        return array
    axes = list(range(array.ndim))
    axes.append(axes.pop(axis))
    return array.transpose(axes)


def _long_axes(shape: tuple[int, ...]) -> list[int]:
    """A shape without its axes of length 1, which may come and go without changing the order of anything."""
    return [length for length in shape if length != 1]


def _mismatch(labels: Array, scores: Array, expected: tuple[int, ...], options: Options) -> ValueError:
    text = f"y has the shape {labels.shape}, but scores of the shape {scores.shape} need {expected}"
    axes = [a for a in range(scores.ndim) if scores.shape[:a] + scores.shape[a + 1 :] == labels.shape]
    if options.get("multilabel"):
        advice = ". With one label a row, leave multilabel out" if axes else ": 0 or 1 for each score"
    elif axes and options.get("kind") == "labels":
        advice = f'. If axis {axes[-1]} holds a score for each class, leave kind="labels" out'
    elif axes and options.get("kind") == "log_likelihood":
        advice = f'. If axis {axes[-1]} holds a log-probability for each class, pass kind="logits"'
    elif axes:
        advice = f". If axis {axes[0]} holds the classes, pass class_axis={axes[0]}"
    elif _long_axes(labels.shape) == _long_axes(scores.shape):
        advice = ". For one binary score an element, pass class_axis=None"
    elif labels.shape[:-1] == scores.shape:
        advice = ". The true labels come first, then the scores. If y does hold the labels, one-hot, pass y.argmax(-1)"
    elif scores.shape[1:-1] == labels.shape:
        advice = ". If scores lists several outputs or models, pass one of them"
    else:
        advice = ": one label for each row"
    return ValueError(text + advice)


def _ambiguous(shape: tuple[int, ...], axis: int, hard: bool) -> ValueError:
    if hard:
        return ValueError(
            f"y has the shape {shape} and is one-hot along axis {axis}, which is ambiguous. For one class a row pass "
            f"y.argmax({axis}) and scores.argmax({axis}), or idxmax(axis=1) of data frames; "
            "for several labels a row, multilabel=True; for a label in each element, class_axis=None"
        )
    return ValueError(
        f"y and scores both have the shape {shape}, which is ambiguous. For one-hot labels pass y.argmax({axis}), "
        "or y.idxmax(axis=1) of a data frame; for several labels a row, multilabel=True; "
        'for soft labels, y=None with reference=y and reference_kind="probabilities"; '
        'for one binary score an element, class_axis=None; for hard predictions, kind="labels"'
    )


def with_row_axis(labels: Array, scores: Array, options: Options, earlier: Problem | None) -> tuple[Array, Array]:
    """Give a batch of one row the axis back that ``squeeze`` took from it."""
    axis, multilabel = options.get("class_axis", -1), options.get("multilabel", False)
    if scores.ndim == 0:
        return (labels.reshape(1), scores.reshape(1)) if labels.size == 1 else (labels, scores)
    columns = scores.size if labels.ndim == 0 else 1
    if earlier is not None:
        columns = earlier.n_labels if multilabel else earlier.columns
    if columns == 1 or not isinstance(axis, numbers.Integral):
        return labels, scores
    if -scores.ndim <= axis < scores.ndim and scores.ndim > 1 and scores.shape[axis] == columns:
        return labels, scores
    restored = scores[..., None] if axis in (0, -2) and scores.ndim == 1 else scores[None]
    if not (-restored.ndim <= axis < restored.ndim and restored.shape[axis] == columns):
        return labels, scores
    fits = labels.size * (1 if multilabel else columns) == scores.size
    return labels, restored if fits else scores


def _elementwise(labels: Array | None, scores: Array, options: Options) -> tuple[Array | None, Array]:
    """Labels and scores that pair element by element, in one shape."""
    if labels is None or labels.shape == scores.shape:
        return labels, scores
    if _long_axes(labels.shape) != _long_axes(scores.shape):
        raise _mismatch(labels, scores, scores.shape, options)
    shape = labels.shape if 0 < labels.ndim < scores.ndim and not options.get("multilabel") else scores.shape
    return labels.reshape(shape), scores.reshape(shape)


def arrange(labels: Array | None, scores: Array, options: Options) -> tuple[Array, Array | None, int | None]:
    """The scores with the rows' axes and then the columns, the labels, and the axis that was moved to the end."""
    axis = options.get("class_axis", -1)
    multilabel = options.get("multilabel", False)
    if scores.ndim == 0:
        raise ValueError("scores must be an array with one entry for each row, not a single value")
    if axis is not None and (not isinstance(axis, numbers.Integral) or not -scores.ndim <= axis < scores.ndim):
        raise ValueError(f"class_axis is {axis!r}, but scores of the shape {scores.shape} have no such axis")
    if multilabel and (axis is None or scores.ndim < 2):
        raise ValueError("multilabel=True needs an axis of labels, such as N x K scores; leave it out for one label")
    if multilabel and labels is not None and scores.shape == (*labels.shape[::-1], 2) and labels.ndim == 2:
        raise ValueError(
            f"scores of the shape {scores.shape} seem to list two columns for each label, as scikit-learn's "
            "predict_proba does; pass numpy.array(scores)[:, :, 1].T"
        )
    if multilabel and scores.ndim > 2 and "class_axis" not in options:
        raise ValueError(f"multilabel scores of the shape {scores.shape} need class_axis, the axis of the labels")

    if multilabel or axis is None or scores.ndim == 1 or options.get("kind") in ("labels", "log_likelihood"):
        labels, scores = _elementwise(labels, scores, options)
        if multilabel and axis is not None:
            return move_last(scores, axis)[..., None], None if labels is None else move_last(labels, axis), axis
        return scores[..., None], labels, None

    moved = move_last(scores, axis)
    rows = moved.shape[:-1]
    if moved.shape[-1] == 0:
        raise ValueError(f"scores of the shape {scores.shape} have no classes")
    if labels is not None and labels.shape != rows:
        if _long_axes(labels.shape) == _long_axes(rows):
            return moved, labels.reshape(rows), axis
        if labels.shape == scores.shape:
            raise _ambiguous(scores.shape, axis, hard=False)
        raise _mismatch(labels, scores, rows, options)
    return moved, labels, axis


def _is_one_hot(values: Array, axis: int) -> bool:
    """Whether each row holds one 1, and otherwise 0, along this axis. The first row nearly always settles it."""
    rows = move_last(values, axis)
    if np.count_nonzero(to_numpy(rows[(0,) * (rows.ndim - 1)])) != 1:
        return False
    return bool(((rows != 0).sum(axis=-1) == 1).all() and (rows.max(axis=-1) == 1).all())


def refuse_one_hot(batch: Batch, names: Sequence[Any] | None, options: Options) -> None:
    """Refuse hard labels that are one-hot rows, whose cells would be counted as rows of their own."""
    labels, stated = batch.labels, options.get("class_axis", -1)
    if labels is None or labels.ndim < 2 or stated is None or not is_numeric(labels):
        return
    for axis in (-1, 1) if "class_axis" not in options and labels.ndim > 2 else (stated,):
        if not -labels.ndim <= axis < labels.ndim or (length := labels.shape[axis]) < 2:
            continue
        if names is not None and len(names) not in (2, length):
            continue
        batch.repeatable = False
        # One row with a single 1 says little, unless the prediction is like it.
        evidence = [labels] if labels.size > length else [labels, batch.scores[..., 0]]
        if all(is_numeric(values) and _is_one_hot(values, axis) for values in evidence):
            raise _ambiguous(labels.shape, axis, hard=True)


def spread(xp: Any, name: str, array: Array, shape: tuple[int, ...], axis: int | None, multilabel: bool) -> Array:
    """Broadcast per-row values from the leading axes of the labels."""
    if array.shape == shape and not (multilabel and axis is not None):
        return array
    given = array.shape
    if axis is not None and multilabel and array.ndim == len(shape):
        array = move_last(array, axis)
    elif axis is not None and array.ndim == len(shape) + 1 and given[axis] == 1:
        array = move_last(array, axis)[..., 0]
    elif _long_axes(given) == _long_axes(shape) and (array.ndim > len(shape) or not multilabel):
        array = array.reshape(shape)
    elif array.ndim > len(shape) and array.size == given[0]:
        array = array.reshape(-1)
    if array.ndim > len(shape) or any(n not in (1, m) for n, m in zip(array.shape, shape, strict=False)):
        raise ValueError(f"{name} has the shape {given}, which does not match the leading axes of the rows, {shape}")
    return xp.broadcast_to(array[(..., *[None] * (len(shape) - array.ndim))], shape)
