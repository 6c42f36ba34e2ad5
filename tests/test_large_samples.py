"""A report resamples a large sample as random blocks, and a long ranking as steps. Small limits stand in for size."""

import ml_dtypes
import numpy as np
import pytest

import gpuloss as gl
from benchmarks import coverage
from gpuloss import stats
from gpuloss._backend import sizes
from gpuloss._evaluation import intervals
from gpuloss._evaluation.plan import seed_of
from gpuloss._ranking import Draws, draws, resample

from .support.oracle import close, sample

RANKED = ["average_precision", "break_even", "expected_cost", "equal_error_rate", "aurc"]


@pytest.fixture
def small_limits(monkeypatch):
    monkeypatch.setattr(draws, "FEWEST_BLOCKS", 16)
    monkeypatch.setattr(resample, "STEPS_FROM", 1000)
    for device in ("CPU", "CUDA"):
        monkeypatch.setattr(sizes, device, getattr(sizes, device)._replace(summed_rows=250))


def replicates_of(*given, **options):
    """Those behind a report's intervals."""
    builders, build = [], intervals.Builder.build
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(intervals.Builder, "build", lambda own: builders.append(own) or build(own))
        gl.evaluate(*given, confidence_level=0.95, rng=0, **options)
    return builders[-1].replicates


def drawn_and_exact(use, y, scores, names, units, count, weights=1.0, **options):
    """A report's replicates, and the metrics under each replicate's counts."""
    given = {"weights": weights} if np.ndim(weights) else {}
    drawn = replicates_of(y, scores, names, n_resamples=count, **given, **options)
    use("numpy")
    options.pop("clusters", None)
    found = Draws.coarse(seed_of(0), units.max() + 1, count)
    assert found.in_blocks
    counts = found.counts(np, found.words(found.blocks_of(units))).T
    exact = [gl.evaluate(y, scores, names, weights=own * weights, **options) for own in counts]
    return [(drawn[name], np.array([own[name] for own in exact])) for name in names]


@pytest.mark.parametrize(
    ("k", "names", "options"),
    [
        (1, ["log_loss", "mcc"], {}),
        (9, ["brier", "f1"], {"prior": "uniform"}),
        (9, ["log_loss", "kappa"], {"clusters": np.arange(600) // 2}),
        (0, ["f1", "f1_samples", "log_loss"], {"multilabel": True, "weights": np.linspace(1, 3, 600)}),
    ],
    ids=["binary", "prior", "clusters", "multilabel"],
)
def test_a_replicate_is_the_metric_under_its_blocks_counts(backend, use, small_limits, k, names, options):
    rng = np.random.default_rng(0)
    y, scores = (
        sample(rng, 600, k, dtype=float) if k else (a.reshape(600, 3) for a in sample(rng, 1800, 1, dtype=float))
    )
    units = options.get("clusters", np.arange(600))
    for drawn, exact in drawn_and_exact(use, y, scores, names, units, 5, kind="logits", **options):
        assert drawn == close(exact)


def test_ignored_rows_leave_the_others_in_their_blocks(backend, small_limits):
    y, scores = sample(np.random.default_rng(0), 600, 3, dtype=float)
    kept, options = np.arange(600) % 7 > 0, {"kind": "logits", "confidence_level": 0.95, "n_resamples": 9, "rng": 0}
    padded = gl.evaluate(np.where(kept, y, -100), scores, ["f1", "log_loss"], ignore=-100, **options)
    for name, found in gl.evaluate(y[kept], scores[kept], ["f1", "log_loss"], **options).intervals.items():
        assert (padded.intervals[name].low, padded.intervals[name].high) == close((found.low, found.high))


@pytest.mark.parametrize("case", ["plain", "ties", "weights", "prior", "rare"])
def test_steps_follow_the_whole_ranking(fast, use, small_limits, case):
    y, scores, _ = coverage.binary(np.random.default_rng(0), 2000, share=0.01 if case == "rare" else 0.3)
    scores = np.maximum(scores, 0.5) if case == "ties" else scores
    options = {"weights": {"weights": np.where(scores < -1.5, 50.0, 1.0)}, "prior": {"prior": [9, 1]}}.get(case, {})
    names = RANKED[:-1] if case == "prior" else RANKED  # replicates of aurc keep the sample's class weights
    found = drawn_and_exact(use, y, scores, names, np.arange(2000), 16, kind="logits", **options)
    for name, (drawn, exact) in zip(names, found, strict=True):
        most = 0.12 if name in ("average_precision", "aurc") else 0.4  # the others read single points of the curve
        assert np.std(drawn - exact) <= most * np.std(exact), name


def test_blocks_are_random_even_if_the_rows_are_sorted():
    y, scores, _ = coverage.binary(np.random.default_rng(0), 20_000)
    for order in (np.lexsort([scores, y]), np.argsort(y).reshape(2, -1).T.reshape(-1)):
        options = {"kind": "logits", "confidence_level": 0.95, "rng": 0}
        for name in ("log_loss", "average_precision"):
            ours = gl.evaluate(y[order], scores[order], name, **options).intervals[name]
            textbook = stats.bootstrap(y, scores, name, **options)
            assert (ours.low, ours.high) == pytest.approx(
                (textbook.low, textbook.high), abs=textbook.standard_error / 2
            )


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_a_group_is_ranked_as_if_it_were_alone(backend, dtype):
    y, scores = sample(np.random.default_rng(0), 120, 3)
    y, by = y.reshape(2, 60), np.arange(120).reshape(2, 60) % 2
    scores = scores.astype(getattr(ml_dtypes, dtype, dtype)).reshape(2, 60, 3)
    options = {
        "kind": "logits",
        "prior": "uniform",
        "temperature": 2,
        "confidence_level": 0.9,
        "n_resamples": 9,
        "rng": 0,
    }
    found = gl.evaluate(y, scores.swapaxes(1, 2).copy(), "roc_auc", by, class_axis=1, **options).groups[1]
    alone = gl.evaluate(y[by == 1], scores[by == 1], "roc_auc", **options)
    assert found.intervals["roc_auc"].low == close(alone.intervals["roc_auc"].low)


def test_an_infinite_loss_leaves_the_other_classes_their_intervals(backend, small_limits):
    y, scores = sample(np.random.default_rng(0), 600, 15, dtype=float)
    scores[0, y[0]] = -np.inf
    report = gl.evaluate(y, scores, "log_loss", kind="logits", confidence_level=0.95, n_resamples=16, rng=0)
    assert not np.isnan(replicates_of(y, scores, "log_loss", kind="logits", n_resamples=16)["log_loss"]).any()
    assert np.isfinite(np.delete(report.per_class_intervals["log_loss"].high, y[0])).all()


def test_rankings_of_one_tie_can_be_compared(backend, small_limits):
    y, scores = sample(np.random.default_rng(0), 1000, 1)
    models = {"a": np.zeros(1000), "b": np.ones(1000), "c": scores}
    pairs = gl.compare(y, models, "average_precision", n_resamples=16, rng=0).pairs
    assert pairs["a", "b"].pvalue == 1
    assert pairs["a", "c"].significant


def test_the_expected_cost_allows_for_the_optimism_of_its_hull(rng):
    """On such samples it lies about half a standard error, or an eighth of the interval, below the true cost."""
    y, scores, _ = coverage.binary(rng, 16_800)
    found = gl.evaluate(y, scores, "expected_cost", confidence_level=0.95, rng=0).intervals["expected_cost"]
    above, below = found.high - found.estimate, found.estimate - found.low
    assert 0.08 < (above - below) / (above + below) < 0.16
