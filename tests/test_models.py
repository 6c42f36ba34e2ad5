"""Trained models: MATLAB's resubstitution values, each family, and the score transforms."""

import pickle
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, softmax
from sklearn.datasets import load_iris, make_classification
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, OneClassSVM

import gpuloss as gl

from .support import oracle
from .support.oracle import close

X, Y = load_iris(return_X_y=True)
NAMES = np.array(["setosa", "versicolor", "virginica"])


def gam(**options):
    glassbox = pytest.importorskip("interpret.glassbox")
    return glassbox.ExplainableBoostingClassifier(
        outer_bags=1,
        max_rounds=60,
        learning_rate=0.2,
        smoothing_rounds=0,
        interaction_smoothing_rounds=0,
        n_jobs=1,
        **options,
    )


def test_naive_bayes_on_iris():
    model = gl.fit(GaussianNB(), X, NAMES[Y])
    assert (model.default_loss, model.resub_loss()) == ("mincost", close(0.04))
    assert (model.resub_predict() != NAMES[Y]).sum() == 6
    assert pickle.loads(pickle.dumps(model)).resub_edge() == close(model.resub_margin().mean())


def test_a_linear_svm_on_ionosphere(public_data):
    table = pd.read_csv(public_data / "ionosphere.csv")
    features = table.iloc[:, :-1]
    standardised = ((features - features.mean()) / features.std()).fillna(0)
    assert round(gl.fit(SVC(kernel="linear", C=1), standardised, table.iloc[:, -1]).resub_loss("hinge"), 4) == 0.1603


def test_a_gam_with_and_without_its_interactions():
    features, y = make_classification(500, 8, n_informative=6, random_state=0)
    model = gl.fit(gam(interactions=10), features[:350], y[:350])
    terms = model.estimator.term_features_
    assert sum(len(term) > 1 for term in terms) == 10
    for rows, call in (
        (slice(350), model.resub_loss),
        (slice(350, None), lambda *a, **k: model.loss(features[350:], y[350:], *a, **k)),
    ):
        parts = model.estimator.eval_terms(features[rows])
        for include, own in ((None, parts), (True, parts), (False, parts[:, [len(term) == 1 for term in terms]])):
            expected = oracle.metrics(y[rows], own.sum(1) + model.estimator.intercept_[0], "logits", prior=model.prior)
            assert [call(name, include_interactions=include) for name in (None, "log_loss")] == close(
                [expected["classiferror"], expected["log_loss"]]
            )
    assert model.resub_loss("log_loss") < model.resub_loss("log_loss", include_interactions=False)
    with pytest.raises(ValueError, match="no interaction terms"):
        gl.fit(gam(interactions=0), features, y).resub_loss(include_interactions=True)


FAMILIES = {
    "naive Bayes": (GaussianNB, "mincost", "predict_proba"),
    "nearest neighbours": (KNeighborsClassifier, "mincost", "predict_proba"),
    "SVM": (SVC, "classiferror", "decision_function"),
    "neural network": (
        lambda: MLPClassifier(8, solver="lbfgs", alpha=1, tol=1e-2, random_state=0),
        "classiferror",
        "predict_proba",
    ),
    "GAM": (lambda: gam(interactions=0), "classiferror", "predict_proba"),
    "other": (RidgeClassifier, "classiferror", "decision_function"),
}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("piped", [False, True])
def test_each_family_under_weights_a_prior_and_a_cost(family, k, piped):
    make, default, method = FAMILIES[family]
    rng, (features, y) = np.random.default_rng(0), (X[-50 * k :], Y[-50 * k :] - (3 - k))
    weights, prior, cost = rng.random(len(y)), np.arange(1, k + 1), rng.random((k, k)) * (1 - np.eye(k))
    with (
        pytest.warns(UserWarning, match="the weights and the prior will count in evaluation")
        if "neigh" in family
        else nullcontext()
    ):
        # The classes are in the reverse of scikit-learn's order.
        model = gl.fit(
            make_pipeline(StandardScaler(), make()) if piped else make(),
            features,
            -y,
            classes=-np.arange(k),
            weights=weights,
            prior=prior,
            cost=cost,
        )
    assert (model.family, model.default_loss) == (family, default)
    assert (model.prior, model.weights) == (close(prior / prior.sum()), close(oracle.row_weights(y, k, weights, prior)))
    scores = getattr(model.estimator, method)(features)
    scores, kind = (
        -scores if scores.ndim == 1 else scores[:, ::-1],
        "probabilities" if "proba" in method else "decision",
    )
    for found, given in (
        ((model.resub_loss(), model.resub_loss("hinge"), model.resub_edge()), weights),
        ((model.loss(features, -y), model.loss(features, -y, "hinge"), model.edge(features, -y)), None),
    ):
        expected = oracle.metrics(y, scores, kind, given, prior, cost)
        assert found == close((expected[default], expected["hinge"], expected["edge"]))
    assert model.weights @ cost[y, -model.resub_predict()] == close(
        model.resub_loss("mincost" if "proba" in method else "classifcost")
    )


def test_weights_and_the_prior_reach_training():
    weights, prior = np.arange(1.0, 151), {"setosa": 1, "versicolor": 1, "virginica": 8}
    bayes = gl.fit(GaussianNB(), X, NAMES[Y], classes=NAMES[::-1], weights=weights, prior=prior).estimator
    assert bayes.class_prior_ == close([0.1, 0.1, 0.8])
    assert bayes.theta_[0] == close(np.average(X[:50], 0, weights[:50]))
    expected = RidgeClassifier().fit(X, Y, 150 * oracle.row_weights(Y, 3, prior=[1, 1, 8])).coef_
    assert gl.fit(make_pipeline(RidgeClassifier()), X, NAMES[Y], prior=prior).estimator[-1].coef_ == close(expected)


def test_the_training_prior_applies_to_test_data_unless_another_is_given():
    model = gl.fit(GaussianNB(), X, Y)
    wrong = model.predict(X[40:110]) != Y[40:110]
    assert model.loss(X[40:110], Y[40:110]) == close(np.mean([wrong[Y[40:110] == c].mean() for c in range(3)]))
    assert model.loss(X[40:110], Y[40:110], prior="empirical") == close(wrong.mean())
    assert model.loss(X, np.where(Y == 2, -1, Y), ignore=-1) == model.loss(X[:100], Y[:100])
    assert "that of the training data" in str(model.evaluate(X, Y))
    assert "the one given" in str(model.evaluate(X, Y, prior=[1, 2, 3]))


def test_the_training_data_is_scored_once(monkeypatch):
    model, calls = gl.fit(GaussianNB(), X, Y), []
    monkeypatch.setattr(
        model.estimator, "predict_proba", lambda X, own=model.estimator.predict_proba: calls.append(1) or own(X)
    )
    model.resub_loss(), model.resub_loss("hinge"), model.resub_edge(), model.resub_predict(), model.evaluate()
    assert len(calls) == 1


def test_refitting_the_original_changes_nothing():
    fitted = GaussianNB().fit(X, Y)
    model = gl.Classifier(fitted, X, Y)
    fitted.fit(X, Y[::-1])
    assert model.resub_loss() == close(0.04)


def test_an_svm_gives_one_decision_value_for_each_class():
    by_pair, by_class = (gl.fit(SVC(decision_function_shape=shape), X, Y) for shape in ("ovo", "ovr"))
    assert by_pair.resub_loss("hinge") == by_class.resub_loss("hinge")


@pytest.mark.parametrize("y", [None, ["normal"] * 50])
def test_a_one_class_svm_has_inliers_as_plus_one(y):
    model = gl.fit(OneClassSVM(nu=0.2), X[:50], y)
    f = model.estimator.decision_function(X[:100])
    assert model.resub_loss("hinge") == close(np.maximum(0, 1 - f[:50]).mean())
    truth = np.repeat([1, -1] if y is None else ["normal", "odd"], 50)
    assert model.loss(X[:100], truth) == close(np.mean((f > 0) != (np.arange(100) < 50)))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.device)])
@pytest.mark.parametrize("outputs", [1, 3])
def test_a_pytorch_module(request, device, outputs):
    torch = pytest.importorskip("torch") if device == "cpu" else request.getfixturevalue("cuda_torch")
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.BatchNorm1d(4).eval(), torch.nn.Dropout(), torch.nn.Linear(4, outputs)).to(
        device, torch.float64
    )
    seen, k = [], max(outputs, 2)
    module.register_forward_hook(lambda _, given, output: seen.append((len(output), output.requires_grad)))
    options = {"weights": np.arange(150), "prior": np.arange(k) + 1, "cost": 1 - np.eye(k) + np.tri(k, k=-1)}
    model = gl.Classifier(module, X.astype("f"), NAMES[Y % k], classes=NAMES[:k], batch_size=64, **options)
    for _ in range(2):
        found = [model.resub_loss(name) for name in (None, "hinge", "log_loss", "mincost")]
        assert [part.training for part in module.modules()] == [True, False, True, True]
        logits = module[2](module[0](torch.tensor(X.astype("f"), device=device).double())).detach().cpu().numpy()
        expected = oracle.metrics(
            Y % k, expit(logits[:, 0]) if outputs == 1 else softmax(logits, 1), "probabilities", **options
        )
        assert found == close([expected[name] for name in ("classiferror", "hinge", "log_loss", "mincost")])
        module[2].weight.data *= -2  # further training must not leave stale scores
    assert seen == [(64, False), (64, False), (22, False)] * 2


def test_a_pytorch_module_at_the_end_of_a_pipeline():
    torch = pytest.importorskip("torch")
    scaler, module = StandardScaler().fit(X), torch.nn.Linear(4, 3)
    assert (
        gl.Classifier(make_pipeline(scaler, module), X, Y).resub_edge()
        == gl.Classifier(module, scaler.transform(X), Y).resub_edge()
    )


TRANSFORMS = {
    "none": lambda s: s,
    "logit": expit,
    "invlogit": logit,
    "doublelogit": lambda s: expit(2 * s),
    "symmetric": lambda s: 2 * s - 1,
    "symmetriclogit": lambda s: 2 * expit(s) - 1,
    "sign": np.sign,
    "ismax": lambda s: np.eye(3)[s.argmax(1)],
    "symmetricismax": lambda s: 2 * np.eye(3)[s.argmax(1)] - 1,
    "softmax": lambda s: softmax(s, 1),
    np.sqrt: np.sqrt,
}


@pytest.mark.parametrize("name", TRANSFORMS, ids=str)
def test_score_transforms(name):
    model = gl.fit(LogisticRegression(C=0.01), X, Y, score_transform=name)
    expected = TRANSFORMS[name](model.estimator.predict_proba(X))
    assert model.scores(X) == close(expected)
    assert model.resub_loss("quadratic") == close(((1 - expected[np.arange(150), Y]) ** 2).mean())


def test_a_sigmoid_gives_a_binary_svm_probabilities():
    model = gl.fit(SVC(), X[50:], Y[50:], score_transform="logit")
    assert model.resub_loss("log_loss") == close(gl.Classifier(model.estimator, X[50:], Y[50:]).resub_loss("logit"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gl.Classifier(SVC(), X, Y), "SVC is not a fitted classifier"),
        (lambda: gl.Classifier(make_pipeline(StandardScaler(), GaussianNB()), X, Y), "GaussianNB is not a fitted"),
        (
            lambda: gl.fit(SVC(), X[:100], NAMES[Y[:100]]).loss(X, NAMES[Y]),
            "'virginica' at row 100, which is not among the classes of training",
        ),
        (lambda: gl.fit(SVC(), X, Y, classes=range(4)), "classes has 3, which does not occur"),
        (
            lambda: gl.fit(SVC(), X, Y).resub_loss("log_loss"),
            "log_loss needs probabilities, and this model gives decision values",
        ),
        (lambda: gl.fit(SVC(), X, Y).resub_loss(include_interactions=False), "for generalised additive models"),
        (lambda: gl.fit(SVC(), X, Y[1:]), "X has 150 rows, but y has 149"),
        (lambda: gl.fit(SVC(), X, Y, weights=-Y), "weights has -1 at row 50"),
        (lambda: gl.fit(SVC(), X, Y, score_transform="sigmoid"), "score_transform must be one of"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
