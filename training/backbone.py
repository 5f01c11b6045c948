"""Pretrained networks, and the MobileNetV4 that the detector and the health network both start from."""

from typing import Any

import timm
import torch
from torch import Tensor, nn

from edge.errors import TreeScoutError

BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
# ImageNet's statistics, the same for each colour, so that INT8 holds every pixel value exactly.
PIXEL_MEAN = 128
PIXEL_DEVIATION = 58


class Depthwise(nn.Conv2d):
    """Stays in FP32 on a CPU, where its gradients take ten times as long in bfloat16."""

    def forward(self, maps: Tensor) -> Tensor:
        if not torch.is_autocast_enabled("cpu"):
            return super().forward(maps)
        with torch.autocast("cpu", enabled=False):
            return super().forward(maps.float()).to(maps.dtype)


def timm_model(name: str, pretrained: bool, **options: Any) -> nn.Module:
    try:
        return timm.create_model(name, pretrained=pretrained, **options)
    except (OSError, RuntimeError) as error:
        cause = f"cannot download {name} from huggingface.co: connect once, or use --no-pretrained"
        raise TreeScoutError(cause) from error


def backbone_stages(pretrained: bool, activation: type[nn.Module]) -> nn.ModuleList:
    """The stages that end at strides 8, 16 and 32, taking blue, green and red."""
    model = timm_model(BACKBONE, pretrained, act_layer=activation)
    stem = model.get_submodule("conv_stem")
    stem.get_parameter("weight").data = stem.get_parameter("weight").data.flip(1)
    for layer in model.modules():
        if (
            isinstance(layer, nn.Conv2d)
            and layer.groups > 1
            and (layer.kernel_size, layer.stride) != ((3, 3), (1, 1))
        ):
            layer.__class__ = Depthwise
    blocks = list(model.get_submodule("blocks").children())
    return nn.ModuleList([nn.Sequential(stem, model.get_submodule("bn1"), *blocks[:2]), *blocks[2:4]])
