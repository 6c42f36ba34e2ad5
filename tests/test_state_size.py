"""The state is as wide as the job needs, and its cost grows no faster than the job."""

import tracemalloc

import numpy as np
import pytest

import gpuloss as gl
from gpuloss._backend import sizes
from gpuloss._scan import Totals

from .support.oracle import close, sample, terms


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_perplexity_by_document_takes_a_few_numbers_a_document():
    scores, evaluator = np.zeros((1, 151_936), np.float32), gl.Evaluator("perplexity", kind="logits")

    def documents():
        for document in range(400):
            evaluator.update([document], scores, by=[document])
        assert evaluator.result().groups[399]["perplexity"] == close(151_936, np.float32)

    assert peak_bytes(documents) < 30e6


def test_groups_of_means_agree_with_and_without_their_classes(backend, tmp_path):
    rng = np.random.default_rng(0)
    y, scores = sample(rng, 90, 1030)
    by, weights, names = rng.integers(7, size=90), rng.random(90), ["accuracy", "top5_accuracy", "perplexity", "ece"]
    expected = gl.evaluate(y, scores, [*names, "recall"], by, kind="logits", weights=weights)
    first, second = (gl.Evaluator(names, kind="logits") for _ in range(2))
    for evaluator, rows in zip((first, first, second), np.split(np.arange(90), [2, 50]), strict=True):
        evaluator.update(y[rows], scores[rows], weights[rows], by[rows])
    second.save(tmp_path / "state")
    streamed = first.merge(gl.Evaluator.load(tmp_path / "state")).result()
    for report in (gl.evaluate(y, scores, names, by, kind="logits", weights=weights), streamed):
        assert report.per_class["perplexity"] == close(expected.per_class["perplexity"], np.float32)
        for name, group in report.groups.items():
            assert [group.rows, *group.values()] == close(
                [(by == name).sum(), *expected.groups[name].values()][:-1], np.float32
            )


@pytest.mark.parametrize("case", ["classes", "weights and groups", "multilabel", "vocabulary"])
def test_clusters_summed_give_the_intervals_of_their_rows(backend, monkeypatch, case):
    rng = np.random.default_rng(1)
    y, scores = sample(rng, 240, 1030 if case == "vocabulary" else 3, dtype=float)
    sides, names = (
        {"clusters": np.array([f"image {i}" for i in rng.integers(12, size=240)])},
        ["accuracy", "log_loss", "iou"],
    )
    options = {"kind": "logits", "confidence_level": 0.9, "n_resamples": 40, "rng": 0, "ignore": -1}
    if case == "weights and groups":
        sides |= {"weights": rng.random(240), "by": rng.integers(2, size=240)}
    if case == "multilabel":
        y, options["multilabel"] = rng.integers(2, size=(240, 3)), True
    y[rng.random(y.shape) < 0.1] = -1
    expected = gl.evaluate(y, scores, names, **options, **sides)
    if case == "vocabulary":
        names = names[:2]

    for table in ("CPU", "CUDA"):
        monkeypatch.setattr(sizes, table, getattr(sizes, table)._replace(folded_from=70))
    evaluator = gl.Evaluator(names, **options)
    for rows in np.split(np.arange(240), [30, 60, 90, 200]):
        evaluator.update(y[rows], scores[rows], **{name: values[rows] for name, values in sides.items()})
    for report in (evaluator.result(), gl.evaluate(y, scores, names, **options, **sides)):
        for found, wanted in zip((report, *report.groups.values()), (expected, *expected.groups.values()), strict=True):
            for name in names:
                assert vars(found.intervals[name]) == pytest.approx(vars(wanted.intervals[name]))


def test_images_as_clusters_keep_totals_and_not_pixels():
    y, scores = (a.reshape(1, 256, 256, *a.shape[1:]) for a in sample(np.random.default_rng(2), 256 * 256, 5))
    evaluator = gl.Evaluator(["iou", "log_loss"], kind="logits", confidence_level=0.95, memory_limit=100_000)
    for image in range(40):
        evaluator.update(y, scores, clusters=[image])
    report = evaluator.result()
    assert report.rows == 40 * 256 * 256
    assert report["log_loss"] == close(terms(y.ravel(), scores.reshape(-1, 5), "logits")["log_loss"].mean(), np.float32)


def test_the_memory_limit_covers_the_totals_and_its_advice_holds():
    y, scores = sample(np.random.default_rng(3), 50, 2000)
    evaluator = gl.Evaluator("f1", kind="logits", memory_limit=10**6)
    evaluator.update(y, scores, by=np.arange(50) % 5)
    with pytest.raises(MemoryError, match=r"the totals.*memory_limit is 1,000,000.*only for means"):
        evaluator.update(y, scores, by=np.arange(50))
    evaluator.update(y, scores, by=np.arange(50) % 2 + 70)
    assert (evaluator.result().rows, list(evaluator.result().groups)) == (100, [0, 1, 2, 3, 4, 70, 71])
    with pytest.raises(MemoryError, match="the totals"):
        gl.Evaluator("f1", groups=50, memory_limit=10**6).update(y, scores, by=np.arange(50))
    gl.Evaluator(["accuracy", "log_loss"], kind="logits", memory_limit=10**6).update(y, scores, by=np.arange(50))


def test_totals_past_the_stated_limit_are_refused_before_any_work():
    scores = np.broadcast_to(np.float32(0), (5000, 151_936))
    with pytest.raises(ValueError, match="GiB of totals, and the limit is 4"):
        assert peak_bytes(lambda: gl.evaluate(np.zeros(5000), scores, "f1", np.arange(5000)))


def test_new_groups_and_merges_move_a_linear_amount_of_state(monkeypatch):
    moved, export = [], Totals.export
    monkeypatch.setattr(Totals, "export", lambda totals: moved.append(totals.layout.n_groups) or export(totals))
    y, scores = sample(np.random.default_rng(4), 100, 1)
    updated, merged = (gl.Evaluator(["accuracy", "roc_auc"], kind="logits") for _ in range(2))
    buffers = set()
    for batch in range(200):
        part = gl.Evaluator(["accuracy", "roc_auc"], kind="logits")
        for evaluator in (updated, part):
            evaluator.update(y, scores, by=np.arange(100) + 100 * batch)
        buffers.add(merged.merge(part)._state.kept.columns["score"].base.size)
    assert sum(moved) < 8 * 20_000
    assert len(buffers) < 20
    assert len(merged.result().groups) == len(updated.result().groups) == 20_000


def test_a_callable_loss_of_many_classes_builds_no_cost_matrix():
    y, scores = sample(np.random.default_rng(5), 20, 15_000)

    def matlab_cost(C, S, W, cost):
        return W @ cost[C.argmax(1), S.argmax(1)]

    assert peak_bytes(lambda: gl.loss(y, scores, matlab_cost)) < 10e6
    assert gl.loss(y, scores, matlab_cost) == close(gl.loss(y, scores, "classiferror"))
