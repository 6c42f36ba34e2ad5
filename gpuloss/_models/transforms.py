"""MATLAB's score transforms."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._backend import Array, to_numpy
from .._inputs import one_of


def _sigmoid(x: Array) -> Array:
    return np.exp(-np.logaddexp(0, -x))


def _softmax(x: Array) -> Array:
    mass = np.exp(x - x.max(axis=1, keepdims=True))
    return mass / mass.sum(axis=1, keepdims=True)


def _is_max(x: Array) -> Array:
    return np.where(np.isnan(x), np.nan, x.argmax(axis=1)[:, None] == np.arange(x.shape[1]))


TRANSFORMS: dict[str, Callable[[Array], Array]] = {
    "logit": _sigmoid,
    "invlogit": lambda x: np.log(x) - np.log1p(-x),
    "doublelogit": lambda x: _sigmoid(2 * x),
    "symmetric": lambda x: 2 * x - 1,
    "symmetriclogit": lambda x: np.tanh(x / 2),
    "sign": np.sign,
    "ismax": _is_max,
    "symmetricismax": lambda x: 2 * _is_max(x) - 1,
    "softmax": _softmax,
}


def check_transform(transform: Any) -> Any:
    if not callable(transform):
        one_of("score_transform", transform, (None, "none", *TRANSFORMS))
    return None if transform == "none" else transform


def posteriors(logits: Array) -> Array:
    """In float64, in the library and on the device of the logits."""
    if hasattr(logits, "softmax"):
        return logits.double().softmax(1) if logits.ndim > 1 else logits.double().sigmoid()
    return (_softmax if logits.ndim > 1 else _sigmoid)(logits.astype(np.float64))


def transformed(scores: Array, kind: str, transform: Any) -> tuple[Array, str]:
    """A transform of each class's score, and what the result is. One binary score counts as two columns."""
    scores, signed = to_numpy(scores).astype(np.float64), scores.ndim == 1 and kind == "decision"
    if scores.ndim == 1:
        scores = np.stack([-scores if signed else 1 - scores, scores], axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        result = np.asarray((transform if callable(transform) else TRANSFORMS[transform])(scores))
    if result.shape != scores.shape:
        raise ValueError(f"score_transform must keep the shape {scores.shape} of the scores, but gave {result.shape}")
    sums_to_one = transform in ("softmax", "ismax") or (signed and transform in ("logit", "doublelogit"))
    return result, "probabilities" if sums_to_one else "decision"
