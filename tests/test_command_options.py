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
    run("compare t.csv other.csv --kind logits --html page.html")
    assert "ROC curve" in Path("page.html").read_text()
