"""Several groupings give what a call for each gives; and groups keep their order, or are named if they have no rows."""

import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import gpuloss as gl
from gpuloss._evaluation import crossing
from gpuloss._scan import totals

N = 90
LEVELS = ["low", "mid", "high"]
INTERVALS = {"confidence_level": 0.9, "n_resamples": 100, "rng": 0}


def rows(k=3, multilabel=False):
    rng = np.random.default_rng(k)
    y = rng.integers(0, 2, (N, k)) if multilabel else rng.integers(0, max(k, 2), N)
    by = {"site": rng.choice(["north", "south", "east"], N), "sex": rng.integers(0, 2, N), "age": rng.integers(0, 4, N)}
    return y, rng.normal(size=(N, k) if k > 1 else N), by


def assert_same(found, expected):
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        for name in expected.keys() - {"device"}:
            assert_same(found[name], expected[name])
    elif isinstance(expected, list):
        for own, other in zip(found, expected, strict=True):
            assert_same(own, other)
    else:
        assert found == (pytest.approx(expected, rel=1e-9, abs=1e-12) if isinstance(expected, float) else expected)


def assert_like_separate_calls(report, y, scores, by, **options):
    assert list(report.groupings) == list(by)
    for title, keys in by.items():
        alone = gl.evaluate(y, scores, by=keys, **options)
        assert_same(dict(report), dict(alone))
        assert_same(*[{name: vars(own) for name, own in each.intervals.items()} for each in (report, alone)])
        assert list(report.groupings[title]) == list(alone.groups)
        for name, group in alone.groups.items():
            assert report.groups[title, name] is report.groupings[title][name]
            assert_same(report.groups[title, name].to_dict(), group.to_dict())
            if "confusion" in options["metrics"]:
                np.testing.assert_allclose(report.groups[title, name].confusion.matrix, group.confusion.matrix)
                np.testing.assert_allclose(report.confusion.matrix, alone.confusion.matrix)


def streamed(y, scores, by, weights=None, clusters=None, **options):
    """From two evaluators, one of which was saved, and whose batches list the groupings in different orders."""
    parts = [gl.Evaluator(**options) for _ in range(2)]
    for number, own in enumerate([slice(0, 2), slice(2, 40), slice(40, 43), slice(43, None)]):
        given = {
            name: array[own] for name, array in {"weights": weights, "clusters": clusters}.items() if array is not None
        }
        titles = reversed(by) if number else by
        parts[number // 2].update(y[own], scores[own], by={title: by[title][own] for title in titles}, **given)
    parts[1].save(file := io.BytesIO())
    return parts[0].merge(gl.Evaluator.load(io.BytesIO(file.getvalue()))).result()


def test_on_every_backend(backend, monkeypatch):
    monkeypatch.setattr(crossing, "CELLS_FOR_ANY_BATCH", 300)  # two of the groupings share a pass
    y, scores, by = rows()
    options = {
        "metrics": ["f1", "log_loss", "roc_auc", "confusion"],
        "kind": "logits",
        "prior": "uniform",
        "ignore": -1,
    }
    options["weights"], y[5] = np.linspace(0, 2, N), -1
    assert_like_separate_calls(gl.evaluate(y, scores, by=by, **options), y, scores, by, **options)
    assert_like_separate_calls(streamed(y, scores, by, **options), y, scores, by, **options)


@pytest.mark.parametrize(
    ("k", "options"),
    [
        (1, {"metrics": ["roc_auc", "average_precision", "f1", "brier"], **INTERVALS}),
        (1, {"metrics": ["accuracy", "log_loss"], "clusters": np.arange(N) // 3, **INTERVALS}),
        (3, {"metrics": ["ece", "binned_roc_auc", "confusion"]}),
        (3, {"metrics": ["subset_accuracy", "f1", "roc_auc"], "multilabel": True}),
        (1100, {"metrics": ["accuracy", "perplexity"]}),
    ],
)
@pytest.mark.parametrize("cells", [1, 1 << 16])
def test_with_each_kind_of_total(k, options, cells, monkeypatch):
    monkeypatch.setattr(crossing, "MOST_CELLS", cells)
    y, scores, by = rows(k, options.get("multilabel", False))
    options = options | {"kind": "logits"}
    for report in (gl.evaluate(y, scores, by=by, **options), streamed(y, scores, by, **options)):
        assert_like_separate_calls(report, y, scores, by, **options)


def test_with_listed_pairs(fast, monkeypatch):
    monkeypatch.setattr(totals, "MOST_DENSE_PAIRS", 0)
    y, scores, by = rows(7)
    options = {"metrics": ["mcc", "confusion"], "weights": np.linspace(1, 2, N)}
    assert_like_separate_calls(streamed(y, scores, by, **options), y, scores, by, **options)
    totals.lay_out.cache_clear()


def test_small_groupings_share_a_pass_and_large_ones_are_not_crossed(monkeypatch):
    sizes, scan = [], crossing.scan
    monkeypatch.setattr(crossing, "scan", lambda *given: sizes.append(given[2].layout.n_groups) or scan(*given))
    row = np.arange(3000)
    gl.evaluate(row % 2, row % 3 - 0.5, "accuracy", {"a": row % 2, "b": row % 3, "c": row % 5}, kind="decision")
    assert sizes == [30]
    report = gl.evaluate(row % 2, row % 3 - 0.5, "accuracy", {"a": row, "b": row // 2, "c": -row}, kind="decision")
    assert sizes[1:] == [1500, 3000, 3000]
    assert report.groupings["b"][1]["accuracy"] == 0


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_data_frames(table):
    y, scores, by = rows()
    by["patient_id"] = np.arange(N) // 9
    report = pickle.loads(pickle.dumps(gl.evaluate(y, scores, "accuracy", table(by))))
    assert_like_separate_calls(report, y, scores, by, metrics=["accuracy"])
    one = gl.evaluate(y, scores, "accuracy", table({"sex": by["sex"]}))
    assert list(one.groups) == list(one.groupings["sex"]) == [0, 1]


def test_dask():
    import dask.array as da

    y, scores, by = rows()
    by["age"] = pd.Categorical.from_codes(by["age"] % 3, LEVELS, ordered=True)
    options = {"metrics": ["accuracy", "roc_auc"], "kind": "logits"}
    report = gl.evaluate(y, da.from_array(scores, (20, 3)), by=by | {"sex": da.from_array(by["sex"], 7)}, **options)
    assert_like_separate_calls(report, y, scores, by, **options)


def test_a_head():
    y, hidden, by = rows()
    by["age"] = pd.Categorical.from_codes(by["age"] % 3, LEVELS, ordered=True)
    y[by["site"] == "east"] = -1
    y, options = pd.Series(y, np.arange(N) + 100), {"metrics": ["log_loss"], "kind": "logits", "ignore": -1, "worst": 4}
    report, plain = (gl.evaluate(y, scores, by=by, **options) for scores in (gl.Head(hidden, np.eye(3)), hidden))
    assert_same(report.to_dict(), plain.to_dict())
    assert list(report.groupings["age"]) == LEVELS


def test_a_fitted_model():
    from sklearn.linear_model import LogisticRegression

    y, X, by = rows()
    model, by = gl.fit(LogisticRegression(), X, y), {title: pd.Series(keys) for title, keys in by.items()}
    report = model.evaluate(X, pd.Series(y), "accuracy", by=by, worst=2)
    assert (list(report.groupings), len(report.worst)) == (list(by), 2)
    with pytest.raises(ValueError, match="same index in another order"):
        model.evaluate(X, pd.Series(y), by={"sex": by["sex"][::-1]})


def test_only_groups_of_one_grouping_are_independent():
    y, scores, by = rows()
    report, alone = (gl.evaluate(y, scores, "accuracy", keys, **INTERVALS) for keys in (by, by["sex"]))
    found = gl.stats.group_difference(report, ("sex", 0), ("sex", 1), "accuracy")
    assert found.pvalue == gl.stats.group_difference(alone, 0, 1, "accuracy").pvalue
    with pytest.raises(ValueError, match="may share rows"):
        gl.stats.group_difference(report, ("sex", 0), ("age", 1), "accuracy")


def test_a_comparison():
    y, scores, by = rows()
    models = {"a": scores, "b": scores[::-1]}
    together = gl.compare(y, models, "accuracy", by=by)
    for name, alone in gl.compare(y, models, "accuracy", by=by["site"]).groups.items():
        assert_same(together.groups["site", name].to_dict(), alone.to_dict())


def test_an_update_on_the_device_does_not_wait(software):
    import cupy

    y, scores, by = rows()
    evaluator = gl.Evaluator("accuracy", groups={"sex": 2, "age": 4}, kind="logits", worst=3)
    given = cupy.asarray(y), cupy.asarray(scores), None, {title: cupy.asarray(by[title]) for title in ("sex", "age")}
    evaluator.update(*given)
    with software.counting() as counts:
        evaluator.update(*given)
    assert counts.waits == 0
    assert evaluator.result().groups["age", 3].rows == 2 * np.sum(by["age"] == 3)


def test_declared_groups(backend):
    y, scores, by = rows()
    groups = {"site": ["south", "west", "north", "east"], "sex": 2}
    report = streamed(y, scores, by, metrics=["accuracy"], groups=groups)
    assert list(report.groupings["site"]) == ["south", "north", "east"]
    assert "('site', 'west') has no report" in report.notes[-1]
    assert report.groupings["sex"][1]["accuracy"] == (scores.argmax(1) == y)[by["sex"] == 1].mean()

    evaluator = gl.Evaluator("accuracy", groups=groups)
    evaluator.update(y, scores, by=by)
    by["sex"][7] = 2  # which must not pass for a group of the next grouping
    with pytest.raises(ValueError, match="outside the declared groups in batch 1, row 7"):
        evaluator.update(y, scores, by=by)
        evaluator.result()


def test_a_batch_that_a_later_pass_refuses_leaves_no_trace(monkeypatch):
    monkeypatch.setattr(crossing, "MOST_CELLS", 1)
    evaluator = gl.Evaluator("accuracy", kind="logits", groups={"b": 3}, device="cpu")
    evaluator.update([0, 1], [1.0, 1.0], by={"a": ["x", "x"], "b": [0, 1]})
    before = evaluator.result().to_dict()
    with pytest.raises(ValueError, match="outside the declared groups"):
        evaluator.update([0, 1], [1.0, 1.0], by={"a": ["x", "y"], "b": [0, 3]})
    assert evaluator.result().to_dict() == before


def test_refusals():
    y, scores, by = rows()
    frame = pd.DataFrame(by)
    for given, message in [
        ({}, "by is empty"),
        ({0: "north", 1: "south"}, "must map the name of each grouping"),
        (by | {"sex": by["sex"][1:]}, r"by\['sex'\] has the shape"),
        (frame[::-1], r"by\['site'\] have the same index in another order"),
        (frame[["sex", "sex"]], "repeat a name"),
    ]:
        with pytest.raises(ValueError, match=message):
            gl.evaluate(pd.Series(y), scores, by=given)
    with pytest.raises(ValueError, match="key 'id' in another order"):
        gl.evaluate(pl.DataFrame({"id": range(N), "y": y}), scores, by=pl.DataFrame({"id": range(N)[::-1], **by}))
    for groups, message in [(2, "whose groups it lists"), ({"ward": 2}, "declares the grouping 'ward'")]:
        with pytest.raises(ValueError, match=message):
            gl.Evaluator(groups=groups).update(y, scores, by=by)
    first, second = gl.Evaluator(), gl.Evaluator()
    first.update(y, scores, by=by)
    second.update(y, scores, by=frame[["site", "sex"]])
    with pytest.raises(ValueError, match="give every batch the same ones"):
        first.update(y, scores, by=by["sex"])
    with pytest.raises(ValueError, match="differ in by"):
        first.merge(second)
    with pytest.raises(ValueError, match="differ in groups"):
        gl.Evaluator(groups={"sex": 1}).merge(second)


def _arrow(values):
    return pa.DictionaryArray.from_arrays([LEVELS.index(value) for value in values], LEVELS, ordered=True)


@pytest.mark.parametrize(
    "column",
    [
        lambda values: pd.Categorical(values, LEVELS, ordered=True),
        lambda values: pd.DataFrame({"risk": pd.Categorical(values, LEVELS, ordered=True)}),
        lambda values: pd.Series(pd.arrays.ArrowExtensionArray(_arrow(values))),
        lambda values: pl.Series(values, dtype=pl.Enum(LEVELS)),
        _arrow,
        lambda values: pa.table({"risk": _arrow(values)}),
    ],
)
def test_ordered_categories_keep_their_order(column):
    assert list(gl.evaluate([0, 1, 1], [0, 1, 0], by=column(["high", "low", "mid"]), kind="labels").groups) == LEVELS
    merged = gl.Evaluator(kind="logits")
    for value in ("mid", "high", "low"):
        part = gl.Evaluator(kind="logits")
        part.update([1], [1.0], by=column([value]))
        merged.merge(part)
    assert list(pickle.loads(pickle.dumps(merged)).result().groups) == LEVELS


def test_a_group_without_a_counted_row_is_named(backend):
    report = gl.evaluate(
        [0, -1, 1, 1], [1.0] * 4, "accuracy", list("abcd"), kind="logits", ignore=-1, weights=[1, 1, 0, 1]
    )
    assert list(report.groups) == ["a", "d"]
    assert report.notes == (
        "the 2 groups ['b', 'c'] have no report, for lack of rows that are not ignored and have weight",
    )
