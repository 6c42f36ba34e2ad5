"""Is an 8-bit copy of distilgpt2 still the same model? From hidden states, so that the logits never exist whole."""

import copy
import math
from pydoc_data.topics import topics

from transformers import AutoModelForCausalLM, AutoTokenizer

import gpuloss as gl

tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
tokenizer.pad_token = tokenizer.eos_token
base = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval().requires_grad_(False)
small = copy.deepcopy(base)
for weight in small.parameters():
    if weight.ndim == 2:  # round each matrix to 8 bits, with a scale for each column
        scale = weight.abs().amax(dim=0) / 127
        weight.div_(scale).round_().mul_(scale)

# The documents are the beginnings of twelve pages of Python's manual.
documents = {name: " ".join(topics[name].replace("*", "").split()[:30]) for name in sorted(topics)[:12]}
metrics = ["log_loss", "perplexity_ratio", "kl", "kl_p99", "agreement", "flips"]
evaluator = gl.Evaluator(metrics, kind="logits", ignore=-100, confidence_level=0.95, rng=0)
nats, own_loss = [], 0.0
for names in (list(documents)[:6], list(documents)[6:]):
    inputs = tokenizer([tokenizer.bos_token + documents[name] for name in names], padding=True, return_tensors="pt")
    labels = inputs["input_ids"].masked_fill(inputs["attention_mask"] == 0, -100)
    # Each position predicts the next token.
    scores, reference = (
        gl.Head(model.transformer(**inputs).last_hidden_state[:, :-1], model.lm_head) for model in (small, base)
    )
    evaluator.update(labels[:, 1:], scores, reference=reference, clusters=names)
    nats += gl.loss(labels[:, 1:], scores, "log_loss", "none", kind="logits", ignore=-100).sum(dim=1).tolist()
    own_loss += float(small(**inputs, labels=labels).loss) * int((labels[:, 1:] != -100).sum())

report = evaluator.result()
print(report)
print(f"the model's own loss: {own_loss / report.rows:.4f}")

# Bits per byte do not depend on the tokenizer. Each document is one row, weighted by its bytes.
sizes = [len(text.encode()) for text in documents.values()]
likelihoods = [-total / size for total, size in zip(nats, sizes, strict=True)]
by_byte = gl.evaluate(None, likelihoods, "log_loss", kind="log_likelihood", weights=sizes, confidence_level=0.95, rng=0)
found = by_byte.intervals["log_loss"]
bits, low, high = (value / math.log(2) for value in (found.estimate, found.low, found.high))
print(f"bits per byte: {bits:.3f}, from {low:.3f} to {high:.3f}")
