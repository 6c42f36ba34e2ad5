"""`gpuloss rank` on wide and long tables."""

import itertools

import pandas as pd
import pytest

from .support.command import run, write

WIDE = "data set;A;B;C\nd1;1;2;3\nd2;1;2,5;2,5\nd3;1;2;3\nd4;1;2;3\n"
# The best run and the fastest method are not those of the best mean.
RUNS = {"A": (0.5, 0.95), "B": (0.8, 0.8), "C": (0.9, 0.85)}
LONG = pd.DataFrame(
    [(m, d, run, RUNS[m][run], 9.5 if m == "C" else 1.5) for m, d, run in itertools.product(RUNS, "wxyz", (0, 1))],
    columns=["method", "dataset", "run", "accuracy", "seconds"],
)
RANKS = {"A": 3, "B": 2, "C": 1}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def ranks(options=""):
    return run(f"rank t.csv --higher-is-better --json {options}")["metrics"]


def refusal(options=""):
    return run(f"rank t.csv --higher-is-better {options}", code=2)


def test_a_wide_table():
    write(WIDE)
    found = run("rank t.csv --lower-is-better --json --control A --html r.html")
    assert (found["metrics"], found["chi2"]) == ({"A": 1, "B": 2.125, "C": 2.875}, 7.125)
    assert found["groups"] == [["A", "B"], ["B", "C"]]
    assert "C ranks best" in run("rank t.csv --higher-is-better")
    assert "Not told apart: C, B; B, A" in run("rank t.csv --higher-is-better")
    assert "--higher-is-better" in run("rank t.csv", code=2)
    write(WIDE + "d5;1;NaN;3\n")
    assert "nan in the column 'B' at row 4" in refusal()
    write(WIDE + "Average;1;2,125;2,875\n")
    assert "'Average', which is no data set" in refusal()


def test_methods_that_all_differ_are_not_said_to_tie():
    write("fold,A,B,C\n" + "".join(f"{i},70.51%,71%,72.5%\n" for i in range(30)))
    assert ranks() == RANKS
    assert run("rank t.csv --higher-is-better").endswith("Every pair differs.\n")


def test_a_column_of_sizes_is_no_method():
    write("name,rows,A,B,C\nx,150,.1,.2,.3\ny,9000,.4,.5,.6\n")
    assert "list the methods with --methods" in refusal()
    assert ranks("--methods A,B,C") == RANKS


def test_a_long_table_is_ranked_on_a_named_measure():
    LONG.sample(frac=1, random_state=0).to_csv("t.csv")
    assert "pass --measure: the measure to rank on is one of ['accuracy', 'seconds']" in refusal()
    assert "--measure" in refusal("--dataset dataset")
    assert "--measure" in refusal("--methods accuracy,seconds")
    assert ranks("--measure Accuracy") == RANKS
    assert ranks("--measure accuracy --methods A,C") == {"A": 2, "C": 1}
    assert "the mean of 2 runs" in run("rank t.csv --higher-is-better --measure accuracy")


@pytest.mark.parametrize("extra", [{}, {"job": [f"job {i}" for i in range(24)]}])
def test_a_long_table_with_other_names(extra):
    LONG.rename(columns={"method": "net", "dataset": "corpus"}).assign(**extra).to_csv("t.csv")
    assert "pass --measure, --method, --dataset" in refusal()
    assert ranks("--measure accuracy --method net --dataset corpus") == RANKS


def test_a_wide_table_with_repeated_runs():
    LONG.pivot(index=["dataset", "run"], columns="method", values="accuracy").to_csv("t.csv")
    assert "with --dataset" in refusal()
    assert ranks("--dataset dataset") == RANKS
    assert run("rank t.csv --higher-is-better --json --dataset dataset,run")["data_sets"] == 8


def test_only_runs_are_averaged():
    LONG.assign(run=LONG.run.map({0: "train", 1: "test"})).rename(columns={"run": "split"}).to_csv("t.csv")
    assert "pass --runs split" in refusal("--measure accuracy")
    assert ranks("--measure accuracy --runs split") == RANKS
    pd.concat([LONG.assign(rate=1), LONG.assign(rate=2)]).to_csv("t.csv")
    assert "several rows with the same ['dataset', 'method', 'run']" in refusal("--measure accuracy")
    assert ranks("--measure accuracy --method method,rate")["C / 2"] == 1.5
    LONG[2:].to_csv("t.csv")
    assert "no result of 'A' on 'w'" in refusal("--measure accuracy")


def test_means_that_are_equal_on_paper_tie():
    write("method,task,score\n" + "".join(f"A,{d},.1\nA,{d},.2\nB,{d},.15\n" for d in "xy"))
    assert ranks("--measure score") == {"A": 1.5, "B": 1.5}
