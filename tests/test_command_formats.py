"""Each format gives the report that the same table gives in CSV, also where scores are missing."""

import json
import pickle
import shlex
import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat

import gpuloss as gl
from gpuloss._cli import dataset

from .support.command import run, write
from .support.oracle import sample

Y, SCORES = sample(np.random.default_rng(0), 40, 3, dtype=float)
SCORES = SCORES.round(6)
NAMES = np.array(["cat", "dog", "red fox"])
FRAME = pd.DataFrame(SCORES, columns=NAMES).assign(label=NAMES[Y], site=np.arange(40) % 2 + 1, id=np.arange(40) * 7)
OPTIONS = "--kind logits --by site --json"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_json_lines(frame, name):
    frame.to_json(name, orient="records", lines=True)


def save_lists(frame, name):
    lists = [None if np.isnan(row).all() else row.tolist() for row in frame[NAMES].to_numpy()]
    frame = frame.drop(columns=NAMES).assign(logits=lists)
    frame.to_parquet(name) if name.endswith(".parquet") else save_json_lines(frame, name)


def save_workbook(frame, name):
    with pd.ExcelWriter(name) as book:
        frame.to_excel(book, startrow=2, startcol=1, index=False)
        book.sheets["Sheet1"].write(0, 0, "Run 7; the final one")
        book.book.add_worksheet("Empty")


def save_matlab(frame, name):
    columns = {"site": frame[["site"]].to_numpy(float), "id": frame["id"].to_numpy(float)}
    cells = frame[["label"]].to_numpy(object)
    savemat(name, columns | {"scores": frame[NAMES].to_numpy(), "label": cells, "classes": NAMES}, do_compression=True)


SAVERS = {
    "t.jsonl": save_json_lines,
    "t.ndjson.gz": save_json_lines,
    "lists.jsonl": save_lists,
    "lists.parquet": save_lists,
    "t.xlsx": save_workbook,
    "t.mat": save_matlab,
}


@pytest.mark.parametrize("name", SAVERS)
def test_the_same_report_as_from_csv(name):
    classes = "--classes 'cat,dog,red fox'" if name.startswith("lists") else ""
    FRAME.to_csv("t.csv", index=False)
    SAVERS[name](FRAME, name)
    assert run(f"evaluate {name} {OPTIONS} {classes}") == (whole := run(f"evaluate t.csv {OPTIONS}"))
    FRAME[["id", "label"]][::-1].to_csv("labels.csv", index=False)
    joined = run(f"evaluate {name} --labels labels.csv {OPTIONS} {classes}")
    assert joined["metrics"] == pytest.approx(whole["metrics"])

    gappy = FRAME.copy()
    gappy.loc[3, NAMES], gappy.loc[39, "dog"] = np.nan, np.nan
    SAVERS[name](gappy, name)
    assert "--drop-missing" in run(f"evaluate {name} {OPTIONS} {classes}", code=2)
    FRAME.drop([3, 39]).to_csv("t.csv", index=False)
    counted = {"rows_with_missing_scores": 2, "notes": ["left out 2 rows with missing scores"]}
    assert run(f"evaluate {name} {OPTIONS} {classes} --drop-missing") == run(f"evaluate t.csv {OPTIONS}") | counted


def test_json_lines_keep_their_text_and_may_differ_from_line_to_line():
    keys = ["2024-01-01T00:00:00", "2024-01-02T00:00:00", "2024-01-03T00:00:00", "2024-01-04T00:00:00"]
    lines = [{"p": 0, "tags": ["a"]}, {"p": 0.9, "more": {"a": 1}}, {"p": "NA"}, {"p": float("nan")}]
    write("\r\n\n".join(json.dumps({"time": key} | line) for key, line in zip(keys, lines, strict=True)), "t.jsonl")
    write("time,label\n" + "".join(f"{keys[i]},{i % 2}\n" for i in (1, 0, 3, 2)))
    found = run("evaluate t.jsonl t.csv --metrics roc_auc --drop-missing --json")
    assert (found["metrics"], found["rows"], found["rows_with_missing_scores"]) == ({"roc_auc": 1}, 2, 2)
    for text in ("", "[1, 2]\n", '{"label": 1, "p": 0.5}\n{"label": 0, "p"'):
        write(text, "t.jsonl")
        assert "t.jsonl" in run("evaluate t.jsonl", code=2)


def test_a_sheet_is_never_guessed():
    with pd.ExcelWriter("t.xlsx") as book:
        FRAME[:10].to_excel(book, sheet_name="train")
        FRAME[10:].to_excel(book, sheet_name="test")
    for options in ("", "--sheet tests", "--sheet train,test"):
        assert "'train', 'test'" in run(f"evaluate t.xlsx {options}", code=2)
    assert run(f"evaluate t.xlsx --sheet test {OPTIONS}")["rows"] == 30
    pd.DataFrame().to_excel("t.xlsx")
    assert "t.xlsx is empty" in run("evaluate t.xlsx", code=2)


def test_matlab_counts_classes_from_one():
    savemat("t.mat", {"scores": SCORES, "label": Y + 1.0})
    assert "--classes 1,2,3" in run("evaluate t.mat", code=2)
    assert run("evaluate t.mat --classes 1,2,3 --json")["metrics"] == dict(gl.evaluate(Y, SCORES))


def test_what_only_matlab_can_read_gets_its_remedy():
    for remedy, scores in {
        "-struct": {"a": SCORES},
        "full(": sparse.csc_array(SCORES),
        "cell2mat": Y.astype(object),
    }.items():
        savemat("t.mat", {"scores": scores, "label": Y})
        assert remedy in run("evaluate t.mat", code=2)
    savemat("t.mat", {"label": Y})
    header = Path("t.mat").read_bytes()[:128]
    Path("t.mat").write_bytes(header[:124] + b"\0\2IM" + bytes(512))
    assert "'-v7'" in run("evaluate t.mat", code=2)

    def element(code, content):
        return struct.pack("<II", code, len(content)) + content + bytes(-len(content) % 8)

    # An object is a matrix of class 17, which has three names and then a matrix.
    names = b"".join(element(1, name) for name in (b"label", b"MCOS", b"categorical"))
    Path("t.mat").write_bytes(header + element(14, element(6, struct.pack("<II", 17, 0)) + names + element(14, b"")))
    assert "cellstr" in run("evaluate t.mat", code=2)


def convert_as_advised(name, monkeypatch):
    _, code, *paths = shlex.split(run("evaluate", name, code=2).split(": python ")[1])
    monkeypatch.setattr("sys.argv", ["-c", *paths])
    exec(code, {})
    return shlex.quote(paths[1])


@pytest.mark.filterwarnings("ignore:.*unclosed file", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_the_line_that_converts_a_pickle_works(monkeypatch):
    torch = pytest.importorskip("torch")
    expected = pytest.approx(dict(gl.evaluate(Y, SCORES, kind="logits")))
    strided = torch.tensor(SCORES.T.copy(), requires_grad=True).T
    torch.save({"logits": strided, "label": Y.tolist()}, "my run's.pt")
    torch.save(torch.tensor(Y), "y.pth")
    Path("s.pkl").write_bytes(pickle.dumps(np.asfortranarray(SCORES)))
    both, labels, scores = (convert_as_advised(name, monkeypatch) for name in ("my run's.pt", "y.pth", "s.pkl"))
    assert run(f"evaluate {both} --kind logits --json")["metrics"] == expected
    assert run(f"evaluate {scores} {labels} --kind logits --json")["metrics"] == expected


@pytest.mark.parametrize("joined", [0, 1 << 20], ids=["streamed", "whole"])
def test_missing_scores_are_counted_over_all_shards(monkeypatch, joined):
    monkeypatch.setattr(dataset, "MOST_JOINED_BYTES", joined)
    write("label,score\n1,NA\n0,\n", "part-1.csv")
    write("label,score\n1,0.9\n0,0.2\n-1,\n1,nan\n", "part-2.csv")
    line = "evaluate 'part-*' --kind probabilities --ignore -1 --drop-missing"
    printed = run(line, "--html", "page.html")
    assert printed.startswith("2 rows")
    assert all("left out 3 rows with missing scores" in text for text in (printed, Path("page.html").read_text()))
    write("label,score\n1,0.9\n0,0..2\n", "part-2.csv")
    assert "'0..2', which is not clearly a number" in run(line, code=2)


def test_missing_predictions_multilabel_scores_and_models():
    write("label,guess\n1,1\n0,\n0,1\n")
    assert run("evaluate t.csv --kind labels --drop-missing --json")["metrics"]["accuracy"] == 0.5
    np.savez("t.npz", label=np.eye(2, 3), scores=[[0.9, 0.1, 0.1], [0.1, 0.9, np.nan]])
    found = run("evaluate t.npz --kind probabilities --multilabel --class-axis 0 --drop-missing --json")
    assert (found["rows"], found["rows_with_missing_scores"]) == (2, 1)
    write("label,a,b\n1,0.9,\n1,,0.1\n1,0.8,0.2\n0,0.1,0.1\n")
    line = "compare t.csv --scores a,b --kind probabilities --drop-missing"
    found = run(f"{line} --json")
    assert (found["metrics"], found["rows_with_missing_scores"]) == ({"a": 1, "b": 0.5}, 2)
    assert "left out 2 rows" in run(line)
