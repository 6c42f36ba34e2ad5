"""Streams, waiting, a second card, huge arrays and a full card. These run alike on a real and a software device."""

import threading

import numpy as np
import pytest

import gpuloss as gl

from .support.oracle import BF16, close, sample

pytestmark = pytest.mark.device
Y, SCORES = sample(np.random.default_rng(0), 512, 40)
BUSY_CYCLES = 600_000_000  # about a third of a second


@pytest.fixture
def torch(cuda_torch):
    return cuda_torch


def on_gpu(torch, *arrays):
    return [torch.tensor(a, device="cuda") for a in arrays]


def expected(metrics=None, **options):
    return close(dict(gl.evaluate(Y, SCORES, metrics, kind="logits", device="cpu", **options)), np.float32)


@pytest.mark.parametrize("metrics", [None, ["roc_auc"]])
def test_work_follows_the_scores_on_a_side_stream(torch, metrics):
    y, scores = on_gpu(torch, Y, SCORES)
    for _ in range(3):
        with torch.cuda.stream(torch.cuda.Stream()):
            late = torch.full_like(scores, torch.nan)
            torch.cuda._sleep(BUSY_CYCLES // 10)
            late.copy_(scores)
            assert dict(gl.evaluate(y, late, metrics, kind="logits")) == expected(metrics)


@pytest.mark.parametrize("test", [gl.stats.delong, gl.stats.mcnemar])
def test_paired_tests_on_a_side_stream(torch, test):
    y, a = sample(np.random.default_rng(1), 2_000_000, 1)
    b = a + np.random.default_rng(2).normal(0, 0.01, a.shape).astype(a.dtype)
    with torch.cuda.stream(torch.cuda.Stream()):
        found = test(*on_gpu(torch, y, a, b), kind="logits")
    assert found.statistic == close(test(y, a, b, kind="logits", device="cpu").statistic, np.float32)


@pytest.mark.alone
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"prior": "uniform", "cost": 1 - np.eye(40) + np.arange(40)},
        {"metrics": ["roc_auc", "binned_roc_auc"]},
        {"confidence_level": 0.9},
        {"classes": range(100, 140)},
    ],
    ids=lambda options: ",".join(options),
)
@pytest.mark.parametrize("host_labels", [False, True])
def test_update_never_waits(torch, options, host_labels):
    labels = Y + 100 * ("classes" in options)
    y, scores, by = on_gpu(torch, labels, SCORES, Y % 3)
    for busy in (False, True):  # the first round compiles
        evaluator = gl.Evaluator(kind="logits", groups=3, **options)
        evaluator.update(y[:64], scores[:64], by=by[:64])
        torch.cuda._sleep(BUSY_CYCLES * busy)
        asleep = torch.cuda.current_stream().record_event()
        for rows in (slice(64, 128), slice(128, 192), slice(192, 256), slice(256, 512)):
            evaluator.update(labels[rows] if host_labels else y[rows], scores[rows], by=by[rows])
        assert not (busy and asleep.query())
        found = evaluator.result()
    assert dict(found) == close(dict(gl.evaluate(labels, SCORES, kind="logits", device="cpu", **options)), np.float32)


def test_buffers_may_be_overwritten_and_streams_may_change(torch):
    y, scores = on_gpu(torch, Y, SCORES)
    evaluator, pinned, buffer = (
        gl.Evaluator(kind="logits"),
        torch.empty(64, dtype=int).pin_memory(),
        torch.empty_like(scores[:64]),
    )
    for i in range(0, 512, 64):
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            torch.cuda._sleep(BUSY_CYCLES // 100)
            evaluator.update(
                pinned.copy_(torch.tensor(Y[i : i + 64])) if i < 256 else y[i : i + 64],
                buffer.copy_(scores[i : i + 64]),
            )
            pinned.fill_(-5), buffer.fill_(torch.nan)
        torch.cuda.current_stream().wait_stream(stream)
    assert dict(evaluator.result()) == expected()


def test_a_stream_of_jax_batches_that_are_dropped_at_once(cuda_jax):
    evaluator, card = gl.Evaluator(kind="logits"), cuda_jax.devices("gpu")[0]
    for i in range(0, 512, 32):
        evaluator.update(cuda_jax.device_put(Y[i : i + 32], card), cuda_jax.device_put(SCORES[i : i + 32], card) + 0)
    assert (evaluator.result().device, dict(evaluator.result())) == ("cuda:0", expected())


def test_a_saved_state_moves_between_devices(torch, tmp_path):
    evaluator = gl.Evaluator(["roc_auc", "log_loss"], kind="logits")
    evaluator.update(*on_gpu(torch, Y[:100], SCORES[:100]))
    evaluator.save(tmp_path / "state")
    evaluator = gl.Evaluator.load(tmp_path / "state")
    evaluator.update(Y[100:200], SCORES[100:200])
    assert evaluator.result().device == "cpu"
    evaluator.update(*on_gpu(torch, Y[200:], SCORES[200:]))
    assert (evaluator.result().device, dict(evaluator.result())) == ("cuda:0", expected(["roc_auc", "log_loss"]))


def test_curves_come_back_on_the_device(torch):
    y, scores = sample(np.random.default_rng(0), 50_000, 1)
    curve = gl.roc_curve(*on_gpu(torch, y, scores))
    assert curve.tpr.is_cuda
    assert curve.tpr.tolist() == gl.roc_curve(y, scores, device="cpu").tpr.tolist()


def test_subnormal_bfloat16_weights_keep_their_values():
    import cupy

    y, scores, weights = np.array([0, 1, 0, 1]), np.array([0.1, 0.2, 0.3, 0.4]), np.array([1, 1, 3, 1]) * 2.0**-130
    y, scores, weights = map(cupy.asarray, (y, scores, weights.astype(BF16)))
    assert gl.roc_auc(y, scores, weights=weights) == 5 / 8  # only rows 1 and 2, a pair of weight 3, are out of order
    assert gl.loss(y, scores, lambda C, S, W, cost: W[2], kind="logits", weights=weights) == close(3 / 6)


def test_subnormal_bfloat16_groups_stay_apart():
    import cupy

    keys = np.array([1, 1, 3]) * 2.0**-130
    y, predicted, by = map(cupy.asarray, ([0, 1, 1], [0, 1, 0], keys.astype(BF16)))
    groups = gl.evaluate(y, predicted, "accuracy", kind="labels", by=by).groups
    assert {float(key): report["accuracy"] for key, report in groups.items()} == {keys[0]: 1, keys[2]: 0}


def test_scores_on_a_second_card(torch, second_card):
    y, scores = (torch.tensor(array, device=f"cuda:{second_card}") for array in (Y, SCORES))
    report = gl.evaluate(y, scores, ["f1", "log_loss", "roc_auc"], kind="logits")
    assert (report.device, dict(report)) == (f"cuda:{second_card}", expected(["f1", "log_loss", "roc_auc"]))
    assert gl.loss(y.to("cuda:0"), scores, "log_loss", "none", kind="logits").device == scores.device
    assert torch.cuda.current_device() == 0


def test_calls_from_several_threads(torch):
    given, found = on_gpu(torch, Y, SCORES), []
    workers = [
        threading.Thread(target=lambda: found.extend(dict(gl.evaluate(*given, kind="logits")) for _ in range(20)))
        for _ in range(4)
    ]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, workers))
    assert found == [expected()] * 80


@pytest.mark.nccl
def test_one_nccl_rank(torch, tmp_path):
    torch.distributed.init_process_group(
        "nccl", f"file://{tmp_path}/store", rank=0, world_size=1, device_id=torch.device("cuda:0")
    )
    try:
        evaluator = gl.Evaluator(kind="logits")
        evaluator.update(*on_gpu(torch, Y, SCORES))
        assert dict(gl.distributed.result(evaluator)) == expected()
    finally:
        torch.distributed.destroy_process_group()


@pytest.mark.huge
@pytest.mark.alone
@pytest.mark.parametrize(("shape", "axis"), [((16_400, 131_072), 1), ((131_072, 16_400), 0), ((2**31 + 2**20,), None)])
def test_beyond_two_to_the_31_elements(torch, shape, axis):
    scores = torch.zeros(shape, dtype=torch.bfloat16, device="cuda")
    y = torch.zeros(
        16_400 if axis is not None else shape, dtype=torch.int32 if axis is not None else torch.int8, device="cuda"
    )
    scores.view(-1)[-1], y[-1], y[-2] = 1, 131_071 if axis is not None else 1, 1
    report = gl.evaluate(y, scores, ["classiferror", "roc_auc"], kind="logits", class_axis=axis)
    assert (report.rows, report["classiferror"]) == (len(y), 1 / len(y))
    assert report["roc_auc"] == 0.75 if axis is None else report.per_class["roc_auc"][-1] == 1
    scores.view(-1)[-1] = torch.nan
    with pytest.raises(ValueError, match=f"NaN at row {len(y) - 1}"):
        gl.evaluate(y, scores, "accuracy", kind="logits", class_axis=axis)


@pytest.mark.alone
@pytest.mark.parametrize("cached", [False, True])
def test_a_nearly_full_card(torch, cached):
    import cupy

    y, scores = sample(np.random.default_rng(0), 50_000, 997)
    given, wanted = (
        on_gpu(torch, y, scores),
        close(dict(gl.evaluate(y, scores, kind="logits", device="cpu")), np.float32),
    )
    cupy.get_default_memory_pool().free_all_blocks(), torch.cuda.empty_cache()
    ballast = [
        torch.empty(torch.cuda.mem_get_info()[0] - ((6 if cached else 24) << 20), dtype=torch.uint8, device="cuda")
    ]
    try:
        if cached:  # PyTorch holds the memory without using it
            ballast.clear()
        assert dict(gl.evaluate(*given, kind="logits")) == wanted
        assert dict(gl.evaluate(y, scores, kind="logits", device="cuda")) == wanted
    finally:
        ballast.clear(), torch.cuda.empty_cache()
