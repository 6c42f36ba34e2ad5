"""Styles, titles and counts in plots."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import gpuloss as gl

Y, P = np.array([0, 1, 0, 1, 1] * 8), np.array([0.1, 0.4, 0.6, 0.8, 0.9] * 8)


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.mark.parametrize("call", [gl.roc_curve, gl.pr_curve, gl.cost_curve, gl.calibration])
def test_a_curve_takes_a_style_and_names_its_class(call, ax):
    found = call(Y, P, kind="probabilities", classes={0: "well", 1: "sick"})
    found.plot(ax, "ours", c="red", ls=":", marker="s", ds="default")
    (line,) = [line for line in ax.lines if "ours" in line.get_label()]
    assert (line.get_color(), line.get_linestyle(), line.get_marker()) == ("red", ":", "s")
    assert ax.get_title() == "Positive class: sick"


def test_curves_of_different_classes_are_named_in_the_legend(ax):
    for positive in (0, 1):
        gl.roc_curve(Y, P, positive=positive).plot(ax)
    assert ax.get_title() == ""
    assert [text.get_text() for text in ax.get_legend().texts] == ["AUC 0.8333 (class 0)", "AUC 0.8333 (class 1)"]


def test_the_callers_title_stays(ax):
    ax.set_title("Figure 2")
    assert gl.roc_curve(Y, P).plot(ax).get_title() == "Figure 2"


@pytest.mark.parametrize(
    ("classes", "weight", "shown"), [(2, 401_234.5, "401,234"), (15, 401_234.5, "401k"), (2, 1.25e-5, "0.0000125")]
)
def test_counts_have_no_exponent(ax, classes, weight, shown):
    y = np.arange(classes)
    gl.confusion(y, y, kind="labels", weights=np.full(classes, weight)).plot(ax, cmap="gray")
    assert {(text.get_text(), text.get_color()) for text in ax.texts} == {(shown, "black")}  # on white cells


def test_a_comparison_draws_each_difference_and_its_interval(ax):
    result = gl.compare(Y, {"right": Y, "constant": 0 * Y}, kind="labels")
    pair = result.pairs["right", "constant"]
    interval, point, _ = result.plot(ax, color="green").lines
    assert [*interval.get_xdata(), *point.get_xdata()] == [pair.low, pair.high, pair.estimate]
    assert point.get_markerfacecolor() == "green"
