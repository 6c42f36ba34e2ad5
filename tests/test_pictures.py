"""Plots, and the HTML report in a real browser."""

import base64
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure

import gpuloss as gl

from .support.browser import probed
from .support.oracle import sample

HOSTILE = ["<script>document.title='run'</script>", r"$\frac{$ & <img src=x onerror=alert(1)>", "\u6771\u4eac\x1b"]


@pytest.fixture
def ax():
    return Figure().subplots()


def test_a_long_curve_is_thinned_without_losing_its_shape(ax):
    curve = gl.roc_curve(*sample(np.random.default_rng(0), 200_000, 1))
    x, y = curve.plot(ax).lines[-1].get_data()
    assert len(x) <= 8000
    assert np.trapezoid(y, x) == pytest.approx(curve.auc, abs=1e-4)


def test_the_cost_curve_can_show_each_roc_points_line(ax):
    (lines, _) = gl.cost_curve([0, 1, 0, 1], [1, 2, 3, 4]).plot(ax, lines=True).collections
    assert [segment[:, 1].tolist() for segment in lines.get_segments()] == [
        [0, 1],
        [0, 0.5],
        [0.5, 0.5],
        [0.5, 0],
        [1, 0],
    ]


def test_a_thousand_classes_keep_their_worst_confusion_visible(ax):
    y = np.arange(5000) % 1000
    gl.confusion(y, np.where(y == 17, 640, y), kind="labels").plot(ax)
    assert ax.images[0].get_array()[17 // 5, 640 // 5] == 1
    assert "1. 17 as 640: 100.0%" in [text.get_text() for text in ax.texts]


def test_overlapping_groups_are_drawn_on_separate_levels(ax):
    result = gl.stats.friedman([[1, 2, 3]] * 6, False, names="ABC")
    bars = [line for line in result.plot(ax, "critical_difference").lines if line.get_gid() == "group"]
    assert [np.round(bar.get_xdata()).tolist() for bar in bars] == [[1, 2], [2, 3]]
    assert bars[0].get_ydata()[0] != bars[1].get_ydata()[0]
    spans = result.plot(Figure().subplots()).collections[0].get_segments()
    assert np.ptp(spans[0][:, 0]) == pytest.approx(result.critical_difference)


def test_undefined_and_multilabel_results_still_draw():
    views = ["f1", "confusion", "calibration", "roc_curve", "pr_curve", "cost_curve"]
    for report in (
        gl.evaluate([1, 1], [0, 1], views, kind="logits"),
        gl.evaluate(np.eye(2), np.eye(2), views, kind="logits", multilabel=True, positive=0),
    ):
        assert report.to_html().count("<img") == 5


@pytest.fixture
def page(tmp_path):
    y, scores = sample(np.random.default_rng(0), 90, 3)
    names, views = np.array(HOSTILE), ["accuracy", "f1", "confusion", "calibration", "roc_curve"]
    report = gl.evaluate(
        names[y],
        scores,
        views,
        names[y[::-1]],
        kind="logits",
        classes=HOSTILE,
        positive=HOSTILE[0],
        confidence_level=0.95,
    )
    report.to_html(tmp_path / "report.html", title=HOSTILE[0])
    return tmp_path / "report.html"


def test_names_stay_text_in_pictures(page):
    confusion = ElementTree.fromstring(base64.b64decode(re.search(r"base64,([^\"]+)", page.read_text())[1]))
    texts = [element.text for element in confusion.iter() if element.tag.endswith("}text")]
    assert {"<script>document....", r"$\frac{$ & <img s...", "\u6771\u4eac" + r"\x1b"} <= set(texts)


def test_the_report_in_a_browser(page, tmp_path):
    probe = """<iframe src="report.html" onload="const d = this.contentDocument;
        document.body.textContent = JSON.stringify(
        [d.scripts.length, [...d.images].map(i => i.naturalWidth > 0), d.title.length,
         d.querySelectorAll('tbody tr').length,
         this.contentWindow.performance.getEntriesByType('resource').length])"></iframe>"""
    assert f"[0,[true,true,true],{len(HOSTILE[0])},8,0]" in probed(tmp_path, probe)
