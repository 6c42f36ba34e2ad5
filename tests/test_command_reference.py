"""--reference finds its rows by key and its classes by name, and the report is the library's."""

import numpy as np
import pandas as pd
import pytest

import gpuloss as gl
from gpuloss._cli import dataset

from .support.command import run, write
from .support.oracle import sample

RNG = np.random.default_rng(0)
Y, NEW = sample(RNG, 30, 3, dtype=float)
OLD = NEW + RNG.normal(size=NEW.shape)
NAMES = np.array(["cat", "dog", "fox"])
LABELS = pd.DataFrame({"image": [f"{i}.png" for i in range(30)], "label": NAMES[Y]})
SHUFFLED = RNG.permutation(30)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(scores, prefix="p_"):
    return pd.DataFrame(scores, columns=[prefix + name for name in NAMES]).assign(image=LABELS["image"])


def require_right(line, y=Y, reference=OLD, **options):
    found = run(f"evaluate {line} --kind logits --json")["metrics"]
    assert "kl" in found
    expected = gl.evaluate(y, NEW, list(found), reference=reference, kind="logits", **options)
    assert found == pytest.approx(dict(expected))


@pytest.mark.parametrize("joined", [0, 1 << 20], ids=["streamed", "whole"])
@pytest.mark.parametrize("labels", ["own", "separate", "none"])
def test_shards_that_split_and_order_the_rows_in_other_ways(monkeypatch, joined, labels):
    monkeypatch.setattr(dataset, "MOST_JOINED_BYTES", joined)
    new = table(NEW).assign(label=LABELS["label"]) if labels == "own" else table(NEW)
    for i, rows in enumerate(np.array_split(np.arange(30), 3)):
        new.iloc[rows].to_parquet(f"new-{i}.parquet")
    for i, rows in enumerate(np.array_split(SHUFFLED, 4)):
        table(OLD, "logit_").iloc[rows, :: (-1) ** i].to_csv(f"old-{i}.csv", index=False)
    LABELS[::-1].to_csv("labels.csv", index=False)
    line = "'new-*' --labels labels.csv" if labels == "separate" else "'new-*'"
    require_right(f"{line} --reference 'old-*'", None if labels == "none" else Y)
    assert "lacks" in run(f"evaluate {line} --kind logits --reference 'old-[012]*'", code=2)


@pytest.mark.parametrize("joined", [0, 1 << 20], ids=["streamed", "whole"])
def test_arrays_pair_by_position(monkeypatch, joined):
    monkeypatch.setattr(dataset, "MOST_JOINED_BYTES", joined)
    for name, scores, ends in (("new", NEW, [10, 20]), ("old", OLD, [7, 12, 13])):
        for i, part in enumerate(np.split(scores, ends)):
            np.save(f"{name}-{i}.npy", part.T)
    np.save("y.npy", Y)
    require_right("'new-*' y.npy --reference 'old-*' --class-axis 0")
    error = run("evaluate 'new-*' y.npy --reference old-0.npy --class-axis 0 --kind logits", code=2)
    assert "7 rows in the reference" in error


def test_soft_labels_of_another_kind_and_rows_that_lack_them():
    table(NEW).to_csv("new.csv")
    table(np.eye(3, dtype=int)[Y]).iloc[SHUFFLED].to_csv("votes.csv", index=False)
    line = "new.csv --reference votes.csv --reference-kind probabilities"
    require_right(line, None, np.eye(3)[Y], reference_kind="probabilities")
    table(np.where(np.arange(30)[:, None] < 2, np.nan, OLD)).to_csv("old.csv")
    found = run("evaluate new.csv --reference old.csv --kind logits --drop-missing --json")
    assert found["metrics"]["kl"] == pytest.approx(gl.evaluate(None, NEW[2:], reference=OLD[2:], kind="logits")["kl"])


def test_two_models_in_one_file():
    np.savez("t.npz", new=NEW, old=OLD, label=Y)
    assert "--reference-scores" in run("evaluate t.npz --scores new --reference t.npz --kind logits", code=2)
    require_right("t.npz --scores new --reference t.npz --reference-scores old")


def test_what_cannot_be_paired_is_refused():
    def refusal(line):
        return run(f"evaluate {line} --kind logits", code=2)

    np.savez("new.npz", scores=NEW, label=Y), np.savez("old.npz", scores=OLD[SHUFFLED], label=Y[SHUFFLED])
    assert "other labels" in refusal("new.npz --reference old.npz")
    np.save("new.npy", NEW), LABELS.assign(label=Y).to_csv("labels.csv", index=False)
    np.savez("old.npz", scores=OLD[SHUFFLED], image=LABELS["image"].to_numpy(str)[SHUFFLED])
    assert "different orders" in refusal("new.npy labels.csv --reference old.npz")
    table(OLD).iloc[:, ::-1].to_csv("old.csv", index=False)
    assert "pass --classes" in refusal("new.npy --reference old.csv")
    require_right("new.npy --reference old.csv --classes cat,dog,fox", None)
    table(NEW, "").assign(age=1.5).to_csv("new.csv", index=False)
    assert "no labels say which" in refusal("new.csv --reference old.csv")
    require_right("new.csv --reference old.csv --scores cat,dog,fox", None)


def test_without_labels_the_columns_must_say_that_they_match():
    table(NEW).to_csv("new.csv"), table(OLD).iloc[:, ::-1].to_csv("old.csv")
    assert "agreement" in run("evaluate new.csv --reference old.csv --kind logits --html page.html")
    require_right("new.csv --reference old.csv --multilabel", None, multilabel=True)
    assert "--labels" in run("evaluate new.csv --reference old.csv --metrics agreement,accuracy", code=2)
    table(OLD).rename(columns={"p_fox": "p_emu"}).to_csv("old.csv")
    assert "the same classes" in run("evaluate new.csv --reference old.csv", code=2)
    write("p_spam\n0.9\n", "new.csv"), write("p_ham\n0.1\n", "old.csv")
    assert "--reference-scores p_ham" in run("evaluate new.csv --reference old.csv --kind probabilities", code=2)
