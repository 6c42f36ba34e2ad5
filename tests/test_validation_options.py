"""Callable losses, thresholds, label columns and single hold-outs in the calls that train."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB

import gpuloss as gl

X, Y = make_classification(120, 4, random_state=0)
LEARNERS = {"bayes": GaussianNB(), "weak": LogisticRegression(C=1e-3)}
MISS = gl.Loss("miss", lambda xp, row: 1 - row.p)


def missed(C, S, W, cost):
    return W @ (1 - S[C])


@pytest.mark.parametrize("method", ["kfold", "bootstrap"])
def test_a_callable_and_a_loss_validate_as_the_hinge_of_posteriors(method):
    options = {"weights": np.arange(120) % 3 + 1, "prior": "uniform", "n_repeats": 2, "rng": 0}
    result = gl.validate(GaussianNB(), X, Y, method, [missed, "hinge", MISS], **options)
    assert list(result.pooled) == ["missed", "hinge", "miss"]
    for name in ("missed", "miss"):
        np.testing.assert_allclose(result.values[name], result.values["hinge"])
        for values in (result.pooled, result.estimate_632 or result.mean):
            assert values[name] == pytest.approx(values["hinge"])
    alone = gl.validate(GaussianNB(), X, Y, method, missed, **options)
    assert list(alone.pooled.to_dict()["metrics"]) == ["missed"] and "missed" in repr(alone)


def test_callables_of_one_name_are_refused():
    with pytest.raises(ValueError, match="two metrics are named '<lambda>'"):
        gl.validate(GaussianNB(), X, Y, metrics=[lambda *_: 0, lambda *_: 1])


@pytest.mark.parametrize("metric", [missed, MISS])
def test_the_lower_loss_wins_comparisons_and_searches(metric):
    result, expected = (gl.compare_learners(LEARNERS, X, Y, metric=own, rng=0) for own in (metric, "hinge"))
    assert result.pairs["bayes", "weak"].pvalue == pytest.approx(expected.pairs["bayes", "weak"].pvalue)
    assert "bayes is better" in repr(result)
    found, wanted = (cross_val_score(GaussianNB(), X, Y, scoring=gl.scorer(own)) for own in (metric, "hinge"))
    np.testing.assert_allclose(found, wanted)


def test_one_holdout_leads_to_mcnemars_test():
    result = gl.compare_learners(LEARNERS, X, Y, "holdout", n_repeats=1, rng=0)
    a, b = result.validations.values()
    expected = gl.stats.mcnemar(Y[a.rows], a.scores, b.scores, kind="probabilities")
    assert result.test == expected.method
    assert result.pairs["bayes", "weak"].table.tolist() == expected.table.tolist()
    grouped = gl.compare_learners(LEARNERS, X, Y, "holdout", n_repeats=1, groups=np.arange(120) // 3, rng=0)
    assert "bootstrap" in grouped.test
    with pytest.raises(ValueError, match="write it as a Loss"):
        gl.compare_learners(LEARNERS, X, Y, "holdout", missed, n_repeats=1)


def test_a_threshold_decides_the_test_rows():
    result = gl.validate(GaussianNB(), X, Y, metrics="recall", threshold=0.99, rng=0)
    assert result.pooled["recall"] == pytest.approx((result.scores[Y == 1, 1] >= 0.99).mean())


def test_a_threshold_on_logits_does_not_depend_on_the_other_metrics():
    model = gl.fit(LogisticRegression(), X, Y, kind="logits")
    expected = (model.estimator.decision_function(X)[Y == 1] >= 2).mean()
    assert model.evaluate(metrics=["recall", "hinge"], threshold=2)["recall"] == pytest.approx(expected)
    alone, beside = (
        gl.validate(LogisticRegression(), X, Y, metrics=names, kind="logits", threshold=2, rng=0).mean["recall"]
        for names in (["recall"], ["recall", "hinge"])
    )
    assert alone == beside > 0


def test_a_label_column_is_no_feature():
    table = pd.DataFrame(X, columns=list("abcd")).assign(sick=Y)
    model, expected = gl.fit(GaussianNB(), table, "sick"), gl.fit(GaussianNB(), X, Y)
    assert list(model.estimator.feature_names_in_) == list("abcd")
    assert model.loss(table, "sick") == model.resub_loss() == pytest.approx(expected.resub_loss())
    result = gl.validate(GaussianNB(), table, "sick", rng=0)
    assert result.mean == pytest.approx(gl.validate(GaussianNB(), X, Y, rng=0).mean)
    assert result.model.predict(table).tolist() == expected.predict(X).tolist()
    with pytest.raises(ValueError, match="must name one column"):
        gl.fit(GaussianNB(), table, "ill")
    with pytest.raises(ValueError, match="pass the labels"):
        gl.fit(GaussianNB(), X, "sick")
