"""Model cards: what each network is, what it learnt from and how it scored."""

import hashlib
from typing import Any

from edge.geometry.pose import View
from edge.inference.model_folder import DetectorSpec, HealthSpec, Label
from edge.inference.verdicts import is_species
from export.network import Metadata
from export.request import ExportRequest
from training.detector.settings import Settings

DETECTOR_CARD = """\
# Tree detector, {view} view

| | |
|---|---|
| Network | {network} |
| First weights | {start} |
| Scale | {scale} |
| Classes | {classes} |
| Training | {step} steps of {batch} crops of {crop_px} px, seed {seed} |
| Files | {files} |

## Data

| Use | Set | Images | Boxes | Source, licence and labels |
|---|---|---|---|---|
{sets}

## Validation

The validation sets pooled, in FP32, with all classes as one and boxes matched {matching}. The threshold
was chosen on these same sets. In brackets are 95% intervals.

| Threshold | Precision | Recall | F1 | AP50 |
|---|---|---|---|---|
| {threshold:.2f} | {precision} | {recall} | {f1} | {ap50:.3f} |
"""

HEALTH_CARD = """\
# Tree health, {view} view

| | |
|---|---|
| Network | Siamese; each branch is {network}, on {crop_px} px crops |
| First weights | {start} |
| Classes | {classes} |
| Training | {steps} steps of {batch} crops, seed {seed} |
| Files | {files} |

## Crops

A name with `+` is a partial label: the crop is one of those classes.

| Folder | Training crops |
|---|---|
{trained}

## Validation

In FP32. These crops set the temperature, which scales confidence and never changes a crop's class.

| Folder | Crops | Right |
|---|---|---|
{validated}
"""

EXPORT_SECTION = """
## Export

Each ONNX file against its source, on {samples} samples. Speed-ups are for one thread of the CPU that exported
it, which only imitates the FP16 and TensorRT files.

{table}
"""

FOREIGN_CARD = """\
# Tree {job}, {view} view

| | |
|---|---|
| Source | `{name}` ({origin}), SHA-256 `{sha256}` |
| Input | {scale} |
| Classes | {classes} |

TreeScout did not train this network. Its data, its accuracy and its licence are those of the source.
"""


def detector_card(checkpoint: dict[str, Any], network: str, start: str, spec: DetectorSpec) -> str:
    """The card of a detector that TreeScout trained. `start` says where its first weights came from."""
    settings, figures = Settings(**checkpoint["settings"]), checkpoint["figures"]
    sets = [
        "| {use} | {name} | {images} | {boxes} | {credit} |".format(use=use, **entry)
        for use, key in (("Training", "trained_on"), ("Validation", "validated_on"))
        for entry in checkpoint[key]
    ]
    scale = f"Frames with the area of a {spec.frame_px} px square"
    if spec.gsd_m:
        scale = f"{spec.gsd_m} m a pixel"
    return DETECTOR_CARD.format(
        network=network,
        start=start,
        scale=scale,
        classes=", ".join(label.name for label in spec.labels),
        step=checkpoint["learner"]["step"],
        files=", ".join(f"`{variant.file}`" for variant in spec.variants.values()),
        sets="\n".join(sets),
        view=settings.view,
        batch=settings.batch,
        crop_px=settings.crop_px,
        seed=settings.seed,
        matching=f"at IoU {settings.match_iou:g}" if settings.match_iou else "on any overlap",
        threshold=figures["threshold"],
        ap50=figures.get("ap50", figures["average_precision"]),
        **{name: _with_interval(figures, name) for name in ("precision", "recall", "f1")},
    )


def _with_interval(figures: dict[str, Any], name: str) -> str:
    interval = figures.get(f"{name}_interval")
    return f"{figures[name]:.3f}" + (" ({:.2f} to {:.2f})".format(*interval) if interval else "")


def meaning(label: Label) -> str:
    """What a label means, in words."""
    if is_species(label):
        return "a species" if label.species else "any other species"
    return ", ".join(filter(None, [label.health or "unrated", label.species]))


def health_card(checkpoint: dict[str, Any], network: str, weights: str | None, spec: HealthSpec) -> str:
    """The card of a health network that TreeScout trained. `weights` names its pretrained weights in timm."""
    settings = checkpoint["settings"]
    start = f"timm's `{weights}` (trained on ImageNet)" if weights and settings["pretrained"] else "Random"
    return HEALTH_CARD.format(
        view=checkpoint["view"],
        crop_px=spec.crop_px,
        network=f"{network}, its convolutions frozen" if settings.get("freeze") else network,
        start=f"Those of `{checkpoint['start']}`" if checkpoint.get("start") else start,
        classes=", ".join(f"`{label.name}` ({meaning(label)})" for label in spec.labels),
        files=", ".join(f"`{variant.file}`" for variant in spec.variants.values()),
        trained="\n".join(f"| {name} | {crops:,} |" for name, crops in checkpoint["trained_on"]),
        validated="\n".join(
            f"| {name} | {crops:,} | {right / crops:.3f} |"
            for name, right, crops in checkpoint["validated_on"]
        ),
        **{name: settings[name] for name in ("steps", "batch", "seed")},
    )


def foreign_card(
    request: ExportRequest, metadata: Metadata, view: View, spec: DetectorSpec | HealthSpec
) -> str:
    """The card of a network from another tool."""
    if isinstance(spec, HealthSpec):
        scale = f"Crops of {spec.crop_px} px"
    else:
        scale = "{}×{} px, ".format(*spec.tile_px or ())
        scale += f"{spec.gsd_m} m a pixel" if spec.gsd_m else "whole frames"
    meanings = {label.name: ", ".join(filter(None, (label.health, label.species))) for label in spec.labels}
    meanings |= dict.fromkeys(request.ignore, "ignored")
    return FOREIGN_CARD.format(
        job="health" if isinstance(spec, HealthSpec) else "detector",
        view=view,
        name=request.checkpoint.name,
        origin=metadata.origin + (f"; layout `{metadata.layout}`" if metadata.layout else ""),
        sha256=hashlib.sha256(request.checkpoint.read_bytes()).hexdigest(),
        scale=scale,
        classes=", ".join(f"`{name}` ({meaning or 'no grade'})" for name, meaning in meanings.items()),
    )
