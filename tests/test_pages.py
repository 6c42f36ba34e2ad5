"""What the HTML pages hold, and that it fits the window."""

import base64
import html
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import recall_score

import gpuloss as gl
from gpuloss._cli.main import main

from .support.browser import probed

RNG = np.random.default_rng(0)
Y = RNG.integers(2, size=200)
P = 1 / (1 + np.exp(1 - 2 * Y + RNG.normal(size=200)))


def words(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page.split("<body>")[1])).split())


@pytest.mark.parametrize("positive", [0, 1])
def test_a_binary_page_has_specificity_and_its_settings(positive):
    options = {"kind": "probabilities", "positive": positive, "confidence_level": 0.9, "ignore": -1, "bins": 7}
    shown = words(gl.evaluate(Y, P, ["recall", "ece"], **options).to_html())
    asked = gl.evaluate(Y, P, "specificity", **options).intervals["specificity"]
    assert (
        f"specificity {recall_score(Y, P > 0.5, pos_label=1 - positive):.4f} {asked.low:.4f} to {asked.high:.4f}"
        in shown
    )
    assert "read as probabilities; unweighted rows; empirical prior; ignored labels [-1]; 7 calibration bins" in shown


def test_the_comparison_page_overlays_the_models(tmp_path):
    pd.DataFrame({"label": Y, "ours": P, "theirs": P[::-1]}).to_csv(tmp_path / "t.csv", index=False)
    flags = ["--scores", "ours,theirs", "--kind", "probabilities", "--html", str(tmp_path / "c.html")]
    assert main(["compare", str(tmp_path / "t.csv"), *flags]) == 0
    page = (tmp_path / "c.html").read_text()
    assert "200 rows, 2 models; 95% intervals positive class 1" in words(page)
    differences, roc, *_ = (base64.b64decode(found).decode() for found in re.findall(r'base64,([^"]+)', page))
    assert "ours - theirs" in differences
    assert f"ours: AUC {gl.roc_auc(Y, P):.4f}" in roc
    assert f"theirs: AUC {gl.roc_auc(Y, P[::-1]):.4f}" in roc


def test_no_column_lies_outside_the_window(tmp_path):
    by = np.array(["north", "W" * 80])[np.arange(200) % 2]
    report = gl.evaluate(Y, P, by=by, kind="probabilities", confidence_level=0.9, n_resamples=200)
    report.to_html(tmp_path / "report.html")
    probe = """<iframe src="report.html" onload="const clipped = [];
        for (let width = 320; width < 1400; width += 8) {
          this.width = width; this.offsetWidth;
          const root = this.contentDocument.documentElement;
          if (root.scrollWidth > root.clientWidth) clipped.push(width);
        }
        document.body.textContent = 'clipped ' + JSON.stringify(clipped)"></iframe>"""
    assert "<body>clipped []</body>" in probed(tmp_path, probe)


def test_groupings_and_the_worst_rows_are_shown_everywhere():
    y = pd.Series([1, 0, 1, 0], index=["ann", "<bob>", "cy", "di"])
    risk = pd.Categorical(["high", "low", "low", "high"], ["low", "high"], ordered=True)
    by = {"risk": risk, "sex": ["f", "m", "m", "f"]}
    report = gl.evaluate(y, [0.9, 0.2, 0.6, 0.75], "accuracy", by, kind="probabilities", worst=1, names=["no", "yes"])
    for shown in (" ".join(str(report).split()), words(report.to_html()), words("<body>" + report._repr_html_())):
        assert "risk rows accuracy" in shown
        assert re.search(r"low 2 1.0000 .*high 2 0.5000 .*sex rows .* f 2 0.5000", shown)
        assert "key row label prediction log_loss di 3 no yes 1.3863" in shown
    flat = report.flat()
    assert (flat["risk/high/accuracy"], flat["worst/1/row"]) == (0.5, 3)
    assert flat["worst/1/log_loss"] == pytest.approx(np.log(4))
    frame = report.to_frame().dropna()[["by", "group", "value"]]
    assert frame.to_numpy().tolist() == [["risk", "low", 1], ["risk", "high", 0.5], ["sex", "f", 0.5], ["sex", "m", 1]]
    plain = report.to_dict()
    assert (plain["groups"]["sex"]["m"]["rows"], plain["worst"][0]["key"]) == (2, "di")
    assert pd.DataFrame(report.worst)["key"].tolist() == ["di"]
