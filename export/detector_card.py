"""The model card of a detector: what it is, what it learnt from and how it scored."""

from typing import Any

from edge.inference.model_folder import DetectorSpec
from training.detector.saved import describe_network
from training.detector.settings import Settings

CARD = """\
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


def detector_card(checkpoint: dict[str, Any], spec: DetectorSpec) -> str:
    settings, figures = Settings(**checkpoint["settings"]), checkpoint["figures"]
    network, start = describe_network(checkpoint)
    sets = [
        "| {use} | {name} | {images} | {boxes} | {credit} |".format(use=use, **entry)
        for use, key in (("Training", "trained_on"), ("Validation", "validated_on"))
        for entry in checkpoint[key]
    ]
    return CARD.format(
        network=network,
        start=start,
        scale=f"{spec.gsd_m} m a pixel"
        if spec.gsd_m
        else f"Frames with the area of a {spec.frame_px} px square",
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
