"""A replicate is a reweighting, on every backend; and the intervals built from replicates."""

import numpy as np
import pytest
import scipy.stats

import gpuloss as gl
from gpuloss import stats
from gpuloss._evaluation.plan import seed_of
from gpuloss._ranking import Draws, draws
from gpuloss._statistics import replicates

from .support import oracle
from .support.oracle import close, sample


def counts_of(n_units, n_resamples, seed=0):
    found = Draws.bootstrap(seed_of(seed), n_units, n_resamples)
    return np.hstack([part.counts(np, part.words(np.arange(n_units))) for part in found.rounds()]).T


CASES = [
    (5, "log_loss", {}),
    (5, "f1", {"prior": "uniform"}),
    (5, "ece", {"prior": "uniform"}),
    (5, "top2_accuracy", {}),
    (5, "roc_auc", {}),
    (1, "roc_auc", {}),
    (1, "average_precision", {}),
    (1, "average_precision", {"prior": [9, 1]}),
    (1, "break_even", {}),
    (1, "expected_cost", {}),
    (0, "subset_accuracy", {"multilabel": True}),
    (0, "top1_accuracy", {"multilabel": True}),
    (0, "mcc", {"multilabel": True, "prior": "uniform"}),
    (0, "average_precision", {"multilabel": True}),
]


@pytest.mark.parametrize(("k", "metric", "options"), CASES, ids=str)
@pytest.mark.parametrize("poisson", [False, True])
def test_each_replicate_is_the_metric_under_its_counts(backend, use, monkeypatch, rng, k, metric, options, poisson):
    monkeypatch.setattr(draws, "POISSON_FROM", 0 if poisson else 10**6)
    monkeypatch.setattr(replicates, "REPLICATE_CELLS", 1)
    y, scores = sample(rng, 300, k, dtype=float) if k else (a.reshape(300, 3) for a in sample(rng, 900, 1, dtype=float))
    scores, options = scores.round(1) if k < 2 else scores, options | {"kind": "logits"}
    weights, clusters = (rng.random(300), np.arange(300) // 3) if poisson else (None, None)
    found = stats.bootstrap(
        y, scores, metric, "percentile", n_resamples=11, rng=0, weights=weights, clusters=clusters, **options
    )
    use("numpy")
    counts = counts_of(100, 11)[:, clusters] * weights if poisson else counts_of(300, 11)
    assert found.replicates == close([gl.evaluate(y, scores, metric, weights=own, **options)[metric] for own in counts])


def test_more_replicates_than_a_block_has_threads(backend, rng):
    y, scores = sample(rng, 140, 1, dtype=float)
    counts = counts_of(140, 300)
    found = stats.bootstrap(y, scores, "roc_auc", n_resamples=300, rng=0).replicates
    assert found == close([oracle.areas(y == 1, scores, own)[0] for own in counts])


def test_poisson_counts_are_poisson_and_independent():
    counts = counts_of(4000, 500)
    observed = np.bincount(np.minimum(counts.ravel().astype(int), 6))
    expected = np.append(scipy.stats.poisson.pmf(range(6), 1), scipy.stats.poisson.sf(5, 1)) * counts.size
    assert scipy.stats.chisquare(observed, expected).pvalue > 0.01
    for table in (counts, counts.T[:500]):
        correlations = np.corrcoef(table)[np.triu_indices(500, 1)]
        assert correlations.std() * np.sqrt(table.shape[1]) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("metric", ["log_loss", "average_precision"])
def test_poisson_and_multinomial_replicates_agree_where_one_takes_over(monkeypatch, rng, metric):
    y, scores = sample(rng, draws.POISSON_FROM, 1)
    poisson = stats.bootstrap(y, scores, metric, kind="logits", n_resamples=10_000, rng=1)
    monkeypatch.setattr(draws, "POISSON_FROM", 10**6)
    multinomial = stats.bootstrap(y, scores, metric, kind="logits", n_resamples=10_000, rng=2)
    assert scipy.stats.ks_2samp(poisson.replicates, multinomial.replicates).pvalue > 0.05


@pytest.mark.parametrize("method", ["percentile", "BCa"])
def test_intervals_agree_with_scipy(rng, method):
    y, scores = sample(rng, 200, 1, dtype=float)
    terms = oracle.terms(y, scores, "logits")["exponential"]
    theirs = scipy.stats.bootstrap([terms], np.mean, n_resamples=40_000, method=method, rng=0)
    ours = stats.bootstrap(y, scores, "exponential", method, kind="logits", n_resamples=40_000, rng=0)
    assert (ours.low, ours.high) == pytest.approx(theirs.confidence_interval, abs=0.08 * theirs.standard_error)


def test_degenerate_replicates_are_counted(backend):
    found = stats.bootstrap([0] * 19 + [1], np.arange(20) % 7, "roc_auc", n_resamples=200, rng=0)
    assert found.degenerate == (counts_of(20, 200)[:, 19] == 0).sum() > 50
    assert f"{found.degenerate} of 200 resamples" in str(found)


def test_proportions_get_wilsons_interval(backend, rng):
    y, scores = sample(rng, 200, 1)
    report = gl.evaluate(y, scores, ["accuracy", "precision", "recall"], kind="logits", confidence_level=0.9)
    right, called = (scores > 0) == y, scores > 0
    for found, hits in [(report.intervals["accuracy"], right), (report.intervals["precision"], right[called])]:
        assert (found.low, found.high) == close(
            scipy.stats.binomtest(hits.sum(), len(hits)).proportion_ci(0.9, "wilson")
        )
    assert report.per_class_intervals["recall"].low[0] == close(
        scipy.stats.binomtest(right[y == 0].sum(), sum(y == 0)).proportion_ci(0.9, "wilson").low
    )


@pytest.mark.parametrize(("k", "multilabel"), [(1, False), (6, False), (1, True)])
@pytest.mark.parametrize("weighted", [False, True])
def test_every_value_but_ece_gets_an_interval(backend, rng, k, multilabel, weighted):
    y, scores = (a.reshape(240, -1) if multilabel else a for a in sample(rng, 240 * (1 + 2 * multilabel), k))
    options = {"kind": "logits", "multilabel": multilabel, "confidence_level": 0.95, "n_resamples": 50, "rng": 0}
    by, weights = np.arange(240) % 2, rng.random(240) if weighted else None
    report = gl.evaluate(y, scores, by=by, weights=weights, **options)
    for part in (report, *report.groups.values()):
        assert set(part) - set(part.intervals) == {"ece"}
        assert set(part.per_class_intervals) == set(part.per_class) - {"support", "ece"}
        for found in (*part.intervals.values(), *part.per_class_intervals.values()):
            assert np.all((found.low <= found.estimate) & (found.estimate <= found.high) & (found.low < found.high))
    alone = gl.evaluate(y[1::2], scores[1::2], weights=weights[1::2] if weighted else None, **options)
    assert [i.low for i in report.groups[1].intervals.values()] == pytest.approx(
        [i.low for i in alone.intervals.values()]
    )


def test_clusters_of_copies_are_as_uncertain_as_the_originals(rng):
    y, scores = sample(rng, 300, 1)
    options = {"kind": "logits", "confidence_level": 0.95, "n_resamples": 4000, "rng": 0}
    plain = gl.evaluate(y, scores, **options).intervals
    copied = gl.evaluate(
        y[:, None].repeat(9, 1), scores[:, None].repeat(9, 1), class_axis=None, clusters=np.arange(300), **options
    ).intervals
    for name, found in copied.items():
        assert found.high - found.low == pytest.approx(plain[name].high - plain[name].low, rel=0.06)


def test_perfect_and_infinite_values_are_handled():
    y = np.arange(30) % 3
    report = gl.evaluate(
        y,
        np.eye(3)[y],
        ["f1", "accuracy", "average_precision"],
        kind="probabilities",
        weights=y + 1,
        confidence_level=0.95,
    )
    assert all(found.low < 0.9 and found.high == 1 for found in report.intervals.values())
    report = gl.evaluate(y, np.eye(3)[y * 0], "log_loss", kind="probabilities", confidence_level=0.95)
    assert report.notes[-1].startswith("log_loss has no interval")


def test_clusters_without_an_interval_are_refused():
    with pytest.raises(ValueError, match="pass confidence_level="):
        gl.evaluate([0, 1], [0, 1], kind="logits", clusters=[0, 0])
