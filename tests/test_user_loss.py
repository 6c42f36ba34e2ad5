"""`Loss` and entropy, against plain float64, at every size and through every interface."""

import pickle

import numpy as np
import pytest
from scipy import special

import gpuloss as gl
from gpuloss._backend import to_numpy
from gpuloss._compile import Function, Source, xp
from gpuloss._compile.operations import OPERATIONS
from gpuloss._inputs import opened
from gpuloss._metrics import NAMES
from gpuloss._scan import Job, losses, reductions, scan_once, terms

from .support import oracle
from .support.oracle import close, sample

FOCAL = gl.Loss("focal", lambda xp, row: (1 - row.p) ** 2 * row.log_loss)
FIELDS = [gl.Loss(f"its {name}", lambda xp, row, name=name: getattr(row, name)) for name in gl.Row._fields]


def fields(y, scores, kind):
    s, logp = oracle.columns(scores, kind)
    own, p = (np.arange(len(y)), y), np.exp(logp)
    order = np.argsort(-(logp if s.shape[1] == 2 else s), axis=1, kind="stable")
    margin = oracle.terms(y, scores, kind)["edge"]
    rank = 1.0 + (order == y[:, None]).argmax(1)
    return gl.Row(y, s[own], p[own], -logp[own], margin, rank, p.max(1), special.entr(p).sum(1))


def focal(y, scores):
    row = fields(y, scores, "logits")
    return (1 - row.p) ** 2 * row.log_loss


@pytest.mark.parametrize("kind", ["logits", "probabilities"])
@pytest.mark.parametrize(("k", "order"), [(1, "C"), (2, "C"), (7, "C"), (133, "C"), (133, "F")])
def test_every_field_of_a_row(backend, k, order, kind):
    y, scores = sample(np.random.default_rng(k), 300, k, kind)
    report = gl.evaluate(y, np.array(scores, order=order), [*FIELDS, "entropy"], kind=kind)
    expected = fields(y, scores, kind)
    assert list(report.values()) == close([np.mean(values) for values in (*expected, expected.entropy)], np.float32)


@pytest.mark.parametrize(("k", "order"), [(6, "C"), (90, "C"), (90, "F"), (9000, "C")])
def test_entropy_with_masked_classes_and_a_late_top_score(backend, k, order):
    rng = np.random.default_rng(0)
    y, scores = sample(rng, 40, k)
    scores[:, : k // 2][rng.random((40, k // 2)) < 0.9] = -np.inf
    scores[:10, : k // 2], scores[10:20, -1], scores[20:25, -1] = -np.inf, 12, 3e38
    found = gl.loss(y, np.array(scores, order=order), "entropy", "none", kind="logits")
    assert found == close(special.entr(special.softmax(scores.astype(float), axis=1)).sum(1), np.float32)


def test_entropy_of_certain_binary_scores(backend):
    assert gl.loss([0, 1, 1], [0.0, 1.0, 0.5], "entropy", "none", kind="probabilities") == close([0, 0, np.log(2)])
    assert gl.loss([0, 1, 1], [-np.inf, 900, 0], "entropy", "none", kind="logits") == close([0, 0, np.log(2)])


@pytest.mark.parametrize("rows", [1638, 1639, 50_000])
def test_the_same_on_both_sides_of_the_compiled_size(rows):
    y, scores = sample(np.random.default_rng(0), rows, 10)
    expected = {"focal": focal(y, scores).mean(), "entropy": fields(y, scores, "logits").entropy.mean()}
    assert dict(gl.evaluate(y, scores, [FOCAL, "entropy"], kind="logits")) == close(expected, np.float32)


FORMULAS = {
    "powers": lambda xp, r: r.p**0.5 + 2**r.margin + r.p**r.rank + r.rank**-3 + r.p**0 + xp.pow(r.margin, 3),
    "logarithms": lambda xp, r: xp.log2(r.p) + xp.log10(r.p) + xp.log1p(r.p) + xp.logaddexp(r.margin, -r.score),
    "exponentials": lambda xp, r: xp.expm1(r.margin / 9) + xp.tanh(r.margin) + xp.sqrt(r.p) * xp.exp(-r.entropy),
    "bounds": lambda xp, r: xp.clip(r.margin, -1, 2) + xp.maximum(0, r.score) - xp.minimum(r.p, r.confidence / 2),
    "rounding": lambda xp, r: xp.floor(r.margin) + xp.ceil(r.score) * xp.sign(r.margin) + abs(r.score) + r.label / 2,
    "logic": lambda xp, r: xp.where((r.label == 1) | ~(r.p > 0.2) & xp.isfinite(r.p), 1.0, 3.0) * (r.rank <= 2),
    "tables": lambda xp, r: xp.take(xp.asarray([0.5, 2, 1, 4, 3]), r.label) * np.float64(2) - r.label,
    "no number": lambda xp, r: xp.astype(xp.isnan(xp.maximum(r.p, xp.log(r.margin))), xp.float64),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_formulas_agree_with_numpy(backend, name):
    y, scores = sample(np.random.default_rng(1), 200, 5, dtype=float)
    with np.errstate(invalid="ignore"):
        expected = FORMULAS[name](np, fields(y, scores, "logits"))
    assert gl.loss(y, scores, gl.Loss(name, FORMULAS[name]), "none", kind="logits") == close(expected)


def test_weights_groups_streams_files_and_intervals(backend, tmp_path):
    rng = np.random.default_rng(2)
    y, scores = sample(rng, 200, 4, dtype=float)
    weights, by, options = rng.random(200), rng.integers(2, size=200), {"confidence_level": 0.9, "n_resamples": 50}
    evaluator = gl.Evaluator([FOCAL], kind="logits", rng=0, **options)
    evaluator.update(y[:90], scores[:90], weights[:90], by[:90])
    evaluator.save(tmp_path / "state")
    evaluator = pickle.loads(pickle.dumps(gl.Evaluator.load(tmp_path / "state")))
    evaluator.update(y[90:], scores[90:], weights[90:], by[90:])
    report, each = evaluator.result(), focal(y, scores)
    assert report["focal"] == report[FOCAL] == close(np.average(each, weights=weights))
    assert report.groups[1]["focal"] == close(np.average(each, weights=weights * by))
    assert report.per_class["focal"][2] == close(np.average(each, weights=weights * (y == 2)))
    whole = gl.evaluate(y, scores, FOCAL, by, kind="logits", weights=weights, rng=0, **options)
    assert vars(report.intervals["focal"]) == pytest.approx(vars(whole.intervals["focal"]))
    assert report.intervals["focal"].low < report["focal"] < report.intervals["focal"].high
    assert report.to_dict()["metrics"] == {"focal": report["focal"]}


def test_two_losses_of_one_name_are_never_confused(backend):
    y, scores = sample(np.random.default_rng(3), 50, 3, dtype=float)
    for factor in (1, 2, 1):
        scaled = gl.Loss("weight", lambda xp, row, factor=factor: factor * row.margin)
        assert gl.evaluate(y, scores, scaled)["weight"] == close(factor * gl.edge(y, scores))
    first, second = (gl.Evaluator(gl.Loss("focal", f), kind="logits") for f in (lambda _, r: r.p, lambda _, r: -r.p))
    first.update(y, scores), second.update(y, scores)
    with pytest.raises(ValueError, match="differ in metrics"):
        first.merge(second)
    for metrics in ([FOCAL, gl.Loss("focal", lambda xp, row: row.p)], [gl.Loss("f1", lambda xp, row: row.p)]):
        with pytest.raises(ValueError, match="name of its own"):
            gl.evaluate(y, scores, metrics, kind="logits")


@pytest.mark.parametrize(
    ("formula", "error", "text"),
    [
        (lambda xp, row: row.p if row.p > 0.5 else 0, TypeError, "xp.where"),
        (lambda xp, row: [1, 2][row.label], TypeError, "xp.take"),
        (lambda xp, row: xp.erf(row.p), AttributeError, "no 'erf'.*tanh"),
        (lambda xp, row: row.probability, AttributeError, "no 'probability'.*p, log_loss"),
        (lambda xp, row: row.p % 2, TypeError, "remainder"),
        (lambda xp, row: 1.0, TypeError, "depends on the row"),
    ],
)
def test_a_bad_formula_fails_at_once(formula, error, text):
    with pytest.raises(error, match=text):
        gl.Loss("bad", formula)


def test_a_loss_needs_only_what_it_reads():
    assert gl.loss([0, 2], [[5, 1, 3], [0, 4, 1]], gl.Loss("reciprocal", lambda xp, row: 1 / row.rank)) == 0.75
    with pytest.raises(ValueError, match=r"focal needs probabilities.*kind="):
        gl.loss([0, 2], [[5, 1, 3], [0, 4, 1]], FOCAL)


@pytest.mark.parametrize("name", OPERATIONS)
def test_both_printers_have_every_operation(name):
    for printer in (Function(), Source()):
        is_whole = OPERATIONS[name].floats is None
        x = printer.argument("x", xp.int64 if is_whole else xp.float64).astype(np.uint32 if is_whole else np.float32)
        operands = [x > 0, x, x] if name == "where" else [x] * OPERATIONS[name].cuda.count("{}")
        assert printer.operation(name, operands, x.dtype).name != x.name


@pytest.mark.parametrize(("k", "kind"), [(1, "logits"), (2, "probabilities"), (6, "logits"), (6, "probabilities")])
def test_every_metric_is_traced_and_agrees_with_its_definition(backend, use, k, kind):
    y, scores = sample(np.random.default_rng(4), 120, k, kind, float)
    multilabel = ("subset_accuracy", "precision_at_5", "recall_at_5", "f1_samples")  # these have no traced formula
    names = [name for name in NAMES if name not in multilabel and (k > 5 or name != "top5_accuracy")]
    options = {"kind": kind, "cost": np.random.default_rng(5).random((max(k, 2),) * 2)}
    options["reference"] = scores[::-1]
    found = dict(gl.evaluate(y, scores, names, **options))
    use("numpy")
    assert found == close(dict(gl.evaluate(y, scores, names, **options)))


def test_an_operation_that_the_printers_lack_fails_on_two_rows(monkeypatch):
    monkeypatch.setitem(terms._TERMS, "margin", lambda xp, r: xp.sin(r.truth))
    terms.needs.cache_clear()
    with pytest.raises(AttributeError, match="sin"):
        gl.margin([0, 1], np.eye(2, 13))


@pytest.mark.parametrize("k", [5, 70])
def test_a_new_reduction_is_one_declaration(backend, monkeypatch, k):
    cubes = reductions.Reduction(0, lambda xp, s: s.mass**3, "sum", lambda xp, r: r.cubes * r.scale**3)
    monkeypatch.setitem(reductions.REDUCTIONS, "cubes", cubes)
    monkeypatch.setitem(losses.LOSSES, "collisions", (lambda xp, r: r.cubes / r.total**3, "probabilities"))
    y, scores = sample(np.random.default_rng(6), 100, k, dtype=float)
    for order in "CF":
        with opened(y, np.array(scores, order=order), {"kind": "logits"}) as (problem, batch):
            found = to_numpy(scan_once(Job(), problem, batch, ["collisions"])[0]["collisions"])
        assert found == close((special.softmax(scores, axis=1) ** 3).sum(1))
