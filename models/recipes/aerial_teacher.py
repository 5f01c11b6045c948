"""Trains the teacher that labels pictures for the aerial detector: python aerial_teacher.py WORK

It is a small head on DINOv2-base (Oquab et al., 2023). The transformer is frozen, so each crop passes through
it once, and the head then trains on a CPU in minutes. It needs `pip install transformers`.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoModel

from training.datasets import read_folder
from training.detector.augment import Crop, CropSampler
from training.detector.batches import as_batch
from training.detector.cells import CellHead, Cells, convolution, normalised
from training.detector.data import load_examples
from training.detector.loss import label_loss
from training.detector.settings import Settings
from training.loop import Learner

SETTINGS = Settings(crop_px=320, scale=1.7, colour=0.7, mosaic=0, mixup=0, single_class=True)
# How many crops of each set the head learns from.
CROPS = {
    "campo-grande-train": 230,
    "neon-sites-train": 230,
    "larch-train": 60,
    "yellowstone": 45,
    "oil-palm-train": 30,
    "treeless": 25,
    "parks": 30,
}
STEPS, BATCH = 1500, 6
BLOCKS = (8, 12)
TOKEN_CHANNELS, HEAD_CHANNELS, STRIDE_PX = 768, 96, 8
# Pictures are enlarged so that a 14 px patch covers 1.3 m of ground, and a small crown has its own.
ENLARGEMENT = 42 / 32


class Backbone:
    def __init__(self) -> None:
        self._model = AutoModel.from_pretrained("facebook/dinov2-base").eval().bfloat16()

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Tensor:
        size = [round(side * ENLARGEMENT) for side in images.shape[1:3]]
        rgb = functional.interpolate(normalised(images).flip(1), size, mode="bicubic")
        states = self._model(rgb.bfloat16(), output_hidden_states=True).hidden_states
        tokens = [functional.layer_norm(states[block][:, 1:], [TOKEN_CHANNELS]) for block in BLOCKS]
        return torch.cat(tokens, dim=2).unflatten(1, (size[0] // 14, size[1] // 14)).permute(0, 3, 1, 2)


class Head(CellHead):
    def __init__(self) -> None:
        width = HEAD_CHANNELS
        super().__init__(width // 2, 1, STRIDE_PX)
        self.from_tokens = nn.Sequential(nn.Dropout2d(0.15), convolution(len(BLOCKS) * TOKEN_CHANNELS, width))
        self.near = convolution(width, width, 3)
        self.far = nn.Sequential(
            convolution(width, width, 3, 2), *(convolution(width, width, 3) for _ in "12")
        )
        self.joined = nn.Sequential(nn.Dropout2d(0.1), convolution(width, width // 2, 3))
        self.from_pixels = nn.Sequential(convolution(3, 16, 3, 2), convolution(16, width // 2, 3, 2))
        self.head = nn.Sequential(*(convolution(width // 2, width // 2, 3) for _ in range(2)))
        self.start_boxes_at(45)

    def forward(self, images: Tensor, tokens: Tensor) -> Cells:
        near = self.from_tokens(tokens)
        near = near + self.near(near)
        coarse = self.joined(near + functional.interpolate(self.far(near), near.shape[2:], mode="bilinear"))
        fine = self.from_pixels(functional.avg_pool2d(normalised(images), 2))
        merged = fine + functional.interpolate(coarse, fine.shape[2:], mode="bilinear")
        return self.cells(self.head(merged), coarse)


def mirrored(crop: Crop, tokens: Tensor, random: np.random.Generator) -> tuple[Crop, Tensor]:
    """Mirrored features are nearly those of the mirrored picture, and cost nothing."""
    image, xyxy, weight, side = crop.image, crop.xyxy, crop.background_weight, len(crop.image)
    for _ in range(random.integers(4)):
        image, weight, tokens = np.rot90(image), np.rot90(weight), tokens.rot90(1, (1, 2))
        xyxy = np.column_stack([xyxy[:, 1], side - xyxy[:, 2], xyxy[:, 3], side - xyxy[:, 0]])
    if random.random() < 0.5:
        image, weight, tokens = image.swapaxes(0, 1), weight.T, tokens.transpose(1, 2)
        xyxy = xyxy[:, [1, 0, 3, 2]]
    return replace(crop, image=image, xyxy=xyxy, background_weight=weight), tokens


def cached_crops(work: Path) -> list[tuple[Crop, Tensor]]:
    backbone, cached = Backbone(), []
    for name, count in CROPS.items():
        path = work / f"teacher-{name}.pt"
        if not path.exists():
            examples = load_examples(read_folder(work / name), SETTINGS, ["tree"], SETTINGS.scale)
            sampler, random = CropSampler(examples, SETTINGS), np.random.default_rng(0)
            crops = [sampler.draw(random) for _ in range(count)]
            torch.save([(crop, backbone(torch.from_numpy(crop.image)[None])[0]) for crop in crops], path)
        cached += torch.load(path, weights_only=False)
    return cached


def main(work: Path) -> None:
    cached, random = cached_crops(work), np.random.default_rng(0)
    torch.manual_seed(0)
    head = Head().to(memory_format=torch.channels_last)
    learner = Learner(head, 3e-3, STEPS, weight_decay=0.1)
    while not learner.finished:
        drawn = [mirrored(*cached[number], random) for number in random.integers(len(cached), size=BATCH)]
        batch = as_batch([crop for crop, _ in drawn], [STRIDE_PX])
        tokens = torch.stack([each.permute(1, 2, 0) for _, each in drawn]).permute(0, 3, 1, 2)
        with torch.autocast("cpu", torch.bfloat16):
            cells = head(batch.images, tokens)
        learner.learn(label_loss(cells, batch, SETTINGS, torch.ones(1)))
    torch.save(learner.average.state_dict(), work / "teacher.pt")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
