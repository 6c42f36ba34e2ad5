"""Binary costs that differ from row to row, and benefits."""

import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB

import gpuloss as gl

RNG = np.random.default_rng(0)
P, AMOUNTS, WEIGHTS, SITE = RNG.random(200), RNG.lognormal(2, 1, 200), RNG.random(200), np.arange(200) % 2
Y = (RNG.random(200) < P).astype(int)
NAMES = ["classifcost", "mincost"]


def costs(rows=slice(None)):
    return {"fn": AMOUNTS[rows], "fp": 5, "tp": 5 - AMOUNTS[rows] / 2, "tn": -1}


def expected(y, p):
    """Each row's cost at the threshold 0.5, and at its own cheapest decision; and that decision."""
    cost = costs()
    cheapest = p * cost["tp"] + (1 - p) * cost["fp"] < p * cost["fn"] + (1 - p) * cost["tn"]
    found = [
        np.where(y, np.where(says, cost["tp"], cost["fn"]), np.where(says, cost["fp"], cost["tn"]))
        for says in (p > 0.5, cheapest)
    ]
    return np.array(found), cheapest


@pytest.mark.parametrize(("kind", "positive"), [("probabilities", 1), ("logits", 0)])
def test_costs_by_row_in_groups_under_a_prior(backend, kind, positive):
    terms, cheapest = expected(positive == Y, P if positive else 1 - P)
    scores = P if kind == "probabilities" else np.log(P / (1 - P))
    options = {"kind": kind, "positive": positive, "cost": costs()}
    report = gl.evaluate(Y, scores, NAMES, SITE, weights=WEIGHTS, prior="uniform", **options)
    weights = WEIGHTS[1::2] / np.bincount(Y[1::2], WEIGHTS[1::2])[Y[1::2]]
    assert list(report.groups[1].values()) == pytest.approx(np.average(terms[:, 1::2], 1, weights))
    assert gl.loss(Y, scores, "mincost", "none", **options) == pytest.approx(terms[1])
    assert (gl.predict(scores, **options) == positive).tolist() == cheapest.tolist()


def test_a_stream_takes_costs_with_each_batch_and_a_bad_one_loses_nothing(backend, tmp_path):
    evaluator = gl.Evaluator(kind="probabilities")
    evaluator.update(Y[:100], P[:100], cost=costs(slice(100)))
    evaluator.save(tmp_path / "state")
    evaluator = gl.Evaluator.load(tmp_path / "state")
    with pytest.raises(ValueError, match="for every batch"):
        evaluator.update(Y[100:], P[100:])
    with pytest.raises(ValueError, match=r"cost\['fn'\] is nan at row 1"):
        evaluator.update(Y[:2], P[:2], cost={"fn": [1, np.nan], "fp": 1})
    evaluator.update(Y[100:], P[100:], cost=costs(slice(100, None)))
    report = evaluator.result()
    assert [report[name] for name in NAMES] == pytest.approx(expected(Y, P)[0].mean(axis=1))
    assert "cost: by row" in repr(report)


@pytest.mark.parametrize("clusters", [None, np.arange(200) // 4])
@pytest.mark.parametrize("positive", [0, 1])
def test_equal_costs_by_row_give_the_values_and_intervals_of_one_number(fast, positive, clusters):
    cost = {"fn": 7, "fp": 3, "tp": -20, "tn": -1}
    options = {"kind": "probabilities", "positive": positive, "clusters": clusters, "n_resamples": 50, "rng": 0}
    one, each = (
        gl.evaluate(Y, P.round(2), NAMES, cost=own, confidence_level=0.95, **options)
        for own in (cost, cost | {"fn": np.full(200, 7)})
    )
    assert "cost fn 7, fp 3, tp -20, tn -1" in repr(one)
    for name in NAMES:
        a, b = one.intervals[name], each.intervals[name]
        assert a.estimate - 4 < a.low < a.estimate < a.high < 0
        assert (a.estimate, a.low, a.high) == pytest.approx((b.estimate, b.low, b.high))


def test_ignored_rows_may_have_any_cost_and_labels_their_own():
    cost = {"fn": [2, np.nan, 4], "fp": 1}
    assert gl.loss([1, 9, 1], [0, 0, 0], "classifcost", kind="labels", ignore=9, cost=cost) == 3
    cost = {"fn": [[1, 2], [3, 4]], "fp": [10, 20]}
    report = gl.evaluate([[1, 1], [0, 1]], [[0, 0], [1, 0]], "classifcost", kind="labels", multilabel=True, cost=cost)
    assert report.per_class["classifcost"].tolist() == [10.5, 3]


def test_costs_that_cannot_be_paired_with_the_rows_are_refused():
    cost, options = {"fn": AMOUNTS, "fp": 5}, {"kind": "probabilities"}
    for call, message in (
        (lambda: gl.evaluate(pd.Series(Y), P, cost=cost | {"fn": pd.Series(AMOUNTS)[::-1]}, **options), "order"),
        (lambda: gl.evaluate(Y, P, cost=cost | {"fn": AMOUNTS[1:]}, **options), "does not match"),
        (lambda: gl.evaluate(Y, P, cost=cost | {"fp": -1}, **options), "not negative"),
        (lambda: gl.Evaluator(cost=cost), "Evaluator.update"),
        (lambda: gl.fit(GaussianNB(), P[:, None], Y, cost=cost), "evaluate, loss or predict"),
        (lambda: gl.roc_curve(Y, P).operating_point(cost=cost), "each cost is one number"),
    ):
        with pytest.raises(ValueError, match=message):
            call()


def test_validation_gives_each_test_row_its_own_cost():
    result = gl.validate(GaussianNB(), P[:, None], Y, "bootstrap", NAMES, cost=costs(), n_repeats=2, rng=0)
    expected = gl.evaluate(Y[result.rows], result.scores, NAMES, kind="probabilities", cost=costs(result.rows))
    assert dict(result.pooled) == pytest.approx(dict(expected))
    trained = result.model.resub_loss("mincost", cost=costs())
    assert result.estimate_632["mincost"] == pytest.approx(0.632 * result.mean["mincost"] + 0.368 * trained)
