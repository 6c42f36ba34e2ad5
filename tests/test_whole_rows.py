"""Multilabel rows are judged in the one pass if they are few, and else in a second one."""

import numpy as np
import pytest

import gpuloss as gl
from gpuloss._backend import sizes

RNG = np.random.default_rng(0)
Y = RNG.integers(2, size=(90, 5))
SCORES = np.round(RNG.normal(size=Y.shape) + Y - 0.5).astype("f")  # with ties
WEIGHTS, GROUP = RNG.random(90), RNG.integers(3, size=90)


@pytest.mark.parametrize("cells", [100, 1000])
def test_either_way_gives_the_definitions(backend, monkeypatch, cells):
    for device in ("CPU", "CUDA"):
        monkeypatch.setattr(sizes, device, getattr(sizes, device)._replace(whole_row_cells=cells))
    found_in_top = np.take_along_axis(Y, np.argsort(-SCORES, axis=1, kind="stable")[:, :2], 1).sum(axis=1)
    by_row = {
        "subset_accuracy": ((SCORES > 0) == Y).all(axis=1),
        "top2_accuracy": found_in_top > 0,
        "precision_at_2": found_in_top / 2,
    }
    by = {"first": GROUP, "second": GROUP % 2}
    report = gl.evaluate(Y, SCORES, by_row, by, kind="logits", multilabel=True, weights=WEIGHTS)
    for own, rows in ((report, GROUP >= 0), (report.groups["first", 1], GROUP == 1)):
        expected = {name: np.average(values[rows], weights=WEIGHTS[rows]) for name, values in by_row.items()}
        assert dict(own) == pytest.approx(expected)
