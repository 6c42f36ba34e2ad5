"""Calls that differ in a single property never share a prepared pass that is wrong for one of them."""

import sys

import numpy as np
import pytest

import gpuloss as gl
from gpuloss._evaluation import plan, repeats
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
    "listed prior": (TWO | {"prior": [0.2, 0.8]}, {"prior": [0.8, 0.2]}),
    "mapped cost": (TWO | {"metrics": "mincost", "cost": {"fn": 5, "fp": 1}}, {"cost": {"fp": 5, "fn": 1}}),
    "ranked scores": (TWO | {"metrics": ["roc_auc", "break_even"]}, {"scores": BINARY[::-1].copy()}),
    "ranked matrix": (MANY | {"metrics": "roc_auc"}, {"scores": SCORES[::-1].copy()}),
    "binned scores": (TWO | {"metrics": "binned_roc_auc"}, {"scores": BINARY[::-1].copy()}),
    "reference": (MANY | {"y": None, "metrics": "kl", "reference": SCORES + 0}, {"reference": SCORES.T.copy()}),
    "largest hard label": ({"y": Y % 3, "scores": Y % 2, "metrics": "f1", "kind": "labels"}, {"y": Y % 5}),
    "smaller hard labels": ({"y": Y % 5, "scores": Y % 2, "metrics": "f1", "kind": "labels"}, {"y": Y % 2}),
    "tabled prior": (TWO | {"prior": np.array([0.2, 0.8])}, {"prior": np.array([0.8, 0.2])}),
    "signed labels": (TWO, {"y": 2 * BINARY_Y - 1}),
    "values under score_prior": (TWO | {"score_prior": "uniform"}, {"y": np.maximum(BINARY_Y, BINARY_Y[::-1])}),
}


def forget():
    passes.prepare.cache_clear(), plan._plans.clear(), repeats._earlier_calls.clear()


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
    "name",
    [
        name
        for name, (first, change) in PAIRS.items()
        if change.keys() <= {"y", "scores", "weights"} and first["kind"] != "labels"
    ],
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


ROW_CALLS = {
    "margin": lambda y, scores: gl.margin(y, scores),
    "log loss": lambda y, scores: gl.loss(y, scores, "log_loss", "none", kind="logits"),
    "crossentropy": lambda y, scores: gl.loss(y, scores, "crossentropy", "none", kind="logits"),
    "columns": lambda y, scores: gl.predict(scores),
    "numbers": lambda y, scores: gl.predict(scores, classes=list(range(100, 100 + N))),
    "names": lambda y, scores: gl.predict(scores, classes=[f"class {i}" for i in range(N)]),
}


@pytest.mark.parametrize("call", ROW_CALLS.values(), ids=ROW_CALLS)
def test_a_repeated_call_gives_each_row_its_own_value(backend, call):
    forget()
    first, second = call(Y, SCORES), call(Y[::-1].copy(), SCORES[::-1].copy())
    assert second.tolist() == first[::-1].tolist()
    with pytest.raises(ValueError, match="row 3"):
        call(Y, np.where(np.arange(N)[:, None] == 3, np.nan, SCORES))


def test_a_repeated_call_keeps_its_own_worst_rows_and_names(backend):
    for y in (Y, Y[::-1].copy()):
        losses = gl.loss(y, SCORES, "log_loss", "none", kind="logits")
        assert gl.evaluate(y, SCORES, "log_loss", kind="logits", worst=1).worst[0].row == losses.argmax()
    for classes in ([0, 1], [False, True], [0.0, 1.0]):
        assert repr(list(gl.evaluate(**TWO, classes=classes).classes)) == repr(classes)


def test_repeated_batches_count_towards_the_memory_limit(backend):
    evaluator, taken = gl.Evaluator("roc_auc", memory_limit=2000), 0
    with pytest.raises(MemoryError, match="memory_limit"):
        for _ in range(20):
            evaluator.update(BINARY_Y, BINARY)
            taken += N
    assert evaluator.result().rows == taken > 3 * N


@pytest.mark.parametrize("later", [[0, 1, 2], [0, 1], [0, 2], [1, 2, 3], [-1, 0, 1], [0, 1, 2, 3]], ids=str)
def test_a_repeated_call_finds_its_own_groups(backend, later):
    forget()
    losses = gl.loss(Y, SCORES, "log_loss", "none", kind="logits")
    for keys in ([2, 1, 0], later, later):
        by = np.resize(keys, N)
        report = gl.evaluate(Y, SCORES, "log_loss", by, kind="logits")
        assert {key: own["log_loss"] for key, own in report.groups.items()} == close(
            {key: losses[by == key].mean() for key in keys}, float
        )
        assert not report.notes


def test_a_repeated_call_finds_its_own_classes(backend):
    forget()
    for k in (4, 4, 3, 5):
        assert gl.confusion(Y % k, Y % 2, kind="labels").matrix.shape == (k, k)
        counts = np.bincount(Y % k)
        assert gl.normalize_weights(Y % k, prior="uniform").tolist() == close((1 / k / counts[Y % k]).tolist(), float)


def test_a_warm_report_passes_through_few_classes():
    """Those whose code runs, base classes and the constructors of records included."""
    y, scores = sample(np.random.default_rng(3), 200, 100)
    gl.evaluate(y, scores, kind="logits")
    met = set()

    def note(frame, event, _):
        code = frame.f_code
        if event != "call" or not code.co_argcount:
            return
        first = frame.f_locals[code.co_varnames[0]]
        own = first if isinstance(first, type) else type(first)
        if code.co_varnames[0] in ("self", "cls", "_cls") and own.__module__.startswith("gpuloss"):
            met.add(code.co_qualname.split(".")[0] if "gpuloss" in code.co_filename else own.__name__)

    sys.setprofile(note)
    try:
        gl.evaluate(y, scores, kind="logits")
    finally:
        sys.setprofile(None)
    assert {"LoopPass", "Report"} <= met
    assert len(met) <= 15, sorted(met)


def random_call(rng):
    """Few shapes and options, so that calls meet again, on values that differ in their classes, groups and faults."""
    k, kind = rng.choice([1, 2, 4]), str(rng.choice(["logits", "labels"]))
    y = rng.integers(0, rng.choice([2, max(k, 2), 4], p=[0.2, 0.7, 0.1]), 12)
    scores = rng.integers(0, rng.integers(2, 5), 12) if kind == "labels" else rng.normal(size=(12, k))
    if rng.random() < 0.1:
        y = 2 * (y > 0) - 1
    options = [{}, {"weights": rng.integers(0, 3, 12) * 0.5}, {"prior": "uniform"}, {"ignore": 1}][rng.integers(4)]
    by = rng.integers(0, rng.integers(1, 4), 12)
    calls = [
        lambda: gl.evaluate(y, scores, kind=kind, **options).to_dict(),
        lambda: gl.evaluate(y, scores, "f1", by, kind=kind, **options).to_dict(),
        lambda: gl.confusion(y, scores, kind=kind, **options).matrix.tolist(),
        lambda: gl.loss(y, scores, "classiferror", "none", kind=kind, **options).tolist(),
        lambda: gl.normalize_weights(y, **options).tolist(),
        lambda: repr(gl.roc_auc(y, scores, kind=kind, **options)),
    ]
    return calls[rng.integers(len(calls))]


def outcome(call):
    try:
        return call()
    except ValueError as error:
        return str(error)


def test_no_call_depends_on_the_calls_before_it(monkeypatch):
    rng = np.random.default_rng(4)
    for _ in range(4):
        calls = [random_call(rng) for _ in range(250)]
        forget()
        found = list(map(outcome, calls))
        with monkeypatch.context() as patch:
            patch.setattr(repeats, "glance", lambda *_: None)
            assert found == list(map(outcome, calls))


@pytest.mark.parametrize("metrics", [["subset_accuracy"], ["f1_samples", "precision_at_2", "f1"]], ids=str)
def test_repeated_batches_of_whole_rows(backend, rng, metrics):
    y, scores = rng.integers(2, size=(4, 50, 3)), rng.normal(size=(4, 50, 3))
    options = {"kind": "logits", "multilabel": True}
    evaluator = gl.Evaluator(metrics, **options)
    for batch in zip(y, scores, strict=True):
        evaluator.update(*batch)
    whole = gl.evaluate(y.reshape(-1, 3), scores.reshape(-1, 3), metrics, **options)
    assert dict(evaluator.result()) == pytest.approx(dict(whole))
    each = [gl.evaluate(*batch, "subset_accuracy", **options) for batch in zip(y, scores, strict=True)]
    assert [report["subset_accuracy"] for report in each] == ((scores > 0) == y).all(axis=2).mean(axis=1).tolist()


def test_one_hot_labels_are_refused_after_plain_ones_of_their_shape(backend, rng):
    plain, one_hot = rng.integers(2, size=(4, 5, 3)), np.eye(3, dtype=int)[rng.integers(3, size=(4, 5))]
    gl.evaluate(plain, plain, "accuracy", kind="labels")
    with pytest.raises(ValueError, match="one-hot"):
        gl.evaluate(one_hot, one_hot, "accuracy", kind="labels")


def test_a_later_call_notices_a_new_group_whose_rows_are_ignored(use):
    use("loops")
    scores, options = np.array([0.1, 0.8, 0.3, 0.4]), {"kind": "probabilities", "ignore": -100}
    evaluator = gl.Evaluator("accuracy", **options)
    for y, by in np.array([[[0, 1, 0, 1], [0, 1, 0, 1]], [[0, 1, 0, -100], [0, 1, 0, 2]]]):
        report = gl.evaluate(y, scores, "accuracy", by, **options)
        evaluator.update(y, scores, by=by)
    assert report.notes == evaluator.result().notes
    assert "the group 2 has no report" in report.notes[0]


def test_a_list_is_no_positive_class():
    with pytest.raises(ValueError, match="positive is"):
        gl.evaluate(np.array([0, 1]), np.array([0.2, 0.9]), "f1", kind="probabilities", positive=[1])
