"""A detector checkpoint as the detector of a model folder."""

import math
from collections.abc import Collection
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from edge.arrays import Image
from edge.inference.manifest import GRADES, DetectorSpec, Label, Precision
from export.detector_card import detector_card
from export.folder import add_part, check_room, describe_graphs
from export.onnx_graph import to_int8, to_onnx
from training.detector.network import DetectorNetwork, ScoringDetector
from training.detector.settings import Settings
from training.detector.train import CALIBRATION_CROPS, TILING
from training.pictures import read_picture
from training.yolo import list_images

# INT8 ranges follow colour and texture far more than scale, so the user's images are all given this size.
CALIBRATION_SIZE_PX = (384, 384)
# The last layers are tiny, and rounding them would make boxes and scores move in steps.
FLOAT_MODULES = ("reach", "logits", "decode")


def export_detector(
    checkpoint: dict[str, Any], out: Path, images: Path | None, precisions: Collection[Precision]
) -> None:
    settings = Settings(**checkpoint["settings"])
    check_room(out, "detector", settings.view)
    network = DetectorNetwork(len(checkpoint["class_names"]))
    network.load_state_dict(checkpoint["learner"]["average"])
    samples = checkpoint["samples"]
    axes = {0: "batch", 1: "rows", 2: "columns"}
    fp32 = to_onnx(ScoringDetector(network), samples[:1], axes, ["xyxy", "score", "class_scores"])

    graphs: dict[Precision, bytes] = {"fp32": fp32} if "fp32" in precisions else {}
    if "int8" in precisions:
        batch = _calibration_batch(images) if images else samples.numpy()
        # One batch, so that the ranges are the extremes: clipping them costs large crowns.
        graphs["int8"] = to_int8(fp32, [batch], FLOAT_MODULES)
    spec = DetectorSpec(
        variants=describe_graphs("detector", graphs),
        labels=[_label(name) for name in checkpoint["class_names"]],
        size_multiple_px=TILING.multiple_px,
        pad_value=TILING.pad_value,
        gsd_m=settings.gsd_m if settings.view == "aerial" else None,
        frame_px=settings.frame_px if settings.view == "street" else None,
        threshold=checkpoint["figures"]["threshold"],
        nms_iou=TILING.nms_iou,
    )
    add_part(out, settings.view, spec, graphs, detector_card(checkpoint, spec))


def _label(name: str) -> Label:
    return Label.model_validate({"name": name, "health": name.lower() if name.lower() in GRADES else None})


def _calibration_batch(folder: Path) -> Image:
    paths = list_images(folder)
    chosen = paths[:: math.ceil(len(paths) / CALIBRATION_CROPS)]
    return np.stack(
        [cv2.resize(read_picture(path), CALIBRATION_SIZE_PX, interpolation=cv2.INTER_AREA) for path in chosen]
    )
