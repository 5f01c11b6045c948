"""The model card of a detector: what it is, what it learnt from and how it scored."""

from typing import Any

from edge.inference.manifest import DetectorSpec
from training.backbone import BACKBONE

CARD = """\
# Tree detector, {view} view

| | |
|---|---|
| Network | MobileNetV4 (small) with a stride-8 anchor-free head |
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

The validation sets pooled, in FP32, with all classes as one and boxes matched at IoU 0.5. The threshold is
the one with the best mean F1 over these same sets.

| Threshold | Precision | Recall | F1 | AP50 |
|---|---|---|---|---|
| {threshold:.2f} | {precision:.3f} | {recall:.3f} | {f1:.3f} | {average_precision:.3f} |
"""


def detector_card(checkpoint: dict[str, Any], spec: DetectorSpec) -> str:
    settings = checkpoint["settings"]
    sets = [
        "| {use} | {name} | {images} | {boxes} | {credit} |".format(use=use, **entry)
        for use, key in (("Training", "trained_on"), ("Validation", "validated_on"))
        for entry in checkpoint[key]
    ]
    return CARD.format(
        start=f"timm's `{BACKBONE}` (Apache-2.0, trained on ImageNet)"
        if settings["pretrained"]
        else "Random",
        scale=f"{spec.gsd_m} m a pixel"
        if spec.gsd_m
        else f"Frames with the area of a {spec.frame_px} px square",
        classes=", ".join(label.name for label in spec.labels),
        step=checkpoint["learner"]["step"],
        files=", ".join(f"`{variant.file}`" for variant in spec.variants.values()),
        sets="\n".join(sets),
        **settings,
        **checkpoint["figures"],
    )
