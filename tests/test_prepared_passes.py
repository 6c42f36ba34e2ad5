"""Calls that differ in a single property never share a prepared pass that is wrong for one of them."""

import numpy as np
import pytest

import gpuloss as gl
from gpuloss._evaluation import plan, running
from gpuloss._scan import passes

from .support.oracle import BF16, close, sample

N = 24
Y, SCORES = sample(np.random.default_rng(0), N, N, dtype=float)  # square, so that a transpose keeps the shape
BINARY_Y, BINARY = sample(np.random.default_rng(1), N, 1, "probabilities", float)
WEIGHTS = np.random.default_rng(2).random(N)
MANY = {"y": Y, "scores": SCORES, "metrics": ["log_loss", "f1", "ece"], "kind": "logits"}
TWO = {"y": BINARY_Y, "scores": BINARY, "metrics": ["log_loss", "f1", "ece"], "kind": "probabilities"}


def strided(array):
    return np.stack([array, array[::-1]], axis=1)[:, 0]


def unaligned(array):
    return np.append(array.dtype.type(0), array)[1:].reshape(array.shape)


PAIRS = {
    "strides of scores": (MANY, {"scores": SCORES.T}),
    "direction of scores": (MANY, {"scores": SCORES[::-1]}),
    "strides of labels": (MANY, {"y": strided(Y)}),
    "strides of weights": (MANY | {"weights": WEIGHTS}, {"weights": strided(WEIGHTS)}),
    "alignment": (MANY, {"scores": unaligned(SCORES)}),
    "rows": (MANY, {"y": Y[:-5], "scores": SCORES[:-5]}),
    "dtype of scores": (MANY | {"scores": SCORES.astype(np.float16)}, {"scores": SCORES.astype(BF16)}),
    "dtype of labels": (MANY, {"y": Y.astype(float)}),
    "weights": (MANY, {"weights": WEIGHTS}),
    "ignore": (MANY | {"ignore": int(Y[0])}, {"ignore": int(Y[1])}),
    "class_axis": (MANY, {"class_axis": 0}),
    "prior": (MANY, {"prior": "uniform"}),
    "metrics": (MANY, {"metrics": ["brier", "f1", "ece"]}),
    "bins": (MANY, {"bins": 4}),
    "classes": (MANY | {"classes": range(N)}, {"classes": range(N - 1, -1, -1)}),
    "kind": (TWO, {"kind": "logits"}),
    "threshold": (TWO | {"threshold": 0.3}, {"threshold": 0.6}),
    "positive": (TWO, {"positive": 0}),
    "signed labels": (TWO, {"y": 2 * BINARY_Y - 1}),
    "values under score_prior": (TWO | {"score_prior": "uniform"}, {"y": np.maximum(BINARY_Y, BINARY_Y[::-1])}),
}


def forget():
    passes.prepare.cache_clear(), plan._plan_from.cache_clear(), running._earlier_calls.clear()


@pytest.mark.parametrize("name", PAIRS)
def test_one_shot_calls(backend, use, name):
    first, change = PAIRS[name]
    calls = [first, first | change]
    forget()
    found = [dict(gl.evaluate(**call)) for call in (*calls, *calls, *calls)]
    use("numpy")
    expected = []
    for call in calls:
        forget()
        expected.append(close(dict(gl.evaluate(**call)), call["scores"].dtype))
    assert found == expected * 3


@pytest.mark.parametrize(
    "name", [name for name, (_, change) in PAIRS.items() if change.keys() <= {"y", "scores", "weights"}]
)
def test_batches_of_a_stream(backend, name):
    if "score_prior" in (first := PAIRS[name][0]) or name == "signed labels":
        first = TWO
    batches = [first, first | PAIRS[name][1] if name != "signed labels" else first] * 3
    evaluator = gl.Evaluator(first["metrics"], kind=first["kind"])
    for batch in batches:
        evaluator.update(batch["y"], batch["scores"], batch.get("weights"))
    y, scores = (np.concatenate([batch[key].astype(float) for batch in batches]) for key in ("y", "scores"))
    weights = np.concatenate([batch.get("weights", np.ones(len(batch["y"]))) for batch in batches])
    expected = gl.evaluate(y, scores, first["metrics"], kind=first["kind"], weights=weights)
    assert dict(evaluator.result()) == close(dict(expected), first["scores"].dtype)
