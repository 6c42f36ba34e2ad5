"""What is particular to the CPU's compiled loops: their arithmetic, bounds, other processors, cache and repeats."""

import ctypes
import mmap
import pickle
import platform

import numpy as np
import pytest

import gpuloss as gl
from gpuloss import _compile
from gpuloss._backend import cpu_formulas as formulas
from gpuloss._backend import threads
from gpuloss._compile import machine
from gpuloss._ranking.cpu import loops as ranking_loops
from gpuloss._ranking.cpu import place_loop, softmax
from gpuloss._scan import pass_loop, passes, traverse

from .support.oracle import BF16, close, sample
from .support.processes import python
from .test_properties import F16, F32, F64, agree
from .test_row_kl import by_row, exact_kl, hard_rows


@pytest.fixture
def loops(use):
    return use("loops")


def applied(function, x):
    def formula(xp, wide):
        return [getattr(xp, function)(wide.astype(x.dtype)).astype(np.float64)]

    return formulas.run(formula, [x.astype(F64)], np.empty(x.size))


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
@pytest.mark.parametrize("function", ["exp", "expm1", "log", "log1p"])
def test_functions_agree_with_numpy_over_their_whole_range(function, dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    sizes = np.exp2(rng.uniform(np.log2(info.smallest_subnormal), np.log2(info.max) - 0.1, 20_000))
    near = rng.normal(size=20_000) * np.exp2(rng.uniform(-30, 10, 20_000))
    x = {
        "exp": [sizes, -sizes, near, [0, np.inf, -np.inf, np.nan]],
        "expm1": [sizes, -sizes, near, [0, np.inf, -np.inf, np.nan]],
        "log": [sizes, 1 + near, [0, 1, np.inf, -np.inf, np.nan]],
        "log1p": [sizes, near, [0, -1, np.inf, -np.inf, np.nan]],
    }[function]
    x = np.concatenate(x).astype(dtype)
    with np.errstate(all="ignore"):
        expected = getattr(np, function)(x.astype(np.longdouble)).astype(dtype).astype(F64)
        units = 4 + (np.abs(np.nan_to_num(x, posinf=0, neginf=0).clip(-800, 800)) / 4 if "exp" in function else 0)
        found = applied(function, x)
        near_enough = np.abs(found - expected) <= units * (info.eps * np.abs(expected) + info.smallest_subnormal)
    assert x[~(near_enough | (found == expected) | (np.isnan(found) & np.isnan(expected)))].tolist() == []


@pytest.mark.parametrize(("dtype", "least"), [(F32, -40), (F64, -350)], ids=str)
def test_the_quick_exponential_of_a_log_mass(dtype, least):
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.uniform(least, 0, 20_000), -np.exp2(rng.uniform(-60, 0, 20_000))]).astype(dtype)
    expected = np.exp(x.astype(np.longdouble))
    assert (np.abs(applied("decay", x) / expected - 1) <= (1.5 - x / 4) * np.finfo(dtype).eps).all()
    edges = np.array([0, least - 1, -1e30, -np.inf, np.nan] * 4, dtype)
    np.testing.assert_array_equal(applied("decay", edges), [1, 0, 0, 0, np.nan] * 4)


def test_a_register_cannot_steer_python():
    with pytest.raises(TypeError, match="no value"):
        bool(_compile.Function().argument("x") > 0)


def fenced(array, low):
    """A copy that begins, or ends, beside a page that no one may read."""
    page, size = mmap.PAGESIZE, -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    for start in (0, page + size):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + start), page, 0) == 0
    start = page if low else page + size - array.nbytes
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


@pytest.mark.parametrize("low", [False, True])
@pytest.mark.parametrize("dtype", [BF16, F32, F64], ids=str)
@pytest.mark.parametrize("k", [1, 2, 3, 5, 9, 17, 64, 65, 79])
def test_nothing_is_read_outside_the_arrays(loops, k, dtype, low):
    for n in (1, 16, 17, 33, 512, 529):
        rng = np.random.default_rng(n)
        y, scores = sample(rng, n, k, dtype=dtype)
        weights, metrics = rng.random(n), ["accuracy", "log_loss", "edge", "roc_auc"]
        expected = close(dict(gl.evaluate(y, scores, metrics, weights=weights, kind="logits")), dtype)
        y, weights, flipped = fenced(y, low), fenced(weights, low), fenced(scores[::-1], low)[::-1]
        for given, axis in ((fenced(scores, low), -1), (fenced(scores.T, low), 0), (flipped, -1)):
            assert dict(gl.evaluate(y, given, metrics, weights=weights, kind="logits", class_axis=axis)) == expected


@pytest.fixture(params=[("haswell", "+avx2,+f16c,+fma"), ("x86-64", "")], ids=lambda processor: processor[0])
def older_processor(request, monkeypatch, loops):
    """One with shorter vectors, and one that also lacks fused multiplication, rounding and 16-bit floats."""
    if platform.machine() != "x86_64" or "+avx2" not in machine.processor()[1]:
        pytest.skip("needs x86-64 with AVX2")
    caches = (
        passes.prepare,
        pass_loop.compiled,
        place_loop.compiled,
        softmax._routine,
        ranking_loops.compiled,
        formulas._routine,
        traverse._view,
    )
    monkeypatch.setattr(machine, "processor", lambda: request.param)
    [cache.cache_clear() for cache in caches]
    yield
    [cache.cache_clear() for cache in caches]


@pytest.mark.parametrize(("k", "dtype"), [(1, F16), (2, F64), (5, F32), (21, F64), (100, F16)], ids=str)
def test_older_processors_give_the_same(older_processor, use, k, dtype):
    rng = np.random.default_rng(k)
    y, scores = sample(rng, 700, k, dtype=dtype)
    scores.flat[:3] = 6e-8, -3e-5, -0.0  # subnormal in float16
    agree(y, scores, "logits", (y.astype(F32), scores, {}), weights=rng.random(700))
    with pytest.raises(ValueError, match="NaN at row 0"):
        gl.evaluate(y, scores * np.nan, kind="logits")
    found = gl.roc_auc(y, scores, kind="logits")
    use("numpy")
    assert found == close(gl.roc_auc(y, scores, kind="logits"))


@pytest.mark.parametrize("k", [7, 150])
def test_older_processors_give_each_row_its_kl(older_processor, k):
    scores, reference = [a.astype(F32) for a in hard_rows(k)]
    assert by_row(scores, reference, kind="logits") == pytest.approx(exact_kl(scores, reference), abs=1e-6, rel=0)


def test_new_thresholds_classes_and_groups_need_no_new_code(loops):
    rng = np.random.default_rng(0)
    y, scores = sample(rng, 300, 1)
    compiled = set()
    for count in range(5, 9):
        gl.evaluate(y, scores, "f1", by=np.arange(300) % count, threshold=count / 10)
        gl.loss(*sample(rng, 300, 10 + count), "log_loss", kind="logits", ignore=-count)
        compiled.add(len(machine._loaded))
    assert len(compiled) == 1


CACHED = """
import numpy as np, gpuloss as gl
from gpuloss._compile import machine
builds, build = [], machine._object_code
machine._object_code = lambda text: builds.append(text) or build(text)
value = gl.loss(np.zeros(9000), np.zeros((9000, 4)), "brier", kind="logits", device="cpu")
print(value, len(builds))
"""


def test_later_processes_load_the_code_and_a_bad_cache_costs_only_time(tmp_path):
    def run(folder=tmp_path):
        return python("-c", CACHED, env={"GPULOSS_CACHE_DIR": str(folder)}).split()

    assert [run(), run()] == [["0.75", "1"], ["0.75", "0"]]
    (stored,) = tmp_path.iterdir()
    stored.write_bytes(stored.read_bytes()[:-9])
    assert run() == run(stored / "below a file") == ["0.75", "1"]


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_a_repeated_call_reads_and_checks_the_new_values(loops, library):
    convert = np.array if library == "numpy" else pytest.importorskip("torch").tensor
    rng, evaluator = np.random.default_rng(0), gl.Evaluator(kind="logits", groups=3)
    batches = [(*sample(rng, 90, 6), rng.random(90), rng.integers(3, size=90)) for _ in range(4)]
    for y, scores, weights, by in batches:
        agree(y, scores, "logits", (convert(y), convert(scores), {"weights": convert(weights)}), weights=weights)
        evaluator.update(*map(convert, (y, scores, weights, by)))
    assert evaluator._passes

    spoilt = scores.copy()
    spoilt[7, 2] = np.nan
    with pytest.raises(ValueError, match="NaN in batch 4, row 7"):
        evaluator.update(*map(convert, (y, spoilt, weights, by)))
    with pytest.raises(ValueError, match="NaN at row 7"):
        agree(y, scores, "logits", (convert(y), convert(spoilt), {"weights": convert(weights)}), weights=weights)
    y, scores, weights, by = map(np.concatenate, zip(*batches, strict=True))
    expected = gl.evaluate(y, scores, by=by, weights=weights, kind="logits")
    found = pickle.loads(pickle.dumps(evaluator.result()))
    assert [dict(group) for group in found.groups.values()] == [close(dict(g), F32) for g in expected.groups.values()]


def test_the_pool_keeps_order_nests_and_raises_in_turn():
    def total(n):
        return sum(threads.imap(abs, range(n))) // (n != 40)

    found = threads.imap(total, range(60))
    assert [next(found) for _ in range(40)] == [n * (n - 1) // 2 for n in range(40)]
    with pytest.raises(ZeroDivisionError):
        next(found)


@pytest.mark.parametrize("multilabel", [False, True])
def test_counts_derived_from_a_small_matrix_of_many_rows(use, multilabel):
    rng = np.random.default_rng(0)
    y, scores = sample(rng, 30_000, 4)
    y, options = np.eye(4)[y] if multilabel else y, {"multilabel": multilabel, "weights": rng.random(30_000)}

    def results():
        report = gl.evaluate(y, scores, ["confusion", "f1", "mcc", "ece"], scores[:, 0] > 0, kind="logits", **options)
        return [[*own.values(), *own.confusion.matrix.flat] for own in (report, *report.groups.values())]

    use("loops")
    found = results()
    use("numpy")
    assert found == [close(own, F32) for own in results()]


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_the_logarithm_of_one_plus_a_share(dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    tiny = np.exp2(rng.uniform(np.log2(info.smallest_subnormal), 0, 5000))
    x = np.concatenate([rng.random(5000), tiny, [0, 1, np.nan]]).astype(dtype)
    expected = np.log1p(x.astype(np.longdouble)).astype(F64)
    np.testing.assert_allclose(applied("log1p_of_share", x), expected, 4 * info.eps, 4 * info.smallest_subnormal)
