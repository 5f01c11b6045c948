"""torchvision's RetinaNet, as DeepForest ships it. torchvision cannot export it with a fixed output."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from edge.arrays import Floats
from export.network import ForeignNetwork, Metadata, blamed_on, class_names
from export.request import ExportRequest
from export.tracing import tensors_in, to_onnx

CLASS_LOGITS = "head.classification_head.cls_logits.weight"
ANCHORS_A_CELL = 9
# DeepForest's defaults: the patch that it cuts, and its score_thresh and nms_thresh.
PATCH_PX, THRESHOLD, NMS_IOU = 400, 0.1, 0.05
ALL_BOXES = 100_000


class Rows(nn.Module):
    """For pictures of one size, the best candidates of each level, as rows of xyxy, score and class."""

    def __init__(self, network: Any, example: Tensor) -> None:
        super().__init__()
        self.network = network
        batch = network.transform(example)[0]
        maps = tensors_in(network.backbone(batch.tensors))
        anchors = network.anchor_generator(batch, maps)[0]
        self.inner, self.padded = batch.image_sizes[0], batch.tensors.shape[2:]
        self.sides = anchors[:, 2:] - anchors[:, :2]
        self.centres = anchors[:, :2] + self.sides / 2
        cells = [each.shape[2] * each.shape[3] for each in maps]
        self.levels = [count * len(anchors) // sum(cells) for count in cells]
        self.classes = network.head.classification_head.num_classes
        self.limit = torch.tensor([*self.inner[::-1]] * 2, dtype=torch.float32)
        self.back = torch.tensor([*example.shape[:1:-1]] * 2) / self.limit

    def forward(self, images: Tensor) -> Tensor:
        network = self.network
        mean, deviation = (
            torch.tensor(each)[:, None, None]
            for each in (network.transform.image_mean, network.transform.image_std)
        )
        images = functional.interpolate((images - mean) / deviation, self.inner, mode="bilinear")
        images = functional.pad(
            images, (0, self.padded[1] - self.inner[1], 0, self.padded[0] - self.inner[0])
        )
        outputs = network.head(tensors_in(network.backbone(images)))
        steps = outputs["bbox_regression"][0]
        centres = self.centres + steps[:, :2] * self.sides
        halves = steps[:, 2:].clamp(max=network.box_coder.bbox_xform_clip).exp() * self.sides / 2
        xyxy = torch.cat([centres - halves, centres + halves], 1).clamp(min=0).minimum(self.limit) * self.back
        rows, start = [], 0
        for count in self.levels:
            logits = outputs["cls_logits"][0, start : start + count].flatten()
            best, places = logits.topk(min(network.topk_candidates, count * self.classes))
            anchor = torch.div(places, self.classes, rounding_mode="trunc")
            number = (places - anchor * self.classes).float()
            rows.append(torch.cat([xyxy[anchor + start], torch.stack([best.sigmoid(), number], 1)], 1))
            start += count
        return torch.cat(rows)[None]


def is_retinanet(weights: Mapping[str, Any]) -> bool:
    return any(key.removeprefix("model.") == CLASS_LOGITS for key in weights)


def retinanet_from_weights(
    request: ExportRequest, weights: Mapping[str, Tensor], scripted: Any = None
) -> nn.Module:
    """A ResNet-50 one with torchvision's anchors. A `scripted` one lends its settings."""
    from torchvision.models.detection import retinanet_resnet50_fpn

    weights = {key.removeprefix("model."): value for key, value in weights.items()}
    settings = {"score_thresh": THRESHOLD, "nms_thresh": NMS_IOU}
    if scripted:
        settings = {name: getattr(scripted, name) for name in settings}
        settings |= {name: getattr(scripted.transform, name) for name in ("min_size", "max_size")}
    with blamed_on(request.checkpoint, "not torchvision's ResNet-50 RetinaNet, so it needs a --factory"):
        classes = len(weights[CLASS_LOGITS]) // ANCHORS_A_CELL
        network: nn.Module = retinanet_resnet50_fpn(weights_backbone=None, num_classes=classes, **settings)
        network.load_state_dict(weights)
    return network


def retinanet_source(network: Any, checkpoint: Mapping[str, Any], request: ExportRequest) -> ForeignNetwork:
    if not hasattr(network, "transform"):  # DeepForest's own wrapper
        network = network.model
    with blamed_on(request.checkpoint, "its DeepForest settings cannot be read"):
        config = deepforest_config(checkpoint, request)
        names = class_names({number: name for name, number in (config.get("label_dict") or {}).items()})
        size = request.size or (int(config.get("patch_size") or PATCH_PX),) * 2
        threshold = float(config.get("score_thresh", network.score_thresh))
        nms_iou = float(config.get("nms_thresh", network.nms_thresh))
    example = torch.zeros(1, 3, size[1], size[0])
    with blamed_on(request.checkpoint, "cannot be turned into ONNX"), torch.no_grad():
        rows = Rows(network.eval(), example)
        model = onnx.load_from_string(to_onnx(rows, example, {}))
    # Every box comes back, for the comparison to cut at the threshold.
    network.score_thresh, network.nms_thresh, network.detections_per_img = (
        0,
        request.nms_iou or nms_iou,
        ALL_BOXES,
    )

    def run(batch: Floats) -> list[Floats]:
        torch.set_num_threads(1)
        with torch.no_grad():
            found = network(list(torch.from_numpy(batch)))[0]
        return [
            np.column_stack([found[key] for key in ("boxes", "scores", "labels")]).astype(np.float32)[None]
        ]

    names = names or (["Tree"] if rows.classes == 1 else [])
    metadata = Metadata("torchvision RetinaNet", "yolo26", names, size, 32, threshold, nms_iou, rows.classes)
    return ForeignNetwork(model, run, metadata)


def deepforest_config(checkpoint: Mapping[str, Any], request: ExportRequest) -> dict[str, Any]:
    """A Lightning checkpoint holds it; a download from the hub has it beside the weights."""
    beside = request.checkpoint.with_name("config.json")
    if request.checkpoint.suffix.lower() == ".safetensors" and beside.is_file():
        return dict(json.loads(beside.read_bytes()))
    config = dict(checkpoint.get("hyper_parameters", {}).get("config") or {})
    return {**config, **config.get("retinanet", {}), "label_dict": checkpoint.get("label_dict")}
