"""The metrics in plain float64 NumPy, sharing no code with the library."""

import ml_dtypes
import numpy as np
from scipy.special import expit, log_softmax, softmax

BF16 = np.dtype(ml_dtypes.bfloat16)


def close(expected, dtype=np.float64):
    """The precision that the library promises for scores of this dtype."""
    import pytest

    tolerance = 1e-12 if np.dtype(dtype) == np.float64 else 1e-6
    return pytest.approx(expected, rel=tolerance, abs=tolerance, nan_ok=True)


def sample(rng, n, k, kind="logits", dtype=np.float32, lift=2.0):
    """Labels, and the scores of a model that is often right. k=1 gives one binary score."""
    y = rng.integers(max(k, 2), size=n)
    if k == 1:
        scores = rng.normal(size=n) + lift * (y - 0.5)
        return y, (expit(scores) if kind == "probabilities" else scores).astype(dtype)
    scores = 2 * rng.normal(size=(n, k))
    scores[np.arange(n), y] += lift * np.log(k) * rng.random(n)
    return y, (softmax(scores, axis=1) if kind == "probabilities" else scores).astype(dtype)


def row_weights(y, k, weights=None, prior=None):
    w = np.ones(len(y)) if weights is None else np.asarray(weights, float)
    if prior is not None:
        support = np.bincount(y, w, k)
        w = w * (np.asarray(prior) / np.where(support > 0, support, 1))[y]
    return w / w.sum()


def columns(scores, kind):
    """Scores as N x K, and their log probabilities."""
    s = np.asarray(scores).astype(np.float64)
    with np.errstate(all="ignore"):
        if s.ndim == 1 and kind == "probabilities":
            return np.stack([1 - s, s], 1), np.stack([np.log1p(-s), np.log(s)], 1)
        if s.ndim == 1:
            return np.stack([-s, s], 1), -np.logaddexp(0, np.stack([s, -s], 1))
        if kind == "probabilities" and s.shape[1] == 2:
            return s, columns(s[:, 1], kind)[1]
        return s, np.log(s) if kind == "probabilities" else log_softmax(s, axis=1)


def decisions(s, kind):
    return (s[:, 1] > 0.5).astype(int) if kind == "probabilities" and s.shape[1] == 2 else s.argmax(1)


def terms(y, scores, kind, cost=None):
    s, logp = columns(scores, kind)
    k = s.shape[1]
    own = np.arange(k) == y[:, None]
    m, p, predicted = s[own], np.exp(logp), decisions(s, kind)
    with np.errstate(all="ignore"):
        found = {
            "binodeviance": np.logaddexp(0, -2 * m),
            "exponential": np.exp(-m),
            "hinge": np.maximum(0, 1 - m),
            "logit": np.logaddexp(0, -m),
            "quadratic": (1 - m) ** 2,
            "edge": m - np.where(own, -np.inf, s).max(1),
            "classiferror": (predicted != y) * 1.0,
            "classifcost": (predicted != y) * 1.0 if cost is None else cost[y, predicted],
        }
    if kind != "decision":
        found["mincost"] = found["classifcost"] if cost is None else cost[y, (p @ cost).argmin(1)]
        found["log_loss"] = -logp[own]
        found["crossentropy"] = -logp[own] / k
        found["brier"] = (p[:, 1] - y) ** 2 if k == 2 else ((p - own) ** 2).sum(1)
    for top in (2, 5):
        if k > top:
            order = np.argsort(-s, axis=1, kind="stable")
            found[f"top{top}_accuracy"] = (order[:, :top] == y[:, None]).any(1) * 1.0
    return found


def metrics(y, scores, kind, weights=None, prior=None, cost=None):
    s, logp = columns(scores, kind)
    k = s.shape[1]
    w = row_weights(y, k, weights, prior)
    with np.errstate(invalid="ignore"):
        found = {name: float(w[w > 0] @ values[w > 0]) for name, values in terms(y, scores, kind, cost).items()}
    predicted = decisions(s, kind)
    right, true, called = np.bincount(y, w * (y == predicted), k), np.bincount(y, w, k), np.bincount(predicted, w, k)
    seen = true + called > 0
    with np.errstate(all="ignore"):
        rates = {
            "precision": right / called,
            "recall": right / true,
            "specificity": 1 - (called - right) / (true.sum() - true),
            "f1": 2 * right / (true + called),
            "f2": 5 * right / (4 * true + called),
            "iou": right / (true + called - right),
        }
        found |= {name: rate[1] if k == 2 else np.nan_to_num(rate[seen]).mean() for name, rate in rates.items()}
        found["accuracy"] = right.sum()
        found["balanced_accuracy"] = rates["recall"][true > 0].mean()
        found["kappa"] = (right.sum() - true @ called) / (1 - true @ called)
        found["mcc"] = (right.sum() - true @ called) / np.sqrt((1 - true @ true) * (1 - called @ called))
    if kind != "decision":
        p = s if kind == "probabilities" else np.exp(logp)
        confidence, hit = (p[:, 1], y) if k == 2 else (p.max(1), predicted == y)
        bins = np.minimum((confidence * 15).astype(int), 14)
        found["ece"] = np.abs(np.bincount(bins, w * (hit - confidence))).sum()
    return found


def areas(positive, score, w):
    """AUC and average precision by a count over all pairs."""
    positive, score, w = positive[w > 0], np.asarray(score)[w > 0], w[w > 0]
    if positive.all() or not positive.any():
        return np.nan, np.nan
    above, tied = score[positive, None] > score, score[positive, None] == score
    wins = w[positive] @ (above + tied / 2) @ (w * ~positive)
    precision = (~above @ (w * positive)) / (~above @ w)
    return wins / w[positive].sum() / w[~positive].sum(), w[positive] @ precision / w[positive].sum()


def one_vs_rest(y, scores, kind, w):
    """(AUC or AP, class)"""
    s, logp = columns(scores, kind)
    return np.array([areas(y == c, (logp if kind == "logits" else s)[:, c], w) for c in range(s.shape[1])]).T
