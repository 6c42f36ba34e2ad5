"""`compare` on evaluators and Heads, with several metrics, groups, and a threshold for each model."""

import json

import numpy as np
import pytest

import gpuloss as gl

N = 120
RNG = np.random.default_rng(0)
Y = RNG.integers(2, size=N)
SCORES = {"a": RNG.normal(size=N) + 2 * Y - 1, "b": RNG.normal(size=N) + Y - 0.5}
SITE, DOCUMENT = RNG.choice(["north", "south"], N), np.arange(N) // 6
METRICS = ["accuracy", "roc_auc", "log_loss", "f1"]
SEEDED = {"rng": 0, "n_resamples": 64}


def streamed(name, rows=None, step=50, y=Y, options=None, **columns):
    rows = np.arange(N) if rows is None else rows
    evaluator = gl.Evaluator(METRICS, **{"kind": "logits", "confidence_level": 0.8, "ignore": -1} | (options or {}))
    for start in range(0, len(rows), step):
        own = np.append(rows[start : start + step], 0)  # each batch ends in a row of padding
        labels = np.append(y[own[:-1]], -1)
        evaluator.update(labels, SCORES[name][own], **{key: values[own] for key, values in columns.items()})
    return evaluator


def assert_same(found, expected):
    assert (found.test, found.groups.keys()) == (expected.test, expected.groups.keys())
    for name, value in expected.values.items():
        assert vars(found.values[name]) == pytest.approx(vars(value))
    own, other = found.pairs["a", "b"], expected.pairs["a", "b"]
    for part in ("estimate", "low", "high", "pvalue"):
        assert getattr(own, part) == pytest.approx(getattr(other, part))
    for group in expected.groups:
        assert_same(found.groups[group], expected.groups[group])


def test_several_metrics_and_groups_equal_a_call_for_each():
    found = gl.compare(Y, SCORES, METRICS, SITE, kind="logits", **SEEDED)
    for metric in METRICS:
        assert_same(found[metric], gl.compare(Y, SCORES, metric, SITE, kind="logits", **SEEDED))
        south = {name: scores[SITE == "south"] for name, scores in SCORES.items()}
        assert_same(
            found[metric].groups["south"], gl.compare(Y[SITE == "south"], south, metric, kind="logits", **SEEDED)
        )
    assert found.to_frame().shape[0] == 12
    assert json.loads(json.dumps(found.to_dict()))["f1"]["groups"]["north"]["rows"] == (SITE == "north").sum()
    assert str(found).count("south") == 4


def test_a_group_too_small_to_test_is_named():
    found = gl.compare(Y, SCORES, "roc_auc", by=np.arange(N) == 0)
    assert (list(found.groups), found.notes[0][:30]) == ([False], "the group True is left out: fo")


@pytest.mark.parametrize("columns", [{}, {"by": SITE, "clusters": DOCUMENT, "weights": 1.0 + Y}], ids=["rows", "all"])
def test_evaluators_equal_their_scores(fast, tmp_path, columns):
    streamed("a", **columns).save(tmp_path / "a.npz")
    order = np.arange(N)[::-1] if columns else None  # clusters pair by their ids
    evaluators = {"a": gl.Evaluator.load(tmp_path / "a.npz"), "b": streamed("b", order, 33, **columns)}
    found = gl.compare(evaluators, metric=METRICS, **SEEDED)
    for metric, expected in gl.compare(Y, SCORES, METRICS, kind="logits", **columns, **SEEDED).items():
        assert_same(found[metric], expected)
    assert evaluators["b"].result().intervals["f1"].confidence_level == 0.8


def test_evaluators_that_do_not_pair_are_refused():
    rows = np.arange(N)
    for message, (first, second) in {
        "120 rows, and the other 119": ({}, {"rows": rows[1:]}),
        "the label differs at row": ({}, {"rows": rows[::-1]}),
        "the weight differs at row 7 ": ({}, {"weights": 1.0 + (rows == 7)}),
        "only one of them was given clusters": ({}, {"clusters": DOCUMENT}),
        "clusters are not the same": ({"clusters": DOCUMENT}, {"clusters": DOCUMENT + 1}),
        "a cluster has other labels": ({"clusters": DOCUMENT}, {"clusters": DOCUMENT, "y": Y[::-1]}),
        "in the group 'north', did not see": ({"by": SITE}, {"by": SITE[::-1]}),
        "have the groups": ({}, {"by": SITE}),
        "differ in prior": ({}, {"options": {"prior": "uniform"}}),
        "differ in positive": ({}, {"options": {"positive": 0}}),
        "only with confidence_level": ({}, {"options": {"confidence_level": None}}),
    }.items():
        with pytest.raises(ValueError, match=message):
            gl.compare(None, {"a": streamed("a", **first), "b": streamed("b", **second)}, **SEEDED)
    evaluators = {name: streamed(name) for name in SCORES}
    for message, options in {"not 'brier'": {"metric": "brier"}, "weights must be left out": {"weights": Y}}.items():
        with pytest.raises(ValueError, match=message):
            gl.compare(evaluators, **options)


def test_a_vocabulary_from_heads_and_from_evaluators_that_keep_only_totals():
    rng = np.random.default_rng(1)
    y, hidden = rng.integers(2000, size=N), rng.normal(size=(N, 4))
    heads = {name: gl.Head(hidden, rng.normal(size=(2000, 4))) for name in "ab"}
    options = {"kind": "logits", "clusters": DOCUMENT} | SEEDED
    expected = gl.compare(y, {name: hidden @ head.layer.T for name, head in heads.items()}, "log_loss", **options)
    assert_same(gl.compare(y, heads, "log_loss", **options), expected)
    evaluators = {name: gl.Evaluator("log_loss", kind="logits", confidence_level=0.95) for name in "ab"}
    for name, evaluator in evaluators.items():
        evaluator.update(y, heads[name], clusters=DOCUMENT)
    assert_same(gl.compare(None, evaluators, "log_loss", **SEEDED), expected)
    for shift, evaluator in enumerate(evaluators.values()):
        evaluator.update([5 + shift], np.zeros((1, 2000)), clusters=[0])
    with pytest.raises(ValueError, match="their labels differ"):
        gl.compare(None, evaluators, "log_loss", **SEEDED)


def test_a_threshold_for_each_model():
    found = gl.compare(Y, SCORES, threshold={"a": 0.5, "b": -0.25})
    assert [value.estimate for value in found.values.values()] == [
        ((SCORES["a"] >= 0.5) == Y).mean(),
        ((SCORES["b"] >= -0.25) == Y).mean(),
    ]
    with pytest.raises(ValueError, match=r"threshold names \['c'\]"):
        gl.compare(Y, SCORES, threshold={"a": 0.5, "c": 0})


def test_two_copies_against_one_reference():
    reference = SCORES["a"] + 0.1
    found = gl.compare(None, SCORES, "kl", reference=reference, kind="logits", temperature={"b": 2}, **SEEDED)
    assert found.values["b"].estimate == pytest.approx(
        gl.loss(None, SCORES["b"] / 2, "kl", reference=reference, kind="logits")
    )
    assert "so a is better" in found.pairs["a", "b"].verdict
    with pytest.raises(ValueError, match="reference_kind= must say"):
        gl.compare(None, SCORES, "kl", reference=reference, kind={"a": "logits", "b": "probabilities"})
    with pytest.raises(ValueError, match="'kl_p99' is not resampled"):
        gl.compare(None, SCORES, "kl_p99", reference=reference, kind="logits")


def test_evaluators_without_labels_pair_only_by_their_clusters():
    def compared(**columns):
        evaluators = {name: gl.Evaluator("log_loss", kind="log_likelihood", confidence_level=0.9) for name in SCORES}
        for name, evaluator in evaluators.items():
            evaluator.update(None, -abs(SCORES[name]), **columns)
        return gl.compare(evaluators, metric="log_loss", **SEEDED).pairs["a", "b"]

    with pytest.raises(ValueError, match="keep no labels"):
        compared()
    assert compared(clusters=np.arange(N)).estimate == pytest.approx((abs(SCORES["a"]) - abs(SCORES["b"])).mean())
