"""A PyTorch validation loop. On a GPU, nothing in the loop waits for the device."""

import torch
from sklearn.datasets import load_digits
from torch.utils.data import DataLoader, TensorDataset

import gpuloss as gl

device = "cuda" if torch.cuda.is_available() else "cpu"
X, y = load_digits(return_X_y=True)
data = TensorDataset(torch.tensor(X / 16, dtype=torch.float32), torch.tensor(y))
model = torch.nn.Linear(64, 10).to(device)
optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
evaluator = gl.Evaluator(kind="logits")

for epoch in range(3):
    for images, labels in DataLoader(data, batch_size=64, sampler=range(1200)):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images.to(device)), labels.to(device)).backward()
        optimizer.step()

    evaluator.reset()
    with torch.no_grad():
        for images, labels in DataLoader(data, batch_size=256, sampler=range(1200, len(data))):
            evaluator.update(labels, model(images.to(device)))
    report = evaluator.result()
    print(f"epoch {epoch}: accuracy {report['accuracy']:.3f}, log loss {report['log_loss']:.3f}")

print(report)
