"""The model card of a network from another tool."""

import hashlib

from edge.inference.model_folder import DetectorSpec, HealthSpec, View
from export.request import Request
from export.source import Facts

CARD = """\
# Tree {job}, {view} view

| | |
|---|---|
| Source | `{name}` ({origin}), SHA-256 `{sha256}` |
| Input | {scale} |
| Classes | {classes} |

TreeScout did not train this network. Its data, its accuracy and its licence are those of the source.
"""


def foreign_card(request: Request, facts: Facts, view: View, spec: DetectorSpec | HealthSpec) -> str:
    if isinstance(spec, HealthSpec):
        scale = f"Crops of {spec.crop_px} px"
    else:
        scale = "{}×{} px, ".format(*spec.tile_px or ()) + (
            f"{spec.gsd_m} m a pixel" if spec.gsd_m else "whole frames"
        )
    meanings = {
        label.name: "ignored"
        if label.name in request.ignore
        else ", ".join(filter(None, (label.health, label.species)))
        for label in spec.labels
    }
    return CARD.format(
        job="health" if isinstance(spec, HealthSpec) else "detector",
        view=view,
        name=request.checkpoint.name,
        origin=facts.origin + (f"; layout `{facts.layout}`" if facts.layout else ""),
        sha256=hashlib.sha256(request.checkpoint.read_bytes()).hexdigest(),
        scale=scale,
        classes=", ".join(f"`{name}` ({meaning or 'no grade'})" for name, meaning in meanings.items()),
    )
