"""Curves, areas and operating points: reference values, scikit-learn, and a count over all pairs."""

import pickle

import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics as sk

import gpuloss as gl
from gpuloss._backend import sizes

from .support import oracle
from .support.oracle import BF16, close, sample

Y = [1, 1, 0, 1, 0, 1, 0, 0, 1, 0]
S = [0.95, 0.9, 0.85, 0.7, 0.7, 0.6, 0.55, 0.4, 0.35, 0.2]
NAN = float("nan")


def both(y, scores, **options):
    return gl.roc_auc(y, scores, **options), gl.average_precision(y, scores, **options)


def test_the_textbook_curves(backend):
    roc, cost = gl.roc_curve(Y, S), gl.cost_curve(Y, S)
    assert roc.fpr.tolist() == [0, 0, 0, 0.2, 0.4, 0.4, 0.6, 0.8, 0.8, 1]
    assert roc.tpr.tolist() == [0, 0.2, 0.4, 0.4, 0.6, 0.8, 0.8, 0.8, 1, 1]
    assert roc.thresholds.tolist() == [np.inf, *sorted(set(S), reverse=True)]
    assert (roc.auc, roc.equal_error_rate, gl.pr_curve(Y, S).break_even) == close((0.7, 0.4, 0.6))
    assert cost.probability_cost == close([0, 1 / 2, 2 / 3, 1])
    assert cost.normalized_cost == close([0, 3 / 10, 4 / 15, 0])
    assert cost.expected_cost == close(1 / 6)


@pytest.mark.parametrize(
    ("y", "scores", "options", "expected"),
    [
        (Y, S, {"weights": [2, 1, 1, 1, 1, 1, 1, 1, 1, 2]}, {"roc_auc": 19 / 24}),
        ([1, 1, 0, 0, 1, 0], [0.9, 0.5, 0.5, 0.5, 0.5, 0.1], {}, {"break_even": 2 / 3}),
        (
            [1, 0, 0, 0],
            [3.0] * 4,
            {},
            {"roc_auc": 0.5, "break_even": 0.25, "average_precision": 0.25, "expected_cost": 0.25},
        ),
        (
            [1, 1, 0, 1, 0],
            [5, 4, 3, 2, 1],
            {"weights": np.float32([2**24, 1, 1, 1, 1])},
            {"roc_auc": 33554435 / 33554436},
        ),
        ([0, 1, 0, 1], np.float32([20, 21, 22, 23]), {"kind": "logits"}, {"roc_auc": 0.75, "average_precision": 5 / 6}),
        (
            [0, 1, 0, 1],
            np.array([7, 8, 9, 10], BF16),
            {"kind": "logits"},
            {"roc_auc": 0.75, "average_precision": 5 / 6},
        ),
        ([0, 1, 0, 1], np.float32([1e-42, 2e-42, 3e-42, 4e-42]), {}, {"roc_auc": 0.75}),
        (
            [[0], [1], [0], [1]],
            np.float32([[1e-42], [2e-42], [3e-42], [4e-42]]),
            {"multilabel": True},
            {"roc_auc": 0.75},
        ),
        ([0, 1, 2], np.full((3, 3), 1 / 3).astype(BF16), {"kind": "probabilities"}, {"roc_auc": 0.5}),
        ([1, 1, 1], [1, 2, 3], {}, {"roc_auc": NAN, "average_precision": NAN, "break_even": NAN, "expected_cost": NAN}),
        ([1, 1, 0, 1, 0], [2, 2, 2, 1, 0], {}, {"roc_auc": 2 / 3, "average_precision": 25 / 36}),
        ([0, 0, 1, 1, 1], [2, 0, 1, 2, 2], {}, {"roc_auc": 2 / 3, "average_precision": 25 / 36}),
        ([0, 1, 0, 1], [4, 3, 2, 1], {"weights": [0, 2, 1, 1]}, {"average_precision": 11 / 12}),
        ([1, 0, 1, 0], [[1 - p, p] for p in (0.75, 0.5, 0.25, 0.125)], {"kind": "probabilities"}, {"roc_auc": 0.75}),
        ([1, 0], [[0, 1], [3, 2]], {"kind": "logits"}, {"roc_auc": 1}),
        ([0, 1, 1, 0], [0.0, -0.0, np.inf, -np.inf], {}, {"roc_auc": 7 / 8}),
        ([0, 1, 0, 1], [1, 2, 3, 4], {"weights": [1e-200] * 4}, {"roc_auc": 0.75}),
        ([0, 1, 0, 1], [1, 2, 3, 4], {"weights": [1e200] * 4}, {"roc_auc": 0.75}),
    ],
)
def test_reference_values(backend, y, scores, options, expected):
    assert dict(gl.evaluate(y, scores, list(expected), **options)) == close(expected)


def test_rows_without_weight_give_no_threshold(backend):
    assert gl.pr_curve([0, 1, 0, 1], [4, 3, 2, 1], weights=[0, 2, 1, 1]).thresholds.tolist() == [3, 2, 1]


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_counts_beyond_two_to_the_24(fast, dtype):
    counts = [2**25, 1, 2**24]
    y, scores = np.repeat(np.int8([1, 0, 1]), counts), np.repeat(np.array([0.75, 0.5, 0.25], dtype), counts)
    assert gl.roc_auc(y, scores) == 2 / 3


def test_confident_rows_do_not_tie(backend):
    logits = np.float32([[gap, 0, -1] for gap in (20, 50, 800, 900)])
    assert gl.roc_auc([1, 0, 2, 0], logits, None, kind="logits")[0] == 0.75


def test_rows_with_the_same_values_tie(backend, rng):
    rest = rng.normal(size=70).astype(np.float32)
    logits = np.stack([np.append(1, rng.permutation(rest)) for _ in range(40)]).astype(np.float32)
    assert gl.roc_auc(np.arange(40) % 2, logits, None, kind="logits")[0] == 0.5


@pytest.mark.parametrize("weights", [None, "float32", "float64"])
@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", BF16, "int8"], ids=str)
def test_binary_curves_agree_with_scikit_learn(backend, monkeypatch, rng, dtype, weights):
    for table in ("CPU", "CUDA"):
        monkeypatch.setattr(sizes, table, getattr(sizes, table)._replace(levels_from=0))
    y, scores = sample(rng, 7000, 1)
    scores = np.where(rng.random(7000) < 0.3, (3 * scores).round(), scores).astype(dtype)
    w = None if weights is None else (rng.random(7000) * (rng.random(7000) > 0.1)).astype(weights)
    y[rng.random(7000) < 0.1] = -100
    given = y[y >= 0], scores[y >= 0].astype(float)
    theirs, ours = {"sample_weight": w if w is None else w[y >= 0].astype(float)}, {"weights": w, "ignore": -100}
    assert both(y, scores, **ours) == close(
        (sk.roc_auc_score(*given, **theirs), sk.average_precision_score(*given, **theirs))
    )
    roc, pr = gl.roc_curve(y, scores, **ours), gl.pr_curve(y, scores, **ours)
    for found, expected in zip(
        (roc.fpr, roc.tpr, roc.thresholds), sk.roc_curve(*given, drop_intermediate=False, **theirs), strict=True
    ):
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12)
    np.testing.assert_allclose(pr.precision, sk.precision_recall_curve(*given, **theirs)[0][-2::-1], rtol=0, atol=1e-12)
    assert min(np.diff(roc.fpr).min(), np.diff(roc.tpr).min()) >= 0


@pytest.mark.parametrize(
    ("n", "k", "dtype", "order", "kind"),
    [
        *[(600, 3, "float32", "C", kind) for kind in ("logits", "probabilities")],
        *[(300, 21, "float64", "F", kind) for kind in ("logits", "decision")],
        *[(200, 70, BF16, "C", kind) for kind in ("logits", "decision")],
        (200, 5, "int32", "C", "decision"),
    ],
    ids=str,
)
@pytest.mark.parametrize("weighted", [False, True])
def test_one_vs_rest_agrees_with_a_count_over_all_pairs(backend, rng, n, k, dtype, order, kind, weighted):
    y, scores = sample(rng, n, k, kind, dtype)
    y[y == 1] = 0
    options = {"weights": rng.random(n), "prior": rng.random(k)} if weighted else {}
    expected = oracle.one_vs_rest(y, scores, kind, oracle.row_weights(y, k, **options))
    assert np.array(both(y, np.array(scores, order=order), average=None, kind=kind, **options)) == close(expected)


def test_averages_agree_with_scikit_learn(backend, rng):
    y, p = sample(rng, 400, 5, "probabilities")
    w, hot = rng.random(400), np.eye(5)[y]
    for average in ("macro", "weighted", "micro"):
        expected = [f(hot, p, average=average, sample_weight=w) for f in (sk.roc_auc_score, sk.average_precision_score)]
        assert both(y, p, average=average, kind="probabilities", weights=w) == close(expected)
        assert both(hot, p, average=average, multilabel=True, weights=w) == close(expected)


@pytest.mark.parametrize("n", [60, 700])
def test_multilabel_with_ignored_cells_and_a_prior(backend, rng, n):
    y, scores = (a.reshape(n, 11) for a in sample(rng, n * 11, 1, dtype=np.float16))
    y[rng.random(y.shape) < 0.1], y[:, 3] = 9, 0
    report = gl.evaluate(
        y.T.copy(),
        scores.T.copy(),
        ["roc_auc", "average_precision"],
        multilabel=True,
        class_axis=0,
        ignore=9,
        prior=[3, 1],
    )
    for j in range(11):
        own = y[:, j] != 9
        expected = oracle.areas(y[own, j] == 1, scores[own, j], oracle.row_weights(y[own, j], 2, prior=[3, 1]))
        assert [report.per_class[name][j] for name in report] == close(expected)
    assert report.notes[-1].startswith("average_precision leaves out [3]")


def test_crowded_infinite_and_masked_positives(backend, rng):
    y, scores = sample(rng, 500, 3, dtype=float)
    scores[:400] *= 1e-9
    scores[rng.random(500) < 0.05, 0] = -np.inf
    for kind in ("decision", "logits"):
        assert np.array(both(y, scores, average=None, kind=kind)) == close(
            oracle.one_vs_rest(y, scores, kind, np.ones(500))
        )


@pytest.mark.parametrize("k", [1, 4])
@pytest.mark.parametrize("prior", ["empirical", "uniform"])
def test_groups_equal_separate_calls(backend, rng, k, prior):
    y, scores = sample(rng, 400, k)
    by, names = rng.integers(3, size=400), ["roc_auc", "average_precision", "break_even", "expected_cost", "roc_curve"]
    options = {"kind": "logits", "prior": prior, "positive": 1}
    report = gl.evaluate(y, scores, names, by, **options)
    for value, group in report.groups.items():
        alone = gl.evaluate(y[by == value], scores[by == value], names, **options)
        assert dict(group) == close(dict(alone))
        assert group.roc_curve.tpr == close(alone.roc_curve.tpr)


def test_views_pieces_and_a_prior_shift(backend, monkeypatch, rng):
    monkeypatch.setattr(sizes, "CUDA", sizes.CUDA._replace(piece_rows=100, staged_bytes=2000))
    y, scores = sample(rng, 360, 5, dtype=float)
    trained = rng.random(5)
    expected = oracle.one_vs_rest(y, scores - np.log(trained), "logits", oracle.row_weights(y, 5, prior=np.ones(5)))
    images = scores.reshape(3, 10, 12, 5).transpose(0, 3, 1, 2).copy()
    options = {"kind": "logits", "class_axis": 1, "prior": "uniform", "score_prior": trained}
    assert np.array(both(y.reshape(3, 10, 12), images, average=None, **options)) == close(expected)
    assert gl.roc_curve(y.reshape(3, 10, 12), images, positive=2, **options).auc == close(expected[0, 2])


@pytest.mark.device
def test_a_host_matrix_is_staged_for_each_pass(use, monkeypatch, rng):
    use("staged")
    monkeypatch.setattr(sizes, "CUDA", sizes.CUDA._replace(staged_bytes=2000))
    y, scores = sample(rng, 300, 5)
    assert np.array(both(y, scores, average=None, kind="logits")) == close(
        oracle.one_vs_rest(y, scores, "logits", np.ones(300))
    )


GOALS = [{"cost": {"fn": 5, "fp": 1}}, {"f_beta": 2}, {"max_fpr": 0.1}, {"min_precision": 0.8}]


@pytest.mark.parametrize("goal", GOALS, ids=str)
@pytest.mark.parametrize(
    ("k", "kind", "positive"),
    [(1, "logits", None), (2, "logits", None), (1, "probabilities", 0), (4, "logits", 2), (4, "probabilities", 2)],
)
def test_a_threshold_fed_back_gives_the_same_counts(backend, rng, goal, k, kind, positive):
    y, scores = sample(rng, 300, k, kind)
    options = {"kind": kind, "positive": positive, "prior": np.arange(max(k, 2)) + 1}
    point = gl.roc_curve(y, scores, **options).operating_point(**goal)
    result = gl.confusion(y, scores, threshold=point.threshold, **options)
    assert (result.recall()[1], 1 - result.specificity()[1], result.precision()[1]) == close(
        (point.tpr, point.fpr, point.precision)
    )


def test_operating_points_are_the_best_of_all_thresholds(backend, rng):
    y, scores = sample(rng, 200, 1, dtype=float)
    called = scores >= np.append(scores, np.inf)[:, None]
    tp, fp, positives = called @ y, called @ (1 - y), y.sum()
    tpr, fpr, curve = tp / positives, fp / (200 - positives), gl.pr_curve(y, scores)
    expected = [
        (5 * (positives - tp) + fp).min() / 200,
        (5 * tp / (4 * positives + tp + fp)).max(),
        tpr[fpr <= 0.1].max(),
        tpr[tp >= 0.8 * (tp + fp)].max(),
    ]
    assert [curve.operating_point(**goal).value for goal in GOALS] == close(expected)
    assert curve.operating_point(**GOALS[0], prior=[9, 1]).value == close((0.5 * (1 - tpr) + 0.9 * fpr).min())


def test_thresholds_of_many_logits_are_log_odds(rng):
    y, logits = sample(rng, 50, 4, dtype=float)
    p = np.sort(softmax(logits, axis=1)[:, 3])[::-1]
    assert gl.pr_curve(y, logits, kind="logits", positive=3).thresholds == pytest.approx(np.log(p / (1 - p)))


@pytest.mark.parametrize("concave", [False, True])
def test_the_cost_curve_is_the_least_of_all_lines(backend, rng, concave):
    y, scores = sample(rng, 2000, 1)
    weights = None
    if concave:  # one late positive hides half of a curve that is otherwise all corners
        y, scores, weights = np.arange(2000) % 2, -(np.arange(2000) // 2), np.ones(2000)
        weights[1::2], weights[-1] = np.linspace(2, 1, 1000), 200
    roc, cost = gl.roc_curve(y, scores, weights=weights), gl.cost_curve(y, scores, weights=weights)
    x = np.linspace(0, 1, 501)
    least = ((1 - roc.tpr)[:, None] * x + roc.fpr[:, None] * (1 - x)).min(axis=0)
    assert np.interp(x, cost.probability_cost, cost.normalized_cost) == close(least)


@pytest.mark.parametrize(
    ("k", "kind"), [(1, "logits"), (1, "probabilities"), (1, "decision"), (20, "logits"), (3, "probabilities")]
)
def test_binned_metrics_lie_within_their_bounds(backend, rng, k, kind):
    y, scores = sample(rng, 3000, k, kind)
    names = ["roc_auc", "average_precision"]
    report = gl.evaluate(
        y, scores, [*names, *[f"binned_{name}" for name in names]], kind=kind, weights=rng.random(3000)
    )
    for name in names:
        assert abs(report[f"binned_{name}"] - report[name]) <= report.error_bounds[f"binned_{name}"]
    assert report.error_bounds["binned_roc_auc"] < 2e-3


def test_the_binned_bound_holds_when_all_scores_share_a_cell(backend):
    for y in ([0, 0, 1, 1], [1, 1, 0, 0]):
        report = gl.evaluate(
            y, 1 + 1e-9 * np.arange(4), ["roc_auc", "average_precision", "binned_roc_auc", "binned_average_precision"]
        )
        assert (report["binned_roc_auc"], report.error_bounds["binned_roc_auc"]) == (0.5, 0.5)
        assert (
            abs(report["binned_average_precision"] - report["average_precision"])
            <= report.error_bounds["binned_average_precision"]
        )


def test_the_default_binary_report_ranks_and_notes_one_class(backend):
    report = gl.evaluate([1, 1], [0.2, 0.9], kind="probabilities")
    assert list(report)[-2:] == ["roc_auc", "average_precision"]
    assert "roc_auc is undefined: the labels are all one class" in report.notes


def test_a_curve_pickles(backend):
    assert pickle.loads(pickle.dumps(gl.roc_curve(Y, S))).operating_point(max_fpr=0).threshold == 0.9


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gl.roc_auc([0, 1], [0, NAN]), "NaN at row 1"),
        (lambda: gl.roc_auc([0, 1], [[0, 1, NAN], [0, 1, 2]], kind="decision"), "NaN at row 0"),
        (lambda: gl.roc_auc([0, 1], [0, 1], weights=[0, 0]), "no rows"),
        (lambda: gl.roc_auc([0, 1], np.eye(2, 3), weights=[0, 0], kind="logits"), "no rows"),
        (lambda: gl.roc_auc([0, 1], np.eye(2, 3)), "never guesses"),
        (lambda: gl.roc_auc([0, 1], [0, 1], kind="labels"), "ranks the rows"),
        (lambda: gl.roc_curve([0, 1], np.eye(2, 3), kind="logits"), "name it with positive="),
        (lambda: gl.roc_curve([0, 1], [0, 1], positive="yes"), "positive is 'yes'"),
        (lambda: gl.roc_curve(Y, S).operating_point(), "exactly one goal"),
        (lambda: gl.roc_curve([1, 0], [0, 1]).operating_point(min_precision=0.9), "no threshold meets min_precision"),
        (lambda: gl.roc_curve([1, 1], [0, 1]).operating_point(f_beta=1), "all one class"),
    ],
)
def test_bad_input(backend, call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_weighted_scores_that_differ_in_their_last_bits(fast):
    rng = np.random.default_rng(0)
    y, weights, steps = rng.integers(2, size=200_000), rng.random(200_000), rng.integers(50_000, size=200_000)
    scores = rng.choice([-3.0, 1.0, 2.5], 200_000) * (1 + steps * 2.0**-52)
    ranks = np.unique(scores, return_inverse=True)[1].astype(np.float32)
    for area in (gl.roc_auc, gl.average_precision):
        assert area(y, scores, weights=weights) == close(area(y, ranks, weights=weights))
