"""What the user asked of an export."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias

from edge.inference.model_folder import View
from edge.inference.verdicts import Health

Layout: TypeAlias = Literal["yolov5", "scaled-yolov4", "yolov8", "yolo26", "treescout"]
Pixels: TypeAlias = Literal["rgb", "imagenet", "centred", "rgb-255", "bgr-255"]


@dataclass(frozen=True)
class Request:
    """Each field is the option of the same name."""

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
