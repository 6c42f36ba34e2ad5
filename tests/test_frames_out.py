"""Results as flat dicts, pandas frames and notebook tables."""

import pickle
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.naive_bayes import GaussianNB

import gpuloss as gl

RNG = np.random.default_rng(0)
Y = RNG.integers(2, size=120)
P = 1 / (1 + np.exp(1 - 2 * Y + RNG.normal(size=120)))
SITE = RNG.choice(["south", "north"], 120)


@pytest.fixture(scope="module")
def report():
    names = ["recall", "roc_auc", "ece"]
    return gl.evaluate(Y, P, names, SITE, kind="probabilities", confidence_level=0.9, n_resamples=200, rng=0)


def test_flat_keeps_groups_and_intervals(report):
    flat, north = report.flat("val/"), SITE == "north"
    assert flat == report.flat("val")
    assert {type(value) for value in flat.values()} == {float}
    assert len(flat) == 3 * (3 + 3 + 1)  # ece has no interval
    assert flat["val/north/roc_auc"] == pytest.approx(metrics.roc_auc_score(Y[north], P[north]))
    assert flat["val/south/recall/low"] == report.groups["south"].intervals["recall"].low
    each = report.flat(per_class=True)
    assert each["recall/class/0"] == pytest.approx(metrics.recall_score(Y, P > 0.5, pos_label=0))
    assert each["north/recall/class/0/high"] == report.groups["north"].per_class_intervals["recall"].high[0]


def test_flat_loses_no_value_to_a_shared_key():
    with pytest.raises(ValueError, match="two values would have the key '1/accuracy'"):
        gl.evaluate([0, 1], [0, 1], "accuracy", np.array([1, "1"], object), kind="labels").flat()


def test_a_frame_has_the_values_of_flat(report):
    frame, flat = report.to_frame(per_class=True), report.flat(per_class=True)
    assert list(frame) == ["group", "class", "metric", "value", "low", "high", "rows"]
    found = {}
    for group, name, metric, value, low, high, rows in frame.itertuples(index=False):
        key = ("" if pd.isna(group) else f"{group}/") + metric + ("" if pd.isna(name) else f"/class/{name}")
        found |= {key: value} if np.isnan(low) else {key: value, f"{key}/low": low, f"{key}/high": high}
        assert rows == (len(Y) if pd.isna(group) else np.sum(group == SITE))
    assert found == flat
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(report)).to_frame(per_class=True), frame)


def test_a_frame_of_many_groups_makes_no_report_for_them(backend):
    rng = np.random.default_rng(1)
    by, (y, predicted) = rng.integers(500, size=4000) * 3, rng.integers(3, size=(2, 4000))
    found = gl.evaluate(y, predicted, ["accuracy", "f1"], by, kind="labels")
    frame = found.to_frame().dropna(subset="group").pivot(index="group", columns="metric", values="value")
    assert not found._groups.made
    assert frame["accuracy"].to_dict() == pytest.approx(pd.Series(y == predicted).groupby(by).mean().to_dict())


def test_curves_and_confusions_as_frames():
    fpr, tpr, thresholds = metrics.roc_curve(Y, P, drop_intermediate=False)
    expected = pd.DataFrame({"threshold": thresholds, "fpr": fpr, "tpr": tpr})
    pd.testing.assert_frame_equal(gl.roc_curve(Y, P).to_frame(), expected)
    assert gl.pr_curve(Y, P).to_frame().iloc[-1].to_dict() == {"threshold": P.min(), "recall": 1, "precision": Y.mean()}
    assert list(gl.cost_curve(Y, P).to_frame()) == ["probability_cost", "normalized_cost"]
    cells = gl.confusion(["a", "b", "b"], ["a", "a", "b"], kind="labels").to_frame()
    assert cells.to_numpy().tolist() == [["a", "a", 1], ["a", "b", 0], ["b", "a", 1], ["b", "b", 1]]


def test_multilabel_frames_name_the_label():
    arguments = [[1, 0], [1, 0]], [[0.9, 0.8], [0.7, 0.1]]
    options = {"kind": "probabilities", "multilabel": True, "classes": ["x", "y"]}
    cells = gl.confusion(*arguments, **options).to_frame().query("count > 0")
    assert cells.to_numpy().tolist() == [["x", 1, 1, 2], ["y", 0, 0, 1], ["y", 0, 1, 1]]
    bins = gl.calibration(*arguments, bins=2, **options).to_frame().dropna()
    assert bins[["label", "bin", "weight"]].to_numpy().tolist() == [["x", 1, 1], ["y", 0, 0.5], ["y", 1, 0.5]]


def test_comparisons_and_validations_as_frames():
    result = gl.compare(Y, {"real": P, "turned": 1 - P}, kind="probabilities")
    (row,), pair = result.to_frame().itertuples(), result.pairs["real", "turned"]
    assert (row.a, row.b, row.difference, row.low, row.pvalue) == (
        "real",
        "turned",
        pair.estimate,
        pair.low,
        pair.pvalue,
    )
    assert (row.value_b, row.high_b) == (result.values["turned"].estimate, result.values["turned"].high)
    found = gl.validate(GaussianNB(), P[:, None], Y, metrics=["accuracy", "f1"], n_splits=3, rng=0)
    assert found.to_frame().groupby("metric")["value"].mean().to_dict() == pytest.approx(found.mean)
    assert "<table" in found._repr_html_()


def test_printed_groups_keep_their_intervals():
    found = gl.evaluate(Y, P, by=SITE, kind="probabilities", confidence_level=0.9, n_resamples=200)
    for interval in found.groups["north"].intervals.values():
        assert f"{interval.estimate:.4f} [{interval.low:.4f}, {interval.high:.4f}]" in str(found)
    assert max(map(len, str(found).splitlines())) <= 120


def test_notebooks_get_tables_in_which_names_stay_text():
    name = "<b>&\"'"
    classes, y = ["plain", name], np.array(["plain", name])[Y]
    options = {"kind": "probabilities", "classes": classes}
    for result in (
        gl.evaluate(y, P, "f1", y, **options),
        gl.confusion(y, P, **options),
        gl.roc_curve(y, P, **options),
        gl.calibration(y, P, **options),
        gl.compare(y, {name: P, "other": 1 - P}, **options),
        gl.stats.friedman([[1, 2], [1, 2]], False, names=classes),
    ):
        tree = ElementTree.fromstring(result._repr_html_())
        assert {element.tag for element in tree.iter()} <= {"div", "p", "table", "thead", "tbody", "tr", "th", "td"}
        assert tree.find("table/tbody/tr/td") is not None
        assert "<b>&" in "".join(tree.itertext())
