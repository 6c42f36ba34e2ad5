"""Labels and group keys that lie on a device."""

import numpy as np
import pytest

import gpuloss as gl

pytestmark = pytest.mark.device
Y, SCORES = np.array([0, 1, 2, 1]), np.eye(3)[[0, 1, 2, 0]]


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


def test_subnormal_group_keys_stay_distinct(cupy):
    by = np.float32([0, 1e-45, 1e-45, 3e-45])
    groups = gl.evaluate(*map(cupy.asarray, (Y, SCORES)), "accuracy", cupy.asarray(by)).groups
    assert {name: group.rows for name, group in groups.items()} == {0: 1, float(by[1]): 2, float(by[3]): 1}


def test_names_that_are_numbers_are_looked_up_without_a_copy_or_a_wait(cupy, software):
    evaluator = gl.Evaluator("accuracy", classes=[10, 20, 30], groups=[1, 2, 3])
    y, scores, by = map(cupy.asarray, (Y * 10 + 10, SCORES, [1, 1, 2, 2]))
    for _ in range(2):
        evaluator.update(y, scores, by=by)
    by = cupy.asarray([3, 3, 3, 3])
    with software.counting() as counts:
        evaluator.update(y, scores, by=by)
    assert (counts.uploads, counts.waits, counts.pinned_requests) == (0, 0, 0)
    assert {name: group["accuracy"] for name, group in evaluator.result().groups.items()} == {1: 1, 2: 0.5, 3: 0.75}


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2"])
def test_eight_bit_tensors_are_refused_before_any_kernel(cuda_torch, dtype):
    scores = cuda_torch.tensor(SCORES).to(getattr(cuda_torch, dtype)).to("cuda")
    with pytest.raises(ValueError, match="Widen it"):
        gl.evaluate(Y, scores)
