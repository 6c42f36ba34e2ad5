"""Any split into batches, merged in any way, gives the one-shot result."""

import json
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import gpuloss as gl

from .support.oracle import BF16, close, sample

COUNTED = ["accuracy", "precision", "f1", "mcc", "log_loss", "ece", "mincost", "confusion", "calibration"]
RANKED = ["roc_auc", "average_precision", "binned_roc_auc", "binned_average_precision", "break_even", "roc_curve"]


def assert_same(found, expected, dtype=np.float64):
    assert (found.rows, list(found.groups), found.notes) == (expected.rows, list(expected.groups), expected.notes)
    assert dict(found) == close(dict(expected), dtype)
    for name, values in expected.per_class.items():
        assert found.per_class[name] == close(values, dtype)
    for view, array in (("confusion", "matrix"), ("calibration", "weight"), ("roc_curve", "tpr")):
        if hasattr(expected, view):
            assert getattr(getattr(found, view), array) == close(getattr(getattr(expected, view), array), dtype)
    for name, group in expected.groups.items():
        assert_same(found.groups[name], group, dtype)


def cases(rng):
    """Labels, scores, options, and the arrays that go with each batch."""
    n, sites = 300, rng.choice(["a", "b", "c", "d"], 300, p=[0.5, 0.3, 0.18, 0.02])
    y, scores = sample(rng, n, 5, dtype=float)
    yield (
        y,
        scores,
        {"metrics": COUNTED + RANKED, "positive": 2, "cost": rng.random((5, 5))},
        {"weights": rng.random(n)},
    )
    yield (
        y,
        scores,
        {"metrics": [*COUNTED, "roc_auc"], "prior": "uniform", "score_prior": rng.random(5), "ignore": 4},
        {"by": sites},
    )
    yield np.array(list("vwxyz"))[y], scores, {"classes": list("vwxyz")}, {}
    yield y, scores.argmax(1), {"kind": "labels", "classes": range(5)}, {"by": np.arange(n) // 100}
    y, scores = sample(rng, n, 1, dtype=float)
    yield y, scores, {"metrics": COUNTED + RANKED, "prior": [1, 4], "threshold": 0.3}, {"by": sites}
    yield y, scores.astype(BF16), {"metrics": COUNTED + RANKED}, {"weights": rng.random(n)}
    y, scores = (a.reshape(n, 3) for a in sample(rng, 3 * n, 1, dtype=float))
    yield (
        y,
        scores,
        {"metrics": [*COUNTED, *RANKED, "subset_accuracy"], "multilabel": True, "positive": 1},
        {"by": sites},
    )


@pytest.mark.parametrize("case", range(7))
def test_any_split_and_grouping_gives_the_one_shot_result(backend, rng, tmp_path, case):
    y, scores, options, sides = list(cases(rng))[case]
    options = {"kind": "logits"} | options
    parts = [gl.Evaluator(**options) for _ in range(4)]
    for i, rows in enumerate(np.split(rng.permutation(300), [0, 1, 3, 40, 40, 100, 160, 220])):
        parts[i % 3].update(y[rows], scores[rows], **{name: values[rows] for name, values in sides.items()})
    parts[1].save(tmp_path / "state.npz")
    merged = (
        parts[3]
        .merge(gl.Evaluator.load(tmp_path / "state.npz"))
        .merge(pickle.loads(pickle.dumps(parts[2].merge(parts[0]))))
    )
    assert_same(merged.result(), gl.evaluate(y, scores, **options, **sides), scores.dtype)


def test_batches_of_one_shape_reuse_their_launch(backend, rng):
    y, scores = sample(rng, 640, 40)
    weights, by = rng.random(640), rng.integers(2, size=640)
    evaluator = gl.Evaluator(kind="logits", groups=["left", "right"])
    for rows in np.split(np.arange(640), 10):
        evaluator.update(y[rows], scores[rows], weights[rows], by[rows])
    expected = gl.evaluate(y, scores, by=np.array(["left", "right"])[by], kind="logits", weights=weights)
    assert_same(evaluator.result(), expected, np.float32)


def test_one_shot_calls_of_one_shape_do_not_share_results(kernels, rng):
    for _ in range(3):
        y, scores = sample(rng, 64, 5)
        assert gl.evaluate(y, scores, kind="logits")["accuracy"] == (scores.argmax(1) == y).mean()
    y[9] = 5
    with pytest.raises(ValueError, match="the label 5 at row 9"):
        gl.evaluate(y, scores, kind="logits")


def test_the_kind_is_never_guessed_from_a_batch(backend):
    evaluator = gl.Evaluator("roc_auc", kind="logits")
    evaluator.update([1, 0], [0.25, 0.125])
    evaluator.update([0, 1], [-0.5, 2])
    assert evaluator.result()["roc_auc"] == 1


def test_weights_and_wider_scores_may_come_later(backend, rng):
    y, scores = sample(rng, 300, 1)
    weights, names = np.ones(300), ["accuracy", "log_loss", "roc_auc"]
    weights[100:200] = rng.random(100)
    evaluator = gl.Evaluator(names, kind="logits")
    evaluator.update(y[:100], scores[:100])
    evaluator.update(y[100:200], scores[100:200].astype(float), weights[100:200])
    evaluator.update(y[200:], scores[200:])
    assert_same(evaluator.result(), gl.evaluate(y, scores, names, kind="logits", weights=weights), np.float32)


def test_a_result_is_not_changed_by_later_batches_or_by_reused_buffers(backend):
    evaluator, y, scores = (
        gl.Evaluator(["confusion", "roc_auc"], kind="logits"),
        np.array([0, 1]),
        np.array([-1.0, 1.0]),
    )
    evaluator.update(y, scores)
    first = evaluator.result()
    scores[:] = 3, 2
    evaluator.update(y, scores)
    assert (first.confusion.matrix.tolist(), evaluator.result()["roc_auc"]) == ([[1, 0], [0, 1]], 0.5)
    evaluator.reset()
    with pytest.raises(ValueError, match="no rows"):
        evaluator.result()


def test_a_bad_value_names_its_batch_and_row(backend, rng):
    evaluator = gl.Evaluator(kind="logits")
    with pytest.raises(ValueError, match="scores has NaN in batch 3, row 7"):
        for number in range(6):
            y, scores = sample(rng, 16 * (number != 1), 4)
            scores[10 - number : 16 * (number >= 3)] = np.nan
            evaluator.update(y, scores)
        evaluator.result()


@pytest.mark.parametrize("rows", [4, 200_000])
def test_a_refused_batch_leaves_the_state_as_it_was(rng, rows):
    evaluator = gl.Evaluator(["confusion", "roc_auc", "log_loss"], kind="logits", memory_limit=13 * 10**6)
    y, scores = sample(rng, rows, 3)
    with pytest.raises(ValueError, match="the label 7"):
        evaluator.update([7], [1.0])
    evaluator.update(y, scores)
    before, bad = evaluator.result().to_dict(), scores.copy()
    bad[-1] = np.nan
    for arguments, message in [
        ((y, bad, np.ones(rows)), "NaN"),
        ((y % 2, scores[:, :2]), "2 columns"),
        ((y[1:], scores), "shape"),
        ((y, scores, None, y), "every batch"),
    ]:
        with pytest.raises(ValueError, match=message):
            evaluator.update(*arguments)
    with pytest.raises(MemoryError, match=r"memory_limit.*binned_roc_auc"):
        evaluator.update(*sample(rng, 700_000, 3))
    assert evaluator.result().to_dict() == before
    assert evaluator.result().confusion.matrix.dtype == np.int64


@pytest.mark.parametrize(
    ("metrics", "dtype"), [(None, "float32"), ("binned_roc_auc", "float32"), ("roc_auc", "float16")]
)
def test_the_state_does_not_grow(rng, metrics, dtype):
    evaluator, batch = gl.Evaluator(metrics, kind="logits"), sample(rng, 20_000, 1, dtype=dtype)
    evaluator.update(*batch)
    tracemalloc.start()
    for _ in range(50):
        evaluator.update(*batch)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 50_000


def test_a_stream_has_the_intervals_of_one_call(backend, rng):
    y, scores = sample(rng, 200, 1, dtype=float)
    patients, options = (
        np.array([f"p{i}" for i in rng.integers(40, size=200)]),
        {"kind": "logits", "confidence_level": 0.9, "n_resamples": 60, "rng": 1},
    )
    evaluator = gl.Evaluator(["log_loss", "roc_auc"], **options)
    for rows in np.split(rng.permutation(200), 4):
        evaluator.update(y[rows], scores[rows], clusters=patients[rows])
    expected = gl.evaluate(y, scores, ["log_loss", "roc_auc"], clusters=patients, **options).intervals
    for name, found in evaluator.result().intervals.items():
        assert (found.low, found.high) == pytest.approx((expected[name].low, expected[name].high))


@pytest.mark.parametrize(
    ("options", "k", "name"),
    [
        ({"prior": "uniform"}, 3, "prior"),
        ({"metrics": "f1"}, 3, "metrics"),
        ({}, 4, "columns"),
        ({"ignore": 9}, 3, "ignore"),
    ],
)
def test_unlike_evaluators_do_not_merge(rng, options, k, name):
    first, second = gl.Evaluator(kind="logits"), gl.Evaluator(kind="logits", **options)
    first.update(*sample(rng, 9, 3))
    second.update(*sample(rng, 9, k))
    with pytest.raises(ValueError, match=f"differ in {name}"):
        first.merge(second)
    assert first.result().rows == 9


def test_damaged_and_newer_files_are_refused(rng, tmp_path):
    evaluator, path = gl.Evaluator(kind="logits"), tmp_path / "state"
    evaluator.update(*sample(rng, 9, 3))
    evaluator.save(path)
    whole = path.read_bytes()
    for damaged in (b"", whole[:-30], whole[: len(whole) // 2], whole.replace(b"logits", b"logitz"), pickle.dumps(1)):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="truncated, damaged"):
            gl.Evaluator.load(path)
    np.savez(
        tmp_path / "new.npz",
        meta=np.frombuffer(json.dumps({"format": "gpuloss-evaluator", "version": 99}).encode(), "u1"),
    )
    with pytest.raises(ValueError, match=r"version 99.*upgrade"):
        gl.Evaluator.load(tmp_path / "new.npz")


def test_a_failed_save_keeps_the_old_file(monkeypatch, tmp_path):
    path = tmp_path / "state"
    gl.Evaluator("f1", kind="logits", cost={"fn": 2, "fp": 1}).save(path)
    before = path.read_bytes()
    monkeypatch.setattr(np, "savez", lambda file, **_: file.write(b"half") / 0)
    with pytest.raises(ZeroDivisionError):
        gl.Evaluator().save(path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


def test_a_file_of_format_one_still_opens(backend):
    evaluator = gl.Evaluator.load(Path(__file__).with_name("saved") / "format-1.npz")
    evaluator.update(["no"], [0.0], by=["b"])
    y, scores, names = ["yes", "yes", "no", "yes", "no", "no"], [2, 2, 2, 1, -1, 0], COUNTED + RANKED
    options = {"classes": ["no", "yes"], "cost": {"fn": 5, "fp": 1}, "prior": [3, 1], "weights": [1, 2, 3, 4, 5, 1]}
    assert_same(evaluator.result(), gl.evaluate(y, scores, names, list("aabbab"), kind="logits", **options))


def test_plain_batches_that_are_tallied_late(fast, rng):
    y, scores = sample(rng, 9000, 40)
    y[[700, 5000]] = -100
    evaluator, weights = gl.Evaluator(kind="logits", ignore=-100), np.ones(9000)
    weights[8900:] = 2
    for start in range(0, 8900, 100):
        evaluator.update(y[start : start + 100], buffer := scores[start : start + 100].copy())
        buffer[:] = np.nan
        if start == 4000:
            assert pickle.loads(pickle.dumps(evaluator)).result().rows == evaluator.result().rows == 4099
    evaluator.update(y[8900:], scores[8900:], weights[8900:])
    assert_same(evaluator.result(), gl.evaluate(y, scores, kind="logits", ignore=-100, weights=weights), np.float32)
