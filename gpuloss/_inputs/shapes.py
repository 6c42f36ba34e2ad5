"""Find the rows and the class axis, and refuse shapes that could mean two things."""

import numbers
from typing import Any, NamedTuple

from .._backend import Array
from .options import Options


class Arranged(NamedTuple):
    scores: Array
    """The rows' axes, then the columns."""
    labels: Array | None
    class_axis: int | None
    """The axis that was moved to the end, if any."""


def move_last(array: Array, axis: int) -> Array:
    if axis in (-1, array.ndim - 1):
        return array
    axes = list(range(array.ndim))
    axes.append(axes.pop(axis))
    return array.transpose(axes)


def _mismatch(labels: Array, scores: Array, expected: tuple[int, ...], axis: int | None) -> ValueError:
    text = f"y has the shape {labels.shape}, but scores of the shape {scores.shape} need {expected}"
    others = [a for a in range(scores.ndim) if scores.shape[:a] + scores.shape[a + 1 :] == labels.shape]
    if axis is not None and others:
        return ValueError(f"{text}. If axis {others[0]} holds the classes, pass class_axis={others[0]}")
    return ValueError(f"{text}: one label for each row")


def arrange(labels: Array | None, scores: Array, options: Options) -> Arranged:
    axis = options.get("class_axis", -1)
    multilabel = options.get("multilabel", False)
    if scores.ndim == 0:
        raise ValueError("scores must be an array with one entry for each row, not a single value")
    if axis is not None and (not isinstance(axis, numbers.Integral) or not -scores.ndim <= axis < scores.ndim):
        raise ValueError(f"class_axis is {axis!r}, but scores of the shape {scores.shape} have no such axis")
    if multilabel and (axis is None or scores.ndim < 2):
        raise ValueError("multilabel=True needs an axis of labels, such as N x K scores; leave it out for one label")
    if multilabel and scores.ndim > 2 and "class_axis" not in options:
        raise ValueError(f"multilabel scores of the shape {scores.shape} need class_axis, the axis of the labels")

    if multilabel or axis is None or scores.ndim == 1 or options.get("kind") == "labels":
        if labels is not None and labels.shape != scores.shape:
            if multilabel or {labels.shape, scores.shape} != {(scores.size,), (scores.size, 1)}:
                raise _mismatch(labels, scores, scores.shape, None)
            labels, scores = labels.reshape(-1), scores.reshape(-1)
        if multilabel and axis is not None:
            return Arranged(
                move_last(scores, axis)[..., None], None if labels is None else move_last(labels, axis), axis
            )
        return Arranged(scores[..., None], labels, None)

    moved = move_last(scores, axis)
    if moved.shape[-1] == 0:
        raise ValueError(f"scores of the shape {scores.shape} have no classes")
    if labels is not None and labels.shape != moved.shape[:-1]:
        if labels.ndim == scores.ndim and move_last(labels, axis).shape == (*moved.shape[:-1], 1):
            return Arranged(moved, move_last(labels, axis)[..., 0], axis)
        if labels.shape == scores.shape:
            raise ValueError(
                f"y and scores both have the shape {scores.shape}, which is ambiguous. For one-hot labels pass "
                f"y.argmax({axis}); for several labels a row, multilabel=True; for one binary score an element, "
                'class_axis=None; for hard predictions, kind="labels"'
            )
        raise _mismatch(labels, scores, moved.shape[:-1], axis)
    return Arranged(moved, labels, axis)


def spread(xp: Any, name: str, array: Array, shape: tuple[int, ...], axis: int | None, multilabel: bool) -> Array:
    """Broadcast per-row values from the leading axes of the labels."""
    if array.shape == shape and not (multilabel and axis is not None):
        return array
    given = array.shape
    if axis is not None and multilabel and array.ndim == len(shape):
        array = move_last(array, axis)
    elif axis is not None and array.ndim == len(shape) + 1 and given[axis] == 1:
        array = move_last(array, axis)[..., 0]
    if array.ndim > len(shape) or any(n not in (1, m) for n, m in zip(array.shape, shape, strict=False)):
        raise ValueError(f"{name} has the shape {given}, which does not match the leading axes of the rows, {shape}")
    return xp.broadcast_to(array[(..., *[None] * (len(shape) - array.ndim))], shape)
