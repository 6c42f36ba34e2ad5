"""Hold-out, cross-validation and the bootstrap, against scikit-learn's own loops."""

import numpy as np
import pytest
from sklearn import model_selection as ms
from sklearn.datasets import load_iris, load_wine, make_classification
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import ExtraTreeClassifier

import gpuloss as gl

from .support.oracle import close

X, Y = load_iris(return_X_y=True, as_frame=True)
GROUPS = np.array([f"g{i % 15}" for i in range(150)])
THEIRS = {"accuracy": "accuracy", "f1": "f1_macro", "log_loss": "neg_log_loss", "roc_auc": "roc_auc_ovr"}


@pytest.mark.parametrize(
    ("method", "options", "sizes"),
    [
        ("kfold", {"n_splits": 5, "n_repeats": 2}, [30] * 10),
        ("holdout", {"test_fraction": 0.2, "n_repeats": 3}, [30] * 3),
        ("5x2", {}, [75] * 10),
        (ms.StratifiedShuffleSplit(2, test_size=60), {}, [60] * 2),
    ],
)
def test_each_split_agrees_with_cross_validate(method, options, sizes):
    result = gl.validate(LinearDiscriminantAnalysis(), X, Y, method, THEIRS, rng=0, **options)
    assert [np.bincount(Y[test]).tolist() for _, test in result.splits] == [[size // 3] * 3 for size in sizes]
    theirs = ms.cross_validate(LinearDiscriminantAnalysis(), X, Y, scoring=THEIRS, cv=result.splits)
    for name, values in result.values.items():
        assert values == pytest.approx(abs(theirs[f"test_{name}"]))
        assert (result.mean[name], result.std[name]) == close((values.mean(), values.std(ddof=1)))


def test_leave_one_out_pools_its_scores():
    result = gl.validate(GaussianNB(), X, Y, "leave_one_out", ["accuracy", "roc_auc"])
    assert result.scores == close(ms.cross_val_predict(GaussianNB(), X, Y, cv=ms.LeaveOneOut(), method="predict_proba"))
    assert result.mean["accuracy"] == close(result.pooled["accuracy"]) == 143 / 150
    assert "roc_auc is undefined on 150 of the splits" in str(result)
    assert result.model.resub_loss() == close(0.04)


def test_the_bootstrap_tests_on_the_rows_it_did_not_draw():
    result = gl.validate(KNeighborsClassifier(1), X, Y, "bootstrap", "classiferror", n_repeats=40, rng=0)
    assert all(len(train) == 150 and set(test) == set(range(150)) - set(train) for train, test in result.splits)
    assert len(result.rows) / 40 / 150 == pytest.approx(0.368, abs=0.01)
    assert result.estimate_632["classiferror"] == close(0.632 * result.mean["classiferror"])


@pytest.mark.parametrize("method", ["holdout", "kfold", "leave_one_out", "bootstrap", ms.GroupKFold(3)])
def test_groups_stay_on_one_side(method):
    splits = gl.validate(GaussianNB(), X, Y, method, "accuracy", groups=GROUPS, rng=0).splits
    assert splits
    assert not any(set(GROUPS[train]) & set(GROUPS[test]) for train, test in splits)


def test_one_seed_fixes_the_splits_and_the_learner():
    first = gl.validate(ExtraTreeClassifier(max_depth=2), X, Y, ms.KFold(3, shuffle=True))
    again = gl.validate(ExtraTreeClassifier(max_depth=2), X, Y, ms.KFold(3, shuffle=True), rng=first.seed, n_jobs=2)
    assert (first.scores == again.scores).all()
    assert (first.model.scores(X) == again.model.scores(X)).all()


def test_weights_a_prior_and_a_cost_reach_each_split():
    options, weights = {"prior": [1, 1, 5], "cost": [[0, 1, 1], [1, 0, 9], [1, 1, 0]]}, np.arange(1.0, 151)
    result = gl.validate(GaussianNB(), X, Y, "kfold", "mincost", n_splits=3, weights=weights, rng=0, **options)
    models = [(gl.fit(GaussianNB(), X.iloc[a], Y[a], weights=weights[a], **options), b) for a, b in result.splits]
    assert result.values["mincost"] == close([model.loss(X.iloc[b], Y[b], weights=weights[b]) for model, b in models])


def test_a_precomputed_kernel_is_split_both_ways():
    features = X.to_numpy()
    linear, given = (
        gl.validate(SVC(kernel=kernel), data, Y, rng=0)
        for kernel, data in (("linear", features), ("precomputed", features @ features.T))
    )
    assert given.mean == close(linear.mean)


@pytest.mark.parametrize("method", ["5x2", "kfold", ms.ShuffleSplit(5, random_state=np.random.RandomState(0))])
def test_learners_share_their_splits_and_get_the_fitting_test(method):
    result = gl.compare_learners({"bayes": GaussianNB(), "dummy": DummyClassifier()}, X, Y, method, rng=0)
    bayes, dummy = result.validations.values()
    assert all((a[1] == b[1]).all() for a, b in zip(bayes.splits, dummy.splits, strict=True))
    a, b = bayes.values["accuracy"], dummy.values["accuracy"]
    expected = (
        gl.stats.five_by_two(a.reshape(5, 2), b.reshape(5, 2))
        if method == "5x2"
        else gl.stats.corrected_t_test(a, b, 0.1)
    )
    assert (result.test, result.pairs["bayes", "dummy"].pvalue) == (expected.method, close(expected.pvalue))
    assert "so bayes is better" in str(result)


def test_several_data_sets_lead_to_friedman():
    sets = {"iris": (X, Y), "wine": load_wine(return_X_y=True)} | {
        i: make_classification(random_state=i) for i in range(3)
    }
    learners = {"bayes": GaussianNB(), "knn": KNeighborsClassifier(), "dummy": DummyClassifier()}
    result = gl.compare_learners(learners, sets, metric="classiferror", rng=0)
    assert (result.table.shape, result.mean_ranks[2], result.significant) == ((5, 3), 3, True)


def test_a_scorer_serves_scikit_learns_searches():
    for name, theirs in THEIRS.items():
        ours = ms.cross_val_score(LinearDiscriminantAnalysis(), X, Y, scoring=gl.scorer(name))
        assert ours == pytest.approx(ms.cross_val_score(LinearDiscriminantAnalysis(), X, Y, scoring=theirs))
    search = ms.GridSearchCV(SVC(), {"C": [1e-4, 10]}, scoring=gl.scorer("hinge", prior="uniform"), n_jobs=2).fit(
        X[50:], Y[50:]
    )
    assert (search.best_params_, search.best_score_ < 0) == ({"C": 10}, True)
    assert gl.Classifier(search, X[50:], Y[50:]).family == "SVM"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gl.validate(SVC(), X[:103], Y[:103]), "the class 2 has 3 of the 10 rows that kfold needs"),
        (lambda: gl.validate(SVC(), X, Y, ms.KFold(3)), "split 0 has no training row of the class 0"),
        (lambda: gl.validate(SVC(), X, Y, ms.PredefinedSplit(np.arange(150) % 2), groups=GROUPS), "a group in both"),
        (lambda: gl.validate(SVC(), X, Y, "holdout", n_splits=3), "n_splits is for kfold"),
        (lambda: gl.validate(SVC(), X, Y, "cv"), "method must be one of"),
        (lambda: gl.validate(SVC(), X, Y, metrics="brier"), "brier needs probabilities"),
        (lambda: gl.scorer("acuracy"), "Did you mean 'accuracy'"),
    ],
)
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
