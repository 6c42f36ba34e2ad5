"""Significance tests: the book's values, pROC's, and agreement with SciPy, statsmodels and scikit-posthocs."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import gpuloss as gl
from gpuloss import stats

from .support.oracle import sample

D = np.array([(0.03, 0.01), (0.02, 0.04), (-0.01, 0.02), (0.05, 0.02), (0, 0.03)])
BOOK = [(1, 2, 3), (1, 2.5, 2.5), (1, 2, 3), (1, 2, 3)]


def six(*values):
    return pytest.approx(values, abs=5e-7)


def disagreeing(only_a, only_b, both=5):
    counts = [only_a, only_b, both]
    return np.ones(sum(counts), int), np.repeat([1, 0, 1], counts), np.repeat([0, 1, 1], counts)


@pytest.mark.parametrize(("n", "rate", "critical"), [(10, 0.3, 5), (100, 0.3, 38), (1000, 0.1, 116)])
def test_binomial_critical_values(n, rate, critical):
    at, above = (stats.binomial_test(errors, n, rate) for errors in (critical, critical + 1))
    assert (at.critical, at.significant, above.significant) == (critical, False, True)
    assert above.pvalue == pytest.approx(scipy.stats.binomtest(critical + 1, n, rate, "greater").pvalue)


@pytest.mark.parametrize(
    ("method", "expected"),
    [("dietterich", (1.603567, 0.169713)), ("zhou", (1.069045, 0.333920)), ("alpaydin", (2.085714, 0.215851))],
)
def test_five_by_two(method, expected):
    result = stats.five_by_two(D + 0.1, np.full((5, 2), 0.1), method)
    assert (result.statistic, result.pvalue) == six(*expected)


def test_t_tests_on_ten_folds():
    paired, corrected = (
        stats.paired_t_test(D.ravel(), np.zeros(10)),
        stats.corrected_t_test(D.ravel(), np.zeros(10), test_fraction=0.1),
    )
    assert (paired.statistic, paired.pvalue, corrected.statistic, corrected.pvalue) == six(
        3.705882, 0.004876, 2.550563, 0.031166
    )


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
def test_t_test_agrees_with_scipy(alternative):
    ours, theirs = (
        stats.t_test(D.ravel(), 0.01, alternative=alternative),
        scipy.stats.ttest_1samp(D.ravel(), 0.01, alternative=alternative),
    )
    assert (ours.statistic, ours.pvalue, ours.low + 0.01, ours.high + 0.01) == pytest.approx(
        (*theirs, *theirs.confidence_interval())
    )


def test_a_verdict_names_the_direction():
    old, new = pd.Series(D.ravel() + 0.1, name="old"), pd.Series(np.full(10, 0.1), name="new")
    assert stats.paired_t_test(old, new, higher_is_better=False).verdict == (
        "The mean of old is higher than that of new by 0.021, so new is better (p = 0.00488, at the 5% level)."
    )
    assert "does not show that they are equal" in stats.five_by_two(D, 0 * D).verdict


def test_no_variance_gives_a_defined_result():
    for test in (stats.paired_t_test, stats.five_by_two, lambda a, b: stats.five_by_two(a, b, "alpaydin")):
        same, shifted = test(D, D), test(D + 0.5, D)
        assert (same.statistic, same.pvalue, shifted.statistic, shifted.pvalue) == (0, 1, np.inf, 0)


def test_mcnemar_reference_values(backend):
    chi2, exact, midp = (stats.mcnemar(*disagreeing(1, 11), method) for method in ("chi2", "exact", "midp"))
    assert (chi2.statistic, chi2.pvalue, exact.pvalue, midp.pvalue) == six(6.75, 0.009375, 0.006348, 0.003418)
    assert (exact.table.tolist(), exact.critical) == ([[5, 1], [11, 0]], 3)
    assert "so b is better" in exact.verdict
    assert [round(stats.mcnemar(*disagreeing(1, 11), "chi2", confidence_level=c).critical, 4) for c in (0.95, 0.9)] == [
        3.8415,
        2.7055,
    ]
    assert stats.mcnemar(*disagreeing(3, 3)).pvalue == 1
    assert [stats.mcnemar(*disagreeing(0, 0), method).pvalue for method in ("chi2", "exact", "midp")] == [1, 1, 1]


def test_mcnemar_agrees_with_statsmodels():
    tables = pytest.importorskip("statsmodels.stats.contingency_tables")
    rng = np.random.default_rng(0)
    y, a = sample(rng, 300, 4)
    for method in ("exact", "chi2"):
        ours = stats.mcnemar(y, a, a + rng.normal(size=a.shape), method)
        theirs = tables.mcnemar(ours.table, exact=method == "exact")
        assert (ours.statistic, ours.pvalue) == pytest.approx((theirs.statistic, theirs.pvalue))


def test_copies_of_a_row_are_no_evidence_within_a_cluster():
    y, a, b = (np.array(["no", "yes"])[v].repeat(20) for v in disagreeing(4, 6))
    assert stats.mcnemar(y, a, b).significant
    assert stats.mcnemar(y, a, b, clusters=np.arange(15).repeat(20)).pvalue > 0.5


def test_friedman_gives_the_books_values():
    result = stats.friedman(BOOK, higher_is_better=False, names="ABC")
    assert result.mean_ranks.tolist() == [1, 2.125, 2.875]
    assert (result.chi2, result.statistic, result.f_pvalue, result.critical_difference) == six(
        7.125, 24.428571, 0.001308, 1.657247
    )
    assert np.argwhere(np.triu(result.pairwise < 0.05)).tolist() == [[0, 2]]
    assert result.verdict.endswith("A ranks best, and is better than C.")


def test_unanimous_rankings():
    result = stats.friedman([[0.9, 0.8, 0.7]] * 6, higher_is_better=True, names="ABC")
    assert (result.statistic, result.groups) == (np.inf, [["A", "B"], ["B", "C"]])
    assert (result.critical_difference, result.pvalue) == six(1.353136, 6.0**-5)
    assert stats.friedman(np.ones((4, 3)), True, tie_correction=True).pvalue == 1


@pytest.mark.parametrize("shape", [(3, 3), (4, 3), (5, 9)])
def test_small_tables_use_permutations(shape):
    table = np.random.default_rng(1).integers(4, size=shape) + np.arange(shape[1]) / 2

    def spread(*rows):
        return (np.sum(rows, axis=0) ** 2).sum(axis=-1)

    theirs = scipy.stats.permutation_test(
        scipy.stats.rankdata(table, axis=1),
        lambda *rows, axis: spread(*rows),
        permutation_type="pairings",
        alternative="greater",
        n_resamples=20_000,
        rng=0,
    )
    ours = stats.friedman(table, True)
    assert ours.pvalue == pytest.approx(theirs.pvalue, abs=1e-12 if shape[1] == 3 else 3e-3)
    assert ours.significant == (ours.statistic > ours.critical)


def test_friedman_agrees_with_scipy_and_scikit_posthocs():
    posthocs = pytest.importorskip("scikit_posthocs")
    table = pd.DataFrame(np.random.default_rng(0).integers(9, size=(90, 4)) + np.arange(4) // 2, columns=list("wxyz"))
    result = stats.friedman(table, False, tie_correction=True)
    assert (result.chi2, result.chi2_pvalue) == pytest.approx(tuple(scipy.stats.friedmanchisquare(*table.T.to_numpy())))
    assert result.pvalue == result.f_pvalue
    pd.testing.assert_frame_equal(result.pairwise, posthocs.posthoc_nemenyi_friedman(table), atol=1e-6)
    multitest = pytest.importorskip("statsmodels.stats.multitest")
    plain = posthocs.posthoc_siegel_friedman(table)["w"][1:]
    assert [r.pvalue for r in result.holm("w").values()] == pytest.approx(
        multitest.multipletests(plain, method="holm")[1]
    )


def test_delong_gives_the_values_of_proc(backend, public_data):
    asah = pd.read_csv(public_data / "asah.csv")
    wald = stats.delong(asah["outcome"], asah["s100b"], method="wald", classes=["Good", "Poor"])
    assert (wald.estimate, wald.low, wald.high) == pytest.approx(
        (0.731368563685637, 0.630118211762, 0.832618915610), abs=1e-12
    )
    paired = stats.delong(asah["outcome"], asah["wfns"], asah["s100b"], classes=["Good", "Poor"])
    assert (paired.statistic, paired.pvalue) == pytest.approx((2.20898359144091, 0.0271757822291882), abs=1e-12)


def test_delong_agrees_with_a_count_over_all_pairs(backend):
    y, scores = sample(np.random.default_rng(0), 300, 1, dtype=np.float16)
    wins = np.sign(scores[y == 1, None].astype(float) - scores[y == 0]) / 2 + 0.5
    error = np.sqrt(sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1)))
    auc, z = wins.mean(), scipy.stats.norm.ppf(0.975)
    expected = scipy.special.expit(scipy.special.logit(auc) + np.array([-z, z]) * error / auc / (1 - auc))
    for found in (
        stats.delong(y, scores, weights=np.full(300, 2.5)),
        gl.evaluate(y, scores, "roc_auc", confidence_level=0.95).intervals["roc_auc"],
    ):
        assert (found.low, found.high) == pytest.approx(expected, abs=1e-12)
    assert stats.delong(y, scores, scores).pvalue == 1


def test_a_perfect_auc_still_has_a_width():
    found = stats.delong([0, 0, 0, 1, 1, 1], range(6))
    assert (found.low < 0.5, found.high) == (True, 1)


@pytest.mark.parametrize(
    ("metric", "options", "test"),
    [
        ("accuracy", {}, "McNemar's test (exact)"),
        ("roc_auc", {}, "DeLong's test"),
        ("log_loss", {}, "paired bootstrap"),
        ("accuracy", {"prior": "uniform"}, "paired bootstrap"),
        ("roc_auc", {"clusters": np.arange(400) // 4}, "paired bootstrap"),
    ],
)
def test_compare_picks_the_fitting_test(backend, metric, options, test):
    rng = np.random.default_rng(0)
    y, good = sample(rng, 400, 1)
    models = {"good": good, "noisy": good + 3 * rng.normal(size=400).astype("f"), "copy": good.copy()}
    result = gl.compare(y, models, metric, kind="logits", n_resamples=100, rng=0, **options)
    worse, same = result.pairs["good", "noisy"], result.pairs["good", "copy"]
    assert (result.test, same.pvalue, same.estimate) == (test, 1, 0)
    assert worse.low < worse.estimate < worse.high
    assert worse.estimate == pytest.approx(result.values["good"].estimate - result.values["noisy"].estimate)
    assert "so good is better" in worse.verdict
    if metric == "roc_auc" and not options:
        assert worse.pvalue == pytest.approx(3 * stats.delong(y, good, models["noisy"]).pvalue)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: stats.delong([0, 0, 1], [1, 2, 3]), "two positives and two negatives, but one class has 1"),
        (lambda: stats.delong([0, 1, 2], np.eye(3), kind="logits"), "positive="),
        (lambda: stats.friedman([[1, 2], [np.nan, 1]], True), r"table\[1, 0\] is nan"),
        (
            lambda: stats.friedman(pd.DataFrame({"a": [1, None], "b": [2, 3]}, ["iris", "wine"]), True),
            "no value for 'a' on 'wine'",
        ),
        (lambda: stats.friedman([[1, 2]], True), "at least two data sets"),
        (lambda: stats.paired_t_test([1], [2]), "at least two values"),
        (lambda: stats.paired_t_test([1, 2], [1, 2, 3]), "same splits"),
        (lambda: stats.five_by_two(D.T, D.T), "5 x 2"),
        (lambda: stats.binomial_test(11, 10, 0.1), "more than"),
        (lambda: stats.t_test([1, 2], 0, confidence_level=95), "between 0 and 1"),
        (lambda: gl.compare([0, 1], {"a": [0, 1]}), "at least two"),
        (lambda: gl.compare([0, 1], {"a": [0, 1], "b": [0, np.nan]}, kind="logits"), "for 'b': scores has NaN"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_delong_finds_no_difference_in_the_rounding_of_weights(backend):
    rng = np.random.default_rng(3)
    y = np.arange(400) >= 200
    tied = 2 * np.round(rng.normal(y, 1)) + y  # no positive ties with a negative...
    apart = tied + 0.5 * rng.random(400)  # ...so breaking the ties changes only the order of the sums
    assert stats.delong(y, tied, apart, weights=rng.random(400)).pvalue == 1
