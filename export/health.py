"""A health checkpoint as the health network of a model folder."""

import math
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from edge.arrays import Image
from edge.inference.manifest import HealthSpec, Label, Precision
from export.folder import add_part, check_room, describe_graphs
from export.health_card import health_card
from export.onnx_graph import to_int8, to_onnx
from training.health.crops import read_crop
from training.health.network import CROP_PX, Branch, branch_input
from training.health.train import CALIBRATION_CROPS
from training.yolo import list_images

# INT8 ranges are the mean of these batches' extremes, so a batch must be large enough to hold a rare class.
CALIBRATION_BATCH = 32
# Far finer than INT8 resolves, and it keeps the manifest short.
DECIMALS = 4


def export_health(
    checkpoint: dict[str, Any], out: Path, images: Path | None, precisions: Collection[Precision]
) -> None:
    check_room(out, "health", checkpoint["view"])
    branch = Branch()
    branch.load_state_dict(checkpoint["weights"])
    fp32 = to_onnx(branch, checkpoint["samples"][:1], {0: "batch"}, ["embedding"])

    graphs: dict[Precision, bytes] = {"fp32": fp32} if "fp32" in precisions else {}
    if "int8" in precisions:
        crops = _calibration_crops(images) if images else checkpoint["samples"].numpy()
        graphs["int8"] = to_int8(fp32, np.array_split(crops, math.ceil(len(crops) / CALIBRATION_BATCH)))
    labels = [Label.model_validate(label) for label in checkpoint["labels"]]
    references = checkpoint["references"].double().numpy().round(DECIMALS).tolist()
    spec = HealthSpec(
        variants=describe_graphs("health", graphs),
        labels=labels,
        crop_px=CROP_PX,
        temperature=round(checkpoint["temperature"], DECIMALS),
        references={label.name: rows for label, rows in zip(labels, references, strict=True)},
    )
    add_part(out, checkpoint["view"], spec, graphs, health_card(checkpoint, spec))


def _calibration_crops(folder: Path) -> Image:
    """Shuffled, or each batch would hold one class."""
    paths = list_images(folder)
    chosen = np.random.default_rng(0).permutation(len(paths))[:CALIBRATION_CROPS]
    return branch_input([read_crop(paths[n]) for n in chosen])
