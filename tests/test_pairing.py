"""Column names, an index, a key and a mapping's values decide the pairing, or cause an error."""

import numpy as np
import pytest

import gpuloss as gl

from .support.oracle import close

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pa = pytest.importorskip("pyarrow")

P = np.array([[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], [0.2, 0.3, 0.5], [0.5, 0.25, 0.25]])
Y = np.array([0, 1, 2, 1])
NAMES = np.array(["cat", "dog", "new york"])
TRUTH, SCORE = np.array([0, 0, 1, 1]), np.array([0.1, 0.2, 0.8, 0.9])
TABLES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}

tables = pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)


def columns(names, values=P, order=None):
    order = range(len(names)) if order is None else order
    return {names[i]: values[:, i] for i in order}


def accuracy(y, scores, **options):
    return gl.evaluate(y, scores, "accuracy", **options)["accuracy"]


@tables
@pytest.mark.parametrize(
    ("y", "names", "classes"),
    [
        (Y, ["p_0", "p_1", "p_2"], None),
        (Y, ["0", "1", "2"], None),
        (Y, ["logit0_v2", "logit1_v2", "logit2_v2"], None),
        (Y - 1, ["p_-1", "p_0", "p_1"], None),
        (Y * 10 + 5, ["P(5)", "P(15)", "P(25)"], None),
        (Y.astype(str), ["p0", "p1", "p2"], None),
        (NAMES[Y], NAMES.tolist(), None),
        (NAMES[Y], [".pred_Cat", ".pred_Dog", ".pred_New_York"], None),
        (NAMES[Y], ["p_cat", "p_dog", "p_new york"], NAMES),
        (Y, NAMES.tolist(), dict(enumerate(NAMES))),
    ],
)
def test_columns_go_by_name(table, y, names, classes):
    for order in ([0, 1, 2], [2, 1, 0], [1, 2, 0]):
        assert accuracy(y, table(columns(names, order=order)), classes=classes) == 0.75


def test_named_columns_on_each_backend(backend):
    frame = pd.DataFrame(columns(["p_0", "p_1", "p_2"], order=[2, 1, 0]))
    report = gl.evaluate(Y, frame, ["accuracy", "recall"])
    assert (report["accuracy"], report.per_class["recall"].tolist()) == (0.75, [1, 0.5, 1])
    assert accuracy(Y, frame.T, class_axis=0) == 0.75


@pytest.mark.parametrize("names", [["p_0", "p_1"], ["False", "True"], [0, 1]])
def test_the_order_of_two_columns_does_not_change_the_positive_class(names):
    frame = pd.DataFrame(columns(names, np.c_[1 - SCORE, SCORE], [1, 0]))
    assert gl.evaluate([0, 1, 1, 1], frame, "recall", kind="probabilities")["recall"] == close(2 / 3)


@tables
def test_names_that_say_nothing_of_the_labels_pair_by_position(table):
    assert accuracy(Y, table(columns(NAMES))) == 0.75
    assert accuracy(NAMES[Y], table(columns(["V1", "V2", "V3"])), classes=NAMES) == 0.75
    assert accuracy(Y + 1, pl.DataFrame(P), classes=[1, 2, 3]) == 0.75


@pytest.mark.parametrize(
    ("y", "names", "options", "message"),
    [
        (NAMES[Y], ["p_2", "p_1", "p_0"], {"classes": NAMES}, "do not match"),
        (NAMES[Y], ["dog", "cat", "other"], {"classes": NAMES}, "do not match"),
        (Y, ["p_1", "p_0", "age"], {}, r"\['age'\] are named after no class"),
        (Y, ["V1", "V2", "V3"], {}, r"pass classes=range\(3\)"),
        (Y, ["p_2", "p_1", "p_0"], {"cost": np.ones((3, 3))}, "cost lists the classes by position"),
        (Y, [0, 1, 2], {"classes": [2, 0, 1]}, "leave classes out"),
        (Y, ["2_emu", "1_dog", "0_cat"], {}, "do not match"),
        (["cat", "dog", "?", "dog"], ["p_cat", "p_dog", "p_emu"], {}, r"'\?' has no score column"),
        (Y, ["a", "a", "b"], {}, "repeat a name"),
    ],
)
def test_names_that_speak_against_the_positions_are_refused(y, names, options, message):
    with pytest.raises(ValueError, match=message):
        accuracy(y, pd.DataFrame(P, columns=names), **options)


@pytest.mark.parametrize("names", [["no", "yes"], ["negative", "positive"], ["not_spam", "spam"]])
def test_the_negative_class_is_not_read_as_the_second(names):
    frame = pd.DataFrame(columns(names, np.c_[1 - SCORE, SCORE]))
    assert accuracy(TRUTH, frame, kind="probabilities") == 1
    with pytest.raises(ValueError, match="do not match"):
        accuracy(TRUTH, frame[names[::-1]], kind="probabilities")


@pytest.mark.parametrize("y", [Y, NAMES[Y]])
def test_a_column_of_whole_numbers_is_not_taken_for_a_class(y):
    with pytest.raises(ValueError, match="'customer' holds whole numbers"):
        accuracy(y, pd.DataFrame({"customer": [71, 12, 40, 5]} | columns(NAMES)))
    assert accuracy(TRUTH, pd.DataFrame({"no": [5, 4, 9, 2], "yes": [1, 3, 10, 7]}), kind="logits") == 1


def test_the_labels_are_never_a_column_of_scores():
    frame = pd.DataFrame({"label": TRUTH, "p": SCORE})
    with pytest.raises(ValueError, match="'label', which holds the labels"):
        gl.roc_auc(frame["label"], frame)
    assert (
        gl.roc_auc(pd.Series(TRUTH, name="spam"), pd.DataFrame({"ham": 1 - SCORE, "spam": SCORE}), kind="probabilities")
        == 1
    )


@pytest.mark.parametrize("column", [lambda n, v: pd.Series(v, name=n), pl.Series, lambda n, v: pa.table({n: v})])
def test_one_named_score_is_for_the_class_in_its_name(column):
    y = np.array(["ham", "spam"])[TRUTH]
    assert gl.roc_auc(y, column("p_spam", SCORE)) == gl.roc_auc(y, column("probHam", 1 - SCORE)) == 1
    for name in ("p_1", "score", "model_0", "xgb_v1.0"):
        assert gl.roc_auc(TRUTH, column(name, SCORE)) == 1
    with pytest.raises(ValueError, match="reverse classes="):
        gl.roc_auc(y, column("p_ham", 1 - SCORE), classes=["ham", "spam"])
    with pytest.raises(ValueError, match=r"which of \['ham', 'spam'\]"):
        gl.roc_auc(y, column("p_not_spam", 1 - SCORE))
    with pytest.raises(ValueError, match="named after the class 0"):
        gl.roc_auc(TRUTH, column("p_0", 1 - SCORE))
    assert gl.roc_auc(TRUTH, column("p_0", 1 - SCORE), classes=[1, 0]) == 1


MULTI = np.array([[1, 0, 0], [1, 1, 0], [0, 1, 0], [0, 0, 1]])


@tables
@pytest.mark.parametrize(
    ("truth", "scores"),
    [("a b c", "p_a p_b p_c"), ("is_a is_b is_c", "a b c"), ("y0 y1 y2", "p0 p1 p2"), ("id no en", "id no en")],
)
def test_multilabel_columns_go_by_name(table, truth, scores):
    y, p = table(columns(truth.split(), MULTI)), table(columns(scores.split(), MULTI * 0.8 + 0.1, [2, 1, 0]))
    report = gl.evaluate(y, p, "accuracy", kind="probabilities", multilabel=True)
    assert (report["accuracy"], list(report.classes)) == (1, truth.split()[::-1])


def test_multilabel_names_on_each_backend(backend):
    y, p = pd.DataFrame(columns("abc", MULTI)), pd.DataFrame(columns("abc", MULTI - 0.5, [2, 0, 1]))
    options = {"multilabel": True, "kind": "logits"}
    assert accuracy(y, p, **options) == accuracy(y, p, classes=list("bca"), **options) == 1
    assert accuracy(y, p.to_numpy(), classes=list("cab"), **options) == 1
    assert accuracy(pd.DataFrame(MULTI)[[2, 0, 1]], pd.DataFrame(MULTI - 0.5), **options) == 1
    assert accuracy(y, p, kind="logits", class_axis=None) == 1


@pytest.mark.parametrize(
    ("y", "names", "options"),
    [
        (pd.DataFrame(columns("abc", MULTI)), ["p_b", "p_a", "p_d"], {}),
        (pd.DataFrame(columns("abc", MULTI)), ["p2", "p1", "p0"], {}),
        (MULTI, ["p2", "p1", "p0"], {}),
        (MULTI, list("cba"), {"classes": list("abc")}),
        (MULTI, list("cba"), {"weights": pd.DataFrame(columns("abc"))}),
    ],
)
def test_unclear_multilabel_names_are_refused(y, names, options):
    with pytest.raises(ValueError, match=r"by position|in the order of"):
        accuracy(y, pd.DataFrame(P, columns=names), multilabel=True, kind="probabilities", **options)


@pytest.mark.parametrize(
    ("y", "names"), [(Y, ["p_0", "p_1", "p_2"]), (Y, NAMES), (NAMES[Y], NAMES), (NAMES[Y], np.strings.add("p_", NAMES))]
)
def test_later_batches_may_have_their_columns_in_another_order(backend, y, names):
    evaluator = gl.Evaluator("accuracy")
    for row, order in enumerate([[0, 1, 2], [2, 0, 1], [1, 2, 0], [2, 1, 0]]):
        evaluator.update(y[row : row + 1], pd.DataFrame(columns(names, order=order))[row : row + 1])
    with pytest.raises(ValueError, match="earlier batches"):
        evaluator.update(y, pd.DataFrame(columns("xyz")))
    assert evaluator.result()["accuracy"] == 0.75


def test_a_later_batch_of_one_named_score_may_show_one_class():
    evaluator = gl.Evaluator("accuracy", kind="probabilities")
    evaluator.update(["ham", "spam"], pd.Series([0.9, 0.6], name="p_ham"))
    evaluator.update(["ham", "ham"], pd.Series([0.9, 0.6], name="p_ham"))
    with pytest.raises(ValueError, match="'p_spam', but in earlier batches"):
        evaluator.update(["ham"], pd.Series([0.1], name="p_spam"))
    assert evaluator.result()["accuracy"] == 0.75


def test_the_order_of_the_columns_outlasts_saving_and_merging(tmp_path):
    first, second = gl.Evaluator("accuracy"), gl.Evaluator("accuracy")
    forwards, backwards = (pd.DataFrame(columns(NAMES, order=order)) for order in ([0, 1, 2], [2, 1, 0]))
    first.update(Y, forwards)
    second.update(Y, backwards)
    with pytest.raises(ValueError, match="cannot be merged"):
        first.merge(second)
    first.save(tmp_path / "state")
    loaded = gl.Evaluator.load(tmp_path / "state")
    loaded.update(Y, backwards)
    assert loaded.result()["accuracy"] == 0.75


def test_names_count_beside_dask_arrays():
    da = pytest.importorskip("dask.array")
    y, scores = da.from_array(Y, 2), da.from_array(P, (2, 3))
    assert accuracy(y, pd.DataFrame(columns(["p_0", "p_1", "p_2"], order=[2, 1, 0]))) == 0.75
    for labels in (NAMES[Y], y):
        assert accuracy(labels, scores, classes={"new york": 2, "cat": 0, "dog": 1}) == 0.75
    with pytest.raises(ValueError, match="same index in another order"):
        accuracy(pd.Series(Y), scores, weights=pd.Series([1, 2, 3, 4])[::-1])


def test_later_multilabel_batches_go_by_name():
    evaluator = gl.Evaluator("accuracy", kind="logits", multilabel=True)
    for first, second in [([0, 1, 2], [2, 1, 0]), ([1, 2, 0], [0, 2, 1])]:
        y, p = columns("abc", MULTI, first), columns(["p_a", "p_b", "p_c"], MULTI - 0.5, second)
        evaluator.update(pl.DataFrame(y), pl.DataFrame(p))
    assert evaluator.result()["accuracy"] == 1


def test_the_same_index_in_another_order_has_two_readings():
    y, scores = pd.Series(TRUTH), pd.Series(SCORE).sort_values(ascending=False)
    with pytest.raises(ValueError, match=r"same index in another order.*scores\.loc\[y\.index\].*scores\.to_numpy\(\)"):
        gl.roc_auc(y, scores)
    assert (gl.roc_auc(y, scores.loc[y.index]), gl.roc_auc(y, scores.to_numpy())) == (1, 0)


@pytest.mark.parametrize("option", ["weights", "by", "clusters"])
def test_every_argument_has_its_index_checked(option):
    shuffled = {option: pd.Series([1, 2, 3, 4], index=[3, 2, 1, 0])}
    with pytest.raises(ValueError, match=f"y and {option} have the same index"):
        gl.evaluate(pd.Series(Y), P, **shuffled)
    with pytest.raises(ValueError, match=f"scores and {option} have the same index"):
        gl.Evaluator().update(Y, pd.DataFrame(P), **shuffled)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ([17, 3, 40, 8], None, None),
        (list("wxyz"), None, None),
        ([17, 3, 40, 8], [0, 1, 0, 1], None),
        ([5, 5, 2, 2], [5, 5, 2, 2], None),
        ([2, 0, 3, 1], None, "another order"),
        (list("wxyz"), list("zyxw"), "another order"),
        ([5, 5, 2, 2], [5, 2, 5, 2], "an index of its own"),
        ([17, 3, 40, 8], [3, 2, 1, 0], "differ in their index"),
        ([1, 2, 3, 4], [2, 3, 4, 5], "differ in their index"),
        (pd.date_range("2020", periods=4), pd.date_range("2020", periods=4)[::-1], "another order"),
        (
            pd.MultiIndex.from_product([[0, 1], ["a", "b"]]),
            pd.MultiIndex.from_product([[1, 0], ["a", "b"]]),
            "another order",
        ),
    ],
)
def test_a_default_index_says_nothing_of_other_labels(first, second, message):
    y, scores = pd.Series(Y, index=first), pd.DataFrame(P, index=second)
    if message is None:
        assert accuracy(y, scores) == 0.75
    else:
        with pytest.raises(ValueError, match=message):
            accuracy(y, scores)


@tables
@pytest.mark.parametrize(("key", "values"), [("id", [7, 3, 9, 4]), ("filename", ["d.png", "a.png", "c.png", "b.png"])])
def test_a_key_column_is_checked_and_is_never_a_class(table, key, values):
    y = table({key: values, "label": Y})
    assert accuracy(y, table({key.upper(): values} | columns(NAMES))) == 0.75
    assert accuracy(Y, table(columns(NAMES) | {key: values})) == 0.75
    assert accuracy(y, table({key: values, "label": P.argmax(1)}), kind="labels") == 0.75
    backwards = table({key: values[::-1]} | columns(NAMES, P[::-1]))
    for labels in (y, pd.Series(Y, index=values)):
        with pytest.raises(ValueError, match="in another order"):
            accuracy(labels, backwards)


@pytest.mark.parametrize(
    "classes",
    [
        {"LOC": 2, "O": 0, "PER": 1},
        {2: "LOC", 0: "O", 1: "PER"},
        {"2": "LOC", "0": "O", "1": "PER"},
        pd.Series({"LOC": 2, "O": 0, "PER": 1}),
    ],
)
@pytest.mark.parametrize("y", [["O", "PER", "LOC"], [0, 1, 2]])
def test_a_mapping_gives_each_class_its_column(backend, classes, y):
    evaluator = gl.Evaluator("accuracy", classes=classes)
    evaluator.update(y, np.eye(3))
    for report in (gl.evaluate(y, np.eye(3), "accuracy", classes=classes), evaluator.result()):
        assert (report["accuracy"], list(report.classes)) == (1, ["O", "PER", "LOC"])
    assert accuracy(y, [0, 1, 2], kind="labels", classes=classes) == 1
    for ignore in ("O", 0):
        assert gl.evaluate(y, np.eye(3), classes=classes, ignore=ignore).rows == 2


@pytest.mark.parametrize(
    ("classes", "message"), [({"a": 1, "b": 2, "c": 3}, "neither counts from 0"), ({0: 1, 1: 2, 2: 0}, "either way")]
)
def test_unclear_mappings_are_refused(classes, message):
    with pytest.raises(ValueError, match=message):
        accuracy(Y, P, classes=classes)


@pytest.mark.parametrize(
    ("groups", "by", "names"),
    [
        ([1, 2, 3], [1, 1, 2, 2], [1, 2]),
        ([1, 2, 3], [1.0, 1.0, 3.0, 3.0], [1, 3]),
        ([2020, 2021], [2020, 2020, 2021, 2021], [2020, 2021]),
        ([2020, 2021], [0, 0, 1, 1], [2020, 2021]),
        (["a", "b", "c"], [1, 1, 2, 2], ["b", "c"]),
    ],
)
def test_declared_groups_that_are_numbers_go_by_name(backend, groups, by, names):
    evaluator = gl.Evaluator("accuracy", groups=groups)
    for keys in (by, by, by, by[::-1]):  # the later ones may repeat an earlier one's launches
        evaluator.update(Y, P, by=np.array(keys))
    found = {name: (group.rows, group["accuracy"]) for name, group in evaluator.result().groups.items()}
    assert found == dict(zip(names, [(8, 7 / 8), (8, 5 / 8)], strict=True))


@pytest.mark.parametrize(("groups", "message"), [([1, 2, 3], "outside the declared"), ([2, 0, 1], "pass groups=3")])
def test_a_number_that_could_be_a_name_or_a_place_is_refused(backend, groups, message):
    evaluator = gl.Evaluator("accuracy", groups=groups)
    with pytest.raises(ValueError, match=message):  # a device raises it later
        evaluator.update(Y, P, by=np.array([0, 1, 2, 2]))
        evaluator.result()


def test_one_hot_predictions_are_not_counted_by_cell(backend):
    y, predicted = np.eye(3, dtype=int)[Y], np.eye(3, dtype=int)[P.argmax(1)]
    tokens = np.arange(12).reshape(4, 3) % 3
    for options in ({}, {"classes": range(3)}):
        for _ in range(2):
            assert accuracy(tokens, tokens, kind="labels", **options) == 1
        with pytest.raises(ValueError, match=r"one-hot.*argmax\(-1\).*multilabel=True.*class_axis=None"):
            accuracy(y, predicted, kind="labels", **options)
    with pytest.raises(ValueError, match="one-hot"):
        gl.Evaluator(kind="labels", classes=range(3)).update(y, predicted)
    assert accuracy(y.argmax(-1), predicted.argmax(-1), kind="labels") == 0.75
    assert accuracy(y, predicted, kind="labels", class_axis=None) == close(10 / 12)
    masks = np.random.default_rng(0).integers(2, size=(2, 3, 8, 8))
    assert accuracy(masks[0], masks[1], kind="labels") == close((masks[0] == masks[1]).mean())
    with pytest.raises(ValueError, match="one-hot along axis 1"):
        accuracy(*(np.stack([mask, 1 - mask], axis=1) for mask in masks), kind="labels")


@pytest.mark.parametrize("seed", range(150))
def test_shuffled_labelled_input_gives_the_same_value_or_an_error(seed):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    n, k, multilabel = 12, pick(2, 3, 4), pick(False, False, True)
    y = rng.integers(2, size=(n, k)) if multilabel else rng.permutation(n) % k
    scores = rng.normal(size=(n, k))
    options = {"kind": "logits", "multilabel": multilabel}
    expected = dict(gl.evaluate(y, scores, ["accuracy", "log_loss"], **options))

    names = rng.permutation(pick(range(k), range(5, 5 + k), ["cat", "Dog", "new york", "cat 2"][:k])).tolist()
    pattern, table = pick("{}", "p_{}", "{}_score", "P({})"), pick(*TABLES.values())
    key, keys = pick(("id", rng.permutation(100)[:n] + 2), ("file", np.array([f"{i}.png" for i in range(n)])))
    truth = columns(list(map(str, names)), y, rng.permutation(k)) if multilabel else {"label": np.array(names)[y]}
    predicted = columns([pattern.format(name) for name in names], scores, rng.permutation(k))
    rows = rng.permutation(n)
    other_rows, as_index = pick(rows, rng.permutation(n)), table is pd.DataFrame and pick(False, True)

    def frame(values, rows):
        made = table({name: column[rows] for name, column in ({key: keys} | values).items()})
        return made.set_index(key) if as_index else made

    if pick(False, True):
        listed = [names[i] for i in rng.permutation(k)]
        options["classes"] = listed if isinstance(names[0], int) else pick(listed, {v: i for i, v in enumerate(listed)})
    arguments = frame(truth, rows), frame(predicted, other_rows), list(expected)
    if other_rows is rows:
        assert dict(gl.evaluate(*arguments, **options)) == close(expected)
    else:
        with pytest.raises(ValueError, match="in another order"):
            gl.evaluate(*arguments, **options)
