"""What a ranking call may ask of the device. Waits, launches and modules decide its speed, and can be counted."""

import numpy as np
import pytest

import gpuloss as gl

from .support.oracle import close, sample
from .support.processes import on_device, python

ROWS = 9000


def counted(software, area, y, scores, **options):
    """The counts of a second call on device arrays, whose value is the CPU's."""
    import cupy

    expected = area(y, scores, device="cpu", **options)
    given = {name: cupy.asarray(x) if isinstance(x, np.ndarray) else x for name, x in options.items()}
    y, scores = cupy.asarray(y), cupy.asarray(scores)
    area(y, scores, **given)
    with software.counting() as counts:
        found = area(y, scores, **given)
    assert found == close(expected)
    return counts


def weights_of(dtype):
    return None if dtype is None else np.random.default_rng(1).random(ROWS).astype(dtype)


@pytest.mark.parametrize("weights", [None, "float32", "float64"])
@pytest.mark.parametrize("area", [gl.roc_auc, gl.average_precision])
def test_a_binary_area(software, area, weights):
    counts = counted(software, area, *sample(np.random.default_rng(0), ROWS, 1), weights=weights_of(weights))
    assert counts.waits <= 3
    assert "split" in counts.kernels
    assert counts.launches <= 10


def test_a_few_binary_rows_are_sorted_on_the_host(software):
    counts = counted(software, gl.roc_auc, *sample(np.random.default_rng(0), 500, 1))
    assert counts.waits <= 3
    assert counts.launches == 1


@pytest.mark.parametrize("weights", [None, "float32", "float64"])
@pytest.mark.parametrize("area", [gl.roc_auc, gl.average_precision])
def test_a_one_vs_rest_area(software, area, weights):
    y, scores = sample(np.random.default_rng(0), ROWS, 3)
    counts = counted(software, area, y, scores, kind="logits", weights=weights_of(weights))
    assert counts.waits <= 4
    assert counts.launches <= 30


def test_a_multilabel_area(software):
    y, scores = (array.reshape(-1, 3) for array in sample(np.random.default_rng(0), ROWS, 1))
    counts = counted(software, gl.roc_auc, y, scores, multilabel=True)
    assert counts.waits <= 4
    assert counts.launches <= 30


OF_ALL_AT_ONCE = ["roc_auc", "break_even", "expected_cost", "binned_roc_auc"]


@pytest.mark.parametrize("metric", [*OF_ALL_AT_ONCE, "aurc"])
@pytest.mark.parametrize("k", [1, 3])
def test_more_groups_cost_no_more(software, metric, k):
    def by_group(y, scores, by, **options):
        return gl.evaluate(y, scores, metric, by, kind="logits", **options).groups[1][metric]

    def counts(groups):
        rows = 600 + groups  # so that neither call is taken for a repetition of the other
        return counted(software, by_group, *sample(np.random.default_rng(0), rows, k), by=np.arange(rows) % groups)

    few, many = counts(2), counts(9)
    assert (many.waits, many.launches) == (few.waits, few.launches)
    assert many.launches <= 2 * (30 if metric == "roc_auc" else 60)  # all rows, and then the groups


@pytest.mark.parametrize("metric", OF_ALL_AT_ONCE)
def test_more_classes_cost_no_more(software, metric):
    def macro(y, scores, **options):
        return gl.evaluate(y, scores, metric, kind="logits", **options)[metric]

    few, many = (counted(software, macro, *sample(np.random.default_rng(0), 300, k)) for k in (3, 12))
    assert (many.waits, many.launches) == (few.waits, few.launches)


FIRST_CALL = """
import cupy, numpy as np, gpuloss as gl
from tests.support import software_device
rng = np.random.default_rng(0)
y, scores = cupy.asarray(rng.integers(3, size=300)), cupy.asarray(rng.normal(size=(300, 3)).astype(np.float32))
with software_device.counting() as counts:
    gl.roc_auc(y, scores, kind="logits")
print(counts.modules)
"""


def test_a_first_one_vs_rest_call_compiles_few_modules(software):
    assert 0 < int(python(*on_device(), "-c", FIRST_CALL)) <= 12
