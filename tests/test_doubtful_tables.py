"""Tables that could be read in two ways give the right value, or an error whose advice does."""

import io
import pickle
from functools import partial

import dask.array
import numpy as np
import pandas as pd
import pytest
import torch

import gpuloss as gl

from .support.command import run, write

P = np.array([[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], [0.2, 0.3, 0.5], [0.5, 0.25, 0.25]])
Y = np.array([0, 1, 2, 1])
NAMES = ["cat", "dog", "emu"]
TEXT = np.array(NAMES)[Y]
BITS, SCORE = np.array([0, 0, 1, 1]), np.array([0.1, 0.2, 0.8, 0.9])
BACKWARDS = pd.DataFrame(P[:, ::-1], columns=["p_2", "p_1", "p_0"])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def accuracy(y, scores, **options):
    return gl.evaluate(y, scores, "accuracy", **options)["accuracy"]


@pytest.mark.parametrize("y", [Y, TEXT], ids=["indices", "text"])
@pytest.mark.parametrize(("scores", "name"), [(P, "age"), (np.log(P), "entropy")], ids=["age", "entropy"])
def test_a_spare_column_is_no_class(y, scores, name):
    frame = pd.DataFrame(scores, columns=NAMES).assign(**{name: [0.8, 0.9, 1.03, 1.04]})
    with pytest.raises(ValueError, match=f"'{name}'.*pass only the columns of scores"):
        accuracy(y, frame)
    with pytest.raises(ValueError, match=f"'{name}'"):
        gl.Evaluator("accuracy").update(y, frame)
    assert accuracy(y, frame[NAMES]) == 0.75


def test_a_column_that_no_label_names_is_a_class_only_with_evidence():
    y, logits = ["cat", "dog", "dog", "dog"], pd.DataFrame(np.log(P), columns=NAMES)
    with pytest.raises(ValueError, match=r"no row has the label 'emu'.*classes="):
        accuracy(y, logits)
    assert accuracy(y, logits, classes=NAMES) == accuracy(y, np.exp(logits)) == 0.5


def stream_of(y, frame, **options):
    evaluator = gl.Evaluator("accuracy", **options)
    evaluator.update(y, frame)
    return evaluator


def reloaded(evaluator):
    evaluator.save(file := io.BytesIO())
    return gl.Evaluator.load(file)


def test_a_stream_reports_no_column_that_its_labels_never_name(backend):
    frame = pd.DataFrame(np.log(P), columns=NAMES).assign(age=[31.5, 47.2, 19.9, 60.1])
    evaluator = stream_of(TEXT, frame)
    evaluator.update(TEXT, frame)
    for same in (evaluator, reloaded(evaluator), gl.Evaluator("accuracy").merge(evaluator).merge(evaluator)):
        with pytest.raises(ValueError, match=r"no row has the label 'age'.*pass only the columns of scores"):
            same.result()
    assert stream_of(TEXT, frame[NAMES]).result()["accuracy"] == 0.75


def test_a_later_batch_or_another_stream_shows_a_column_to_be_a_class(backend):
    logits = pd.DataFrame(np.log(P), columns=NAMES)
    first, second = stream_of(TEXT[:2], logits[:2]), stream_of(TEXT[2:], logits[2:])
    assert reloaded(first).merge(second).result()["accuracy"] == 0.75
    with pytest.raises(ValueError, match="weights"):
        first.update(TEXT[2:], logits[2:], weights=[1, 2, 3])
    with pytest.raises(ValueError, match=r"no row has the label 'emu'.*classes=.*merges this one"):
        first.result()
    assert gl.Evaluator("accuracy", classes=NAMES).merge(first).result()["accuracy"] == 1
    first.update(TEXT[2:], logits[2:])
    assert first.result()["accuracy"] == 0.75


def test_an_empty_evaluator_keeps_to_its_own_classes():
    with pytest.raises(ValueError, match="differ in classes"):
        gl.Evaluator("accuracy", classes=NAMES[::-1]).merge(stream_of(TEXT, P, classes=NAMES))
    assert gl.Evaluator("accuracy", classes=range(3)).merge(stream_of(Y, P)).result()["accuracy"] == 0.75


@pytest.mark.parametrize(
    ("scores", "name", "values"),
    [
        (np.log(P), "row", [-9.5, -8.5, -7.5, 6.5]),
        (np.log(P), "age", [31.5, 47.2, 19.9, 60.1]),
        (np.log(P), "scale", -0.6),
        (np.log(P), "site", [-4, 3, -2, -4]),
        (P, "value", [0.04, 0.9, 0.3, 0.11]),
    ],
)
def test_a_prefix_does_not_vouch_for_a_column_that_stands_out(scores, name, values):
    frame = pd.DataFrame(scores, columns=NAMES).assign(**{name: values}).add_prefix("p_")
    frame.assign(label=TEXT).to_csv("t.csv", index=False)
    for call in (lambda: accuracy(TEXT, frame), stream_of(TEXT, frame).result):
        with pytest.raises(ValueError, match=f"no row has the label '(p_)?{name}'"):
            call()
    assert f"no row has the label 'p_{name}'" in run("evaluate t.csv", code=2)
    assert run("evaluate t.csv --scores p_cat,p_dog,p_emu --json")["metrics"]["accuracy"] == 0.75


def test_a_prefix_vouches_for_a_class_that_is_like_the_others():
    y, frame = ["cat", "dog", "dog", "dog"], pd.DataFrame(np.log(P), columns=NAMES).add_prefix("logit_")
    frame.assign(label=y).to_csv("t.csv", index=False)
    assert accuracy(y, frame) == stream_of(y, frame).result()["accuracy"] == 0.5
    assert run("evaluate t.csv --json")["metrics"]["accuracy"] == 0.5


@pytest.mark.parametrize("k", [2, 5])
@pytest.mark.parametrize("from_one", ["y", "scores"])
def test_hard_labels_that_count_from_one_on_one_side(backend, k, from_one):
    y = np.arange(40) % k
    sides = {"y": y, "scores": np.where(np.arange(40) < 10, (y + 1) % k, y)}
    shifted = sides | {from_one: sides[from_one] + 1}
    for call in (accuracy, partial(gl.loss, name="classiferror", reduction="none")):
        call(np.arange(40) % (k + 1), np.arange(40) % (k + 1), kind="labels")  # which may be remembered
        with pytest.raises(
            ValueError, match=rf"{from_one} seems to count the classes from 1.*classes=range\({k + 1}\)"
        ):
            call(**shifted, kind="labels")
    assert accuracy(**sides, kind="labels") == 0.75
    assert accuracy(**shifted, kind="labels", classes=range(k + 1)) == np.mean(shifted["y"] == shifted["scores"])


MANY = np.arange(60) % 3
GUESSES = np.where(np.arange(60) < 15, (MANY + 1) % 3, MANY)


def test_the_advice_on_numbering_leaves_ignored_labels_alone():
    y = np.append(MANY + 1, [255, 255]).astype(np.uint8)
    with pytest.raises(ValueError, match="add 1 to scores"):
        accuracy(y, predicted := np.append(GUESSES, [0, 1]), kind="labels", ignore=255)
    assert accuracy(y, predicted + 1, kind="labels", ignore=255) == 0.75


@pytest.mark.parametrize("codes", [[3, 4, 5], [2, 3, 4], [10, 20, 30]], ids=str)
@pytest.mark.parametrize("library", [np, dask.array], ids=["numpy", "dask"])
def test_codes_against_the_places_of_their_classes(codes, library):
    y = np.array(codes)[MANY]
    with pytest.raises(ValueError, match=r"no class in common.*numpy.unique\(y\)\[scores\]|add 2 to scores"):
        accuracy(library.asarray(y), library.asarray(GUESSES), kind="labels")
    with pytest.raises(ValueError, match=r"numpy.asarray\(classes\)\[scores\]"):
        stream_of(y, GUESSES, kind="labels", classes=codes)
    assert accuracy(y, np.unique(y)[GUESSES], kind="labels") == 0.75


def test_only_names_for_all_classes_vouch_for_their_numbering():
    with pytest.raises(ValueError, match="add 1 to scores"):
        accuracy(MANY + 1, GUESSES, kind="labels", names=dict(enumerate(NAMES, 1)))
    assert accuracy(MANY + 1, GUESSES, kind="labels", names=["none", *NAMES]) == 10 / 60


def test_dask_holds_names_to_the_same_rule():
    y, predicted = dask.array.from_array(MANY + 1, chunks=25), dask.array.from_array(GUESSES, chunks=25)
    with pytest.raises(ValueError, match="add 1 to scores"):
        accuracy(y, predicted, kind="labels", names=dict(enumerate(NAMES, 1)))


def test_a_stream_of_predictions_that_count_from_one():
    with pytest.raises(ValueError, match="If the predictions count from 1, subtract 1"):
        stream_of(MANY, GUESSES + 1, kind="labels", classes=range(3))


def test_the_command_holds_columns_that_pair_by_position_to_the_rules_of_the_library():
    pd.DataFrame({"hasTumor": BITS, "tumor": SCORE, "normal": 1 - SCORE}).to_csv("t.csv", index=False)
    line = "evaluate t.csv --label hasTumor --kind probabilities --scores"
    assert "Swap the two columns" in run(f"{line} tumor,normal", code=2)
    assert run(f"{line} normal,tumor --json")["metrics"]["roc_auc"] == 1
    pd.DataFrame(np.log(P), columns=NAMES).assign(height=[9.1, -8.5, -7.2, 9.9], label=Y).to_csv("t.csv", index=False)
    line = "evaluate t.csv --scores cat,dog,emu"
    assert "--classes 0,1,2,3" in run(f"{line},height", code=2)
    assert run(f"{line},height --classes 0,1,2,3 --json")["metrics"]["accuracy"] == 0.5
    assert run(f"{line} --json")["metrics"]["accuracy"] == 0.75


def test_scores_that_are_text_in_a_frame_are_no_key():
    frame = pd.DataFrame({"out": [f"array([{p}])" for p in SCORE], "step": [0.4, 0.1, 0.3, 0.2]})
    for call in (gl.roc_auc, gl.Evaluator("roc_auc").update):
        with pytest.raises(ValueError, match="must hold real numbers"):
            call(BITS, frame)


def test_a_spare_last_column_beside_labels_that_are_indices(backend):
    frame = pd.DataFrame(np.log(P), columns=NAMES).assign(latency=[9.1, -8.5, -7.2, 9.9])
    for call in (lambda: accuracy(Y, frame), reloaded(stream_of(Y, frame)).result):
        with pytest.raises(ValueError, match=r"no row has the label 3.*classes=range\(4\)"):
            call()
    assert accuracy(Y, frame, classes=range(4)) == 0.5
    assert gl.Evaluator("accuracy", classes=range(4)).merge(stream_of(Y, frame)).result()["accuracy"] == 0.5
    evaluator = stream_of(Y[:2], frame[NAMES][:2])
    for row in (0, 1, 2):  # as plain arrays, which a stream may take without a look at their values
        evaluator.update(Y[row : row + 1], np.log(P)[row : row + 1])
    assert evaluator.result()["accuracy"] == 1


def test_a_spare_column_beside_listed_classes_is_never_to_be_paired_by_position():
    frame = pd.DataFrame(np.log(P), columns=NAMES).assign(latency=9.5)
    with pytest.raises(ValueError, match=r"pass only the columns of scores$"):
        accuracy(TEXT, frame, classes=NAMES)


@pytest.mark.parametrize("columns", [["p_fraud", "p_legit"], ["toxic", "nontoxic"], ["logit", "prob"]], ids=str)
def test_two_columns_that_are_not_those_of_0_and_1(columns):
    y, frame = pd.Series(BITS, name="is_fraud"), pd.DataFrame(np.c_[SCORE, 1 - SCORE], columns=columns)
    with pytest.raises(ValueError, match=columns[0]):
        gl.roc_auc(y, frame, kind="probabilities")
    if columns[0] != "logit":
        assert gl.roc_auc(y, frame[columns[::-1]], kind="probabilities") == 1


def test_a_class_that_a_first_batch_lacks_keeps_the_spelling_of_its_column():
    y, frame = ["boston", "new york"], pd.DataFrame(P[:2], columns=["p_boston", "p_new_york", "p_austin"])
    with pytest.raises(ValueError, match="or as 'new york' in classes="):
        stream_of(y[:1], frame[:1]).update(y[1:], frame[1:])
    assert stream_of(y, frame, classes=[*y, "austin"]).result()["accuracy"] == 1


def test_a_column_of_tensors_of_one_number():
    assert accuracy(pd.Series(list(torch.tensor(Y)), dtype=object), P) == 0.75


def test_the_command_takes_no_confidence_for_a_score():
    y, predicted = MANY % 2, GUESSES % 2
    names = np.array(["NEGATIVE", "POSITIVE"])
    pd.DataFrame({"label": y, "pred": names[predicted], "score": np.linspace(0.5, 1, 60)}).to_csv("t.csv", index=False)
    assert "the confidence in a prediction such as 'pred'" in run("evaluate t.csv --kind probabilities", code=2)
    assert run("evaluate t.csv --kind probabilities --scores score --json")["metrics"]["recall"] == 1
    pd.read_csv("t.csv").assign(score=[np.nan, *[0.9] * 59]).to_csv("t.csv", index=False)
    assert "the confidence in" in run("evaluate t.csv --kind probabilities --drop-missing", code=2)


@pytest.mark.parametrize(
    "columns",
    [
        {"cosine": 0.7 + MANY % 2 / 5, "sex": ["f"] * 30 + ["m"] * 30},
        {"score": MANY % 2 - 0.5, "box": "[10.5, 3.0]"},
        {"on_time": MANY % 2 - 0.5},
        {"p_loss": MANY % 2 - 0.5},
        {"m0": MANY % 2 - 0.5},
    ],
    ids=lambda columns: next(iter(columns)),
)
def test_the_command_takes_an_ordinary_lone_score(columns):
    pd.DataFrame({"label": MANY % 2, **columns}).to_csv("t.csv", index=False)
    assert run("evaluate t.csv --metrics roc_auc --json")["metrics"]["roc_auc"] == 1


def test_an_ignored_label_may_name_a_column_that_is_not_chosen():
    pd.DataFrame(np.log(P), columns=NAMES).assign(label=TEXT).to_csv("t.csv", index=False)
    found = run("evaluate t.csv --ignore emu --scores cat,dog --kind logits --json")
    assert found["metrics"]["accuracy"] == pytest.approx(2 / 3)


def test_a_series_of_labels_beside_a_dask_array():
    assert accuracy(pd.Series(MANY), dask.array.from_array(GUESSES, chunks=25), kind="labels") == 0.75


@pytest.mark.parametrize("written", ["[{}]", "tensor({})", "[0.5, {}]"])
@pytest.mark.parametrize("others", [{}, {"prediction": BITS}], ids=["alone", "beside numbers"])
def test_the_command_names_scores_that_were_saved_as_text(written, others):
    pd.DataFrame({"label": BITS, "p": map(written.format, SCORE), **others}).to_csv("t.csv", index=False)
    assert "in the column 'p'. If it holds the scores, save them as plain numbers" in run("evaluate t.csv", code=2)


def test_the_command_scores_no_loss_that_is_left_over():
    pd.DataFrame({"label": BITS, "val_loss": SCORE}).to_csv("t.csv", index=False)
    assert "pass --scores val_loss" in run("evaluate t.csv --metrics roc_auc", code=2)
    assert run("evaluate t.csv --scores val_loss --metrics roc_auc --json")["metrics"]["roc_auc"] == 1


@pytest.mark.parametrize("name", ["ids", "indices", "sample_ids"])
def test_a_key_may_have_a_plural_name(name):
    np.savez("s.npz", scores=SCORE[::-1], **{name: [3, 2, 1, 0]})
    np.save("y.npy", BITS)
    assert "the rows were reordered" in run("evaluate s.npz y.npy --metrics roc_auc", code=2)


@pytest.mark.parametrize("prefix", ["", "logit_"])
def test_the_class_of_ignored_rows_keeps_its_column(prefix):
    y, logits = [*TEXT, *["cat"] * 6], np.log(P)[[0, 1, 2, 3, *[0] * 6]]
    pd.DataFrame(logits, columns=NAMES).add_prefix(prefix).assign(label=y).to_csv("t.csv", index=False)
    assert run("evaluate t.csv --ignore cat --json")["metrics"]["accuracy"] == pytest.approx(2 / 3)


def test_a_mask_of_255_against_one_of_1(backend):
    mask, predicted = np.uint8([[0, 255], [255, 255]]), np.array([[False, True], [True, False]])
    assert accuracy(mask, predicted.astype(np.uint8) * 255, kind="labels") == 0.75  # which may be remembered
    with pytest.raises(ValueError, match="If 255 is the class 1"):
        accuracy(mask, predicted.astype(np.uint8), kind="labels")
    with pytest.raises(ValueError, match="If 255 is the class 1, write it as 1"):
        accuracy(mask, predicted, kind="labels")
    assert accuracy(mask == 255, predicted, kind="labels") == 0.75
    assert accuracy(mask, predicted, kind="labels", ignore=255) == 1


def test_hard_labels_may_lack_a_class_on_either_side():
    y = np.repeat([1, 2, 3], [20, 20, 1])
    assert accuracy(y, np.repeat([0, 1, 2], [1, 19, 21]), kind="labels") == 39 / 41
    assert accuracy([1, 2], [0, 1], kind="labels") == 0


def test_a_summary_with_the_prefix_of_the_scores_is_no_class():
    frame = pd.DataFrame(P, columns=NAMES).assign(sum=1.5).add_prefix("logit_")
    frame.assign(label=TEXT).to_csv("t.csv", index=False)
    assert "'logit_sum'" in run("evaluate t.csv", code=2)
    assert run("evaluate t.csv --classes cat,dog,emu --json")["metrics"]["accuracy"] == 0.75
    with pytest.raises(ValueError, match="'logit_sum'"):
        accuracy(TEXT, frame)


@pytest.mark.parametrize("prefix", ["", "p_"])
def test_a_class_may_be_called_id(prefix):
    rows = [[0.7, 0.1, 0.1, 0.1], [0.15, 0.8, 0.03, 0.02], [0.1, 0.1, 0.7, 0.1], [0.1, 0.1, 0.1, 0.7]]
    y, frame = ["en", "en", "de", "fr"], pd.DataFrame(rows, columns=["en", "id", "de", "fr"]).add_prefix(prefix)
    frame.assign(label=y).to_csv("t.csv", index=False)
    if not prefix:
        assert "no row has the label 'id'" in run("evaluate t.csv", code=2)
    listed = "" if prefix else "--classes en,id,de,fr"
    assert run(f"evaluate t.csv --json {listed}")["metrics"]["accuracy"] == accuracy(y, frame) == 0.75


def test_the_order_of_two_columns_names_no_positive_class():
    y = ["cancer", "cancer", "healthy"]
    frame = pd.DataFrame([[0.9, 0.1], [0.2, 0.8], [0.1, 0.9]], columns=["cancer", "healthy"])
    evaluator = gl.Evaluator(kind="probabilities")
    evaluator.update(y, frame)
    assert "recall" not in pickle.loads(pickle.dumps(evaluator)).result()
    for options in ({"metrics": "recall"}, {"metrics": "classifcost", "cost": {"fn": 100, "fp": 1}}):
        with pytest.raises(ValueError, match="positive='cancer' or positive='healthy'"):
            gl.evaluate(y, frame, kind="probabilities", **options)
    for options in ({"positive": "cancer"}, {"classes": ["healthy", "cancer"]}):
        assert gl.evaluate(y, frame, "recall", kind="probabilities", **options)["recall"] == 0.5


def test_an_unnamed_reference_beside_scores_that_are_reordered():
    options = {"reference": P, "kind": "probabilities"}
    with pytest.raises(ValueError, match="those of reference have no names"):
        gl.evaluate(Y, BACKWARDS, **options)
    assert gl.evaluate(Y, BACKWARDS, classes=[0, 1, 2], **options)["kl"] == 0
    assert gl.evaluate(TEXT, pd.DataFrame(P, columns=NAMES).iloc[:, ::-1], classes=NAMES, **options)["kl"] == 0


def test_single_scores_of_opposite_classes():
    ours, theirs = pd.Series(SCORE, name="p"), pd.Series(1 - SCORE, name="p_0")
    with pytest.raises(ValueError, match="all must score one class"):
        gl.compare(BITS, {"a": ours, "b": theirs}, "roc_auc", classes=[1, 0])
    with pytest.raises(ValueError, match="all must score one class"):
        gl.evaluate(None, ours, reference=theirs, kind="probabilities")
    for name, column in (("a", ours), ("b", theirs), ("y", pd.Series(BITS, name="label"))):
        column.to_csv(f"{name}.csv", index=False)
    for line in ("compare a.csv b.csv --labels y.csv", "evaluate a.csv y.csv --reference b.csv"):
        assert "convert this one instead" in run(f"{line} --kind probabilities", code=2)
        assert "all must score one class" in run(f"{line} --kind probabilities --classes 1,0", code=2)


def test_a_score_that_denies_the_second_class():
    y, score = ["ok", "ok", "bad", "bad"], pd.Series(1 - SCORE, name="p_not_bad")
    with pytest.raises(ValueError, match="reverse classes="):
        gl.roc_auc(y, score, classes=["ok", "bad"])
    assert gl.roc_auc(y, score, classes=["bad", "ok"]) == 1


def test_a_stream_holds_one_score_to_its_name():
    evaluator, other = gl.Evaluator("roc_auc"), gl.Evaluator("roc_auc")
    for name in ("p_spam_fold1", "p_spam_fold2", None):
        evaluator.update(BITS, pd.Series(SCORE, name=name))
    with pytest.raises(ValueError, match="give them one name"):
        evaluator.update(BITS, pd.Series(1 - SCORE, name="p_ham"))
    other.update(BITS, pd.Series(1 - SCORE, name="p_ham"))
    with pytest.raises(ValueError, match="cannot be merged"):
        evaluator.merge(other)
    assert evaluator.result()["roc_auc"] == 1


@pytest.mark.parametrize(
    "column",
    [{"dataset": [3, 11, 15, 29]}, {"Unnamed: 0": range(4)}, {"rows": [150, 900, 40, 70]}, {"seconds": 9.5 + Y}],
    ids=lambda column: next(iter(column)),
)
def test_a_column_that_is_no_method(column):
    table = pd.DataFrame(column | {"A": SCORE / 2, "B": SCORE})
    with pytest.raises(ValueError, match="does not seem to be a method"):
        gl.stats.friedman(table, True)
    assert gl.stats.friedman(table.set_index(list(column)), True).mean_ranks.tolist() == [2, 1]
    assert len(gl.stats.friedman(table, True, names=list(table)).mean_ranks) == 3


def test_rank_refuses_a_column_of_seconds():
    write("dataset,seconds,A,B\nx,12.5,0.8,0.9\ny,3.25,0.7,0.75\n")
    assert "'seconds'" in run("rank t.csv --higher-is-better", code=2)


def streamed(frame, keyed_by, parts=1):
    """Each part goes to an evaluator of its own, which is saved and merged."""
    whole = gl.Evaluator("accuracy", kind="probabilities", confidence_level=0.95)
    for rows in np.array_split(np.arange(len(frame)), parts):
        part, own = frame.iloc[rows], gl.Evaluator("accuracy", kind="probabilities", confidence_level=0.95)
        own.update(part.y.to_numpy(), part[["id", "p"]] if keyed_by == "column" else part.set_index("id").p)
        own.save(file := io.BytesIO())
        whole.merge(gl.Evaluator.load(file))
    return whole


@pytest.mark.parametrize("keyed_by", ["column", "index"])
@pytest.mark.parametrize("ids", [np.arange(12) * 7, list("abcdefghijkl")], ids=["numbers", "text"])
def test_compare_holds_evaluators_to_their_keys(rng, keyed_by, ids):
    frame = pd.DataFrame({"id": ids, "y": np.arange(12) // 6, "p": rng.random(12)})
    first = streamed(frame, keyed_by)
    assert gl.compare({"a": first, "b": streamed(frame, keyed_by, 3)}).pairs["a", "b"].pvalue == 1
    with pytest.raises(ValueError, match="keys are the same, but in another order"):
        gl.compare({"a": first, "b": streamed(frame.iloc[[1, 0, *range(2, 12)]], keyed_by, 2)})
    with pytest.raises(ValueError, match="their keys differ"):
        gl.compare({"a": first, "b": streamed(frame.assign(id=frame.id * 2), keyed_by)})


def test_default_indexes_say_nothing_against_two_evaluators(rng):
    scores, evaluators = pd.Series(rng.random(8)), {}
    for name in ("sliced", "renumbered"):
        evaluators[name] = gl.Evaluator("accuracy", kind="probabilities", confidence_level=0.95)
        for part in (scores[:4], scores[4:]):
            evaluators[name].update(BITS, part if name == "sliced" else part.reset_index(drop=True))
    assert gl.compare(evaluators).pairs["sliced", "renumbered"].pvalue == 1


@pytest.mark.parametrize("multilabel", [False, True])
def test_a_shared_column_that_never_repeats_is_not_scored(multilabel):
    y, wrong = (pd.DataFrame({"patient": [11, 12, 13, 14], "y": own}) for own in (BITS, 1 - BITS))
    with pytest.raises(ValueError, match=r"set_index\('patient'\)"):
        accuracy(y, wrong, kind="labels", multilabel=multilabel)
    assert accuracy(y.set_index("patient"), wrong.set_index("patient"), kind="labels", multilabel=multilabel) == 0


@pytest.mark.parametrize(
    ("y", "ids"),
    [
        (pd.DataFrame({"image_id": list("abcd"), "y": BITS}), ["d.png", "c.png", "b.png", "a.png"]),
        (pd.Series(BITS), [4, 3, 2, 1]),
        (pd.Series(BITS, index=[11, 12, 13, 14]), ["14", "13", "12", "11"]),
    ],
    ids=["spelling", "from 1", "text"],
)
def test_keys_that_are_written_differently(y, ids):
    with pytest.raises(ValueError, match="key"):
        gl.roc_auc(y, pd.DataFrame({"id": ids, "p": SCORE[::-1]}))
    assert gl.roc_auc(y, pd.DataFrame({"id": [1, 2, 3, 4], "p": SCORE})) == 1


def test_rows_that_name_their_columns():
    rows = [row for _, row in BACKWARDS.iterrows()]
    assert accuracy(Y, rows) == accuracy(Y, list(BACKWARDS.itertuples(index=False))) == 0.75
    evaluator = gl.Evaluator("accuracy", classes=NAMES)
    for label, row in zip(TEXT, rows, strict=True):
        evaluator.update(label, row.set_axis(NAMES[::-1]))
    assert evaluator.result()["accuracy"] == 0.75


def test_the_command_sees_files_and_labels_in_another_order():
    pd.DataFrame({"path": [f"img/{name}.png" for name in "dcba"], "p": SCORE[::-1]}).to_csv("s.csv", index=False)
    pd.DataFrame({"name": list("abcd"), "label": BITS}).to_csv("y.csv", index=False)
    assert "name the same files in another order" in run("evaluate s.csv y.csv", code=2)
    pd.Series(BITS, name="label")[::-1].to_csv("y.csv")
    pd.Series(SCORE, name="p").to_csv("s.csv", index=False)
    assert "in y.csv says that the rows were reordered, and s.csv has no" in run("evaluate s.csv y.csv", code=2)


def test_a_second_file_without_the_named_scores_holds_the_labels():
    pd.DataFrame({"id": range(4), "label": 1, "score": SCORE}).to_csv("s.csv", index=False)
    pd.DataFrame({"id": range(4), "label": BITS}).to_csv("y.csv", index=False)
    assert run("evaluate s.csv y.csv --scores score --metrics roc_auc --json")["metrics"]["roc_auc"] == 1


def test_a_head_of_two_dtypes():
    hidden, layer = torch.tensor(P, dtype=torch.bfloat16), torch.eye(3)
    assert accuracy(Y, gl.Head(hidden, layer)) == 0.75
    with pytest.raises(ValueError, match=r"hidden is torch\.float32, but layer is torch\.bfloat16"):
        gl.Head(hidden.float(), layer.bfloat16())
    with pytest.raises(ValueError, match="gave DataFrame"):
        accuracy(Y, gl.Head(P, pd.DataFrame))


def test_a_shard_without_the_named_scores_is_not_taken_for_labels():
    for name in "pq":
        pd.DataFrame({"label": BITS, name: SCORE}).to_csv(f"{name}.csv", index=False)
    assert "q.csv has no 'p'" in run("evaluate p.csv q.csv --scores p", code=2)


def test_predict_takes_no_positive_class_from_two_columns():
    frame, options = pd.DataFrame({"cancer": [0.3], "healthy": [0.7]}), {"kind": "probabilities"}
    assert gl.predict(frame, **options).tolist() == ["healthy"]
    options["cost"] = {"fn": 9, "fp": 1}
    with pytest.raises(ValueError, match="positive='cancer'"):
        gl.predict(frame, **options)
    assert gl.predict(frame, positive="cancer", **options).tolist() == ["cancer"]


@pytest.mark.parametrize(
    ("name", "classes"),
    [("efficientnet_b0", None), ("gpt_0_shot", None), ("dropout_0", [0, 1]), ("non_linear", [0, 1])],
)
def test_a_model_is_not_taken_for_the_negative_class(name, classes):
    models = {own: pd.Series(SCORE, name=own) for own in (name, "other")}
    assert gl.compare(BITS, models, "roc_auc", classes=classes).values[name].estimate == 1


@pytest.mark.parametrize("name", ["default0", "CHURN0", "isFraud0", "c0", "xgb_c0"])
def test_a_zero_joined_to_a_word_names_the_negative_class(name):
    scores = 1 - pd.Series(SCORE, name=name)
    with pytest.raises(ValueError, match="named after the class 0"):
        gl.roc_auc(BITS, scores)
    with pytest.raises(ValueError, match="named after the class 0"):
        gl.Evaluator(["roc_auc"]).update(BITS, scores)
    scores.to_frame().assign(label=BITS).to_csv("s.csv", index=False)
    assert "named after the class 0" in run(f"evaluate s.csv --scores {name} --metrics roc_auc", code=2)
    assert gl.roc_auc(BITS, scores, classes=[1, 0]) == 1


def test_names_of_hard_labels_and_other_denials_say_nothing_of_a_class():
    models = {name: pd.Series(Y, name=name) for name in ("pred_0", "pred_1")}
    assert gl.compare(Y, models, kind="labels").values["pred_0"].estimate == 1
    y = np.array(["ham", "spam"])[BITS]
    assert gl.roc_auc(y, pd.Series(SCORE, name="p_spam_no_aug"), classes=["ham", "spam"]) == 1


@pytest.mark.parametrize("column", [{"max_logit": 0.5}, {"hit": [1, 1, 1, 0]}], ids=["summary", "flags"])
def test_a_spare_column_beside_logits(column):
    frame = pd.DataFrame(np.log(P), columns=NAMES).assign(**column)
    for call in (lambda: accuracy(Y, frame), lambda: gl.predict(frame)):
        with pytest.raises(ValueError, match=f"'{next(iter(column))}'"):
            call()


def test_a_method_may_be_far_worse_than_the_others():
    table = pd.DataFrame({"A": SCORE / 2, "B": SCORE, "svm": SCORE + 2})
    assert gl.stats.friedman(table, False).mean_ranks.tolist() == [1, 2, 3]
    for name in ("train_time", "mean", "A_std"):
        with pytest.raises(ValueError, match=name):
            gl.stats.friedman(table.assign(**{name: SCORE}), False)


def test_thresholds_go_by_name_where_two_tables_differ_in_order():
    truth, scores = (pd.DataFrame(own, columns=NAMES) for own in (np.eye(3)[Y], P))
    with pytest.raises(ValueError, match="a mapping from each label's name"):
        accuracy(truth, scores.iloc[:, ::-1], multilabel=True, threshold=[0.6, 0.25, 0.4])
    thresholds = dict(zip(NAMES, [0.6, 0.25, 0.4], strict=True))
    assert accuracy(truth, scores.iloc[:, ::-1], multilabel=True, threshold=thresholds) == pytest.approx(11 / 12)


def test_an_index_of_text_must_agree_with_a_key_column():
    y = pd.Series(BITS, index=list("abcd"))
    with pytest.raises(ValueError, match="the index of y and the key 'id' of scores differ"):
        gl.roc_auc(y, pd.DataFrame({"id": [f"{name}.png" for name in "dcba"], "p": SCORE[::-1]}))
    assert gl.roc_auc(y, pd.DataFrame({"id": list("wxyz"), "p": SCORE}, index=y.index)) == 1


def test_a_reference_that_may_score_another_class():
    ours, theirs = pd.Series(SCORE, name="p_spam"), pd.Series(SCORE, name="p_ham")
    with pytest.raises(ValueError, match=r"numpy\.asarray\(reference\)"):
        gl.evaluate(None, ours, reference=theirs, kind="probabilities")
    assert gl.evaluate(None, ours, reference=np.asarray(theirs), kind="probabilities")["kl"] == 0


def test_a_few_hard_labels_that_happen_to_differ_are_no_key():
    frame = pd.DataFrame({"age": [3, 7, 1, 9], "sex": BITS})
    assert accuracy(frame, frame, kind="labels", class_axis=None, classes=range(10)) == 1


@pytest.mark.parametrize("index", [pd.Index([None, *"abc"], dtype="string"), pd.Index([None, 5, 6, 7], dtype="Int64")])
def test_an_index_with_a_gap(index):
    y = pd.Series(BITS, index=index)
    assert gl.roc_auc(y, pd.Series(SCORE)) == gl.roc_auc(y, pd.Series(SCORE, index=index)) == 1


def test_a_list_of_rows_has_no_index():
    assert accuracy(pd.Series(Y, index=[3, 1, 0, 2]), list(BACKWARDS.itertuples(index=False))) == 0.75


def test_times_are_keys_in_any_unit_and_zone():
    times = pd.date_range("2020", periods=4, tz="UTC", unit="s")
    others, evaluators = times.as_unit("ns").tz_convert("Asia/Tokyo"), {}
    assert gl.roc_auc(pd.Series(BITS, index=times), pd.Series(SCORE, index=others)) == 1
    for name, index in (("a", times), ("b", others)):
        evaluators[name] = gl.Evaluator("accuracy", kind="probabilities", confidence_level=0.95)
        evaluators[name].update(BITS, pd.Series(SCORE, index=index))
    assert gl.compare(evaluators).pairs["a", "b"].pvalue == 1
