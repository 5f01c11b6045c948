"""MobileNetV4 with one anchor-free head."""

import math

import torch
from torch import Tensor, nn

from training.backbone import PIXEL_DEVIATION, PIXEL_MEAN, backbone_stages

# One output cell for every 8 pixels; the deepest features have one for every 32.
STRIDE_PX = 8
SIZE_MULTIPLE_PX = 32
HEAD_CHANNELS = 48
# Where the head starts: few cells are trees.
FIRST_SCORE = 0.02
# The distance from a cell to each edge of its box is learnt as the logarithm of a multiple of this.
REACH_UNIT_PX = 2 * STRIDE_PX
# Keeps exp() finite: 2,400 pixels each way.
LARGEST_LOG_REACH = 5.0


def _convolution(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU6(inplace=True))


class BoxDecoder(nn.Module):
    """A module of its own, so that export can name it and leave it in float."""

    def forward(self, log_reach: Tensor) -> Tensor:
        centres = cell_centres(log_reach.shape[2], log_reach.shape[3]).to(log_reach.device)
        reach = log_reach.permute(0, 2, 3, 1).flatten(1, 2).clamp(max=LARGEST_LOG_REACH).exp() * REACH_UNIT_PX
        return torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], dim=-1)


class DetectorNetwork(nn.Module):
    """Takes uint8 images as (batch, rows, columns, BGR); gives a box and logits for each cell.

    Whether a cell is a tree is scored apart from its class, so that a tree halfway between two grades is
    not lost for being neither.
    """

    def __init__(self, class_count: int, pretrained: bool = False) -> None:
        super().__init__()
        width = HEAD_CHANNELS
        # With its own unbounded ReLU, a few activations pass 100, which makes INT8's steps coarse.
        self.stages = backbone_stages(pretrained, nn.ReLU6)
        self.from_32 = _convolution(128, 96, 1)
        self.from_16 = nn.Sequential(_convolution(96, 64, 3), _convolution(64, width, 1))
        self.from_8 = _convolution(64, width, 1)
        self.head = nn.Sequential(*(_convolution(width, width, 3) for _ in range(3)))
        self.enlarge = nn.Upsample(scale_factor=2)
        self.reach = nn.Conv2d(width, 4, 1)
        self.logits = nn.Conv2d(width, 1 + class_count, 1)
        self.decode = BoxDecoder()
        for layer, bias in (self.reach, 0.0), (self.logits, math.log(FIRST_SCORE)):
            nn.init.normal_(layer.weight, std=0.01)
            nn.init.constant_(layer.get_parameter("bias"), bias)

    def freeze_first_layers(self) -> None:
        """Edges and colours are the same in any picture, and at full size they are the dearest to learn."""
        for layer in list(self.stages[0].children())[:-1]:
            layer.requires_grad_(False)

    def start_boxes_at(self, side_px: float) -> None:
        """Boxes far from the usual size overlap no tree well, and so learn slowly."""
        nn.init.constant_(self.reach.get_parameter("bias"), math.log(side_px / 2 / REACH_UNIT_PX))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Boxes as (batch, cells, xyxy), tree logits as (batch, cells), class logits as (batch, cells, K)."""
        at_8 = self.stages[0](((images.float() - PIXEL_MEAN) / PIXEL_DEVIATION).permute(0, 3, 1, 2))
        at_16 = self.stages[1](at_8)
        at_16 = at_16 + self.enlarge(self.from_32(self.stages[2](at_16)))
        features = self.head(self.from_8(at_8) + self.enlarge(self.from_16(at_16)))

        logits = self.logits(features).permute(0, 2, 3, 1).flatten(1, 2)
        return self.decode(self.reach(features)), logits[..., 0], logits[..., 1:]


class ScoringDetector(nn.Module):
    """The network with probabilities in place of logits, as it is evaluated and exported."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        xyxy, tree_logits, class_logits = self.network(images)
        return xyxy, tree_logits.sigmoid(), class_logits.softmax(dim=-1)


def cell_centres(rows: int, columns: int) -> Tensor:
    """The x and y of each output cell in pixels, row by row."""
    y, x = torch.meshgrid(torch.arange(rows), torch.arange(columns), indexing="ij")
    return (torch.stack([x, y], dim=-1).reshape(-1, 2).float() + 0.5) * STRIDE_PX
