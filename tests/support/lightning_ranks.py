"""Fit and validate in two processes, under Lightning's default sampler settings. Rank 0 prints its findings as JSON."""

import json

import lightning
import torch
from torch.utils.data import DataLoader, TensorDataset

import gpuloss as gl

torch.manual_seed(0)
data = TensorDataset(torch.randn(65, 8), torch.arange(65) % 4)


def sharded_loader():
    return DataLoader(
        data, batch_size=32, sampler=gl.distributed.shard(data)
    )  # two batches on one rank, one on the other


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.network = torch.nn.Sequential(torch.nn.BatchNorm1d(8), torch.nn.Linear(8, 4))  # ranks exchange its buffers
        self.evaluator = gl.Evaluator(kind="logits")
        self.trained_rows, self.reports = 0, []

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)

    def training_step(self, batch):
        inputs, labels = batch
        self.trained_rows += len(labels)
        return torch.nn.functional.cross_entropy(self.network(inputs), labels)

    def val_dataloader(self):
        return sharded_loader()

    def validation_step(self, batch):
        inputs, labels = batch
        self.evaluator.update(labels, self.network(inputs))

    def on_validation_epoch_end(self):
        self.reports.append(gl.distributed.result(self.evaluator))
        self.evaluator.reset()


model, made_before_the_ranks_meet = Model(), sharded_loader()
trainer = lightning.Trainer(accelerator="cpu", devices=2, max_epochs=1, logger=False, enable_checkpointing=False)
trainer.fit(model, DataLoader(data, batch_size=11, shuffle=True))
trainer.validate(model)
trainer.validate(model, made_before_the_ranks_meet)

if trainer.is_global_zero:
    inputs, labels = data.tensors
    found = {
        "trained_rows": model.trained_rows,
        "validated_rows": [report.rows for report in model.reports],
        "last": dict(model.reports[-1]),
        "in_one_process": dict(gl.evaluate(labels, model.network.eval()(inputs), kind="logits")),
    }
    print("\n" + json.dumps(found))
