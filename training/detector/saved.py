"""Detector networks by name, and from their checkpoints."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from edge.errors import InputError, TreeScoutError
from edge.inference.detector import Tiling
from training.backbone import BACKBONE, PIXEL_MEAN
from training.checkpoint import read_checkpoint
from training.detector.cells import SIZE_MULTIPLE_PX, ScoringDetector, ScoringEnsemble
from training.detector.csp import SIZES, CspNetwork
from training.detector.network import SLIM_WIDTHS, DetectorNetwork
from training.detector.settings import SHAPING, Settings
from training.detector.slimming import slim
from training.detector.transformer import TransformerNetwork

# Neighbouring crowns seldom overlap by more than this, and two boxes on one crown nearly always do.
TILING = Tiling(SIZE_MULTIPLE_PX, PIXEL_MEAN, nms_iou=0.4)


def build_network(name: str, class_count: int, pretrained: bool = False) -> nn.Module:
    """The CSP family has no pretrained weights under a licence that we can use."""
    if name in SIZES:
        return CspNetwork(class_count, SIZES[name])
    if name == "dinov2":
        return TransformerNetwork(class_count, pretrained)
    network = DetectorNetwork(class_count, pretrained, large=name == "large")
    if name == "slim":
        slim(network, SLIM_WIDTHS)
    return network


def read_detector(path: Path) -> dict[str, Any]:
    checkpoint = read_checkpoint(path)
    if checkpoint["kind"] != "detector":
        raise InputError(path, f"holds a {checkpoint['kind']} network, not a detector")
    return checkpoint


def check_alike(path: Path, checkpoint: dict[str, Any], settings: Settings, class_names: list[str]) -> None:
    if checkpoint["class_names"] != class_names:
        raise InputError(path, f"was trained on other classes: {', '.join(checkpoint['class_names'])}")
    saved = Settings(**checkpoint["settings"])
    for field in SHAPING:
        if getattr(saved, field) != getattr(settings, field):
            raise InputError(path, f"was trained with another {field}: {getattr(saved, field)}")


def saved_weights(checkpoint: dict[str, Any]) -> list[dict[str, Tensor]]:
    """One set, or one for each member of an ensemble."""
    return checkpoint.get("members") or [checkpoint["learner"]["average"]]


def saved_networks(checkpoint: dict[str, Any]) -> list[nn.Module]:
    networks = []
    for weights in saved_weights(checkpoint):
        network = build_network(Settings(**checkpoint["settings"]).network, len(checkpoint["class_names"]))
        network.load_state_dict(weights)
        networks.append(network.eval().requires_grad_(False))
    return networks


def scoring_network(checkpoint: dict[str, Any]) -> nn.Module:
    """Takes uint8 images as (batch, rows, columns, BGR); gives each cell's box, score and class scores."""
    networks = saved_networks(checkpoint)
    return (ScoringDetector(networks[0]) if len(networks) == 1 else ScoringEnsemble(networks)).eval()


def exportable_network(checkpoint: dict[str, Any]) -> nn.Module:
    if Settings(**checkpoint["settings"]).network == "dinov2":
        raise TreeScoutError("a dinov2 detector cannot be exported: train another with it as --teacher")
    return scoring_network(checkpoint)


def saved_tiling(checkpoint: dict[str, Any]) -> Tiling:
    return replace(TILING, nms_iou=checkpoint.get("nms_iou", TILING.nms_iou))


def describe_network(checkpoint: dict[str, Any]) -> tuple[str, str]:
    """For a model card: what the network is, and where its first weights came from."""
    settings = Settings(**checkpoint["settings"])
    size = "small, slimmed" if settings.network == "slim" else "small"
    head = "large " if settings.network == "large" else ""
    network = f"MobileNetV4 ({size}) with a {head}stride-8 anchor-free head"
    start = f"timm's `{BACKBONE}` (Apache-2.0, trained on ImageNet)" if settings.pretrained else "Random"
    if settings.network in SIZES:
        network, start = f"CSP backbone and PAN neck sized as {settings.network}, without anchors", "Random"
    if (count := len(saved_weights(checkpoint))) > 1:
        network = f"The mean of {count} networks: {network}"
    if settings.start:
        start = f"The detector `{Path(settings.start).name}`"
    if settings.teacher:
        labels = " as well as by the labels" if settings.teacher_share < 1 else ""
        start += f"; taught by `{Path(settings.teacher).name}`{labels}"
    return network, start
