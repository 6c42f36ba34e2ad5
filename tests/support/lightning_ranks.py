"""Fit and validate in two processes, under Lightning's default settings. Rank 0 prints its findings as JSON."""

import json

import lightning
import torch
import torchmetrics
from torch.utils.data import DataLoader, TensorDataset

import gpuloss as gl
from gpuloss.torch import Metric

NAMES = ["accuracy", "log_loss", "roc_auc"]
torch.manual_seed(0)
data = TensorDataset(torch.randn(65, 8), torch.arange(65) % 4)


def sharded_loader():
    """Two batches on one rank, and one on the other."""
    return DataLoader(data, batch_size=32, sampler=gl.distributed.shard(data))


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.network = torch.nn.Sequential(torch.nn.BatchNorm1d(8), torch.nn.Linear(8, 4))  # ranks exchange its buffers
        self.in_training = Metric(["accuracy", "brier"], kind="logits")
        self.several = torch.nn.ModuleList(Metric(NAMES, kind="logits") for _ in range(2))
        self.single = Metric("brier", kind="logits")
        theirs = torchmetrics.F1Score("multiclass", num_classes=4, average="macro")
        self.collection = torchmetrics.MetricCollection({"f1": Metric("f1"), "their_f1": theirs})
        self.trained_rows, self.validated_rows, self.flattens = 0, [], False

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)

    def training_step(self, batch):
        inputs, labels = batch
        self.trained_rows += len(labels)
        self.in_training(logits := self.network(inputs), labels)
        self.log_dict({f"train_{name}": part for name, part in self.in_training.items()}, on_epoch=True)
        return torch.nn.functional.cross_entropy(logits, labels)

    def validation_step(self, batch, batch_idx, dataloader_idx=0):
        inputs, labels = batch
        logits = self.network(inputs)
        if self.flattens:
            logits, labels = logits.repeat(2, 1), labels.repeat(2)
        self.several[dataloader_idx].update(logits, labels)
        self.log_dict(self.several[dataloader_idx])
        if dataloader_idx == 0:
            self.single(logits, labels)
            self.log("brier", self.single)
            self.collection.update(logits, labels)
            self.log_dict(self.collection)

    def on_validation_epoch_end(self):
        self.validated_rows += [metric.result().rows for metric in self.several if metric.update_count]


def refusal(loader):
    try:
        trainer.validate(model, loader, verbose=False)
    except ValueError as error:
        return str(error)


model, made_before_the_ranks_meet = Model(), sharded_loader()
trainer = lightning.Trainer(accelerator="cpu", devices=2, max_epochs=2, logger=False, enable_progress_bar=False)
trainer.fit(model, DataLoader(data, batch_size=11, shuffle=True), DataLoader(data, batch_size=10))
found = {"trained_rows": model.trained_rows, "fit": {name: v.item() for name, v in trainer.callback_metrics.items()}}
found["checkpoint"] = list(torch.load(trainer.checkpoint_callback.best_model_path)["state_dict"])

(found["only_padding_in_last_batch"],) = trainer.validate(model, DataLoader(data, batch_size=32), verbose=False)
(found["sharded"],) = trainer.validate(model, made_before_the_ranks_meet, verbose=False)
dropping = DataLoader(data, batch_size=10, drop_last=True)
trainer.validate(model, [DataLoader(data, batch_size=11, drop_last=True), dropping], verbose=False)
model.flattens = True
found["refusal"] = refusal(DataLoader(data, batch_size=10))
found["advice_followed"] = refusal(sharded_loader())

if trainer.is_global_zero:
    inputs, labels = data.tensors
    whole = gl.evaluate(labels, model.network.eval()(inputs), [*NAMES, "brier", "f1"], kind="logits")
    print("\n" + json.dumps(found | {"validated_rows": model.validated_rows, "in_one_process": dict(whole)}))
