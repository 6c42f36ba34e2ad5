"""Seeded comparisons with plain float64, across dtypes, layouts and each kernel's size thresholds."""

import numpy as np
import pytest

import gpuloss as gl
from gpuloss._backend import sizes
from gpuloss._scan import totals

from .support import oracle
from .support.oracle import BF16, close, sample

F16, F32, F64 = map(np.dtype, ("float16", "float32", "float64"))


def agree(y, scores, kind, passed=None, names=None, **options):
    """`passed` is (y, scores, options) in another layout."""
    expected = oracle.metrics(y, scores, kind, **options)
    expected = {name: expected[name] for name in names or expected}
    y, given, more = passed or (y, scores, {})
    report = gl.evaluate(y, given, list(expected), kind=kind, **options | more)
    assert dict(report) == close(expected, scores.dtype)


# Either side of: registers, team sizes, a block for a row, and the loops' two directions.
WIDTHS = [1, 2, 3, 8, 10, 16, 24, 25, 32, 33, 64, 65, 100, 257, 1000, 2051, 8191, 8192, 16_390]


@pytest.mark.parametrize("k", WIDTHS)
@pytest.mark.parametrize("dtype", [F32, BF16], ids=str)
def test_logits_of_every_width(backend, k, dtype):
    agree(*sample(np.random.default_rng(k), 600 if k < 300 else 70, k, dtype=dtype), "logits")


@pytest.mark.parametrize("k", [1, 2, 5, 131])
@pytest.mark.parametrize("dtype", [F16, F64], ids=str)
@pytest.mark.parametrize("kind", ["logits", "probabilities", "decision"])
def test_kinds_under_weights_prior_and_cost(backend, k, dtype, kind):
    rng = np.random.default_rng(k)
    y, scores = sample(rng, 500, k, kind, dtype)
    n_classes = max(k, 2)
    weights = rng.random(500) * (rng.random(500) > 0.1)
    agree(y, scores, kind, weights=weights, prior=rng.random(n_classes), cost=rng.random((n_classes, n_classes)))


@pytest.mark.parametrize("k", [3, 32, 33, 300])
def test_cheapest_class_on_both_sides_of_the_fused_limit(backend, k):
    rng = np.random.default_rng(k)
    agree(*sample(rng, 400, k), "logits", names=["mincost"], cost=rng.random((k, k)))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64", "bool"])
@pytest.mark.parametrize("k", [4, 200])
def test_integer_scores_with_many_ties(backend, dtype, k):
    rng = np.random.default_rng(0)
    agree(rng.integers(k, size=300), rng.integers(4, size=(300, k)).astype(dtype), "logits")


def offset(scores):
    buffer = np.full(scores.size + 1, np.nan, scores.dtype)
    buffer[1:] = scores.ravel()
    return buffer[1:].reshape(scores.shape)


def inside(array, *margins):
    """The same values as a slice of a larger array, poisoned around them."""
    padded = np.pad(array, margins, constant_values=np.nan if array.dtype.kind in "fV" else -7)
    return padded[tuple(slice(low, low + n) for (low, _), n in zip(margins, array.shape, strict=True))]


LAYOUTS = {
    "transposed": lambda y, s: (y, np.ascontiguousarray(s.T), {"class_axis": 0}),
    "unaligned": lambda y, s: (y, offset(s), {}),
    "sliced_columns": lambda y, s: (y, inside(s, (0, 0), (1, 2)), {}),
    "every_other": lambda y, s: (y.repeat(2)[::2], s.repeat(2, 0).repeat(2, 1)[::2, ::2], {}),
    "reversed": lambda y, s: (y[::-1], s[:, ::-1].copy()[::-1, ::-1], {}),
    "shifted_tokens": lambda y, s: (
        inside(y.reshape(6, -1), (0, 0), (1, 0)),
        inside(s.reshape(6, 60, -1), (0, 0), (0, 1), (0, 0)),
        {},
    ),
    "images": lambda y, s: (
        y.reshape(3, 10, 12),
        s.reshape(3, 10, 12, -1).transpose(0, 3, 1, 2).copy(),
        {"class_axis": 1},
    ),
    "cropped_images": lambda y, s: (
        y.reshape(3, 10, 12),
        inside(s.reshape(3, 10, 12, -1).transpose(0, 3, 1, 2).copy(), (0, 0), (0, 0), (1, 1), (2, 1)),
        {"class_axis": 1},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("k", "dtype"), [(2, F32), (6, F32), (67, BF16), (150, F32)], ids=str)
def test_layouts_are_read_in_place(backend, layout, k, dtype):
    y, scores = sample(np.random.default_rng(k), 360, k, dtype=dtype)
    passed = LAYOUTS[layout](y, scores)
    passed[0].flags.writeable = passed[1].flags.writeable = False
    agree(y, scores, "logits", passed)


@pytest.mark.parametrize("layout", ["shifted_tokens", "cropped_images", "reversed"])
def test_terms_come_back_in_the_shape_of_the_labels(backend, layout):
    y, scores = sample(np.random.default_rng(1), 360, 40)
    expected = LAYOUTS[layout](oracle.terms(y, scores, "logits")["log_loss"], scores)[0]
    y, scores, options = LAYOUTS[layout](y, scores)
    assert gl.loss(y, scores, "log_loss", "none", kind="logits", **options) == close(expected, F32)


@pytest.mark.parametrize("name", ["hinge", "log_loss", "brier", "classiferror", "top2_accuracy", "edge"])
@pytest.mark.parametrize("k", [7, 70])
def test_each_metric_alone(backend, name, k):
    agree(*sample(np.random.default_rng(2), 300, k), "logits", names=[name])


@pytest.mark.parametrize("k", [6, 90, 9000])
@pytest.mark.parametrize("order", "CF")
def test_masked_classes_and_huge_logits(backend, k, order):
    rng = np.random.default_rng(3)
    y, scores = sample(rng, 50, k)
    scores += 1e4
    scores[:, : k // 2][rng.random((50, k // 2)) < 0.9] = -np.inf
    scores[:10, : k // 2] = -np.inf
    y = np.where(np.isinf(scores[np.arange(50), y]), k - 1, y)
    agree(y, np.array(scores, order=order), "logits", names=["log_loss", "brier", "accuracy", "top5_accuracy", "edge"])


@pytest.mark.parametrize("k", [6, 90, 9000])
def test_a_masked_true_class_has_infinite_loss_and_ties_by_index(backend, k):
    scores = np.full((k if k < 100 else 8, k), -np.inf, F32)
    scores[:, -1] = 0
    y = np.arange(len(scores))
    agree(y, scores, "logits", names=["log_loss", "top5_accuracy", "brier"])


@pytest.mark.parametrize("k", [4, 90])
def test_signed_zeros_tie_and_subnormals_do_not(backend, k):
    scores = np.full((2, k), -1, F32)
    scores[0, :2] = -0.0, 0.0
    scores[1, :2] = 1e-42, 2e-42
    assert gl.predict(scores).tolist() == [0, 1]


@pytest.mark.parametrize("k", [1, 5, 70])
def test_many_small_pieces_give_the_same(backend, monkeypatch, k):
    monkeypatch.setattr(sizes, "CUDA", sizes.CUDA._replace(piece_rows=150, staged_bytes=3000, temporary_bytes=2000))
    small = dict.fromkeys(("loop_rows", "temporary_rows", "temporary_scores", "product_scores"), 190)
    monkeypatch.setattr(sizes, "CPU", sizes.CPU._replace(**small))
    rng = np.random.default_rng(4)
    y, scores = sample(rng, 400, k)
    agree(y, scores, "logits", weights=rng.random(400), cost=rng.random((max(k, 2),) * 2))


@pytest.mark.device
def test_host_pieces_are_staged(use, monkeypatch):
    use("staged")
    monkeypatch.setattr(sizes, "CUDA", sizes.CUDA._replace(staged_bytes=9000))
    y, scores = sample(np.random.default_rng(5), 360, 67, dtype=BF16)
    agree(y, scores, "logits", LAYOUTS["images"](y, scores))


def test_sparse_pairs_under_a_prior(backend, monkeypatch):
    monkeypatch.setattr(totals, "MOST_PENDING_PAIRS", 10)
    rng = np.random.default_rng(6)
    y, scores = sample(rng, 100, 4100)
    agree(y, scores, "logits", names=["precision", "mcc", "ece"], prior=rng.random(4100), weights=rng.random(100))


def test_large_totals_are_finished_on_the_device(kernels, monkeypatch):
    monkeypatch.setattr(sizes, "CUDA", sizes.CUDA._replace(finished_from=0))
    rng = np.random.default_rng(7)
    agree(*sample(rng, 500, 10), "logits", prior=rng.random(10))


@pytest.mark.parametrize("k", [1, 10, 100])
def test_a_million_skewed_rows(fast, k):
    rng = np.random.default_rng(8)
    y, scores = sample(rng, 2_000_000 // (k + 1), k)
    y[rng.random(len(y)) < 0.8] = 1
    agree(y, scores, "logits")
