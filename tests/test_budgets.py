"""What decides a GPU's speed and can be counted: launches, waits and allocations, after the first call."""

import numpy as np
import pytest

import gpuloss as gl

from .support.oracle import close, sample

Y, SCORES = sample(np.random.default_rng(0), 256, 100)


@pytest.fixture(params=["cupy", "torch"])
def to_device(request, software):
    if request.param == "torch":
        torch = request.getfixturevalue("cuda_torch")
        return lambda array: torch.tensor(array, device="cuda")
    import cupy

    return cupy.asarray


@pytest.mark.parametrize("k", [1, 10, 100])
def test_an_update_is_one_launch_with_no_wait_and_no_allocation(software, to_device, k):
    y, scores = sample(np.random.default_rng(0), 256, k)
    batches, evaluator = (
        [(to_device(y[:n]), to_device(scores[:n])) for n in (256, 256, 256, 99)],
        gl.Evaluator(kind="logits"),
    )
    evaluator.update(*batches[0])
    for batch in batches[1:]:
        with software.counting() as counts:
            evaluator.update(*batch)
        assert (counts.launches, counts.waits, counts.allocations, counts.uploads, counts.frees) == (1, 0, 0, 0, 0)


@pytest.mark.parametrize("options", [{}, {"prior": "uniform"}, {"ignore": -100}, {"cost": 1 - np.eye(100)}], ids=list)
def test_a_default_report_waits_once(software, to_device, options):
    given = to_device(Y), to_device(SCORES)
    gl.evaluate(*given, kind="logits", **options)
    with software.counting() as counts:
        report = gl.evaluate(*given, kind="logits", **options)
    assert (counts.waits, counts.device_mallocs, counts.frees, counts.modules) == (1, 0, 0, 0)
    assert counts.launches <= 3
    assert dict(report) == close(dict(gl.evaluate(Y, SCORES, kind="logits", device="cpu", **options)), np.float32)


@pytest.mark.parametrize("case", ["host labels", "text labels", "classes", "host batch", "host groups"])
def test_host_arrays_and_names_need_no_new_memory_tables_or_wait(software, to_device, case):
    names = {"text labels": [f"class {i}" for i in range(100)], "classes": range(100, 200)}.get(case)
    labels = Y if names is None else np.array(names)[Y]
    y, scores = (
        to_device(labels) if case in ("classes", "host groups") else labels,
        SCORES if case == "host batch" else to_device(SCORES),
    )
    by = np.array(["north", "south"])[Y % 2] if case == "host groups" else None
    evaluator = gl.Evaluator(kind="logits", classes=names, device="cuda")
    for _ in range(2):
        evaluator.update(y, scores, by=by)
    with software.counting() as counts:
        for _ in range(20):
            evaluator.update(y, scores, by=by)
    assert (counts.waits, counts.device_mallocs, counts.pinned_mallocs, counts.pinned_requests) == (0, 0, 0, 0)
    assert counts.uploads == 20 * {"classes": 0, "host batch": 2, "host groups": 2}.get(case, 1)
    assert dict(evaluator.result()) == close(dict(gl.evaluate(Y, SCORES, kind="logits", device="cpu")), np.float32)
