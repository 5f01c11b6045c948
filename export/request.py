"""What the user asked of an export, and the meanings that they gave to its classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias

from edge.errors import InputError
from edge.geometry.pose import View
from edge.inference.model_folder import GRADES, Label
from edge.inference.verdicts import Health

Layout: TypeAlias = Literal["yolov5", "scaled-yolov4", "yolov8", "yolo26", "treescout"]
Pixels: TypeAlias = Literal["rgb", "imagenet", "centred", "rgb-255", "bgr-255"]


@dataclass(frozen=True)
class ExportRequest:
    """The options of `treescout export`. Each field is the option of the same name."""

    checkpoint: Path
    out: Path
    images: Path | None = None
    precision: Literal["fp32", "fp16", "int8"] | None = None
    tolerance: float | None = None
    tensorrt: bool = False

    trust: bool = False
    factory: str | None = None
    view: View | None = None
    gsd: float | None = None
    size: tuple[int, int] | None = None
    pixels: Pixels | None = None
    grades: Mapping[str, Health] = field(default_factory=dict)
    species: Mapping[str, str] = field(default_factory=dict)

    layout: Layout | None = None
    anchors: Sequence[float] = ()
    classes: Sequence[str] = ()
    ignore: Sequence[str] = ()
    threshold: float | None = None
    nms_iou: float | None = None

    references: Path | None = None
    branch: str | None = None


def label_for(name: str) -> Label:
    """A class's label. A class that is named after a health grade means that grade."""
    grade = name.strip().lower()
    return Label.model_validate({"name": name, "health": grade if grade in GRADES else None})


def with_meanings(labels: Sequence[Label], request: ExportRequest) -> list[Label]:
    """The labels with the grades and species that the user gave them."""
    names = [label.name for label in labels]
    for option, given in ("grade", request.grades), ("species", request.species), ("ignore", request.ignore):
        if unknown := [name for name in given if name not in names]:
            cause = f"--{option} names '{unknown[0]}', but its classes are {', '.join(names)}"
            raise InputError(request.checkpoint, cause)
    result = []
    for label in labels:
        health = label.health
        if label.name in request.grades:
            health = label_for(request.grades[label.name]).health
        species = request.species.get(label.name, label.species)
        result.append(Label(name=label.name, health=health, species=species))
    return result
