"""Perplexity of a Hugging Face causal model, with shifted logits and padding."""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import gpuloss as gl

tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
tokenizer.pad_token = tokenizer.eos_token
model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval()
batches = [
    ["The river froze early that winter.", "Rain."],
    ["A classifier gives each class a score, and the highest one wins.", "She closed the door and went home."],
]

evaluator = gl.Evaluator(["perplexity", "log_loss", "top5_accuracy"], kind="logits", ignore=-100)
own_loss = 0.0
for texts in batches:
    inputs = tokenizer(texts, padding=True, return_tensors="pt")
    labels = inputs["input_ids"].masked_fill(inputs["attention_mask"] == 0, -100)
    with torch.no_grad():
        output = model(**inputs, labels=labels)
    evaluator.update(labels[:, 1:], output.logits[:, :-1])  # both views are read in place
    own_loss += float(output.loss) * int((labels[:, 1:] != -100).sum())

report = evaluator.result()
print(report)
print(f"the model's own loss: {own_loss / report.rows:.4f}")
