"""The command pairs rows by their key and columns by their name, or refuses."""

import json

import numpy as np
import pandas as pd
import pytest

import gpuloss as gl
from gpuloss._cli import dataset

from .support.command import outcome, run, write
from .support.oracle import close

RNG = np.random.default_rng(0)
Y = np.arange(12) % 2
P = (RNG.random(12) * 0.7 + 0.3 * Y).round(3)
ORDER = RNG.permutation(12)
LOSS = gl.evaluate(Y, P, kind="probabilities")["log_loss"]
KEYS = {
    "file names": {"filename": [f"{i}.png" for i in range(12)]},
    "row numbers": {"id": np.arange(12)},
    "numbers under any name": {"patient": np.arange(12) * 7},
    "numbers beyond 2**53": {"tweet": 2**60 + np.arange(12)},
    "two columns": {"patient": np.arange(12) // 3, "visit": np.arange(12) % 3},
    "two keys and a site": {"id": np.arange(12), "name": list("abcdefghijkl"), "site": ["x", "y", "z"] * 4},
    "times": {"time": np.arange(12) / 4},
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(frame, path):
    if path.endswith(".npz"):
        np.savez(path, **{name: np.array(column.tolist()) for name, column in frame.items()})
    else:
        (frame.to_csv if path.endswith(".csv") else frame.to_parquet)(path, index=False)
    return path


def loss(given):
    return run(f"evaluate {given} --kind probabilities --metrics log_loss --json")["metrics"]["log_loss"]


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize("formats", [("csv", "csv"), ("parquet", "npz"), ("npz", "csv")])
def test_files_join_on_the_key_that_they_share(key, formats):
    scores = save(pd.DataFrame(KEYS[key] | {"p": P}).iloc[ORDER], f"s.{formats[0]}")
    labels = save(pd.DataFrame(KEYS[key] | {"label": Y}).rename(columns=str.upper), f"y.{formats[1]}")
    assert loss(f"{scores} {labels} --scores p" if key == "times" else f"{scores} {labels}") == close(LOSS)


@pytest.mark.parametrize(
    ("scores", "labels", "message"),
    [
        ("a.png b.png c.png", "a.png b.png d.png", "s.csv has file 'c.png', which y.csv lacks"),
        ("a.png b.png", "a.png b.png c.png", "y.csv has file 'c.png', which s.csv lacks"),
        ("a.png b.png a.png", "a.png b.png c.png", "s.csv repeats file 'a.png' at row 2"),
        ("a.png b.png c.png", "a.png b.png a.png", "y.csv repeats file 'a.png' at row 2"),
        ("a.png b.png a.png", "a.png b.png a.png", "repeats file 'a.png' at row 2"),
        ("a.png  c.png", "c.png a.png ", "has no 'file' at row 2"),
        ("01 02 03", "1 2 3", "s.csv has file '01', which y.csv lacks"),
    ],
)
def test_missing_and_repeated_keys_are_refused(scores, labels, message):
    write("file,p\n" + "".join(f"{key},0.5\n" for key in scores.split(" ")), "s.csv")
    write("file,label\n" + "".join(f"{key},1\n" for key in labels.split(" ")), "y.csv")
    assert message in run("evaluate s.csv y.csv --kind probabilities", code=2)


def test_groups_and_weights_follow_their_rows():
    keys = {"id": np.arange(12), "site": np.arange(12) // 6}
    save(pd.DataFrame(keys | {"p": P, "w": np.arange(12)}).iloc[ORDER].drop(columns="site"), "s.csv")
    save(pd.DataFrame(keys | {"label": Y}), "y.csv")
    found = run("evaluate s.csv y.csv --kind probabilities --weights w --by site --json")["groups"]["1"]
    assert found["metrics"] == close(dict(gl.evaluate(Y[6:], P[6:], kind="probabilities", weights=np.arange(6, 12))))


def test_a_shared_column_that_is_no_key_must_agree():
    site = ["x", "y", "z"] * 4
    save(pd.DataFrame({"site": site, "p": P}), "s.csv"), save(pd.DataFrame({"site": site, "label": Y}), "y.csv")
    assert loss("s.csv y.csv") == close(LOSS)
    assert "paired by position" in run("evaluate s.csv y.csv --kind probabilities")
    save(pd.DataFrame({"site": site, "p": P}).iloc[ORDER], "s.csv")
    assert "repeats site" in run("evaluate s.csv y.csv --kind probabilities", code=2)


def test_indexes_that_pandas_saved():
    frame = pd.DataFrame({"p": P, "label": Y}, np.arange(12) * 3 + 5)
    frame[["label"]].to_csv("y.csv"), frame[["p"]].iloc[ORDER].to_parquet("s.parquet")
    assert loss("s.parquet y.csv") == close(LOSS)
    frame[["p"]].reset_index(drop=True).to_csv("s.csv")
    assert loss("s.csv y.csv") == close(LOSS)
    frame.index = pd.RangeIndex(100, 124, 2, name="id")
    frame[["label"]].to_parquet("y.parquet"), frame[["p"]].iloc[ORDER].to_csv("s.csv")
    assert loss("s.csv y.parquet") == close(LOSS)


def test_a_submission_is_scored_against_its_solution():
    save(pd.DataFrame({"Id": np.arange(12), "target": P}).iloc[ORDER], "sub.csv")
    save(pd.DataFrame({"id": np.arange(12), "target": Y, "Usage": "Public"}), "sol.csv")
    for given in ("sub.csv sol.csv", "sub.csv --labels sol.csv"):
        assert loss(f"{given} --label target --scores target") == close(LOSS)
    for given in ("sol.csv", "sol.csv sol.csv", "sol.csv --labels sol.csv", "sub.csv sol.csv sub.csv"):
        run(f"evaluate {given} --label target --scores TARGET --kind labels", code=2)
    save(pd.DataFrame({"id": np.arange(12), "target": P}), "same.csv")
    found = run("compare sub.csv same.csv --labels sol.csv --label target --scores target --metric roc_auc --json")
    assert found["metrics"] == close(dict.fromkeys(["sub", "same"], gl.roc_auc(Y, P)))
    run("compare sub.csv sol.csv --label target --scores target --kind probabilities", code=2)


@pytest.mark.parametrize("joined", [0, 1 << 29])
def test_keys_hold_across_shards(monkeypatch, joined):
    monkeypatch.setattr(dataset, "MOST_JOINED_BYTES", joined)
    frame = pd.DataFrame({"filename": list("abcdefghijkl"), "p": P, "label": Y})
    for i in range(3):
        shard = frame.iloc[ORDER[4 * i : 4 * i + 4]]
        save(shard.drop(columns="label"), f"s{i}.csv"), save(shard, f"own{i}.parquet")
        save(frame[4 * i : 4 * i + 4].drop(columns="p"), f"y{i}.parquet")
    assert [loss("s?.csv y?.parquet"), loss("own?.parquet")] == close([LOSS, LOSS])
    assert "lacks (4 such in all)" in run("evaluate s[01].csv y?.parquet --kind probabilities", code=2)
    save(frame[:1].drop(columns="label"), "s3.csv"), save(frame[:1], "own3.parquet")
    assert "s3.csv repeats filename 'a'" in run("evaluate s?.csv y?.parquet --kind probabilities", code=2)
    assert "own3.parquet repeats an earlier 'filename'" in run("evaluate own?.parquet --kind probabilities", code=2)


def test_compare_joins_its_models():
    other = (1 - P[::-1]).round(3)
    expected = gl.compare(Y, {"a": P, "b": other}, "roc_auc").pairs["a", "b"].pvalue
    frame = pd.DataFrame({"file": list("abcdefghijkl"), "label": Y})
    a, b = frame.assign(p=P, seconds=P * 3), frame.assign(p=other, seconds=other * 3).iloc[ORDER]
    save(a, "a.csv"), save(b, "b.parquet"), save(frame[::-1], "y.csv"), np.save("y.npy", Y)
    for labels in ("", "--labels y.csv"):
        found = run(f"compare a.csv b.parquet {labels} --scores p --metric roc_auc --json")
        assert found["pairs"][0]["pvalue"] == close(expected)
    assert "different orders" in run("compare a.csv b.parquet --labels y.npy --scores p --metric roc_auc", code=2)
    save(b[1:], "b.parquet")
    assert "which b.parquet lacks" in run("compare a.csv b.parquet --scores p --metric roc_auc", code=2)


def test_compare_matches_each_models_classes_by_name():
    labels = np.array(["ham", "spam"])[Y]
    save(pd.DataFrame({"label": labels, "p_spam": P, "p_ham": 1 - P}), "two.csv")
    save(pd.DataFrame({"label": labels, "p_spam": P}), "one.csv")
    save(pd.DataFrame({"label": labels, "score": P}), "unnamed.csv")
    np.savez("arrays.npz", label=labels, scores=np.c_[1 - P, P], classes=["ham", "spam"])
    found = run("compare two.csv one.csv arrays.npz --kind probabilities --metric log_loss --json")
    assert found["metrics"] == close(dict.fromkeys(["two", "one", "arrays"], LOSS))
    assert "--classes NEGATIVE,POSITIVE" in run("compare two.csv unnamed.csv --kind probabilities", code=2)
    assert "Pass --classes" in run("compare two.csv arrays.npz --kind probabilities --prior 1,9", code=2)
    assert "--positive" in run("compare two.csv arrays.npz --kind probabilities --metric f1", code=2)


def test_multilabel_columns_go_by_name():
    write("image,a,b,c\nx,1,0,0\ny,0,1,1\n", "y.csv")
    write("p_c,p_b,image,p_a\n0.9,0.8,y,0.1\n0.2,0.7,x,0.9\n")
    np.savez("s.npz", image=["y", "x"], scores=[[0.9, 0.8, 0.1], [0.2, 0.7, 0.9]], classes=["c", "b", "a"])
    for given in ("t.csv y.csv", "t.csv y.csv --classes b,a,c", "s.npz y.csv"):
        found = run(f"evaluate {given} --multilabel --kind probabilities --json")
        assert dict(zip(found["classes"], found["per_class"]["precision"], strict=True)) == {"a": 1, "b": 0.5, "c": 1}


@pytest.mark.parametrize("seed", range(40))
def test_shuffling_gives_the_same_value_or_an_error(seed):
    rng = np.random.default_rng(seed)
    k, multilabel = int(rng.integers(2, 5)), seed % 4 == 0
    names = rng.permutation([["cat", "dog", "fox", "owl"], [0, 1, 2, 3], [1, 2, 10, 20]][seed % 3][:k]).tolist()
    p = rng.dirichlet(np.ones(k), 12)
    y = rng.integers(2, size=(12, k)) if multilabel else rng.permutation(12) % k
    key = KEYS[rng.choice(list(KEYS)[:-1])]
    pattern = rng.choice(["{}", "p_{}", "{} score"])
    scores = pd.DataFrame(key | {pattern.format(name): p[:, i] for i, name in enumerate(names)})
    truth = {str(name): y[:, i] for i, name in enumerate(names)} if multilabel else {"label": np.array(names)[y]}
    labels = pd.DataFrame(key | truth).rename(columns={name: name.title() for name in key})
    paths = []
    for stem, frame in (("s", scores), ("y", labels)):
        shuffled = frame.iloc[rng.permutation(12), rng.permutation(frame.shape[1])]
        paths.append(save(shuffled, f"{stem}.{rng.choice(['csv', 'parquet'])}"))
    is_damaged = seed % 10 == 9
    if is_damaged:
        save(scores.iloc[[0, *range(11)]], paths[0])

    options = "--multilabel" if multilabel else ""
    status, out, err = outcome(f"evaluate {paths[0]} {paths[1]} --kind probabilities --json {options}")
    assert status == (2 if is_damaged else 0), err
    if not is_damaged:
        positive = names.index(1) if set(names) == {0, 1} and not multilabel else None
        expected = gl.evaluate(y, p, kind="probabilities", multilabel=multilabel, positive=positive)
        found = json.loads(out, object_hook=lambda own: {a: np.nan if b is None else b for a, b in own.items()})
        assert found["metrics"] == close({name: expected[name] for name in found["metrics"]})
        assert {"accuracy", "log_loss"} <= set(found["metrics"])
