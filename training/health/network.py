"""One branch of a Siamese network. Both crops of a pair pass through these same weights."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
import torchvision
from torch import Tensor, nn

from training.backbone import BACKBONE, PIXEL_DEVIATION, PIXEL_MEAN, backbone_stages, timm_model
from training.health.settings import NetworkName

HEALTH_LENGTH = 32
LOOK_LENGTH = 96
PROJECTOR_WIDTH = 256

# A 4 m crown spans 33 to 67 pixels at survey resolutions, so a larger crop would hold little more.
LIGHT_CROP_PX = 48
# Colour and texture tell health; the stage past stride 16 would cost four times the weights.
LIGHT_STAGES, LIGHT_CHANNELS, LIGHT_FEATURES = 2, 96, 192

PAPER_CROP_PX, PAPER_DROPOUT = 100, 0.5
# The paper gives only its 51 million weights. These widths come to 52 million.
PAPER_CHANNELS, PAPER_DENSE = (3, 32, 64, 128, 256, 512, 1024), (1024 * 3 * 3, 4096, 2048)
BACKBONE_DENSE = 256
VGG, RESNET = "vgg16.tv_in1k", "resnet34.tv_in1k"

Layers = tuple[list[nn.Module], list[nn.Module], int]
"""The convolutions, the layers from there to a row of features, and that row's length."""


def _light(pretrained: bool) -> Layers:
    widen = nn.Conv2d(LIGHT_CHANNELS, LIGHT_FEATURES, 1, bias=False)
    head = [widen, nn.BatchNorm2d(LIGHT_FEATURES), nn.ReLU(True), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    return list(backbone_stages(pretrained, nn.ReLU))[:LIGHT_STAGES], head, LIGHT_FEATURES


def _six_convolutions(pretrained: bool) -> Layers:
    stages: list[nn.Module] = []
    for before, after in pairwise(PAPER_CHANNELS[:-1]):
        convolution = nn.Conv2d(before, after, 3, padding=1, bias=False)
        stages += [convolution, nn.BatchNorm2d(after), nn.ReLU(True), nn.MaxPool2d(2)]
    stages += [nn.Conv2d(PAPER_CHANNELS[-2], PAPER_CHANNELS[-1], 3, padding=1), nn.ReLU(True)]
    return stages, _dense(*PAPER_DENSE), PAPER_DENSE[-1]


def _vgg16(pretrained: bool) -> Layers:
    # Its own dense layers are dropped. Without weights to load they need not be built at full width.
    model = timm_model(VGG, pretrained, mlp_ratio=1 if pretrained else 0.01)
    return _on_backbone(list(model.get_submodule("features").children()), 512)


def _resnet34(pretrained: bool) -> Layers:
    return _on_backbone(list(timm_model(RESNET, pretrained).children())[:-2], 512)


def _alexnet(pretrained: bool) -> Layers:
    stages = list(torchvision.models.alexnet().features)
    for layer in stages:
        if isinstance(layer, nn.Conv2d):  # with no normalisation, torch's first weights let the signal fade
            nn.init.kaiming_normal_(layer.weight)
    return _on_backbone(stages, 256)


def _on_backbone(stages: list[nn.Module], channels: int) -> Layers:
    first = stages[0].get_parameter("weight")
    first.data = first.data.flip(1)  # to take blue, green and red
    return stages, [nn.AdaptiveAvgPool2d(1), *_dense(channels, BACKBONE_DENSE)], BACKBONE_DENSE


def _dense(*widths: int) -> list[nn.Module]:
    layers: list[nn.Module] = [nn.Flatten()]
    for before, after in pairwise(widths):
        layers += [nn.Linear(before, after), nn.ReLU(True), nn.Dropout(PAPER_DROPOUT)]
    return layers


@dataclass(frozen=True)
class Architecture:
    description: str
    build: Callable[[bool], Layers]
    crop_px: int = PAPER_CROP_PX
    weights: str | None = None
    """timm's name for its ImageNet weights, where the hub has any."""


ARCHITECTURES: dict[NetworkName, Architecture] = {
    "light": Architecture("MobileNetV4 (small) to stride 16", _light, LIGHT_CROP_PX, BACKBONE),
    "six-conv": Architecture("six convolutions and three dense layers", _six_convolutions),
    "vgg16": Architecture("VGG-16", _vgg16, weights=VGG),
    "resnet34": Architecture("ResNet-34", _resnet34, weights=RESNET),
    "alexnet": Architecture("AlexNet", _alexnet),
}


class Branch(nn.Module):
    """Takes uint8 crops as (batch, rows, columns, BGR); gives embeddings, not yet scaled to unit length.

    An embedding's first numbers tell the trained classes apart. The rest are the crown's look, from which
    `teach` learns classes that training never saw.
    """

    def __init__(
        self, network: NetworkName = "light", pretrained: bool = False, frozen: bool = False
    ) -> None:
        super().__init__()
        self.architecture = ARCHITECTURES[network]
        self.crop_px, self._frozen = self.architecture.crop_px, frozen
        stages, head, features = self.architecture.build(pretrained)
        self.stages = nn.Sequential(*stages).requires_grad_(not frozen)
        self.head = nn.Sequential(*head, nn.Linear(features, HEALTH_LENGTH))
        self.look = nn.Linear(features, LOOK_LENGTH).requires_grad_(False)
        for weights in self.look.parameters():
            weights.zero_()
        # Used only in training. It absorbs what matching two views asks, so the features stay general.
        self.projector = nn.Sequential(
            nn.Linear(features, PROJECTOR_WIDTH), nn.ReLU(True), nn.Linear(PROJECTOR_WIDTH, LOOK_LENGTH)
        )

    def train(self, mode: bool = True) -> "Branch":
        super().train(mode)
        self.stages.train(mode and not self._frozen)
        return self

    def features(self, crops: Tensor) -> Tensor:
        values: Tensor = self.stages(((crops.float() - PIXEL_MEAN) / PIXEL_DEVIATION).permute(0, 3, 1, 2))
        for layer in list(self.head)[:-1]:
            values = layer(values)
        return values

    def health(self, features: Tensor) -> Tensor:
        embeddings: Tensor = self.head[-1](features)
        return embeddings

    def forward(self, crops: Tensor) -> Tensor:
        features = self.features(crops)
        return torch.cat([self.health(features), self.look(features)], 1)

    @torch.no_grad()
    def centre(self, features: Tensor) -> None:
        """Moves the mean of these features' embeddings to zero."""
        self.head[-1].get_parameter("bias").sub_(self.health(features).mean(0))

    @torch.no_grad()
    def fit_look(self, features: Tensor) -> None:
        """Sets the look to these features' main directions, half whitened, as long as the health part."""
        mean = features.mean(0)
        variance, directions = torch.linalg.eigh(features.T.cov(correction=0).double().cpu())
        spread, directions = variance.flip(0)[:LOOK_LENGTH].clamp(min=0).sqrt(), directions.flip(1)
        # The floor keeps directions that hold only noise from being stretched.
        gains = (spread + spread[0] / 100 + torch.finfo().eps).rsqrt()
        weight = (directions[:, :LOOK_LENGTH] * gains).T.to(features)
        length = ((features - mean) @ weight.T).norm(dim=1).mean().clamp(min=torch.finfo().eps)
        weight *= self.health(features).norm(dim=1).mean() / length
        self.look.weight.copy_(weight)
        self.look.bias.copy_(-weight @ mean)


def load_branch(checkpoint: Mapping[str, Any]) -> Branch:
    """A checkpoint with no look in its weights gets a look of zeros."""
    branch = Branch(checkpoint["settings"].get("network", "light"))
    optional = {
        name: value for name, value in branch.state_dict().items() if name.startswith(("look", "proj"))
    }
    branch.load_state_dict({**optional, **checkpoint["weights"]})
    return branch.eval()
