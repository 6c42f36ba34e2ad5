"""Models and what their inputs name: the positive class, a data frame's index, and its columns."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris, make_classification, make_multilabel_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

import gpuloss as gl

X, SICK = make_classification(200, 4, weights=[0.7], flip_y=0.2, random_state=0)
NAMES = np.where(SICK, "cancer", "healthy")  # sorting puts the positive class first
METRICS = ["precision", "recall", "f1", "average_precision", "classifcost"]
COST = {"fn": 20, "fp": 1}
FRAME = pd.DataFrame(X, columns=list("abcd"))


def close(expected):
    return pytest.approx(expected, rel=1e-6)


def model_of(y=NAMES, **options):
    return gl.fit(GaussianNB(), X, y, **options)


@pytest.mark.parametrize("estimator", [GaussianNB(), SVC(tol=1e-9)], ids=["posteriors", "decision"])
@pytest.mark.parametrize("named", [{"positive": "cancer"}, {"classes": ["healthy", "cancer"]}], ids=str)
def test_a_named_positive_class_gives_what_ones_and_zeros_give(estimator, named):
    expected, found = gl.fit(estimator, X, SICK, cost=COST), gl.fit(estimator, X, NAMES, cost=COST, **named)
    assert dict(found.evaluate(metrics=METRICS)) == close(dict(expected.evaluate(metrics=METRICS)))
    assert (found.predict(X) == "cancer").tolist() == (expected.predict(X) == 1).tolist()
    other = {"fn": 1, "fp": 3}
    assert found.resub_loss("classifcost", cost=other) == close(expected.resub_loss("classifcost", cost=other))
    assert "positive class 'cancer'" in repr(found)

    expected = gl.validate(estimator, X, SICK, metrics=METRICS, cost=COST, n_splits=3, rng=0)
    found = gl.validate(estimator, X, NAMES, metrics=METRICS, cost=COST, n_splits=3, rng=0, **named)
    assert found.mean == close(expected.mean)
    assert found.model.positive == "cancer"
    assert "positive class 'cancer'" in repr(found)
    assert "cost fn 20, fp 1" in repr(found)


@pytest.mark.parametrize("estimator", [GaussianNB(), SVC()], ids=["posteriors", "decision"])
def test_an_operating_point_comes_back_through_predict(estimator):
    model = gl.fit(estimator, X, NAMES, positive="cancer")
    point = model.evaluate(metrics="roc_curve").roc_curve.operating_point(max_fpr=0.2)
    assert sk.recall_score(SICK, model.predict(X, threshold=point.threshold) == "cancer") == close(point.tpr)


LEARNERS = {"bayes": GaussianNB(), "logistic": LogisticRegression()}
NEED_A_POSITIVE_CLASS = {
    "recall": lambda y, **named: model_of(y, **named).evaluate(X, y, "recall")["recall"],
    "named late": lambda y, **named: model_of(y).evaluate(X, y, "recall", **named)["recall"],
    "curve": lambda y, **named: model_of(y, **named).evaluate(metrics="pr_curve").pr_curve.break_even,
    "binary": lambda y, **named: model_of(y, **named).evaluate(metrics="confusion").confusion.recall("binary"),
    "cost": lambda y, **named: model_of(y, cost=COST, **named).resub_loss(),
    "cost of a call": lambda y, **named: model_of(y).resub_loss(cost=COST, **named),
    "threshold": lambda y, **named: np.mean(model_of(y).resub_predict(threshold=0.2, **named) == y),
    "wrapped": lambda y, **named: gl.Classifier(GaussianNB().fit(X, y), X, y, cost=COST, **named).resub_loss(),
    "validate": lambda y, **named: gl.validate(GaussianNB(), X, y, "5x2", "f1", rng=0, **named).mean["f1"],
    "learners": lambda y, **named: gl.compare_learners(LEARNERS, X, y, metric="f1", rng=0, **named).values["bayes"].low,
    "scorer": lambda y, **named: gl.scorer("precision", **named)(GaussianNB().fit(X, y), X, y),
}


@pytest.mark.parametrize("call", NEED_A_POSITIVE_CLASS.values(), ids=NEED_A_POSITIVE_CLASS)
@pytest.mark.parametrize(("sick", "well"), [("cancer", "healthy"), (1, 2)])
def test_sorting_never_chooses_the_positive_class(call, sick, well):
    y = np.where(SICK, sick, well)
    with pytest.raises(ValueError, match=f"pass positive={sick!r} or positive={well!r}"):
        call(y)
    assert call(y, positive=sick) == close(call(SICK))


def test_a_comparison_of_learners_says_which_class_is_positive():
    assert "positive class 'cancer'" in repr(
        gl.compare_learners(LEARNERS, X, NAMES, metric="f1", positive="cancer", rng=0)
    )


def test_learners_whose_names_read_alike_are_refused():
    with pytest.raises(ValueError, match="'1'"):
        gl.compare_learners({1: GaussianNB(), "1": LogisticRegression()}, X, SICK, rng=0).to_dict()


@pytest.mark.parametrize("y", [2 * SICK - 1, SICK == 1, SICK.astype(float)], ids=["signs", "booleans", "floats"])
def test_labels_that_say_which_is_positive_need_no_name(y):
    assert model_of(y).evaluate()["recall"] == model_of(SICK).evaluate()["recall"]


def test_without_a_positive_class_the_default_report_holds_what_does_not_depend_on_it():
    found, expected = gl.validate(GaussianNB(), X, NAMES, rng=0), gl.validate(GaussianNB(), X, SICK, rng=0)
    assert found.mean.keys() == expected.mean.keys() - {"precision", "recall", "f1", "average_precision"}
    assert found.mean == close({name: expected.mean[name] for name in found.mean})
    assert "pass positive='cancer' or positive='healthy' to get precision" in repr(found)
    assert pickle.loads(pickle.dumps(found.model)).evaluate().positive is None


def test_a_call_cannot_rename_the_columns_of_a_model():
    with pytest.raises(ValueError, match="to choose the positive one pass positive="):
        model_of().evaluate(classes=["healthy", "cancer"])


def test_among_three_classes_positive_is_for_the_curves():
    X, y = load_iris(return_X_y=True)
    with pytest.raises(ValueError, match="pass positive= to its evaluate"):
        gl.fit(GaussianNB(), X, y, positive=2)
    model = gl.fit(GaussianNB(), X, y)
    expected = sk.roc_auc_score(y == 2, model.scores(X)[:, 2])
    assert model.evaluate(metrics="roc_curve", positive=2).roc_curve.auc == close(expected)
    found = gl.validate(GaussianNB(), X, y, "bootstrap", "break_even", n_repeats=3, positive=0, rng=0)
    assert found.estimate_632 == close({"break_even": 1})


@pytest.mark.parametrize(
    "call",
    [
        lambda y, w: gl.fit(GaussianNB(), FRAME, y, weights=w).resub_loss(),
        lambda y, w: gl.Classifier(GaussianNB().fit(FRAME, SICK), FRAME, y, weights=w).resub_loss(),
        lambda y, w: gl.fit(GaussianNB(), FRAME, SICK).loss(FRAME, y, weights=w),
        lambda y, w: gl.validate(GaussianNB(), FRAME, y, "5x2", "accuracy", weights=w, rng=0).mean["accuracy"],
        lambda y, w: gl.scorer("accuracy")(GaussianNB().fit(FRAME, SICK), FRAME, y, w),
    ],
    ids=["fit", "Classifier", "loss", "validate", "scorer"],
)
def test_rows_whose_indexes_disagree_are_not_paired(call):
    y, weights = pd.Series(SICK), pd.Series(np.linspace(1, 2, len(SICK)))
    for given in ((y.sort_values(), weights), (y, weights[::-1])):
        with pytest.raises(ValueError, match="index"):
            call(*given)
    assert call(y.sort_values().loc[FRAME.index], weights) == call(SICK, weights.to_numpy())


@pytest.mark.parametrize("columns", [list("abcd"), [3, 1, 2, 0]], ids=["names", "numbers"])
def test_the_columns_of_new_rows_go_by_name(columns):
    frame = pd.DataFrame(X, columns=columns)
    model = gl.fit(GaussianNB(), frame, SICK)
    assert model.loss(frame[columns[::-1]], SICK) == model.resub_loss()


def test_a_modules_columns_go_by_name():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    model = gl.Classifier(torch.nn.Linear(4, 2), FRAME, SICK)
    assert model.loss(FRAME[list("dcba")], SICK, "log_loss") == close(model.resub_loss("log_loss"))
    with pytest.raises(ValueError, match="was trained on"):
        model.predict(FRAME.rename(columns={"a": "e"}))


@pytest.mark.parametrize(
    "estimator",
    [
        RandomForestClassifier(5, max_depth=3, random_state=0),
        MultiOutputClassifier(GaussianNB()),
        OneVsRestClassifier(SVC()),
    ],
    ids=["forest", "outputs", "one against the rest"],
)
def test_a_scorer_takes_multilabel_models(estimator):
    X, y = make_multilabel_classification(150, n_classes=3, random_state=0)
    for ours, theirs in {"f1": "f1_macro", "subset_accuracy": "accuracy"}.items():
        found = cross_val_score(estimator, X, y, cv=2, scoring=gl.scorer(ours), error_score="raise")
        assert found == close(cross_val_score(estimator, X, y, cv=2, scoring=theirs))


def test_a_multilabel_forest_may_never_have_seen_a_label():
    y = np.stack([SICK, 0 * SICK, 1 + 0 * SICK], axis=1)
    forest = RandomForestClassifier(5, max_depth=2, random_state=0).fit(X, y)
    assert gl.scorer("accuracy", multilabel=True)(forest, X, y) == close(np.mean(forest.predict(X) == y))


def test_the_advice_on_a_model_without_probabilities_works():
    with pytest.raises(ValueError, match="calibrate the model, or choose a score_transform"):
        gl.fit(SVC(), X, SICK).resub_loss("log_loss")
    for model in (gl.fit(CalibratedClassifierCV(SVC()), X, SICK), gl.fit(SVC(), X, SICK, score_transform="logit")):
        assert model.resub_loss("log_loss") == close(sk.log_loss(SICK, model.scores(X)))


def test_the_advice_on_a_small_class_works():
    X, y = load_iris(return_X_y=True)
    with pytest.raises(ValueError, match="pass n_splits=3"):
        gl.validate(GaussianNB(), X[:103], y[:103])
    assert len(gl.validate(GaussianNB(), X[:103], y[:103], n_splits=3, rng=0).splits) == 3
    with pytest.raises(ValueError, match="leave that class out"):
        gl.validate(GaussianNB(), X[:101], y[:101], "holdout")
    assert gl.validate(GaussianNB(), X[:100], y[:100], "holdout", rng=0).mean["accuracy"] == 1


OWN_LOSSES = {
    "log_loss": gl.Loss("own", lambda xp, row: row.log_loss),
    "hinge": gl.Loss("own", lambda xp, row: xp.maximum(1 - row.score, 0.0)),
}


@pytest.mark.parametrize(("name", "own"), OWN_LOSSES.items(), ids=OWN_LOSSES)
@pytest.mark.parametrize(
    "call",
    [
        lambda name: model_of().resub_loss(name),
        lambda name: model_of().loss(X, NAMES, name, reduction="none"),
        lambda name: model_of().evaluate(X, NAMES, name)[name],
        lambda name: gl.validate(GaussianNB(), X, NAMES, "bootstrap", name, n_repeats=3, rng=0).estimate_632[name],
        lambda name: gl.compare_learners(LEARNERS, X, NAMES, metric=name, rng=0).pairs["bayes", "logistic"].verdict,
        lambda name: pickle.loads(pickle.dumps(gl.scorer(name)))(GaussianNB().fit(X, NAMES), X, NAMES),
    ],
    ids=["resub_loss", "loss", "evaluate", "validate", "learners", "scorer"],
)
def test_a_loss_of_ones_own_works_as_a_name_does(call, name, own):
    expected = call(name)
    assert call(own) == (expected.replace(name, own) if isinstance(expected, str) else close(expected))


@pytest.mark.parametrize(("name", "own"), OWN_LOSSES.items(), ids=OWN_LOSSES)
def test_a_loss_of_ones_own_reads_a_networks_posteriors(name, own):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    model = gl.Classifier(torch.nn.Linear(4, 2), X, SICK)
    assert model.resub_loss(own) == close(model.resub_loss(name))
