"""MATLAB's score transforms, and the form in which metrics read a model's scores."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .._backend import Array, to_numpy
from .._inputs import one_of
from .._metrics import MARGIN_LOSSES, needs_probabilities
from .._scan import Loss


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


def _reads_scores_as_given(name: Any) -> bool:
    if isinstance(name, Loss):
        return bool(name.fields & {"score", "margin"})
    return callable(name) or name in (*MARGIN_LOSSES, "edge")


def as_read(
    scores: Array, kind: str, transform: Any, names: Iterable[Any] | None, threshold: Any = None
) -> tuple[Array, dict[str, Any]]:
    """A model's scores as these metrics must read them; and their `kind`, and any `threshold`, as options.

    A network's scores are its posteriors. Where only their order or logarithm matters, its logits give those exactly.
    """
    names = list(names or ())
    if kind == "logits" and (transform is not None or any(map(_reads_scores_as_given, names))):
        scores, kind = posteriors(scores), "probabilities"
        if transform is None and threshold is not None:  # it was given for the logits
            threshold = _sigmoid(np.asarray(to_numpy(threshold), np.float64))
    if transform is not None:
        scores, kind = transformed(scores, kind, transform)
    wanted = [name for name in names if isinstance(name, str) and needs_probabilities(name)]
    if kind == "decision" and wanted:
        source = "its score_transform does not give them" if transform else "this model gives decision values"
        raise ValueError(
            f"{wanted[0]} needs probabilities, and {source}; calibrate the model, or choose a score_transform that does"
        )
    return scores, {"kind": kind} if threshold is None else {"kind": kind, "threshold": threshold}
