"""Operating points, partial and pairwise AUC, and the risk curve, the decision curve and quantile bins."""

import pickle

import numpy as np
import pytest
from scipy.special import expit, logit, softmax
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

import gpuloss as gl

from .support.oracle import close

Y = [1, 1, 0, 1, 0, 1, 0, 0, 1, 0]
S = [0.95, 0.9, 0.85, 0.7, 0.7, 0.6, 0.55, 0.4, 0.35, 0.2]
P = {"kind": "probabilities"}


def binary(n=203, seed=0):
    rng = np.random.default_rng(seed)
    p = expit(rng.normal(size=n).round(1))
    return (rng.random(n) < p).astype(int), p, rng.integers(0, 4, n)


def multiclass(n=150, k=4):
    rng = np.random.default_rng(1)
    y = rng.choice(k, n, p=np.arange(1, k + 1) / (k * (k + 1) / 2))
    return y, rng.normal(size=(n, k)) + np.eye(k)[y], rng.integers(0, 4, n)


def step_sum(confidence, wrong, weights):
    return np.average(
        [np.average(wrong[confidence >= c], weights=(weights + 1e-99)[confidence >= c]) for c in confidence],
        weights=weights,
    )


def test_the_reference_values(backend):
    assert gl.roc_auc(Y, S, max_fpr=0.3) == pytest.approx(0.6568627451, abs=1e-10)
    assert gl.decision_curve(Y, S, [0.25, 0.5, 0.7], **P).net_benefit == close([11 / 30, 1 / 10, -1 / 6])
    assert gl.evaluate(Y, S, "equal_error_rate")["equal_error_rate"] == close(0.4)
    for scores in ([0.9, 0.8, 0.8, 0.6], [[0.1, 0.9, 0], [0.1, 0.8, 0.1], [0, 0.8, 0.2], [0.3, 0.6, 0.1]]):
        report = gl.evaluate([1, 0, 1, 0], scores, ["aurc", "risk_curve"], **P)
        curve = report.risk_curve
        assert curve.coverage == close([1 / 4, 3 / 4, 1])
        assert curve.risk == close([0, 1 / 3, 1 / 2])
        assert curve.thresholds == close([0.9, 0.8, 0.6])
        assert report["aurc"] == curve.aurc == close(7 / 24)
    digits = np.load("docs/examples/digits.npz")
    assert gl.roc_auc(digits["label"], digits["logits"], "ovo", kind="logits") == pytest.approx(0.9985680466, abs=1e-10)


def test_one_class_under_a_prior_is_nan_without_a_warning(backend):
    assert np.isnan(gl.average_precision([1, 1], [0.2, 0.9], prior="uniform"))
    assert np.isnan(gl.roc_auc([1, 1], [0.2, 0.9], prior="uniform", max_fpr=0.5))
    assert gl.calibration([1, 1], [0.2, 0.9], strategy="quantile", prior="uniform", **P).ece == close(0.45)


def test_the_new_goals(backend):
    curve = gl.roc_curve(Y, S)
    for goal, expected in [
        ({"min_recall": 0.7}, (0.6, 0.8, 0.4, 0.4, 4 / 3)),
        ({"youden": True}, (0.9, 0.4, 0, 0.4, 2)),  # 0.6 is as good
        ({"top": 4}, (0.85, 0.4, 0.2, 0.3, 4 / 3)),  # the fourth row ties with the fifth
        ({"top": 0.5}, (0.7, 0.6, 0.4, 0.5, 1.2)),
        ({"top": 99}, (0.2, 1, 1, 1, 1)),
        ({"top": 0.3, "prior": [0.9, 0.1]}, (0.85, 0.4, 0.2, 0.22, 0.4 / 0.22)),
    ]:
        point = curve.operating_point(**goal)
        assert (point.threshold, point.tpr, point.fpr, point.value, point.lift) == close(expected)
    risk = gl.risk_curve([1, 0, 1, 0], [0.9, 0.8, 0.8, 0.6], **P)
    assert risk.operating_point(coverage=0.5) == risk.operating_point(max_risk=0.4) == gl.RiskPoint(0.8, 0.75, 1 / 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gl.roc_curve(Y, S).operating_point(top=2.5), "whole number of rows"),
        (lambda: gl.roc_curve(Y, S).operating_point(top=True), "whole number of rows"),
        (lambda: gl.roc_curve([0, 1], [1, 1]).operating_point(top=1), "share the top score"),
        (lambda: gl.roc_curve(Y, S).operating_point(youden=True, top=1), "exactly one goal"),
        (lambda: gl.roc_auc(Y, S, max_fpr=0), "above 0"),
        (lambda: gl.roc_auc(Y, S, "ovo", max_fpr=0.1), 'use average="macro"'),
        (lambda: gl.average_precision(Y, S, "ovo"), "average must be"),
        (lambda: gl.risk_curve(Y, S), "never guesses"),
        (lambda: gl.risk_curve([0], [0.9], **P).operating_point(max_risk=0.5), "no threshold meets"),
        (lambda: gl.evaluate(Y, S, "aurc", threshold=0.2, **P), "takes no threshold"),
        (lambda: gl.risk_curve([0], [[3, 2, 1]], kind="logits", positive=0), "leave positive= out"),
        (lambda: gl.decision_curve(Y, S, kind="decision"), "needs probabilities"),
        (lambda: gl.decision_curve(Y, S, [0.5, 1], **P), "below 1"),
        (lambda: gl.decision_curve([0], [[3, 2, 1]], kind="logits"), "name it with positive="),
        (lambda: gl.calibration(Y, S, strategy="quantiles", **P), "Did you mean 'quantile'"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_partial_and_pairwise_areas_agree_with_scikit_learn(backend):
    y, p, w = binary()
    for bound in (0.001, 0.25, 1):
        assert gl.roc_auc(y, p, max_fpr=bound, weights=w) == close(
            sk.roc_auc_score(y, p, max_fpr=bound, sample_weight=w)
        )
    assert gl.roc_auc(y, p, max_fpr=0.2, positive=0) == close(sk.roc_auc_score(1 - y, -p, max_fpr=0.2))
    y, logits, w = multiclass()
    p = softmax(logits, axis=1)
    for average in ("macro", "weighted", "micro", None):
        expected = sk.roc_auc_score(np.eye(4)[y], p, average=average, max_fpr=0.2)
        assert gl.roc_auc(y, logits, average, kind="logits", max_fpr=0.2) == close(expected)
    expected = sk.roc_auc_score(y.repeat(w), p.repeat(w, axis=0), multi_class="ovo")
    assert gl.roc_auc(y, p, "ovo", weights=w, prior=[1, 2, 3, 9], **P) == close(expected)


def test_net_benefit_follows_kinds_weights_priors_and_the_positive_class(backend):
    y, p, w = binary()
    cuts, mass = np.array([0.6, 0, 0.31]), w * (np.array([0.9, 0.1]) / np.bincount(y, w))[y]
    for positive, own in ((1, p), (0, 1 - p)):
        expected = [(mass * (own >= t)) @ np.where(y == positive, 1, -t / (1 - t)) for t in cuts]
        for scores, kind in ((p, "probabilities"), (np.c_[1 - p, p], "probabilities"), (logit(p), "logits")):
            found = gl.decision_curve(y, scores, cuts, kind=kind, weights=w, prior=[0.9, 0.1], positive=positive)
            assert found.net_benefit == close(expected)
    y, logits, _ = multiclass()
    expected = gl.decision_curve(y == 2, softmax(logits, axis=1)[:, 2], **P).net_benefit
    assert gl.decision_curve(y, logits, kind="logits", positive=2).net_benefit == close(expected)


def test_aurc_with_weights_priors_groups_and_streams(backend):
    y, logits, w = multiclass()
    two, p, _ = binary(len(y))
    group, metrics = np.arange(len(y)) % 2, ["aurc", "quantile_calibration"]
    for labels, scores, table in (
        (y, logits, softmax(logits, axis=1)),
        (two, logit(p).round(1), np.c_[1 - p, p].round(9)),
    ):
        stream = gl.Evaluator(metrics, kind="logits", prior="uniform", bins=4)
        for part in (slice(75), slice(75, None)):
            stream.update(labels[part], scores[part], weights=w[part], by=group[part])
        report = stream.result()
        for found, rows in ((report, group >= 0), (report.groups[1], group == 1)):
            mass = w[rows] / np.bincount(labels[rows], w[rows])[labels[rows]]
            assert found["aurc"] == close(step_sum(table[rows].max(1), (table.argmax(1) != labels)[rows], mass))
            alone = gl.calibration(labels[rows], scores[rows], 4, strategy="quantile", kind="logits", weights=mass)
            assert found.quantile_calibration.accuracy == close(alone.accuracy)


def test_confidence_never_saturates(backend):
    logits = np.float32([[90, 0, 0], [80, 0, 0], [70, 0, 0]])
    assert gl.risk_curve([0, 0, 1], logits, kind="logits").risk == close([0, 0, 1 / 3])
    assert gl.risk_curve([1, 1, 0], logits[:, 0].astype(np.float16), kind="logits").risk == close([0, 0, 1 / 3])


def test_multilabel_input_is_several_binary_problems():
    (y, p), options = (np.c_[a, b] for a, b in zip(binary()[:2], binary(seed=1)[:2], strict=True)), P | {"bins": 5}
    metrics = ["aurc", "risk_curve", "quantile_calibration"]
    report = gl.evaluate(
        y, p, metrics, multilabel=True, positive=1, confidence_level=0.9, n_resamples=20, rng=0, **options
    )
    second = gl.evaluate(y[:, 1], p[:, 1], metrics, confidence_level=0.9, n_resamples=20, rng=0, **options)
    assert report.per_class["aurc"][1] == report.risk_curve.aurc == second["aurc"]
    assert report.risk_curve.band.high == close(second.risk_curve.band.high)
    assert report.quantile_calibration.intervals["accuracy"].low[1] == close(
        second.quantile_calibration.intervals["accuracy"].low
    )


def test_quantile_bins_agree_with_scikit_learn_and_split_no_ties(backend):
    y, tied, _ = binary()
    labels, logits, _ = multiclass(157)
    top = softmax(logits, axis=1).max(axis=1)
    for given, (hit, confidence), options in [
        ((y, tied), (y, tied), P),
        ((y, tied.round(1)), (y, tied.round(1)), P),
        ((y, -logit(tied)), (1 - y, tied), {"kind": "logits", "positive": 0}),
        ((labels, logits), (logits.argmax(1) == labels, top), {"kind": "logits"}),
    ]:
        found = gl.calibration(*given, 10, strategy="quantile", **options)
        used = found.weight > 0
        accuracy, mean = calibration_curve(hit, confidence, n_bins=10, strategy="quantile")
        assert (found.accuracy[used], found.confidence[used]) == (close(accuracy), close(mean))
        assert found.ece == close(found.weight[used] @ abs(accuracy - mean))


def test_intervals_of_bins_hold_wilsons():
    from statsmodels.stats.proportion import proportion_confint

    y, p, _ = binary(3000)
    plain, found = gl.calibration(y, p, 4, **P), gl.calibration(y, p, 4, confidence_level=0.95, rng=0, **P)
    assert (found.accuracy, found.ece) == (close(plain.accuracy), close(plain.ece))
    low, high = proportion_confint(3000 * plain.weight * plain.accuracy, 3000 * plain.weight, method="wilson")
    interval = found.intervals["accuracy"]
    assert np.all((interval.low <= low + 1e-12) & (high - 1e-12 <= interval.high))
    assert interval.high - interval.low == pytest.approx(high - low, rel=0.15)


def with_intervals(y, p, **options):
    metrics = ["roc_curve", "pr_curve", "cost_curve", "risk_curve", "decision_curve", "quantile_calibration", "aurc"]
    return gl.evaluate(y, p, metrics, confidence_level=0.95, n_resamples=40, rng=0, **P | options)


def test_intervals_are_the_same_on_every_backend_and_after_pickling(backend, use):
    def ends(report):
        points = report.roc_curve.operating_point(youden=True), report.risk_curve.operating_point(coverage=0.5)
        found = [(own.low, own.high) for point in points for own in point.intervals.values()]
        bins = report.quantile_calibration.intervals["accuracy"]
        return np.concatenate([found, report.roc_curve.band, report.decision_curve.band, bins.low], axis=None)

    y, p, w = binary(700)
    p = p + np.random.default_rng(0).random(700) / 100  # more points than replicates have
    report = with_intervals(y, p, weights=w + 1)
    copy, found = pickle.loads(pickle.dumps(report)), ends(report)
    use("numpy")
    assert found == close(ends(copy))
    assert found == close(ends(with_intervals(y, p, weights=w + 1)))


def test_intervals_allow_for_the_choice_of_the_threshold():
    """Scores that are noise have a true Youden's J of 0 at every threshold, however good the best one looks."""
    rng, covered = np.random.default_rng(0), 0
    for _ in range(30):
        curve = gl.roc_curve(np.arange(200) % 2, rng.random(200), confidence_level=0.95, n_resamples=200, rng=rng)
        covered += curve.operating_point(youden=True).intervals["value"].low <= 0
    assert covered >= 27


def test_a_perfect_sample_is_not_certain():
    report = with_intervals([0] * 20 + [1] * 20, np.linspace(0.01, 0.99, 40))
    intervals = report.roc_curve.operating_point(min_recall=0.9).intervals
    assert intervals["recall"].low < 0.75 and intervals["fpr"].high > 0.15
    assert intervals["threshold"].low < intervals["threshold"].estimate < intervals["threshold"].high
    assert report.risk_curve.operating_point(max_risk=0.05).intervals["risk"].high > 0.08
    assert report.intervals["aurc"].high > 0.05


def test_intervals_reach_where_no_row_lies():
    p = np.linspace(0.001, 0.5, 500)
    report = with_intervals(p > 0.49, p)
    assert report.roc_curve.operating_point(max_fpr=0.3).intervals["fpr"].high > 0.3  # more rows would get there
    assert report.decision_curve.band.low[80] < 0 < report.decision_curve.band.high[80]


def test_aurc_is_resampled_by_confidence():
    y, logits, _ = multiclass()
    drawn = gl.stats.bootstrap(y, logits, "aurc", kind="logits", n_resamples=200, rng=0)
    assert drawn.replicates.mean() == pytest.approx(drawn.estimate, abs=0.02)
    result = gl.compare(y, {"own": logits, "turned": logits[:, ::-1]}, "aurc", kind="logits", n_resamples=50, rng=0)
    assert "own is better" in result.pairs["own", "turned"].verdict


def test_clusters_of_copies_tell_no_more_than_their_rows():
    y, p, _ = binary(300)
    bands = [
        gl.roc_curve(y.repeat(k), p.repeat(k), clusters=np.arange(300).repeat(k), confidence_level=0.95, rng=0).band
        for k in (1, 10)
    ]
    assert np.mean(bands[1].high - bands[1].low) == pytest.approx(np.mean(bands[0].high - bands[0].low), rel=0.15)


def test_plots_have_their_bands_and_a_rare_class_is_spread_out():
    from matplotlib.figure import Figure

    report = with_intervals(*binary()[:2])
    for view in ("roc_curve", "pr_curve", "cost_curve", "risk_curve", "decision_curve"):
        assert "band" in [own.get_gid() for own in getattr(report, view).plot(Figure().subplots()).collections]
    rng = np.random.default_rng(0)
    p = expit(rng.normal(-8, 1.5, 50_000))
    ax = gl.calibration(rng.random(p.size) < p, p, 10, strategy="quantile", **P).plot(Figure().subplots())
    places = (ax.transData + ax.transAxes.inverted()).transform(ax.lines[-1].get_xydata())
    assert ((places > 0) & (places < 1)).all() and np.diff(places[:, 0]).min() > 0.03
