"""Scores against a reference: the reference values, float64 on random input, and every interface."""

import dask.array as da
import ml_dtypes
import numpy as np
import pandas as pd
import pytest
from scipy import special

import gpuloss as gl

from .support import oracle
from .support.oracle import close, sample

BASE = np.array([[2, 0, -1], [0, 1, 0], [0, 0, 3], [1, 3, 2]], float)
SCORES = np.array([[1, 2, 0], [0, 2, 0], [0, 0, 3], [3, 1, 2]], float)
Y = np.array([0, 1, 2, 2])
TERMS = ["kl", "reverse_kl", "soft_log_loss", "log_loss_change", "agreement", "flips"]


def exact(y, scores, reference, kind="logits", reference_kind="logits"):
    (s, q), (r, p), rows = oracle.columns(scores, kind), oracle.columns(reference, reference_kind), np.arange(len(y))
    top, base_top = oracle.decisions(s, kind), oracle.decisions(r, reference_kind)
    with np.errstate(invalid="ignore"):
        return {
            "kl": special.rel_entr(special.softmax(p, 1), special.softmax(q, 1)).sum(1),
            "reverse_kl": special.rel_entr(special.softmax(q, 1), special.softmax(p, 1)).sum(1),
            "soft_log_loss": -np.where(p > -np.inf, special.softmax(p, 1) * q, 0).sum(1),
            "log_loss_change": p[rows, y] - q[rows, y],
            "agreement": top == base_top,
            "flips": (top == y) != (base_top == y),
        }


def pair(n, k, noise=0.5, seed=0):
    rng = np.random.default_rng(seed)
    y, reference = sample(rng, n, k)
    return y, reference + rng.normal(0, noise, reference.shape).astype(np.float32), reference


def test_the_reference_values(backend):
    expected = {"kl": 0.5183895368, "reverse_kl": 0.5468327060, "kl_p50": 0.4615686910, "kl_max": 1.1504207652}
    expected |= {"agreement": 1 / 2, "flips": 1 / 4, "soft_log_loss": 1.1930355340, "entropy": 0.6742394516}
    expected |= {"log_loss_change": 0.2314649993, "perplexity_ratio": 1.2604452093}
    assert dict(gl.evaluate(Y, SCORES, expected, reference=BASE, kind="logits")) == pytest.approx(expected, abs=1e-9)
    rows = gl.loss(None, SCORES, "kl", "none", reference=BASE, kind="logits")
    assert rows == pytest.approx([0.8111542145, 0.1119831675, 0, 1.1504207652], abs=1e-9)


def test_the_default_report_gains_what_the_input_allows():
    def names(y, **options):
        return list(gl.evaluate(y, SCORES, reference=BASE, **options))

    assert names(Y, kind="logits") == [
        *gl.evaluate(Y, SCORES, kind="logits"),
        "kl",
        "agreement",
        "flips",
        "log_loss_change",
    ]
    assert names(None, kind="logits") == ["kl", "agreement"]
    assert names(Y, kind="decision")[-2:] == ["agreement", "flips"]
    unlabelled = gl.evaluate(None, SCORES, reference=BASE, kind="logits")
    assert "support" not in str(unlabelled) and not unlabelled.to_dict()["per_class"]


@pytest.mark.parametrize(
    ("k", "orders", "dtype"),
    [
        (1, "CC", np.float16),
        (2, "CF", np.float32),
        (5, "CC", np.float32),
        (40, "FC", np.float64),
        (133, "FF", np.float32),
        (133, "FC", np.float16),
        (1000, "CC", ml_dtypes.bfloat16),
    ],
)
def test_against_float64_in_any_layout_and_dtype(backend, k, orders, dtype):
    y, scores, reference = pair(150, k)
    scores, reference = np.array(scores, order=orders[0]), np.array(reference, dtype, order=orders[1])
    weights = np.random.default_rng(1).random(150)
    y[3], weights[3], reference[3] = -100, 0, np.nan
    report = gl.evaluate(y, scores, TERMS, reference=reference, kind="logits", weights=weights, ignore=-100)
    rows = exact(np.delete(y, 3), np.delete(scores, 3, 0), np.delete(reference, 3, 0).astype(float))
    assert dict(report) == pytest.approx(
        {n: np.average(rows[n], weights=np.delete(weights, 3)) for n in TERMS}, abs=5e-7
    )


@pytest.mark.parametrize(("k", "order"), [(1, "C"), (7, "C"), (90, "F"), (5001, "C")])
def test_each_row_is_within_a_millionth_and_equal_rows_give_zero(backend, k, order):
    y, scores, reference = pair(66, k)
    scores[:20], scores[20:30] = reference[:20], reference[20:30] + 1e-6
    if k > 1:
        scores[30:] -= 100  # logits need not share an origin
    scores[50:] *= -10
    scores, reference = np.array(scores, order=order), np.array(reference, order=order)
    found = gl.loss(None, scores, "kl", "none", reference=reference, kind="logits")
    assert (found[:20] == 0).all() and (found >= 0).all()
    assert found == pytest.approx(exact(y, scores, reference)["kl"], abs=1e-6)


@pytest.mark.parametrize(("k", "order"), [(7, "C"), (90, "F"), (5001, "C")])
def test_masked_classes(backend, k, order):
    y, scores, reference = pair(66, k)
    half = k // 2
    scores[:30, :half] = reference[:30, :half] = -np.inf
    reference[30:40, :half] = -np.inf
    scores[40:50, 0], reference[45:50, 0] = -np.inf, -200
    scores[50:60, :half] = reference[50:60, :half] = np.finfo(np.float32).min
    scores[60:, -1], reference[60:, -2] = 12, 11
    found = gl.loss(
        None, np.array(scores, order=order), "kl", "none", reference=np.array(reference, order=order), kind="logits"
    )
    assert np.isposinf(found[40:50]).all()
    assert found == pytest.approx(exact(y, scores, reference)["kl"], abs=1e-6, rel=3e-7)


@pytest.mark.parametrize(("k", "kind"), [(1, "logits"), (6, "logits"), (6, "probabilities"), (200, "logits")])
def test_soft_labels(backend, k, kind):
    rng = np.random.default_rng(2)
    y, scores = sample(rng, 100, k, kind)
    soft = rng.choice([0, 0.3, 1], 100) if k == 1 else 0.7 * np.eye(k)[y] + 0.3 * np.eye(k)[rng.integers(0, k, 100)]
    soft, names = soft.astype(np.float32), ["kl", "soft_log_loss", "agreement"]
    report = gl.evaluate(None, scores, names, reference=soft, reference_kind="probabilities", kind=kind)
    with np.errstate(divide="ignore"):
        rows = exact(y, scores, soft, kind, "probabilities")
    assert dict(report) == pytest.approx({name: rows[name].mean() for name in names}, abs=1e-6)


def test_multilabel_images_and_hard_labels(backend):
    y, scores, reference = (a.reshape(20, 3) for a in pair(60, 1))
    report = gl.evaluate(y, scores, ["kl", "flips"], reference=reference, kind="logits", multilabel=True)
    rows = exact(y.ravel(), scores.ravel(), reference.ravel())
    assert report.per_class["kl"] == close(rows["kl"].reshape(20, 3).mean(0), np.float32)
    assert report["flips"] == close(rows["flips"].mean())
    y, scores, reference = pair(240, 4)
    first, second = (np.moveaxis(a.reshape(3, 8, 10, 4), 3, 1) for a in (scores, reference))
    found = gl.loss(None, first.copy(), "kl", "none", reference=second, kind="logits", class_axis=1)
    assert found.ravel() == pytest.approx(exact(y, scores, reference)["kl"], abs=1e-6)
    hard = gl.evaluate(list("abca"), list("abbb"), ["agreement", "flips"], reference=list("acbc"), kind="labels")
    assert dict(hard) == {"agreement": 0.5, "flips": 0.25}


def test_percentiles_follow_numpy_groups_and_weights():
    y, scores, reference = pair(400, 5)
    kl, by, options = exact(y, scores, reference)["kl"], np.arange(400) % 3, {"reference": reference, "kind": "logits"}
    report = gl.evaluate(y, scores, ["kl_p0", "kl_p99.9", "kl_max"], by, **options)
    assert list(report.values()) == pytest.approx(np.percentile(kl, [0, 99.9, 100]), abs=1e-6)
    assert report.groups[1]["kl_p99.9"] == pytest.approx(np.percentile(kl[by == 1], 99.9), abs=1e-6)
    weighted = gl.evaluate(y, scores, "kl_p50", weights=7.0 * (by > 0), **options)
    assert weighted["kl_p50"] == pytest.approx(np.median(kl[by > 0]), abs=1e-6)
    balanced = gl.evaluate(y, scores, "kl_p50", weights=gl.normalize_weights(y, prior="uniform"), **options)
    assert gl.evaluate(y, scores, "kl_p50", prior="uniform", **options)["kl_p50"] == close(balanced["kl_p50"])


def test_intervals_cover_and_widen_with_dependent_rows():
    names, options = ["kl", "kl_p50", "agreement", "log_loss_change", "perplexity_ratio"], {"kind": "logits"}
    y, scores, reference = pair(200_000, 4)
    truth = gl.evaluate(y, scores, names, reference=reference, **options)
    options |= {"confidence_level": 0.95, "n_resamples": 300, "rng": 0}
    covered = dict.fromkeys(names, 0)
    for rows in np.arange(24_000).reshape(60, 400):
        found = gl.evaluate(y[rows], scores[rows], names, reference=reference[rows], **options).intervals
        covered = {name: covered[name] + (found[name].low <= truth[name] <= found[name].high) for name in names}
    assert min(covered.values()) >= 53
    rows = np.repeat(rows, 9)
    copies = gl.evaluate(None, scores[rows], names[:2], reference=reference[rows], clusters=rows, **options).intervals
    for name in names[:2]:
        assert copies[name].high - copies[name].low == pytest.approx(found[name].high - found[name].low, rel=0.25)


def test_streams_saving_merging_and_dask(backend, tmp_path):
    _, scores, reference = pair(120, 5)
    names = ["kl", "kl_p90", "agreement"]
    whole = gl.evaluate(None, scores, names, reference=reference, kind="logits")
    first, second = (gl.Evaluator(names, kind="logits") for _ in range(2))
    for evaluator, rows in zip((first, first, second), np.arange(120).reshape(3, 40), strict=True):
        evaluator.update(None, scores[rows], reference=reference[rows])
    first.save(tmp_path / "state")
    assert dict(gl.Evaluator.load(tmp_path / "state").merge(second).result()) == close(dict(whole))
    blocks = gl.evaluate(None, scores, names, reference=da.from_array(reference, 50), kind="logits")
    assert dict(blocks) == close(dict(whole))


def test_repeated_batches_read_their_own_reference(backend):
    evaluator, rows = gl.Evaluator("kl", kind="logits"), []
    for seed in range(4):
        y, scores, reference = pair(30, 5, seed=seed)
        evaluator.update(y, scores, reference=reference)
        rows.append(exact(y, scores, reference)["kl"])
        assert gl.loss(y, scores, "kl", reference=reference, kind="logits") == close(rows[-1].mean(), np.float32)
    assert evaluator.result()["kl"] == close(np.mean(rows), np.float32)


def test_named_columns_and_indexes_decide_the_pairing():
    scores, reference = (pd.DataFrame(a, columns=list("abc")) for a in (SCORES, BASE))
    for y in (None, list("abcc")):
        assert gl.loss(y, scores, "kl", reference=reference[list("cab")], kind="logits") == close(
            0.5183895368, np.float32
        )
        with pytest.raises(ValueError, match=r"reference|column"):
            gl.loss(y, scores, "kl", reference=reference.rename(columns={"a": "z"}), kind="logits")
    with pytest.raises(ValueError, match="reference"):
        gl.loss(None, scores, "kl", reference=reference.iloc[::-1], kind="logits")


@pytest.mark.parametrize(
    ("y", "metrics", "options", "message"),
    [
        (Y, None, {"reference": BASE[:, :2]}, r"reference has the shape \(4, 2\)"),
        (
            Y,
            None,
            {"reference": BASE, "reference_kind": "probabilities"},
            'reference has the value 2.*row 0.*reference_kind="logits"',
        ),
        (Y, "kl", {}, "pass reference="),
        (Y, "kl_p50", {}, "pass reference="),
        (Y, "accuracy", {"reference": BASE}, "no metric here reads reference="),
        (Y, None, {"reference_kind": "logits"}, "pass reference= too"),
        (None, "flips", {"reference": BASE}, "flips needs labels"),
        (None, "roc_auc", {}, "roc_auc needs labels"),
        (None, "kl", {"reference": BASE, "prior": "uniform"}, "prior= needs"),
        (None, "kl", {"reference": BASE, "ignore": 0}, "ignore= leaves out"),
    ],
)
def test_bad_arguments(y, metrics, options, message):
    with pytest.raises(ValueError, match=message):
        gl.evaluate(y, SCORES, metrics, kind="logits", **options)


@pytest.mark.parametrize("k", [1, 5, 1000])
def test_a_nan_in_the_reference_is_named(backend, k):
    y, scores, reference = pair(70, k)
    reference.reshape(70, -1)[41, -1] = np.nan
    with pytest.raises(ValueError, match="reference has NaN at row 41"):
        gl.loss(y, scores, "agreement", reference=reference, kind="logits")


def test_a_bad_batch_leaves_an_evaluator_as_it_was():
    evaluator = gl.Evaluator(kind="logits")
    evaluator.update(Y, SCORES, reference=BASE)
    before = dict(evaluator.result())
    for y, reference in ((Y, None), (None, BASE), (Y, BASE * np.nan), (Y, BASE[:3])):
        with pytest.raises(ValueError, match=r"reference|y must"):
            evaluator.update(y, SCORES, reference=reference)
    assert dict(evaluator.result()) == before


def test_log_likelihoods(backend):
    tokens, own = np.array([[50_000, 7, -100], [3, 3, 9]]), np.array([[-1, -2, np.nan], [0, -0.5, -4]])
    report = gl.evaluate(tokens, own, reference=own / 2, kind="log_likelihood", ignore=-100)
    assert list(report.values()) == close([1.5, np.exp(1.5), 0.75, np.exp(0.75)])
    assert gl.evaluate(None, own[1], kind="log_likelihood")["perplexity"] == close(np.exp(1.5))
    table = pd.DataFrame({"token": ["The", "cat", "<pad>"], "logprob": own[0]})
    for words, values in ((table.token, table.logprob), (list(table.token), own[0])):
        assert gl.loss(words, values, "log_loss", kind="log_likelihood", ignore="<pad>") == close(1.5)
    with pytest.raises(ValueError, match=r"positive log-likelihood at row 1.*negate"):
        gl.evaluate(None, -own[1], kind="log_likelihood")
    with pytest.raises(ValueError, match="accuracy needs every class's score"):
        gl.evaluate(tokens, own, "accuracy", kind="log_likelihood")


def test_the_sum_of_a_loss(backend):
    rows = gl.loss(Y, SCORES, "log_loss", "none", kind="logits")
    assert gl.loss(Y, SCORES, "log_loss", "sum", kind="logits", ignore=1) == close(rows[[0, 2, 3]].sum())
    assert gl.loss(Y, SCORES, "crossentropy", "sum", kind="logits", weights=[1, 2, 3, 4]) == close(
        rows @ [1, 2, 3, 4] / 3
    )
    with pytest.raises(ValueError, match="its sum is the mean"):
        gl.loss(Y, SCORES, "log_loss", "sum", kind="logits", prior="uniform")
