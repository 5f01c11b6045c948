"""The model card of a health network: what it is, what it learnt from and how it scored."""

from typing import Any

from edge.inference.model_folder import HealthSpec, Label
from edge.inference.verdicts import is_species

CARD = """\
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


def meaning(label: Label) -> str:
    if is_species(label):
        return "a species" if label.species else "any other species"
    return ", ".join(filter(None, [label.health or "unrated", label.species]))


def health_card(checkpoint: dict[str, Any], network: str, weights: str | None, spec: HealthSpec) -> str:
    settings = checkpoint["settings"]
    start = f"timm's `{weights}` (trained on ImageNet)" if weights and settings["pretrained"] else "Random"
    return CARD.format(
        view=checkpoint["view"],
        crop_px=spec.crop_px,
        network=network + ", its convolutions frozen" * settings.get("freeze", False),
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
