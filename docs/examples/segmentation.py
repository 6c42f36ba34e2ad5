"""Segment pictures with a linear layer on DINOv2, and measure how far bfloat16 moves each pixel's prediction."""

import torch
from sklearn.datasets import load_sample_images
from torch.nn import functional
from transformers import AutoModel

import gpuloss as gl

SIZE, PATCH, BORDER = 112, 14, 255
torch.manual_seed(0)
temple, flower = (torch.tensor(photo).permute(2, 0, 1) / 255 for photo in load_sample_images().images)


def collage():
    """A disc of one photograph on a piece of another, and its mask. The disc's edge has no label."""
    top, left = torch.randint(-60, 60, (2,)) + torch.tensor([160, 260])
    across, down = torch.arange(SIZE) - torch.randint(30, 82, (2, 1))
    distance = torch.hypot(across.float(), down[:, None].float()) - torch.randint(20, 40, ())
    inside, outside = (photo[:, top : top + SIZE, left : left + SIZE] for photo in (flower, temple))
    picture = (torch.where(distance < 0, inside, outside) - 0.45) / 0.225
    return picture, (distance < 0).long().masked_fill(distance.abs() < 1, BORDER)


@torch.no_grad()
def features(pictures, dtype):
    backbone = AutoModel.from_pretrained("facebook/dinov2-small", dtype=dtype).eval()
    patches = backbone(pictures.to(dtype)).last_hidden_state[:, 1:]
    return patches.mT.unflatten(2, (SIZE // PATCH, SIZE // PATCH)).float()


def logits(patches):
    return functional.interpolate(layer(patches), SIZE, mode="bilinear")


pictures, masks = map(torch.stack, zip(*[collage() for _ in range(16)], strict=True))
train, test = features(pictures, torch.float32).split(8)
layer = torch.nn.Conv2d(train.shape[1], 2, 1)
optimizer = torch.optim.Adam(layer.parameters(), 0.003)
for _ in range(40):
    optimizer.zero_grad()
    functional.cross_entropy(logits(train), masks[:8], ignore_index=BORDER).backward()
    optimizer.step()

# The (batch, class, height, width) logits are read in place. The pixels of one picture are not independent.
truth, scores, reference = masks[8:], logits(features(pictures[8:], torch.bfloat16)), logits(test)
report = gl.evaluate(
    truth,
    scores,
    ["iou", "f1", "log_loss", "kl", "agreement"],
    reference=reference,
    kind="logits",
    class_axis=1,
    ignore=BORDER,
    clusters=torch.arange(8),
    confidence_level=0.95,
    rng=0,
)
print(report)
