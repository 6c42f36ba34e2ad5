"""The command's compare gives what the library's does, for several metrics, groupings and a reference."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpuloss as gl

from .support.command import run
from .support.oracle import sample

RNG = np.random.default_rng(0)
Y, BASE = sample(RNG, 60, 3, dtype=float)
MODELS = {"int8": BASE + 0.3 * RNG.normal(size=BASE.shape), "int4": BASE + RNG.normal(size=BASE.shape)}
NAMES = np.array(["cat", "dog", "fox"])
SIDES = {"site": np.array(["north", "south"] * 30), "sex": np.repeat(["f", "m"], 30)}
KEYS = {"image": [f"{i}.png" for i in range(60)]}


def table(scores, **more):
    return pd.DataFrame(scores, columns=[f"p_{name}" for name in NAMES]).assign(**KEYS, **more)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """Each has its rows and its columns in an order of its own."""
    monkeypatch.chdir(tmp_path)
    table(MODELS["int8"]).to_csv("int8.csv", index=False)
    table(MODELS["int4"]).iloc[::-1, ::-1].to_csv("int4.csv", index=False)
    table(BASE).iloc[RNG.permutation(60), [1, 3, 2, 0]].to_csv("base.csv", index=False)
    pd.DataFrame({**KEYS, "label": NAMES[Y], **SIDES}).to_csv("labels.csv", index=False)


def numbers(found):
    (pair,) = found["pairs"]
    return pytest.approx([*found["metrics"].values(), pair["low"], pair["high"], pair["pvalue"]])


def test_several_metrics_and_groupings():
    line = "compare int8.csv int4.csv --labels labels.csv --kind logits --metrics accuracy,log_loss --by site,sex"
    found = run(f"{line} --json")
    expected = gl.compare(Y, MODELS, ["accuracy", "log_loss"], SIDES, kind="logits", rng=0)
    assert list(found) == ["accuracy", "log_loss"]
    for metric, own in expected.items():
        assert numbers(found[metric]) == numbers(own.to_dict()).expected
    north = gl.compare(Y[::2], {name: own[::2] for name, own in MODELS.items()}, "log_loss", kind="logits", rng=0)
    assert numbers(found["log_loss"]["groups"]["site"]["north"]) == numbers(north.to_dict()).expected
    printed = run(f"{line} --html page.html")
    for shown in (printed, Path("page.html").read_text()):
        assert all(part in shown for part in ("accuracy of", "log_loss of", "site: north"))


@pytest.mark.parametrize("labels", ["--labels labels.csv", ""])
def test_a_reference_is_paired_with_every_model(labels):
    line = f"compare int8.csv int4.csv {labels} --kind logits --reference base.csv --metric kl"
    expected = gl.compare(None, MODELS, "kl", reference=BASE, kind="logits", rng=0)
    assert numbers(run(f"{line} --json --html page.html")) == numbers(expected.to_dict()).expected
    assert "int8 is better" in Path("page.html").read_text()


def test_a_reference_of_another_kind_in_the_same_table():
    y, base = Y == 0, BASE[:, 0]
    frame = pd.DataFrame({"label": y.astype(int), "1": base + 0.1, "2": base - 1, "soft": 1 / (1 + np.exp(-base))})
    frame.to_csv("t.csv", index=False)
    line = "compare t.csv --scores 1,2 --kind logits"
    reference = "--reference t.csv --reference-scores soft --reference-kind probabilities"
    expected = gl.compare(y, {"1": base + 0.1, "2": base - 1}, "kl", reference=base, kind="logits", rng=0)
    found = run(f"{line} {reference} --metrics kl --json --html page.html")
    assert numbers(found) == numbers(expected.to_dict()).expected
    assert "need --reference" in run(f"{line} --reference-kind logits", code=2)
    assert run(f"{line} --threshold 1=0.1,2=-1 --json")["pairs"][0]["estimate"] == 0


def test_a_reference_without_a_key_cannot_follow_two_orders():
    table(BASE).drop(columns="image").to_csv("base.csv", index=False)
    line = "compare int8.csv int4.csv --kind logits --reference base.csv --metric kl"
    assert "different values of --reference" in run(line, code=2)
