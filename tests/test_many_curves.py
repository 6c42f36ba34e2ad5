"""The metrics of whole curves, found for all classes, labels and groups at once, against each problem on its own."""

import numpy as np
import pytest
from scipy.spatial import ConvexHull

import gpuloss as gl
from gpuloss._backend import sizes

from .support.oracle import close, sample

NAMES = ["break_even", "equal_error_rate", "expected_cost"]


@pytest.fixture(params=["placed", "sorted"])
def method(request, monkeypatch):
    """On the CPU, labels are sorted from a number of rows on, and groups are then walked a few at a time."""
    if request.param == "sorted":
        monkeypatch.setattr(sizes, "CPU", sizes.CPU._replace(sorted_labels_from=0, walked_keys=100, hull_points=20))


def counts(positive, scores, weights):
    called = scores >= np.append(np.inf, np.unique(scores)[::-1])[:, None]
    return called @ (weights * positive), called @ (weights * ~positive)


def expected(positive, scores, weights, skew=None):
    """`NAMES`, by interpolation and from Qhull's hull. `skew` is the negatives' weight over the positives'."""
    tp, fp = counts(positive, scores, weights)
    if not (tp[-1] and fp[-1]):
        return [np.nan] * 3
    tpr, fpr = tp / tp[-1], fp / fp[-1]
    skew = fp[-1] / tp[-1] if skew is None else skew
    corners = np.column_stack([np.append(fpr, 1), np.append(tpr, 0)])
    corners = corners[np.sort(ConvexHull(corners).vertices)[:-1]]
    across, up = np.diff(corners, axis=0).T
    x = np.concatenate([[0], across / (across + up), [1]])
    cost = (np.outer(1 - tpr, x) + np.outer(fpr, 1 - x)).min(axis=0)
    return [np.interp(1, tpr + skew * fpr, tpr), np.interp(1, tpr + fpr, fpr), np.trapezoid(cost, x)]


def groups_of(rng, n):
    """Of very different sizes; the last has one row."""
    return np.append(rng.integers(8, size=n - 1) ** 2 // 10, 5)


@pytest.mark.parametrize(("dtype", "weighted"), [("float32", False), ("float64", False), ("float32", True)])
def test_binary_groups(backend, method, rng, dtype, weighted):
    y, scores = sample(rng, 600, 1, dtype=dtype)
    scores, by, weights = scores.round(1), groups_of(rng, 600), rng.random(600) if weighted else np.ones(600)
    report = gl.evaluate(y, scores, NAMES, by, weights=weights if weighted else None)
    wanted = np.array([expected(y[by == g] == 1, scores[by == g], weights[by == g]) for g in range(6)])
    assert np.array([list(report.groups[g].values()) for g in range(6)]) == close(wanted)
    assert report.to_frame()["value"].to_numpy()[3:] == close(wanted.ravel())


def test_groups_under_a_prior_whose_first_class_is_positive(backend, method, rng):
    (y, scores), by = sample(rng, 300, 1), np.arange(300) % 2
    groups = gl.evaluate(y, scores, NAMES, by, prior=[0.2, 0.8], positive=0).groups
    for g in range(2):
        assert list(groups[g].values()) == close(expected(y[g::2] == 0, -scores[g::2], np.ones(150), skew=4))


@pytest.mark.parametrize("multilabel", [False, True])
def test_classes_and_labels_by_group(backend, method, rng, multilabel):
    y, scores = sample(rng, 400, 3)
    hot, scores, by, weights = np.eye(3, dtype=bool)[y], scores.round(1), np.arange(400) % 2, rng.random(400)
    options = {"kind": "decision", "multilabel": multilabel, "weights": weights}
    report = gl.evaluate(hot if multilabel else y, scores, NAMES, by, **options)
    of_one = gl.evaluate(hot if multilabel else y, scores, NAMES, by, positive=2, **options)
    for own, one, rows in [(report, of_one, slice(None)), (report.groups[1], of_one.groups[1], by == 1)]:
        wanted = np.array([expected(hot[rows, j], scores[rows, j], weights[rows]) for j in range(3)])
        assert np.array([own.per_class[name] for name in NAMES]) == close(wanted.T)
        assert list(own.values()) == close(wanted.mean(axis=0))
        assert (list(one.values()), one.positive) == (close(wanted[2]), 2)


def test_a_heavy_row_leaves_the_curves_of_other_groups_their_digits(backend, method, rng):
    (y, scores), by, weights = sample(rng, 300, 1), np.arange(300) % 3, rng.random(300)
    weights[1] = 1e200
    groups = gl.evaluate(y, scores, NAMES, by, weights=weights).groups
    for g in (0, 2):
        assert list(groups[g].values()) == close(expected(y[g::3] == 1, scores[g::3], weights[g::3]))


def test_the_risk_of_labels_by_group(backend, rng):
    y, scores = (array.reshape(-1, 2) for array in sample(rng, 600, 1))
    scores, by = scores.round(1), np.arange(300) % 3
    y[:30, 0] = -100
    groups = gl.evaluate(y, scores, "aurc", by, kind="logits", multilabel=True, ignore=-100).groups
    for g, j in np.ndindex(3, 2):
        rows = (by == g) & (y[:, j] >= 0)
        wrong, right = counts((scores[rows, j] > 0) != y[rows, j], np.abs(scores[rows, j]), 1.0)
        called = wrong + right
        assert groups[g].per_class["aurc"][j] == close(np.diff(called) @ (wrong[1:] / called[1:]) / called[-1])


def test_hulls_that_pruning_is_slow_to_find(backend, monkeypatch):
    """Each curve is concave, until its last score has more positives than all the others."""
    monkeypatch.setattr(sizes, "CPU", sizes.CPU._replace(hull_points=4))
    share = np.append(np.linspace(0.99, 0.01, 99), 60)
    y, scores, weights = np.repeat([1, 0], 100), -np.tile(np.arange(100.0), 2), np.append(share, np.abs(1 - share) % 1)
    by = np.append(np.repeat([0, 2], 200), 1)
    given = [np.concatenate([own, own, own[:1]]) for own in (y, scores, weights)]
    groups = gl.evaluate(*given[:2], "expected_cost", by, weights=given[2]).groups
    wanted = expected(y == 1, scores, weights)[2]
    assert [groups[g]["expected_cost"] for g in range(3)] == close([wanted, np.nan, wanted])


def test_the_hulls_of_many_groups_that_all_have_one_class(backend, monkeypatch):
    monkeypatch.setattr(sizes, "CPU", sizes.CPU._replace(hull_points=1))
    report = gl.evaluate(np.ones(101, int), np.arange(101.0), "expected_cost", np.arange(101) % 100)
    assert report.to_frame()["value"].isna().all()


def test_a_micro_average_of_labels_by_group(backend, method, rng):
    y, scores = (array.reshape(-1, 3) for array in sample(rng, 600, 1))
    groups = gl.evaluate(y, scores, "roc_auc_micro", np.arange(200) % 2, multilabel=True).groups
    for g in range(2):
        tp, fp = counts(y[g::2].ravel() == 1, scores[g::2].ravel(), 1.0)
        assert groups[g]["roc_auc_micro"] == close(np.trapezoid(tp, fp) / tp[-1] / fp[-1])


@pytest.mark.parametrize("kind", ["logits", "probabilities", "decision"])
@pytest.mark.parametrize("k", [1, 20])
def test_binned_areas_by_group_are_those_of_the_definition(fast, use, monkeypatch, rng, kind, k):
    monkeypatch.setattr(sizes, "CPU", sizes.CPU._replace(shared_columns_from=0))
    y, scores = sample(rng, 600, k, kind)
    y[:9] = -100
    options = {"by": np.arange(600) % 2, "weights": rng.random(600, np.float32), "kind": kind, "ignore": -100}
    found = gl.evaluate(y, scores, ["binned_roc_auc", "roc_auc"], **options).groups[1]
    use("numpy")
    defined = gl.evaluate(y, scores, "binned_roc_auc", **options).groups[1]
    assert (found["binned_roc_auc"], found.error_bounds) == (
        close(defined["binned_roc_auc"]),
        close(defined.error_bounds),
    )
    assert abs(found["binned_roc_auc"] - found["roc_auc"]) <= found.error_bounds["binned_roc_auc"] + 1e-12


def test_a_micro_average_of_classes_by_group(backend, method, rng):
    y, scores = sample(rng, 200, 3)
    groups = gl.evaluate(y, scores, "roc_auc_micro", np.arange(200) % 2, kind="decision").groups
    for g in range(2):
        tp, fp = counts(np.eye(3, dtype=bool)[y[g::2]].ravel(), scores[g::2].ravel(), 1.0)
        assert groups[g]["roc_auc_micro"] == close(np.trapezoid(tp, fp) / tp[-1] / fp[-1])


@pytest.mark.parametrize("scale", [1e-250, 1e250])
def test_all_labels_keep_one_scale_for_their_weighted_average(backend, method, rng, scale):
    y = rng.random((600, 2)) < [0.02, 0.5]
    scores, weights = rng.normal(size=y.shape) + y * [2, 0], rng.random(600)
    options = {"multilabel": True, "prior": "uniform", "weights": weights * scale}
    assert gl.roc_auc(y, scores, "weighted", **options) == close(gl.roc_auc(y, scores, **options))


def test_a_long_hull_that_is_found_by_pooling(fast):
    """The curve is convex but for its last step, which hides a few hundred points, one for each round of pruning."""
    p = (np.arange(20_000) + 0.5) / 20_000
    y, scores, weights = np.repeat([1, 0, 1], [p.size, p.size, 1]), np.r_[p, p, -1], np.r_[p, 1 - p, 5]
    points = np.array([np.r_[0, np.cumsum(side[::-1]), side.sum() + last] for side, last in ((p, 5), (1 - p, 0))]).T
    with_corner = np.vstack([points / points[-1], [0, 1]])
    hull = with_corner[np.sort(ConvexHull(with_corner).vertices)[:-1]]
    up, across = np.diff(hull, axis=0).T
    found = gl.evaluate(y, scores, "expected_cost", weights=weights)
    assert found["expected_cost"] == close(np.sum(up * across / (up + across)) / 2)
