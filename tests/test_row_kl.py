"""Each row's KL is within a millionth, wherever its value is seen."""

import ml_dtypes
import numpy as np
import pytest
from scipy import special

import gpuloss as gl

ROWS = 60


def hard_rows(k, seed=0):
    """Logits of the scores and of the reference, with KLs from 0 to thousands."""
    rng = np.random.default_rng(seed)
    reference = rng.normal(size=(ROWS, k)) * rng.uniform(0.2, 8, (ROWS, 1))
    scores = reference + rng.normal(size=(ROWS, k)) * np.geomspace(0.01, 2000, ROWS)[:, None]
    for row in range(0, ROWS, 2):  # equal terms beside a large one all round the same way
        scores[row], reference[row] = rng.normal(size=(2, 1))
        reference[row, k // 2] = np.log(k) + 2 * rng.normal()
        scores[row, k // 2] = reference[row, k // 2] + 0.3 * rng.normal()
    for row in (1, 3, 5):  # the top score rises all along the row
        scores[row], reference[row] = np.linspace(0, row, k), np.linspace(0, 1.2 * row, k)
    scores[7] = reference[7]
    return scores, reference


def exact_kl(scores, reference, kinds=("logits", "logits")):
    with np.errstate(all="ignore"):
        q, p = [
            special.log_softmax(a.astype(float) if kind == "logits" else np.log(a.astype(float)), axis=1)
            for a, kind in zip((scores, reference), kinds, strict=True)
        ]
        return np.where(p == -np.inf, 0, np.where(q == -np.inf, np.inf, np.exp(p) * (p - q))).sum(axis=1)


def by_row(scores, reference, name="kl", **options):
    """As the means of groups of one row."""
    report = gl.evaluate(None, scores, name, by=np.arange(len(scores)), reference=reference, **options)
    return np.array([group[name] for group in report.groups.values()])


@pytest.mark.parametrize(("k", "order"), [(7, "C"), (100, "C"), (301, "C"), (9001, "C"), (9001, "F")])
def test_groups_of_one_row(backend, k, order):
    scores, reference = [np.array(a, np.float32, order=order) for a in hard_rows(k)]
    found = by_row(scores, reference, kind="logits")
    assert found == pytest.approx(exact_kl(scores, reference), abs=1e-6, rel=0)
    assert found[7] == 0 and found.min() == 0 and found.max() > 1000


@pytest.mark.parametrize("kinds", [("probabilities", "probabilities"), ("logits", "probabilities")], ids=str)
def test_probabilities(backend, kinds):
    scores, reference = [
        (a if kind == "logits" else special.softmax(a, axis=1)).astype(np.float32)
        for a, kind in zip(hard_rows(5000), kinds, strict=True)
    ]
    found = by_row(scores, reference, kind=kinds[0], reference_kind=kinds[1])
    assert found == pytest.approx(exact_kl(scores, reference, kinds), abs=1e-6, rel=0)


def test_percentiles_and_the_mean_of_one_row(backend):
    scores, reference = [a.astype(np.float32) for a in hard_rows(20)]
    expected = exact_kl(scores, reference)
    report = gl.evaluate(None, scores, ["kl_p90", "kl_max"], reference=reference, kind="logits")
    assert list(report.values()) == pytest.approx(np.percentile(expected, [90, 100]), abs=1e-6, rel=0)
    last = gl.loss(None, reference[-1:], "reverse_kl", reference=scores[-1:], kind="logits", temperature=0.7)
    assert last == pytest.approx(exact_kl(scores[-1:], reference[-1:].astype(float) / 0.7)[0], abs=1e-6, rel=0)


@pytest.mark.parametrize("dtypes", [(np.float32, np.float32), (ml_dtypes.bfloat16, np.float32), (np.int8, float)])
def test_rows_of_the_two_matrices_need_not_be_aligned_alike(backend, dtypes):
    """As when one model pads its vocabulary."""
    scores, padded = [a.clip(-100, 100).astype(dtype) for a, dtype in zip(hard_rows(134), dtypes, strict=True)]
    scores, reference = scores[:, 1:].copy(), padded[:, 1:]
    assert by_row(scores, reference, kind="logits") == pytest.approx(exact_kl(scores, reference), abs=1e-6, rel=0)


@pytest.mark.parametrize(("k", "order"), [(7, "C"), (130, "F")])
def test_a_row_does_not_depend_on_its_neighbours(use, k, order):
    use("loops")
    scores, reference = [np.array(a, np.float32, order=order) for a in hard_rows(k)]
    alone = by_row(scores[:16], reference[:16], kind="logits")
    scores[0] *= -100
    assert by_row(scores[:16], reference[:16], kind="logits")[1:].tolist() == alone[1:].tolist()


@pytest.mark.parametrize("k", [100, 3000])
@pytest.mark.parametrize("temperature", [None, 0.7])
def test_equal_scores_far_below_the_top_one(backend, rng, k, temperature):
    """Their gaps all round the same way, in the matrix whose masses may stay in float32."""
    scores, reference = np.repeat(rng.normal(size=(2, 400, 1)), k, axis=2).astype(np.float32)
    scores[:, 20] += np.log(k) + 2 * rng.normal(size=400)
    reference[:, 30] += rng.uniform(0, 12, 400)
    expected = exact_kl(scores.astype(float) / (temperature or 1), reference)
    assert by_row(scores, reference, kind="logits", temperature=temperature) == pytest.approx(expected, abs=1e-6, rel=0)


@pytest.mark.parametrize(("k", "order"), [(9, "C"), (150, "C"), (150, "F")])
@pytest.mark.parametrize("divergence", ["kl", "reverse_kl"])
def test_rows_that_go_straight_to_float64_have_their_other_numbers_too(backend, rng, k, order, divergence):
    scores, reference = [np.array(a, order=order) for a in rng.integers(-4, 5, (2, ROWS, k)).astype(np.float32)]
    reference[32:] = scores[32:]
    y, options = rng.integers(k, size=ROWS), {"kind": "logits", "cost": rng.random((k, k))}
    names = ["accuracy", "top3_accuracy", "log_loss", "brier", "entropy", "mincost"]
    report = gl.evaluate(y, scores, [*names, divergence, "agreement"], reference=reference, **options)
    alone = gl.evaluate(y, scores.astype(float), names, **options)
    assert [report[name] for name in names] == pytest.approx(list(alone.values()), rel=1e-6)
    assert report["agreement"] == pytest.approx(np.mean(scores.argmax(axis=1) == reference.argmax(axis=1)))


@pytest.mark.parametrize("k", [3, 200])
@pytest.mark.parametrize("mask", [-1e4, -65504, -1e9, -3e38])
def test_a_tiny_mass_on_a_class_that_the_scores_nearly_mask(backend, rng, k, mask):
    """The product of the two is moderate, but float32 knows such a mass to five or six digits only."""
    reference = np.full((ROWS, k), -200, np.float32)
    reference[:, 0] = rng.random(ROWS)
    reference[:, 1] = reference[:, 0] - np.log(-mask) + np.log(rng.uniform(0.5, 1, ROWS))
    scores = reference.copy()
    scores[:, 1] = mask
    assert by_row(scores, reference, kind="logits") == pytest.approx(exact_kl(scores, reference), abs=1e-6, rel=0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_many_equal_rows_give_exactly_nothing(backend, rng, dtype):
    logits = rng.normal(size=(600, 1000)).astype(dtype)
    report = gl.evaluate(None, logits, ["kl", "reverse_kl"], reference=logits.copy(), kind="logits")
    assert list(report.values()) == [0, 0]


@pytest.mark.parametrize("others", [[], ["kl"]], ids=str)
def test_a_probability_near_the_smallest_float(backend, others):
    scores, reference = np.float32([[[1e-40, 0.5, 0.5]], [[0.5, 0.25, 0.25]]])
    report = gl.evaluate(None, scores, ["soft_log_loss", *others], reference=reference, kind="probabilities")
    assert report["soft_log_loss"] == pytest.approx(-(reference * np.log(scores.astype(float))).sum(), rel=1e-6)


def test_a_class_that_is_masked_with_the_least_float_under_a_temperature(backend):
    logits = np.float32([[1, 0, np.finfo(np.float32).min]])
    expected = -special.softmax([1, 0]) @ special.log_softmax([1 / 0.9, 0])
    found = gl.loss(None, logits, "soft_log_loss", reference=logits, kind="logits", temperature=0.9)
    assert found == pytest.approx(expected)


def test_the_least_probability_under_another_prior(backend):
    p, options = np.float32([[0.6, 0.4, 1e-45]]), {"prior": [0.45, 0.45, 0.1], "score_prior": "uniform"}
    found = gl.loss([0], p, "soft_log_loss", reference=p, kind="probabilities", **options)
    assert found == pytest.approx(-0.6 * np.log(0.6) - 0.4 * np.log(0.4))
