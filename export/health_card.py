"""The model card of a health network: what it is, what it learnt from and how it scored."""

from typing import Any

from edge.inference.manifest import HealthSpec
from training.backbone import BACKBONE

CARD = """\
# Tree health, {view} view

| | |
|---|---|
| Network | Siamese; each branch is MobileNetV4 (small) to stride 16, on {crop_px} px crops |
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


def health_card(checkpoint: dict[str, Any], spec: HealthSpec) -> str:
    settings = checkpoint["settings"]
    return CARD.format(
        view=checkpoint["view"],
        crop_px=spec.crop_px,
        start=f"timm's `{BACKBONE}` (Apache-2.0, trained on ImageNet)"
        if settings["pretrained"]
        else "Random",
        classes=", ".join(f"`{label.name}` ({label.health})" for label in spec.labels),
        files=", ".join(f"`{variant.file}`" for variant in spec.variants.values()),
        trained="\n".join(f"| {name} | {crops:,} |" for name, crops in checkpoint["trained_on"]),
        validated="\n".join(
            f"| {name} | {crops:,} | {right / crops:.3f} |"
            for name, right, crops in checkpoint["validated_on"]
        ),
        **settings,
    )
