"""`gpuloss.torch.Metric` in torchmetrics' and PyTorch's own machinery. tests/test_shard.py has it in two processes."""

import doctest
import io
import pickle

import pytest

import gpuloss as gl

torch = pytest.importorskip("torch")
torchmetrics = pytest.importorskip("torchmetrics")

from gpuloss import torch as gpuloss_torch  # noqa: E402
from gpuloss._evaluation import padding  # noqa: E402
from gpuloss.torch import Metric  # noqa: E402

NAMES = ["accuracy", "f1", "log_loss", "roc_auc"]
TARGET = torch.arange(60) % 3
PREDS = torch.randn(60, 3, generator=torch.Generator().manual_seed(0)) + torch.eye(3)[TARGET]
BATCHES = list(zip(PREDS.split(24), TARGET.split(24), strict=True))


def expected(rows=slice(None), metrics=NAMES, **options):
    return pytest.approx(dict(gl.evaluate(TARGET[rows], PREDS[rows], metrics, kind="logits", **options)))


def floats(values):
    return {name: value.item() for name, value in values.items()}


def fed(metric, batches=BATCHES):
    for batch in batches:
        metric.update(*batch)
    return metric


def test_one_name_gives_a_tensor_and_several_give_a_dict():
    theirs = fed(torchmetrics.F1Score("multiclass", num_classes=3, average="macro"))
    single = fed(Metric("f1"))
    assert single.compute().item() == pytest.approx(theirs.compute().item())
    assert (single.update_count, single.higher_is_better, Metric("log_loss").higher_is_better) == (3, True, False)
    assert floats(fed(Metric(NAMES, kind="logits")).compute()) == expected()
    assert floats(fed(Metric(kind="logits")).compute()) == expected(metrics=list(fed(Metric(kind="logits")).result()))


def test_compute_follows_further_batches_and_a_reset():
    metric = fed(Metric(NAMES, kind="logits"), BATCHES[:1])
    assert floats(metric.compute()) == expected(slice(24))
    assert floats(fed(metric, BATCHES[1:]).compute()) == expected()
    metric.reset()
    with pytest.raises(ValueError, match="no rows"):
        metric.compute()
    assert floats(fed(metric, BATCHES[2:]).compute()) == expected(slice(48, None))


def test_forward_gives_the_batch_and_keeps_the_whole():
    metric = Metric([*NAMES, "confusion"], kind="logits", ignore=-100, confidence_level=0.9, n_resamples=100)
    weights, sites = torch.linspace(1, 2, 60), torch.arange(60) % 2
    for rows in (slice(24), slice(24, None)):
        found = metric(PREDS[rows].clone().requires_grad_(), TARGET[rows], weights=weights[rows], by=sites[rows])
        assert floats(found) == expected(rows, weights=weights[rows])
    all_ignored = metric(PREDS[:2], torch.tensor([-100, -100]), by=sites[:2])
    assert [value.isnan() for value in all_ignored.values()] == [True] * 4
    assert dict(metric.result()) == expected(weights=weights)
    assert dict(metric.result().groups[1]) == expected(slice(1, None, 2), weights=weights[1::2])


def test_a_reference_and_groups_reach_the_evaluator():
    metric, sites = Metric(["kl"], kind="logits"), ["north", "south"] * 30
    metric.update(PREDS, None, by=sites, reference=PREDS / 2)
    report = gl.evaluate(None, PREDS, "kl", sites, kind="logits", reference=PREDS / 2)
    assert floats(metric.compute()) == pytest.approx(report.flat())
    assert "north/kl" in metric.compute()


def test_a_refused_batch_changes_nothing():
    metric = fed(Metric(NAMES, kind="logits"))
    with pytest.raises(ValueError, match="label"):
        metric(PREDS[:2], torch.tensor([0, 7]))
    assert (floats(metric.compute()), metric.update_count) == (expected(), 3)


def test_a_collection_keeps_apart_metrics_that_agree_on_the_first_batch():
    theirs = torchmetrics.Accuracy("multiclass", num_classes=3)
    ours = {"all": Metric("accuracy"), "some": Metric("accuracy", ignore=2), "many": Metric(NAMES, kind="logits")}
    collection = torchmetrics.MetricCollection(ours | {"theirs": theirs}).clone(prefix="val/")
    fed(collection, [(PREDS[:2], TARGET[:2]), (PREDS[2:30], TARGET[2:30])])
    assert collection(PREDS[30:], TARGET[30:])["val/all"] == gl.evaluate(TARGET[30:], PREDS[30:])["accuracy"]
    found = floats(collection.compute())
    assert {name: found[f"val/{name}"] for name in NAMES} == expected()
    assert found["val/all"] == pytest.approx(found["val/theirs"])
    assert found["val/some"] == gl.evaluate(TARGET, PREDS, ignore=2)["accuracy"] != found["val/all"]


@pytest.mark.parametrize("copy", [Metric.clone, lambda metric: pickle.loads(pickle.dumps(metric))])
def test_a_copy_goes_its_own_way(copy):
    metric = fed(Metric(NAMES, kind="logits"), BATCHES[:1])
    metric.compute()
    other = fed(copy(metric), BATCHES[1:])
    assert floats(metric.compute()) == expected(slice(24))
    assert floats({name: part.compute() for name, part in other.items()}) == expected()


@pytest.mark.parametrize(("ranks", "rows"), [(4, 1), (4, 7), (3, 12), (8, 11)])
def test_every_argument_loses_the_samplers_padding(monkeypatch, ranks, rows):
    """Each rank's steps in turn, in one process."""
    names, layer, y, amounts = ["classifcost", "kl"], torch.eye(2, 3), TARGET % 2, PREDS[:, 2].abs()

    def arguments(i):
        return {"reference": PREDS[i, 1:], "by": {"class": TARGET[i]}, "cost": {"fn": amounts[i], "fp": 2}}

    metric = Metric(names, kind="logits", sync_on_compute=False)
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    for rank in range(ranks):
        sampler = torch.utils.data.DistributedSampler(range(rows), ranks, rank)
        loader = torch.utils.data.DataLoader(range(rows), 2, sampler=sampler)
        for number, i in enumerate(loader.batch_sampler):
            monkeypatch.setattr(padding, "_running_step", lambda step=(loader, number): step)
            metric.update(gl.Head(PREDS[i], layer), y[i], **arguments(i))
    whole = gl.evaluate(y[:rows], PREDS[:rows, :2], names, kind="logits", **arguments(slice(rows)))
    assert (metric.result().rows, floats(metric.compute())) == (rows, pytest.approx(whole.flat()))


def test_merging():
    metric = fed(Metric(NAMES, kind="logits"), BATCHES[:1])
    metric.compute()
    metric.merge_state(fed(Metric(NAMES, kind="logits"), BATCHES[1:]))
    assert floats(metric.compute()) == expected()


def test_a_model_in_half_precision_or_on_another_device_keeps_the_state():
    model = torch.nn.ModuleDict({"metric": fed(Metric(NAMES, kind="logits"))}).half().to(torch.bfloat16).to("cpu")
    assert floats(model.metric.compute()) == expected()
    assert model.to("meta").metric.compute()["f1"].is_meta


@pytest.mark.device
def test_batches_on_a_device_are_read_there(cuda_torch):
    metric = fed(Metric(NAMES, kind="logits").to("cuda"), [(preds.cuda(), y.cuda()) for preds, y in BATCHES])
    found = metric.compute()
    assert (metric.result().device, found["f1"].device.type) == ("cuda:0", "cuda")
    assert floats(found) == expected()


def test_a_checkpoint_opens_with_weights_only():
    def model(metrics=NAMES):
        return torch.nn.ModuleDict({"layer": torch.nn.Linear(1, 1), "metric": Metric(metrics, kind="logits")})

    trained, resumed = model(), model()
    fed(trained.metric, BATCHES[:1])
    assert list(trained.state_dict()) == ["layer.weight", "layer.bias"]
    trained.metric.persistent(True)
    torch.save(trained.state_dict(), file := io.BytesIO())
    state = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    fed(resumed.metric).compute()
    resumed.load_state_dict(state)
    assert floats(fed(resumed.metric, BATCHES[1:]).compute()) == expected()
    with pytest.raises(ValueError, match="differ in metrics"):
        model(["f1"]).load_state_dict(state)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_inside_a_compiled_step():
    metric, graphs = Metric(NAMES, kind="logits"), []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph.forward

    @torch.compile(backend=backend)
    def step(halves, target):
        metric.update(halves[:6] * 2, target[:6])
        return metric(halves[6:] * 2, target[6:])

    with torch.inference_mode():
        for preds, target in zip(PREDS.split(12), TARGET.split(12), strict=True):
            last = step(preds / 2, target)
    assert (floats(last), floats(metric.compute())) == (expected(slice(54, None)), expected())
    assert len(graphs) == 2  # nothing of ours is traced, and no batch compiles again


def test_the_example_in_the_docstring():
    failed, attempted = doctest.testmod(gpuloss_torch)
    assert attempted > 0
    assert failed == 0
