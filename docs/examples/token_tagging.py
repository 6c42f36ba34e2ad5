"""Tag named entities with BERT, and compare it with its bfloat16 copy, one model in memory at a time."""

import torch
from transformers import AutoModelForTokenClassification, AutoTokenizer

import gpuloss as gl

NAME = "dslim/bert-base-NER"
SENTENCES = [  # made up for this example; a word without a tag is outside any entity
    "Maria/B-PER Okafor/I-PER flew from Lisbon/B-LOC to New/B-LOC York/I-LOC on Monday .",
    "The United/B-ORG Nations/I-ORG opened an office in Nairobi/B-LOC .",
    "Siemens/B-ORG hired Tomasz/B-PER Wielgosz/I-PER last spring .",
    "It rained all week .",
    "A Danish/B-MISC crew sailed up the Amazon/B-LOC .",
    "Jordan/B-PER ordered a kettle from Amazon/B-ORG .",
    "Chelsea/B-ORG lost the cup final in Madrid/B-LOC .",
    "Paris/B-PER told Ingrid/B-PER about the French/B-MISC exam .",
]
tagged = [[word.partition("/") for word in sentence.split()] for sentence in SENTENCES]
words = [[word for word, _, _ in sentence] for sentence in tagged]
inputs = AutoTokenizer.from_pretrained(NAME)(words, is_split_into_words=True, padding=True, return_tensors="pt")

# A word's first token carries its tag. Its other tokens, and the padding, are left out.
labels = [["skip"] * inputs["input_ids"].shape[1] for _ in tagged]
for row, sentence in enumerate(tagged):
    for place, (_, _, tag) in enumerate(sentence):
        labels[row][inputs.word_to_tokens(row, place).start] = tag or "O"

evaluators, own_losses = {}, {}
for dtype in ("float32", "bfloat16"):
    model = AutoModelForTokenClassification.from_pretrained(NAME, dtype=dtype).eval()
    ids = torch.tensor([[model.config.label2id.get(tag, -100) for tag in row] for row in labels])
    with torch.no_grad():
        output = model(**inputs, labels=ids, output_hidden_states=True)
    evaluators[dtype] = gl.Evaluator(
        ["accuracy", "f1", "log_loss"],
        kind="logits",
        classes=model.config.id2label,
        ignore="skip",
        confidence_level=0.95,
    )
    evaluators[dtype].update(labels, gl.Head(output.hidden_states[-1], model.classifier), clusters=range(len(labels)))
    own_losses[dtype] = float(output.loss)

report = evaluators["float32"].result()
comparison = gl.compare(evaluators, metric=["accuracy", "log_loss"], rng=0)
print(report, comparison, sep="\n\n")
