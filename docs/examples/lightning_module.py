"""Validation in Lightning, on any number of devices."""

import lightning
import torch
from torch.utils.data import DataLoader, TensorDataset

import gpuloss as gl

data = TensorDataset(torch.randn(101, 8), torch.arange(101) % 4)


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.network = torch.nn.Linear(8, 4)
        self.evaluator = gl.Evaluator(kind="logits")

    def val_dataloader(self):
        # Lightning's own sampler would repeat rows as padding.
        return DataLoader(data, batch_size=32, sampler=gl.distributed.shard(data))

    def validation_step(self, batch):
        inputs, labels = batch
        self.evaluator.update(labels, self.network(inputs))

    def on_validation_epoch_end(self):
        self.log_dict(dict(gl.distributed.result(self.evaluator)))
        self.evaluator.reset()


model = Model()
trainer = lightning.Trainer(logger=False, enable_progress_bar=False)
(results,) = trainer.validate(model)
