"""Input in the containers and shapes that ordinary programs have at hand."""

import numpy as np
import pytest
from scipy import sparse

import gpuloss as gl

from .support.oracle import close

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pa = pytest.importorskip("pyarrow")
torch = pytest.importorskip("torch")

P = np.array([[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], [0.2, 0.3, 0.5], [0.5, 0.25, 0.25]])
Y = np.array([0, 1, 2, 1])
MULTI = np.array([[1, 0, 0], [1, 1, 0], [0, 0, 1], [0, 0, 0]])

MATRICES = {
    "pandas vectors": lambda m: pd.Series(list(m), name="p_0"),
    "pandas lists": lambda m: pd.DataFrame({"p": m.tolist()}),
    "pandas tensors": lambda m: pd.Series(list(torch.tensor(m))),
    "from Parquet": lambda m: pa.table({"p": m.tolist()}).to_pandas()["p"],
    "polars lists": lambda m: pl.Series("p", m.tolist()),
    "polars arrays": lambda m: pl.DataFrame({"p": m}),
    "polars struct": lambda m: pl.DataFrame({f"p{i}": m[:, i] for i in range(3)}).to_struct(),
    "arrow lists": lambda m: pa.chunked_array([m[:1].tolist(), m[1:].tolist()]),
    "arrow table of lists": lambda m: pa.table({"id": [5, 6, 7, 8], "p": m.tolist()}),
    "arrow batch": lambda m: pa.record_batch(list(m.T), ["a", "b", "c"]),
    "rows with grad": lambda m: list(torch.tensor(m * 1.0, requires_grad=True)),
    "cells with grad": lambda m: [list(row) for row in torch.tensor(m * 1.0, requires_grad=True).bfloat16()],
}


def accuracy(y, scores, **options):
    return gl.evaluate(y, scores, "accuracy", **options)["accuracy"]


@pytest.mark.parametrize("matrix", MATRICES.values(), ids=MATRICES)
def test_a_matrix_in_any_container(matrix):
    evaluator = gl.Evaluator("accuracy")
    for _ in range(2):
        evaluator.update(Y, matrix(P))
    assert accuracy(Y, matrix(P)) == evaluator.result()["accuracy"] == 0.75
    assert accuracy(matrix(MULTI), matrix(P), kind="probabilities", multilabel=True) == close(10 / 12)


@pytest.mark.parametrize("thin", [sparse.csr_matrix, sparse.coo_array, lambda m: torch.tensor(m).to_sparse()])
def test_sparse_multilabel_truth(backend, thin):
    assert accuracy(thin(MULTI), P, kind="probabilities", multilabel=True) == close(10 / 12)
    assert accuracy(thin(MULTI), thin(P > 0.5), kind="labels", multilabel=True) == close(10 / 12)
    with pytest.raises(ValueError, match="scores is sparse"):
        accuracy(Y, thin(P))


def test_axes_of_length_one_come_and_go(backend):
    column = np.array([[1], [1], [1], [3]])
    report = gl.evaluate(Y[:, None], P, "accuracy", column, weights=column, clusters=column, confidence_level=0.9)
    assert (report["accuracy"], report.groups[3]["accuracy"]) == (0.5, 0)
    rng = np.random.default_rng(0)
    mask, logits, weights = rng.integers(2, size=(2, 1, 4, 5)), rng.normal(size=(2, 2, 4, 5)), rng.random((2, 1, 4, 5))
    expected = close(np.average(logits.argmax(1) == mask[:, 0], weights=weights[:, 0]))
    assert accuracy(mask, logits, kind="logits", class_axis=1, weights=weights) == expected
    assert accuracy(mask, logits.transpose(0, 2, 3, 1), kind="logits", weights=weights) == expected
    assert accuracy(mask, logits.argmax(1), kind="labels", weights=weights) == expected
    assert accuracy(mask[:, 0], np.diff(logits, axis=1), kind="logits", class_axis=None, weights=weights) == expected


@pytest.mark.parametrize(
    ("labels", "scores", "options"),
    [
        ((), (3,), {}),
        ((), (2,), {}),
        ((), (), {}),
        ((3,), (3,), {"multilabel": True}),
        ((5,), (5, 3), {}),
        ((4, 5), (3, 4, 5), {"class_axis": 1}),
    ],
)
@pytest.mark.parametrize("squeezes_labels", [False, True])
def test_a_squeezed_last_batch_of_one_row(backend, labels, scores, options, squeezes_labels):
    rng = np.random.default_rng(0)
    y, scores, weights = rng.integers(2, size=(7, *labels)), rng.normal(size=(7, *scores)), rng.random(7)
    evaluator = gl.Evaluator("log_loss", kind="logits", **options)
    evaluator.update(y[:6], scores[:6], weights[:6])
    evaluator.update(y[6:].squeeze() if squeezes_labels else y[6:], scores[6:].squeeze(), weights[6:].squeeze())
    assert evaluator.result()["log_loss"] == close(
        gl.loss(y, scores, "log_loss", kind="logits", weights=weights, **options)
    )


def test_text_predictions_need_no_classes(backend):
    assert accuracy(list("abcb"), list("abca"), kind="labels") == 0.75
    assert accuracy(list("aa"), list("aa"), kind="labels") == 1
    y, predicted = ["ill", "ill", "well", "well", "?"], ["ill", "well", "well", "well", "ill"]
    options = {"kind": "labels", "ignore": "?"}
    assert accuracy(y, predicted, **options) == 0.75
    with pytest.raises(ValueError, match="positive="):
        gl.evaluate(y, predicted, "recall", **options)
    assert gl.evaluate(y, predicted, "recall", positive="ill", **options)["recall"] == 0.5
    with pytest.raises(ValueError, match="by position"):
        gl.evaluate(y, predicted, "classifcost", cost=[[0, 1], [5, 0]], **options)


def test_what_is_predicted_for_an_ignored_row_is_no_class(backend):
    options = {"kind": "labels", "ignore": "NA"}
    assert accuracy([1, "NA", 0], [1, "NA", 1], **options) == 0.5
    report = gl.evaluate(["a", "NA", "b"], ["a", "pad", "a"], "accuracy", **options)
    assert (report["accuracy"], list(report.classes)) == (0.5, ["a", "b"])
    with pytest.raises(ValueError, match="'NA'"):
        accuracy([1, "NA", 0], ["NA", 1, 1], **options)


@pytest.mark.parametrize("predicted", [[0, 1], ["Cat", "dog"], ["LABEL_0", "LABEL_1"]])
def test_predictions_spelt_in_another_way_are_not_simply_wrong(predicted):
    with pytest.raises(ValueError, match="in different ways"):
        accuracy(["cat", "dog"], predicted, kind="labels")


def test_what_holds_the_scores_is_named():
    outputs = pytest.importorskip("transformers.modeling_outputs")
    logits = torch.tensor(P)
    for scores, message in [
        ([P[:3], P[3:]], r"shapes \[\(3, 3\), \(1, 3\)\].*concatenate"),
        ([logits[:3], logits[3:]], "concatenate"),
        ((torch.tensor(0.3), logits), "model's outputs, pass only the one"),
        ((logits, logits), "several outputs"),
        (outputs.SequenceClassifierOutput(logits=logits), r"SequenceClassifierOutput.*pass scores\.logits"),
        ({"logits": logits}, r"pass scores\['logits'\]"),
        ({"out": logits, "aux": logits}, r"keys \['out', 'aux'\]"),
        (pd.Series([P[0], P[1], None, P[3]]), "Part 2 is a single value or missing"),
        (iter(P), "not an array"),
        (pd.DataFrame(P).assign(site="a"), "only the columns that hold the scores"),
    ]:
        with pytest.raises(ValueError, match=message):
            accuracy(Y, scores)


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2"])
def test_eight_bit_floats_are_to_be_widened(backend, dtype):
    tensor = torch.tensor(P).to(getattr(torch, dtype))
    array = P.astype(getattr(pytest.importorskip("ml_dtypes"), dtype))
    for y, scores in [(torch.tensor(Y), tensor), (Y, array)]:
        for call in (accuracy, gl.Evaluator().update, lambda y, scores: gl.roc_auc(y % 2, scores[:, 0])):
            with pytest.raises(ValueError, match=f"{dtype}.*Widen it"):
                call(y, scores)
    assert accuracy(Y, tensor.float()) == accuracy(Y, array.astype("float32")) == 0.75
