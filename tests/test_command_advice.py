"""Following the advice in an error of the command gives the right value."""

import numpy as np
import pytest

import gpuloss as gl
from gpuloss._cli.advice import in_flags

from .support.command import run, write
from .support.oracle import close

P = np.array([[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], [0.2, 0.3, 0.5], [0.5, 0.25, 0.25]])
Y = np.array([0, 1, 2, 1])
LOSS = gl.evaluate(Y, P, kind="probabilities")["log_loss"]
ARRAYS = "s.npy y.npy --kind probabilities"
TABLE = "s.csv --kind probabilities"
TABLES = "s.csv y.csv --kind probabilities"

# The files, the arguments, the advice as it is worded, what a user then adds if that differs, and the right value.
CASES = {
    "R's NA": ({"s": "label,p\n1,.9\nNA,NA\n0,.1\n"}, TABLE, "--ignore", "--ignore NA", ("roc_auc", 1)),
    "NA among classes": (
        {"s": "label,p_0,p_1\n1,.1,.9\nNA,NA,NA\n0,.8,.2\n"}, TABLE, "--ignore", "--ignore NA", ("roc_auc", 1),
    ),
    "NA among predictions": (
        {"s": "label,guess\n1,1\nNA,NA\n0,1\n"}, "s.csv --kind labels", "--ignore", "--ignore NA", ("recall", 1),
    ),
    "an empty label": ({"s": "label,p\n1,.9\n,.3\n0,.1\n"}, TABLE, "--ignore nan", None, ("roc_auc", 1)),
    "padding": ({"s": P[[0, 1, 2, 3, 3]], "y": [*Y, -100]}, ARRAYS, "--ignore -100", None, ("accuracy", 0.75)),
    "three signs": (
        {"s": "label,guess\n1,1\n-1,0\n0,0\n"}, "s.csv --kind labels", "--classes -1,0,1", None, ("accuracy", 2 / 3),
    ),
    "labels from one": ({"s": P, "y": Y + 1}, ARRAYS, "--classes 1,2,3", None, ("accuracy", 0.75)),
    "names with commas": (
        {"s": P, "y": np.array(["a", "b, x", "c's"])[Y]}, ARRAYS, "--classes", "--classes 'a,\"b, x\",c'\\''s'",
        ("accuracy", 0.75),
    ),
    "classes in rows": ({"s": P.T, "y": Y}, ARRAYS, "--class-axis 0", None, ("accuracy", 0.75)),
    "classes on axis 1": ({"s": P.T[None], "y": Y[None]}, ARRAYS, "--class-axis 1", None, ("accuracy", 0.75)),
    "several labels": ({"s": P, "y": np.eye(3)[Y]}, ARRAYS, "--multilabel", None, ("accuracy", 10 / 12)),
    "a score an element": ({"s": P, "y": P > 0.55}, ARRAYS, "--class-axis none", None, ("roc_auc", 1)),
    "logits": ({"s": np.log(P), "y": Y}, ARRAYS, "--kind logits", None, ("log_loss", LOSS)),
    "another word for logits": (
        {"s": np.log(P), "y": Y}, "s.npy y.npy --kind log_probabilities", "mean 'logits'", "--kind logits",
        ("log_loss", LOSS),
    ),
    "no kind": ({"s": P, "y": Y}, "s.npy y.npy --metrics log_loss", "--kind probabilities", None, ("log_loss", LOSS)),
    "predicted names": ({"s": "label,guess\na,a\nb,a\n"}, TABLE, "--kind labels", None, ("accuracy", 0.5)),
    "predicted numbers": ({"s": "label,guess\n0,0\n1,2\n2,2\n"}, TABLE, "--kind labels", None, ("accuracy", 2 / 3)),
    "one score of no class": (
        {"s": "label,p\nyes,.9\nno,.2\n"}, TABLE, "--classes NEGATIVE,POSITIVE", "--classes no,yes", ("roc_auc", 1),
    ),
    "one score of class 0": (
        {"s": "label,p_0\n1,.1\n0,.9\n"}, TABLE, "--classes NEGATIVE,POSITIVE", "--classes 1,0", ("roc_auc", 1),
    ),
    "a spare column": ({"s": "label,age,p\n1,30,.9\n0,40,.2\n"}, TABLE, "--scores", "--scores p", ("roc_auc", 1)),
    "other labels": ({"s": "truth,p\n1,.9\n0,.2\n"}, TABLE, "--label", "--label truth", ("roc_auc", 1)),
    "a cost of outcomes": (
        {"s": "label,p_b c,p_a\nb c,.4,.6\na,.2,.8\n"}, f"{TABLE} --cost fn=8,fp=1", "--positive 'b c'", None,
        ("classifcost", 4),
    ),
    "a threshold": (
        {"s": "label,p_a,p_b\na,.4,.6\nb,.2,.8\n"}, f"{TABLE} --threshold 0.3", "--positive a", None, ("accuracy", 1),
    ),
    "a submission": (
        {"s": "id,label\n1,.9\n2,.2\n", "y": "id,label\n2,0\n1,1\n"}, TABLES, "--scores label", None, ("roc_auc", 1),
    ),
    "a submission of classes": (
        {"s": "file,goal\nx,1\ny,1\n", "y": "file,goal\ny,1\nx,0\n"}, "s.csv y.csv --kind labels --label goal",
        "--scores goal", None, ("accuracy", 0.5),
    ),
    "a table of several labels": (
        {"s": "id,a,b\n1,.9,.6\n2,.1,.7\n", "y": "id,a,b\n2,0,1\n1,1,0\n"}, TABLES, "--multilabel", None,
        ("accuracy", 0.75),
    ),
    "a flag among several labels": (
        {"s": "id,a,b,old\n1,.9,.6,1\n2,.1,.7,0\n", "y": "id,a,b,old\n2,0,1,0\n1,1,0,1\n"}, f"{TABLES} --multilabel",
        "add it to --key", "--key id,old", ("accuracy", 0.75),
    ),
    "one key under two names": (
        {"s": "id,p\nx,.9\ny,.1\n", "y": "image,label\ny,0\nx,1\n"}, TABLES, "--key id=image", None, ("roc_auc", 1),
    ),
    "two keys that disagree": (
        {"s": "id,file,p\n0,x,.9\n1,y,.1\n", "y": "id,file,label\n0,y,0\n1,x,1\n"}, TABLES, "with --key", "--key file",
        ("roc_auc", 1),
    ),
    "scores sorted by pandas": (
        {"s": ",p\n1,.9\n0,.1\n", "y": ",label\n0,0\n1,1\n"}, TABLES, "--key 'Unnamed: 0'", None, ("roc_auc", 1),
    ),
    "labels shuffled by pandas": (
        {"s": ",p\n0,.9\n1,.1\n", "y": ",label\n1,1\n0,0\n"}, TABLES, "--key none", None, ("roc_auc", 1),
    ),
    "an id of several rows": (
        {"s": "user_id,p\n7,.9\n7,.1\n", "y": "user_id,label\n7,1\n7,0\n"}, TABLES, "--key none", None, ("roc_auc", 1),
    ),
    "shards that each count from 0": (
        {"s": "id,label,p\n0,1,.9\n", "y": "id,label,p\n0,0,.1\n"}, TABLES, "--key none", None, ("roc_auc", 1),
    ),
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
def test_following_the_advice_gives_the_right_value(case, tmp_path, monkeypatch):
    files, arguments, advice, added, (metric, value) = CASES[case]
    monkeypatch.chdir(tmp_path)
    for name, content in files.items():
        if isinstance(content, str):
            write(content, f"{name}.csv")
        else:
            np.save(f"{name}.npy", content)
    assert advice in run(f"evaluate {arguments}", code=2)
    assert run(f"evaluate {arguments} {added or advice} --json")["metrics"][metric] == close(value)


def test_swapped_files_get_the_commands_order_and_not_the_librarys(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("s.npy", P), np.save("y.npy", Y)
    assert "The scores come first" in run("evaluate y.npy s.npy --kind probabilities", code=2)
    assert run(f"evaluate {ARRAYS} --json")["metrics"]["accuracy"] == 0.75


@pytest.mark.parametrize(
    ("advice", "flags"),
    [
        (
            "Pass classes=['b, x', 'a]'], or ignore='not known'.",
            "Pass --classes '\"b, x\",a]', or --ignore 'not known'.",
        ),
        ("pass ignore='-x' or classes=range(3)", "pass --ignore=-x or --classes 0,1,2"),
        ("classes=[0, 1, ...]; multilabel=True", "--classes 0,1,...; --multilabel"),
        ("runs/kind=a/x.csv and kind=a/x.csv", "runs/kind=a/x.csv and kind=a/x.csv"),
    ],
)
def test_the_librarys_options_become_flags_that_a_shell_reads(advice, flags):
    assert in_flags(advice) == flags
