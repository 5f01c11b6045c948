"""A checkpoint of `treescout train detector`, ready to export."""

from functools import partial
from pathlib import Path
from typing import Any

from edge.inference.model_folder import DetectorSpec
from export.classes import label_for
from export.detector_card import detector_card
from export.network import UNWRITTEN, Network
from export.samples import read_samples
from export.tracing import in_torch, to_onnx
from training.detector.saved import exportable_network, saved_tiling
from training.detector.settings import Settings


def own_detector(checkpoint: dict[str, Any], images: Path | None) -> Network:
    settings = Settings(**checkpoint["settings"])
    module, tiling = exportable_network(checkpoint), saved_tiling(checkpoint)
    axes = {0: "batch", 1: "rows", 2: "columns"}
    graph = to_onnx(module, checkpoint["samples"][:1], axes, ["xyxy", "score", "class_scores"])
    spec = DetectorSpec(
        variants=UNWRITTEN,
        labels=[label_for(name) for name in checkpoint["class_names"]],
        size_multiple_px=tiling.multiple_px,
        pad_value=tiling.pad_value,
        gsd_m=settings.gsd_m if settings.view == "aerial" else None,
        frame_px=settings.frame_px if settings.view == "street" else None,
        threshold=checkpoint["figures"]["threshold"],
        nms_iou=tiling.nms_iou,
    )
    source = in_torch(module)
    samples = read_samples(images, spec, source, graph) if images else list(checkpoint["samples"].numpy())
    return Network(settings.view, spec, graph, source, samples, partial(detector_card, checkpoint))
