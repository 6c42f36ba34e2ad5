"""A ``compute_metrics`` hook for Hugging Face's Trainer that keeps no logits."""

import tempfile

import torch
from transformers import DistilBertConfig, DistilBertForSequenceClassification, Trainer, TrainingArguments

import gpuloss as gl

evaluator = gl.Evaluator(kind="logits")


def compute_metrics(prediction, compute_result):
    evaluator.update(prediction.label_ids, prediction.predictions)
    if not compute_result:
        return {}
    report = evaluator.result()  # Trainer has gathered each batch from all ranks already
    evaluator.reset()
    return dict(report)


config = DistilBertConfig(vocab_size=50, dim=16, hidden_dim=32, n_layers=1, n_heads=2, num_labels=3)
data = [{"input_ids": torch.randint(1, 50, (12,)), "labels": i % 3} for i in range(50)]
with tempfile.TemporaryDirectory() as folder:
    arguments = TrainingArguments(folder, batch_eval_metrics=True, dataloader_pin_memory=False, report_to=[])
    model = DistilBertForSequenceClassification(config)
    results = Trainer(model, arguments, eval_dataset=data, compute_metrics=compute_metrics).evaluate()
print(results)
