"""Validation in Lightning, on any number of devices."""

import lightning
import torch
from torch.utils.data import DataLoader, TensorDataset

from gpuloss.torch import Metric

data = TensorDataset(torch.randn(101, 8), torch.arange(101) % 4)


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.network = torch.nn.Linear(8, 4)
        self.metrics = Metric(["accuracy", "f1", "log_loss", "roc_auc"], kind="logits")

    def validation_step(self, batch):
        inputs, labels = batch
        self.metrics.update(self.network(inputs), labels)
        self.log_dict(self.metrics)  # Lightning computes and resets it when the epoch ends


model = Model()
trainer = lightning.Trainer(logger=False, enable_progress_bar=False)
(results,) = trainer.validate(model, DataLoader(data, batch_size=32))
