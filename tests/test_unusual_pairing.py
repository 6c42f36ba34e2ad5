"""Names and keys in places where it is easy to overlook them."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.io import savemat
from sklearn.naive_bayes import GaussianNB

import gpuloss as gl

from .support.command import run, write

P = np.array([[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], [0.2, 0.3, 0.5], [0.5, 0.25, 0.25]])
Y = np.array([0, 1, 2, 1])
NAMES = ["cat", "dog", "emu"]
BITS, SCORE = np.array([0, 0, 1, 1]), np.array([0.1, 0.2, 0.8, 0.9])


def table(order=(2, 0, 1), pattern="{}", library=pd):
    return library.DataFrame({pattern.format(NAMES[i]): P[:, i] for i in order})


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("pattern", ["{}", "P({})"])
@pytest.mark.parametrize(
    ("y", "options"),
    [
        (Y, {"names": NAMES}),
        (Y + 1, {"names": dict(enumerate(NAMES, 1))}),
        (10 * Y, {"names": NAMES[::-1], "classes": [20, 10, 0]}),
    ],
)
def test_columns_are_matched_to_what_names_calls_the_labels(backend, y, options, pattern):
    scores, evaluator = table(pattern=pattern), gl.Evaluator(["accuracy", "recall"], **options)
    evaluator.update(y[:2], scores[:2])
    evaluator.update(y[2:], scores[2:].iloc[:, ::-1])
    for report in (gl.evaluate(y, scores, ["accuracy", "recall"], **options), evaluator.result()):
        assert dict(zip(report.classes, report.per_class["recall"], strict=True)) == {"cat": 1, "dog": 0.5, "emu": 1}


def test_columns_that_contradict_names_are_refused():
    with pytest.raises(ValueError, match="contradict the names"):
        gl.evaluate(Y, table(), names=["cat", "dog", "fox"])
    some = {0: "cat", 1: "dog"}
    with pytest.raises(ValueError, match="contradict the names"):
        gl.evaluate(Y, table(), names=some)
    for names in (some, ["cat", "dog", "cat"]):
        assert gl.evaluate(Y, table((0, 1, 2)), "accuracy", names=names)["accuracy"] == 0.75
    with pytest.raises(ValueError, match="names= by label"):
        gl.roc_auc(BITS, pd.Series(1 - SCORE, name="p_cat"), names=NAMES[:2])
    assert gl.roc_auc(BITS, pd.Series(1 - SCORE, name="p_cat"), classes=[1, 0], names={0: "cat", 1: "dog"}) == 1
    assert gl.roc_auc(BITS, pd.Series(SCORE, name="p_dog"), names=NAMES[:2]) == 1
    with pytest.raises(ValueError, match="another order than names"):
        gl.evaluate(table() > 0.4, P, multilabel=True, kind="probabilities", names=NAMES)


def test_tables_go_by_what_names_calls_the_labels():
    cost = pd.DataFrame([[0, 1, 1], [8, 0, 1], [1, 1, 0]], NAMES, NAMES)
    assert gl.loss(Y, P, "classifcost", cost=cost.iloc[::-1, ::-1], names=NAMES) == 2
    assert gl.evaluate(Y, P, "accuracy", names=NAMES, prior={"emu": 0, "dog": 1, "cat": 0})["accuracy"] == 0.5
    with pytest.raises(ValueError, match="put its rows and columns as in"):
        gl.loss(Y, table((0, 1, 2)), "classifcost", cost=cost.iloc[::-1, ::-1])
    assert gl.loss(Y, table((0, 1, 2)), "classifcost", cost=cost) == 2


@pytest.mark.parametrize(
    ("y", "options", "wrong", "right"),
    [(Y, {"names": NAMES}, "dog", 1), (Y, {}, "1", 1), (Y.astype(str), {"classes": list("012")}, 1, "1")],
)
def test_ignoring_a_class_under_another_spelling(y, options, wrong, right):
    with pytest.raises(ValueError, match=f"y spells that class {right!r}"):
        gl.evaluate(y, P, "accuracy", ignore=wrong, **options)
    assert gl.evaluate(y, P, "accuracy", ignore=right, **options)["accuracy"] == 1


@pytest.mark.parametrize("name", ["negative_prob", ".pred_no", "P(not spam)", "non-fraud", "p_no_churn", "probNeg"])
def test_one_score_of_the_negative_class(name):
    with pytest.raises(ValueError, match="usually the negative one"):
        gl.roc_auc(BITS, pd.Series(1 - SCORE, name=name))
    assert gl.roc_auc(BITS, pd.Series(1 - SCORE, name=name), classes=[1, 0]) == 1


@pytest.mark.parametrize("name", ["neg_distance", "no_tta", "p_node", "nonce"])
def test_a_name_that_only_looks_negative(name):
    assert gl.roc_auc(BITS, pd.Series(SCORE, name=name)) == 1


@pytest.mark.parametrize("y", [None, Y, np.array(NAMES)[Y]])
def test_a_reference_with_another_prefix_and_order(backend, y):
    scores, reference = table((0, 1, 2), "student_{}"), table(pattern="teacher_{}")
    assert gl.evaluate(y, scores, "kl", reference=reference, kind="probabilities")["kl"] == 0


@pytest.mark.parametrize("library", [pd, pl])
def test_compared_models_are_paired_with_each_other(backend, library):
    models = {"a": table((0, 1, 2), "a_{}", library), "b": table(pattern="b_{}", library=library)}
    assert [own.estimate for own in gl.compare(Y, models).values.values()] == [0.75, 0.75]
    ids = np.arange(5, 9)
    models = {name: library.DataFrame({"id": ids[::by], "p": SCORE[::by]}) for name, by in (("a", 1), ("b", -1))}
    with pytest.raises(ValueError, match="same key 'id' in another order"):
        gl.compare(BITS, models, "roc_auc")


def test_the_levels_of_an_index_against_key_columns():
    index = pd.MultiIndex.from_product([[10, 20], [1, 2]], names=["patient_id", "visit_id"])
    y, scores = pd.Series(BITS, index), pd.Series(SCORE, index, name="p")
    assert gl.roc_auc(y, scores.reset_index()) == 1
    with pytest.raises(ValueError, match="same key 'patient_id' in another order"):
        gl.roc_auc(y, scores[::-1].reset_index())


@pytest.mark.parametrize("option", ["by", "clusters"])
def test_the_name_of_a_column_is_no_group(option):
    for scores in (SCORE, gl.Head(SCORE[:, None], np.ones((1, 1)))):
        with pytest.raises(ValueError, match=rf"{option}=table\['site'\]"):
            gl.evaluate(BITS, scores, "roc_auc", confidence_level=0.9, **{option: "site"})


def test_dates_decimals_and_bytes():
    days = np.array(["2020-01-01", "2020-01-02"] * 2, "M8[ns]")
    report = gl.evaluate(BITS, [Decimal(str(score)) for score in SCORE], "roc_auc", by=days)
    assert {str(day)[:10]: own["roc_auc"] for day, own in report.groups.items()} == {"2020-01-01": 1, "2020-01-02": 1}
    classes = np.array(NAMES, "S")
    assert gl.evaluate(classes[Y], P, "accuracy", classes=classes)["accuracy"] == 0.75


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_models_columns_in_any_library(library):
    columns = {"a": SCORE, "b": 1 - SCORE, "label": BITS}
    model = gl.fit(GaussianNB(), library(columns), "label")
    assert model.loss(library(dict(reversed(columns.items()))), "label", "classiferror") == 0


def test_a_model_passes_over_no_argument():
    with pytest.raises(ValueError, match="y is given without X"):
        gl.fit(GaussianNB(), SCORE[:, None], BITS).evaluate(y=BITS[::-1])
    with pytest.raises(ValueError, match=r"such as GaussianNB\(\)"):
        gl.validate(GaussianNB, SCORE[:, None], BITS)
    with pytest.raises(ValueError, match="groups must hold one value for each row"):
        gl.validate(GaussianNB(), SCORE[:, None], BITS, groups="patient")


def accuracy(line):
    return run(f"evaluate {line} --json")["metrics"]["accuracy"]


def test_the_command_matches_columns_to_names(folder):
    table().assign(label=Y, rowIndex=[7, 3, 9, 4]).to_csv("t.csv", index=False)
    for more in ("", "--scores emu,cat,dog"):
        assert accuracy(f"t.csv --names cat,dog,emu {more}") == 0.75
    assert "pass --names in the place of --classes" in run("evaluate t.csv --classes cat,dog,emu", code=2)


def test_other_spellings_of_the_array_of_classes(folder):
    np.savez("s.npz", Label=np.array(NAMES)[Y], Scores=P[:, ::-1], class_names=NAMES[::-1])
    savemat("s.mat", {"label": Y + 1, "score": P[:, ::-1], "ClassNames": [3, 2, 1]})
    assert accuracy("s.npz") == accuracy("s.mat") == 0.75
    assert "another order" in run("evaluate s.npz --classes cat,dog,emu", code=2)


def test_two_identifiers_that_share_no_value(folder):
    write("path,p\ntest/b.png,.9\ntest/a.png,.1\n", "s.csv")
    write("image_id,label\na,0\nb,1\n", "y.csv")
    assert "do not list the rows alike" in run("evaluate s.csv y.csv", code=2)


@pytest.mark.parametrize("order", [[3, 2, 1, 0], [2, 0, 3, 1]])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_sorted_scores_beside_labels_without_an_index(folder, suffix, order):
    scores = pd.DataFrame({"p": SCORE})
    scores = scores[::-1] if order[0] == 3 else scores.iloc[order]
    write("label\n0\n0\n1\n1\n", "y.csv")
    line = f"s.{suffix} y.csv --kind probabilities"
    getattr(scores, f"to_{suffix}")(f"s.{suffix}")
    assert "the rows were reordered" in run(f"evaluate {line}", code=2)
    getattr(scores.sort_index(), f"to_{suffix}")(f"s.{suffix}")
    assert accuracy(line) == 1


def test_the_shards_of_two_ranks_beside_labels_without_an_index(folder):
    write("index,p\n0,.1\n2,.8\n", "rank0.csv")
    write("index,p\n1,.2\n3,.9\n", "rank1.csv")
    np.save("y.npy", BITS)
    assert "the rows were reordered" in run("evaluate 'rank*.csv' y.npy --kind probabilities", code=2)
    pd.DataFrame({"label": BITS}).reset_index().to_csv("y.csv", index=False)
    assert accuracy("'rank*.csv' y.csv --kind probabilities") == 1


def test_shards_must_agree_on_the_name_of_their_one_score(folder):
    write("label,score_a\n0,.1\n1,.8\n", "part0.csv")
    write("label,score_b\n0,.2\n1,.9\n", "part1.csv")
    assert "give the column one name" in run("evaluate 'part*.csv' --kind probabilities", code=2)
    write("label,Score_A\n0,.2\n1,.9\n", "part1.csv")
    assert accuracy("'part*.csv' --kind probabilities") == 1


def test_the_listed_columns_of_a_reference_pair_by_name(folder):
    table().assign(label=Y).to_csv("s.csv", index=False)
    table(pattern="t_{}").to_csv("r.csv", index=False)
    line = "s.csv --kind probabilities --scores cat,dog,emu --reference r.csv --reference-scores t_emu,t_dog,t_cat"
    assert run(f"evaluate {line} --metrics kl --json")["metrics"] == {"kl": 0}


def test_a_confidence_is_not_taken_for_the_score_of_a_class(folder):
    write("id,label,score\n1,0,.9\n2,1,.8\n3,1,.6\n", "s.csv")
    write("id,label\n3,0\n1,0\n2,1\n", "y.csv")
    assert "--scores label --kind labels" in run("evaluate s.csv --labels y.csv --kind probabilities", code=2)
    assert accuracy("s.csv --labels y.csv --scores label --kind labels") == pytest.approx(2 / 3)
    assert accuracy("s.csv --labels y.csv --scores score --kind probabilities") == pytest.approx(1 / 3)


def test_a_second_header_is_no_row(folder):
    write("label,guess\na,a\nb,a\nlabel,guess\nb,b\n")
    assert "repeats its header at row 2" in run("evaluate t.csv --kind labels", code=2)
    assert accuracy("t.csv --kind labels --classes a,b,label,guess") == 0.5


def test_codes_that_are_one_number_stay_apart(folder):
    write("label,guess,version\n1,1,3.1\n0,1,3.10\n0,0,3.9\n")
    assert set(run("evaluate t.csv --kind labels --by version --json")["groups"]) == {"3.1", "3.10", "3.9"}


def test_rank_takes_no_spread_for_a_method_and_drops_none(folder):
    write("data,A,A_std,B,B_std\nx,.9,.01,.8,.02\ny,.8,.02,.7,.01\n")
    assert "'A_std' in t.csv does not seem to be a method" in run("rank t.csv --higher-is-better", code=2)
    assert run("rank t.csv --higher-is-better --methods A,B --json")["metrics"] == {"A": 1, "B": 2}
    write("data,A,B,C\nx,.9*,.8,.7\ny,.8*,.7,.6\n")
    assert "'.9*', which is not clearly a number" in run("rank t.csv --higher-is-better", code=2)
    write("noise,A,B\n0.1 sd,.9,.8\n0.2 sd,.8,.7\n")
    assert run("rank t.csv --higher-is-better --json")["metrics"] == {"A": 1, "B": 2}
