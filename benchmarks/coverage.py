"""``python -m benchmarks.coverage``: how often intervals cover the truth, and tests reject a true null."""

import argparse
import math
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from scipy.special import ndtri

import gpuloss as gl
from gpuloss import stats

POPULATION = 4_000_000


def binary(rng, n, share=0.3, gap=1.5):
    y = (rng.random(n) < share).astype(int)
    return y, rng.normal(size=n) + gap * (y - 0.5)


def multiclass(rng, n):
    y = rng.choice(6, n, p=[0.3, 0.25, 0.15, 0.1, 0.1, 0.1])
    return y, rng.normal(size=(n, 6)) + 2 * np.eye(6)[y]


def clustered(rng, n):
    """Ten rows for each patient, who has a label and an offset."""
    y, scores = binary(rng, n // 10)
    return y.repeat(10), 0.8 * scores.repeat(10) + 0.6 * rng.normal(size=n)


def nearly_perfect(rng, n):
    return np.ones(n, int), np.where(rng.random(n) < 0.999, 1.0, -1.0)


def few_positives(rng, n):
    y = (np.arange(n) % 20 == 0).astype(int)
    return y, rng.normal(size=n) + y * math.sqrt(2) * ndtri(0.99)


SETTINGS = {  # the rows, and further arguments given the rows and a generator
    "binary, 1,000 rows": (binary, 1000, lambda n, rng: {}),
    "6 classes, 3,000 rows": (multiclass, 3000, lambda n, rng: {}),
    "binary, weights and a prior": (binary, 1000, lambda n, rng: {"weights": rng.random(n), "prior": "uniform"}),
    "binary, 200 clusters of 10": (clustered, 2000, lambda n, rng: {"clusters": np.arange(n) // 10}),
    "accuracy 0.999, 1,000 rows": (nearly_perfect, 1000, lambda n, rng: {"metrics": "accuracy"}),
    "AUC 0.99, 50 positives": (few_positives, 1000, lambda n, rng: {"metrics": "roc_auc"}),
}


def coverage(title, trials):
    (draw, n, more), rng, hits = SETTINGS[title], np.random.default_rng(1), defaultdict(list)
    truth = gl.evaluate(*draw(rng, POPULATION), kind="logits", **more(POPULATION, rng) | {"clusters": None})
    for _ in range(trials):
        report = gl.evaluate(*draw(rng, n), kind="logits", confidence_level=0.95, rng=rng, **more(n, rng))
        for name, found in report.intervals.items():
            hits[name].append(found.low <= truth[name] <= found.high)
        for name, found in report.per_class_intervals.items() if len(report) > 1 else ():
            hits["per-class values"].append(
                np.mean((found.low <= truth.per_class[name]) & (truth.per_class[name] <= found.high))
            )
    return f"| {title} | " + ", ".join(f"{name} {100 * np.mean(own):.1f}" for name, own in hits.items()) + " |"


def _twins(rng, draw=binary, n=500):
    """Two equally good models that share part of their errors."""
    y, shared = draw(rng, n)
    noise = rng.normal(size=(2, n)) if draw is binary else rng.normal(size=(2, n // 10)).repeat(10, axis=1)
    return y, *(shared + 0.7 * noise)


def _compared(rng, metric, draw=binary, **options):
    y, a, b = _twins(rng, draw)
    return gl.compare(y, {"a": a, "b": b}, metric, kind="logits", n_resamples=300, rng=rng, **options).pairs["a", "b"]


def _three(rng):
    y, shared = binary(rng, 500)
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


def rejections(title, trials):
    rng = np.random.default_rng(2)
    return f"| {title} | {100 * np.mean([NULLS[title](rng).significant for _ in range(trials)]):.1f} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    trials = parser.parse_args().trials
    print(f"{trials} trials: the standard error of each figure is {100 * math.sqrt(0.05 * 0.95 / trials):.1f} points")
    with ProcessPoolExecutor() as pool:
        for job, titles in ((coverage, SETTINGS), (rejections, NULLS)):
            for line in pool.map(job, titles, [trials] * len(titles)):
                print(line, flush=True)


if __name__ == "__main__":
    main()
