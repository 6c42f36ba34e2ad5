"""Labels and groups long enough to be read through a dictionary of their values."""

import numpy as np
import pytest

import gpuloss as gl

from .support.oracle import close, sample

ROWS = 20_000
NAMES = np.array(["zebra", "", "ant", "ant ", "\N{GRINNING FACE}", "seen once"])
Y, SCORES = sample(np.random.default_rng(0), ROWS, 6)
Y[Y == 5], Y[1] = 0, 5  # which a sample of the rows misses


def pandas_column(dtype):
    return lambda values: pytest.importorskip("pandas").Series(values, dtype=dtype, index=range(ROWS, 0, -1))


def polars_column(dtype):
    def column(values):
        polars = pytest.importorskip("polars")
        known = polars.Enum(["unused", *NAMES[::-1], "other"])
        return polars.Series(values, dtype=known if dtype == "Enum" else getattr(polars, dtype))

    return column


COLUMNS = {
    "numpy": np.array,
    "strided": lambda values: np.repeat(values, 2)[::2],
    **{f"pandas {dtype}": pandas_column(dtype) for dtype in ("category", "string[pyarrow]", "object")},
    **{f"polars {dtype}": polars_column(dtype) for dtype in ("String", "Categorical", "Enum")},
}


@pytest.mark.parametrize("column", COLUMNS.values(), ids=COLUMNS)
def test_text_gives_what_its_indices_give(column):
    y, predicted = (column(NAMES[codes].tolist()) for codes in (Y, SCORES.argmax(1)))
    found = gl.evaluate(y, SCORES, by=predicted, classes=NAMES, kind="logits")
    expected = gl.evaluate(Y, SCORES, by=SCORES.argmax(1), kind="logits")
    is_ordered = str(predicted.dtype).startswith("Enum")
    assert list(found.groups) == (list(NAMES[::-1]) if is_ordered else sorted(NAMES))
    assert [dict(found.groups[name]) for name in NAMES] == [close(dict(g)) for g in expected.groups.values()]
    matrix = gl.confusion(y, predicted, classes=NAMES, kind="labels").matrix
    assert matrix.tolist() == gl.confusion(Y, SCORES).matrix.tolist()


@pytest.mark.parametrize("column", COLUMNS.values(), ids=COLUMNS)
def test_unknown_and_missing_text_is_named_by_row(column):
    values = NAMES[Y].tolist()
    values[12_345] = "other"
    with pytest.raises(ValueError, match="'other' at row 12345"):
        gl.evaluate(column(values), SCORES, classes=NAMES)
    values[12_345] = None
    with pytest.raises(ValueError, match="by has a missing value at row 12345"):
        gl.evaluate(Y, SCORES, by=column(values))
    assert gl.evaluate(column(values), SCORES, classes=NAMES, ignore=np.nan).rows == ROWS - 1


@pytest.mark.parametrize(
    "keys",
    [
        np.array([-0.0, 0.0, 1.5, -np.inf, 1e-300, 7]),
        np.array([2**62, 2**62 + 1, -5, 0, 9, 3]),
        np.array([-128, 127, 0, 1, 2, 3], np.int8),
        np.array([3, 4, 5, 6, 7, 8], np.uint8),
        np.array([0, 1, 2, 3, 4, 5], np.int16),
    ],
    ids=lambda keys: keys.dtype.name,
)
def test_numbers_as_groups(keys):
    values, counts = np.unique(keys[Y], return_counts=True)
    groups = gl.evaluate(Y, SCORES, by=keys[Y]).groups
    assert [(name, group.rows) for name, group in groups.items()] == list(zip(values, counts, strict=True))


def test_more_values_than_the_hash_table_keeps_apart():
    keys = np.random.default_rng(1).integers(1500, size=ROWS)
    found = gl.evaluate(Y, SCORES, by=keys.astype(str)).groups
    assert [found[str(key)].rows for key in range(1500)] == np.bincount(keys).tolist()


@pytest.mark.parametrize("count", [4500, 15_000])
@pytest.mark.parametrize("dtype", [str, np.int64, float])
def test_thousands_of_groups_keep_their_own_rows(dtype, count):
    rng = np.random.default_rng(0)
    by = rng.integers(1 << 50, size=count).astype(dtype)[rng.integers(count, size=ROWS)]
    keys, codes, sizes = np.unique(by, return_inverse=True, return_counts=True)
    found = gl.evaluate(Y, SCORES, "accuracy", by).to_frame()[1:]
    assert found["group"].tolist() == keys.tolist()
    assert found["value"].tolist() == close((np.bincount(codes, SCORES.argmax(1) == Y) / sizes).tolist())
