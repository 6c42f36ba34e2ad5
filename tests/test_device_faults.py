"""Streams, memory, cards and odd tensors: what can go wrong around the kernels."""

import gc
import threading
import weakref

import ml_dtypes
import numpy as np
import pytest

import gpuloss as gl
from gpuloss._backend import sizes

from .support.oracle import close, sample
from .support.processes import on_device, python

Y, SCORES = sample(np.random.default_rng(0), 300, 5)
ACCURACY = (SCORES.argmax(1) == Y).mean()
pytestmark = pytest.mark.device


@pytest.fixture
def cupy():
    import cupy

    return cupy


def written_late(cupy, values):
    """An array that holds zeros until the current stream has caught up."""
    source, array = cupy.asarray(values), cupy.zeros(values.shape, values.dtype)
    cupy.cuda.Device().synchronize()
    array += source
    return array


@pytest.mark.parametrize("name", ["y", "weights", "by", "cost"])
def test_cupy_arrays_beside_pytorch_scores_keep_their_own_order(cuda_torch, cupy, name):
    rng = np.random.default_rng(1)
    given = {"y": Y, "weights": rng.random(300), "by": np.arange(300) % 2, "cost": rng.random((5, 5))}
    expected = gl.evaluate(scores=SCORES, kind="logits", device="cpu", **given).groups[1]
    with cuda_torch.cuda.stream(cuda_torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True):
        scores = cuda_torch.tensor(SCORES, device="cuda")
        found = gl.evaluate(scores=scores, kind="logits", **given | {name: written_late(cupy, given[name])})
    assert dict(found.groups[1]) == close(dict(expected), np.float32)


@pytest.mark.parametrize("owner", ["torch", "cupy"])
def test_labels_of_another_library_may_be_overwritten_after_an_update(cuda_torch, cupy, owner):
    evaluator = gl.Evaluator("accuracy")
    with cuda_torch.cuda.stream(cuda_torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True) as stream:
        for _ in range(3):
            if owner == "torch":
                evaluator.update(y := written_late(cupy, Y), cuda_torch.tensor(SCORES, device="cuda"))
                y.fill(0), stream.synchronize()
            else:
                evaluator.update(y := cuda_torch.tensor(Y, device="cuda"), written_late(cupy, SCORES))
                y.fill_(0), cuda_torch.cuda.current_stream().synchronize()
        assert evaluator.result()["accuracy"] == ACCURACY


def test_a_stream_set_with_use_stays_current(cuda_torch, cupy):
    stream = cupy.cuda.Stream().use()
    try:
        assert gl.evaluate(Y, cuda_torch.tensor(SCORES, device="cuda"))["accuracy"] == ACCURACY
        assert cupy.cuda.get_current_stream().ptr == stream.ptr
    finally:
        cupy.cuda.Stream.null.use()


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_wrapper_tensors_give_their_values_or_name_the_remedy(cuda_torch, tmp_path, device):
    from torch.distributed import _functional_collectives as collectives
    from torch.distributed import tensor as distributed

    scores = cuda_torch.tensor(SCORES, device=device)
    assert gl.evaluate(Y, collectives.AsyncCollectiveTensor(scores))["accuracy"] == ACCURACY
    assert (
        gl.evaluate(collectives.AsyncCollectiveTensor(cuda_torch.tensor(Y, device=device)), scores)["accuracy"]
        == ACCURACY
    )
    with pytest.raises(ValueError, match="no values of its own"):
        gl.evaluate(Y, cuda_torch.empty(300, 5, device="meta"))
    cuda_torch.distributed.init_process_group("gloo", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        mesh = distributed.DeviceMesh("cpu", [0])
        sharded = distributed.DTensor.from_local(cuda_torch.tensor(SCORES), mesh, [distributed.Shard(0)])
        for call in (
            lambda: gl.evaluate(Y, sharded, device=device),
            lambda: gl.roc_auc(sharded, scores, multilabel=True),
        ):
            with pytest.raises(ValueError, match=r"DTensor; pass x.full_tensor\(\)"):
                call()
        assert gl.evaluate(Y, sharded.full_tensor(), device=device)["accuracy"] == ACCURACY
    finally:
        cuda_torch.distributed.destroy_process_group()


@pytest.mark.parametrize("call", ["report", "stream", "binary", "one-vs-rest", "intervals"])
def test_every_allocation_reclaims_what_pytorch_only_caches(software, cuda_torch, cupy, monkeypatch, call):
    y, scores = (cuda_torch.tensor(a, device="cuda") for a in (Y, SCORES))
    monkeypatch.setattr(sizes, "CUDA", sizes.CUDA._replace(cached_bytes=0))

    def streamed():
        evaluator = gl.Evaluator("roc_auc", kind="logits")
        for _ in range(3):
            evaluator.update(y, scores)
        return evaluator.result()["roc_auc"]

    run = {
        "report": lambda: gl.evaluate(y, scores)["f1"],
        "stream": streamed,
        "binary": lambda: gl.roc_auc(y == 1, scores[:, 1]),
        "one-vs-rest": lambda: gl.average_precision(y, scores, kind="logits"),
        "intervals": lambda: (
            gl.evaluate(y, scores, "f1", confidence_level=0.9, n_resamples=9, rng=0).intervals["f1"].low
        ),
    }[call]
    expected = run()
    gc.collect(), gl.evaluate(y, scores), cupy.get_default_memory_pool().free_all_blocks()
    cuda_torch.empty(40 << 20, dtype=cuda_torch.uint8, device="cuda")
    with software.memory_size(software.used_bytes()):
        assert run() == close(expected)


def test_a_card_that_is_truly_full_gets_pieces_that_fit_or_cupys_error(software, cupy):
    y, scores = sample(np.random.default_rng(0), 4000, 200)
    expected = gl.evaluate(y, scores, "accuracy", device="cuda")["accuracy"]
    gc.collect()
    zeros = cupy.broadcast_to(cupy.zeros(1, np.float32), 10**8)
    with software.memory_size(software.used_bytes()), pytest.raises(cupy.cuda.memory.OutOfMemoryError):
        gl.loss(zeros, zeros, "hinge", "none", kind="decision")
    with software.memory_size(software.used_bytes() + (2 << 20)):
        assert gl.evaluate(y, scores, "accuracy", device="cuda")["accuracy"] == expected


def test_memory_goes_back_after_a_call_and_after_its_result_is_dropped(software, cupy, monkeypatch):
    monkeypatch.setattr(sizes, "CUDA", sizes.CUDA._replace(cached_bytes=1 << 20))
    given = list(map(cupy.asarray, sample(np.random.default_rng(0), 300_000, 1)))
    gc.collect(), gl.evaluate(Y, cupy.asarray(SCORES))
    before, pool = software.used_bytes(), cupy.get_default_memory_pool().total_bytes()
    gl.roc_auc(*given)
    assert software.used_bytes() - before <= 1 << 20
    curve = gl.roc_curve(*given)
    assert software.used_bytes() - before > 4 << 20
    del curve
    assert software.used_bytes() - before <= 1 << 20
    assert cupy.get_default_memory_pool().total_bytes() == pool


def test_host_batches_go_round_the_pinned_ring(monkeypatch, use):
    from gpuloss._backend.cuda import Cuda

    monkeypatch.setattr(sizes, "CUDA", sizes.CUDA._replace(pinned_bytes=8192))
    use(Cuda(0))
    evaluator = gl.Evaluator("accuracy")
    for order in "CFCF":
        evaluator.update(Y, buffer := np.array(SCORES, order=order))
        buffer[:] = np.nan
    assert evaluator.result()["accuracy"] == ACCURACY


def test_a_call_on_the_second_card_leaves_the_first_untouched(software, cupy):
    with cupy.cuda.Device(1):
        scores = cupy.asarray(SCORES)
    found = []

    def work():
        for given in ({"scores": scores}, {"scores": SCORES, "device": "cuda:1"}):
            report = gl.evaluate(Y, metrics=["accuracy", "roc_auc"], kind="logits", **given)
            found.append((report["accuracy"], len(report.per_class["roc_auc"]), cupy.cuda.runtime.getDevice()))

    with software.counting() as counts:
        (worker := threading.Thread(target=work)).start()
        worker.join()
    assert (found, counts.cards) == ([(ACCURACY, 5, 0)] * 2, {1})


def test_the_last_jax_batch_is_let_go_by_result(cuda_jax):
    evaluator, scores = gl.Evaluator("accuracy"), cuda_jax.device_put(SCORES, cuda_jax.devices("gpu")[0])
    evaluator.update(Y, scores)
    alive = weakref.ref(scores)
    del scores
    assert (evaluator.result()["accuracy"], gc.collect() >= 0, alive()) == (ACCURACY, True, None)


def test_subnormal_values_stay_apart_in_groups_and_callables(cupy):
    tiny = np.float32([1e-42, 2e-42, 1e-42, 0])
    y, scores = cupy.asarray([1, 1, 0, 1]), cupy.asarray(tiny)
    assert [group.rows for group in gl.evaluate(y, scores, "accuracy", scores, kind="decision").groups.values()] == [
        1,
        2,
        1,
    ]
    for kind in ("decision", "probabilities"):
        found = gl.loss(y, scores, lambda C, S, W, cost: S.get()[:, 1].astype(float).sum(), kind=kind)
        assert found == tiny.astype(float).sum()
    assert gl.loss(y, scores, lambda C, S, W, cost: S.get()[1, 0], kind="decision") == -float(tiny[1])


def test_float8_scores_give_a_value_or_a_clear_error(cuda_torch):
    scores = cuda_torch.tensor(SCORES).to(cuda_torch.float8_e4m3fn)
    for given in (scores.to("cuda"), scores, SCORES.astype(ml_dtypes.float8_e5m2)):
        with pytest.raises(ValueError, match="float8"):
            gl.evaluate(Y, given, device="cuda")


WARNINGS = """
import sys, warnings, numpy as np, gpuloss as gl
from gpuloss._backend import sizes
sizes.CUDA = sizes.Cuda(worth_a_copy=0)
{}
with warnings.catch_warnings(record=True, action="always") as caught:
    print({{gl.evaluate([0], np.eye(1, 3)).device for _ in range(2)}}, len(caught), caught[0].message)
"""


@pytest.mark.parametrize(
    ("options", "setting", "advice"),
    [
        (
            ["--compute-capability", 61],
            "",
            '(sm_61); for sm_50 and later, uninstall CuPy and pip install "cupy-cuda12x',
        ),
        ([], "sys.modules['array_api_compat'] = None", "pip install array-api-compat"),
        ([], "import cupy; cupy.__version__ = '13.6.0'", "CuPy 13.6.0 is older than 14.2"),
    ],
    ids=["old card", "no array-api-compat", "old CuPy"],
)
def test_a_card_that_cannot_be_used_gives_the_cpu_and_one_warning(software, options, setting, advice):
    printed = python(*on_device(*options), "-c", WARNINGS.format(setting), env={"GPULOSS_DEVICE": "auto"})
    assert printed.startswith("{'cpu'} 1 ")
    assert advice in printed
