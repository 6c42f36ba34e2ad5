"""The command on files as people really save them: the clean result, or one line that names the cause."""

import csv
import gzip
import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import save_file

import gpuloss as gl
from gpuloss._cli import arrays, dataset, files, typed_tables

from .support.command import run, write
from .support.oracle import BF16, close, sample

Y, SCORES = sample(np.random.default_rng(0), 60, 3, dtype=float)
SCORES = SCORES.round(4)
NAMES = np.array(["cat", "dog", "fox"])
EXPECTED = dict(gl.evaluate(Y, SCORES, kind="logits"))
FRAME = pd.DataFrame({"label": NAMES[Y], "fox": SCORES[:, 2], "cat": SCORES[:, 0], "dog": SCORES[:, 1]})
CSV = FRAME.to_csv(index=False)
BINARY = "label,score\nyes,0.9\nno,0.6\nyes,0.7\nno,0.2\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


TABLES = {
    "plain": CSV,
    "windows": "\ufeff" + CSV.replace("\n", "\r\n"),
    "tabs": CSV.replace(",", "\t"),
    "decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "title": "Run 7\n\n" + CSV,
    "padded title": "Run 7,,,\n,,,\n" + CSV + ",,,\n",
    "pandas index": FRAME.to_csv(),
    "id and notes": FRAME.assign(sample_id=range(60), note="#ok, fine").to_csv(index=False),
    "padding and case": CSV.replace(",", " , ").replace("label", "Label"),
    "prefix": FRAME.rename(columns=lambda c: c if c == "label" else f"p_{c}").assign(age=7).to_csv(index=False),
    "numbered": FRAME.assign(label=Y * 1.0).set_axis(["label", "logit_2", "logit_0", "logit_1"], axis=1).to_csv(),
    "from one": FRAME.assign(label=Y + 1).set_axis(["label", "3", "1", "2"], axis=1).to_csv(),
    "line of spaces": CSV.replace("\n", "\n   \n", 3) + " \t\n",
    "late line of spaces": CSV + "  \n",
    "mixed line ends": CSV.replace("\n", "\r\n", 7),
    "mixed line ends under a title": "Run 7\r\n\n" + CSV,
    "late mixed line ends": CSV[:-1] + "\r\n",
    "write.table": FRAME.to_csv(sep=" ", index_label=False, quoting=csv.QUOTE_NONNUMERIC),
    "write.table with tabs": FRAME.to_csv(sep="\t", index_label=False),
    "write.table with commas": FRAME.rename(index=lambda i: i + 1).to_csv(index_label=False),
    "rownames": FRAME.to_csv(index_label="rownames"),
    "saved twice": pd.read_csv(io.StringIO(FRAME.to_csv())).to_csv(),
    "percent": FRAME.to_csv(float_format=lambda value: f"{value:.2%}"),
    "typeset minus": CSV.replace("-", "\N{MINUS SIGN}"),
    "notes of several lines": FRAME.assign(note='a; "b",\nc').to_csv(index=False),
    "long notes first": FRAME.assign(note="a, b\n" * 80).iloc[:, ::-1].to_csv(index=False),
    "accents": CSV.replace("cat", "e\u0301").replace("e\u0301", "\u00e9", 5),
    "whole numbers first": "label,fox,cat,dog\n" + "-,1,1,1\n" * 30_000 + CSV.split("\n", 1)[1],
}


@pytest.mark.parametrize("form", TABLES)
def test_tables_give_the_clean_result(form):
    write(TABLES[form], "odd [name].csv")
    assert run("evaluate --json --kind logits --ignore -", "odd [name].csv")["metrics"] == close(EXPECTED)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CSV + "cow,1,2,3\n", "", "the label 'cow' has no score column"),
        (CSV + "cat,1,n/a,3\n", "", "'n/a', which is not clearly a number, in the column 'cat' at row 60"),
        (CSV + "cat,1,,3\n", "", "an empty cell in the column 'cat' at row 60"),
        (CSV + "cat,1,2\n", "", "cannot be read as a table"),
        (CSV + ",1,2,3\n", "", "the label nan at row 60"),
        (FRAME.assign(age=7).to_csv(), "", "no row has the label 'age'"),
        ("label,a,b,c\n0,1,2,3\n1,3,2,1\n", "", "do not match the labels [0, 1] by name"),
        ("label,s1,s2,s3\n0,1,2,3\n2,3,2,1\n", "", "by name"),
        ("label,score,age\n0,1,2\n1,3,2\n", "", "list the score columns with --scores"),
        ("label,id\n0,1\n1,2\n", "", "no column of scores"),
        ("label,p_0\n0,1\n1,2\n", "", "Pass --classes NEGATIVE,POSITIVE"),
        (BINARY, "", "which of ['yes', 'no'] does a high 'score' stand for"),
        ("label;score;w\n0;0,5;2.606\n1;0,25;3\n", "--weights w", "'2.606', which is not clearly a number"),
        ('label,score\n0,"1,234"\n1,"2,345"\n', "", "no thousands separator"),
        ("label,score\n0,0,5\n1,0,7\n", "", "a header with a name for each cell"),
        ("label,score\n0,70%\n1,80\n", "", "% in every cell or in none"),
        ("label,p_0,p_1\n0,70%,30\n1,20%,80\n", "", "write both in one unit"),
        (CSV + "cat,1,2,3,4\n", "", "Line: 62"),
        (CSV, "--encoding rot13", "the name of a text encoding"),
        (FRAME.assign(fox=None).to_csv(), "", "an empty cell in the column 'fox' at row 0"),
        ("label,a,a\n0,1,2\n", "", "two columns named 'a'"),
        (CSV, "--by site", "no 'site' for --by"),
        (CSV, "--prior 1,x", "expected numbers such as"),
        (CSV, "--metrics acuracy", "Did you mean 'accuracy'"),
        (CSV, "--html t.csv", "would overwrite"),
        ("label,score\n", "", "no rows"),
        ("", "", "is empty"),
    ],
)
def test_unclear_tables_are_refused(text, options, message):
    write(text)
    assert message in run(f"evaluate t.csv --kind logits {options}", code=2)
    assert Path("t.csv").read_text() == text


def test_binary_tables():
    write(BINARY)
    assert (
        run("evaluate t.csv --json --classes no,yes --kind probabilities --cost fn=5,fp=1")["metrics"]["classifcost"]
        == 0.25
    )
    assert "pass --kind logits or --kind probabilities or" in run("evaluate t.csv --classes no,yes", code=2)
    write(BINARY.replace("score", "p_no"))
    assert run("evaluate t.csv --json --metrics roc_auc")["metrics"] == {"roc_auc": 0}
    write(BINARY.replace("yes", "TRUE").replace("no", "FALSE"))
    assert run("evaluate t.csv --json --threshold 0.65")["metrics"]["accuracy"] == 1


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        ("cp1252", "l\u2019\u20ac"),
        ("latin-1", "k\u00e4"),
        ("UTF16", "k\u00e4"),
        ("utf-16-le", "k"),
        ("shift_jis", "\u732b"),
    ],
)
def test_other_encodings_are_named_and_read(encoding, name):
    write(CSV.replace("cat", name), encoding=encoding)
    Path("t.csv.gz").write_bytes(gzip.compress(Path("t.csv").read_bytes()))
    for path in ("t.csv", "t.csv.gz"):
        assert "--encoding" in run(f"evaluate {path} --kind logits", code=2)
        found = run(f"evaluate {path} --kind logits --json --encoding {encoding}")
        assert (found["metrics"], found["classes"]) == (close(EXPECTED), ["fox", name, "dog"])


@pytest.mark.parametrize(
    "text",
    [
        '"label" "guess"\n"1" NA NA\n"2" 1 1\n"3" 0 1\n',
        '"label" "guess"\n"first" "a b" "c"\n"second" "c" "c"\n',
        '"label" "guess"\n"a b" "c"\n"c" "c"\n',
        "label guess\n1 1\nNA NA\n0 1\n",
        "label\tguess\nfirst\tNA\tNA\nsecond\t1\t1\nthird\t0\t1\n",
    ],
)
def test_the_forms_of_write_table(text):
    write(text)
    found = run("evaluate t.csv --kind labels --ignore NA --json")
    assert (found["rows"], found["metrics"]["accuracy"]) == (2, 0.5)


def test_a_percentage_is_exactly_its_fraction():
    write("label,score\n1,70.51%\n0,70.5 %\n")
    assert run("evaluate t.csv --json --kind probabilities --threshold 0.7051")["metrics"]["accuracy"] == 1


POSITIVES = "label,p_ham,p_spam\nspam,.1,.9\nspam,.2,.8\nspam,.7,.3\nham,.4,.6\nham,.9,.1\n"


def test_the_positive_class_governs_the_report():
    write(POSITIVES)
    write("label,score\n1,.9\n1,.8\n1,.3\n0,.6\n0,.1\n", "one.csv")
    for given in ("t.csv --positive ham", "t.csv --classes spam,ham", "one.csv --positive 0"):
        found = run(f"evaluate {given} --kind probabilities --json")["metrics"]
        assert (found["precision"], found["average_precision"]) == close((0.5, 5 / 6))
    run("evaluate t.csv --positive ham --kind probabilities --html r.html")
    assert "0.8333" in Path("r.html").read_text()
    assert "0.9167" not in Path("r.html").read_text()


def test_the_order_of_two_columns_names_no_positive_class():
    write(POSITIVES), write("label,guess\nspam,spam\nham,spam\n", "hard.csv")
    np.savez("t.npz", label=["a", "b"], scores=[[0.9, 0.1], [0.6, 0.4]], classes=["a", "b"])
    for given in ("t.csv --kind probabilities", "hard.csv --kind labels", "t.npz --kind probabilities"):
        found = run(f"evaluate {given} --json")
        assert "accuracy" in found["metrics"]
        assert not {"precision", "recall", "f1", "average_precision"} & set(found["metrics"])
        assert "--positive" in " ".join(found["notes"])
        assert "--positive" in run(f"evaluate {given} --require f1>0", code=2)
    np.savez("t.npz", label=[1, 0], scores=[[0.9, 0.1], [0.6, 0.4]], classes=[1, 0])
    assert run("evaluate t.npz --kind probabilities --json")["metrics"]["recall"] == 1


def test_views_are_printed():
    write(POSITIVES)
    line = "evaluate t.csv --kind probabilities --positive spam --metrics"
    assert "ham 1 1 spam 1 2" in " ".join(run(f"{line} confusion").split())
    assert "0.8000 0.0000 0.6667" in " ".join(run(f"{line} roc_curve").split())
    for view, array in {"calibration": "confidence", "pr_curve": "recall", "cost_curve": "normalized_cost"}.items():
        assert array in run(f"{line} {view}")
    found = run(f"{line} confusion,roc_curve --json")
    assert found["confusion"]["matrix"] == [[1, 1], [1, 2]]
    assert found["roc_curve"]["thresholds"] == ["inf", 0.9, 0.8, 0.6, 0.3, 0.1]
    np.savez("many.npz", label=np.arange(30), scores=np.minimum(np.arange(30), 28))
    assert run("evaluate many.npz --kind labels --metrics confusion").split()[-3:] == ["29", "28", "1"]


def test_classes_that_never_occur_are_not_listed():
    write("label,guess\n0,0\n255,255\n255,0\n")
    table = run("evaluate t.csv --kind labels").split("\n\n")[-1]
    assert [line.split()[0] for line in table.splitlines()[1:]] == ["class", "0", "255"]


def test_array_files():
    np.save("s.npy", SCORES), np.save("y.npy", Y), np.save("kn.npy", SCORES.T)
    np.savez("all.npz", logits=SCORES, label=NAMES[Y], classes=NAMES, index=np.arange(60))
    FRAME.to_parquet("wide.parquet")
    pd.DataFrame({"label": Y, "logits": list(SCORES)}).to_parquet("list.parquet")
    write("truth\n" + "\n".join(NAMES[Y]), "y.csv")
    FRAME.drop(columns="label").to_csv("s.csv")
    for given in (
        "s.npy y.npy",
        "kn.npy y.npy --class-axis 0",
        "all.npz",
        "wide.parquet",
        "list.parquet",
        "s.csv y.csv",
        "s.npy --labels y.csv --classes cat,dog,fox",
    ):
        assert run(f"evaluate {given} --kind logits --json")["metrics"] == close(EXPECTED)
    save_file({"scores": SCORES.astype(BF16), "label": Y}, "b.safetensors")
    assert run("evaluate b.safetensors --kind logits --json")["metrics"] == close(
        dict(gl.evaluate(Y, SCORES.astype(BF16), kind="logits"))
    )


@pytest.mark.parametrize("joined", [0, 1 << 29])
def test_shards(monkeypatch, joined):
    monkeypatch.setattr(dataset, "MOST_JOINED_BYTES", joined)
    Path("parts").mkdir()
    np.save("y.npy", Y)
    for i, rows in enumerate(np.array_split(np.arange(60), 12)):
        np.save(f"s-{i}.npy", SCORES[rows]), np.savez(f"parts/{i}.npz", scores=SCORES[rows], label=Y[rows])
    FRAME[:30].to_csv("a.csv"), FRAME[30:].iloc[:, ::-1].to_csv("b.csv")
    for given in ("s-*.npy y.npy", "parts", "a.csv b.csv", " ".join(map(str, Path("parts").iterdir()))):
        assert run(f"evaluate {given} --kind logits --json")["metrics"] == close(EXPECTED)
    assert "60 labels, but 15 rows" in run("evaluate s-1*.npy y.npy", code=2)
    assert "given twice" in run("evaluate a.csv a.csv", code=2)


def test_streamed_predictions_need_their_classes(monkeypatch):
    monkeypatch.setattr(dataset, "MOST_JOINED_BYTES", 0)
    write("label,guess\na,a\n", "a.csv"), write("label,guess\nb,c\n", "b.csv")
    assert "list all in --classes" in run("evaluate a.csv b.csv --kind labels", code=2)
    assert run("evaluate a.csv b.csv --kind labels --classes a,b,c --json")["metrics"]["accuracy"] == 0.5


def test_a_file_of_labels_needs_a_header():
    write("id,score\n1,0.9\n2,0.1\n"), write("1\n0\n", "y.csv")
    assert "seems to have no header" in run("evaluate t.csv y.csv --kind probabilities", code=2)


def test_multilabel_tables_and_hard_predictions():
    write("id,a,b\n1,0.9,0.6\n2,0.1,0.7\n")
    write("id,b,a\n1,0,1\n2,1,0\n", "y.csv")
    assert run("evaluate t.csv y.csv --multilabel --kind probabilities --json")["metrics"]["accuracy"] == 0.75
    FRAME[["label"]].assign(predicted=NAMES[SCORES.argmax(1)]).to_csv("t.csv")
    assert run("evaluate t.csv --kind labels --json")["metrics"]["f1"] == close(EXPECTED["f1"])


def test_options_mirror_the_librarys():
    sides = {"w": np.arange(60) + 1, "site": Y % 2, "patient": np.arange(60) // 2}
    FRAME.assign(**sides).to_csv("t.csv")
    line = "evaluate t.csv --kind logits --json --weights w --by site --clusters patient --prior cat=1,dog=2,fox=5"
    found = run(f"{line} --classes cat,dog,fox --cost [[0,1,2],[3,0,4],[5,6,0]] --confidence-level 0.9 --rng 4")
    options = {"prior": [1, 2, 5], "cost": [[0, 1, 2], [3, 0, 4], [5, 6, 0]], "confidence_level": 0.9, "rng": 4}
    expected = gl.evaluate(
        Y, SCORES, by=sides["site"], kind="logits", weights=sides["w"], clusters=sides["patient"], **options
    )
    assert found["groups"]["0"]["metrics"] == close(dict(expected.groups[0]))
    assert found["intervals"]["mincost"]["low"] == close(expected.intervals["mincost"].low)


def test_groups_that_look_alike_are_pointed_out():
    FRAME.assign(site=["south"] * 59 + ["South."]).to_csv("t.csv")
    assert "'South.' and 'south' differ only in spelling" in run("evaluate t.csv --kind logits --by site")


def test_requirements_gate():
    write(CSV)
    run("evaluate t.csv --kind logits --require accuracy>=0.3 --require mcc>0")
    assert run("evaluate t.csv --kind logits --json --require log_loss<0.1", code=1)["requirements"][0]["met"] is False
    write("label,score\n1,0.5\n")
    assert run("evaluate t.csv --kind logits --json --require roc_auc<2", code=1)["metrics"]["roc_auc"] is None


def test_nothing_is_unpickled_and_damage_is_named(monkeypatch):
    (
        np.save("y.npy", Y),
        np.save("objects.npy", np.array([{}] * 60)),
        np.savez("objects.npz", scores=np.array([{}] * 60), label=Y),
    )
    Path("model.pt").write_bytes(pickle.dumps(SCORES))
    monkeypatch.setattr(pickle, "load", pytest.fail)
    assert "never unpickled" in run("evaluate objects.npy y.npy", code=2)
    assert "never unpickled" in run("evaluate objects.npz", code=2)
    assert "pickles are never read" in run("evaluate model.pt y.npy", code=2)
    for suffix in (".npy", ".npz", ".safetensors", ".parquet", ".mat", ".xlsx", ".jsonl"):
        Path("cut" + suffix).write_bytes(Path("y.npy").read_bytes()[:200])
        assert f"cut{suffix} " in run(f"evaluate cut{suffix} y.npy", code=2)
    assert "absent.npy is no file" in run("evaluate absent.npy", code=2)
    assert "labels need a file of their own" in run("evaluate y.npy", code=2)


def test_limits_refuse_before_reading(monkeypatch):
    for module, name in ((arrays, "MOST_LOADED_BYTES"), (files, "MOST_TEXT_BYTES"), (typed_tables, "MOST_CELLS")):
        monkeypatch.setattr(module, name, 100)
    write(CSV), FRAME.to_parquet("t.parquet"), np.savez_compressed("t.npz", scores=SCORES, label=Y)
    assert all("the limit" in run(f"evaluate t.{suffix}", code=2) for suffix in ("csv", "parquet", "npz"))


def test_names_stay_text_in_a_terminal():
    write(CSV.replace("cat", "\x1b[2J"))
    assert "\x1b" not in run("evaluate t.csv --kind logits") + run("evaluate", "\x1b[2J.csv", code=2)


def test_compare():
    noisy = SCORES + np.random.default_rng(1).normal(size=SCORES.shape) * 9
    write(CSV, "good.csv")
    pd.DataFrame(noisy, columns=NAMES).assign(label=NAMES[Y]).to_csv("noisy.csv")
    expected = gl.compare(Y, {"good": SCORES, "noisy": noisy}, "log_loss", kind="logits", rng=0).pairs["good", "noisy"]
    assert run("compare good.csv noisy.csv --kind logits --metric log_loss --json")["pairs"][0][
        "pvalue"
    ] == pytest.approx(expected.pvalue)
    pd.DataFrame({"label": Y == 0, "a": SCORES[:, 0], "b": noisy[:, 0]}).to_csv("both.csv")
    assert "DeLong" in run("compare both.csv --scores a,b --metric roc_auc --html c.html")
    assert "a - b" in Path("c.html").read_text()
    FRAME[::-1].to_csv("reversed.csv")
    assert "rows were reordered" in run("compare good.csv reversed.csv", code=2)
    assert "different labels" in run("compare good.csv reversed.csv --key none", code=2)


def test_doctor(monkeypatch, tmp_path):
    monkeypatch.setenv("GPULOSS_CACHE_DIR", str(tmp_path))
    found = run("doctor --json --device cpu")
    assert (found["device"], found["self_check"]["passed"]) == ("cpu", True)
    assert found["cache"] == str(tmp_path)
    assert found["bytes_per_second"] > 0


def test_rounded_probabilities():
    write("label,p_0,p_1,p_2\n0,0.667,0.167,0.167\n1,0.333,0.333,0.333\n")
    assert run("evaluate t.csv --json --kind probabilities")["metrics"]["accuracy"] == 0.5
