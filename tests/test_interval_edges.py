"""Intervals are narrow and covering where mistakes, positives or clusters are few."""

import numpy as np
import pytest
import scipy.stats

import gpuloss as gl
from benchmarks import coverage
from gpuloss import stats
from gpuloss._statistics import intervals, replicates

from .support.oracle import sample

WITH_INTERVALS = {"confidence_level": 0.95, "n_resamples": 200, "rng": 0}


def ends(report):
    return {name: (found.low, found.high) for name, found in report.intervals.items()}


def cells(tp, fn, fp, tn):
    """Labels and logits with this confusion."""
    return np.repeat([1, 1, 0, 0], [tp, fn, fp, tn]), np.repeat([4.0, -4.0, 4.0, -4.0], [tp, fn, fp, tn])


@pytest.mark.parametrize("n", [1, 2, 6, 13, 25, 36, 55, 60, 74, 200, 1000])
def test_a_share_is_covered_93_times_in_100_at_every_true_value(n):
    with np.errstate(all="ignore"):
        low, high = intervals.wilson(np.arange(n + 1) / n, n, 0.95)
    truth = np.concatenate([low[1:] - 1e-10, high[:-1] + 1e-10])[:, None]  # coverage is least just outside an end
    chances = scipy.stats.binom.pmf(np.arange(n + 1), n, truth)
    assert (chances * ((low <= truth) & (truth <= high))).sum(axis=1).min() >= 0.93


def test_three_mistakes_in_a_thousand_allow_an_accuracy_of_999(backend):
    report = gl.evaluate(*cells(497, 3, 0, 500), "accuracy", kind="logits", **WITH_INTERVALS)
    assert ends(report)["accuracy"] == pytest.approx((0.99122, 0.99929), abs=1e-5)


def test_one_stray_row_leaves_the_auc_narrow(backend):
    y, scores = np.arange(10_000) >= 5000, np.arange(10_000.0)
    scores[0] = 1e6
    found = gl.evaluate(y, scores, "roc_auc", **WITH_INTERVALS).intervals["roc_auc"]
    assert found.low == pytest.approx(0.9986, abs=1e-4)
    assert 0.99998 < found.high < 1
    mirrored = stats.delong(y, -scores)
    assert (1 - mirrored.high, 1 - mirrored.low) == pytest.approx((found.low, found.high))


@pytest.mark.parametrize("options", [{}, {"weights": np.arange(1, 201)}, {"clusters": np.arange(200) // 4}], ids=list)
@pytest.mark.parametrize("gap", [1, 4, 20])
def test_delong_and_the_report_agree(backend, options, gap):
    y, scores, _ = coverage.binary(np.random.default_rng(0), 200, gap=gap)
    found = gl.evaluate(y, scores, "roc_auc", prior=[0.9, 0.1], **options, **WITH_INTERVALS).intervals["roc_auc"]
    alone = stats.delong(y, scores, **options)
    assert (found.low, found.high) == pytest.approx((alone.low, alone.high), abs=1e-12)


@pytest.mark.parametrize("clusters", [None, np.arange(40) // 4], ids=["row", "cluster"])
def test_one_positive_gives_no_interval_and_a_note(backend, clusters):
    y = np.arange(40) == 30 if clusters is None else clusters == 7
    names = ["roc_auc", "average_precision", "break_even"]
    report = gl.evaluate(y, np.arange(40.0), names, clusters=clusters, **WITH_INTERVALS)
    assert np.isnan(list(ends(report).values())).all()
    unit = "rows" if clusters is None else "clusters"
    assert report.notes == tuple(f"{name} has no interval: it needs two {unit} of each class" for name in names)
    assert "no interval" in str(stats.bootstrap(y, np.arange(40.0), "roc_auc", clusters=clusters, n_resamples=20))
    with pytest.raises(ValueError, match="DeLong's variance needs two"):
        stats.delong(y, np.arange(40.0), clusters=clusters)


def test_a_class_of_one_row_has_no_auc_interval_of_its_own(backend):
    y, scores = np.array([0, 1] * 20 + [2]), np.random.default_rng(0).normal(size=(41, 3))
    report = gl.evaluate(y, scores, "roc_auc", kind="logits", **WITH_INTERVALS)
    assert np.isnan(report.per_class_intervals["roc_auc"].low).tolist() == [False, False, True]
    assert 0 < report.intervals["roc_auc"].low < report["roc_auc"]


def test_a_rare_prior_carries_the_doubt_about_false_positives(backend):
    names, options = ["precision", "f1", "mcc", "average_precision"], {"prior": [0.999, 0.001], "kind": "logits"}
    report = gl.evaluate(*cells(30, 0, 0, 1000), names, **options, **WITH_INTERVALS)
    false_positive_rate = scipy.stats.binomtest(0, 1000).proportion_ci(0.95, "wilson").high
    precision = 0.001 / (0.001 + 0.999 * false_positive_rate)
    assert ends(report)["precision"] == pytest.approx((precision, 1))
    assert ends(report)["f1"] == pytest.approx((2 * precision / (1 + precision), 1))
    assert report.per_class_intervals["precision"].low[1] == pytest.approx(precision)
    assert all(low < 0.5 for low, _ in ends(report).values())
    more = gl.evaluate(*cells(30, 0, 0, 20_000), "precision", **options, **WITH_INTERVALS)
    assert more.intervals["precision"].low > 0.8


def test_no_perfect_value_is_certain(backend):
    names = ["balanced_accuracy", "f2", "mcc", "kappa", "brier", "log_loss", "hinge", "classifcost", "expected_cost"]
    y, scores = cells(30, 0, 0, 70)
    report = gl.evaluate(y, 10 * scores, names, kind="logits", cost={"fn": 50, "fp": 1}, **WITH_INTERVALS)
    widths = {name: high - low for name, (low, high) in ends(report).items()}
    assert 1 < widths.pop("classifcost") < 2  # three or four misses of cost 50, in 100 rows
    assert all(0.02 < width < 0.12 for width in widths.values()), widths


def test_heavy_rows_without_a_mistake_count_as_few(backend):
    weights = np.where(np.arange(1000) < 10, 1000.0, 1.0)
    y, scores = cells(495, 5, 0, 500)
    report = gl.evaluate(y, scores, "accuracy", kind="logits", weights=weights, **WITH_INTERVALS)
    assert 0.7 < report.intervals["accuracy"].low < 0.8  # as for about twelve rows


def test_large_clusters_with_many_mistakes_stay_narrow():
    rng, clusters = np.random.default_rng(0), np.arange(20_000) // 1000
    y, scores, _ = coverage.binary(rng, clusters.size)
    options = {"kind": "logits", **WITH_INTERVALS}
    plain, clustered = (
        ends(gl.evaluate(y, scores, **options)),
        ends(gl.evaluate(y, scores, clusters=clusters, **options)),
    )
    assert all(np.ptp(clustered[name]) < 1.6 * np.ptp(plain[name]) for name in plain)


@pytest.mark.parametrize("title", ["AUC 0.99, 50 positives", "AUC 0.999, 50 positives", "AUC 0.95, 10 positives"])
def test_an_auc_interval_covers_and_is_as_narrow_as_the_textbook_one(title):
    setting = coverage.AUC_SETTINGS[title]
    ours, plain = coverage.lower_ends(setting, 300)
    assert abs(ours - plain) < 0.02
    assert coverage.outcomes(setting, 300, 200_000)["roc_auc"].coverage >= 93


def test_precision_under_a_rare_prior_is_covered():
    setting = coverage.SETTINGS["the same, prior 0.001"]._replace(metrics="precision f1")
    found = coverage.outcomes(setting, 60, 10**6)
    assert min(found["precision"].coverage, found["f1"].coverage) >= 93


@pytest.mark.parametrize("options", [{}, {"weights": np.arange(1, 121)}, {"clusters": np.arange(120) // 3}], ids=list)
def test_intervals_follow_the_positive_class(backend, options):
    y, scores = sample(np.random.default_rng(0), 120, 1, dtype=float)
    names = ["precision", "recall", "specificity", "f1", "roc_auc", "average_precision", "break_even"]
    options = options | WITH_INTERVALS | {"kind": "logits"}
    first, swapped = gl.evaluate(y, scores, names, positive=0, **options), gl.evaluate(1 - y, -scores, names, **options)
    assert np.array(list(ends(first).values())) == pytest.approx(np.array(list(ends(swapped).values())))


@pytest.mark.parametrize("options", [{}, {"weights": np.arange(1, 61)}], ids=list)
def test_one_class_of_hard_labels_has_its_own_interval(backend, options):
    y, predicted = np.random.default_rng(0).choice([0, 3, 7], (2, 60))
    report = gl.evaluate(y, predicted, "precision", kind="labels", positive=7, **options, **WITH_INTERVALS)
    own = report.per_class_intervals["precision"]
    assert ends(report)["precision"] == pytest.approx((own.low[7], own.high[7]))


@pytest.mark.parametrize("prior", ["empirical", "uniform"])
def test_replicates_hold_only_the_classes_that_occur(backend, monkeypatch, prior):
    y, scores = sample(np.random.default_rng(0), 60, 4, dtype=float)
    places, wide = np.array([5, 70, 71, 900]), np.full((60, 1000), -1e4)
    wide[:, places] = scores
    sizes, original = [], replicates.Contributions
    monkeypatch.setattr(replicates, "Contributions", lambda *given: sizes.append(given[3]) or original(*given))
    names, options = ["f1", "recall", "mcc"], {"kind": "logits", "prior": prior, **WITH_INTERVALS}
    found, narrow = gl.evaluate(places[y], wide, names, **options), gl.evaluate(y, scores, names, **options)
    assert max(sizes) < 100
    assert np.array(list(ends(found).values())) == pytest.approx(np.array(list(ends(narrow).values())))
    assert found.per_class_intervals["f1"].low[places] == pytest.approx(narrow.per_class_intervals["f1"].low)


@pytest.mark.parametrize("options", [{"by": np.arange(60) % 2}, {"clusters": np.arange(60) // 3}], ids=list)
def test_means_over_a_large_vocabulary_get_headline_intervals(backend, options):
    y, scores = sample(np.random.default_rng(0), 60, 1100, dtype=float)
    names, options = ["perplexity", "accuracy"], options | WITH_INTERVALS | {"kind": "logits"}
    lean, full = gl.evaluate(y, scores, names, **options), gl.evaluate(y, scores, [*names, "recall"], **options)
    if "by" in options:
        lean, full = lean.groups[1], full.groups[1]
    assert not lean.to_dict()["per_class_intervals"]
    assert [ends(lean)[name] for name in names] == [pytest.approx(ends(full)[name], rel=0.05) for name in names]


def test_a_loss_of_ones_own_may_be_negative(backend):
    y, scores = sample(np.random.default_rng(0), 90, 3, dtype=float)
    gain = gl.Loss("log_accuracy", lambda xp, row: -row.log_loss, higher_is_better=True)
    options = {"kind": "logits", **WITH_INTERVALS}
    report = gl.evaluate(y, scores, [gain, "entropy"], **options)
    textbook = stats.bootstrap(y, scores, "log_loss", **options)
    assert ends(report)[gain] == pytest.approx((-textbook.high, -textbook.low))
    assert stats.bootstrap(y, scores, gain, **options).replicates == pytest.approx(-textbook.replicates)
    for found in report.per_class_intervals.values():
        assert np.all((found.low < found.estimate) & (found.estimate < found.high))
    assert "so a is better" in gl.compare(y, {"a": scores, "b": -scores}, gain, **options).pairs["a", "b"].verdict


@pytest.mark.parametrize("seed", range(30))
def test_tiny_and_lopsided_samples_give_ordered_ends_or_a_note(seed):
    rng = np.random.default_rng(seed)
    n, k, multilabel = rng.choice([1, 2, 3, 8, 30]), rng.choice([1, 3, 7]), seed % 4 == 0
    y = rng.integers(2, size=(n, k)) if multilabel else rng.integers(max(k, 2), size=n)
    scores = rng.normal(size=(n, k) if multilabel or k > 1 else n)
    choices = {
        "weights": rng.lognormal(0, 3, n) * 10.0 ** rng.choice([-200, 0, 200]),
        "clusters": rng.integers(3, size=n),
        "prior": "uniform",
        "by": rng.integers(2, size=n),
    }
    options = {name: value for name, value in choices.items() if rng.random() < 0.4} | WITH_INTERVALS
    bounded = ["accuracy", "balanced_accuracy", "precision", "specificity", "f2", "roc_auc", "average_precision"]
    names = [*bounded, "mcc", "expected_cost", "log_loss", "edge"]
    report = gl.evaluate(y, scores, names, kind="logits", multilabel=multilabel, **options)
    for part in (report, *report.groups.values()):
        for name, found in part.intervals.items():
            if np.isnan(found.low):
                assert any(note.startswith((f"{name} has no interval", f"{name} is undefined")) for note in part.notes)
            elif name in bounded:
                assert 0 <= found.low <= found.estimate <= found.high <= 1 + 1e-12
                assert found.high - found.low > 1e-3, name
            else:
                assert found.low <= found.estimate <= found.high


def test_too_many_resamples_are_refused():
    for call in (
        lambda n: gl.evaluate([0, 1], [0, 1], kind="labels", confidence_level=0.95, n_resamples=n),
        lambda n: stats.bootstrap([0, 1], [0, 1], "roc_auc", n_resamples=n),
        lambda n: stats.friedman(np.eye(9), True, n_resamples=n),
    ):
        with pytest.raises(ValueError, match="the limit is 1,000,000"):
            call(1_000_001)
