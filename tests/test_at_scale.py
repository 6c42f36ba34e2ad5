"""Real processes: Gloo ranks, a Dask cluster, and a memory map larger than the process may hold."""

import json
import os
import pty

import numpy as np
import pytest

import gpuloss as gl

from .support.oracle import close, sample
from .support.processes import on_device, output_of, python, start
from .test_evaluator import assert_same


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.device)])
def test_three_gloo_ranks(tmp_path, device):
    pytest.importorskip("torch")
    program = [*(on_device() if device == "cuda" else []), "-m", "tests.support.ranks"]
    processes = [start(*program, rank, tmp_path / "store", env={"GPULOSS_DEVICE": device}) for rank in range(3)]
    found = [json.loads(output_of(process).splitlines()[-1]) for process in processes]
    assert [own.pop("shard") for own in found] == [[0, 3, 6], [1, 4], [2, 5]]
    assert found[0] == found[1] == found[2]
    first = found[0]
    assert (first["tied"]["metrics"]["roc_auc"], list(first["tied"]["groups"])) == (2 / 3, ["a", "b", "c"])
    assert first["again"] == first["tied"]
    assert "differ in columns" in first["unlike"]
    assert "no rows" in first["empty"]
    assert first["bad_batch"].startswith("rank 2 failed with ValueError: scores has NaN in batch 0, row 0")
    if device == "cuda":
        assert first["flagged"].startswith("rank 1 failed with ValueError: y has an unknown label in batch 0, row 1")


@pytest.fixture(params=["threads", "cluster"])
def dask_array(request):
    array = pytest.importorskip("dask.array")
    if request.param == "threads":
        yield array
        return
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster),
    ):
        yield array


def test_dask_arrays_give_the_one_shot_result(dask_array):
    rng, lazy = np.random.default_rng(0), dask_array.from_array
    y, scores = sample(rng, 1000, 6, dtype=float)
    options = {"metrics": ["f1", "log_loss", "roc_auc", "confusion"], "kind": "logits", "prior": "uniform"}
    weights, by = rng.random(1000), np.arange(1000) // 400
    expected = gl.evaluate(y, scores, by=by, weights=weights, **options)
    assert_same(gl.evaluate(lazy(y, 300), lazy(scores, (50, 4)), by=by, weights=lazy(weights, 77), **options), expected)
    assert_same(gl.evaluate(y, lazy(scores.T, (6, 400)), by=by, weights=weights, class_axis=0, **options), expected)
    assert_same(
        gl.evaluate(lazy(np.sort(y), 100), lazy(y, 100), kind="labels"), gl.evaluate(np.sort(y), y, kind="labels")
    )
    signs = 2 * (y > 2) - 1
    assert gl.loss(lazy(signs, 300), lazy(scores[:, 0], 300), "hinge", kind="decision") == close(
        np.maximum(0, 1 - signs * scores[:, 0]).mean()
    )
    scores[777, 2] = np.nan
    with pytest.raises(ValueError, match="starts at row 700: scores has NaN at row 77"):
        gl.evaluate(y, lazy(scores, (100, 6)))


CAPPED = """
import resource, sys, numpy as np, gpuloss as gl
def status(name):
    return int(next(line for line in open("/proc/self/status") if line.startswith(name)).split()[1]) << 10
gl.evaluate(np.zeros(20_000), np.zeros((20_000, 1000), "f"), kind="logits")
cap = status("VmData") + (100 << 20)
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
rows = cap * 3 // 2 // 4000
scores = np.lib.format.open_memmap(sys.argv[1], "w+", "f", (rows, 1000))
scores[-1, 7] = 1
del scores
before = status("VmRSS")
report = gl.evaluate(np.full(rows, 7), scores := np.load(sys.argv[1], mmap_mode="r"), kind="logits")
print(scores.nbytes > cap, report["accuracy"] * rows, status("VmRSS") - before < 150 << 20)
"""


def test_a_memory_map_larger_than_the_cap_on_private_memory(tmp_path):
    env = {"GPULOSS_DEVICE": "cpu", "GPULOSS_THREADS": "2"}
    larger, right, flat = python("-c", CAPPED, tmp_path / "scores.npy", env=env).split()
    assert (larger, float(right), flat) == ("True", close(1), "True")


def test_progress_shows_on_a_terminal_only():
    pytest.importorskip("tqdm")
    code = (
        "import numpy as np, gpuloss as gl; gl._backend.progress.QUIET_SECONDS = 0; "
        "gl.evaluate(np.zeros(3_000_000), np.zeros(3_000_000), 'accuracy', kind='logits')"
    )
    assert start("-c", code).communicate() == ("", "")
    ours, theirs = pty.openpty()
    pytest.importorskip("termios").tcsetwinsize(theirs, (24, 80))
    python("-c", code, stderr=theirs)
    os.set_blocking(ours, False)
    assert b"/3.00M" in os.read(ours, 4096)
    os.close(ours), os.close(theirs)
