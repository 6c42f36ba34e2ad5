"""One report over several processes: ``torchrun --nproc-per-node 3 several_ranks.py``."""

import os
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, TensorDataset

import gpuloss as gl

on_gpus = torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"])
if on_gpus:
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl" if on_gpus else "gloo")

saved = np.load(Path(__file__).with_name("digits.npz"))
data = TensorDataset(torch.tensor(saved["logits"]), torch.tensor(saved["label"]))
model = torch.nn.Identity()  # stands for your network

evaluator = gl.Evaluator(["accuracy", "log_loss", "roc_auc"], kind="logits")
with gl.distributed.shared_errors(), torch.no_grad():
    for inputs, labels in DataLoader(data, batch_size=128, sampler=gl.distributed.shard(data)):  # each row once
        evaluator.update(labels, model(inputs.cuda() if on_gpus else inputs))

report = gl.distributed.result(evaluator)
if dist.get_rank() == 0:
    print(report)
dist.destroy_process_group()
