"""The tests pair by the keys that their inputs carry, follow the positive class, and give advice that works."""

import inspect

import numpy as np
import pandas as pd
import pytest

import gpuloss as gl
from gpuloss import stats

from .support.oracle import sample

TABLE = pd.DataFrame(
    {"svm": [0.9, 0.8, 0.7, 0.6], "knn": [0.88, 0.77, 0.69, 0.56], "tree": [0.85, 0.75, 0.6, 0.58]},
    ["iris", "wine", "glass", "yeast"],
)
SVM, KNN = TABLE["svm"], TABLE["knn"]
PAIRED_TESTS = [stats.paired_t_test, lambda a, b: stats.corrected_t_test(a, b, 0.25)]


@pytest.mark.parametrize("test", PAIRED_TESTS)
@pytest.mark.parametrize("form", [lambda own: own, dict, lambda own: own.rename(TABLE.index.get_loc)])
def test_keys_decide_the_pairs(test, form):
    assert test(form(SVM), form(KNN[::-1])).pvalue == pytest.approx(test(list(SVM), list(KNN)).pvalue)


def test_a_frames_index_and_columns_decide_the_pairs():
    a, b = (pd.DataFrame(own, columns=["x", "name"]) for own in np.random.default_rng(0).random((2, 5, 2)))
    assert stats.five_by_two(a, b.iloc[::-1, ::-1]) == stats.five_by_two(a.to_numpy(), b.to_numpy())


@pytest.mark.parametrize("keys", [["iris", "wine", "glass", "cars"], ["wine", "iris", "iris", "glass"], range(4)])
def test_other_keys_are_refused(keys):
    other = KNN.set_axis(keys)
    with pytest.raises(ValueError, match="to pair by position, pass arrays or lists"):
        stats.paired_t_test(SVM, other)
    assert stats.paired_t_test(list(SVM), list(other)).pvalue == stats.paired_t_test(SVM, KNN).pvalue


def test_rows_of_one_long_table_pair_by_position():
    long = TABLE.melt()
    a, b = (long[long["variable"] == name]["value"] for name in ("svm", "knn"))
    assert stats.paired_t_test(a, b) == stats.paired_t_test(list(SVM), list(KNN))


def test_names_never_swap_two_methods():
    with pytest.raises(ValueError, match="leave names= out"):
        stats.paired_t_test(SVM, KNN, names=["knn", "svm"])
    with pytest.raises(ValueError, match="leave names= out"):
        stats.friedman(TABLE, True, names=["knn", "svm", "tree"])
    assert stats.paired_t_test(SVM, KNN).verdict.startswith("The mean of svm is higher than that of knn")
    assert stats.friedman(TABLE, True, names="ABC").groups[0][0] == "A"


@pytest.mark.parametrize(
    "table",
    [
        {name: TABLE[name].sample(frac=1, random_state=i) for i, name in enumerate(TABLE)},
        {name: dict(TABLE[name].sample(frac=1, random_state=i)) for i, name in enumerate(TABLE)},
        [dict(row.sample(frac=1, random_state=i)) for i, (_, row) in enumerate(TABLE.iterrows())],
        [row.sample(frac=1, random_state=i) for i, (_, row) in enumerate(TABLE.iterrows())],
    ],
)
def test_friedman_pairs_by_key(table):
    result = stats.friedman(table, True)
    assert dict(zip(result.names, result.mean_ranks, strict=True)) == {"svm": 1, "knn": 2.25, "tree": 2.75}


def test_a_list_cannot_be_paired_with_keys_that_disagree():
    with pytest.raises(ValueError, match="To pair by key"):
        stats.friedman({"svm": SVM, "knn": KNN[::-1], "tree": list(TABLE["tree"])}, True)


def test_friedmans_verdict_names_all_who_share_the_best_rank():
    assert stats.friedman([[3, 3, 1]] * 20, True, names="ABC").verdict.endswith(
        "A and B rank best, and are better than C."
    )
    assert stats.friedman([[3, 2, 1]] * 20, True, names="ABC").verdict.endswith(
        "A ranks best, and is better than B, C."
    )


@pytest.fixture
def models():
    rng = np.random.default_rng(0)
    y, a = sample(rng, 120, 1, dtype=float)
    return y, a, a + rng.normal(size=120)


def test_names_that_are_the_same_as_text_are_refused(models):
    y, a, b = models
    with pytest.raises(ValueError, match="1 and '1' are the same as text; rename one"):
        gl.compare(y, {1: a, "1": b}, "roc_auc")
    assert list(gl.compare(y, {1: a, "one": b}, "roc_auc").to_dict()["metrics"]) == ["1", "one"]


@pytest.mark.parametrize(
    "test",
    [
        lambda y, a, b: stats.delong(y, a, b),
        lambda y, a, b: stats.mcnemar(y, a, b, kind="logits"),
        lambda y, a, b: gl.compare(y, {"a": a, "b": b}, "log_loss", kind="logits", rng=0).pairs["a", "b"],
    ],
)
def test_two_models_indexes_must_agree(models, test):
    y, a, b = models[0], pd.Series(models[1]), pd.Series(models[2]).sort_values()
    with pytest.raises(ValueError, match="index"):
        test(y, a, b)
    assert test(y, a, b.loc[a.index]).pvalue == test(*models).pvalue


def test_two_models_columns_are_read_in_one_order(models):
    y, p = np.array(["cat", "dog"])[models[0]], 1 / (1 + np.exp(-models[1]))
    frame, options = pd.DataFrame({"cat": 1 - p, "dog": p}), {"kind": "probabilities", "prior": [0.9, 0.1]}
    result = gl.compare(y, {"a": frame, "b": frame[["dog", "cat"]]}, "log_loss", n_resamples=20, **options)
    assert result.pairs["a", "b"].estimate == 0


def test_an_average_is_never_compared_with_one_class():
    y, labels = [0, 1, 0, 1], {"a": [0, 1, 2, 1], "b": [0, 1, 1, 1]}
    with pytest.raises(ValueError, match="list all classes in classes="):
        gl.compare(y, labels, "f1", kind="labels")
    result = gl.compare(y, labels, "f1", kind="labels", classes=[0, 1, 2], rng=0)
    assert [own.estimate for own in result.values.values()] == pytest.approx([5 / 9, 11 / 15])


def test_a_mapping_of_kinds_names_the_models(models):
    y, a, _ = models
    both = {"logit": a, "p": 1 / (1 + np.exp(-a))}
    with pytest.raises(ValueError, match=r"kind names .*'P'"):
        gl.compare(y, both, kind={"logit": "logits", "P": "probabilities"})
    result = gl.compare(y, both, kind={"logit": "logits", "p": "probabilities"})
    assert result.pairs["logit", "p"].estimate == 0
    assert "p: positive class 1; threshold: positive if score > 0.5" in repr(result)


@pytest.mark.parametrize("metric", ["accuracy", "roc_auc", "precision", "average_precision"])
def test_compare_and_bootstrap_follow_the_positive_class(backend, models, metric):
    y, a, b = models
    options = {"kind": "logits", "n_resamples": 50, "rng": 0}
    first = gl.compare(y, {"a": a, "b": b}, metric, positive=0, threshold=0.5, **options)
    swapped = gl.compare(1 - y, {"a": -a, "b": -b}, metric, threshold=-0.5, **options)
    assert first.pairs["a", "b"].pvalue == pytest.approx(swapped.pairs["a", "b"].pvalue)
    assert first.values["a"].low == pytest.approx(swapped.values["a"].low)
    assert "positive class 0" in repr(first)
    assert stats.bootstrap(y, a, metric, positive=0, **options).replicates == pytest.approx(
        stats.bootstrap(1 - y, -a, metric, **options).replicates
    )


def test_delong_and_mcnemar_follow_the_positive_class(backend, models):
    y, a, b = models
    assert stats.delong(y, a, positive=0).low == pytest.approx(stats.delong(1 - y, -a).low)
    found = stats.mcnemar(y, a, b, positive=0, threshold=a[0])
    assert found.table[0].sum() == np.sum((a <= a[0]) == (y == 0))


def test_the_advice_for_several_classes_works():
    y, a = sample(np.random.default_rng(0), 90, 3, dtype=float)
    with pytest.raises(ValueError, match=r"name it with positive=.*compare.*evaluate with confidence_level="):
        stats.delong(y, a, kind="logits")
    report = gl.evaluate(y, a, "roc_auc", kind="logits", confidence_level=0.95, n_resamples=20)
    assert stats.delong(y, a, kind="logits", positive=2).estimate == pytest.approx(report.per_class["roc_auc"][2])
    result = gl.compare(y, {"a": a, "b": -a}, metric="roc_auc", kind="logits", n_resamples=20)
    assert result.values["a"].estimate == report["roc_auc"]


def test_the_advice_for_a_prior_and_a_binned_metric_works(models):
    y, a, b = models
    with pytest.raises(ValueError, match="use compare"):
        stats.mcnemar(y, a, b, kind="logits", prior="uniform")
    result = gl.compare(y, {"a": a, "b": b}, kind="logits", prior="uniform", n_resamples=20)
    assert result.values["a"].estimate == pytest.approx(gl.evaluate(y, a, kind="logits")["balanced_accuracy"])
    with pytest.raises(ValueError, match="use 'roc_auc'"):
        stats.bootstrap(y, a, "binned_roc_auc", kind="logits")
    assert stats.bootstrap(y, a, "roc_auc", kind="logits", n_resamples=20).estimate == pytest.approx(gl.roc_auc(y, a))


def test_an_interval_takes_no_alternative(models):
    y, a, b = models
    with pytest.raises(ValueError, match="pass b too"):
        stats.delong(y, a, alternative="greater")
    assert stats.delong(y, a, b, alternative="greater").pvalue == pytest.approx(stats.delong(y, a, b).pvalue / 2)


def test_the_advice_for_a_table_works():
    named = TABLE.reset_index()
    with pytest.raises(ValueError, match="make it the index, with set_index"):
        stats.friedman(named, True)
    assert stats.friedman(named.set_index("index"), True).mean_ranks.tolist() == [1, 2.25, 2.75]
    gap = TABLE.astype("Float64").mask(TABLE == 0.56)
    with pytest.raises(ValueError, match="no value for 'knn' on 'yeast'; drop that row or column"):
        stats.friedman(gap, True)
    assert stats.friedman(gap.drop("yeast"), True).mean_ranks.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "public", [*[getattr(stats, name) for name in stats.__all__], gl.compare, gl.Comparison, gl.Interval]
)
def test_the_help_names_every_parameter(public):
    text = " ".join(own.__doc__ or "" for own in getattr(public, "__mro__", [public]))
    assert [name for name in inspect.signature(public).parameters if name[0] != "_" and name not in text] == []
