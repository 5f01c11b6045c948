"""A checkpoint of `treescout train health`, ready to export."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from edge.arrays import Image
from edge.inference.model_folder import HealthSpec, Label
from export.health_card import health_card
from export.network import UNWRITTEN, Network
from export.tracing import in_torch, to_onnx
from training.health.classifier import CALIBRATION_CROPS
from training.health.examples import square_crops
from training.health.network import load_branch
from training.health.references import DECIMALS, as_written
from training.pictures import read_picture
from training.yolo import list_images


def own_health(checkpoint: dict[str, Any], images: Path | None) -> Network:
    branch = load_branch(checkpoint)
    graph = to_onnx(branch, checkpoint["samples"][:1], {0: "batch"}, ["embedding"])
    labels = [Label.model_validate(label) for label in checkpoint["labels"]]
    references = map(as_written, checkpoint["references"].numpy())
    spec = HealthSpec(
        variants=UNWRITTEN,
        labels=labels,
        crop_px=branch.crop_px,
        crown_share=checkpoint.get("crown_share", 1),
        temperature=round(checkpoint["temperature"], DECIMALS),
        references={label.name: rows for label, rows in zip(labels, references, strict=True)},
    )
    crops = list(_sample_crops(images, spec) if images else checkpoint["samples"].numpy())
    card = partial(health_card, checkpoint, branch.architecture.description, branch.architecture.weights)
    return Network(checkpoint["view"], spec, graph, in_torch(branch), crops, card)


def _sample_crops(folder: Path, spec: HealthSpec) -> Image:
    """Shuffled, or each batch would hold one class."""
    paths = list_images(folder)
    chosen = np.random.default_rng(0).permutation(len(paths))[:CALIBRATION_CROPS]
    return square_crops((read_picture(paths[n]) for n in chosen), spec.crop_px, spec.crown_share)
