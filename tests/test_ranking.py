"""The ranking primitives at their edges: weights far apart, threads, chunks, and memory."""

import tracemalloc

import numpy as np
import pytest

import gpuloss as gl
from gpuloss import stats
from gpuloss._backend import sizes
from gpuloss._ranking import Draws, draws, grid_areas

from .support import oracle
from .support.oracle import close, sample
from .support.processes import python

AREAS = ["roc_auc", "average_precision"]
HEAVY = [1e18, 1e200]


@pytest.fixture
def resize(monkeypatch):
    return lambda **entries: monkeypatch.setattr(sizes, "CPU", sizes.CPU._replace(**entries))


def both(y, scores, **options):
    return np.array([gl.roc_auc(y, scores, **options), gl.average_precision(y, scores, **options)])


def with_a_heavy_row(rng, n, heavy):
    """A binary problem whose lowest score is a negative that outweighs all other rows."""
    y, scores = sample(rng, n, 1, dtype=float)
    scores, weights = scores.round(2), rng.random(n)
    y[0], scores[0], weights[0] = 0, -50, heavy
    return y, scores, weights


@pytest.mark.parametrize("heavy", HEAVY)
@pytest.mark.parametrize("n", [300, 1500])
def test_a_heavy_row_leaves_the_other_classes_their_digits(backend, rng, n, heavy):
    y, scores = sample(rng, n, 3, dtype=float)
    weights = rng.random(n)
    scores[0], weights[0] = -50, heavy
    expected = oracle.one_vs_rest(y, scores, "decision", weights / np.sqrt(heavy))
    assert both(y, scores, average=None, kind="decision", weights=weights) == close(expected)


@pytest.mark.parametrize("heavy", HEAVY)
def test_a_heavy_row_leaves_a_curve_its_digits(backend, rng, heavy):
    y, scores, weights = with_a_heavy_row(rng, 3000, heavy)
    expected = oracle.areas(y == 1, scores, weights)
    assert both(y, scores, weights=weights) == close(expected)
    curve = gl.pr_curve(y, scores, weights=weights)
    called = scores >= curve.thresholds[:, None]
    assert curve.precision == close(called @ (weights * y) / (called @ weights))
    assert curve.average_precision == close(expected[1])


@pytest.mark.parametrize("heavy", HEAVY)
def test_a_heavy_row_leaves_other_groups_and_labels_their_digits(backend, rng, heavy):
    y, scores, weights = with_a_heavy_row(rng, 600, heavy)
    by = np.arange(600) % 3
    expected = np.array([oracle.areas(y[g::3] == 1, scores[g::3], weights[g::3]) for g in range(3)])
    groups = gl.evaluate(y, scores, AREAS, by, weights=weights).groups
    assert np.array([list(groups[g].values()) for g in range(3)]) == close(expected)
    y, scores = y.reshape(200, 3), scores.reshape(200, 3)
    expected = np.array([oracle.areas(y[:, j] == 1, scores[:, j], weights[:200]) for j in range(3)])
    assert both(y, scores, average=None, multilabel=True, weights=weights[:200]) == close(expected.T)


@pytest.mark.parametrize("metric", AREAS)
@pytest.mark.parametrize("lowest", [False, True])
def test_a_heavy_row_leaves_the_replicates_their_digits(backend, rng, metric, lowest):
    y, scores, weights = with_a_heavy_row(rng, 400, 1e18)
    scores[0] = -50 if lowest else np.quantile(scores, 0.3)
    found = stats.bootstrap(y, scores, metric, "percentile", weights=weights, n_resamples=20, rng=0).replicates
    drawn = Draws.bootstrap(int(np.random.default_rng(0).integers(1 << 63)), 400, 20)
    counts = drawn.counts(np, drawn.words(np.arange(400))).T
    assert found == close([oracle.areas(y == 1, scores, own * weights)[AREAS.index(metric)] for own in counts])


def test_positives_far_lighter_than_the_negatives_keep_their_precision(backend):
    assert both([1, 1, 0], [3.0, 2.0, 1.0], weights=[1e-200, 1e-200, 1]).tolist() == [1, 1]


@pytest.mark.parametrize("label", [0, 1])
def test_one_class_under_a_prior_is_quietly_undefined(backend, label):
    assert np.isnan(both([label] * 2, [0.2, 0.9], prior="uniform")).all()


@pytest.mark.parametrize("options", [{"kind": "logits"}, {"multilabel": True}], ids=str)
def test_a_matrix_without_rows_is_refused(backend, options):
    y = np.zeros((0, 3) if "multilabel" in options else 0, int)
    with pytest.raises(ValueError, match="no rows"):
        gl.roc_auc(y, np.zeros((0, 3)), **options)


def test_a_weighted_curve_stands_still_where_a_class_has_no_weight(backend, rng):
    y, weights = np.repeat([1, 0, 1, 0], 2500), rng.random(10_000)
    curve = gl.roc_curve(y, -np.arange(10_000.0), weights=weights)
    assert np.array_equal(np.diff(curve.tpr) > 0, y == 1)
    assert np.array_equal(np.diff(curve.fpr) > 0, y == 0)
    assert min(np.diff(curve.tpr).min(), np.diff(curve.fpr).min()) == 0


WEIGHTED_ONE_VS_REST = """
import numpy as np, gpuloss as gl
rng = np.random.default_rng(0)
for n, k, decimals in [(60_000, 7, 9), (9000, 70, 1), (20_000, 40, 2)]:
    y, scores, weights = rng.integers(k, size=n) ** 2 // k, rng.normal(size=(n, k)).round(decimals), rng.random(n)
    for labels, options in [(y, {"kind": "decision"}), (np.eye(k, dtype=bool)[y], {"multilabel": True})]:
        for area in (gl.roc_auc, gl.average_precision):
            print(area(labels, scores, None, weights=weights, device="cpu", **options).tobytes().hex())
"""


def test_the_number_of_threads_changes_no_bit():
    outputs = {python("-c", WEIGHTED_ONE_VS_REST, env={"GPULOSS_THREADS": count}) for count in ("1", "2", "7")}
    assert len(outputs) == 1


@pytest.mark.parametrize("weights", [None, "float32", "float64"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_ties_reach_across_chunks_and_threads(backend, resize, rng, dtype, weights):
    resize(walked_keys=70, shared_sort_from=8)
    y, scores = sample(rng, 3000, 1)
    scores = np.where(rng.random(3000) < 0.7, scores.round(), scores).astype(dtype)
    weights = None if weights is None else rng.random(3000).astype(weights)
    expected = oracle.areas(y == 1, scores, np.ones(3000) if weights is None else weights.astype(float))
    assert both(y, scores, weights=weights) == close(expected)


@pytest.mark.parametrize("weighted", [False, True])
def test_classes_of_many_and_of_few_tied_positives(backend, rng, weighted):
    y = rng.permutation(np.repeat([0, 1, 2, 4, 5], [2500, 1, 2, 40, 457]))
    scores, weights = (rng.normal(size=(3000, 6)) + np.eye(6)[y]).round(1), rng.random(3000) if weighted else None
    expected = oracle.one_vs_rest(y, scores, "decision", np.ones(3000) if weights is None else weights)
    assert both(y, scores, average=None, kind="decision", weights=weights) == close(expected)


def test_groups_of_probabilities_whose_first_class_is_positive(backend, rng):
    (y, p), by = sample(rng, 400, 1, "probabilities"), np.arange(400) % 2
    groups = gl.evaluate(y, p, AREAS, by, kind="probabilities", positive=0).groups
    for g in range(2):
        assert list(groups[g].values()) == close(oracle.areas(y[g::2] == 0, -p[g::2], np.ones(200)))


def test_a_hull_pruned_on_the_device_is_the_same(backend, resize, rng):
    y, scores = sample(rng, 2000, 1)
    expected = gl.cost_curve(y, scores).probability_cost
    resize(hull_points=50)
    assert gl.cost_curve(y, scores).probability_cost == close(expected)


@pytest.mark.parametrize("metric", ["log_loss", "average_precision", "break_even"])
def test_replicates_reach_across_rounds(backend, monkeypatch, use, rng, metric):
    monkeypatch.setattr(draws, "ROUND", 8)
    y, scores = sample(rng, 100, 1, dtype=float)
    found = stats.bootstrap(y, scores, metric, "percentile", kind="logits", n_resamples=21, rng=0).replicates
    use("numpy")
    drawn = Draws.bootstrap(int(np.random.default_rng(0).integers(1 << 63)), 100, 21)
    counts = np.concatenate([part.table() for part in drawn.rounds()], axis=1).T
    assert len(np.unique(counts, axis=0)) == 21
    assert found == close([gl.evaluate(y, scores, metric, kind="logits", weights=own)[metric] for own in counts])


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_replicates_are_drawn_a_round_at_a_time(monkeypatch, rng):
    monkeypatch.setattr(draws, "ROUND", 256)
    y, scores = sample(rng, 1999, 1)
    stats.bootstrap(y, scores, "roc_auc", n_resamples=300, rng=0)
    peak = peak_bytes(lambda: stats.bootstrap(y, scores, "roc_auc", "percentile", n_resamples=20_000, rng=0))
    assert peak < 1999 * 20_000 / 2


def test_binned_areas_take_far_less_memory_than_their_histograms():
    grid = np.ones((1, 2000, 2048, 2))
    assert peak_bytes(lambda: grid_areas(grid, None)) < grid.nbytes / 4


def test_the_binned_bound_holds_beside_a_heavy_row(backend):
    y, scores, weights = [0, 1, 0], [5, 1 + 1e-9, 1], [80, 1, 1e18]
    report = gl.evaluate(y, scores, ["average_precision", "binned_average_precision"], weights=weights)
    assert report["average_precision"] == close(1 / 81)
    assert report.error_bounds["binned_average_precision"] == close(1 / 81)


@pytest.mark.parametrize("weight", [-1.0, np.nan, np.inf])
def test_a_few_plain_rows_have_their_weights_checked(weight):
    with pytest.raises(ValueError, match="weights"):
        gl.roc_auc(np.array([0, 1, 0]), np.array([0.1, 0.5, 0.9]), weights=np.array([1, weight, 1]))


@pytest.mark.parametrize("scale", [1e-300, 1, 1e300])
def test_a_few_plain_rows_take_weights_of_any_scale(rng, scale):
    (y, scores), weights = sample(rng, 200, 1), rng.random(200).round(1)
    assert both(y, scores, weights=weights * scale) == close(oracle.areas(y == 1, scores, weights))
