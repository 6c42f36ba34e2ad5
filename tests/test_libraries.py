"""Each input library gives the same values, and gets its own arrays back."""

import numpy as np
import pytest

import gpuloss as gl

from .support import oracle
from .support.oracle import close, sample

Y, SCORES = sample(np.random.default_rng(0), 200, 5)
LOG_LOSS = oracle.terms(Y, SCORES, "logits")["log_loss"]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.device)])
def test_pytorch(dtype, device, request):
    torch = pytest.importorskip("torch") if device == "cpu" else request.getfixturevalue("cuda_torch")
    scores = torch.tensor(SCORES, device=device).to(getattr(torch, dtype)).requires_grad_()
    terms = gl.loss(torch.tensor(Y), scores, "log_loss", "none", kind="logits")
    assert terms.device == scores.device
    expected = torch.nn.functional.cross_entropy(scores.detach().cpu().double(), torch.tensor(Y), reduction="none")
    assert terms.cpu().numpy() == close(expected.numpy(), np.float32)
    assert gl.confusion(Y, scores.T, class_axis=0).matrix.device == scores.device
    assert gl.loss(Y, scores, lambda C, S, W, cost: (W * S[C]).sum()) == close(
        1 - gl.loss(Y, scores, lambda C, S, W, cost: W @ (1 - S[C].double()))
    )


@pytest.mark.parametrize("platform", ["cpu", pytest.param("gpu", marks=pytest.mark.device)])
def test_jax(platform, request):
    jax = pytest.importorskip("jax") if platform == "cpu" else request.getfixturevalue("cuda_jax")
    y, scores = jax.device_put((Y, SCORES), jax.devices(platform)[0])
    terms = gl.loss(y, scores, "log_loss", "none", kind="logits")
    assert terms.devices() == scores.devices()
    assert np.asarray(terms) == close(LOG_LOSS, np.float32)
    expected = dict(gl.evaluate(Y, SCORES.astype(oracle.BF16)))
    assert dict(gl.evaluate(y, scores.astype("bfloat16"))) == (expected if platform == "cpu" else close(expected))


@pytest.mark.device
def test_cupy():
    import cupy

    terms = gl.loss(Y.tolist(), cupy.asarray(SCORES), "log_loss", "none", kind="logits")
    assert terms.get() == close(LOG_LOSS, np.float32)
    assert gl.evaluate(cupy.asarray(Y), cupy.asarray(SCORES)).device == "cuda:0"
    assert gl.evaluate(cupy.asarray(Y), cupy.asarray(SCORES), device="cpu").device == "cpu"


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_data_frame_columns_are_matched_by_name(library):
    module = pytest.importorskip(library)
    names = ["e", "a", "d", "b", "c"]
    frame = module.DataFrame(dict(zip(names, SCORES.T, strict=True)))
    report = gl.evaluate(module.Series([names[i] for i in Y]), frame, kind="logits")
    assert report["log_loss"] == close(LOG_LOSS.mean(), np.float32)
    assert list(report.classes) == names


def test_numbered_columns_are_matched_by_name():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(SCORES, columns=list("01234"))[list("31402")]
    assert gl.loss(Y, frame, "log_loss", kind="logits") == close(LOG_LOSS.mean(), np.float32)


def test_missing_pandas_labels_can_be_ignored():
    pandas = pytest.importorskip("pandas")
    for y, classes in [
        (pandas.array([0, None, 2], "Int64"), None),
        (pandas.Categorical(["a", None, "c"]), list("abc")),
    ]:
        assert gl.evaluate(pandas.Series(y), np.eye(3), classes=classes, ignore=np.nan).rows == 2


def test_memory_maps_lists_and_foreign_byte_order(backend, tmp_path):
    np.save(tmp_path / "scores.npy", SCORES)
    for scores in (np.load(tmp_path / "scores.npy", mmap_mode="r"), SCORES.tolist(), SCORES.astype(">f4")):
        assert gl.loss(Y.tolist(), scores, "log_loss", kind="logits") == close(LOG_LOSS.mean(), np.float32)
