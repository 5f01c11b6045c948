"""One branch of the Siamese network. Both crops of a pair pass through these same weights."""

import numpy as np
from torch import Tensor, nn

from edge.arrays import Image
from edge.inference.crowns import crop_crowns
from training.backbone import PIXEL_DEVIATION, PIXEL_MEAN, backbone_stages

# Colour and texture tell health; the stage past stride 16 would cost four times the weights.
STAGES = 2
STAGE_CHANNELS = 96
HEAD_CHANNELS = 192
EMBEDDING_LENGTH = 32
# A 4 m crown spans 33 to 67 pixels at survey resolutions, so a larger crop would hold little more.
CROP_PX = 48


class Branch(nn.Module):
    """Takes uint8 crops as (batch, rows, columns, BGR); gives embeddings, not yet scaled to unit length."""

    def __init__(self, pretrained: bool = False) -> None:
        super().__init__()
        self.stages = nn.Sequential(*list(backbone_stages(pretrained, nn.ReLU))[:STAGES])
        self.head = nn.Sequential(
            nn.Conv2d(STAGE_CHANNELS, HEAD_CHANNELS, 1, bias=False),
            nn.BatchNorm2d(HEAD_CHANNELS),
            nn.ReLU(inplace=True),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(HEAD_CHANNELS, EMBEDDING_LENGTH),
        )

    def forward(self, crops: Tensor) -> Tensor:
        scaled = (crops.float() - PIXEL_MEAN) / PIXEL_DEVIATION
        embeddings: Tensor = self.head(self.stages(scaled.permute(0, 3, 1, 2)))
        return embeddings


def branch_input(crowns: list[Image]) -> Image:
    """A batch from pictures that each hold one crown, edge to edge."""
    return np.concatenate(
        [crop_crowns(crown, np.array([[0, 0, *crown.shape[1::-1]]]), CROP_PX) for crown in crowns]
    )
