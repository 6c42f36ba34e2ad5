"""Options that the command passes on give what the library gives."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpuloss as gl
from gpuloss._cli import dataset

from .support.command import run, write
from .support.oracle import sample

Y, SCORES = sample(np.random.default_rng(0), 40, 3, dtype=float)
FRAME = pd.DataFrame(SCORES).add_prefix("p_").assign(label=Y, site=["n", "s"] * 20, sex=["f"] * 15 + ["m"] * 25)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("t.csv", index=False)


@pytest.fixture(params=[0, 1 << 20], ids=["streamed", "whole"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(dataset, "MOST_JOINED_BYTES", request.param)


def save_shards(frame):
    frame[:17].to_csv("part-1.csv", index=False), frame[17:].to_csv("part-2.csv", index=False)


def test_temperature():
    found = run("evaluate t.csv --kind logits --temperature 2 --json")["metrics"]
    assert found == pytest.approx(dict(gl.evaluate(Y, SCORES / 2, kind="logits")))


@pytest.mark.parametrize("names", ["cat,dog,fox", "2=fox,0=cat,1=dog", "config.json"])
def test_names(names):
    write('{"model_type": "vit", "id2label": {"2": "fox", "0": "cat", "1": "dog"}}', "config.json")
    assert run(f"evaluate t.csv --names {names} --json")["classes"] == ["cat", "dog", "fox"]


def test_log_likelihoods_need_no_labels(either_way):
    save_shards(pd.DataFrame({"logprob": -np.arange(1, 41) / 10, "document": np.arange(40) // 20}))
    found = run("evaluate part-1.csv part-2.csv --kind log_likelihood --by document --json --html page.html")
    assert (found["rows"], found["metrics"]["perplexity"]) == (40, pytest.approx(np.exp(2.05)))
    assert found["groups"]["1"]["metrics"]["log_loss"] == pytest.approx(3.05)
    np.save("tokens.npy", [[-1.5, -2.5, -9.0]]), np.save("y.npy", [[7, 3, -100]])
    assert run("evaluate tokens.npy y.npy --kind log_likelihood --ignore -100 --json")["metrics"]["log_loss"] == 2


def test_pages_with_a_reference_and_of_a_comparison():
    FRAME.assign(p_0=0.5).to_csv("other.csv", index=False)
    run("evaluate t.csv --reference other.csv --kind logits --reference-kind logits --html page.html")
    assert all(word in Path("page.html").read_text() for word in ("agreement", "ROC curve"))
    run("compare t.csv other.csv --kind logits --metric f1 --average-over 1,2 --html page.html")
    assert "ROC curve" in Path("page.html").read_text()


def test_average_over():
    found = run("evaluate t.csv --metrics f1,accuracy --average-over 1,2 --json")["metrics"]
    whole = gl.evaluate(Y, SCORES, ["f1", "accuracy"])
    assert found == pytest.approx({"f1": whole.per_class["f1"][1:].mean(), "accuracy": whole["accuracy"]})


def test_several_groupings(either_way):
    save_shards(FRAME)
    found = run("evaluate 'part-*' --by site,sex --json")
    assert found == run("evaluate 'part-*' --by site --by sex --json")
    assert found["groups"] == {name: run(f"evaluate t.csv --by {name} --json")["groups"] for name in ("site", "sex")}
    FRAME.assign(p_0=0.5).to_csv("other.csv", index=False)
    assert list(run("compare t.csv other.csv --by site --json")["groups"]) == ["n", "s"]
    save_shards(FRAME.assign(sex=["f", "F"] * 20))
    assert "differ only in spelling" in run("evaluate 'part-*' --by site,sex")


def test_costs_from_columns_and_benefits(either_way):
    write("id,score\n3,0.9\n1,0.2\n", "part-1.csv"), write("id,score\n2,0.8\n4,0.1\n", "part-2.csv")
    write("id,label,amount\n1,1,70.5\n2,1,20\n3,0,30\n4,1,5\n", "labels.csv")
    line = "evaluate 'part-*' labels.csv --kind probabilities --metrics classifcost --cost"
    found = run(f"{line} fn=amount,fp=2,tp=-10 --json --html page.html")
    assert found["metrics"]["classifcost"] == (70.5 + 5 + 2 - 10) / 4
    assert "has no 'amuont' for --cost" in run(line, "fn=amuont,fp=2", code=2)


def test_the_risk_and_decision_curves():
    FRAME.assign(label=Y == 0)[["label", "p_0"]].rename(columns={"p_0": "score"}).to_csv("t.csv", index=False)
    line = "evaluate t.csv --kind logits --metrics risk_curve,decision_curve"
    found = run(f"{line} --json --html page.html")
    assert found["risk_curve"]["risk"] == pytest.approx(gl.risk_curve(Y == 0, SCORES[:, 0], kind="logits").risk)
    expected = gl.decision_curve(Y == 0, SCORES[:, 0], kind="logits").net_benefit
    assert found["decision_curve"]["net_benefit"] == pytest.approx(expected)
    assert all(word in run(line) for word in ("coverage", "treat_all"))
    assert "Decision curve" in Path("page.html").read_text()


@pytest.mark.parametrize("key", ["own", "joined", "in the labels", "none"])
def test_the_worst_rows_are_named_as_the_files_name_them(either_way, key):
    scores = np.where(np.arange(40) % 7 == 0, np.nan, np.linspace(-1, 1, 40))
    scores[[8, 30]] = -9, -5
    frame = pd.DataFrame({"filename": [f"<{i}>.png" for i in range(40)], "label": 1, "score": scores})
    columns = {
        "own": list(frame),
        "joined": ["filename", "score"],
        "in the labels": ["score"],
        "none": ["label", "score"],
    }
    save_shards(frame[columns[key]].astype(object).fillna("NA"))
    frame[["filename", "label"]][:: -1 if key == "joined" else 1].to_csv("labels.csv", index=False)
    line = f"evaluate 'part-*' {'' if 'label' in columns[key] else 'labels.csv'} --kind logits --drop-missing"
    expected = ["part-1.csv, row 8", "part-2.csv, row 13"] if key == "none" else ["<8>.png", "<30>.png"]
    assert [row["key"] for row in run(f"{line} --worst 2 --json")["worst"]] == expected
    if key == "own":
        run(f"{line} --html page.html")
        assert "&lt;30&gt;.png" in Path("page.html").read_text()
