"""``python -m benchmarks.coverage``: how often intervals cover the truth and how wide they are; how often tests err."""

import argparse
import math
from collections import defaultdict
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, ndtri
from scipy.stats import rankdata

import gpuloss as gl
from gpuloss import stats

POPULATION = 4_000_000

# Each of these draws n rows, and returns their labels, their logits and the options that go with each row.


def binary(rng, n, share=0.3, gap=1.5):
    y = (rng.random(n) < share).astype(int)
    return y, rng.normal(size=n) + gap * (y - 0.5), {}


def with_auc(rng, n, auc, every, spread=1.0):
    """One row in `every` is positive. The positives' scores have this `spread`, and the negatives' 1."""
    y = (np.arange(n) % every == 0).astype(int)
    gap = math.hypot(1, spread) * ndtri(auc)
    return y, rng.normal(size=n) * np.where(y, spread, 1) + gap * y - 3, {}


def with_strays(rng, n, share):
    """One row in 20 is positive, and far above the negatives, but for this `share` that score like negatives."""
    y = (np.arange(n) % 20 == 0).astype(int)
    return y, rng.normal(size=n) + 20 * y * (rng.random(n) > share), {}


def multiclass(rng, n, shares=(0.3, 0.25, 0.15, 0.1, 0.1, 0.1), gap=2):
    y = rng.choice(len(shares), n, p=np.divide(shares, sum(shares)))
    return y, gap * (rng.normal(size=(n, len(shares))) + gap * np.eye(len(shares))[y]), {}


def multilabel(rng, n):
    y = (rng.random((n, 4)) < [0.3, 0.1, 0.05, 0.03]).astype(int)
    return y, 2 * rng.normal(size=y.shape) + 7 * y - 4.5, {"multilabel": True}


def calibrated(rng, n, accuracy):
    gap = 2 * ndtri(accuracy)
    y, scores, _ = binary(rng, n, 0.5, gap)
    return y, gap * scores, {}


def heavy_tailed(rng, n):
    """Logits with Student's noise of three degrees of freedom, so that a few rows have a very large loss."""
    y = (rng.random(n) < 0.3).astype(int)
    return y, rng.standard_t(3, n) + 6 * (y - 0.5), {}


def weighted(rng, n, draw, spread):
    """Weights whose logarithms have this `spread`."""
    return *draw(rng, n)[:2], {"weights": rng.lognormal(0, spread, n)}


def clustered(rng, n, size=10, gap=1.5):
    """`size` rows for each patient, who has a label and an offset."""
    y, scores, _ = binary(rng, n // size, gap=gap)
    return y.repeat(size), 0.8 * scores.repeat(size) + 0.6 * rng.normal(size=n), {"clusters": np.arange(n) // size}


def sites(rng, n, size, uneven=False):
    """Sites of `size` rows on average, each with both classes and a difficulty of its own."""
    shares = rng.lognormal(0, 1 if uneven else 0, n // size)
    site = np.repeat(np.arange(n // size), 1 + rng.multinomial(n - n // size, shares / shares.sum()))
    return *binary(rng, n, gap=rng.normal(2.5, 0.5, n // size)[site])[:2], {"clusters": site}


class Setting(NamedTuple):
    draw: object
    rows: int
    metrics: str
    options: tuple = ()


USUAL = "accuracy balanced_accuracy precision recall f1 mcc log_loss brier roc_auc average_precision"
RANKED = "average_precision break_even expected_cost equal_error_rate aurc"
FEW_POSITIVES = partial(with_auc, auc=0.99, every=34)
RARE_PRIOR = (("prior", (0.999, 0.001)),)
SETTINGS = {
    "binary, 1,000 rows": Setting(binary, 1000, USUAL),
    "6 classes, 3,000 rows": Setting(
        multiclass, 3000, "accuracy top2_accuracy precision recall f1 kappa log_loss brier"
    ),
    "binary, weights and a prior": Setting(
        partial(weighted, draw=binary, spread=0.5), 1000, USUAL, (("prior", "uniform"),)
    ),
    "200 clusters of 10": Setting(clustered, 2000, USUAL),
    "binary, 40 rows": Setting(binary, 40, USUAL),
    "accuracy 0.999, 1,000 rows": Setting(partial(calibrated, accuracy=0.999), 1000, "accuracy f1 mcc log_loss brier"),
    "accuracy 0.99, 300 rows": Setting(partial(calibrated, accuracy=0.99), 300, USUAL),
    "30 positives in 1,020": Setting(FEW_POSITIVES, 1020, USUAL + " break_even expected_cost"),
    "the same, prior 0.001": Setting(
        FEW_POSITIVES, 1020, "accuracy precision recall f1 mcc average_precision", RARE_PRIOR
    ),
    "the same, a miss costs 100": Setting(
        partial(with_auc, auc=0.9995, every=34), 1020, "classifcost", (("cost", ((0, 1), (100, 0))),)
    ),
    "5 positives in 200": Setting(
        partial(with_auc, auc=0.95, every=40), 200, "balanced_accuracy precision recall f1 roc_auc average_precision"
    ),
    "4 classes near 1, 200 rows": Setting(
        partial(multiclass, shares=(4, 3, 2, 1), gap=4),
        200,
        "accuracy precision recall f1 kappa log_loss roc_auc average_precision",
    ),
    "30 classes, a long tail, 600 rows": Setting(
        partial(multiclass, shares=1 / np.arange(1, 31), gap=3), 600, "accuracy precision recall f1"
    ),
    "4 labels, 400 rows": Setting(
        multilabel, 400, "accuracy subset_accuracy precision recall f1 log_loss roc_auc average_precision"
    ),
    "very unequal weights, 500 rows": Setting(partial(weighted, draw=binary, spread=1.5), 500, USUAL),
    "the same, accuracy 0.98": Setting(
        partial(weighted, draw=partial(calibrated, accuracy=0.98), spread=1.5), 500, USUAL
    ),
    "20 clusters of 10, one label each": Setting(clustered, 200, USUAL),
    "50 clusters of 10, accuracy 0.99": Setting(partial(clustered, gap=5.8), 500, USUAL),
    "6 sites of 200": Setting(partial(sites, size=200), 1200, USUAL),
    "15 sites of uneven size": Setting(partial(sites, size=80, uneven=True), 1200, USUAL),
    # Just above the sizes from which a report takes units in blocks, and a ranking in steps.
    "blocks, 4,200 rows": Setting(binary, 4200, USUAL),
    "blocks, heavy-tailed losses": Setting(heavy_tailed, 4200, "log_loss hinge brier"),
    "blocks, 40 classes, a long tail": Setting(
        partial(multiclass, shares=1 / np.arange(1, 41) ** 1.6, gap=3), 4200, "precision recall f1 kappa log_loss"
    ),
    "steps, 16,800 rows": Setting(binary, 16_800, RANKED),
    "steps, 30 positives": Setting(partial(with_auc, auc=0.99, every=560), 16_800, RANKED + " mcc"),
    "steps, very unequal weights and a prior": Setting(
        partial(weighted, draw=binary, spread=1.5), 16_800, RANKED + " f1 log_loss", (("prior", (0.9, 0.1)),)
    ),
    "steps, 4,200 clusters of 4": Setting(partial(clustered, size=4), 16_800, RANKED + " f1 log_loss"),
    "steps, 4 classes near 1, one rare": Setting(
        partial(multiclass, shares=(400, 300, 200, 2), gap=4), 16_800, "roc_auc average_precision f1"
    ),
}
AUC_SETTINGS = {
    "AUC 0.8, 100 positives": Setting(partial(with_auc, auc=0.8, every=3), 300, "roc_auc"),
    "AUC 0.95, 10 positives": Setting(partial(with_auc, auc=0.95, every=30), 300, "roc_auc"),
    "AUC 0.99, 20 positives": Setting(partial(with_auc, auc=0.99, every=15), 300, "roc_auc"),
    "AUC 0.99, 50 positives": Setting(partial(with_auc, auc=0.99, every=20), 1000, "roc_auc"),
    "the same, twice as spread": Setting(partial(with_auc, auc=0.99, every=20, spread=2), 1000, "roc_auc"),
    "AUC 0.999, 50 positives": Setting(partial(with_auc, auc=0.999, every=20), 1000, "roc_auc"),
    "AUC 0.999, 500 positives": Setting(partial(with_auc, auc=0.999, every=2), 1000, "roc_auc"),
    "AUC 0.999, 20 positives": Setting(partial(with_auc, auc=0.999, every=15), 300, "roc_auc"),
    "AUC 0.98, 50 positives, 4% of them strays": Setting(partial(with_strays, share=0.04), 1000, "roc_auc"),
    "AUC 0.97, 50 positives, 6% of them strays": Setting(partial(with_strays, share=0.06), 1000, "roc_auc"),
}


def _report(setting, rows, **more):
    y, scores, by_row = rows
    return gl.evaluate(y, scores, setting.metrics.split(), kind="logits", **by_row | dict(setting.options) | more)


class Outcome(NamedTuple):
    coverage: float
    """In percent of the trials that gave an interval; for per-class values, that of the class where it is least."""
    width: float
    """The median."""


def _outcome(found, truth):
    low, high = np.array([(own.low, own.high) for own in found]).swapaxes(0, 1)
    covered = np.where(np.isnan(low), np.nan, (low <= truth) & (truth <= high))
    return Outcome(100 * float(np.nanmean(covered, axis=0).min()), float(np.nanmedian(high - low)))


def outcomes(setting, trials, population=POPULATION):
    """For each metric, and for its per-class values."""
    rng, found = np.random.default_rng(1), defaultdict(list)
    truth = _report(setting, setting.draw(rng, population // 200 * 200), clusters=None)
    for _ in range(trials):
        report = _report(setting, setting.draw(rng, setting.rows), confidence_level=0.95, rng=rng)
        for name, interval in report.intervals.items():
            found[name, False].append(interval)
        for name, interval in report.per_class_intervals.items():
            found[name, True].append(interval)
    return {
        f"{name} by class" if by_class else name: _outcome(own, truth.per_class[name] if by_class else truth[name])
        for (name, by_class), own in found.items()
    }


def plain_logit_low(y, scores):
    """The lower end of the textbook 95% DeLong interval on the logit scale."""
    ranks = rankdata(scores)
    beaten = [(ranks[y == side] - rankdata(scores[y == side])) / np.sum(y != side) for side in (0, 1)]
    auc, variance = beaten[1].mean(), sum(own.var(ddof=1) / own.size for own in beaten)
    return auc if auc == 1 else expit(logit(auc) - ndtri(0.975) * math.sqrt(variance) / (auc * (1 - auc)))


def lower_ends(setting, trials):
    """The 5th percentile of the AUC interval's lower end, and that of the textbook interval."""
    rng = np.random.default_rng(1)
    samples = (setting.draw(rng, setting.rows)[:2] for _ in range(trials))
    return np.quantile([(stats.delong(*rows).low, plain_logit_low(*rows)) for rows in samples], 0.05, axis=0)


def coverage_line(title, trials):
    found = outcomes(SETTINGS[title], trials)
    by_class = [own.coverage for name, own in found.items() if name.endswith("by class")]
    cells = [f"{name} {own.coverage:.1f} ({own.width:.2g})" for name, own in found.items() if " " not in name]
    return f"| {title} | {', '.join(cells)} | {f'{min(by_class):.1f}' if by_class else ''} |"


def auc_line(title, trials):
    found, (ours, plain) = outcomes(AUC_SETTINGS[title], trials)["roc_auc"], lower_ends(AUC_SETTINGS[title], trials)
    return f"| {title} | {found.coverage:.1f} | {found.width:.3f} | {ours:.3f} | {plain:.3f} |"


CURVE_SETTINGS = {
    "curves, 1,000 rows": Setting(binary, 1000, ""),
    "curves, 100 rows": Setting(binary, 100, ""),
    "curves, 50 positives in 5,000": Setting(partial(with_auc, auc=0.95, every=100), 5000, ""),
    "curves, weights and a prior": Setting(
        partial(weighted, draw=binary, spread=0.5), 1000, "", (("prior", "uniform"),)
    ),
    "curves, 100 clusters of 10": Setting(clustered, 1000, ""),
}
GOALS = {"youden": True, "max_fpr": 0.1, "min_recall": 0.9, "f_beta": 1, "top": 0.1, "coverage": 0.8}
BANDS = ("roc_curve", "pr_curve", "cost_curve", "risk_curve", "decision_curve")


def _point(report, goal):
    return getattr(report, "risk_curve" if goal == "coverage" else "roc_curve").operating_point(**{goal: GOALS[goal]})


def _heights(report, view, x):
    """The population's curve at `x`."""
    own = getattr(report, view).to_frame().to_numpy().T
    return np.interp(x, *(own[:2] if view in ("cost_curve", "decision_curve") else own[1:]))


def curve_line(title, trials, population=POPULATION // 4):
    """For each goal, the rates of the chosen threshold on new rows and those of the best one; then bands and bins."""
    setting = CURVE_SETTINGS[title]._replace(metrics=" ".join([*BANDS, "aurc", "equal_error_rate"]))
    rng, found = np.random.default_rng(1), defaultdict(list)
    truth = _report(setting, setting.draw(rng, population), clusters=None)
    best, heights = {goal: _point(truth, goal) for goal in GOALS}, {}
    tables = {view: getattr(truth, view).to_frame() for view in ("roc_curve", "risk_curve")}

    def note(name, low, high, true):
        found[name].append([np.mean((low <= true) & (true <= high)), np.mean(high - low)])

    for _ in range(trials):
        report = _report(setting, setting.draw(rng, setting.rows), confidence_level=0.95, n_resamples=400, rng=rng)
        for goal in GOALS:
            point, table = _point(report, goal), tables["risk_curve" if goal == "coverage" else "roc_curve"]
            actual = table.iloc[max(np.count_nonzero(table.threshold >= point.threshold) - 1, 0)]
            for name, own in point.intervals.items():
                if name in table:
                    note((goal, name, "best"), own.low, own.high, getattr(best[goal], name))
                    note((goal, name, "new"), own.low, own.high, actual[name])
        for view in BANDS:
            x, low, high = (own[5:-5] for own in getattr(report, view).band)
            if view not in heights:
                heights[view] = _heights(truth, view, x)
            note(view, low, high, heights[view])
        for name, own in report.intervals.items():
            note(name, own.low, own.high, truth[name])
    shares = {name: 100 * np.mean(own, axis=0)[0] for name, own in found.items()}
    widths = {name: np.median(own, axis=0)[1] for name, own in found.items()}

    def of_goal(goal):
        names = ("risk", "coverage") if goal == "coverage" else ("tpr", "fpr")
        new, of_best = (min(shares[goal, name, kind] for name in names) for kind in ("new", "best"))
        of_threshold, width = shares[goal, "threshold", "best"], widths[goal, names[0], "new"]
        return f"{goal} {new:.0f}/{of_best:.0f}/{of_threshold:.0f} ({width:.2g})"

    others = [f"{name} {shares[name]:.0f} ({widths[name]:.2g})" for name in setting.metrics.split()]
    return f"| {title} | {', '.join(map(of_goal, GOALS))} | {', '.join(others)} |"


def bins_line(title, trials):
    """The scores are calibrated, so a bin's true share of positives is its mean probability."""
    (rows, centre), rng, found = BIN_SETTINGS[title], np.random.default_rng(1), []
    for _ in range(trials):
        p = expit(rng.normal(centre, 1.5, rows))
        options = {"kind": "probabilities", "confidence_level": 0.95, "n_resamples": 400, "rng": rng}
        bins = gl.calibration(rng.random(rows) < p, p, 10, strategy="quantile", **options)
        own = bins.intervals["accuracy"]
        found.append([(own.low <= bins.confidence) & (bins.confidence <= own.high), own.high - own.low])
    covered, widths = np.swapaxes(found, 0, 1)
    return (
        f"| {title} | {100 * covered.mean():.1f} | {100 * covered.mean(axis=0).min():.1f} | {np.median(widths):.2g} |"
    )


BIN_SETTINGS = {"bins, 500 rows": (500, 0), "bins, 1 positive in 1,000 of 20,000 rows": (20_000, -8)}


def _twins(rng, draw=binary, n=500):
    """Two equally good models that share part of their errors."""
    y, shared = draw(rng, n)[:2]
    noise = rng.normal(size=(2, n)) if draw is binary else rng.normal(size=(2, n // 10)).repeat(10, axis=1)
    return y, *(shared + 0.7 * noise)


def _compared(rng, metric, draw=binary, **options):
    y, a, b = _twins(rng, draw)
    return gl.compare(y, {"a": a, "b": b}, metric, kind="logits", n_resamples=300, rng=rng, **options).pairs["a", "b"]


def _three(rng):
    y, shared, _ = binary(rng, 500)
    pairs = gl.compare(y, {i: shared + 0.7 * rng.normal(size=500) for i in range(3)}, "roc_auc").pairs
    return min(pairs.values(), key=lambda result: result.pvalue)


def _folds(rng, splits):
    """The accuracies of two nearest-mean learners, each on one of two equally useful features."""
    y = np.arange(200) % 2
    X, found = rng.normal(size=(200, 2)) + y[:, None], []
    for train in splits:
        low, high = (X[train & (y == c)].mean(axis=0) for c in (0, 1))
        found.append(((abs(X - high) < abs(X - low)) == y[:, None])[~train].mean(axis=0))
    return np.transpose(found)


def _five_by_two(rng, method):
    halves = [rng.permutation(200) < 100 for _ in range(5)]
    return stats.five_by_two(*_folds(rng, [side for half in halves for side in (half, ~half)]).reshape(2, 5, 2), method)


def _ten_folds(rng):
    fold = rng.permutation(200) % 10
    return stats.corrected_t_test(*_folds(rng, [fold != i for i in range(10)]), 0.1)


def _independent_halves(rng, method):
    return stats.five_by_two(*rng.normal(size=(2, 5, 2)), method)


NULLS = {
    "binomial_test, 200 rows": lambda rng: stats.binomial_test(int(rng.binomial(200, 0.1)), 200, 0.1),
    "t_test, 10 values": lambda rng: stats.t_test(rng.binomial(200, 0.1, 10) / 200, 0.1),
    "paired_t_test, 10 independent pairs": lambda rng: stats.paired_t_test(*rng.binomial(200, 0.1, (2, 10)) / 200),
    "corrected_t_test, 10 folds of two learners": _ten_folds,
    "five_by_two, independent differences": lambda rng: _independent_halves(rng, "dietterich"),
    "five_by_two, two learners": lambda rng: _five_by_two(rng, "dietterich"),
    "mcnemar, 500 rows": lambda rng: stats.mcnemar(*_twins(rng), kind="logits"),
    "mcnemar, 50 clusters": lambda rng: stats.mcnemar(
        *_twins(rng, clustered), kind="logits", clusters=np.arange(500) // 10
    ),
    "delong, 500 rows": lambda rng: stats.delong(*_twins(rng)),
    "compare, log loss, 500 rows": lambda rng: _compared(rng, "log_loss"),
    "compare, F1, 50 clusters": lambda rng: _compared(rng, "f1", clustered, clusters=np.arange(500) // 10),
    "compare, any of 3 pairs of AUCs": _three,
    "friedman, 3 methods on 3 data sets": lambda rng: stats.friedman(rng.random((3, 3)), True),
    "friedman, 4 methods on 6": lambda rng: stats.friedman(rng.random((6, 4)), True),
    "friedman, 5 methods on 80": lambda rng: stats.friedman(rng.random((80, 5)), True),
}


def rejection_line(title, trials):
    rng = np.random.default_rng(2)
    return f"| {title} | {100 * np.mean([NULLS[title](rng).significant for _ in range(trials)]):.1f} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--only", default="", metavar="TEXT", help="run the settings whose title has this text")
    arguments = parser.parse_args()
    trials = arguments.trials
    print(f"{trials} trials: the standard error of each figure is {100 * math.sqrt(0.05 * 0.95 / trials):.1f} points")
    tables = {coverage_line: SETTINGS, auc_line: AUC_SETTINGS, curve_line: CURVE_SETTINGS, bins_line: BIN_SETTINGS}
    for line, titles in (tables | {rejection_line: NULLS}).items():
        for title in titles:
            if arguments.only in title:
                print(line(title, trials), flush=True)


if __name__ == "__main__":
    main()
